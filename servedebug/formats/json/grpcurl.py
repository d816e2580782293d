"""The JSON of a grpcurl command, which grpcurl reads by rules of its own.

It is freer than protobuf's JSON about lists, and stricter about numbers and base64.
"""

import json
import math
import re
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from servedebug.core.text import closest, listing, quote, shorten
from servedebug.formats.json.document import Repeated, make_object

_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)|nan", re.I)
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_OVER_FLOAT32 = 2.0**128 - 2.0**103  # the least number that rounds to infinity
_LARGEST_FLOAT32 = 2.0**128 - 2.0**104


def standard_json(kind: Any, text: str, lenient: bool) -> Any:
    """The same message in protobuf's JSON. `lenient` passes over unknown fields.

    Raises ValueError, with a clause, where grpcurl refuses the data or sends something else.
    """
    try:
        document = json.loads(text, parse_constant=_refuse_constant, object_pairs_hook=_without_repeats)
        return _message(kind.DESCRIPTOR, document, "", lenient)
    except json.JSONDecodeError as error:
        raise ValueError(f"its data isn't JSON ({error})") from None
    except RecursionError:
        raise ValueError("its data is nested too deeply") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f'grpcurl takes {name} only in quotes, as "{name}"')


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = make_object(pairs, last_wins=True)
    if isinstance(members, Repeated):
        key = members.repeated_keys()[0]
        raise ValueError(f"{quote(key)} occurs twice in one object, and grpcurl would merge the two")
    return members


def _refusal(path: str, wanted: str, value: Any) -> ValueError:
    return ValueError(f"grpcurl needs {wanted} for {path or 'the request'}, not {shorten(json.dumps(value), 40)}")


def _message(descriptor: Any, value: Any, path: str, lenient: bool) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _refusal(path, "an object", value)
    fields = {name: field for field in descriptor.fields for name in (field.name, field.json_name)}
    members = {}
    for key, item in value.items():
        if key in fields and item is not None:
            members[key] = _field(fields[key], item, f"{path}.{key}".removeprefix("."), lenient)
        elif key not in fields and not lenient:
            names = [field.name for field in descriptor.fields]
            meant = closest(key, names)
            hint = f"it may mean {quote(meant)}" if meant else f"it has {listing(names, 10)}"
            raise ValueError(f"{path or 'the request'} has no field {quote(key)}: {hint}")
    return members


def _field(field: Any, value: Any, path: str, lenient: bool) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return _map(field, value, path, lenient)
    if field.default_value == []:  # a repeated field, by a test that every release of protobuf has
        items = value if isinstance(value, list) else [value]
        return [_one(field, item, f"{path}[{index}]", lenient) for index, item in enumerate(items)]
    if not isinstance(value, list):
        return _one(field, value, path, lenient)
    if len(value) != 1:
        raise ValueError(f"{path} holds one value, and grpcurl would keep only the last of its list")
    return _one(field, value[0], path, lenient)


def _map(field: Any, value: Any, path: str, lenient: bool) -> dict[str, Any]:
    if isinstance(value, list):  # of entries, as on the wire
        entries = [_message(field.message_type, entry, path, lenient) for entry in value]
        return {entry.get("key", ""): entry.get("value", {}) for entry in entries}
    if not isinstance(value, dict):
        raise _refusal(path, "an object", value)
    values = field.message_type.fields_by_name["value"]
    return {key: _one(values, item, f"{path}[{quote(key)}]", lenient) for key, item in value.items()}


def _one(field: Any, value: Any, path: str, lenient: bool) -> Any:
    if value is None:
        raise ValueError(f"grpcurl would send a zero or an empty value for the null at {path}")
    if field.message_type is None:
        return _scalar(field, value, path)
    if field.message_type.name == "Int64Value":  # which JSON writes bare
        return _integer(value, path)
    return _message(field.message_type, value, path, lenient)


def _scalar(field: Any, value: Any, path: str) -> Any:
    if field.type in (FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE):
        return _float(value, path, is_single=field.type == FieldDescriptor.TYPE_FLOAT)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return _base64(value, path)
    if field.type == FieldDescriptor.TYPE_BOOL:
        if not (isinstance(value, bool) or value in ("true", "false")):
            raise _refusal(path, "true or false", value)
        return value in (True, "true")
    if field.type == FieldDescriptor.TYPE_STRING:
        if not isinstance(value, str):
            raise _refusal(path, "text in quotes", value)
        return value
    if field.enum_type and isinstance(value, str):
        return value
    return _integer(value, path)


def _integer(value: Any, path: str) -> int:
    if not _INTEGER.fullmatch(str(value)):
        raise _refusal(path, "an integer with no point or exponent", value)
    return int(value)


def _float(value: Any, path: str, is_single: bool) -> float | str:
    if not _NUMBER.fullmatch(str(value)):
        raise _refusal(path, "a number", value)
    number = float(str(value))
    if not math.isfinite(number):
        if not (isinstance(value, str) and value[-1].isalpha()):
            raise ValueError(f"the number at {path} is too large for any float")
        return json.dumps(number)  # "NaN", "Infinity" or "-Infinity"
    if not is_single:
        return number
    if abs(number) >= _OVER_FLOAT32:
        raise ValueError(f"grpcurl would send infinity for the {number:g} at {path}, which float32 can't hold")
    return max(-_LARGEST_FLOAT32, min(number, _LARGEST_FLOAT32))


def _base64(value: Any, path: str) -> str:
    text = re.sub(r"[\r\n]", "", value) if isinstance(value, str) else None
    if text is None or len(text) % 4 or not _BASE64.fullmatch(text):
        raise _refusal(path, "standard base64 with its padding", value)
    return text
