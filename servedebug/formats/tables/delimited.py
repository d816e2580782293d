"""CSV and TSV as people save them. Cells stay text until an input's type says how to read them."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from servedebug.core.advice import option, switch
from servedebug.core.encoded_texts import EncodedTexts
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.findings import Effect, Finding
from servedebug.core.text import plural, quote
from servedebug.core.values import Array
from servedebug.formats.files import first_undecoded, refuse_legacy, text_of
from servedebug.formats.tables import arrow
from servedebug.formats.tables.headers import INDEX_NAME, FirstRow, Row, judge_first_row, title_count
from servedebug.formats.tables.numbers import INTEGER, decimal_mark, may_be_rounded, numbers_in, plain_type
from servedebug.formats.tables.rows import (
    SAMPLE_SIZE,
    CellRows,
    delimiter_of,
    is_padded,
    plain_numbers,
    sample_of,
    split_rows,
    typed_rows,
)
from servedebug.formats.tables.totals import is_total

_ROWS_TO_JUDGE_BY = 200
_LARGE = 1 << 22  # bytes; fewer are read in the time that pyarrow takes to import
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?\r?\n')
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)")


class TableHints(NamedTuple):
    """What the caller knows about a table's text. Whatever is None is worked out, or refused if it is in doubt."""

    delimiter: str | None = None
    header: bool | None = None  # where this is known, no line is taken for a title
    quotes: str | None = None
    lines: Sequence[range] | None = None  # those that hold the rows to send

    names: Sequence[str] = ()  # of the columns that will be picked

    def takes(self, line: int) -> bool:
        return self.lines is None or any(line in span for span in self.lines)


class Cells:
    """The data rows, by column."""

    def __init__(self, rows: list[Row], lines: Sequence[int], delimiter: str) -> None:
        self._rows, self.lines, self.delimiter = rows, lines, delimiter
        self._numbers: dict[tuple[int, bool], Array | list[Any]] = {}

    @cached_property
    def columns(self) -> list[Sequence[str]]:
        return [list(map(itemgetter(place), self._rows)) for place in range(min(map(len, self._rows)))]

    @cached_property
    def decimal(self) -> str | None:
        return decimal_mark(self.columns, self.delimiter)

    def row(self, index: int) -> Row:
        return self._rows[index]

    def texts(self, place: int) -> Sequence[str]:
        return self.columns[place]

    def encoded(self, place: int) -> EncodedTexts | None:
        """A column's texts, if they are still the file's bytes."""
        return None

    def numbers(self, place: int, integers: bool = False) -> Array | list[Any]:
        if (place, integers) not in self._numbers:
            self._numbers[place, integers] = numbers_in(list(self.texts(place)), self.lines, self.decimal, integers)
        return self._numbers[place, integers]


class TypedCells(Cells):
    """Data rows that NumPy has read, in which only a column of text has a string for each cell."""

    def __init__(self, text: str, start: int, records: Array, sample: Cells) -> None:
        super().__init__([], range(sample.lines[0], sample.lines[0] + len(records)), sample.delimiter)
        self._text, self._start, self._records, self.decimal = text, start, records, sample.decimal

    @cached_property
    def columns(self) -> list[Sequence[str]]:
        records = typed_rows(self._text, self._start, self.delimiter, [object] * len(self._records.dtype.names or ()))
        assert records is not None
        return [records[name].tolist() for name in records.dtype.names or ()]

    def row(self, index: int) -> Row:
        return list(map(str, self._records[index].tolist()))

    def texts(self, place: int) -> Sequence[str]:
        column = self._records[str(place)]
        return cast(Sequence[str], column) if column.dtype == object else self.columns[place]

    def numbers(self, place: int, integers: bool = False) -> Array | list[Any]:
        column = self._records[str(place)]
        if column.dtype == object or (column.dtype.kind == "f" and may_be_rounded(column)):
            return super().numbers(place, integers)
        return np.ascontiguousarray(column)


