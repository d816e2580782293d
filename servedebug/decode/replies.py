"""A server's reply as named tensors, or as an explained error."""

from itertools import takewhile
from math import prod

from servedebug.core import limits
from servedebug.core.advice import option
from servedebug.core.errors import unreadable
from servedebug.core.model import Model, Signature
from servedebug.core.output import Output
from servedebug.core.result import Result
from servedebug.core.text import one_line, quote, shape_text
from servedebug.core.wire import Reply
from servedebug.formats.http.error_body import error_in, words_in
from servedebug.formats.http.responses import unwrap
from servedebug.servers.protocols import MALFORMED
from servedebug.servers.registry import PROTOCOLS, Server
from servedebug.transport.failures import both_ends

_LONGEST_ERROR = 100_000
_SELF_EXPLAINING = (None, 200, 400, 422, 500)  # these statuses say nothing beyond the body
_MESSAGE_STARTS = (b"\n", b"\x12")
_BYTES_AN_EMPTY_ROW = 256  # as a list, on its way into JSON
SAVE_IT_WHOLE = "Save the whole of it, unchanged."


def failure(
    message: str, status: int | None = None, server: Server | None = None, model: Model | None = None
) -> Result:
    from servedebug.explain.causes import causes_of  # the tables of errors are large, and most answers need none

    causes = causes_of(message, server.kind if server else None, model)
    if not causes and status not in _SELF_EXPLAINING:
        causes = causes_of(f"<Response [{status}]>")
    words = words_in(message.encode(errors="replace"))
    return Result(error=both_ends(words, 2000) or f"status {status}, with an empty body", causes=causes, status=status)


def decode_reply(
    reply: Reply, server: Server | None, signature: Signature | None, model: Model | None = None
) -> Result:
    reply = unwrap(reply)
    result = answer_or_error(reply, server, signature, model)
    return error_text(reply) if result is None else result


def answer_or_error(
    reply: Reply, server: Server | None, signature: Signature | None, model: Model | None
) -> Result | None:
    """None if the body is in no server's format."""
    by_schema = bool(signature and signature.body_schema is not None and reply.status == 200)  # may return any JSON
    error = None if by_schema or (reply.rpc and reply.status == 200) else error_in(reply.body)
    if error or (reply.status or 200) >= 300:
        return failure(error or _error_words(reply.body), reply.status, server, model)
    answer = _decoded(reply, server, signature)
    if answer is None:
        return None
    for output in answer.outputs:
        limit_empty_rows(output)
    result = failure(answer.error, reply.status, server, model) if answer.error else Result(status=reply.status)
    result.outputs, result.notes = answer.outputs, answer.notes
    return result


def _decoded(reply: Reply, server: Server | None, signature: Signature | None) -> Result | None:
    attempts = [reply]
    if not reply.rpc and reply.body.startswith(_MESSAGE_STARTS):
        attempts.append(reply._replace(rpc="?"))
    servers = list(PROTOCOLS)
    if server and (reply.status or server.single_model):
        servers = [server]
    elif server:  # a service of one model may answer with anything, so its reading of another's text means nothing
        servers = [each for each in servers if not each.single_model]
    try:
        for attempt in attempts:
            for each in servers:
                if (result := each.responses.decode(attempt, signature)) is not None:
                    return result
    except MALFORMED as error:
        raise unreadable(
            f"the response doesn't hold what it declares ({one_line(str(error), 80)})", SAVE_IT_WHOLE
        ) from None
    return None


def _error_words(body: bytes) -> str:
    """A long traceback says what happened at its end."""
    if len(body) > _LONGEST_ERROR:
        body = body[: _LONGEST_ERROR // 2] + body[-_LONGEST_ERROR // 2 :]
    return body.decode(errors="replace")


def error_text(reply: Reply) -> Result:
    """What is in no server's format is an error's bare text, or else no response."""
    text = _error_words(reply.body)
    from servedebug.decode.pasted import refuse_broken_json
    from servedebug.explain.causes import causes_of

    causes = causes_of(text)
    if causes and causes[0].code != "success":
        return failure(text, reply.status)
    refuse_broken_json(reply.body)
    what = f"in no server's format: it starts with {quote(text, 30)}" if text.strip() else "empty"
    if causes:
        raise unreadable(f"the response is {what}", "That is how requests prints a success; save response.content.")
    raise unreadable(
        f"the response is {what}", f"For bare tensor bytes, pass {option('--dtype')} and {option('--shape')}."
    )


def limit_empty_rows(output: Output) -> None:
    """An array with a size of 0 holds nothing, whatever its other sizes are; but as JSON it is that many lists."""
    if not output.data.size:
        rows = prod(takewhile(bool, output.shape))
        what = f"what the empty shape {shape_text(output.shape)} of {quote(output.name)} expands to"
        limits.DECOMPRESSED.enforce(rows * _BYTES_AN_EMPTY_ROW, what)
