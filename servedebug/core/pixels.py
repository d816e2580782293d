"""How a tensor holds a picture: where its axes are, and how its values are scaled."""

import math
from typing import NamedTuple

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.shapes import Shape
from servedebug.core.text import quote

FITS = ("stretch", "crop", "pad")
SCALING_CHOICES = (
    "none (0 to 255), unit (0 to 1), symmetric (-1 to 1), imagenet, "
    "or means and deviations as M1,M2,M3/S1,S2,S3, applied after unit"
)
_CHANNEL_COUNTS = (3, 1, 4)  # likeliest first: [3, 4, 4] is a small RGB picture


class PhotoOptions(NamedTuple):
    """--normalize, --fit, --bgr and --background."""

    normalize: str | None = None
    fit: str | None = None
    bgr: bool = False
    background: str | None = None


class Scaling(NamedTuple):
    """A tensor's value is (pixel / 255 - mean) / deviation. Each has one number, or one a channel."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    words: str


SCALINGS = {
    "none": Scaling((0.0,), (1 / 255,), "0 to 255"),
    "unit": Scaling((0.0,), (1.0,), "0 to 1"),
    "symmetric": Scaling((0.5,), (0.5,), "-1 to 1"),
    "imagenet": Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), "ImageNet's mean and deviation"),
}


def scaling_named(text: str) -> Scaling:
    """What --normalize asks for."""
    name = text.strip().lower()
    if name in SCALINGS:
        return SCALINGS[name]
    refusal = UsageError(f"{option('--normalize')} doesn't take {quote(text)}. Use {SCALING_CHOICES}.")
    means, _, deviations = name.partition("/")
    try:
        mean, deviation = _numbers(means), _numbers(deviations)
    except ValueError:
        raise refusal from None
    if len(mean) != len(deviation) or not all(map(math.isfinite, mean + deviation)):
        raise refusal
    if min(deviation) <= 0:
        raise UsageError(f"{option('--normalize')} divides by each deviation, so give ones above 0.")
    if max(mean) > 1:
        raise UsageError(
            f"{option('--normalize')} applies its numbers to pixels from 0 to 1. Divide each of them by 255."
        )
    return Scaling(mean, deviation, f"0 to 1, less the mean {list(mean)}, over the deviation {list(deviation)}")


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(float(part) for part in text.strip(" []()").split(","))


class Layout(NamedTuple):
    """The axes of a tensor of pictures. A height or width of -1 is any size."""

    axes: str  # such as NCHW or HWC; grey pictures may have no C
    height: int
    width: int
    channels: int


def layout_of(shape: Shape) -> Layout | None:
    """The one way to read a shape as pictures with an axis for their channels."""
    if len(shape) not in (3, 4):
        return None
    batch = "N" * (len(shape) - 3)
    first, middle, last = shape[-3:]
    for channels in _CHANNEL_COUNTS:
        if first == last == channels:
            return None
        if first == channels:
            return Layout(f"{batch}CHW", middle, last, channels)
        if last == channels:
            return Layout(f"{batch}HWC", first, middle, channels)
    return None
