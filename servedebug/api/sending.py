"""`send`: check, send, then decode the answer or explain the error."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from servedebug.api import batching
from servedebug.api.checking import Checker, one_request
from servedebug.api.decoding import Result, decode_reply
from servedebug.api.examining import Case, call_of
from servedebug.api.fixing import fix_payload, path_of
from servedebug.api.judging import judge
from servedebug.api.options import Options, Spec, Target
from servedebug.api.ranking import Ranking, rank
from servedebug.api.report import Report, report_of
from servedebug.api.session import Session
from servedebug.core.answer import Answer
from servedebug.core.errors import ServerError, UsageError
from servedebug.core.findings import has_errors
from servedebug.core.wire import JSON_HEADERS, Reply, Wire, merged
from servedebug.readers.payload import Payload
from servedebug.servers.patterns import Cause
from servedebug.transport.link import NO_USABLE_ANSWER, Link
from servedebug.transport.retry import with_retries

if TYPE_CHECKING:
    from typing_extensions import Unpack

BatchSize = int | Literal["auto"] | None
DEFAULT_RETRIES = 5


class Sending(NamedTuple):
    force: bool = False
    fix: bool = False
    unsafe: bool = False
    batch_size: BatchSize = None
    retries: int = DEFAULT_RETRIES
    raw: bool = False
    progress: Callable[[int, int], None] | None = None


class Sent(NamedTuple):
    report: Report
    result: Result
    applied: list[dict[str, Any]]
    reply: Reply | None = None  # None if nothing was sent, or it went in chunks


def send(
    payload: Any,
    *,
    model: Spec | None = None,
    outputs: Sequence[Any] | None = None,
    force: bool = False,
    fix: bool = False,
    unsafe: bool = False,
    batch_size: BatchSize = None,
    retries: int = DEFAULT_RETRIES,
    top: int | None = None,
    labels: str | os.PathLike[str] | Sequence[str] | None = None,
    softmax: bool = False,
    skip_index: int | Sequence[int] = (),
    schema: str | os.PathLike[str] | None = None,
    ignore: Collection[str] = (),
    no_model: bool = False,
    input_format: str | None = None,
    **target: Unpack[Target],
) -> Result:
    """Check a request, send it unless it has errors, and decode the answer. Raises ServerError if none comes."""
    ranking = Ranking.of((), top, labels, softmax, skip_index)
    checker = Checker(Session(Options(model, no_model=no_model, **target), picks_among_several=False), ignore, schema)
    request = one_request(checker.session, payload, outputs, input_format)
    return rank(send_payload(checker, request, Sending(force, fix, unsafe, batch_size, retries)).result, ranking)


def send_payload(checker: Checker, payload: Payload, how: Sending) -> Sent:
    repaired = fix_payload(checker, payload, how.unsafe) if how.fix or how.unsafe else None
    case, applied = (repaired.case, repaired.applied) if repaired else (checker.case(payload), [])
    target = case.target
    if isinstance(target.error, ServerError) and not (how.force and target.link and target.path):
        raise target.error
    if target.link is None:
        target.link = checker.session.local_link(payload, target.server.kind if target.server else None)
    if target.server is None or (target.route.model is None and target.path is None and not target.front):
        raise UsageError("where should this go? Pass the whole inference URL as --url, or --server and --model.")
    split, notes = batching.plan(case, how.batch_size)
    if split:
        case.findings = [f for f in case.findings if not (f.cause == "over-limit" or f.code == "too-large")]
    report = report_of(case, checker.ignored)
    if case.wire is None or (has_errors(report.findings) and not how.force):
        return Sent(report, _not_sent(report, "the request has errors, so it wasn't sent"), applied)
    if split and how.raw:
        raise UsageError("--raw prints one response, and --batch-size makes several. Leave one out.")
    reply = None
    if split:
        result = _send_chunks(checker, case, split, how)
    else:
        reply = _transmit(case, _for_transport(case), how)
        result = (
            Result(status=reply.status)
            if how.raw and reply.status == 200 and b'"error"' not in reply.body[:200]
            else _read(case, reply)
        )
    result.findings, result.notes = report.findings + result.findings, notes + result.notes
    return Sent(report, result, applied, reply)


def _not_sent(report: Report, message: str) -> Result:
    causes = [Cause(f.code, f.cause, f.message, f.help, f.tensor) for f in report.findings if f.severity == "error"]
    return Result(error=message, causes=causes, findings=report.findings)


def _for_transport(case: Case) -> Wire:
    """The user's bytes, unless they are for the other protocol than the port speaks."""
    wire, target = case.wire, case.target
    assert wire is not None and target.link is not None and target.server is not None
    grpc = target.link.address.grpc
    if bool(wire.rpc) == grpc:
        return wire
    call = call_of(case.request) if case.request else None
    if call is None:
        raise UsageError(
            f"the request is {'protobuf' if wire.rpc else 'JSON'} that can't be converted for "
            f"{target.link.address}. Send it to the server's other port."
        )
    return target.server.encode(call._replace(grpc=grpc, compact=True), target.model, target.route)


