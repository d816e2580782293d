"""`trace`: which step of an ensemble is at fault."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from servedebug.check.case import Case, report_of
from servedebug.check.pipeline import Pipeline
from servedebug.core.advice import command, option, switch
from servedebug.core.errors import UsageError
from servedebug.core.findings import Finding, has_errors
from servedebug.core.model import in_running_order
from servedebug.core.options import RequestKeywords, Spec, options_from
from servedebug.core.payload import Payload
from servedebug.core.text import quote
from servedebug.formats.writing import will_write
from servedebug.inputs import forms
from servedebug.running.conversion import query_of
from servedebug.trace.parts import Live, OnDisk, TracedModel
from servedebug.trace.result import Trace, TracedStep
from servedebug.trace.walk import EnsembleWalk

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MOST_STEPS = 1000  # in all, with those of inner ensembles


def trace(
    payload: Any = None,
    *,
    model: Spec | None = None,
    outputs: Sequence[Any] | None = None,
    run: bool = False,
    python: str | os.PathLike[str] | None = None,
    pdb: bool = False,
    save: str | os.PathLike[str] | None = None,
    schema: str | os.PathLike[str] | None = None,
    ignore: Collection[str] = (),
    input_format: str | None = None,
    inputs: Sequence[str] = (),
    **keywords: Unpack[RequestKeywords],
) -> Trace:
    """Call an ensemble's steps one by one, on a live Triton or with `run` on this machine, and name the one at fault.

    `payload` is one request, in any form that `send` takes. `save` names a folder for each step's tensors.
    """
    named = {"schema": schema, "ignore": ignore, "input_format": input_format, "inputs": inputs}
    options = options_from(keywords, RequestKeywords, model=model, run=run, python=python, pdb=pdb, **named)
    replaced = []
    if save is not None:
        from servedebug.trace import saving

        replaced = saving.prepare(os.fspath(save))

    with will_write(*replaced), Pipeline(options, picks_among_several=False) as pipeline:
        case = _case(pipeline, forms.single(pipeline.payloads_of(payload, outputs)))
        result = _traced(case, pipeline.ignored)
    if save is not None and (result.steps or result.refused):
        saving.save(result, os.fspath(save))
        result.notes.append(f"each step's inputs and outputs are saved in {os.fspath(save)}")
    elif save is not None:
        result.notes.append(f"no step was called, so nothing was saved in {os.fspath(save)}")
    return result


def _case(pipeline: Pipeline, payload: Payload) -> Case:
    """The request, judged. Raises if the model is no ensemble."""
    if payload.unsendable:
        raise UsageError(payload.unsendable)
    target = pipeline.resolver.resolve(payload)
    model = target.require_model()
    if not model.steps and model.platform != "ensemble":
        raise UsageError(
            f"{quote(model.name)} is no Triton ensemble, so it has no steps to trace. "
            f"Call it with {command('send')}, which takes the same request.",
            "not-an-ensemble",
        )
    if target.link is None and target.local is None:
        raise UsageError(
            f"the steps have to run somewhere. Pass {switch('--run')} to run them here, "
            f"or the server's address as {option('--url')}."
        )
    return pipeline.case(payload)


def _traced(case: Case, ignored: Collection[str]) -> Trace:
    target, report = case.target, report_of(case, ignored)
    findings = [finding for finding in report.findings if finding.code != "unchecked"]
    result = Trace(target.route.model or "", report.payload, target.source, findings=findings, location=report.location)

    if target.local is None:
        _follow(result, case, Live.of(case))
    else:
        _follow_on_disk(result, case)

    steps = [replace(step, findings=_heeded(step.findings, ignored)) for step in result.steps]
    return replace(result, steps=steps, findings=_heeded(result.findings, ignored))


def _heeded(findings: list[Finding], ignored: Collection[str]) -> list[Finding]:
    """An error can't be ignored, as it is why the trace ends where it does."""
    return [finding for finding in findings if finding.code not in ignored or finding.severity == "error"]


def _follow_on_disk(result: Trace, case: Case) -> None:
    from servedebug.running.local import LocalModel  # it brings all of lint's rules, which a live trace doesn't need

    local = case.target.local
    assert isinstance(local, LocalModel) and local.served
    if failure := local.host.load_failure(local.served):
        result.findings += local.host.findings_of(failure)
        result.culprit = None if failure.kind == "unsupported" else failure.model
    else:
        _follow(result, case, OnDisk(local.host, local.served))


def _follow(result: Trace, case: Case, ensemble: TracedModel) -> None:
    _refuse_what_keeps_state(ensemble)
    if has_errors(result.findings):
        result.request_at_fault = True
        result.uncalled = [TracedStep(step.model, step.version, ()) for step in in_running_order(ensemble.model.steps)]
        return
    query = query_of(case.request) if case.request else None
    if query is None:
        raise UsageError("the request's tensors can't be read from it, as with shared memory. Pass their values.")

    failure = EnsembleWalk(result, query).run(ensemble).failure
    if isinstance(ensemble, Live) and not (failure and failure.kind == "timeout"):
        from servedebug.trace.whole import hold_against_the_whole

        hold_against_the_whole(result, ensemble, query)


def _refuse_what_keeps_state(ensemble: TracedModel) -> None:
    """Every step is looked at first, so that nothing has been sent when one is refused."""
    for count, part in enumerate(_parts_of(ensemble)):
        if count == _MOST_STEPS:
            raise UsageError(f"the ensemble has more than {_MOST_STEPS:,} steps. Trace an inner one.", "over-limit")
        model = part.model
        if model.steps or not (model.sequence or model.decoupled):
            continue
        problem = "is decoupled, and trace follows one answer from each step"
        if model.sequence:
            problem = "keeps the state of a sequence, which calling it again would change"
        raise UsageError(
            f"the step {quote(model.name)} {problem}, so nothing was sent. "
            f"Use {command('send')} on the whole ensemble.",
            "not-traceable",
        )


def _parts_of(ensemble: TracedModel) -> Iterator[TracedModel]:
    for step in ensemble.model.steps:
        part = ensemble.part(step)
        yield part
        yield from _parts_of(part)
