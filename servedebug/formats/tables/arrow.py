"""Split a large table with pyarrow, where that is installed. No cell becomes a Python object."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from servedebug.core.encoded_texts import EncodedTexts, TextRun
from servedebug.core.values import Array
from servedebug.formats.tables.numbers import plain_type
from servedebug.formats.tables.rows import NUMBER_CHARACTERS, is_plainly_quoted

_WINDOW = 1 << 21
_WINDOW_PER_COLUMN = 1 << 15  # each column of each window costs a few calls


class ColumnType(NamedTuple):
    kind: type  # `object` for text
    has_gaps: bool = False  # an empty cell is NaN

    @classmethod
    def of(cls, sample: Sequence[str]) -> "ColumnType":
        filled = list(filter(None, sample))
        if 0 < len(filled) < len(sample) and plain_type(filled) is not object:
            return cls(np.float64, has_gaps=True)
        return cls(plain_type(sample))


class Column(NamedTuple):
    texts: EncodedTexts
    numbers: Array | None


def can_split() -> bool:
    with suppress(ImportError):
        import pyarrow.csv

        return hasattr(pyarrow.RecordBatchReader, "cast")  # new in pyarrow 16
    return False


def split_columns(data: bytes, start: int, delimiter: str, types: Sequence[ColumnType]) -> list[Column] | None:
    """The columns of a table in UTF-8 that has a row on each line. None if any line needs a decision."""
    import pyarrow

    size = max(_WINDOW, _WINDOW_PER_COLUMN * len(types))
    try:
        parts = [_split(window, delimiter, types) for window in _windows(data, start, size)]
    except (ValueError, pyarrow.ArrowException):
        return None
    columns = []
    for (kind, _), pieces in zip(types, zip(*parts)):
        runs, numbers = zip(*pieces)
        texts = EncodedTexts(runs, (sum(run.offsets.size - 1 for run in runs),))
        columns.append(Column(texts, None if kind is object else np.concatenate(numbers)))
    return columns


def _windows(data: bytes, start: int, size: int) -> Iterator[memoryview]:
    """Whole lines, few enough for each pass over them to find them in the processor's cache."""
    while start < len(data):
        end = data.find(b"\n", start + size) + 1 or len(data)
        yield memoryview(data)[start:end]
        start = end


def _split(window: memoryview, delimiter: str, types: Sequence[ColumnType]) -> list[tuple[TextRun, Array | None]]:
    """Raises ValueError where pyarrow might read these lines otherwise than the csv module does."""
    import pyarrow.csv

    if bytes(window[:3]) == codecs.BOM_UTF8 or not is_plainly_quoted(window, delimiter):
        raise ValueError("pyarrow would drop a character")
    names = list(map(str, range(len(types))))
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(window),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(window), column_names=names),
        pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
    ).combine_chunks()
    return [_read(column.chunk(0), column_type) for column, column_type in zip(table.columns, types)]


def _read(strings: Any, column_type: ColumnType) -> tuple[TextRun, Array | None]:
    import pyarrow

    run, kind = _text_run(strings), column_type.kind
    if not _is_plain(run, kind):
        raise ValueError("a cell has several lines, or is no plain number")
    if kind is object:
        return run, None
    if not column_type.has_gaps:
        return run, _cast(strings, kind)
    is_filled = np.diff(run.offsets) > 0
    validity = pyarrow.py_buffer(np.packbits(is_filled, bitorder="little"))
    strings = pyarrow.Array.from_buffers(strings.type, len(strings), [validity, *strings.buffers()[1:]])
    return run, np.where(is_filled, _cast(strings, kind), np.nan)


def _cast(strings: Any, kind: type) -> Array:
    """A reader casts without pyarrow.compute, which is slow to import."""
    import pyarrow

    reader = pyarrow.Table.from_arrays([strings], ["cells"]).to_reader()
    numbers = reader.cast(pyarrow.schema({"cells": pyarrow.from_numpy_dtype(kind)})).read_next_batch().column(0)
    return np.frombuffer(numbers.buffers()[1], kind, len(numbers))


def _text_run(strings: Any) -> TextRun:
    _, offset_buffer, character_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(strings) + 1)
    return TextRun(np.frombuffer(character_buffer, np.uint8, offsets[-1]), offsets)


def _is_plain(run: TextRun, kind: type) -> bool:
    """pyarrow takes line ends in quotes, and numbers such as 0x10. The usual column is cleared at a glance."""
    characters = run.characters
    if kind is object:
        return characters.min(initial=255) > ord("\r") or not any(map(characters.tobytes().__contains__, b"\0\r\n"))
    return characters.max(initial=0) <= ord("9") or not characters.tobytes().translate(None, NUMBER_CHARACTERS)
