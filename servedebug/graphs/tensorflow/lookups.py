"""Embedding tables, and the vocabularies that turn strings into ids."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from servedebug.core.facts import Facts
from servedebug.graphs import arranging
from servedebug.graphs.shapes import axis_in, misfit, need_rank, show
from servedebug.graphs.values import Failure, UnknownError, Value, known, np
from servedebug.graphs.walker import COST_OF_A_STRING, Operation, Step

_SAMPLES = 3  # strings of a vocabulary that `describe` shows
_WHOLE_LINE, _LINE_NUMBER = -2, -1  # what a vocabulary file's key or value may be, beside a column


def gather(step: Step, table: Value, axis: int) -> Value:
    ids, shared = step.inputs[1], step.attr("batch_dims", 0)
    need_rank(table.dims, 1)
    if not shared:
        return arranging.gather(step, table, ids, axis)
    axis = axis_in(axis, table.rank)
    shared += ids.rank if shared < 0 else 0
    if not 0 < shared <= min(axis, ids.rank) or table.dims[:shared] != ids.dims[:shared]:
        raise UnknownError
    arranging.gather(step, Value(table.dtype, table.shape, sources=table.sources), ids, axis)  # checks the ids
    return Value(table.dtype, (*table.dims[:axis], *ids.dims[shared:], *table.dims[axis + 1 :]))


def gather_from_variable(step: Step) -> Value:
    if step.attr("batch_dims", 0):
        raise UnknownError
    return gather(step, step.inputs[0].held, 0)


def gather_nd(step: Step) -> Value:
    table, ids = step.inputs
    need_rank(table.dims, 1)
    need_rank(ids.dims, 1)
    depth = known(ids.dims[-1])
    if depth > table.rank:
        raise misfit(f"it indexes {depth} dimensions of {show(table.dims)}")
    shape = ids.dims[:-1] + table.dims[depth:]
    if not depth or None in table.dims or not step.can_compute(ids.shape, ids):
        step.doubt()
        return Value(table.dtype, shape)
    index = ids.numpy()
    outside = (index < 0) | (index >= np.array(table.dims[:depth]))
    if outside.any():
        if step.attr("bad_indices_policy", b"") == b"IGNORE" or 0 in shape:
            raise UnknownError
        raise Failure("value", f"it looks up a place outside {show(table.dims)}", value=ids, mask=outside)
    return arranging.moved(step, table, shape, lambda array: array[tuple(np.moveaxis(index, -1, 0))], whole=False)


def one_hot(step: Step) -> Value:
    """An id out of range gives zeros, and no error."""
    ids, depth, on = step.inputs[:3]
    axis = axis_in(step.attr("axis", -1), ids.rank + 1)
    if depth.rank or depth.scalar() < 0:
        raise UnknownError
    return Value(on.dtype, (*ids.dims[:axis], depth.scalar(), *ids.dims[axis:]))


class Vocabulary(NamedTuple):
    """What a table holds once the model has loaded."""

    samples: tuple[Any, ...]  # its first keys
    entries: Callable[[], dict[Any, Any]]  # read when a lookup first needs them


class LookupTable:
    """What a table's handle holds. Walking the model's start-up operation fills it."""

    def __init__(self, start_up: Callable[[bool], None]) -> None:
        self.vocabulary: Vocabulary | None = None
        self._start_up = start_up

    def contents(self, step: Step) -> Vocabulary | None:
        self._start_up(step.walk.computing)
        return self.vocabulary


def table_handle(step: Step) -> Value:
    name = step.attr("shared_name") or step.node.name.encode()
    return Value("resource", (), held=step.node.attrs.graph.lookup_table(name))


def fill_table(step: Step) -> tuple[()]:
    handle, keys, values = step.inputs
    samples = keys.items or (keys.held.first_strings if keys.held else ())

    def read() -> dict[Any, Any]:
        return dict(zip(keys.numpy().tolist(), values.numpy().tolist(), strict=True))

    handle.held.vocabulary = Vocabulary(samples[:_SAMPLES], cache(read))
    return ()


def fill_table_from_file(step: Step) -> tuple[()]:
    handle, asset = step.inputs
    key_column, value_column, offset = step.attr("key_index"), step.attr("value_index"), step.attr("offset", 0)
    lines = known(asset.held()).replace(b"\r", b"").removesuffix(b"\n").split(b"\n")
    if {key_column, value_column} != {_WHOLE_LINE, _LINE_NUMBER}:
        raise UnknownError
    if step.attr("vocab_size", -1) != -1:
        lines = lines[: step.attr("vocab_size")]
    numbers = range(offset, offset + len(lines))
    keys, values = (lines, numbers) if key_column == _WHOLE_LINE else (numbers, lines)
    handle.held.vocabulary = Vocabulary(tuple(keys[:_SAMPLES]), cache(lambda: dict(zip(keys, values))))
    return ()


def look_up(step: Step) -> Value:
    handle, keys, default = step.inputs
    origin = keys.origin and keys.origin._replace(scaling=None, looked_up=True)
    unknown = Value(default.dtype, keys.shape, origin=origin)
    vocabulary = handle.held and handle.held.contents(step)
    if vocabulary is None:  # a mutable table, say, whose contents lie among the weights
        step.doubt()
        return unknown
    is_text = all(isinstance(key, bytes) for key in vocabulary.samples)
    if keys.origin and keys.origin.scaling == (1, 0) and vocabulary.samples and is_text == (keys.dtype == "bytes"):
        samples = tuple(key.decode(errors="replace") if is_text else key for key in vocabulary.samples)
        step.learn(keys.origin, Facts(known_values=samples))
    if is_text != (keys.dtype == "bytes") or not default.has_values or not step.can_compute(keys.shape, keys):
        return unknown
    if not step.can_afford(COST_OF_A_STRING * keys.numpy().size):
        return unknown
    entries, missing = vocabulary.entries(), default.scalar()
    step.look_for_misses(keys, entries)
    found = [entries.get(key, missing) for key in keys.numpy().reshape(-1).tolist()]
    array = np.array(found, object if default.dtype == "bytes" else default.dtype).reshape(keys.numpy().shape)
    return unknown._replace(array=array)


def table_size(step: Step) -> Value:
    if not step.walk.computing:
        return Value("int64", ())
    return Value("int64", (), (len(step.inputs[0].held.contents(step).entries()),))


OPERATIONS: dict[str, Operation] = {
    "Gather": lambda step: gather(step, step.inputs[0], 0),
    "GatherV2": lambda step: gather(step, step.inputs[0], step.inputs[2].scalar()),
    "ResourceGather": gather_from_variable,
    "GatherNd": gather_nd,
    "OneHot": one_hot,
    "HashTableV2": table_handle,
    "MutableHashTableV2": lambda step: Value("resource", ()),
    "LookupTableImportV2": fill_table,
    "InitializeTableV2": fill_table,
    "InitializeTableFromTextFileV2": fill_table_from_file,
    "LookupTableFindV2": look_up,
    "LookupTableSizeV2": table_size,
}
