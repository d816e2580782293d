"""variables.index, which says where each of a checkpoint's tensors lies in its data files.

It is a LevelDB table: blocks of keys and values, an index of those blocks, and a footer that locates the index.
"""

import io
from collections.abc import Iterator
from functools import cache

from servedebug.formats.proto.classes import Messages, parse_binary
from servedebug.formats.proto.varints import LONGEST_VARINT, read_varint

_FOOTER_BYTES = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")


def is_index(data: bytes) -> bool:
    """An index that is cut anywhere has lost its footer."""
    return len(data) >= _FOOTER_BYTES and data.endswith(_MAGIC)


def needed_sizes(data: bytes) -> dict[int, int]:
    """The least size of each data file, by its number. Empty for an index that we can't read."""
    sizes: dict[int, int] = {}
    try:
        for key_length, value in _entries(data):
            entry = parse_binary(_messages()["Entry"], value)
            if key_length and entry is not None:  # the empty key holds the header, and no tensor
                sizes[entry.shard] = max(sizes.get(entry.shard, 0), entry.offset + entry.size)
    except ValueError:
        return {}
    return sizes


@cache
def _messages() -> Messages:
    return Messages({"Entry": "shard=3:int32 offset=4:int64 size=5:int64"})


def _entries(data: bytes) -> Iterator[tuple[int, bytes]]:
    footer = io.BytesIO(data[-_FOOTER_BYTES:])
    _place(footer)  # skip the place of the meta index, which TensorFlow leaves empty
    end_of_last = 0
    for _, handle in _block(data, *_place(footer)):
        start, end = _place(io.BytesIO(handle))
        if start < end_of_last:  # otherwise a small file could name one block a million times
            raise ValueError("blocks overlap")
        yield from _block(data, start, end)
        end_of_last = end


def _block(data: bytes, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """The length of each key, with its value."""
    if end - start < 4 or data[end : end + 1] != b"\0":
        raise ValueError("a block is compressed, or outside the file")
    restarts = int.from_bytes(data[end - 4 : end], "little")
    entries = data[start : max(start, end - 4 * (restarts + 1))]
    stream = io.BytesIO(entries)
    while stream.tell() < len(entries):
        shared, own, value_length = _number(stream), _number(stream), _number(stream)
        if own + value_length > len(entries):
            raise ValueError("an entry is longer than its block")
        stream.read(own)
        yield shared + own, stream.read(value_length)


def _place(stream: io.BytesIO) -> tuple[int, int]:
    start = _number(stream)
    return start, start + _number(stream)


def _number(stream: io.BytesIO) -> int:
    start = stream.tell()
    found = read_varint(stream.read(LONGEST_VARINT), 0)
    if found is None:
        raise ValueError("a number has no end")
    number, size = found
    stream.seek(start + size)
    return number
