"""Repair a request, and judge the result as `check` would."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from servedebug.check.case import Case, report_of
from servedebug.check.encode import write
from servedebug.check.pipeline import Pipeline
from servedebug.check.repair import engine
from servedebug.check.repair.prepared import Mended, Prepared
from servedebug.core.errors import ServerError
from servedebug.core.findings import Finding
from servedebug.core.payload import Payload
from servedebug.core.repairs import Rewrite
from servedebug.core.request import Call, Request
from servedebug.core.wire import JSON_HEADERS, Wire, merged
from servedebug.servers.editing import Editor
from servedebug.servers.registry import MOST_FORGIVING
from servedebug.transport.credentials import redact_url


class _Bench:
    """What the repair engine needs of the pipeline. It keeps the latest case, so that no bytes are judged twice."""

    def __init__(self, pipeline: Pipeline, case: Case) -> None:
        self._pipeline, self.case = pipeline, case

    def read(self, wire: Wire) -> Request:
        if wire is not self.case.wire:
            self.judge(wire)
        assert self.case.request is not None
        return self.case.request

    def judge(self, wire: Wire, earlier: Sequence[Finding] = ()) -> None:
        payload, target = self.case.payload, self.case.target
        if wire.path != target.path:
            target = self._pipeline.resolver.resolve(payload, wire.path)
        # The places are those of the result, which stands in no file.
        payload = replace(payload, located_in="the result", start=(1, 1))
        self.case = self._pipeline.judge(payload, target, wire, earlier=earlier)

    def editor(self, wire: Wire, request: Request) -> Editor:
        return (self.case.target.server or MOST_FORGIVING).requests.editor(wire, request)

    def write(self, call: Call) -> Wire:
        model = self.case.target.model
        if model and model.decoupled and call.verb == "infer":
            call = call._replace(verb=None)  # the server's encoder picks the streaming one
        return write(call, self.case.target)


def mend(pipeline: Pipeline, payload: Payload, unsafe: bool, readable: bool = True) -> Mended:
    """`readable`: data is written as JSON, for people, and not as it would best be sent."""
    return mend_case(pipeline, pipeline.as_written(payload, readable), unsafe)


def mend_case(pipeline: Pipeline, before: Case, unsafe: bool) -> Mended:
    """For a request that has been judged in its own form."""
    if isinstance(before.target.error, ServerError):
        raise before.target.error
    if before.wire is None:
        return Mended(before, before, [])

    bench = _Bench(pipeline, before)
    wire, applied = engine.mend(before.wire, bench, unsafe, pipeline.ignored)
    guesses = [finding for finding in before.earlier if _is_accepted_guess(finding, unsafe)]
    after = before
    if guesses or applied:
        earlier = _still_true([finding for finding in before.earlier if finding not in guesses], applied)
        if earlier or guesses or wire is not bench.case.wire:
            bench.judge(wire, earlier)
        after = bench.case._replace(encoded=before.encoded)
    after = after._replace(findings=pipeline.for_grpc(after).findings)
    if any(_is_readers_guess(finding) and finding.code not in pipeline.ignored for finding in after.findings):
        after = after._replace(wire=None)  # its bytes hold a guess that the user hasn't agreed to
    return Mended(before, after, guesses + applied)


def _is_readers_guess(finding: Finding) -> bool:
    """A reader's repair changes nothing: the bytes already hold its guess, which only needs the user's consent."""
    return finding.repair is not None and finding.repair.edits == (Rewrite(),)


def _is_accepted_guess(finding: Finding, unsafe: bool) -> bool:
    return _is_readers_guess(finding) and (finding.fix == "safe" or unsafe)


def _still_true(earlier: list[Finding], applied: list[Finding]) -> list[Finding]:
    """What reading the payload found holds for the result too, unless it was an error that a repair dealt with."""
    repaired = {finding.tensor for finding in applied if finding.code != "unknown-input"} - {None}
    return [
        finding
        for finding in earlier
        if finding.severity != "error" or finding.tensor not in repaired or _is_readers_guess(finding)
    ]


def summaries(applied: Sequence[Finding]) -> list[dict[str, Any]]:
    return [
        {"code": finding.code, "tensor": finding.tensor, "fix": finding.fix, "message": finding.repair.summary}
        for finding in applied
        if finding.repair
    ]


def prepared(mended: Mended, ignored: Collection[str] = ()) -> Prepared:
    case = mended.case
    wire = case.wire or Wire(b"")
    url = case.target.url(case.path)
    return Prepared(
        body=wire.body,
        url=url,
        headers={} if wire.rpc else merged(JSON_HEADERS, wire.headers),
        applied=summaries(mended.applied),
        report=report_of(case, ignored),
        rpc=wire.rpc,
        origin=mended,
        changed_outside=_changes_outside_the_body(mended.before, wire, url),
    )


def _changes_outside_the_body(before: Case, wire: Wire, url: str | None) -> list[str]:
    """What the user's own client must now do differently."""
    old = before.wire
    if old is None:
        return []
    changes = []
    if url and wire.path != old.path:
        changes.append(f"post it to {redact_url(url)}")
    for name in () if before.encoded else sorted({*wire.headers, *old.headers}):
        value, was = wire.header(name), old.header(name)
        stays_a_form = all((each or "").startswith("multipart/form-data") for each in (value, was))
        if before.payload.pasted and stays_a_form:
            continue  # curl picks a boundary of its own
        if value != was:
            changes.append(f"send -H '{name}: {value}'" if value else f"leave out the {name} header")
    return changes
