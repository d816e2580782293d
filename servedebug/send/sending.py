"""Check a request, and unless it has errors, send it whole or in chunks."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from servedebug.check.case import Case, report_of
from servedebug.check.pipeline import Pipeline
from servedebug.check.report import Report
from servedebug.core.advice import option, switch
from servedebug.core.cause import Cause
from servedebug.core.errors import ServerError, UsageError
from servedebug.core.findings import has_errors
from servedebug.core.payload import Payload
from servedebug.core.result import Result
from servedebug.core.wire import Reply
from servedebug.send import batches
from servedebug.send.answering import answer_to
from servedebug.send.chunks import Chunks
from servedebug.send.concurrency import Job, in_order
from servedebug.send.exchange import Delivery, stream_method

BatchSize = int | Literal["auto"] | None
_MOST_IN_FLIGHT = 256


class Sending(NamedTuple):
    force: bool = False
    fix: bool = False
    unsafe: bool = False
    batch_size: BatchSize = None
    concurrency: int = 1
    delivery: Delivery = Delivery()
    before: Callable[[Case], None] | None = None  # may raise, to stop a request that is about to go
    on_partial: Callable[["Sent"], None] | None = None  # given the answer to some rows, if the rest get none


class Sent(NamedTuple):
    case: Case
    report: Report
    result: Result
    reply: Reply | None = None  # None if nothing was sent, or it went in chunks


def send_each(
    pipeline: Pipeline, payloads: Iterable[Payload], how: Sending, ahead: list[Sent] | None = None
) -> Generator[Sent, None, None]:
    """The answers in the payloads' order. Each is judged in this thread, and only sent in another."""
    if not (isinstance(how.concurrency, int) and 1 <= how.concurrency <= _MOST_IN_FLIGHT):
        raise UsageError(f"{option('--concurrency')} must be a number from 1 to {_MOST_IN_FLIGHT}.")
    if how.batch_size not in (None, "auto") and not (isinstance(how.batch_size, int) and how.batch_size > 0):
        raise UsageError(f"{option('--batch-size')} must be auto, or a number of rows.")
    return in_order((_job_for_payload(pipeline, payload, how) for payload in payloads), how.concurrency, ahead)


def send_case(pipeline: Pipeline, case: Case, how: Sending) -> Sent:
    """Send a request that is judged already."""
    return _job(pipeline, case, how).run()


def _job_for_payload(pipeline: Pipeline, payload: Payload, how: Sending) -> Job[Sent]:
    if payload.unsendable:
        raise UsageError(payload.unsendable)
    if not (how.fix or how.unsafe):
        in_slices = batches.judged_in_slices(pipeline, payload, how.batch_size)
        if in_slices:
            return _job(pipeline, in_slices[0], how, in_slices[1])
        return _job(pipeline, pipeline.case(payload), how)

    from servedebug.check.repair.mend import mend, summaries

    mended = mend(pipeline, payload, how.unsafe, readable=False)
    job = _job(pipeline, mended.case, how)

    def send_and_report_repairs() -> Sent:
        sent = job.run()
        sent.result.applied = summaries(mended.applied)
        return sent

    return Job(send_and_report_repairs, job.alone)


