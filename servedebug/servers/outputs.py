"""JSON values of a response, as an Output."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from servedebug.core import dtypes
from servedebug.core.binary import as_bytes, as_text
from servedebug.core.limits import ELEMENTS
from servedebug.core.output import Output
from servedebug.core.values import BOOL, BYTES, EXACT_FLOAT, FLOAT, INT, NULL, TEXT, Values, object_array
from servedebug.formats.files import first_undecoded
from servedebug.formats.json.document import Document
from servedebug.formats.json.nested import as_list, expanded, gather

_SHORT, _BYTES_A_QUOTE = 1 << 14, 200
_HARMLESS = {"bom", "loose-constant", "utf-16", "bytes-repr", "double-encoded", "python-repr"}


def response_json(body: bytes) -> Any:
    """A response's JSON, also as a client printed it; None if it is none."""
    # Document keeps a long array of numbers out of Python's objects. For a short body, or text, it only costs time.
    if len(body) < _SHORT or body.count(b'"') * _BYTES_A_QUOTE > len(body):
        with suppress(ValueError, RecursionError):
            root = json.loads(body)
            if isinstance(root, (dict, list)):
                return root
    document = Document(body)
    return document.root if document.readable and all(flaw.cause in _HARMLESS for flaw in document.flaws) else None


def text_or_bytes(value: Any) -> Any:
    if not isinstance(value, (str, bytes)) or (isinstance(value, str) and value.isascii()):
        return value
    data = as_bytes(value)
    text = as_text(data)
    return data if text is None else text


def output_from_json(name: str, value: Any, dtype: str | None = None, shape: tuple[int, ...] | None = None) -> Output:
    """The values as `dtype` if that holds them, and otherwise as their natural type."""
    if isinstance(value, list) and set(map(type, value)) == {str}:  # text needs no sorting into kinds
        texts = value if first_undecoded("".join(value)) is None else list(map(text_or_bytes, value))
        return Output(name, "bytes", object_array(texts).reshape(-1 if shape is None else shape), has_own_dtype=False)
    values = gather(value)
    if values.ragged and shape is None:
        rows = object_array(expanded(as_list(value)))
        return Output(name, "object", rows, notes=["its rows differ in length"], has_own_dtype=False)
    shape = values.shape if shape is None else shape
    if dtype == "bytes" and values.present & {INT, FLOAT, BOOL} and not values.present & {TEXT, BYTES}:
        dtype = None
    if dtype == "bytes" or not _are_numbers(values, dtype):
        items = object_array([text_or_bytes(expanded(values.at(index))) for index in range(values.count)])
        is_text = values.present <= {TEXT, BYTES}
        return Output(name, "bytes" if is_text else "object", items.reshape(shape), has_own_dtype=False)
    if dtype is None or not _holds(dtype, values):
        dtype = values.natural_dtype()
    return Output(name, dtype, values.array(dtype).reshape(shape), has_own_dtype=False)


def _are_numbers(values: Values, dtype: str | None) -> bool:
    """Whether an array of numbers can hold them all. Among floats, servers write null for NaN."""
    if not values.present <= {INT, FLOAT, BOOL, NULL}:
        return False
    if dtypes.is_float(dtype):
        return True
    if NULL in values.present and FLOAT not in values.present:
        return False
    is_float64 = values.natural_dtype() == "float64"
    return not (is_float64 and INT in values.present and values.outside(-EXACT_FLOAT, EXACT_FLOAT).any())


def _holds(dtype: str, values: Values) -> bool:
    if dtype == "bool":
        return values.present <= {BOOL, INT} and not values.outside(0, 1).any()
    if dtypes.is_int(dtype):
        return values.present <= {INT, BOOL} and not values.outside(*dtypes.int_range(dtype)).any()
    return dtype in dtypes.SIZES


def outputs_by_key(rows: list[dict[str, Any]], declared: Mapping[str, str | None]) -> list[Output]:
    """An output for every key of any row, with None where a row lacks it."""
    counts = Counter(chain.from_iterable(rows))
    ELEMENTS.enforce(len(counts) * len(rows), "the table of the answer's keys")
    outputs = []
    for name, count in counts.items():
        if count == len(rows):
            outputs.append(output_from_json(name, [row[name] for row in rows], declared.get(name)))
            continue
        items = object_array([text_or_bytes(expanded(row.get(name))) for row in rows])
        note = f"it is absent from {len(rows) - count:,} of the {len(rows):,} rows"
        outputs.append(Output(name, "object", items, notes=[note], has_own_dtype=False))
    return outputs
