"""Hand exchanges to the diagnosing process, and keep that process alive, without ever holding up traffic."""

import multiprocessing
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from servedebug.core.text import plural
from servedebug.traffic.exchanges import MOST_WAITING, MOST_WAITING_BYTES, Exchange, Screen, StreamAnswer
from servedebug.traffic.proxy.worker import Assignment

_PROCESSES = multiprocessing.get_context("spawn")  # gRPC doesn't survive a fork
_DRAIN_SECONDS = 5.0
_SECONDS_BETWEEN_STARTS = 1.0
_SECONDS_BETWEEN_NOTICES = 5.0


class WorkerQueue:
    """A queue bounded in items and bytes. When it is full, a check is skipped and traffic goes on.

    The forwarding thread calls `offer`, and a thread of our own does all that could block. Each counter has one
    writer, so no lock is needed.
    """

    def __init__(self, work: Callable[[Assignment, Any, Any], None], job: Assignment, screen: Screen) -> None:
        self._work, self._job, self._screen = work, job, screen
        self.statuses: Counter[str] = Counter()
        self._waiting: queue.SimpleQueue[tuple[int, Exchange | StreamAnswer]] = queue.SimpleQueue()
        self._turned_away = self._queued = self._bytes_in = 0  # written by the forwarding thread
        self._sent = self._lost = self._bytes_out = 0  # by the feeding thread
        self._handled = _PROCESSES.RawValue("q")  # by the diagnosing process
        self._deadline: float | None = None
        self._noticed, self._noticed_at = 0, -_SECONDS_BETWEEN_NOTICES
        self._feeder = threading.Thread(target=self._feed, daemon=True)

    @property
    def forwarded(self) -> int:
        return self.statuses.total()

    @property
    def skipped(self) -> int:
        """Final once `finish` has returned."""
        return self._turned_away + self._queued - int(self._handled.value)

    def offer(self, exchange: Exchange) -> None:
        """Count a request, and queue it for diagnosis if there is room."""
        index = self.forwarded
        self.statuses[exchange.status] += 1
        if not self._has_room(exchange.size):  # the answer can still be explained
            exchange = exchange.without_body()
        if self._has_room(exchange.size):
            self._queue(index, exchange)
        else:
            self._turned_away += 1

    def offer_answer(self, answer: StreamAnswer, is_error: bool) -> None:
        """A stream's sound messages may be many, so they leave half of the room to requests and errors."""
        if self._has_room(answer.size, MOST_WAITING if is_error else MOST_WAITING // 2):
            self._queue(self.forwarded - 1, answer)
        elif is_error:
            self._turned_away += 1

    def _has_room(self, size: int, most_waiting: int = MOST_WAITING) -> bool:
        waiting = self._queued - int(self._handled.value) - self._lost
        return waiting < most_waiting and size <= MOST_WAITING_BYTES - (self._bytes_in - self._bytes_out)

    def _queue(self, index: int, seen: Exchange | StreamAnswer) -> None:
        self._queued += 1
        self._bytes_in += seen.size
        self._waiting.put((index, seen))

    def start(self) -> None:
        self._start_process()
        self._feeder.start()

    def finish(self) -> None:
        """Give what is waiting a few seconds, and have the summary printed."""
        if not self._feeder.is_alive():
            return
        self._deadline = time.monotonic() + _DRAIN_SECONDS
        self._feeder.join(_DRAIN_SECONDS + 1)
        self._process.join(2 * _DRAIN_SECONDS)
        self._process.kill()

    def _start_process(self) -> None:
        inbox, self._pipe = _PROCESSES.Pipe(duplex=False)
        self._process = _PROCESSES.Process(target=self._work, args=(self._job, inbox, self._handled), daemon=True)
        self._process.start()
        self._started_at = time.monotonic()
        inbox.close()  # so that a write fails once the process is gone

    def _feed(self) -> None:
        while self._deadline is None or (time.monotonic() < self._deadline and not self._waiting.empty()):
            try:
                item = self._waiting.get(timeout=0.1)
            except queue.Empty:
                item = None
            if not self._process.is_alive():
                self._restart()
            if item:
                self._send(*item)
            self._notice_skips()
        with suppress(OSError):
            self._pipe.send(None)

    def _send(self, index: int, exchange: Exchange | StreamAnswer) -> None:
        self._sent += 1
        try:
            self._pipe.send((index, exchange))
        except OSError:
            self._process.join(1)  # it is dying, and the next round starts another
        self._bytes_out += exchange.size

    def _restart(self) -> None:
        """What it had been sent isn't sent again, as one of those requests may be what killed it."""
        self._lost = self._sent - self._handled.value
        self._pipe.close()
        self._screen.say(
            f"the diagnosing process died ({_how(self._process.exitcode)}), and is being restarted. "
            "All traffic was forwarded; the summary's table starts anew."
        )
        time.sleep(max(0.0, self._started_at + _SECONDS_BETWEEN_STARTS - time.monotonic()))
        self._start_process()

    def _notice_skips(self) -> None:
        now = time.monotonic()
        if self._turned_away > self._noticed and now - self._noticed_at > _SECONDS_BETWEEN_NOTICES:
            self._noticed, self._noticed_at = self._turned_away, now
            self._screen.say(f"{plural(self._noticed, 'check')} skipped so far, to keep up; all traffic was forwarded")


def _how(exit_code: int | None) -> str:
    if exit_code is not None and exit_code < 0:
        return f"signal {-exit_code}"
    return f"exit code {exit_code}"
