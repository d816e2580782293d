"""The operations that a `Change` names. Each moves values as they were written, and invents only what it says."""

from collections.abc import Callable
from decimal import Decimal
from math import prod
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import as_bytes
from servedebug.core.limits import ELEMENTS
from servedebug.core.model import RaggedColumn, TensorSpec
from servedebug.core.repairs import Path
from servedebug.core.request import Feed, Tensor
from servedebug.core.shapes import Shape, fits
from servedebug.core.values import FLOAT, INT, object_array
from servedebug.diagnosis import tokens
from servedebug.diagnosis.conversions import NUMERIC_TEXT
from servedebug.diagnosis.objects import contents_of
from servedebug.formats.base64_text import read_any, read_standard
from servedebug.formats.json.literal import Number, dumps, plain
from servedebug.formats.json.nested import flattened, nest, outline
from servedebug.inputs.binding.feeds import split_lists
from servedebug.servers.editing import CannotRepair, Editor


def _dtype(tensor: Tensor) -> str | None:
    return tensor.dtype or (tensor.spec.dtype if tensor.spec else None)


def _store(editor: Editor, tensor: Tensor, data: Any, dtype: str | None = None) -> None:
    editor.write(tensor, Feed(tensor.label, data, dtype or _dtype(tensor)))


def _each(value: Any, convert: Callable[[Any], Any]) -> Any:
    return [_each(item, convert) for item in value] if isinstance(value, list) else convert(value)


def _zero(dtype: str | None) -> Any:
    return {"bytes": "", "bool": False}.get(dtype or "", 0)


def _affordable(shape: Shape) -> None:
    if prod(max(size, 1) for size in shape) > ELEMENTS.value:
        raise CannotRepair


def transpose(editor: Editor, tensor: Tensor, order: Shape) -> None:
    data = editor.read(tensor)
    _store(editor, tensor, object_array(flattened(data)).reshape(outline(data)).transpose(order).tolist())


def _holds_tokens(tensor: Tensor) -> bool:
    values = tensor.values
    if values is None or tensor.spec is None or not values.count or not values.present <= {INT, FLOAT}:
        return False
    if not np.array_equal(values.numbers, np.trunc(values.numbers)):
        return False
    return tokens.is_token_ids(tensor.spec.name) or tokens.opens_a_text(values.at(0))


def _ids(row: Any) -> list[int]:
    return [int(token) for token in plain(flattened(row))]


def resize(editor: Editor, tensor: Tensor, shape: Shape) -> None:
    _affordable(shape)
    data, zero = editor.read(tensor), _zero(_dtype(tensor))
    if _holds_tokens(tensor) and len(shape) == 1:
        _store(editor, tensor, tokens.fitted([_ids(data)], shape[0])[0])
        return
    if _holds_tokens(tensor) and len(shape) == 2 and len(data) == shape[0]:
        _store(editor, tensor, tokens.fitted([_ids(row) for row in data], shape[1]))
        return

    def fitted(value: Any, axis: int) -> Any:
        if axis == len(shape):
            return zero if value == [] else value
        return [fitted(value[index] if index < len(value) else [], axis + 1) for index in range(shape[axis])]

    _store(editor, tensor, fitted(data, 0))


def renest(editor: Editor, tensor: Tensor, shape: Shape) -> None:
    _store(editor, tensor, nest(flattened(editor.read(tensor)), shape))


def repeat(editor: Editor, tensor: Tensor, rows: int) -> None:
    _affordable((rows, *(tensor.shape or ())))
    _store(editor, tensor, editor.read(tensor) * rows)


def _converted(value: Any, dtype: str) -> Any:
    if dtype == "bytes":
        return value if isinstance(value, (str, bytes)) else dumps(value)
    if isinstance(value, str):
        if dtype == "bool":
            return value.lower() in ("true", "1")
        if not NUMERIC_TEXT.fullmatch(value):
            raise CannotRepair
        number = Decimal(value.strip())
        value = Number(str(number))
    if dtype == "bool":
        return bool(plain(value))
    if isinstance(value, bool):
        return Number(str(int(value)))
    if not dtypes.is_int(dtype) or isinstance(plain(value), int):
        return value
    return round(Decimal(value.text) if isinstance(value, Number) else value)


def cast(editor: Editor, tensor: Tensor, dtype: str) -> None:
    if editor.relabel(tensor, dtype):
        return
    _store(editor, tensor, _each(editor.read(tensor), lambda value: _converted(value, dtype)), dtype)


def write_json(editor: Editor, tensor: Tensor) -> None:
    def text(value: Any) -> Any:
        return dumps(value) if isinstance(value, dict) else value

    _store(editor, tensor, _each(editor.read(tensor), text))


def join_bytes(editor: Editor, tensor: Tensor) -> None:
    """Each row of numbers is one file."""
    data = editor.read(tensor)
    rows = data if len(outline(data)) > 1 else [data]
    files = [bytes(number % 256 for number in _ids(row)) for row in rows]
    wanted = tensor.spec.shape if tensor.spec else None
    rank = 1 if wanted is None else len(wanted)
    _store(editor, tensor, nest(files, (len(files), *[1] * rank)[:rank]), "bytes")


def _decoded(value: Any) -> bytes:
    if isinstance(value, dict):
        text = next(item for key, item in value.items() if key.lower() in ("b64", "base64"))
    else:
        text = as_bytes(value).decode("latin-1")
    decoded = read_any(text)
    if decoded is None:
        raise CannotRepair
    # The server decodes {"b64": ...} itself, so a fault there is base64 inside base64.
    if isinstance(value, dict) and list(value) == ["b64"] and len(decoded) > 16 and decoded.isascii():
        return read_standard(decoded.decode()) or decoded
    return decoded


