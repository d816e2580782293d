"""A log's lines mostly differ in their values alone. Judge one of them, and give the others its report.

A line that has been judged becomes a regular expression. That keeps the text as it is, but for the values at which no
rule looks, and those may be anything that their type holds with room to spare. Any other line is judged in full.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from servedebug.check.case import Case, report_of
from servedebug.check.pipeline import Pipeline
from servedebug.check.report import Report
from servedebug.core import dtypes
from servedebug.core.findings import Finding
from servedebug.core.model import Model
from servedebug.core.payload import Payload
from servedebug.core.repairs import Path
from servedebug.core.request import Request, Tensor
from servedebug.diagnosis import content
from servedebug.formats.json.document import place_at
from servedebug.transport.credentials import remember_body

_MOST_PATTERNS = 64
_LONGEST_LINE = 20_000  # beyond it, reading the numbers takes most of the time anyway
# Patterns are compiled only from this line of a log on, as they would make a short log slower.
_FIRST_LEARNT = 20
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|[\w.+-]+|\s+|.')

_FLOAT = rb"-?(?:0|[1-9][0-9]{0,5})(?:\.[0-9]{1,20}(?:e-0?[0-9])?)?"
_INTEGER = rb"(?:0|[1-9][0-9]{0,8})"
_PLAIN_VALUES = {"float32": _FLOAT, "float64": _FLOAT, "int32": _INTEGER, "int64": _INTEGER, "bool": rb"(?:true|false)"}
# Words, or one word that is too short for base64. It starts with a letter, as no number or list in quotes does.
_PROSE = rb'"[A-Za-z](?:[\w-]{0,6}|[!#-\[\]-~]{0,200} [ !#-\[\]-~]{0,2000})"'
_ID = rb'"[\w-]{1,100}"'

# The findings whose words and repairs are the same for any such values.
_ABOUT_THE_FORM = ("wrong-dtype", "unknown-input", "unknown-output", "ignored-key", "batch-size", "unchecked")
_ABOUT_AXES = ("missing-batch-dim", "extra-batch-dim", "missing-axis", "extra-axis", "fixed-batch")


class _Pattern(NamedTuple):
    expression: re.Pattern[bytes]  # it has an empty group at the place of each finding
    report: Report
    groups: list[int | None]  # each finding's, if it has a place


def reports_of_log(pipeline: Pipeline, payloads: Iterator[Payload]) -> Iterator[Report]:
    patterns = _Patterns()
    looks_at_every_value = pipeline.options.run or pipeline.options.schema
    for payload in payloads:
        report = patterns.report_for(payload)
        if report is None:
            case = pipeline.case(payload)
            report = report_of(case, pipeline.ignored)
            if not looks_at_every_value:
                patterns.learn(case, report)
        yield report


class _Patterns:
    """The patterns of one log."""

    def __init__(self) -> None:
        self._known: list[_Pattern] = []
        self._tried = 0

    def report_for(self, payload: Payload) -> Report | None:
        """None unless the line matches one that was judged. The report has no table of inputs."""
        if not self._known or payload.wire is None or not _is_bare_line(payload):
            return None
        body = payload.wire.body
        for pattern in self._known:
            if match := pattern.expression.fullmatch(body):
                remember_body(body)
                findings = [
                    finding if group is None else _moved(finding, payload, body, match.start(group))
                    for finding, group in zip(pattern.report.findings, pattern.groups)
                ]
                return replace(pattern.report, index=payload.index, findings=findings, rows=[])
        return None

    def learn(self, case: Case, report: Report) -> None:
        if case.payload.index < _FIRST_LEARNT or self._tried == _MOST_PATTERNS or not _can_stand_for_others(case):
            return
        assert case.wire is not None and case.request is not None
        self._tried += 1
        if not _graph_ignores_values(case.request, case.target.model):
            return
        offsets = sorted({finding.column - 1 for finding in report.findings if finding.column})
        expression = re.compile(_expression(case.wire.body, case.request, offsets))
        if expression.groups == len(offsets):
            groups = [finding.column and offsets.index(finding.column - 1) + 1 for finding in report.findings]
            self._known.append(_Pattern(expression, report, groups))


def _is_bare_line(payload: Payload) -> bool:
    """A body alone, and not a saved request with a URL and headers of its own."""
    return payload.form == "jsonl" and payload.url is None and payload.wire is not None and not payload.wire.headers


def _moved(finding: Finding, payload: Payload, body: bytes, offset: int) -> Finding:
    assert payload.start is not None
    place = place_at(body, offset)
    return replace(finding, line=payload.start[0], column=place.column, excerpt=place.excerpt)


def _can_stand_for_others(case: Case) -> bool:
    request, wire = case.request, case.wire
    if request is None or wire is None or not _is_bare_line(case.payload) or case.payload.located_in or case.earlier:
        return False
    if len(wire.body) > _LONGEST_LINE or not wire.body.isascii() or wire.to_grpc or request.binary:
        return False
    if request.form not in ("entries", "rows", "columns") or request.partial or case.target.error:
        return False
    if request.signature and request.signature.ragged_columns():
        return False  # a ragged column's offsets must be checked on every line
    return all(finding.code in _ABOUT_THE_FORM or finding.cause in _ABOUT_AXES for finding in case.findings)


def _graph_ignores_values(request: Request, model: Model | None) -> bool:
    if model is None or model.graph is None:
        return True
    from servedebug.check.inside import graph

    return graph.ignores_values(request, model)


def _expression(body: bytes, request: Request, offsets: list[int]) -> bytes:
    free = [(tensor, values) for tensor in request.tensors if (values := _plain_values(tensor, request))]
    pieces, begun = [b""], set()
    for token, path in _tokens(body):
        if token.start() in offsets:
            pieces.append(b"()")
        piece = re.escape(token[0])
        if path == ("id",) and re.fullmatch(_ID, token[0]):
            piece = _ID
        for tensor, values in free if path else ():
            if not (_holds(tensor, path or ()) and re.fullmatch(values, token[0])):
                continue
            # A mask's first value stays, as one of nothing but zeros is a fault.
            if tensor.label in begun or not content.may_be_a_mask(tensor):
                piece = values
            begun.add(tensor.label)
        if path:
            pieces.append(piece)
        else:
            pieces[-1] += piece
    # A long array is one piece many times over, which compiles far faster as a repeat.
    return b"".join(_repeated(piece, len(list(run))) for piece, run in groupby(pieces))


def _repeated(piece: bytes, times: int) -> bytes:
    return piece if times == 1 else b"(?:%s){%d}" % (piece, times)


def _tokens(body: bytes) -> Iterator[tuple[re.Match[bytes], Path | None]]:
    """The tokens of a sound JSON text, each with its path if it is a number, a boolean or a string that is no key."""
    path: list[str | int | None] = []  # None stands for a key that is yet to come
    for token in _TOKEN.finditer(body):
        text, is_value = token[0], False
        if text in (b"{", b"["):
            path.append(None if text == b"{" else 0)
        elif text in (b"}", b"]"):
            path.pop()
        elif text == b",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif text != b":" and not text.isspace():
            is_value = path[-1] is not None
            if not is_value:
                path[-1] = json.loads(text)
        yield token, tuple(path) if is_value else None


def _holds(tensor: Tensor, path: Path) -> bool:
    """Whether the value at a path is one of the tensor's own, and not inside an object such as {"b64": ...}."""
    start, rest = path[: len(tensor.data)], path[len(tensor.data) :]
    is_inside = len(start) == len(tensor.data) and all(own in (None, part) for own, part in zip(tensor.data, start))
    return is_inside and all(isinstance(part, int) for part in rest)


def _plain_values(tensor: Tensor, request: Request) -> bytes | None:
    """An expression for the values that may take the place of the tensor's. None if a rule looks at them."""
    values, spec = tensor.values, tensor.spec
    if values is None or values.ragged or not values.count or content.looks_closely(tensor):
        return None
    if spec and any((spec.facts, spec.features, spec.layout, spec.parameters)):
        return None
    types = {dtype for dtype in (tensor.dtype, spec and spec.dtype) if dtype}
    if types == {"bytes"}:
        return None if _may_be_decoded(tensor, request) else _PROSE
    if content.may_be_a_mask(tensor):
        return rb"[01]" if values.at(0) == 1 and all(map(dtypes.is_int, types)) else None
    expressions = {_PLAIN_VALUES.get(dtype) for dtype in types}
    return expressions.pop() if len(expressions) == 1 else None


def _may_be_decoded(tensor: Tensor, request: Request) -> bool:
    """A parameter may tell the server to read the text as base64, or as a date."""
    return bool(tensor.parameters or request.parameters or (request.signature and request.signature.parameters))
