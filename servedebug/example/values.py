"""Values for an example: what the graph is known to take, or else what an input's name suggests."""

import base64
import re
import struct
import zlib
from math import prod
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import narrowed
from servedebug.core.facts import BASE64, Facts
from servedebug.core.model import TensorSpec
from servedebug.core.shapes import Shape
from servedebug.core.values import object_array
from servedebug.diagnosis.features import Example, takes_examples

_IMAGE = re.compile(r"image|img|jpe?g|png|photo|picture|^contents$", re.I)
_NAMES_A_FILE = re.compile(r"url|uri|path|name|(?<![a-z])ids?$", re.I)
_AS_BASE64 = re.compile(r"b64|base64", re.I)
_SETTINGS = re.compile(r"param(eter)?s$|json", re.I)
_IDS = re.compile(r"token|segment|ids?($|\W)", re.I)
_AT_LEAST_ONE = re.compile(
    r"mask|(^|_)(k|n|len|length|lengths|size|shape|width|beams?)$|max_|num_|temperature|top_p|penalty", re.I
)
_ANY_FEATURE = {"bytes": "example", "int64": 0, "float32": 0.5}
_SIDE = 8
_PIXEL_SCALE = 0.01  # a graph that multiplies by less divides pixels by 255 or 127.5


def seems_an_image(spec: TensorSpec) -> bool:
    """Whether only its name says that a string input takes an image file."""
    if spec.dtype != "bytes" or spec.facts or takes_examples(spec):
        return False
    return bool(_IMAGE.search(spec.name)) and not _NAMES_A_FILE.search(spec.name)


def features_for(spec: TensorSpec) -> Example:
    """The required features, and those for which the graph shows a good value."""
    facts, example = spec.facts or Facts(), {}
    for feature in spec.features or ():
        sample: Any = facts.of_feature(feature.name).sample()
        if facts.of_feature(feature.name).image_formats:
            sample = _png(np.random.default_rng(0))
        if sample is None and not feature.required:
            continue
        if sample is None:
            sample = _ANY_FEATURE[feature.dtype]
        if feature.dtype == "float32":
            sample = float(sample)
        example[feature.name] = [sample] * abs(prod(feature.shape or ()))
    return example


def values_for(spec: TensorSpec, shape: Shape, generator: np.random.Generator) -> Any:
    if spec.dtype in ("bytes", "file"):
        return object_array([_string(spec, generator) for _ in range(prod(shape))]).reshape(shape)

    facts, dtype = spec.facts or Facts(), spec.dtype or ""
    held_as = dtype if dtype in dtypes.SIZES and dtype != "bfloat16" else "float32"
    if isinstance(sample := facts.sample(), int):
        return np.full(shape, sample, held_as)
    if _AT_LEAST_ONE.search(spec.name):
        return np.ones(shape, held_as)
    if not dtypes.is_float(held_as) or _IDS.search(spec.name):
        return np.zeros(shape, held_as)
    if facts.scaling and 0 < facts.scaling[0] < _PIXEL_SCALE:
        return generator.integers(0, 256, shape).astype(held_as)
    floats = np.round(generator.random(prod(shape)), 2)
    return narrowed(floats, dtype if dtypes.is_float(dtype) else held_as).reshape(shape)


def _string(spec: TensorSpec, generator: np.random.Generator) -> str | bytes:
    if takes_examples(spec):
        from servedebug.formats.proto.tf_example import write_example

        return write_example(features_for(spec))
    facts = spec.facts or Facts()
    if facts.image_formats or spec.dtype == "file" or seems_an_image(spec):
        image = _bmp(generator) if facts.image_formats == ("BMP",) else _png(generator)
        if facts.parsed_as == BASE64:
            return base64.urlsafe_b64encode(image).decode()
        if seems_an_image(spec) and _AS_BASE64.search(spec.name):
            return base64.b64encode(image).decode()
        return image
    if (sample := facts.sample()) is not None:
        return str(sample)
    return "{}" if _SETTINGS.search(spec.name) else "example"


def _png(generator: np.random.Generator) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = (b"\0" + generator.bytes(3) * _SIDE) * _SIDE
    header = struct.pack(">IIBBBBB", _SIDE, _SIDE, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def _bmp(generator: np.random.Generator) -> bytes:
    pixels = generator.bytes(3) * _SIDE * _SIDE
    header = struct.pack("<IiiHHI20x", 40, _SIDE, _SIDE, 1, 24, 0)
    start = 14 + len(header)
    return struct.pack("<2sI4xI", b"BM", start + len(pixels), start) + header + pixels