def _transmit(case: Case, wire: Wire, how: Sending) -> Reply:
    server, link, request = case.target.server, case.target.link, case.request
    assert server is not None and link is not None

    def attempt(link: Link = link) -> Reply:
        if wire.rpc:
            addressed = server.addressed(wire, case.target.route._replace(verb=request.verb if request else None))
            return link.call(server.method(addressed), addressed.body)
        return link.exchange(wire.method, path_of(case) or "", wire.body, merged(JSON_HEADERS, wire.headers))

    # A step of a sequence may have run before the connection failed, and must not run twice.
    reply = with_retries(attempt, 0 if case.is_step else how.retries, link.settings.timeout)
    if reply.status in NO_USABLE_ANSWER or (reply.status == 404 and not reply.body.strip()):
        raise link.refusal(reply)
    return reply


def _read(case: Case, reply: Reply) -> Result:
    server, request = case.target.server, case.request
    assert server is not None and case.target.link is not None
    try:
        result = decode_reply(reply, server, request.signature if request else None)
    except UsageError as error:
        problem = str(error).partition(". ")[0]
        raise ServerError(
            f"{case.target.link.address} answered, and {problem}. Pass --raw to see it.", "bad-response"
        ) from None
    if request and result.ok:
        result.findings = server.review_answer(request, Answer(result.outputs, None, tuple(result.notes)))
    return result


def _send_chunks(checker: Checker, case: Case, split: batching.Split, how: Sending) -> Result:
    target = case.target
    assert target.server is not None and target.link is not None
    whole, total, size = split
    parts = []
    for start in range(0, total, size):
        stop = min(start + size, total)
        rows = f"rows {start} to {stop - 1} of {total:,}"
        done = (
            f"; the {start:,} before them were answered, and are withheld so that a part isn't taken for the whole"
            if start
            else ""
        )
        call = batching.rows_of(whole, start, stop)._replace(grpc=target.link.address.grpc, compact=True)
        wire = target.server.encode(call, target.model, target.route)._replace(path=target.path)
        request = judge(target, wire, checker.schema)
        chunk = Case(case.payload, target, wire, request, request.findings, encoded=True)
        report = report_of(chunk, checker.ignored)
        if has_errors(report.findings) and not how.force:
            return _not_sent(report, f"{rows} have errors, so they weren't sent{done}")
        try:
            part = _read(chunk, _transmit(chunk, wire, how))
        except ServerError as error:
            raise ServerError(f"{rows} got no answer{done}: {error}", error.code) from None
        if not part.ok:
            part.error, part.outputs = f"{rows} failed{done}: {part.error}", []
            return part
        parts.append((part, stop - start))
        if how.progress:
            how.progress(stop, total)
    return batching.joined(parts)
