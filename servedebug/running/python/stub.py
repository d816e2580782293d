"""One instance of a Python model: imports its file, starts it and passes it requests, as the backend's stub does."""

from __future__ import annotations

import importlib.machinery
import json
import os
import struct
import sys
import threading
import time
from types import CoroutineType, ModuleType
from typing import Any, Callable, NoReturn, Protocol

import numpy as np

from servedebug.lint.triton.python.model_config import ModelConfig
from servedebug.running.messages import Answer, Frame, Query, RunFailure, Started
from servedebug.running.python import classes, frames, utils
from servedebug.running.python.binding import MODULE

PB_UTILS = "triton_python_backend_utils"
_POLL_SECONDS = 0.02
_MOST_TENSORS_SHOWN = 20


class RestOfServer(Protocol):
    """The rest of the server, as a model reaches it."""

    def call_model(self, name: str, version: int, query: Query, decoupled: bool) -> Answer: ...

    def is_ready(self, name: str, version: str) -> bool: ...


class _Stopped(BaseException):
    """The run can't go on. This is no Exception, so that `except Exception` in a model doesn't hide that."""

    def __init__(self, kind: str, text: str) -> None:
        super().__init__(text)
        self.kind = kind


class _Broken(Exception):
    """The model broke a rule of the backend, in the method that is named."""

    def __init__(self, text: str, method: str) -> None:
        super().__init__(text)
        self.method = method


_FAULTS = (Exception, SystemExit, _Stopped)


