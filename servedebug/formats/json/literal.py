"""JSON that is edited and written back with every untouched value spelt as it was."""

import base64
import json
import re
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np

from servedebug.core.binary import shortest
from servedebug.core.values import Array
from servedebug.formats.json.blocks import ArrayBlock
from servedebug.formats.json.document import BLOCK_KEY, Document, Member, children, make_object, skip_space

_MANY_NUMBERS = 50_000
_STRAY_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_STAND_IN = re.compile(rb'\{"%s":([0-9]+)\}' % BLOCK_KEY.encode())


@dataclass(slots=True, unsafe_hash=True)
class Number:
    """A number as it was written."""

    text: str

    @property
    def value(self) -> int | float:
        return int(self.text) if self.text.lstrip("-").isdigit() else float(self.text)


_LEAVES = {Number, str, bool, type(None)}


def load_literal(text: str) -> Any:
    hook = partial(make_object, last_wins=False)
    return json.loads(text, parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=hook)


def opened(value: Any) -> Any:
    """A Block as lists of numbers as they were written; any other value as it is."""
    if isinstance(value, ArrayBlock):
        return load_literal(value.source[value.start : value.end].decode())
    return value


def with_blocks_opened(value: Any) -> Any:
    """The same value, changed in place where it holds a Block."""
    if isinstance(value, dict):
        for key, item in value.items():
            value[key] = with_blocks_opened(item)
    elif isinstance(value, list) and not set(map(type, value)) <= _LEAVES:
        value[:] = map(with_blocks_opened, value)
    return opened(value)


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
    if type(value) is int:  # a cast writes many, and json.dumps() is slow to start
        return str(value)
    if isinstance(value, ArrayBlock):
        return _stand_in(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return _numbers_text(shortest(np.asarray(value))) if value.dtype.kind in "iufb" else dumps(value.tolist())
    if isinstance(value, (list, tuple)):
        if set(map(type, value)) == {str}:  # in one call, as a table's column may be long
            return _escaping_strays(json.dumps(value, ensure_ascii=False))
        return "[" + ", ".join(map(dumps, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(str(key))}: {dumps(item)}" for key, item in value.items()) + "}"
    if isinstance(value, bytes):
        return dumps({"b64": base64.b64encode(value).decode()})
    return _escaping_strays(json.dumps(value, ensure_ascii=False))


def _numbers_text(array: Array) -> str:
    """orjson is ten times as fast, but writes no spaces, and null for what isn't finite."""
    if array.size < _MANY_NUMBERS or not np.isfinite(array).all():
        return json.dumps(array.tolist())
    import orjson

    # The server reads a double, which must be the very number that the array holds.
    dtype = np.float64 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    return orjson.dumps(np.ascontiguousarray(array, dtype), option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _escaping_strays(text: str) -> str:
    """Half a surrogate pair has no UTF-8."""
    return _STRAY_SURROGATE.sub(lambda match: f"\\u{ord(match.group()):04x}", text)


def to_body(value: Any) -> bytes:
    return dumps(value).encode("utf-8", "surrogateescape")


def _stand_in(block: ArrayBlock) -> str:
    return f'{{"{BLOCK_KEY}":{block.start}}}'


class Editable:
    """A document's values, and the way back from an edited copy of them to the fewest changed bytes."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._blocks = document.blocks

    def load(self) -> Any:
        """A fresh copy, in which a large array is a Block."""

        def make(pairs: list[tuple[str, Any]]) -> Any:
            if pairs and pairs[0][0] == BLOCK_KEY:
                return self._blocks[pairs[0][1].value]
            return make_object(pairs, self._document.last_wins)

        text = self._document.text
        return json.loads(text, parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=make)

    def written(self, new: Any) -> tuple[bytes, tuple[ArrayBlock, ...]]:
        """The edited body, and its large arrays in their new places."""
        text = self._document.text
        start, end = skip_space(text, 0), len(text.rstrip(" \t\r\n"))
        edited = text[:start] + _rewrite(text, start, end, self.load(), new) + text[end:]

        # Every other piece is the number of a block, whose bytes come straight from the source.
        pieces: list[Any] = _STAND_IN.split(edited.encode("utf-8", "surrogateescape"))
        kept = [self._blocks[int(number)] for number in pieces[1::2]]
        pieces[1::2] = [memoryview(block.source)[block.start : block.end] for block in kept]
        body = b"".join(pieces)
        starts = list(accumulate(map(len, pieces)))[::2]
        return body, tuple(block.moved(body, start) for block, start in zip(kept, starts))


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, ArrayBlock):
        return old is new
    try:
        return isinstance(new, (type(old), dict)) and bool(old == new)
    except ValueError:  # an array has taken a list's place
        return False


def _rewrite(text: str, start: int, end: int, old: Any, new: Any) -> str:
    """The span of `text` that holds `old`, with as few changes as make it hold `new`."""
    if _same(old, new):
        return text[start:end]
    if isinstance(old, ArrayBlock) and isinstance(new, list) and len(new) == old.values.shape[0] and new[0] is not old:
        own = old.source[old.start : old.end].decode()
        return _rewrite(own, 0, len(own), load_literal(own), new)
    is_object = isinstance(old, dict) and isinstance(new, dict)
    is_list = isinstance(old, list) and isinstance(new, list) and (len(old) == len(new) or _of_objects(old, new))
    if not (is_object or is_list) or not old or not new:
        return dumps(new)

    members = list(children(text, start))
    lead, tail = text[start + 1 : members[0].start], text[members[-1].end : end - 1]
    comma = text[members[0].end : members[1].start] if len(members) > 1 else "," + (lead or " ")
    pieces = _rewrite_object(text, members, old, new) if is_object else _rewrite_list(text, members, old, new)
    return text[start] + lead + comma.join(pieces) + tail + text[end - 1]


def _rewrite_list(text: str, members: list[Member], old: list[Any], new: list[Any]) -> list[str]:
    kept = [_rewrite(text, member.start, member.end, was, now) for member, was, now in zip(members, old, new)]
    return kept + [dumps(item) for item in new[len(kept) :]]


def _rewrite_object(text: str, members: list[Member], old: dict[Any, Any], new: dict[Any, Any]) -> list[str]:
    by_key = {member.key: member for member in members}
    if len(by_key) < len(members):  # a key is repeated, so no span is surely the one meant
        return [f"{dumps(key)}: {dumps(item)}" for key, item in new.items()]
    pieces = []
    for index, (key, item) in enumerate(new.items()):
        if key in by_key:
            member = by_key[key]
            label = text[member.start : member.value_start]
        elif index < len(members) and members[index].key not in new:  # renamed
            member, label = members[index], _label(key)
        else:
            pieces.append(_label(key) + dumps(item))
            continue
        pieces.append(label + _rewrite(text, member.value_start, member.end, old[member.key], item))
    return pieces


@lru_cache(1024)  # every row has the same keys
def _label(key: str) -> str:
    return f"{dumps(key)}: "


def _of_objects(old: list[Any], new: list[Any]) -> bool:
    return bool(old and new) and isinstance(old[0], dict) and isinstance(new[0], dict)
