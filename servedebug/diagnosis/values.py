"""Whether each value fits its tensor's data type."""

import json
import re
from typing import Any, NamedTuple

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import narrowed
from servedebug.core.findings import Effect
from servedebug.core.request import Request, Tensor
from servedebug.core.text import quote
from servedebug.core.values import BOOL, BYTES, EXACT_FLOAT, FLOAT, INT, NULL, OBJECT, TEXT, Array, Values, first_of
from servedebug.diagnosis.conversions import (
    conversion,
    convertible,
    holds_json,
    is_base64_object,
    is_file,
    unquoted,
    unquoting,
)
from servedebug.formats.json.nested import gather

_LAST_EXACT = {"float16": 2**11, "bfloat16": 2**8, "float32": 2**24, "float64": EXACT_FLOAT}
_LARGEST = {"float16": 65504.0, "bfloat16": 3.38e38, "float32": 3.4e38}
_ONE_ELEMENT = "These numbers are a file's bytes. Send the whole file as one element."
# The data is still what the model wants, so its shape is worth checking too.
_SPELT_WRONGLY = ("quoted", "number-for-bool", "bool-for-number", "float-in-integer", "fraction")
_SMALLEST = {"float16": 1e-7, "bfloat16": 1e-40, "float32": 2e-45}


class Loss(NamedTuple):
    """The first value that a cast would change, and how many it would."""

    code: str
    cause: str
    at: int
    total: int
    becomes: Any


def check(request: Request, tensor: Tensor) -> bool:
    """False if the data is another kind of thing altogether, which makes its shape beside the point."""
    spec, values = tensor.spec, tensor.values
    dtype = spec.dtype if spec and spec.dtype else tensor.dtype
    if dtype is None or not dtypes.is_known(dtype):
        return True
    if tensor.dtype not in (None, dtype):
        _wrong_dtype(request, tensor, dtype)
        return "bytes" not in (tensor.dtype, dtype)
    if values is None:
        return True
    wrong = None if values.typed else _wrong_kind(values, dtype)
    if wrong is not None and not _report_kind(request, tensor, values, dtype, wrong):
        return False
    if dtype != "bytes":
        _report_losses(request, tensor, values, dtype)
        _report_non_finite(request, tensor, values, dtype)
    return True


def _kinds_of(dtype: str) -> set[int]:
    if dtype == "bytes":
        return {TEXT, BYTES}
    if dtype == "bool":
        return {BOOL}
    return {INT} if dtypes.is_int(dtype) else {INT, FLOAT}


def _wrong_kind(values: Values, dtype: str) -> Array | None:
    wrong = values.present - _kinds_of(dtype)
    return np.isin(values.kinds, list(wrong)) if wrong else None


def losses(values: Values, dtype: str) -> list[Loss]:
    """What a cast of the numbers to `dtype` would change. Ordinary rounding of a fraction is no loss."""
    if values.extent is None:
        return []
    low, high = values.extent
    numbers, found = values.numbers, []

    def note(code: str, cause: str, mask: Array) -> None:
        if first := first_of(mask):
            one = Values((1,), values.kinds[first[0]][None], numbers[first[0]][None], {0: values.at(first[0])})
            becomes = narrowed(one.numbers, dtype)[0] if dtypes.is_float(dtype) else one.array(dtype)[0]
            found.append(Loss(code, cause, *first, becomes.item()))

    with np.errstate(all="ignore"):
        if dtypes.is_int(dtype) or dtype == "bool":
            least, most = (0, 1) if dtype == "bool" else dtypes.int_range(dtype)
            if not (max(least, -EXACT_FLOAT + 1) <= low and high <= min(most, EXACT_FLOAT - 1)):
                floats = (values.kinds == FLOAT) & ~((numbers >= float(least)) & (numbers < float(most) + 1))
                note("value-out-of-range", "wraps", values.outside(least, most) | floats)
            if FLOAT in values.present:
                note("lost-precision", "fraction", np.isfinite(numbers) & (numbers != np.trunc(numbers)))
        elif dtypes.is_float(dtype):
            largest = max(abs(low), abs(high))
            if dtype in _LARGEST and not largest <= _LARGEST[dtype]:
                note("value-out-of-range", "overflows", np.isfinite(numbers) & np.isinf(narrowed(numbers, dtype)))
            if (
                dtype in _SMALLEST
                and FLOAT in values.present
                and not (low > _SMALLEST[dtype] or high < -_SMALLEST[dtype])
            ):
                tiny = (numbers < _SMALLEST[dtype]) & (numbers > -_SMALLEST[dtype]) & (numbers != 0)
                if tiny.any():
                    note("lost-precision", "underflows", tiny & (narrowed(numbers, dtype) == 0))
            if not largest < _LAST_EXACT[dtype]:
                note("lost-precision", "large-integer", _rounded_integers(values, dtype))
    return found


