"""One fault of a request, and what the server does about it."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from servedebug.core.catalogue import CODES
from servedebug.core.limits import MOST_OF_A_KIND
from servedebug.core.repairs import Path, Repair
from servedebug.core.text import shorten


class Effect(Enum):
    """A severity, and the outcome that it implies."""

    REFUSED = ("error", "rejected")
    BREAKS = ("error", "uncertain")
    RUNS_WRONG = ("error", "accepted")
    RISKY = ("warning", "uncertain")
    ALTERED = ("warning", "accepted")
    UNKNOWN = ("note", "uncertain")
    NOTE = ("note", "accepted")


@dataclass
class Finding:
    """Its public attributes are the keys of `to_dict()`."""

    code: str
    effect: Effect = field(repr=False)
    message: str
    help: str
    cause: str | None = None
    tensor: str | None = None
    path: Path | None = field(default=None, repr=False)
    expected: str | None = None
    actual: str | None = None
    count: int = 1
    repair: Repair | None = field(default=None, repr=False)
    line: int | None = None
    column: int | None = None
    at_key: bool = field(default=False, repr=False)
    offset: int | None = field(default=None, repr=False)
    excerpt: tuple[str, int] | None = field(default=None, repr=False)  # source text, and the caret's place in it

    def __post_init__(self) -> None:
        if self.code not in CODES or not self.help:
            raise ValueError(f"finding {self.code!r} needs a catalogued code and help")
        self.message = shorten(self.message, 400)

    @property
    def severity(self) -> str:
        return self.effect.value[0]

    @property
    def outcome(self) -> str:
        return self.effect.value[1]

    @property
    def pointer(self) -> str | None:
        if self.path is None:
            return None
        parts = ("0" if part is None else str(part) for part in self.path)
        return "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in parts)

    @property
    def fix(self) -> str | None:
        return None if self.repair is None else "safe" if self.repair.safe else "unsafe"

    def softened(self) -> "Finding":
        """The same finding where we can't be sure that the rule applies."""
        return replace(self, effect=Effect.BREAKS) if self.effect is Effect.REFUSED else self

    def to_dict(self) -> dict[str, Any]:
        names = "code cause severity tensor pointer line column count expected actual message help fix"
        return {name: getattr(self, name) for name in names.split()}


def thinned(findings: list[Finding]) -> list[Finding]:
    """A flood of one kind of finding is cut short, and its last one counts the rest. None of them is repaired."""
    if len(findings) <= MOST_OF_A_KIND:
        return findings
    kinds: dict[tuple[str, str | None, Effect], list[Finding]] = {}
    for finding in findings:
        kinds.setdefault((finding.code, finding.cause, finding.effect), []).append(finding)
    for flood in (kind for kind in kinds.values() if len(kind) > MOST_OF_A_KIND):
        flood[MOST_OF_A_KIND - 1].count += sum(finding.count for finding in flood[MOST_OF_A_KIND:])
        del flood[MOST_OF_A_KIND:]
        for finding in flood:
            finding.repair = None
    return [finding for kind in kinds.values() for finding in kind]


def faults_in(findings: list[Finding]) -> list[Finding]:
    """The errors and warnings."""
    return [finding for finding in findings if finding.severity != "note"]


def has_errors(findings: list[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def outcome_of(findings: list[Finding]) -> str:
    outcomes = {finding.outcome for finding in findings}
    return next((outcome for outcome in ("rejected", "uncertain") if outcome in outcomes), "accepted")
