"""What a call of curl or grpcurl would send."""

import base64
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote_plus

from servedebug.core.binary import as_bytes
from servedebug.core.text import quote
from servedebug.core.wire import CONTENT_TYPE
from servedebug.formats.http import multipart
from servedebug.formats.shell.curl_options import OPERAND, Option, curl_options, grpcurl_options
from servedebug.formats.shell.script import ShellCall
from servedebug.formats.shell.syntax import ShellError
from servedebug.formats.shell.values import Argument, Content, Surroundings, content_of

_DATA = ("data", "data-ascii", "data-binary", "data-raw", "data-urlencode", "json")
_FORM = ("form", "form-string")
_NOT_FOLLOWED = ("config", "variable", "request-target")
_HEADER_OPTIONS = {"user-agent": "User-Agent", "referer": "Referer"}
_ADDRESS = re.compile(
    r"[\w+]+://|[^\s\"'{\[]*/|localhost\b|[\w.-]+:[0-9A-Z$<{]|[\w-]+\.[a-z]{2}|[0-9]+\.[0-9]+\.|[$<`%]|\{\{?\w+\}|\[[0-9a-f:]+\]"
)
_TYPOGRAPHIC = "\u2018\u2019\u201c\u201d\u2013\u2014"
_FORM_VALUE = re.compile(r'"((?:\\.|[^"\\])*)"(?=\s*(?:;|\Z))|([^;]*)', re.S)
_FORM_SETTING = re.compile(r';\s*(type|filename)=(?:"([^"]*)"|([^;]*))')
# The only suffixes that curl gives a type.
_FILE_TYPES = {"jpg": "image/jpeg", "svg": "image/svg+xml", "txt": "text/plain", "htm": "text/html"}
_FILE_TYPES |= {name: f"image/{name}" for name in ("gif", "jpeg", "png")}
_FILE_TYPES |= {"html": "text/html", "pdf": "application/pdf", "xml": "application/xml"}


class Header(NamedTuple):
    name: str
    value: str | None  # None takes away one that curl would add
    option: Option | None = None  # None for one that curl adds


class Piece(NamedTuple):
    """One option's share of the body, before curl strips or encodes it."""

    option: Option
    content: Content


@dataclass
class Transfer:
    """One request of a call."""

    call: ShellCall
    options: list[Option]
    address: Argument
    url: str
    method: str = "POST"  # for grpcurl, the full name of the gRPC method
    headers: list[Header] = field(default_factory=list)
    body: bytes = b""
    pieces: list[Piece] = field(default_factory=list)

    def given(self, *names: str) -> list[Option]:
        return [option for option in self.options if option.name in names]

    def last(self, name: str) -> str | None:
        return next((option.text for option in reversed(self.given(name))), None)

    def header(self, name: str) -> Header | None:
        return next((header for header in self.headers if header.name.lower() == name.lower()), None)

    def add_default(self, name: str, value: str, option: Option | None = None) -> None:
        if self.header(name) is None:
            self.headers.append(Header(name, value, option))

    @property
    def has_body(self) -> bool:
        return bool(self.given(*_DATA, *_FORM, "upload-file", "d"))


def transfers_of(call: ShellCall) -> list[Transfer]:
    """The requests of a call, with no file read yet. Raises ShellError."""
    if call.problem:
        raise ShellError(call.problem)
    for argument in call.arguments:
        first = argument.word.parts[0]
        if not first.quoted and first.text.startswith(tuple(_TYPOGRAPHIC)):
            raise ShellError(f"it has a typographic {first.text[0]}, which a shell doesn't take for a quote or a dash")
    if call.program == "grpcurl":
        return list(_grpcurl_transfers(call))
    groups: list[list[Option]] = [[]]
    for option in curl_options(call.arguments):
        if option.name in _NOT_FOLLOWED:
            raise ShellError(f"servedebug doesn't follow {option.flag.text[:20]}")
        if option.name == "next":
            groups.append([])
        groups[-1].append(option)
    return [Transfer(call, options, address, address.text) for options in groups for address in _addresses(options)]


