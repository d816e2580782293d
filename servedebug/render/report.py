"""A check's report, for people and for GitHub."""

from __future__ import annotations

import shlex
from collections import Counter
from typing import TYPE_CHECKING

from servedebug.core import advice
from servedebug.core.findings import Cell, Finding, faults_in, has_errors
from servedebug.core.text import listing, plural, quote, shape_text
from servedebug.core.values import FLOAT, INT, KIND_NAMES
from servedebug.render.excerpts import underlined
from servedebug.render.layout import labelled, number, table
from servedebug.render.safety import inert, paint, plain_text
from servedebug.transport.credentials import masked_line

if TYPE_CHECKING:
    from servedebug.check.report import InputRow, Report
    from servedebug.core.request import Tensor

_MOST_ROWS = 40
_LONGEST_EXPECTED = 28
_NAMED_BY_CAUSE = ("wrong-shape", "suspect-values", "model-failed", "invalid-json")
_REMARKS = {"unpadded": "too short", "extra": "not in the model", "other-name": "wrong name"}
# The name of a load code says where a fault is, and not what it is.
LOAD_LABELS = {
    "config-syntax": "can't be parsed",
    "config-field": "not a field here",
    "placeholder": "not filled in",
    "config-name": "not the folder's name",
    "config-backend": "doesn't fit a backend",
    "config-tensor": "faulty declaration",
    "config-scheduling": "faulty setting",
    "config-warmup": "faulty sample",
    "wrong-layout": "not found there",
    "no-version": "has no version",
    "version-policy": "no such version",
    "missing-model-file": "lacks its file",
    "missing-file": "absent or too short",
    "bad-model-file": "can't be loaded",
    "model-mismatch": "config and model disagree",
    "python-code": "mistake here",
    "bound-by-position": "bound by position",
    "ensemble-wiring": "wired wrongly",
    "ensemble-step": "faulty step",
    "step-unavailable": "not available",
    "model-list": "faulty entry",
    "no-serving-signature": "nothing to call",
    "launch-flag": "faulty command",
    "launch-mount": "faulty path",
    "launch-unchecked": "not checked",
    "load-unchecked": "not checked",
}


def target_text(report: Report) -> str:
    parts = [
        report.model,
        report.version and f"version {report.version}",
        report.signature != "default" and report.signature,
    ]
    parts.append(report.source and f"from {report.source}")
    return inert(", ".join(part for part in parts if part))


def _verdict(report: Report) -> str:
    server = report.title
    if report.outcome == "rejected":
        return paint("error", f"{server} will reject this request")
    if has_errors(report.findings) and report.outcome == "accepted":
        return paint("error", "the model runs this request, and it breaks the signature")
    if has_errors(report.findings):
        return paint("error", "this request is wrong, though it may not be refused")
    if report.outcome == "uncertain":
        server = server.replace("The", "the")
        return paint("warning", f"no error found, and it is uncertain whether {server} will accept this request")
    if faults_in(report.findings):
        return paint("warning", f"{server} will accept this request, with warnings")
    return paint("good", f"{server} will accept this request")


def headline(report: Report) -> str:
    name = f"{report.payload} #{report.index}" if report.one_of_many else report.payload
    target = target_text(report)
    return f"{paint('strong', inert(name))}: {_verdict(report)}" + (f" ({target})" if target else "")


def _cells(row: InputRow, remarks: dict[str | None, dict[str, str]], absent: str) -> list[str]:
    spec, tensor = row
    takes = f"{spec.dtype} {shape_text(spec.shape)}" if spec else absent
    if tensor is None:
        assert spec is not None
        return [spec.name, takes, "-", "", _missing(remarks.get(spec.name, {}))]
    name = spec.name if spec else tensor.label
    own = remarks.get(tensor.name, {}) | remarks.get(name, {})
    return [name, takes, _type_and_shape(tensor), _span(tensor), ", ".join(map(paint, own.values(), own))]


def _missing(remarks: dict[str, str]) -> str:
    if not remarks:
        return ""
    return paint("error" if "error" in remarks.values() else "warning", "missing")


def _remark(finding: Finding) -> str:
    """A fault in two or three words."""
    word = finding.cause if finding.code in _NAMED_BY_CAUSE else None
    return _REMARKS.get(finding.cause or "") or (word or finding.code).replace("-", " ")


def _label(finding: Finding) -> str:
    """What stands beside the carets."""
    if finding.expected and len(finding.expected) <= _LONGEST_EXPECTED and finding.code != "missing-input":
        is_a_name = finding.code.startswith("unknown-") or finding.cause == "not-in-vocabulary"
        return f"expected {quote(finding.expected) if is_a_name else finding.expected}"
    return LOAD_LABELS.get(finding.code) or _remark(finding)


def _type_and_shape(tensor: Tensor) -> str:
    values = tensor.values
    kinds = set(values.present) if values else set()
    if FLOAT in kinds:
        kinds.discard(INT)
    parts = [tensor.dtype or "/".join(KIND_NAMES[kind] for kind in sorted(kinds))]
    if values and values.ragged:
        parts.append("ragged")
    elif tensor.shape is not None:
        parts.append(shape_text(tensor.shape))
    return " ".join(parts).strip() or "?"


