"""Objects that stand where a tensor's values should."""

from typing import Any

from servedebug.formats.json.literal import plain
from servedebug.formats.json.nested import expanded, nest


def _is_typed_array(value: dict[str, Any]) -> bool:
    return bool(value) and list(value) == [str(index) for index in range(len(value))]


def _proto_field(value: dict[str, Any]) -> str | None:
    """The field that holds the values, if this is a TensorProto."""
    fields = [key for key in value if key.endswith(("_val", "Val"))]
    return fields[0] if len(fields) == 1 and "dtype" in value else None


def holds_tensor(value: dict[str, Any]) -> bool:
    """Whether an object is a way of writing a list, and not a value in itself."""
    return _is_typed_array(value) or _proto_field(value) is not None or list(value) == ["b64"]


def contents_of(value: dict[str, Any]) -> Any:
    """What a JavaScript typed array, a TensorProto as JSON or a one-key wrapper holds; None for anything else."""
    if _is_typed_array(value):
        return list(value.values())
    if field := _proto_field(value):
        try:
            dims = value["tensor_shape" if "tensor_shape" in value else "tensorShape"]["dim"]
            return nest(expanded(value[field]), tuple(int(plain(dim["size"])) for dim in dims))
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
    if len(value) != 1:
        return None
    ((key, inner),) = value.items()
    if key != "b64":
        return inner
    return [{key: text} for text in inner] if isinstance(inner, list) else None
