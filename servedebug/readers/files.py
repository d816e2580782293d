"""Reading local files, within limits and with clear errors."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from servedebug.core import limits
from servedebug.core.errors import unreadable


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """A file, or standard input for `-`."""
    try:
        if "\0" in path:
            raise FileNotFoundError
        if path != "-":
            with open(path, "rb") as file:
                yield file
        elif sys.stdin is None or sys.stdin.isatty():
            raise unreadable("nothing is piped to standard input. Pipe it in, or name a file.")
        else:
            yield sys.stdin.buffer
    except FileNotFoundError:
        raise unreadable(f"can't read {path}: there is no such file. Check the path.") from None
    except IsADirectoryError:
        raise unreadable(f"can't read {path}: it is a folder. Name a file in it.") from None
    except OSError as error:
        raise unreadable(f"can't read {path}: {error.strerror or error}. Check the path and its permissions.") from None


def read_bytes(path: str) -> bytes:
    with opened(path) as file:
        if path != "-" and os.path.isfile(path):
            limits.FILE.enforce(os.path.getsize(path), path)
            return file.read()
        pieces, size = [], 0
        while piece := file.read(limits.MIB):
            size += len(piece)
            limits.FILE.enforce(size, "standard input" if path == "-" else path)
            pieces.append(piece)
        return b"".join(pieces)


def wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, told by the byte order mark or by the zeros in ASCII characters."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = [byte == 0 for byte in data[:4]]
    return "utf-16-le" if zeros == [False, True] * 2 else "utf-16-be" if zeros == [True, False] * 2 else None


def decode_text(data: bytes) -> str:
    """Text as editors and shells save it, with plain line ends."""
    try:
        text = data.decode(wide_encoding(data) or "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def pasted_text(data: bytes) -> str:
    """Without the code fence that comes along from a chat or an issue. Lines keep their numbers."""
    text = decode_text(data)
    opening = re.match(r"(\s*)```[\w-]* *(?=\n)", text)
    return opening[1] + text[opening.end() :].rstrip().removesuffix("```") if opening else text


def read_text(path: str) -> str:
    return pasted_text(read_bytes(path))
