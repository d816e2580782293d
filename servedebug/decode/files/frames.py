"""Answers as tables whose columns have types: a Parquet file, or a DataFrame."""

from collections.abc import Iterator
from importlib.util import find_spec
from math import prod
from typing import Any, BinaryIO

import numpy as np

from servedebug.core.binary import as_bytes
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.model import Signature
from servedebug.core.output import Kept, Output
from servedebug.core.result import Result
from servedebug.core.values import Array, object_array
from servedebug.decode.files import documents, table
from servedebug.formats.json.strict import json_line, parsed_exactly, restored
from servedebug.servers.outputs import text_or_bytes

_MOST_COLUMNS = 4096  # an output with more values a row, such as a picture, gets one column of lists
_LAYOUT = b"servedebug"  # the key of the outputs' names, types and shapes in the file's metadata
# Parquet has no complex numbers, and older readers have no float16, which float32 holds exactly.
_STORED_AS = {"float16": "float32", "complex64": "str", "complex128": "str"}


def require_pyarrow() -> None:
    if find_spec("pyarrow") is None:
        raise UsageError("Parquet needs pyarrow. Install it with `pip install pyarrow`, or use a .csv or .npz file.")


def _is_wide(row_shape: Any) -> bool:
    return bool(prod(row_shape) > _MOST_COLUMNS)


def data_frame(result: Result) -> Any:
    if find_spec("pandas") is None:
        raise UsageError("to_pandas() needs pandas. Install it with `pip install pandas`.")
    import pandas

    whole = table.as_table(result)
    columns = {column.name: _series(column) for column in whole.kept}
    for output in whole.outputs:
        cells = table.cells_of(output)
        if _is_wide(output.shape[1:]):
            columns[output.name] = object_array(list(cells))
        else:
            columns.update(zip(table.headings(output), cells.T))
    return pandas.DataFrame(columns)


def _series(column: Kept) -> Any:
    import pandas

    if _is_arrow_type(column.source_type):
        return _kept_array(column).to_pandas(integer_object_nulls=True)
    return pandas.Series(column.items.tolist(), dtype=column.source_type)


def _is_arrow_type(source_type: Any) -> bool:
    return type(source_type).__module__.startswith("pyarrow")


def _kept_array(column: Kept) -> Any:
    import pyarrow

    if column.source_type is None or _is_arrow_type(column.source_type):
        return pyarrow.array(column.items.tolist(), column.source_type)
    return pyarrow.array(_series(column))


def write_parquet(result: Result, file: BinaryIO) -> None:
    import pyarrow
    import pyarrow.parquet

    whole = table.as_table(result)
    try:
        columns = [(column.name, _kept_array(column)) for column in whole.kept]
        for output in whole.outputs:
            columns += _arrow_columns(output)
    except (pyarrow.ArrowException, UnicodeError) as error:
        raise UsageError(f"Parquet can't hold a column ({str(error)[:80]}). Write .csv or .json.") from None
    scalars = {output.name for output in result.outputs if not output.shape}
    layout = [
        {"name": each.name, "dtype": each.dtype, "shape": () if each.name in scalars else each.shape}
        for each in whole.outputs
    ]
    names, arrays = [name for name, _ in columns], [array for _, array in columns]
    pyarrow.parquet.write_table(pyarrow.table(arrays, names, metadata={_LAYOUT: json_line(layout)}), file)


def _arrow_columns(output: Output) -> Iterator[tuple[str, Any]]:
    import pyarrow

    cells, arrow_type = _storable(output)
    if _is_wide(output.shape[1:]):
        values = pyarrow.array(cells.reshape(-1), arrow_type)
        yield output.name, pyarrow.FixedSizeListArray.from_arrays(values, cells.shape[1])
        return
    for heading, column in zip(table.headings(output), np.ascontiguousarray(cells.T)):
        yield heading, pyarrow.array(column, arrow_type)


def _storable(output: Output) -> tuple[Array, Any]:
    """An output's cells as Parquet can hold them, and their type where NumPy's doesn't tell it."""
    import pyarrow

    cells = table.cells_of(output)
    if cells.dtype != object:
        return cells.astype(_STORED_AS.get(output.dtype, cells.dtype), copy=False), None
    items = cells.reshape(-1).tolist()
    if output.dtype == "object":
        return object_array(list(map(json_line, items))).reshape(cells.shape), pyarrow.string()
    if all(isinstance(item, str) for item in items):
        return cells, pyarrow.string()
    return object_array(list(map(as_bytes, items))).reshape(cells.shape), pyarrow.binary()


def read_parquet(data: bytes, signature: Signature | None) -> Result:
    require_pyarrow()
    import pyarrow
    import pyarrow.parquet

    from servedebug.formats.tables.frames import read_within_limits

    try:
        schema = pyarrow.parquet.read_schema(pyarrow.BufferReader(data))
        metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(data))
        whole = read_within_limits(data, "the response") if metadata.num_rows else schema.empty_table()
        layout = (schema.metadata or {}).get(_LAYOUT)
        if layout is None:
            return _by_headings(whole, signature)
        return _by_layout(whole, parsed_exactly(layout), schema)
    except (pyarrow.ArrowException, OSError) as error:
        raise unreadable(f"the response isn't a whole Parquet file ({str(error)[:80]}). Save it again.") from None


def _by_layout(whole: Any, layout: list[dict[str, Any]], schema: Any) -> Result:
    widths = [1 if _is_wide(entry["shape"][1:]) else prod(entry["shape"][1:]) for entry in layout]
    start = whole.num_columns - sum(widths)
    if start < 0:
        raise ValueError("it lacks some of the columns that it lists")
    fields = [schema.field(place) for place in range(start)]
    result = Result(kept=[Kept(each.name, object_array(whole[each.name].to_pylist()), each.type) for each in fields])
    for entry, width in zip(layout, widths):
        cells = np.stack([_values(column) for column in whole.columns[start : start + width]], axis=1)
        shape = (whole.num_rows, *entry["shape"][1:]) if entry["shape"] else ()
        dtype = str(entry["dtype"])
        result.outputs.append(Output(str(entry["name"]), dtype, _as_declared(cells.reshape(-1), dtype).reshape(shape)))
        start += width
    return result


def _values(column: Any) -> Array:
    from pyarrow import types

    values = column.combine_chunks()
    if types.is_fixed_size_list(values.type):
        values = values.flatten()
    if types.is_dictionary(values.type):
        values = values.dictionary_decode()
    array: Array = values.to_numpy(zero_copy_only=False)
    return array


def _as_declared(values: Array, dtype: str) -> Array:
    if dtype == "object":
        return object_array([restored(parsed_exactly(item)) for item in values])
    if dtype == "bytes":
        return object_array(list(map(text_or_bytes, values)))
    if dtype.startswith("complex"):
        return np.array(list(map(complex, values)), dtype)
    return values.astype("float32" if dtype == "bfloat16" else dtype, copy=False)


def _by_headings(whole: Any, signature: Signature | None) -> Result:
    """A file that another program wrote, or wrote again."""
    whole = whole.select([name for name in whole.column_names if not name.startswith("__index_level_")])
    columns = []
    for group in table.groups_of(whole.column_names):
        parts = [column.to_pylist() for column in whole.columns[group.start : group.stop]]
        if group.row_shape:
            items = [item for row in zip(*parts) for item in row]
            columns.append(table.output_of_items(group.name, items, (whole.num_rows, *group.row_shape), signature))
        else:
            columns.append(documents.column_of(group.name, parts[0], signature))
    return table.result_of(columns, signature)
