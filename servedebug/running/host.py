"""Stands in for a server: loads models from disk as they are needed, and passes them requests."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from servedebug.core.advice import option, switch
from servedebug.core.errors import ModelError, UsageError
from servedebug.core.findings import Finding
from servedebug.core.model import EnsembleStep, Model, Signature
from servedebug.core.text import quote
from servedebug.lint.folders import own_name, stops_serving
from servedebug.lint.triton.describing import Describer
from servedebug.lint.triton.inspection import Inspector, parent_of
from servedebug.lint.triton.layout import is_model, version_number
from servedebug.lint.triton.subject import Subject
from servedebug.lint.triton.tensors import check_tensors
from servedebug.lint.triton.warmup import check_warmup
from servedebug.running import ahead, findings
from servedebug.running.ensembles import run_ensemble
from servedebug.running.instances import ModelInstance
from servedebug.running.messages import Answer, Query, RunFailure, RunTensor, dtype_of
from servedebug.running.python_model import PythonModel
from servedebug.running.runner import CannotRun, Runner, open_runner
from servedebug.running.scheduling import schedule

_ONNX_STATUS = re.compile(r"\[ONNXRuntimeError\] : ([0-9]+) : \w+ : ")
_NOT_DECOUPLED = (
    "is using the decoupled. The current BLS request call doesn't support models using the decoupled transaction "
    "policy. Please use 'decoupled=True' argument to the 'exec' or 'async_exec' calls for decoupled models.'"
)


class HostedModel(NamedTuple):
    """One version of a model in a Triton repository. Its config is as the run completed it."""

    model: Model
    subject: Subject


class Host(AbstractContextManager["Host"]):
    def __init__(
        self,
        seconds: float,
        python: str | os.PathLike[str] | None = None,
        pdb: bool = False,
        new_instance: Callable[[], ModelInstance] | None = None,
    ) -> None:
        """Each load and each request may take `seconds`. Python models run in `python`, or as `new_instance` has it."""
        self.seconds = seconds
        self.inspector = Inspector()
        self.inspector.run_python = self.start_python
        self._describer = Describer(self.inspector)
        self._python, self._pdb = None if python is None else os.fspath(python), pdb
        self._new_instance = new_instance or self._child
        self._served: dict[tuple[str, str | None], HostedModel] = {}
        self._parts: dict[str, dict[str, Subject]] = {}  # by the ensemble's folder
        self._python_models: dict[str, PythonModel] = {}  # by the version's folder
        self._runners: dict[str, Runner] = {}

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        ahead.discard_children(self._python)
        for runner in self._runners.values():
            runner.close()
        for model in self._python_models.values():
            model.close()

    def top_model(self, folder: str, version: str | None) -> HostedModel:
        """The model that a command names. The processes of an ensemble's steps start side by side."""
        if not self._served and self._new_instance == self._child:
            ahead.start_children(folder, None, self._python)
        on_disk = self.served(folder).subject.on_disk
        if version is not None and version_number(version) not in on_disk:
            help = f"Its versions are {', '.join(map(str, on_disk)) or 'none'}."
            raise ModelError(f"{folder} has no version {quote(version)}", help, "unknown-version")
        return self.served(folder, version)

    def served(self, folder: str, version: str | None = None) -> HostedModel:
        """Loads the model, with an ensemble's steps. As on a server, that loads each version that is served."""
        key = (os.path.abspath(folder), version)
        if key not in self._served:
            subject, number = self.inspector.model(folder), version_number(version or "")
            if number is not None and subject.served[-1:] != [number]:
                subject = self.inspector.variant(folder, version=number)
            model = self._describer.model(subject)
            self._served[key] = HostedModel(replace(model, version=version or model.version), subject)
        return self._served[key]

    def step(self, ensemble: HostedModel, step: EnsembleStep) -> HostedModel:
        """This is asked for every step of every request, so the disk is searched only the first time."""
        folder = ensemble.subject.path()
        if folder not in self._parts:
            self._parts[folder] = self.inspector.parts(ensemble.subject)
        part = self._parts[folder].get(step.model)
        if part is None or part.folder is None:
            raise CannotRun(
                f"the step {quote(step.model)} has no folder beside the ensemble's, so the outcome is uncertain. "
                "Put that model in the same repository."
            )
        return self.served(part.folder, step.version)

    def infer(self, served: HostedModel, query: Query) -> Answer:
        if failure := self.load_failure(served):
            return Answer(failure=failure)
        return schedule(served.model, query, lambda query: self._execute(served, query))

    def load_failure(self, served: HostedModel) -> RunFailure | None:
        """An ensemble's is that of the first step that doesn't load, if its own files are sound."""
        model = served.model
        for number in (*served.subject.served, model.version):
            python = self._python_model(served, number)
            if python and python.failure:
                state = "Invalid argument" if python.failure.code == "INVALID_ARG" else "Internal"
                lead = f"load failed for model '{model.name}': version {number} is at UNAVAILABLE state: {state}: "
                return python.failure._replace(text=f"{lead}{python.failure.text};\n", code="INVALID_ARG")
        if model.load_failure is None:
            return None
        if not any(each.code != "step-unavailable" for each in filter(stops_serving, served.subject.findings)):
            for part in self.inspector.parts(served.subject).values():
                if failure := self.load_failure(self.served(part.folder or "")):
                    return failure
        text = f"the model won't load: {model.load_failure}"
        return RunFailure("not-loaded", text, model.load_failure, "INVALID_ARG", model.name, served.subject.folder)

    def findings_of(self, failure: RunFailure) -> list[Finding]:
        if failure.kind == "not-loaded" and failure.folder:
            own = list(filter(stops_serving, self.served(failure.folder).subject.findings))
            return own or findings.of_failure(failure)
        return findings.of_failure(failure)

    def runner(self, file: str) -> Runner:
        if file not in self._runners:
            self._runners[file] = open_runner(file, self.seconds)
        return self._runners[file]

    def run_graph(self, file: str, signature: Signature, inputs: Sequence[RunTensor], wanted: Sequence[str]) -> Answer:
        """`inputs` are as the graph takes them."""
        try:
            outcome = self.runner(file).run(signature, {tensor.name: tensor.data for tensor in inputs}, wanted)
        except CannotRun as error:
            return _unsupported(error.reason)
        if outcome.status != "ran":
            kind = {"failed": "raised", "crashed": "crash"}.get(outcome.status, outcome.status)
            text = _ONNX_STATUS.sub(r"onnx runtime error \1: ", outcome.error)
            shown = [f"{tensor.name} {tensor.dtype} {list(tensor.data.shape)}" for tensor in inputs]
            return Answer(failure=RunFailure(kind, text, findings.runtime_words(outcome.error), inputs=shown))
        halves = {spec.name for spec in signature.outputs if spec.dtype == "bfloat16"}
        outputs = outcome.outputs.items()
        return Answer(
            [[RunTensor(name, "bfloat16" if name in halves else dtype_of(data), data) for name, data in outputs]]
        )

    def start_python(self, subject: Subject, path: str) -> None:
        """Takes the place of reading model.py: completes the subject's config, and adds what went wrong."""
        if subject.fails or not path.endswith(".py"):
            from servedebug.lint.triton.python.model import check_python

            check_python(subject, path)
            return
        folder = os.path.dirname(os.path.abspath(path))
        is_new = folder not in self._python_models
        if is_new:
            server = _Repository(self, os.path.dirname(os.path.dirname(folder)))
            self._python_models[folder] = PythonModel(path, server, self._new_instance, self.seconds)
        python = self._python_models[folder]

        if misfit := python.complete(subject, path):
            subject.add(misfit)
        if is_new and python.failure is None and _has_sound_config(subject):
            python.initialize(subject)
        if python.failure and self._lacks_its_environment(subject, python.failure):
            summary = f"it needs the packages of its EXECUTION_ENV_PATH ({python.failure.summary})"
            python.failure = python.failure._replace(kind="unsupported", summary=summary)
        if python.failure:
            subject.completes_unseen = True
        for finding in findings.of_start(python.failure, python.doubts, path):
            subject.add(finding)

    def _lacks_its_environment(self, subject: Subject, failure: RunFailure) -> bool:
        has_own = "EXECUTION_ENV_PATH" in subject.config["parameters"]
        return has_own and self._python is None and failure.summary.startswith(("ModuleNotFoundError", "ImportError"))

    def _child(self) -> ModelInstance:
        child = ahead.take_child(self._python)
        child.stops_at_exceptions = self._pdb
        return child

    def _python_model(self, served: HostedModel, version: int | str | None) -> PythonModel | None:
        return self._python_models.get(os.path.abspath(served.subject.path(str(version))))

    def _execute(self, served: HostedModel, query: Query) -> Answer:
        model = served.model
        if model.steps:
            return run_ensemble(
                model,
                query,
                lambda step: self.step(served, step).model,
                lambda step, asked: self.infer(self.step(served, step), asked),
            )
        if python := self._python_model(served, model.version):
            answer = python.execute(query)
            return answer._replace(doubts=[*python.doubts, *answer.doubts])
        if model.file:
            return self.run_graph(model.file, model.signatures[0], query.inputs, query.outputs)
        if served.subject.backend in ("python", "onnxruntime", "tensorflow"):
            return _unsupported(f"it has no {served.subject.filename} that takes its requests as they are sent")
        return _unsupported(
            f"it is for the {served.subject.backend or 'unnamed'} backend, which only a real server has"
        )


