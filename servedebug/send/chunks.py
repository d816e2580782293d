"""Send a request's rows in chunks, join the answers, and find the row that a server refuses."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from servedebug.check.case import Case
from servedebug.check.pipeline import Pipeline
from servedebug.core.advice import marked, option, public
from servedebug.core.errors import ServerError
from servedebug.core.findings import Effect, Finding
from servedebug.core.output import Kept, Output
from servedebug.core.progress import progress
from servedebug.core.result import Result
from servedebug.core.text import quote
from servedebug.decode.joining import concatenated
from servedebug.decode.mismatches import mismatch, wrong_rows
from servedebug.send.answering import ask
from servedebug.send.batches import Chunk, Split
from servedebug.send.concurrency import Job, in_order, in_threads
from servedebug.send.exchange import Delivery
from servedebug.send.rows import INPUT_ROW, row_name

_NUMBERS_OF_JSON = {"int64", "float64"}


class _Asked(NamedTuple):
    """A chunk whose answer has come, and isn't read yet."""

    chunk: Chunk
    is_refused: bool
    read: Callable[[], Result]


class Chunks(NamedTuple):
    """A request that goes in chunks. `first` is its first chunk, judged, and stands for the others."""

    pipeline: Pipeline
    first: Case
    split: Split
    delivery: Delivery

    def send(self, concurrency: int, on_partial: Callable[[Result], None] | None) -> Result:
        """All the answers joined. If that fails in any way, `on_partial` is given those that came."""
        parts: list[Result] = []
        ahead: list[_Asked] = []
        started, failed = time.perf_counter(), None
        try:
            with closing(self._ask_all(concurrency, ahead)) as answers, progress("rows", self.split.rows) as advance:
                for asked in answers:
                    chunk, part = asked.chunk, self._read(asked)
                    if part.error is not None or (part := _lined_up(part, chunk, parts)).error is not None:
                        failed = chunk, part
                        break
                    parts.append(part)
                    advance(chunk.stop - chunk.start)
        except BaseException:
            if on_partial and (answered := _answered(parts, ahead)) is not None:
                on_partial(answered)
            raise
        if failed is None:
            return replace(_joined(parts), seconds=time.perf_counter() - started)
        answered = _answered(parts, ahead)
        if answered is not None and on_partial:
            on_partial(answered)
        return replace(self.blamed(*failed), outputs=[], partial=answered)

    def _ask_all(self, concurrency: int, ahead: list[_Asked]) -> Generator[_Asked, None, None]:
        """A thread sends, so that the server doesn't wait while we write the next chunk and read the last answer."""
        jobs = (Job(partial(self._ask, chunk)) for chunk in self.split.chunks(self.first.target))
        if self.first.target.local:  # --run reads each answer as it makes it, so a thread would gain little
            return in_order(jobs, concurrency, ahead)
        # One at a time, what is kept after a failure mustn't depend on how far the thread had got.
        kept = ahead if concurrency > 1 else None
        return in_threads(jobs, concurrency, kept, is_last=lambda asked: asked.is_refused)

    def _ask(self, chunk: Chunk) -> _Asked:
        first, signature = self.first, self.split.whole.signature
        case = first._replace(wire=chunk.wire)
        if signature and signature.batchable:  # its answer is held against its own items
            case = self.pipeline.judge(first.payload, first.target, chunk.wire, encoded=True)
        try:
            reply, read = ask(case, self.delivery._replace(on_text=None), rows=chunk.stop - chunk.start)
        except ServerError as error:
            raise self._unanswered(chunk, error) from None
        return _Asked(chunk, (reply.status or 200) >= 300, read)

    def _read(self, asked: _Asked) -> Result:
        try:
            return asked.read()
        except ServerError as error:
            raise self._unanswered(asked.chunk, error) from None

    def _unanswered(self, chunk: Chunk, error: ServerError) -> ServerError:
        rows = self.split.name_rows(chunk.start, chunk.stop)
        return ServerError(f"{rows} got no answer: {marked(error)}", error.code)

    def blamed(self, chunk: Chunk, failure: Result) -> Result:
        """The failure of a chunk, with the row that causes it if there is one."""
        rows = self.split.name_rows(chunk.start, chunk.stop)
        if failure.mismatches:
            return replace(failure, error=public(f"{rows} failed: {marked(failure.error)}"))
        try:
            row, alone = self._culprit(chunk.start, chunk.stop, failure)
        except ServerError:
            row, alone = None, failure
        if row is None:
            return replace(failure, error=public(f"{rows} failed: {marked(failure.error)}"))
        culprit = row_name(self.first.payload, row)
        error = f"{rows} failed, and the server refuses {culprit} by itself: {marked(alone.error)}"
        return replace(alone, error=public(error), failed_row=row)

    def _culprit(self, start: int, stop: int, failure: Result) -> tuple[int | None, Result]:
        """The first row that fails alone, found by halving. None if no one row does, or no row at all succeeds."""
        others_pass = start > 0
        is_confirmed = True  # that the rows from start to stop fail by themselves
        while stop - start > 1:
            middle = (start + stop) // 2
            refusal = self._refusal(start, middle)
            is_confirmed = refusal is not None
            if refusal is None:
                start, others_pass = middle, True
            else:
                stop, failure = middle, refusal
        refusal = failure if is_confirmed else self._refusal(start, stop)
        if refusal is None:
            return None, failure
        last = self.split.rows - 1
        if not others_pass and all(self._refusal(row, row + 1) is not None for row in {min(stop, last), last}):
            return None, failure
        return start, refusal

    def _refusal(self, start: int, stop: int) -> Result | None:
        for chunk in self.split.written(start, stop, self.first.target):
            answer = self._read(self._ask(chunk))
            if answer.error is not None:
                return answer
        return None


