"""What `test` found."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal

from servedebug.compare.result import OutputComparison
from servedebug.core.advice import public
from servedebug.core.errors import RequestError, ServedebugError
from servedebug.core.findings import Finding
from servedebug.core.result import Result
from servedebug.core.shown import Shown

Outcome = Literal["passed", "failed", "uncertain"]


@dataclass(repr=False)
class TestResult(Shown):
    """One model's smoke test, or one request against its saved answer. It is `ok` unless it failed."""

    __test__ = False  # pytest would otherwise collect it, for its name.
    renderer = "tests:test_text"

    model: str
    payload: str | None  # the request's file; None for a made-up request
    outcome: Outcome
    message: str
    help: str | None = None
    version: str | None = None
    signature: str | None = None
    outputs: list[OutputComparison] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    refusal: Result | None = None  # the server's error, with its causes
    error: ServedebugError | None = None  # why no answer came
    updated: Literal["created", "changed"] | None = None  # what --update did to the saved answer
    seconds: float = 0.0

    def __post_init__(self) -> None:
        self.message, self.help = public(self.message), self.help and public(self.help)

    @property
    def ok(self) -> bool:
        return self.outcome != "failed"

    @property
    def name(self) -> str:
        """The request's file, or else what tells this smoke test from the others."""
        parts = [self.model, self.signature, self.version and f"version {self.version}"]
        return self.payload or ", ".join(part for part in parts if part)

    def to_dict(self) -> dict[str, Any]:
        names = ("model", "version", "signature", "payload", "ok", "outcome", "message", "help", "updated")
        document = {"schema": 1} | {name: getattr(self, name) for name in names}
        document["ms"] = round(self.seconds * 1000, 1)
        document["outputs"] = [output.to_dict() for output in self.outputs]
        document["findings"] = [finding.to_dict() for finding in self.findings]
        if self.error is not None:
            document["error"] = {"code": self.error.code, "message": str(self.error)}
        if self.refusal is not None:
            refusal = self.refusal.to_dict()
            document |= {name: refusal[name] for name in ("error", "causes") if name in refusal}
        return document


class TestResults(Shown, list[TestResult]):
    """A list of the tests, which is true only if none of them failed."""

    __test__ = False
    renderer = "tests:tests_text"

    @property
    def ok(self) -> bool:
        return all(self)

    def passes(self, strict: bool = False) -> bool:
        """`strict` also fails on a test that is uncertain."""
        return all(test.outcome == "passed" for test in self) if strict else self.ok

    def raise_for_errors(self, strict: bool = False) -> None:
        if not self.passes(strict):
            raise RequestError(str(self))

    def to_junit(self) -> bytes:
        """The XML that CI services show as a table of tests."""
        xml: bytes = resolve_name("servedebug.render.tests:junit_xml")(self)
        return xml
