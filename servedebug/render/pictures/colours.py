"""Numbers and classes as colours."""

import colorsys
from typing import NamedTuple

import numpy as np

from servedebug.core.extent import Extent
from servedebug.core.values import Array
from servedebug.render.layout import number
from servedebug.render.pictures.sheet import Colour

NOT_FINITE: Colour = (255, 0, 255)
NOT_FINITE_ENTRY = (NOT_FINITE, "NaN or infinity")
BLUE, RED, WHITE = (33, 102, 172), (178, 24, 43), (250, 250, 250)
_RISING = ((20, 20, 70), (45, 110, 160), (70, 180, 120), (250, 230, 60))
_ABOUT_ZERO = (BLUE, WHITE, RED)
_FROM_ZERO = (WHITE, (245, 165, 70), RED)


def extent_words(extent: Extent, size: int) -> str:
    if extent.not_finite == size:
        return "every value is NaN or infinity"
    text = f"{figure(extent.low)} to {figure(extent.high)}"
    if extent.low == extent.high:
        text = f"every {'finite ' if extent.not_finite else ''}value is {figure(extent.low)}"
    if extent.not_finite:
        text += f", with {extent.not_finite:,} NaN or infinity"
    return text


def figure(value: float) -> str:
    """A number as short text. A whole number keeps all its digits, as it may be an id."""
    if np.isfinite(value) and value == round(value) and abs(value) < 1e15:
        return str(round(value))
    return number(float(value))


class Ramp(NamedTuple):
    """Colours that are spread evenly from `low` to `high`."""

    low: float
    high: float
    colours: tuple[Colour, ...]

    @classmethod
    def for_values(cls, low: float, high: float) -> "Ramp":
        if low < 0 < high:
            farthest = max(-low, high)
            return cls(-farthest, farthest, _ABOUT_ZERO)
        return cls(low, high, _RISING)

    @classmethod
    def for_differences(cls, largest: float) -> "Ramp":
        return cls(0.0, largest, _FROM_ZERO)

    def paint(self, values: Array) -> Array:
        """[H, W] to [H, W, 3] bytes."""
        # Halving first keeps the widest range of float64 from overflowing.
        shares = (values.astype(np.float64) / 2 - self.low / 2) / ((self.high / 2 - self.low / 2) or 1)
        levels = np.linspace(0, 1, 256)
        stops = np.linspace(0, 1, len(self.colours))
        palette = np.stack([np.interp(levels, stops, channel) for channel in zip(*self.colours)], axis=1)
        pixels: Array = palette.astype(np.uint8)[np.round(np.nan_to_num(shares).clip(0, 1) * 255).astype(np.uint8)]
        pixels[~np.isfinite(values)] = NOT_FINITE
        return pixels

    def legend(self, prefix: str = "") -> tuple[tuple[Colour, str], ...]:
        if self.low == self.high:
            return ((self.colours[0], f"{prefix}{figure(self.low)}"),)
        values = np.linspace(self.low / 2, self.high / 2, len(self.colours)) * 2
        words = [figure(value) for value in values]
        entries = tuple(zip(self.colours, [prefix + words[0], *words[1:]]))
        return entries if len(entries) <= 3 else (entries[0], entries[-1])


def class_colour(index: int) -> Colour:
    """The background is dark. Steps of the golden angle keep the hues of neighbouring classes far apart."""
    if index <= 0:
        return (30, 30, 30) if index == 0 else (150, 150, 150)
    red, green, blue = colorsys.hsv_to_rgb(
        (0.58 + (index - 1) * 0.382) % 1, 0.9 - index % 3 * 0.17, 0.98 - index % 2 * 0.13
    )
    return round(red * 255), round(green * 255), round(blue * 255)
