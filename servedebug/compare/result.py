"""What `compare` found for one payload."""

from dataclasses import asdict, dataclass, field
from typing import Any

from servedebug.core.errors import RequestError
from servedebug.core.findings import Finding
from servedebug.core.shapes import Shape
from servedebug.core.shown import Shown


@dataclass(frozen=True, kw_only=True)
class OutputComparison:
    """One output on both sides. The figures are None where its values can't be set side by side."""

    name: str  # in A, unless only B has it
    ok: bool
    cause: str | None = None
    max_abs: float | None = None
    max_rel: float | None = None
    mismatched: int | None = None
    total: int | None = None
    worst_index: Shape | None = None
    worst_rel_index: Shape | None = None
    top_agrees: bool | None = None
    rtol: float | None = None
    atol: float | None = None
    paired_with: str | None = None  # its name in B
    message: str
    help: str | None = None
    details: tuple[str, ...] = field(default=(), repr=False)  # the figures, in words

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        document = asdict(self)
        del document["details"]
        for name in ("worst_index", "worst_rel_index"):
            if document[name] is not None:
                document[name] = list(document[name])
        return document


@dataclass(frozen=True)
class Search:
    """What --find-cause came to."""

    requests: int  # sent in all, to both sides
    message: str
    help: str | None = None
    changes: tuple[str, ...] | None = None
    code: str | None = None


@dataclass(repr=False)
class Comparison(Shown):
    """`ok` is whether every output agrees. With one side, `b` is None."""

    renderer = "comparison:comparison_text"

    a: str
    b: str | None
    payload: str | None
    outputs: list[OutputComparison]
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # about the payload
    search: Search | None = None

    @property
    def ok(self) -> bool:
        return all(output.ok for output in self.outputs)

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
            document["search"] = {name: getattr(search, name) for name in ("requests", "message", "help", "code")}
        return document | {"notes": self.notes, "findings": [finding.to_dict() for finding in self.findings]}