def _lined_up(part: Result, chunk: Chunk, earlier: list[Result]) -> Result:
    """The answer to a chunk, as a failure if its rows couldn't be put below the earlier ones."""
    faults = [finding for finding in part.mismatches if finding.severity == "error"]
    faults = faults or _differences(part.outputs, chunk.stop - chunk.start, earlier[0].outputs if earlier else None)
    if not faults:
        return part
    # The answer's own mismatches are preferred, as they may point at a line of the model's code.
    known = {(finding.tensor, finding.cause): finding for finding in part.mismatches}
    findings = [replace(known.get((each.tensor, each.cause), each), effect=Effect.RUNS_WRONG) for each in faults]
    error = "the answer can't be lined up with the rows that were sent"
    return Result(error=error, status=part.status, findings=findings)


def _differences(outputs: list[Output], rows: int, first_outputs: list[Output] | None) -> list[Finding]:
    faults = [wrong_rows(output, rows) for output in outputs if output.shape[:1] != (rows,)]
    if first_outputs is None:
        return faults
    before, now = ({output.name: output for output in each} for each in (first_outputs, outputs))
    for name in before | now:
        if name not in before or name not in now:
            sides = ("present", "absent") if name in before else ("absent", "present")
            cause = "absent-output"
        elif _changes_type(before[name], now[name]):
            sides, cause = (before[name].dtype, now[name].dtype), "output-dtype"
        else:
            continue
        message = f"{quote(name)} is {sides[1]} in this answer, and {sides[0]} in the first"
        help = f"Make the model answer every request alike, or send it whole, without {option('--batch-size')}."
        faults.append(mismatch(name, message, help, cause, sides))
    return faults


def _changes_type(before: Output, now: Output) -> bool:
    """Plain JSON names no type, so whole numbers beside fractions, or uneven rows beside even ones, are no change."""
    dtypes = {before.dtype, now.dtype}
    if not (before.has_own_dtype or now.has_own_dtype) and (dtypes == _NUMBERS_OF_JSON or "object" in dtypes):
        return False
    return len(dtypes) > 1


def _answered(first_parts: list[Result], ahead: list[_Asked]) -> Result | None:
    """The rows before a failure, and those after it that were in flight. Past a gap, each row needs its number."""
    parts, later_rows = list(first_parts), []
    for chunk, _, read in ahead:
        try:
            part = read()
        except ServerError:
            continue  # the failure that came before it is the one to report
        if part.error is None and _lined_up(part, chunk, parts).error is None:
            parts.append(part)
            later_rows.append(np.arange(chunk.start, chunk.stop))
    if not parts:
        return None
    answered = _joined(parts)
    if later_rows:
        first_rows = np.arange(sum(len(output.data) for part in first_parts for output in part.outputs[:1]))
        answered.kept = [Kept(INPUT_ROW, np.concatenate([first_rows, *later_rows]))]
    return answered


def _joined(parts: list[Result]) -> Result:
    by_name: dict[str, list[Output]] = {}
    for part in parts:
        # An output that an answer has twice stays two outputs.
        for place, output in enumerate(part.outputs):
            repeats = sum(other.name == output.name for other in part.outputs[:place])
            by_name.setdefault(f"{repeats}:{output.name}", []).append(output)
    distinct = {(each.code, each.tensor, each.cause): each for part in reversed(parts) for each in part.findings}
    return Result([concatenated(pieces) for pieces in by_name.values()], status=200, findings=list(distinct.values()))
