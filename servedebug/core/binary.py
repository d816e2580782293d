"""Arrays as little-endian bytes."""

import struct
from typing import Any

import numpy as np

from servedebug.core.values import EXACT_FLOAT, Array

_FEW = 1000  # NumPy prints this many floats in less time than orjson takes to import
_IMAGE_MARKS = {b"\x89PNG\r\n": "PNG", b"\xff\xd8\xff": "JPEG", b"GIF87a": "GIF", b"GIF89a": "GIF"}


def as_bytes(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    try:
        return str(value).encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return str(value).encode("utf-8", "surrogatepass")


def as_text(value: bytes) -> str | None:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None


def unpack(data: bytes | memoryview, dtype: str) -> Array:
    """Fixed-size values. bfloat16 is widened to float32, which holds it exactly."""
    if dtype == "bfloat16":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    if dtype == "bool":
        return np.asarray(np.frombuffer(data, np.uint8) != 0)
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<"))


def pack(array: Array, dtype: str) -> bytes:
    with np.errstate(all="ignore"):
        if dtype != "bfloat16":
            return array.astype(np.dtype(dtype).newbyteorder("<"), copy=False).tobytes()
        floats = array.astype(np.float32).reshape(-1)
        bits = floats.view(np.uint32)
        rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16  # to nearest, ties to even
        return np.where(np.isnan(floats), 0x7FC0, rounded).astype("<u2").tobytes()


def split_strings(data: bytes) -> list[bytes] | None:
    """Each string follows its length. None if the lengths don't add up."""
    strings, position = [], 0
    length_at, last_start = struct.Struct("<I").unpack_from, len(data) - 4
    while position <= last_start:
        start = position + 4
        position = start + length_at(data, position)[0]
        strings.append(data[start:position])
    return strings if position == len(data) else None


def narrowed(numbers: Array, dtype: str) -> Array:
    """What a float type makes of these numbers."""
    return unpack(pack(numbers, dtype), dtype)


def shortest(array: Array) -> Array:
    """Narrow floats with few digits, for a request that is small enough for someone to read."""
    return array if array.size > 200_000 else _with_short_digits(array)


def fewest_digits(array: Array) -> Array:
    """The same for an answer, whose reader may not know the type. Whole numbers stay exact, as they may be ids."""
    if array.dtype.kind != "f" or array.dtype.itemsize == 8:
        return array
    with np.errstate(all="ignore"):
        floats = array.astype(np.float32, copy=False)
        size = np.abs(floats)
        return np.where((size >= 2**24) & (size <= EXACT_FLOAT), floats, _with_short_digits(floats))


def _with_short_digits(array: Array) -> Array:
    """Narrow floats as the float64 with the fewest digits that means the same: 5.1, not 5.099999904632568."""
    if array.dtype.kind != "f" or array.dtype.itemsize == 8:
        return array
    with np.errstate(all="ignore"):
        if array.dtype == np.float32 and array.size > _FEW:
            import orjson

            text = orjson.dumps(np.ascontiguousarray(array).reshape(-1), option=orjson.OPT_SERIALIZE_NUMPY)
            short = np.array(orjson.loads(text), np.float64).reshape(array.shape)
        else:
            short = array.astype(str).astype(np.float64)
        return np.where(short.astype(array.dtype) == array, short, array.astype(np.float64))


def image_format(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "WebP"
    if data[:2] == b"BM" and data[6:10] == bytes(4):
        return "BMP"
    return _IMAGE_MARKS.get(data[:6]) or _IMAGE_MARKS.get(data[:3])
