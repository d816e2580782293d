"""One fault of a request or a model, and what the server does about it."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple, TypedDict

from servedebug.core.advice import public
from servedebug.core.catalogue import CODES, Stage
from servedebug.core.limits import MOST_OF_A_KIND
from servedebug.core.repairs import Path, Repair
from servedebug.core.text import shorten

_LONGEST_MESSAGE = 400
# A client that builds all its inputs in one way makes these mistakes in each of them.
_MADE_IN_EVERY_INPUT = (
    "wrong-shape",
    "wrong-dtype",
    "wrong-value-type",
    "wrong-envelope",
    "wrong-count",
    "invalid-shape",
    "invalid-dtype",
    "unsupported-dtype",
    "inputs-disagree",
    "ragged-rows",
    "ignored-key",
    "double-encoded",
)
_PUBLIC_FIELDS = "code cause severity tensor pointer line column count expected actual message help fix"


class Effect(Enum):
    """A severity, and the outcome that it implies."""

    REFUSED = ("error", "rejected")
    BREAKS = ("error", "uncertain")
    RUNS_WRONG = ("error", "accepted")
    RISKY = ("warning", "uncertain")
    ALTERED = ("warning", "accepted")
    UNKNOWN = ("note", "uncertain")
    NOTE = ("note", "accepted")


class Place(NamedTuple):
    """Where something stands in a text. Lines and columns count characters from 1."""

    line: int
    column: int
    excerpt: tuple[str, int]  # the text around it, and the caret's place in that


class Cell(NamedTuple):
    """A place in a table. Rows of data count from 0."""

    row: int
    column: str | None


class AboutTensor(TypedDict):
    """The tensor that several findings are about, and its place in the body."""

    tensor: str | None
    path: Path | None


class Details(TypedDict, total=False):
    """The optional fields of a Finding, for the functions that pass them on."""

    cause: str | None
    tensor: str | None
    path: Path | None
    expected: str | None
    actual: str | None
    count: int
    repair: Repair | None
    at_key: bool
    offset: int | None
    element: int | None
    met_at: Stage | None
    hangs_on_sight: bool
    hedge: str
    also: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    """Its public attributes are the keys of `to_dict()`."""

    code: str
    effect: Effect = field(repr=False)
    message: str
    help: str
    _: KW_ONLY
    cause: str | None = None  # our guess at why, for the reader; no verdict may hang on it
    tensor: str | None = None
    also: tuple[str, ...] = ()  # the other tensors that have the same fault
    path: Path | None = field(default=None, repr=False)
    expected: str | None = None
    actual: str | None = None
    count: int = 1
    repair: Repair | None = field(default=None, repr=False)
    file: str | None = field(default=None, repr=False)  # for a fault in a model's own files
    line: int | None = None
    column: int | None = None
    at_key: bool = field(default=False, repr=False)  # `path` means the key, and not its value
    offset: int | None = field(default=None, repr=False)  # in bytes, where no path leads to the fault
    excerpt: tuple[str, int] | None = field(default=None, repr=False)
    width: int | None = field(default=None, repr=False)  # of the fault in the excerpt, where that is no JSON value
    details: tuple[str, ...] = field(default=(), repr=False)  # lines to show as they are, such as a traceback
    element: int | None = field(default=None, repr=False)  # the place of the value at fault, in its flat tensor
    cell: Cell | None = None  # where that value stands, if it came from a table
    met_at: Stage | None = field(default=None, repr=False)  # where that isn't the code's usual stage
    hangs_on_sight: bool = field(default=False, repr=False)  # certain only if the server itself was asked
    # Why the effect is in doubt. `settle` ends the help with it, unless it has removed the doubt.
    hedge: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if self.code not in CODES or not self.help:
            raise ValueError(f"finding {self.code!r} needs a catalogued code and help")
        object.__setattr__(self, "message", shorten(public(self.message), _LONGEST_MESSAGE))
        object.__setattr__(self, "help", public(self.help))

    @property
    def severity(self) -> str:
        return self.effect.value[0]

    @property
    def outcome(self) -> str:
        return self.effect.value[1]

    @property
    def tensors(self) -> tuple[str, ...]:
        return self.also if self.tensor is None else (self.tensor, *self.also)

    @property
    def stage(self) -> Stage:
        """Where the server would meet the fault."""
        return self.met_at or CODES[self.code].stage

    @property
    def pointer(self) -> str | None:
        """The path as a JSON Pointer, in which "every row" becomes the first."""
        if self.path is None:
            return None
        parts = ("0" if part is None else str(part) for part in self.path)
        return "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in parts)

    @property
    def fix(self) -> str | None:
        if self.repair is None:
            return None
        return "safe" if self.repair.safe else "unsafe"

    def to_dict(self) -> dict[str, Any]:
        document = {name: getattr(self, name) for name in _PUBLIC_FIELDS.split()}
        if self.also:
            document["also"] = list(self.also)
        if self.cell is not None:
            document["cell"] = self.cell._asdict()
        if self.file is not None:
            document["file"] = self.file
        if self.details:
            document["details"] = list(self.details)
        return document


def counted(repeats: Sequence[Finding]) -> Finding:
    """One finding for a fault that repeats: the first, with the count of them all."""
    return replace(repeats[0], count=sum(finding.count for finding in repeats))


def folded(findings: list[Finding]) -> list[Finding]:
    """One mistake that was made in several inputs becomes one finding, which names the others in `also`."""
    if len(findings) < 2:
        return findings
    groups: dict[object, list[Finding]] = {}
    for place, finding in enumerate(findings):
        groups.setdefault(_mistake_of(finding) or place, []).append(finding)

    kept = []
    for alike in groups.values():
        names = dict.fromkeys(name for finding in alike for name in finding.tensors)
        if len(alike) > 1 and len(names) >= len(alike):
            kept.append(replace(counted(alike), also=tuple(names)[1:]))
        else:
            kept += alike
    return kept


def _mistake_of(finding: Finding) -> object:
    """What two findings share if one change to the client mends both. None for a fault that is an input's own."""
    if finding.code == "unknown-input" and finding.cause in ("letter-case", "graph-name"):
        return finding.code, finding.effect, finding.cause, finding.fix  # the help differs only in the name
    if finding.code not in _MADE_IN_EVERY_INPUT or finding.tensor is None or finding.also:
        return None
    kind = finding.cause or (finding.expected, finding.actual)
    return finding.code, finding.effect, kind, finding.help, finding.fix


def thinned(findings: list[Finding], model_inputs: int = 0) -> list[Finding]:
    """A flood of one kind of finding is cut short, and its last one counts the rest. None of them is repaired.

    One finding for each input of a wide model is no flood.
    """
    most = max(MOST_OF_A_KIND, model_inputs)
    if len(findings) <= most:
        return findings
    kinds: dict[tuple[str, Effect], list[Finding]] = {}
    for finding in findings:
        kinds.setdefault((finding.code, finding.effect), []).append(finding)

    kept = []
    for alike in kinds.values():
        if len(alike) <= most:
            kept += alike
            continue
        shown = [*alike[: most - 1], counted(alike[most - 1 :])]
        kept += [replace(finding, repair=None) for finding in shown]
    return kept


def faults_in(findings: Iterable[Finding]) -> list[Finding]:
    """The errors and warnings."""
    return [finding for finding in findings if finding.severity != "note"]


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def outcome_of(findings: Iterable[Finding]) -> str:
    """The worst outcome among findings whose effects are settled."""
    outcomes = {finding.outcome for finding in findings}
    if "rejected" in outcomes:
        return "rejected"
    return "uncertain" if "uncertain" in outcomes else "accepted"
