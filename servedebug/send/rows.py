"""The rows of a table that is sent: what to call one, and the columns that are kept beside the answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from servedebug.check.encode import signature_for
from servedebug.check.pipeline import Pipeline
from servedebug.core import schemas
from servedebug.core.advice import option
from servedebug.core.binary import fewest_digits
from servedebug.core.errors import UsageError
from servedebug.core.model import Signature
from servedebug.core.output import Kept
from servedebug.core.payload import Payload
from servedebug.core.result import Result
from servedebug.core.text import quote, suggest
from servedebug.core.values import Array, object_array
from servedebug.formats.json.literal import plain
from servedebug.formats.tables.delimited import Table
from servedebug.formats.tables.frames import TypedTable

INPUT_ROW = "input_row"  # the column that numbers the rows of an answer which has gaps


def answered_rows(partial: Result) -> Array:
    """Which of a request's rows a partial answer is to."""
    if partial.kept and partial.kept[0].name == INPUT_ROW:
        return partial.kept[0].items
    return np.arange(len(partial.outputs[0].data) if partial.outputs else 0)


def row_name(payload: Payload, row: int) -> str:
    """Rows count from 0, as in NumPy and pandas. A text table's row has a line too."""
    table = payload.data.table if payload.data else None
    if isinstance(table, Table) and row < len(table.cells.lines):
        return f"row {row} (line {table.cells.lines[row]} of {payload.label})"
    return f"row {row}"


def set_aside(payload: Payload, keep: str | Sequence[str], pipeline: Pipeline) -> tuple[Payload, list[Kept]]:
    """The columns to keep, and the payload without those of them that no input is named after."""
    names = [name.strip() for name in keep.split(",")] if isinstance(keep, str) else [str(name) for name in keep]
    whole, data = payload.whole_table, payload.data
    if not isinstance(whole, (Table, TypedTable)) or data is None or not isinstance(data.table, (Table, TypedTable)):
        raise UsageError(f"{option('--keep')} copies a table's columns, and {payload.label} isn't one. Leave it out.")
    # --columns may have given names to the columns of a table that has no header.
    source = data.table if whole.header is None and set(names) <= set(data.table.names) else whole
    kept = [_column(source, name, payload.label) for name in dict.fromkeys(names)]
    if data.table.is_picked and source is whole:  # the user has said which columns are sent
        return payload, kept
    return _without(payload, data.table, names, pipeline), kept


def _without(payload: Payload, table: Table | TypedTable, names: list[str], pipeline: Pipeline) -> Payload:
    assert payload.data is not None
    taken = _names_taken(signature_for(pipeline.resolver.resolve(payload), payload.data))
    places = [place for place, name in enumerate(table.names) if name not in names or name in taken]
    if not places:
        raise UsageError(
            f"{option('--keep')} names every column, and none is an input's name, so nothing would be sent. "
            f"Name the columns to send with {option('--columns')}."
        )
    rest = table.picked(places, table.header and [table.names[place] for place in places])
    # Setting columns aside says nothing about the others, so a label among them is still left out, or reported.
    if isinstance(rest, Table):
        rest = replace(rest, is_picked=table.is_picked)
    else:
        rest = rest._replace(is_picked=table.is_picked)
    return replace(payload, data=payload.data._replace(table=rest))


def _names_taken(signature: Signature | None) -> set[str]:
    """The inputs, and the list columns, features and table columns inside them."""
    if signature is None:
        return set()
    names = {column.name for column in signature.ragged_columns()}
    for spec in signature.inputs:
        names |= {spec.name, *(feature.name for feature in spec.features or ())}
        names |= set(schemas.columns_of(signature, spec.name) or ())
    return names


def _column(table: Table | TypedTable, name: str, label: str) -> Kept:
    if name not in table.names:
        _, help = suggest(name, table.names, "column")
        raise UsageError(f"{label} has no column {quote(name)} to keep. {help}")
    place = table.names.index(name)
    if isinstance(table, Table):
        table.refuse_if_legacy(table.texts(place))
        return Kept(name, object_array(list(table.texts(place))))
    # A frame's columns were converted for sending. Its source has each value and type as it was.
    if hasattr(table.source, "column_names"):
        column = table.source.column(name)
        return _with_short_floats(Kept(name, object_array(column.to_pylist()), column.type))
    if hasattr(table.source, "iloc"):
        series = table.source.iloc[:, place]
        items = [None if is_missing else item for item, is_missing in zip(series.tolist(), series.isna())]
        return _with_short_floats(Kept(name, object_array(items), series.dtype))
    return Kept(name, object_array(plain(table.columns[place])))


def _with_short_floats(column: Kept) -> Kept:
    """As a Python number, the float32 0.1 is 0.10000000149011612."""
    if str(column.source_type).lower() not in ("float", "float32"):
        return column
    is_present = np.not_equal(column.items, np.array(None))
    column.items[is_present] = fewest_digits(column.items[is_present].astype(np.float32)).tolist()
    return column
