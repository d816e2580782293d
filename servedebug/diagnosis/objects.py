"""Objects that stand where a tensor's values should."""

from typing import Any

from servedebug.readers.literal_json import plain
from servedebug.readers.nested import expanded, nest


def contents_of(value: dict[str, Any]) -> Any:
    """What a JavaScript typed array, a TensorProto as JSON or a one-key wrapper holds; None for anything else."""
    if value and list(value) == [str(index) for index in range(len(value))]:
        return list(value.values())
    fields = [key for key in value if key.endswith(("_val", "Val"))]
    if len(fields) == 1 and "dtype" in value:
        try:
            dims = value["tensor_shape" if "tensor_shape" in value else "tensorShape"]["dim"]
            return nest(expanded(value[fields[0]]), tuple(int(plain(dim["size"])) for dim in dims))
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
    if len(value) != 1:
        return None
    ((key, inner),) = value.items()
    if key != "b64":
        return inner
    return [{key: text} for text in inner] if isinstance(inner, list) else None
