"""The outcomes that both kinds of test share: a model that isn't there, and an answer that breaks its signature."""

from dataclasses import replace

from servedebug.core.advice import marked
from servedebug.core.catalogue import CODES
from servedebug.core.errors import ModelError, ServedebugError
from servedebug.core.findings import Effect, Finding, faults_in
from servedebug.core.result import Result
from servedebug.verify.result import TestResult

NOT_READY = "the model isn't ready"


def stopped_by(error: ServedebugError, test: TestResult) -> TestResult:
    """The test, failed by an error that would have ended another command."""
    if isinstance(error, ModelError) and error.code in CODES:
        finding = Finding(error.code, Effect.REFUSED, marked(error.problem), marked(error.help))
        message = NOT_READY if error.code == "model-unavailable" else "the model isn't there"
        return replace(test, outcome="failed", message=message, findings=[finding])
    return replace(test, outcome="failed", message="there is no answer", error=error)


def with_answer(result: Result, test: TestResult) -> TestResult:
    """The test, failed if the answer is an error or breaks the signature, and else with the findings that it has."""
    test = replace(test, findings=faults_in(result.findings))
    if result.error is not None:
        return replace(test, outcome="failed", message=_refusal_words(result), refusal=result)
    if result.mismatches:
        return replace(test, outcome="failed", message="the answer doesn't keep to the signature")
    if not result.outputs:
        help = "Look at the model's code or its log, for outputs that it doesn't return."
        return replace(test, outcome="failed", message="the answer has no outputs", help=help)
    return test


def _refusal_words(result: Result) -> str:
    if any(cause.code in ("model-unavailable", "bad-model-file") for cause in result.causes):
        return NOT_READY
    if result.status is None and any(finding.effect is Effect.REFUSED for finding in result.findings):
        return "the request doesn't fit the model"
    return "the answer is an error"
