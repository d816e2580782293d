"""What changed between two models, or two repositories."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from servedebug.core.model import Model, ModelList
from servedebug.core.shown import Shown


class Difference(NamedTuple):
    signature: str | None
    tensor: str | None
    breaking: bool
    message: str
    model: str | None = None  # where repositories or servers are compared


@dataclass(repr=False)
class Diff(Shown):
    renderer = "diff:diff_text"

    old: Model | ModelList
    new: Model | ModelList
    changes: list[Difference]

    @property
    def breaking(self) -> bool:
        return any(change.breaking for change in self.changes)

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, "breaking": self.breaking, "changes": [change._asdict() for change in self.changes]}
