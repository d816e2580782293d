"""The limits that a schema puts on one value of the right type."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from servedebug.core.schemas import Schema
from servedebug.core.text import closest, quote, shorten
from servedebug.formats.json.literal import dumps
from servedebug.servers.bentoml.scalars import FORMATS, is_number, unix_time

_BOUNDS = {
    "minimum": (operator.ge, "at least"),
    "maximum": (operator.le, "at most"),
    "exclusiveMinimum": (operator.gt, "over"),
    "exclusiveMaximum": (operator.lt, "under"),
}
_SIZES: dict[type, tuple[str, str]] = {
    str: ("Length", "characters"),
    list: ("Items", "items"),
    dict: ("Properties", "keys"),
}
# Keywords of JSON Schema that limit a value, and that nothing here applies.
UNAPPLIED = frozenset(
    ("allOf", "not", "if", "contains", "patternProperties", "propertyNames", "dependentRequired", "contentMediaType")
)


class Breach(NamedTuple):
    keyword: str
    problem: str  # follows the value's name
    help: str


def shown(value: Any) -> str:
    return shorten(dumps(value), 40)


def breaches(value: Any, schema: Schema) -> Iterator[Breach]:
    if is_number(value):
        yield from _out_of_bounds(value, schema)
    elif type(value) in _SIZES:
        yield from _wrong_size(value, schema)


def _out_of_bounds(value: float, schema: Schema) -> Iterator[Breach]:
    for keyword, (holds, words) in _BOUNDS.items():
        limit = schema.get(keyword)
        if is_number(limit) and not holds(value, limit):
            yield Breach(keyword, f"is {shown(value)}, and must be {words} {shown(limit)}", "Send a value in range.")
    step = schema.get("multipleOf")
    if isinstance(step, int) and step and value % step:
        yield Breach("multipleOf", f"is {shown(value)}, and must be a multiple of {shown(step)}", "Round it.")


def _wrong_size(value: Any, schema: Schema) -> Iterator[Breach]:
    suffix, unit = _SIZES[type(value)]
    for keyword, holds, words in (("min" + suffix, operator.ge, "at least"), ("max" + suffix, operator.le, "at most")):
        limit = schema.get(keyword)
        if not is_number(limit):
            continue
        # A set is measured once its duplicates are gone.
        size = len(set(map(dumps, value))) if schema.get("uniqueItems") and unit == "items" else len(value)
        if not holds(size, limit):
            yield Breach(keyword, f"has {size:,} {unit}, and must have {words} {shown(limit)}", "Change its length.")


def not_a_choice(value: Any, schema: Schema) -> Breach | None:
    keyword = "const" if "const" in schema else "enum"
    choices = [schema["const"]] if keyword == "const" else schema.get("enum")
    if not isinstance(choices, list) or value in choices:
        return None
    help = f"Use {shorten(' or '.join(map(shown, choices[:30])), 300)}."
    if isinstance(value, str) and (meant := closest(value, (str(choice) for choice in choices[:200]))):
        help = f"Did you mean {quote(meant)}?"
    return Breach(keyword, f"is {shown(value)}, which isn't one of its choices", help)


def misformatted(value: Any, name: str) -> Breach:
    noun, sample = FORMATS.get(name, FORMATS["uuid"])
    return Breach("format", f"is {shown(value)}, which isn't {noun} that BentoML reads", f'Write it like "{sample}".')


def misread_as_unix_time(value: Any) -> Breach | None:
    """20240105 is a date to people, and some day in 1970 to pydantic."""
    moment = unix_time(value)
    if moment is None or not 19_000_101 <= moment.timestamp() <= 21_001_231:
        return None
    day = moment.date()
    return Breach("format", f"is {shown(value)}, which BentoML reads as a Unix time, on {day}", "Write YYYY-MM-DD.")