def _rounded_integers(values: Values, dtype: str) -> Array:
    numbers = values.numbers
    stored = narrowed(numbers, dtype)
    if numbers.dtype.kind in "iu":
        return np.asarray(np.isfinite(stored) & (stored.astype(numbers.dtype) != numbers))
    mask = (stored != numbers) & np.isfinite(stored) & (numbers == np.trunc(numbers)) & (np.abs(numbers) < EXACT_FLOAT)
    # 1e15 as a float is as precise as it was written.
    written = np.flatnonzero(mask & (values.kinds == FLOAT))
    mask[written] = stored[written].astype(str).astype(np.float64) != numbers[written]
    for index, value in values.others.items():
        if type(value) is int and np.isfinite(stored[index]):
            mask[index] = int(stored[index]) != value
    return np.asarray(mask)


def describe_loss(label: str, values: Values, dtype: str, loss: Loss) -> tuple[str, str]:
    """A message, and help."""
    becomes = int(loss.becomes) if loss.cause == "large-integer" else loss.becomes
    message = f"{quote(label)} has {values.show(loss.at)}, which becomes {json.dumps(becomes)} as {dtype}"
    if loss.cause == "wraps":
        least, most = (0, 1) if dtype == "bool" else dtypes.int_range(dtype)
        return message, f"Keep the values from {least:,} to {most:,}, or export the model with a wider type."
    return message, {
        "fraction": "Round the values on purpose, or check that they haven't been scaled.",
        "overflows": "Scale the values down, or export the model with a wider type.",
        "underflows": "Scale the values up if they matter.",
        "large-integer": (
            f"{dtype} is exact only up to {_LAST_EXACT.get(dtype, 0):,}. Send ids and timestamps as integers."
        ),
    }[loss.cause]


def _loss_warning(tensor: Tensor, values: Values, dtype: str) -> str:
    """A sentence on the first value that a cast would change, if there is one."""
    if dtype == "bytes" or convertible(values, dtype) is None:
        return ""
    numbers = unquoted(values)
    lost = losses(numbers, dtype)
    if not lost:
        return ""
    return f" Take care: {describe_loss(tensor.label, numbers, dtype, lost[0])[0]}."


def _wrong_dtype(request: Request, tensor: Tensor, dtype: str) -> None:
    cause, help, values = None, f"Cast the data to {dtype}, and declare that.", tensor.values
    if tensor.dtype == "bytes":
        cause, help = "bytes-for-numbers", "Decode the file or tokenize the text yourself, and send the numbers."
    elif dtype == "bytes" and values and is_file(values):
        cause, help = "file-as-numbers", f"{_ONE_ELEMENT} {request.rules.bytes_help}".strip()
    elif dtype == "bytes":
        cause, help = "number-for-text", "Send the text itself, or a file as one element, and declare BYTES."
    elif str(tensor.dtype).endswith("64") and not dtype.endswith("64"):
        cause, help = "default-64-bit", f'NumPy and pandas default to 64 bits. Use astype("{dtype}"), and declare that.'
    request.add(
        "wrong-dtype",
        request.rules.dtype,
        f"{quote(tensor.label)} is declared as {tensor.dtype}, and the model takes {dtype}",
        help + _loss_warning(tensor, values, dtype) if values else help,
        cause=cause,
        tensor=tensor.key,
        path=tensor.field("datatype"),
        expected=dtype,
        actual=tensor.dtype,
        repair=conversion(tensor, values, dtype) if values else None,
    )


def _object_cause(request: Request, value: dict[str, Any]) -> tuple[str, str]:
    if "b64" in value or is_base64_object(value):
        return "b64-object", request.rules.bytes_help or "Send strings."
    return "object", "Send the object's JSON text as a string, as json.dumps() gives."