def _job(pipeline: Pipeline, case: Case, how: Sending, split: batches.Split | None = None) -> Job[Sent]:
    case = _on_its_stream(pipeline, _with_destination(pipeline, case, how))
    notes: list[str] = []
    if split is None and how.batch_size is not None:
        split, notes = batches.plan(case, how.batch_size, how.force)
    spare = None
    if split and not split.is_needed:
        split, spare = None, split
    if how.delivery.raw and (split or (case.target.grpc and stream_method(case))):
        raise UsageError(f"{switch('--raw')} gives one response, and this request gets several. Leave it out.")

    if split:
        case = case._replace(findings=[f for f in case.findings if f.code not in batches.CURED_BY_SPLITTING])
    elif _may_go(case, pipeline, how) and case.wire and bool(case.wire.rpc) != case.target.grpc:
        case = pipeline.converted(case)
    report = report_of(case, pipeline.ignored)

    def run() -> Sent:
        if not _may_go(case, pipeline, how):
            return Sent(case, report, _not_sent(report, "the request has errors, so it wasn't sent"))
        if how.before:
            how.before(case)
        if split:
            reply, result = None, _send_chunks(pipeline, case, report, split, how)
        else:
            reply, result = _send_whole(pipeline, case, spare, how)
        heeded = [finding for finding in result.findings if finding.code not in pipeline.ignored]
        result = replace(result, findings=report.findings + heeded, notes=notes + result.notes)
        return Sent(case, report, result, reply)

    # The steps of a sequence, and streams of text, must keep their order; chunks have a concurrency of their own.
    streams_text = how.delivery.on_text is not None and stream_method(case) is not None
    return Job(run, alone=case.is_step or split is not None or streams_text)


def _with_destination(pipeline: Pipeline, case: Case, how: Sending) -> Case:
    target = case.target
    can_go_unchecked = how.force and target.link and target.path
    if isinstance(target.error, ServerError) and not can_go_unchecked:
        raise target.error
    if target.local:
        if how.delivery.raw:
            raise UsageError(f"with {switch('--run')} there is no response body to give. Leave out {switch('--raw')}.")
        return case
    if target.link is None:
        target = pipeline.resolver.with_local_link(target)
    if target.server is None or not (target.route.model or target.path or target.front):
        raise UsageError(
            f"where should this go? Pass the whole inference URL as {option('--url')}, "
            f"or {option('--server')} and {option('--model')}."
        )
    return case._replace(target=target)


def _on_its_stream(pipeline: Pipeline, case: Case) -> Case:
    """A gRPC message doesn't say which method it is for, so one for a streaming model goes to the streaming one."""
    method, wire = stream_method(case), case.wire
    if method is None or wire is None or wire.rpc in (None, method):
        return case
    return pipeline.judge(case.payload, case.target, wire._replace(rpc=method), earlier=case.earlier)


def _may_go(case: Case, pipeline: Pipeline, how: Sending) -> bool:
    if case.wire is None:
        return False
    return how.force or not has_errors(finding for finding in case.findings if finding.code not in pipeline.ignored)


def _not_sent(report: Report, message: str) -> Result:
    errors = [finding for finding in report.findings if finding.severity == "error"]
    causes = [Cause(error.code, error.cause, error.message, error.help, error.tensor) for error in errors]
    return Result(error=message, causes=causes, findings=report.findings)


def _send_whole(pipeline: Pipeline, case: Case, split: batches.Split | None, how: Sending) -> tuple[Reply, Result]:
    """Given a way to split it, a request that the server refuses is searched for the row at fault."""
    reply, result = answer_to(case, how.delivery)
    if how.delivery.raw:
        result.body = reply.body
    elif result.error is not None and split and split.rows > 1 and case.wire and not has_errors(case.findings):
        chunks = Chunks(pipeline, case._replace(encoded=True), split, how.delivery)
        result = chunks.blamed(batches.Chunk(0, split.rows, case.wire), result)
    return reply, result


def _send_chunks(pipeline: Pipeline, case: Case, report: Report, split: batches.Split, how: Sending) -> Result:
    # The whole was judged for every value, so one chunk shows whatever splitting changes.
    start, stop, wire = next(split.chunks(case.target))
    first = pipeline.judge(case.payload, case.target, wire, encoded=True)
    if not _may_go(first, pipeline, how):
        problem = f"{split.name_rows(start, stop)} have errors, so they weren't sent"
        return _not_sent(report_of(first, pipeline.ignored), problem)

    def on_partial(result: Result) -> None:
        if how.on_partial:
            how.on_partial(Sent(case, report, result))

    return Chunks(pipeline, first, split, how.delivery).send(how.concurrency, on_partial)
