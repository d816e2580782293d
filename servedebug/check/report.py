"""The result of a check."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from servedebug.core.errors import RequestError, ServedebugError
from servedebug.core.findings import Finding, has_errors
from servedebug.core.model import TensorSpec
from servedebug.core.request import Tensor
from servedebug.core.shown import Pictured


class InputRow(NamedTuple):
    """A line of the table of inputs."""

    spec: TensorSpec | None
    tensor: Tensor | None


class Promise(NamedTuple):
    """What `fix` does for a report's worst faults."""

    repaired: int | None  # how many of them; None if it has a repair that wasn't tried
    unsafe: bool
    arguments: tuple[str, ...] = ()  # those that `fix` needs to meet the same request and model
    lacks_credentials: bool = False  # they were given, and are left out of the arguments


@dataclass(repr=False)
class Report(Pictured):
    """Its public attributes are the keys of `to_dict()`."""

    renderer = "report:report_text"

    payload: str
    index: int
    outcome: str
    source: str | None
    server: str | None
    model: str | None
    version: str | None
    signature: str | None
    findings: list[Finding]
    error: ServedebugError | None = None
    rows: list[InputRow] = field(default_factory=list)
    title: str = "The server"
    location: str = ""  # the file that lines and columns refer to
    one_of_many: bool = False
    promise: Promise | None = None
    unseen: str | None = None  # what a live server's hidden graph may still refuse

    @property
    def worst_faults(self) -> list[Finding]:
        """The errors, or the warnings if there are none."""
        severity = "error" if has_errors(self.findings) else "warning"
        return [finding for finding in self.findings if finding.severity == severity]

    @property
    def ok(self) -> bool:
        return self.error is None and not has_errors(self.findings)

    def passes(self, strict: bool = False) -> bool:
        if not (self.ok and strict):
            return self.ok
        return not any(finding.severity == "warning" or finding.outcome == "uncertain" for finding in self.findings)

    def raise_for_errors(self, strict: bool = False) -> None:
        """Raise RequestError on any error; with `strict`, on warnings and uncertainty too."""
        if not self.passes(strict):
            raise RequestError(str(self))

    def to_dict(self) -> dict[str, Any]:
        names = ("payload", "index", "ok", "outcome", "source", "server", "model", "version", "signature")
        document = {"schema": 1} | {name: getattr(self, name) for name in names}
        document["findings"] = [finding.to_dict() for finding in self.findings]
        if self.unseen:
            document["unseen"] = self.unseen
        if self.error:
            document["error"] = {"code": self.error.code, "message": str(self.error)}
        return document
