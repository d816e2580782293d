"""Read one error with the patterns of those who could have written it, and word its causes for the situation."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from servedebug.core.advice import marked
from servedebug.core.catalogue import CODES, Stage
from servedebug.core.cause import Cause
from servedebug.core.model import Model
from servedebug.core.text import shorten
from servedebug.explain import releases, steps, tables, unknown
from servedebug.explain.loads import LoadOutcome, outcomes_in
from servedebug.explain.origin import ErrorOrigin, ensembles_in, origin_of
from servedebug.explain.patterns import ECHOES, MODEL_CODE, RELEASES_DIFFER, UNEXPLAINED
from servedebug.explain.tables import PatternRow
from servedebug.explain.texts import ErrorText, QuotedFrame, message_of
from servedebug.servers.registry import SERVERS

OF_THE_BODY = (Stage.FRAMING, Stage.SYNTAX, Stage.ENVELOPE, Stage.TENSOR)
_NEVER_THE_REQUEST = (MODEL_CODE, RELEASES_DIFFER, "export", "numpy-2", "client")
# Only a body that came over HTTP can have these faults.
_OF_HTTP = ("invalid-json", "double-encoded", "trailing-data", "wrong-header")
_OF_THE_WIRE = (*_OF_HTTP, "wrong-envelope", "wrong-url", "wrong-method")
_IS_PASSED_ON = re.compile(r"StatusCode\.|InferenceServerException: \[|HTTPError")
_LONGEST_HARMLESS_LINE = 700


class Setting(NamedTuple):
    """What is known beside the text."""

    kind: str | None = None
    release: str | None = None  # Triton's
    ensemble_named: Callable[[str], Model | None] = lambda name: None


class Reading(NamedTuple):
    """One failure."""

    causes: list[Cause]  # most likely first
    row: PatternRow | None = None  # the pattern that gave them
    from_within: bool = False  # it arose while a model loaded, or in an inner model: not in the client's request

    @property
    def at_the_door(self) -> bool:
        """Only a check that the server makes before the model runs can show that other bytes were sent."""
        return self.row is not None and self.row.table.at_the_door and not self.row.pattern.last_resort

    @property
    def is_vague(self) -> bool:
        """Another text may say more."""
        return self.row is None or self.row.pattern.last_resort or self.causes[0].cause in ECHOES


def causes_of(text: str, kind: str | None = None, model: Model | None = None) -> list[Cause]:
    """The likely causes of a server's answer, most likely first.

    With the server's `kind`, no other server's are given. With the `model` that was called, an ensemble's error is
    laid at the step that wrote the tensor.
    """
    setting = Setting(
        kind if kind in SERVERS else None,
        releases.as_tag(model.server_version) if model and model.server == "triton" and model.server_version else None,
        lambda name: model if model and model.name == name else None,
    )
    failed = [outcome for outcome in outcomes_in(text, setting.kind) if outcome.reason is not None]
    if failed:
        return read_failed_load([outcome for outcome in failed if outcome.model == failed[0].model], setting).causes
    return read_error(text, setting).causes


def read_error(text: str, setting: Setting) -> Reading:
    """Any error but a model's failure to load."""
    if harmless := read_harmless(text.strip()):
        return harmless
    message = message_of(text)
    reading = _best_reading(message, setting)
    says_nothing = not reading.causes or reading.causes[0].cause in ECHOES
    if message.is_at_start and (says_nothing or not reading.causes[0].is_of_loading):
        return read_failed_load([LoadOutcome(None, text)], setting)
    if says_nothing and message.in_server:
        words = shorten(message.exception or message.whole.partition(" At: ")[0], 400)
        if words.endswith("(most recent call last):"):
            words = "an exception, and its traceback is cut before the line that names it"
        who = "the model's own code" if message.frame else "the server's or the model's code"
        reading = Reading([Cause("model-failed", UNEXPLAINED, f"{who} raised {words}", "", writer="model-code")])
    elif says_nothing and ensembles_in(message.whole):
        words = shorten(message.whole.rpartition("', ")[2].removesuffix('"}'), 400)
        reading = Reading([Cause("model-failed", UNEXPLAINED, f"a step answered: {words}", "")])
    if not reading.causes or reading.causes[0].code == "success":
        return reading
    return _in_its_situation(reading, message, setting)


