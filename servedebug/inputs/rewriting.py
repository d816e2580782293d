"""A pasted script with its repairs made in place. All else stays as it was written, but for literal credentials."""

import base64
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from servedebug.core.binary import as_text
from servedebug.core.errors import UsageError
from servedebug.core.payload import Payload
from servedebug.core.wire import CONTENT_ENCODING, HEADER_LENGTH, Wire, describes_body, header_of
from servedebug.formats.http import multipart
from servedebug.formats.shell.curl import Transfer
from servedebug.formats.shell.curl_options import Option
from servedebug.formats.shell.script import Script
from servedebug.formats.shell.values import Argument
from servedebug.inputs import messages
from servedebug.inputs.credentials import StandIns, hidden_credentials, without_stray_credentials
from servedebug.inputs.quoting import Edit, fits_in_a_command, requoted, rewritten_option, shell_quoted
from servedebug.inputs.shell import Pasted

_JSON_START = re.compile(rb"\s*[{\[]")  # in JSON a raw CR is only spacing, and a command can't hold one
_MODEL_PATH = re.compile(r"(?P<start>/v[0-9]/models?/)(?P<model>[^?]+?)(?P<verb>(?:[/:][a-z_]+)?)/?(?P<query>\?.*)?$")


class Repaired(NamedTuple):
    """A request of a script, and what `fix` made of it."""

    payload: Payload
    judged_path: str | None  # the part of its URL that was judged
    wire: Wire | None


def rewritten_script(requests: Sequence[Repaired], stand_ins: StandIns | None = None) -> str:
    """The requests are those of one text. `stand_ins` is told of each credential that is replaced."""
    stand_ins = stand_ins or StandIns()
    script = _pasted(requests[0]).script
    edits: list[Edit] = []
    for request in requests:
        transfer = _pasted(request).transfer
        if transfer and request.payload.wire and request.wire:
            edits += _edits(script, transfer, request.payload.wire._replace(path=request.judged_path), request.wire)
    edits = hidden_credentials(script, edits, stand_ins)
    text = "".join(_applied(script.text, start, end, edits) for start, end in _kept_spans(script))
    return stand_ins.guards() + without_stray_credentials(text, stand_ins).removesuffix("\n") + "\n"


def _pasted(request: Repaired) -> Pasted:
    pasted: Pasted = request.payload.pasted
    return pasted


def _kept_spans(script: Script) -> list[tuple[int, int]]:
    """Of a terminal session, what was typed: with its prompts and output, the result wouldn't run."""
    if script.typed and set(script.call_lines) <= set(script.typed):
        return sorted({*script.typed, *script.assignment_lines})
    return [(0, len(script.text))]


def _applied(text: str, start: int, end: int, edits: list[Edit]) -> str:
    pieces = []
    for edit in sorted(dict.fromkeys(edits), key=lambda edit: edit[:2]):
        if start <= edit.start <= edit.end <= end:  # so of two calls' edits to one word, the first holds
            pieces += [text[start : edit.start], edit.text]
            start = edit.end
    return "".join(pieces) + text[start:end]


def _edits(script: Script, transfer: Transfer, before: Wire, after: Wire) -> Iterator[Edit]:
    if transfer.call.program == "grpcurl":
        if after.body != before.body:
            text = messages.printed(after, as_json=transfer.last("format") != "text")
            yield from _body_edits(script, transfer, text.encode())
        return
    if after.path and after.path != before.path:
        yield _path_edit(script, transfer.address, before.path, after.path)
    if after.method != before.method:
        yield from _method_edits(script, transfer, after.method)
    is_form = multipart.media_type(after) == multipart.MULTIPART and bool(transfer.given("form", "form-string"))
    body_words = (piece.option.value.word for piece in transfer.pieces)
    must_requote = any(word.quote_fault and word.style == "cmd" for word in body_words)
    if after.body != before.body and is_form:
        yield from _form_edits(script, transfer, before, after)
    elif after.body != before.body or must_requote:
        is_counted = after.header(HEADER_LENGTH) or after.header(CONTENT_ENCODING)
        body = after.body if is_counted or not _JSON_START.match(after.body) else re.sub(rb"\r\n?", b"\n", after.body)
        yield from _body_edits(script, transfer, body)
    if not is_form:
        yield from _header_edits(script, transfer, before, after)


