"""Image files, decoded with Pillow and turned upright."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from servedebug.core import limits
from servedebug.core.errors import ServedebugError, UsageError, unreadable
from servedebug.core.text import one_line

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")


class Decoded(NamedTuple):
    image: Image.Image
    steps: list[str]  # what was done to it, for the note


def decode(data: bytes, label: str) -> Decoded:
    """The picture, upright. A grey picture of 16 bits keeps them all."""
    with _refusing(label):
        opened = Image.open(io.BytesIO(data), formats=_FORMATS)
        _refuse_unusable(opened, label)
        if not opened.mode.startswith("I;16") and re.search(r";16[BLN]", str([tile[3] for tile in opened.tile[:1]])):
            raise unreadable(
                f"{label} has 16 bits a colour, of which Pillow reads only 8. Pass its pixels as an array, in a .npy, "
                "or save it with 8 bits."
            )
        steps = [f"decoded ({opened.format}, {opened.width} x {opened.height})"]
        # A phone's JPEG is often an MPO, whose further frames are previews or depth maps.
        if opened.format != "MPO" and getattr(opened, "is_animated", False):
            parts = "pages" if opened.format == "TIFF" else "frames"
            raise unreadable(
                f"{label} has several {parts}, and only one would be sent. Save each as a file of its own."
            )
        if opened.getexif().get(ExifTags.Base.Orientation) in range(2, 9):
            steps.append("turned upright, as its EXIF tag asks")
        image = ImageOps.exif_transpose(opened)
        image.load()
    return Decoded(image, steps)


def as_png(image: Image.Image, label: str) -> bytes:
    """A caller's image as a file, with its pixels and its orientation."""
    with _refusing(label):
        _refuse_unusable(image, label)
        tags = image.getexif()
        if image.mode not in _PNG_MODES:
            image = image.convert("RGB")
        file = io.BytesIO()
        image.save(file, "PNG", compress_level=1, exif=tags)
    return file.getvalue()


def _refuse_unusable(image: Image.Image, label: str) -> None:
    """From the header alone, before any pixel is decoded."""
    limits.ELEMENTS.enforce(image.width * image.height, f"{label}, with {image.width:,} x {image.height:,} pixels,")
    if image.mode in ("I", "F"):
        raise unreadable(f"{label} holds 32-bit values, which have no fixed range. Pass them as an array, in a .npy.")
    if image.mode == "LAB":
        raise unreadable(f"{label} has Lab colours, which need a colour profile to convert. Save it as RGB.")


@contextmanager
def _refusing(label: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of odd metadata, and of sizes that our own limit settles
            yield
    except ServedebugError:
        raise
    except Image.DecompressionBombError:
        raise UsageError(f"{label} has too many pixels to decode. Scale it down first.", "over-limit") from None
    except UnidentifiedImageError:
        raise unreadable(
            f"{label} is damaged, or isn't a JPEG, PNG, WebP, GIF, BMP or TIFF image. Save it again as one of those."
        ) from None
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise unreadable(
            f"{label} is a damaged image ({one_line(str(error), 80)}). Copy or save the whole of it again."
        ) from None
