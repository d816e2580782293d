"""Many strings that stay in the bytes they came in, each after its length in four bytes."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

_WINDOW = 1 << 18
_FEWEST_BYTES = 1 << 16  # fewer are split as quickly one by one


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
        characters = np.frombuffer(data, np.uint8)
        found = []
        for offset in range(2, len(data), _WINDOW):
            is_zero = characters[offset : offset + _WINDOW + 2] == 0
            found.append(np.flatnonzero(is_zero[:-2] & is_zero[1:-1] & ~is_zero[2:]) + offset + 2)
        starts = np.concatenate(found)
        if not starts.size or starts[0] != 4:
            return None
        ends = starts + characters[starts - 4] + (characters[starts - 3].astype(np.int64) << 8)
        if ends[-1] != len(data) or not np.array_equal(ends[:-1] + 4, starts[1:]):
            return None
        return cls(data, starts, ends)

    def starting_with(self, pairs: Iterable[bytes]) -> dict[int, bytes]:
        """Those that may start with one of these pairs of bytes."""
        characters = np.frombuffer(self._data, np.uint8)
        second = characters[np.minimum(self._starts + 1, characters.size - 1)]
        heads = characters[self._starts] + (second.astype(np.uint16) << 8)
        found = np.isin(heads, [int.from_bytes(pair, "little") for pair in pairs])
        return {index: self[index] for index in np.flatnonzero(found).tolist()}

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
