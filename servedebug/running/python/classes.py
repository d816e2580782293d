"""The part of `triton_python_backend_utils` that the backend adds once a model's file is imported."""

from __future__ import annotations

import enum
import json
import sys
import threading
import time
from typing import Any, Iterator, NoReturn, Protocol, Sequence, TypeVar

import numpy as np

from servedebug.running import messages
from servedebug.running.messages import Answer, Frame, Query, RunFailure
from servedebug.running.python import frames
from servedebug.running.python.binding import (
    MODULE,
    Parameter,
    anything,
    instance_of,
    integer,
    list_of,
    number,
    takes,
    text,
)
from servedebug.running.python.utils import TRITONSERVER_RESPONSE_COMPLETE_FINAL as FINAL
from servedebug.running.python.utils import numpy_to_triton_type, strings_in

T = TypeVar("T", bound=type)


class Backend(Protocol):
    """What these classes need of the stub that runs the model."""

    def call_model(self, name: str, version: int, query: Query, decoupled: bool) -> Answer: ...

    def is_ready(self, name: str, version: str) -> bool: ...

    def doubt(self, what: str) -> None: ...

    def give_up(self, what: str) -> NoReturn: ...


running: list[Backend] = []  # the last is the one whose model's code is running now


def _native(kind: T) -> T:
    """Errors name a class as Python names one that is written in C++."""
    kind.__module__, kind.__name__ = MODULE, f"{MODULE}.{kind.__name__}"
    return kind


class TritonModelException(Exception):
    __module__ = MODULE


class ErrorCode(enum.Enum):
    UNKNOWN, INTERNAL, NOT_FOUND, INVALID_ARG, UNAVAILABLE, UNSUPPORTED, ALREADY_EXISTS, CANCELLED = range(8)

    def __repr__(self) -> str:
        return f"<__ErrorCode.{self.name}: {self.value}>"

    def __str__(self) -> str:
        return f"__ErrorCode.{self.name}"

    def __int__(self) -> int:
        return int(self.value)


@_native
class TritonError:
    __slots__ = ("_code", "_frames", "_handled", "_message")

    UNKNOWN, INTERNAL, NOT_FOUND, INVALID_ARG, UNAVAILABLE, UNSUPPORTED, ALREADY_EXISTS, CANCELLED = ErrorCode

    @takes(
        Parameter("message", "str", text),
        Parameter("code", f"{MODULE}.TritonError.__ErrorCode", instance_of(ErrorCode), ErrorCode.INTERNAL),
    )
    def __init__(self, message: str, code: ErrorCode) -> None:
        self._message, self._code = message, code
        self._frames = frames.of_caller()
        self._handled = sys.exc_info()[1]  # an error that is made in an `except` block usually stands for this one

    def message(self) -> str:
        return self._message

    def code(self) -> ErrorCode:
        return self._code


@_native
class Tensor:
    __slots__ = ("_array", "_built_at", "_dtype", "_name", "_sent")

    @takes(Parameter("arg0", "str", text), Parameter("arg1", "numpy.ndarray", instance_of(np.ndarray)))
    def __init__(self, name: str, array: Any) -> None:
        if not name:
            raise TritonModelException("Tensor name cannot be an empty string.")
        if array.dtype.kind != "S" and numpy_to_triton_type(array.dtype) is None:
            raise TritonModelException("NumPy dtype is not supported.")
        self._name, self._dtype = name, messages.dtype_of(array)
        self._array = array if array.flags.c_contiguous else np.ascontiguousarray(array)
        self._built_at: Frame | None = next(reversed(frames.of_caller(most=1)), None)
        # Strings are copied out now. Numbers are read when the response is sent, so a later change shows in them.
        self._sent = np.asarray(self._array)
        if self._dtype == "bytes":
            self._sent = np.array(strings_in(self._sent), object).reshape(array.shape)

    def name(self) -> str:
        return self._name

    def shape(self) -> list[int]:
        return list(self._sent.shape)

    def is_cpu(self) -> bool:
        return True

    def as_numpy(self) -> Any:
        if self._dtype == "bfloat16":
            raise TritonModelException("Tensor dtype is BF16 and cannot be converted to NumPy.")
        return self._array

    def triton_dtype(self) -> NoReturn:
        raise TypeError(
            "Unable to convert function return value to a Python type! The signature was\n"
            f"\t(self: {MODULE}.Tensor) -> TRITONSERVER_datatype_enum"
        )

    def to_dlpack(self, *arguments: Any, **keywords: Any) -> NoReturn:
        running[-1].give_up("DLPack")

    __dlpack__ = __dlpack_device__ = to_dlpack

    @staticmethod
    def from_dlpack(*arguments: Any) -> NoReturn:
        running[-1].give_up("DLPack")


