"""Reading local files, within limits and with clear errors."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from servedebug.core import limits, optional_imports
from servedebug.core.advice import option
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.text import quote
from servedebug.formats.compression import compression_of, inflate
from servedebug.formats.writing import refuse_if_written

# The code pages that Windows saves text in. Left to choose among all that it knows, chardet misreads short files.
_LEGACY_ENCODINGS = (*(f"cp125{digit}" for digit in range(7)), "cp932", "cp949", "big5", "gb18030", "utf-16-le")
_SURE_ENOUGH = 0.05  # a few accents give chardet less confidence than this, and are most often Western European


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """A file, or standard input for `-`."""
    refuse_if_written(path)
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


def unpacked(data: bytes, label: str) -> bytes:
    """What a gzip file holds. Any other bytes come back as they are."""
    if compression_of(data) != "gzip":
        return data
    content, is_whole = inflate(data, every_member=True)
    if not is_whole:
        raise unreadable(f"{label} is a gzip file that is cut short or damaged. Copy the whole of it again.")
    return content


def read_unpacked(path: str) -> bytes:
    return unpacked(read_bytes(path), path)


def is_wide(data: bytes) -> bool:
    """Whether the text is in UTF-16 or UTF-32."""
    return not json.detect_encoding(data).startswith("utf-8")


def text_of(data: bytes, charset: str | None = None) -> str:
    """Bytes as text, with their line ends as they are.

    Without a charset, each byte that isn't Unicode stays a lone surrogate. Call `refuse_legacy` before using one.
    """
    encoding = charset or json.detect_encoding(data)
    try:
        return data.decode(encoding, "strict" if charset else "surrogateescape").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        fault = f"the file isn't {encoding}: byte {error.start:,} doesn't fit"
        raise unreadable(f"{fault}. Name its encoding with {option('--charset')}.") from None
    except (LookupError, ValueError):
        raise UsageError(f"{quote(charset)} is no text encoding. Name one such as cp1251, gbk or shift_jis.") from None


def first_undecoded(text: str) -> int | None:
    """The place of the first byte that `text_of` couldn't read."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return error.start
    return None


def refuse_legacy(text: str, label: str) -> None:
    """Stop at text that isn't Unicode. Any reading of it is a guess, so the likely one is only shown."""
    place = first_undecoded(text)
    if place is None:
        return
    optional_imports.reveal("chardet")
    import chardet

    start = max(text.rfind("\n", 0, place) + 1, place - 15)
    sample = text[start : start + 20_000].encode(errors="surrogateescape" if text[place] >= "\udc80" else "replace")
    found = chardet.detect(sample, include_encodings=_LEGACY_ENCODINGS, compat_names=False)
    likely = found["encoding"] if found["encoding"] and found["confidence"] >= _SURE_ENOUGH else "cp1252"
    reading = sample.decode(likely, "replace").splitlines()[0]
    line = text.count("\n", 0, place) + 1
    raise unreadable(
        f"{label} isn't UTF-8. As {likely}, line {line} has {quote(reading, 40)}. "
        f"If that reads rightly, pass {option('--charset', likely)}. If not, name its encoding, or save it as UTF-8."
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
    """Text as editors and shells save it, with plain line ends. It is only for reading: a stray byte is replaced."""
    return plain_line_ends(data.decode(json.detect_encoding(data), "replace"))


def pasted_text(data: bytes) -> str:
    return without_fence(decode_text(data))


def read_text(path: str) -> str:
    return pasted_text(read_unpacked(path))


def read_exact_text(path: str, charset: str | None = None) -> str:
    """A file whose every character will be used, such as labels."""
    text = text_of(read_unpacked(path), charset)
    refuse_legacy(text, path)
    return without_fence(plain_line_ends(text))
