"""Answers as CSV or TSV.

A bare cell is a number, True or False, `base64:` and bytes that aren't text, nothing at all if it is empty, or else
text. Text that would be read as one of those is put in quotes. Python's csv module can neither quote one cell on
request nor say which cells were quoted, so the cells are written and split here.
"""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, compress, count, islice
from typing import Any, BinaryIO

import numpy as np
import orjson

from servedebug.core.binary import fewest_digits
from servedebug.core.errors import unreadable
from servedebug.core.model import Signature
from servedebug.core.output import Kept, Output
from servedebug.core.result import Result
from servedebug.core.text import plural, quote
from servedebug.core.values import Array
from servedebug.decode.files import table
from servedebug.decode.joining import concatenated
from servedebug.formats.files import refuse_legacy, text_of
from servedebug.formats.json.strict import json_line, parsed_exactly, restored

_CELLS_AT_ONCE = 1 << 18
_INTEGER = r"-?(?:0|[1-9][0-9]{0,999})"
_FLOAT = r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|inf)|nan"
_COMPLEX = rf"\((?:{_FLOAT})[-+](?:{_FLOAT})j\)"
_BYTES = r"base64:(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
# What a bare cell may be, and how each kind is read.
_BARE_KINDS: list[tuple[str, Callable[[str], Any]]] = [
    (_INTEGER, int),
    (_FLOAT, float),
    (_COMPLEX, complex),
    ("True|False", lambda cell: cell == "True"),
    (_BYTES, lambda cell: base64.b64decode(cell.removeprefix("base64:"))),
    ("", lambda cell: None),
]
_BARE_VALUE = re.compile("|".join(f"({pattern})" for pattern, _ in _BARE_KINDS))
# A spreadsheet runs a cell that starts like this, unless it is a plain number. An apostrophe before it keeps it text.
# Text that has such an apostrophe of its own gets one more, so that taking one off always gives the value back.
_FORMULA = re.compile(r"'*(?![-+][0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?\Z)(?:\s*[-=+@]|[\t\r])")
# GitHub's runner acts on a line that starts like ::error::, and doesn't if the cell is in quotes.
_WORKFLOW_COMMAND = re.compile(r"\s*::[A-Za-z].*::")
# A cell that starts in any other way is none of the above.
_TELLING_START = re.compile(r"[-+=@'(:\s]|[0-9][-+.0-9eE]*\Z|(?:nan|inf|True|False|)\Z|base64:")


