"""Reading local files, within limits and with clear errors."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

from servedebug.core import limits
from servedebug.core.advice import option
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.findings import Effect, Finding
from servedebug.core.text import quote

# Left to choose among all that it knows, chardet misreads short files.
_LEGACY = "cp1252"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", _LEGACY)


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


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, told by the byte order mark or by the zeros in ASCII characters."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = [byte == 0 for byte in data[:4]]
    return "utf-16-le" if zeros == [False, True] * 2 else "utf-16-be" if zeros == [True, False] * 2 else None


class Text(NamedTuple):
    text: str
    is_guessed: bool  # the bytes are in no Unicode encoding, so what lies outside ASCII may be other characters


def text_of(data: bytes, charset: str | None = None) -> Text:
    """Bytes as text, with their line ends as they are."""
    if charset:
        return Text(_decode_as(data, charset), False)
    if data.isascii() and b"\0" not in data:  # nothing to decide, and chardet takes longer to start than we do
        return Text(data.decode(), False)
    import chardet

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data), compat_names=False)
    text = data.decode(found["encoding"] or "utf-8", "replace")
    return Text(text, found["encoding"] == _LEGACY or "\ufffd" in text)


def _decode_as(data: bytes, charset: str) -> str:
    try:
        text = data.decode(charset)
        text.encode()  # some codecs let lone surrogates through
    except UnicodeDecodeError as error:
        raise unreadable(
            f"the file isn't {charset}: byte {error.start:,} doesn't fit. Correct {option('--charset')}."
        ) from None
    except (LookupError, ValueError):
        raise UsageError(f"{quote(charset)} is no text encoding. Name one such as cp1251, gbk or shift_jis.") from None
    return text.removeprefix("\ufeff")


def guessed_text(example: str) -> Finding:
    """For text that goes into a request from a file whose encoding was guessed."""
    start = next((place for place, character in enumerate(example) if not character.isascii()), 0)
    shown = quote(example[max(0, start - 10) :], 40)
    return Finding(
        "invalid-text",
        Effect.ALTERED,
        f"the file isn't UTF-8, so its encoding is a guess, which gives {shown}",
        f"Name it with {option('--charset')}, such as cp1252 if that reads rightly, cp1251 or gbk; "
        "or save the file as UTF-8.",
        cause="guessed-encoding",
    )


def plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def without_fence(text: str) -> str:
    """Without the code fence that comes along from a chat or an issue. Lines keep their numbers."""
    opening = re.match(r"(\s*)```[\w-]* *(?=\r?\n)", text)
    if opening is None:
        return text
    return opening[1] + text[opening.end() :].rstrip().removesuffix("```")


def decode_text(data: bytes) -> str:
    """Text as editors and shells save it, with plain line ends."""
    return plain_line_ends(text_of(data).text)


def pasted_text(data: bytes) -> str:
    return without_fence(decode_text(data))


def read_text(path: str) -> str:
    return pasted_text(read_bytes(path))