def _addresses(options: list[Option]) -> list[Argument]:
    """curl takes every other word for a URL, also the rest of a body that lost its quotes."""
    operands = [option.value for option in options if option.name in (OPERAND, "url")]
    addresses = [operand for operand in operands if _ADDRESS.match(operand.text)]
    spelt_out = [address for address in addresses if "/" in address.text]
    return spelt_out or addresses[-1:] or operands[:1]


def fill(transfer: Transfer) -> None:
    """Work out the method, headers and body, reading the files that they need. Raises ShellError."""
    if transfer.call.program == "grpcurl":
        _fill_grpcurl(transfer)
        return
    transfer.headers = list(_headers(transfer))
    kinds = [names for names in (_DATA, _FORM, ("upload-file",)) if transfer.given(*names)]
    if len(kinds) > 1:
        raise ShellError("it has two of -d, -F and -T, which curl refuses")
    if transfer.given(*_DATA):
        _fill_data(transfer)
    elif transfer.given(*_FORM):
        _fill_form(transfer)
    elif uploads := transfer.given("upload-file"):
        content = transfer.call.surroundings.read(uploads[0].text, uploads[0].value)
        transfer.method, transfer.body, transfer.pieces = "PUT", content.data, [Piece(uploads[0], content)]
    else:
        transfer.method = "GET"
    for option in transfer.given("url-query"):
        _add_query(transfer, _url_encoded(option, transfer.call.surroundings)[0].decode(errors="replace"))
    if transfer.given("head"):
        transfer.method = "HEAD"
    transfer.method = transfer.last("request") or transfer.method


def _headers(transfer: Transfer) -> Iterator[Header]:
    stated = [header for option in transfer.given("header") for header in _stated(option, transfer.call.surroundings)]
    implied = {header.name: header for header in map(_implied, transfer.options) if header}
    names = {header.name.lower() for header in stated}
    yield from stated
    yield from (header for header in implied.values() if header.name.lower() not in names)


def _stated(option: Option, surroundings: Surroundings) -> Iterator[Header]:
    lines = [option.text]
    if option.text.startswith("@"):
        lines = surroundings.read(option.text[1:], option.value).data.decode(errors="replace").splitlines()
    for line in lines:
        name, colon, value = line.partition(":")
        if colon:
            yield Header(name.strip(), value.strip() or None, option)
        elif line.endswith(";"):
            yield Header(line[:-1], "", option)


def _implied(option: Option) -> Header | None:
    if option.name == "user":
        return Header("Authorization", "Basic " + base64.b64encode(as_bytes(option.text)).decode(), option)
    if option.name == "oauth2-bearer":
        return Header("Authorization", f"Bearer {option.text}", option)
    if option.name == "cookie" and "=" in option.text:
        return Header("Cookie", option.text, option)
    if option.name in _HEADER_OPTIONS:
        return Header(_HEADER_OPTIONS[option.name], option.text, option)
    return None


def _fill_data(transfer: Transfer) -> None:
    for option in transfer.given(*_DATA):
        data, content = _data(option, transfer.call.surroundings)
        if transfer.pieces and option.name != "json":
            transfer.body += b"&"
        transfer.body += data
        transfer.pieces.append(Piece(option, content))
    if transfer.given("json"):
        transfer.add_default(CONTENT_TYPE, "application/json")
        transfer.add_default("Accept", "application/json")
    if transfer.given("get"):
        _add_query(transfer, transfer.body.decode(errors="replace"))
        transfer.method, transfer.body = "GET", b""
    else:
        transfer.add_default(CONTENT_TYPE, multipart.URL_ENCODED)


def _add_query(transfer: Transfer, query: str) -> None:
    transfer.url += ("&" if "?" in transfer.url else "?") + query


