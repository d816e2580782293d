"""Get each side's answer to a payload, and compare them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from servedebug.check.case import Case
from servedebug.check.pipeline import Pipeline
from servedebug.compare import samples, search
from servedebug.compare.alone import against_itself
from servedebug.compare.causes import ignores_input
from servedebug.compare.outputs import Criteria, of_answers, said_of, with_cause
from servedebug.compare.result import Comparison, OutputComparison
from servedebug.compare.saved_side import SavedSide
from servedebug.compare.sides import BrokenAnswer, ServedSide, inputs_of, needs_splitting
from servedebug.core.advice import marked, option, public, switch
from servedebug.core.errors import RequestError, UsageError
from servedebug.core.findings import Finding, faults_in
from servedebug.core.output import Output
from servedebug.core.payload import Payload
from servedebug.core.text import plural
from servedebug.diagnosis.tokens import is_companion

Side = SavedSide | ServedSide
_LEFT_ALONE = (
    "this is a sequence model, whose state a repeated or made-up request would change, so nothing was sent. "
    f"Compare two sides on a {option('--payload')} of your own, without {switch('--find-cause')}."
)


class Question(NamedTuple):
    a: Side
    b: Side | None
    criteria: Criteria
    read_payloads: Callable[[Pipeline], Iterator[Payload]] | None  # None if none was given
    find_cause: bool = False
    say: Callable[[str], None] | None = None  # told how many requests --find-cause may send, before the first

    @property
    def models(self) -> list[ServedSide]:
        return [side for side in (self.a, self.b) if isinstance(side, ServedSide)]


def comparisons(question: Question) -> Iterator[Comparison]:
    """One for each payload, which at least one side must be a model to take."""
    _refuse_pointless(question)
    a, b = question.a, question.b
    has_saved_side = isinstance(a, SavedSide) or isinstance(b, SavedSide)
    if question.read_payloads is None:
        yield _of_example(question, has_saved_side)
        return

    payloads = question.read_payloads(question.models[0].pipeline)
    head = list(islice(payloads, 2))
    if len(head) > 1 and has_saved_side:
        raise UsageError("a saved answer belongs to one request, and there are several payloads. Pass that one.")
    if len(head) > 1 and question.find_cause:
        raise UsageError(f"{switch('--find-cause')} takes one payload, and there are several. Pass one that differs.")
    for payload in chain(head, payloads):
        yield _of_payload(question, payload)


def _refuse_pointless(question: Question) -> None:
    if question.find_cause and not isinstance(question.b, ServedSide):
        raise UsageError(
            f"{switch('--find-cause')} sends changed payloads to B. Pass the expected answer as A, and a model as B."
        )
    if question.models:
        return
    if question.b is None:
        raise UsageError("a saved answer needs something to be compared with. Pass another answer or a model as B.")
    raise UsageError("both sides are saved answers, so there is no model to take the payload. Leave it out.")


def _refuse_sequence_models(question: Question, payload: Payload | None) -> None:
    for side in question.models:
        model = side.pipeline.resolver.resolve(payload).model
        if model and model.sequence:
            raise UsageError(_LEFT_ALONE)


def _of_example(question: Question, has_saved_side: bool) -> Comparison:
    _refuse_sequence_models(question, None)
    try:
        payload = samples.example(question.models[0], as_printed=has_saved_side)
        comparison = _of_payload(question, payload)
    except RequestError as error:
        raise RequestError(
            f"{marked(error)}\n\nThat request was made up. Pass a real one as {option('--payload')}."
        ) from None
    comparison.notes.insert(0, public(_about_the_example(has_saved_side)))
    return comparison


def _about_the_example(has_saved_side: bool) -> str:
    if has_saved_side:
        return (
            f"there was no {option('--payload')}, so the seeded example that `servedebug example` prints was used; "
            "the saved answer can only agree if it was to that request"
        )
    return f"there was no {option('--payload')}, so an example with seed {samples.SEED} was used; real data tells more"


def _of_payload(question: Question, payload: Payload) -> Comparison:
    sends_several = question.find_cause or question.b is None
    if sends_several:
        _refuse_sequence_models(question, payload)
    cases = {side: side.case(payload) for side in question.models}
    is_sequence = any(case.is_step for case in cases.values())
    if is_sequence and sends_several:  # by the request's own word, where the server doesn't show the model's kind
        raise UsageError(_LEFT_ALONE)

    for side in cases:
        side.mismatches = []
    try:
        comparison = _of_cases(question, cases, payload, is_sequence)
    except BrokenAnswer:
        b = None if question.b is None else _label(question.b, cases)
        comparison = Comparison(_label(question.a, cases), b, payload.label, [])
    if payload.one_of_many:
        comparison.payload = f"{payload.label} #{payload.index}"
    for side in cases:
        comparison.findings += said_of(side.name, side.mismatches) if question.b else side.mismatches
    comparison.findings += _findings(cases)
    if not comparison.ok or faults_in(comparison.findings):
        comparison.help = None
    return comparison


def _of_cases(question: Question, cases: dict[ServedSide, Case], payload: Payload, is_sequence: bool) -> Comparison:
    if question.b is None:
        ((side, case),) = cases.items()
        outputs, notes = against_itself(side, case, question.criteria)
        return Comparison(side.label(case), None, payload.label, outputs, notes)
    if question.find_cause:
        return _with_search(question, cases, payload)
    answers = [_answer(side, cases) for side in (question.a, question.b)]
    comparison = of_answers(answers[0], answers[1], payload.label, question.criteria, len(cases) == 2)
    if not is_sequence:
        _look_for_ignored_input(comparison, question, cases, answers)
    return comparison


def _label(side: Side, cases: dict[ServedSide, Case]) -> str:
    return side.label if isinstance(side, SavedSide) else side.label(cases[side])


def _answer(side: Side, cases: dict[ServedSide, Case], retries: int | None = None) -> SavedSide:
    if isinstance(side, SavedSide):
        return side
    return SavedSide(side.label(cases[side]), side.ask(cases[side], retries))


def _findings(cases: dict[ServedSide, Case]) -> list[Finding]:
    """What the check says of the payload, once where both sides say the same."""
    distinct = {
        (finding.code, finding.message): finding for side, case in cases.items() for finding in side.findings(case)
    }
    return list(distinct.values())


def _with_search(question: Question, cases: dict[ServedSide, Case], payload: Payload) -> Comparison:
    from servedebug.compare.framings import photo_in  # It imports Pillow.

    model = question.b
    assert isinstance(model, ServedSide)
    if any(map(needs_splitting, cases.values())):
        raise UsageError(
            f"{switch('--find-cause')} sends the payload whole, and that is over a side's batch limit. Pass a few rows."
        )
    case = cases[model]
    plan = search.plan_for(inputs_of(case), len(cases), photo_in(payload, model, case))
    if question.say:
        most = plural(plan.most_requests, "request")
        question.say(f"{switch('--find-cause')} may send up to {most} ({model.label(case)})")
    # A retry would be a request beyond those announced.
    a, b = (_answer(side, cases, retries=0) for side in (question.a, model))
    comparison = of_answers(a, b, payload.label, question.criteria, len(cases) == 2)
    comparison.search = search.search(
        plan, a.outputs, b.outputs, lambda inputs: model.ask(model.with_inputs(case, inputs), 0), question.criteria
    )
    comparison.outputs = [_without_advice(output) for output in comparison.outputs]
    return comparison


def _without_advice(output: OutputComparison) -> OutputComparison:
    """The search has the last word on what to do about an unexplained difference."""
    if output.ok or output.cause or output.total is None:
        return output
    return replace(output, message="the values show no cause by themselves", help=None)


def _look_for_ignored_input(
    comparison: Comparison, question: Question, cases: dict[ServedSide, Case], answers: list[SavedSide]
) -> None:
    """One row can't show that an answer never changes, so an unexplained difference costs each model a request more."""
    if all(output.ok or output.cause or output.max_abs is None for output in comparison.outputs):
        return
    unmoved: dict[str, set[str]] = {}
    for side, answer in zip((question.a, question.b), answers):
        if isinstance(side, ServedSide):
            unmoved[side.name] = _unmoved_outputs(side, cases[side], answer.outputs)
    for place, output in enumerate(comparison.outputs):
        names = {"A": output.name, "B": output.paired_with}
        deaf = [side for side, constant in unmoved.items() if names[side] in constant]
        if len(deaf) == 1 and not (output.ok or output.cause):
            cause = ignores_input(deaf[0], "a second request, with made-up values, got exactly the same answer")
            comparison.outputs[place] = with_cause(output, cause)


def _unmoved_outputs(side: ServedSide, case: Case, answer: list[Output]) -> set[str]:
    inputs = inputs_of(case)
    other = samples.another_sample(inputs)
    # An output may depend only on an input that we can't vary, such as text.
    if other is None or any(np.array_equal(other[name], inputs[name]) for name in inputs if not is_companion(name)):
        return set()
    with suppress(RequestError):
        again = {output.name: output.data for output in side.ask(side.with_inputs(case, other))}
        floats = [output for output in answer if output.data.dtype.kind == "f" and output.name in again]
        return {output.name for output in floats if np.array_equal(output.data, again[output.name])}
    return set()
