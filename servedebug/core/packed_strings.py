"""Many strings that stay in the bytes they came in, each after its length in four bytes."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

LENGTH_SIZE = 4
_WINDOW = 1 << 18
_FEWEST_BYTES = 1 << 16  # fewer are split as quickly one by one


def words_at_each_byte(data: bytes | memoryview) -> NDArray[np.uint32]:
    """A view of the number that starts at each byte, so that lengths are read or written wherever they stand."""
    return np.ndarray(len(data) - LENGTH_SIZE + 1, "<u4", data, strides=(1,))


class PackedStrings(Mapping[int, bytes]):
    """The strings by their index. A Python object is made only for one that is asked for."""

    def __init__(self, data: bytes, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> None:
        self._data, self._starts, self._ends = data, starts, ends

    @classmethod
    def of(cls, data: bytes) -> "PackedStrings | None":
        """None unless they are many short texts, whose starts can be found without walking from one to the next.

        A length under 65,536 ends in two zeros, and text has none. Each start found that way is then verified.
        """
        if len(data) < _FEWEST_BYTES:
            return None
        characters, words = np.frombuffer(data, np.uint8), words_at_each_byte(data)
        found, lengths = [], []
        for offset in range(2, len(data), _WINDOW):
            is_zero = characters[offset : offset + _WINDOW + 2] == 0
            places = np.flatnonzero(is_zero[:-2] & is_zero[1:-1] & ~is_zero[2:]) + (offset - 2)
            found.append(places)
            lengths.append(words[places])
        starts = np.concatenate(found)
        if not starts.size:
            return None
        starts += LENGTH_SIZE
        ends = starts + np.concatenate(lengths)
        if starts[0] == LENGTH_SIZE and ends[-1] == len(data) and np.array_equal(ends[:-1] + LENGTH_SIZE, starts[1:]):
            return cls(data, starts, ends)
        return cls._with_empty_ones(data, starts, ends)

    @classmethod
    def _with_empty_ones(
        cls, data: bytes, starts: NDArray[np.int64], ends: NDArray[np.int64]
    ) -> "PackedStrings | None":
        """An empty string has no first character to be found by, so it leaves a gap of zeros between the others."""
        is_filled = ends > starts
        starts, ends = starts[is_filled], ends[is_filled]
        gaps = np.append(starts - LENGTH_SIZE, len(data)) - np.append(0, ends)
        if (gaps < 0).any() or (gaps % LENGTH_SIZE).any():
            return None
        before = np.repeat(np.arange(gaps.size), gaps // LENGTH_SIZE)  # the string that each empty one stands before
        lengths = np.insert(ends - starts, before, 0)
        ends = np.cumsum(lengths + LENGTH_SIZE)
        starts = ends - lengths
        if words_at_each_byte(data)[starts[lengths == 0] - LENGTH_SIZE].any():
            return None
        return cls(data, starts, ends)

    def starting_with(self, pairs: Iterable[bytes]) -> dict[int, bytes]:
        """Those that may start with one of these pairs of bytes."""
        is_wanted = np.zeros(1 << 16, bool)
        is_wanted[[int.from_bytes(pair, "little") for pair in pairs]] = True
        words = words_at_each_byte(self._data)
        heads = words[np.minimum(self._starts - 2, words.size - 1)] >> 16  # a word's last two bytes
        return {index: self[index] for index in np.flatnonzero(is_wanted[heads]).tolist()}

    def values(self) -> list[bytes]:  # type: ignore[override]
        return [self._data[start:end] for start, end in zip(self._starts.tolist(), self._ends.tolist())]

    def __getitem__(self, index: int) -> bytes:
        if not 0 <= index < len(self):
            raise KeyError(index)
        return self._data[self._starts[index] : self._ends[index]]

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self._starts)
