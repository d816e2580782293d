"""Judge one request's bytes for one target: parse, compare, review, follow the graph, settle, locate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from servedebug.check import route
from servedebug.check.case import Case
from servedebug.check.locate import located
from servedebug.check.matching import compare
from servedebug.check.settle import Evidence, Proof, settle
from servedebug.core.catalogue import Stage
from servedebug.core.findings import Effect, Finding, outcome_of, thinned
from servedebug.core.payload import Payload
from servedebug.core.request import Request
from servedebug.core.wire import Wire
from servedebug.diagnosis.output_names import report_unknown_output
from servedebug.servers.registry import MOST_FORGIVING
from servedebug.target.target import Basis, Target
from servedebug.transport.credentials import remember_body, remember_request

if TYPE_CHECKING:
    from servedebug.formats.proto.merlin_schema import Column

_ABOUT_TYPES = ("wrong-dtype", "wrong-value-type", "value-out-of-range", "lost-precision", "non-finite")


class Extras(NamedTuple):
    """The checks that are made only when asked for."""

    schema: dict[str, Column] | None = None
    run: Callable[[Request, Target], Proof] | None = None


def judge(
    payload: Payload,
    target: Target,
    wire: Wire,
    extras: Extras,
    *,
    earlier: Sequence[Finding] = (),
    encoded: bool = False,
) -> Case:
    """`earlier` is what reading the payload found, and `encoded` says that we wrote the bytes."""
    remember_body(wire.body)
    request = _read(wire, target, extras)
    remember_request(request)
    _check_asked_outputs(request, payload)
    earlier, echoes, confirmed = _with_echoes(earlier, request.findings)

    evidence = _evidence(target, request)
    if extras.run and target.error is None and outcome_of(settle(request.findings, evidence)) != "rejected":
        proof = extras.run(request, target)  # the runtime's own answer outranks what the graph predicts
    else:
        proof = _through_the_graph(request, target)
    evidence = evidence._replace(proof=proof)

    own = [finding for finding in request.findings if finding not in echoes]
    found = [located(finding, request, payload, encoded) for finding in settle(own, evidence)]
    earlier = settle(earlier, evidence._replace(proof=Proof(confirmed=confirmed)))
    return Case(payload, target, [*earlier, *found], wire, request, encoded, earlier)


def _read(wire: Wire, target: Target, extras: Extras) -> Request:
    """The request as the server would read it, with every fault that the rules find."""
    server = target.server or MOST_FORGIVING
    fault = route.path_fault(wire, target)
    asked = target.route._replace(verb=None) if fault == "other-server" else target.route

    request = server.requests.parse(wire, target.model, asked)
    compare(request, target.model)
    server.requests.review(request, target.model)
    if extras.schema:
        from servedebug.diagnosis import column_schema

        column_schema.check(request, extras.schema)

    of_the_body = _worth_reporting(_vetted(request, target), request, wire, target.server is not None)
    if target.basis is Basis.GUESSED:
        from servedebug.check import rivals

        of_the_body = rivals.weighed(of_the_body, wire, target)
    model_inputs = len(request.signature.inputs) if request.signature else 0
    findings = route.findings(wire, target, server, request, fault) + of_the_body
    return replace(request, findings=thinned(findings, model_inputs))


def _vetted(request: Request, target: Target) -> list[Finding]:
    if not any(finding.repair for finding in request.findings):
        return request.findings
    from servedebug.check import safety

    return safety.vetted(request, target.model)


def _through_the_graph(request: Request, target: Target) -> Proof:
    """A live server shows neither a graph nor facts about one, so most checks needn't import the walker."""
    has_facts = any(tensor.spec and tensor.spec.facts for tensor in request.tensors)
    if target.model is None or not (target.model.graph or has_facts):
        return Proof()
    from servedebug.check.inside import graph

    return graph.review(request, target.model)


def _worth_reporting(findings: list[Finding], request: Request, wire: Wire, server_known: bool) -> list[Finding]:
    if wire.method != request.method and not wire.body:
        return []
    if server_known and not request.partial:
        return findings
    # Of a garbled body, or one in nobody's format, only the bytes themselves can be judged.
    kept = [finding for finding in findings if finding.stage in (Stage.FRAMING, Stage.SYNTAX)]
    if not request.partial:
        return kept
    return [replace(finding, repair=None) if finding.stage is Stage.SYNTAX else finding for finding in kept]


def _check_asked_outputs(request: Request, payload: Payload) -> None:
    """A Python caller may name outputs that the request's own form has no place for."""
    in_the_request = {output["name"] for output in request.outputs}
    for output in payload.outputs:
        if output["name"] not in in_the_request:
            report_unknown_output(request, output["name"], None, Effect.BREAKS)


def _with_echoes(
    earlier: Sequence[Finding], found: list[Finding]
) -> tuple[list[Finding], list[Finding], tuple[Finding, ...]]:
    """A cast that we refused leaves a type fault in the bytes, which is the same fault.

    Returns the earlier findings with the repairs of their echoes, the echoes, and the casts that the server refuses.
    """
    kept, all_echoes, refused = [], [], []
    swapped = {name for finding in found if finding.cause == "swapped" for name in finding.tensors}
    for cast in earlier:
        if cast.code in _ABOUT_TYPES and cast.tensor in swapped:
            continue  # its data is meant for another input, so its type is no fault of its own
        if cast.severity == "error" and cast.code in _ABOUT_TYPES:
            echoes = [finding for finding in found if finding.tensor == cast.tensor and finding.code in _ABOUT_TYPES]
            all_echoes += echoes
            mend = next((finding.repair for finding in (cast, *echoes) if finding.repair), None)
            cast = replace(cast, repair=mend)
            if any(echo.effect is Effect.REFUSED for echo in echoes):
                refused.append(cast)
        kept.append(cast)
    return kept, all_echoes, tuple(refused)


def _evidence(target: Target, request: Request) -> Evidence:
    model = target.model
    return Evidence(
        target.basis,
        front=target.front is not None and target.identity is None,
        gateway=bool(target.link and target.link.address.prefix),
        doubtful=request.doubtful,
        provisional=bool(model and (model.provisional or model.load_failure)),
    )
