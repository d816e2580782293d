"""The words of whatever `explain` is given, as blocks of whole lines in UTF-8."""

import codecs
import gzip
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from servedebug.core.errors import unreadable
from servedebug.core.limits import MIB
from servedebug.core.progress import progress
from servedebug.formats.files import opened

_BLOCK = MIB // 4  # small enough to stay in the cache while it is copied and searched
_LONGEST_PATH = 1000
_FILE_NAME = re.compile(r"(?:[A-Z]:)?[\w.~/\\-]*(?:[/\\][\w.-]+|\.(?i:log|txt|out|err|json|jsonl)(?:\.\w+)?)")


def text_of(error: Any) -> str:
    """The words of a response, of an exception that holds one, or of anything else."""
    if hasattr(error, "status_code") and hasattr(error, "content"):
        failed = error.status_code >= 300 or b'"error"' in error.content[:200]
        body = error.content.decode(errors="replace") if failed else ""
        return f"{body}\n<Response [{error.status_code}]>"
    if hasattr(getattr(error, "response", None), "status_code"):
        return text_of(error.response)
    if hasattr(error, "as_numpy"):
        return "<Response [200]>"
    if isinstance(error, bytes):
        return error.decode(errors="replace")
    if isinstance(error, BaseException):  # some patterns need the class, as a traceback prints it
        return f"{type(error).__name__}: {error}"
    return str(error)


def looks_like_a_file(text: str) -> bool:
    """One word that is a path, or has the suffix of a text file."""
    return len(text) < _LONGEST_PATH and bool(_FILE_NAME.fullmatch(text))


def blocks_of(error: Any) -> Iterator[bytes]:
    """A file is read piece by piece, and "-" as a path is standard input."""
    if isinstance(error, os.PathLike) or (
        isinstance(error, str) and looks_like_a_file(error) and os.path.isfile(error)
    ):
        return _whole_lines(_in_utf8(_pieces_of_file(os.fspath(error))))
    data = error if isinstance(error, bytes) else text_of(error).encode(errors="replace")
    return _whole_lines(_in_utf8(data[start : start + _BLOCK] for start in range(0, len(data), _BLOCK)))


def _pieces_of_file(path: str) -> Iterator[bytes]:
    with opened(path) as file:
        # A rotated log is often compressed.
        if not path.endswith(".gz"):
            yield from _pieces(file, os.path.getsize(path) if os.path.isfile(path) else None)
            return
        try:
            yield from _pieces(gzip.GzipFile(fileobj=file), None)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise unreadable(f"{path} is no gzip file, or one that is cut short. Copy the whole of it again.") from None


def _pieces(file: BinaryIO | gzip.GzipFile, size: int | None) -> Iterator[bytes]:
    with progress("B", size) as advance:
        for piece in iter(partial(file.read, _BLOCK), b""):
            yield piece
            advance(len(piece))


def _in_utf8(pieces: Iterator[bytes]) -> Iterable[bytes]:
    """PowerShell's > writes UTF-16."""
    head = next(pieces, b"")
    encoding = json.detect_encoding(head)
    pieces = chain([head], pieces)
    if encoding == "utf-8":
        return pieces
    return (text.encode() for text in codecs.iterdecode(pieces, encoding, "replace"))


def _whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = b""
    for piece in pieces:
        block = unfinished + piece
        # A short piece is the last one, or all of a pasted text, which must stay in one block.
        end = block.rfind(b"\n") + 1 if len(piece) >= _BLOCK // 4 else 0
        end = end or len(block)
        yield block[:end]
        unfinished = block[end:]
    yield unfinished
