"""A multipart form as people write one: curl's -F, or the files= of requests."""

import base64
import re
import shlex
from contextlib import suppress
from typing import NamedTuple

from servedebug.core.binary import as_text
from servedebug.core.wire import Wire
from servedebug.formats.http.multipart import MULTIPART, BrokenForm, FormPart, media_type, read_form

# What curl's -F takes without giving any of it a meaning.
_PLAIN_WORD = re.compile(r"[\w./+ -]+")
_LONGEST_FIELD = 10_000


class CurlForm(NamedTuple):
    options: list[str]
    piped: bytes | None  # the file's bytes, which curl reads from standard input


def parts_of(wire: Wire) -> list[FormPart]:
    """None unless the body is a multipart form."""
    with suppress(BrokenForm):
        return read_form(wire) if media_type(wire) == MULTIPART else []
    return []


def curl_form(wire: Wire) -> CurlForm | None:
    """None where -F can't say it: standard input holds only one file, and an option only plain text."""
    parts = parts_of(wire)
    files = [part for part in parts if part.filename is not None]
    options = [_curl_option(part) for part in parts]
    if not parts or len(files) > 1 or "" in options:
        return None
    return CurlForm(options, files[0].content if files else None)


def _curl_option(part: FormPart) -> str:
    words = (part.name, part.filename, part.content_type)
    if not all(_PLAIN_WORD.fullmatch(word) for word in words if word is not None):
        return ""
    if part.filename is not None:
        stated_type = f";type={part.content_type}" if part.content_type else ""
        return "-F " + shlex.quote(f"{part.name}=@-;filename={part.filename}{stated_type}")
    text = as_text(part.content)
    if text is None or not text.isprintable() or "##[" in text or len(text) > _LONGEST_FIELD:
        return ""
    return "--form-string " + shlex.quote(f"{part.name}={text}")


def with_piped(command: str, data: bytes) -> str:
    """A command with bytes on its standard input."""
    return f"base64 --decode <<'END_OF_BODY' | {command}\n{base64.encodebytes(data).decode()}END_OF_BODY"


def requests_files(parts: list[FormPart]) -> list[tuple[str, tuple[str | None, bytes, str | None]]]:
    """The value of files=, in which a part without a file's name is a plain field."""
    return [(part.name, (part.filename, part.content, part.content_type)) for part in parts]