def _span(tensor: Tensor) -> str:
    if tensor.values is None or tensor.values.extent is None:
        return ""
    least, most = tensor.values.extent
    if least == most or least != least:  # one value, or NaN
        return number(least)
    return f"{number(least)} to {number(most)}"


def _table_rows(report: Report) -> list[list[str]]:
    remarks: dict[str | None, dict[str, str]] = {}  # each input's, once and in order, with their severities
    for finding in faults_in(report.findings):
        for name in finding.tensors:
            remarks.setdefault(name, {})[_remark(finding)] = finding.severity
    absent = "-" if any(finding.code == "unknown-input" for finding in report.findings) else ""
    return [_cells(row, remarks, absent) for row in report.rows]


def inputs_table(report: Report) -> str:
    rows = _table_rows(report)
    shown = rows if len(rows) <= _MOST_ROWS else sorted(rows, key=lambda cells: not cells[4])[:_MOST_ROWS]
    more = f"\n  and {len(rows) - len(shown):,} more" if len(shown) < len(rows) else ""
    return table(shown, ("input", "model takes", "request has", "values", ""), optional=["values"]) + more


def finding_title(finding: Finding) -> str:
    times = f" ({finding.count:,} times)" if finding.count > max(len(finding.tensors), 1) else ""
    label = paint(finding.severity, f"{finding.severity}[{finding.code}]")
    return f"{label}: {paint('strong', inert(finding.message))}{times}"


def _place_text(finding: Finding, location: str) -> str | None:
    if finding.cell:
        return _cell_text(finding.cell, finding.line, location)
    if finding.line is None:
        return finding.pointer
    place = f"{finding.file or location}:{finding.line}:{finding.column or 1}"
    return f"{place} ({finding.pointer})" if finding.pointer else place


def finding_text(finding: Finding, location: str) -> str:
    lines = [finding_title(finding)]
    if place := _place_text(finding, location):
        lines.append(f"  --> {inert(place)}")
    if finding.excerpt and finding.excerpt[0].strip(" {}[]"):
        text, caret = finding.excerpt
        lines += underlined((masked_line(text), caret), finding.line, finding.severity, _label(finding), finding.width)
    lines += [f"  {inert(line)}" for line in finding.details]
    if finding.also and finding.cause != "swapped":
        lines.append(labelled("also", listing(finding.also)))
    return "\n".join([*lines, labelled("help", finding.help)])


def _cell_text(cell: Cell, line: int | None, location: str) -> str:
    place = location if line is None else f"{location}:{line}"
    column = "" if cell.column is None else f", column {quote(cell.column)}"
    return f"{place} (row {cell.row}{column})"


def _footer(report: Report) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    summary = ", ".join(plural(counts[severity], severity) for severity in ("error", "warning") if counts[severity])
    if report.promise is None:
        return f"{summary}." if summary else ""
    promise = report.promise
    switches = [advice.switch("--unsafe")] if promise.unsafe else []
    command = advice.command("fix", *switches, advice.either(inert(shlex.join(promise.arguments)), ""))
    if promise.lacks_credentials:
        command += advice.either(", with your credentials,", "")
    if promise.repaired is None:
        return f"{summary}. {command} may repair {'it' if len(report.worst_faults) == 1 else 'them'}."
    mixed = bool(counts["error"] and counts["warning"])
    return f"{summary}. {command} repairs {_which(promise.repaired, len(report.worst_faults), mixed)}."


def _which(repaired: int, faults: int, beside_warnings: bool) -> str:
    if repaired < faults:
        return f"{repaired} of them"
    if beside_warnings:
        return "the errors" if faults > 1 else "the error"
    return {1: "it", 2: "both"}.get(faults, "them all")


def report_text(report: Report, brief: bool = False) -> str:
    """`brief` leaves out the table, and the notes."""
    blocks = [headline(report)]
    if report.rows and not brief:
        blocks.append(inputs_table(report))
    blocks += [
        finding_text(finding, report.location)
        for finding in report.findings
        if not (brief and finding.severity == "note")
    ]
    if report.unseen and not brief:
        blocks.append(f"{paint('note', 'note')}: {inert(report.unseen)}")
    return "\n\n".join(filter(None, [*blocks, _footer(report)]))


def _escaped(text: str, is_property: bool = False) -> str:
    text = plain_text(text).replace("%", "%25").replace("\n", "%0A")
    return text.replace(":", "%3A").replace(",", "%2C") if is_property else text


def annotation(level: str, message: str, **properties: object) -> str:
    listed = ",".join(f"{name}={_escaped(str(value), True)}" for name, value in properties.items() if value is not None)
    return f"::{level} {listed}::{_escaped(message)}"


def finding_annotation(finding: Finding, file: str | None, *more_lines: str) -> str:
    level = finding.severity.replace("note", "notice")
    text = "\n".join([finding.message, finding.help, *more_lines])
    return annotation(level, text, file=file, line=finding.line, col=finding.column, title=finding.code)


def github_lines(report: Report) -> list[str]:
    file = report.payload if report.location.startswith("body of ") else report.location
    return [finding_annotation(finding, file) for finding in report.findings]
