"""A config.pbtxt that fits a model file."""

import json
import os

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.model import Model
from servedebug.core.text import listing, quote
from servedebug.lint.triton.dims import dims_text
from servedebug.lint.triton.interface import Interface, Port
from servedebug.lint.triton.schema import NO_TYPE
from servedebug.lint.triton.subject import SIDES

_BATCH_LIMIT = 8


def _string(text: str) -> str:
    """Protobuf text takes JSON's escapes."""
    return json.dumps(text, ensure_ascii=False)


def config_text(model: Model) -> str:
    """It has no name, so that it fits any folder."""
    if model.server == "tfserving":
        return _for_saved_model(model)
    if model.file is None:
        raise UsageError("a config is made from the model's own file. Name an ONNX file or a SavedModel.")
    if os.path.isdir(model.file):
        from servedebug.lint.tfserving.saved_model import load_export

        return _for_saved_model(load_export(model.file))
    return _for_onnx(model.file)


def _unservable(name: str, kind: str) -> UsageError:
    return UsageError(
        f"no config can serve this model: {quote(name)} is {kind}, which Triton doesn't take. "
        "Export it with plain tensors of usual types; in skl2onnx, turn zipmap off."
    )


def _for_onnx(path: str) -> str:
    from servedebug.formats.onnx.model import read_onnx
    from servedebug.lint.triton.onnx_file import interface_of

    model = read_onnx(path)
    for value in (*model.inputs, *model.outputs):
        if value.kind != "tensor":
            raise _unservable(value.name, f"a {value.type_text}")
    return _text(interface_of(model, path), 'backend: "onnxruntime"', {})


def _for_saved_model(model: Model) -> str:
    from servedebug.lint.triton.saved_model_file import interface_of

    signature = model.signature()
    if signature is None:
        names = listing(each.name for each in model.signatures)
        raise UsageError(f"Triton serves one signature of a model. Pass {option('--signature')} with one of {names}.")
    for spec in signature.inputs + signature.outputs:
        if spec.layout or spec.dtype == "bfloat16":
            raise _unservable(spec.name, spec.layout or "bfloat16")
    parameters = {} if signature.name == "serving_default" else {"TF_SIGNATURE_DEF": signature.name}
    return _text(interface_of(signature, "the SavedModel"), 'platform: "tensorflow_savedmodel"', parameters)


def _text(interface: Interface, backend_line: str, parameters: dict[str, str]) -> str:
    for port in interface.ports():
        if port.data_type == NO_TYPE:
            raise _unservable(port.name, str(port.dtype))
        if 0 in port.shape:
            raise _unservable(port.name, "of size 0")
    batches = all(port.can_batch for port in interface.ports())
    lines = [backend_line]
    if batches:
        lines.append(f"max_batch_size: {_BATCH_LIMIT}  # the most rows in a request; the dims leave the batch out")
    else:
        lines.append("max_batch_size: 0  # a tensor has no variable first size, so the dims are whole shapes")
    for side in SIDES:
        entries = [_entry(port, batches) for port in interface.side(side).values()]
        lines += [f"{side} [", ",\n".join(entries), "]"] if entries else []
    for key, value in parameters.items():
        lines.append(f"parameters {{ key: {_string(key)} value {{ string_value: {_string(value)} }} }}")
    return "\n".join(lines) + "\n"


def _entry(port: Port, batches: bool) -> str:
    dims = port.shape[1:] if batches else port.shape
    fields = [f"name: {_string(port.name)}", f"data_type: {port.data_type}", f"dims: {dims_text(dims or (1,))}"]
    if not port.shape and port.is_sure:
        fields[-1] += "  # the model shows no dims for it"
    if not port.is_sure:
        fields[-1] += "  # ONNX Runtime may infer other sizes, and then Triton's error gives them"
    if batches and not dims:
        fields.append("reshape: { shape: [ ] }")
    return "\n".join(["  {", *(f"    {field}" for field in fields), "  }"])
