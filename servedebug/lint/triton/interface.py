"""A model file's inputs and outputs, as its backend sees them."""

from typing import Any, NamedTuple

from servedebug.core.shapes import Shape
from servedebug.lint.triton.schema import NO_TYPE, TYPE_NAMES


class Port(NamedTuple):
    name: str
    dtype: str | None
    shape: Shape  # the backends take an unknown rank for a scalar
    unsure_axes: frozenset[int] = frozenset()  # where the runtime may infer another size
    unsure_rank: bool = False
    ruled_out: frozenset[tuple[int, int]] = frozenset()  # an unsure axis, and a size that it certainly lacks
    size_names: tuple[str | None, ...] | None = None
    graph_name: str | None = None

    @property
    def data_type(self) -> str:
        return TYPE_NAMES.get(self.dtype, NO_TYPE)

    @property
    def can_batch(self) -> bool:
        return self.shape[:1] == (-1,)

    @property
    def is_sure_of_batch(self) -> bool:
        return not self.unsure_rank and 0 not in self.unsure_axes

    @property
    def is_sure(self) -> bool:
        return not (self.unsure_rank or self.unsure_axes)


class Interface(NamedTuple):
    label: str  # the file, as messages name it
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    overridable: dict[str, Port]  # inputs with a default in the file
    file: str | None = None  # this and `graph` are as in a Model
    graph: Any = None

    def side(self, side: str) -> dict[str, Port]:
        return self.inputs if side == "input" else self.outputs

    def ports(self) -> list[Port]:
        return [*self.inputs.values(), *self.outputs.values()]
