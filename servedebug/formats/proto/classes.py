"""Protobuf classes from a short description, in a pool of their own.

The default pool refuses a second definition of a message, so using it would break any program that
also imports the real ones.
"""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {name.removeprefix("TYPE_").lower(): number for name, number in _Field.Type.items()}


class Messages:
    """Each message is `name=number:type ...`, where a type is `T`, `T[]`, `T{}` (a map) or `T?` (with presence)."""

    def __init__(self, messages: Mapping[str, str], enums: Mapping[str, Mapping[str, int]] | None = None) -> None:
        self._enums = enums or {}
        file = descriptor_pb2.FileDescriptorProto(name="private.proto", package="private", syntax="proto3")
        for name, members in self._enums.items():
            enum = file.enum_type.add(name=name)
            for member, number in members.items():
                enum.value.add(name=member, number=number)
        for name, fields in messages.items():
            message = file.message_type.add(name=name)
            for field in fields.split():
                label, _, rest = field.partition("=")
                digits, _, kind = rest.partition(":")
                self._add(message, label, int(digits), kind)
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.AddSerializedFile(file.SerializeToString())

    def _add(self, message: Any, name: str, number: int, kind: str) -> None:
        repeated = kind.endswith(("[]", "{}"))
        field = message.field.add(
            name=name, number=number, label=_Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
        )
        base = kind.rstrip("[]{}?")
        if kind.endswith("{}"):
            entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
            entry.options.map_entry = True
            self._add(entry, "key", 1, "string")
            self._add(entry, "value", 2, base)
            field.type, field.type_name = _Field.TYPE_MESSAGE, f".private.{message.name}.{entry.name}"
        elif base in _SCALARS:
            field.type = _SCALARS[base]
        else:
            field.type = _Field.TYPE_ENUM if base in self._enums else _Field.TYPE_MESSAGE
            field.type_name = f".private.{base}"
        if kind.endswith("?"):
            field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
            message.oneof_decl.add(name=f"_{name}")

    def __getitem__(self, name: str) -> Any:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"private.{name}"))


def parse_binary(kind: Any, data: bytes) -> Any | None:
    from google.protobuf.message import DecodeError

    try:
        return kind.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return None


def parse_text(kind: Any, text: str, lenient: bool = False) -> Any:
    """Raises ValueError, whose text has the line and column."""
    from google.protobuf import text_format

    try:
        return text_format.Parse(text, kind(), allow_unknown_field=lenient)
    except text_format.ParseError as error:
        raise ValueError(str(error).replace("private.", "")) from None
