"""Split a table's text into rows. The csv module does the splitting; this decides how, and notices stray quotes."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from servedebug.core.advice import option
from servedebug.core.errors import unreadable
from servedebug.core.findings import Effect, Finding
from servedebug.core.text import plural
from servedebug.core.values import Array
from servedebug.formats.json.numbers import reader
from servedebug.formats.tables.numbers import is_missing, is_number

SAMPLE_SIZE = 1 << 14
_DELIMITERS = "\t;,|"
NUMBER_CHARACTERS = b"0123456789+-.eE"
_WINDOW = 1 << 17
_QUOTING_HELP = 'Put quotes around a cell that holds one, and write the inner one twice: "12"" pan".'


class CellRows(NamedTuple):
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


def split_rows(text: str, delimiter: str, label: str, quotes: str | None = None) -> CellRows:
    """`quotes` is "csv" or "text" where the user has said what a quote means. Else a doubtful one is refused."""
    if quotes == "text":
        return _without_quoting(text, delimiter)
    padded = is_padded(text, delimiter)
    findings = []
    if padded:
        message = "every separator has a space after it, which was left out of the cells"
        findings.append(Finding("converted", Effect.NOTE, message, "Quote a cell to keep it.", cause="padded-cells"))
    cells: list[Sequence[str]] = []
    try:
        # As tuples, which the garbage collector soon stops looking at.
        cells.extend(map(tuple, _reader(text, delimiter, strict=not padded, padded=padded)))
    except csv.Error:
        return _with_broken_quoting(text, delimiter, label, _starts(cells)[-1], quotes)
    line_count = text.count("\n") + (not text.endswith("\n"))
    if '"' not in text or (line_count == len(cells) and text.count("\r") == text.count("\r\n")):
        return CellRows(cells, range(1, len(cells) + 1), findings)
    rows = CellRows(cells, _starts(cells), findings)
    if quotes is None:
        _refuse_swallowed_rows(rows, text, delimiter, label)
    return rows._replace(lines=rows.lines[:-1])


def is_padded(text: str, delimiter: str) -> bool:
    """Typed as `a, b, c`."""
    bare = re.sub(r'"[^"]*"', '""', sample_of(text))
    return delimiter != "\t" and bare.count(delimiter) == bare.count(delimiter + " ") > 1


def _starts(cells: list[Sequence[str]]) -> list[int]:
    """The line of each row, and of the row that would follow."""
    starts = [1]
    for text in map(",".join, cells):
        starts.append(starts[-1] + 1 + text.count("\n") + text.count("\r") - text.count("\r\n"))
    return starts


def _without_quoting(text: str, delimiter: str) -> CellRows:
    cells: list[Sequence[str]] = [each.split(delimiter) if each else [] for each in _lines(text)]
    return CellRows(cells, range(1, len(cells) + 1), [])


def _with_broken_quoting(text: str, delimiter: str, label: str, line: int, quotes: str | None) -> CellRows:
    """Many programs write tables with no quoting at all. Then every line is a row, and no cell stands in quotes."""
    rows = _without_quoting(text, delimiter)
    fault = f"{label}:{line} has a quote that doesn't end where its cell does. {_QUOTING_HELP}"
    if quotes == "csv" or len({len(row) for row in rows.cells if row}) > 1:
        raise unreadable(fault)
    if any(len(cell) > 1 and cell[0] == cell[-1] == '"' for row in rows.cells for cell in row):
        raise unreadable(f"{fault} Or pass {option('--quotes', 'text')} to send every quote as part of the text.")
    message = f"the table doesn't use CSV's quoting, as line {line} shows, so each quote is part of its cell's text"
    note = Finding("converted", Effect.NOTE, message, "Nothing is needed.", cause="stray-quote", line=line, column=1)
    return rows._replace(findings=[note])


def _refuse_swallowed_rows(rows: CellRows, text: str, delimiter: str, label: str) -> None:
    """A cell may hold line ends; but a stray quote looks the same, and swallows whole rows up to the next one."""
    lines = _lines(text)
    spans = [
        (row, start, lines[start - 1 : end - 1]) for row, start, end in zip(rows.cells, rows.lines, rows.lines[1:])
    ]
    suspects = [(row, start, own) for row, start, own in spans if len(own) > 1 and _may_be_rows(own, row, delimiter)]
    if not suspects:
        return
    row, start, own = suspects[0]
    # In one column any lines could be rows, so there it is enough that other cells are quoted as CSV asks.
    if len(row) == 1 and sum(source[0].startswith('"') for _, _, source in spans) > len(suspects):
        return
    raise unreadable(
        f"{label}:{start} has a quote that runs over {plural(len(own), 'line')}, and each could be a row of its own. "
        f"Pass {option('--quotes', 'text')} if they are rows, or {option('--quotes', 'csv')} if they are one."
    )


def _may_be_rows(lines: list[str], row: Sequence[str], delimiter: str) -> bool:
    """Whether each line has as many cells as the row that they make together, and numbers in the same columns."""
    numeric = [place for place, cell in enumerate(row) if is_number(cell)]
    for line in filter(None, lines):
        cells = line.split(delimiter)
        if len(cells) != len(row) or not all(is_number(cells[place]) or is_missing(cells[place]) for place in numeric):
            return False
    return True


def plain_numbers(text: str, start: int, delimiter: str, width: int) -> Array | None:
    """The fast path: rows of numbers that JSON would take too, as one matrix, with no string for each cell."""
    read_numbers, row_marks = reader(), ("," * (width - 1) + "\n").encode()
    numbers = bytearray()
    for lines in _windows(text, start):
        window = lines.encode(errors="replace") + b"\n"
        if b"\r" in window:
            window = window.replace(b"\r\n", b"\n")
        if delimiter != ",":
            window = window.replace(b",", b"?").replace(delimiter.encode(), b",")
        marks = window.translate(None, NUMBER_CHARACTERS)
        if marks != row_marks * (len(marks) // width) or window == b"\n":
            return None
        try:
            numbers += read_numbers(b"[" + window[:-1].replace(b"\n", b",") + b"]", True).data
        except (ValueError, RuntimeError, OverflowError):
            return None
    return np.frombuffer(numbers, np.float64).reshape(-1, width)


def typed_rows(text: str, start: int, delimiter: str, types: Sequence[type]) -> Array | None:
    """The fast path for mixed columns: a record a line, by NumPy's parser. None if any line needs a decision."""
    dtype = [(str(place), kind) for place, kind in enumerate(types)]
    parts = []
    for window in _windows(text, start):
        if "\0" in window or not is_plainly_quoted(window.encode("latin-1", "replace"), delimiter):
            return None
        lines = window.split("\n")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")  # NumPy 1 only warns as it cuts a fraction to an integer
                parts.append(np.loadtxt(lines, dtype, None, delimiter, quotechar='"', ndmin=1))
        except (ValueError, TypeError, Warning):
            return None
        if len(parts[-1]) != len(lines):  # there is a blank line, or a cell of several lines
            return None
    return np.concatenate(parts)


def _windows(text: str, start: int) -> Iterator[str]:
    """Whole lines, without the last line's end, few enough to stay in the processor's cache."""
    while start < len(text):
        end = text.find("\n", start + _WINDOW) + 1 or len(text)
        yield text[start:end].removesuffix("\n")
        start = end


def is_plainly_quoted(lines: bytes | memoryview, delimiter: str) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled inside one. The fast parsers let any other pass."""
    characters = np.frombuffer(lines, np.uint8)
    quotes = np.flatnonzero(characters == ord('"'))
    beside = characters.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip").tobytes()
    return quotes.size % 2 == 0 and not beside.translate(None, f'"\r\n{delimiter}'.encode("latin-1", "ignore"))
