"""One payload on its way through the pipeline."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from servedebug.check.cells import in_its_cell
from servedebug.check.report import InputRow, Report
from servedebug.core.advice import public
from servedebug.core.errors import ServerError
from servedebug.core.findings import Finding, folded, outcome_of
from servedebug.core.payload import Payload
from servedebug.core.request import Request
from servedebug.core.wire import Wire
from servedebug.graphs.hidden import hidden_graph_line
from servedebug.target.target import Target


class Case(NamedTuple):
    """A judged request. A later step makes a new one."""

    payload: Payload
    target: Target
    findings: list[Finding]  # settled, and placed in the user's file
    wire: Wire | None = None  # None if the data couldn't be encoded
    request: Request | None = None
    encoded: bool = False  # we wrote the bytes; the user didn't
    earlier: Sequence[Finding] = ()  # those of the findings that came from reading the payload

    @property
    def is_step(self) -> bool:
        """Whether it is a step of a sequence, which must not run twice."""
        if self.target.model and self.target.model.sequence:
            return True
        return bool(self.request and self.request.parameters.get("sequence_id"))

    @property
    def path(self) -> str | None:
        """Where an HTTP request is posted: to the path that was given, or else to the right one."""
        target = self.target
        if self.wire is None or self.wire.rpc or (self.wire.to_grpc and not target.grpc):
            return None
        if self.wire.path or target.server is None:
            return self.wire.path
        if target.front and target.front.path:
            return target.front.path
        return target.server.requests.path(target.route, self.request)


def report_of(case: Case, ignored: Collection[str] = ()) -> Report:
    payload, target = case.payload, case.target
    signature = case.request.signature if case.request else None
    shown = [in_its_cell(finding, payload, case.request) for finding in case.findings if finding.code not in ignored]
    outcome = outcome_of(case.findings)  # the server's verdict, whatever is ignored
    unseen = None
    if target.model and signature and outcome != "rejected":
        unseen = hidden_graph_line(target.model, signature.inputs)
    return Report(
        payload=payload.label,
        index=payload.index,
        outcome=outcome,
        source=target.source,
        server=target.server.kind if target.server else None,
        model=target.route.model,
        version=(target.model and target.model.version) or target.route.version,
        signature=signature.name if signature else None,
        findings=folded(sorted(shown, key=lambda finding: (finding.line or 0, finding.column or 0))),
        error=target.error if isinstance(target.error, ServerError) else None,
        rows=_rows(case.request),
        title=target.title,
        location=_location(payload),
        one_of_many=payload.one_of_many,
        unseen=unseen and public(unseen),
    )


def _location(payload: Payload) -> str:
    if payload.located_in:
        return payload.located_in
    return f"body of {payload.label}" if payload.form == "saved" else payload.label


def _rows(request: Request | None) -> list[InputRow]:
    """Each input that the model needs or was sent, then whatever else the request has."""
    if request is None or request.partial or not request.tensors:
        return []
    signature = request.signature
    if signature and signature.body_schema is not None:  # its parameters are any JSON, and make no table
        return []
    by_spec = {tensor.spec.name: tensor for tensor in reversed(request.tensors) if tensor.spec}
    specs = signature.inputs if signature else ()
    rows = [InputRow(spec, by_spec.get(spec.name)) for spec in specs if spec.name in by_spec or not spec.optional]
    return rows + [InputRow(None, tensor) for tensor in request.tensors if tensor.spec is None]
