"""The binary extension: JSON, then each tensor's bytes."""

import json
import struct
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np

from servedebug.core.binary import as_bytes, pack, split_strings, unpack
from servedebug.core.encoded_texts import EncodedTexts
from servedebug.core.packed_strings import PackedStrings
from servedebug.core.values import BYTES, Array, Values, object_array
from servedebug.formats.json.literal import plain
from servedebug.formats.json.nested import flattened

_AT_A_TIME = 4096  # strings, which then stay in the processor's cache


def json_end(body: bytes) -> tuple[int, Any] | None:
    """Where the JSON object at the start of a body ends, and the object."""
    start, size = body.find(b"{", 0, 64), 1 << 16
    while start >= 0:
        try:
            root, end = json.JSONDecoder().raw_decode(body[:size].decode("latin-1"), start)
            return end, root
        except (ValueError, RecursionError):
            if size >= len(body):
                return None
            size *= 8
    return None


def binary_size(entry: Any) -> Any:
    parameters = entry.get("parameters") if isinstance(entry, dict) else None
    return plain(parameters.get("binary_data_size")) if isinstance(parameters, dict) else None


def join_strings(strings: Iterable[Any]) -> bytes:
    """The strings as binary data, in which each follows its length."""
    items = iter(strings)
    return b"".join(map(_joined, iter(lambda: list(islice(items, _AT_A_TIME)), [])))


def _joined(strings: list[Any]) -> bytes:
    """Many texts are joined with gaps of zeros, into which all the lengths are then written at once."""
    if len(strings) == _AT_A_TIME:
        with suppress(TypeError):  # not all are text
            characters = np.frombuffer(as_bytes("\0\0\0\0".join(["", *strings])), np.uint8).copy()
            zeros = np.flatnonzero(characters == 0)
            if zeros.size == 4 * len(strings):
                lengths = np.diff(zeros[::4], append=characters.size) - 4
                characters[zeros] = lengths.astype("<u4").view(np.uint8)
                return characters.tobytes()
    encoded = list(map(as_bytes, strings))
    return b"".join(chain.from_iterable(zip(map(struct.Struct("<I").pack, map(len, encoded)), encoded)))


def from_bytes(data: bytes, dtype: str) -> Array:
    """Raises ValueError if the bytes aren't whole values."""
    if dtype != "bytes":
        return unpack(data, dtype)
    strings = split_strings(data)
    if strings is None:
        raise ValueError("the strings' lengths don't add up")
    return object_array(strings)


def values_from_bytes(data: bytes, dtype: str) -> Values:
    """Raises ValueError if the bytes aren't whole values."""
    strings = PackedStrings.of(data) if dtype == "bytes" else None
    if strings is None:
        return Values.of_array(from_bytes(data, dtype))
    count = len(strings)
    return Values((count,), np.full(count, BYTES, np.uint8), np.zeros(count, np.int64), strings, typed=True)


def leaves_of(data: Any) -> list[Any]:
    if isinstance(data, EncodedTexts):
        return data.decoded()
    return list(data.reshape(-1)) if isinstance(data, np.ndarray) else flattened(data)


def to_bytes(array: Array, dtype: str) -> bytes:
    if dtype == "bytes":
        return join_strings(array.reshape(-1))
    return pack(array, dtype)
