"""Whether B holds A's values in other places: transposed, reshaped or reordered."""

from itertools import permutations

import numpy as np

from servedebug.compare.differences import DEFAULT_TOLERANCES, Tolerance, agree, largest, measure
from servedebug.compare.result import OutputCause
from servedebug.core.tensor_kinds import blocks, is_whole
from servedebug.core.text import shape_text
from servedebug.core.values import Array

_MOST_LEFT_OVER = 0.05  # of the difference, once the values are sorted
_MOST_AXES = 5  # to try in every order


def rearranged(a: Array, b: Array, typical: Tolerance) -> OutputCause | None:
    """For arrays of one shape, with finite values."""
    if not _may_hold_the_same_values(a, b, typical):
        return None
    if cause := other_layout(a, b, typical):
        in_place = measure(a, b, typical)
        return cause if in_place.mismatched else None
    return _other_order(a, b, typical)


def _may_hold_the_same_values(a: Array, b: Array, typical: Tolerance) -> bool:
    """A quick test, as sorting is slow. Values that only moved keep their extremes, and the sum of their squares."""
    unequal = a != b
    if not unequal.any():
        return False
    if np.count_nonzero(unequal) < a.size / 8:
        a, b = a[unequal], b[unequal]
    if not agree(np.array([a.min(), a.max()]), np.array([b.min(), b.max()]), typical) or agree(a, b, typical):
        return False
    a, b = a.reshape(-1), b.reshape(-1)
    gained = moved = total = 0.0
    for part in blocks(a.size):
        ours, theirs = a[part].astype(np.float64), b[part].astype(np.float64)
        gained += np.square(theirs).sum() - np.square(ours).sum()
        moved += np.square(theirs - ours).sum()
        total += np.square(ours).sum()
    return bool(abs(gained) <= _MOST_LEFT_OVER * moved + typical.rtol * total)


def other_layout(a: Array, b: Array, tolerance: Tolerance) -> OutputCause | None:
    def cause(how: str) -> OutputCause:
        help = "One side transposes or reshapes this tensor, as between NCHW and NHWC. Do the same to the other."
        return OutputCause("other-layout", f"B has A's values in another layout: it is A{how}", help)

    reshape = f".reshape({shape_text(b.shape)})"
    if a.shape != b.shape and _same_values(a, b, tolerance):
        return cause(reshape)
    if max(a.ndim, b.ndim) > _MOST_AXES or not _is_varied(a):
        return None
    for axes in permutations(range(a.ndim)):
        moved = a.transpose(axes)
        if _same_values(moved, b, tolerance):
            return cause(f".transpose{axes}" if moved.shape == b.shape else f".transpose{axes}{reshape}")
    for axes in permutations(range(b.ndim)):  # A may be the one that was reshaped afterwards.
        moved = b.transpose(axes)
        if _same_values(moved, a, tolerance):
            return cause(f".reshape({shape_text(moved.shape)}).transpose{tuple(np.argsort(axes).tolist())}")
    return None


def _same_values(a: Array, b: Array, tolerance: Tolerance) -> bool:
    """In reading order. A sample comes first, as most orders are wrong."""
    step = max(a.size // 64, 1) | 1
    sample = np.arange(0, a.size, step)
    return agree(a.flat[sample], b.flat[sample], tolerance) and agree(a.reshape(-1), b.reshape(-1), tolerance)


def _is_varied(array: Array) -> bool:
    """Two one-hot rows or two lists of classes can hold the same values by chance."""
    flat, levels = array.reshape(-1), np.empty(0)
    scale = min(largest(array), 1) or 1
    for part in blocks(flat.size):
        levels = np.union1d(levels, np.round(flat[part].astype(np.float64) / scale, 4))
        if len(levels) >= 4:
            return True
    return len(levels) >= 2 and not is_whole(np.round(levels * scale, 4))


def _other_order(a: Array, b: Array, typical: Tolerance) -> OutputCause | None:
    tight = min(typical, DEFAULT_TOLERANCES["float32"])
    if not _is_varied(a):
        return None
    if a.ndim > 1 and _same_slices(a, b, 0, tight):
        message, help = "rows", "Look for a batch that is sorted, shuffled or put together again on one side."
    elif _same_slices(a, b, -1, tight):
        message = "columns"
        help = "Look for classes that are numbered differently, as when labels are sorted on one side only."
        if a.ndim > 2:
            help += " In a picture or a mask, look for a flip or a shift."
    else:
        message, help = "values", "Look for a sort or a reshape on one side only."
    # Values that already agree nearly as well where they stand haven't moved.
    once_sorted = measure(np.sort(a, axis=None), np.sort(b, axis=None), tight)
    if once_sorted.mismatched or (once_sorted.max_abs or 0) > _MOST_LEFT_OVER * (measure(a, b, tight).max_abs or 0):
        return None
    return OutputCause("other-order", f"B has A's {message} in another order", help)


def _same_slices(a: Array, b: Array, axis: int, tolerance: Tolerance) -> bool:
    """Whether both have the same slices along an axis, in any order."""
    ours, theirs = (np.moveaxis(side, axis, 0).reshape(side.shape[axis], -1) for side in (a, b))
    weights = np.linspace(1, 2, ours.shape[1])
    parts = list(blocks(*ours.shape))
    our_order, their_order = (
        np.concatenate([side[part] @ weights for part in parts]).argsort() for side in (ours, theirs)
    )
    return all(agree(ours[our_order[part]], theirs[their_order[part]], tolerance) for part in parts)
