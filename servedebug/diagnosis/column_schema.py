"""Check values against a data set's schema: list lengths and id ranges."""

from servedebug.core.findings import Effect
from servedebug.core.request import Request, Tensor
from servedebug.core.text import listing, plural, quote
from servedebug.core.values import Array, first_of
from servedebug.diagnosis.ragged_columns import pairs, row_lengths
from servedebug.formats.proto.merlin_schema import Column


def check(request: Request, schema: dict[str, Column]) -> None:
    lengths = {pair.name: row_lengths(pair) for pair in pairs(request)}
    matched = False
    for tensor in request.tensors:
        name = (tensor.spec.name if tensor.spec else tensor.label).removesuffix("__values")
        column = schema.get(name)
        if column is None or tensor.values is None:
            continue
        matched = True
        rows = lengths.get(name)
        if rows is not None:
            _lengths(request, tensor, column, rows)
        # Merlin keeps 0 for padding, below the domain's minimum.
        if column.highest is not None and (
            outside := first_of(tensor.values.outside(min(column.lowest, 0), column.highest))
        ):
            request.add(
                "value-out-of-range",
                Effect.BREAKS,
                f"{quote(name)} has the id {tensor.values.show(outside[0])}, "
                f"and the schema's ids end at {column.highest:,}",
                "Encode raw ids with the training workflow's Categorify first. The schema describes columns after the "
                "workflow, so it doesn't apply to an ensemble that runs the workflow itself.",
                cause="outside-domain",
                tensor=tensor.key,
                path=tensor.path_of(tensor.values.path_of(outside[0])),
                element=int(outside[0]),
                expected=f"{column.lowest} to {column.highest}",
                actual=tensor.values.show(outside[0]),
                count=outside[1],
            )
    if request.tensors and not matched:
        message = f"no input is among the schema's columns ({listing(schema, 4)}), so the schema wasn't used"
        request.add(
            "unchecked", Effect.RISKY, message, "Pass the schema of the data that this model takes.", cause="schema"
        )


def _lengths(request: Request, tensor: Tensor, column: Column, rows: Array) -> None:
    wrong = rows < column.shortest
    if column.longest:
        wrong |= rows > column.longest
    if first := first_of(wrong):
        allowed = f"{column.shortest} to {column.longest}" if column.longest else f"at least {column.shortest}"
        actual = plural(int(rows[first[0]]), "value")
        request.add(
            "schema-violation",
            Effect.BREAKS,
            f"row {first[0]} of {quote(column.name)} has {actual}, and the schema allows {allowed}",
            "Cut long lists and leave out short ones, as the training workflow did.",
            cause="value-count",
            tensor=tensor.key,
            path=tensor.data,
            expected=allowed,
            actual=actual,
            count=first[1],
        )