def _unsupported(reason: str) -> Answer:
    return Answer(failure=RunFailure("unsupported", reason, reason))


def _has_sound_config(subject: Subject) -> bool:
    """The server checks the completed config before it calls `initialize`. The inspector reports the faults later."""
    trial = Subject(subject.name, subject.folder, subject.file, config=subject.config, backend=subject.backend)
    check_tensors(trial)
    check_warmup(trial)
    return not trial.fails


class _Repository:
    """The other models, as a Python model reaches them."""

    def __init__(self, host: Host, root: str) -> None:
        self._host, self._root = host, root

    def call_model(self, name: str, version: int, query: Query, decoupled: bool) -> Answer:
        served = self._find(name, str(version) if version >= 0 else None)
        not_loaded = served and self._host.load_failure(served)
        if not_loaded and not_loaded.kind in ("unsupported", "timeout"):
            return Answer(failure=not_loaded)
        if served is None or not_loaded:
            text = f"Failed for execute the inference request. Model '{name}' is not ready."
            return _refused_call(name, text, after=not_loaded or None)
        if served.model.decoupled and not decoupled:
            return _refused_call(name, f"Model {name} {_NOT_DECOUPLED}")

        answer = self._host.infer(served, query)
        failure = answer.failure
        if failure and failure.kind == "refused" and not failure.text.startswith("in ensemble"):
            return _refused_call(name, failure.text, failure.summary)
        return answer

    def is_ready(self, name: str, version: str) -> bool:
        served = self._find(name, version or None)
        return served is not None and served.model.load_failure is None

    def _find(self, name: str, version: str | None) -> HostedModel | None:
        folder = os.path.join(self._root, name)
        if os.path.basename(name) != name or name in ("", os.curdir, os.pardir) or not is_model(folder):
            return None
        if version is not None and version_number(version) not in self._host.served(folder).subject.served:
            return None
        return self._host.served(folder, version)


