"""The parent's side: starts child.py, and asks it to run the model."""

from __future__ import annotations

import importlib.util
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from servedebug.core.advice import switch
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.model import Signature
from servedebug.core.text import one_line

if TYPE_CHECKING:
    from servedebug.core.values import Array

_LOAD_SECONDS = 300.0
# With -m, or a script's path, Python would import modules from the current folder or from this one.
_RUN_SCRIPT = "import runpy, sys; del sys.path[0]; runpy.run_path(sys.argv[1], run_name='__main__')"
# As TF Serving runs by default, and quietly.
_ENVIRONMENT = {"TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"}


class Runtime(NamedTuple):
    title: str
    module: str
    extra: str
    load_help: str


TENSORFLOW = Runtime("TensorFlow", "tensorflow", "tensorflow", "Check its variables and custom ops.")
ONNX_RUNTIME = Runtime("ONNX Runtime", "onnxruntime", "onnx", "Check its opset, external data and custom ops.")


class Outcome(NamedTuple):
    status: str  # ran, failed (inside the graph), crashed or timeout
    outputs: Mapping[str, Array] = {}
    error: str = ""  # the runtime's words, or how the child ended


class CannotRun(UsageError):
    """The inputs can't be handed to the runtime here, which says nothing about what a server does with them."""


def open_runner(path: str, seconds: float) -> Runner:
    """For a SavedModel's folder or an ONNX file. Each run may take `seconds`."""
    runtime = TENSORFLOW if os.path.isdir(path) else ONNX_RUNTIME
    if importlib.util.find_spec(runtime.module) is None:
        raise UsageError(
            f"{switch('--run')} needs {runtime.title}. "
            f'Install it with `pip install ".[{runtime.extra}]"` in a checkout, '
            f"or `pip install {runtime.module}`."
        )
    return Runner(runtime, path, seconds)


class Runner:
    """Starts the child on first use, and keeps it between requests, as loading a model takes seconds."""

    def __init__(self, runtime: Runtime, path: str, seconds: float) -> None:
        self.runtime = runtime
        self.path = path
        self.seconds = seconds
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._child:
            self._child.kill()
            with suppress(OSError), self._child:  # closes the pipes, and waits
                self._child = None

    def run(self, signature: Signature, inputs: Mapping[str, Array], outputs: Sequence[str] = ()) -> Outcome:
        """The named outputs, or all of the signature's. Strings are object arrays of bytes, both ways."""
        if self._child is None:
            self._start()
        wanted = list(outputs) or [spec.name for spec in signature.outputs]
        status, detail = self._ask((signature.name, dict(inputs), wanted), self.seconds)
        if status == "unfit":
            raise CannotRun(f"the model can't be run here, as {detail}.")
        if status == "ran":
            return Outcome(status, outputs=detail)
        return Outcome(status, error=detail)

    def _start(self) -> None:
        script = os.path.join(os.path.dirname(__file__), "child.py")
        self._child = subprocess.Popen(
            [sys.executable, "-c", _RUN_SCRIPT, script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT,
        )
        status, detail = self._ask((self.runtime.module, self.path), max(_LOAD_SECONDS, self.seconds))
        if status != "loaded":
            self.close()
            reason = one_line(detail, 300)
            raise unreadable(f"{self.runtime.title} can't load {self.path} ({reason}). {self.runtime.load_help}")

    def _ask(self, question: tuple[Any, ...], seconds: float) -> tuple[str, Any]:
        child = self._child
        assert child and child.stdin and child.stdout
        expired = threading.Event()

        def give_up() -> None:
            expired.set()
            child.kill()

        timer = threading.Timer(seconds, give_up)
        timer.daemon = True
        timer.start()
        try:
            pickle.dump(question, child.stdin)
            child.stdin.flush()
            status, detail = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            status, detail = "crashed", f"exit status {child.wait()}"
        finally:
            timer.cancel()
        if status == "crashed" and expired.is_set():
            status, detail = "timeout", f"no answer within {seconds:g} s"
        if status == "crashed" or expired.is_set():
            self.close()
        return status, detail
