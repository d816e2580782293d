"""A child process that answers questions, and may crash or hang in place of an answer."""

from __future__ import annotations

import io
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from servedebug.core.environment import users_environment
from servedebug.running import channel

LOAD_SECONDS = 300.0
_POLL_SECONDS = 0.2
_LEAVE_SECONDS = 5.0
# The child's environment need not have servedebug, and must not see the packages beside it. So the child gets two
# empty packages that lead to this folder. The working directory is taken off its path, as it is no part of a model.
# So is a checkout of servedebug, whose `tools` and `tests` would hide a model's own modules of those names.
_START = """
import importlib, os, sys, types
folder, module = sys.argv[1:]
root = os.path.dirname(os.path.dirname(folder))
unwanted = ("", root) if os.path.isfile(os.path.join(root, "setup.cfg")) else ("",)
sys.path[:] = [each for each in sys.path if each not in unwanted]
sys.argv[:] = [""]
for name, path in (("servedebug", os.path.dirname(folder)), ("servedebug.running", folder)):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [path]
try:
    child = importlib.import_module("servedebug.running." + module)
except ImportError as error:
    sys.exit(str(error))
child.main()
"""


class Ended(Exception):
    """The child gave no answer, and is gone."""

    def __init__(self, kind: str, how: str) -> None:
        super().__init__(how)
        self.kind = kind  # crash or timeout


class ChildProcess:
    def __init__(
        self,
        module: str,
        *,
        python: str | None = None,
        folder: str | None = None,
        environment: Mapping[str, str] = {},
        quiet: bool = False,
    ) -> None:
        """Runs `main` of a module in this package, in `folder`. A `quiet` child's output is thrown away."""
        terminal = [] if quiet else _copy_of_standard_input()
        variables = {**users_environment(), **environment, "SERVEDEBUG_TERMINAL": "".join(map(str, terminal))}
        if paths := variables.get("PYTHONPATH"):
            variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
        try:
            self.process = subprocess.Popen(
                [python or sys.executable, "-u", "-c", _START, os.path.dirname(os.path.abspath(__file__)), module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL if quiet else None,
                cwd=folder,
                env=variables,
                pass_fds=terminal,
            )
        finally:
            for descriptor in terminal:
                os.close(descriptor)
        # A thread does the reading, as a pipe can't be read with a time limit on every system.
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=_relay, args=(self.process.stdout, self._messages), daemon=True).start()
        self.close = weakref.finalize(self, _close, self.process)

    def tell(self, message: Any) -> None:
        assert self.process.stdin is not None
        with suppress(OSError, ValueError):  # the child is gone, which waiting for its answer reports
            channel.write(self.process.stdin, message)

    def ask(self, question: Any, seconds: float, serve: Callable[[str, Any], Any] | None = None) -> Any:
        """The child's answer. Until then, `serve` answers the child's own questions. Raises Ended."""
        self.tell(question)
        deadline = time.monotonic() + seconds
        while True:
            kind, detail = self._next_message(deadline)
            if kind == "done":
                return detail
            if kind == "late":
                self.stop()
                raise Ended("timeout", f"no answer within {seconds:g} s")
            if kind == "gone":
                self.stop(grace=1.0)
                raise Ended("crash", _how_it_ended(self.process.returncode))
            if kind == "debugging":
                deadline = float("inf")
            elif serve:
                started = time.monotonic()
                self.tell(serve(kind, detail))
                deadline += time.monotonic() - started  # another model has a time limit of its own

    def _next_message(self, deadline: float) -> tuple[str, Any]:
        while True:
            was_gone = self.process.poll() is not None  # a process that the model forked may hold the pipe open
            with suppress(queue.Empty):
                return self._messages.get(timeout=_POLL_SECONDS)
            if was_gone:
                return "gone", None
            if time.monotonic() > deadline:
                return "late", None

    def stop(self, grace: float = 0.0) -> None:
        """End it now. It gets a moment to write down where it was."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        self.process.terminate()
        _close(self.process, 0.5)


def _copy_of_standard_input() -> list[int]:
    """The child's own standard input carries our questions, so a debugger in it reads from this."""
    with suppress(OSError):
        if os.name == "posix":
            return [os.dup(0)]
    return []


def _relay(stream: io.BufferedReader, messages: queue.SimpleQueue[tuple[str, Any]]) -> None:
    with stream, suppress(Exception):  # a child that dies may leave any part of a message
        while True:
            messages.put(channel.read(stream))
    messages.put(("gone", None))


def _close(process: subprocess.Popen[bytes], seconds: float = _LEAVE_SECONDS) -> None:
    """A child leaves when its input ends."""
    assert process.stdin is not None
    with suppress(OSError):
        process.stdin.close()
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _how_it_ended(status: int) -> str:
    with suppress(ValueError):
        if status < 0:
            return f"killed by {signal.Signals(-status).name}"
    return f"exit status {status}"