class EncodedCells(Cells):
    """Data rows that pyarrow has read, in which a column is decoded only when its strings are asked for."""

    def __init__(self, columns: list[arrow.Column], sample: Cells) -> None:
        super().__init__([], range(sample.lines[0], sample.lines[0] + columns[0].texts.shape[0]), sample.delimiter)
        self._columns, self.decimal = columns, sample.decimal
        self._decoded: dict[int, list[str]] = {}

    @cached_property
    def columns(self) -> list[Sequence[str]]:
        return list(map(self.texts, range(len(self._columns))))

    def row(self, index: int) -> Row:
        return [column.texts.at(index) for column in self._columns]

    def texts(self, place: int) -> Sequence[str]:
        if place not in self._decoded:
            self._decoded[place] = self.encoded(place).decoded()
        return self._decoded[place]

    def encoded(self, place: int) -> EncodedTexts:
        return self._columns[place].texts

    def numbers(self, place: int, integers: bool = False) -> Array | list[Any]:
        column = self._columns[place].numbers
        if column is None or (column.dtype.kind == "f" and may_be_rounded(column)):
            return super().numbers(place, integers)
        return column


class NumberCells(Cells):
    """Data rows of plain numbers, which are split into strings only where the matrix can't say what was written."""

    def __init__(self, text: str, start: int, matrix: Array, sample: Cells) -> None:
        super().__init__([], range(sample.lines[0], sample.lines[0] + len(matrix)), sample.delimiter)
        self._text, self._start, self._sample, self.matrix = text, start, sample, matrix
        self.is_modest = not may_be_rounded(np.array([matrix.min(), matrix.max()]))

    @cached_property
    def columns(self) -> list[Sequence[str]]:
        return list(zip(*(line.split(self.delimiter) for line in self._text[self._start :].splitlines())))

    def row(self, index: int) -> Row:
        return list(map(str, self.matrix[index].tolist()))

    def numbers(self, place: int, integers: bool = False) -> Array | list[Any]:
        column = self.matrix[:, place]
        if not self.is_modest and may_be_rounded(column):
            return super().numbers(place, integers)
        if all(map(INTEGER.fullmatch, self._sample.columns[place])):
            whole = column.astype(np.int64)
            return whole if np.array_equal(whole, column) else column
        return column


@dataclass
class Table:
    text: Callable[[], str] = field(repr=False)  # a large file is decoded only if that is needed
    label: str
    cells: Cells
    places: list[int]  # of its columns among the file's, which may have an index and empty ones too
    header: list[str] | None
    first_row: list[str]  # as it is in the file, header or not
    header_is_certain: bool
    titles: list[str]
    findings: list[Finding]
    reading: TableHints
    is_picked: bool = False  # the user chose its columns

    @property
    def names(self) -> list[str]:
        """Without a header, the columns are numbered as pandas does."""
        return self.header or [str(number) for number in range(len(self.places))]

    def texts(self, column: int) -> Sequence[str]:
        return self.cells.texts(self.places[column])

    def encoded(self, column: int) -> EncodedTexts | None:
        return self.cells.encoded(self.places[column])

    def numbers(self, column: int, integers: bool = False) -> Array | list[Any]:
        """A column as numbers, booleans or lists. Raises CellError."""
        return self.cells.numbers(self.places[column], integers)

    def matrix(self, columns: Sequence[int]) -> Array | None:
        """These columns as floats, where the fast path has them side by side already."""
        places = [self.places[column] for column in columns]
        is_a_run = places == list(range(places[0], places[-1] + 1))
        if isinstance(self.cells, NumberCells) and self.cells.is_modest and is_a_run:
            return self.cells.matrix[:, places[0] : places[-1] + 1]
        return None

    def refuse_if_legacy(self, used: Iterable[str]) -> None:
        """A file in a legacy encoding is read as long as only its ASCII text is used."""
        if self._is_legacy and not all(map(str.isascii, used)):
            refuse_legacy(self.text(), self.label)

    @cached_property
    def _is_legacy(self) -> bool:
        if isinstance(self.cells, EncodedCells):  # pyarrow takes only UTF-8
            return False
        return not self.text().isascii() and first_undecoded(self.text()) is not None

    def read_again(self, header: bool, delimiter: str | None = None) -> "Table":
        reading = self.reading._replace(header=header, delimiter=delimiter or self.cells.delimiter)
        return read_table(self.text(), self.label, reading)

    def picked(self, columns: Sequence[int], header: list[str] | None) -> "Table":
        places = [self.places[column] for column in columns]
        return replace(self, places=places, header=header, header_is_certain=True, is_picked=True)


