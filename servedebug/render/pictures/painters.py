"""The ways to draw a tensor: as photos, as masks, as bars or as a heat map.

A painter holds one array, or the two sides of a comparison in one shape, and draws them a sample at a time.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from servedebug.core.extent import Extent
from servedebug.core.pixels import SCALINGS, Layout, Scaling, layout_of
from servedebug.core.tensor_kinds import are_vectors, blocks, class_map, row_width
from servedebug.core.values import Array
from servedebug.render.pictures import colours
from servedebug.render.pictures.colours import NOT_FINITE, NOT_FINITE_ENTRY, Ramp, figure
from servedebug.render.pictures.sheet import INK, PAPER, RULE, Colour, fitted, font

Legend = tuple[tuple[Colour, str], ...]
SIDE = 232  # pixels, so that four tiles fit across the sheet
_NAMED_AS_IMAGE = re.compile(r"image|img|pixel|photo|frame|depth|alpha|matte", re.I)
_MOST_BARS, _BEST_BARS, _MOST_BAR_ROWS, _BAR = 24, 10, 8, 18
_FIGURES = 78  # pixels for the value beside a bar
_MOST_CLASSES_LISTED = 24


class Painter(ABC):
    noun = "sample"  # what one tile shows

    def __init__(self, sides: Sequence[Array], extents: Sequence[Extent]) -> None:
        """The first axis of each side counts the tiles."""
        self.sides, self.extents = sides, extents
        self.count = len(sides[0])
        self.differences: Ramp | None = None

    @abstractmethod
    def tile(self, side: int, sample: int) -> Image.Image: ...

    @abstractmethod
    def difference(self, sample: int) -> Image.Image: ...

    def label(self, side: int, sample: int) -> str:
        """What tells a tile from the others of its side."""
        return f"{self.noun} {sample}" if self.count > 1 else ""

    def caption(self, side: int) -> str | None:
        """What was done to the values to show them."""
        return None

    def legend(self) -> Legend:
        return (NOT_FINITE_ENTRY,) if any(extent.not_finite for extent in self.extents) else ()


def painter_for(
    name: str, sides: Sequence[Array], extents: Sequence[Extent], is_input: bool, labels: Sequence[str]
) -> Painter:
    """For real numbers, of which there is at least one."""
    layout = _layout(name, sides[0].shape, is_input)
    if not (layout and is_input) and not any(extent.not_finite for extent in extents):
        maps = [found for side in sides if (found := class_map(name, side)) is not None]
        # The first axis of a colour picture, [3, H, W], would pass for a batch of masks.
        if len(maps) == len(sides) and not (layout and layout.channels > 1 and sides[0].ndim == 3):
            return Masks(maps, extents, sides[0], labels)
    if layout:
        return Photos(sides, extents, layout)
    if rows := _rows_for_bars(name, sides, is_input):
        return Bars(rows, extents, labels)
    return HeatMaps(sides, extents)


def _rows_for_bars(name: str, sides: Sequence[Array], is_input: bool) -> list[Array] | None:
    """A few rows that are short, or that hold scores, of which only the best matter."""
    first = sides[0]
    last_axis = row_width(first.shape or (1,))
    width = first.size if last_axis == 1 else last_axis  # One value a row is drawn as one list.
    if width is None or first.size // width > _MOST_BAR_ROWS:
        return None
    rows = [side.reshape(-1, width) for side in sides]
    are_scores = first.dtype.kind == "f" and last_axis != 1 and not (is_input or are_vectors(name, rows[0]))
    return rows if width <= _MOST_BARS or are_scores else None


def _layout(name: str, shape: tuple[int, ...], is_input: bool) -> Layout | None:
    """How the shape holds pictures, if it does. Three axes are often a batch of sequences, and need more evidence."""
    named = bool(_NAMED_AS_IMAGE.search(name))
    layout = layout_of(shape[-4:])  # A video's frames count as a batch.
    if layout and len(shape) == 3 and not named and (layout.channels != 3 or not _is_photo_shaped(layout)):
        layout = None
    if layout is None and len(shape) in (2, 3):
        grey = Layout("NHW"[-len(shape) :], shape[-2], shape[-1], 1)
        is_square = is_input and len(shape) == 3 and shape[-2] == shape[-1]
        layout = grey if _is_photo_shaped(grey) and (named or is_square) else None
    if layout is None or min(layout.height, layout.width) < 2:
        return None
    are_latents = layout.channels == 4 and "CHW" in layout.axes and not named
    return None if are_latents else layout


def _is_photo_shaped(layout: Layout) -> bool:
    shorter, longer = sorted((layout.height, layout.width))
    return shorter >= 8 and longer <= 4 * shorter


def _thinned(plane: Array) -> Array:
    """Every nth pixel of [H, W, ...], where there are many more than a tile shows."""
    step = max(max(plane.shape[:2]) // (2 * SIDE), 1)
    return plane[::step, ::step]


def _as_tile(pixels: Array, smooth: bool = False) -> Image.Image:
    """In its own proportions. Enlarging repeats pixels, so that none is invented."""
    image = Image.fromarray(np.ascontiguousarray(pixels))
    scale = SIDE / max(image.size)
    size = max(round(image.width * scale), 64 if scale > 1 else 1), max(round(image.height * scale), 1)
    return image.resize(size, Image.Resampling.BOX if smooth and scale < 1 else Image.Resampling.NEAREST)


def distance(a: Array, b: Array) -> Array:
    """|b - a|, which is 0 where both have the same NaN or infinity."""
    ours, theirs = a.astype(np.float64), b.astype(np.float64)
    return np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, np.abs(theirs - ours))


def _by_cell(pick: np.ufunc, plane: Array, down: int, across: int) -> Array:
    """The least or the greatest value in each cell of a grid over [H, W]."""
    # Whole rows are reduced first, as that is many times faster than short runs within a row.
    bands = np.stack([pick.reduce(plane[top : top + down]) for top in range(0, len(plane), down)])
    return pick.reduceat(bands, np.arange(0, plane.shape[1], across), axis=1)


def _peaks(a: Array, b: Array, height: int, width: int) -> Array:
    """The largest distance in each cell of a grid over [H, W, ...], so that one wrong value still shows."""
    down, across = (-(-size // most) for size, most in zip(a.shape, (height, width)))
    lines = []
    for part in blocks(-(-len(a) // down), down * a[0].size):
        rows = slice(part.start * down, part.stop * down)
        block = distance(a[rows], b[rows])
        block = block.reshape(*block.shape[:2], -1).max(axis=2)
        lines.append(_by_cell(np.maximum, block, down, across))
    return np.concatenate(lines)


class Photos(Painter):
    """The channels are always drawn as red, green and blue, so a scrambled or BGR picture looks as wrong as it is."""

    noun = "picture"

    def __init__(self, sides: Sequence[Array], extents: Sequence[Extent], layout: Layout) -> None:
        if "CHW" in layout.axes:
            sides = [np.moveaxis(side, -3, -1) for side in sides]
        super().__init__([side.reshape(-1, layout.height, layout.width, layout.channels) for side in sides], extents)
        self._layout = layout
        self._scalings = [_scaling_of(side, extent) for side, extent in zip(self.sides, extents)]

    def tile(self, side: int, sample: int) -> Image.Image:
        values = _thinned(self.sides[side][sample])[..., :3].astype(np.float64)
        scaling = self._scalings[side]
        shades = (values * scaling.deviation + scaling.mean).clip(0, 1) * 255 + 0.5
        pixels = np.broadcast_to(shades, (*shades.shape[:2], 3)).astype(np.uint8)
        if self.extents[side].not_finite:
            pixels[~np.isfinite(values).all(axis=2)] = NOT_FINITE
        return _as_tile(pixels, smooth=True)

    def difference(self, sample: int) -> Image.Image:
        assert self.differences is not None
        step = -(-max(self._layout.height, self._layout.width) // SIDE)
        cells = (-(-size // step) for size in (self._layout.height, self._layout.width))
        return _as_tile(self.differences.paint(_peaks(self.sides[0][sample], self.sides[1][sample], *cells)))

    def label(self, side: int, sample: int) -> str:
        """A batch is drawn with one scaling, so only its own range shows which picture has another."""
        if self.count == 1:
            return ""
        extent = Extent.of(self.sides[side][sample])
        return f"{self.noun} {sample}: {figure(extent.low)} to {figure(extent.high)}"

    def caption(self, side: int) -> str:
        order = {1: "grey", 3: "RGB", 4: "RGB without the fourth channel"}[self._layout.channels]
        return f"drawn as {self._layout.axes}, {order}, {self._scalings[side].words}"


def _scaling_of(pictures: Array, extent: Extent) -> Scaling:
    """The usual scaling that the range of the values suggests, with words for the caption."""
    low, high = extent.low, extent.high
    is_float, is_colour = pictures.dtype.kind in "fb", pictures.shape[3] == 3
    if is_float and low >= -0.1 and high <= 1.1:
        return SCALINGS["unit"]._replace(words="with black at 0 and white at 1")
    if low >= 0 and high <= 255 and (high > 2.8 or not is_float):
        return SCALINGS["none"]._replace(words="with black at 0 and white at 255")
    if low >= -1.1 and high <= 1.1:
        return SCALINGS["symmetric"]._replace(words="with a scaling to -1..1 undone")
    if is_colour and low >= -2.3 and high <= 2.8:
        return SCALINGS["imagenet"]._replace(words="with ImageNet's mean and deviation undone")
    if is_colour and -124 <= low < -20 and high <= 152:
        return Scaling((0.485, 0.458, 0.408), (1 / 255,), "with ImageNet's mean added back, and white at 255")
    span = (high - low) or 1
    return Scaling((-low / span,), (1 / span,), "from its lowest value to its highest, as no usual scaling fits")


class Masks(Painter):
    noun = "mask"

    def __init__(self, maps: Sequence[Array], extents: Sequence[Extent], source: Array, labels: Sequence[str]) -> None:
        super().__init__(maps, extents)
        self._labels = labels
        self._drawn: dict[int, int] = {}  # the pixels of each class in the tiles so far
        self._how = None
        if source.size > maps[0].size:
            self._how = "drawn as each pixel's top class"
        elif maps[0].dtype == np.uint8 and source.dtype.kind == "f":
            self._how = "drawn as class 1 where it is above 0.5"

    def tile(self, side: int, sample: int) -> Image.Image:
        classes = self.sides[side][sample].astype(np.int16)
        counts = np.bincount(classes.ravel() + 1)
        for place in np.flatnonzero(counts).tolist():
            self._drawn[place - 1] = self._drawn.get(place - 1, 0) + int(counts[place])
        palette = np.array([colours.class_colour(place - 1) for place in range(len(counts))], np.uint8)
        return _as_tile(palette[_thinned(classes) + 1])

    def difference(self, sample: int) -> Image.Image:
        a, b = (side[sample] for side in self.sides)
        step = -(-max(a.shape) // SIDE)
        changed = _peaks(a, b, -(-a.shape[0] // step), -(-a.shape[1] // step)) > 0
        return _as_tile(np.array([colours.WHITE, colours.RED], np.uint8)[changed.astype(np.intp)])

    def caption(self, side: int) -> str | None:
        return self._how

    def legend(self) -> Legend:
        """The classes of the tiles that were drawn, the largest first."""
        total = sum(self._drawn.values())
        entries = []
        for index in sorted(self._drawn, key=lambda each: -self._drawn[each])[:_MOST_CLASSES_LISTED]:
            share = f" ({self._drawn[index] / total * 100:.3g}%)" if len(self.sides) == 1 else ""
            entries.append((colours.class_colour(index), _class_name(index, self._labels, "class ") + share))
        if len(self._drawn) > len(entries):
            entries.append((PAPER, f"and {len(self._drawn) - len(entries)} smaller classes"))
        if len(self.sides) == 2:
            entries.append((colours.RED, "where the classes differ"))
        return tuple(entries)


def _class_name(index: int, labels: Sequence[str], prefix: str = "") -> str:
    if 0 <= index < len(labels) and labels[index]:
        return f"{index} {labels[index]}"
    return f"{prefix}{index}"


class Bars(Painter):
    """A bar for each value of a row, or for the largest of a long row of scores."""

    noun = "row"

    def __init__(self, rows: Sequence[Array], extents: Sequence[Extent], labels: Sequence[str]) -> None:
        super().__init__(rows, extents)
        self._labels = labels

    def _places(self, sample: int) -> list[int]:
        width = self.sides[0].shape[1]
        if width <= _MOST_BARS:
            return list(range(width))
        # A NaN sorts first, so that it is seen.
        orders = [
            np.argsort(-np.nan_to_num(side[sample].astype(np.float64), nan=np.inf), kind="stable")
            for side in self.sides
        ]
        places = np.concatenate([order[: _BEST_BARS // len(orders)] for order in orders]).tolist()
        if len(self.sides) == 2:
            places.append(int(distance(*(side[sample] for side in self.sides)).argmax()))
        return list(dict.fromkeys(places))

    def tile(self, side: int, sample: int) -> Image.Image:
        places = self._places(sample)
        scale = Extent.of(np.concatenate([each[sample, places].astype(np.float64) for each in self.sides]))
        return self._chart(places, self.sides[side][sample, places], scale, colours.BLUE)

    def difference(self, sample: int) -> Image.Image:
        places = self._places(sample)
        values = distance(*(side[sample, places] for side in self.sides))
        return self._chart(places, values, Extent.of(values), colours.RED)

    def _chart(self, places: list[int], values: Array, scale: Extent, colour: Colour) -> Image.Image:
        names = [fitted(_class_name(place, self._labels), 110) for place in places]
        figures = [fitted(figure(value), _FIGURES - 6) for value in values.tolist()]
        left = max(font().getlength(name) for name in names) + 12
        width = SIDE + 70 * bool(self._labels)
        room = width - left - _FIGURES  # It is the same in every tile, so that their bars can be compared.
        low, high = min(scale.low, 0) / 2, max(scale.high, 0) / 2

        def x_of(value: float) -> float:
            return left + room * (value / 2 - low) / ((high - low) or 1)

        image = Image.new("RGB", (width, len(places) * _BAR + 6), PAPER)
        draw = ImageDraw.Draw(image)
        draw.line((x_of(0), 0, x_of(0), image.height), RULE)
        for line, (name, value, text) in enumerate(zip(names, values.tolist(), figures)):
            top = line * _BAR + 4
            if np.isfinite(value):
                start, end = sorted((x_of(0), x_of(value)))
                draw.rectangle((start, top + 2, end, top + _BAR - 4), colour)
            else:
                draw.rectangle((left, top + 2, left + room, top + _BAR - 4), NOT_FINITE)
            draw.text((4, top), name, INK, font())
            draw.text((left + room + 6, top), text, INK, font())
        return image

    def caption(self, side: int) -> str | None:
        if self.sides[0].shape[1] <= _MOST_BARS:
            return None
        return "drawn as each row's largest values" + (", and its largest difference" if len(self.sides) == 2 else "")


class HeatMaps(Painter):
    """A map of the last two axes for each place along the others, with the last axis across."""

    noun = "map"

    def __init__(self, sides: Sequence[Array], extents: Sequence[Extent]) -> None:
        shape = [size for size in sides[0].shape if size > 1]
        is_channels_last = len(shape) > 2 and sides[0].ndim == 4 and shape[-3] == shape[-2] != shape[-1]
        if is_channels_last:
            sides = [np.moveaxis(side, 3, 1) for side in sides]
            shape = [*shape[:-3], shape[-1], *shape[-3:-1]]
        height, width = [1, 1, *shape][-2:]
        super().__init__([side.reshape(-1, height, width) for side in sides], extents)
        self._ramp = Ramp.for_values(min(each.low for each in extents), max(each.high for each in extents))
        lone_map = self.count == 1 and len(sides) == 1
        self._size = 2 * SIDE if lone_map and width > height else SIDE, min(max(height * 24, 48), SIDE)
        self._steps = -(-height // self._size[1]), -(-width // self._size[0])

    def tile(self, side: int, sample: int) -> Image.Image:
        # Each cell shows its value farthest from zero, so that a lone peak or NaN isn't lost between two pixels.
        whole = self.sides[side][sample]
        low, high = (_by_cell(pick, whole, *self._steps).astype(np.float64) for pick in (np.minimum, np.maximum))
        values = np.where(-low > high, low, high)
        return Image.fromarray(self._ramp.paint(values)).resize(self._size, Image.Resampling.NEAREST)

    def difference(self, sample: int) -> Image.Image:
        assert self.differences is not None
        peaks = _peaks(self.sides[0][sample], self.sides[1][sample], *self._size[::-1])
        return Image.fromarray(self.differences.paint(peaks)).resize(self._size, Image.Resampling.NEAREST)

    def caption(self, side: int) -> str:
        _, height, width = self.sides[0].shape
        text = f"drawn as a heat map of {height:,} down by {width:,} across"
        if self._steps == (1, 1):
            return text
        return f"{text}, showing the value farthest from 0 in each {self._steps[0]:,} by {self._steps[1]:,}"

    def legend(self) -> Legend:
        return self._ramp.legend() + super().legend()
