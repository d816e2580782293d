"""Pictures that fit the signature, and were probably prepared wrongly."""

import re

import numpy as np

from servedebug.core import dtypes
from servedebug.core.findings import Effect, Finding
from servedebug.core.pixels import SCALINGS, Layout, layout_of
from servedebug.core.request import Request, Tensor
from servedebug.core.text import quote
from servedebug.core.values import Array

_NAMED_AS_IMAGE = re.compile(r"image|img|pixel|photo", re.I)
_SMALLEST_SIDE = 4
_SMALLEST_TEXTURE = 8  # the side below which noise can pass for a picture
_MOST_PICTURES = 4  # of a batch; one program prepared them all
_MOST_LINES = 96  # of a picture's rows
_CLEARLY = 1.4  # times as rough
_FEWEST_LEVELS = 8
_BRIGHTEST_PLAIN_PIXEL = 300  # Bicubic resizing overshoots 255 a little.
_NORMALIZATIONS = (
    SCALINGS["imagenet"][:2],
    SCALINGS["symmetric"][:2],
    ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),  # CLIP
    ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),  # CIFAR-10
    ((0.1307,), (0.3081,)),  # MNIST
)


def check(request: Request, tensor: Tensor, array: Array, dtype: str | None) -> None:
    layout = _layout(array, tensor.label)
    if layout is None:
        return
    pictures = array.reshape(-1, layout.channels * layout.height * layout.width)[:_MOST_PICTURES]
    if not pictures.size or pictures.dtype.kind == "b" or not np.isfinite(pictures).all():
        return

    def report(effect: Effect, cause: str, message: str, help: str) -> None:
        message = f"{quote(tensor.label)} {message}"
        request.findings.append(
            Finding("suspect-values", effect, message, help, cause=cause, tensor=tensor.key, path=tensor.entry)
        )

    planar = layout.axes.endswith("CHW")
    with np.errstate(all="ignore"):
        scrambled = sum(is_scrambled(picture, layout) for picture in pictures)
        if scrambled * 2 >= len(pictures):
            held, wanted, axes = ("last", "first", "2, 0, 1") if planar else ("first", "last", "1, 2, 0")
            report(
                Effect.ALTERED,
                "reshaped-image",
                f"looks like a channels-{held} picture that was reshaped, not transposed, to channels-{wanted}",
                f"reshape() scrambles the pixels. Use image.transpose({axes}) on each picture.",
            )
            planar = not planar
        if not dtypes.is_float(dtype):
            return
        planes = np.stack([_planes(picture, layout, planar) for picture in pictures], axis=1)
        if _is_divided_twice(planes):
            report(
                Effect.ALTERED,
                "scaled-twice",
                "looks like a picture that was divided by 255 twice: it spans under 1/255 of the usual range",
                "Divide once. ToTensor(), img_as_float() and most image processors already do.",
            )
        elif _is_normalized_unscaled(planes):
            report(
                Effect.ALTERED,
                "normalized-unscaled",
                f"looks like a picture that was normalised without being divided by 255 first: it spans "
                f"{pictures.min():.4g} to {pictures.max():.4g}",
                "The mean and deviation are for pixels from 0 to 1. Use (image / 255 - mean) / std.",
            )
        elif pictures.min() >= 0 and 1 < pictures.max() <= 255 and np.array_equal(pictures, np.round(pictures)):
            report(
                Effect.NOTE,
                "unscaled-pixels",
                f"is a float picture with whole numbers up to {pictures.max():.0f}",
                "That is right if the model scales pixels itself. Many take 0 to 1, or normalised values.",
            )


def _layout(array: Array, name: str) -> Layout | None:
    layout = layout_of(array.shape)
    if layout is not None and array.ndim == 3 and layout.channels == 1:
        layout = None  # as likely one row of a sequence's features
    if layout is None and array.ndim == 3 and _NAMED_AS_IMAGE.search(name):
        layout = Layout("NHW", array.shape[1], array.shape[2], 1)
    if layout is None or layout.channels == 4 or min(layout.height, layout.width) < _SMALLEST_SIDE:
        return None
    return layout


