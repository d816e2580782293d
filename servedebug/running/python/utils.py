"""The part of `triton_python_backend_utils` that exists while a model's file is imported.

Models may pass arguments by keyword, so the parameters have the real module's names.
"""

from __future__ import annotations

import struct
from collections import deque
from typing import Any

import numpy as np

from servedebug.running.messages import FailedLookUp

TRITONSERVER_REQUEST_FLAG_SEQUENCE_START = 1
TRITONSERVER_REQUEST_FLAG_SEQUENCE_END = 2
TRITONSERVER_RESPONSE_COMPLETE_FINAL = 1
TRITONSERVER_REQUEST_RELEASE_ALL = 1
TRITONSERVER_REQUEST_RELEASE_RESCHEDULE = 2

# In the order of the server's numbers for them, which start at 1.
TRITON_STRING_TO_NUMPY: dict[str, Any] = {
    "TYPE_BOOL": bool,
    **{f"TYPE_UINT{bits}": getattr(np, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"TYPE_INT{bits}": getattr(np, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"TYPE_FP{bits}": getattr(np, f"float{bits}") for bits in (16, 32, 64)},
    "TYPE_STRING": np.object_,
}
_BY_NUMBER = {number: np.dtype(kind).type for number, kind in enumerate(TRITON_STRING_TO_NUMPY.values(), 1)}
_LENGTH = struct.Struct("<I")
# A look-up that finds nothing gives None, and the model fails some lines later. This keeps the last one.
misses: deque[FailedLookUp] = deque(maxlen=1)


def triton_string_to_numpy(triton_type_string: str) -> Any:
    return TRITON_STRING_TO_NUMPY[triton_type_string]


def triton_to_numpy_type(data_type: Any) -> Any:
    return next((kind for number, kind in _BY_NUMBER.items() if data_type == number), None)


def numpy_to_triton_type(data_type: Any) -> int | None:
    if data_type == np.bytes_:
        data_type = np.object_
    return next((number for number, kind in _BY_NUMBER.items() if data_type == kind), None)


def _look_up(what: str, name: str, named: list[tuple[str, Any]]) -> Any:
    for own_name, item in named:
        if own_name == name:
            return item
    misses.append(FailedLookUp(what, str(name), [own_name for own_name, _ in named]))
    return None


def get_input_tensor_by_name(inference_request: Any, name: str) -> Any:
    return _look_up("the request's inputs", name, [(each.name(), each) for each in inference_request.inputs()])


def get_output_tensor_by_name(inference_response: Any, name: str) -> Any:
    named = [(each.name(), each) for each in inference_response.output_tensors()]
    return _look_up("the response's outputs", name, named)


def get_input_config_by_name(model_config: Any, name: str) -> Any:
    return _entry(model_config, "input", name)


def get_output_config_by_name(model_config: Any, name: str) -> Any:
    return _entry(model_config, "output", name)


def _entry(config: Any, side: str, name: str) -> Any:
    # A config that is still JSON text must fail here as it does on the server, so this doesn't call get().
    if side not in config:
        return None
    return _look_up(f"the config's {side}s", name, [(entry["name"], entry) for entry in config[side]])


def using_decoupled_model_transaction_policy(model_config: Any) -> Any:
    return "model_transaction_policy" in model_config and model_config["model_transaction_policy"]["decoupled"]


def strings_in(array: Any) -> list[bytes]:
    """What the client gets for each item: anything but bytes is sent as its str()."""
    items = array.reshape(-1).tolist()
    if set(map(type, items)) <= {bytes}:
        return list(items)
    return [item if type(item) is bytes else str(item).encode() for item in items]


def serialize_byte_tensor(input_tensor: Any) -> Any:
    if input_tensor.size == 0:
        return ()
    if input_tensor.dtype.kind not in "OS":
        return None
    return b"".join(_LENGTH.pack(len(item)) + item for item in strings_in(input_tensor))


def deserialize_bytes_tensor(encoded_tensor: Any) -> Any:
    strings: list[bytes] = []
    end = 0
    while end < len(encoded_tensor):
        (length,) = _LENGTH.unpack_from(encoded_tensor, end)
        strings += struct.unpack_from(f"{length}s", encoded_tensor, end + _LENGTH.size)
        end += _LENGTH.size + length
    return np.array(strings, object)
