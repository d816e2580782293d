"""A table's cells as the values of an input: a column, a matrix or records."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from servedebug.core import dtypes, schemas
from servedebug.core.advice import option
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import TensorSpec
from servedebug.core.payload import Tabular
from servedebug.core.text import quote
from servedebug.core.values import EXACT_FLOAT
from servedebug.formats.json.literal import plain
from servedebug.formats.tables.delimited import Table
from servedebug.formats.tables.numbers import CellError
from servedebug.inputs.binding.casting import Binding

_PLAIN_NUMBERS = (
    f"Save numbers with a decimal point, and no separators, units or totals; {option('--columns')} leaves a column out."
)
_CELL_FAULTS = {
    "ambiguous-number": ("could have a decimal mark or a thousands separator", _PLAIN_NUMBERS),
    "text-for-numbers": ("isn't a plain number", _PLAIN_NUMBERS),
    "rounded-number": (
        "is an integer whose last digits may have been rounded away",
        "Write it in full. In a spreadsheet, format the column as text before the values go in.",
    ),
}


def column_values(binding: Binding, table: Tabular, index: int, spec: TensorSpec | None) -> Any:
    """A column's values as that input takes them; with no type to go by, numbers if all are numbers."""
    if not isinstance(table, Table):
        return table.numbers(index)
    dtype = spec.dtype if spec else None
    try:
        if dtype != "bytes":
            return table.numbers(index, dtypes.is_int(dtype))
    except CellError as error:
        table.refuse_if_legacy([error.cell])
        if spec and dtypes.is_known(dtype):
            _report_cell(binding, error, table.names[index], spec)
    texts = table.texts(index)
    table.refuse_if_legacy(texts)
    return np.asarray(texts, object)


def column_input(binding: Binding, table: Tabular, index: int, spec: TensorSpec | None) -> Any:
    """A column as the whole value of the input that it is named for."""
    takes_encoded = binding.keeps_encoded and spec is not None and spec.dtype == "bytes"
    if takes_encoded and isinstance(table, Table) and (texts := table.encoded(index)):
        return replace(texts, shape=(*texts.shape, 1)) if _takes_rows_of_one(spec) else texts
    return with_axis(column_values(binding, table, index, spec), spec)


def _takes_rows_of_one(spec: TensorSpec | None) -> bool:
    return bool(spec and spec.shape and len(spec.shape) == 2 and spec.shape[1] == 1)


def _report_cell(binding: Binding, error: CellError, column: str, spec: TensorSpec) -> None:
    binding.readable = False
    problem, help = _CELL_FAULTS[error.cause]
    message = f"line {error.line} has {quote(error.cell, 30)} in the column {quote(column)}, which {problem}"
    fault = Finding("wrong-value-type", Effect.BREAKS, message, help, cause=error.cause, tensor=spec.name)
    binding.cell_faults.setdefault(error.line, []).append(replace(fault, line=error.line, column=1))


def _stacked(columns: Sequence[Any]) -> Any:
    """Columns side by side: an array, unless one type for them all would change a value."""
    if all(isinstance(column, np.ndarray) and column.dtype.kind in "iuf" for column in columns):
        common = np.result_type(*{column.dtype for column in columns})
        integers = [column for column in columns if column.dtype.kind != "f" and column.size]
        if common.kind != "f" or all(each.min() > -EXACT_FLOAT and each.max() < EXACT_FLOAT for each in integers):
            return np.array(columns, common).T
    return [list(row) for row in zip(*map(plain, columns))]


def with_axis(values: Any, spec: TensorSpec | None) -> Any:
    """An input of [-1, 1] takes each cell as a row of one."""
    if not _takes_rows_of_one(spec) or _holds_lists(values):
        return values
    if isinstance(values, np.ndarray):
        return values[:, None]
    return [[value] for value in values]


def _holds_lists(values: Any) -> bool:
    return len(values) > 0 and isinstance(values[0], (list, tuple, np.ndarray))


def as_records(binding: Binding, table: Tabular, input_name: str) -> list[Any]:
    """For an input that takes a whole table: an object a row, or without a header a list. A gap is null."""
    assert binding.signature is not None
    declared = schemas.columns_of(binding.signature, input_name) or {}
    columns = []
    for index, name in enumerate(table.names):
        spec = TensorSpec(input_name, "bytes", None) if declared.get(name) == "bytes" else None
        values = plain(column_values(binding, table, index, spec))
        is_gap_text = isinstance(table, Table) and spec is None
        columns.append([None if value != value or (is_gap_text and value == "") else value for value in values])
    if table.header is None:
        return [list(row) for row in zip(*columns)]
    if isinstance(table, Table):
        table.refuse_if_legacy(table.header)
    return [dict(zip(table.header, row)) for row in zip(*columns)]


def as_matrix(binding: Binding, table: Tabular, spec: TensorSpec | None, places: Sequence[int] = ()) -> Any:
    """Some columns, or all, as the value of one input."""
    places = places or range(len(table.names))
    takes_floats = spec is not None and dtypes.is_float(spec.dtype) and len(places) > 1
    if takes_floats and isinstance(table, Table) and (matrix := table.matrix(places)) is not None:
        return matrix
    columns = [column_values(binding, table, index, spec) for index in places]
    if len(columns) == 1 and spec and (len(spec.shape or ()) == 1 or _holds_lists(columns[0])):
        return columns[0]
    return _stacked(columns)
