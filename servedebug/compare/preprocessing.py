"""The usual mistakes in preparing a model's inputs, as changes to try on a payload, likeliest first."""

import hashlib
import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np

from servedebug.core.pixels import SCALINGS, Layout, layout_of
from servedebug.core.values import Array

Inputs = Mapping[str, Array]
_MEAN, _DEVIATION = SCALINGS["imagenet"].mean, SCALINGS["imagenet"].deviation
_CAFFE_MEAN = (123.68, 116.779, 103.939)


class Adjustment(NamedTuple):
    """One change to an input. `code` is the NumPy for `apply`, with {x} for the input."""

    label: str  # its kind, and after a colon which one
    words: str
    code: str
    apply: Callable[[Array], Array]


class Change(NamedTuple):
    """A step on one input, or with no step, an exchange of two."""

    names: tuple[str, ...]
    step: Adjustment | None = None

    @property
    def label(self) -> str:
        return self.step.label if self.step else f"swap:{','.join(self.names)}"

    @property
    def words(self) -> str:
        return self.step.words if self.step else f"swapping {' and '.join(self.names)}"

    @property
    def code(self) -> str:
        variables = [_variable(name) for name in self.names]
        if self.step:
            return f"{variables[0]} = {self.step.code.format(x=variables[0])}"
        return f"{', '.join(variables)} = {', '.join(reversed(variables))}"


Variant = tuple[Change, ...]


def _variable(name: str) -> str:
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    if plain.isidentifier() and not keyword.iskeyword(plain) and plain != "np":
        return plain
    return f"input_{plain}"


def applied(variant: Variant, inputs: Inputs) -> dict[str, Array]:
    changed = dict(inputs)
    with np.errstate(all="ignore"):
        for names, step in variant:
            if step:
                changed[names[0]] = step.apply(changed[names[0]])
            else:
                changed[names[0]], changed[names[1]] = changed[names[1]], changed[names[0]]
        return {name: array.astype(inputs[name].dtype, order="C") for name, array in changed.items()}


def variants(inputs: Inputs) -> Iterator[Variant]:
    """Each gives other inputs than the payload and all before it."""
    seen = {_digest(inputs)}
    for variant in _candidates(inputs):
        digest = _digest(applied(variant, inputs))
        if digest not in seen:
            seen.add(digest)
            yield variant


def _digest(inputs: Inputs) -> bytes:
    digest = hashlib.sha256()
    for array in inputs.values():
        digest.update(repr(array.tolist()).encode() if array.dtype.kind == "O" else array.tobytes())
    return digest.digest()


class _Mistakes(NamedTuple):
    """Ways to undo one mistake each, in the order in which a pair of them is best undone."""

    layouts: list[Variant]
    channels: list[Variant]
    scalings: list[Variant]
    rare: list[Variant]


def _candidates(inputs: Inputs) -> Iterator[Variant]:
    numeric = {name: array for name, array in inputs.items() if array.dtype.kind in "iuf" and array.size}
    pictures = {name: array for name, array in numeric.items() if _layout(array)}
    subjects = pictures or {name: array for name, array in numeric.items() if array.dtype.kind == "f"}
    each = [_mistakes(name, array) for name, array in subjects.items()]
    swaps: list[Variant] = [
        (Change((one, other)),)
        for one, other in combinations(inputs, 2)
        if inputs[one].shape == inputs[other].shape and inputs[one].dtype.kind == inputs[other].dtype.kind
    ]
    # One program prepares all of a request's pictures, so they are first changed alike.
    layouts, channels, scalings, rare = (_alike([mine[kind] for mine in each]) for kind in range(4))
    groups = [swaps, layouts, channels, scalings]
    pairs = [pair for one, other in combinations(groups, 2) for pair in product(one, other)]
    yield from chain(channels, scalings, layouts, swaps)
    yield from (first + second for first, second in pairs)
    # ImageNet's numbers differ by channel, so it matters which of two mistakes came first.
    yield from (second + first for first, second in pairs if first not in swaps)
    yield from rare
    for mine in each:
        yield from chain(mine.channels, mine.scalings, mine.layouts)
    yield from (first + second for first, second in product(channels + layouts + swaps, rare))
    yield from (first + second for first, second in combinations(swaps, 2))


