"""Turn a flat list of JSON values into arrays."""

from typing import Any

import numpy as np

from servedebug.core.shapes import Shape
from servedebug.core.values import BOOL, BYTES, EXACT_FLOAT, FLOAT, INT, NULL, OBJECT, TEXT, Array, Values

_KINDS = {int: INT, float: FLOAT, bool: BOOL, str: TEXT, type(None): NULL, bytes: BYTES}
_LARGEST = 10**308


def classify(leaves: list[Any], shape: Shape) -> Values:
    types = set(map(type, leaves))
    if types == {float}:
        return Values(shape, np.full(len(leaves), FLOAT, np.uint8), np.array(leaves, np.float64))
    if types <= {int, bool}:
        try:
            numbers = np.array(leaves, np.int64)
        except OverflowError:
            pass
        else:
            return Values(shape, _kinds(leaves, types), numbers)
    exact = float not in types and all(abs(leaf) < 2**63 for leaf in leaves if type(leaf) is int)
    others: dict[int, Any] = {}
    plain = list(leaves)
    for index, leaf in enumerate(leaves):
        if type(leaf) is int:
            if not exact and abs(leaf) >= EXACT_FLOAT:
                others[index], plain[index] = leaf, float(max(-_LARGEST, min(leaf, _LARGEST)))
        elif type(leaf) not in (float, bool):
            others[index], plain[index] = leaf, 0
    return Values(shape, _kinds(leaves, types), np.array(plain, np.int64 if exact else np.float64), others)


def _kinds(leaves: list[Any], types: set[type]) -> Any:
    if len(types) == 1:
        return np.full(len(leaves), _KINDS.get(type(leaves[0]), OBJECT), np.uint8)
    return np.array([_KINDS.get(type(leaf), OBJECT) for leaf in leaves], np.uint8)


class Joiner:
    """Concatenates values as they come, so that the parts and the whole are never held at once."""

    def __init__(self) -> None:
        self.others: dict[int, Any] = {}
        self._kinds, self._numbers = bytearray(), bytearray()
        self._floating = False

    @property
    def count(self) -> int:
        return len(self._kinds)

    def add(self, part: Values) -> None:
        numbers = part.numbers
        if numbers.dtype.kind == "f" and not self._floating:
            self._numbers = bytearray(self._as_floats(np.frombuffer(self._numbers, np.int64), 0).data)
            self._floating = True
        elif numbers.dtype.kind == "i" and self._floating:
            numbers = self._as_floats(numbers, self.count)
        self.others.update((self.count + index, value) for index, value in part.others.items())
        self._numbers += numbers.data
        self._kinds += part.kinds.data

    def _as_floats(self, integers: Array, start: int) -> Array:
        for index in np.flatnonzero((integers >= EXACT_FLOAT) | (integers <= -EXACT_FLOAT)).tolist():
            self.others[start + index] = int(integers[index])
        return integers.astype(np.float64)

    def values(self, shape: Shape) -> Values:
        numbers = np.frombuffer(self._numbers, "float64" if self._floating else "int64")
        return Values(shape, np.frombuffer(self._kinds, np.uint8), numbers, self.others)
