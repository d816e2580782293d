"""Tables whose columns have types: Parquet files, pyarrow's tables and data frames. A missing value stays missing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from servedebug.core import limits
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.findings import Finding
from servedebug.core.text import quote
from servedebug.core.values import object_array

Columns = dict[str, Any]  # of arrays, or of lists where an array would change a value
_BYTES_A_VALUE = 64  # what one costs on its way into a request
_BATCH_ROWS = 4096
_PANDAS_INDEX = "__index_level_"


class TypedTable(NamedTuple):
    columns: list[Any]
    header: list[str] | None
    is_picked: bool = False
    source: Any = None  # the data frame or pyarrow table, whose columns have their own types

    @classmethod
    def of(cls, columns: Columns, source: Any = None) -> "TypedTable":
        frame = cls(list(columns.values()), None, source=source)
        if not columns or not len(frame.columns[0]):
            raise UsageError("the table has no rows, so there is no request to check.", "no-request")
        return frame if list(columns) == frame.names else frame._replace(header=list(columns))

    @property
    def names(self) -> list[str]:
        return self.header or [str(number) for number in range(len(self.columns))]

    @property
    def header_is_certain(self) -> bool:
        return True

    @property
    def findings(self) -> list[Finding]:
        return []

    def numbers(self, column: int) -> Any:
        return self.columns[column]

    def picked(self, columns: Sequence[int], header: list[str] | None) -> "TypedTable":
        return TypedTable([self.columns[column] for column in columns], header, is_picked=True)


def is_frame(value: Any) -> bool:
    if isinstance(value, type):
        return False
    return hasattr(value, "columns") and (hasattr(value, "column_names") or hasattr(value, "to_numpy"))


def frame_columns(frame: Any) -> Columns:
    if hasattr(frame, "column_names"):
        return _arrow_columns(frame)
    _refuse_repeats(frame.columns)
    return {str(name): _series_values(frame[name]) for name in frame.columns}


def _refuse_repeats(names: Iterable[Any]) -> None:
    for name, count in Counter(map(str, names)).items():
        if count > 1:
            raise UsageError(f"the table has two columns named {quote(name)}. Rename or remove one.")


def _series_values(series: Any) -> Any:
    """With a gap, to_numpy() would turn integers into floats, which rounds long ids, and a gap in text into NaN."""
    if not hasattr(series, "isna") or series.dtype.kind == "f" or not series.isna().any():
        return _times_as_objects(series.to_numpy())
    return [None if missing else value for value, missing in zip(series.astype(object), series.isna())]


def _times_as_objects(values: Any) -> Any:
    """Beside other columns, NumPy would turn times in nanoseconds into bare integers."""
    if values.dtype.kind not in "mM":
        return values
    return values.astype(f"{values.dtype.kind}8[us]").astype(object)


def _arrow_columns(table: Any) -> Columns:
    _refuse_repeats(table.column_names)
    names = [name for name in table.column_names if not name.startswith(_PANDAS_INDEX)]
    return {name: _arrow_values(table.column(name)) for name in names}


def _arrow_values(column: Any) -> Any:
    from pyarrow import types

    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if types.is_decimal(column.type):  # as the same number in a text table would be read
        return [_from_decimal(value) for value in column.to_pylist()]
    is_whole = types.is_integer(column.type) or types.is_boolean(column.type)
    if types.is_floating(column.type) or types.is_temporal(column.type) or (is_whole and not column.null_count):
        return _times_as_objects(column.to_numpy(zero_copy_only=False))
    return object_array(column.to_pylist())


def _from_decimal(value: Any) -> int | float | None:
    if value is None:
        return None
    return int(value) if value == int(value) else float(value)


def read_parquet(data: bytes, label: str) -> tuple[Columns, Any]:
    """The columns, and the pyarrow table that they came from."""
    try:
        import pyarrow
    except ImportError:
        raise UsageError(
            'reading Parquet needs pyarrow. Install it with `pip install ".[parquet]"` in a checkout, '
            "or `pip install pyarrow`."
        ) from None
    try:
        table = read_within_limits(data, label)
        return _arrow_columns(table), table
    except (pyarrow.ArrowException, OSError, ValueError, LookupError, OverflowError) as error:
        raise unreadable(f"{label} isn't a whole Parquet file ({str(error)[:80]}). Save it again.") from None


def read_within_limits(data: bytes, label: str) -> Any:
    """A run of one value takes a few bytes however long it is, so the file's size says nothing of the table's."""
    import pyarrow
    import pyarrow.parquet

    def enforce(values: int, size: int) -> None:
        limits.ELEMENTS.enforce(values, label)
        beyond_the_file = (values - len(data)) * _BYTES_A_VALUE + size
        limits.DECOMPRESSED.enforce(beyond_the_file, f"what {label} expands to")

    metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(data))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    values = max(sum(chunk.num_values for chunk in chunks), metadata.num_rows)
    size = sum(chunk.total_uncompressed_size for chunk in chunks)
    size += sum(metadata.schema.column(index).length * metadata.num_rows for index in range(metadata.num_columns))
    enforce(values, size)

    # Repeated texts stay in their dictionary until we know that there is room to write them out.
    repeated = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data), read_dictionary=sorted(repeated))
    batches, size = [], 0
    for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
        size += sum(map(_size_written_out, batch.columns))
        enforce(values, size)
        batches.append(batch)
    if not batches:
        raise UsageError(f"{label} has no rows, so there is no request to check.", "no-request")
    return pyarrow.Table.from_batches(batches)


def _size_written_out(array: Any) -> int:
    from pyarrow import compute, types

    if types.is_struct(array.type):
        return sum(map(_size_written_out, array.flatten()))
    if types.is_nested(array.type):
        return _size_written_out(array.values)
    if types.is_dictionary(array.type) and not types.is_primitive(array.type.value_type):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return int(array.nbytes)
