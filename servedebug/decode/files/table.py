"""Answers as a table with a row a sample, in which each output's other axes are spread over columns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

import numpy as np

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.limits import ELEMENTS
from servedebug.core.model import Signature
from servedebug.core.output import Kept, Output
from servedebug.core.result import Result
from servedebug.core.shapes import Shape
from servedebug.core.text import listing, quote, shape_text
from servedebug.core.values import Array, object_array
from servedebug.decode.joining import concatenated
from servedebug.servers.outputs import output_from_json

REQUEST = "request"  # the column that names the request, in a table of several
AS_JSON = " (JSON)"  # ends the heading of a column whose cells are lists or objects
_VALUES_A_HEADING = 10  # a column's name takes about as much memory as this many values
_HEADING = re.compile(r"(.*)\[([0-9]{1,9}(?:,[0-9]{1,9})*)\]", re.S)


def is_ranked(result: Result) -> bool:
    """Whether its table is of rankings. A server's own `score:index` strings don't push its other outputs out."""
    ranked = [output for output in result.outputs if output.top]
    return bool(ranked) and (len(ranked) == len(result.outputs) or any(output.dtype != "bytes" for output in ranked))


def as_table(result: Result) -> Result:
    """The result with a first axis of the same length on each output; once ranked, a row for each class."""
    if is_ranked(result):
        return _ranked_table(result)
    outputs = [replace(output, data=np.atleast_1d(output.data)) for output in result.outputs]
    other_formats = f"Pick outputs with {option('--output')}, or write .npz or .json."
    counts = {column.name: len(column.items) for column in result.kept[:1]}
    counts |= {output.name: len(output.data) for output in outputs}
    if len(set(counts.values())) > 1:
        sizes = ", ".join(f"{quote(name)} has {count:,}" for name, count in list(counts.items())[:4])
        raise UsageError(f"the columns differ in rows ({sizes}), so they make no table. {other_formats}")
    for output in outputs:
        if 0 in output.shape[1:]:
            shape = shape_text(output.shape)
            raise UsageError(f"{quote(output.name)} is {shape}, so it would get no column in a table. {other_formats}")
    refuse_repeated_names([*result.kept, *outputs])
    return Result(outputs, kept=result.kept)


def refuse_repeated_names(columns: Sequence[Kept | Output]) -> None:
    repeated = [name for name, count in Counter(column.name for column in columns).items() if count > 1]
    if repeated:
        raise UsageError(f"the file would hold {listing(repeated)} twice. Write .json, or rename the column.")


def _ranked_table(result: Result) -> Result:
    entries = [
        (output.name, row, place, *entry)
        for output in result.outputs
        for row, ranking in enumerate(output.top or ())
        for place, entry in enumerate(ranking, 1)
    ]
    names = ("output", "row", "rank", "index", "label", "score")
    columns = [output_of_items(name, [entry[index] for entry in entries]) for index, name in enumerate(names)]
    # An output with more than two axes has several rankings for each sample.
    each = {output.name: prod(output.shape[1:-1]) for output in result.outputs}
    samples = np.array([row // each[name] for name, row, *_ in entries], int)
    kept = [column._replace(items=column.items[samples]) for column in result.kept]
    for output in result.outputs:
        if not output.top:
            columns.append(_beside_rankings(output, samples, taken=names))
    refuse_repeated_names([*kept, *columns])
    return Result(columns, kept=kept)


def _beside_rankings(output: Output, samples: Array, taken: Sequence[str]) -> Output:
    """An output that isn't ranked is repeated in each of its sample's rows."""
    data = np.atleast_1d(output.data)
    if samples.max(initial=0) + 1 == len(data) and data.size:
        data = data[samples]
    elif data.size:  # The output has no row for each sample, so each row of the table gets all of it.
        ELEMENTS.enforce(data.size * len(samples), f"{quote(output.name)}, in each row of the table,")
        data = np.broadcast_to(output.data, (len(samples), *output.shape))
    else:
        return Output(output.name, "object", np.full(len(samples), None))
    name = f"{output.name} (output)" if output.name in taken else output.name
    return replace(output, name=name, data=data)


def one_table(results: Sequence[Result]) -> Result:
    """The answers to several requests, one below the other, beside the name of each one's request."""
    tables = [as_table(result) for result in results]
    counts = [len(table.outputs[0].data) if table.outputs else 0 for table in tables]
    names = object_array([result.request_name or f"#{index}" for index, result in enumerate(results)])
    kept = [Kept(REQUEST, np.repeat(names, counts))]
    kept_by_name = [{column.name: column for column in table.kept} for table in tables]
    for name, column in {column.name: column for table in tables for column in table.kept}.items():
        parts = [own[name].items if name in own else np.full(count, None) for own, count in zip(kept_by_name, counts)]
        kept.append(column._replace(items=np.concatenate(parts)))

    outputs = []
    by_name = [{output.name: output for output in table.outputs} for table in tables]
    for name in dict.fromkeys(name for named in by_name for name in named):
        gaps = (Output(name, "object", np.full(count, None)) for count in counts)
        outputs.append(concatenated([named.get(name, gap) for named, gap in zip(by_name, gaps)]))
    return Result(outputs, kept=kept)


