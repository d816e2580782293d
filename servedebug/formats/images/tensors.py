"""Photos as the tensor that an input takes: its size, channels, layout, scaling and type."""

import numpy as np
from PIL import Image, ImageColor, ImageOps

from servedebug.core import dtypes, limits
from servedebug.core.advice import option, switch
from servedebug.core.errors import UsageError
from servedebug.core.model import TensorSpec
from servedebug.core.payload import Files
from servedebug.core.pixels import (
    FITS,
    SCALING_CHOICES,
    SCALINGS,
    Layout,
    PhotoOptions,
    Scaling,
    layout_of,
    scaling_named,
)
from servedebug.core.text import plural, quote, shape_text, shorten
from servedebug.core.values import Array
from servedebug.formats.images.decoding import decode

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MODE_WORDS = {"L": "grey", "LA": "grey", "1": "black and white", "P": "a palette"}
_LAST_EXACT = {"uint8": 255, "int16": 32767, "float16": 2048, "bfloat16": 256}
_FILTER = Image.Resampling.BILINEAR
_SMALLEST_BARE_SIDE = 8  # without an axis for channels, a smaller matrix is likelier to be features


def as_tensor(files: Files, spec: TensorSpec, options: PhotoOptions) -> tuple[Array, list[str]]:
    """The tensor, and for each photo a sentence that says what was done to it."""
    layout = _layout(spec)
    _check_options(options, layout, spec)
    if len(files.contents) > 1 and "N" not in layout.axes:
        raise UsageError(f"{quote(spec.name)} has no batch dimension, so it takes one photo. Send one a request.")
    labels = files.names or ("the photo",) * len(files.contents)
    scaling = _scaling(options.normalize, layout, spec)
    pictures, histories = [], []
    for content, label in zip(files.contents, labels):
        image, steps = decode(content, label)
        size = _size_for(image, layout)
        limits.ELEMENTS.enforce(len(labels) * size[0] * size[1] * layout.channels, f"the input {quote(spec.name)}")
        if image.mode.startswith("I;16"):
            image, white = _deep_grey(image, spec, scaling, label, steps)
        else:
            image, white = _with_channels(image, layout.channels, options.background, label, steps), 255
        pixels = np.atleast_3d(np.asarray(_fitted(image, size, options.fit, steps)))
        if image.mode == "F":
            pixels = _in_every_channel(pixels, layout.channels, white, spec)
        pictures.append(_scaled(pixels, white, scaling, spec))
        steps.append(f"left at 0 to {white}" if scaling is SCALINGS["none"] else f"scaled to {scaling.words}")
        histories.append(steps)
    if len({picture.shape for picture in pictures}) > 1:
        raise UsageError(f"the photos differ in size, and {quote(spec.name)} fixes none. Send one a request.")

    batch, shared_steps = np.stack(pictures), []
    if options.bgr:
        batch = batch[..., [2, 1, 0, 3][: layout.channels]]
        shared_steps.append("put in BGR order")
    tensor = _arranged(batch, layout)
    result = f"laid out as {layout.axes} in {quote(spec.name)}, {spec.dtype} {shape_text(tensor.shape)}"
    accounts = [
        f"{shorten(label, 80)} was {', '.join(steps + shared_steps)}, and {result}"
        for label, steps in zip(labels, histories)
    ]
    return tensor, accounts


def _layout(spec: TensorSpec) -> Layout:
    shape = spec.likely_shape or spec.shape or ()
    if layout := layout_of(shape):
        return layout
    if len(shape) in (2, 3) and min(shape[-2:]) >= _SMALLEST_BARE_SIDE and shape[:-2] in ((), (-1,)):
        return Layout("NHW"[-len(shape) :], shape[-2], shape[-1], 1)
    if spec.name == "pixel_values" and len(shape) == 4 and shape[1] == -1:  # as Hugging Face exports its models
        return Layout("NCHW", shape[2], shape[3], 3)
    raise UsageError(
        f"{quote(spec.name)} takes {spec.dtype} {shape_text(spec.shape)}, which doesn't show where a photo's height, "
        "width and channels go. Check the model's name, or make the array yourself and pass it as a .npy."
    )


def _check_options(options: PhotoOptions, layout: Layout, spec: TensorSpec) -> None:
    if options.fit not in (None, *FITS):
        raise UsageError(f"{option('--fit')} doesn't take {quote(options.fit)}. Use one of {', '.join(FITS)}.")
    if options.bgr and layout.channels == 1:
        raise UsageError(
            f"{quote(spec.name)} takes grey pictures, which have no channel order. Drop {switch('--bgr')}."
        )


