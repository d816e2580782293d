"""A column of texts that stays in UTF-8, from the table that holds it to the request that carries it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from servedebug.core.packed_strings import LENGTH_SIZE, words_at_each_byte
from servedebug.core.shapes import Shape
from servedebug.core.values import Array


class TextRun(NamedTuple):
    """Texts with nothing between them."""

    characters: Array
    offsets: Array  # of each text, from 0, and then of the last one's end

    def decoded(self) -> list[str]:
        data = self.characters.tobytes()
        return [data[start:end].decode() for start, end in pairwise(self.offsets.tolist())]

    @property
    def packed_size(self) -> int:
        return self.characters.size + LENGTH_SIZE * (self.offsets.size - 1)

    def pack_into(self, packed: Array) -> None:
        lengths = np.diff(self.offsets)
        places = self.offsets[:-1] + LENGTH_SIZE * np.arange(lengths.size)
        is_text = np.ones(packed.size, bool)
        words_at_each_byte(is_text.data)[places] = 0
        packed[is_text] = self.characters
        words_at_each_byte(packed.data)[places] = lengths


@dataclass(frozen=True)
class EncodedTexts:
    runs: Sequence[TextRun]
    shape: Shape

    def at(self, index: int) -> str:
        index = range(self.shape[0])[index]
        for characters, offsets in self.runs:
            if index < offsets.size - 1:
                return characters[offsets[index] : offsets[index + 1]].tobytes().decode()
            index -= offsets.size - 1
        raise IndexError(index)

    def decoded(self) -> list[str]:
        return [text for run in self.runs for text in run.decoded()]

    def packed(self) -> memoryview:
        """Each text after its length."""
        ends = np.cumsum([run.packed_size for run in self.runs])
        packed = np.empty(ends[-1], np.uint8)
        for run, part in zip(self.runs, np.split(packed, ends[:-1])):
            run.pack_into(part)
        return packed.data
