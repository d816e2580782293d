"""Why two outputs differ, where their numbers show it.

A cause is named only if it accounts for every value, and there are enough values for that to be no accident.
"""

from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np

from servedebug.compare.differences import DEFAULT_TOLERANCES, Limits, Tolerance, agree, comparable
from servedebug.core.binary import narrowed
from servedebug.core.output import Output
from servedebug.core.text import plural, shape_text
from servedebug.core.values import Array

_TIGHT = DEFAULT_TOLERANCES["float32"]
_MOST_LEFT_OVER = 0.05  # of the difference, once a cause is taken out of it
_MOST_AXES = 5  # to try in every order


class Cause(NamedTuple):
    kind: str
    message: str
    help: str


class _Sides(NamedTuple):
    """Both outputs as float64 of one shape, and their names in a sentence."""

    source: Array
    result: Array
    source_name: str
    result_name: str
    slack: float  # the relative error that a fit may have

    def reversed(self) -> "_Sides":
        return _Sides(self.result, self.source, self.result_name, self.source_name, self.slack)

    def explained_by(self, predicted: Array, size: Array | float | None = None) -> bool:
        """Whether `predicted` is the result. Errors are relative to `size`: by default, to the values themselves."""
        if size is None:
            size = np.abs(self.result) + np.abs(self.result).mean() / 10
        error = np.abs(predicted - self.result)
        difference = np.abs(self.source - self.result).max()
        return bool((error <= self.slack * size).all() and error.max() <= _MOST_LEFT_OVER * difference)


def cause_of(a: Output, b: Output) -> Cause | None:
    if a.data.size != b.data.size or not all(output.data.dtype.kind in "biuf" for output in (a, b)):
        return None
    typical = Limits().between(a, b)
    with np.errstate(all="ignore"):
        ours, theirs = a.data.astype(np.float64), b.data.astype(np.float64)
        if not comparable(ours, theirs):
            return _other_layout(ours, theirs, typical)
        slack = max(typical.rtol, 1e-2 if ours.size >= 8 else 1e-3)  # a few values fit loosely by chance
        sides = _Sides(ours, theirs.reshape(ours.shape), "A", "B", slack)
        if cause := _either_way(_rounded, sides) or _either_way(_not_finite, sides):
            return cause
        if not np.isfinite(ours).all():
            return None
        return (
            _either_way(_ignores_input, sides)
            or _rearranged(ours, sides.result, typical)
            or _either_way(_last_step, sides)
            or _linear(sides)
            or _either_way(_computed_in_half, sides)
        )


def _either_way(test: Callable[[_Sides], Cause | None], sides: _Sides) -> Cause | None:
    return test(sides) or test(sides.reversed())


def ignores_input(side: str, evidence: str) -> Cause:
    return Cause(
        "ignores-input",
        f"{side} ignores its input: {evidence}",
        "Look for weights that weren't loaded, an input that tracing froze into a constant, a cache, "
        "or inputs so far out of range that the model saturates.",
    )


def _is_whole(array: Array) -> bool:
    return bool(np.array_equal(array, np.round(array), equal_nan=True))


def _half_precision(message: str) -> Cause:
    help = "That is usual for an FP16 or BF16 engine. Allow for it with --rtol and --atol, or serve it in float32."
    return Cause("half-precision", message, help)


def _rounded(sides: _Sides) -> Cause | None:
    source, result = sides.source, sides.result
    if _is_whole(result) or np.array_equal(source, result, equal_nan=True):
        return None
    for dtype in ("float16", "bfloat16"):
        if np.array_equal(narrowed(source, dtype), result.reshape(-1), equal_nan=True):
            return _half_precision(f"{sides.result_name} is {sides.source_name} rounded to half precision ({dtype})")
    for places in range(1, 7):
        if source.size >= 3 and np.allclose(np.round(source, places), result, rtol=2e-7, atol=0):
            message = f"{sides.result_name} is {sides.source_name} rounded to {plural(places, 'decimal place')}"
            return Cause("rounded", message, f"Save it in full, as np.save does, or pass --atol 1e-{places}.")
    return None


def _computed_in_half(sides: _Sides) -> Cause | None:
    """Roundings add up through a model's layers, but its last one still leaves only 16-bit values."""
    source, result = sides.source.reshape(-1), sides.result.reshape(-1)
    drift = np.abs(source - result).max() / np.abs(source).max()
    if len(np.unique(result)) < 2 or _is_whole(result * 16):  # such as votes out of 8, which any type holds
        return None
    for dtype, most_drift in (("bfloat16", 0.1), ("float16", 0.02)):
        holds = [np.allclose(narrowed(side, dtype), side, rtol=2e-7, atol=0) for side in (source, result)]
        if holds == [False, True] and drift <= most_drift:
            return _half_precision(
                f"{sides.result_name} looks computed in half precision: it holds only {dtype} values, "
                f"and is off by at most {drift:.2%} of {sides.source_name}'s largest"
            )
    return None


def _not_finite(sides: _Sides) -> Cause | None:
    count = int(np.count_nonzero(np.isfinite(sides.source) & ~np.isfinite(sides.result)))
    if not count:
        return None
    return Cause(
        "not-finite",
        f"{sides.result_name} has NaN or infinity in {plural(count, 'place')} where {sides.source_name} has a number",
        "Look for an overflow in half precision, a division by zero, or unscaled inputs.",
    )


