"""Runs an ONNX file or a SavedModel, in the process that graph_child.py makes."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from servedebug.core.advice import switch
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.findings import Finding
from servedebug.core.model import Signature
from servedebug.core.text import one_line
from servedebug.running.process import LOAD_SECONDS, ChildProcess, Ended

if TYPE_CHECKING:
    from servedebug.core.values import Array

# As TF Serving runs by default, and quietly.
_ENVIRONMENT = {"TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"}


class Runtime(NamedTuple):
    title: str
    module: str
    extra: str
    load_help: str


TENSORFLOW = Runtime("TensorFlow", "tensorflow", "tensorflow", "Check its variables and custom ops.")
ONNX_RUNTIME = Runtime("ONNX Runtime", "onnxruntime", "onnx", "Check its opset, external data and custom ops.")


class RunOutcome(NamedTuple):
    status: str  # ran, failed (inside the graph), crashed or timeout
    outputs: Mapping[str, Array] = {}
    error: str = ""  # the runtime's words, or how the child ended


class CannotRun(UsageError):
    """The model can't be run here, which says nothing about what a server does with it."""

    code = "cannot-run"

    def __init__(self, message: str, *, reason: str = "", findings: Sequence[Finding] = ()) -> None:
        """`reason` is what a graph's runtime lacks, and `findings` say the same as the message, at the model's line."""
        super().__init__(message)
        self.reason = reason
        self.findings = findings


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
        self._child: ChildProcess | None = None

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None

    def run(self, signature: Signature, inputs: Mapping[str, Array], outputs: Sequence[str] = ()) -> RunOutcome:
        """The named outputs, or all of the signature's. Strings are object arrays of bytes, both ways."""
        self.load()
        wanted = list(outputs) or [spec.name for spec in signature.outputs]
        status, detail = self._ask((signature.name, dict(inputs), wanted), self.seconds)
        if status == "unfit":
            raise CannotRun(f"the model can't be run here, as {detail}.", reason=detail)
        if status == "ran":
            return RunOutcome(status, outputs=detail)
        return RunOutcome(status, error=detail)

    def load(self) -> None:
        """Raises UsageError if the runtime can't load the model."""
        if self._child is not None:
            return
        self._child = ChildProcess("graph_child", environment=_ENVIRONMENT, quiet=True)
        status, detail = self._ask((self.runtime.module, self.path), max(LOAD_SECONDS, self.seconds))
        if status != "loaded":
            self.close()
            reason = one_line(detail, 300)
            raise unreadable(f"{self.runtime.title} can't load {self.path} ({reason}). {self.runtime.load_help}")

    def _ask(self, question: tuple[Any, ...], seconds: float) -> tuple[str, Any]:
        assert self._child is not None
        try:
            status, detail = self._child.ask(question, seconds)
        except Ended as ended:
            self.close()
            return "crashed" if ended.kind == "crash" else "timeout", str(ended)
        return status, detail
