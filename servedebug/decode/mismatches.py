"""Where an answer differs from the model's signature. No server promises to check that itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from servedebug.core import dtypes
from servedebug.core.advice import marked
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Model, Signature, TensorSpec, writer_of
from servedebug.core.output import Output
from servedebug.core.request import Request
from servedebug.core.result import ANSWER_MISMATCH
from servedebug.core.shapes import Shape, fits
from servedebug.core.text import closest, listing, plural, quote, shape_text, shorten

# These TF Serving methods answer in a form of their own, whatever the signature's outputs are.
_OWN_FORMS = ("classify", "regress")


def answer_mismatches(
    outputs: Sequence[Output],
    signature: Signature | None,
    model: Model | None = None,
    request: Request | None = None,
    rows: int | None = None,
) -> list[Finding]:
    """An `answer-mismatch` for each output that is absent, or has another type, shape or number of rows.

    The request shows which outputs were asked for, and how many rows were sent, unless `rows` says so. The model
    shows whether it batches.
    """
    if signature is None or not signature.outputs or _has_its_own_form(outputs, signature, request):
        return []
    findings = list(_absences(outputs, signature, model, request))
    sent = _rows_sent(request) if rows is None else rows
    for output in outputs:
        spec = signature.output(output.name)
        if spec is not None and output.top is None:  # Triton's classification strings replace the tensor
            findings += filter(None, [_wrong_dtype(output, spec), _wrong_size(output, spec, model, sent)])
    if findings and model and model.steps:
        return [_at_its_step(finding, model) for finding in findings]
    if findings and model and model.code_file:
        return [_in_the_code(finding, model.code_file) for finding in findings]
    return findings


def _at_its_step(finding: Finding, ensemble: Model) -> Finding:
    """An ensemble passes its steps' outputs on as they are. Any earlier step may have changed the rows."""
    from servedebug.explain.steps import trace_command

    help = f"{marked(finding.help)} "
    writer = writer_of(finding.tensor or "", [ensemble])
    if writer and finding.cause != "output-rows":
        lead = f"The step {quote(writer[0])} writes it, as {quote(writer[1])}. "
        help = lead if finding.cause == "absent-output" else lead + help
    return replace(finding, help=f"{help}{trace_command(str(ensemble.name))} shows what each step gives.")


def _in_the_code(finding: Finding, path: str) -> Finding:
    """The finding, at the line of a Python model that builds its tensor."""
    import linecache

    from servedebug.lint.triton.python.tensors import output_line

    line = output_line(path, finding.tensor or "")
    if line is None:
        return finding
    linecache.checkcache(path)
    source = linecache.getline(path, line).rstrip().expandtabs(4)
    indent = len(source) - len(source.lstrip())
    return replace(finding, file=path, line=line, column=indent + 1, excerpt=(shorten(source, 200), min(indent, 100)))


def _has_its_own_form(outputs: Sequence[Output], signature: Signature, request: Request | None) -> bool:
    if request and request.verb:
        return request.verb in _OWN_FORMS
    return (signature.method or "").endswith(_OWN_FORMS) and not any(output.has_own_dtype for output in outputs)


def mismatch(name: str, message: str, help: str, cause: str, sides: tuple[str, str], is_error: bool = False) -> Finding:
    """`sides` are what the signature says, and what the answer has."""
    effect = Effect.RUNS_WRONG if is_error else Effect.ALTERED
    return Finding(ANSWER_MISMATCH, effect, message, help, cause=cause, tensor=name, expected=sides[0], actual=sides[1])


def _absences(
    outputs: Sequence[Output], signature: Signature, model: Model | None, request: Request | None
) -> Iterator[Finding]:
    if signature.body_schema is not None:  # a service's one result may be any JSON, and is shown by its keys
        return
    given = dict.fromkeys(output.name for output in outputs)
    asked = {str(output.get("name")) for output in request.outputs} if request else set()
    is_stream = bool(model and model.decoupled)
    if is_stream and given and not asked:  # each of a stream's responses may have any of the outputs
        return
    strangers = [name for name in given if not signature.output(name)]
    for spec in signature.outputs:
        if spec.name in given or (asked and spec.name not in asked):
            continue
        message = _absence_message(spec.name, list(given), bool(asked))
        help = _absence_help(spec, strangers, model, bool(given))
        if given and request is None:
            help = f"That is right if the request asked for those alone. {help}"
        sides = (spec.name, ", ".join(list(given)[:8]) or "no outputs")
        yield mismatch(spec.name, message, help, "absent-output", sides, is_error=bool(asked) or not given)


