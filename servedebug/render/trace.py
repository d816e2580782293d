"""A trace, for people: a row for each tensor that a step gives, and then the findings."""

from collections.abc import Iterator

from servedebug.core.findings import Finding
from servedebug.core.output import Output
from servedebug.core.text import plural, quote, shape_text, shorten
from servedebug.render import layout
from servedebug.render.layout import labelled, number
from servedebug.render.report import finding_text
from servedebug.render.safety import inert, paint, visible_length
from servedebug.trace.result import Trace, TracedStep, extent, is_fault

_INDENT = "  "
_LONGEST_NAME = 32
_MOST_TENSORS = 12  # of one step
_ODDITIES = {"non-finite": "not finite", "empty": "empty", "constant": "constant"}
Row = tuple[str, str, str, str, str, str]  # the step, its time, a tensor, its type and shape, its values, a remark
Line = tuple[str, str]  # a text, and the remark on it


def trace_text(trace: Trace) -> str:
    blocks = [f"{paint('strong', inert(trace.model))}: {_verdict(trace)}"]
    if trace.steps or trace.refused:
        blocks.append(_table(list(_rows(trace))))
    findings = sorted(trace.all_findings, key=lambda finding: not is_fault(finding))
    blocks += [finding_text(finding, trace.location) for finding in findings]
    blocks.append("\n".join(labelled("note", note, 0) for note in trace.notes))
    return "\n\n".join(filter(None, blocks))


def _verdict(trace: Trace) -> str:
    if trace.culprit == trace.model:
        return paint("error", "the ensemble's own config is at fault")
    if trace.culprit:
        return paint("error", f"the step {inert(quote(trace.culprit))} is at fault")
    if trace.request_at_fault:
        return paint("error", "the request is at fault")
    if not any(map(is_fault, trace.all_findings)) and not trace.ok:
        return paint("warning", "the trace can't be finished here, so the outcome is uncertain")
    if not trace.ok:
        return paint("error", "the request fails, though no step breaks its own config")
    odd = [step.model for step in trace.steps if any(each.severity == "warning" for each in step.findings)]
    if odd:
        return paint("warning", f"every step keeps to its config, but look at {inert(quote(odd[0]))}")
    if any(finding.severity == "warning" for finding in trace.findings):
        return paint("warning", "every step keeps to its config, but see the warning")
    return paint("good", "every step answers, and keeps to its config")


def _rows(trace: Trace) -> Iterator[Row]:
    for step in trace.steps:
        name, time = _label(step), _milliseconds(step.ms)
        for cells in _cells(step, trace.request_at_fault):
            yield name, time, *cells
            name = time = ""
    for step in trace.uncalled:
        yield _label(step), "-", "", "", "", "not reached"


def _label(step: TracedStep) -> str:
    return _INDENT * len(step.within) + shorten(step.model, _LONGEST_NAME)


def _milliseconds(ms: float | None) -> str:
    if ms is None:
        return "-"
    return f"{ms:,.0f}" if ms >= 100 else f"{ms:.1f}"


def _cells(step: TracedStep, request_at_fault: bool) -> Iterator[tuple[str, str, str, str]]:
    if step.is_ensemble and (step.ok or step.error):
        yield "", "", "", "an ensemble of:"
        return
    if step.error is not None:
        words = paint("error", "refuses the request" if request_at_fault else "fails")
        yield "", "", "", words if any(map(is_fault, step.findings)) else paint("warning", "can't run here")
        return
    remarks = {finding.tensor: _remark(finding) for finding in reversed(step.findings)}
    given = {tensor.name for tensor in step.outputs}
    shown = [tensor for place, tensor in enumerate(step.outputs) if place < _MOST_TENSORS or tensor.name in remarks]
    for tensor in shown:
        kind = f"{tensor.dtype} {shape_text(tensor.shape)}"
        yield shorten(tensor.name, _LONGEST_NAME), kind, _values(tensor), remarks.get(tensor.name, "")
    for name, remark in remarks.items():
        if name is not None and name not in given:
            yield shorten(name, _LONGEST_NAME), "", "", remark
    if len(shown) < len(step.outputs):
        yield "", "", "", f"and {plural(len(step.outputs) - len(shown), 'more tensor')}"


def _remark(finding: Finding) -> str:
    words = _ODDITIES.get(finding.cause or "") or f"should be {finding.expected}"
    return paint(finding.severity, "absent" if finding.cause == "absent-output" else words)


def _values(tensor: Output) -> str:
    if span := extent(tensor):
        low, high = (number(abs(end) if end == 0 and tensor.data.dtype.kind == "f" else end) for end in span)  # no -0
        if span[0] == span[1] and tensor.data.size > 1:
            return f"all {low}"
        return low if low == high else f"{low} to {high}"
    if tensor.non_finite:
        return f"{tensor.data.flat[0]}, ..." if tensor.data.size > 1 else str(tensor.data.flat[0])
    if tensor.dtype != "bytes" or not tensor.data.size:
        return ""
    first = tensor.data.flat[0]
    shown = quote(first, 18) if isinstance(first, str) else plural(len(first), "byte")
    return f"{shown}, ..." if tensor.data.size > 1 else shown


def _table(rows: list[Row]) -> str:
    """Where the columns are too wide for the terminal, each step's name gets a line of its own."""
    cells = [[inert(cell) for cell in row] for row in rows]
    lines = _wide_lines([["step", "ms  ", "gives", "", "", ""], *cells])
    if not all(_fits(text) for text, _ in lines):
        lines = list(_narrow_lines(cells))
    return "\n".join(_INDENT + line for text, remark in lines for line in _with_remark(text, remark))


def _fits(line: str) -> bool:
    return len(_INDENT) + visible_length(line) <= layout.width()


def _with_remark(text: str, remark: str) -> list[str]:
    """A remark that doesn't fit beside its tensor ends where the line above it does."""
    beside = f"{text}  {remark}".rstrip()
    if not remark or _fits(beside):
        return [beside]
    end = min(visible_length(text), layout.width() - len(_INDENT))
    return [text, " " * (end - visible_length(remark)) + remark]


def _wide_lines(rows: list[list[str]]) -> list[Line]:
    """A row without a tensor has its remark in the tensor's place."""
    tensors = iter(layout.aligned([row[2:5] for row in rows if row[2]]))
    cells = [[name, time, next(tensors) if tensor else remark] for name, time, tensor, *_, remark in rows]
    return [(text, row[-1] if row[2] else "") for text, row in zip(layout.aligned(cells), rows)]


def _narrow_lines(rows: list[list[str]]) -> Iterator[Line]:
    tensors, margin = [], ""
    for name, _, tensor, kind, values, _ in rows:
        if name:
            margin = name.removesuffix(name.lstrip()) + _INDENT
        if tensor:
            tensors.append([margin + tensor, kind, values])
    texts = iter(layout.aligned(tensors))
    for name, time, tensor, *_, remark in rows:
        heading = name if time in ("-", "") else f"{name}  {time} ms"
        if name or not tensor:
            yield heading, "" if tensor else remark
        if tensor:
            yield next(texts), remark
