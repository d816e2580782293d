"""Find the line of the user's own code that a call comes from."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from weakref import WeakKeyDictionary

from .patching import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable, Iterator

    from .patching import Finish, Hook, Patcher

    Place = tuple[str, int]  # a file and a line

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SERVEDEBUG = os.path.dirname(os.path.dirname(os.path.dirname(FOLDER))) + os.sep
_EVENT_LOOP = os.path.join(_STANDARD_LIBRARY, "asyncio", "")
_THREADING = os.path.join(_STANDARD_LIBRARY, "threading.py")
_POOL_WORKERS = (
    os.path.join(_STANDARD_LIBRARY, "concurrent", "futures", "process.py"),
    os.path.join(_STANDARD_LIBRARY, "multiprocessing", "pool.py"),
)
_LOOP_STEPS = ("_run", "run_until_complete", "run", "worker", "_process_worker")
_LAYER_METHODS = ("intercept_", "send", "request", "handle_request", "handle_async_request")
_LIBRARIES_WITH_LAYERS = ("grpc", "requests", "httpx", "httpx2")
# These may lie anywhere, as after `pip install --target`.
_CLIENT_LIBRARIES = "tritonclient grpc requests urllib3 httpx httpcore aiohttp gevent geventhttpclient"
_CALLED_DIRECTLY = ("requests", "httpx", "urllib", "tritonclient")
_ORIGIN_DEPTH = 3
_MOST_LINES, _LONGEST_LINE = 12, 10_000

# Where each task, or piece of work for another thread, was started. Its own stack doesn't lead there.
_started_at: WeakKeyDictionary[Any, Place] = WeakKeyDictionary()


@lru_cache(4096)
def _is_users(file: str) -> bool:
    if file.startswith((_STANDARD_LIBRARY, _SERVEDEBUG, "<frozen", "src/gevent/")) or file.endswith((".pyx", ".pxi")):
        return False
    if f"site-packages{os.sep}" in file or f"dist-packages{os.sep}" in file:
        return False
    libraries = (sys.modules.get(name) for name in _CLIENT_LIBRARIES.split())
    return not any(file.startswith(path + os.sep) for each in libraries for path in getattr(each, "__path__", ()))


def first_of_users(places: Iterable[Place]) -> Place | None:
    return next((place for place in places if _is_users(place[0])), None)


def current_place(own_frames: int = 1) -> Place | None:
    """Looking at a frame is slow, so a caller may say how many, from its own outwards, are surely the hook's."""
    frame: Any = sys._getframe(own_frames).f_back
    layer = None
    while frame is not None:
        code = frame.f_code
        file = code.co_filename
        if _is_users(file):
            if not (code.co_name.startswith(_LAYER_METHODS) and _is_layer(frame)):
                return file, frame.f_lineno
            layer = file, frame.f_lineno
        elif code.co_name in _LOOP_STEPS:
            if file.startswith(_EVENT_LOOP):  # further out is only the line that started the loop
                return _place_of_task() or layer
            if file in _POOL_WORKERS:  # further out is only the line that made the pool
                return layer
            work = frame.f_locals.get("self")
            if type(work).__name__ == "_WorkItem" or file == _THREADING:
                return _started_at.get(work) or _place_of_greenlet() or layer
        frame = frame.f_back
    return _place_of_greenlet() or layer


def _is_layer(frame: Any) -> bool:
    """An interceptor, adapter or transport of the user's is called by the library, and only passes a call on."""
    outer = frame.f_back
    return outer is not None and library_of(outer) in _LIBRARIES_WITH_LAYERS


def library_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _place_of_task() -> Place | None:
    """The library's own coroutine was given to `gather`, `wait_for` or the like."""
    try:
        task = sys.modules["asyncio"].current_task()
    except RuntimeError:  # the loop isn't running yet
        return None
    if task is None:
        return None
    coroutine = getattr(task.get_coro(), "_coro", task.get_coro())  # aiohttp wraps its own
    origin = getattr(coroutine, "cr_origin", None) or ()
    return first_of_users((file, line) for file, line, _ in origin) or _started_at.get(task)


def _place_of_greenlet() -> Place | None:
    """tritonclient's HTTP `async_infer` sends from a greenlet."""
    greenlet = sys.modules.get("greenlet")
    if greenlet is None:
        return None
    return first_of_users(_places_from(getattr(greenlet.getcurrent(), "spawning_stack", None)))


def _places_from(frame: Any) -> Iterator[Place]:
    while frame is not None:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


@lru_cache(1024)
def described(place: Place | None) -> dict[str, Any] | None:
    """With the statement's text, which only this process can read: it may be a notebook's cell."""
    if place is None:
        return None
    import linecache

    file, line = place
    lines = []
    for number in range(line, line + _MOST_LINES):
        lines.append(linecache.getline(file, number)[:_LONGEST_LINE].rstrip())
        text = "".join(lines)
        if sum(map(text.count, "([{")) <= sum(map(text.count, ")]}")):
            break
    return {"file": file if file.startswith("<") else os.path.abspath(file), "line": line, "text": "\n".join(lines)}


def observe_tasks(patcher: Patcher, asyncio: Any) -> None:
    def on_create_task(*arguments: Any, **keywords: Any) -> Finish | None:
        place = current_place()
        if place is None:
            return None
        return lambda task, error: _note(task, place)

    patcher.observe(asyncio.BaseEventLoop, "create_task", on_create_task)


def track_coroutines(hook: Hook) -> None:
    """Have Python note where each coroutine of this thread is made."""
    if not sys.get_coroutine_origin_tracking_depth():
        sys.set_coroutine_origin_tracking_depth(_ORIGIN_DEPTH)
        hook.on_undo.append(lambda: sys.set_coroutine_origin_tracking_depth(0))


def observe_threads(patcher: Patcher, threading: Any) -> None:
    def on_thread(
        thread: Any, group: Any = None, target: Any = None, *arguments: Any, **keywords: Any
    ) -> Finish | None:
        """A pool's own threads outlive the line that started them, so only a target from elsewhere counts."""
        function = getattr(target, "func", target)  # of a `partial`
        if str(getattr(function, "__module__", "")).partition(".")[0] not in _CALLED_DIRECTLY:
            return None
        place = current_place()
        return lambda _, error: _note(thread, place)

    patcher.observe(threading.Thread, "__init__", on_thread)


def observe_pool(patcher: Patcher, thread_module: Any) -> None:
    def on_submit(work: Any, *arguments: Any, **keywords: Any) -> None:
        _note(work, current_place())

    patcher.observe(thread_module._WorkItem, "__init__", on_submit)


def _note(work: Any, place: Place | None) -> None:
    if work is not None and place is not None:
        _started_at[work] = place
