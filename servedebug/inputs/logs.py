"""A log of requests, one a line."""

from collections.abc import Iterator

from servedebug.core import limits
from servedebug.core.binary import as_bytes
from servedebug.core.payload import Payload
from servedebug.core.wire import Wire
from servedebug.formats import files
from servedebug.formats.compression import compression_of
from servedebug.formats.http.saved_request import is_saved, read_saved
from servedebug.formats.json.document import BOM


def read_log(path: str) -> Iterator[Payload]:
    """A plain file is read a line at a time."""
    return _entries(_lines(path), path)


def entries_in(data: bytes, label: str) -> Iterator[Payload]:
    return _entries(_split_lines(data), label)


def _lines(path: str) -> Iterator[bytes]:
    with files.opened(path) as file:
        limit = limits.FILE.value
        head = file.peek(4096)[:4096] if hasattr(file, "peek") else b""
        if files.is_wide(head) or compression_of(head) == "gzip" or (b"\r" in head[:-1] and b"\n" not in head):
            yield from _split_lines(files.unpacked(file.read(limit), path))
        else:
            yield from iter(lambda: file.readline(limit + 1), b"")


def _split_lines(data: bytes) -> Iterator[bytes]:
    return iter(as_bytes(files.text_of(data)).splitlines())


def _entries(lines: Iterator[bytes], label: str) -> Iterator[Payload]:
    index = 0
    for number, line in enumerate(lines, 1):
        limits.FILE.enforce(len(line), f"line {number} of {label}")
        body = line.removeprefix(BOM).rstrip(b"\r\n")
        if not body.strip():
            continue
        payload = read_saved(body, label) if is_saved(body) else Payload(label, wire=Wire(body), start=(number, 1))
        payload.form, payload.index, payload.one_of_many = "jsonl", index, True
        yield payload
        index += 1
