"""A response as a terminal showed it: among the lines of curl -v or grpcurl -v, or below the command itself."""

import codecs
import json
import re
from contextlib import suppress

from servedebug.core.binary import as_bytes, as_text
from servedebug.core.errors import unreadable
from servedebug.core.wire import HEADER_LENGTH, Reply
from servedebug.formats.files import pasted_text

_STATUS_LINE = re.compile(rb"^< HTTP/[0-9.]+ ([0-9]{3})[^\n]*\n", re.M)
_HEADER_LINE = re.compile(rb"<(?: ([^:\r\n]+):([^\r\n]*)|[ \t]*)\r?(?:\n|\Z)")
_METER_HEADING = rb" *% Total +% Received[^\n]*\n(?: *Dload +Upload[^\n]*\n)?"
_METER_LINE = rb"\r? *[0-9]{1,3}(?: +[0-9.]+[kMG]?){7}(?: +[-0-9:]{7,8}){3} +[0-9.]+[kMG]?\r?\n?"
_REMARK = rb"(?:\* [^\n]*|[{}] \[[0-9]+ bytes data\]\r?)(?:\n|\Z)"
_CHATTER = re.compile(b"|".join((_METER_HEADING, _METER_LINE, _REMARK, rb"\r?\n")))
# curl's last words follow a body that has no line end on the same line.
_PARTING = re.compile(rb"\* (?:Connection #[0-9]+ to \S[^\n]{0,300}|(?:Closing|shutting down) connection[ #0-9]*)\s*\Z")
_AFTER_JSON = re.compile(rb"(?<=[}\]])(?:%|\s*(?:\n\* [^\n]*)+|\n?[^\n{}]{0,200}[$#%])\s*\Z")  # zsh's mark, a prompt
# A remark ends its line, which no string of JSON does. It starts at the line's last asterisk.
_CURLS_WORDS = rb"Connection|Closing|shutting|Leftovers|Excess|TLS|SSL|old SSL|\[?HTTP/|Mark |abort |[wW]e are|upload "
_INTERJECTION = re.compile(
    rb"(?m)(?:^\* |\* (?=%s))[^*\n]{0,300}\n|[{}] \[[0-9]+ bytes data\]\r?\n|[\r\n]%s" % (_CURLS_WORDS, _METER_LINE)
)
_GRPCURL = re.compile(rb"^Response contents:\r?\n(.*?)(?=^Response (?:trailers|contents)|\Z)", re.M | re.S)
_LOOKED_AT = 1 << 16


def without_transcript(reply: Reply) -> Reply:
    body = _as_plain_text(reply.body)
    reply = reply._replace(body=body)
    if body.lstrip()[:1] == b"{" and not _CHATTER.match(body.lstrip()):
        return reply._replace(body=_without_ending(body))
    if statuses := list(_STATUS_LINE.finditer(body, 0, _LOOKED_AT)):
        return _from_curl(body, statuses[-1])
    if contents := _GRPCURL.findall(body):
        if len(contents) > 1:
            raise unreadable(f"the text holds {len(contents)} responses. Keep one of them.")
        return reply._replace(body=contents[0])
    below = _below_commands(body)
    if below is body and not re.match(_METER_HEADING, body):
        return reply
    return reply._replace(body=_without_ending(below[_past_chatter(below, 0) :]))


def _as_plain_text(body: bytes) -> bytes:
    """PowerShell saves what it redirects as UTF-16, and a chat adds a code fence."""
    if not body[:_LOOKED_AT].lstrip().startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"```")):
        return body
    text = pasted_text(body)
    return body if "binary_data_size" in text else as_bytes(text)


def _past_chatter(text: bytes, position: int) -> int:
    while chatter := _CHATTER.match(text, position):
        position = chatter.end()
    return position


def _from_curl(text: bytes, status: re.Match[bytes]) -> Reply:
    headers, position = {}, status.end()
    while line := _HEADER_LINE.match(text, _past_chatter(text, position)):
        position = line.end()
        if line[1] is None:
            break
        headers[line[1].decode("latin-1")] = line[2].decode("latin-1").strip()
    reply = Reply(text[_past_chatter(text, position) :], headers, int(status[1]))
    if not reply.header(HEADER_LENGTH):
        if not reply.body.strip() and reply.status == 200:
            raise unreadable("curl's log shows a 200, and the body isn't in it. Save curl's standard output instead.")
        return reply._replace(body=_without_ending(reply.body))
    body = _cut(reply.body, _PARTING)
    if str(len(body)) != reply.header("Content-Length"):  # curl's remarks may stand in the middle of the values
        raise unreadable("the response is binary, and is mixed up with curl's log. Save it apart, with curl -o.")
    return reply._replace(body=body)


def _cut(body: bytes, ending: re.Pattern[bytes]) -> bytes:
    found = ending.search(body, max(0, len(body) - 2048))
    return body[: found.start()] if found else body


def _without_ending(body: bytes) -> bytes:
    if b"binary_data_size" in body:
        return body
    return _cut(_without_remarks(_cut(body, _PARTING)), _AFTER_JSON)


def _without_remarks(body: bytes) -> bytes:
    """curl writes its log between any two pieces of a body, even in the middle of a number."""
    if not any(sign in body for sign in (b"* ", b" bytes data]", b"--:--")):
        return body
    if body.lstrip().startswith((b"{", b"[")):
        with suppress(ValueError, RecursionError):
            json.loads(body)
            return body  # the words are in one of its strings
    return _INTERJECTION.sub(b"", body)


def _below_commands(body: bytes) -> bytes:
    """What the last command of a pasted session printed."""
    text = as_text(body) if b"curl" in body[:_LOOKED_AT] or body.lstrip().startswith(b"$ ") else None
    if text is None:
        return body
    from servedebug.formats.shell.script import read_script

    script = read_script(text)
    ends = [end for start, end in script.typed + script.call_lines if text[start:end].strip()]
    if not ends or not text[max(ends) :].strip():
        return body
    if len(script.calls) > 1 and re.search(r"^[{\[]", text[: max(ends)], re.M):
        raise unreadable("the text holds the output of several commands. Keep one response.")
    return as_bytes(text[max(ends) :])
