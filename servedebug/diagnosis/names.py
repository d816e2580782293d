"""Match a request's names with the signature's."""

from servedebug.core.findings import Effect
from servedebug.core.limits import MOST_OF_A_KIND
from servedebug.core.model import Signature, TensorSpec
from servedebug.core.repairs import Change, Path, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import fits
from servedebug.core.text import listing, quote, shape_text
from servedebug.core.values import BYTES, TEXT
from servedebug.diagnosis.spelling import guess_name, means_something_else

MOST_REPORTED = 50
_BASE64_KEYS = ("b64", "base64")
_WHY = {
    "letter-case": " Names are case-sensitive.",
    "graph-name": " A request uses the signature's key, not the graph's tensor name.",
    "old-merlin-name": " Newer Merlin exports take offsets, which start at 0 and have one more entry than rows.",
}


def bind(request: Request) -> list[Tensor]:
    """Set each tensor's `spec`. Returns the tensors that a finding accounts for in full."""
    signature = request.signature
    assert signature is not None
    settled = _drop_repeats(request)
    strangers = _match_exactly(request, signature, skipped=settled)
    present = {tensor.spec.name for tensor in request.tensors if tensor.spec}
    absent = [spec for spec in signature.inputs if spec.name not in present]
    settled += _list_columns(request, signature, strangers, absent)

    lacks_its_only_input = len(absent) == len(signature.inputs) == 1
    if len(strangers) > 1 and lacks_its_only_input and _loose_features(request, strangers, absent[0]):
        return settled + strangers
    mistaken = _suggest(request, signature, strangers[:MOST_REPORTED], absent)
    unplaced = [tensor for tensor in strangers if tensor.spec is None]
    _report_the_unmatched(request, signature, unplaced, absent)
    return settled + unplaced + mistaken


def _match_exactly(request: Request, signature: Signature, skipped: list[Tensor]) -> list[Tensor]:
    """Give each tensor the input of its name. Returns those whose names the model lacks."""
    specs = {spec.name: spec for spec in signature.inputs}
    skipped_ids = set(map(id, skipped))
    strangers = []
    for tensor in request.tensors:
        if id(tensor) in skipped_ids:
            continue
        tensor.spec = signature.input(None) if tensor.name is None else specs.get(tensor.name)
        if tensor.spec is None and tensor.name is not None:
            strangers.append(tensor)
    return strangers


def _report_the_unmatched(
    request: Request, signature: Signature, unplaced: list[Tensor], absent: list[TensorSpec]
) -> None:
    lacking = [spec for spec in absent if is_required(request, spec)]
    count = len(unplaced) if len(unplaced) > MOST_REPORTED else 1
    for tensor in unplaced[:MOST_REPORTED]:
        # While an input is lacking, the extra one may hold its data.
        _extra(request, signature, tensor, count, droppable=not lacking and count <= MOST_OF_A_KIND)
    anonymous = any(tensor.name is None and tensor.spec is None for tensor in request.tensors)
    if request.complete and not anonymous:
        for spec in lacking:
            _missing(request, spec)


def is_required(request: Request, spec: TensorSpec) -> bool:
    if spec.optional:
        return spec.needed_by is not None
    return request.over_http or not spec.has_default


def _stand_in_effect(request: Request) -> Effect:
    """An unknown name in place of a required one is refused as such, or else as the lack of the other."""
    rules = request.rules
    return rules.missing if rules.extra is Effect.ALTERED else rules.extra


def _drop_repeats(request: Request) -> list[Tensor]:
    seen, repeats = set(), []
    for tensor in request.tensors:
        if tensor.name is not None and tensor.name in seen:
            repeats.append(tensor)
        seen.add(tensor.name)
    for name in list(dict.fromkeys(tensor.label for tensor in repeats))[:MOST_REPORTED]:
        same = [tensor for tensor in repeats if tensor.name == name]
        drop = repair(f"dropped a repeat of {quote(name)}", Change(name, "drop_repeat"), safe=False)
        request.add(
            "duplicate-name",
            request.rules.extra,
            f"the input {quote(name)} is in the request more than once",
            "Name it once. To send several samples, stack them along the batch dimension.",
            tensor=name,
            path=same[0].entry,
            count=len(same),
            repair=drop if len(repeats) <= MOST_OF_A_KIND else None,
        )
    return repeats


