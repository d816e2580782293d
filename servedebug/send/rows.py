"""The rows of a table that is sent: what to call one, and the columns that are kept beside the answers."""

from servedebug.core.payload import Payload
from servedebug.formats.tables.delimited import Table


def row_name(payload: Payload, row: int) -> str:
    """Rows count from 0, as in NumPy and pandas. A text table's row has a line too."""
    table = payload.data.table if payload.data else None
    if isinstance(table, Table) and row < len(table.cells.lines):
        return f"row {row} (line {table.cells.lines[row]} of {payload.label})"
    return f"row {row}"
