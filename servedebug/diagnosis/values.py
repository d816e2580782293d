"""Whether each value fits its tensor's data type."""

import json
import re
from typing import Any, NamedTuple

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import narrowed
from servedebug.core.findings import Effect
from servedebug.core.repairs import Change, Repair, Unquote, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.text import quote
from servedebug.core.values import BOOL, BYTES, EXACT_FLOAT, FLOAT, INT, NULL, OBJECT, TEXT, Array, Values, first_of
from servedebug.diagnosis.objects import contents_of

NUMERIC_TEXT = re.compile(r"\s*(?:[-+]?(?:[0-9]{1,300}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?|NaN|-?Infinity)\s*")
_LAST_EXACT = {"float16": 2**11, "bfloat16": 2**8, "float32": 2**24, "float64": EXACT_FLOAT}
_LARGEST = {"float16": 65504.0, "bfloat16": 3.38e38, "float32": 3.4e38}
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


def _wrong_kind(values: Values, dtype: str) -> Array | None:
    allowed = (
        {TEXT, BYTES}
        if dtype == "bytes"
        else {BOOL}
        if dtype == "bool"
        else {INT}
        if dtypes.is_int(dtype)
        else {INT, FLOAT}
    )
    if values.present <= allowed:
        return None
    mask = np.zeros(values.count, bool)
    for kind in values.present - allowed:
        mask |= values.kinds == kind
    return mask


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


def _wrong_dtype(request: Request, tensor: Tensor, dtype: str) -> None:
    cause, help, values = None, f"Cast the data to {dtype}, and declare that.", tensor.values
    mend: Repair | None = None
    if tensor.dtype == "bytes":
        cause, help = "bytes-for-numbers", "Decode the file or tokenize the text yourself, and send the numbers."
    elif str(tensor.dtype).endswith("64") and not dtype.endswith("64"):
        cause, help = "default-64-bit", f'NumPy and pandas default to 64 bits. Use astype("{dtype}"), and declare that.'
    exact = None if values is None else convertible(values, dtype)
    if values is not None and (dtype == "bytes" or exact is not None):
        lost = losses(values, dtype)
        safe = not lost and exact is True
        if safe and values.typed and dtypes.is_float(dtype) and values.numbers.dtype.kind == "f":
            safe = bool(np.array_equal(narrowed(values.numbers, dtype), values.numbers, equal_nan=True))
        if lost:
            help += f" Take care: {describe_loss(tensor.label, values, dtype, lost[0])[0]}."
        if not any(loss.code == "value-out-of-range" for loss in lost) and not dtype.startswith("complex"):
            summary = (
                f"changed {quote(tensor.label)} from {tensor.dtype} to {dtype}"
                f"{'' if safe else ', rounding or converting values'}"
            )
            mend = repair(summary, Change(tensor.name, "cast", (dtype,)), safe=safe)
    request.add(
        "wrong-dtype",
        request.rules.dtype,
        f"{quote(tensor.label)} is declared as {tensor.dtype}, and the model takes {dtype}",
        help,
        cause=cause,
        tensor=tensor.key,
        path=tensor.field("datatype"),
        expected=dtype,
        actual=tensor.dtype,
        repair=mend,
    )


def convertible(values: Values, dtype: str) -> bool | None:
    """True if every value can be rewritten as `dtype` without loss, False if with loss, None if not at all."""
    if dtype == "bytes":
        if OBJECT in values.present:
            return None
        return values.present <= {TEXT, BYTES}
    if values.present & {OBJECT, BYTES}:
        return None
    exact = NULL not in values.present
    if FLOAT in values.present and not dtypes.is_float(dtype):
        floats = values.numbers[values.kinds == FLOAT].real.astype(np.float64)
        exact = exact and bool(((floats == np.trunc(floats)) & (np.abs(floats) <= EXACT_FLOAT)).all())
    if dtype == "bool" and values.extent:
        exact = exact and values.extent[0] >= 0 and values.extent[1] <= 1
    for text in {value for value in values.others.values() if isinstance(value, str)}:
        if dtype == "bool":
            if text.lower() not in ("true", "false", "0", "1"):
                return None
        elif not NUMERIC_TEXT.fullmatch(text):
            return None
        elif dtypes.is_int(dtype):
            exact = exact and bool(re.fullmatch(r"\s*[-+]?[0-9]+(\.0*)?\s*", text))
    return exact