def _list_columns(
    request: Request, signature: Signature, strangers: list[Tensor], absent: list[TensorSpec]
) -> list[Tensor]:
    """Plain lists sent where the model takes values and offsets."""
    found = []
    for column in signature.ragged_columns():
        tensor = next((tensor for tensor in strangers if tensor.name == column.name), None)
        if tensor and column.values in absent and column.offsets in absent:
            pair = (column.values.name, column.offsets.name)
            request.add(
                "unknown-input",
                _stand_in_effect(request),
                f"{quote(column.name)} is a ragged column, which travels as two inputs",
                f"Send its values flat as {quote(pair[0])}, and where each row starts as {quote(pair[1])}.",
                cause="ragged-column",
                tensor=tensor.name,
                path=tensor.entry,
                repair=repair(
                    f"split {quote(column.name)} into values and offsets",
                    Change(tensor.name, "split", (column,)),
                    safe=True,
                ),
            )
            strangers[:] = [other for other in strangers if other is not tensor]
            absent[:] = [spec for spec in absent if spec.name not in pair]
            found.append(tensor)
    return found


def _loose_features(request: Request, strangers: list[Tensor], spec: TensorSpec) -> bool:
    """Features sent one by one, where the model's single input holds them all."""
    from servedebug.diagnosis.features import takes_examples

    names = tuple(tensor.label for tensor in strangers)
    if not is_required(request, spec) or any(by_spelling(name, [spec]) for name in names[:MOST_REPORTED]):
        return False
    if takes_examples(spec) or (spec.dtype, spec.name) == ("bytes", "inputs"):
        cause, holds = "tf-example-expected", "a serialized tf.Example a row"
        help = (
            f"Pack the features into a tf.Example for {quote(spec.name)}, "
            'or send them under "examples" to :classify or :regress.'
        )
        change, summary = Change(None, "pack_examples", (names, spec)), "packed the features into tf.Example"
    elif (
        spec.dtype != "bytes" and spec.shape is not None and len(spec.shape) == 2 and spec.shape[1] in (-1, len(names))
    ):
        cause, holds = "features-as-keys", "all the features in one list"
        help = f"Send them as one list a row under {quote(spec.name)}, in the order that the model was trained on."
        change, summary = Change(None, "stack", (names, spec)), f"stacked {listing(names)} into {quote(spec.name)}"
    else:
        return False
    request.add(
        "unknown-input",
        _stand_in_effect(request),
        f"the request has the features {listing(names, 4)}, and the model's only input, {quote(spec.name)}, "
        f"takes {holds}",
        help,
        cause=cause,
        tensor=spec.name,
        path=strangers[0].entry,
        at_key=True,
        expected=spec.name,
        actual=listing(names),
        repair=repair(
            summary, change, safe=bool(spec.features) and set(names) <= {f.name for f in spec.features or ()}
        ),
    )
    return True


def by_spelling(name: str, absent: list[TensorSpec]) -> tuple[TensorSpec, str] | None:
    """The input that a name probably stands for, and why."""
    by_name = {spec.name: spec for spec in absent}
    in_the_graph = [spec.name for spec in absent if spec.graph_name == name]
    guess = guess_name(name, list(by_name), in_the_graph)
    return guess and (by_name[guess[0]], guess[1])


def _suggest(request: Request, signature: Signature, strangers: list[Tensor], absent: list[TensorSpec]) -> list[Tensor]:
    """Match unknown names with absent inputs. Returns the tensors that hold something else than their match."""
    guesses = [(tensor, by_spelling(tensor.label, absent)) for tensor in strangers]
    for tensor, guess in guesses:
        if guess and guess[0] in absent:
            rivals = sum(1 for _, other in guesses if other and other[0] == guess[0])
            _rename(request, tensor, *guess, unrivalled=rivals == 1)
            absent.remove(guess[0])

    left = [tensor for tensor in strangers if tensor.spec is None]
    needed = [spec for spec in absent if is_required(request, spec)]
    if len(needed) != 1:
        return []
    (spec,) = needed
    alone = len(signature.inputs) == len(request.tensors) == 1
    candidates = left if alone else _likeliest(left, spec)
    if len(candidates) != 1:
        return []
    (tensor,) = candidates
    absent.remove(spec)
    if not alone and means_something_else(tensor.label, spec.name):
        _mistaken(request, tensor, spec)
        return [tensor]
    cause = "output-name" if signature.output(tensor.label) else "other-name"
    _rename(request, tensor, spec, cause, unrivalled=tensor.label.lower() not in _BASE64_KEYS)
    return []