def _appended(transfer: Transfer, text: str) -> Edit:
    end = max(option.value.word.end for option in transfer.options)
    return Edit(end, end, f" {text}")


def _removed(script: Script, option: Option) -> Edit:
    """With the space before it. Of `-sX GET`, the `-s` stays."""
    start, end = option.flag.word.start, option.value.word.end
    if idle := re.match(r"-[sSvfLikN#]+(?=[A-Za-z])", option.flag.text):
        return Edit(start, end, idle.group())
    space = re.search(r"(?:[ \t]|[\\^`]\n)*\Z", script.text[max(0, start - 200) : start])
    return Edit(start - len(space.group() if space else ""), end, "")


def _path_edit(script: Script, address: Argument, old: str | None, new: str) -> Edit:
    return Edit(address.word.start, address.word.end, requoted(script, address, _with_path(address.text, old, new)))


def _with_path(url: str, old: str | None, path: str) -> str:
    if old and url.endswith(old):
        return url.removesuffix(old) + path
    # The path that was judged isn't the one that is written: a variable stands for its model, or for more.
    written, right = _MODEL_PATH.search(url), _MODEL_PATH.match(path)
    if written and right:
        return url[: written.start()] + right["start"] + written["model"] + right["verb"] + (written["query"] or "")
    origin = re.match(r"(?:[^/]*://)?[^/]*", url)
    if written or right or origin is None:
        raise UsageError(f"the path must become {path}, and a variable hides it. Write the path out in the command.")
    return origin.group() + path


def _method_edits(script: Script, transfer: Transfer, method: str) -> Iterator[Edit]:
    for option in transfer.given("get", "head"):
        letter = option.name[0].upper().replace("H", "I")
        if option.flag.text in (f"-{letter}", f"--{option.name}"):
            yield _removed(script, option)
        else:
            yield Edit(option.flag.word.start, option.flag.word.end, option.flag.text.replace(letter, ""))
    stated = transfer.given("request")
    yield from (rewritten_option(script, option, method) for option in stated)
    if not stated and not transfer.given("get"):
        yield _appended(transfer, f"-X {method}")


def _header_edits(script: Script, transfer: Transfer, before: Wire, after: Wire) -> Iterator[Edit]:
    length = transfer.header("Content-Length")
    if length and length.option and (after.body != before.body or length.value != str(len(after.body))):
        yield _removed(script, length.option)
    for name in {name.lower(): name for name in (*before.headers, *after.headers) if describes_body(name)}.values():
        value, header = header_of(after.headers, name), transfer.header(name)
        option = header and header.option
        if value == before.header(name):
            continue
        if option is None or option.text.startswith("@"):
            if option:
                raise UsageError(f"the {name} header in {option.text[1:]} must change. Pass --json for the new one.")
            if value is not None:
                yield _appended(transfer, "-H " + shell_quoted(f"{name}: {value}", transfer.address.word.style))
        elif value is None:
            yield _removed(script, option)
        else:
            yield rewritten_option(script, option, f"{name}: {value}")


def _body_edits(script: Script, transfer: Transfer, body: bytes) -> Iterator[Edit]:
    text = as_text(body)
    if text is None or not fits_in_a_command(text):
        yield from _piped_body(script, transfer, body)
        return
    if len(transfer.pieces) == 1 and (edit := _edit_in_place(script, transfer, text)):
        yield edit
        return
    flag = "-d" if transfer.call.program == "grpcurl" else "--data-raw"
    if transfer.given("json") and not text.startswith("@"):
        flag = "--json"
    old = transfer.pieces[0].option.value if transfer.pieces else transfer.address
    yield from _replaced_pieces(script, transfer, f"{flag} {shell_quoted(text, old.word.style)}")


