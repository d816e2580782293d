"""What waits for diagnosis, which runs in a thread of its own so that the client never waits for it."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from contextvars import Context
from typing import Protocol

from servedebug.core.limits import MIB
from servedebug.traffic.exchanges import Exchange, StreamAnswer
from servedebug.traffic.watch.events import Seen

_MOST_WAITING, _MOST_WAITING_BYTES = 20_000, 128 * MIB
_MOST_KINDS = 10_000
_LONGEST_LAG_SECONDS = 2.0
# A kind of call that has had this many checks gets more only while checking takes under this share of the time.
_ENOUGH_OF_A_KIND, _BUSIEST_SHARE = 100, 0.1
_IDLE_SECONDS = 1.0
# A client starts by loading NumPy, whose threads take every core for a moment. Our own imports would only slow that.
_HEAD_START_SECONDS = 0.05


class Handler(Protocol):
    def handle(self, seen: Seen) -> None: ...
    def idle(self) -> None: ...


class Backlog:
    """When it falls behind, a call that is like one already checked is only counted."""

    def __init__(self, make_handler: Callable[[], Handler], context: Context, is_sparing: bool) -> None:
        self.turned_away: Counter[str] = Counter()  # by status, the calls for which there was no room at all
        self._make_handler = make_handler
        self._waiting: queue.Queue[tuple[float, Seen] | None] = queue.Queue()
        self._is_needed = threading.Event()
        self._lock = threading.Lock()
        self._bytes = 0
        self._checked_kinds: Counter[Hashable] = Counter()
        self._is_sparing = is_sparing  # it leaves the machine to a client that is busy
        self._started = time.monotonic()
        self._seconds_checking = 0.0
        self._error: Exception | None = None
        self._thread = threading.Thread(target=context.run, args=[self._work], daemon=True)

    def start(self) -> None:
        """What is offered before this waits."""
        self._thread.start()

    def offer(self, seen: Seen) -> None:
        with self._lock:
            is_crowded = self._bytes > _MOST_WAITING_BYTES
            is_full = self._waiting.qsize() >= _MOST_WAITING
            if isinstance(seen, Exchange) and is_full:
                self.turned_away[seen.status] += 1
                return
            if isinstance(seen, StreamAnswer) and (is_full or is_crowded) and seen.size > 1024:
                return  # a large message is no error
            if isinstance(seen, Exchange) and is_crowded:
                seen = seen.without_body()._replace(skipped=True)
            self._bytes += getattr(seen, "size", 0)
        self._waiting.put((time.monotonic(), seen))
        self._is_needed.set()

    def wait(self) -> None:
        """Until all that has been offered is diagnosed."""
        if self._thread.is_alive():
            self._waiting.join()

    def finish(self) -> None:
        if self._thread.ident is None:
            self.start()
        self._waiting.put(None)
        self._is_needed.set()
        self._thread.join()
        if self._error:
            raise self._error

    def _work(self) -> None:
        """A fault of ours is raised by `finish`, as the client must run to its end whatever happens here."""
        if self._is_sparing:
            self._is_needed.wait(_HEAD_START_SECONDS)
        handler = None
        try:
            handler = self._make_handler()
        except Exception as error:
            self._error = error
        while item := self._next(handler):
            arrived, seen = item
            try:
                if handler:
                    self._handle(handler, self._skipped_if_late(seen, arrived))
            except Exception as error:
                self._error = self._error or error
            with self._lock:
                self._bytes -= getattr(seen, "size", 0)
            self._waiting.task_done()
        self._waiting.task_done()

    def _handle(self, handler: Handler, seen: Seen) -> None:
        began = time.thread_time()
        handler.handle(seen)
        self._seconds_checking += time.thread_time() - began

    def _next(self, handler: Handler | None) -> tuple[float, Seen] | None:
        try:
            return self._waiting.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            if handler:
                handler.idle()
        return self._waiting.get()

    def _skipped_if_late(self, seen: Seen, arrived: float) -> Seen:
        if not isinstance(seen, Exchange) or seen.skipped:
            return seen
        refusal = b"" if seen.reply.status == 200 else seen.reply.body[:200]
        path = (seen.wire.path or "").partition("?")[0]
        kind = (seen.access.origin, path, seen.caller, seen.status, refusal, len(seen.wire.body).bit_length())
        now = time.monotonic()
        checked = self._checked_kinds[kind]
        is_late = now - arrived > _LONGEST_LAG_SECONDS
        is_busy = self._is_sparing and self._seconds_checking > (arrived - self._started) * _BUSIEST_SHARE
        if (checked and is_late) or (checked >= _ENOUGH_OF_A_KIND and is_busy):
            return seen._replace(skipped=True)
        if checked or len(self._checked_kinds) < _MOST_KINDS:
            self._checked_kinds[kind] += 1
        return seen