def _kind_cause(values: Values, index: int, dtype: str) -> tuple[str, str]:
    kind, value = values.kinds[index], values.at(index)
    encoded = kind == BYTES or (isinstance(value, dict) and "b64" in value)
    if kind == NULL or (kind == FLOAT and value != value):
        return "missing-value", "Fill in missing values before sending, as DataFrame.fillna() does."
    if dtype == "bytes":
        if kind == OBJECT:
            return "b64-object" if encoded else "object", "Send strings."
        return "number-for-text", "Send text in quotes, and a file as its encoded bytes."
    if encoded or (kind == TEXT and re.fullmatch(r"[\w+/=\s-]{40,}", value[:200]) and " " not in value[:200]):
        return "bytes-for-numbers", "The model takes numbers, not an encoded file. Decode it, and send the array."
    if kind == OBJECT:
        return "object", "Send plain nested lists, as array.tolist() gives."
    if kind == TEXT and value.lstrip().startswith(("[", "{")) and _holds_json(value):
        return "stringified", "Put the list itself in the body, not str() or json.dumps() of it."
    if kind == TEXT and convertible(values, dtype) is not None:
        return "quoted", "Remove the quotes."
    if kind == TEXT:
        return "text-for-numbers", "The model takes numbers. Tokenize or encode the text first."
    if dtype == "bool":
        return "number-for-bool", "Write true and false."
    if kind == BOOL:
        return "bool-for-number", "Write 1 and 0, as astype(int) gives."
    if float(value).is_integer():
        return "float-in-integer", "Write integers without a point or exponent, as astype(int) gives."
    return "fraction", "Round the values, or check that they haven't been scaled."


def _report_kind(request: Request, tensor: Tensor, values: Values, dtype: str, wrong: Array) -> bool:
    index, count = first_of(wrong) or (0, 0)
    cause, help = _kind_cause(values, index, dtype)
    path = tensor.path_of(values.path_of(index))
    exact, name = convertible(values, dtype), quote(tensor.label)
    mend: Repair | None = None
    if cause == "stringified":
        target = (
            tensor.data
            if not values.shape or (None in tensor.data and len(values.shape) == 1)
            else (*tensor.data, None)
        )
        if len(values.shape) <= 1:
            mend = repair(f"unquoted the list in {name}", Unquote(target), safe=True)
    elif (
        OBJECT in values.present
        and not _all_base64_objects(values)
        and all(contents_of(value) is not None for value in values.others.values() if isinstance(value, dict))
    ):
        mend = repair(
            f"took the values of {name} out of their objects", Change(tensor.name, "unwrap_objects"), safe=False
        )
    elif cause in ("b64-object", "object") and dtype == "bytes":
        help = request.rules.bytes_help or help
        if _all_base64_objects(values):
            mend = repair(f"read the objects in {name} as base64", Change(tensor.name, "decode_base64"), safe=False)
    elif exact is not None and not (
        dtype == "bytes" and count > 1 and len(values.shape) > 1 and FLOAT not in values.present
    ):
        how = "" if exact else ", rounding values or filling gaps"
        mend = repair(
            f"rewrote the values of {name} as {dtype}{how}", Change(tensor.name, "cast", (dtype,)), safe=exact
        )
    request.add(
        "wrong-value-type",
        request.rules.value,
        f"{name} takes {dtype}, and has {values.show(index)}",
        help,
        cause=cause,
        tensor=tensor.key,
        path=path,
        expected=dtype,
        actual=values.show(index),
        count=count,
        repair=mend,
    )
    return count < values.count or cause in (
        "quoted",
        "number-for-bool",
        "bool-for-number",
        "float-in-integer",
        "fraction",
    )


def _holds_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _all_base64_objects(values: Values) -> bool:
    objects = [value for value in values.others.values() if isinstance(value, dict)]
    return all(any(key.lower() in ("b64", "base64") and isinstance(item[key], str) for key in item) for item in objects)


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
        actual=values.show(index),
        count=count,
    )
