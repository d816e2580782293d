"""Give a finding about one value the row and column that the value has in the user's table."""

from dataclasses import replace
from math import prod

from servedebug.core.findings import Cell, Finding
from servedebug.core.payload import Payload, Tabular
from servedebug.core.request import Request


def in_its_cell(finding: Finding, payload: Payload, request: Request | None) -> Finding:
    data = payload.data
    if finding.element is None or data is None or data.table is None or request is None:
        return finding
    tensor = next((tensor for tensor in request.tensors if tensor.key == finding.tensor), None)
    if tensor is None or not tensor.shape or tensor.name in data.columns or tensor.name in data.set_later:
        return finding
    if request.signature and tensor.name in request.signature.ragged_by_input():
        return finding  # a list column is sent flat, so a value's place doesn't give its row
    width = prod(tensor.shape[1:])
    row, place = divmod(finding.element, width or 1)
    other_inputs = {other.label for other in request.tensors if other is not tensor}
    cell = Cell(row, _column(data.table, tensor.label, width, place, other_inputs))

    from servedebug.formats.tables.delimited import Table

    lines = data.table.cells.lines if isinstance(data.table, Table) else ()
    return replace(finding, cell=cell, line=lines[row] if row < len(lines) else None)


def _column(table: Tabular, input_name: str, width: int, place: int, other_inputs: set[str]) -> str | None:
    """The input's own column, or else the one at that place among those that fill it."""
    if input_name in table.names:
        return input_name
    names = [name for name in table.names if name not in other_inputs]
    if len(names) == 1:
        return names[0]
    return names[place] if len(names) == width else None
