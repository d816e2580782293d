"""Web forms, as `curl -F` and `requests.post(files=...)` send them."""

import hashlib
from collections.abc import Sequence
from email.message import Message
from email.parser import HeaderParser
from email.utils import collapse_rfc2231_value
from typing import NamedTuple
from urllib.parse import parse_qsl

from servedebug.core.binary import as_bytes
from servedebug.core.limits import MOST_OF_A_KIND
from servedebug.core.wire import CONTENT_TYPE, Wire

MULTIPART = "multipart/form-data"
URL_ENCODED = "application/x-www-form-urlencoded"
_LINE_END = b"\r\n"
_LONGEST_HEADERS = 16_384
# What browsers and curl do to a name, so that it can't end its header.
_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})


class FormPart(NamedTuple):
    """One field of a form. With a `filename` it is an upload, and without one it is text."""

    name: str
    content: bytes
    filename: str | None = None
    content_type: str | None = None


class BrokenForm(ValueError):
    """The body isn't the form that its Content-Type announces. The text says how."""


def media_type(wire: Wire) -> str:
    """The Content-Type without its parameters; empty if there is none."""
    return (wire.header(CONTENT_TYPE) or "").partition(";")[0].strip()


def is_form(wire: Wire) -> bool:
    return media_type(wire) in (MULTIPART, URL_ENCODED)


def write_form(parts: Sequence[FormPart]) -> Wire:
    """The boundary is a hash of the parts, so it isn't inside them, and the same parts give the same bytes."""
    sections = [_headers_of(part) + part.content for part in parts]
    boundary = hashlib.sha256(b"".join(sections)).hexdigest()[:32]
    delimiter = b"--" + boundary.encode()
    body = b"".join(delimiter + _LINE_END + section + _LINE_END for section in sections)
    return Wire(body + delimiter + b"--" + _LINE_END, {CONTENT_TYPE: f"{MULTIPART}; boundary={boundary}"})


def _headers_of(part: FormPart) -> bytes:
    text = f'Content-Disposition: form-data; name="{part.name.translate(_ESCAPES)}"'
    if part.filename is not None:
        text += f'; filename="{part.filename.translate(_ESCAPES)}"'
    if part.content_type:
        text += f"\r\nContent-Type: {part.content_type.translate(_ESCAPES)}"
    return as_bytes(text) + _LINE_END * 2


def read_form(wire: Wire) -> list[FormPart]:
    """The fields of a multipart or URL-encoded body, in order. Raises BrokenForm."""
    if media_type(wire) == URL_ENCODED:
        return _read_url_encoded(wire.body)
    boundary = _parameter(_parse_headers(f"{CONTENT_TYPE}: {wire.header(CONTENT_TYPE)}"), CONTENT_TYPE, "boundary")
    if not boundary:
        raise BrokenForm("Content-Type names no boundary")
    delimiter = _LINE_END + b"--" + as_bytes(boundary)
    _, *sections = (_LINE_END + wire.body).split(delimiter, MOST_OF_A_KIND * 2)
    if not sections:
        raise BrokenForm("the body doesn't hold the boundary that Content-Type names")
    if not sections[-1].startswith(b"--"):
        raise BrokenForm("the form has no closing boundary, or has thousands of fields")
    return [_read_part(section) for section in sections[:-1]]


def _read_url_encoded(body: bytes) -> list[FormPart]:
    try:
        pairs = parse_qsl(body.decode(errors="replace"), keep_blank_values=True, max_num_fields=MOST_OF_A_KIND * 2)
    except ValueError:
        raise BrokenForm("the form has thousands of fields") from None
    return [FormPart(name, value.encode()) for name, value in pairs]


def _read_part(section: bytes) -> FormPart:
    head, blank_line, content = section.partition(_LINE_END * 2)
    headers = _parse_headers(head[:_LONGEST_HEADERS].strip().decode(errors="replace"))
    name = _parameter(headers, "Content-Disposition", "name")
    if not blank_line or name is None:
        raise BrokenForm("a part of the form has no name")
    return FormPart(name, content, _parameter(headers, "Content-Disposition", "filename"), headers.get(CONTENT_TYPE))


def _parse_headers(text: str) -> Message:
    return HeaderParser().parsestr(text.encode(errors="replace").decode())


def _parameter(headers: Message, header: str, name: str) -> str | None:
    value = headers.get_param(name, header=header)
    if isinstance(value, tuple):  # written as name*=charset''text
        return collapse_rfc2231_value(value)
    return value