def _alike(choices: list[list[Variant]]) -> list[Variant]:
    """The variants of several inputs, joined where they make the same change."""
    joined: dict[tuple[str, ...], Variant] = {}
    for variant in chain.from_iterable(choices):
        labels = tuple(change.label for change in variant)
        joined[labels] = joined.get(labels, ()) + variant
    return list(joined.values())


def _layout(array: Array) -> Layout | None:
    if array.ndim in (3, 4) and array.shape[-3] == array.shape[-1] == 3:  # either end will do for a trial
        return Layout("NCHW"[-array.ndim :], array.shape[-2], 3, 3)
    return layout_of(array.shape)


def _mistakes(name: str, array: Array) -> _Mistakes:
    def on_input(sequences: list[list[Adjustment]]) -> list[Variant]:
        return [tuple(Change((name,), step) for step in steps) for steps in sequences]

    layout = _layout(array)
    axis = None
    layouts, channels, scalings, rare = [], [], [], []
    if layout and layout.channels == 3:
        axis = layout.axes.index("C")
        layouts = [[step] for step in _layout_steps(array, layout, axis)]
        channels = [[_bgr(axis)]]
    if layout and layout.height == layout.width:
        rare.append([_sides_swapped(layout)])
    if array.dtype.kind == "f":
        by_range = _scalings(array.ndim, axis)
        present = _ranges_of(array)
        scalings = [steps for found in present for steps in by_range[found]]
        rare += [steps for found in by_range if found not in present for steps in by_range[found]]
        if axis is not None and "imagenet" in present:
            channels.append([_bgr_under_normalizing(array.ndim, axis)])
    return _Mistakes(on_input(layouts), on_input(channels), on_input(scalings), on_input(rare))


def _ranges_of(array: Array) -> list[str]:
    """The scalings that the values could have now."""
    low, high = float(array.min()), float(array.max())
    if low >= 0 and high <= 1:
        return ["unit"]
    if low >= -1 and high <= 1:
        return ["symmetric", "imagenet"]
    if low >= -2.2 and high <= 2.7:
        return ["imagenet"]
    if low >= 0 and high <= 255:
        return ["none"]
    return ["other"]


_DIVIDE = Adjustment("scale:divide-by-255", "dividing by 255", "{x} / 255", lambda x: x / 255)
_MULTIPLY = Adjustment("scale:times-255", "multiplying by 255", "{x} * 255", lambda x: x * 255)
_UNIT_TO_SYMMETRIC = Adjustment("scale:unit-to-symmetric", "scaling 0..1 to -1..1", "{x} * 2 - 1", lambda x: x * 2 - 1)
_SYMMETRIC_TO_UNIT = Adjustment(
    "scale:symmetric-to-unit", "scaling -1..1 to 0..1", "({x} + 1) / 2", lambda x: (x + 1) / 2
)
_255_TO_SYMMETRIC = Adjustment(
    "scale:255-to-symmetric", "scaling 0..255 to -1..1", "{x} / 127.5 - 1", lambda x: x / 127.5 - 1
)
_SYMMETRIC_TO_255 = Adjustment(
    "scale:symmetric-to-255", "scaling -1..1 to 0..255", "({x} + 1) * 127.5", lambda x: (x + 1) * 127.5
)