def _kind_cause(request: Request, values: Values, index: int, dtype: str) -> tuple[str, str]:
    kind, value = values.kinds[index], values.at(index)
    encoded = kind == BYTES or (isinstance(value, dict) and "b64" in value)
    if kind == NULL or (kind == FLOAT and value != value):
        return "missing-value", "Fill in missing values before sending, as DataFrame.fillna() does."
    if dtype == "bytes":
        if kind == OBJECT:
            return _object_cause(request, value)
        if is_file(values):
            return "file-as-numbers", f"{_ONE_ELEMENT} {request.rules.bytes_help}".strip()
        return "number-for-text", "Send text in quotes, and a file as its encoded bytes."
    if encoded or (kind == TEXT and re.fullmatch(r"[\w+/=\s-]{40,}", value[:200]) and " " not in value[:200]):
        return "bytes-for-numbers", "The model takes numbers, not an encoded file. Decode it, and send the array."
    if kind == OBJECT:
        return "object", "Send plain nested lists, as array.tolist() gives."
    if kind == TEXT:
        return _text_cause(value, dtype)
    if dtype == "bool":
        return "number-for-bool", "Write true and false."
    if kind == BOOL:
        return "bool-for-number", "Write 1 and 0, as astype(int) gives."
    if float(value).is_integer():
        return "float-in-integer", "Write integers without a point or exponent, as astype(int) gives."
    return "fraction", "Round the values, or check that they haven't been scaled."


def _text_cause(text: str, dtype: str) -> tuple[str, str]:
    if text.lstrip().startswith(("[", "{")) and holds_json(text):
        return "stringified", "Put the list itself in the body, not str() or json.dumps() of it."
    if convertible(gather(text), dtype) is not None:
        return "quoted", "Remove the quotes."
    return "text-for-numbers", "The model takes numbers. Tokenize or encode the text first."


def _report_kind(request: Request, tensor: Tensor, values: Values, dtype: str, wrong: Array) -> bool:
    index, count = first_of(wrong) or (0, 0)
    cause, help = _kind_cause(request, values, index, dtype)
    mend = unquoting(tensor, values, safe=True) if cause == "stringified" else conversion(tensor, values, dtype)
    if cause == "quoted":
        help += _loss_warning(tensor, values, dtype)
    request.add(
        "wrong-value-type",
        request.rules.value,
        f"{quote(tensor.label)} takes {dtype}, and has {values.show(index)}",
        help,
        cause=cause,
        tensor=tensor.key,
        path=tensor.path_of(values.path_of(index)),
        element=index,
        expected=dtype,
        actual=values.show(index),
        count=count,
        repair=mend,
    )
    return count < values.count or cause in _SPELT_WRONGLY


def _report_losses(request: Request, tensor: Tensor, values: Values, dtype: str) -> None:
    if values.typed and values.numbers.dtype == ("float32" if dtype == "bfloat16" else dtype):
        return
    if dtypes.is_int(dtype) and not values.typed:
        least, most = dtypes.int_range(dtype)
        inside = values.extent is None or (least < values.extent[0] and values.extent[1] < min(most, EXACT_FLOAT))
        first = None if inside else first_of(values.outside(*request.rules.integer_ranges.get(dtype, (least, most))))
        if first:
            request.add(
                "value-out-of-range",
                request.rules.value,
                f"{quote(tensor.label)} has {values.show(first[0])}, which doesn't fit {dtype}",
                f"Keep the values from {least:,} to {most:,}, or export the model with a wider type.",
                tensor=tensor.key,
                path=tensor.path_of(values.path_of(first[0])),
                element=first[0],
                expected=f"{least} to {most}",
                actual=values.show(first[0]),
                count=first[1],
            )
            return
    if not values.typed and (dtype == "bool" or (dtypes.is_int(dtype) and FLOAT in values.present)):
        return  # reported as the wrong kind of value
    for loss in losses(values, dtype):
        request.warn(
            loss.code,
            *describe_loss(tensor.label, values, dtype, loss),
            cause=loss.cause,
            tensor=tensor.key,
            path=tensor.path_of(values.path_of(loss.at)),
            element=loss.at,
            expected=dtype,
            actual=values.show(loss.at),
            count=loss.total,
        )


def _report_non_finite(request: Request, tensor: Tensor, values: Values, dtype: str) -> None:
    if not dtypes.is_float(dtype) or values.extent is None or np.isfinite(values.extent).all():
        return
    index, count = first_of(~np.isfinite(values.numbers)) or (0, 0)
    request.add(
        "non-finite",
        Effect.ALTERED if values.typed else request.rules.non_finite,
        f"{quote(tensor.label)} has {values.show(index)}",
        "Replace it before sending, as numpy.nan_to_num() does: it usually turns the whole answer into NaN.",
        tensor=tensor.key,
        path=tensor.path_of(values.path_of(index)),
        element=index,
        actual=values.show(index),
        count=count,
    )
