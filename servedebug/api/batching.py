"""Split a request by rows, and join the answers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from servedebug.api.decoding import Result
from servedebug.api.examining import Case, call_of
from servedebug.core.answer import Output
from servedebug.core.errors import UsageError
from servedebug.core.request import Call, Feed
from servedebug.core.text import plural, quote
from servedebug.core.values import object_array
from servedebug.readers.document import Document
from servedebug.readers.nested import expanded


class Split(NamedTuple):
    whole: Call
    rows: int
    size: int  # of a chunk


def _why_not(case: Case) -> str | None:
    model, request = case.target.model, case.request
    signature = request.signature if request else None
    if model is None or request is None or signature is None:
        return "without a signature, its rows can't be told"
    if case.is_step:
        return "it is a step of a sequence"
    per_row = all(spec.shape and spec.shape[0] == -1 and not spec.layout for spec in signature.inputs)
    if (
        model.max_batch_size == 0
        or model.decoupled
        or signature.batchable is False
        or signature.ragged_columns()
        or not (per_row or signature.batchable)
    ):
        return "the model doesn't batch"
    return None


def plan(case: Case, wanted: int | str | None) -> tuple[Split | None, list[str]]:
    """None to send the request whole, with a note if splitting was asked for."""
    if wanted is None:
        return None, []
    if wanted != "auto" and not (isinstance(wanted, int) and wanted > 0):
        raise UsageError("--batch-size must be auto, or a number of rows.")
    if reason := _why_not(case):
        return None, [f"the request wasn't split, as {reason}"]
    model = case.target.model
    assert model is not None
    size = wanted if isinstance(wanted, int) else model.preferred_batch_size or model.max_batch_size
    if size is None:
        return None, ["the request wasn't split, as the server states no batch size; pass a number"]
    if size > (model.max_batch_size or size):
        raise UsageError(
            f"the model takes at most {plural(model.max_batch_size or 0, 'row')} a request. "
            "Pass a smaller --batch-size, or auto."
        )
    call = _call(case)
    counts = _row_counts(call) if call else set()
    if call is None or len(counts) != 1 or (rows := counts.pop()) <= size:
        return None, []
    return Split(call, rows, size), []


def _call(case: Case) -> Call | None:
    request = case.request
    assert request is not None
    if request.signature and request.signature.batchable and isinstance(request.source, Document):
        root = expanded(request.source.root)
        columns = root if isinstance(root, dict) else {request.signature.inputs[0].name: root}
        return Call([Feed(name, value, None) for name, value in columns.items()], request.signature)
    return call_of(request)


def _row_counts(call: Call) -> set[int]:
    if call.examples is not None:
        return {len(call.examples)}
    return {len(feed.data) if isinstance(feed.data, list) or np.ndim(feed.data) > 0 else 0 for feed in call.feeds}


def rows_of(call: Call, start: int, stop: int) -> Call:
    feeds = [feed._replace(data=feed.data[start:stop]) for feed in call.feeds]
    return call._replace(feeds=feeds, examples=call.examples and call.examples[start:stop])


def joined(parts: list[tuple[Result, int]]) -> Result:
    """Each part comes with the number of rows that it answers."""
    result = Result(status=200, findings=[finding for part, _ in parts for finding in part.findings][:1])
    for name in dict.fromkeys(output.name for part, _ in parts for output in part.outputs):
        pieces = [(output, rows) for part, rows in parts for output in part.outputs if output.name == name]
        if len(pieces) < len(parts):
            return Result(
                error=(
                    f"only {len(pieces)} of the {len(parts)} answers have the output {quote(name)}, "
                    "so they can't be joined"
                ),
                status=200,
            )
        first, arrays = pieces[0][0], [np.atleast_1d(output.data) for output, _ in pieces]
        if len({array.shape[1:] for array in arrays}) == 1:
            whole = Output(name, first.dtype, np.concatenate(arrays))
            whole.dtype = first.dtype if whole.data.dtype == first.data.dtype else whole.data.dtype.name
        else:
            whole = Output(
                name,
                "object",
                object_array([row for array in arrays for row in array.tolist()]),
                notes=["its rows differ in length"],
            )
        if any(output.shape[:1] != (rows,) for output, rows in pieces):
            whole.notes.append(
                "it doesn't have one row for each row sent, so this is the chunks' answers one after another"
            )
        whole.top = first.top and [row for output, _ in pieces for row in output.top or ()]
        whole.labels = first.labels and [row for output, _ in pieces for row in output.labels or ()]
        result.outputs.append(whole)
    return result
