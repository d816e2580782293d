"""Counts over many requests, in bounded memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING

from servedebug.core.findings import faults_in
from servedebug.core.text import plural
from servedebug.render.layout import table
from servedebug.render.safety import paint

if TYPE_CHECKING:
    from servedebug.check.report import Report

_MOST_KINDS = 1000
_FATES = {"stream": "went on a stream", "stream error": "of those got an error"}


def statuses_text(statuses: Counter[str]) -> str:
    return ", ".join(f"{count:,} {_FATES.get(status, f'got {status}')}" for status, count in sorted(statuses.items()))


class Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()  # the server's own answers, where the requests were sent
        self.codes: Counter[tuple[str, str]] = Counter()
        self.first_seen: dict[tuple[str, str], int] = {}
        self._kinds: dict[Hashable, list[int]] = {}

    def add(self, report: Report, extra: Hashable = None) -> tuple[int, int]:
        """How often these very faults have now been seen, and in which request first."""
        self.outcomes[report.outcome] += 1
        faults = faults_in(report.findings)
        for key in {(finding.code, finding.severity) for finding in faults}:
            self.codes[key] += 1
            self.first_seen.setdefault(key, report.index)
        kind = (report.model, extra, frozenset((f.code, f.cause, f.tensor) for f in faults))
        if kind not in self._kinds and len(self._kinds) >= _MOST_KINDS:
            del self._kinds[next(iter(self._kinds))]
        seen = self._kinds.setdefault(kind, [0, report.index])
        seen[0] += 1
        return seen[0], seen[1]

    def text(self) -> str:
        rows = [
            (paint(severity, code), severity, f"{count:,}", f"#{self.first_seen[code, severity]}")
            for (code, severity), count in sorted(self.codes.items(), key=lambda item: (-item[1], item[0]))
        ]
        if not rows:
            return self._head()
        return f"{self._head()}\n\n{table(rows, ('code', 'severity', 'requests', 'first'))}"

    def _head(self) -> str:
        """Where the server has answered, its statuses stand in place of our verdicts."""
        total = self.outcomes.total() - self.statuses["stream error"]
        checked = f"{plural(total, 'request')} checked"
        if self.statuses:
            return f"{checked}: {statuses_text(self.statuses)}"
        outcomes = [name for name in ("accepted", "uncertain", "rejected") if self.outcomes[name]]
        if not outcomes:
            return checked
        return f"{checked}: " + ", ".join(f"{self.outcomes[name]:,} {name}" for name in outcomes)
