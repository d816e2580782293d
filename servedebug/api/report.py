"""The result of a check."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from servedebug.api.examining import Case
from servedebug.core.errors import RequestError, ServedebugError, ServerError
from servedebug.core.findings import Finding, has_errors, outcome_of
from servedebug.core.model import TensorSpec
from servedebug.core.request import Tensor


class Row(NamedTuple):
    """A line of the table of inputs."""

    spec: TensorSpec | None
    tensor: Tensor | None


@dataclass(repr=False)
class Report:
    """Its public attributes are the keys of `to_dict()`."""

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
    rows: list[Row] = field(default_factory=list)
    title: str = "The server"
    location: str = ""  # the file that lines and columns refer to
    one_of_many: bool = False

    @property
    def ok(self) -> bool:
        return self.error is None and not has_errors(self.findings)

    def passes(self, strict: bool = False) -> bool:
        return self.ok and not (
            strict and any(f.severity == "warning" or f.outcome == "uncertain" for f in self.findings)
        )

    def raise_for_errors(self, strict: bool = False) -> None:
        """Raise RequestError on any error; with `strict`, on warnings and uncertainty too."""
        if not self.passes(strict):
            raise RequestError(str(self))

    def to_dict(self) -> dict[str, Any]:
        names = ("payload", "index", "ok", "outcome", "source", "server", "model", "version", "signature")
        document = {"schema": 1} | {name: getattr(self, name) for name in names}
        document["findings"] = [finding.to_dict() for finding in self.findings]
        return document | ({"error": {"code": self.error.code, "message": str(self.error)}} if self.error else {})

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        from servedebug.render.report import report_text
        from servedebug.render.safety import plain_text

        return plain_text(report_text(self))


def report_of(case: Case, ignored: Collection[str] = ()) -> Report:
    target, request, payload = case.target, case.request, case.payload
    signature = request.signature if request else None
    rows = []
    if request and request.tensors and not request.partial and not (signature and signature.body_schema is not None):
        by_spec = {tensor.spec.name: tensor for tensor in reversed(request.tensors) if tensor.spec}
        rows = [
            Row(spec, by_spec.get(spec.name))
            for spec in (signature.inputs if signature else ())
            if spec.name in by_spec or not spec.optional
        ]
        rows += [Row(None, tensor) for tensor in request.tensors if tensor.spec is None]
    return Report(
        payload.label,
        payload.index,
        outcome_of(case.findings),  # the server's verdict, whatever is ignored
        target.source,
        target.server.kind if target.server else None,
        target.route.model,
        target.model.version if target.model and target.model.version else target.route.version,
        signature.name if signature else None,
        sorted((f for f in case.findings if f.code not in ignored), key=lambda f: (f.line or 0, f.column or 0)),
        target.error if isinstance(target.error, ServerError) else None,
        rows,
        target.front or (target.server.title if target.server else "The server"),
        payload.located_in or (f"body of {payload.label}" if payload.form == "saved" else payload.label),
        payload.form in ("jsonl", "perf-analyzer"),
    )
