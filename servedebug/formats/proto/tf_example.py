"""tf.Example messages, without TensorFlow."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from servedebug.formats.proto.classes import Messages, parse_binary
from servedebug.formats.proto.varints import read_varint

EXAMPLE_MESSAGES = {
    "BytesList": "value=1:bytes[]",
    "FloatList": "value=1:float[]",
    "Int64List": "value=1:int64[]",
    "Feature": "bytes_list=1:BytesList float_list=2:FloatList int64_list=3:Int64List",
    "Features": "feature=1:Feature{}",
    "Example": "features=1:Features",
}
_DTYPES = {"bytes_list": "bytes", "float_list": "float32", "int64_list": "int64"}
_FIRST_FIELD = 0x0A  # the tag of a message in field 1
_FIXED_SIZES = {1: 8, 5: 4}  # by protobuf's wire type


@cache
def _example() -> Any:
    return Messages(EXAMPLE_MESSAGES)["Example"]


def features_of(example: Any) -> dict[str, list[Any]]:
    return {
        name: [*feature.bytes_list.value, *feature.float_list.value, *feature.int64_list.value]
        for name, feature in sorted(example.features.feature.items())
    }


def read_example(data: bytes) -> dict[str, list[Any]] | None:
    example = parse_binary(_example(), data)
    return None if example is None else features_of(example)


def read_typed_example(data: bytes) -> dict[str, tuple[str, list[Any]]] | None:
    """Each feature's type and values. One that has no type is left out, as TensorFlow takes it to be absent."""
    example = parse_binary(_example(), data)
    if example is None:
        return None
    return {
        name: (_DTYPES[field.name], list(listed.value))
        for name, feature in example.features.feature.items()
        for field, listed in feature.ListFields()
    }


def is_framed(data: bytes, depth: int = 0) -> bool:
    """Whether the outermost fields end where the data does. TensorFlow's own parser surely refuses it if they don't."""
    position, fields = 0, 0
    while position < len(data):
        fields += 1
        tag, position = _varint(data, position)
        wire_type = tag & 7
        if wire_type in (0, 2):
            number, position = _varint(data, position)
            if tag == _FIRST_FIELD and depth < 2 and position <= len(data) < position + number:
                return is_framed(data[position:], depth + 1)  # it lets the features, and one of them, end early
            if wire_type == 2 and depth == 0 and position <= len(data) < position + number:
                return True  # it skips a field that it doesn't know, even past the end
            position += number if wire_type == 2 else 0
        elif wire_type in _FIXED_SIZES:
            position += _FIXED_SIZES[wire_type]
        else:
            return False
    return position == len(data) and (depth < 2 or fields >= 2)  # a feature has a name and its values


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """Its low 32 bits, and the position after it, which is past the data's end if it is cut short."""
    number, end = read_varint(data, position) or (0, len(data) + 1)
    return number & 0xFFFFFFFF, end


def _natural_dtype(kinds: set[type]) -> str:
    if kinds & {str, bytes}:
        return "bytes"
    return "float32" if float in kinds else "int64"


def write_example(features: Mapping[str, list[Any]], dtypes: Mapping[str, str] | None = None) -> bytes:
    """A feature without a given type takes that of its values. Raises ValueError if they don't fit."""
    from servedebug.core.binary import as_bytes  # brings NumPy, which `describe` does without

    example = _example()()
    for name, values in features.items():
        feature = example.features.feature[name]
        if not values:  # it has no type, as when TF Serving reads [] from JSON
            continue
        kinds = set(map(type, values))
        dtype = (dtypes or {}).get(name) or _natural_dtype(kinds)
        if not kinds <= ({str, bytes} if dtype == "bytes" else {int, float, bool}):
            raise ValueError(f"the feature {name} isn't {dtype}")
        if dtype == "bytes":
            feature.bytes_list.value.extend(map(as_bytes, values))
        elif dtype == "float32":
            feature.float_list.value.extend(map(float, values))
        elif all(float(value).is_integer() for value in values):
            feature.int64_list.value.extend(map(int, values))
        else:
            raise ValueError(f"the feature {name} isn't whole")
    return bytes(example.SerializeToString(deterministic=True))
