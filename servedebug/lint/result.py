"""Whether a model loads, and if not, why."""

from dataclasses import dataclass, field
from typing import Any

from servedebug.core.findings import Finding, has_errors
from servedebug.core.shown import Shown


@dataclass(repr=False)
class LintReport(Shown):
    """One model's faults, or the repository's own where `model` is None."""

    renderer = "lint:report_text"

    path: str
    model: str | None
    server: str
    outcome: str  # fails, loads or uncertain: what the server will do, whatever is ignored
    findings: list[Finding]
    title: str = field(default="", compare=False)  # the server's name, for people

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)

    def passes(self, strict: bool = False) -> bool:
        """`strict` also fails on a warning, and on what leaves the outcome uncertain."""
        if not strict:
            return self.ok
        return all(finding.severity == "note" and finding.outcome == "accepted" for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "path": self.path,
            "model": self.model,
            "server": self.server,
            "ok": self.ok,
            "outcome": self.outcome,
            "findings": [finding.to_dict() | {"file": finding.file} for finding in self.findings],
        }
