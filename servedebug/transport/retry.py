"""Try again when the failure says nothing about the request."""

import random
import re
import time
from collections.abc import Callable

from servedebug.core.errors import ServerError
from servedebug.core.text import one_line
from servedebug.core.wire import Reply
from servedebug.formats.http.error_body import words_in
from servedebug.transport.failures import StreamBroken, is_models_own

DEFAULT_RETRIES = 5
FIRST_DELAY = 0.1
LONGEST_DELAY = 60.0
_PASSING_STATUSES = (429, 502, 503)
_PASSING_ERRORS = ("connection-failed", "connection-lost")
# These come with a 429 or a 503, and will come again however long we wait.
_LASTING = re.compile(rb"is restricted|larger than max|OOM when allocating|unknown model|metadata size exceeds")
_RESET_BEHIND_A_GATEWAY = re.compile(rb"reset reason: (?:connection termination|remote reset)")

Outcome = Reply | ServerError


def with_retries(
    attempt: Callable[[], Reply],
    retries: int | None,
    patience: float = LONGEST_DELAY,
    say: Callable[[str], None] | None = None,
) -> Reply:
    """`patience` bounds the total wait; a server that asks for more isn't tried again. `say` is told of each retry.

    Where `retries` is None, a request that was delivered and got no answer is repeated only once: it may be what
    killed the server.
    """
    most = DEFAULT_RETRIES if retries is None else retries
    unanswered = 0
    number = 0
    while True:
        outcome = _outcome_of(attempt)
        if isinstance(outcome, Reply) and outcome.status == 200:
            return outcome
        unanswered += _went_unanswered(outcome)
        delay = max(FIRST_DELAY * 2 ** min(number, 6) * random.uniform(0.5, 1.5), _asked_delay(outcome))
        may_be_harmful = retries is None and unanswered > 1
        if number >= most or not _may_pass(outcome) or may_be_harmful or delay > patience:
            return _final(outcome, unanswered)
        number += 1
        if say:
            say(f"retry {number} of {most} in {delay:.1f} s: {_reason(outcome)}")
        time.sleep(delay)
        patience -= delay


def _outcome_of(attempt: Callable[[], Reply]) -> Outcome:
    try:
        return attempt()
    except ServerError as error:
        return error


def _may_pass(outcome: Outcome) -> bool:
    if isinstance(outcome, ServerError):
        return outcome.code in _PASSING_ERRORS and not isinstance(outcome, StreamBroken)
    if outcome.status not in _PASSING_STATUSES or _LASTING.search(outcome.body):
        return False
    return not is_models_own(outcome)


def _went_unanswered(outcome: Outcome) -> bool:
    """Whether the model server may have got the request, and then gave no answer."""
    if isinstance(outcome, ServerError):
        return outcome.code == "connection-lost"
    if outcome.status == 503:
        return bool(_RESET_BEHIND_A_GATEWAY.search(outcome.body))
    return outcome.status == 502


def _final(outcome: Outcome, unanswered: int) -> Reply:
    if isinstance(outcome, Reply):
        return outcome
    if unanswered and outcome.code == "connection-failed":
        raise ServerError(
            f"the server took the request, gave no answer and is now gone, so the request may have crashed it: "
            f"{_reason(outcome)}. Look in the server's log.",
            outcome.code,
        )
    raise outcome


def _reason(outcome: Outcome) -> str:
    if isinstance(outcome, ServerError):
        return str(outcome).partition(". ")[0]  # without the advice
    status = outcome.header("grpc-status") or outcome.status
    if words := one_line(words_in(outcome.body), 120):
        return f'the server answered {status}, "{words}"'
    return f"the server answered {status}"


def _asked_delay(outcome: Outcome) -> float:
    if isinstance(outcome, ServerError):
        return 0.0
    text = (outcome.header("Retry-After") or "").strip()
    if not text:
        return 0.0
    if text.isascii() and text.isdigit():
        return float(text)
    from email.utils import parsedate_to_datetime

    try:
        return parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
