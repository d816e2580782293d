"""The differences that the default `atol` would hide: in a tiny row or column, or among small probabilities.

`atol` is there for a value that is small because large ones nearly cancelled, and that still carries their rounding.
A value that is small by nature carries none, so it must keep half the digits that `rtol` asks of the others.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from servedebug.compare.differences import Tolerance, largest, widened
from servedebug.core.output import Output
from servedebug.core.shapes import Shape, unravel
from servedebug.core.tensor_kinds import blocks, row_width
from servedebug.core.values import Array

_TOO_MANY_FOR_CHANCE = 8  # So many values don't all cancel at once.
_CHANCE = 1e-4  # of the largest size. About this share of ordinary values come that near to zero.
_NEAR_ONE = float(np.finfo(np.float32).eps)


class Hidden(NamedTuple):
    mismatched: int
    worst_index: Shape  # of the value that is farthest off for its size


def hidden_differences(a: Output, b: Output, tolerance: Tolerance) -> Hidden | None:
    """For outputs whose values all agree within the default tolerance."""
    if a.data.dtype.kind != "f" or b.data.dtype.kind != "f" or a.data.size < 2:
        return None
    width = row_width(a.shape) or a.data.size // a.shape[0]
    ours, theirs = a.data.reshape(-1, width), b.data.reshape(-1, width)
    share = sqrt(tolerance.rtol)
    limit, usual = tolerance.atol / share, min(largest(ours), 1)
    of_rows = _sizes_if_tiny(ours, limit, usual, fewest=1)
    of_columns = _sizes_if_tiny(ours.T, limit, usual, fewest=2)  # One value of a lone row may always have cancelled.
    are_shares = 0 <= ours.min() <= ours.max() <= 1
    are_probabilities = are_shares and (_are_probabilities(a.data) or _are_probabilities(b.data))
    if not are_probabilities and np.isinf(of_rows).all() and np.isinf(of_columns).all():
        return None

    underflow = 1e-37  # Some processors make any smaller float32 a zero.
    if "float16" in (a.dtype, b.dtype):
        underflow = float(np.finfo(np.float16).smallest_subnormal)
    count, worst, worst_place = 0, 1.0, 0
    for part in blocks(len(ours), width):
        with np.errstate(all="ignore"):
            if not (np.abs(theirs[part] - ours[part]) > share * np.abs(ours[part])).any():
                continue
        one, other = _finite(ours[part]), _finite(theirs[part])
        allowed = share * np.minimum(of_rows[part, None], of_columns)
        if are_probabilities:
            allowed = np.minimum(allowed, share * one)
        if are_shares:
            allowed += 4 * _NEAR_ONE * (_may_be_remainder(one) | _may_be_remainder(other))
        excess = np.abs(other - one) / (allowed + underflow)
        count += int(np.count_nonzero(excess > 1))
        if excess.max() > worst:
            worst, worst_place = excess.max(), part.start * width + int(excess.argmax())
    return Hidden(count, unravel(worst_place, a.shape)) if count else None


def _finite(block: Array) -> Array:
    return np.nan_to_num(widened(block), nan=0, posinf=0, neginf=0)


def _sizes_if_tiny(lines: Array, limit: float, usual: float, fewest: int) -> Array:
    """Each line's largest magnitude, if that is under `limit` by nature, and else infinity.

    `usual` is the size of the other values, and `fewest` how many of a line's must not be zero.
    """
    sizes, counts = np.full(len(lines), np.inf), np.zeros(len(lines), int)
    candidates = np.flatnonzero(np.abs(_finite(lines[:, 0])) < limit)
    for part in blocks(len(candidates), lines.shape[1]):
        chosen = candidates[part]
        values = np.abs(_finite(lines[chosen]))
        sizes[chosen], counts[chosen] = values.max(axis=1), np.count_nonzero(values, axis=1)
    # Among a million ordinary lines some are tiny by chance, so the fewer that are tiny, the tinier they must be.
    is_rare = (counts >= fewest) & (sizes < _CHANCE * usual)
    is_far_below = is_rare & (sizes < _CHANCE * usual * is_rare.mean())
    is_tiny = (sizes < limit) & (is_far_below | (counts >= _TOO_MANY_FOR_CHANCE))
    return np.where(is_tiny, sizes, np.inf)


def _are_probabilities(shares: Array) -> bool:
    """The rows of a softmax add up to 1. A sigmoid's don't, but unlike a ReLU's they are seldom exactly 0."""
    if shares.ndim <= 2 and shares.min() > 0:
        return True
    axes = {-1, min(1, shares.ndim - 1)}  # The classes of a mask may come before its pixels.
    return any(np.allclose(shares.sum(axis, np.float64), 1, atol=0.01) for axis in axes)


def _may_be_remainder(probabilities: Array) -> Array:
    """One computed as 1 - p, or by a fast sigmoid, has the rounding of numbers near 1, and is a multiple of it."""
    steps = probabilities.astype(np.float32) / np.float32(_NEAR_ONE / 4)
    is_multiple: Array = steps == np.round(steps)
    return is_multiple
