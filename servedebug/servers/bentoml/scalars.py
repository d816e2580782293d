"""What pydantic makes of one JSON value: its lax conversions, formats and patterns. Its own validators decide."""

import datetime
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeGuard

from pydantic_core import SchemaError, SchemaValidator, ValidationError, core_schema

_LAX_TYPES = {"boolean": "bool", "integer": "int", "number": "float"}
_FORMAT_TYPES = {"date": "date", "date-time": "datetime", "time": "time", "duration": "timedelta", "uuid": "uuid"}
_LONGEST_PATTERN = 1000


class StringFormat(NamedTuple):
    noun: str
    sample: str


_UUID_FORMAT = StringFormat("a UUID", "123e4567-e89b-42d3-a456-426614174000")
FORMATS = {
    "date": StringFormat("a date", "2024-12-31"),
    "date-time": StringFormat("a date and time", "2024-12-31T23:59:00Z"),
    "time": StringFormat("a time of day", "23:59:00"),
    "uuid": _UUID_FORMAT,
    "uuid4": _UUID_FORMAT,
    "duration": StringFormat("a duration", "PT90S"),
    "email": StringFormat("an e-mail address", "user@example.com"),
    "uri": StringFormat("a URL", "https://example.com/"),
    "ipv4": StringFormat("an IPv4 address", "192.0.2.1"),
}
TAKE_ANY_TEXT = ("binary", "password", "path")
TAKE_UNIX_TIME = ("date", "date-time")


def is_number(value: Any) -> TypeGuard[int | float]:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def has_type(value: Any, wanted: str) -> bool:
    if wanted == "integer":
        return is_number(value) and (isinstance(value, int) or value.is_integer())
    if wanted == "number":
        return is_number(value)
    kinds = {"string": str, "boolean": bool, "array": list, "object": dict, "null": type(None)}
    return isinstance(value, kinds.get(wanted, object))


@cache
def _validator(kind: str) -> SchemaValidator:
    schema: Any = {"type": kind}
    return SchemaValidator(schema)


def _read_as(kind: str, value: Any) -> Any:
    """None if pydantic refuses the value."""
    try:
        return _validator(kind).validate_python(value)
    except ValidationError:
        return None


def converted(value: Any, wanted: str) -> Any:
    """What pydantic's lax mode makes of a value of another type; None if it refuses."""
    return _read_as(_LAX_TYPES[wanted], value) if wanted in _LAX_TYPES else None


def fits_format(value: Any, name: str) -> bool | None:
    """None for a value that we can't judge as pydantic would."""
    if name in _FORMAT_TYPES:
        return _read_as(_FORMAT_TYPES[name], value) is not None
    if name.startswith("uuid"):
        uuid = _read_as("uuid", value)
        return uuid is not None and f"uuid{uuid.version}" == name
    if name in TAKE_ANY_TEXT or (name in FORMATS and value == FORMATS[name].sample):
        return True
    if name == "uri":
        # Every kind of URL has this one format, so only a web address is sure to suit the usual ones.
        url = _read_as("url", value)
        return True if url is not None and url.scheme in ("http", "https") and len(value) < 2000 else None
    return None


def unix_time(value: Any) -> datetime.datetime | None:
    """The moment that pydantic reads out of a number, or out of text that is one."""
    if converted(value, "number") is None:
        return None
    moment: datetime.datetime | None = _read_as("datetime", value)
    return moment


@lru_cache(maxsize=256)
def _pattern_validator(pattern: str) -> SchemaValidator | None:
    if len(pattern) > _LONGEST_PATTERN:
        return None
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    except (SchemaError, UnicodeError):
        return None


def matches(pattern: str, text: str) -> bool | None:
    """pydantic's engine takes linear time, so no pattern can hang us. None for a pattern that it can't read."""
    validator = _pattern_validator(pattern)
    return None if validator is None else validator.isinstance_python(text)
