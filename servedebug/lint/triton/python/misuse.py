"""Lines that raise whenever they are reached: pb_utils used wrongly, and attributes that nothing sets."""

import ast
import os
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.text import closest
from servedebug.lint.triton.python import kinds
from servedebug.lint.triton.python.kinds import items_of, kind_of
from servedebug.lint.triton.python.library import BACKEND_NAMES, LOGGER_NAMES, has_own_pb_utils
from servedebug.lint.triton.python.source import (
    PB_UTILS,
    Function,
    Problem,
    PythonFile,
    argument,
    called_name,
    own_nodes,
)
from servedebug.lint.triton.subject import Subject

_CALLED_BY_THE_BACKEND = ("__init__", "initialize", "execute", "finalize", "is_ready")
_TENSOR_NAMES = ("name", "as_numpy", "triton_dtype", "to_dlpack", "is_cpu", "shape", "from_dlpack")
_MEMBERS = {PB_UTILS: BACKEND_NAMES, f"{PB_UTILS}.Logger": LOGGER_NAMES}


class _Parameter(NamedTuple):
    keyword: str | None  # None if it can only be passed by position
    kinds: tuple[str, ...] = ()  # none means that it isn't checked
    wanted: str = ""
    help: str = ""


_TEXT = _Parameter("message", (kinds.TEXT,), "text", "Pass one string, such as str(...) of it.")
# The backend's classes convert nothing, and raise TypeError.
_SIGNATURES = {
    "Tensor": [
        _Parameter(None, (kinds.TEXT,), "a name first", "Write Tensor(name, array)."),
        _Parameter(None, (kinds.ARRAY,), "a NumPy array", "Use np.array(..., dtype=...), or a tensor's as_numpy()."),
    ],
    "InferenceResponse": [
        _Parameter("output_tensors", (kinds.LIST, kinds.TUPLE), "a list of tensors", "Write [pb_utils.Tensor(...)]."),
        _Parameter("error", (kinds.ERROR,), "a TritonError as its error", "Write pb_utils.TritonError(text)."),
        _Parameter("parameters"),
    ],
    "TritonError": [_TEXT, _Parameter("code")],
    **{f"Logger.{name}": [_TEXT] for name in LOGGER_NAMES if name.startswith("log_")},
}


def check_misuse(subject: Subject, source: PythonFile, execute: Function | None) -> None:
    if has_own_pb_utils(os.path.dirname(source.path)):
        return
    problems = [problem for call in source.calls for problem in _wrong_arguments(source, call)]
    problems += _wrong_uses(source, execute)
    if "hasattr" not in map(called_name, source.calls):
        problems += _absent_members(source)
    _report(subject, source, problems)


def _report(subject: Subject, source: PythonFile, problems: list[Problem]) -> None:
    """Each message once, and none for a line at which the start-up is known to fail."""
    said = set()
    failing = {
        finding.line for finding in subject.findings if finding.file == source.path and finding.severity == "error"
    }
    for node, message, help in sorted(problems, key=lambda problem: problem[0].lineno):
        if message not in said and node.lineno not in failing:
            subject.add(source.finding(Effect.ALTERED, "python-code", node, message, help))
        said.add(message)


def _wrong_arguments(source: PythonFile, call: ast.Call) -> Iterator[Problem]:
    name = source.backend_name(call.func)
    parameters = _SIGNATURES.get(name)
    if parameters is None or any(isinstance(each, ast.Starred) for each in call.args):
        return
    keywords = [each.keyword for each in parameters if each.keyword]
    if wrong := [each.arg for each in call.keywords if each.arg and each.arg not in keywords]:
        help = f"It takes {', '.join(keywords)}." if keywords else "Pass its arguments by position."
        yield call, f"pb_utils.{name} takes no keyword {wrong[0]}", help
    if len(call.args) > len(parameters):
        yield call, f"pb_utils.{name} is given {len(call.args)} arguments", f"It takes at most {len(parameters)}."
    for position, parameter in enumerate(parameters):
        given = argument(call, position, parameter.keyword or "")
        if given and parameter.kinds and (kind := _wrong_kind(source, given, parameter)):
            yield call, f"pb_utils.{name} takes {parameter.wanted}, and is given {kind}", parameter.help
            return


def _wrong_kind(source: PythonFile, given: ast.expr, parameter: _Parameter) -> str | None:
    kind = kind_of(source, given)
    if kind not in parameter.kinds:
        return kind
    wrong = [each for item in items_of(source, given) if (each := kind_of(source, item)) not in (None, kinds.TENSOR)]
    return f"a list that holds {wrong[0]}" if wrong else None


