"""The fast path: read a large rectangular JSON array straight into NumPy, a window at a time.

simdjson validates and converts each window. The brackets and commas that remain once the values
are deleted must be those of a rectangular array. Anything else is left to the plain parser.
"""

import json
import re
from bisect import bisect_right
from math import prod
from typing import Any, NamedTuple

import numpy as np

from servedebug.core.limits import MAX_NESTING
from servedebug.core.shapes import Shape
from servedebug.core.values import EXACT_FLOAT, Values
from servedebug.formats.json import numbers
from servedebug.formats.json.leaves import Joiner, classify

MIN_BYTES = 4096
MAX_WINDOW = 1 << 18
MAX_ODD_VALUES = 10_000

BIG_EXPONENT = re.compile(rb"[eE]\+?[0-9]{3}")
_OPENING = re.compile(rb"[\[ \t\r\n]*")
_SCALARS = re.compile(rb'(?:[-+0-9.eE,\[\] \t\r\n]+|"[ !#-+\--Z^-~]*"|true|false|null|NaN|Infinity)*')
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
_NO_BRACKETS = bytes.maketrans(b"[]", b"  ")


class ArrayBlock(NamedTuple):
    """A large array that stays in the source bytes, beside its values."""

    source: bytes
    start: int
    end: int
    values: Values
    windows: list[tuple[int, int]]  # the first value of each, and its offset

    def expand(self) -> list[Any]:
        return list(json.loads(self.source[self.start : self.end]))

    def offset(self, inner: Shape) -> int:
        """Where an element or sub-array starts."""
        shape = self.values.shape
        index = sum(place * prod(shape[level + 1 :]) for level, place in enumerate(inner))
        window = bisect_right(self.windows, (index, len(self.source))) - 1
        first, offset = self.windows[window]
        if index > first:
            stop = self.windows[window + 1][1] if window + 1 < len(self.windows) else self.end
            commas = np.flatnonzero(np.frombuffer(self.source, np.uint8, stop - offset, offset) == ord(","))
            offset += int(commas[index - first - 1]) + 1
        offset = _opening_end(self.source, offset)
        for _ in range(len(shape) - len(inner)):
            offset = self.source.rindex(b"[", 0, offset)
        return offset

    def moved(self, source: bytes, start: int) -> "ArrayBlock":
        """The same array, copied into other bytes."""
        shift = start - self.start
        windows = [(first, offset + shift) for first, offset in self.windows]
        return ArrayBlock(source, start, self.end + shift, self.values, windows)

    def __repr__(self) -> str:
        return f"Block{self.values.shape}"


def _opening_end(data: bytes, start: int) -> int:
    match = _OPENING.match(data, start)
    return match.end() if match else start


def worth_trying(data: bytes, start: int) -> bool:
    end = start + MIN_BYTES
    return end <= len(data) and all(data.find(mark, start, end) < 0 for mark in (b":", b"{", b"}"))


def scan(data: bytes, start: int) -> ArrayBlock | int:
    """The array that opens at `start`, or the offset up to which it was read in vain."""
    opened = _opening_end(data, start)
    rank = data.count(b"[", start, opened)
    if rank > MAX_NESTING:
        return opened
    closing = re.compile(rb"\](?:[ \t\r\n]*\]){%d}" % (rank - 1))
    read_numbers = numbers.reader()
    read, structure, windows = Joiner(), bytearray(), []
    position, size, depth = start, MIN_BYTES, 0
    while True:
        stop = data.find(b",", position + size, position + 2 * size + 64)
        chunk = data[position : stop if stop >= 0 else position + 2 * size + 64]
        marks = chunk.translate(None, b"0123456789 \t\r\n")
        skeleton = marks.translate(None, _NOT_STRUCTURE)
        last = b"]" * rank in skeleton and closing.search(chunk)
        if last:
            chunk = chunk[: last.end()]
            marks = chunk.translate(None, b"0123456789 \t\r\n")
            skeleton = marks.translate(None, _NOT_STRUCTURE)
        elif stop < 0:
            return position
        before, depth = depth, depth + skeleton.count(b"[") - skeleton.count(b"]")
        if not (depth == 0 if last else 0 < depth <= rank):
            return position
        part = _read_window(read_numbers, b"".join((b"[" * before, chunk, b"]" * depth)), marks)
        if part is None or part.count != skeleton.count(b",") + 1:
            return position
        windows.append((read.count, position))
        read.add(part)
        if len(read.others) > MAX_ODD_VALUES:
            return position
        structure += skeleton if last else skeleton + b","
        if last:
            end = position + len(chunk)
            shape = _rectangular(structure, rank, read.count)
            return end if shape is None else ArrayBlock(data, start, end, read.values(shape), windows)
        position, size = stop + 1, min(size * 2, MAX_WINDOW)


def _read_window(read_numbers: numbers.Reader, text: bytes, marks: bytes) -> Values | None:
    floating = marks.translate(None, b"[]+-")
    exponents = floating.translate(None, b".,")
    if exponents and len(exponents) != marks.count(b"e-") and BIG_EXPONENT.search(text):
        return None  # servers and parsers disagree about these
    if not exponents.translate(None, b"eE"):
        try:
            return _read_numbers(read_numbers, text, floating)
        except (ValueError, RuntimeError, TypeError, OverflowError):
            pass
    scalars = _SCALARS.match(text)
    if not scalars or scalars.end() < len(text):
        return None
    try:
        json.loads(text)
        leaves = json.loads(b"[" + text.translate(_NO_BRACKETS) + b"]")
    except (ValueError, RecursionError):
        return None
    return classify(leaves, ())


def _read_numbers(read_numbers: numbers.Reader, text: bytes, floating: bytes) -> Values:
    """`floating` is the window's commas, with a point or exponent between those around a float."""
    if not floating.strip(b","):
        integers = read_numbers(text, False)
        return Values((), np.zeros(integers.size, np.uint8), integers)
    floats = read_numbers(text, True)
    commas = np.frombuffer(b"," + floating + b",", np.uint8) == ord(",")
    if not (commas[1:] & commas[:-1]).any():
        return Values((), np.ones(floats.size, np.uint8), floats)
    is_float = np.diff(np.flatnonzero(commas)) > 1
    if is_float.size != floats.size or np.abs(floats[~is_float]).max() >= EXACT_FLOAT:
        raise ValueError("an integer that a float can't hold")
    return Values((), is_float.astype(np.uint8), floats)


def _rectangular(skeleton: bytearray, rank: int, count: int) -> Shape | None:
    shape: Shape = ()
    for level in range(1, rank + 1):
        shape = (skeleton.count(b"]" * (level - 1) + b",", 0, skeleton.find(b"]" * level)) + 1, *shape)
    if prod(shape) != count:
        return None
    row = b""
    for size in reversed(shape[1:]):
        row = b"[" + b",".join([row] * size) + b"]"
    # The outermost list is the row that many times over, which can be told without building it.
    same_rows = len(skeleton) == (len(row) + 1) * shape[0] + 1 and skeleton.count(row + b",") == shape[0] - 1
    return shape if same_rows and skeleton.endswith(row + b"]") else None