def _scaling(normalize: str | None, layout: Layout, spec: TensorSpec) -> Scaling:
    name = quote(spec.name)
    if not dtypes.is_float(spec.dtype):
        if not dtypes.is_int(spec.dtype) or spec.dtype == "int8":
            raise UsageError(f"{name} is {spec.dtype}, which can't hold 0 to 255. Make the array yourself, as a .npy.")
        if normalize is not None and scaling_named(normalize) is not SCALINGS["none"]:
            raise UsageError(
                f"{name} is {spec.dtype}, so it takes whole pixels from 0 to 255. Drop {option('--normalize')}."
            )
        return SCALINGS["none"]
    if normalize is None:
        raise UsageError(
            f"{name} is {spec.dtype}, and a signature doesn't say how pixels are scaled. "
            f"Pass {option('--normalize')} as the model was trained: {SCALING_CHOICES}."
        )
    scaling = scaling_named(normalize)
    if len(scaling.mean) not in (1, layout.channels):
        raise UsageError(
            f"{option('--normalize')} has numbers for {len(scaling.mean)} channels, and {name} takes "
            f"{plural(layout.channels, 'channel')}. Give one mean and deviation for each, or one for all, as 0.5/0.25."
        )
    return scaling


def _deep_grey(
    image: Image.Image, spec: TensorSpec, scaling: Scaling, label: str, steps: list[str]
) -> tuple[Image.Image, int]:
    """A picture of 16 bits as floats, which Pillow resizes without cutting them; and the value of white."""
    pixels, white = np.asarray(image), 65535
    largest = _LAST_EXACT.get(spec.dtype or "", white)
    if scaling is SCALINGS["none"] and pixels.max() > largest:
        if (pixels % 257).any():  # 257 times a value is how 8 bits are saved as 16
            raise UsageError(
                f"{label} has 16 bits a pixel, with values up to {pixels.max():,}, and {quote(spec.name)} is "
                f"{spec.dtype}. Reduce it as the model's training did, and pass that picture or a .npy."
            )
        pixels, white = pixels // 257, 255
        steps.append("taken from 16 bits back to the 8 that it holds")
    return Image.fromarray(pixels.astype(np.float32)), white


def _in_every_channel(grey: Array, channels: int, white: int, spec: TensorSpec) -> Array:
    pixels = np.repeat(grey, channels, axis=2)
    pixels[..., 3:] = white  # a fourth channel is opacity
    return np.rint(pixels) if dtypes.is_int(spec.dtype) else pixels


def _with_channels(
    image: Image.Image, channels: int, background: str | None, label: str, steps: list[str]
) -> Image.Image:
    mode = _MODES[channels]
    source = _MODE_WORDS.get(image.mode, image.mode)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if channels != 4 and np.asarray(image.getchannel("A")).min() < 255:
            image = _on_background(image, background, label)
            steps.append(f"put on a background of {background} where it is transparent")
    wanted = _MODE_WORDS.get(mode, mode)
    if source != wanted:
        steps.append(f"converted from {source} to {wanted}")
    return image.convert(mode)


def _on_background(image: Image.Image, colour: str | None, label: str) -> Image.Image:
    """Any one colour would hide a drawing in that colour, so there is no default."""
    if colour is None:
        raise UsageError(
            f"{label} has transparent parts, and the model takes no transparency. Say what is behind them, as in "
            f"its training: {option('--background', 'white')}, black, or a colour such as #808080."
        )
    try:
        red, green, blue = ImageColor.getrgb(colour)[:3]
    except ValueError:
        raise UsageError(f"{quote(colour)} is no colour. Name one such as white, black or #808080.") from None
    return Image.alpha_composite(Image.new("RGBA", image.size, (red, green, blue, 255)), image)


def _size_for(image: Image.Image, layout: Layout) -> tuple[int, int]:
    """A side that the signature leaves open keeps the photo's proportions."""
    width, height = layout.width, layout.height
    if width == height == -1:
        return image.size
    if width == -1:
        width = round(image.width * height / image.height)
    if height == -1:
        height = round(image.height * width / image.width)
    return max(width, 1), max(height, 1)


def _fitted(image: Image.Image, size: tuple[int, int], fit: str | None, steps: list[str]) -> Image.Image:
    if image.size == size:
        return image
    width, height = size
    if fit == "crop":
        steps.append(f"resized (bilinear) and cropped to its middle {width} x {height}")
        return ImageOps.fit(image, size, _FILTER)
    if fit == "pad":
        steps.append(f"resized (bilinear) and padded with black to {width} x {height}")
        factor = min(width / image.width, height / image.height)
        inner = image.resize((max(round(image.width * factor), 1), max(round(image.height * factor), 1)), _FILTER)
        padded = Image.new(image.mode, size)
        padded.paste(inner, ((width - inner.width) // 2, (height - inner.height) // 2))
        return padded
    steps.append(f"stretched (bilinear) to {width} x {height}")
    return image.resize(size, _FILTER)


def _scaled(batch: Array, white: int, scaling: Scaling, spec: TensorSpec) -> Array:
    dtype = "float32" if spec.dtype == "bfloat16" else spec.dtype  # NumPy has none, and encoding rounds to it
    if scaling is SCALINGS["none"]:
        return batch.astype(dtype)
    with np.errstate(over="ignore"):  # the check reports what overflows
        return np.asarray((batch / white - scaling.mean) / scaling.deviation).astype(dtype)


def _arranged(batch: Array, layout: Layout) -> Array:
    """From NHWC to the input's own axes."""
    if "C" not in layout.axes:
        batch = batch[..., 0]
    elif layout.axes.endswith("CHW"):
        batch = batch.transpose(0, 3, 1, 2)
    if "N" not in layout.axes:
        batch = batch[0]
    return np.ascontiguousarray(batch)
