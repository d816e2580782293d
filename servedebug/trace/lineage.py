"""Where a tensor came from: which step chose its number of rows, and whether it is the request's own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from servedebug.core.model import Model, TensorSpec
from servedebug.running.messages import RunTensor


class RowChange(NamedTuple):
    place: int
    step: str | None
    output: str
    got: int | None  # None if none of the step's inputs has rows
    gave: int


class _Call(NamedTuple):
    model: Model
    inputs: Sequence[RunTensor]
    outputs: dict[str, RunTensor]


def rows_of(tensor: RunTensor) -> int:
    return len(tensor.data) if tensor.data.ndim else 0


class Lineage:
    """What each step got and gave, by its place in the trace."""

    def __init__(self, request: Sequence[RunTensor]) -> None:
        self._request = request
        self._calls: dict[int, _Call] = {}

    def record(
        self, place: int, model: Model, inputs: Sequence[RunTensor], outputs: Sequence[RunTensor]
    ) -> list[RunTensor]:
        """Returns the outputs, each with this step as its `writer`."""
        written = [tensor._replace(writer=(place, tensor.name)) for tensor in outputs]
        self._calls[place] = _Call(model, inputs, {tensor.name: tensor for tensor in written})
        return written

    def writer_of(self, tensor: RunTensor) -> Model | None:
        return self._calls[tensor.writer[0]].model if tensor.writer else None

    def is_the_requests_own(self, tensor: RunTensor) -> bool:
        """It comes straight from the request, or the steps on its way left its values as they were."""
        return tensor.writer is None or any(np.array_equal(tensor.data, sent.data) for sent in self._request)

    def row_change(self, tensor: RunTensor) -> RowChange | None:
        """The first step on the tensor's way that came up with its number of rows, if the request didn't."""
        rows, changes = rows_of(tensor), []
        for place, name in self._sources(tensor):
            model, inputs, outputs = self._calls[place]
            signature = model.signatures[0]
            has_these_rows = _has_rows(signature.output(name)) and rows_of(outputs[name]) == rows
            got = [rows_of(each) for each in inputs if _has_rows(signature.input(each.name))]
            if ((place, name) == tensor.writer or has_these_rows) and rows not in got:
                changes.append(RowChange(place, model.name, name, next(iter(got), None), rows))
        return min(changes, default=None)

    def _sources(self, tensor: RunTensor) -> Iterator[tuple[int, str]]:
        """The tensor's writer, and that of each tensor which steps made on the way to it."""
        seen, waiting = set(), [tensor]
        while waiting:
            writer = waiting.pop().writer
            if writer and writer not in seen:
                seen.add(writer)
                yield writer
                waiting += self._calls[writer[0]].inputs


def _has_rows(spec: TensorSpec | None) -> bool:
    """A fixed first size, such as an image's 3 channels, is no number of rows."""
    return spec is not None and (spec.shape or ())[:1] == (-1,)
