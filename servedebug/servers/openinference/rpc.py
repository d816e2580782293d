"""gRPC's ModelInferRequest, to and from the JSON-and-binary form that the rules are written for."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from tritonclient.grpc import service_pb2

from servedebug.core import dtypes
from servedebug.core.advice import option
from servedebug.core.binary import pack
from servedebug.core.errors import NotConvertible, unreadable
from servedebug.core.request import Request, Unsigned
from servedebug.core.text import quote
from servedebug.core.values import Values
from servedebug.core.wire import Route, Wire
from servedebug.diagnosis.values import describe_loss, losses
from servedebug.formats.json.nested import kind_of
from servedebug.formats.proto.classes import parse_binary, parse_text
from servedebug.formats.proto.varints import write_varint
from servedebug.servers import openinference
from servedebug.servers.openinference.datatypes import DTYPES
from servedebug.servers.openinference.framing import binary_size, join_strings

SERVICE = openinference.SERVICE
RPC = "ModelInfer"
_RAW_INPUT_TAG = write_varint(service_pb2.ModelInferRequest.RAW_INPUT_CONTENTS_FIELD_NUMBER << 3 | 2)  # 2: has a length
CONTENTS_FIELDS = {
    "bool": "bool_contents",
    **dict.fromkeys(("int8", "int16", "int32"), "int_contents"),
    **dict.fromkeys(("uint8", "uint16", "uint32"), "uint_contents"),
    "int64": "int64_contents",
    "uint64": "uint64_contents",
    "float32": "fp32_contents",
    "float64": "fp64_contents",
    "bytes": "bytes_contents",
}
_HTTP_ONLY = ("binary_data_size", "binary_data", "binary_data_output")


def read_message(data: bytes, text: str | None) -> Wire | None:
    if text is not None:
        is_mine = not re.search(r"model_spec|\binputs\s*:?\s*\{\s*key", text)
        return Wire(parse_text(service_pb2.ModelInferRequest, text).SerializeToString(), rpc=RPC) if is_mine else None
    message = parse_binary(service_pb2.ModelInferRequest, data)
    return (
        Wire(data, rpc=RPC)
        if message and message.model_name.isprintable() and (message.inputs or message.model_name)
        else None
    )


def _request(wire: Wire) -> Any:
    message = (
        parse_binary(service_pb2.ModelInferRequest, wire.body) if wire.rpc in (RPC, openinference.STREAM_RPC) else None
    )
    if message is None:
        raise unreadable(
            "the request isn't a ModelInferRequest, which is what this server's gRPC API takes. "
            f"Check {option('--url')}."
        )
    return message


def route_of(wire: Wire) -> Route:
    message = _request(wire)
    return Route(message.model_name or None, message.model_version or None)


def addressed(wire: Wire, route: Route) -> Wire:
    if route_of(wire)[:2] == route[:2]:
        return wire
    message = _request(wire)
    message.model_name, message.model_version = route.model or "", route.version or ""
    return wire._replace(body=message.SerializeToString())


def parameters_of(parameters: Any) -> dict[str, Any]:
    """The `parameters` key of the JSON form, if there are any."""
    if not parameters:
        return {}
    return {"parameters": {name: _parameter_value(parameters[name]) for name in sorted(parameters)}}


def _parameter_value(parameter: Any) -> Any:
    field = parameter.WhichOneof("parameter_choice")
    if field is None:
        return None
    value = getattr(parameter, field)
    return Unsigned(value) if field == "uint64_param" else value


def set_parameters(target: Any, parameters: Mapping[str, Any] | None) -> None:
    for name, value in (parameters or {}).items():
        if name not in _HTTP_ONLY:
            setattr(target[name], _parameter_field(name, value), value)


def _parameter_field(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "bool_param"
    if isinstance(value, str):
        return "string_param"
    if isinstance(value, float):
        return "double_param"
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return "uint64_param" if isinstance(value, Unsigned) or value >= 2**63 else "int64_param"
    raise NotConvertible(
        f"the parameter {quote(name)} is {kind_of(value)}, which gRPC can't carry",
        "Make it a string, a boolean or a number of up to 64 bits, or use the server's HTTP port.",
    )


def contents_bytes(contents: Any, dtype: str) -> bytes:
    items = list(getattr(contents, CONTENTS_FIELDS[dtype])) if dtype in CONTENTS_FIELDS else []
    if dtype == "bytes":
        return join_strings(items)
    return pack(np.array(items, "uint64" if dtype == "uint64" else None), dtype)


def from_message(request: Request, wire: Wire) -> tuple[dict[str, Any], bytes]:
    """Reports what only gRPC can get wrong. An input whose data is at fault is left without any."""
    message = _request(wire)
    raw, entries, pieces = list(message.raw_input_contents), [], []
    for tensor in message.inputs:
        entry = {"name": tensor.name, "shape": list(tensor.shape), "datatype": tensor.datatype} | parameters_of(
            tensor.parameters
        )
        entries.append(entry)
        if "shared_memory_region" in tensor.parameters:
            continue
        data = _data_of(request, tensor, raw, bool(message.raw_input_contents))
        if data is not None:
            entry["parameters"] = entry.get("parameters", {}) | {"binary_data_size": len(data)}
            pieces.append(data)
    root: dict[str, Any] = (
        {"inputs": entries} | parameters_of(message.parameters) | ({"id": message.id} if message.id else {})
    )
    if message.outputs:
        root["outputs"] = [{"name": output.name} | parameters_of(output.parameters) for output in message.outputs]
    return root, b"".join(pieces)


def _data_of(request: Request, tensor: Any, raw: list[bytes], any_raw: bool) -> bytes | None:
    name, dtype = quote(tensor.name), DTYPES.get(tensor.datatype)
    if not tensor.HasField("contents"):
        if raw:
            return raw.pop(0)
        problem, help = (
            f"{name} has no data",
            "Fill its contents, or add its bytes to raw_input_contents, in the order of the inputs.",
        )
    elif any_raw:
        problem, help = (
            f"{name} has contents, and the request also has raw_input_contents",
            "Use one of the two for all inputs.",
        )
    elif dtype is None:
        return None
    else:
        used = [field.name for field, _ in tensor.contents.ListFields()]
        if set(used) <= {CONTENTS_FIELDS.get(dtype)}:
            _report_wrapping(request, tensor, dtype)
            return contents_bytes(tensor.contents, dtype)
        problem = f"{name} is {tensor.datatype}, and its values are in {', '.join(used)}"
        help = f"Put them in {CONTENTS_FIELDS.get(dtype, 'raw_input_contents')}."
    request.add("wrong-envelope", request.rules.value, problem, help, cause="contents-field", tensor=tensor.name)
    return None


def _report_wrapping(request: Request, tensor: Any, dtype: str) -> None:
    if dtypes.is_int(dtype) and dtypes.SIZES[dtype] < 4:
        values = Values.of_array(np.array(getattr(tensor.contents, CONTENTS_FIELDS[dtype]), np.int64))
        for loss in losses(values, dtype):
            request.warn(
                loss.code,
                *describe_loss(tensor.name, values, dtype, loss),
                cause=loss.cause,
                tensor=tensor.name,
                count=loss.total,
            )


def to_message(root: dict[str, Any], tail: bytes, route: Route) -> Wire:
    message = service_pb2.ModelInferRequest(model_name=route.model, model_version=route.version, id=root.get("id"))
    set_parameters(message.parameters, root.get("parameters"))
    position, raw_fields = 0, []
    for entry in root["inputs"]:
        tensor = message.inputs.add(name=entry["name"], datatype=entry["datatype"], shape=entry["shape"])
        set_parameters(tensor.parameters, entry.get("parameters"))
        if "shared_memory_region" not in tensor.parameters:
            end = position + binary_size(entry)
            data = tail[position:end]
            raw_fields += [_RAW_INPUT_TAG, write_varint(len(data)), data]
            position = end
    for output in root.get("outputs", ()):
        set_parameters(message.outputs.add(name=output["name"]).parameters, output.get("parameters"))
    # The tensors' bytes are the message's last field. Written here, they are copied once and not three times.
    return Wire(b"".join([message.SerializeToString(), *raw_fields]), rpc=RPC)


def response_parts(body: bytes) -> list[tuple[dict[str, Any], bytes]] | None:
    """Each output of a ModelInferResponse, with its bytes."""
    message = parse_binary(service_pb2.ModelInferResponse, body)
    if not message or not message.model_name.isprintable() or not message.model_name:
        return None
    raw = message.raw_output_contents
    return [
        (
            {"name": output.name, "datatype": output.datatype, "shape": list(output.shape)},
            raw[index] if index < len(raw) else contents_bytes(output.contents, DTYPES[output.datatype]),
        )
        for index, output in enumerate(message.outputs)
    ]
