"""Try again when the failure says nothing about the request."""

import random
import time
from collections.abc import Callable

from servedebug.core.errors import ServerError
from servedebug.core.wire import Reply

FIRST_DELAY = 0.1
LONGEST_DELAY = 60.0
_PASSING_STATUSES = (429, 502, 503)
_PASSING_ERRORS = ("connection-failed", "connection-lost")


def _asked_delay(reply: Reply) -> float:
    text = (reply.header("Retry-After") or "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    from email.utils import parsedate_to_datetime

    try:
        return parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def with_retries(attempt: Callable[[], Reply], retries: int, patience: float = LONGEST_DELAY) -> Reply:
    """`patience` bounds the total wait; a server that asks for more isn't tried again."""
    for number in range(retries):
        delay = FIRST_DELAY * 2 ** min(number, 6) * random.uniform(0.5, 1.5)
        try:
            reply = attempt()
        except ServerError as error:
            if error.code not in _PASSING_ERRORS or delay > patience:
                raise
        else:
            delay = max(delay, _asked_delay(reply))
            if reply.status not in _PASSING_STATUSES or delay > patience:
                return reply
        time.sleep(delay)
        patience -= delay
    return attempt()
