"""Split a request by rows, and join the answers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from servedebug.check.case import Case
from servedebug.check.encode import call_from, call_of, for_http, for_the_port
from servedebug.check.pipeline import Pipeline
from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect, Finding, counted, has_errors
from servedebug.core.limits import MIB
from servedebug.core.model import Model, Signature
from servedebug.core.payload import Payload
from servedebug.core.request import Call, Feed, Request
from servedebug.core.text import plural
from servedebug.core.wire import Wire
from servedebug.formats.json.document import Document
from servedebug.formats.json.nested import expanded
from servedebug.target.target import Target

# The faults of a whole request that splitting it is meant to cure.
CURED_BY_SPLITTING = ("batch-size", "too-large")
_ROOM_FOR_NAMES = 1 << 16  # in a request, beside its tensors

# Large data is judged this many bytes at a time, so that it is never all written out at once.
_SLICE_BYTES = 2 * MIB


class Chunk(NamedTuple):
    start: int
    stop: int
    wire: Wire


class Split(NamedTuple):
    whole: Call
    rows: int
    size: int  # of a chunk
    most_bytes: int | None = None  # a chunk that comes out larger is halved
    is_needed: bool = True  # False if the request fits whole, and is split only to find a row that fails

    def chunks(self, target: Target) -> Iterator[Chunk]:
        for start in range(0, self.rows, self.size):
            yield from self.written(start, min(start + self.size, self.rows), target)

    def written(self, start: int, stop: int, target: Target) -> Iterator[Chunk]:
        """Some rows, with all else that the whole request has."""
        whole = self.whole
        feeds = [feed._replace(data=feed.data[start:stop]) for feed in whole.feeds]
        wire = for_the_port(whole._replace(feeds=feeds, examples=whole.examples and whole.examples[start:stop]), target)
        if self.most_bytes is None or len(wire.body) <= self.most_bytes or stop - start == 1:
            yield Chunk(start, stop, wire)
            return
        middle = (start + stop) // 2
        yield from self.written(start, middle, target)
        yield from self.written(middle, stop, target)

    def name_rows(self, start: int, stop: int) -> str:
        if stop - start == 1:
            return f"row {start} of {self.rows:,}"
        return f"rows {start} to {stop - 1} of {self.rows:,}"


def plan(case: Case, wanted: int | str, force: bool) -> tuple[Split | None, list[str]]:
    """None to send the request whole, with a note if it can't be split."""
    model, request = case.target.model, case.request
    if model is None or request is None or request.signature is None:
        return None, ["the request wasn't split, as without a signature, its rows can't be told"]
    if case.is_step:
        return None, ["the request wasn't split, as it is a step of a sequence"]
    if not _batches(model, request.signature):
        return None, ["the request wasn't split, as the model doesn't batch"]

    call = _call(request, force)
    if call is None or not _rows(call):
        return None, []
    split = _split(call, case.target, wanted)
    too_large = bool(split.most_bytes and case.wire and len(case.wire.body) > split.most_bytes)
    return split._replace(is_needed=split.rows > split.size or too_large), []


def judged_in_slices(pipeline: Pipeline, payload: Payload, wanted: int | str | None) -> tuple[Case, Split] | None:
    """For large arrays that will go in chunks. None where the whole request should be written and judged as usual."""
    if wanted is None or payload.data is None or pipeline.options.set or pipeline.options.parameter:
        return None
    target = pipeline.resolver.resolve(payload)
    if target.model is None or target.model.sequence or target.link is None:
        return None
    payload = pipeline.with_photos_decoded(payload, target)
    call, conversions = call_from(payload, target)
    earlier = [*payload.findings, *conversions]
    if call is None or call.signature is None or has_errors(earlier) or not _batches(target.model, call.signature):
        return None
    rows, row_bytes = _rows(call), _row_bytes(call)
    if not row_bytes or rows * row_bytes <= _SLICE_BYTES:
        return None

    call = call if target.grpc else for_http(call, target)
    split = _split(call, target, wanted)
    slices = Split(call, rows, max(_SLICE_BYTES // row_bytes, 2))
    alike: dict[tuple[str, str | None, Effect], list[Finding]] = {}
    for chunk in slices.chunks(target):
        case = pipeline.judge(payload, target, chunk.wire, encoded=True)
        for finding in case.findings:
            alike.setdefault((finding.code, finding.tensor, finding.effect), []).append(
                _in_the_whole(finding, chunk, call)
            )
    findings = [*earlier, *map(_of_all_slices, alike.values())]
    if has_errors(finding for finding in findings if finding.code not in CURED_BY_SPLITTING):
        return None  # so that the errors speak of the user's own rows and shapes
    return case._replace(findings=findings), split


def _in_the_whole(finding: Finding, chunk: Chunk, call: Call) -> Finding:
    """A finding about a slice, with its value's place counted from the first row of all."""
    feed = next((feed for feed in call.feeds if feed.name == finding.tensor), None)
    if finding.element is None or feed is None:
        return finding
    return replace(finding, element=finding.element + chunk.start * feed.data[:1].size)


def _of_all_slices(repeats: list[Finding]) -> Finding:
    """A fault of some values adds up. A note is about the request as a whole."""
    return repeats[0] if repeats[0].severity == "note" else counted(repeats)


def _split(call: Call, target: Target, wanted: int | str) -> Split:
    """`auto` is the largest batch that both the model and the server's size limit allow."""
    assert target.model is not None and target.server is not None
    rows, most_rows = _rows(call), target.model.max_batch_size
    if isinstance(wanted, int):
        if most_rows and wanted > most_rows:
            limit = plural(most_rows, "row")
            raise UsageError(
                f"the model takes at most {limit} a request. Pass a smaller {option('--batch-size')}, or auto."
            )
        return Split(call, rows, wanted)

    most_bytes = target.server.grpc_limit if target.grpc else target.server.http_limit
    size = most_rows or rows
    if most_bytes and (row_bytes := _row_bytes(call)):
        size = min(size, max((most_bytes - _ROOM_FOR_NAMES) // row_bytes, 1))
    return Split(call, rows, size, most_bytes)


def _row_bytes(call: Call) -> int:
    """0 unless every input is an array of numbers."""
    arrays = [feed.data for feed in call.feeds]
    if not all(isinstance(array, np.ndarray) and array.ndim and array.dtype != object for array in arrays):
        return 0
    return sum(array[:1].nbytes for array in arrays)


def _batches(model: Model, signature: Signature) -> bool:
    if model.max_batch_size == 0 or model.decoupled or signature.ragged_columns():
        return False
    if signature.batchable is not None:
        return signature.batchable
    return all(spec.shape and spec.shape[0] == -1 and not spec.layout for spec in signature.inputs)


def _call(request: Request, force: bool) -> Call | None:
    """None where the request has errors that will stop it anyway, and are better reported as they are."""
    signature = request.signature
    assert signature is not None
    if signature.batchable and isinstance(request.source, Document):  # its items are any JSON
        root = expanded(request.source.root)
        columns = root if isinstance(root, dict) else {signature.inputs[0].name: root}
        return Call([Feed(name, value, None) for name, value in columns.items()], signature)
    try:
        return call_of(request)
    except UsageError:
        if force or not has_errors(request.findings):
            raise
        return None


def _rows(call: Call) -> int:
    """0 unless all the inputs have the same number of them."""
    if call.examples is not None:
        return len(call.examples)
    counts = set()
    for feed in call.feeds:
        has_rows = isinstance(feed.data, list) or np.ndim(feed.data) > 0
        counts.add(len(feed.data) if has_rows else 0)
    return counts.pop() if len(counts) == 1 else 0
