"""Reading an ONNX file without its weights, and without the onnx package."""

import io
import os
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO

from servedebug.core.errors import UsageError
from servedebug.formats import lfs
from servedebug.formats.files import opened
from servedebug.formats.onnx.outline import LEFT_OUT, CutShort, Malformed, outline
from servedebug.formats.onnx.parts import DeclaredValue, ExternalData, ParsedGraph, domain_name, text
from servedebug.formats.proto.classes import Messages, parse_binary

_EXPORT_AGAIN = "Export the model again, with torch.onnx.export, tf2onnx or skl2onnx."
_DOWNLOAD_AGAIN = "Copy or download it again."

# What else gets saved under the name model.onnx, by its first bytes: the cause, what it is, and the cure.
_OTHER_FILES = (
    (
        (lfs.START,),
        "lfs-pointer",
        lfs.PROBLEM,
        lfs.HELP,
    ),
    (
        (b"<!doctype", b"<html", b"<?xml"),
        "not-onnx",
        "is a web page, not the model",
        "Download the file itself, from the link to its raw content.",
    ),
    (
        (b"pk\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        "not-onnx",
        "is a zip archive or a pickle, as PyTorch, Keras and joblib save them, not ONNX",
        _EXPORT_AGAIN,
    ),
    ((b"\x89hdf",), "not-onnx", "is an HDF5 file, as Keras saves them, not ONNX", _EXPORT_AGAIN),
    ((b"\x1f\x8b",), "not-onnx", "is compressed with gzip", "Unpack it."),
)


class BadOnnx(UsageError):
    """A file that holds no ONNX model. `cause` is empty, lfs-pointer, cut-off, not-onnx or no-graph."""

    code = "unreadable-file"

    def __init__(self, label: str, cause: str, problem: str, help: str) -> None:
        super().__init__(f"{label} {problem}. {help}")
        self.cause = cause
        self.problem = problem
        self.help = help


@dataclass(frozen=True)
class OnnxModel:
    graph: ParsedGraph
    ir_version: int
    opsets: dict[str, int]  # by domain; the standard operators' is ""
    producer: str
    functions: frozenset[tuple[str, str]]  # the domain and name of each operator that the file itself defines

    @property
    def inputs(self) -> tuple[DeclaredValue, ...]:
        """The inputs that a request must give."""
        return tuple(value for value in self.graph.inputs if value.name not in self.graph.initializers)

    @property
    def overridable_inputs(self) -> tuple[DeclaredValue, ...]:
        """Inputs with an initializer as their default. Before IR version 4 these are plain constants."""
        if self.ir_version < 4:
            return ()
        return tuple(value for value in self.graph.inputs if value.name in self.graph.initializers)

    @property
    def outputs(self) -> tuple[DeclaredValue, ...]:
        return self.graph.outputs

    def external_files(self) -> dict[str, int]:
        """The files that hold weights, named from the model's folder, and the least size of each."""
        sizes: dict[str, int] = {}
        for constant in self.graph.constants():
            if constant.external:
                location = constant.external.location
                sizes[location] = max(sizes.get(location, 0), _end_of(constant.external))
        return sizes


def _end_of(data: ExternalData) -> int:
    return data.offset + (data.length or 0)


def read_onnx(path: str) -> OnnxModel:
    """Raises BadOnnx for a file that holds no model, and UsageError for one that can't be opened."""
    with opened(path) as file:
        return _read(file, path)


def parse_onnx(data: bytes) -> OnnxModel:
    return _read(io.BytesIO(data), "the model")


def _read(file: BinaryIO, label: str) -> OnnxModel:
    head = file.read(64)
    _refuse_other_files(head, label)
    try:
        message = parse_binary(_messages()["Model"], outline(file))
    except CutShort as cut:
        raise _cut_off(label, head, file.seek(0, os.SEEK_END), cut.needed) from None
    except Malformed:
        message = None
    if message is None:
        raise _not_onnx(label)
    if not message.HasField("graph"):
        raise BadOnnx(label, "no-graph", "holds no ONNX graph", _EXPORT_AGAIN)
    return OnnxModel(
        graph=ParsedGraph(message.graph),
        ir_version=message.ir_version,
        opsets={domain_name(opset.domain): opset.version for opset in message.opset_import},
        producer=f"{text(message.producer_name)} {text(message.producer_version)}".strip(),
        functions=frozenset((text(function.domain), text(function.name)) for function in message.functions),
    )


def _refuse_other_files(head: bytes, label: str) -> None:
    if not head:
        raise BadOnnx(label, "empty", "is empty", _DOWNLOAD_AGAIN)
    start = head.lstrip().lower()
    for openings, cause, problem, help in _OTHER_FILES:
        if start.startswith(openings):
            raise BadOnnx(label, cause, problem, help)


def _cut_off(label: str, head: bytes, size: int, needed: int) -> BadOnnx:
    # Any bytes can look like a field that runs past the end. A model starts with its IR version, field 1.
    if not head.startswith(b"\x08"):
        return _not_onnx(label)
    problem = f"is cut off: it has {size:,} bytes, and its contents need at least {needed:,}"
    return BadOnnx(label, "cut-off", problem, _DOWNLOAD_AGAIN)


def _not_onnx(label: str) -> BadOnnx:
    return BadOnnx(label, "not-onnx", "is damaged, or isn't an ONNX file", "Copy or export it again.")


@cache
def _messages() -> Messages:
    """The part of onnx.proto that we read."""
    return Messages(
        {
            "Model": "ir_version=1:int64 producer_name=2:bytes producer_version=3:bytes graph=7:Graph "
            "opset_import=8:Opset[] functions=25:Function[]",
            "Opset": "domain=1:bytes version=2:int64",
            "Function": "name=1:bytes node=7:Node[] domain=10:bytes",
            "Graph": "node=1:Node[] initializer=5:Tensor[] input=11:Value[] output=12:Value[] value_info=13:Value[] "
            "sparse_initializer=15:Sparse[]",
            "Node": "input=1:bytes[] output=2:bytes[] name=3:bytes op_type=4:bytes attribute=5:Attribute[] "
            "domain=7:bytes",
            "Attribute": "name=1:bytes f=2:float i=3:int64 s=4:bytes t=5:Tensor g=6:Graph floats=7:float[] "
            f"ints=8:int64[] strings=9:bytes[] type=20:int32 sparse_tensor=22:Sparse left_out={LEFT_OUT}:bool",
            "Tensor": "dims=1:int64[] data_type=2:int32 float_data=4:float[] int32_data=5:int32[] "
            "string_data=6:bytes[] int64_data=7:int64[] name=8:bytes raw_data=9:bytes double_data=10:double[] "
            f"uint64_data=11:uint64[] external_data=13:Entry[] data_location=14:int32 left_out={LEFT_OUT}:bool",
            "Sparse": "values=1:Tensor dims=3:int64[]",
            "Entry": "key=1:bytes value=2:bytes",
            "Value": "name=1:bytes type=2:Type",
            "Type": "tensor=1:TensorType sequence=4:Holder map=5:MapType sparse_tensor=8:TensorType optional=9:Holder",
            "TensorType": "elem_type=1:int32 shape=2:Shape",
            "Holder": "elem_type=1:Type",
            "MapType": "key_type=1:int32 value_type=2:Type",
            "Shape": "dim=1:Dimension[]",
            "Dimension": "value=1:int64? param=2:bytes",
        }
    )
