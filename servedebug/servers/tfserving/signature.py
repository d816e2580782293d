"""SignatureDefs, from protobuf or from the REST API's JSON."""

from collections.abc import Callable, Mapping
from typing import Any

from servedebug.core.model import Model, Signature, TensorSpec
from servedebug.core.shapes import Shape
from servedebug.core.snapshot import optional, read_shape, typed
from servedebug.servers.tfserving.datatypes import dtype_of

INTERNAL = ("__saved_model_init_op", "__saved_model_train_op")


def shape_of(message: Any) -> Shape | None:
    return None if message.unknown_rank else tuple(max(dim.size, -1) for dim in message.dim)


def _spec(
    name: str, dtype: str | None, shape: Shape | None, graph_name: str | None, layout: str | None, default: bool
) -> TensorSpec:
    return TensorSpec(
        name, dtype, None if layout == "ragged" else shape, False, graph_name or None, layout, default or None
    )


def _layout(has_field: Callable[[str], bool]) -> str | None:
    if has_field("coo_sparse"):
        return "sparse"
    return "ragged" if has_field("composite_tensor") else None


def _spec_of_message(name: str, info: Any, defaults: Any) -> TensorSpec:
    layout = _layout(info.HasField)
    shape = shape_of(info.tensor_shape) if info.HasField("tensor_shape") else None
    return _spec(name, dtype_of(info.dtype), shape, info.name, layout, name in defaults)


def _spec_of_json(name: str, info: Any, defaults: Any) -> TensorSpec:
    layout = _layout(lambda field: field in info)
    given = info.get("tensor_shape") or {"unknown_rank": "tensor_shape" not in info}
    shape = None if given.get("unknown_rank") else read_shape([dim.get("size", 0) for dim in given.get("dim", ())])
    return _spec(name, dtype_of(info.get("dtype", 0)), shape, optional(info.get("name"), str), layout, name in defaults)


def from_messages(definitions: Mapping[str, Any]) -> tuple[Signature, ...]:
    return tuple(
        Signature(
            name,
            tuple(_spec_of_message(key, item.inputs[key], item.defaults) for key in sorted(item.inputs)),
            tuple(_spec_of_message(key, item.outputs[key], ()) for key in sorted(item.outputs)),
            method=item.method_name or None,
        )
        for name, item in sorted(definitions.items())
        if name not in INTERNAL
    )


def from_metadata(document: Any) -> Model:
    definitions = typed(document["metadata"]["signature_def"]["signature_def"], dict)
    signatures = tuple(
        Signature(
            name,
            tuple(
                _spec_of_json(key, info, item.get("defaults", ()))
                for key, info in sorted(item.get("inputs", {}).items())
            ),
            tuple(_spec_of_json(key, info, ()) for key, info in sorted(item.get("outputs", {}).items())),
            method=optional(item.get("method_name"), str) or None,
        )
        for name, item in sorted(definitions.items())
        if name not in INTERNAL
    )
    spec = document.get("model_spec", {})
    return Model(
        "tfserving", optional(spec.get("name"), str), signatures, str(spec["version"]) if "version" in spec else None
    )
