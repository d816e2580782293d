"""What `trace` saw of an ensemble."""

from dataclasses import dataclass, field
from typing import Any

from servedebug.core.errors import RequestError
from servedebug.core.extent import Extent
from servedebug.core.findings import Finding
from servedebug.core.output import Output
from servedebug.core.result import ANSWER_MISMATCH
from servedebug.core.shown import Shown


def is_fault(finding: Finding) -> bool:
    """A client may live with an answer that breaks its config, but the next step can't."""
    return finding.severity == "error" or finding.code == ANSWER_MISMATCH


def extent(tensor: Output) -> tuple[Any, Any] | None:
    """The least and the greatest of its finite numbers."""
    data = tensor.data
    if data.dtype.kind not in "fiub":
        return None
    low, high, not_finite = Extent.of(data)
    return (low, high) if not_finite < data.size else None


def _outline(tensor: Output) -> dict[str, Any]:
    low, high = extent(tensor) or (None, None)
    document = {"name": tensor.name, "dtype": tensor.dtype, "shape": list(tensor.shape)}
    return document | {"min": low, "max": high, "non_finite": tensor.non_finite}


@dataclass
class TracedStep:
    """One call of one model. Its tensors have its own names for them."""

    model: str
    version: str | None
    within: tuple[str, ...]  # the inner ensembles that it is a step of, the outermost first
    is_ensemble: bool = False
    inputs: list[Output] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    ms: float | None = None
    error: str | None = None  # in the server's words
    findings: list[Finding] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.error is None and not any(map(is_fault, self.findings))

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "version": self.version,
            "within": list(self.within),
            "ok": self.ok,
            "ms": None if self.ms is None else round(self.ms, 2),
            "error": self.error,
            "findings": [finding.to_dict() for finding in self.findings],
            "inputs": [_outline(tensor) for tensor in self.inputs],
            "outputs": [_outline(tensor) for tensor in self.outputs],
        }


@dataclass(repr=False)
class Trace(Shown):
    """`steps` are those that were called, in order. `culprit` is the model to change, if one is at fault."""

    renderer = "trace:trace_text"

    model: str
    payload: str
    source: str | None
    culprit: str | None = None
    request_at_fault: bool = False
    steps: list[TracedStep] = field(default_factory=list)
    refused: TracedStep | None = None  # the step that wouldn't take its inputs, and so wasn't called
    uncalled: list[TracedStep] = field(default_factory=list)  # that one, and those that were left after a failure
    outputs: list[Output] = field(default_factory=list)  # the ensemble's answer, as the steps gave it
    findings: list[Finding] = field(default_factory=list)  # about the request, and the ensemble as a whole
    notes: list[str] = field(default_factory=list)
    finished: bool = False  # every step that the request needs has answered
    location: str = field(default="", compare=False)  # the file that the request's findings point into

    @property
    def not_reached(self) -> list[str]:
        return [step.model for step in self.uncalled]

    @property
    def all_findings(self) -> list[Finding]:
        return [*(finding for step in self.steps for finding in step.findings), *self.findings]

    @property
    def ok(self) -> bool:
        return self.finished and not any(map(is_fault, self.all_findings))

    def step(self, model: str) -> TracedStep:
        """The first call of that model. Raises KeyError if there was none."""
        return {step.model: step for step in reversed(self.steps)}[model]

    def raise_for_errors(self) -> None:
        if not self.ok:
            raise RequestError(str(self))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "ok": self.ok,
            "model": self.model,
            "payload": self.payload,
            "source": self.source,
            "culprit": self.culprit,
            "request_at_fault": self.request_at_fault,
            "findings": [finding.to_dict() for finding in self.findings],
            "steps": [step.to_dict() for step in self.steps],
            "not_reached": self.not_reached,
            "outputs": [_outline(tensor) for tensor in self.outputs],
            "notes": self.notes,
        }
