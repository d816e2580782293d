"""One named array of a response."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from servedebug.core.advice import public
from servedebug.core.binary import fewest_digits
from servedebug.core.values import Array


class Ranked(NamedTuple):
    position: int
    label: str | None
    score: float


class Kept(NamedTuple):
    """A column that stands beside the answers in a table: one of the request's own, or the request's name."""

    name: str
    items: Array  # of Python objects, one a row
    source_type: Any = None  # its pyarrow or pandas type; None for the cells of a text table


@dataclass
class Output:
    """bfloat16 data is held as float32, and `bytes` data as an object array of str or bytes."""

    name: str
    dtype: str
    data: Array
    top: list[list[Ranked]] | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)
    labels: list[list[str]] | None = field(default=None, repr=False)  # the server's own, for each row
    has_own_dtype: bool = field(default=True, repr=False)  # False if the answer names none, so that we chose it
    has_own_shape: bool = field(default=True, repr=False)  # False if we stacked it, as with a stream's events

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def non_finite(self) -> int:
        import numpy as np

        return int(np.count_nonzero(~np.isfinite(self.data))) if self.data.dtype.kind in "fc" else 0

    def note(self, text: str) -> None:
        self.notes.append(public(text))

    def __repr__(self) -> str:
        return f"<Output {self.name}: {self.dtype} {list(self.shape)}>"

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = {"name": self.name, "dtype": self.dtype, "shape": list(self.shape)}
        document |= {"data": fewest_digits(self.data).tolist(), "non_finite": self.non_finite}
        if self.top is not None:
            document["top"] = [[dict(zip(("index", "label", "score"), entry)) for entry in row] for row in self.top]
        return document | {"notes": self.notes}
