"""Where a Python model's stub lives: in a child process, or for a unit test, in this one."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib import invalidate_caches
from typing import TYPE_CHECKING, Any, Protocol

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.running.messages import Frame, RunFailure
from servedebug.running.process import ChildProcess, Ended
from servedebug.running.python.frames import is_ours

if TYPE_CHECKING:
    from servedebug.running.python.stub import RestOfServer

_STACK_LINE = re.compile(r'  File "(.*)", line ([0-9]+) in (.*)')
_START_SECONDS = 60.0


class Gone(Exception):
    """The instance crashed or hung."""

    def __init__(self, failure: RunFailure) -> None:
        super().__init__(failure.summary)
        self.failure = failure


class ModelInstance(Protocol):
    def open(self, path: str, server: RestOfServer) -> None:
        """Make the stub for a model.py. None of its code runs yet."""

    def ask(self, method: str, arguments: tuple[Any, ...], seconds: float) -> Any:
        """Call a method of the stub. Raises Gone."""

    def close(self) -> None: ...


class InChild:
    def __init__(self, python: str | None) -> None:
        self._python = python
        self.stops_at_exceptions = False
        self._scratch = tempfile.TemporaryDirectory(prefix="servedebug-", ignore_cleanup_errors=True)
        self._stacks = os.path.join(self._scratch.name, "stacks")
        folder = os.path.join(self._scratch.name, "server")  # as on a server, the working directory isn't the model's
        os.mkdir(folder)
        try:
            self._child = ChildProcess("python.child", python=python and _interpreter(python), folder=folder)
        except OSError as error:
            raise _no_interpreter(python, f"can't be started ({error.strerror})") from None

    def open(self, path: str, server: RestOfServer) -> None:
        self._server, self._folder = server, os.path.dirname(os.path.dirname(path))
        try:
            self._child.ask((path, self._stacks, self.stops_at_exceptions), _START_SECONDS)
        except Ended as ended:
            raise _no_interpreter(self._python, f"didn't get as far as the model ({ended})") from None

    def ask(self, method: str, arguments: tuple[Any, ...], seconds: float) -> Any:
        try:
            return self._child.ask((method, arguments), seconds, self._serve)
        except Ended as ended:
            raise Gone(RunFailure(ended.kind, str(ended), str(ended), frames=self._last_frames())) from None

    def _serve(self, method: str, arguments: tuple[Any, ...]) -> Any:
        return getattr(self._server, method)(*arguments)

    def _last_frames(self) -> list[Frame]:
        """Of the thread that was in the model's code, from what faulthandler wrote."""
        with open(self._stacks, errors="replace") as file:
            threads = file.read(1 << 20).split("\n\n")
        for thread in sorted(threads, key=lambda text: "Current thread" not in text):
            found = [Frame(_unescaped(file), int(line), name) for file, line, name in _STACK_LINE.findall(thread)]
            found = [frame for frame in reversed(found) if not is_ours(frame.file)]
            for place, frame in enumerate(found):
                if frame.file.startswith(os.path.join(self._folder, "")):
                    return found[place:]
        return []

    def close(self) -> None:
        self._child.close()
        self._scratch.cleanup()

    def discard(self) -> None:
        """End a child that was started ahead and never got a model."""
        self._child.process.kill()
        self.close()


def _unescaped(path: str) -> str:
    """faulthandler writes each character outside ASCII as an escape."""
    return re.sub(r"\\(?:x(\w\w)|u(\w{4}))", lambda match: chr(int(match[1] or match[2], 16)), path)


def _interpreter(python: str) -> str:
    """An environment's folder will do. A link isn't followed, as that would lead out of a virtual environment."""
    folders = os.pathsep.join(os.path.join(python, name) for name in ("bin", "Scripts", ""))
    found = shutil.which("python", path=folders) if os.path.isdir(python) else shutil.which(python)
    if found is None:
        raise _no_interpreter(python, "is no program")
    return os.path.abspath(found)


def _no_interpreter(python: str | None, problem: str) -> UsageError:
    return UsageError(
        f"{python or sys.executable} {problem}. "
        f"Pass {option('--python')} with the path of a Python from 3.8 on that has NumPy, such as .venv/bin/python."
    )


class InThisProcess:
    """Every model is the module `1.model`, so each one's modules are in sys.modules only while its code runs."""

    def __init__(self, errors: list[BaseException]) -> None:
        """The model's exceptions are added to `errors`."""
        self._errors = errors

    def open(self, path: str, server: RestOfServer) -> None:
        from servedebug.running.python.stub import Stub

        self._stub = Stub(path, server, self._errors.append)
        self._modules = dict(self._stub.modules)
        self._folder = os.path.join(os.path.dirname(os.path.dirname(path)), "")
        self._version = os.path.basename(os.path.dirname(path))
        invalidate_caches()  # a test may just have written the model's files

    def ask(self, method: str, arguments: tuple[Any, ...], seconds: float) -> Any:
        if method == "execute":
            # A process's boundary would copy the arrays, so that neither side sees the other change them.
            with self._turn():
                return deepcopy(self._stub.execute(deepcopy(arguments[0]), seconds))
        with self._turn():
            return getattr(self._stub, method)(*arguments)

    def close(self) -> None:
        self.ask("finalize", (), 0)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A model that calls this one steps aside meanwhile."""
        caller = _entered[-1] if _entered else None
        if caller:
            caller._step_out()
        _entered.append(self)
        self._step_in()
        try:
            yield
        finally:
            self._step_out()
            _entered.pop()
            if caller:
                caller._step_in()

    def _step_in(self) -> None:
        from servedebug.running.python import classes

        self._hidden = {name: sys.modules[name] for name in self._modules if name in sys.modules}
        self._known = set(sys.modules)
        self._wrote_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        sys.modules.update(self._modules)
        sys.path += self._stub.search_path
        classes.running.append(self._stub)

    def _step_out(self) -> None:
        from servedebug.running.python import classes

        classes.running.pop()
        for name in sys.modules.keys() - self._known:
            if self._is_own(name):
                self._modules[name] = sys.modules[name]
        for name in self._modules:
            sys.modules.pop(name, None)
        sys.modules.update(self._hidden)
        for folder in self._stub.search_path:
            if folder in sys.path:
                sys.path.remove(folder)
        sys.dont_write_bytecode = self._wrote_no_bytecode

    def _is_own(self, name: str) -> bool:
        spec = getattr(sys.modules[name], "__spec__", None)
        if name.partition(".")[0] == self._version or spec is None:
            return spec is not None
        places = [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())
        return any(
            place.startswith(self._folder) and "site-packages" not in place[len(self._folder) :] for place in places
        )


_entered: list[InThisProcess] = []
