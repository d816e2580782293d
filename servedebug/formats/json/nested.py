"""Nested lists, which may hold Blocks, as the Values of one tensor."""

from dataclasses import replace
from itertools import chain
from math import prod
from typing import Any

from servedebug.core.limits import ELEMENTS, MAX_NESTING, too_deep
from servedebug.core.shapes import Shape
from servedebug.core.values import Ragged, Values
from servedebug.formats.json.blocks import ArrayBlock
from servedebug.formats.json.leaves import Joiner, classify


def is_list(value: Any) -> bool:
    return isinstance(value, (list, ArrayBlock))


def as_list(value: Any) -> list[Any]:
    return value.expand() if isinstance(value, ArrayBlock) else list(value)


def length_of(value: Any) -> int:
    return value.values.shape[0] if isinstance(value, ArrayBlock) else len(value)


def expanded(value: Any) -> Any:
    """The same value without Blocks."""
    if isinstance(value, ArrayBlock):
        return value.expand()
    if isinstance(value, dict):
        return {key: expanded(item) for key, item in value.items()}
    return [expanded(item) for item in value] if isinstance(value, list) else value


def kind_of(value: Any) -> str:
    """A JSON value's kind, in words."""
    if is_list(value):
        return "a list"
    words = {str: "a string", bool: "a boolean", int: "an integer", float: "a float", type(None): "null"}
    return words.get(type(value), "an object")


def gather(value: Any) -> Values:
    if isinstance(value, ArrayBlock):
        whole = value.values
        return Values(whole.shape, whole.kinds, whole.numbers, whole.others)
    level, shape = [value], Shape()
    while True:
        types = set(map(type, level))
        if ArrayBlock in types:
            parts = [gather(item) for item in level]
            if any(part.ragged or part.shape != parts[0].shape for part in parts):
                return gather(expanded(value))
            if len(parts) == 1:
                return replace(parts[0], shape=shape + parts[0].shape)
            joiner = Joiner()
            for part in parts:
                joiner.add(part)
            return joiner.values(shape + parts[0].shape)
        if list not in types:
            return classify(level, shape)
        if len(shape) >= MAX_NESTING:
            raise too_deep()
        if len(types) > 1 or len(set(map(len, level))) > 1:
            return _gather_ragged(expanded(value), shape, level)
        shape += (len(level[0]),)
        level = list(chain.from_iterable(level))


def _gather_ragged(value: Any, outer: Shape, level: list[Any]) -> Values:
    lengths = [len(item) if isinstance(item, list) else -1 for item in level]
    bounds: Shape | None = ()
    items, depth = [value], 0
    while any(isinstance(item, list) for item in items):
        depth += 1
        if depth > MAX_NESTING:
            raise too_deep()
        even = all(isinstance(item, list) for item in items)
        bounds = (*bounds, max(map(len, items))) if even and bounds is not None else None
        items = list(chain.from_iterable(item if isinstance(item, list) else (item,) for item in items))
    shape, first = Shape(), value
    while isinstance(first, list):
        shape, first = (*shape, len(first)), first[0] if first else None
    values = classify(items, shape)
    values.ragged = Ragged(outer, lengths, bounds, value)
    return values


def flattened(value: Any) -> list[Any]:
    """The leaves of plain nested lists."""
    items = [value]
    while any(isinstance(item, list) for item in items):
        items = list(chain.from_iterable(item if isinstance(item, list) else (item,) for item in items))
    return items


def nest(leaves: list[Any], shape: Shape) -> Any:
    """The reverse of `flattened`. Raises ValueError if the count is wrong."""
    if len(leaves) != prod(shape):
        raise ValueError("the values don't fill the shape")
    for axis in range(len(shape) - 1, 0, -1):
        size, rows = shape[axis], prod(shape[:axis])
        ELEMENTS.enforce(rows, "a tensor's shape")
        leaves = [leaves[row * size : (row + 1) * size] for row in range(rows)]
    return leaves if shape else leaves[0]


def outline(value: Any) -> Shape:
    """The shape of an array, or the least one that holds nested lists."""
    if hasattr(value, "shape"):
        return tuple(value.shape)
    shape, level = Shape(), [value]
    while level and all(isinstance(item, list) for item in level):
        shape += (max(map(len, level)),)
        level = list(chain.from_iterable(level))
    return shape
