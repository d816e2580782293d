"""Turn a flat list of JSON values into arrays."""

from typing import Any

import numpy as np

from servedebug.core.shapes import Shape
from servedebug.core.values import BOOL, BYTES, EXACT_FLOAT, FLOAT, INT, NULL, OBJECT, TEXT, Values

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


def join(parts: list[Values], shape: Shape) -> Values:
    """Concatenate, keeping the integers that a float array can't hold."""
    mixed = len({part.numbers.dtype for part in parts}) > 1
    others: dict[int, Any] = {}
    start = 0
    for part in parts:
        others.update((start + index, value) for index, value in part.others.items())
        if mixed and part.numbers.dtype.kind == "i":
            for index in np.flatnonzero((part.numbers >= EXACT_FLOAT) | (part.numbers <= -EXACT_FLOAT)).tolist():
                others[start + index] = int(part.numbers[index])
        start += part.count
    kinds, numbers = np.concatenate([part.kinds for part in parts]), np.concatenate([part.numbers for part in parts])
    return Values(shape, kinds, numbers, others)
