"""A progress bar for long work. Only a command shows it, on a terminal, and once it has run for two seconds."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
Total = int | Callable[[], int | None] | None  # a function is asked only once the bar is about to show
DELAY = 2.0  # seconds, from the start of the command
_BRIEF = 0.2  # seconds. Work that ends sooner gets no bar, which would only flicker.


class _Screen:
    """What the process knows about its terminal."""

    wanted = False  # a Python caller's standard error isn't ours to draw on
    since = 0.0
    bar: "tqdm[Any] | None" = None


def show_on_terminal() -> None:
    """The command line calls this once."""
    _Screen.wanted = sys.stderr is not None and sys.stderr.isatty()
    _Screen.since = time.monotonic()


def clear() -> None:
    """Make room for a line of output. The bar comes back with the next step."""
    if _Screen.bar is not None:
        _Screen.bar.clear()


@contextmanager
def progress(unit: str, total: Total = None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount of work done. `unit` is a plural such as "rows", or "B" for bytes."""
    if not _Screen.wanted:
        yield lambda amount: None
        return
    started, done = time.monotonic(), 0
    shows_at = max(_Screen.since + DELAY, started + _BRIEF)
    bar: tqdm[Any] | None = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        done += amount
        if bar is not None:
            bar.update(amount)
        elif _Screen.bar is None and time.monotonic() >= shows_at:
            bar = _Screen.bar = _new_bar(unit, total() if callable(total) else total, time.monotonic() - started)
            bar.update(done)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
            _Screen.bar = None


def tracked(items: Iterable[T], unit: str, total: Total = None) -> Iterator[T]:
    """The items, with progress shown as each one is finished with."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    with progress(unit, total) as advance:
        for item in items:
            yield item
            advance(1)


def _new_bar(unit: str, total: int | None, seconds: float) -> "tqdm[Any]":
    """A bar for work that began `seconds` ago, so that even its first frame has the rate and the time left."""
    from tqdm import tqdm

    in_bytes = unit == "B"
    label = unit if in_bytes else f" {unit}"
    bar = tqdm(total=total, unit=label, unit_scale=in_bytes, leave=False, dynamic_ncols=True, delay=_BRIEF, miniters=1)
    bar.start_t -= seconds
    bar.last_print_t -= seconds
    return bar
