"""The value of an expression in start-up code, as far as constants and the config decide it."""

import ast
import builtins
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import quote, shorten
from servedebug.lint.triton.python.completion import CompletingConfig, refuse_items_of
from servedebug.lint.triton.python.library import Libraries
from servedebug.lint.triton.python.source import Located, PythonFile, called_name
from servedebug.lint.triton.python.values import (
    CONTAINERS,
    SCALARS,
    UNKNOWN,
    UNKNOWN_TEXT,
    Class,
    ClassInstance,
    Fault,
    Library,
    Memory,
    Method,
    Routine,
    Scope,
    Unproved,
)

UNDEFINED_HELP = "Import or define it, or correct its spelling."
_ABSENT = object()
_MOST_STEPS = 20_000
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}


class Expressions:
    """A step is proved harmless, is certain to raise, or is a doubt. Unknown code makes us forget what it can reach."""

    def __init__(self) -> None:
        self.memory = Memory()
        self.libraries = Libraries(self.memory)
        self.faults: list[Finding] = []
        self.doubts: list[tuple[PythonFile, Located]] = []
        self._steps = 0

    def call_own(self, function: Routine | Class, args: list[Any], keywords: dict[str, Any]) -> Any:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        raise NotImplementedError

    def fail(self, fault: Fault, node: Located, source: PythonFile) -> None:
        if source.is_dynamic:
            self.doubts.append((source, node))
            return
        self.faults.append(source.finding(Effect.REFUSED, fault.code, node, fault.message, fault.help, fault.tensor))

    def take_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise TimeoutError

    def value(self, node: ast.expr, scope: Scope) -> Any:
        self.take_step()
        try:
            return self.memory.current(self._value(node, scope))
        except Fault as fault:
            self.fail(fault, node, scope.source)
        except Unproved:
            self.skip(node, scope)
        return UNKNOWN

    def skip(self, node: Located, scope: Scope) -> None:
        """Passes over code that may do anything to the variables that it mentions."""
        self.doubts.append((scope.source, node))
        for part in ast.walk(node):
            if isinstance(part, ast.Name):
                self._forget(part, scope)
            elif isinstance(part, ast.alias):
                scope.names[part.asname or part.name.partition(".")[0]] = UNKNOWN
            elif isinstance(part, ast.FunctionDef | ast.ClassDef | ast.MatchAs) and part.name:
                scope.names[part.name] = UNKNOWN

    def _forget(self, name: ast.Name, scope: Scope) -> None:
        value, parent = _look_up(name.id, scope), scope.source.parents[name]
        if name.id == "super":
            self.memory.lose(*scope.names.values())
        elif isinstance(value, ClassInstance) and isinstance(parent, ast.Attribute):
            self.memory.lose(_member(value, parent.attr))
            if not isinstance(parent.ctx, ast.Load):
                value.names[parent.attr] = UNKNOWN
        elif isinstance(name.ctx, ast.Load) or isinstance(parent, ast.AugAssign):
            self.memory.lose(value)
        if not isinstance(name.ctx, ast.Load):
            scope.names[name.id] = UNKNOWN

    def truth(self, node: ast.expr, scope: Scope) -> bool:
        return _truth(self.value(node, scope))

    def items(self, node: ast.expr, scope: Scope) -> list[Any]:
        """What a loop over it gives. A set has no order that we could know."""
        container = self.value(node, scope)
        if not isinstance(container, dict | list | tuple):
            raise Unproved
        return list(container)

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name():
                return self._variable(node, scope)
            case ast.Attribute(value=owner, attr=name):
                return self.attribute(self.value(owner, scope), name)
            case ast.Subscript(value=container, slice=key):
                whole = refuse_items_of(self.value(container, scope))
                return self.libraries.item(whole, self.value(key, scope), _written(container))
            case ast.Call():
                return self._call(node, scope)
            case ast.BinOp(left=left, op=op, right=right):
                return self._operate(op, self.value(left, scope), self.value(right, scope))
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                return self._operate(comparison, self.value(left, scope), self.value(right, scope))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self.libraries.compute(operator.neg, self.value(operand, scope))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return not self.truth(operand, scope)
            case ast.BoolOp():
                return self._either(node, scope)
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return self.value(body if self.truth(test, scope) else otherwise, scope)
        return self._collection(node, scope)

    def _collection(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.List(elts=items):
                return self._each(items, scope)
            case ast.Tuple(elts=items):
                return tuple(self._each(items, scope))
            case ast.Set(elts=items):
                return {self._key(item, scope) for item in items}
            case ast.Dict(keys=keys, values=values):
                return {self._key(key, scope): self.value(value, scope) for key, value in zip(keys, values)}
            case ast.ListComp(elt=item, generators=[loop]):
                return [self.value(item, inner) for inner in self._rounds(loop, scope)]
            case ast.DictComp(key=key, value=value, generators=[loop]):
                return {self._key(key, inner): self.value(value, inner) for inner in self._rounds(loop, scope)}
            case ast.JoinedStr(values=parts):
                texts = [self._formatted(part, scope) for part in parts]
                return "".join(texts) if self.memory.is_plain(texts) else UNKNOWN_TEXT
        raise Unproved

    def _each(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        if any(isinstance(node, ast.Starred) for node in nodes):
            raise Unproved
        return [self.value(node, scope) for node in nodes]

    def _key(self, node: ast.expr | None, scope: Scope) -> Any:
        if node is None or not isinstance(key := self.value(node, scope), SCALARS):
            raise Unproved
        return key

    def _rounds(self, loop: ast.comprehension, scope: Scope) -> list[Scope]:
        rounds = []
        for item in self.items(loop.iter, scope):
            inner = Scope(scope.source, scope)
            self.assign(loop.target, item, inner)
            if all(self.truth(test, inner) for test in loop.ifs):
                rounds.append(inner)
        return rounds

    def _formatted(self, part: ast.expr, scope: Scope) -> Any:
        if not isinstance(part, ast.FormattedValue):
            return self.value(part, scope)
        if part.format_spec:
            raise Unproved
        value = self.value(part.value, scope)
        return str(value) if part.conversion == -1 and self.memory.is_plain(value) else UNKNOWN

    def _variable(self, node: ast.Name, scope: Scope) -> Any:
        value = _look_up(node.id, scope)
        if value is not _ABSENT:
            return value
        if node in scope.source.undefined_names:
            raise Fault(f"the name {quote(node.id)} isn't defined", UNDEFINED_HELP)
        if "*" in scope.source.imports or not hasattr(builtins, node.id):
            raise Unproved
        return Library(f"builtins.{node.id}")

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Library):
            return self.libraries.attribute(owner, name)
        if isinstance(owner, Scope | Class | ClassInstance) and (member := _member(owner, name)) is not _ABSENT:
            return member
        if isinstance(owner, CompletingConfig):
            return owner.method(name)
        if isinstance(owner, ClassInstance) and self._surely_lacks(owner, name):
            raise Fault(f"nothing has set the attribute {name} by now", "Set it first, or correct its spelling.")
        if isinstance(owner, (*CONTAINERS, str)):
            if not hasattr(owner, name):
                help = f'For a key, write ["{name}"].' if isinstance(owner, dict) else "Correct its spelling."
                raise Fault(f"a {type(owner).__name__} has no attribute {name}", help)
            return Method(owner, name)
        if owner is None and self.libraries.why_none and not hasattr(None, name):
            raise self.libraries.why_none
        raise Unproved

    def _surely_lacks(self, instance: ClassInstance, name: str) -> bool:
        """Any step that we couldn't follow may have set it."""
        is_plain = not instance.of.is_open and "__getattr__" not in instance.of.names
        return is_plain and not self.doubts and not self.faults and not name.startswith("__")

    def _either(self, node: ast.BoolOp, scope: Scope) -> Any:
        for operand in node.values[:-1]:
            value = self.value(operand, scope)
            if _truth(value) == isinstance(node.op, ast.Or):
                return value
        return self.value(node.values[-1], scope)

    def _operate(self, op: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot) and right is None and left is not UNKNOWN:
            return (left is None) == isinstance(op, ast.Is)
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, dict):
            right = list(right)  # its values needn't be known
        is_repetition = isinstance(op, ast.Mult) and not all(isinstance(each, int | float) for each in (left, right))
        if type(op) not in _OPERATORS or is_repetition:
            raise Unproved
        return self.libraries.compute(_OPERATORS[type(op)], left, right)

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        if any(each.arg is None for each in node.keywords) or called_name(node) == "super":
            raise Unproved
        if _calls_another_model(node, scope.source):
            message = "a call to another model works only in execute, and this one is made while the model loads"
            raise Fault(message, "Make it in execute, on the first request.")
        function = self.value(node.func, scope)
        args = self._each(node.args, scope)
        keywords = {str(each.arg): self.value(each.value, scope) for each in node.keywords}
        try:
            return self._apply(function, args, keywords, node)
        except Unproved:
            self.doubts.append((scope.source, node))
            self.memory.lose(function, *args, *keywords.values())
            return UNKNOWN

    def _apply(self, function: Any, args: list[Any], keywords: dict[str, Any], node: ast.Call) -> Any:
        if isinstance(function, Routine | Class):
            return self.call_own(function, args, keywords)
        if isinstance(function, Library):
            return self.libraries.call(function, args, keywords)
        if isinstance(function, Method) and not keywords:
            if isinstance(function.owner, CompletingConfig):
                return function.owner.call(function.name, args, self.memory)
            return self.libraries.call_method(function, args, _written(getattr(node.func, "value", node.func)))
        raise Unproved


