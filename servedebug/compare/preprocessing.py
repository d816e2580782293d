"""The usual mistakes in preparing a model's inputs, as changes to try on a payload, likeliest first."""

import hashlib
import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np

from servedebug.core.pixels import SCALINGS, Layout, layout_of
from servedebug.core.shapes import Shape
from servedebug.core.values import Array

Inputs = Mapping[str, Array]
_MEAN, _DEVIATION = SCALINGS["imagenet"].mean, SCALINGS["imagenet"].deviation
_CAFFE_MEAN = (123.68, 116.779, 103.939)


class Adjustment(NamedTuple):
    """One change to an input. `code` is the NumPy for `apply`: an expression a line, with {x} for the input."""

    label: str  # its kind, and after a colon which one
    words: str
    code: str
    apply: Callable[[Array], Array]
    constants: tuple[str, ...] = ()  # lines that define the names in `code`
    is_unlikely: bool = False  # It undoes a scaling that the range of the values speaks against.


class InputChange(NamedTuple):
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
            return "\n".join(f"{variables[0]} = {line}" for line in self.step.code.format(x=variables[0]).splitlines())
        return f"{', '.join(variables)} = {', '.join(reversed(variables))}"


Variant = tuple[InputChange, ...]


def words_of(variant: Variant) -> str:
    return ", then ".join(dict.fromkeys(change.words for change in variant))


def code_of(variant: Variant) -> str:
    """A statement a line, after the constants that they use."""
    constants = dict.fromkeys(line for change in variant if change.step for line in change.step.constants)
    return "\n".join([*constants, *(change.code for change in variant)])


def _variable(name: str) -> str:
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    if plain.isidentifier() and not keyword.iskeyword(plain) and plain not in ("np", "mean", "mean_pixel", "std"):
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


def variants(inputs: Inputs, layouts: bool = True) -> Iterator[Variant]:
    """Each gives other inputs than the payload and all before it. Without `layouts`, no pixel is moved."""
    seen = {_digest(inputs)}
    for variant in _candidates(inputs):
        if not layouts and any(change.label.startswith("layout") for change in variant):
            continue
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


def _subjects(inputs: Inputs) -> Inputs:
    """The pictures, or where there is none, the floats."""
    numeric = {name: array for name, array in inputs.items() if array.dtype.kind in "iuf" and array.size}
    pictures = {name: array for name, array in numeric.items() if _layout(array.shape)}
    return pictures or {name: array for name, array in numeric.items() if array.dtype.kind == "f"}


def _swaps(inputs: Inputs) -> list[Variant]:
    return [
        (InputChange((one, other)),)
        for one, other in combinations(inputs, 2)
        if inputs[one].shape == inputs[other].shape and inputs[one].dtype.kind == inputs[other].dtype.kind
    ]


def _candidates(inputs: Inputs) -> Iterator[Variant]:
    each = [_mistakes(name, array) for name, array in _subjects(inputs).items()]
    swaps = _swaps(inputs)
    # One program prepares all of a request's pictures, so they are first changed alike.
    layouts, channels, scalings, rare = (_alike([mine[kind] for mine in each]) for kind in range(4))
    groups = [swaps, layouts, channels, scalings]
    pairs = [pair for one, other in combinations(groups, 2) for pair in product(one, other)]
    yield from chain(channels, scalings, layouts, swaps)
    yield from (first + second for first, second in pairs)
    # ImageNet's numbers differ by channel, so it matters which of two mistakes came first.
    # A change that normalises again by itself is left out, as it assumes the payload's own scaling.
    stand_alone = [variant for variant in channels if variant[0].label == "bgr:before-normalizing"]
    yield from (second + first for first, second in pairs if first not in swaps and first not in stand_alone)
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


def _layout(shape: Shape) -> Layout | None:
    if len(shape) in (3, 4) and shape[-3] == shape[-1] == 3:  # Either end will do for a trial.
        return Layout("NCHW"[-len(shape) :], shape[-2], 3, 3)
    return layout_of(shape)


