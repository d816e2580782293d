"""Models and lists of models, for people."""

import re

from servedebug.core import schemas
from servedebug.core.model import Listing, Model, ModelList, Signature, TensorSpec, in_running_order
from servedebug.core.text import one_line, plural, shape_text, shorten
from servedebug.graphs.hidden import hidden_graph_line
from servedebug.render.layout import labelled, table
from servedebug.render.safety import inert, paint
from servedebug.servers.registry import server_for

_Row = tuple[str | None, ...]
_AFTER_A_PLACE = re.compile(r"(?<=[0-9]\)); ")  # as in "... (config.pbtxt:4); ..."


def _server_text(kind: str, version: str | None) -> str:
    return f"{server_for(kind).title.removeprefix('The ')} {version or ''}".strip()


def name_text(model: Model) -> str:
    parts = (
        model.version and f"version {model.version}",
        _server_text(model.server, model.server_version),
        model.source and f"from {model.source}",
    )
    return f"{paint('strong', inert(model.name or 'model'))} ({inert(', '.join(filter(None, parts)))})"


def _shape_text(spec: TensorSpec) -> str:
    """With each variable size under the name that the model's file gives it."""
    if not (spec.shape and spec.size_names) or len(spec.size_names) != len(spec.shape):
        return shape_text(spec.shape)
    sizes = (shorten(name, 30) if name and size == -1 else str(size) for size, name in zip(spec.shape, spec.size_names))
    return shorten(f"[{', '.join(sizes)}]", 120)


def _remarks(spec: TensorSpec, *more: str) -> str:
    content_type = (spec.parameters or {}).get("content_type")
    remarks = [
        spec.optional and "optional",
        spec.needed_by and f"but the step {spec.needed_by} needs it",
        spec.layout,
        spec.has_default and "has a default over gRPC",
        spec.likely_shape and f"a later step takes {shape_text(spec.likely_shape)}",
        spec.features and "serialized tf.Example",
        content_type and f"content_type {shorten(str(content_type), 30)}",
        *(spec.facts.notes() if spec.facts else ()),
        *more,
    ]
    return ", ".join(remark for remark in remarks if remark and isinstance(remark, str))


def _input_rows(signature: Signature, spec: TensorSpec) -> list[_Row]:
    """The input's own row, and one for each feature or field inside it."""
    body = signature.body_schema
    constraint = schemas.remark_on(schemas.schema_of(signature, spec.name), body) if body else ""
    rows: list[_Row] = [("input", spec.name, spec.dtype, _shape_text(spec), _remarks(spec, constraint))]
    for feature in spec.features or ():
        facts = spec.facts.of_feature(feature.name) if spec.facts else None
        remarks = ["required feature" if feature.required else "optional feature", *(facts.notes() if facts else ())]
        rows.append(("", f"  {feature.name}", feature.dtype, shape_text(feature.shape), ", ".join(remarks)))
    for field in schemas.fields_of(signature, spec.name):
        rows.append(("", "  " * field.depth + field.name, field.dtype, shape_text(field.shape), field.remark))
    return rows


def _rows(signature: Signature) -> list[_Row]:
    ragged = signature.ragged_by_input()
    rows: list[_Row] = []
    for spec in signature.inputs:
        column = ragged.get(spec.name)
        if column is None:
            rows += _input_rows(signature, spec)
        elif spec == column.values:
            remark = f"as {spec.name} and {column.offsets.name} ({column.offsets.dtype})"
            rows.append(("input", column.name, spec.dtype, "ragged", remark))
    return rows + [("output", spec.name, spec.dtype, _shape_text(spec), _remarks(spec)) for spec in signature.outputs]


def _heading(signature: Signature) -> str:
    parameters = signature.parameters or {}
    about = [
        signature.method and signature.method.rpartition("/")[2],
        signature.route and f"POST {signature.route}",
        signature.batchable and "batchable",
        parameters.get("is_task") and "task",
        parameters.get("is_stream") and "streams",
    ]
    details = ", ".join(word for word in about if word and isinstance(word, str))
    heading = f"{'API' if signature.route else 'signature'} {paint('strong', inert(signature.name))}"
    return f"{heading} ({inert(details)})" if details else heading


def _signature_text(signature: Signature) -> str:
    lines = []
    if rows := _rows(signature):
        lines.append(table(rows, (" ", "name", "dtype", "shape", ""), indent=2))
    parameters, route = signature.parameters or {}, signature.route
    notes = []
    if not signature.inputs_known:
        notes.append("The model declares no inputs, so what it takes is unknown.")
    if signature.batchable:
        notes.append("It takes a list even for one item, and answers with a list: one item's result is element 0.")
    if content_type := parameters.get("content_type"):
        notes.append(f"Requests are decoded with content_type {shorten(str(content_type))}, unless they name another.")
    if parameters.get("is_task"):
        notes.append(f"POST {route}/submit runs it in the background; GET {route}/status and /get take its task_id.")
    return "\n".join(lines + [f"  {inert(note)}" for note in notes])


