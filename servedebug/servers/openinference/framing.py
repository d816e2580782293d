"""The binary extension: JSON, then each tensor's bytes."""

import json
import struct
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from servedebug.core.binary import as_bytes, pack, split_strings, unpack
from servedebug.core.values import Array, object_array
from servedebug.formats.json.literal import plain
from servedebug.formats.json.nested import flattened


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
    encoded = list(map(as_bytes, strings))
    lengths = map(struct.Struct("<I").pack, map(len, encoded))
    return b"".join(chain.from_iterable(zip(lengths, encoded)))


def from_bytes(data: bytes, dtype: str) -> Array:
    """Raises ValueError if the bytes aren't whole values."""
    if dtype != "bytes":
        return unpack(data, dtype)
    strings = split_strings(data)
    if strings is None:
        raise ValueError("the strings' lengths don't add up")
    return object_array(strings)


def leaves_of(data: Any) -> list[Any]:
    return list(data.reshape(-1)) if isinstance(data, np.ndarray) else flattened(data)


def to_bytes(array: Array, dtype: str) -> bytes:
    if dtype == "bytes":
        return join_strings(array.reshape(-1))
    return pack(array, dtype)