def read_harmless(line: str) -> Reading | None:
    if "\n" in line or len(line) > _LONGEST_HARMLESS_LINE:
        return None
    reading = _first_reading(tables.HARMLESS, line, Setting())
    return reading if reading.causes else None


def read_failed_load(outcomes: Sequence[LoadOutcome], setting: Setting) -> Reading:
    """`outcomes` are the reasons that were given for one model."""
    outcomes = [outcome for outcome in outcomes if outcome.reason] or outcomes
    reasons = [message_of(outcome.reason or "") for outcome in outcomes]
    readings = [_as_load_fault(reason, outcome, setting) for reason, outcome in zip(reasons, outcomes)]
    reading = min(readings, key=lambda each: (each.is_vague, each.causes[0].cause in ECHOES))
    frame = next((reason.frame for reason in reasons if reason.frame), None)
    causes = [replace(cause, model=outcomes[0].model, request_at_fault=False) for cause in reading.causes]
    is_tritons = setting.release and outcomes[0].server == "triton"
    release = releases.as_tag(setting.release or "") if is_tritons else setting.release
    causes = [releases.with_release(cause, release) for cause in causes]
    return Reading([at_frame(causes[0], frame), *causes[1:]], reading.row, from_within=True)


def at_frame(cause: Cause, frame: QuotedFrame | None) -> Cause:
    if frame is None:
        return cause
    message = f"{marked(cause.message)} ({frame.file}:{frame.line})"
    return replace(cause, message=message, file=frame.file, line=frame.line, excerpt=frame.code)


def _best_reading(message: ErrorText, setting: Setting) -> Reading:
    """A traceback's last exception is read first. If that says little, the exceptions before it may say more."""
    rows = tables.ordered(setting.kind)
    readings = []
    if message.frame and message.frame.code and not message.in_server:
        readings.append(_first_reading(tables.WITH_CODE, f"{message.frame.code} {message.exception}", setting))
    readings += [_first_reading(rows, text, setting) for text in (message.exception, message.whole) if text]
    return min(readings, key=lambda each: (each.is_vague, not each.causes), default=Reading([]))


def _first_reading(rows: Iterable[PatternRow], text: str, setting: Setting) -> Reading:
    for row, match in tables.matches(rows, text):
        causes = row.pattern.causes_for(match, setting.release)
        return Reading([replace(cause, writer=row.table.writer) for cause in causes], row)
    return Reading([])


def _as_load_fault(reason: ErrorText, outcome: LoadOutcome, setting: Setting) -> Reading:
    """While a model loads, the only requests are its warm-up samples."""
    rows = [row for row in tables.WHILE_LOADING if not row.table.servers or outcome.server in row.table.servers]
    reading = _first_reading(rows, reason.whole, setting)
    if not reading.causes:
        reading = _best_reading(reason, setting)
    first = next(iter(reading.causes), None)
    if first and first.is_of_loading and first.cause != UNEXPLAINED:
        return reading._replace(causes=[cause for cause in reading.causes if cause.is_of_loading])
    if first is None or first.cause in (UNEXPLAINED, *ECHOES) or first.code == "success":
        return Reading([unknown.why_not_loaded(reason)])
    if first.code in ("connection-failed", "model-failed"):
        message = f"while it loaded: {marked(first.message)}"
        return reading._replace(causes=[replace(first, code="model-unavailable", message=message)])
    if outcome.server == "tfserving" or "warm" in reason.whole.lower():
        message = f"a warm-up request failed: {marked(first.message)}"
        help = "Correct the sample in model_warmup, or in the SavedModel's assets.extra."
        return reading._replace(causes=[replace(first, code="config-warmup", message=message, help=help)])
    if first.writer == "backend" and first.code == "wrong-shape" and not unknown.raised_by_python(reason.whole):
        help = "No request is involved: those sizes come from dims and max_batch_size. Make them fit the model file."
        return reading._replace(causes=[replace(first, code="model-mismatch", help=help)])
    return Reading([unknown.why_not_loaded(reason)])