def _planes(picture: Array, layout: Layout, planar: bool) -> Array:
    """A picture's flat values as [C, H, W], supposing that they are stored a plane or a pixel at a time."""
    if planar:
        return picture.reshape(layout.channels, layout.height, layout.width)
    return picture.reshape(layout.height, layout.width, layout.channels).transpose(2, 0, 1)


def _roughness(planes: Array) -> tuple[float, float, float]:
    """How far a value is, on average, from the next across, from the next down, and from its plane's mean."""
    step = max(planes.shape[1] // _MOST_LINES, 1)
    lines = planes[:, :-1:step].astype(np.float64)
    across = np.abs(np.diff(lines, axis=2)).mean()
    down = np.abs(planes[:, 1::step] - lines).mean()
    spread = np.abs(lines - lines.mean(axis=(1, 2), keepdims=True)).mean()
    return float(across), float(down), float(spread)


def is_scrambled(picture: Array, layout: Layout) -> bool:
    """In a picture neighbours are alike. Whether they are clearly more so with the channels at the other end."""
    if layout.channels != 3 or min(layout.height, layout.width) < _SMALLEST_TEXTURE:
        return False
    planar = layout.axes.endswith("CHW")
    across, down, _ = _roughness(_planes(picture, layout, planar))
    other_across, other_down, spread = _roughness(_planes(picture, layout, not planar))
    if across + down <= _CLEARLY * (other_across + other_down):
        return False
    if planar:
        return True
    # Read as planes, even right data is three times as smooth downwards if its rows hardly vary, as in a gradient or a
    # steady tone's spectrogram. Real planes have their next line closer than the third value along.
    return other_down < 0.85 * min(across, down) and other_across < min(across, spread)


def _is_divided_twice(planes: Array) -> bool:
    """Whether undoing a usual scaling of [C, N, H, W] gives pixels from 0 to 1, in place of 0 to 255."""
    # A channel at a time: where they are interleaved, min() over three axes takes six times as long.
    lowest = np.array([channel.min() for channel in planes])
    highest = np.array([channel.max() for channel in planes])
    for name in ("unit", "symmetric", "imagenet"):
        mean, deviation = np.array(SCALINGS[name].mean), np.array(SCALINGS[name].deviation)
        if len(mean) > len(planes):
            continue
        darkest, brightest = (((ends * deviation + mean) * 255) for ends in (lowest, highest))
        if darkest.min() > -0.05 and 0.1 < brightest.max() < 1.05:
            return _are_pixels(((planes.T * deviation + mean).T * 255 * 255)[:, 0])
    return False


def _is_normalized_unscaled(planes: Array) -> bool:
    """Whether undoing a usual mean and deviation of [C, N, H, W] gives pixels from 0 to 255, in place of 0 to 1."""
    if planes.max() <= _BRIGHTEST_PLAIN_PIXEL:
        return False
    for mean, deviation in _NORMALIZATIONS:
        if len(mean) > len(planes):
            continue
        pixels = (planes[:, 0].T * deviation + mean).T
        if pixels.min() < -0.05 or pixels.max() > 255.05:
            continue
        # A 10-bit picture has the same range, so ask for more evidence: undoing the scaling gives whole pixels, or
        # black lies just under 0, as it does in a resized picture.
        are_whole = np.abs(pixels - np.round(pixels)).max() < 0.05
        if (are_whole or planes.min() < -1 / 3) and _are_pixels(pixels):
            return True
    return False


def _are_pixels(planes: Array) -> bool:
    """Whether these are a picture's 0 to 255, and not a black frame or a faint signal."""
    if len(np.unique(np.round(planes))) < _FEWEST_LEVELS:
        return False
    if np.abs(planes - np.round(planes)).max() < 0.05:
        return True
    # Resizing leaves no whole numbers. A picture is still smooth, and not a few peaks over nothing as a spectrum is.
    across, down, spread = _roughness(planes)
    return len(planes) == 3 and max(across, down) < spread and bool(np.median(planes) > planes.max() / 8)
