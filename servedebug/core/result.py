"""A decoded response."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from servedebug.core.cause import Cause
from servedebug.core.errors import RequestError
from servedebug.core.findings import Finding
from servedebug.core.output import Output
from servedebug.core.shown import Shown
from servedebug.core.values import Array


@dataclass(repr=False)
class Result(Shown):
    """`result["name"]` is an output's array, and raises RequestError if the request failed."""

    renderer = "results:result_text"

    outputs: list[Output] = field(default_factory=list)
    error: str | None = None  # also inside a 200, and after some outputs of a stream
    causes: list[Cause] = field(default_factory=list)
    status: int | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    applied: list[dict[str, Any]] = field(default_factory=list)  # the repairs that `send` made first

    @property
    def ok(self) -> bool:
        return self.error is None

    def raise_for_errors(self) -> None:
        if not self.ok:
            raise RequestError(str(self))

    def __getitem__(self, name: str) -> Array:
        self.raise_for_errors()
        return {output.name: output.data for output in self.outputs}[name]

    def __iter__(self) -> Iterator[str]:
        return (output.name for output in self.outputs)

    def to_dict(self) -> dict[str, Any]:
        document = {
            "schema": 1,
            "ok": self.ok,
            "outputs": [output.to_dict() for output in self.outputs],
            "notes": self.notes,
            "status": self.status,
            "findings": [finding.to_dict() for finding in self.findings],
            "applied": self.applied,
        }
        if self.error is not None:
            code = self.causes[0].code if self.causes else "request-failed"
            document["error"] = {"code": code, "message": self.error}
            document["recognized"] = bool(self.causes)
            document["causes"] = [cause._asdict() for cause in self.causes]
        return document
