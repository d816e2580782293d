"""tf.Example messages, without TensorFlow."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from servedebug.readers.protos import Messages, parse_binary

EXAMPLE_MESSAGES = {
    "BytesList": "value=1:bytes[]",
    "FloatList": "value=1:float[]",
    "Int64List": "value=1:int64[]",
    "Feature": "bytes_list=1:BytesList float_list=2:FloatList int64_list=3:Int64List",
    "Features": "feature=1:Feature{}",
    "Example": "features=1:Features",
}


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


def write_example(features: Mapping[str, list[Any]], dtypes: Mapping[str, str] | None = None) -> bytes:
    """A feature without a given type takes that of its values. Raises ValueError if they don't fit."""
    from servedebug.core.binary import as_bytes  # brings NumPy, which `describe` does without

    example = _example()()
    for name, values in features.items():
        feature = example.features.feature[name]
        kinds = set(map(type, values))
        dtype = (dtypes or {}).get(name) or (
            "bytes" if kinds & {str, bytes} else "float32" if float in kinds else "int64"
        )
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
