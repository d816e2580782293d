"""A table as a payload, with the columns that the user picked."""

import re
import sys
from collections.abc import Sequence
from typing import Any, TypeVar

from servedebug.core.advice import option
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.options import Options
from servedebug.core.payload import Data, Payload
from servedebug.core.text import listing, quote, suggest
from servedebug.formats.files import text_of, without_fence
from servedebug.formats.tables.delimited import Table, TableHints, read_large_table, read_table
from servedebug.formats.tables.frames import Columns, TypedTable, read_parquet

AnyTable = TypeVar("AnyTable", Table, TypedTable)
_SPREADSHEET_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SPAN = re.compile(r"(?P<first>[0-9]{1,12})(?:(?P<dash>-)(?P<last>[0-9]{1,12})?)?")
_POSITION = re.compile(r"[0-9]{1,9}")


def read_csv(data: bytes, label: str, options: Options, tabs: bool = False) -> Payload:
    if data.startswith(_SPREADSHEET_MARKS):
        raise unreadable(f"{label} is a spreadsheet, not text. Save it as CSV.")
    if options.quotes not in (None, "csv", "text"):
        raise UsageError(f"{option('--quotes')} takes csv or text, and not {quote(options.quotes)}.")
    wanted = _wanted(options)
    reading = TableHints(
        header=False if options.no_header else None,
        quotes=options.quotes,
        lines=_spans(options.lines) if options.lines else None,
        names=wanted,
    )
    table = _table(data, label, reading, options.charset, tabs)
    table.refuse_if_legacy(wanted)
    return Payload(label, "csv", data=_data(_picked(table, wanted, label), options), start=None, whole_table=table)


def _table(data: bytes, label: str, reading: TableHints, charset: str | None, tabs: bool) -> Table:
    tabbed = reading._replace(delimiter="\t")
    if charset is None and (table := read_large_table(data, label, tabbed if tabs and b"\t" in data else reading)):
        return table
    text = text_of(data, charset)
    return read_table(without_fence(text), label, tabbed if tabs and "\t" in text else reading)


def _spans(text: str) -> list[range]:
    """Lines as in 2-5,8,10-."""
    spans = []
    for part in text.split(","):
        span = _SPAN.fullmatch(part.strip())
        if span is None:
            raise UsageError(f"{option('--lines')} doesn't take {quote(text)}. Write a file's lines as 2-5,8,10-.")
        last = span["last"] or (sys.maxsize - 1 if span["dash"] else span["first"])
        spans.append(range(int(span["first"]), int(last) + 1))
    return spans


def read_parquet_file(data: bytes, label: str, options: Options) -> Payload:
    columns, source = read_parquet(data, label)
    return from_columns(columns, label, "parquet", options, source)


def from_columns(columns: Columns, label: str, form: str, options: Options, source: Any = None) -> Payload:
    frame = TypedTable.of(columns, source)
    data = _data(_picked(frame, _wanted(options), label), options)
    return Payload(label, form, data=data, start=None, whole_table=frame)


def _data(table: Table | TypedTable, options: Options) -> Data:
    return Data({}, table, set_later=frozenset(options.set or ()))


def _wanted(options: Options) -> list[str]:
    if isinstance(options.columns, str):
        return [name.strip() for name in options.columns.split(",")]
    return [str(name) for name in options.columns or ()]


def _picked(table: AnyTable, wanted: list[str], label: str) -> AnyTable:
    if not wanted:
        return table
    if len(set(wanted)) < len(wanted):
        raise UsageError(f"{option('--columns')} has {listing(wanted)}, with one of them twice. Name each once.")
    names = table.names
    if table.header is None and len(wanted) == len(names) and not any(map(_POSITION.fullmatch, wanted)):
        return table.picked(range(len(names)), wanted)  # they name the columns of a table that has no header
    places = [_place_of(name, names, label) for name in wanted]
    if len(set(places)) < len(places):
        raise UsageError(
            f"{option('--columns')} has {listing(wanted)}, and two of them are the same column. Name each once."
        )
    return table.picked(places, table.header and [names[place] for place in places])


def _place_of(wanted: str, names: Sequence[str], label: str) -> int:
    if wanted in names:
        return names.index(wanted)
    if _POSITION.fullmatch(wanted) and int(wanted) < len(names):
        return int(wanted)
    help = f"Its positions are 0 to {len(names) - 1}."
    if not _POSITION.fullmatch(wanted) and names[0] != "0":
        _, help = suggest(wanted, names, "column")
    raise UsageError(f"{label} has no column {quote(wanted)}. {help}")