def _batch_text(model: Model) -> str | None:
    limit = model.max_batch_size
    if limit is None:
        return None
    if limit <= 0:
        return "none; shapes are sent as shown"
    preferred = f", {model.preferred_batch_size} preferred" if model.preferred_batch_size else ""
    return f"up to {plural(limit, 'row')}{preferred}"


def _state_text(entry: Listing) -> str:
    state = ": ".join(filter(None, (entry.state, entry.reason)))
    return f"{entry.version} ({one_line(state, 2000)})"


def _summary(model: Model) -> str:
    facts = {
        "versions": ", ".join(_state_text(entry) for entry in model.versions if entry.version),
        "platform": model.platform if model.platform != "mounted-app" else None,
        "batch": _batch_text(model),
    }
    if model.sequence:
        facts["sequence"] = "keeps state, so each request needs a sequence_id"
        if model.iterative_sequence:
            facts["sequence"] = "keeps state within one request, which needs no sequence_id"
    if model.decoupled:
        facts["decoupled"] = "answers with a stream, so use /generate_stream or gRPC streaming"
    return "\n".join([name_text(model), *(labelled(name, text) for name, text in facts.items() if text)])


def _flow_text(model: Model) -> str:
    """Each step, with a line for where each of its inputs comes from. Real names are too long for a table."""
    steps = list(enumerate(in_running_order(model.steps), 1))
    sources = {spec.name: f"the request: {spec.name}" for spec in model.signatures[0].inputs}
    for number, step in steps:
        sources |= {wire: f"step {number}: {own}" for own, wire in step.outputs.items()}
    lines = []
    for number, step in steps:
        version = f" (version {inert(step.version)})" if step.version else ""
        lines += [f"  step {number}: {paint('strong', inert(step.model))}{version}", *_wires(step.inputs, sources)]
    outputs = {spec.name: spec.name for spec in model.signatures[0].outputs}
    return "\n".join([*lines, "  the answer", *_wires(outputs, sources)])


def _wires(wires: dict[str, str], sources: dict[str, str]) -> list[str]:
    return [
        inert(f"    {own} <- {sources.get(wire, f'{wire}, which nothing writes')}")
        for own, wire in sorted(wires.items())
    ]


def _closing_lines(model: Model) -> list[str]:
    failure = model.load_failure or ""
    lines = [f"{paint('warning', 'warning')}: {inert(problem)}" for problem in model.problems if problem not in failure]
    if failure:
        help = labelled("help", f"Run `servedebug lint {model.source}` for each fault, with the line to write.")
        reasons = "".join(f"\n  {inert(reason)}" for reason in _AFTER_A_PLACE.split(failure))
        lines.insert(0, f"{paint('error', 'error')}: the model won't load:{reasons}\n{help}")
    lines += [labelled("warning", signature.fault, indent=0) for signature in model.signatures if signature.fault]
    inputs = [spec for signature in model.signatures for spec in signature.inputs]
    notes = (None if failure else model.provisional, hidden_graph_line(model, inputs))
    return lines + [f"{paint('note', 'note')}: {inert(note)}" for note in notes if note]


def model_text(model: Model) -> str:
    named = server_for(model.server).names_signatures
    blocks = [_summary(model)]
    first_names: dict[str, str] = {}  # by a signature's text, the first that has it
    for signature in model.signatures:
        text = _signature_text(signature)
        twin = first_names.setdefault(f"{signature.method}\n{text}", signature.name)
        if twin != signature.name and text:
            text = f"  the same as {inert(twin)}"
        blocks.append(f"{_heading(signature)}\n{text}".rstrip() if named else text)
    if model.steps:
        blocks.append(_flow_text(model))
    return "\n\n".join(blocks + _closing_lines(model))


def list_name(models: ModelList) -> str:
    return inert(f"{_server_text(models.server, models.server_version)} models at {models.source}")


def list_text(models: ModelList) -> str:
    """A reason that doesn't fit the table is given in full below it."""
    rows: list[_Row] = []
    long_reasons = {}
    for entry in models.models:
        reason = one_line(entry.reason or "", 4000)
        if len(reason) > 70:
            long_reasons[entry.name, reason] = labelled(inert(entry.name), reason, indent=0)
            reason = "see below"
        rows.append((entry.name, entry.version, entry.state or "not loaded", reason))
    blocks = [list_name(models)]
    if rows:
        blocks += [table(rows, ("model", "version", "state", "reason")), *long_reasons.values()]
    if not models.complete:
        blocks.append(
            "This server lists no models, so only its default names were tried. Run `servedebug describe NAME`."
        )
    elif not rows:
        blocks.append("It has no models, or doesn't list them. Run `servedebug describe NAME`.")
    return "\n\n".join(blocks)
