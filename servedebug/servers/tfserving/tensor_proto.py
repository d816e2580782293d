"""TensorProto, to and from arrays."""

import itertools
from math import prod
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import as_bytes, pack, unpack
from servedebug.core.errors import UsageError
from servedebug.core.limits import ELEMENTS
from servedebug.core.request import Feed
from servedebug.core.text import quote
from servedebug.core.values import Array, object_array
from servedebug.formats.proto.varints import read_varint
from servedebug.servers.arrays import typed_array
from servedebug.servers.tfserving.datatypes import NUMBER_OF, dtype_of

FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    **dict.fromkeys(("int8", "int16", "int32", "uint8", "uint16"), "int_val"),
    **dict.fromkeys(dtypes.HALVES, "half_val"),
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "bytes": "string_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
}


def listed_values(proto: Any, dtype: str) -> Array:
    """The values in the type's own field; small integers come as they were sent, not yet wrapped."""
    items = list(getattr(proto, FIELDS[dtype]))
    if dtype == "bytes":
        return object_array(items)
    if dtype in dtypes.HALVES:
        return unpack(pack(np.array(items, np.int64), "uint16"), dtype)
    if dtype.startswith("complex"):
        return np.array(items[: len(items) // 2 * 2], np.float64).view(np.complex128).astype(dtype)
    return np.array(items, "int32" if FIELDS[dtype] == "int_val" else dtype)


def content_strings(content: bytes, count: int) -> Array | None:
    """All the lengths as varints, then all the strings."""
    lengths, position = [], 0
    for _ in range(min(count, len(content))):
        found = read_varint(content[position : position + 5], 0)  # TensorFlow reads a length of 32 bits
        if found is None:
            return None
        length, size = found
        position += size
        lengths.append(length)
    if len(lengths) != count or position + sum(lengths) != len(content):
        return None
    ends = np.cumsum([position, *lengths]).tolist()
    return object_array([content[start:end] for start, end in itertools.pairwise(ends)])


def to_array(proto: Any) -> tuple[Array, str]:
    """As TensorFlow reads it: a short list is padded with its last value, and a long one is cut."""
    dtype, shape = str(dtype_of(proto.dtype)), tuple(dim.size for dim in proto.tensor_shape.dim)
    count = prod(shape)
    if proto.tensor_content:
        array = (
            content_strings(proto.tensor_content, count) if dtype == "bytes" else unpack(proto.tensor_content, dtype)
        )
        return np.asarray(array).reshape(shape), dtype
    array = listed_values(proto, dtype)[:count]
    if array.size < count:
        ELEMENTS.enforce(count, "a tensor's declared shape")
        filler = b"" if dtype == "bytes" else 0
        if array.size:
            filler = array[-1]
        array = np.concatenate([array, np.full(count - array.size, filler, array.dtype)])
    return (array.astype(dtype) if dtypes.is_int(dtype) else array).reshape(shape), dtype


def fill(proto: Any, feed: Feed) -> None:
    array, dtype = typed_array(feed)
    if dtype not in FIELDS:
        raise UsageError(
            f"{quote(feed.name)} is {dtype}, which servedebug can't write. Export the model with a plain type."
        )
    proto.Clear()
    proto.dtype = NUMBER_OF[dtype]
    proto.tensor_shape.SetInParent()
    for size in array.shape:
        proto.tensor_shape.dim.add(size=size)
    if dtype == "bytes":
        proto.string_val.extend(map(as_bytes, array.reshape(-1)))
    else:
        proto.tensor_content = pack(array, dtype)
