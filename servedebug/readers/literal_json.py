"""JSON that is edited and written back with every untouched value spelt as it was."""

import base64
import json
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from servedebug.core.binary import shortest
from servedebug.readers.document import children, make_object, skip_space

_STRAY_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


@dataclass(slots=True, unsafe_hash=True)
class Number:
    """A number as it was written."""

    text: str

    @property
    def value(self) -> int | float:
        return int(self.text) if self.text.lstrip("-").isdigit() else float(self.text)


def load_literal(text: str, last_wins: bool = False) -> Any:
    hook = partial(make_object, last_wins=last_wins)
    return json.loads(text, parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=hook)


def plain(value: Any) -> Any:
    """The same value with Python's numbers and lists."""
    if isinstance(value, Number):
        return value.value
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist() if value.dtype != object else plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def dumps(value: Any) -> str:
    if isinstance(value, Number):
        return value.text
    if isinstance(value, (np.ndarray, np.generic)):
        numeric = value.dtype.kind in "iufb"
        return json.dumps(shortest(np.asarray(value)).tolist()) if numeric else dumps(value.tolist())
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(dumps, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(str(key))}: {dumps(item)}" for key, item in value.items()) + "}"
    if isinstance(value, bytes):
        return dumps({"b64": base64.b64encode(value).decode()})
    return _STRAY_SURROGATE.sub(lambda match: f"\\u{ord(match.group()):04x}", json.dumps(value, ensure_ascii=False))


def to_body(value: Any) -> bytes:
    return dumps(value).encode("utf-8", "surrogateescape")


def _same(old: Any, new: Any) -> bool:
    try:
        return isinstance(new, (type(old), dict)) and bool(old == new)
    except ValueError:  # an array has taken a list's place
        return False


def rewrite(text: str, old: Any, new: Any) -> str:
    """`text`, which holds `old`, with as few changes as make it hold `new`."""
    start, end = skip_space(text, 0), len(text.rstrip(" \t\r\n"))
    return text[:start] + _rewrite(text, start, end, old, new) + text[end:]


def _rewrite(text: str, start: int, end: int, old: Any, new: Any) -> str:
    if _same(old, new):
        return text[start:end]
    is_object = isinstance(old, dict) and isinstance(new, dict)
    is_list = isinstance(old, list) and isinstance(new, list) and (len(old) == len(new) or _of_objects(old, new))
    if not (is_object or is_list) or not old or not new:
        return dumps(new)
    members = list(children(text, start))
    lead, tail = text[start + 1 : members[0].start], text[members[-1].end : end - 1]
    comma = text[members[0].end : members[1].start] if len(members) > 1 else "," + (lead or " ")
    by_key = {member.key: member for member in members}
    repeated = len(by_key) < len(members)
    pieces = []
    for index, (key, item) in enumerate(new.items() if is_object else enumerate(new)):
        member = None if repeated else by_key.get(key)
        if is_object and not member and not repeated and index < len(members) and members[index].key not in new:
            member = members[index]  # renamed
        value = dumps(item) if not member else _rewrite(text, member.value_start, member.end, old[member.key], item)
        kept = member and member.key == key
        pieces.append(
            (text[member.start : member.value_start] if member and kept else is_object * f"{dumps(key)}: ") + value
        )
    return text[start] + lead + comma.join(pieces) + tail + text[end - 1]


def _of_objects(old: list[Any], new: list[Any]) -> bool:
    return bool(old and new) and isinstance(old[0], dict) and isinstance(new[0], dict)