def _ignores_input(sides: _Sides) -> Cause | None:
    source, result = sides.source, sides.result
    if source.ndim == 0 or len(source) < 2:
        return None
    if len(source) < 8 and source.size == len(source) and _is_whole(source):  # a few samples may share a class
        return None
    if not np.allclose(result, result[0], rtol=1e-6, atol=0) or np.allclose(source, source[0], rtol=sides.slack):
        return None
    evidence = f"its {len(result):,} rows are all the same, and {sides.source_name}'s differ"
    return ignores_input(sides.result_name, evidence)


def _rearranged(a: Array, b: Array, typical: Tolerance) -> Cause | None:
    # Values that already agree nearly as well where they stand haven't moved.
    left_over = np.abs(np.sort(a, axis=None) - np.sort(b, axis=None)).max()
    if left_over > _MOST_LEFT_OVER * np.abs(a - b).max() or agree(a, b, typical):
        return None
    return _other_layout(a, b, typical) or _other_order(a, b)


def _other_layout(a: Array, b: Array, tolerance: Tolerance) -> Cause | None:
    def cause(how: str) -> Cause:
        help = "One side transposes or reshapes this output, as between NCHW and NHWC. Do the same to the other."
        return Cause("other-layout", f"B has A's values in another layout: it is A{how}", help)

    reshape = f".reshape({shape_text(b.shape)})"
    if a.shape != b.shape and agree(a.reshape(-1), b.reshape(-1), tolerance):
        return cause(reshape)
    if max(a.ndim, b.ndim) > _MOST_AXES or not _is_varied(a):
        return None
    for axes in permutations(range(a.ndim)):
        moved = a.transpose(axes)
        if _same_values(moved, b, tolerance):
            return cause(f".transpose{axes}" if moved.shape == b.shape else f".transpose{axes}{reshape}")
    for axes in permutations(range(b.ndim)):  # or A is the one that was reshaped afterwards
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
    levels = np.unique(np.round(array, 4))
    if _is_whole(levels):
        return len(levels) >= 4
    return len(levels) >= 2


def _other_order(a: Array, b: Array) -> Cause | None:
    if not _is_varied(a) or not agree(np.sort(a, axis=None), np.sort(b, axis=None), _TIGHT):
        return None
    if a.ndim > 1 and agree(_sorted_along(a, 0), _sorted_along(b, 0), _TIGHT):
        help = "Look for a batch that is sorted, shuffled or put together again on one side."
        return Cause("other-order", "B has A's rows in another order", help)
    if agree(_sorted_along(a, -1), _sorted_along(b, -1), _TIGHT):
        help = "Look for classes that are numbered differently, as when labels are sorted on one side only."
        return Cause("other-order", "B has A's columns in another order", help)
    return Cause("other-order", "B has A's values in another order", "Look for a sort or a reshape on one side only.")


def _sorted_along(array: Array, axis: int) -> Array:
    """Its slices along an axis, in an order that doesn't depend on the one they had."""
    slices = np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)
    return slices[np.argsort(slices @ np.linspace(1, 2, slices.shape[1]))]


def _log_softmax(scores: Array, axis: int) -> Array:
    shifted = scores - scores.max(axis=axis, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True)))


def _last_step(sides: _Sides) -> Cause | None:
    """A function that models often end with, and exports often lose."""
    source = sides.source
    steps = [("sigmoid", "the sigmoid of {}", 1 / (1 + np.exp(-source)))]
    for axis in reversed(range(source.ndim)):
        if source.shape[axis] < 2:
            continue
        along = "" if axis == source.ndim - 1 else f" along axis {axis}"
        logs = _log_softmax(source, axis)
        unit = source / np.linalg.norm(source, axis=axis, keepdims=True)
        steps.append(("softmax", "the softmax of {}" + along, np.exp(logs)))
        steps.append(("log-softmax", "the log-softmax of {}" + along, logs))
        steps.append(("unit-length", "{} scaled to unit length (L2)" + along, unit))
    for kind, words, predicted in steps:
        if sides.explained_by(predicted):
            return Cause(
                kind,
                f"{sides.result_name} is {words.format(sides.source_name)}",
                f"Only {sides.result_name} ends with that step, or it has it twice. Apply it once on each side.",
            )
    return None


def _linear(sides: _Sides) -> Cause | None:
    a, b = sides.source, sides.result
    levels = len(np.unique(a))
    if levels < 2 or not np.ptp(b):
        return None
    help = "Look for a scaler, a unit or a temperature that only one side applies to this output."
    offset = float((b - a).mean())
    if sides.explained_by(a + offset, float(np.ptp(b))):
        return Cause("offset", f"B is A {_plus(offset)}, a constant offset", help)
    factor = float((a * b).sum() / (a * a).sum())
    if len(np.unique(a[a != 0])) >= 2 and sides.explained_by(a * factor):
        inverse = f" (A divided by {1 / factor:.5g})" if abs(factor) < 1 else ""
        return Cause("factor", f"B is A times {factor:.5g}{inverse}, a constant factor", help)
    factor = float(((a - a.mean()) * (b - b.mean())).sum() / ((a - a.mean()) ** 2).sum())
    offset = float(b.mean() - factor * a.mean())
    # Measured against the bulk of the values, since a line fits any one peak over a flat rest.
    bulk = float(np.median(np.abs(b - np.median(b))))
    if levels >= 5 and sides.explained_by(a * factor + offset, bulk):
        message = f"B is A times {factor:.5g}, {_plus(offset)}: a constant factor and offset"
        return Cause("factor-and-offset", message, help)
    return None


def _plus(offset: float) -> str:
    if offset < 0:
        return f"minus {-offset:.5g}"
    return f"plus {offset:.5g}"
