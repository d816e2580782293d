"""Following start-up code statement by statement, through the model's own functions, classes and modules."""

import ast
import os
import re
import sys
from collections.abc import Sequence
from inspect import Parameter, Signature
from typing import Any

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import one_line
from servedebug.lint.folders import contents
from servedebug.lint.stand_ins import known_as
from servedebug.lint.triton.python.completion import refuse_items_of
from servedebug.lint.triton.python.expressions import Expressions
from servedebug.lint.triton.python.library import is_installed, is_known_module
from servedebug.lint.triton.python.source import (
    PB_UTILS,
    UNREADABLE,
    Function,
    Located,
    PythonFile,
    own_nodes,
    syntax_finding,
)
from servedebug.lint.triton.python.values import (
    SCALARS,
    UNKNOWN,
    Class,
    ClassInstance,
    Fault,
    Library,
    Routine,
    Scope,
    Unproved,
)

_DEEPEST_CALL = 12
_TYPE_ARGUMENTS = {"typing.Optional": 1, "typing.List": 1, "typing.Sequence": 1, "typing.Dict": 2}
_CHANGES_ATTRIBUTES = {"__new__", "__slots__", "__setattr__", "__getattribute__", "__init_subclass__"}


class _Leave(Exception):
    """The function ends here, with this value. With UNKNOWN, it may go on where we can't follow."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Follower(Expressions):
    def __init__(self, version_folder: str) -> None:
        super().__init__()
        # The backend puts these at the end of sys.path.
        self.folders = (version_folder, os.path.dirname(version_folder))
        self.modules: dict[str, Scope] = {}
        self.packages: dict[str, tuple[PythonFile, Located]] = {}  # that the server's Python must have
        self.warnings: list[Finding] = []
        self._depth = 0

    def module(self, source: PythonFile, is_in_package: bool) -> Scope:
        """The backend imports model.py as a module of a package, which is the version folder."""
        name = source.name.removesuffix(".py")
        if is_in_package:
            name = f"{os.path.basename(self.folders[0])}.{name}"
        scope = Scope(source, names={"__name__": name, "__file__": UNKNOWN})
        self.modules[source.path] = scope
        self._body(source.tree.body, scope)
        return scope

    def _body(self, statements: list[ast.stmt], scope: Scope) -> Any:
        try:
            self._block(statements, scope)
        except _Leave as leave:
            return leave.value
        return None

    def _block(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            self.take_step()
            try:
                self._statement(statement, scope)
            except Fault as fault:
                self.fail(fault, statement, scope.source)
            except Unproved:
                self.skip(statement, scope)
                if any(isinstance(node, ast.Return) for node in own_nodes(statement)):
                    self.memory.lose(scope)
                    raise _Leave(UNKNOWN) from None

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Expr(value=value):
                self.value(value, scope)
            case ast.Assign(targets=targets, value=value):
                result = self.value(value, scope)
                for target in targets:
                    self.assign(target, result, scope)
            case ast.AnnAssign():
                self._annotated(node, scope)
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                scope.names[node.name] = self._define(node, scope)
            case ast.ClassDef():
                scope.names[node.name] = self._define_class(node, scope)
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case _:
                self._control(node, scope)

    def _control(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.If(test=test, body=body, orelse=otherwise):
                self._block(body if self.truth(test, scope) else otherwise, scope)
            case ast.For(orelse=[]) if not any(isinstance(each, ast.Break | ast.Continue) for each in own_nodes(node)):
                for item in self.items(node.iter, scope):
                    self.assign(node.target, item, scope)
                    self._block(node.body, scope)
            case ast.Try(finalbody=[]):
                self._try(node, scope)
            case ast.With(items=[ast.withitem(context_expr=ast.Call(func=ast.Name(id="open"))) as item]):
                self.value(item.context_expr, scope)  # unlike some other contexts, a file lets exceptions through
                if item.optional_vars:
                    self.assign(item.optional_vars, UNKNOWN, scope)
                self._block(node.body, scope)
            case ast.Return(value=value):
                raise _Leave(self.value(value, scope) if value else None)
            case ast.Assert(test=test) if self.truth(test, scope):
                pass
            case ast.Raise() | ast.Assert():
                message = f"with this config, the start-up code stops at `{one_line(ast.unparse(node), 150)}`"
                self.fail(Fault(message, "Change the config to what the code asks for."), node, scope.source)
                raise _Leave(UNKNOWN)
            case _:
                raise Unproved

    def _try(self, node: ast.Try, scope: Scope) -> None:
        """A handler that doesn't raise again may get over whatever goes wrong in the body."""
        if all(map(_raises_again, node.handlers)):
            self._block(node.body + node.orelse, scope)
            return
        faults, doubts, packages = len(self.faults), len(self.doubts), dict(self.packages)
        leave = None
        try:
            self._block(node.body, scope)
        except _Leave as left:
            leave = left
        if len(self.faults) > faults or len(self.doubts) > doubts:
            del self.faults[faults:]
            self.packages = packages
            raise Unproved
        if leave:
            raise leave
        self._block(node.orelse, scope)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name(id=name):
                scope.names[name] = value
                if name in scope.source.rebound:
                    self.memory.lose(value)
                return
            case ast.Attribute(value=owner, attr=name):
                if isinstance(holder := self.value(owner, scope), ClassInstance | Class | Scope):
                    holder.names[name] = value
                    return
            case ast.Subscript(value=container, slice=index):
                holder, key = refuse_items_of(self.value(container, scope)), self.value(index, scope)
                if isinstance(holder, dict) and isinstance(key, SCALARS):
                    holder[key] = value
                    return
            case ast.Tuple(elts=targets) if isinstance(self.memory.current(value), tuple | list):
                if len(targets) == len(value):
                    for each, item in zip(targets, value):
                        self.assign(each, item, scope)
                    return
        self.memory.lose(value)
        raise Unproved

    def _annotated(self, node: ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value, scope), scope)
        if scope.outer is None or scope.is_class:
            self._annotation(node.annotation, scope)

    def _annotation(self, node: ast.AST, scope: Scope) -> None:
        """Python evaluates the names in it when it meets the definition."""
        if scope.source.has_lazy_annotations:
            return
        if isinstance(node, ast.Name | ast.Attribute):
            self.value(node, scope)
            return
        if isinstance(node, ast.expr) and not _is_usual_annotation(node, scope.source):
            self.doubts.append((scope.source, node))
        for child in ast.iter_child_nodes(node):
            self._annotation(child, scope)

    def _define(self, node: Function, scope: Scope) -> Any:
        arguments = node.args
        annotations = [each.annotation for each in ast.walk(arguments) if isinstance(each, ast.arg)]
        for annotation in filter(None, [*annotations, node.returns]):
            self._annotation(annotation, scope)
        positional = arguments.posonlyargs + arguments.args
        pairs = [*zip(positional[::-1], arguments.defaults[::-1]), *zip(arguments.kwonlyargs, arguments.kw_defaults)]
        defaults = {each.arg: self.value(default, scope) for each, default in pairs if default}
        routine = Routine(node, _enclosing(scope), defaults)
        decorators = [self.value(each, scope) for each in node.decorator_list]
        match decorators:
            case []:
                return routine
            case [Library(name="builtins.staticmethod" | "builtins.classmethod" as name)]:
                routine.decorator = name.removeprefix("builtins.")
                return routine
        self.doubts.append((scope.source, node.decorator_list[0]))
        self.memory.lose(routine, *decorators)
        return UNKNOWN

    def _define_class(self, node: ast.ClassDef, scope: Scope) -> Any:
        bases = [self.value(base, scope) for base in node.bases if ast.unparse(base) != "object"]
        body = Scope(scope.source, _enclosing(scope), is_class=True)
        self._block(node.body, body)
        is_plain = not (node.decorator_list or node.keywords or body.names.keys() & _CHANGES_ATTRIBUTES)
        match bases:
            case [] if is_plain:
                return Class(node, body.names, is_open=False)
            case [Class(is_open=False) as base] if is_plain:
                return Class(node, base.names | body.names, is_open=False)
        self.doubts.append((scope.source, node))
        makers = [self.value(each, scope) for each in node.decorator_list + [each.value for each in node.keywords]]
        self.memory.lose(*bases, *makers, *body.names.values())
        if not is_plain:
            return UNKNOWN
        # A base such as Enum changes what the other members are.
        methods = {name: each if isinstance(each, Routine) else UNKNOWN for name, each in body.names.items()}
        return Class(node, methods, is_open=True)

    def call_own(self, function: Routine | Class, args: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(function, Class):
            if function.is_open:
                raise Unproved
            instance = ClassInstance(function)
            if "__init__" in function.names or args or keywords:
                self.call_own(as_routine(self.attribute(instance, "__init__")), args, keywords)
            return instance
        node = function.node
        names = bind(function, args, keywords)
        is_lazy = isinstance(node, ast.AsyncFunctionDef) or any(
            isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(node)
        )
        if is_lazy or self._depth >= _DEEPEST_CALL:
            raise Unproved
        self._depth += 1
        result = self._body(node.body, Scope(function.scope.source, function.scope, names))
        self._depth -= 1
        if result is UNKNOWN and self.doubts:
            self.memory.lose(*args, *keywords.values())
        return result

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                module = self._find(alias.name, node, scope)
                package = alias.name.partition(".")[0]
                if not alias.asname and isinstance(module, Library):
                    module = Library(package)
                scope.names[alias.asname or package] = module
            elif alias.name == "*":
                self._find("." * node.level + (node.module or ""), node, scope)
                raise Unproved
            else:
                # The name stays unknown if the import fails.
                scope.names[alias.asname or alias.name] = UNKNOWN
                scope.names[alias.asname or alias.name] = self._import_name(node, alias.name, scope)

    def _import_name(self, node: ast.ImportFrom, name: str, scope: Scope) -> Any:
        if node.module == "__future__":
            return UNKNOWN
        if node.module is None:
            return self._find("." * node.level + name, node, scope)
        module = self._find("." * node.level + node.module, node, scope)
        if isinstance(module, Scope) and _never_defines(module.source, name):
            raise Fault(f"{module.source.name} defines no {name}", "Define it there, or correct its spelling.")
        try:
            return self.attribute(module, name)
        except Unproved:
            self.doubts.append((scope.source, node))
            return UNKNOWN

    def _find(self, name: str, node: Located, scope: Scope) -> Any:
        """A module by its name as written, with the dot of a relative import."""
        if name.startswith(".") and not self._is_top(scope):
            self.doubts.append((scope.source, node))
            return UNKNOWN
        package = name.removeprefix(".").partition(".")[0]
        own = self._own_file(package, is_relative=name.startswith("."))
        if is_installed(name) and not (own and package == PB_UTILS):
            if own and own.endswith(".py") and package in sys.stdlib_module_names:
                self._warn_of_shadow(own, node, scope.source)
            if not is_known_module(name):
                self.doubts.append((scope.source, node))
            return Library(name)
        if own and package != PB_UTILS:
            return self._find_own(own, name, node, scope)
        if not own and name == f".{package}" and getattr(node, "module", None) and self._lacks(package):
            message = f"there is no {package}.py in the version folder, where a relative import looks"
            raise Fault(message, "Put it there. One beside config.pbtxt is imported without the dot.")
        self.doubts.append((scope.source, node))
        if not own and not name.startswith("."):
            self.packages.setdefault(package, (scope.source, node))
        return UNKNOWN

    def _find_own(self, own: str, name: str, node: Located, scope: Scope) -> Any:
        """`own` is the file or the package that the name starts with."""
        if own.endswith(".py") and "." not in name.removeprefix("."):
            return self._own_module(own, node, scope)
        self.doubts.append((scope.source, node))  # a package's __init__.py isn't followed
        if isinstance(node, ast.ImportFrom) and (path := _module_in(own, name)):
            return self._own_module(path, node, scope)
        return UNKNOWN

    def _is_top(self, scope: Scope) -> bool:
        """Whether the code lies directly in one of the model's folders, and not in a package there."""
        return os.path.dirname(scope.source.path) in self.folders

    def _lacks(self, package: str) -> bool:
        """Whether the version folder has nothing of that name, not even a compiled module."""
        return not any(name.partition(".")[0] == package for name in contents(self.folders[0]))

    def _own_file(self, package: str, is_relative: bool) -> str | None:
        """The model's own module or package of that name."""
        for folder in self.folders[:1] if is_relative else self.folders:
            path = os.path.join(folder, package)
            if os.path.isfile(f"{path}.py"):
                return f"{path}.py"
            if package and any(name.endswith(".py") for name in contents(path)):
                return path
        return None

    def _own_module(self, path: str, node: Located, scope: Scope) -> Any:
        if path in self.modules:
            return self.modules[path]
        try:
            return self.module(PythonFile(path), is_in_package=bool(getattr(node, "level", 0)))
        except SyntaxError as error:
            finding = syntax_finding(path, error)
            if finding.effect is Effect.REFUSED:
                self.faults.append(finding)
            self.doubts.append((scope.source, node))
            return UNKNOWN
        except UNREADABLE:
            self.doubts.append((scope.source, node))
            return UNKNOWN

    def _warn_of_shadow(self, path: str, node: Located, source: PythonFile) -> None:
        name = os.path.basename(path).removesuffix(".py")
        if path in self.modules or any(each.startswith(f".{name}.") for each in source.imports.values()):
            return
        message = f"this imports Python's own {name}, and not the model's {name}.py, whose folder is searched last"
        self.warnings.append(source.finding(Effect.RISKY, "python-code", node, message, f"Rename {known_as(path)}."))


def _module_in(package_folder: str, name: str) -> str | None:
    """The file of a module such as `package.module`."""
    inner = name.removeprefix(".").split(".")[1:]
    path = os.path.join(package_folder, *inner) + ".py"
    return path if inner and os.path.isfile(path) else None


def _never_defines(source: PythonFile, name: str) -> bool:
    is_open = source.is_dynamic or b"import *" in source.data or b"__getattr__" in source.data
    return not is_open and not name.startswith("__") and not re.search(rf"\b{name}\b".encode(), source.data)


def _is_usual_annotation(node: ast.expr, source: PythonFile) -> bool:
    """Whether this part of an annotation is one that Python can evaluate, once its names are there."""
    match node:
        case ast.Subscript(value=ast.Name(id="list" | "dict" | "tuple" | "set" | "type")):
            return True
        case ast.Subscript(value=generic, slice=inner):
            arguments = len(inner.elts) if isinstance(inner, ast.Tuple) else 1
            name = source.full_name(generic)
            return name in ("typing.Union", "typing.Tuple") or _TYPE_ARGUMENTS.get(name) == arguments
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return not any(isinstance(each, ast.Constant) and each.value is not None for each in (left, right))
    return isinstance(node, ast.Constant | ast.Tuple)


def _raises_again(handler: ast.ExceptHandler) -> bool:
    leaves_early = any(isinstance(node, ast.Return) for node in own_nodes(handler))
    return isinstance(handler.body[-1], ast.Raise) and not leaves_early


def as_routine(value: Any) -> Routine:
    if not isinstance(value, Routine):
        raise Unproved
    return value


def _enclosing(scope: Scope) -> Scope:
    """A function doesn't see the variables of its class."""
    return scope.outer if scope.is_class and scope.outer else scope


def bind(function: Routine, args: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """The function's variables for a call. Raises Fault if it can't take these arguments."""
    written = function.node.args
    kinds: list[tuple[Sequence[ast.arg | None], Any]] = [
        (written.posonlyargs, Parameter.POSITIONAL_ONLY),
        (written.args, Parameter.POSITIONAL_OR_KEYWORD),
        ([written.vararg], Parameter.VAR_POSITIONAL),
        (written.kwonlyargs, Parameter.KEYWORD_ONLY),
        ([written.kwarg], Parameter.VAR_KEYWORD),
    ]
    parameters = [
        Parameter(each.arg, kind, default=function.defaults.get(each.arg, Parameter.empty))
        for group, kind in kinds
        for each in group
        if each
    ]
    try:
        bound = Signature(parameters).bind(*function.bound, *args, **keywords)
    except TypeError as error:
        message = f"{function.node.name}({one_line(ast.unparse(written), 60)}) can't take this call: {error}"
        raise Fault(message, "Make the call and the definition agree.") from None
    bound.apply_defaults()
    return dict(bound.arguments)
