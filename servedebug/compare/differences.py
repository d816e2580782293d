"""By how much two arrays' values differ, and how much they may."""

from typing import NamedTuple

import numpy as np

from servedebug.core.binary import as_bytes
from servedebug.core.output import Output
from servedebug.core.shapes import Shape, squeezed, unravel
from servedebug.core.tensor_kinds import blocks
from servedebug.core.values import Array


class Tolerance(NamedTuple):
    """Values agree if |b - a| <= atol + rtol * |a|."""

    rtol: float
    atol: float
    exact_columns: tuple[bool, ...] = ()  # for each place along the last axis, whether it must be equal


EXACT = Tolerance(0.0, 0.0)
# These are wider than one rounding, since another kernel or batch size adds the same numbers in another order.
DEFAULT_TOLERANCES = {
    "float64": Tolerance(1e-5, 1e-8),
    "complex128": Tolerance(1e-5, 1e-8),
    "float32": Tolerance(1e-4, 1e-5),
    "complex64": Tolerance(1e-4, 1e-5),
    "float16": Tolerance(1e-2, 1e-3),
    "bfloat16": Tolerance(5e-2, 1e-2),
}
# Past these sizes a type holds nothing but whole numbers, so being whole no longer marks an id or a count.
_LARGEST_ID = {"float64": 2**53, "float32": 2**24, "float16": 2**11, "bfloat16": 2**8}
_WIDEST_RECORD = 16  # A longer lone row is a list of like values, and no record with a meaning for each place.


