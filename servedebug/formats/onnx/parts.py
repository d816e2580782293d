"""The parts of an ONNX graph as plain values. Each is unpacked from its protobuf message on first use."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from servedebug.core.dtypes import SIZES
from servedebug.core.shapes import Shape

# TensorProto.DataType. The types from 17 on have no counterpart in any server's protocol.
DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "bytes",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
    16: "bfloat16",
    17: "float8e4m3fn",
    18: "float8e4m3fnuz",
    19: "float8e5m2",
    20: "float8e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4e2m1",
}
# Where a tensor without raw_data keeps its values. All narrower types share int32_data.
_VALUE_FIELDS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}
_STRUCT_CODES = {
    "bool": "?",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float16": "e",
    "float32": "f",
    "float64": "d",
}
_EXTERNAL = 1


def text(raw: bytes) -> str:
    """ONNX doesn't check that its names are UTF-8, so we parse them as bytes."""
    return raw.decode("utf-8", "replace")


class DeclaredValue(NamedTuple):
    """A graph's input or output, as the file declares it."""

    name: str
    kind: str | None  # tensor, sequence, map, optional or sparse_tensor; None where no type is declared
    dtype: str | None  # of a tensor only
    shape: Shape | None  # -1 is a size left open; None is an unknown rank
    size_names: tuple[str | None, ...] | None  # the symbolic name of each size; None where no size has one
    type_text: str  # such as "sequence(map(int64, float32))"


class ExternalData(NamedTuple):
    """Where a tensor's values are, in a file beside the model."""

    location: str
    offset: int
    length: int | None


class Constant:
    """An initializer, or a tensor in an attribute."""

    def __init__(self, message: Any, sparse_dims: Shape | None = None) -> None:
        self._message = message
        self._sparse = sparse_dims is not None
        self.name = text(message.name)
        self.dtype = DTYPES.get(message.data_type)
        self.shape: Shape = tuple(message.dims) if sparse_dims is None else sparse_dims

    @property
    def external(self) -> ExternalData | None:
        if self._message.data_location != _EXTERNAL:
            return None
        entries = {text(entry.key): text(entry.value) for entry in self._message.external_data}
        offset, length = _whole_number(entries.get("offset")), _whole_number(entries.get("length"))
        return ExternalData(entries.get("location", ""), offset or 0, length)

    @cached_property
    def items(self) -> tuple[Any, ...] | None:
        """Its values, flat; None for weights, which aren't read, and for values that don't fill the shape."""
        if self._message.left_out or self._sparse or self._message.data_location == _EXTERNAL:
            return None
        try:
            items = self._unpacked()
        except struct.error:
            return None
        if items is None or len(items) != prod(self.shape) or any(size < 0 for size in self.shape):
            return None
        return items

    def _unpacked(self) -> tuple[Any, ...] | None:
        message, dtype = self._message, self.dtype
        if dtype == "bytes":
            return tuple(message.string_data)
        if dtype not in _STRUCT_CODES:
            return None
        code = _STRUCT_CODES[dtype]
        raw = message.raw_data
        if not raw:
            listed = getattr(message, _VALUE_FIELDS.get(dtype, "int32_data"))
            stored_as = "H" if dtype == "float16" else code  # halves are listed as bit patterns
            raw = struct.pack(f"<{len(listed)}{stored_as}", *listed)
        return struct.unpack(f"<{len(raw) // SIZES[dtype]}{code}", raw)


class ParsedNode:
    """One operation. An input or output that is left out has the name ""."""

    def __init__(self, message: Any) -> None:
        self._message = message
        self.name = text(message.name)
        self.op = text(message.op_type)
        self.domain = domain_name(message.domain)
        self.inputs = tuple(map(text, message.input))
        self.outputs = tuple(map(text, message.output))

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """Numbers, bytes, lists of those, a Constant or a Graph; None for one that is too long to read."""
        return {text(attribute.name): _attribute_value(attribute) for attribute in self._message.attribute}

    @property
    def subgraphs(self) -> list[ParsedGraph]:
        return [value for value in self.attributes.values() if isinstance(value, ParsedGraph)]


