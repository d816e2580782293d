"""The ways in which a shape, or a flat list of values, can be read as the shape that a model takes."""

import re
from itertools import combinations
from typing import Any

from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import Shape, fits
from servedebug.formats.json.literal import dumps

_MOST_AXES = 10  # beyond it there are too many places for a 1 to try them all
_MOST_CHANNELS = 4
_SHORTEST_SIDE = 4


def unit_readings(actual: Shape, expected: Shape) -> list[Shape]:
    """The shapes that fit once axes of size one are added or removed, which moves no value. The likeliest is first."""
    if len(actual) > len(expected):
        candidates = _without_ones(actual, len(actual) - len(expected))
    else:
        candidates = _with_ones(actual, expected)
    return [shape for shape in dict.fromkeys(candidates) if fits(shape, expected)]


def _without_ones(actual: Shape, surplus: int) -> list[Shape]:
    if len(actual) > _MOST_AXES:
        return [actual[surplus:]] if set(actual[:surplus]) == {1} else []
    # From the last axis back, so that a reading which keeps the number of samples comes first.
    ones = [axis for axis in reversed(range(len(actual))) if actual[axis] == 1]
    return [
        tuple(size for axis, size in enumerate(actual) if axis not in dropped)
        for dropped in combinations(ones, surplus)
    ]


def _with_ones(actual: Shape, expected: Shape) -> list[Shape]:
    if len(expected) > _MOST_AXES:
        return [(1, *actual)]
    places = list(range(len(expected)))
    if _is_image(actual, expected):  # nobody leaves out a height or width because it is one pixel
        places = [axis for axis in places if axis == 0 or expected[axis] != -1]
    shapes = []
    for added in combinations(places, len(expected) - len(actual)):
        sizes = iter(actual)
        shapes.append(tuple(1 if axis in added else next(sizes) for axis in range(len(expected))))
    return shapes


def _is_image(actual: Shape, expected: Shape) -> bool:
    """Whether this is one picture, for an input that takes a batch of them."""
    if len(expected) != 4 or len(actual) < 2:
        return False
    if len(actual) == 2:
        return 1 in (expected[1], expected[3]) and min(actual) >= _SHORTEST_SIDE
    channels_first = actual[0] <= _MOST_CHANNELS and expected[1] == actual[0] and min(actual[1:]) >= _SHORTEST_SIDE
    channels_last = actual[2] <= _MOST_CHANNELS and min(actual[:2]) >= _SHORTEST_SIDE
    return channels_first or channels_last


def may_be_colour(shape: Shape) -> bool:
    """Whether this batch of grey images has as many values as one RGB or RGBA image."""
    return len(shape) == 4 and 1 in (shape[1], shape[3]) and shape[0] in (3, 4)


def has_channels_for_width(shape: Shape, expected: Shape) -> bool:
    """Whether this is a colour image whose rows would become samples, and whose channels a variable width."""
    return len(shape) == 4 and shape[0] > 1 and shape[2:] in ((3, 1), (4, 1)) and expected[2] == -1


def rows_of_others(request: Request, tensor: Tensor) -> int | None:
    """The number of samples, where the request's other inputs are well shaped and agree on it."""
    counts = {
        other.shape[0]
        for other in request.tensors
        if other is not tensor and other.shape and _is_batched(other) and other.spec and not other.spec.optional
    }
    return counts.pop() if len(counts) == 1 else None


def _is_batched(tensor: Tensor) -> bool:
    wanted = tensor.spec.shape if tensor.spec else None
    if not wanted or tensor.shape is None:
        return False
    # A lone variable size is as often a length as a batch.
    return len(wanted) > 1 and wanted[0] == -1 and fits(tensor.shape, wanted)


def written_sizes(shape: Any) -> Shape | None:
    """Sizes written as strings, floats or null, or in a nested list or a string. -1 stands for an unstated one."""
    if shape is None or isinstance(shape, dict):
        return None
    sizes = []
    for word in re.findall(r"-?[0-9]{1,18}(?:\.[0-9]*)?|null|None|\?", dumps(shape)[:1000]):
        if word[0] not in "-0123456789":
            sizes.append(-1)
        elif float(word).is_integer():
            sizes.append(max(int(word.partition(".")[0]), -1))
        else:
            return None
    return tuple(sizes) or None