def _refused_call(name: str, text: str, summary: str | None = None, after: RunFailure | None = None) -> Answer:
    whole = f"Model {name} - Error when running inference: {text}"
    return Answer(failure=RunFailure("refused", whole, summary or text, model=name, after=after))


def model_folder(spec: object, name: str | None) -> str | None:
    """The folder of the Triton model that --spec and --model name, if they name one."""
    if isinstance(spec, Model):
        return model_folder(spec.source, spec.name)
    if not isinstance(spec, str | os.PathLike):
        return None
    path = os.fspath(spec)
    if version_in(path):
        path = parent_of(_version_folder(path))
    elif os.path.basename(path) == "config.pbtxt":
        path = os.path.dirname(path) or os.curdir
    if not os.path.isdir(path) or _is_for_tf_serving(path):
        return None
    if is_model(path):
        return path
    inside = os.path.join(path, name) if name and os.path.basename(name) == name else None
    return inside if inside and is_model(inside) and not _is_for_tf_serving(inside) else None


def version_in(spec: object) -> str | None:
    """The version, where a path names a Python model's file or the version folder that holds it."""
    if not isinstance(spec, str | os.PathLike):
        return None
    folder = _version_folder(os.fspath(spec))
    has_code = os.path.isfile(os.path.join(folder, "model.py"))
    return own_name(folder) if has_code and version_number(own_name(folder)) is not None else None


def _version_folder(path: str) -> str:
    return parent_of(path) if os.path.basename(path) == "model.py" else path


def _is_for_tf_serving(folder: str) -> bool:
    """It has its SavedModel right in a version folder, where Triton has it one level down."""
    versions = (os.path.join(folder, name) for name in (os.curdir, *os.listdir(folder)))
    return any(os.path.isfile(os.path.join(version, "saved_model.pb")) for version in versions)


def needs_a_model_on_disk() -> UsageError:
    return UsageError(
        f"{switch('--run')} needs a Triton model's folder, an ONNX file or a SavedModel on disk. "
        f"Pass it as {option('--spec')}."
    )
