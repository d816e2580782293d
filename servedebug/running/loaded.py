"""A model that is loaded in the caller's own process, for unit tests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.advice import for_python
from servedebug.core.errors import ModelError, RequestError, UsageError
from servedebug.core.model import Model, TensorSpec
from servedebug.core.text import quote
from servedebug.core.values import Array, object_array
from servedebug.running.conversion import query_with
from servedebug.running.host import Host
from servedebug.running.instances import InThisProcess
from servedebug.running.local import cannot_run
from servedebug.running.messages import Answer, RunFailure, RunTensor, dtype_of
from servedebug.running.python.frames import own_traceback
from servedebug.running.python.utils import strings_in

Arrays = dict[str, Array]


class LoadedModel(AbstractContextManager["LoadedModel"]):
    """A model that is ready for requests. Leaving a `with` block, or `close()`, calls its `finalize`."""

    def __init__(self, folder: str, version: str | None, seconds: float) -> None:
        self._errors: list[BaseException] = []
        self._host = Host(seconds, new_instance=lambda: InThisProcess(self._errors))
        self._served = self._host.top_model(folder, version)
        if failure := self._host.load_failure(self._served):
            self.close()
            raise self._error(failure)

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Loaded{repr(self.model).removeprefix('<')}"

    @property
    def model(self) -> Model:
        """Its signature, as auto_complete_config left it."""
        return self._served.model

    def close(self) -> None:
        self._host.close()

    def run(
        self, inputs: Mapping[str, Any], *, outputs: Sequence[str] = (), parameter: Mapping[str, Any] | None = None
    ) -> Arrays:
        """The outputs by name, as a client gets them. Raises RequestError for an error that isn't an exception.

        An array goes in as it is, with its batch axis. A list gets the input's type.
        """
        if self.model.decoupled:
            raise UsageError("the model is decoupled, and may give any number of responses. Call stream().")
        return self.stream(inputs, outputs=outputs, parameter=parameter)[0]

    def stream(
        self, inputs: Mapping[str, Any], *, outputs: Sequence[str] = (), parameter: Mapping[str, Any] | None = None
    ) -> list[Arrays]:
        """Each response of a decoupled model."""
        if not isinstance(inputs, Mapping):
            raise UsageError(f"the inputs can't be a {type(inputs).__name__}. Pass a dictionary of arrays by name.")
        signature = self.model.signatures[0]
        tensors = [_tensor(name, value, signature.input(name)) for name, value in inputs.items()]
        asked = [outputs] if isinstance(outputs, str) else outputs
        self._errors.clear()
        answer: Answer = self._host.infer(self._served, query_with(tensors, asked, parameter or {}))
        if answer.failure:
            raise self._error(answer.failure)
        return [{tensor.name: tensor.data for tensor in response} for response in answer.responses]

    def _error(self, failure: RunFailure) -> BaseException:
        if failure.kind == "raised" and self._errors:
            error = self._errors[-1]
            return error.with_traceback(own_traceback(error))
        finding = self._host.findings_of(failure)[0]
        if failure.kind == "unsupported":
            return cannot_run(finding)
        problem = finding.message + (f" ({finding.file}:{finding.line})" if finding.line else "")
        if failure.at_load or failure.kind == "not-loaded":
            return ModelError(problem, for_python(finding.help), "model-unavailable")
        return RequestError(f"{problem}. {for_python(finding.help)}", finding.code)


def _tensor(name: str, value: Any, spec: TensorSpec | None) -> RunTensor:
    declared = spec.dtype if spec else None
    is_typed = hasattr(value, "__array__")
    array = np.asarray(value, object if declared == "bytes" and not is_typed else None)
    if array.dtype.kind in "OSU":
        return RunTensor(name, "bytes", object_array(strings_in(array)).reshape(array.shape))
    if not is_typed and declared in dtypes.SIZES:
        array = _cast(name, array, "float32" if declared == "bfloat16" else declared)
    is_half = declared == "bfloat16" and array.dtype == np.float32
    return RunTensor(name, "bfloat16" if is_half else dtype_of(array), array.astype(array.dtype.newbyteorder("=")))


def _cast(name: str, array: Array, dtype: str) -> Array:
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    kept = np.isfinite(cast) == np.isfinite(array) if dtypes.is_float(dtype) else cast == array
    if not kept.all():
        raise UsageError(f"{quote(name)} is {dtype}, which can't hold {array[~kept].flat[0]}. Correct that value.")
    return cast
