"""One version of a Python model: its start-up in the server's order, and its requests."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from servedebug.core.findings import Finding
from servedebug.lint.triton.python.completed import take_completed
from servedebug.lint.triton.subject import Subject
from servedebug.running import configs, fed_inputs
from servedebug.running.instances import Gone, ModelInstance
from servedebug.running.messages import SEQUENCE_END, SEQUENCE_START, Answer, Query, RunFailure, RunTensor, Started
from servedebug.transport.credentials import remember_environment

if TYPE_CHECKING:
    from servedebug.running.python.stub import RestOfServer

_LACKS_A_GPU = re.compile(
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|no CUDA-capable device|CUDA driver version is insufficient"
    r"|cuda\.is_available\(\) is False|libcuda(rt)?\.so|libnvidia-ml\.so"
)


def _remember_secrets(config: configs.Document) -> None:
    remember_environment({name: value.get("string_value", "") for name, value in config.get("parameters", {}).items()})


class PythonModel:
    def __init__(
        self, path: str, server: RestOfServer, new_instance: Callable[[], ModelInstance], seconds: float
    ) -> None:
        self.path = os.path.abspath(path)
        self.failure: RunFailure | None = None  # why it didn't load
        self.doubts: list[str] = []
        self._server, self._new_instance = server, new_instance
        self._seconds = seconds
        self._completed: configs.Document | None = None
        self._misfit: Finding | None = None
        self._config: configs.Document = {}
        self._idle: list[ModelInstance] = []
        self._busy = 0
        self._sequences: dict[int | str, dict[str, RunTensor]] = {}  # each open one's states, by input name

    def complete(self, subject: Subject, path: str) -> Finding | None:
        """Import the file, and change the subject's config as auto_complete_config does. Returns what didn't fit."""
        if not self._config:
            self._config = configs.as_passed(subject)
            _remember_secrets(self._config)
            instance = self._open()
            self._completed = self._start_step(instance, "complete", self._config).config
            if self._completed is None and self.failure is None:
                self._idle.append(instance)
            else:
                instance.close()  # on the server too, nothing that auto_complete_config did to the process lasts
        if self._completed:
            self._misfit = take_completed(subject, self._completed, path)
        return self._misfit

    def initialize(self, subject: Subject) -> None:
        self._config = configs.as_passed(subject)
        _remember_secrets(self._config)
        if instance := self._initialized(self._idle.pop() if self._idle else self._open()):
            self._idle.append(instance)
            self._warm_up(subject)

    def execute(self, query: Query) -> Answer:
        if "sequence_batching" in self._config:
            return self._execute_step(query)
        return self._execute([query])[0]

    def _execute_step(self, query: Query) -> Answer:
        """One step of a sequence. The server feeds its controls and states, and keeps the states that come back."""
        if failure := fed_inputs.unknown_sequence(self._sequences, query, self._config["name"]):
            return Answer(failure=failure)
        if query.flags & SEQUENCE_START:
            folder = os.path.dirname(os.path.dirname(self.path))
            self._sequences[query.sequence_id] = fed_inputs.first_states(self._config, folder)
        states = self._sequences[query.sequence_id]
        if query.flags & SEQUENCE_END:
            del self._sequences[query.sequence_id]

        fed_as = {state["output_name"]: state["input_name"] for state in self._config["sequence_batching"]["state"]}
        inputs = [*query.inputs, *fed_inputs.controls(self._config, query), *states.values()]
        answer = self._execute([query._replace(inputs=inputs, outputs=[*query.outputs, *fed_as])])[0]
        for tensor in answer.outputs:
            if name := fed_as.get(tensor.name):
                states[name] = tensor._replace(name=name)
        responses = [[tensor for tensor in each if tensor.name in query.outputs] for each in answer.responses]
        return answer._replace(responses=responses)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _open(self) -> ModelInstance:
        instance = self._new_instance()
        instance.open(self.path, self._server)
        return instance

    def _start_step(self, instance: ModelInstance, method: str, *arguments: Any) -> Started:
        try:
            started: Started = instance.ask(method, arguments, self._seconds)
        except Gone as gone:
            started = Started(gone.failure)
        self.doubts += [doubt for doubt in started.doubts if doubt not in self.doubts]
        if started.failure:
            self.failure = self._worded(started.failure)._replace(at_load=True)
        return started

    def _initialized(self, instance: ModelInstance) -> ModelInstance | None:
        config = self._config
        group = config["instance_group"][0]
        version_folder = os.path.dirname(self.path)
        # The backend keeps the completed config for itself, even if the server couldn't parse it.
        shown = self._completed if self._misfit else config
        arguments = {
            "model_config": json.dumps(shown, separators=(",", ":"), ensure_ascii=False),
            "model_instance_kind": group["kind"].removeprefix("KIND_"),
            "model_instance_name": f"{group['name']}_{self._busy}",
            "model_instance_device_id": str(next(iter(group["gpus"]), 0)),
            "model_repository": os.path.dirname(version_folder),
            "model_version": os.path.basename(version_folder),
            "model_name": config["name"],
        }
        decoupled = config.get("model_transaction_policy", {}).get("decoupled", False)
        if self._start_step(instance, "initialize", arguments, decoupled).failure:
            instance.close()
            return None
        return instance

    def _warm_up(self, subject: Subject) -> None:
        for name, queries in fed_inputs.warm_up_batches(subject, self._config):
            failures = [answer.failure for answer in self._execute(queries) if answer.failure]
            if failures:
                text = f"failed to run warmup sample '{name}': " + "".join(f"{each.text}; " for each in failures)
                summary = f"{failures[0].summary}, on the warm-up sample '{name}'"
                self.failure = failures[0]._replace(text=text, summary=summary, code="INVALID_ARG", at_load=True)
                return

    def _execute(self, queries: list[Query]) -> list[Answer]:
        """Only a model that calls itself needs a second instance. One that crashed is replaced."""
        if not self._idle and self._busy >= sum(group["count"] for group in self._config["instance_group"]):
            summary = "that model's every instance waits for this very call"
            return [Answer(failure=RunFailure("no-answer", summary, summary))] * len(queries)
        instance = self._idle.pop() if self._idle else self._initialized(self._open())
        if instance is None:
            return [Answer(failure=self.failure)] * len(queries)
        self._busy += 1
        try:
            answers: list[Answer] = instance.ask("execute", (queries,), self._seconds)
        except Gone as gone:
            instance.close()
            answers = [Answer(failure=gone.failure)] * len(queries)
        else:
            self._idle.append(instance)
        finally:
            self._busy -= 1
        return [self._with_inputs(answer, query) for answer, query in zip(answers, queries)]

    def _with_inputs(self, answer: Answer, query: Query) -> Answer:
        if answer.failure is None:
            return answer
        inputs = [f"{tensor.name} {tensor.dtype} {list(tensor.data.shape)}" for tensor in query.inputs]
        return answer._replace(failure=self._worded(answer.failure)._replace(inputs=inputs))

    def _worded(self, failure: RunFailure) -> RunFailure:
        """With what only this side knows. A failure for lack of a GPU says nothing about a server that has one."""
        config = self._config
        failure = failure._replace(model=config["name"], folder=os.path.dirname(os.path.dirname(self.path)))
        if failure.kind == "crash":
            return failure._replace(text=f"Stub process '{config['instance_group'][0]['name']}_0' is not healthy.")
        if failure.kind in ("raised", "returned") and _LACKS_A_GPU.search(failure.summary):
            return failure._replace(kind="unsupported", summary=f"it needs a GPU ({failure.summary})")
        return failure
