"""Call an ensemble's steps in the scheduler's order, hold each answer to its config, and lay the blame."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from servedebug.core.advice import command, marked
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import EnsembleStep, Model
from servedebug.core.output import Output
from servedebug.core.request import Request, Rules
from servedebug.core.text import listing, plural, quote
from servedebug.decode.mismatches import answer_mismatches, mismatch
from servedebug.running import findings as run_findings
from servedebug.running.ensembles import DEADLOCK, run_ensemble
from servedebug.running.local import output_of
from servedebug.running.messages import Answer, Query, RunFailure, RunTensor
from servedebug.running.scheduling import batch_size, refusal, schedule
from servedebug.trace.oddities import oddities
from servedebug.trace.parts import TracedModel
from servedebug.trace.result import Trace, TracedStep


class _Answered(NamedTuple):
    """A step's answer. Its findings are worded last, when it is known whether a later step refused that answer."""

    step: TracedStep
    model: Model
    answer: Answer
    mismatches: list[Finding]


class EnsembleWalk:
    """Fills in a Trace. Each tensor carries its `writer`, the place in `trace.steps` of the step that made it."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._is_blamed = False
        self._got: dict[int, Sequence[RunTensor]] = {}  # each step's inputs, by its place
        self._answered: list[_Answered] = []
        self._reader: Model | None = None  # the first step that refused its inputs after the culprit had answered
        self._decoded: dict[int, tuple[RunTensor, Output]] = {}  # by the id of the array, which this keeps alive

    def run(self, ensemble: TracedModel, query: Query) -> Answer:
        trace = self._trace
        answer = self._ensemble(ensemble, query, ())
        trace.finished = answer.failure is None
        if answer.failure is None:
            trace.outputs = self._shown(answer.outputs)
            trace.findings += self._of_whole(ensemble.model, query, answer)
        elif not self._is_blamed:
            trace.findings.append(_unanswerable(query, answer.failure))
            self._blame(None, request=bool(query.outputs))
        self._report_answers()
        return answer

    def _report_answers(self) -> None:
        reader = self._reader
        for step, model, answer, mismatches in self._answered:
            if mismatches and step.model == self._trace.culprit:
                step.findings += _broken_promises(model, answer, mismatches, reader)
                reader = None
            else:
                step.findings += _broken_promises(model, answer, mismatches)
            if not model.steps:
                step.findings += run_findings.with_places(list(oddities(step, bool(model.max_batch_size))), answer)

    def _shown(self, tensors: Sequence[RunTensor]) -> list[Output]:
        """One step's outputs are the next one's inputs, and their strings are decoded once."""
        for tensor in tensors:
            if id(tensor.data) not in self._decoded:
                self._decoded[id(tensor.data)] = tensor, output_of(tensor)
        return [replace(self._decoded[id(tensor.data)][1], name=tensor.name) for tensor in tensors]

    def _blame(self, model: str | None, request: bool = False) -> None:
        """Only the first fault counts. The later ones follow from it."""
        if not self._is_blamed:
            self._is_blamed = True
            self._trace.culprit, self._trace.request_at_fault = model, request

    def _ensemble(self, ensemble: TracedModel, query: Query, within: tuple[str, ...]) -> Answer:
        model = ensemble.model
        called: list[EnsembleStep] = []

        def call(step: EnsembleStep, asked: Query) -> Answer:
            called.append(step)
            return self._step(ensemble.part(step), asked, within)

        def run_steps(scheduled: Query) -> Answer:
            answer = run_ensemble(model, scheduled, lambda step: ensemble.part(step).model, call)
            if answer.failure:
                self._trace.not_reached += [step.model for step in model.steps if step not in called]
            return answer

        return schedule(model, query, run_steps)

    def _step(self, part: TracedModel, query: Query, within: tuple[str, ...]) -> Answer:
        model, trace = part.model, self._trace
        name = model.name or ""
        step = TracedStep(name, model.version, within, bool(model.steps), self._shown(query.inputs))
        # A tensor of the wrong shape can crash a real server, so nothing is sent that it would refuse.
        if failure := refusal(model, query):
            trace.refused = replace(step, error=failure.text)
            trace.not_reached.append(name)
            self._refused(model, query, failure)
            return Answer(failure=failure)

        place = len(trace.steps)
        trace.steps.append(step)
        self._got[place] = query.inputs
        if model.steps:
            answer = self._ensemble(part, query, (*within, name))
            step.ms = sum(inner.ms or 0 for inner in trace.steps[place + 1 :] if not inner.is_ensemble)
        else:
            answer, seconds, found = part.call(query)
            step.ms = seconds * 1000
            step.findings += [*found, *run_findings.of_answer(answer)]

        if answer.failure:
            step.error = answer.failure.text
            self._failed(step, query, answer.failure)
            return answer
        step.outputs = self._shown(answer.outputs)
        mismatches = [] if model.steps and self._is_blamed else _mismatches(model, query, step.outputs)
        self._answered.append(_Answered(step, model, answer, mismatches))
        if mismatches or not step.ok:
            self._blame(name)
        if model.steps:
            return answer
        return answer._replace(responses=[[each._replace(writer=(place, each.name)) for each in answer.outputs]])

    def _failed(self, step: TracedStep, query: Query, failure: RunFailure) -> None:
        if step.is_ensemble:
            if not self._is_blamed:  # none of its own steps failed
                step.findings.append(_unanswerable(query, failure))
                self._blame(step.model)
        elif failure.kind == "unsupported":
            self._blame(None)
        elif failure.kind == "returned" and failure.code == "INVALID_ARG" and _has_the_requests_own(query.inputs):
            self._blame(None, request=True)
        else:
            self._blame(step.model)

    def _refused(self, reader: Model, query: Query, failure: RunFailure) -> None:
        """Triton would blame the reader. The fault is with whoever made the tensor."""
        if self._is_blamed:
            self._reader = self._reader or reader
            return
        misfits = [each for each in query.inputs if each.name == failure.refused_input] or query.inputs
        if failure.is_of_rows or any(_rows(each) == 0 for each in misfits):
            misfits = query.inputs
            if self._blame_rows(misfits, f"{quote(reader.name)} then refuses its inputs: {failure.summary}"):
                return
        message = f"{quote(reader.name)} refuses its inputs: {failure.summary}"
        writers = [self._trace.steps[each.writer[0]].model for each in misfits if each.writer]
        if writers and len(misfits) == 1:
            help = (
                f"{quote(writers[0])} wrote that tensor, within its own config. Make it give what "
                f"{quote(reader.name)} takes, or send a request that leads to that."
            )
        elif writers:
            help = f"They come from {listing(dict.fromkeys(writers))}, within their own configs. Check the wiring."
        else:
            help = "The ensemble passes that input on as it was sent, so change the request."
        self._trace.findings.append(Finding("model-failed", Effect.REFUSED, message, help, cause="step-refuses"))
        self._blame(None, request=not writers)

    def _of_whole(self, ensemble: Model, query: Query, answer: Answer) -> list[Finding]:
        """What is wrong with the ensemble's answer, though each step kept to its own config."""
        rows = batch_size(ensemble, query.inputs)
        others = [tensor for tensor in answer.outputs if rows and _rows(tensor) != rows]
        if self._is_blamed:
            return []
        if others:
            result = f"The ensemble's answer then has {plural(_rows(others[0]) or 0, 'row')} for the request's {rows:,}"
            if self._blame_rows(others, result):
                return []
        found = _broken_promises(ensemble, answer, _mismatches(ensemble, query, self._trace.outputs))
        if found:
            self._blame(ensemble.name)
        return found

    def _blame_rows(self, tensors: Sequence[RunTensor], result: str) -> bool:
        """Blame the first step that came up with the number of rows that one of these tensors has."""
        suspects = []
        for tensor in tensors:
            for earlier in self._lineage(tensor):
                assert earlier.writer is not None
                got = [_rows(each) for each in self._got[earlier.writer[0]]]
                if _rows(earlier) == _rows(tensor) and _rows(earlier) not in got:
                    suspects.append((earlier.writer, earlier, got[0] or 0))
        if not suspects:
            return False
        (place, name), tensor, got_rows = min(suspects, key=lambda suspect: suspect[0])
        step, sides = self._trace.steps[place], (plural(got_rows, "row"), plural(_rows(tensor) or 0, "row"))
        message = f"{quote(step.model)} gives {quote(name)} with {sides[1]}, and it got {got_rows:,}"
        finding = mismatch(name, message, f"{result}. Give one row for each row, in order.", "output-rows", sides)
        finding = replace(finding, effect=Effect.RUNS_WRONG)
        step.findings.append(run_findings.at_frame(finding, tensor.built_at) if tensor.built_at else finding)
        self._blame(step.model)
        return True

    def _lineage(self, tensor: RunTensor) -> Iterator[RunTensor]:
        """The tensor, and each one that steps made on the way to it."""
        seen, waiting = set(), [tensor]
        while waiting:
            each = waiting.pop()
            if each.writer and each.writer not in seen:
                seen.add(each.writer)
                yield each
                waiting += self._got[each.writer[0]]


