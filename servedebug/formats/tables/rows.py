"""Split a table's text into rows. The csv module does the splitting; this decides how, and notices stray quotes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from servedebug.core.errors import unreadable
from servedebug.core.findings import Effect, Finding
from servedebug.core.text import plural
from servedebug.core.values import Array
from servedebug.formats.json.numbers import reader

SAMPLE_SIZE = 1 << 14
_DELIMITERS = "\t;,|"
_NUMBER_CHARACTERS = b"0123456789+-.eE"
_WINDOW = 1 << 17
_QUOTING_HELP = 'Put quotes around a cell that holds one, and write the inner one twice: "12"" pan".'


class Rows(NamedTuple):
    cells: list[Sequence[str]]  # a blank line has none
    lines: Sequence[int]  # where each row starts
    findings: list[Finding]


def sample_of(text: str) -> str:
    """The first lines of a long text."""
    end = text.find("\n", SAMPLE_SIZE)
    return text if end < 0 else text[: end + 1]


def delimiter_of(text: str) -> str:
    """The one that splits the most lines into equally many cells; a comma may be a decimal mark, so it loses ties."""
    sample = sample_of(text)
    shares = {delimiter: _share_split_by(delimiter, sample) for delimiter in _DELIMITERS if delimiter in sample}
    best = max(shares, key=shares.__getitem__, default=",")
    return best if shares.get(best) else ","


def _share_split_by(delimiter: str, sample: str) -> float:
    widths = [len(row) for row in _reader(sample, delimiter) if row]
    below_title = list(dropwhile(lambda width: width == 1, widths))
    split = Counter(width for width in below_title if width > 1)
    if split.total() <= len(below_title) / 2 or split.total() == 1 < len(widths):
        return 0  # a semicolon in some of the sentences doesn't make a second column
    return max(split.values()) / len(widths)


def _reader(text: str, delimiter: str, strict: bool = False, padded: bool = False) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)
    # Python 3.10's reader refuses NUL, so it travels as a lone surrogate, which decoded text never holds.
    lines = io.StringIO(text.replace("\0", "\ud800"), newline="")
    rows = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=padded)
    if "\0" in text:
        return ([cell.replace("\ud800", "\0") for cell in row] for row in rows)
    return rows


def _lines(text: str) -> list[str]:
    return [line.rstrip("\r\n") for line in io.StringIO(text, newline="")]


def split_rows(text: str, delimiter: str, label: str) -> Rows:
    padded = _is_padded(text, delimiter)
    findings = []
    if padded:
        message = "every separator has a space after it, which was left out of the cells"
        findings.append(Finding("converted", Effect.NOTE, message, "Quote a cell to keep it.", cause="padded-cells"))
    cells: list[Sequence[str]] = []
    try:
        # As tuples, which the garbage collector soon stops looking at.
        cells.extend(map(tuple, _reader(text, delimiter, strict=not padded, padded=padded)))
    except csv.Error:
        return _without_quoting(text, delimiter, label, _starts(cells)[-1])
    line_count = text.count("\n") + (not text.endswith("\n"))
    if '"' not in text or (line_count == len(cells) and text.count("\r") == text.count("\r\n")):
        return Rows(cells, range(1, len(cells) + 1), findings)
    return _with_long_cells(Rows(cells, _starts(cells), findings), text, delimiter)


def _is_padded(text: str, delimiter: str) -> bool:
    """Typed as `a, b, c`."""
    bare = re.sub(r'"[^"]*"', '""', sample_of(text))
    return delimiter != "\t" and bare.count(delimiter) == bare.count(delimiter + " ") > 1


def _starts(cells: list[Sequence[str]]) -> list[int]:
    """The line of each row, and of the row that would follow."""
    starts = [1]
    for text in map(",".join, cells):
        starts.append(starts[-1] + 1 + text.count("\n") + text.count("\r") - text.count("\r\n"))
    return starts


def _without_quoting(text: str, delimiter: str, label: str, line: int) -> Rows:
    """The quotes aren't CSV's. Many programs write tables with no quoting at all, and then every line is a row."""
    cells: list[Sequence[str]] = [each.split(delimiter) if each else [] for each in _lines(text)]
    if len({len(row) for row in cells if row}) > 1:
        raise unreadable(f"{label}:{line} has a quote that doesn't end where its cell does. {_QUOTING_HELP}")
    message = f"line {line} has a quote that doesn't end with its cell, so all quotes were kept as part of the text"
    return Rows(cells, range(1, len(cells) + 1), [_stray_quote(message, line)])


def _with_long_cells(rows: Rows, text: str, delimiter: str) -> Rows:
    """A cell may hold line ends; but a stray quote looks the same, and swallows whole rows up to the next one."""
    lines = _lines(text)
    suspects = []
    cells: list[Sequence[str]] = []
    starts: list[int] = []
    for row, start, end in zip(rows.cells, rows.lines, rows.lines[1:]):
        own = lines[start - 1 : end - 1]
        is_suspect = len(own) > 1 and all(line.count(delimiter) == len(row) - 1 for line in own)
        if is_suspect:
            suspects.append((start, len(own), len(row)))
        if is_suspect and delimiter == "\t" and len(row) > 1:  # a text seldom holds tabs, and often commas
            cells += [line.split(delimiter) for line in own]
            starts += range(start, end)
        else:
            cells.append(row)
            starts.append(start)
    if not suspects:
        return Rows(cells, starts, rows.findings)
    return Rows(cells, starts, [*rows.findings, _swallowing_quote(*suspects[0], delimiter)])


def _swallowing_quote(line: int, count: int, width: int, delimiter: str) -> Finding:
    span = f"a quote on line {line} runs over {plural(count, 'line')}"
    if width == 1:  # nothing speaks against a text of several lines
        return _stray_quote(f"{span}, which were read as one cell", line, Effect.NOTE)
    if delimiter == "\t":
        return _stray_quote(f"{span} that are each a whole row, so it was kept as part of the text", line)
    return _stray_quote(f"{span}, which were read as one row, though each could be a row of its own", line)


def _stray_quote(message: str, line: int, effect: Effect = Effect.ALTERED) -> Finding:
    return Finding("converted", effect, message, _QUOTING_HELP, cause="stray-quote", line=line, column=1)


def plain_numbers(text: str, start: int, delimiter: str, width: int) -> Array | None:
    """The fast path: rows of numbers that JSON would take too, as one matrix, with no string for each cell.

    It goes a window at a time, which stays in the processor's cache.
    """
    read_numbers, row_marks = reader(), ("," * (width - 1) + "\n").encode()
    numbers = bytearray()
    while start < len(text):
        end = text.find("\n", start + _WINDOW) + 1 or len(text)
        window = text[start:end].encode().removesuffix(b"\n") + b"\n"
        if b"\r" in window:
            window = window.replace(b"\r\n", b"\n")
        if delimiter != ",":
            window = window.replace(b",", b"?").replace(delimiter.encode(), b",")
        marks = window.translate(None, _NUMBER_CHARACTERS)
        if marks != row_marks * (len(marks) // width) or window == b"\n":
            return None
        try:
            numbers += read_numbers(b"[" + window[:-1].replace(b"\n", b",") + b"]", True).data
        except (ValueError, RuntimeError, OverflowError):
            return None
        start = end
    return np.frombuffer(numbers, np.float64).reshape(-1, width)