class ParsedGraph:
    """The model's graph, or the body of an If, Loop or Scan."""

    def __init__(self, message: Any) -> None:
        self._message = message

    @cached_property
    def inputs(self) -> tuple[DeclaredValue, ...]:
        """All that are declared, those with an initializer included."""
        return tuple(map(_value, self._message.input))

    @cached_property
    def outputs(self) -> tuple[DeclaredValue, ...]:
        return tuple(map(_value, self._message.output))

    @cached_property
    def inner_values(self) -> tuple[DeclaredValue, ...]:
        """The types that the file declares for values between nodes."""
        return tuple(map(_value, self._message.value_info))

    @cached_property
    def initializers(self) -> dict[str, Constant]:
        dense = [Constant(tensor) for tensor in self._message.initializer]
        sparse = [Constant(tensor.values, tuple(tensor.dims)) for tensor in self._message.sparse_initializer]
        return {constant.name: constant for constant in dense + sparse}

    @cached_property
    def nodes(self) -> tuple[ParsedNode, ...]:
        return tuple(map(ParsedNode, self._message.node))

    def constants(self) -> Iterator[Constant]:
        """Every tensor stored in this graph or in one inside it."""
        yield from self.initializers.values()
        for node in self.nodes:
            yield from (value for value in node.attributes.values() if isinstance(value, Constant))
            for subgraph in node.subgraphs:
                yield from subgraph.constants()


def domain_name(raw: bytes) -> str:
    """The standard operators' domain has two spellings. We use the empty one."""
    return "" if raw == b"ai.onnx" else text(raw)


def _whole_number(digits: str | None) -> int | None:
    if digits and digits.isascii() and digits.isdigit() and len(digits) < 20:
        return int(digits)
    return None


def _attribute_value(attribute: Any) -> Any:
    if attribute.left_out:
        return None
    if attribute.HasField("t"):
        return Constant(attribute.t)
    if attribute.HasField("sparse_tensor"):
        return Constant(attribute.sparse_tensor.values, tuple(attribute.sparse_tensor.dims))
    if attribute.HasField("g"):
        return ParsedGraph(attribute.g)
    # By AttributeProto.AttributeType, since some writers leave out a value that is zero or empty.
    field = {1: "f", 2: "i", 3: "s", 6: "floats", 7: "ints", 8: "strings"}.get(attribute.type)
    if field in ("f", "i", "s"):
        return getattr(attribute, field)
    if field:
        return list(getattr(attribute, field))
    return None


def _value(message: Any) -> DeclaredValue:
    name, declared = text(message.name), message.type
    kind = _kind(declared)
    if kind != "tensor":
        return DeclaredValue(name, kind, None, None, None, _type_text(declared))
    dtype = DTYPES.get(declared.tensor.elem_type)
    if not declared.tensor.HasField("shape"):
        return DeclaredValue(name, kind, dtype, None, None, _type_text(declared))
    dims = declared.tensor.shape.dim
    shape = tuple(max(dim.value, -1) if dim.HasField("value") else -1 for dim in dims)
    size_names = tuple(text(dim.param) or None for dim in dims)
    return DeclaredValue(name, kind, dtype, shape, size_names if any(size_names) else None, _type_text(declared))


def _kind(declared: Any) -> str | None:
    kinds = ("tensor", "sequence", "map", "optional", "sparse_tensor")
    return next((kind for kind in kinds if declared.HasField(kind)), None)


def _type_text(declared: Any) -> str:
    kind = _kind(declared)
    if kind is None:
        return "unknown"
    inner = getattr(declared, kind)
    if kind == "tensor":
        return DTYPES.get(inner.elem_type, "unknown")
    if kind == "sparse_tensor":
        return f"sparse_tensor({DTYPES.get(inner.elem_type, 'unknown')})"
    if kind == "map":
        return f"map({DTYPES.get(inner.key_type, 'unknown')}, {_type_text(inner.value_type)})"
    return f"{kind}({_type_text(inner.elem_type)})"