def _mistakes(name: str, array: Array) -> _Mistakes:
    def on_input(sequences: list[list[Adjustment]]) -> list[Variant]:
        return [tuple(InputChange((name,), step) for step in steps) for steps in sequences]

    layout = _layout(array.shape)
    axis = None
    layouts, channels, scalings, rare = [], [], [], []
    if layout and layout.channels == 3:
        axis = layout.axes.index("C")
        layouts = [[step] for step in _reshapes(array.shape, layout)]
        channels = [[_bgr(array.ndim, axis)]]
    if layout and layout.height == layout.width:
        rare.append([_sides_swapped(layout)])
    if array.dtype.kind == "f":
        by_range = _scalings(array.ndim, axis)
        present = _ranges_of(array)
        scalings = [steps for found in present for steps in by_range[found]]
        others = [steps for found in by_range if found not in present for steps in by_range[found]]
        rare += [[step._replace(is_unlikely=True) for step in steps] for steps in others]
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
    mean, constant = _by_channel("mean_pixel", _CAFFE_MEAN, rank, axis)
    centre = Adjustment(
        "normalize:mean-only", "subtracting ImageNet's mean", "{x} - mean_pixel", lambda x: x - mean, (constant,)
    )
    ways["none"] += [[_DIVIDE, apply], [centre], [apply]]
    ways["unit"] += [[apply], [undo]]
    ways["symmetric"] += [[_SYMMETRIC_TO_UNIT, apply]]
    ways["imagenet"] += [[undo], [undo, _MULTIPLY], [undo, _UNIT_TO_SYMMETRIC], [undo, _MULTIPLY, apply]]
    ways["other"] += [[undo], [undo, _DIVIDE, apply], [undo, _DIVIDE]]
    return ways


def _by_channel(name: str, numbers: tuple[float, ...], rank: int, axis: int) -> tuple[Array, str]:
    """Numbers that broadcast along the channels, and the line that defines them."""
    line = f"{name} = np.float32({list(numbers)})"
    if axis == rank - 1:
        return np.array(numbers, np.float32), line
    return np.array(numbers, np.float32).reshape(3, 1, 1), f"{line}.reshape(3, 1, 1)"


def _normalizing(rank: int, axis: int) -> tuple[Adjustment, Adjustment]:
    mean, mean_line = _by_channel("mean", _MEAN, rank, axis)
    std, std_line = _by_channel("std", _DEVIATION, rank, axis)
    words, lines = "ImageNet's mean and deviation", (mean_line, std_line)
    apply = Adjustment(
        "normalize:imagenet", f"applying {words}", "({x} - mean) / std", lambda x: (x - mean) / std, lines
    )
    undo = Adjustment(
        "normalize:undo-imagenet", f"undoing {words}", "{x} * std + mean", lambda x: x * std + mean, lines
    )
    return apply, undo


def _bgr(rank: int, axis: int) -> Adjustment:
    index = "..., ::-1" if axis == rank - 1 else ":, " * axis + "::-1"
    return Adjustment("bgr", "reversing the channels (RGB, BGR)", f"{{x}}[{index}]", lambda x: np.flip(x, axis))


def _bgr_under_normalizing(rank: int, axis: int) -> Adjustment:
    """OpenCV's BGR, normalised with the numbers for RGB."""
    apply, undo = _normalizing(rank, axis)
    flip = _bgr(rank, axis)
    return Adjustment(
        "bgr:before-normalizing",
        "reversing the channels (RGB, BGR) before ImageNet's mean and deviation are applied",
        "\n".join(step.code for step in (undo, flip, apply)),
        lambda x: apply.apply(flip.apply(undo.apply(x))),
        apply.constants,
    )


def layout_steps(shape: Shape, wanted: Shape) -> list[Adjustment]:
    """The ways to move the pixels of colour pictures of one shape, so that they have the shape that is wanted."""
    layout = _layout(shape)
    if layout is None or layout.channels != 3:
        return []
    if shape == wanted:
        return [*_reshapes(shape, layout), _sides_swapped(layout)]
    axes = _to_other_end(layout)
    words = f"moving the channels {'last' if layout.axes.endswith('CHW') else 'first'}"
    return [
        Adjustment("layout:channels", words, f"{{x}}.transpose{axes}", lambda x: x.transpose(axes)),
        Adjustment(
            "layout:reshape", f"reshaping to {list(wanted)}", f"{{x}}.reshape{wanted}", lambda x: x.reshape(wanted)
        ),
        _sides_swapped(layout),
    ]


def _to_other_end(layout: Layout) -> tuple[int, ...]:
    """The transposition that moves the channels from first to last, or back."""
    batch = layout.axes[:-3]
    order = batch + ("HWC" if layout.axes.endswith("CHW") else "CHW")
    return tuple(layout.axes.index(axis) for axis in order)


def _reshapes(shape: Shape, layout: Layout) -> list[Adjustment]:
    """The payload was reshaped where it should have been transposed, or the reference's input was."""
    there = _to_other_end(layout)
    back = tuple(np.argsort(there).tolist())
    other_shape = tuple(shape[axis] for axis in there)
    return [
        Adjustment(
            "layout:transpose",
            "transposing the channels into place, where they were reshaped",
            f"{{x}}.reshape{other_shape}.transpose{back}",
            lambda x: x.reshape(other_shape).transpose(back),
        ),
        Adjustment(
            "layout:reshape",
            "reshaping the channels into place, where they were transposed",
            f"{{x}}.transpose{there}.reshape{shape}",
            lambda x: x.transpose(there).reshape(shape),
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
