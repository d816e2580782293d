"""Whether a model loads, and if not, why."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from servedebug.core.findings import Finding, has_errors
from servedebug.core.shown import Shown
from servedebug.lint.folders import is_excused


@dataclass(repr=False)
class LintReport(Shown):
    """One model's faults. Where `model` is None, those of a repository, a server's config file or a command."""

    renderer = "lint:report_text"

    path: str
    model: str | None
    server: str
    outcome: str  # fails, loads or uncertain: what the server will do, whatever is ignored
    findings: list[Finding]
    title: str = field(default="", compare=False)  # the server's name, for people
    what: str = field(default="", compare=False)  # such as "batching file", where it is no model
    echoes: Mapping[Finding, str] = field(default_factory=dict, compare=False)  # see Verdict

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)

    def passes(self, strict: bool = False) -> bool:
        """`strict` also fails on a warning, and on what leaves the outcome uncertain."""
        if not strict:
            return self.ok
        counted = (finding for finding in self.findings if not is_excused(finding))
        return all(finding.severity == "note" and finding.outcome == "accepted" for finding in counted)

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


class LintReports(list[LintReport]):
    """A list that is true only when every report is ok, so that `assert servedebug.lint(path)` can fail."""

    @property
    def ok(self) -> bool:
        return all(report.ok for report in self)

    def __bool__(self) -> bool:
        return self.ok
