"""The ways in which JSON holds named tensors. No server's rules are here."""

from typing import Any

from servedebug.core import dtypes
from servedebug.core.repairs import Path
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import solve
from servedebug.formats.json.nested import gather, is_list


def is_blob(value: Any) -> bool:
    return isinstance(value, dict) and len(getattr(value, "pairs", value)) == 1 and isinstance(value.get("b64"), str)


def is_record(value: Any) -> bool:
    return isinstance(value, dict) and not is_blob(value)


def is_entry(value: Any) -> bool:
    return (
        isinstance(value, dict) and "name" in value and "data" in value and bool({"shape", "datatype"} & value.keys())
    )


def tensor_at(name: str | None, value: Any, path: Path) -> Tensor:
    values = gather(value)
    return Tensor(name, values, None if values.ragged else values.shape, path, path)


def from_columns(columns: dict[str, Any], path: Path) -> list[Tensor]:
    return [tensor_at(name, value, (*path, name)) for name, value in columns.items()]


def from_rows(rows: list[dict[str, Any]], path: Path) -> list[Tensor]:
    """One tensor a key. A key that some rows lack gets no values."""
    columns: dict[str, list[Any]] = {}
    first_seen: dict[str, int] = {}
    for index, row in enumerate(rows):
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
            first_seen.setdefault(name, index)
    tensors = []
    for name, column in columns.items():
        in_every_row = (*path, None, name)
        if len(column) == len(rows):
            tensors.append(tensor_at(name, column, in_every_row))
        else:
            tensors.append(Tensor(name, None, None, (*path, first_seen[name], name), in_every_row))
    return tensors


def _from_entry(entry: dict[str, Any], path: Path) -> Tensor:
    tensor = tensor_at(str(entry["name"]), entry["data"], (*path, "data"))
    tensor.entry, tensor.declared = path, True
    shape = entry.get("shape")
    if isinstance(shape, list) and all(type(size) is int for size in shape) and tensor.values:
        tensor.shape = solve(tuple(shape), tensor.values.count) or tensor.shape
    return tensor


def lift(request: Request, value: Any, path: Path) -> bool:
    """Take the tensors that a value in any server's layout evidently holds."""
    if is_entry(value):
        tensors = [_from_entry(value, path)]
    elif isinstance(value, list) and value and all(map(is_entry, value)):
        tensors = [_from_entry(entry, (*path, index)) for index, entry in enumerate(value)]
    elif isinstance(value, list) and value and all(map(is_record, value)):
        tensors = from_rows(value, path)
    elif is_record(value) and value:
        if (
            len(value) == 1
            and (key := next(iter(value))) in ("data", "ndarray", "tensor")
            and not _is_input(request, key)
        ):
            return lift(request, value[key], (*path, key))
        tensors = from_columns(value, path)
    elif is_list(value) and (request.signature is None or len(request.signature.inputs) == 1):
        tensors = [tensor_at(None, value, path)]
    else:
        return False
    request.tensors, request.container, request.complete, request.form = tensors, path, True, "lifted"
    return all(tensor.values is not None for tensor in tensors)


def _is_input(request: Request, name: str) -> bool:
    return request.signature is not None and request.signature.input(name) is not None


def names_inputs(request: Request, value: Any) -> bool:
    """Whether an object's keys include one of the model's inputs."""
    return is_record(value) and any(_is_input(request, key) for key in value)


def declared_dtype(text: Any) -> str | None:
    return dtypes.from_spelling(text) if isinstance(text, str) else None