def _absence_message(name: str, given: list[str], was_asked: bool) -> str:
    if not given:
        return f"the answer has no outputs at all, and the signature declares {quote(name)}"
    if was_asked:
        return f"the request asks for {quote(name)}, and the answer has only {listing(given)}"
    return f"the signature declares {quote(name)}, and the answer has only {listing(given)}"


def _absence_help(spec: TensorSpec, strangers: list[str], model: Model | None, has_others: bool) -> str:
    if model and model.decoupled and not has_others:
        return "The stream ended without any tensor. See what the model sends before its final flag."
    if meant := closest(spec.name, strangers[:100]):
        return f"The model seems to call it {quote(meant)}. Give it one name in both places."
    help = f"Make the model return an output named exactly {quote(spec.name)}."
    if model and model.platform == "python":
        help += " The server silently drops one whose name isn't in the config."
    return help


def _wrong_dtype(output: Output, spec: TensorSpec) -> Finding | None:
    declared = spec.dtype
    if declared is None or not dtypes.is_known(declared) or output.dtype in (declared, "object"):
        return None
    # Plain JSON names no type. Its values were read as the declared one if that holds them, so these don't fit it.
    if not output.has_own_dtype and (not output.data.size or not output.has_own_shape):
        return None
    message = f"{quote(output.name)} is {output.dtype} in the answer, and the signature says {declared}"
    help = f"Cast it in the model with astype(np.{declared}), or declare {output.dtype}."
    if {declared, output.dtype} & {"bytes", "bfloat16"}:
        help = f"Make the model return {declared}, or declare {output.dtype}."
    return mismatch(output.name, message, help, "output-dtype", (declared, output.dtype))


def _wrong_size(output: Output, spec: TensorSpec, model: Model | None, sent: int | None) -> Finding | None:
    is_empty_list = not output.data.size and not output.has_own_dtype  # [] in plain JSON shows no further axes
    if not output.has_own_shape or is_empty_list or output.dtype == "object" or spec.layout:
        return None
    most_rows = model.max_batch_size if model else None
    if not fits(output.shape, spec.shape):
        sides = (shape_text(spec.shape), shape_text(output.shape))
        message = f"{quote(output.name)} is {sides[1]} in the answer, and the signature says {sides[0]}"
        help = "Reshape it in the model, or correct the declared shape."
        batch = 1 if most_rows else 0
        if most_rows and spec.shape and fits(output.shape, spec.shape[1:]):
            help = "It lacks the batch axis, which comes before the config's dims. Keep that axis in the model."
        elif _is_transposed(output.shape[batch:], (spec.shape or ())[batch:]):
            help = "It has its axes in another order. Transpose it in the model, as reshape() would mix its values up."
        return mismatch(output.name, message, help, "output-shape", sides)
    if not most_rows or not output.shape:
        return None
    rows = output.shape[0]
    if sent is not None and rows != sent:
        return wrong_rows(output, sent)
    if not 1 <= rows <= most_rows and sent is None:
        message = f"{quote(output.name)} has {plural(rows, 'row')}, and a request to this model has 1 to {most_rows:,}"
        return replace(wrong_rows(output, most_rows), message=message, expected=f"1 to {most_rows} rows")
    return None


def _is_transposed(shape: Shape, declared: Shape) -> bool:
    """Each fixed size is there, on some axis. A size of 1 can move without any change of order."""
    fixed = Counter(size for size in declared if size != -1)
    return len(shape) == len(declared) and fixed <= Counter(shape) and sum(size > 1 for size in shape) > 1


def wrong_rows(output: Output, sent: int) -> Finding:
    rows = plural(output.shape[0], "row") if output.shape else "no rows, only a single value,"
    message = f"{quote(output.name)} has {rows} in the answer, and the request had {sent:,}"
    help = "Make the model return one row for each row of the request, in order."
    return mismatch(output.name, message, help, "output-rows", (plural(sent, "row"), rows))


def _rows_sent(request: Request | None) -> int | None:
    tensors = request.tensors if request else []
    batched = [tensor for tensor in tensors if not (tensor.spec and tensor.spec.layout == "shape-tensor")]
    counts = {tensor.shape[0] for tensor in batched if tensor.shape}
    return counts.pop() if len(counts) == 1 else None
