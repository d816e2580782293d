"""Call an ensemble's steps in the scheduler's order, hold each answer to its config, and lay the blame."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from servedebug.core.findings import Finding
from servedebug.core.model import EnsembleStep, Model, in_running_order
from servedebug.core.output import Output
from servedebug.core.progress import progress
from servedebug.core.text import plural, quote
from servedebug.running import findings as run_findings
from servedebug.running.conversion import output_of
from servedebug.running.ensembles import run_ensemble
from servedebug.running.messages import Answer, Query, RunFailure, RunTensor
from servedebug.running.scheduling import batch_size, refusal, schedule
from servedebug.trace import faults
from servedebug.trace.lineage import Lineage, RowChange, rows_of
from servedebug.trace.oddities import oddities
from servedebug.trace.parts import TracedModel
from servedebug.trace.result import Trace, TracedStep

# Many models catch every exception and answer with its text. These are slips in their code, whatever the status.
_SLIP = re.compile(
    r"object has no attribute|object is not (subscriptable|callable|iterable)|name '\w+' is not defined|"
    r"bytes-like object is required|positional argument|unexpected keyword argument|incompatible constructor|"
    r"NumPy dtype is not supported"
)


class _Answered(NamedTuple):
    """A step's answer. Its findings are worded last, when it is known whether a later step refused that answer."""

    step: TracedStep
    model: Model
    answer: Answer
    mismatches: list[Finding]


