"""The values of one tensor, flat and in row-major order, whatever form they came in."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from servedebug.core.shapes import Shape, unravel
from servedebug.core.text import plural, quote

Array = NDArray[Any]
INT, FLOAT, BOOL, TEXT, NULL, OBJECT, BYTES = range(7)
KIND_NAMES = ("int", "float", "bool", "string", "null", "object", "bytes")
EXACT_FLOAT = 2**53


def empty_array(shape: Shape, dtype: str) -> Array:
    """For a shape with a size of 0. Its type is the one that `Values.array` would give."""
    return np.empty(shape, {"bytes": "object", "bfloat16": "float32"}.get(dtype, dtype))


class Ragged(NamedTuple):
    """The first level at which nested lists stop being rectangular."""

    outer: Shape
    lengths: list[int]  # of each list at that level; -1 for a single value among lists
    bounds: Shape | None  # the shape that padding would give; None if depths differ
    nested: Any


@dataclass
class Values:
    shape: Shape  # following the first element down
    kinds: Array
    numbers: Array  # 0 where the value is no number
    others: Mapping[int, Any] = field(default_factory=dict)  # what `numbers` can't hold exactly
    ragged: Ragged | None = None
    typed: bool = False  # came as binary, so already of its data type

    @classmethod
    def of_array(cls, array: Array) -> Values:
        flat = array.reshape(-1)
        kind = {"f": FLOAT, "c": FLOAT, "i": INT, "u": INT, "b": BOOL}.get(array.dtype.kind, BYTES)
        kinds = np.full(flat.size, kind, np.uint8)
        if kind == BYTES:
            return cls(array.shape, kinds, np.zeros(flat.size, np.int64), dict(enumerate(flat)), typed=True)
        return cls(array.shape, kinds, flat, typed=True)

    @property
    def count(self) -> int:
        return self.kinds.size

    @cached_property
    def present(self) -> frozenset[int]:
        """The kinds that occur."""
        if not self.count:
            return frozenset()
        low, high = int(self.kinds.min()), int(self.kinds.max())
        return frozenset({low, high} | {kind for kind in range(low + 1, high) if (self.kinds == kind).any()})

    @cached_property
    def extent(self) -> tuple[Any, Any] | None:
        """The least and greatest number; NaN if there is one."""
        if not self.present & {INT, FLOAT} or self.numbers.dtype.kind == "c":
            return None
        where = True if self.present <= {INT, FLOAT} else self.kinds <= FLOAT
        start = self.numbers[int(np.argmax(where))]
        return self.numbers.min(where=where, initial=start).item(), self.numbers.max(where=where, initial=start).item()

    def at(self, index: int) -> Any:
        if index in self.others:
            return self.others[index]
        number = self.numbers[index].item()
        if self.kinds[index] == INT:
            return int(number)
        return bool(number) if self.kinds[index] == BOOL else number

    def show(self, index: int) -> str:
        value = self.at(index)
        if isinstance(value, bytes):
            return plural(len(value), "byte")
        if isinstance(value, dict):
            return "an object"
        return quote(value, 30) if isinstance(value, str) else json.dumps(value)[:40]

    def outside(self, low: int, high: int) -> Array:
        """Which integers lie outside a range, exactly."""
        if self.numbers.dtype.kind in "iu":
            held = np.iinfo(self.numbers.dtype)
            low, high = max(low, held.min), min(high, held.max)
            return np.asarray((self.kinds == INT) & ((self.numbers < low) | (self.numbers > high)))
        mask = (self.kinds == INT) & ((self.numbers < np.float64(low)) | (self.numbers > np.float64(high)))
        for index, value in self.others.items():
            if type(value) is int:
                mask[index] = not low <= value <= high
        return np.asarray(mask)

    def path_of(self, index: int) -> Shape:
        if self.ragged is None:
            return unravel(index, self.shape)
        return next(islice(_leaf_paths(self.ragged.nested, ()), index, None))

    def natural_dtype(self) -> str:
        """The type that holds these values when nothing declares one."""
        if self.present == {BOOL}:
            return "bool"
        if self.present & {TEXT, BYTES, OBJECT}:
            return "bytes"
        if self.present == {INT} and not self.outside(-(2**63), 2**63 - 1).any():
            return "int64"
        return "uint64" if self.present == {INT} and not self.outside(0, 2**64 - 1).any() else "float64"

    def array(self, dtype: str) -> Array:
        """The flat values as that type, wrapping and rounding as a server's cast does."""
        if dtype == "bytes" and self.typed and len(self.others) == self.count:
            return object_array(list(self.others.values()))
        if dtype == "bytes":
            return object_array([self.at(index) for index in range(self.count)])
        with np.errstate(all="ignore"):
            array = self.numbers.astype("float32" if dtype == "bfloat16" else dtype, copy=not self.typed)
        for index, value in self.others.items():
            if value is None and array.dtype.kind == "f":
                array[index] = np.nan
            elif type(value) is int and array.dtype.kind in "iu":
                array[index] = np.array(value % 2**64, np.uint64).astype(array.dtype)
        return array


def object_array(items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items))


def _leaf_paths(value: Any, path: Shape) -> Iterator[Shape]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaf_paths(item, (*path, index))
    else:
        yield path


def first_of(mask: Array) -> tuple[int, int] | None:
    """The first index that is set, and how many are."""
    count = int(np.count_nonzero(mask))
    return (int(np.argmax(mask)), count) if count else None
