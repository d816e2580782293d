"""The smoke test: each model is ready, answers an example, and keeps to its signature."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from servedebug.compare import samples
from servedebug.compare.sides import ServedSide
from servedebug.core.advice import marked, option
from servedebug.core.errors import ModelError, ServedebugError, ServerError, UsageError
from servedebug.core.findings import has_errors
from servedebug.core.model import Listing, Model, ModelList, Signature
from servedebug.core.options import Options
from servedebug.core.payload import Payload
from servedebug.core.result import ANSWER_MISMATCH, Result
from servedebug.core.text import plural
from servedebug.example.building import example_case
from servedebug.explain.unknown import is_slip_in_code
from servedebug.target.resolver import Resolver
from servedebug.verify.outcomes import NOT_READY, stopped_by, with_answer
from servedebug.verify.result import TestResult

_READY = ("READY", "AVAILABLE", "on disk", "not asked")
_PAUSE_SECONDS = 0.25
# No other values would get an answer where the error has one of these codes or statuses.
_BROKEN = ("model-unavailable", "bad-model-file", "model-loading", "unknown-model", ANSWER_MISMATCH)
_NOT_SERVING = (404, 502, 503, 504)
_CRASHED = re.compile(r"Stub process .{0,200} is not healthy")
_OWN_REQUEST = "To test it, put a real request at FOLDER/MODEL/NAME.json, and pass that folder."


class ModelVersion(NamedTuple):
    """One version of a model. None leaves that choice to the server, or to the options."""

    model: str | None
    version: str | None = None


def subjects_of(options: Options) -> list[ModelVersion]:
    """What the server lists, once it has started and loaded its models, or --wait has run out."""
    deadline = time.monotonic() + options.wait
    while True:
        waiting = options._replace(wait=max(deadline - time.monotonic(), 0), run=False)
        target = Resolver(waiting).resolve(listing_will_do=True)
        if isinstance(target.error, ServerError) and target.error.code != "model-loading":
            raise target.error
        if target.models is None:
            if target.error and target.route.model is None:
                raise target.error
            return [ModelVersion(None)]
        if time.monotonic() >= deadline or not _may_be_starting(target.models):
            return _listed(target.models, options)
        time.sleep(_PAUSE_SECONDS)


def _may_be_starting(models: ModelList) -> bool:
    """A model that isn't ready, and has no reason for it, may yet be loaded."""
    pending = [entry for entry in models.models if entry.state not in (*_READY, "END") and not entry.reason]
    return bool(pending) or (models.complete and not models.models)


def _listed(models: ModelList, options: Options) -> list[ModelVersion]:
    if not models.models and not models.complete:
        raise UsageError(f"this server doesn't list its models. Name one with {option('-m')}, or pass a folder.")
    if not models.models:
        raise ModelError(
            f"{models.source} lists no models, so nothing was tested", "Look at its repository and its log."
        )
    subjects = []
    for name, entries in groupby(sorted(models.models, key=_order), key=lambda entry: entry.name):
        # A version that a newer one replaced is still listed, and is no fault while another is served.
        versions = [
            entry.version for entry in entries if entry.state in _READY or entry.reason not in (None, "unloaded")
        ]
        if len(versions) < 2 or options.model_version is not None:
            versions = [None]
        subjects += [ModelVersion(name, version) for version in versions]
    return subjects


def _order(entry: Listing) -> tuple[str, int, str]:
    return entry.name, len(entry.version or ""), entry.version or ""


def smoke_tests(subject: ModelVersion, options: Options) -> Iterator[TestResult]:
    """One test, or one for each signature of a model that has no default one."""
    options = options._replace(
        wait=0, model=subject.model or options.model, model_version=subject.version or options.model_version
    )
    side = ServedSide("the model", options)
    with side.pipeline:
        target = side.pipeline.resolver.resolve()
        test = TestResult(str(target.route.model or subject.model), None, "passed", "", version=subject.version)
        try:
            model = target.require_model()
        except (ModelError, ServerError) as error:
            yield stopped_by(error, test)
            return
        test = replace(test, model=target.route.model or model.name or "the model")
        if model.signature(target.route.signature) or not model.signatures:
            yield _tested(side, model, test)
            return
    for signature in model.signatures:
        side = ServedSide("the model", options._replace(signature=signature.name))
        with side.pipeline:
            yield _tested(side, model, replace(test, signature=signature.name))


def _tested(side: ServedSide, model: Model, test: TestResult) -> TestResult:
    local = side.pipeline.resolver.resolve().local
    signature = model.signature(side.pipeline.options.signature)
    unsure = replace(test, outcome="uncertain", help=_OWN_REQUEST)
    try:
        if local is not None and (failure := local.load_failure()) is not None:
            return replace(with_answer(failure, test), message=NOT_READY)
        if model.sequence:
            return replace(unsure, message="it is ready, and keeps state, so nothing was sent")
        if signature is None or not signature.inputs_known:
            return replace(unsure, message="it is ready, and declares no inputs to make up")
        result, is_about_our_values = _answer(side, signature)
    except UsageError as error:
        return replace(unsure, message="no example could be made or run", help=marked(error))
    except ServedebugError as error:
        return stopped_by(error, test)

    test = with_answer(result, test)
    if is_about_our_values:
        message = "it is ready, and refuses our made-up values"
        return replace(test, outcome="uncertain", message=message, help=_OWN_REQUEST)
    if not test.ok:
        return test
    message = f"it answers with {plural(len(result.outputs), 'output')}"
    if signature.outputs:
        message += ", as its signature says"
    if any(output.non_finite for output in result.outputs):
        message += ", but with NaN or infinity"
    return replace(test, message=message, findings=[])  # What remains is about values that the user didn't choose.


def _answer(side: ServedSide, signature: Signature) -> tuple[Result, bool]:
    """The answer to an example, and whether it is an error that a real request might not get."""

    def ask(payload: Payload) -> tuple[Result, bool]:
        case = side.pipeline.case(payload)
        result = side.answer(case)
        return result, _is_about_our_values(result, was_sent=bool(case.wire) and not has_errors(case.findings))

    # Several rows show more than one, but the smallest request is the likeliest to be taken.
    result, is_refused = ask(samples.example(side, as_printed=False))
    if is_refused:
        result, is_refused = ask(samples.example(side, as_printed=True))
    optional = [spec.name for spec in signature.inputs if spec.optional]
    given = {output.name for output in result.outputs}
    if optional and given and any(finding.tensor not in given for finding in result.mismatches):
        # An output may be absent only because the example left out the input that it comes from.
        whole = example_case(side.pipeline, 1, dict.fromkeys(optional, 1), 0)
        return ask(Payload("example", wire=whole.wire, url=whole.path, start=None))
    return result, is_refused


def _is_about_our_values(result: Result, was_sent: bool) -> bool:
    if result.error is None or result.status in _NOT_SERVING:
        return False
    if (was_sent and result.status is None) or _CRASHED.search(result.error):  # A hang or a crash is no refusal.
        return False
    # A name may be unbound only because our values took none of the branches that set it.
    if is_slip_in_code(result.error) and "UnboundLocalError" not in result.error:
        return False
    codes = {cause.code for cause in result.causes} | {finding.code for finding in result.findings}
    return codes.isdisjoint(_BROKEN)
