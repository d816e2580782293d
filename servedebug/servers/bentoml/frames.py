"""A DataFrame parameter, which BentoML builds with pandas.DataFrame(value, columns=declared)."""

from collections import Counter
from typing import Any

from servedebug.core.findings import Effect
from servedebug.core.repairs import Move, Path, Put
from servedebug.core.schemas import Schema, names_in
from servedebug.core.text import bare, listing, plural, quote
from servedebug.diagnosis.spelling import meant_names
from servedebug.formats.json.nested import kind_of
from servedebug.servers.bentoml.faults import Faults, Mend, name_at

_RECORDS = 'Send records, [{"column": value, ...}, ...], as df.to_dict("records") gives.'
_MOST_COLUMNS = 200  # that are reported on


def check(faults: Faults, value: Any, schema: Schema, path: Path) -> None:
    declared = names_in(schema, "columns")
    if value is None:
        message = f"{name_at(path)} is null, which BentoML turns into an empty DataFrame unless it is optional"
        faults.add("wrong-value-type", Effect.RISKY, message, _RECORDS, path, cause="null")
    elif _is_split(value, declared):
        _report_split(faults, value, path)
    elif isinstance(value, dict):
        _check_columns(faults, value, declared, path)
    elif not isinstance(value, list):
        message = f"{name_at(path)} is a DataFrame, and pandas can't make one of {kind_of(value)}"
        faults.add("wrong-value-type", Effect.BREAKS, message, _RECORDS, path, cause="not-a-table")
    elif all(isinstance(row, dict) for row in value):
        _check_records(faults, value, declared, path)
    else:
        _check_rows(faults, value, declared, path)


def _is_split(value: Any, declared: list[str]) -> bool:
    """pandas' `split` form, which the constructor doesn't know."""
    if not isinstance(value, dict) or value.keys() - {"index"} != {"columns", "data"} or "columns" in declared:
        return False
    rows = value["data"]
    return isinstance(value["columns"], list) and isinstance(rows, list) and all(type(row) is list for row in rows)


def _report_split(faults: Faults, value: dict[str, Any], path: Path) -> None:
    columns, rows = list(map(str, value["columns"])), value["data"]
    mend = None
    if all(len(row) == len(set(columns)) == len(columns) for row in rows):
        records = [dict(zip(columns, row)) for row in rows]
        mend = Mend(f"rewrote {name_at(path)} as records", Put(path, records), safe="index" not in value)
    message = (
        f"{name_at(path)} is in pandas' \"split\" form, which BentoML doesn't read: the service gets none of its rows"
    )
    faults.add("wrong-envelope", Effect.BREAKS, message, _RECORDS, path, cause="split-frame", mend=mend)


def _check_columns(faults: Faults, columns: dict[str, Any], declared: list[str], path: Path) -> None:
    """An object of columns. pandas looks only at those that are declared."""
    name = name_at(path)
    read = [cells for column, cells in columns.items() if not declared or column in declared]
    lengths = {len(cells) for cells in read if isinstance(cells, (list, dict))}
    if read and not lengths:
        # With a declared column absent, pandas may make an empty frame instead of refusing.
        effect = Effect.REFUSED if len(read) >= len(declared) else Effect.BREAKS
        mend = Mend(f"put {name} in a list, as one row", Put(path, [columns]), safe=True)
        message = f"{name} is one row on its own, which pandas can't make a DataFrame of"
        faults.add("wrong-shape", effect, message, "Put it in a list.", path, cause="missing-batch-dim", mend=mend)
    elif len(lengths) > 1:
        effect = Effect.BREAKS if any(isinstance(cells, dict) for cells in read) else Effect.REFUSED
        message = f"the columns of {name} differ in length: they have from {min(lengths)} to {max(lengths)} values"
        faults.add("ragged-rows", effect, message, "Give each column one value for each row.", path)
    elif len({type(cells) for cells in read} & {list, dict}) > 1:
        faults.unchecked(f"{name} mixes lists and objects as columns, which pandas may refuse", path)
    elif not all(isinstance(cells, (list, dict)) for cells in read):
        message = f"{name} has a single value for a column, which BentoML repeats in every row"
        faults.add("converted", Effect.ALTERED, message, "Give each column a list.", path, cause="repeated")
    _check_names(faults, [(path, columns)], declared, path)


def _check_records(faults: Faults, records: list[dict[str, Any]], declared: list[str], path: Path) -> None:
    _check_names(faults, [((*path, index), record) for index, record in enumerate(records)], declared, path)


def _check_names(faults: Faults, holders: list[tuple[Path, dict[str, Any]]], declared: list[str], path: Path) -> None:
    """Each holder is an object keyed by column: a record, or the whole table."""
    if not holders:
        return
    sent = Counter(column for _, holder in holders for column in holder)
    wanted = dict.fromkeys(declared or sent)
    spare = [column for column in sent if column not in wanted][:_MOST_COLUMNS]
    short = [column for column in wanted if sent[column] < len(holders)][:_MOST_COLUMNS]
    slips = {column: written for written, column in meant_names(spare, short).items()}
    for column in short:
        lacking = [(place, holder) for place, holder in holders if column not in holder]
        slip = slips.get(column)
        if slip:
            spare.remove(slip)
        _report_null_column(faults, column, slip, lacking, path)
    for column in spare:
        place = next(place for place, holder in holders if column in holder)
        message = f"BentoML drops the column {quote(column)} of {name_at(path)}"
        help = f"Remove it. The columns are {listing(declared, 30)}."
        faults.add("ignored-key", Effect.ALTERED, message, help, (*place, column), at_key=True, count=sent[column])


def _report_null_column(
    faults: Faults, column: str, slip: str | None, lacking: list[tuple[Path, dict[str, Any]]], path: Path
) -> None:
    message = f"{name_at(path)} lacks the column {quote(column)}, which BentoML fills with null"
    help = f"Did you mean it by {quote(slip)}? Rename that." if slip else "Add it to every row."
    for place, holder in lacking:
        mend = None
        if slip and slip in holder:
            move = Move((*place, slip), (*place, column))
            mend = Mend(f"renamed the column {quote(slip)} to {quote(column)}", move, safe=bare(slip) == bare(column))
        faults.add(
            "missing-input", Effect.ALTERED, message, help, place, cause="null-column", expected=column, mend=mend
        )


def _check_rows(faults: Faults, rows: list[Any], declared: list[str], path: Path) -> None:
    """A list without names: rows of cells, or the cells of a single column."""
    name = name_at(path)
    kinds = {type(row) if isinstance(row, (list, dict)) else None for row in rows}
    if len(kinds) > 1:
        message = f"the rows of {name} aren't all of one kind, which pandas refuses or misreads"
        faults.add("ragged-rows", Effect.BREAKS, message, _RECORDS, path, cause="mixed-rows")
        return
    widths = {len(row) if isinstance(row, list) else 1 for row in rows}
    if declared and max(widths) != len(declared):
        message = f"{name} has {plural(max(widths), 'value')} a row, and takes the columns {listing(declared)}"
        faults.add("wrong-shape", Effect.REFUSED, message, _RECORDS, path, cause="column-count")
    elif len(widths) > 1:
        message = f"the rows of {name} differ in length, and BentoML fills the short ones with null"
        faults.add("ragged-rows", Effect.ALTERED, message, _RECORDS, path)
    elif len(declared) != 1:
        labels = f"{listing(declared)}, in that order" if declared else "0, 1 and so on"
        message = f"the rows of {name} have no names, so BentoML calls the columns {labels}"
        faults.add("converted", Effect.ALTERED, message, _RECORDS, path, cause="columns-by-position")
