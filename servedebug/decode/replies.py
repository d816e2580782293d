"""A server's reply as named tensors, or as an explained error."""

import json
import re
from itertools import takewhile
from math import prod

from servedebug.core import dtypes, limits
from servedebug.core.errors import unreadable
from servedebug.core.model import Signature
from servedebug.core.output import Output
from servedebug.core.result import Result
from servedebug.core.text import one_line, quote, shape_text
from servedebug.core.values import Array, object_array
from servedebug.core.wire import Reply
from servedebug.explain.causes import causes_of
from servedebug.formats.http.error_body import error_in, words_in
from servedebug.formats.http.responses import unwrap
from servedebug.formats.shell.transcripts import without_transcript
from servedebug.servers.outputs import response_json, text_or_bytes
from servedebug.servers.protocols import MALFORMED
from servedebug.servers.registry import PROTOCOLS, Server, parts

_LONGEST_ERROR = 100_000
_SELF_EXPLAINING = (None, 200, 400, 422, 500)  # these statuses say nothing beyond the body
_NUMPY_MARKS = (b"\x93NUMPY", b"PK\x03\x04")
_MESSAGE_STARTS = (b"\n", b"\x12")
_REQUEST_KEYS = ("inputs", "instances", "examples", "signature_name")
_REQUEST_KEY = re.compile(rb"""["'](?:%s)["']\s*:""" % "|".join(_REQUEST_KEYS).encode())
_BYTES_AN_EMPTY_ROW = 256  # as a list, on its way into JSON


def failure(message: str, status: int | None = None, server: Server | None = None) -> Result:
    causes = causes_of(message, server.kind if server else None)
    if not causes and status not in _SELF_EXPLAINING:
        causes = causes_of(f"<Response [{status}]>")
    words = words_in(message.encode(errors="replace"))
    return Result(error=one_line(words, 2000) or f"status {status}, with an empty body", causes=causes, status=status)


def decode_saved(reply: Reply, server: Server | None, signature: Signature | None) -> Result:
    """A response as a user saved or pasted it, which may be any text at all."""
    if reply.rpc or reply.status:
        return decode_reply(reply, server, signature)
    if reply.body.startswith(_NUMPY_MARKS):
        return _from_numpy_file(reply.body, signature)
    reply = unwrap(without_transcript(reply))
    if server and server.single_model:  # it may answer with anything
        return decode_reply(reply, server, signature)
    _refuse_request(reply.body)
    try:
        printed = next(filter(None, (forms.response(reply.body) for forms in parts("response_forms"))), None)
    except MALFORMED as error:
        raise unreadable(
            f"the printed response can't be read ({one_line(str(error), 120)}). Save the whole of it, unchanged."
        ) from None
    return decode_reply(printed or reply, None if printed else server, signature)


def decode_reply(reply: Reply, server: Server | None, signature: Signature | None) -> Result:
    reply = unwrap(reply)
    by_schema = bool(signature and signature.body_schema is not None and reply.status == 200)  # may return any JSON
    error = None if by_schema or (reply.rpc and reply.status == 200) else error_in(reply.body)
    if error or (reply.status or 200) >= 300:
        return failure(error or _error_words(reply.body), reply.status, server)
    answer = _decoded(reply, server, signature)
    if answer is None:
        return _error_text(reply)
    for output in answer.outputs:
        _limit_empty_rows(output)
    result = failure(answer.error, reply.status, server) if answer.error else Result(status=reply.status)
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
            f"the response doesn't hold what it declares ({one_line(str(error), 80)}). Save the whole of it, unchanged."
        ) from None
    return None


def _error_words(body: bytes) -> str:
    """A long traceback says what happened at its end."""
    if len(body) > _LONGEST_ERROR:
        body = body[: _LONGEST_ERROR // 2] + body[-_LONGEST_ERROR // 2 :]
    return body.decode(errors="replace")


def _error_text(reply: Reply) -> Result:
    """What is in no server's format is an error's bare text, or else no response."""
    text = _error_words(reply.body)
    causes = causes_of(text)
    if causes and causes[0].code != "success":
        return failure(text, reply.status)
    _refuse_broken_json(reply.body)
    what = f"in no server's format: it starts with {quote(text, 30)}" if text.strip() else "empty"
    if causes:
        raise unreadable(f"the response is {what}. That is how requests prints a success; save response.content.")
    raise unreadable(f"the response is {what}. For bare tensor bytes, pass --dtype and --shape.")


def _refuse_broken_json(body: bytes) -> None:
    try:
        if body.lstrip().startswith(b"{"):
            json.JSONDecoder().raw_decode(body.decode(errors="replace").lstrip())
    except json.JSONDecodeError as error:
        raise unreadable(
            f"the response is cut short or edited: its JSON breaks at line {error.lineno}, column {error.colno}. "
            "Save the whole of it, unchanged."
        ) from None
    except (ValueError, RecursionError):
        return  # valid, and too large a number or too deep to be a response


def _refuse_request(body: bytes) -> None:
    root = response_json(body) if _REQUEST_KEY.search(body) else None
    if not isinstance(root, dict) or "predictions" in root:
        return
    outputs = root.get("outputs")
    has_values = isinstance(outputs, list) and any(isinstance(entry, dict) and "data" in entry for entry in outputs)
    for key in _REQUEST_KEYS:
        if key in root and not has_values:
            raise unreadable(
                f"that is no response: it has {quote(key)}, as a request or a model's metadata does. "
                "`servedebug send` sends a request, and `describe` reads metadata."
            )


def _limit_empty_rows(output: Output) -> None:
    """An array with a size of 0 holds nothing, whatever its other sizes are; but as JSON it is that many lists."""
    if not output.data.size:
        rows = prod(takewhile(bool, output.shape))
        what = f"what the empty shape {shape_text(output.shape)} of {quote(output.name)} expands to"
        limits.DECOMPRESSED.enforce(rows * _BYTES_AN_EMPTY_ROW, what)


def _from_numpy_file(data: bytes, signature: Signature | None) -> Result:
    from servedebug.formats.arrays import read_arrays

    only_name = signature.outputs[0].name if signature and len(signature.outputs) == 1 else "output"
    outputs = [_array_output(name or only_name, array) for name, array in read_arrays(data, "the response").items()]
    for output in outputs:
        _limit_empty_rows(output)
    return Result(outputs)


def _array_output(name: str, array: Array) -> Output:
    if array.dtype.kind in "US":
        texts = object_array([text_or_bytes(item) for item in array.reshape(-1).tolist()])
        return Output(name, "bytes", texts.reshape(array.shape))
    if array.dtype.kind not in "iufbc" or array.dtype.name not in dtypes.SIZES:
        raise unreadable(f"{quote(name)} is {array.dtype}, which no server returns. Save numbers or text.")
    return Output(name, array.dtype.name, array.astype(array.dtype.newbyteorder("=")))
