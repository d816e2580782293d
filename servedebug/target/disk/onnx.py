"""An ONNX file as a model: its graph's own inputs and outputs, with no server's config around them."""

import os

from servedebug.core.dtypes import is_known
from servedebug.core.model import DEFAULT_SIGNATURES, Model, Signature, TensorSpec
from servedebug.core.text import listing, quote
from servedebug.formats.onnx.model import OnnxModel, read_onnx
from servedebug.formats.onnx.parts import DeclaredValue
from servedebug.graphs.onnx.plan import OnnxGraph
from servedebug.servers.registry import FOR_ONNX


def load_onnx(path: str) -> Model:
    read = read_onnx(path)
    name, version = _name_and_version(path)
    return Model(
        FOR_ONNX.kind,
        name,
        (signature_of(read),),
        version=version,
        source=path,
        platform=_platform(read),
        problems=(*_odd_types(read), *_absent_weights(read, path)),
        file=path,
        graph=OnnxGraph(path, read),
    )


def signature_of(read: OnnxModel) -> Signature:
    """Shapes are as the file declares them. An input with an initializer is optional."""
    required = [_tensor(value) for value in read.inputs]
    optional = [_tensor(value)._replace(optional=True) for value in read.overridable_inputs]
    return Signature(DEFAULT_SIGNATURES[-1], (*required, *optional), tuple(map(_tensor, read.outputs)))


def _tensor(value: DeclaredValue) -> TensorSpec:
    dtype = value.dtype if is_known(value.dtype) else None
    return TensorSpec(value.name, dtype, value.shape, size_names=value.size_names)


def _name_and_version(path: str) -> tuple[str | None, str | None]:
    """From a repository's MODEL/VERSION/model.onnx, or else from a file name that says something."""
    folder, file_name = os.path.split(os.path.abspath(path))
    above, version = os.path.split(folder)
    if version.isascii() and version.isdigit():
        return os.path.basename(above) or None, version
    stem = os.path.splitext(file_name)[0]
    return (None if stem == "model" else stem), None


def _platform(read: OnnxModel) -> str:
    parts = ["ONNX"]
    if "" in read.opsets:
        parts.append(f"opset {read.opsets['']}")
    if read.producer:
        parts.append(f"written by {read.producer[:60]}")
    return ", ".join(parts)


def _odd_types(read: OnnxModel) -> list[str]:
    problems = []
    for value in read.inputs + read.outputs:
        if value.kind is None or is_known(value.dtype):
            continue
        advice = "Export the model with plain tensors."
        if "map(" in value.type_text:
            advice = 'Export it without ZipMap: in skl2onnx, pass options={"zipmap": False}.'
        problems.append(
            f"{quote(value.name)} has the type {value.type_text}, which no request or answer can hold. {advice}"
        )
    return problems


def _absent_weights(read: OnnxModel, path: str) -> list[str]:
    folder = os.path.dirname(path)
    absent = [name for name in read.external_files() if not os.path.exists(os.path.join(folder, name))]
    if not absent:
        return []
    return [f"its weights are in {listing(absent, 3)}, which must lie beside it and can't be found. Copy them too."]
