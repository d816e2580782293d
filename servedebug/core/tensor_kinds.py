"""What a tensor's values are: rows of scores, vectors, or a map of classes. Only its name and values can tell."""

import re
from collections.abc import Iterator
from math import prod

import numpy as np

from servedebug.core.values import Array

_BLOCK = 65_536  # values, few enough that their float64 copies stay in the processor's cache
_NAMED_AS_VECTORS = re.compile(r"embed|hidden|feature|pool|box|vector|state|audio|wav|spectro", re.I)
_NAMED_AS_SCORES = re.compile(r"logit|prob|score", re.I)
_NAMED_AS_MASK = re.compile(r"mask|seg|class|label", re.I)
_SMALLEST_MAP = 4  # pixels a side
MOST_CLASSES = 256
_MOST_UNNAMED_CLASSES = 64  # more levels than this are likelier a grey picture, or quantised values


def blocks(count: int, each: int = 1) -> Iterator[slice]:
    """Slices of `count` items with `each` values apiece, so that work on a large array needs no large copy."""
    step = max(_BLOCK // max(each, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))


def is_whole(array: Array) -> bool:
    """Whether it holds only whole numbers."""
    if array.dtype.kind != "f":
        return array.dtype.kind in "biu"
    flat = array.reshape(-1)
    return all(np.array_equal(flat[part], np.round(flat[part]), equal_nan=True) for part in blocks(flat.size))


def row_width(shape: tuple[int, ...]) -> int | None:
    """The length of the last axis, or None for a batch of pictures or feature maps, which has no such rows."""
    while len(shape) > 2 and shape[-1] == 1:  # A convolution leaves [N, C, 1, 1].
        shape = shape[:-1]
    if not shape or (len(shape) > 3 and prod(shape[1:-1]) > 1):
        return None
    return shape[-1]


def are_vectors(name: str, rows: Array) -> bool:
    """Whether these rows are evidently embeddings, features or sound, whose largest value names no class."""
    if _NAMED_AS_SCORES.search(name):
        return False
    if _NAMED_AS_VECTORS.search(name):
        return True
    first = rows[:16].astype(np.float64)
    with np.errstate(all="ignore"):
        return bool(first.min() < 0 and np.allclose(np.linalg.norm(first, axis=1), 1, atol=0.005))


def class_map(name: str, array: Array) -> Array | None:
    """Each pixel's class, as [N, H, W], if the tensor is a mask or the scores of one."""
    if array.dtype.kind not in "biuf" or not 2 <= array.ndim <= 4 or not array.size or _NAMED_AS_VECTORS.search(name):
        return None
    named = bool(_NAMED_AS_MASK.search(name))
    planes = _planes(array)
    if min(planes.shape[2:]) < _SMALLEST_MAP:
        return None
    if planes.shape[1] > 1:
        return _top_class_map(planes, named)
    maps = planes[:, 0]
    if is_whole(maps):
        return _whole_class_map(maps, named)
    if named and array.ndim > 2 and maps.min() >= 0 and maps.max() <= 1:
        return np.asarray(maps > 0.5).view(np.uint8)
    return None


def _planes(array: Array) -> Array:
    """As [N, C, H, W]. Of four axes, the shorter of the second and the last holds the channels."""
    if array.ndim == 2:
        return array[None, None]
    if array.ndim == 3 and array.shape[-1] == 1:
        return array[None, None, :, :, 0]
    if array.ndim == 3:
        return array[:, None]
    if array.shape[3] < array.shape[1]:
        return array.transpose(0, 3, 1, 2)
    return array


def _top_class_map(planes: Array, named: bool) -> Array | None:
    classes = planes.shape[1]
    if planes.dtype.kind != "f" or classes > MOST_CLASSES:
        return None
    if not named and (classes in (3, 4) or classes > min(planes.shape[2:])):  # It may be a picture, or features.
        return None
    return np.stack([scores.argmax(axis=0).astype(np.uint8) for scores in planes])


def _whole_class_map(maps: Array, named: bool) -> Array | None:
    if maps.dtype.kind == "b":
        return maps.astype(np.uint8)
    low, high = maps.min(), maps.max()
    if not (low >= -1 and high < MOST_CLASSES):  # -1 is a usual mark for "no class". NaN fails this too.
        return None
    if not named and len(np.unique(maps[0])) > min(_MOST_UNNAMED_CLASSES, maps[0].size // 4):
        return None
    return maps.astype(np.int16)