def read_table(text: str, label: str, reading: TableHints | None = None) -> Table:
    reading = reading or TableHints()
    text, delimiter = _single_spaced(text), reading.delimiter
    if declared := _DECLARED_DELIMITER.match(text):
        delimiter, text = declared[1], "\n" + text[declared.end() :]
    delimiter = delimiter or delimiter_of(text)
    if delimiter in '"\r\n \0':
        raise unreadable(f"{label} declares the separator {quote(delimiter)}. Save it with commas, semicolons or tabs.")
    table = None
    if len(text) > 2 * SAMPLE_SIZE and reading.lines is None:
        table = _long_table(text, label, delimiter, reading)
    if table is None:
        table = _table(split_rows(text, delimiter, label, reading.quotes), text, label, delimiter, reading)
    if reading.lines is None:
        _refuse_total(table)
    return table


def read_large_table(data: bytes, label: str, reading: TableHints) -> Table | None:
    """What `read_table` would make of a large, regular table with text, straight from UTF-8. None for any other."""
    if len(data) < _LARGE or reading.lines is not None:
        return None
    mark = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    try:
        head = data[mark : data.index(b"\n", 5 * SAMPLE_SIZE) + 1].decode()  # a character has at most four bytes
    except ValueError:
        return None
    if "\0" in head or _DECLARED_DELIMITER.match(head) or head.lstrip().startswith(("```", "\ufeff")):
        return None
    delimiter = reading.delimiter or delimiter_of(head)
    layout = _layout(head, label, delimiter, reading)
    if layout is None:
        return None
    table, start = layout
    plain_types = _column_types(table, head)
    if plain_types is None or object not in plain_types or not arrow.can_split():
        return None
    types = list(map(arrow.ColumnType.of, table.cells.columns))
    columns = arrow.split_columns(data, mark + len(head[:start].encode()), delimiter, types)
    if columns is None:
        return None
    table.text, table.cells = partial(text_of, data), EncodedCells(columns, table.cells)
    _refuse_total(table)
    return table


def _refuse_total(table: Table) -> None:
    cells = table.cells
    if len(cells.lines) > 1 and is_total(cells.row(-1), cells.row(0), cells.numbers):
        first, last = cells.lines[0], cells.lines[-1]
        raise unreadable(
            f"{table.label}:{last} looks like a total of the rows above it. Pass {_lines(f'{first}-{last - 1}')} "
            f"to leave it out, or {_lines(f'{first}-{last}')} if it is data."
        )


def _lines(spans: str) -> str:
    return option("--lines", spans)


def _single_spaced(text: str) -> str:
    """On Windows, the csv module ends each line with \\r\\r\\n unless the file was opened with newline=""."""
    if text.endswith("\r\r\n"):
        return text.replace("\r\r\n", "\r\n")
    return text


def _long_table(text: str, label: str, delimiter: str, reading: TableHints) -> Table | None:
    """A long, regular table: its first lines give the layout, and its numbers are never split into strings."""
    layout = _layout(text, label, delimiter, reading)
    if layout is None:
        return None
    table, start = layout
    if (matrix := plain_numbers(text, start, delimiter, len(table.first_row))) is not None:
        table.cells = NumberCells(text, start, matrix, table.cells)
        return table
    types = _column_types(table, text)
    records = None if types is None else typed_rows(text, start, delimiter, types)
    if records is None:
        return None
    table.cells = TypedCells(text, start, records, table.cells)
    return table


def _layout(text: str, label: str, delimiter: str, reading: TableHints) -> tuple[Table, int] | None:
    """The table that the first lines make, and where its data starts. None if they don't suit a fast reader."""
    sample = sample_of(text)
    try:
        table = _table(split_rows(sample, delimiter, label, reading.quotes), text, label, delimiter, reading)
    except UsageError:
        return None
    start = 0
    for _, line in zip(range(table.cells.lines[0] - 1), _LINE.finditer(sample)):
        start = line.end()
    return (table, start) if table.cells.decimal == "." else None


