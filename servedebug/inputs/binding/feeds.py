"""Turn data that is yet to be encoded into feeds, casting it to the model's types and saying so."""

from typing import Any

import numpy as np

from servedebug.core import dtypes, schemas
from servedebug.core.advice import input_file, option
from servedebug.core.binary import split_strings, unpack
from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect, Finding, counted
from servedebug.core.model import RaggedColumn, Signature, TensorSpec
from servedebug.core.payload import Data, Files, Sample, Whole
from servedebug.core.request import Feed
from servedebug.core.shapes import Shape, solve
from servedebug.core.text import listing, quote
from servedebug.core.values import Array, object_array
from servedebug.formats.json.literal import dumps, plain
from servedebug.formats.json.nested import flattened
from servedebug.inputs.binding.casting import Binding, cast
from servedebug.inputs.binding.cells import as_matrix, as_records, with_axis
from servedebug.inputs.binding.columns import table_inputs


def bind(data: Data, signature: Signature | None, batches: bool, keeps_encoded: bool = False) -> Binding:
    binding = Binding(signature, batches, keeps_encoded)
    given = {*map(str, data.columns), *data.set_later}
    from_table = table_inputs(binding, data.table, given) if data.table else {}
    for name, value in (from_table | data.columns).items():
        is_table = name not in data.columns
        if isinstance(value, Whole):
            value, is_table = _from_whole(binding, name, value)
        if binding.readable:
            # A table's cells have no type of their own that a client would have to change.
            _bind_input(binding, name, value, announce=not is_table)
    binding.findings += map(counted, binding.cell_faults.values())  # a row of units or totals is one fault
    return binding


def _bind_input(binding: Binding, given_name: str | None, value: Any, announce: bool) -> None:
    signature, spec = binding.signature, binding.spec(given_name)
    name = _name_for(given_name, spec, signature)
    if isinstance(value, Sample):
        value = _from_sample(value, spec, binding.batches)
    if signature and signature.body_schema is not None:  # its parameters are any JSON, and the server converts them
        binding.feeds.append(Feed(name, value, None))
        return
    if isinstance(value, Files):
        value = _from_files(value, spec)
    if isinstance(value, dict) and "b64" not in value and spec and spec.dtype == "bytes" and spec.name == name:
        value = _as_json_text(binding, value, spec)
    if _are_rows_of_text(value, spec):
        value = with_axis(value, spec)

    column = binding.ragged(name)
    rows = plain(value) if column else None
    if column is None or not (isinstance(rows, list) and all(isinstance(row, list) for row in rows)):
        binding.feeds.append(cast(binding, name, value, spec, announce))
        return
    for part, flat in split_lists(column, rows):
        # A misspelling stays in the name, for the check to report.
        binding.feeds.append(cast(binding, name + part.name.removeprefix(column.name), flat, part))


def _are_rows_of_text(value: Any, spec: TensorSpec | None) -> bool:
    """A flat list, array or Series of strings for a [-1, 1] input, so that each can only be a row."""
    if spec is None or (spec.dtype, spec.shape) != ("bytes", (-1, 1)):
        return False
    is_flat = isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return is_flat and len(value) > 0 and all(isinstance(item, (str, bytes)) for item in value)


def _name_for(given: str | None, spec: TensorSpec | None, signature: Signature | None) -> str:
    if given is not None:
        return given
    if spec is not None:
        return spec.name
    if signature is None:
        return "input"
    required = [each.name for each in signature.inputs if not each.optional]
    if signature.body_schema is not None and len(required) == 1:
        return required[0]
    raise UsageError(
        f"the data has no name, and the model takes {listing(each.name for each in signature.inputs)}. "
        f"Name each input: in a header row, with {option('--columns')}, in a .npz, or with {input_file()}."
    )


def split_lists(column: RaggedColumn, rows: list[list[Any]]) -> list[tuple[TensorSpec, list[Any]]]:
    offsets = np.cumsum([0, *map(len, rows)]).tolist()
    if not column.offsets.name.endswith("__offsets"):  # the older kinds have no closing entry
        offsets.pop()
    parts = ((column.values, flattened(rows)), (column.offsets, offsets))
    return [(spec, [[item] for item in flat] if spec.shape == (-1, 1) else flat) for spec, flat in parts]


def _from_whole(binding: Binding, name: str | None, whole: Whole) -> tuple[Any, bool]:
    """A file or a data frame as its input wants it, and whether it is a table."""
    spec = binding.spec(name)
    if whole.files and spec and spec.dtype == "file":
        return whole.files, False
    content, findings = whole.read()
    binding.findings += findings
    if content.table is None:
        return content.columns[None], False
    if binding.signature and spec and schemas.columns_of(binding.signature, spec.name) is not None:
        return as_records(binding, content.table, spec.name), True
    return as_matrix(binding, content.table, spec), True


def _from_files(files: Files, spec: TensorSpec | None) -> Any:
    """A file is one string, and several are a batch."""
    rank = len(spec.shape) if spec and spec.shape is not None and spec.dtype == "bytes" else 1
    if rank == 0 and len(files.contents) == 1:
        return files.contents[0]
    return object_array(files.contents).reshape((-1,) + (1,) * (rank - 1)).tolist()


def _as_json_text(binding: Binding, value: dict[Any, Any], spec: TensorSpec) -> Any:
    """Settings, such as an LLM's sampling parameters, travel as JSON in one string."""
    try:
        text = dumps(value)
    except TypeError:
        return value
    message = f"{quote(spec.name)} takes text, so its dictionary was written as JSON"
    help = "Your own client needs json.dumps() too."
    binding.findings.append(Finding("converted", Effect.NOTE, message, help, cause="json-text", tensor=spec.name))
    return object_array([text]).reshape((1,) * len(spec.shape or ())).tolist()


def _from_sample(sample: Sample, spec: TensorSpec | None, batches: bool) -> Array:
    """perf_analyzer adds the batch dimension, though not to a shape tensor."""
    flat = _sample_values(sample.content, spec)
    batch: Shape = (1,) if batches and not (spec and spec.layout == "shape-tensor") else ()
    pattern = sample.shape
    if pattern is None and spec and spec.shape is not None:
        pattern = spec.shape[len(batch) :]
    if pattern is None:
        pattern = (-1,)
    for _ in range(pattern.count(-1) - 1):  # left to --shape; for a check, any sizes that fit will do
        axis = pattern.index(-1)
        pattern = (*pattern[:axis], 1, *pattern[axis + 1 :])
    shape = solve(pattern, flat.size)
    return flat.reshape(batch + ((flat.size,) if shape is None else shape))


def _sample_values(content: Any, spec: TensorSpec | None) -> Array:
    """`b64` holds the tensor's bytes as they travel, in which a length stands before each string."""
    if isinstance(content, bytes) and spec and spec.dtype == "bytes":
        strings = split_strings(content)
        if strings is None:
            raise UsageError(
                f"the b64 of {quote(spec.name)} isn't strings that each follow their length, as perf_analyzer needs. "
                "Put the length before each, in 4 little-endian bytes, or write the strings as a list."
            )
        return object_array(strings)
    size = dtypes.SIZES.get(spec.dtype or "") if spec else None
    if isinstance(content, bytes) and spec and spec.dtype and size and len(content) % size == 0:
        return unpack(content, spec.dtype)
    return object_array(flattened(content))