class Limits(NamedTuple):
    """What the user allows: --rtol, --atol, --min-cosine and --same-top."""

    rtol: float | None = None
    atol: float | None = None
    min_cosine: float | None = None
    same_top: int | None = None

    @property
    def has_tolerance(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def between(self, a: Output, b: Output) -> Tolerance:
        """For outputs that are `comparable`. What the user didn't give follows their types and values."""
        tolerance = _default(a, b)
        if self.has_tolerance:
            tolerance = tolerance._replace(exact_columns=())
        if self.rtol is not None:
            tolerance = tolerance._replace(rtol=self.rtol)
        if self.atol is not None:
            tolerance = tolerance._replace(atol=self.atol)
        return tolerance


def rounding_between(a: Output, b: Output) -> Tolerance:
    """What rounding in the coarser type can explain. Where all of A is under 1, atol shrinks with its largest value."""
    rtol, atol, _ = max(DEFAULT_TOLERANCES.get(output.dtype, EXACT) for output in (a, b))
    if atol:
        atol = float(f"{atol * min(largest(a.data), 1):.1g}")
    return Tolerance(rtol, atol)


def _default(a: Output, b: Output) -> Tolerance:
    """Whole numbers are ids, classes or counts, where the next one is another answer. They must be equal."""
    if not (a.data.size and a.data.dtype.kind in "fc" and b.data.dtype.kind in "fc"):
        return EXACT
    whole = _whole_columns(a, b)
    if whole.all():
        return EXACT
    tolerance = rounding_between(a, b)
    if whole.any():
        return tolerance._replace(exact_columns=tuple(whole.tolist()))
    return tolerance


def _whole_columns(a: Output, b: Output) -> Array:
    """For each place along the last axis, whether both sides hold only whole numbers there."""
    if a.dtype not in _LARGEST_ID or b.dtype not in _LARGEST_ID:
        return np.zeros(1, bool)
    most = max(_LARGEST_ID[a.dtype], _LARGEST_ID[b.dtype])
    width = a.shape[-1] if a.shape else 1
    if width == a.data.size and width > _WIDEST_RECORD:
        width = 1
    whole = np.ones(width, bool)
    for output in (a, b):
        rows = output.data.reshape(-1, width)
        for part in blocks(len(rows), width):
            block = widened(rows[part])
            is_id = (block == np.round(block)) & (np.abs(block) <= most)
            whole &= (is_id | ~np.isfinite(block)).all(axis=0)
            if not whole.any():
                return whole
    return whole


def largest(array: Array) -> float:
    """The largest finite magnitude, or 0."""
    flat, found = array.reshape(-1), 0.0
    for part in blocks(flat.size):
        sizes = np.abs(flat[part] if flat.dtype in (np.float32, np.float64) else widened(flat[part]))
        top = sizes.max()
        if not np.isfinite(top):
            top = sizes.max(where=np.isfinite(sizes), initial=0)
        found = max(found, float(top))
    return found


class Gap(NamedTuple):
    """The largest differences are among finite numbers, and None where there are none."""

    mismatched: int
    worst_index: Shape | None = None  # of the largest absolute difference, unless a NaN or infinity differs
    max_abs: float | None = None
    max_rel: float | None = None  # to A's value, where that isn't 0
    worst_rel_index: Shape | None = None
    not_finite: int = 0  # of the mismatches


def is_text(array: Array) -> bool:
    return array.dtype.kind not in "biufc"


def comparable(a: Array, b: Array) -> bool:
    """Axes of size 1 don't count: a saved answer often lacks its batch dimension."""
    return squeezed(a.shape) == squeezed(b.shape) and is_text(a) == is_text(b)


def agree(a: Array, b: Array, tolerance: Tolerance) -> bool:
    """Stops at the first block that differs."""
    if not comparable(a, b):
        return False
    a, b = a.reshape(-1), b.reshape(-1)
    return not any(measure(a[part], b[part], tolerance).mismatched for part in _flat_blocks(a.size, tolerance))


def _flat_blocks(size: int, tolerance: Tolerance) -> list[slice]:
    """Each holds whole rows, so that the exact columns keep their places."""
    width = len(tolerance.exact_columns) or 1
    return [slice(part.start * width, part.stop * width) for part in blocks(size // width, width)]


class _Peak:
    """The largest value in the blocks seen so far, and its flat index."""

    def __init__(self) -> None:
        self.value, self.place = 0.0, 0

    def update(self, block: Array, start: int) -> None:
        place = int(block.argmax())
        if block[place] > self.value:
            self.value, self.place = float(block[place]), start + place

    def index(self, shape: Shape) -> Shape | None:
        return unravel(self.place, shape) if self.value else None


def measure(a: Array, b: Array, tolerance: Tolerance) -> Gap:
    """For arrays that are `comparable`."""
    shape = a.shape
    a, b = a.reshape(-1), b.reshape(-1)
    if is_text(a):
        unequal = np.flatnonzero(a != b)  # A text and its own bytes are unequal too, but are no difference.
        differing = [place for place in unequal.tolist() if as_bytes(a[place]) != as_bytes(b[place])]
        return Gap(len(differing), unravel(differing[0], shape) if differing else None)

    if a.dtype == b.dtype and (a == b).all() and np.isfinite(a).any():  # Most saved answers are simply equal.
        return Gap(0, max_abs=0.0, max_rel=0.0)

    absolute, relative, first_broken = _Peak(), _Peak(), _Peak()
    beyond = not_finite = 0
    any_finite = False
    with np.errstate(all="ignore"):
        for part in _flat_blocks(a.size, tolerance):
            distance, size = _distance(a[part], b[part]), np.abs(widened(a[part]))
            finite = np.isfinite(a[part]) & np.isfinite(b[part])
            any_finite = any_finite or bool(finite.any())
            if not finite.all():
                broken = ~finite & (a[part] != b[part]) & ~(np.isnan(a[part]) & np.isnan(b[part]))
                not_finite += int(np.count_nonzero(broken))
                first_broken.update(broken, part.start)
                distance[~finite] = size[~finite] = 0
            if distance.any():
                beyond += int(np.count_nonzero(distance > _allowed(size, tolerance)))
                absolute.update(distance, part.start)
                size[size == 0] = np.inf
                relative.update(distance / size, part.start)
    gap = Gap(beyond + not_finite, first_broken.index(shape) or absolute.index(shape), not_finite=not_finite)
    if any_finite:
        gap = gap._replace(max_abs=absolute.value, max_rel=relative.value, worst_rel_index=relative.index(shape))
    return gap


def _allowed(size: Array, tolerance: Tolerance) -> Array:
    allowed = tolerance.atol + tolerance.rtol * size
    if tolerance.exact_columns:
        allowed.reshape(-1, len(tolerance.exact_columns))[:, np.array(tolerance.exact_columns)] = 0
    return allowed


def widened(array: Array) -> Array:
    return array.astype(np.result_type(array, np.float64))


def _distance(a: Array, b: Array) -> Array:
    ours = widened(a)
    distance: Array = np.abs(ours - b)
    if any(side.dtype.kind in "iu" and side.dtype.itemsize == 8 for side in (a, b)):
        # float64 can't tell large ids apart, so Python's integers measure those.
        in_doubt = (np.abs(ours) >= 2**53) & np.isfinite(distance)
        if a.dtype == b.dtype:
            in_doubt &= a != b
        for place in np.flatnonzero(in_doubt):
            distance[place] = abs(int(a[place].real) - int(b[place].real))
    return distance
