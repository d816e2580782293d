"""Threads that take one call after another, as starting one for each is a tenth of a small call's time.

The standard library's pool won't do: the interpreter waits for its threads on the way out, also for a call that hangs.
"""

import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

_IDLE_SECONDS = 0.2

Inbox = queue.SimpleQueue[Callable[[], None]]
_idle: list[Inbox] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def in_background(job: Callable[[], None]) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put(job)


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
            _idle.append(inbox)
        except queue.Empty:
            # If the inbox is no longer on the list, a caller has just taken it, and its job is on the way.
            with suppress(ValueError):
                _idle.remove(inbox)
                return