def _data(option: Option, surroundings: Surroundings) -> tuple[bytes, Content]:
    """What is sent, and what it was made from."""
    if option.name == "data-urlencode":
        return _url_encoded(option, surroundings)
    if option.name == "data-raw" or not option.text.startswith("@"):
        return as_bytes(option.text), content_of(option.value)
    content = surroundings.read(option.text[1:], option.value)
    if option.name in ("data", "data-ascii"):
        return content.data.translate(None, b"\r\n\0"), content
    return content.data, content


def _url_encoded(option: Option, surroundings: Surroundings) -> tuple[bytes, Content]:
    if "=" in option.text:
        name, _, text = option.text.partition("=")
        content = Content(as_bytes(text), argument=option.value)
    elif "@" in option.text:
        name, _, path = option.text.partition("@")
        content = surroundings.read(path, option.value)
    else:
        name, content = "", content_of(option.value)
    encoded = quote_plus(content.data)
    return as_bytes(f"{name}={encoded}" if name else encoded), content


def _fill_form(transfer: Transfer) -> None:
    parts = []
    for option in transfer.given(*_FORM):
        part, content = _form_part(option, transfer.call.surroundings)
        parts.append(part)
        transfer.pieces.append(Piece(option, content))
    form = multipart.write_form(parts)
    transfer.body, content_type = form.body, form.headers[CONTENT_TYPE]
    if stated := transfer.header(CONTENT_TYPE):  # curl adds its boundary to whatever type was given
        transfer.headers.remove(stated)
        content_type = content_type.replace(multipart.MULTIPART, stated.value or multipart.MULTIPART)
    transfer.add_default(CONTENT_TYPE, content_type, stated and stated.option)


def _form_part(option: Option, surroundings: Surroundings) -> tuple[multipart.FormPart, Content]:
    name, equals, rest = option.text.partition("=")
    if not equals:
        raise ShellError(f"-F takes NAME=VALUE, and has {quote(option.text, 40)}")
    if option.name == "form-string":
        return multipart.FormPart(name, as_bytes(rest)), content_of(option.value)
    source = rest[0] if rest.startswith(("@", "<")) else ""
    value = _FORM_VALUE.match(rest[len(source) :].lstrip())
    assert value is not None
    text = value[2].rstrip() if value[1] is None else re.sub(r'\\(["\\])', r"\1", value[1])
    settings = {key: quoted or bare for key, quoted, bare in _FORM_SETTING.findall(value.string[value.end() :])}
    content = surroundings.read(text, option.value) if source else Content(as_bytes(text), argument=option.value)
    filename, content_type = settings.get("filename"), settings.get("type")
    if source == "@":
        filename = settings.get("filename", os.path.basename(text))
        content_type = content_type or _file_type(filename) or _file_type(text) or "application/octet-stream"
    elif source == "<" and _file_type(text) != "text/plain":  # which a part without a type is anyway
        content_type = content_type or _file_type(text)
    return multipart.FormPart(name, content.data, filename, content_type), content


def _file_type(name: str) -> str | None:
    return _FILE_TYPES.get(os.path.splitext(name)[1][1:].lower())


def _grpcurl_transfers(call: ShellCall) -> Iterator[Transfer]:
    options = list(grpcurl_options(call.arguments))
    operands = [option.value for option in options if option.name == OPERAND]
    if len(operands) < 2:
        return
    address, method = operands[-2:]
    transfer = Transfer(call, options, address, address.text, method.text)
    is_plain = transfer.last("plaintext") not in (None, "false")
    transfer.url = f"{'grpc' if is_plain else 'grpcs'}://{address.text}"
    yield transfer


def _fill_grpcurl(transfer: Transfer) -> None:
    for option in transfer.given("H", "rpc-header"):
        name, _, value = option.text.partition(":")
        transfer.headers.append(Header(name.strip(), value.strip(), option))
    for option in transfer.given("authority"):
        transfer.add_default("Host", option.text, option)
    for option in transfer.given("d")[-1:]:
        content = transfer.call.surroundings.stdin() if option.text == "@" else content_of(option.value)
        transfer.body, transfer.pieces = content.data, [Piece(option, content)]
