"""Whether values can be rewritten as another type, and the best guess at how."""

import json
import re
from decimal import Decimal
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import image_format
from servedebug.core.repairs import Change, Repair, Unquote, repair
from servedebug.core.request import Tensor
from servedebug.core.text import quote
from servedebug.core.values import BYTES, EXACT_FLOAT, FLOAT, INT, NULL, OBJECT, TEXT, Values
from servedebug.diagnosis.features import takes_examples
from servedebug.diagnosis.objects import contents_of, holds_tensor
from servedebug.formats.json.nested import gather

NUMERIC_TEXT = re.compile(r"\s*(?:[-+]?(?:[0-9]{1,300}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?|NaN|-?Infinity)\s*")
_WHOLE_TEXT = re.compile(r"\s*[-+]?[0-9]+(\.0*)?\s*")
_PYTHON_LIST = re.compile(r"\[\s*'.*'\s*\]", re.S)
_OTHER_FILES = (b"RIFF", b"%PDF", b"ID3", b"OggS", b"fLaC", b"\x93NUMPY", b"PK\3\4", b"II*\0", b"MM\0*")
_WANTS_A_FILE = re.compile(r"image|img|jpe?g|png|photo|picture|audio|wav|file", re.I)


def convertible(values: Values, dtype: str) -> bool | None:
    """True if every value can be spelt as `dtype` exactly, False if by rounding, None if not at all.

    Whether the type then holds the number is for `losses` to say.
    """
    if values.present & {OBJECT, NULL}:
        return None
    if dtype == "bytes":
        return values.present <= {TEXT, BYTES}
    if BYTES in values.present:
        return None
    texts = {value for value in values.others.values() if isinstance(value, str)}
    if not all(_spells(text, dtype) for text in texts):
        return None
    if dtypes.is_float(dtype):
        return True
    floats = values.numbers[values.kinds == FLOAT].real.astype(np.float64)
    if not np.isfinite(floats).all():
        return None
    if dtype == "bool" and values.extent and not 0 <= values.extent[0] <= values.extent[1] <= 1:
        return None
    whole = bool(((floats == np.trunc(floats)) & (np.abs(floats) <= EXACT_FLOAT)).all())
    return whole and (dtype == "bool" or all(map(_WHOLE_TEXT.fullmatch, texts)))


def _spells(text: str, dtype: str) -> bool:
    if dtype == "bool":
        return text.lower() in ("true", "false", "0", "1")
    if not NUMERIC_TEXT.fullmatch(text):
        return False
    return dtypes.is_float(dtype) or Decimal(text.strip()).is_finite()


def unquoted(values: Values) -> Values:
    """The same values, with each quoted number as that number."""
    if TEXT not in values.present:
        return values
    return gather([_number(values.at(index)) for index in range(values.count)])


def _number(value: Any) -> Any:
    if not isinstance(value, str) or not NUMERIC_TEXT.fullmatch(value):
        return value
    if _WHOLE_TEXT.fullmatch(value):
        return int(Decimal(value.strip()))
    return float(value)


def holds_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def is_encoded_list(value: Any) -> bool:
    """Whether a string is json.dumps() or str() of a list."""
    if not isinstance(value, str) or not value.lstrip().startswith("["):
        return False
    return holds_json(value) or bool(_PYTHON_LIST.fullmatch(value.strip()))


def is_file(values: Values) -> bool:
    """Whether the numbers are a file's bytes, signed as in Java or not."""
    if values.present != {INT} or values.extent is None or not -128 <= values.extent[0] <= values.extent[1] <= 255:
        return False
    start = values.numbers[:16].astype(np.int64).astype(np.uint8).tobytes()
    return bool(image_format(start)) or start.startswith(_OTHER_FILES)


def unquoting(tensor: Tensor, values: Values, safe: bool) -> Repair | None:
    """For a tensor that is one string of JSON, or a list of them."""
    if len(values.shape) > 1:
        return None
    is_whole = not values.shape or None in tensor.data
    path = tensor.data if is_whole else (*tensor.data, None)
    return repair(f"unquoted the list in {quote(tensor.label)}", Unquote(path), safe=safe)


def conversion(tensor: Tensor, values: Values, dtype: str) -> Repair | None:
    """The repair for values of the wrong kind, or of a wrongly declared type."""
    name = quote(tensor.label)
    if OBJECT in values.present:
        return _from_objects(tensor, values, dtype)
    exact = convertible(values, dtype)
    if exact is None or dtype.startswith("complex"):
        return None
    if dtype == "bytes" and not exact:
        return _from_numbers(tensor, values)
    if not exact and values.extent and max(map(abs, values.extent)) <= 1:
        return None  # the values were scaled, and rounding would leave nothing of them
    summary = f"rewrote the values of {name} as {dtype}"
    if tensor.dtype not in (None, dtype):
        summary = f"changed {name} from {tensor.dtype} to {dtype}"
    return repair(summary, Change(tensor.name, "cast", (dtype,)), safe=True)


def _from_numbers(tensor: Tensor, values: Values) -> Repair | None:
    """Numbers for a string input are a file's bytes, or ids and categories that lost their quotes."""
    name = quote(tensor.label)
    if is_file(values):
        return repair(f"joined the bytes in {name} into a file", Change(tensor.name, "join_bytes"), safe=False)
    if not np.isfinite(values.numbers).all():
        return None  # pandas' NaN is a missing text
    if values.present <= {INT, FLOAT}:
        shape = tensor.shape or values.shape
        one_a_sample = not values.ragged and all(size == 1 for size in shape[1:])
        are_bytes = tensor.dtype in ("int8", "uint8") and values.count > 1
        spec = tensor.spec
        wants_no_text = spec is not None and (takes_examples(spec) or _WANTS_A_FILE.search(spec.name))
        if not one_a_sample or are_bytes or wants_no_text:
            return None
    return repair(f"rewrote the values of {name} as strings", Change(tensor.name, "cast", ("bytes",)), safe=False)


def is_base64_object(value: Any) -> bool:
    return any(key.lower() in ("b64", "base64") and isinstance(item, str) for key, item in value.items())


def _from_objects(tensor: Tensor, values: Values, dtype: str) -> Repair | None:
    name = quote(tensor.label)
    objects = [value for value in values.others.values() if isinstance(value, dict)]
    if all(map(is_base64_object, objects)):
        if dtype != "bytes":
            return None
        return repair(f"read the objects in {name} as base64", Change(tensor.name, "decode_base64"), safe=False)
    if dtype == "bytes" and not any(map(holds_tensor, objects)):
        if any(map(is_base64_object, objects)) or (tensor.spec and takes_examples(tensor.spec)):
            return None
        # {"text": "hello"} may also be a wrapper around the string.
        wraps = any(len(value) == 1 and isinstance(contents_of(value), (str, dict)) for value in objects)
        return repair(f"wrote the object in {name} as JSON text", Change(tensor.name, "write_json"), safe=not wraps)
    if all(contents_of(value) is not None for value in objects):
        summary = f"took the values of {name} out of their objects"
        return repair(summary, Change(tensor.name, "unwrap_objects"), safe=False)
    return None
