"""How two answers differ: which outputs belong together, and by how much their values part."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from servedebug.core.binary import as_bytes
from servedebug.core.output import Output
from servedebug.core.shapes import Shape, squeezed, unravel
from servedebug.core.values import Array

_NOT_SCORES = re.compile(r"embed|hidden|feature|pool|box|vector|state", re.I)


class Tolerance(NamedTuple):
    """Values agree if |b - a| <= atol + rtol * |a|."""

    rtol: float
    atol: float


EXACT = Tolerance(0.0, 0.0)
# Wider than one rounding, since another kernel or batch size adds the same numbers in another order.
DEFAULT_TOLERANCES = {
    "float64": Tolerance(1e-5, 1e-8),
    "complex128": Tolerance(1e-5, 1e-8),
    "float32": Tolerance(1e-4, 1e-5),
    "complex64": Tolerance(1e-4, 1e-5),
    "float16": Tolerance(1e-2, 1e-3),
    "bfloat16": Tolerance(5e-2, 1e-2),
}


class Limits(NamedTuple):
    """--rtol and --atol. One that is None follows the type."""

    rtol: float | None = None
    atol: float | None = None

    def between(self, a: Output, b: Output) -> Tolerance:
        """The coarser type sets the default."""
        tolerance = max(DEFAULT_TOLERANCES.get(output.dtype, EXACT) for output in (a, b))
        if self.rtol is not None:
            tolerance = tolerance._replace(rtol=self.rtol)
        if self.atol is not None:
            tolerance = tolerance._replace(atol=self.atol)
        return tolerance


class Pair(NamedTuple):
    """An output of A, and its counterpart in B. Either may have none."""

    a: Output | None
    b: Output | None


def paired(ours: Sequence[Output], theirs: Sequence[Output]) -> list[Pair]:
    """By name; the rest by shape, where only one on each side has it."""
    if len(ours) == len(theirs) == 1:
        return [Pair(ours[0], theirs[0])]
    keys: list[Callable[[Output], Hashable]] = [
        lambda output: output.name,
        lambda output: (squeezed(output.shape), is_text(output.data)),
        lambda output: (squeezed(output.shape), output.data.dtype.kind),
    ]
    partners: dict[int, int] = {}
    for key in keys:
        left = _alone_by(key, {place: each for place, each in enumerate(ours) if place not in partners})
        right = _alone_by(key, {place: each for place, each in enumerate(theirs) if place not in partners.values()})
        partners |= {place: right[value] for value, place in left.items() if value in right}
    pairs = [Pair(output, None) for output in ours]
    for mine, other in partners.items():
        pairs[mine] = Pair(ours[mine], theirs[other])
    return pairs + [Pair(None, output) for place, output in enumerate(theirs) if place not in partners.values()]


def _alone_by(key: Callable[[Output], Hashable], outputs: dict[int, Output]) -> dict[Hashable, int]:
    """The place of each output whose key no other shares."""
    places: dict[Hashable, list[int]] = {}
    for place, output in outputs.items():
        places.setdefault(key(output), []).append(place)
    return {value: found[0] for value, found in places.items() if len(found) == 1}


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
    return comparable(a, b) and measure(a, b, tolerance).mismatched == 0


def measure(a: Array, b: Array, tolerance: Tolerance) -> Gap:
    """For arrays that are `comparable`."""
    shape = a.shape
    if not a.size:
        return Gap(0)
    a, b = a.reshape(-1), b.reshape(-1)
    if is_text(a):
        differing = [place for place, (one, other) in enumerate(zip(a, b)) if as_bytes(one) != as_bytes(other)]
        return Gap(len(differing), unravel(differing[0], shape) if differing else None)

    with np.errstate(all="ignore"):
        finite = np.isfinite(a) & np.isfinite(b)
        broken = ~finite & (a != b) & ~(np.isnan(a) & np.isnan(b))
        distance = np.where(finite, _distance(a, b), 0.0)
        size = np.where(finite, np.abs(widened(a)), 0.0)
        relative = np.where(size > 0, distance / size, 0.0)
        beyond = distance > tolerance.atol + tolerance.rtol * size
    not_finite = int(np.count_nonzero(broken))
    gap = Gap(int(np.count_nonzero(beyond)) + not_finite, not_finite=not_finite)
    if finite.any():
        gap = gap._replace(max_abs=float(distance.max()), max_rel=float(relative.max()))
    if gap.max_rel:
        gap = gap._replace(worst_rel_index=unravel(int(relative.argmax()), shape))
    if not_finite:
        return gap._replace(worst_index=unravel(int(broken.argmax()), shape))
    if gap.max_abs:
        return gap._replace(worst_index=unravel(int(distance.argmax()), shape))
    return gap


def widened(array: Array) -> Array:
    return array.astype(np.result_type(array, np.float64))


def _distance(a: Array, b: Array) -> Array:
    distance: Array = np.abs(widened(a) - widened(b))
    if a.dtype.kind in "iu" and b.dtype.kind in "iu":  # float64 can't tell large ids apart
        for place in np.flatnonzero(np.abs(widened(a)) >= 2**53):
            distance[place] = abs(int(a[place]) - int(b[place]))
    return distance


class TopClasses(NamedTuple):
    rows: int
    agreeing: int
    first_change: tuple[int, int] | None  # A's class and B's, in the first row where they differ


def top_classes(a: Output, b: Output) -> TopClasses | None:
    """None unless the outputs can be scores: floats, with the classes along the last axis."""
    shape = a.shape
    while len(shape) > 2 and shape[-1] == 1:  # as a convolution leaves them
        shape = shape[:-1]
    if not (1 <= len(shape) <= 3 and shape[-1] > 1 and a.data.size) or _NOT_SCORES.search(a.name):
        return None
    if not (a.data.dtype.kind == b.data.dtype.kind == "f") or np.isnan(a.data).any() or np.isnan(b.data).any():
        return None
    ours, theirs = (output.data.reshape(-1, shape[-1]).argmax(axis=1) for output in (a, b))
    changed = np.flatnonzero(ours != theirs)
    if not changed.size:
        return TopClasses(len(ours), len(ours), None)
    return TopClasses(len(ours), len(ours) - changed.size, (int(ours[changed[0]]), int(theirs[changed[0]])))
