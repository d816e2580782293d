"""Read a response as a user saved or pasted it."""

import re
from contextlib import suppress

from servedebug.core.errors import UsageError, unreadable
from servedebug.core.model import Signature
from servedebug.core.result import Result
from servedebug.core.text import one_line
from servedebug.core.wire import Reply
from servedebug.decode.files.formats import read_own_file
from servedebug.decode.pasted import embedded_answer, logged_answer, refuse_request
from servedebug.decode.replies import (
    SAVE_IT_WHOLE,
    answer_or_error,
    decode_reply,
    error_text,
    failure,
    limit_empty_rows,
)
from servedebug.formats.http.responses import unwrap
from servedebug.formats.json.embedded import objects_in
from servedebug.formats.shell.transcripts import without_transcript
from servedebug.servers.protocols import MALFORMED
from servedebug.servers.registry import Server, printed_messages
from servedebug.transport.credentials import remember_quoted

_BINARY_ANSWER = re.compile(rb'\{\s*"[^\0]*?"binary_data_size"')
_PLAIN_ANSWER = re.compile(rb'\{\s*"(?:predictions"|(?:model_name|id|outputs)"(?:(?!"inputs")[^\0])*?"data"\s*:\s*\[)')
_LOOKED_AT = 1 << 16


def decode_saved(reply: Reply, server: Server | None, signature: Signature | None, suffix: str = "") -> Result:
    """A response as a user saved or pasted it, which may be any text at all. `suffix` is its file's."""
    if reply.rpc or reply.status:
        return decode_reply(reply, server, signature)
    reply = unwrap(reply, heads=False)
    if (own := _from_own_file(reply.body, suffix, signature)) is not None:
        return own
    if _BINARY_ANSWER.match(reply.body, 0, _LOOKED_AT):  # it may be large, and is no pasted text
        refuse_request(next(objects_in(reply.body[:_LOOKED_AT].decode("latin-1")), "").encode("latin-1"))
        return decode_reply(reply, server, signature)
    if len(reply.body) > _LOOKED_AT and _PLAIN_ANSWER.match(reply.body, 0, _LOOKED_AT) and not _is_a_service(server):
        with suppress(UsageError):  # searching a large body for every other form would take longer than reading it
            if (result := answer_or_error(reply, server, signature, None)) is not None:
                return result
    return _from_pasted_text(reply, server, signature, suffix)


def _from_pasted_text(reply: Reply, server: Server | None, signature: Signature | None, suffix: str) -> Result:
    saved, reply = reply.body, unwrap(without_transcript(reply))
    remember_quoted(_around(saved, reply.body).decode(errors="replace"))
    if reply.body is not saved and (own := _from_own_file(reply.body, suffix, signature)) is not None:
        return own
    if _is_a_service(server):
        return decode_reply(reply, server, signature)
    reply = reply._replace(body=logged_answer(reply.body) or reply.body)
    refuse_request(reply.body)
    if printed := _printed_message(reply.body):
        return decode_reply(printed, None, signature)
    result = answer_or_error(reply, server, signature, None)
    if result is None and (embedded := embedded_answer(reply.body)):
        remember_quoted(_around(reply.body, embedded).decode(errors="replace"))
        return decode_saved(reply._replace(body=embedded, status=None), server, signature)
    return error_text(reply) if result is None else result


def _is_a_service(server: Server | None) -> bool:
    """Whether the server is one whose answers may be any JSON or text."""
    return server is not None and server.single_model


def _around(text: bytes, answer: bytes) -> bytes:
    """The text before the answer, where a command or a request's headers may show a credential."""
    start = text.rfind(answer[:200]) if len(answer) < len(text) else 0
    return text[: start if 0 <= start < _LOOKED_AT else _LOOKED_AT]


def _printed_message(body: bytes) -> Reply | None:
    try:
        return next(filter(None, (forms.response(body) for forms in printed_messages())), None)
    except MALFORMED as error:
        raise unreadable(f"the printed response can't be read ({one_line(str(error), 120)})", SAVE_IT_WHOLE) from None


def _from_own_file(data: bytes, suffix: str, signature: Signature | None) -> Result | None:
    try:
        result = read_own_file(data, suffix, signature)
    except MALFORMED as error:
        raise unreadable(f"the saved answer is damaged ({one_line(str(error), 80)})", SAVE_IT_WHOLE) from None
    if result is None:
        return None
    for output in result.outputs:
        limit_empty_rows(output)
    if result.error:
        result.causes = failure(result.error).causes
    return result