def _replaced_pieces(script: Script, transfer: Transfer, options: str) -> Iterator[Edit]:
    if not transfer.pieces:
        yield _appended(transfer, options)
        return
    first, *others = (piece.option for piece in transfer.pieces)
    idle = re.match(r"-[sSvfLikN#]+(?=[A-Za-z])", first.flag.text)
    yield Edit(first.flag.word.start, first.value.word.end, f"{idle.group()} {options}" if idle else options)
    yield from (_removed(script, option) for option in others)


def _edit_in_place(script: Script, transfer: Transfer, text: str) -> Edit | None:
    """Where the body is written down: in the option, an assignment, an echo or a here-document."""
    option, content = transfer.pieces[0]
    written = content.argument
    if written is None or text.startswith("@") or option.name not in ("data", "data-raw", "data-binary", "json", "d"):
        return None
    if written.word is not option.value.word:
        is_file = option.text not in ("@-", "@")
        if is_file and script.text.count(option.text[1:].removeprefix("./")) > 2:  # another call reads it too
            return None
        if content.data != transfer.body:
            text = _with_line_ends(text, written.text)
        return Edit(written.word.start, written.word.end, requoted(script, written, text.removesuffix("\n")))
    if len(written.expansions) == 1 and written.whole:
        part, value = written.expansions[0]
        uses = re.findall(rf"\$\{{?{re.escape(part.variable or '(')}\b", script.text)
        if value.text == written.text and value.word is not written.word and len(uses) == 1:
            return Edit(value.word.start, value.word.end, requoted(script, value, text))
    return rewritten_option(script, option, text)


def _with_line_ends(text: str, written: str) -> str:
    """-d dropped the line ends, and will again. Put them back wherever the lines can still be told."""
    lines, position = [], 0
    for line, following in pairwise(written.removesuffix("\n").split("\n")):
        is_unchanged = text.startswith(line + following[:1], position)
        end = position + len(line) if is_unchanged else text.find(following, position)
        if end >= position:
            lines.append(text[position:end])
            position = end
    return "\n".join([*lines, text[position:]])


def _piped_body(script: Script, transfer: Transfer, body: bytes) -> Iterator[Edit]:
    """A binary or long body can't be an argument, so the call reads it from a here-document."""
    start = transfer.call.start
    line_start, line_end = next(span for span in script.call_lines if span[0] <= start < span[1])
    is_alone = not script.text[line_start:start].strip() and "<" not in re.sub(
        "<\\w+>", "", script.text[start:line_end]
    )
    if not is_alone or transfer.address.word.style != "sh":
        raise UsageError("the repaired body is binary or long, and can't stand in this command. Pass --json to get it.")
    yield Edit(start, start, "base64 --decode <<'END_OF_BODY' | ")
    yield from _replaced_pieces(script, transfer, "-d @" if transfer.call.program == "grpcurl" else "--data-binary @-")
    line_break = "" if script.text[:line_end].endswith("\n") else "\n"
    yield Edit(line_end, line_end, f"{line_break}{base64.encodebytes(body).decode()}END_OF_BODY\n")


def _form_edits(script: Script, transfer: Transfer, before: Wire, after: Wire) -> Iterator[Edit]:
    """A repair of a form renames its parts, or changes their types or their text."""
    old_parts, new_parts = multipart.read_form(before), multipart.read_form(after)
    if len(old_parts) != len(new_parts):
        raise UsageError("the repaired form has other fields than the command. Pass --json to get its bytes.")
    for (option, content), old, new in zip(transfer.pieces, old_parts, new_parts):
        value = option.text.partition("=")[2]
        if new.content != old.content or (new.filename is None) != (old.filename is None):
            value = _form_value(new, content.path if new.content == old.content else None)
        if new.content_type and (new.content_type != old.content_type or new.content != old.content):
            value = re.sub(r";\s*type=[^;]*", "", value) + f";type={new.content_type}"
        if new != old:
            yield rewritten_option(script, option, f"{new.name}={value}")


def _form_value(part: multipart.FormPart, path: str | None) -> str:
    if path:
        return ("<" if part.filename is None else "@") + path
    text = as_text(part.content)
    if text is None or not fits_in_a_command(text):
        raise UsageError("a repaired field of the form is binary or long. Pass --json to get the body.")
    quoted = '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
    return quoted if part.filename is None else f'{quoted};filename="{part.filename}"'