def received(tensor: messages.RunTensor) -> Tensor:
    """A tensor from the server, for the model."""
    made = Tensor.__new__(Tensor)
    made._name, made._dtype, made._built_at = tensor.name, tensor.dtype, None
    made._array = made._sent = tensor.data
    if tensor.dtype == "bytes":
        made._array = tensor.data.copy()
    return made


def _sent(tensor: Tensor, may_change: bool = True) -> messages.RunTensor:
    """A copy, if the model's code may still run before the values have left."""
    data = tensor._sent.copy() if may_change else tensor._sent
    return messages.RunTensor(tensor._name, tensor._dtype, data, tensor._built_at)


def _parameters(given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise TritonModelException(f"Expect {dict}, got {type(given)}")
    for key, value in given.items():
        if not isinstance(key, str):
            raise TritonModelException(f"Expect parameters keys to have type str, found type {type(key)}")
        if not isinstance(value, (int, str)):
            raise TritonModelException(f"Expect parameters values to have type bool/int/str, found type {type(value)}")
    return dict(json.loads(json.dumps(given)))


_TENSORS = list_of(instance_of(Tensor, or_none=True))


@_native
class InferenceResponse:
    __slots__ = ("_error", "_parameters", "_tensors")

    @takes(
        Parameter("output_tensors", f"List[{MODULE}.Tensor]", _TENSORS, []),
        Parameter("error", f"{MODULE}.TritonError", instance_of(TritonError, or_none=True), None),
        Parameter("parameters", "object", anything, None),
    )
    def __init__(self, output_tensors: list[Tensor], error: Any = None, parameters: Any = None) -> None:
        self._parameters = json.dumps(_parameters(parameters))
        if None in output_tensors:
            raise TritonModelException("Output tensor for inference response should not be empty.")
        self._tensors = output_tensors
        self._error: TritonError | None = error

    def output_tensors(self) -> list[Tensor]:
        return list(self._tensors)

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error

    def parameters(self) -> str:
        return self._parameters


@_native
class InferenceResponseSender:
    __slots__ = (
        "_asked",
        "_closed",
        "_decoupled",
        "_dropped",
        "_ends_empty",
        "_failure",
        "_responses",
        "_returned",
        "_sends",
    )

    def __init__(self, asked: Sequence[str], decoupled: bool | None) -> None:
        self._asked, self._decoupled = asked, decoupled
        self._responses: list[list[messages.RunTensor]] = []
        self._dropped: dict[str, messages.RunTensor] = {}
        self._failure: RunFailure | None = None
        self._sends = 0
        self._ends_empty = False
        self._returned = False  # execute has returned the response, and hasn't sent it itself
        self._closed = threading.Event()

    def is_cancelled(self) -> bool:
        return False

    @takes(
        Parameter("response", f"{MODULE}.InferenceResponse", instance_of(InferenceResponse, or_none=True), None),
        Parameter("flags", "int", integer, 0),
    )
    def send(self, response: InferenceResponse | None, flags: int) -> None:
        if response is None and not flags:
            raise TritonModelException(
                "Inference Response object must be provided when the response flags is set to zero."
            )
        if problem := _cannot_send(self, response, flags):
            raise TritonModelException(f"Unable to send response. {problem}.")
        self._sends += 1
        if response is not None and self._failure is None:
            _keep(self, response)
        if flags:
            self._ends_empty = response is None
            self._closed.set()


def _cannot_send(sender: InferenceResponseSender, response: InferenceResponse | None, flags: int) -> str | None:
    if flags not in (0, FINAL):
        return "Unsupported flag provided"
    if sender._decoupled is None:
        return "Response sender has no reference to the decoupled state of the model"
    if not sender._decoupled and response is not None and sender._sends:
        return "Non-decoupled model cannot send more than one response"
    if not sender._decoupled and response is None and not sender._sends:
        return "Non-decoupled model cannot send complete final before sending a response"
    return "Response sender has been closed" if sender._closed.is_set() else None


def _keep(sender: InferenceResponseSender, response: InferenceResponse) -> None:
    error = response._error
    if error is None:
        asked = [tensor for tensor in response._tensors if tensor._name in sender._asked]
        sender._responses.append([_sent(tensor, may_change=not sender._returned) for tensor in asked])
        for tensor in response._tensors:
            if tensor._name not in sender._asked:
                sender._dropped[tensor._name] = messages.RunTensor(tensor._name, tensor._dtype, None, tensor._built_at)
        return
    failure = RunFailure("returned", error._message, error._message, error._code.name, frames=error._frames)
    if error._handled is not None:
        summary = f"{error._message}, after it caught {frames.headline(error._handled)}"
        failure = failure._replace(summary=summary, frames=frames.of_error(error._handled) or error._frames)
    sender._failure = failure


class MemoryType(enum.Enum):
    TRITONSERVER_MEMORY_GPU, TRITONSERVER_MEMORY_CPU = range(2)


@_native
class PreferredMemory:
    __slots__ = ()

    @takes(
        Parameter("preferred_memory_type", f"{MODULE}.MemoryType", instance_of(MemoryType)),
        Parameter("preferred_device_id", "int", integer, 0),
    )
    def __init__(self, kind: MemoryType, device: int) -> None:
        if kind is MemoryType.TRITONSERVER_MEMORY_GPU:
            running[-1].doubt("it asks for tensors on a GPU, and gets them on the CPU here")


@_native
class InferenceTrace:
    __slots__ = ()

    def get_context(self) -> None:
        return None


@_native
class InferenceRequest:
    __slots__ = ("_inputs", "_model", "_parameters", "_query", "_release", "_sender", "_version")

    @takes(
        Parameter("request_id", "str", text, ""),
        Parameter("correlation_id", "object", anything, 0),
        Parameter("inputs", "List[triton::backend::python::PbTensor]", _TENSORS),
        Parameter("requested_output_names", "List[str]", list_of(text)),
        Parameter("model_name", "str", text),
        Parameter("model_version", "int", integer, -1),
        Parameter("flags", "int", integer, 0),
        Parameter("timeout", "int", integer, 0),
        Parameter("preferred_memory", f"{MODULE}.PreferredMemory", instance_of(PreferredMemory), None),
        Parameter("trace", f"{MODULE}.InferenceTrace", instance_of(InferenceTrace), None),
        Parameter("parameters", "object", anything, None),
    )
    def __init__(self, *values: Any, **_: Any) -> None:
        id_, sequence_id, inputs, outputs, model, version, flags, timeout, _memory, _trace, parameters = values
        parameters = _parameters(parameters)
        if not isinstance(sequence_id, (int, str)):
            raise TritonModelException("Correlation ID must be integer or string")
        which = f"for request with id '{id_}' and model name '{model}' should not be empty."
        if None in inputs:
            raise TritonModelException(f"Input tensor {which}")
        if "" in outputs:
            raise TritonModelException(f"Requested output name {which}")
        self._inputs: list[Tensor] = inputs
        self._model, self._version = model, version
        self._query = Query((), sorted(set(outputs)), id_, parameters, sequence_id, flags, timeout)
        self._parameters = json.dumps(parameters)
        self._sender = InferenceResponseSender(outputs, None)
        self._release = 0

    def inputs(self) -> list[Tensor]:
        return list(self._inputs)

    def requested_output_names(self) -> set[str]:
        return set(self._query.outputs)

    def request_id(self) -> str:
        return self._query.id

    def correlation_id(self) -> int | str:
        return self._query.sequence_id

    def flags(self) -> int:
        return self._query.flags

    def set_flags(self, flags: int) -> None:
        self._query = self._query._replace(flags=integer(flags))

    def timeout(self) -> int:
        return self._query.timeout

    def parameters(self) -> str:
        return self._parameters

    def trace(self) -> InferenceTrace:
        return InferenceTrace()

    def is_cancelled(self) -> bool:
        return False

    def get_response_sender(self) -> InferenceResponseSender:
        return self._sender

    def set_release_flags(self, flags: int) -> None:
        self._release = integer(flags)

    def exec(self, decoupled: bool = False) -> InferenceResponse | Iterator[InferenceResponse]:
        query = self._query._replace(inputs=[_sent(tensor) for tensor in self._inputs])
        answer = running[-1].call_model(self._model, self._version, query, bool(decoupled))
        responses = [InferenceResponse([received(tensor) for tensor in each]) for each in answer.responses]
        if answer.failure:
            error = TritonError(answer.failure.text, ErrorCode[answer.failure.code])
            responses.append(InferenceResponse([], error))
        if decoupled and answer.ends_empty:
            responses.append(InferenceResponse([]))
        return ResponseIterator(responses) if decoupled else responses[-1]

    def async_exec(self, decoupled: bool = False) -> Any:
        import asyncio

        future = asyncio.get_running_loop().create_future()
        future.set_result(self.exec(decoupled))
        return future


def request_of(query: Query, model: str, decoupled: bool) -> InferenceRequest:
    """A request from the server, for the model."""
    inputs = [received(tensor) for tensor in query.inputs]
    request = InferenceRequest(inputs=inputs, requested_output_names=list(query.outputs), model_name=model)
    request._query = query._replace(inputs=())
    request._parameters = json.dumps(dict(query.parameters), separators=(",", ":"), ensure_ascii=False)
    request._sender = InferenceResponseSender(query.outputs, decoupled)
    return request


@_native
class ResponseIterator:
    __slots__ = ("_left", "_responses")

    def __init__(self, responses: list[InferenceResponse]) -> None:
        self._responses, self._left = responses, list(responses)

    def __iter__(self) -> ResponseIterator:
        self._left = self._left or list(self._responses)  # once it is used up, it starts again
        return self

    def __next__(self) -> InferenceResponse:
        if not self._left:
            raise StopIteration
        return self._left.pop(0)

    def cancel(self) -> None:
        running[-1].doubt("it cancels a call to another model, which has always finished by then here")


class LogLevel(enum.Enum):
    INFO, WARNING, ERROR, VERBOSE = range(4)


def _log(level: LogLevel, message: str) -> None:
    place = "".join(f" {frame.file.rpartition('/')[2]}:{frame.line}" for frame in frames.of_caller(most=1))
    print(f"{level.name[0]} {time.strftime('%H:%M:%S')}{place}] {message}", file=sys.stderr, flush=True)


_MESSAGE = Parameter("message", "str", text)


@_native
class Logger:
    INFO, WARNING, ERROR, VERBOSE = LogLevel

    def __init__(self, *arguments: Any) -> None:
        raise TypeError(f"{MODULE}.Logger: No constructor defined!")

    @staticmethod
    @takes(_MESSAGE, Parameter("level", f"{MODULE}.Logger.LogLevel", instance_of(LogLevel), LogLevel.INFO))
    def log(message: str, level: LogLevel) -> None:
        _log(level, message)

    @staticmethod
    @takes(_MESSAGE)
    def log_info(message: str) -> None:
        _log(LogLevel.INFO, message)

    @staticmethod
    @takes(_MESSAGE)
    def log_warn(message: str) -> None:
        _log(LogLevel.WARNING, message)

    @staticmethod
    @takes(_MESSAGE)
    def log_error(message: str) -> None:
        _log(LogLevel.ERROR, message)

    @staticmethod
    @takes(_MESSAGE)
    def log_verbose(message: str) -> None:
        _log(LogLevel.VERBOSE, message)


class MetricKind(enum.Enum):
    COUNTER, GAUGE, HISTOGRAM = range(3)


@_native
class Metric:
    __slots__ = ("_kind", "_value")

    def __init__(self, kind: MetricKind) -> None:
        self._kind, self._value = kind, 0.0

    @takes(Parameter("arg0", "float", number))
    def increment(self, amount: float) -> None:
        if self._kind is MetricKind.COUNTER and amount < 0:
            raise TritonModelException(
                "Failed to increment metric value: "
                "TRITONSERVER_METRIC_KIND_COUNTER can only be incremented monotonically by non-negative values."
            )
        self._value += amount

    @takes(Parameter("arg0", "float", number))
    def set(self, value: float) -> None:
        if self._kind is not MetricKind.GAUGE:
            raise TritonModelException(
                f"Failed to set metric value: TRITONSERVER_METRIC_KIND_{self._kind.name} does not support Set"
            )
        self._value = value

    @takes(Parameter("arg0", "float", number))
    def observe(self, value: float) -> None:
        running[-1].doubt("it observes a metric, and metrics only count here")

    def value(self) -> float:
        return self._value


@_native
class MetricFamily:
    __slots__ = ("_kind", "_metrics")

    COUNTER, GAUGE, HISTOGRAM = MetricKind

    @takes(
        Parameter("name", "str", text),
        Parameter("description", "str", text),
        Parameter("kind", f"{MODULE}.MetricKind", instance_of(MetricKind)),
    )
    def __init__(self, name: str, description: str, kind: MetricKind) -> None:
        self._kind = kind
        self._metrics: dict[str, Any] = {}
        if kind is MetricKind.HISTOGRAM:
            running[-1].doubt("it makes a histogram, and metrics only count here")

    def Metric(self, labels: Any = None, buckets: Any = None) -> Any:
        return self._metrics.setdefault(json.dumps(labels, sort_keys=True), Metric(self._kind))


@takes(Parameter("model_name", "str", text), Parameter("model_version", "str", text, ""))
def is_model_ready(name: str, version: str) -> bool:
    return running[-1].is_ready(name, version)


def load_model(model_name: str, config: str = "", files: Any = None) -> None:
    if config or files:
        running[-1].give_up("load_model with a config or files of its own")
    running[-1].doubt("it calls load_model, which the server allows only with --model-control-mode=explicit")


def unload_model(model_name: str, unload_dependents: bool = False) -> None:
    running[-1].doubt("it calls unload_model, which unloads nothing here")


ADDED_AFTER_IMPORT: dict[str, Any] = {
    "InferenceRequest": InferenceRequest,
    "InferenceResponse": InferenceResponse,
    "Logger": Logger,
    "MetricFamily": MetricFamily,
    "PreferredMemory": PreferredMemory,
    "Tensor": Tensor,
    "TritonError": TritonError,
    "TritonModelException": TritonModelException,
    "is_model_ready": is_model_ready,
    "load_model": load_model,
    "unload_model": unload_model,
    **MemoryType.__members__,
}