def _in_its_situation(reading: Reading, message: ErrorText, setting: Setting) -> Reading:
    """Say where the error arose and who can be at fault, and leave out the causes that can't hold there."""
    around = ensembles_in(message.whole)
    ensembles = steps.ensembles_around(around, setting.ensemble_named)
    origin = origin_of(message.whole, [step.model for ensemble in ensembles for step in ensemble.steps])
    is_within = origin.is_inner or bool(around)
    first, *rest = (
        replace(
            releases.with_release(cause, setting.release),
            model=cause.model or origin.model or next(iter(around), None),
            request_at_fault=_request_at_fault(cause, message, reading.at_the_door and not is_within),
        )
        for cause in _possible(reading.causes, message, is_within, setting)
    )
    if first.cause == UNEXPLAINED and not first.is_of_loading:
        first = _with_honest_help(first, message, bool(around))
    if is_within:
        first = _within(first, reading, message, origin, ensembles)
    # The line of a client that only passes a server's refusal on is no part of the cause.
    if message.in_server or (first.writer in ("client", "model-code") and not _IS_PASSED_ON.search(message.exception)):
        first = at_frame(first, message.frame)
    return Reading([first, *rest], reading.row, from_within=origin.is_inner)


def _possible(causes: list[Cause], message: ErrorText, is_within: bool, setting: Setting) -> list[Cause]:
    excluded: tuple[str, ...] = ()
    if is_within:
        excluded = _OF_THE_WIRE
    elif re.search(r"StatusCode\.|rpc error: ", message.whole):
        excluded = _OF_HTTP
    possible = [each for each in causes if each.code not in excluded and not releases.rules_out(each, setting.release)]
    return possible or causes


def _request_at_fault(cause: Cause, message: ErrorText, at_the_door: bool) -> bool | None:
    if cause.is_of_loading or cause.cause in _NEVER_THE_REQUEST:
        return False
    if cause.cause == UNEXPLAINED and unknown.is_slip_in_code(cause.message):
        return False
    if at_the_door and not message.in_server and CODES[cause.code].stage in OF_THE_BODY:
        return True
    return None


def _with_honest_help(cause: Cause, message: ErrorText, in_ensemble: bool) -> Cause:
    help = unknown.blame(cause.message)
    if not in_ensemble:
        help += f" {unknown.next_step(message)}"
    is_of_code = message.frame is not None or unknown.raised_by_python(cause.message)
    return replace(cause, help=help, writer="model-code" if is_of_code else cause.writer)


def _within(cause: Cause, reading: Reading, message: ErrorText, origin: ErrorOrigin, ensembles: list[Model]) -> Cause:
    is_refusal = reading.at_the_door and CODES[cause.code].stage in OF_THE_BODY and not message.in_server
    if origin.is_called_by_code:
        help = marked(cause.help)
        if cause.request_at_fault is None:
            help += " The calling model's code builds that call, so the request itself may be right."
        cause = replace(cause, message=f"in {origin.phrase}: {marked(cause.message)}", help=help)
    elif origin.is_inner and is_refusal:
        cause = steps.refused_by_step(cause, message.whole, origin, ensembles)
    elif origin.is_inner:
        cause = replace(cause, message=f"in {origin.phrase}: {marked(cause.message)}")
    if origin.ensembles and not cause.is_of_loading and cause.code != "wrong-sequence":  # trace refuses sequences
        trace = steps.trace_command(origin.ensembles[0])
        cause = replace(cause, help=f"{marked(cause.help)} {trace} shows what each step gives, and which is at fault.")
    return cause
