"""A large file that is read where it lies, so that checking it needs no memory for its text."""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from servedebug.core import limits
from servedebug.formats.writing import refuse_if_written

SMALLEST = 16 * limits.MIB  # a smaller file is as well read whole
_WINDOW = limits.MIB


class Mapped(mmap.mmap):
    """Stands in for the bytes of a JSON body. What a slice has copied goes back to the system.

    It has the methods of bytes that reading valid JSON needs. Any other works on a copy of the whole.
    """

    def __getitem__(self, part: Any) -> Any:
        if not isinstance(part, slice):
            return super().__getitem__(part)
        start, stop, _ = part.indices(len(self))
        # Trimming a body of nothing must not copy it.
        return self if (start, stop) == (0, len(self)) and stop > _WINDOW else self._copy(start, stop)

    def _copy(self, start: int, stop: int) -> bytes:
        copy = super().__getitem__(slice(start, stop))
        if stop > start:
            first_page = start - start % mmap.PAGESIZE
            self.madvise(mmap.MADV_DONTNEED, first_page, stop - first_page)
        return copy

    def _windows(self, start: int, end: int, overlap: int = 0) -> Iterator[bytes]:
        for position in range(start, end, _WINDOW):
            yield self._copy(position, min(position + _WINDOW + overlap, end))

    def __contains__(self, part: Any) -> bool:
        return any(part in window for window in self._windows(0, len(self), len(part)))

    def startswith(self, prefixes: bytes | tuple[bytes, ...]) -> bool:
        return self._copy(0, min(_WINDOW, len(self))).startswith(prefixes)

    def count(self, part: bytes, start: int = 0, end: int | None = None) -> int:
        if len(part) != 1:
            return bytes(self).count(part, start, end)
        return sum(window.count(part) for window in self._windows(start, len(self) if end is None else end))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(bytes, name):
            raise AttributeError(name)
        return getattr(bytes(self), name)


def mapped(path: str) -> bytes | None:
    """None where the file is small, or can't be mapped; reading it then says why, if anything is wrong."""
    refuse_if_written(path)
    if not hasattr(mmap, "MADV_DONTNEED"):
        return None
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and SMALLEST <= os.path.getsize(path) <= limits.FILE.value:
            with open(path, "rb") as file:
                return cast(bytes, Mapped(file.fileno(), 0, access=mmap.ACCESS_READ))
    return None
