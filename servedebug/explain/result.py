"""What an error text means."""

from dataclasses import dataclass
from typing import Any

from servedebug.core.cause import Cause
from servedebug.core.shown import Shown


@dataclass(repr=False, init=False)
class Explanation(Shown):
    """The likely causes, most likely first. Where the text isn't recognised, they are the payload's faults alone."""

    renderer = "causes:explanation_text"

    causes: list[Cause]
    recognized: bool

    def __init__(self, causes: list[Cause] | None = None, recognized: bool = True) -> None:
        self.causes = causes or []
        self.recognized = recognized and bool(self.causes)

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, "recognized": self.recognized, "causes": [cause._asdict() for cause in self.causes]}
