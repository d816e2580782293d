"""gzip and zlib streams, inflated within a limit."""

import zlib
from collections.abc import Iterator

from servedebug.core import limits

_GZIP = b"\x1f\x8b"
_KEPT_BEFORE_MEASURING = 64 * limits.MIB


def compression_of(data: bytes) -> str | None:
    if data.startswith(_GZIP):
        return "gzip"
    return "deflate" if data[:2] in (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda") else None


def _pieces(data: bytes, every_member: bool) -> Iterator[bytes]:
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    position = 0
    while position < len(data):
        piece = data[position : position + (1 << 14)]
        yield stream.decompress(piece)
        position += len(piece) - len(stream.unused_data)
        if stream.eof:
            if not (every_member and data.startswith(_GZIP, position)):
                return
            stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    raise EOFError


def inflate(data: bytes, every_member: bool = False) -> tuple[bytes, bool]:
    """What can be inflated, and whether the stream was whole.

    A gzip file that was appended to has several members. A server reads only the first of a body.
    """
    kept, size, count, whole = [], 0, 0, True
    try:
        for piece in _pieces(data, every_member):
            size, count = size + len(piece), count + 1
            limits.DECOMPRESSED.enforce(size, "the decompressed data")
            if size <= _KEPT_BEFORE_MEASURING:  # so that a bomb is refused without being held
                kept.append(piece)
    except (zlib.error, EOFError):
        whole = False
    if size > _KEPT_BEFORE_MEASURING:
        kept = [piece for _, piece in zip(range(count), _pieces(data, every_member))]
    return b"".join(kept), whole


def deflate(data: bytes, encoding: str) -> bytes:
    stream = zlib.compressobj(wbits=zlib.MAX_WBITS | (16 if encoding == "gzip" else 0))
    return stream.compress(data) + stream.flush()
