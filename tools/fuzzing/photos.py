"""Image files, through to the tensor; and the text of --normalize."""

import io
from contextlib import suppress

from PIL import Image

from servedebug.core.errors import ServedebugError
from servedebug.core.model import TensorSpec
from servedebug.core.payload import Files
from servedebug.core.pixels import FITS, PhotoOptions, scaling_named
from servedebug.formats.images.tensors import as_tensor


def photo(data: bytes) -> None:
    spec = TensorSpec("image", "float32", (-1, (1, 3, 4)[len(data) % 3], 8, 8))
    with suppress(ServedebugError):
        as_tensor(Files([data], ("photo",)), spec, PhotoOptions("unit", FITS[len(data) // 3 % 3]))
    with suppress(ServedebugError):
        scaling_named(data[:60].decode("latin-1"))


def _seeds() -> list[bytes]:
    seeds = [b"0.5,0.5,0.5/0.2,0.2,0.2"]
    for kind, modes in {"PNG": "P LA I;16", "JPEG": "RGB CMYK", "GIF": "P", "WEBP": "RGBA", "TIFF": "1 LAB"}.items():
        for mode in modes.split():
            file = io.BytesIO()
            Image.new(mode, (5, 3)).save(file, kind)
            seeds.append(file.getvalue())
    return seeds


SEEDS = {photo: _seeds}
