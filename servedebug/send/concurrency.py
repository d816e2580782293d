"""Keep several requests in flight, and their answers in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


class Job(Generic[T]):
    def __init__(self, run: Callable[[], T], alone: bool = False) -> None:
        self.run = run
        self.alone = alone  # nothing else may be in flight beside it


def in_order(jobs: Iterable[Job[T]], concurrency: int) -> Generator[T, None, None]:
    """Each job's result, in the order of the jobs. Closing the iterator starts no more of them."""
    if concurrency == 1:
        yield from (job.run() for job in jobs)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(concurrency)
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
                waiting.append(pool.submit(job.run))
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _failing_in_turn(jobs: Iterable[Job[T]]) -> Iterator[Job[T]]:
    """A job that can't even be made fails in its turn, after the answers to those before it."""
    try:
        yield from jobs
    except Exception as error:
        failure = error

        def fail() -> T:
            raise failure

        yield Job(fail, alone=True)