class Stub:
    def __init__(self, path: str, server: RestOfServer, on_error: Callable[[BaseException], None]) -> None:
        """`path` is MODEL/VERSION/model.py. `on_error` is shown each exception of the model's."""
        self._path, self._server, self._on_error = path, server, on_error
        self._version_folder = os.path.dirname(path)
        self._folder = os.path.dirname(self._version_folder)
        self._name = os.path.basename(self._folder)
        self.search_path = [self._version_folder, self._folder]
        self.modules = {PB_UTILS: _new_pb_utils(), MODULE: _new_module(MODULE, classes.ADDED_AFTER_IMPORT)}

        self._class: Any = None
        self._model: Any = None
        self._instance_name = self._name
        self._decoupled = self._is_initialized = self._is_executing = False
        self._loop: Any = None
        self._not_the_models = set(threading.enumerate())
        self._calling = threading.Lock()
        self._doubts: list[str] = []
        self._failed_call: RunFailure | None = None

    def complete(self, config: dict[str, Any]) -> Started:
        """Import the file, and run its auto_complete_config."""
        try:
            self._import()
            if not hasattr(self._class, "auto_complete_config"):
                return Started()
            completed = self._class.auto_complete_config(ModelConfig(json.dumps(config)))
            if not isinstance(completed, ModelConfig):
                rule = f"auto_complete_config function in model '{self._name}' must return a valid pb.ModelConfig"
                raise _Broken(f"{rule} object.", "auto_complete_config")
            return Started(config=json.loads(json.dumps(completed._model_config)), doubts=self._doubts)
        except _FAULTS as error:
            return Started(self._failure(error, "auto_complete_config"))

    def initialize(self, arguments: dict[str, str], decoupled: bool) -> Started:
        self._instance_name, self._decoupled = arguments["model_instance_name"], decoupled
        method = "__init__"
        try:
            self._import()
            self._model = self._class()
            method = "initialize"
            if hasattr(self._model, method):
                self._model.initialize(arguments)
        except _FAULTS as error:
            return Started(self._failure(error, method))
        self._is_initialized = True
        return Started(doubts=self._doubts)

    def execute(self, queries: list[Query], patience: float | None = None) -> list[Answer]:
        """An answer for each query. `patience` limits the wait for those that another thread sends."""
        self._doubts, self._failed_call = [], None
        utils.misses.clear()
        requests = [classes.request_of(query, self._name, self._decoupled) for query in queries]
        senders = [request.get_response_sender() for request in requests]
        failure, self._is_executing = None, True
        try:
            self._deliver(requests, self._call_execute(requests))
            failure = self._await_answers(senders, patience)
        except _FAULTS as error:
            failure = self._failure(error, "execute")
            lead = f"Failed to process the request(s) for model '{self._instance_name}', message: "
            failure = failure._replace(text=lead + failure.text)
        with self._calling:  # another thread may be in a call, which needs the connection to the server until it ends
            self._is_executing = False
        return [self._answer(sender, failure) for sender in senders]

    def finalize(self) -> None:
        was_initialized, self._is_initialized = self._is_initialized, False
        try:
            if was_initialized and hasattr(self._model, "finalize"):
                self._model.finalize()
        except _FAULTS as error:  # the server only logs it, too
            print(f"finalize of {self._name} failed: {frames.as_the_server_words_it(error)}", file=sys.stderr)
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def call_model(self, name: str, version: int, query: Query, decoupled: bool) -> Answer:
        with self._calling:
            if not self._is_executing:
                raise classes.TritonModelException("BLS is only supported during the 'execute' function.")
            answer = self._server.call_model(name, version, query, decoupled)
        self._failed_call = failure = answer.failure
        if failure and failure.kind in ("unsupported", "no-answer", "timeout"):
            raise _Stopped(failure.kind, f"its call to '{name}' gets no answer, as {failure.summary}")
        for doubt in answer.doubts:
            self.doubt(doubt)
        return answer

    def is_ready(self, name: str, version: str) -> bool:
        with self._calling:
            return self._server.is_ready(name, version)

    def doubt(self, what: str) -> None:
        if what not in self._doubts:
            self._doubts.append(what)

    def give_up(self, what: str) -> NoReturn:
        raise _Stopped("unsupported", f"it uses {what}, which only a real server has")

    def _import(self) -> None:
        if self._class is not None:
            return
        version, stem = os.path.basename(self._version_folder), os.path.basename(self._path)[: -len(".py")]
        module = importlib.import_module(f"{version}.{stem}")
        added = dict(classes.ADDED_AFTER_IMPORT, get_model_dir=lambda: self._version_folder)
        vars(self.modules[PB_UTILS]).update(added)
        self._class = module.TritonPythonModel

    def _call_execute(self, requests: list[classes.InferenceRequest]) -> Any:
        if not hasattr(self._model, "execute"):
            raise _Broken(f"Python model {self._path} does not implement `execute` method.", "execute")
        returned = self._model.execute(list(requests))
        if not isinstance(returned, CoroutineType):
            return returned
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            thread = threading.Thread(target=self._loop.run_forever, daemon=True)
            self._not_the_models.add(thread)
            thread.start()
        returned, error = asyncio.run_coroutine_threadsafe(_outcome_of(returned), self._loop).result()
        if error:
            raise error
        return None if self._decoupled else returned  # the server doesn't look at what a decoupled coroutine returns

    def _deliver(self, requests: list[classes.InferenceRequest], returned: Any) -> None:
        if any(request._release == utils.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE for request in requests):
            self.give_up("the rescheduling of a request")
        if returned is None:
            return
        if problem := self._fault_of_return(returned, len(requests)):
            raise _Broken(problem, "execute")
        for request, response in zip(requests, returned):
            if response is not None:
                request._sender._returned = True
                request._sender.send(response, utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def _fault_of_return(self, returned: Any, count: int) -> str | None:
        if self._decoupled:
            return (
                f"Python model '{self._instance_name}' is using the decoupled mode "
                "and the execute function must return None."
            )
        if not isinstance(returned, list):
            return f"Expected a list in the execute return, found type '{type(returned)}'."
        if len(returned) != count:
            return (
                "Number of InferenceResponse objects do not match the number of InferenceRequest objects. "
                f"InferenceRequest(s) size is:{count}, and InferenceResponse(s) size is:{len(returned)}\n"
            )
        for item in returned:
            if item is not None and not isinstance(item, classes.InferenceResponse):
                return (
                    "Expected an 'InferenceResponse' object in the execute function return list, "
                    f"found type '{type(item)}'."
                )
        return None

    def _await_answers(
        self, senders: list[classes.InferenceResponseSender], patience: float | None
    ) -> RunFailure | None:
        """Wait for as long as the model has a thread or a task that could still answer."""
        started = time.monotonic()
        for sender in senders:
            while not self._is_answered(sender):
                is_late = patience is not None and time.monotonic() - started > patience
                if (is_late or not self._is_at_work()) and not self._is_answered(sender):
                    return self._no_answer()
                sender._closed.wait(_POLL_SECONDS)
        return None

    def _is_answered(self, sender: classes.InferenceResponseSender) -> bool:
        return sender._closed.is_set() or (not self._decoupled and sender._sends > 0)

    def _is_at_work(self) -> bool:
        if self._loop and sys.modules["asyncio"].all_tasks(self._loop):
            return True
        return not self._not_the_models.issuperset(threading.enumerate())

    def _no_answer(self) -> RunFailure:
        summary = "execute returned no response, so the client would wait for ever"
        if self._decoupled:
            summary = "execute never sent the final flag, so the stream would never end"
        return RunFailure("no-answer", summary, summary, frames=self._definition_of("execute"))

    def _answer(self, sender: classes.InferenceResponseSender, failure: RunFailure | None) -> Answer:
        # What goes wrong after the answer has left doesn't reach the client.
        failure = sender._failure or (None if self._is_answered(sender) else failure)
        if failure and self._failed_call:
            failure = failure._replace(after=self._failed_call)
        dropped = list(sender._dropped.values())
        return Answer(list(sender._responses), failure, dropped, list(self._doubts), sender._ends_empty)

    def _failure(self, error: BaseException, method: str) -> RunFailure:
        if isinstance(error, _Broken):
            return RunFailure("contract", str(error), str(error).strip(), frames=self._definition_of(error.method))
        found = frames.of_error(error) or self._definition_of(method)
        if isinstance(error, _Stopped):
            return RunFailure(error.kind, str(error), str(error), frames=found)
        text = frames.as_the_server_words_it(error)
        summary = frames.headline(error)
        if error.__cause__:
            summary += f", after it caught {frames.headline(error.__cause__)}"
        failure = RunFailure("raised", text, summary, frames=found, variables=self._arrays_at(error))
        if utils.misses and ("NoneType" in text or "should not be empty" in text):
            failure = failure._replace(miss=utils.misses[-1])
        self._on_error(error)
        return failure

    def _definition_of(self, method: str) -> list[Frame]:
        """Where to point for a fault that has no traceback."""
        code = getattr(getattr(self._class, method, None), "__code__", None)
        if code is None:
            return [Frame(self._path, 1, "<module>")]
        return [Frame(code.co_filename, code.co_firstlineno, method)]

    def _arrays_at(self, error: BaseException) -> list[str]:
        """The arrays and tensors among the variables of the model's innermost frame."""
        own = [entry.tb_frame for entry in frames.entries_of(error)]
        own = [frame for frame in own if frame.f_code.co_filename.startswith(os.path.join(self._folder, ""))]
        described = []
        for name, value in list(own[-1].f_locals.items()) if own else ():
            if isinstance(value, classes.Tensor):
                described.append(f"{name} Tensor {value._dtype} {value.shape()}")
            elif hasattr(type(value), "dtype") and hasattr(type(value), "shape") and not isinstance(value, np.generic):
                described.append(f"{name} {getattr(value, 'dtype', '')} {list(getattr(value, 'shape', ()))}")
        return described[:_MOST_TENSORS_SHOWN]


async def _outcome_of(coroutine: Any) -> tuple[Any, BaseException | None]:
    """SystemExit would stop the event loop if it got out, and then nobody would answer."""
    try:
        return await coroutine, None
    except BaseException as error:
        return None, error


def _new_module(name: str, members: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None)
    return module


def _new_pb_utils() -> ModuleType:
    """As it is while the model's file is imported. The real one's imports are within reach as well."""
    prefixes = ("TRITON", "get_", "triton_", "numpy_", "serialize_", "deserialize_", "using_")
    members = {name: value for name, value in vars(utils).items() if name.startswith(prefixes)}
    return _new_module(PB_UTILS, dict(members, ModelConfig=ModelConfig, np=np, json=json, struct=struct))
