"""The usual ways of giving a photo the size that a model takes: stretching, cropping and padding, with each filter."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from PIL import Image, ImageOps

from servedebug.check.case import Case
from servedebug.compare.preprocessing import Inputs
from servedebug.compare.sides import ServedSide, inputs_of
from servedebug.core.payload import Files, Payload
from servedebug.core.pixels import layout_of
from servedebug.formats.images.decoding import as_png, decode
from servedebug.inputs.images import holds_photos

FILTERS = ("bilinear", "bicubic", "nearest", "lanczos", "box")
_CROP_SHARES = (0.875, 0.95, 0.966, 1.0)  # torchvision's 256 for 224, timm's 235, torchvision's newer 232, and none
_LETTERBOX_GREY = 114  # as YOLO pads

Size = tuple[int, int]


class Framing(NamedTuple):
    """`code` is the Python for `apply`, with {filter} for the filter's name in capitals."""

    label: str
    words: str
    code: str
    apply: Callable[[Image.Image, Image.Resampling], Image.Image]
    filter: str = "bilinear"

    def of(self, image: Image.Image) -> Image.Image:
        return self.apply(image, Image.Resampling[self.filter.upper()])

    def with_other_filters(self) -> list["Framing"]:
        if "{filter}" not in self.code:
            return []
        return [self._replace(filter=name) for name in FILTERS if name != self.filter]


class Photo(NamedTuple):
    """A payload's one photo, which can be given the model's size in other ways."""

    framings: list[Framing]
    inputs_with: Callable[[Framing], Inputs]


def photo_in(payload: Payload, side: ServedSide, case: Case) -> Photo | None:
    """None unless the payload has exactly one photo, which this side takes as pixels."""
    data = payload.data
    photos = {name: value for name, value in data.columns.items() if holds_photos(value)} if data else {}
    layouts = [layout for array in inputs_of(case).values() if (layout := layout_of(array.shape))]
    if data is None or len(photos) != 1 or len(layouts) != 1:
        return None
    ((name, files),) = photos.items()
    image = decode(files.contents[0], payload.label).image
    size = layouts[0].width, layouts[0].height
    if len(files.contents) > 1 or image.size == size or image.mode.startswith("I"):
        return None
    if image.mode not in ("L", "RGB"):  # Pillow resizes a palette with no filter.
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")

    def inputs_with(framing: Framing) -> Inputs:
        framed = Files([as_png(framing.of(image), payload.label)], files.names)
        columns = data.columns | {name: framed}
        return inputs_of(side.case(replace(payload, data=data._replace(columns=columns))))

    return Photo(list(_framings(size)), cache(inputs_with))


def _framings(size: Size) -> Iterator[Framing]:
    """For a model that takes this width and height."""
    width, height = size
    stretch = Framing(
        "fit:stretch",
        f"stretching the photo to {width} x {height}",
        f"image = image.resize({size}, Image.{{filter}})",
        lambda image, resampling: image.resize(size, resampling),
    )
    yield stretch
    yield stretch._replace(filter="nearest")  # as Keras loads a picture
    yield Framing(
        "fit:stretch-without-antialiasing",
        f"stretching the photo to {width} x {height} without antialiasing, as OpenCV does",
        f"image = cv2.resize(np.asarray(image), {size})",
        lambda image, resampling: image.transform(size, Image.Transform.EXTENT, (0, 0, *image.size), resampling),
    )
    yield Framing(
        "fit:crop",
        f"cropping the photo to its middle, at {width} x {height}",
        f"image = ImageOps.fit(image, {size}, Image.{{filter}})",
        lambda image, resampling: ImageOps.fit(image, size, resampling),
    )
    for side in dict.fromkeys(round(max(size) / share - 0.3) for share in _CROP_SHARES):
        yield _centre_crop(size, side)
    yield _stretched_and_cropped(size)
    for shade, colour in ((0, "black"), (_LETTERBOX_GREY, "grey")):
        yield _padded(size, shade, colour)


def _centre_crop(size: Size, side: int) -> Framing:
    """It rounds as torchvision does."""

    def apply(image: Image.Image, resampling: Image.Resampling) -> Image.Image:
        shorter = min(image.size)
        resized = image.resize((side * image.width // shorter, side * image.height // shorter), resampling)
        left, top = round((resized.width - size[0]) / 2), round((resized.height - size[1]) / 2)
        return resized.crop((left, top, left + size[0], top + size[1]))

    return Framing(
        f"fit:resize-{side}-and-crop",
        f"resizing the photo's shorter side to {side} and cropping the middle {size[0]} x {size[1]}",
        f"image = transforms.Resize({side}, InterpolationMode.{{filter}})(image)\n"
        f"image = transforms.CenterCrop({size[::-1]})(image)",
        apply,
    )


def _stretched_and_cropped(size: Size) -> Framing:
    width, height = size
    larger = round(width / _CROP_SHARES[0]), round(height / _CROP_SHARES[0])
    left, top = (larger[0] - width) // 2, (larger[1] - height) // 2
    box = left, top, left + width, top + height
    return Framing(
        f"fit:stretch-{larger[0]}-and-crop",
        f"stretching the photo to {larger[0]} x {larger[1]} and cropping the middle {width} x {height}",
        f"image = image.resize({larger}, Image.{{filter}}).crop({box})",
        lambda image, resampling: image.resize(larger, resampling).crop(box),
    )


def _padded(size: Size, shade: int, colour: str) -> Framing:
    def apply(image: Image.Image, resampling: Image.Resampling) -> Image.Image:
        return ImageOps.pad(image, size, resampling, color=f"rgb({shade}, {shade}, {shade})")

    return Framing(
        f"fit:pad-{colour}",
        f"padding the photo with {colour} to {size[0]} x {size[1]}",
        f"image = ImageOps.pad(image, {size}, Image.{{filter}}, color={(shade,) * 3})",
        apply,
    )