def _calls_another_model(node: ast.Call, source: PythonFile) -> bool:
    if not isinstance(node.func, ast.Attribute) or node.func.attr != "exec":
        return False
    request = source.value_of(node.func.value)
    return isinstance(request, ast.Call) and source.backend_name(request.func) == "InferenceRequest"


def _look_up(name: str, scope: Scope | None) -> Any:
    while scope:
        if name in scope.source.rebound:
            return UNKNOWN
        if name in scope.names:
            return scope.names[name]
        scope = scope.outer
    return _ABSENT


def _member(owner: Scope | Class | ClassInstance, name: str) -> Any:
    if isinstance(owner, Scope):
        return _look_up(name, owner)
    if isinstance(owner, ClassInstance) and name in owner.names:
        return owner.names[name]
    class_ = owner.of if isinstance(owner, ClassInstance) else owner
    member = class_.names.get(name, _ABSENT)
    if isinstance(member, Routine) and member.decorator == "classmethod":
        return replace(member, bound=(class_,))
    if isinstance(member, Routine) and isinstance(owner, ClassInstance) and not member.decorator:
        return replace(member, bound=(owner,))
    return member


def _truth(value: Any) -> bool:
    if not isinstance(value, (*SCALARS, *CONTAINERS)):
        raise Unproved
    return bool(value)


def _written(node: ast.expr) -> str:
    return shorten(ast.unparse(node).replace("'", '"'))
