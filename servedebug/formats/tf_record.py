"""TFRecord files, read as TensorFlow's own reader reads them."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

_HEADER = struct.Struct("<8sI")  # a record's length, and the checksum of that
_MASK = 0xA282EAD8


class DamagedRecord(ValueError):
    def __init__(self, position: int, fault: str) -> None:
        super().__init__(f"the record at byte {position:,} {fault}")


def checksum(data: bytes) -> int:
    """CRC-32C, rotated and masked as TensorFlow stores it."""
    import google_crc32c

    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + _MASK) & 0xFFFFFFFF


def records(file: BinaryIO, size: int) -> Iterator[bytes]:
    """TensorFlow takes a header that is cut short for the file's end, and anything else that is cut for damage."""
    position = 0
    while position + _HEADER.size <= size:
        length_bytes, stated = _HEADER.unpack(file.read(_HEADER.size))
        if checksum(length_bytes) != stated:
            raise DamagedRecord(position, "has no valid header")
        length = int.from_bytes(length_bytes, "little")
        end = position + _HEADER.size + length + 4
        if end > size:
            raise DamagedRecord(position, "is cut short")
        record = file.read(length)
        if checksum(record) != int.from_bytes(file.read(4), "little"):
            raise DamagedRecord(position, "doesn't match its checksum")
        yield record
        position = end
