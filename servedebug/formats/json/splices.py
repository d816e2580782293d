"""Edits to a text that remember where everything was."""

from bisect import bisect_right


class Splices:
    """Replacements, added from left to right."""

    def __init__(self, source: bytes) -> None:
        self.source = source
        self._pieces: list[bytes | memoryview] = []
        self._done = 0
        self._length = 0
        self._new_starts = [0]
        self._old_starts = [0]

    def replace(self, start: int, end: int, text: bytes) -> None:
        self._length += start - self._done
        self._new_starts += (self._length, self._length + len(text))
        self._old_starts += (start, end)
        kept = (
            self.source[self._done : start]
            if start - self._done < 4096
            else memoryview(self.source)[self._done : start]
        )
        self._pieces += (kept, text)
        self._length += len(text)
        self._done = end

    def result(self) -> bytes:
        return b"".join([*self._pieces, memoryview(self.source)[self._done :]]) if self._pieces else self.source

    def origin(self, offset: int) -> int:
        """Where an offset of the result was in the source."""
        index = bisect_right(self._new_starts, offset) - 1
        inside_replacement = index % 2
        return self._old_starts[index] + (0 if inside_replacement else offset - self._new_starts[index])
