"""Whether two tensors are one picture, prepared in two ways: its channels, its scaling or its layout."""

import numpy as np

from servedebug.compare.differences import Tolerance, agree, largest
from servedebug.compare.preprocessing import InputChange, Variant, applied, code_of, layout_steps, variants, words_of
from servedebug.compare.result import OutputCause
from servedebug.core.pixels import Layout, layout_of
from servedebug.core.values import Array

_NAME = "x"
_SAMPLE_SIDE = 16
_SMALLEST_SIDE = 4


def other_preparation(a: Array, b: Array, typical: Tolerance) -> OutputCause | None:
    """The changes that make B into A, if both are colour pictures and the usual mistakes account for every value."""
    if b.ndim == 4 and a.ndim == 3:
        a = a[None]
    if a.ndim == 4 and b.ndim == 3:
        b = b[None]
    layout = layout_of(a.shape)
    if layout is None or layout.channels != 3 or min(layout.height, layout.width) < _SMALLEST_SIDE:
        return None
    # Undoing one scaling and applying another rounds at the size of the largest value.
    tolerance = Tolerance(0.0, max(typical.rtol, 1e-4) * largest(a))
    target = _sample(a, layout)
    if np.ptp(target) <= 10 * tolerance.atol:  # Many changes give the same flat picture.
        return None

    for steps in [[], *([step] for step in layout_steps(b.shape, a.shape))]:
        moved = steps[0].apply(b) if steps else b
        if moved.shape != a.shape:
            continue
        sample = {_NAME: _sample(moved, layout)}
        for variant in variants(sample, layouts=False):
            if agree(target, applied(variant, sample)[_NAME], tolerance) and _holds(variant, a, moved, tolerance):
                return _cause((*(InputChange((_NAME,), step) for step in steps), *variant))
    return None


def _sample(array: Array, layout: Layout) -> Array:
    """A grid of the first picture's pixels, on the same axes."""
    steps = {"H": max(layout.height // _SAMPLE_SIDE, 1), "W": max(layout.width // _SAMPLE_SIDE, 1)}
    index = tuple(slice(0, 1) if axis == "N" else slice(None, None, steps.get(axis)) for axis in layout.axes)
    return array[index].astype(np.float32)


def _holds(variant: Variant, a: Array, b: Array, tolerance: Tolerance) -> bool:
    pairs = zip(a[:, None], b[:, None]) if a.ndim == 4 else [(a, b)]
    return all(
        agree(ours, applied(variant, {_NAME: theirs.astype(np.float32)})[_NAME], tolerance) for ours, theirs in pairs
    )


def _cause(variant: Variant) -> OutputCause:
    only_reversed = all(change.label.startswith("bgr") for change in variant)
    return OutputCause(
        "channels-reversed" if only_reversed else "other-preprocessing",
        f"B is A's picture, prepared otherwise: it becomes A after {words_of(variant)}",
        "Make that change where B is prepared.",
        code_of(variant),
    )