def _rows(tensor: RunTensor) -> int | None:
    return len(tensor.data) if tensor.data.ndim else None


def _has_the_requests_own(inputs: Sequence[RunTensor]) -> bool:
    return any(tensor.writer is None for tensor in inputs)


def _mismatches(model: Model, query: Query, outputs: list[Output]) -> list[Finding]:
    """Where an answer breaks the model's own config. A step may change the number of rows."""
    asked = Request(Rules("Triton"), outputs=[{"name": name} for name in query.outputs])
    found = answer_mismatches(outputs, model.signatures[0], model, asked)
    return [finding for finding in found if finding.cause != "output-rows"]


def _broken_promises(
    model: Model, answer: Answer, mismatches: list[Finding], reader: Model | None = None
) -> list[Finding]:
    """The mismatches as a step's faults. The first says that the server's error would name `reader` instead."""
    faults = run_findings.with_places([_in_a_steps_terms(model, finding) for finding in mismatches], answer)
    if reader is None:
        return faults
    first, *others = faults
    help = f"{marked(first.help)} Triton blames {quote(reader.name)}, which only reads it."
    return [replace(first, help=help), *others]


def _in_a_steps_terms(model: Model, finding: Finding) -> Finding:
    gives, help = f"{quote(model.name)} gives", marked(finding.help)
    message = f"{gives} {quote(finding.tensor)} as {finding.actual}, and its config says {finding.expected}"
    if finding.cause == "absent-output":
        message = f"{gives} no {quote(finding.tensor)}, which its config declares"
    elif finding.cause == "output-dtype" and model.platform == "python" and finding.expected != "bytes":
        help = f"Cast it in model.py with astype(np.{finding.expected})."
    return replace(finding, effect=Effect.RUNS_WRONG, message=message, help=help)


def _unanswerable(query: Query, failure: RunFailure) -> Finding:
    """No step failed, and the ensemble still has no answer."""
    help = f"Run {command('lint')} on the repository, and check the ensemble's config."
    if failure.summary == DEADLOCK and query.outputs:
        help = "Ask for all of its outputs. Triton skips a step whose outputs aren't asked for, though others need it."
    message = f"{quote(failure.model)} gives no answer: {failure.summary}"
    return Finding("model-failed", Effect.REFUSED, message, help, cause="no-step-fails")
