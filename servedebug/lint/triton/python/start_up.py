"""A Python model's start, in the backend's order: the import, `auto_complete_config`, the class, and `initialize`."""

import ast
import os
from dataclasses import replace
from typing import Any

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import listing
from servedebug.lint.folders import file_fault
from servedebug.lint.triton.python.completed import take_completed
from servedebug.lint.triton.python.completion import CompletingConfig, config_document
from servedebug.lint.triton.python.source import MODEL_CLASS, Located, PythonFile
from servedebug.lint.triton.python.statements import Follower, bind
from servedebug.lint.triton.python.values import (
    UNKNOWN,
    UNKNOWN_TEXT,
    Class,
    ClassInstance,
    ConfigJson,
    Fault,
    Routine,
    Unproved,
)
from servedebug.lint.triton.subject import CONFIG, RUN_IT, Subject, refused_if

_HOST_ARGS = [
    "model_version",
    "model_repository",
    "model_instance_name",
    "model_instance_kind",
    "model_instance_device_id",
]
_SIGNATURES = {
    "auto_complete_config": "@staticmethod above def auto_complete_config(config)",
    "__init__": "def __init__(self), and do the rest in initialize",
    "initialize": "def initialize(self, args)",
    "execute": "def execute(self, requests)",
}


class StartUp:
    def __init__(self, subject: Subject, source: PythonFile) -> None:
        self.subject, self.source = subject, source
        self.follower = Follower(os.path.dirname(source.path))
        self.model: Class | None = None
        self.execute: Routine | None = None

    def check(self) -> None:
        try:
            self._follow()
        except (TimeoutError, RecursionError):
            self._doubt_completion()
            self.follower.doubts.append((self.source, self.source.tree.body[0]))
        faults = list({fault.message: fault for fault in reversed(self.follower.faults)}.values())
        if self.subject.text is None and not self.subject.config["input"]:
            faults = _blaming_absent_config(faults)
        for finding in faults + self.follower.warnings:
            self.subject.add(finding)
        if not self.follower.faults:
            self._note_doubt()

    def _follow(self) -> None:
        model = self.follower.module(self.source, is_in_package=True).names.get(MODEL_CLASS)
        self.follower.libraries.importing = False
        if not isinstance(model, Class):
            self._without_class(model)
            return
        self.model = model
        if "auto_complete_config" in model.names:
            self._complete(model)
        elif model.is_open and not (self.subject.config["input"] and self.subject.config["output"]):
            self._doubt_completion()
        instance = ClassInstance(model)
        if self._call(instance, "__init__", []) not in (None, UNKNOWN):
            self.follower.doubts.append((self.source, model.node))  # a constructor must return None
        args = dict.fromkeys(_HOST_ARGS, UNKNOWN_TEXT)
        config = ConfigJson(config_document(self.subject))
        self._call(instance, "initialize", [{"model_config": config, "model_name": self.subject.name, **args}])
        self._find_execute(instance)

    def _without_class(self, value: Any) -> None:
        tree = self.source.tree
        may_be_made = value is not None or MODEL_CLASS in ast.unparse(tree) or "*" in self.source.imports
        if may_be_made and tree.body:
            self._doubt_completion()
            self.follower.doubts.append((self.source, tree.body[-1]))
            return
        message, help = f"{self.source.name} has no class {MODEL_CLASS}", f"Name the model's class {MODEL_CLASS}."
        if other := next((node for node in tree.body if isinstance(node, ast.ClassDef)), None):
            self.follower.fail(Fault(message, help, "bad-model-file"), other, self.source)
        else:
            self.follower.faults.append(file_fault("bad-model-file", self.source.path, message, help))

    def _method(self, owner: Class | ClassInstance, name: str, args: list[Any], effect: Effect) -> Routine | None:
        """The method, if we can see it and it takes what the backend passes."""
        try:
            method = self.follower.attribute(owner, name)
        except (Unproved, Fault):
            return None
        if not isinstance(method, Routine):
            self.follower.doubts.append((self.source, self.source.tree.body[-1]))
            return None
        try:
            bind(method, args, {})
        except Fault:
            passed = "no argument" if not args else "one argument"
            message = (
                f"the backend passes {name} {passed}, and it is defined as {name}({ast.unparse(method.node.args)})"
            )
            self._report(effect, method, message, f"Write {_SIGNATURES[name]}.")
            return None
        return method

    def _report(self, effect: Effect, method: Routine, message: str, help: str) -> None:
        finding = method.scope.source.finding(effect, "python-code", method.node, message, help)
        (self.follower.faults if effect is Effect.REFUSED else self.follower.warnings).append(finding)

    def _call(self, owner: Class | ClassInstance, name: str, args: list[Any]) -> Any:
        method = self._method(owner, name, args, Effect.REFUSED)
        if method is None:
            return UNKNOWN
        if name == "initialize" and isinstance(method.node, ast.AsyncFunctionDef):
            self._report(Effect.ALTERED, method, "initialize is async, so it never runs", "Remove `async`.")
            return UNKNOWN
        try:
            return self.follower.call_own(method, args, {})
        except Unproved:
            self.follower.doubts.append((method.scope.source, method.node))
            return UNKNOWN

    def _complete(self, model: Class) -> None:
        config = CompletingConfig(self.subject)
        result = self._call(model, "auto_complete_config", [config])
        method = model.names["auto_complete_config"]
        if result is None or isinstance(result, dict):
            help = "End it by returning the config that it was given."
            self._report(Effect.REFUSED, method, "auto_complete_config doesn't return the config", help)
        is_followed = config.take_stock(self.follower.memory) and result is config
        misfit = take_completed(self.subject, config.known, self.source.path)
        if misfit and isinstance(method, Routine):
            self._report(refused_if(misfit.effect is Effect.REFUSED), method, misfit.message, misfit.help)
        if misfit or not is_followed:
            self._doubt_completion()  # after a misfit, the backend and the server hold different configs
        if not is_followed:
            self.follower.doubts.append((self.source, model.node))

    def _doubt_completion(self) -> None:
        self.subject.completes_unseen = True
        if b"auto_complete_config" in self.source.data:
            reason = f"auto_complete_config in {self.source.name} can change the inputs, outputs and batch limit"
            self.subject.provisional = reason

    def _find_execute(self, instance: ClassInstance) -> None:
        model = instance.of
        if "execute" in model.names:
            doubts = len(self.follower.doubts)
            self.execute = self._method(instance, "execute", [UNKNOWN], Effect.ALTERED)
            del self.follower.doubts[doubts:]  # it doesn't run while the model loads
        elif not model.is_open and "execute" not in self.source.attributes:
            message = f"{MODEL_CLASS} has no execute method, so it loads and then fails its requests"
            help = "Add execute(self, requests), indented as a method of the class."
            self.follower.warnings.append(
                self.source.finding(Effect.ALTERED, "bad-model-file", model.node, message, help)
            )

    def _note_doubt(self) -> None:
        """One note: for the packages that it needs, or else for the first step that we couldn't prove harmless."""
        packages = self.follower.packages
        place: tuple[PythonFile, Located] | None = next(iter([*packages.values(), *self.follower.doubts]), None)
        if place is None:
            return
        source, node = place
        message = f"{source.name} runs code of its own while it loads"
        if packages:
            message = f"the server's Python must have {listing(packages, 5)}"
        self.subject.add(source.finding(Effect.UNKNOWN, "load-unchecked", node, message, RUN_IT))


def _blaming_absent_config(faults: list[Finding]) -> list[Finding]:
    """Without a config every look-up fails, and the first stands for them all."""
    look_ups = sorted((each for each in faults if each.code == "model-mismatch"), key=lambda each: each.line or 0)
    help = f"The model has no {CONFIG}. Add it, or make it from its template."
    return [each for each in faults if each not in look_ups] + [replace(each, help=help) for each in look_ups[:1]]