def _scalings(rank: int, axis: int | None) -> dict[str, list[list[Adjustment]]]:
    """For each scaling that a payload may have, the steps to the others."""
    ways = {
        "none": [[_DIVIDE], [_255_TO_SYMMETRIC]],
        "unit": [[_MULTIPLY], [_UNIT_TO_SYMMETRIC], [_DIVIDE]],
        "symmetric": [[_SYMMETRIC_TO_UNIT], [_SYMMETRIC_TO_255]],
        "imagenet": [],
        "other": [[_DIVIDE]],
    }
    if axis is None:
        return ways
    apply, undo = _normalizing(rank, axis)
    mean, mean_code = _by_channel(_CAFFE_MEAN, rank, axis)
    centre = Adjustment(
        "normalize:mean-only", "subtracting ImageNet's mean", f"{{x}} - {mean_code}", lambda x: x - mean
    )
    ways["none"] += [[_DIVIDE, apply], [centre], [apply]]
    ways["unit"] += [[apply], [undo]]
    ways["symmetric"] += [[_SYMMETRIC_TO_UNIT, apply]]
    ways["imagenet"] += [[undo], [undo, _MULTIPLY], [undo, _UNIT_TO_SYMMETRIC], [undo, _MULTIPLY, apply]]
    ways["other"] += [[undo], [undo, _DIVIDE, apply], [undo, _DIVIDE]]
    return ways


def _by_channel(numbers: tuple[float, ...], rank: int, axis: int) -> tuple[Array, str]:
    """Numbers that broadcast along the channels, and their code."""
    if axis == rank - 1:
        return np.array(numbers, np.float32), f"np.float32({list(numbers)})"
    return np.array(numbers, np.float32)[:, None, None], f"np.float32({list(numbers)})[:, None, None]"


def _normalizing(rank: int, axis: int) -> tuple[Adjustment, Adjustment]:
    mean, mean_code = _by_channel(_MEAN, rank, axis)
    deviation, deviation_code = _by_channel(_DEVIATION, rank, axis)
    apply = Adjustment(
        "normalize:imagenet",
        "applying ImageNet's mean and deviation",
        f"({{x}} - {mean_code}) / {deviation_code}",
        lambda x: (x - mean) / deviation,
    )
    undo = Adjustment(
        "normalize:undo-imagenet",
        "undoing ImageNet's mean and deviation",
        f"{{x}} * {deviation_code} + {mean_code}",
        lambda x: x * deviation + mean,
    )
    return apply, undo


def _bgr(axis: int) -> Adjustment:
    return Adjustment("bgr", "reversing the channels (RGB, BGR)", f"np.flip({{x}}, {axis})", lambda x: np.flip(x, axis))


def _bgr_under_normalizing(rank: int, axis: int) -> Adjustment:
    """OpenCV's BGR, normalised with the numbers for RGB."""
    apply, undo = _normalizing(rank, axis)
    flip = _bgr(axis)
    return Adjustment(
        "bgr:before-normalizing",
        "reversing the channels (RGB, BGR) before ImageNet's mean and deviation are applied",
        apply.code.format(x=flip.code.format(x=undo.code)),
        lambda x: apply.apply(flip.apply(undo.apply(x))),
    )


def _layout_steps(array: Array, layout: Layout, axis: int) -> list[Adjustment]:
    """The payload was reshaped where it should have been transposed, or the reference's input was."""
    other_end = -1 if layout.axes.endswith("CHW") else -3
    shape, other_shape = array.shape, np.moveaxis(array, axis, other_end).shape
    return [
        Adjustment(
            "layout:transpose",
            "transposing the channels into place, where the payload was reshaped",
            f"np.moveaxis({{x}}.reshape{other_shape}, {other_end}, {axis})",
            lambda x: np.moveaxis(x.reshape(other_shape), other_end, axis),
        ),
        Adjustment(
            "layout:reshape",
            "reshaping the channels into place, where the payload was transposed",
            f"np.moveaxis({{x}}, {axis}, {other_end}).reshape{shape}",
            lambda x: np.moveaxis(x, axis, other_end).reshape(shape),
        ),
    ]


def _sides_swapped(layout: Layout) -> Adjustment:
    height, width = layout.axes.index("H"), layout.axes.index("W")
    return Adjustment(
        "layout:height-and-width",
        "exchanging height and width",
        f"{{x}}.swapaxes({height}, {width})",
        lambda x: x.swapaxes(height, width),
    )
