"""Decoded responses and explained errors, for people."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np

from servedebug.core.advice import either, marked
from servedebug.core.binary import as_text, image_format
from servedebug.core.extent import Extent
from servedebug.core.findings import Finding
from servedebug.core.output import Kept, Output, Ranked
from servedebug.core.result import ANSWER_MISMATCH, Result
from servedebug.core.text import plural, quote, shape_text, shorten
from servedebug.core.values import Array
from servedebug.diagnosis.content import decoded_base64
from servedebug.render import layout
from servedebug.render.causes import causes_text
from servedebug.render.layout import labelled, number
from servedebug.render.report import finding_text
from servedebug.render.safety import inert, paint
from servedebug.transport.failures import both_ends

_PREVIEW_ROWS, _PREVIEW_VALUES, _RANKED_ROWS, _BAR = 5, 8, 100, 6


def _bytes_text(data: bytes) -> str:
    text = as_text(data)
    if text is not None and text.isprintable():
        return quote(text)
    size = plural(len(data), "byte")
    if kind := image_format(data):
        return f"<{size}, a {kind} image>"
    more = " ..." if len(data) > 8 else ""
    return f"<{size}, {data[:8].hex(' ')}{more}>"


def _value_text(value: Any) -> str:
    if isinstance(value, (str, bytes)):
        return quote(value) if isinstance(value, str) else _bytes_text(value)
    return shorten(number(value), 60)


def _preview(output: Output) -> list[str]:
    data = output.data
    if not data.size:
        return []
    rows = data.reshape(-1, data.shape[-1] if data.ndim else 1)
    more = ", ..." if rows.shape[1] > _PREVIEW_VALUES else ""
    lines = [f"  {', '.join(map(_value_text, row))}{more}" for row in rows[:_PREVIEW_ROWS, :_PREVIEW_VALUES].tolist()]
    if len(rows) > _PREVIEW_ROWS:
        lines.append(f"  and {plural(len(rows) - _PREVIEW_ROWS, 'more row')}")
    lines += [f"  as text: {quote(text, 200)}" for text in _texts_in(rows[:_PREVIEW_ROWS])]
    first = data.flat[0]
    if isinstance(first, str) and (decoded := decoded_base64(first)) is not None:
        lines.append(f"  the first looks like base64 of {_bytes_text(decoded)}")
    return lines


def _texts_in(rows: Array) -> list[str]:
    """A model without strings returns text as UINT8, a row a text, padded with zeros."""
    if rows.dtype != np.uint8:
        return []
    texts = [as_text(row.tobytes().rstrip(b"\0")) or "" for row in rows]
    is_plain = all(re.sub(r"[\t\r\n]", "", text).isprintable() and re.search(r"\w\w", text) for text in texts)
    return texts if is_plain else []


def _bar(score: float, low: float, high: float) -> str:
    share = (score / 2 - low / 2) / ((high / 2 - low / 2) or 1)  # halved, as the whole range may overflow
    return "#" * max(1, round(_BAR * share)) if np.isfinite(share) else ""


def _ranked_text(entry: Ranked, low: float, high: float) -> str:
    name = inert(shorten(entry.label, 30)) if entry.label else f"index {entry.position}"
    return f"{name} {number(entry.score)} {_bar(entry.score, low, high)}"


def _ranking(rows: list[list[Ranked]]) -> list[str]:
    """A line a row, so that many rows read as a list of short rankings."""
    lines = []
    scores = [entry.score for row in rows for entry in row if np.isfinite(entry.score)] or [0.0]
    low, high = (0.0, 1.0) if min(scores) >= 0 and max(scores) <= 1 else (min(scores), max(scores))
    texts = [[_ranked_text(entry, low, high) for entry in row] for row in rows[:_RANKED_ROWS]]
    width = max((len(text) for row in texts for text in row), default=0)
    for index, row in enumerate(texts):
        lead = f"  row {index:<{len(str(len(texts) - 1))}}  "
        cells = [text.ljust(width) for text in row]
        across = max(1, (layout.width() - len(lead)) // (width + 2)) if len(rows) > 1 else 1
        for start in range(0, len(cells), across):
            lines.append((lead + "  ".join(cells[start : start + across])).rstrip())
            lead = " " * len(lead)
    if len(rows) > _RANKED_ROWS:
        way = either("--format csv prints", "to_pandas() has")
        lines.append(f"  and {plural(len(rows) - _RANKED_ROWS, 'more row')}; {way} them all")
    return lines


def _summary(data: Array, extent: Extent) -> str:
    finite = data[np.isfinite(data)] if extent.not_finite else data
    if finite.size < 2:
        return ""
    with np.errstate(all="ignore"):
        mean = finite.mean(dtype=np.float64).item()
    return f"  min {number(extent.low)}, max {number(extent.high)}, mean {number(mean)}"


def output_text(output: Output) -> str:
    data, head = output.data, f"{paint('strong', inert(output.name))}  {output.dtype} {shape_text(output.shape)}"
    if data.dtype.kind in "fiu":
        extent = Extent.of(data)
        head, not_finite = head + _summary(data, extent), extent.not_finite
    else:
        not_finite = output.non_finite
    lines = [head, *(_ranking(output.top) if output.top else _preview(output))]
    if not_finite:
        lines.append(
            f"  {paint('warning', 'warning')}: {not_finite:,} of its values are NaN or infinite; "
            "look for the same in the request, and at its scaling"
        )
    return "\n".join(lines + [labelled("note", note) for note in output.notes])


def _kept_text(column: Kept) -> str:
    shown = ", ".join(inert(shorten(str(item), 30)) for item in column.items[:_PREVIEW_ROWS])
    more = ", ..." if len(column.items) > _PREVIEW_ROWS else ""
    return f"{paint('strong', inert(column.name))}  beside {plural(len(column.items), 'row')}\n  {shown}{more}"


def worth_printing(findings: list[Finding]) -> list[Finding]:
    """The findings, with one in the place of several absent outputs."""
    absent = [each for each in findings if each.code == ANSWER_MISMATCH and each.cause == "absent-output"]
    others = [each for each in absent[1:] if (each.effect, each.line) == (absent[0].effect, absent[0].line)]
    if not others:
        return findings
    together = replace(absent[0], also=tuple(str(each.tensor) for each in others))
    return [together if each is absent[0] else each for each in findings if each not in others]


def result_text(result: Result) -> str:
    """For Python, where nothing has been printed before it."""
    shown = [each for each in result.findings if each in result.mismatches or each in _of_a_run(result)]
    return "\n\n".join([*(finding_text(each, each.file or "") for each in worth_printing(shown)), answer_text(result)])


def _of_a_run(result: Result) -> list[Finding]:
    """With --run, the cause of a failure is a finding too, which says more."""
    causes = {cause.message for cause in result.causes} if result.seconds is not None else set()
    return [finding for finding in result.findings if finding.message in causes]


def answer_text(result: Result) -> str:
    blocks = [
        *map(_kept_text, result.kept),
        *map(output_text, result.outputs),
        *(labelled("note", note, 0) for note in result.notes),
    ]
    if result.error is not None:
        status = f" ({result.status})" if result.status else ""
        blocks.append(f"{paint('error', f'failed{status}')}: {inert(both_ends(marked(result.error), 900))}")
        # Without a cause, the advice is to check the request, which `send` has done.
        if (result.causes or not result.about) and not _of_a_run(result):
            blocks.append(causes_text(result.causes))
    return "\n\n".join(blocks) or "The response has no outputs."
