"""What `compare` found for one payload."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from servedebug.core.advice import public
from servedebug.core.errors import RequestError
from servedebug.core.findings import Finding, has_errors
from servedebug.core.shapes import Shape
from servedebug.core.shown import Pictured
from servedebug.core.values import Array


class OutputCause(NamedTuple):
    """Why an output differs."""

    kind: str
    message: str
    help: str
    code: str | None = None


@dataclass(frozen=True, kw_only=True)
class OutputComparison:
    """One output on both sides. A figure that doesn't apply to it is None."""

    name: str  # in A, unless only B has it
    ok: bool
    cause: str | None = None
    max_abs: float | None = None
    max_rel: float | None = None
    mismatched: int | None = None
    total: int | None = None
    worst_index: Shape | None = None
    worst_rel_index: Shape | None = None
    min_cosine: float | None = None
    mean_cosine: float | None = None
    top_agrees: bool | None = None
    top_changed: int | None = None  # how many rows have another top class
    top_changed_rows: tuple[int, ...] | None = None  # the first 100 of them
    overlap: dict[int, float] | None = None  # each class's intersection over union, for a mask
    rtol: float | None = None
    atol: float | None = None
    paired_with: str | None = None  # its name in B
    message: str
    help: str | None = None
    code: str | None = None  # the NumPy that makes B into A
    details: tuple[str, ...] = field(default=(), repr=False)  # the figures, in words
    arrays: tuple[Array, Array] | None = field(default=None, repr=False, compare=False)  # A's values and B's

    def __post_init__(self) -> None:
        object.__setattr__(self, "help", self.help and public(self.help))

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        document = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        for name in ("worst_index", "worst_rel_index", "top_changed_rows"):
            if document[name] is not None:
                document[name] = list(document[name])
        if self.overlap is not None:
            document["overlap"] = {str(each): share for each, share in self.overlap.items()}
        return document


@dataclass(frozen=True)
class Search:
    """What --find-cause came to."""

    requests: int  # sent in all, to both sides
    message: str
    help: str | None = None
    changes: tuple[str, ...] | None = None
    code: str | None = None
    closest: tuple[str, ...] | None = None  # the changes that explain most, where none gives A's answer
    explained: float | None = None  # the share of the difference that those remove

    def __post_init__(self) -> None:
        object.__setattr__(self, "help", self.help and public(self.help))

    def to_dict(self) -> dict[str, Any]:
        document = {name: getattr(self, name) for name in ("requests", "message", "help", "code", "explained")}
        return document | {"closest": self.closest and list(self.closest)}


@dataclass(repr=False)
class Comparison(Pictured):
    """`ok` is whether every output agrees, and each answer keeps to its signature. With one side, `b` is None."""

    renderer = "comparison:comparison_text"

    a: str
    b: str | None
    payload: str | None
    outputs: list[OutputComparison]
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # about the payload and the answers
    search: Search | None = None
    help: str | None = None  # what follows from an agreement
    of_inputs: bool = False  # whether a side is a request, and not an answer
    step: str | None = None  # of two saved traces, the first step at which they part

    @property
    def ok(self) -> bool:
        return bool(self.outputs) and all(self.outputs) and not has_errors(self.findings)

    @property
    def reproduced_by(self) -> list[str] | None:
        """The changes to the payload that make B give A's answer."""
        if self.search is None or self.search.changes is None:
            return None
        return list(self.search.changes)

    def raise_for_errors(self) -> None:
        if not self.ok:
            raise RequestError(str(self))

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = {"schema": 1, "ok": self.ok, "payload": self.payload, "a": self.a, "b": self.b}
        document["outputs"] = [output.to_dict() for output in self.outputs]
        if search := self.search:
            document["reproduced_by"] = self.reproduced_by
            document["search"] = search.to_dict()
        if self.step is not None:
            document["step"] = self.step
        document["help"] = self.help
        return document | {"notes": self.notes, "findings": [finding.to_dict() for finding in self.findings]}
