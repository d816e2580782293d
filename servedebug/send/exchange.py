"""Send one judged request, and read its answer."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from servedebug.check.case import Case
from servedebug.core.advice import marked, switch
from servedebug.core.errors import ServerError, UsageError
from servedebug.core.result import Result
from servedebug.core.wire import JSON_HEADERS, Reply, Wire, merged
from servedebug.decode.broken_text import note_broken_characters
from servedebug.decode.mismatches import answer_mismatches
from servedebug.decode.replies import decode_reply, failure
from servedebug.servers.protocols import MALFORMED
from servedebug.transport.link import NO_USABLE_ANSWER
from servedebug.transport.retry import with_retries


class Delivery(NamedTuple):
    retries: int | None = None
    raw: bool = False  # the answer is wanted as it came
    say: Callable[[str], None] | None = None  # told of each retry
    on_text: Callable[[str], None] | None = None  # given a stream's text as it arrives


def stream_method(case: Case) -> str | None:
    """The gRPC method to use in place of the usual one, where the model answers with a stream."""
    server, model = case.target.server, case.target.model
    streams = server.parts.message_streams() if server else None
    return streams.method(model) if streams and model else None


class Arrival(NamedTuple):
    """An answer that has come, and isn't read yet."""

    reply: Reply
    seconds: float
    messages: list[bytes] | None = None  # of a gRPC stream


def deliver(case: Case, how: Delivery) -> Arrival:
    """Raises ServerError if no usable answer comes."""
    link, wire = case.target.link, case.wire
    assert link is not None and wire is not None
    on_piece = _text_relay(case, how)
    is_stream = wire.rpc is not None and wire.rpc == stream_method(case)
    messages: list[bytes] = []
    started = 0.0
    import_module("servedebug.transport.grpc" if wire.rpc else "servedebug.transport.http")  # before the clock starts

    def attempt() -> Reply:
        nonlocal started
        started = time.perf_counter()
        if not wire.rpc:
            headers, streams = merged(JSON_HEADERS, wire.headers), _answers_in_pieces(case)
            return link.exchange(wire.method, case.path or "", wire.body, headers, on_piece=on_piece, streams=streams)
        method, body = _addressed(case, wire)
        if not is_stream:
            return link.call(method, body)
        for reply in link.stream_call(method, body):
            if reply.status != 200:
                return reply
            messages.append(reply.body)
            if on_piece:
                on_piece(reply.body)
        return Reply(b"", status=200, rpc=wire.rpc)

    # A step of a sequence may have run before the connection failed, and must not run twice.
    reply = with_retries(attempt, 0 if case.is_step else how.retries, link.settings.timeout, how.say)
    seconds = time.perf_counter() - started
    if reply.status in NO_USABLE_ANSWER or (reply.status == 404 and not reply.body.strip()):
        raise link.refusal(reply, _advice(case, reply))
    return Arrival(reply, seconds, messages if is_stream else None)


def result_of(case: Case, how: Delivery, arrival: Arrival, rows: int | None = None) -> Result:
    """The answer, held against the signature. A chunk is judged as the first one was, and gives its `rows`."""
    reply, request = arrival.reply, case.request
    if arrival.messages is not None and reply.status == 200:
        result = _read_stream(case, arrival.messages)
    elif how.raw and reply.status == 200 and b'"error"' not in reply.body[:200]:
        result = Result(status=reply.status)
    elif reply.status == 200 and not reply.body and request and request.verb == "generate_stream":
        result = Result(status=reply.status)  # the model ended its stream before any response
    else:
        result = _read(case, reply)
    result.seconds = arrival.seconds
    note_broken_characters(result.outputs)
    if request and result.error is None and not how.raw:
        result.findings += answer_mismatches(result.outputs, request.signature, case.target.model, request, rows)
    return result


def _answers_in_pieces(case: Case) -> bool:
    """Whether an HTTP answer is a stream. BentoML's may have the content type of plain JSON."""
    request = case.request
    if request is None:
        return False
    parameters = request.signature.parameters if request.signature else None
    return request.verb == "generate_stream" or bool(parameters and parameters.get("is_stream"))


def _advice(case: Case, reply: Reply) -> str | None:
    """A 429 or a 503 may be the model's own refusal, and no overload at all."""
    from servedebug.explain.causes import causes_of

    kind = case.target.server.kind if case.target.server else None
    causes = causes_of(reply.body[:100_000].decode(errors="replace"), kind)
    return causes[0].help if causes else None


def _addressed(case: Case, wire: Wire) -> tuple[str, bytes]:
    """The method's full name, and the message. The user's own may name another model than the flags do."""
    assert case.target.server is not None
    rpc = case.target.server.rpc
    if not case.encoded:
        verb = case.request.verb if case.request else None
        wire = rpc.addressed(wire, case.target.route._replace(verb=verb))
    return f"{rpc.SERVICE}{wire.rpc}", wire.body


def _text_relay(case: Case, how: Delivery) -> Callable[[bytes], None] | None:
    server, on_text = case.target.server, how.on_text
    streams = server.parts.text_streams() if server else None
    if on_text is None or how.raw or streams is None or case.request is None:
        return None
    if case.wire and case.wire.rpc and case.wire.rpc != stream_method(case):
        return None
    read_text = streams.text_reader(case.request)
    if read_text is None:
        return None
    return lambda piece: on_text(read_text(piece))


def _read_stream(case: Case, messages: list[bytes]) -> Result:
    server, request = case.target.server, case.request
    streams = server.parts.message_streams() if server else None
    assert streams is not None and request is not None
    try:
        result = streams.joined(messages, request.signature)
    except MALFORMED:
        raise _unreadable(case, "a message of its stream doesn't hold what it declares") from None
    if result.error:
        result.causes = failure(result.error, model=case.target.model).causes
    result.status = 200
    return result


def _read(case: Case, reply: Reply) -> Result:
    server, request = case.target.server, case.request
    assert server is not None
    try:
        result = decode_reply(reply, server, request.signature if request else None, case.target.model)
    except UsageError as error:
        raise _unreadable(case, marked(error.problem)) from None
    if request and result.ok:
        result.findings += server.responses.review_result(request, result)
    return result


def _unreadable(case: Case, problem: str) -> ServerError:
    assert case.target.link is not None
    help = f"Pass {switch('--raw')} to see it."
    return ServerError(f"{case.target.link.address} answered, and {problem}", "bad-response", help=help)