def write(result: Result, file: BinaryIO, delimiter: str = ",") -> None:
    whole = table.as_table(result)
    writer = _Writer(delimiter)
    as_json = [table.holds_structures(output) for output in whole.outputs]
    header = [column.name for column in whole.kept]
    for output, is_json in zip(whole.outputs, as_json):
        header += [heading + table.AS_JSON * is_json for heading in table.headings(output)]
    if not whole.outputs:
        return
    names = [writer.text(name) for name in header]
    _write_lines([_quoted(names[0]) if _other_separator(names) else delimiter.join(names)], file)

    step = max(_CELLS_AT_ONCE // len(header), 1)
    blocks = [table.cells_of(output) for output in whole.outputs]
    for start in range(0, len(blocks[0]), step):
        rows = slice(start, start + step)
        parts = [writer.kept(column, rows) for column in whole.kept]
        parts += [writer.rows(block[rows], is_json) for block, is_json in zip(blocks, as_json)]
        _write_lines(parts[0] if len(parts) == 1 else list(map(delimiter.join, zip(*parts))), file)


def _other_separator(header: list[str]) -> str | None:
    """What a header of one bare cell seems to be split by. The comma of scores[0,0] is none."""
    if len(header) > 1 or header[0].startswith('"'):
        return None
    found = re.search(r"[;\t]|,(?![0-9,]{1,200}\])", header[0])
    return found[0] if found else None


def _write_lines(lines: list[str], file: BinaryIO) -> None:
    file.write(("\n".join(lines) + "\n").encode(errors="backslashreplace"))


class _Writer:
    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._breaks_a_cell = re.compile(f'["\r\n{delimiter}]').search

    def rows(self, cells: Array, as_json: bool) -> list[str]:
        """Each row of one output's cells, as text."""
        if cells.dtype.kind in "biuf":
            return self._numbers(cells)
        items = cells.reshape(-1).tolist()
        if as_json:
            texts = [self._quoted_if_needed(json_line(item)) for item in items]
        elif set(map(type, items)) == {str}:
            texts = self._texts(items)
        else:
            texts = list(map(self._value, items))
        width = cells.shape[1]
        if width == 1:
            return texts
        return [self._delimiter.join(texts[start : start + width]) for start in range(0, len(texts), width)]

    def _numbers(self, cells: Array) -> list[str]:
        """orjson writes numbers many times as fast as Python does, so the rows are cut out of its JSON."""
        numbers = np.ascontiguousarray(fewest_digits(cells))
        text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        if numbers.dtype.kind == "b":
            text = text.title()
        elif "null" in text:
            spellings = map(repr, numbers[~np.isfinite(numbers)].tolist())
            text = re.sub("null", lambda _: next(spellings), text)
        return text[2:-2].replace("],[", "\n").replace(",", self._delimiter).split("\n")

    def kept(self, column: Kept, rows: slice) -> list[str]:
        """The cells of a text table go out as they came in, so that an id of 7 doesn't become "7"."""
        items = column.items[rows].tolist()
        if column.source_type is None:
            return [self._guarded(item) if isinstance(item, str) else self._value(item) for item in items]
        return list(map(self._value, items))

    def _value(self, value: Any) -> str:
        if value is None:
            return ""
        if isinstance(value, bytes):
            return "base64:" + base64.b64encode(value).decode()
        if isinstance(value, complex):
            return f"({value.real!r}{value.imag:+}j)"
        if isinstance(value, (int, float)):
            return repr(value)
        if isinstance(value, str):
            return self.text(value)
        return self._guarded(json_line(value) if isinstance(value, (list, dict)) else str(value))

    def _texts(self, texts: list[str]) -> list[str]:
        """Most text only needs quotes, or nothing, and a call for each cell would take most of the time."""
        delimiter = self._delimiter
        cells = [
            '"' + text.replace('"', '""') + '"'
            if delimiter in text or '"' in text or "\n" in text or "\r" in text
            else text
            for text in texts
        ]
        for place in compress(count(), map(_TELLING_START.match, texts)):
            cells[place] = self.text(texts[place])
        return cells

    def text(self, text: str) -> str:
        if _BARE_VALUE.fullmatch(text) and not _FORMULA.match(text):
            return _quoted(text)
        return self._guarded(text)

    def _guarded(self, text: str) -> str:
        return self._quoted_if_needed("'" + text if _FORMULA.match(text) else text)

    def _quoted_if_needed(self, text: str) -> str:
        # pandas skips a line that holds only spaces.
        is_needed = self._breaks_a_cell(text) or _WORKFLOW_COMMAND.match(text) or text.isspace()
        return _quoted(text) if is_needed else text


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def read(data: bytes, signature: Signature | None, delimiter: str = ",") -> Result:
    text = text_of(data)
    refuse_legacy(text, "the table of answers")
    rows = _rows(text, delimiter)
    header = next(rows)
    if other := _other_separator(header):
        raise unreadable(
            f"the table's columns are separated by {quote(other)}. Save it with commas as .csv, or tabs as .tsv."
        )
    names = list(map(_value_of, header))
    if not all(isinstance(name, str) for name in names):
        raise unreadable("the table's first row doesn't name every column. Give it a header, as `send -o` writes.")
    groups = list(table.groups_of([name.removesuffix(table.AS_JSON) for name in names]))

    def outputs_of(some_rows: list[list[str]]) -> list[Output]:
        return [_output(group, some_rows, names[group.start].endswith(table.AS_JSON), signature) for group in groups]

    # A string for each cell takes many times the memory of the file, so only some rows are split at a time.
    step = max(_CELLS_AT_ONCE // len(names), 1)
    parts = [outputs_of(some_rows) for some_rows in iter(lambda: list(islice(rows, step)), [])] or [outputs_of([])]
    return table.result_of([concatenated(pieces) for pieces in zip(*parts)], signature)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """Each row's cells, which keep their quotes. The header comes first, and says how many a row must have."""
    if not text.endswith("\n"):
        text += "\n"
    position, width = 0, 0
    while position < len(text):
        cells, end = _row_at(text, position, delimiter)
        width = width or len(cells or ())
        if cells == [""] and width > 1 and text[position:].isspace():  # an editor has left blank lines at the end
            return
        if cells is None or len(cells) != width:
            line = text.count("\n", 0, position) + 1
            fault = "a stray quote" if cells is None else f"{plural(len(cells), 'cell')}, and the header has {width:,}"
            raise unreadable(f"line {line} of the table has {fault}. Save the whole of it, unchanged.")
        yield cells
        position = end


def _row_at(text: str, position: int, delimiter: str) -> tuple[list[str] | None, int]:
    """The cells, or None if a quote is out of place, and where the next row starts."""
    line_end = text.index("\n", position)
    line = text[position:line_end]
    if '"' not in line:
        return line.removesuffix("\r").split(delimiter), line_end + 1
    cell = re.compile(rf'("[^"]*(?:""[^"]*)*"|[^"\r\n{delimiter}]*)({delimiter}|\r?\n)')
    cells = []
    while match := cell.match(text, position):
        cells.append(match[1])
        position = match.end()
        if match[2] != delimiter:
            return cells, position
    return None, position


def _output(group: table.Group, rows: list[list[str]], as_json: bool, signature: Signature | None) -> Output:
    start, stop = group.start, group.stop
    cells = list(chain.from_iterable(row[start:stop] for row in rows))
    items = [restored(parsed_exactly(_unquoted(cell))) for cell in cells] if as_json else _values_of(cells)
    return table.output_of_items(group.name, items, (len(rows), *group.row_shape), signature)


def _values_of(cells: list[str]) -> list[Any]:
    joined = ",".join(cells)
    if not joined.encode().translate(None, b"-+.,0123456789eE"):  # plain numbers, which JSON's parser reads at once
        with suppress(ValueError):
            numbers: list[Any] = parsed_exactly(f"[{joined}]")
            if len(numbers) == len(cells):
                return numbers
    return list(map(_value_of, cells))


def _value_of(cell: str) -> Any:
    bare = _BARE_VALUE.fullmatch(cell)
    if bare and bare.lastindex:
        _, convert = _BARE_KINDS[bare.lastindex - 1]
        return convert(cell)
    text = _unquoted(cell)
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell.startswith('"') else cell
