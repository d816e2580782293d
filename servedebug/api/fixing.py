"""`fix`: the repaired request."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from servedebug.api.checking import Checker, one_request
from servedebug.api.examining import Case
from servedebug.api.judging import judge
from servedebug.api.options import Options, Spec, Target
from servedebug.api.report import Report, report_of
from servedebug.api.resolved import Resolved
from servedebug.api.session import Session
from servedebug.core.errors import ServerError
from servedebug.core.findings import Finding
from servedebug.core.request import Request
from servedebug.core.wire import JSON_HEADERS, Wire, merged
from servedebug.readers.payload import Payload
from servedebug.readers.saved_request import body_fields
from servedebug.repair.engine import Checked, mend
from servedebug.servers import server_for

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass
class Prepared:
    """A request ready to send: `requests.post(p.url, data=p.body, headers=p.headers)`."""

    body: bytes
    url: str | None
    headers: dict[str, str]
    applied: list[dict[str, Any]]
    report: Report = field(repr=False)
    case: Case = field(repr=False)
    changed_outside: list[str] = field(default_factory=list, repr=False)

    @property
    def ok(self) -> bool:
        return self.report.ok

    @property
    def findings(self) -> list[Finding]:
        """What remains."""
        return self.report.findings

    def to_dict(self) -> dict[str, Any]:
        document = {
            "schema": 1,
            "ok": self.ok,
            **body_fields(self.case.wire or Wire(b"")),
            "url": self.url,
            "headers": self.headers,
        }
        return document | {"applied": self.applied, "findings": [finding.to_dict() for finding in self.findings]}


def fix(
    payload: Any,
    *,
    model: Spec | None = None,
    unsafe: bool = False,
    outputs: Sequence[Any] | None = None,
    schema: str | os.PathLike[str] | None = None,
    ignore: Collection[str] = (),
    no_model: bool = False,
    input_format: str | None = None,
    **target: Unpack[Target],
) -> Prepared:
    """Repair a request. `unsafe` adds the repairs that lose, invent or guess; `ok` says whether the result passes."""
    checker = Checker(Session(Options(model, no_model=no_model, **target)), ignore, schema)
    return fix_payload(checker, one_request(checker.session, payload, outputs, input_format), unsafe)


def path_of(case: Case) -> str | None:
    target, wire = case.target, case.wire
    if wire is None or wire.path or target.server is None:
        return wire and wire.path
    return "/invocations" if target.front == "SageMaker" else target.server.path(target.route, case.request)


def prepared(case: Case, applied: list[Finding], ignored: Collection[str] = ()) -> Prepared:
    wire = case.wire or Wire(b"")
    headers = {} if wire.rpc else merged(JSON_HEADERS, wire.headers)
    summaries = [
        {"code": f.code, "tensor": f.tensor, "fix": f.fix, "message": f.repair.summary} for f in applied if f.repair
    ]
    url = case.target.url(None if wire.rpc else path_of(case))
    return Prepared(wire.body, url, headers, summaries, report_of(case, ignored), case)


def fix_payload(checker: Checker, payload: Payload, unsafe: bool) -> Prepared:
    before = checker.case(payload, readable=True)
    if isinstance(before.target.error, ServerError):
        raise before.target.error
    if before.wire is None:
        return prepared(before, [], checker.ignored)

    latest = before

    def judged(wire: Wire) -> tuple[Resolved, Request]:
        """The first bytes have been judged already, and so have the last by the time that they are reported."""
        nonlocal latest
        if wire is not latest.wire:
            target = before.target if wire.path == before.target.path else checker.session.resolve(payload, wire.path)
            latest = Case(payload, target, wire, judge(target, wire, checker.schema))
        assert latest.request is not None
        return latest.target, latest.request

    def check(wire: Wire) -> Checked:
        target, request = judged(wire)
        return Checked(target.server or server_for("tfserving"), target.model, target.route, request)

    wire, applied = mend(before.wire, check, unsafe, checker.ignored)
    applied = [finding for finding in payload.findings if finding.repair] + applied
    if not applied:
        return prepared(before, [], checker.ignored)
    target, request = judged(wire)
    # What reading the data found still holds, unless it was an error that the repairs dealt with.
    earlier = [
        f
        for f in before.findings
        if before.encoded and f.severity != "error" and f.code in ("converted", "lost-precision")
    ]
    recast = {finding.tensor for finding in applied}
    lossy = [
        f
        for f in before.findings
        if before.encoded and f.cause in ("wraps", "overflows") and f.severity == "error" and f.tensor not in recast
    ]
    label = replace(payload, located_in="the result")
    result = prepared(
        Case(label, target, wire, request, earlier + lossy + request.findings, before.encoded), applied, checker.ignored
    )
    if wire.path != before.wire.path:
        result.changed_outside.append(f"post it to {result.url}")
    for name in sorted({*wire.headers, *before.wire.headers}):
        if wire.header(name) != before.wire.header(name) and not before.encoded:
            result.changed_outside.append(
                f"send -H '{name}: {wire.header(name)}'" if wire.header(name) else f"leave out the {name} header"
            )
    return result