class EnsembleWalk:
    """Fills in a Trace, for one request."""

    def __init__(self, trace: Trace, query: Query) -> None:
        self._trace, self._query = trace, query
        self._is_blamed = False
        self._lineage = Lineage(query.inputs)
        self._answered: list[_Answered] = []
        self._reader: Model | None = None  # the first step that refused its inputs after the culprit had answered
        self._decoded: dict[int, tuple[RunTensor, Output]] = {}  # by the id of the array, which this keeps alive

    def run(self, ensemble: TracedModel) -> Answer:
        trace, query = self._trace, self._query
        answer = self._ensemble(ensemble, query, ())
        trace.finished = answer.failure is None
        if answer.failure is None:
            trace.outputs = self._shown(answer.outputs)
            self._judge_the_whole(ensemble.model, answer)
        elif not self._is_blamed:
            trace.findings.append(faults.unanswerable(query, answer.failure))
            self._blame(None, request=bool(query.outputs))
        self._report_answers()
        return answer

    def _report_answers(self) -> None:
        reader = self._reader
        for step, model, answer, mismatches in self._answered:
            if mismatches and step.model == self._trace.culprit:
                step.findings += faults.broken_promises(model, answer, mismatches, reader)
                reader = None
            else:
                step.findings += faults.broken_promises(model, answer, mismatches)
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
        self._trace.findings += faults.crossed_wires(model)

        def call(step: EnsembleStep, asked: Query) -> Answer:
            called.append(step)
            answer = self._step(ensemble.part(step), asked, within)
            advance(1)
            return answer

        def run_steps(scheduled: Query) -> Answer:
            answer = run_ensemble(model, scheduled, lambda step: ensemble.part(step).model, call)
            if answer.failure:
                left = [step for step in in_running_order(model.steps) if step not in called]
                self._trace.uncalled += [TracedStep(step.model, step.version, within) for step in left]
            return answer

        with progress("steps", len(model.steps)) as advance:
            return schedule(model, query, run_steps)

    def _step(self, part: TracedModel, query: Query, within: tuple[str, ...]) -> Answer:
        model, trace = part.model, self._trace
        name = model.name or ""
        step = TracedStep(name, model.version, within, bool(model.steps), self._shown(query.inputs))
        # A tensor of the wrong shape can crash a real server, so nothing is sent that it would refuse.
        if failure := refusal(model, query):
            trace.refused = replace(step, error=failure.text)
            trace.uncalled.append(trace.refused)
            self._refused(model, query, failure)
            return Answer(failure=failure)

        place = len(trace.steps)
        trace.steps.append(step)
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
        mismatches = [] if model.steps and self._is_blamed else faults.mismatches(model, query, step.outputs)
        self._answered.append(_Answered(step, model, answer, mismatches))
        if mismatches or not step.ok:
            self._blame(name)
        if model.steps:
            return answer
        return answer._replace(responses=[self._lineage.record(place, model, query.inputs, answer.outputs)])

    def _failed(self, step: TracedStep, query: Query, failure: RunFailure) -> None:
        if step.is_ensemble:
            if not self._is_blamed:  # none of its own steps failed
                step.findings.append(faults.unanswerable(query, failure))
                self._blame(step.model)
        elif failure.kind == "unsupported":
            self._blame(None)
        elif not self._is_blamed and self._refuses_the_request(query, failure):
            step.findings = [faults.refused_values(finding) for finding in step.findings]
            self._blame(None, request=True)
        else:
            self._blame(step.model)

    def _refuses_the_request(self, query: Query, failure: RunFailure) -> bool:
        if failure.kind != "returned" or failure.code != "INVALID_ARG" or _SLIP.search(failure.summary):
            return False
        return any(map(self._lineage.is_the_requests_own, query.inputs))

    def _refused(self, reader: Model, query: Query, failure: RunFailure) -> None:
        """Triton would blame the reader. The fault is with whoever made the tensor."""
        if self._is_blamed:
            self._reader = self._reader or reader
            return
        misfits = [each for each in query.inputs if f"input '{each.name}'" in failure.text] or query.inputs
        if reader.max_batch_size:
            self._blame_an_unfit_batch(reader, query.inputs)
        else:
            self._blame_an_unexpected_batch(reader, misfits, failure)
        if not self._is_blamed:
            writers = dict.fromkeys(writer.name for writer in map(self._lineage.writer_of, misfits) if writer)
            self._trace.findings.append(faults.refused_inputs(reader, failure, list(writers)))
            self._blame(None, request=not writers)

    def _blame_an_unfit_batch(self, reader: Model, inputs: Sequence[RunTensor]) -> None:
        counts, changes = set(map(rows_of, inputs)), self._row_changes(inputs)
        if not changes:
            return
        if len(counts) > 1:
            # An earlier step may rightly have made the rows that all of them should have.
            change = max(changes)
            help = f"{quote(reader.name)} then refuses its inputs, as their rows differ. {faults.ROW_FOR_ROW}"
            self._blame_rows(change, faults.changed_rows(change, help))
        elif not 1 <= counts.pop() <= (reader.max_batch_size or 0):
            change = min(changes)
            self._blame_rows(change, faults.batch_out_of_range(change, reader))

    def _blame_an_unexpected_batch(self, reader: Model, misfits: Sequence[RunTensor], failure: RunFailure) -> None:
        """A step that doesn't batch may count on the rows that an earlier one was given."""
        for tensor in misfits:
            writer, spec = self._lineage.writer_of(tensor), reader.signatures[0].input(tensor.name)
            takes_any_rows = spec is not None and spec.shape is not None and spec.shape[:1] == (-1,)
            if writer and writer.max_batch_size and not takes_any_rows and (change := self._lineage.row_change(tensor)):
                help = f"{quote(reader.name)} then refuses it: {failure.summary}. {faults.ROW_FOR_ROW}"
                self._blame_rows(change, faults.changed_rows(change, help))
                return

    def _judge_the_whole(self, ensemble: Model, answer: Answer) -> None:
        """What is wrong with the ensemble's answer, though each step kept to its own config."""
        if self._is_blamed:
            return
        rows = batch_size(ensemble, self._query.inputs)
        if changes := self._row_changes([tensor for tensor in answer.outputs if rows and rows_of(tensor) != rows]):
            change = min(changes)
            help = f"The ensemble's answer then has {plural(change.gave, 'row')} for the request's {rows:,}."
            self._blame_rows(change, faults.changed_rows(change, f"{help} {faults.ROW_FOR_ROW}"))
        elif found := faults.mismatches(ensemble, self._query, self._trace.outputs):
            self._trace.findings += faults.broken_promises(ensemble, answer, found)
            self._blame(ensemble.name)

    def _row_changes(self, tensors: Sequence[RunTensor]) -> list[RowChange]:
        return [change for tensor in tensors if (change := self._lineage.row_change(tensor))]

    def _blame_rows(self, change: RowChange, finding: Finding) -> None:
        step = self._trace.steps[change.place]
        answer = next(each.answer for each in self._answered if each.step is step)
        step.findings += run_findings.with_places([finding], answer)
        self._blame(step.model)
