"""Observe a library's functions, so that a fault of ours never reaches the client."""

from __future__ import annotations

import os
import sys
from functools import wraps

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python that the command runs
if TYPE_CHECKING:
    from typing import Any, Callable, Optional

    # An observer gets a call's arguments. What it returns, if anything, gets the result and the exception.
    Finish = Callable[[Any, Optional[BaseException]], None]
    Observer = Callable[..., Optional[Finish]]
    Send = Callable[[dict[str, Any], bytes], None]

__tracebackhide__ = True  # pytest leaves this file's frames out of its reports
FOLDER = os.path.dirname(__file__)
_INHERITED = object()


class Hook:
    """What one watch has changed in this process, and where its events go."""

    def __init__(self, send: Send, servers: list[str]) -> None:
        self._send = send
        self.servers = servers  # as host:port; any POST to one of them is an inference call
        self.active = True
        self._changed: list[tuple[Any, str, Any, Any]] = []
        self.on_undo: list[Callable[[], None]] = []
        self._said: set[str] = set()

    def send(self, event: dict[str, Any], body: bytes = b"") -> None:
        if self.active:
            self._send(event, body)

    def unseen(self, what: str, why: str) -> None:
        """Say, once, what is missed."""
        if what not in self._said:
            self._said.add(what)
            self.send({"kind": "unseen", "what": what, "why": why})

    def undo(self) -> None:
        """A function that someone else has wrapped since stays in place, and only passes calls on."""
        self.active = False
        for owner, name, original, ours in reversed(self._changed):
            if vars(owner).get(name) is not ours:
                continue
            if original is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
        self._changed.clear()
        for step in self.on_undo:
            step()

    def replace(self, owner: Any, name: str, function: Any) -> None:
        self._changed.append((owner, name, vars(owner).get(name, _INHERITED), function))
        setattr(owner, name, function)


class Patcher:
    """Observes one library. `what` says what the user loses if that fails, as in "calls through httpx"."""

    def __init__(self, hook: Hook, what: str) -> None:
        self.hook, self._what = hook, what

    def safely(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if not self.hook.active:
            return None
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            self._report(error)
            return None

    def _report(self, error: Exception) -> None:
        self.hook.unseen(self._what, f"the hook met {type(error).__name__}; the library may have changed")

    def observe(self, owner: Any, name: str, observer: Observer) -> None:
        self.hook.replace(owner, name, self.observed(getattr(owner, name), observer))

    def observed(self, original: Any, observer: Observer) -> Any:
        @wraps(original)
        def call(*arguments: Any, **keywords: Any) -> Any:
            finish = None
            try:  # `safely` would put one more frame into each search for the user's line
                if self.hook.active:
                    finish = observer(*arguments, **keywords)
            except Exception as fault:
                self._report(fault)
            try:
                result = original(*arguments, **keywords)
            except BaseException as error:
                if finish:
                    self.safely(finish, None, error)
                hide_own_frames(error)
                raise
            if finish:
                self.safely(finish, result, None)
            return result

        return call

    def observe_async(self, owner: Any, name: str, observer: Observer) -> None:
        original = getattr(owner, name)

        @wraps(original)
        async def call(*arguments: Any, **keywords: Any) -> Any:
            finish = self.safely(observer, *arguments, **keywords)
            try:
                result = await original(*arguments, **keywords)
            except BaseException as error:
                if finish:
                    self.safely(finish, None, error)
                hide_own_frames(error)
                raise
            if finish:
                self.safely(finish, result, None)
            return result

        self.hook.replace(owner, name, call)


def hide_own_frames(error: BaseException) -> None:
    """Take the hook out of a traceback. Before Python 3.11, a bare `raise` puts its own frame back."""
    first = last = None
    entry = error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(FOLDER):
            if last is None:
                first = entry
            else:
                last.tb_next = entry
            last = entry
        entry = entry.tb_next
    if last is not None:
        last.tb_next = None
    error.__traceback__ = first


class ImportWatcher:
    """Calls `on_import` with each of some modules, just after the client has imported it."""

    def __init__(self, names: Any, on_import: Callable[[Any], None]) -> None:
        self._names, self._on_import = names, on_import

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._names or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self._on_import)
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any, on_import: Callable[[Any], None]) -> None:
        self._loader, self._on_import = loader, on_import

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            hide_own_frames(error)
            raise
        self._on_import(module)
