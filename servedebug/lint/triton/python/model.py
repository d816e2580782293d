"""Checking a version's model.py."""

import ast
import os

from servedebug.core.findings import Effect
from servedebug.core.text import quote, shorten
from servedebug.formats.files import is_wide
from servedebug.lint.folders import file_fault, first_bytes
from servedebug.lint.triton.python.expressions import UNDEFINED_HELP
from servedebug.lint.triton.python.misuse import check_attributes, check_misuse
from servedebug.lint.triton.python.returns import check_returns
from servedebug.lint.triton.python.source import (
    UNREADABLE,
    Function,
    PythonFile,
    argument,
    called_name,
    syntax_finding,
)
from servedebug.lint.triton.python.start_up import StartUp
from servedebug.lint.triton.python.tensors import check_inputs, check_outputs
from servedebug.lint.triton.python.values import Routine
from servedebug.lint.triton.subject import CONFIG, RUN_IT, SIDES, Subject


def check_python(subject: Subject, path: str) -> None:
    if not path.endswith(".py"):
        message = f"the Python backend takes only a file that ends in .py, and is given {subject.filename}"
        help = 'Name it model.py, and write backend: "python" without default_model_filename.'
        subject.refuse("wrong-layout", subject.config.at("default_model_filename"), message, help)
        return
    if "." in os.path.basename(path).removesuffix(".py"):
        message = f"the Python backend imports {subject.filename} as a module, whose name can't have a dot"
        subject.add(file_fault("wrong-layout", path, message, "Rename it, with no dot before .py."))
    if is_wide(first_bytes(path) or b""):
        subject.completes_unseen = True
        message = f"{os.path.basename(path)} is saved as UTF-16 or UTF-32, which Python can't read"
        subject.add(file_fault("bad-model-file", path, message, "Save it as UTF-8."))
        return
    try:
        _check_source(subject, PythonFile(path))
    except SyntaxError as error:
        subject.completes_unseen = True
        subject.add(syntax_finding(path, error))
    except UNREADABLE as error:
        subject.completes_unseen = True
        message = f"we can't read {os.path.basename(path)}: {shorten(str(error))}"
        subject.add(file_fault("load-unchecked", path, message, RUN_IT, Effect.UNKNOWN))


def _check_source(subject: Subject, source: PythonFile) -> None:
    start_up = StartUp(subject, source)
    start_up.check()
    sources = [module.source for module in start_up.follower.modules.values()]
    _check_relative_paths(subject, source)
    execute = start_up.execute
    # A helper module is often a library, of which the model uses only a part.
    for each in dict.fromkeys([source, execute.scope.source if execute else source]):
        _check_names(subject, each)
        check_misuse(subject, each, execute.node if execute else None)
    if start_up.model and start_up.model.node in source.nodes:
        check_attributes(subject, source, start_up.model.node)
    if execute:
        check_returns(subject, execute.scope.source, execute.node, sources)
    _check_tensors(subject, source, sources, execute)


def _check_tensors(subject: Subject, source: PythonFile, sources: list[PythonFile], execute: Routine | None) -> None:
    has_unknown_names = any("name" in tensor.unknown for side in SIDES for tensor in subject.config[side])
    if subject.completes_unseen or has_unknown_names:
        return
    if not subject.config["input"]:
        if not subject.fails:
            lacks = "the config lists no input" if subject.text is not None else f"there is no {CONFIG}"
            message = f"{lacks}, and {source.name} adds none, so Triton refuses a request that has any"
            subject.warn("config-tensor", None, message, f"List the inputs and outputs in {CONFIG}.")
        return
    for each, entry in _entries(source, sources, execute):
        check_inputs(subject, each, entry, is_helper=each is not source)
    helpers_build = any("Tensor" in each.attributes for each in sources[1:])
    check_outputs(
        subject, source, is_whole_model=bool(execute and execute.scope.source is source and not helpers_build)
    )


def _entries(
    source: PythonFile, sources: list[PythonFile], execute: Routine | None
) -> list[tuple[PythonFile, Function | None]]:
    """Where each request enters each of the model's files: at execute, and at the helpers that it always calls."""
    if execute is None:
        return [(source, None)]
    home = execute.scope.source
    called = {home.full_name(call.func).lstrip(".") for call in home.calls if home.always_runs(call, execute.node)}
    entries: list[tuple[PythonFile, Function | None]] = [(home, execute.node)]
    for helper in sources:
        functions = [node for node in helper.tree.body if isinstance(node, Function)]
        entries += [(helper, node) for node in functions if f"{helper.name.removesuffix('.py')}.{node.name}" in called]
    return entries if home is source else [(source, None), *entries]


def _check_names(subject: Subject, source: PythonFile) -> None:
    """The undefined names that the start-up doesn't meet for certain, each once."""
    reported = {finding.message for finding in subject.findings}
    for node in sorted(source.undefined_names, key=lambda node: node.lineno):
        message = f"the name {quote(node.id)} isn't defined"
        if message not in reported and not source.is_in_annotation(node):
            reported.add(message)
            subject.add(source.finding(Effect.ALTERED, "python-code", node, message, UNDEFINED_HELP))


def _check_relative_paths(subject: Subject, source: PythonFile) -> None:
    """A file of the model's own that is opened as if the server worked in the model's folder."""
    if "chdir" in source.attributes:
        return
    for call in source.calls:
        name = source.text_of(argument(call, 0, "file")) if called_name(call) in ("open", "load", "loadtxt") else None
        is_plain_call = isinstance(call.func, ast.Name) or source.full_name(call.func)
        if not name or not is_plain_call or os.path.isabs(name):
            continue
        if os.path.isfile(os.path.join(os.path.dirname(source.path), name)):
            message = f"{quote(name)} is sought in the server's working directory, and not beside {source.name}"
            help = f"Write os.path.join(os.path.dirname(__file__), {quote(name, 200)})."
            subject.add(source.finding(Effect.RISKY, "python-code", call, message, help))