def decode_base64(editor: Editor, tensor: Tensor) -> None:
    _store(editor, tensor, _each(editor.read(tensor), _decoded), "bytes")


def mend_base64(editor: Editor, tensor: Tensor) -> None:
    def mended(value: Any) -> Any:
        broken = isinstance(value, dict) and isinstance(value.get("b64"), str) and read_standard(value["b64"]) is None
        return read_any(value["b64"]) if broken else value

    _store(editor, tensor, _each(editor.read(tensor), mended))


def unwrap_objects(editor: Editor, tensor: Tensor) -> None:
    _store(
        editor,
        tensor,
        _each(editor.read(tensor), lambda value: contents_of(value) if isinstance(value, dict) else value),
    )


def repeat_channels(editor: Editor, tensor: Tensor, shape: Shape) -> None:
    """Grey as colour, where the channels come last."""
    _store(editor, tensor, nest([leaf for leaf in flattened(editor.read(tensor)) for _ in range(shape[-1])], shape))


def split(editor: Editor, tensor: Tensor, column: RaggedColumn) -> None:
    rows = editor.read(tensor)
    for spec, data in split_lists(column, rows if len(outline(rows)) > 1 else [rows]):
        editor.write(None, Feed(spec.name, data, spec.dtype))
    editor.drop(tensor)


def fill(editor: Editor, spec: TensorSpec, shape: Shape, value: Any) -> None:
    _affordable(shape)
    editor.write(
        None, Feed(spec.name, nest([bool(value) if spec.dtype == "bool" else value] * prod(shape), shape), spec.dtype)
    )


def _token_rows(editor: Editor, ids: Tensor) -> tokens.Rows:
    assert ids.shape is not None
    rows: tokens.Rows = nest(_ids(editor.read(ids)), (prod(ids.shape[:-1]), ids.shape[-1]))
    return rows


def _add(editor: Editor, spec: TensorSpec, numbers: list[int], shape: Shape) -> None:
    leaves = [bool(number) for number in numbers] if spec.dtype == "bool" else numbers
    if not fits(shape, spec.shape):
        raise CannotRepair
    editor.write(None, Feed(spec.name, nest(leaves, shape), spec.dtype))


def add_mask(editor: Editor, ids: Tensor, spec: TensorSpec) -> None:
    _add(editor, spec, flattened(tokens.mask_of(_token_rows(editor, ids))), ids.shape or ())


def add_segments(editor: Editor, ids: Tensor, spec: TensorSpec) -> None:
    _add(editor, spec, flattened(tokens.segments_of(_token_rows(editor, ids))), ids.shape or ())


def add_positions(editor: Editor, ids: Tensor, spec: TensorSpec) -> None:
    _add(editor, spec, flattened(tokens.positions_of(_token_rows(editor, ids))), ids.shape or ())


def add_lengths(editor: Editor, ids: Tensor, spec: TensorSpec) -> None:
    lengths = [sum(mask) for mask in tokens.mask_of(_token_rows(editor, ids))]
    _add(editor, spec, lengths, (len(lengths), 1)[: len(spec.shape or ())])


def _replace_features(
    editor: Editor, names: tuple[str, ...], spec: TensorSpec, combine: Callable[[dict[str, list[Any]]], Any]
) -> None:
    tensors = [tensor for tensor in editor.request.tensors if tensor.name in names]
    columns = [data if isinstance(data := editor.read(tensor), list) else [data] for tensor in tensors]
    if len(set(map(len, columns))) != 1:
        raise CannotRepair
    rows = [combine({tensor.label: flattened(cell) for tensor, cell in zip(tensors, row)}) for row in zip(*columns)]
    editor.write(None, Feed(spec.name, rows, spec.dtype))
    for tensor in tensors:
        editor.drop(tensor)


def stack(editor: Editor, names: tuple[str, ...], spec: TensorSpec) -> None:
    _replace_features(editor, names, spec, lambda row: flattened(list(row.values())))


def pack_examples(editor: Editor, names: tuple[str, ...], spec: TensorSpec) -> None:
    from servedebug.formats.proto.tf_example import write_example

    kinds = {feature.name: feature.dtype for feature in spec.features or ()}
    _replace_features(editor, names, spec, lambda row: write_example(plain(unwrapped(row)), kinds))


def merge_rows(editor: Editor, path: Path) -> None:
    editor.put(path, [{key: value for row in editor.get(path) for key, value in row.items()}])


def unwrapped(value: Any) -> Any:
    """With each {"b64": ...} as its bytes."""
    if isinstance(value, dict):
        decoded = read_any(value["b64"]) if list(value) == ["b64"] and isinstance(value["b64"], str) else None
        return {key: unwrapped(item) for key, item in value.items()} if decoded is None else decoded
    return [unwrapped(item) for item in value] if isinstance(value, list) else value


ON_A_TENSOR: dict[str, Callable[..., None]] = {
    **{
        operation.__name__: operation
        for operation in (
            transpose,
            resize,
            renest,
            join_bytes,
            write_json,
            add_mask,
            add_segments,
            add_positions,
            add_lengths,
            repeat,
            cast,
            decode_base64,
            mend_base64,
            unwrap_objects,
            repeat_channels,
            split,
        )
    },
    "reshape": lambda editor, tensor, shape: editor.reshape(tensor, shape),
    "rename": lambda editor, tensor, name: editor.rename(tensor, name),
    "drop": lambda editor, tensor: editor.drop(tensor),
    "drop_repeat": lambda editor, tensor: editor.drop(tensor),
    "replace": _store,
}
ON_THE_REQUEST: dict[str, Callable[..., None]] = {
    operation.__name__: operation for operation in (fill, stack, pack_examples, merge_rows)
}
