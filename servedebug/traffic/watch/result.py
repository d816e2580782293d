"""What `watch` saw."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from servedebug.core.errors import RequestError
from servedebug.traffic.exchanges import Line

if TYPE_CHECKING:  # the client starts only after this file is imported
    from servedebug.core.cause import Cause
    from servedebug.core.findings import Finding

MOST_KEPT = 10_000


def caller_document(caller: Line | None) -> dict[str, Any] | None:
    return {"file": caller.file, "line": caller.line} if caller else None


@dataclass(repr=False)
class WatchedCall:
    """One inference call. `to_dict()` is its line of --report."""

    index: int
    ok: bool
    outcome: str
    status: int | None
    model: str | None
    findings: list[Finding]
    causes: list[Cause]
    server_error: str | None
    saved: str | None
    caller: Line | None  # it has `file` and `line`
    summary: str
    _document: dict[str, Any]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.summary

    def complete(self, answer: WatchedCall) -> None:
        """Take in the verdict on this request's answer, which came later on a stream."""
        findings, ok = self.findings + answer.findings, self.ok and answer.ok
        request_fields = {key: self._document[key] for key in ("unchecked", "saved")}
        vars(self).update(vars(answer), findings=findings, ok=ok, saved=self.saved)
        self._document = answer._document | request_fields

    def to_dict(self) -> dict[str, Any]:
        findings = [finding.to_dict() for finding in self.findings]
        return self._document | {"ok": self.ok, "findings": findings, "caller": caller_document(self.caller)}


@dataclass
class Observations:
    """What the diagnosing thread has found so far."""

    keeps_calls: bool  # only a Python caller can look at them
    is_of_a_command: bool = False
    calls: list[WatchedCall] = field(default_factory=list)  # the first MOST_KEPT
    count: int = 0
    has_error: bool = False
    has_warning: bool = False
    exception: dict[str, Any] | None = None
    texts: list[str] = field(default_factory=list)  # as they were printed


class Calls:
    """The inference calls in order, as a list of `WatchedCall`. It is true only if there were some and none failed."""

    exit_code: int | None = None  # as `servedebug watch` would give it, once a command has ended

    def __init__(self, outcome: Observations, wait: Callable[[], None], strict: bool) -> None:
        self._outcome, self._wait, self._strict = outcome, wait, strict

    def _settled(self) -> Observations:
        self._wait()
        return self._outcome

    def __len__(self) -> int:
        return len(self._settled().calls)

    def __getitem__(self, index: Any) -> Any:
        return self._settled().calls[index]

    def __iter__(self) -> Iterator[WatchedCall]:
        return iter(list(self._settled().calls))

    @property
    def exception(self) -> dict[str, Any] | None:
        """The exception that ended the client or the block, as its line of --report."""
        return self._settled().exception

    @property
    def has_faults(self) -> bool:
        outcome = self._settled()
        return outcome.has_error or (self._strict and outcome.has_warning)

    @property
    def ok(self) -> bool:
        outcome = self._settled()
        return outcome.count > 0 and not (self.has_faults or outcome.exception or self.exit_code)

    def __bool__(self) -> bool:
        return self.ok

    def raise_for_errors(self) -> None:
        """Raise RequestError with the diagnosis, unless all is ok."""
        if not self.ok:
            raise RequestError(str(self))

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, "ok": self.ok, "calls": [call.to_dict() for call in self], "exception": self.exception}

    def __str__(self) -> str:
        return "\n".join(self._settled().texts).strip() or "no inference call so far"

    __repr__ = __str__