def _column_types(sample: Table, text: str) -> list[type] | None:
    types = [plain_type(column) for column in sample.cells.columns]
    # A fast reader needs a column of numbers, or it wouldn't notice a row of empty cells. It also needs named
    # columns, as the sample may show no value of a nameless one.
    is_regular = len(types) == len(sample.first_row) and all(sample.first_row[1:]) and set(types) != {object}
    if not is_regular or sample.reading.quotes == "text" or is_padded(text, sample.cells.delimiter):
        return None
    return types


def _table(rows: CellRows, text: str, label: str, delimiter: str, reading: TableHints) -> Table:
    findings = list(rows.findings)
    has_text = list(map(bool, map(str.strip, map("".join, rows.cells))))
    filled = np.flatnonzero(has_text)
    if not filled.size:
        raise UsageError(f"{label} has no rows, so there is no request to check.", "no-request")

    top = [rows.cells[index] for index in filled[:_ROWS_TO_JUDGE_BY]]
    skipped = title_count(top) if reading.header is None else 0
    if skipped:
        findings.append(_left_out(f"{plural(skipped, 'line')} above the table", "title"))
    start, end = int(filled[skipped]), int(filled[-1]) + 1
    cells, lines = rows.cells[start:end], rows.lines[start:end]
    below = top[skipped + 1 :]
    if reading.lines is not None:
        cells, lines = _chosen(cells, lines, reading)
        below = list(filter(any, cells[1:_ROWS_TO_JUDGE_BY]))
    width = _width(cells, lines, label, delimiter)
    first_row = [cell.strip() for cell in cells[0][:width]]
    first = _first_row(first_row, below, reading, label, lines[0])
    findings += filter(None, [first.finding])

    outside = rows.cells[end:] if first.is_header else rows.cells[:start] + rows.cells[end:]
    findings += _empty_edges(outside, width)
    if not all(has_text[start:end]):
        if reading.lines is None and width > 1:
            _refuse_spacers(cells, lines, label)
        cells, lines = _with_empty_rows(cells, lines, width, findings)
    if first.is_header or not reading.takes(lines[0]):
        cells, lines = cells[1:], lines[1:]
    if not cells:
        raise _no_data(label, first, reading)

    titles = [row[0].strip() for row in top[:skipped]]
    data = Cells(cells, lines, delimiter)
    table = Table(
        lambda: text, label, data, list(range(width)), None, first_row, first.certain, titles, findings, reading
    )
    if first.is_header:
        _name_columns(table)
    return table


def _empty_edges(outside: list[Row], width: int) -> list[Finding]:
    """A blank line is a row of empty cells only in a table of one column."""
    empty = sum(1 for row in outside if (row or width == 1) and not "".join(row).strip())
    return [_left_out(f"{plural(empty, 'row')} of empty cells at the edge of the table", "empty-row")] if empty else []


def _chosen(cells: list[Row], lines: Sequence[int], reading: TableHints) -> tuple[list[Row], list[int]]:
    """The rows on the lines that the user chose, below the first row, which may be their header."""
    kept = [index for index, line in enumerate(lines) if index == 0 or reading.takes(line)]
    return [cells[index] for index in kept], [lines[index] for index in kept]


def _first_row(row: Row, below: list[Row], reading: TableHints, label: str, line: int) -> FirstRow:
    if reading.header is not None:
        return FirstRow(reading.header)
    first = judge_first_row(row, below)
    positions = {str(number) for number in range(len(row))}
    if set(reading.names) <= set(row) and not set(reading.names) <= positions and not first.is_header:
        return FirstRow(True)  # --columns 400,410 shows that a first row of numbers is the header
    if first.doubt and reading.lines is None:
        raise unreadable(
            f"{label}:{line} is {quote(','.join(row), 30)}, which may be data or {first.doubt}. "
            f"Pass {_lines(f'{line + 1}-')} to leave it out, or {switch('--no-header')} if it is data."
        )
    return first


