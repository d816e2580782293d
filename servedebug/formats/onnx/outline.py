"""An ONNX file's bytes with the weights left out, so that protobuf can parse the rest in a moment.

Protobuf puts a length before every nested message. We step into the large messages that can hold a tensor, seek past
the tensor's values, and copy all else as it is.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from servedebug.core import limits
from servedebug.formats.proto.varints import LONGEST_VARINT, read_varint, write_varint

SMALL = 2048  # bytes: a message up to this size is copied without a look inside
LONGEST_LIST = 256 * 1024  # bytes: position ids and label tables are kept up to this size
LEFT_OUT = 1000  # a field of our own, set on a tensor or an attribute whose values were skipped

_VARINT, _LENGTH = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}

# For each kind of message, the fields that lead to a tensor. The numbers are those of onnx.proto.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_TRAINING_INFO = 20
_ATTRIBUTE_LISTS = (7, 8, 9)
_TENSOR_VALUES = (4, 5, 6, 7, 9, 10, 11)
_TENSOR_TYPE = 2
_INDEX_TYPES = (6, 7, 8)  # int32, int64 and string: what shapes, positions and keys are made of


class Malformed(Exception):
    """The bytes aren't protobuf."""


class CutShort(Malformed):
    """A field runs past the end of the file."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


class _Field(NamedTuple):
    number: int
    wire_type: int
    start: int  # of its tag
    content: int
    end: int


def outline(file: BinaryIO) -> bytes:
    """A ModelProto like the file's, without the values of its large tensors."""
    return _Outliner(file).message("model", 0, file.seek(0, os.SEEK_END), depth=0)


class _Outliner:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.seek(0, os.SEEK_END)
        self._copied = 0
        self._most_copied = limits.FILE.value

    def message(self, kind: str, start: int, end: int, depth: int) -> bytes:
        if depth > limits.MAX_NESTING:
            raise Malformed
        if kind == "tensor":
            return self._tensor(start, end)
        pieces = []
        for field in self._fields(start, end):
            if kind == "model" and field.number == _TRAINING_INFO:
                continue
            if kind == "attribute" and field.number in _ATTRIBUTE_LISTS:
                # A tree ensemble's lists have a field for each of millions of numbers: don't visit them.
                pieces.append(self._rest_of_list(field.start, end))
                break
            child = _CHILDREN[kind].get(field.number)
            if child and field.wire_type == _LENGTH and field.end - field.content > SMALL:
                content = self.message(child, field.content, field.end, depth + 1)
                pieces += [_tag(field.number, _LENGTH), write_varint(len(content)), content]
            else:
                pieces.append(self._copy(field.start, field.end))
        return b"".join(pieces)

    def _rest_of_list(self, start: int, end: int) -> bytes:
        if end - start > LONGEST_LIST:
            return _left_out()
        return self._copy(start, end)

    def _tensor(self, start: int, end: int) -> bytes:
        pieces = []
        for field in self._fields(start, end):
            if field.number in _TENSOR_VALUES:
                continue
            piece = self._copy(field.start, field.end)
            if field.number == _TENSOR_TYPE and piece[-1] in _INDEX_TYPES and end - start <= LONGEST_LIST:
                return self._copy(start, end)
            pieces.append(piece)
        return b"".join(pieces) + _left_out()

    def _fields(self, start: int, end: int) -> Iterator[_Field]:
        while start < end:
            field = self._field_at(start)
            if field.end > end:
                if end == self._size:
                    raise CutShort(field.end)
                raise Malformed
            yield field
            start = field.end

    def _field_at(self, start: int) -> _Field:
        self._file.seek(start)
        head = self._file.read(20)  # a tag and a length take at most ten bytes each
        tag, after_tag = self._number(head, 0)
        number, wire_type = tag >> 3, tag & 7
        content = start + after_tag
        if number == 0:
            raise Malformed
        if wire_type in _FIXED_WIDTHS:
            return _Field(number, wire_type, start, content, content + _FIXED_WIDTHS[wire_type])
        if wire_type not in (_VARINT, _LENGTH):
            raise Malformed
        value, after_value = self._number(head, after_tag)
        if wire_type == _VARINT:
            return _Field(number, wire_type, start, content, start + after_value)
        return _Field(number, wire_type, start, start + after_value, start + after_value + value)

    def _number(self, head: bytes, place: int) -> tuple[int, int]:
        """The varint at `place`, and the place after it."""
        if found := read_varint(head, place):
            return found
        if len(head) < place + LONGEST_VARINT:
            raise CutShort(self._size + 1)
        raise Malformed

    def _copy(self, start: int, end: int) -> bytes:
        self._copied += end - start
        if self._copied > self._most_copied:
            limits.FILE.enforce(self._copied, "the ONNX graph, without its weights,")
        self._file.seek(start)
        return self._file.read(end - start)


def _tag(number: int, wire_type: int) -> bytes:
    return write_varint(number << 3 | wire_type)


def _left_out() -> bytes:
    return _tag(LEFT_OUT, _VARINT) + write_varint(1)
