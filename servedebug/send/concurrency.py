"""Keep several requests in flight, and their answers in order."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from queue import SimpleQueue
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


class Job(Generic[T]):
    def __init__(self, run: Callable[[], T], alone: bool = False) -> None:
        self.run = run
        self.alone = alone  # nothing else may be in flight beside it


def in_order(jobs: Iterable[Job[T]], concurrency: int, ahead: list[T] | None = None) -> Generator[T, None, None]:
    """Each job's result, in the order of the jobs.

    Closing the iterator starts no more of them. The results that are ready by then, before their turn, go to `ahead`.
    """
    if concurrency == 1:
        return (job.run() for job in jobs)
    return in_threads(jobs, concurrency, ahead)


def in_threads(
    jobs: Iterable[Job[T]], concurrency: int, ahead: list[T] | None, is_last: Callable[[T], bool] = lambda result: False
) -> Generator[T, None, None]:
    """As `in_order`, but even one job at a time runs in a thread, while the caller makes the next and uses the last.

    A thread that has had an exception, or a result that `is_last`, starts no other job. The caller must stop there too.
    """
    workers: _Workers[T] = _Workers(concurrency, is_last)
    waiting: deque[Future[T]] = deque()
    try:
        for job in _failing_in_turn(jobs):
            # Twice as many are queued as run, so that one slow answer doesn't idle the other threads.
            most = 0 if job.alone else 2 * concurrency - 1
            while len(waiting) > most:
                yield waiting.popleft().result()
            if job.alone:
                yield job.run()
            else:
                waiting.append(workers.submit(job))
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            if not future.cancel() and future.done() and future.exception() is None and ahead is not None:
                ahead.append(future.result())
        workers.dismiss()


class _Workers(Generic[T]):
    """Daemon threads. Python waits for a ThreadPoolExecutor's on its way out, so Ctrl-C would wait for the server."""

    def __init__(self, most: int, is_last: Callable[[T], bool]) -> None:
        self._most = most
        self._is_last = is_last
        self._count = 0
        self._queue: SimpleQueue[tuple[Job[T], Future[T]] | None] = SimpleQueue()

    def submit(self, job: Job[T]) -> Future[T]:
        from concurrent.futures import Future

        future: Future[T] = Future()
        self._queue.put((job, future))
        if self._count < self._most:
            self._count += 1
            threading.Thread(target=self._work, daemon=True).start()
        return future

    def _work(self) -> None:
        for job, future in iter(self._queue.get, None):
            if not future.set_running_or_notify_cancel():
                continue
            try:
                result = job.run()
            except BaseException as error:
                future.set_exception(error)
                return
            future.set_result(result)
            if self._is_last(result):
                return

    def dismiss(self) -> None:
        for _ in range(self._count):
            self._queue.put(None)


def _failing_in_turn(jobs: Iterable[Job[T]]) -> Iterator[Job[T]]:
    """A job that can't even be made fails in its turn, after the answers to those before it."""
    try:
        yield from jobs
    except Exception as error:
        failure = error

        def fail() -> T:
            raise failure

        yield Job(fail, alone=True)