def _no_data(label: str, first: FirstRow, reading: TableHints) -> UsageError:
    if reading.lines is not None:
        return UsageError(f"{label} has no data on those lines. Correct {option('--lines')}.", "no-request")
    help = "" if first.certain else f" Pass {switch('--no-header')} if that line is data."
    return UsageError(f"{label} has a header and no data, so there is no request to check.{help}", "no-request")


def _left_out(what: str, cause: str) -> Finding:
    verb = "was" if what.startswith("1 ") else "were"
    help = (
        f"Pass {switch('--no-header')} if it is data."
        if cause == "title"
        else "Fill in a row that is meant to be sent."
    )
    return Finding("converted", Effect.NOTE, f"{what} {verb} left out", help, cause=cause)


def _width(cells: list[Row], lines: Sequence[int], label: str, delimiter: str) -> int:
    """Up to the last column that holds anything. Every row that isn't empty must reach it."""
    width = max(map(len, cells))
    if not any(len(row) == width and row[-1].strip() for row in cells):
        width = max(place for row in cells for place, cell in enumerate(row, 1) if cell.strip())
    if min(map(len, cells)) >= width:
        return width
    for line, row in zip(lines, cells):
        if len(row) < width and "".join(row).strip():
            wide = next(number for number, other in zip(lines, cells) if len(other) >= width)
            hint = " A comma in a text or a number needs quotes around the cell." if delimiter == "," else ""
            raise unreadable(
                f"{label}:{line} has {plural(len(row), 'cell')}, and line {wide} has {width}. "
                f"Give every row the same columns.{hint}"
            )
    return width


def _refuse_spacers(cells: list[Row], lines: Sequence[int], label: str) -> None:
    """A row of empty cells beside a blank line may be spacing, or a sample whose values are all missing."""
    for is_empty, group in groupby(zip(lines, cells), key=lambda entry: not "".join(entry[1]).strip()):
        run = list(group)
        spacers = [line for line, row in run if len(row) > 1]
        if is_empty and 0 < len(spacers) < len(run):
            raise unreadable(
                f"{label}:{spacers[0]} has only empty cells, beside a blank line, so it may be spacing or a row. "
                f"Pass {_lines(f'1-{run[0][0] - 1},{run[-1][0] + 1}-')} to leave it out, or {_lines('1-')} to send it."
            )


def _with_empty_rows(
    cells: list[Row], lines: Sequence[int], width: int, findings: list[Finding]
) -> tuple[list[Row], list[int]]:
    """A row of empty cells stays, or every later answer would belong to the wrong row.

    A blank line is layout; but in a table of one column it is an empty cell.
    """
    kept = [(line, row) for line, row in zip(lines, cells) if width == 1 or len(row) > 1 or "".join(row).strip()]
    if empty := [line for line, row in kept if not "".join(row).strip()]:
        message = f"line {empty[0]} has only empty cells, and was kept as a row so that the answers stay in step"
        finding = Finding("converted", Effect.ALTERED, message, "Fill it in, or remove the line.", cause="empty-row")
        findings.append(replace(finding, count=len(empty), line=empty[0], column=1))
    return [[*row, *[""] * (width - len(row))] for _, row in kept], [line for line, _ in kept]


def _name_columns(table: Table) -> None:
    names = table.first_row
    places = [place for place in table.places if names[place] or "".join(table.cells.columns[place]).strip()]
    if len(places) > 1 and INDEX_NAME.fullmatch(names[places[0]]):
        message = "the first column has no name, so it was left out as a pandas index"
        help = "Give it a name if it is data."
        table.findings.append(Finding("converted", Effect.NOTE, message, help, cause="index-column"))
        table.header_is_certain = True
    while len(places) > 1 and INDEX_NAME.fullmatch(names[places[0]]):
        del places[0]
    table.places, header = places, [names[place] for place in places]
    for name, count in Counter(header).items():
        if count > 1:
            help = (
                "Rename or remove one." if table.header_is_certain else f"Rename one, or pass {switch('--no-header')}."
            )
            raise unreadable(f"{table.label} has two columns named {quote(name)}. {help}")
    if header != table.names:
        table.header = header