def _likeliest(tensors: list[Tensor], spec: TensorSpec) -> list[Tensor]:
    """Those that could be this input under another name, by what they hold."""
    wrappers = [tensor for tensor in tensors if spec.dtype == "bytes" and tensor.label.lower() in _BASE64_KEYS]
    alike = [
        t for t in tensors if t.values is None or bool(t.values.present & {TEXT, BYTES}) == (spec.dtype == "bytes")
    ]
    fitting = [tensor for tensor in alike if tensor.shape is not None and fits(tensor.shape, spec.shape)]
    if wrappers or fitting:
        return wrappers or fitting
    return [tensor for tensor in alike if not (tensor.shape and spec.shape) or len(tensor.shape) <= len(spec.shape)]


def _name_path(tensor: Tensor) -> Path:
    return tensor.field("name") if tensor.declared else tensor.entry


def _rename(request: Request, tensor: Tensor, spec: TensorSpec, cause: str, unrivalled: bool) -> None:
    tensor.spec = spec
    effect = _stand_in_effect(request) if is_required(request, spec) else request.rules.extra
    summary = f"renamed {quote(tensor.label)} to {quote(spec.name)}"
    # A request that the server takes as it is would compute something else afterwards.
    safe = unrivalled and effect is not Effect.ALTERED
    request.add(
        "unknown-input",
        effect,
        f"the model has no input {quote(tensor.label)}",
        f"Did you mean {quote(spec.name, 200)}?{_WHY.get(cause, '')}",
        cause=cause,
        tensor=tensor.name,
        path=_name_path(tensor),
        at_key=not tensor.declared,
        expected=spec.name,
        actual=tensor.name,
        repair=repair(summary, Change(tensor.name, "rename", (spec.name,)), safe=safe),
    )


def _mistaken(request: Request, tensor: Tensor, spec: TensorSpec) -> None:
    tensor.spec = spec
    request.add(
        "unknown-input",
        _stand_in_effect(request),
        f"the model has no input {quote(tensor.label)}, and needs {quote(spec.name)}",
        f"Send the values of {quote(spec.name, 200)} in its place. The two names seem to mean different things, "
        "so rename it only if the values stay right.",
        cause="other-meaning",
        tensor=tensor.name,
        path=_name_path(tensor),
        at_key=not tensor.declared,
        expected=spec.name,
        actual=tensor.name,
    )


def _extra(request: Request, signature: Signature, tensor: Tensor, count: int, droppable: bool) -> None:
    ignored = f", and {request.rules.server} ignores it" if request.rules.extra is Effect.ALTERED else ""
    drop = repair(f"dropped the extra input {quote(tensor.label)}", Change(tensor.name, "drop"), safe=False)
    request.add(
        "unknown-input",
        request.rules.extra,
        f"the model has no input {quote(tensor.label)}{ignored}",
        f"Remove it. The model's inputs are {listing(spec.name for spec in signature.inputs)}.",
        cause="extra",
        tensor=tensor.name,
        path=_name_path(tensor),
        at_key=not tensor.declared,
        actual=tensor.name,
        count=count,
        repair=drop if droppable else None,
    )


def _missing(request: Request, spec: TensorSpec) -> None:
    from servedebug.diagnosis.fillers import filler

    effect, remark = request.rules.missing, request.rules.missing_help
    if spec.needed_by:
        effect = Effect.REFUSED
        remark = f"It is optional in the ensemble, and the step {quote(spec.needed_by)} requires it."
    elif spec.optional is None:
        effect, remark = Effect.RISKY, "The metadata doesn't say whether it is optional."
    request.add(
        "missing-input",
        effect,
        f"the request has no {quote(spec.name)}",
        f"Add it as {spec.dtype} {shape_text(spec.shape)}. {remark}".strip(),
        tensor=spec.name,
        path=request.container,
        expected=f"{spec.dtype} {shape_text(spec.shape)}",
        repair=filler(request, spec),
    )
