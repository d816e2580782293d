"""The figures that people decide by: cosines for vectors, the best classes for scores, and the overlap of masks."""

from typing import NamedTuple

import numpy as np

from servedebug.core.output import Output
from servedebug.core.shapes import Shape, unravel
from servedebug.core.tensor_kinds import MOST_CLASSES, are_vectors, blocks, class_map, row_width
from servedebug.core.values import Array

_MOST_PASSES = 32  # Up to here, taking out the best again and again is faster than sorting.
_TIE = 1e-6  # of a score: a lead this small is the rounding of float32, and either class may win
_LONE_TIE = 1e-4  # more than float32's tolerance at a half, so that only a coarser type is held to more


class PairedRows(NamedTuple):
    """Both sides as tables of one shape."""

    a: Array
    b: Array
    are_scores: bool  # whether the largest value of a row can name a class
    outer: Shape  # the axes that count the rows

    def name(self, row: int | np.intp) -> str:
        """Such as "row 3", or for a batch of sequences, "row [1, 7]"."""
        return f"row {list(unravel(int(row), self.outer)) if len(self.outer) > 1 else row}"


def rows_of(a: Output, b: Output) -> PairedRows | None:
    """A row is the last axis, or one whole sample of a batch of pictures. None where no row has several numbers."""
    if not (a.data.size and a.shape and all(map(_holds_measures, (a.data, b.data)))):
        return None
    last_axis = row_width(a.shape)
    width = last_axis or a.data.size // a.shape[0]
    if width < 2:
        return None
    ours, theirs = a.data.reshape(-1, width), b.data.reshape(-1, width)
    are_scores = last_axis is not None and ours.dtype.kind == theirs.dtype.kind == "f" and not are_vectors(a.name, ours)
    outer = a.shape[:2] if a.data.ndim == 3 and a.shape[2] == width else (len(ours),)
    return PairedRows(ours, theirs, are_scores, outer)


def _holds_measures(array: Array) -> bool:
    """Floats, or the 8-bit integers that they are quantised to. Wider integers are ids or counts."""
    return array.dtype.kind == "f" or array.dtype.name in ("int8", "uint8")


class Likeness(NamedTuple):
    cosines: Array  # one a row
    noise: float  # the size of the difference, as a share of how far A's values lie from their row's mean

    @property
    def lowest(self) -> float:
        return float(self.cosines.min())

    @property
    def mean(self) -> float:
        return float(self.cosines.mean())


def likeness(rows: PairedRows) -> Likeness:
    """Two rows of zeros have the cosine 1. NaN and infinity count as 0, since `measure` reports those."""
    count, width = rows.a.shape
    cosines = np.empty(count)
    difference = spread = 0.0
    with np.errstate(all="ignore"):
        for part in blocks(count, width):
            ours, theirs = _finite(rows.a[part]), _finite(rows.b[part])
            aa, bb, ab = (np.einsum("ij,ij->i", *pair) for pair in ((ours, ours), (theirs, theirs), (ours, theirs)))
            cosines[part] = np.where((ours == theirs).all(axis=1), 1.0, np.nan_to_num(ab / np.sqrt(aa) / np.sqrt(bb)))
            difference += (aa + bb - 2 * ab).sum()
            spread += (aa - ours.sum(axis=1) ** 2 / width).sum()
        noise = np.sqrt(np.abs(difference) / spread) if spread > 0 else np.inf
    # Rounding to 12 places gives parallel rows the cosine 1, and not 0.9999999999999999.
    return Likeness(cosines.clip(-1, 1).round(12), float(noise))


def _finite(block: Array) -> Array:
    numbers = block.astype(np.float64)
    finite = np.isfinite(numbers)
    if not finite.all():
        numbers[~finite] = 0
    return numbers


class Ranks(NamedTuple):
    """The rows whose best classes differ, and those classes on each side."""

    rows: Array
    a: Array  # [rows, K]
    b: Array


NO_CHANGE = Ranks(np.empty(0, np.intp), np.empty((0, 1), np.intp), np.empty((0, 1), np.intp))


def changed_ranks(rows: PairedRows, best: int = 1) -> Ranks:
    """The rows that don't have the same `best` classes in the same order."""
    ours, theirs = _best(rows.a, best), _best(rows.b, best)
    is_changed = (ours != theirs).any(axis=1)
    # A row of equal scores, such as all zeros, has no best class, though argmax calls it the first.
    firsts = np.flatnonzero(ours[:, 0] == 0)
    is_changed[firsts] |= _is_flat(rows.a[firsts]) != _is_flat(rows.b[firsts])
    changed = np.flatnonzero(is_changed)
    return Ranks(changed, ours[changed], theirs[changed])


def _is_flat(scores: Array) -> Array:
    is_flat: Array = (scores == scores[:, :1]).all(axis=1)
    return is_flat


def _best(scores: Array, count: int) -> Array:
    """Each row's best classes, the best first. Of equal scores the earlier wins, as with argmax."""
    count = min(count, scores.shape[1])
    found = np.empty((len(scores), count), np.intp)
    for part in blocks(*scores.shape):
        if count == 1:
            found[part, 0] = scores[part].argmax(axis=1)
        elif count > _MOST_PASSES:
            found[part] = np.argsort(-scores[part].astype(np.float64), axis=1, kind="stable")[:, :count]
        else:
            left = scores[part].astype(np.float64)
            for rank in range(count):
                found[part, rank] = left.argmax(axis=1)
                left[np.arange(len(left)), found[part, rank]] = -np.inf
    return found


def flips(rows: PairedRows, top: Ranks) -> int:
    """How many rows have another top class, leaving out those where both sides all but tie."""
    is_clear = np.zeros(len(top.rows), bool)
    with np.errstate(all="ignore"):
        for scores in (rows.a, rows.b):
            one, other = (scores[top.rows, classes[:, 0]].astype(np.float64) for classes in (top.a, top.b))
            is_clear |= np.abs(one - other) > _TIE * np.abs(one)
    return int(np.count_nonzero(is_clear))


def crosses_a_half(a: Output, b: Output) -> bool:
    """Whether a model with one probability a sample gives some sample the other of its two classes."""
    if a.data.dtype.kind != "f" or b.data.dtype.kind == "c":
        return False
    if not a.data.size or (a.data.size > 1 and a.shape[1:] != (1,)):
        return False
    ours, theirs = (side.data.reshape(-1).astype(np.float64) for side in (a, b))
    if not 0 <= ours.min() <= ours.max() <= 1:
        return False
    return bool((((ours > 0.5) != (theirs > 0.5)) & (np.abs(ours - theirs) > _LONE_TIE)).any())


def overlap(a: Output, b: Output) -> dict[int, float] | None:
    """For masks, each class's pixels on both sides as a share of its pixels on either: intersection over union."""
    ours = class_map(a.name, a.data)
    theirs = None if ours is None else class_map(a.name, b.data.reshape(a.shape))
    if ours is None or theirs is None:
        return None
    ours, theirs = ours.reshape(-1), theirs.reshape(-1)
    bins = MOST_CLASSES + 1  # Classes start at -1.
    both, either = np.zeros(bins), np.zeros(bins)
    for part in blocks(ours.size):
        one, other = ours[part].astype(np.intp) + 1, theirs[part].astype(np.intp) + 1
        same = np.bincount(one[one == other], minlength=bins)
        both += same
        either += np.bincount(one, minlength=bins) + np.bincount(other, minlength=bins) - same
    return {int(place) - 1: float(both[place] / either[place]) for place in np.flatnonzero(either)}
