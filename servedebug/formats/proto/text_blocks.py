"""What protobuf text parses to: blocks of fields that remember where they were written."""

from collections.abc import Mapping
from typing import Any, NamedTuple

INTEGER_RANGES = {
    "int32": (-(1 << 31), (1 << 31) - 1),
    "int64": (-(1 << 63), (1 << 63) - 1),
    "uint32": (0, (1 << 32) - 1),
    "uint64": (0, (1 << 64) - 1),
}
_DEFAULTS: dict[str, Any] = {"string": "", "bool": False, "float": 0.0} | dict.fromkeys(INTEGER_RANGES, 0)


class Field(NamedTuple):
    kind: str  # a scalar type, an enum or a message
    repeated: bool
    is_map: bool
    exclusive: bool  # a member of its message's oneof


class Schema:
    """Each message is `name:type ...`, where a type is `T`, `T[]`, `T|` (in the oneof) or `T{K}` (a map from K).

    Each enum is its members, in the order of their numbers.
    """

    def __init__(self, messages: Mapping[str, str], enums: Mapping[str, str]) -> None:
        self.enums = {name: members.split() for name, members in enums.items()}
        self.messages: dict[str, dict[str, Field]] = {}
        for message, fields in messages.items():
            pairs = (field.split(":") for field in fields.split())
            self.messages[message] = {name: self._field(kind) for name, kind in pairs}

    def _field(self, kind: str) -> Field:
        if not kind.endswith("}"):
            return Field(kind.rstrip("[]|"), kind.endswith("[]"), is_map=False, exclusive=kind.endswith("|"))
        value, key = kind.rstrip("}").split("{")
        self.messages[kind] = {"key": self._field(key), "value": self._field(value)}
        return Field(kind, repeated=True, is_map=True, exclusive=False)

    def default(self, kind: str) -> Any:
        return self.enums[kind][0] if kind in self.enums else _DEFAULTS[kind]


class FieldValue(NamedTuple):
    data: Any  # None for an item of a list that couldn't be read
    at: int | None  # its offset in the text; None where it wasn't written


class Block:
    """A message. `block[name]` is a field's value, or its default where it is absent or unknown."""

    __slots__ = ("fields", "kind", "schema", "start", "unknown", "values")

    def __init__(self, schema: Schema, kind: str, start: int | None = None) -> None:
        self.schema = schema
        self.kind = kind
        self.fields = schema.messages[kind]
        self.start = start
        self.values: dict[str, list[FieldValue]] = {}
        self.unknown: set[str] = set()  # fields that hold a placeholder, or a value that couldn't be read

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __getitem__(self, name: str) -> Any:
        """A list for a repeated field, a dictionary for a map, and a Block, maybe empty, for a message."""
        field = self.fields[name]
        if field.is_map:
            return {key: entry["value"] for key, entry in self.entries(name).items()}
        if field.repeated:
            return [value.data for value in self.values.get(name, ()) if value.data is not None]
        if name in self.values:
            return self.values[name][-1].data
        if field.kind in self.schema.messages:
            return Block(self.schema, field.kind, self.start)
        return self.schema.default(field.kind)

    def entries(self, name: str) -> dict[Any, "Block"]:
        """A map's `key` and `value` blocks, by key. Of two with one key, the last counts."""
        return {value.data["key"]: value.data for value in self.values.get(name, ())}

    def at(self, name: str, index: int = 0) -> int | None:
        """Where a field's value is written; failing that, where the block is."""
        values = self.values.get(name, ())
        if index < len(values) and values[index].at is not None:
            return values[index].at
        return self.start

    def add(self, name: str, data: Any, at: int | None = None) -> None:
        self.values.setdefault(name, []).append(FieldValue(data, at))

    def put(self, name: str, data: Any) -> None:
        items = data if self.fields[name].repeated else [data]
        self.values[name] = [FieldValue(item, None) for item in items]

    def add_block(self, name: str) -> "Block":
        block = Block(self.schema, self.fields[name].kind)
        self.add(name, block)
        return block

    def copy(self) -> "Block":
        twin = Block(self.schema, self.kind, self.start)
        twin.unknown = set(self.unknown)
        for name, values in self.values.items():
            for data, at in values:
                twin.add(name, data.copy() if isinstance(data, Block) else data, at)
        return twin

    def to_dict(self) -> dict[str, Any]:
        """As protobuf's JSON has it. An unknown value is left out, or None in a list."""
        document: dict[str, Any] = {}
        for name, values in self.values.items():
            field = self.fields[name]
            if field.is_map:
                document[name] = {key: _plain(value) for key, value in self[name].items()}
            elif field.repeated:
                document[name] = [_plain(value.data) for value in values]
            else:
                document[name] = _plain(values[-1].data)
        return document


def _plain(data: Any) -> Any:
    return data.to_dict() if isinstance(data, Block) else data