def cells_of(output: Output) -> Array:
    return output.data.reshape(len(output.data), prod(output.shape[1:]))


def holds_structures(output: Output) -> bool:
    return output.dtype == "object" and any(isinstance(item, (list, dict)) for item in output.data.flat)


def headings(output: Output) -> list[str]:
    """`name`, or `name[0]` and so on, or `name[0,0]` and so on."""
    ELEMENTS.enforce(prod(output.shape[1:]) * _VALUES_A_HEADING, "the table's header")
    if output.data.ndim < 2:
        return [output.name]
    return [f"{output.name}[{','.join(map(str, place))}]" for place in np.ndindex(output.shape[1:])]


class Group(NamedTuple):
    """The columns that hold one output."""

    name: str
    start: int
    row_shape: Shape

    @property
    def stop(self) -> int:
        return self.start + prod(self.row_shape)


def groups_of(header: Sequence[str]) -> Iterator[Group]:
    """The reverse of `headings`. Columns that aren't all of an output's, in order, each stand alone."""
    matches = [_HEADING.fullmatch(heading) for heading in header]
    for name, run in groupby(range(len(header)), key=lambda column: (match := matches[column]) and match[1]):
        columns = list(run)
        places = [tuple(map(int, match[2].split(","))) for column in columns if (match := matches[column])]
        shape = tuple(last + 1 for last in places[-1]) if places else ()
        if name is not None and prod(shape) == len(places) and places == list(np.ndindex(shape)):
            yield Group(name, columns[0], shape)
        else:
            yield from (Group(header[column], column, ()) for column in columns)


def output_of_items(
    name: str, items: list[Any], shape: Shape | None = None, signature: Signature | None = None
) -> Output:
    """Values that come with no type. They get the signature's if it holds them, and else their natural one."""
    shape = (len(items),) if shape is None else shape
    kinds = set(map(type, items))
    if kinds <= {int, float} or kinds == {bool}:
        spec = signature.output(name) if signature else None
        return output_from_json(name, items, spec.dtype if spec else None, shape)
    if kinds == {complex}:
        return Output(name, "complex128", np.array(items).reshape(shape), has_own_dtype=False)
    dtype = "bytes" if kinds <= {str, bytes} else "object"
    return Output(name, dtype, object_array(items).reshape(shape), has_own_dtype=False)


def result_of(columns: list[Output], signature: Signature | None) -> Result:
    """A table that was read back. The columns before the first of the model's outputs stood beside the answers."""
    names = [column.name for column in columns]
    first = int(names[:1] == [REQUEST] and len(names) > 1 and columns[0].dtype == "bytes")
    if signature:
        first = next((place for place, name in enumerate(names) if signature.output(name)), first)
    if any(column.data.ndim > 1 for column in columns[:first]):
        first = 0
    return Result(columns[first:], kept=[Kept(each.name, each.data.astype(object)) for each in columns[:first]])