def _wrong_uses(source: PythonFile, execute: Function | None) -> Iterator[Problem]:
    for node in source.nodes:
        match node:
            case ast.Raise(exc=ast.expr() as raised) if kind_of(source, raised) == kinds.ERROR:
                help = "Raise pb_utils.TritonModelException, or put it in an InferenceResponse as its error."
                yield node, "a TritonError is no exception, and can't be raised", help
            case ast.Attribute(value=owner, attr=name) if name not in _TENSOR_NAMES and not name.startswith("_"):
                if kind_of(source, owner) == kinds.TENSOR and not _is_guarded(source, node):
                    yield node, f"a tensor of pb_utils has no {name}", "Call as_numpy() for its array."
            case ast.Call(args=[ast.Name() as first, _]) if called_name(node) == "get_input_tensor_by_name":
                if execute and execute.args.args and source.writes(first) == execute.args.args[-1:]:
                    help = f"Write `for request in {first.id}:`, and pass each request."
                    yield node, f"{first.id} is a list of requests, and get_input_tensor_by_name takes one", help


def _absent_members(source: PythonFile) -> Iterator[Problem]:
    for node in source.nodes:
        if not isinstance(node, ast.Attribute) or not isinstance(node.ctx, ast.Load):
            continue
        owner = source.full_name(node.value) or source.full_name(source.value_of(node.value))
        members = _MEMBERS.get(owner)
        if members is None or node.attr in members or _is_guarded(source, node) or source.is_in_annotation(node):
            continue
        meant = closest(node.attr, members, 0.9)
        help = f"Did you mean {meant}?" if meant else "The line raises AttributeError. Remove or replace it."
        if members is LOGGER_NAMES:
            help = "Use log_info, log_warn, log_error or log_verbose."
        yield node, f"{owner.replace(PB_UTILS, 'pb_utils')} has no {node.attr}", help


def _is_guarded(source: PythonFile, node: ast.AST) -> bool:
    return any(isinstance(each, ast.Try) for each in islice(source.ancestors(node), 4))


def check_attributes(subject: Subject, source: PythonFile, model: ast.ClassDef) -> None:
    """An attribute that `initialize` or `execute` always reads, and that no method in use sets."""
    methods = {node.name: node for node in model.body if isinstance(node, Function)}
    if model.bases or source.is_dynamic or "__getattr__" in methods or b"setattr" in source.data:
        return
    users = [source.parents[node] for node in ast.walk(model) if isinstance(node, ast.Name) and node.id == "self"]
    attributes = [user for user in users if isinstance(user, ast.Attribute)]
    if len(attributes) < len(users):  # code that is handed `self` may set anything
        return
    known = _attributes_set(source, model, methods)
    entries = [methods.get("initialize"), methods.get("execute")]
    unset = [node for node in attributes if node.attr not in known and not node.attr.startswith("__")]
    reached = [node for node in unset if any(source.always_runs(node, entry) for entry in entries)]
    _report(subject, source, [_unset(source, node) for node in reached])


def _stores(source: PythonFile) -> list[ast.Attribute]:
    return [node for node in source.nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]


def _attributes_set(source: PythonFile, model: ast.ClassDef, methods: dict[str, Function]) -> set[str]:
    unused = [node for name, node in methods.items() if _is_unused(source, name, node)]
    names = {node.attr for node in _stores(source) if source.scope_of(node) not in unused}
    for node in own_nodes(model):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, Function | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
    return names


def _unset(source: PythonFile, node: ast.Attribute) -> Problem:
    for store in _stores(source):
        if store.attr == node.attr and isinstance(setter := source.scope_of(store), Function):
            message = f"self.{node.attr} is set only in {setter.name}, which nothing calls"
            return node, message, "The backend starts a model by calling initialize(self, args)."
    meant = closest(node.attr, [store.attr for store in _stores(source)], 0.7)
    help = f"Did you mean self.{meant}?" if meant else "Set it in initialize."
    return node, f"self.{node.attr} is read, and nothing sets it", help


def _is_unused(source: PythonFile, name: str, method: Function) -> bool:
    is_mentioned = name in source.attributes or name in source.strings or method.decorator_list
    return not (is_mentioned or name in _CALLED_BY_THE_BACKEND or name.startswith("__"))
