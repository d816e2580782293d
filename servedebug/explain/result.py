"""What an error text means."""

from dataclasses import dataclass, field
from typing import Any

from servedebug.core.cause import Cause
from servedebug.core.shown import Shown


@dataclass(repr=False)
class Explanation(Shown):
    """The likely causes, most likely first. Where the text isn't recognised, they are the payload's faults alone."""

    renderer = "causes:explanation_text"

    causes: list[Cause] = field(default_factory=list)
    recognized: bool = False
    unexplained: list[Cause] = field(default_factory=list)  # what can be said of each error that we don't know
    left_out: int = 0  # the errors of a log that came after the most kinds that are kept

    def to_dict(self) -> dict[str, Any]:
        document = {"schema": 1, "recognized": self.recognized, "causes": [cause._asdict() for cause in self.causes]}
        if self.unexplained:
            document["unexplained"] = [clue._asdict() for clue in self.unexplained]
        if self.left_out:
            document["left_out"] = self.left_out
        return document
