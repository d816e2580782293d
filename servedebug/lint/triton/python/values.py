"""The values that start-up code can be known to hold without running it, besides plain numbers, text and containers."""

import ast
from dataclasses import dataclass, field
from typing import Any

from servedebug.lint.triton.python.source import Function, PythonFile

SCALARS = (str, bytes, int, float, type(None))
CONTAINERS = (dict, list, tuple, set)
_LARGEST_PLAIN = 20_000  # items and characters


class _Unknown:
    """A value that only running the code would tell."""


UNKNOWN = _Unknown()
UNKNOWN_TEXT = _Unknown()  # it is at least known to be a string


class Fault(Exception):
    """The code is certain to raise an exception here."""

    def __init__(self, message: str, help: str, code: str = "python-code", tensor: str | None = None) -> None:
        self.message, self.help, self.code, self.tensor = message, help, code, tensor


class Unproved(Exception):
    """We can't tell what this step does."""


@dataclass(eq=False)
class Library:
    """Something of Python's own, of NumPy or of the backend, by its full name."""

    name: str


@dataclass(eq=False)
class Scope:
    """The variables of a module, a class or a call."""

    source: PythonFile
    outer: "Scope | None" = None
    names: dict[str, Any] = field(default_factory=dict)
    is_class: bool = False


@dataclass(eq=False)
class Routine:
    """A function of the model's own."""

    node: Function
    scope: Scope
    defaults: dict[str, Any]
    decorator: str = ""  # staticmethod or classmethod
    bound: tuple[Any, ...] = ()


@dataclass(eq=False)
class Class:
    node: ast.ClassDef
    names: dict[str, Any]  # with those that it inherits
    is_open: bool  # it has a base that we can't see into


@dataclass(eq=False)
class ClassInstance:
    of: Class
    names: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Method:
    """A method of plain data, or of the config that `auto_complete_config` gets."""

    owner: Any
    name: str


@dataclass(eq=False)
class ConfigJson:
    """`args["model_config"]`, which is this document as JSON."""

    document: dict[str, Any]


def members(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


class Memory:
    """Which containers are still known. One that unknown code got hold of may have been changed."""

    def __init__(self) -> None:
        self._lost: dict[int, Any] = {}  # keeps each alive, so that its id isn't used again

    def current(self, value: Any) -> Any:
        return UNKNOWN if id(value) in self._lost else value

    def is_plain(self, value: Any) -> bool:
        """Whether it is wholly known data, and small enough to compute with."""
        room, stack = _LARGEST_PLAIN, [value]
        while stack and room > 0:
            item = self.current(stack.pop())
            if isinstance(item, CONTAINERS):
                stack += members(item)
                room -= len(item) + 1
            elif isinstance(item, str | bytes):
                room -= len(item) + 1
            elif not isinstance(item, SCALARS) or (isinstance(item, int) and item.bit_length() > 64):
                return False
        return room > 0

    def lose(self, *values: Any) -> None:
        """Forgets all that unknown code could reach from these."""
        stack, seen = list(values), {}
        while stack:
            value = stack.pop()
            if id(value) not in seen and id(value) not in self._lost:
                seen[id(value)] = value
                stack += self._let_go(value)

    def _let_go(self, value: Any) -> list[Any]:
        if isinstance(value, CONTAINERS):
            if not isinstance(value, tuple):
                self._lost[id(value)] = value
            return members(value)
        if isinstance(value, Routine):
            return [*value.bound, *value.defaults.values(), *_reachable(value)]
        if isinstance(value, Method):
            return [value.owner]
        if isinstance(value, ClassInstance | Class | Scope):
            held = list(value.names.values())
            value.names.update({name: UNKNOWN for name, each in value.names.items() if not isinstance(each, Routine)})
            return [*held, value.of] if isinstance(value, ClassInstance) else held
        if not isinstance(value, (*SCALARS, Library, ConfigJson, _Unknown)):
            self._lost[id(value)] = value
        return []


def _reachable(routine: Routine) -> list[Any]:
    """The values of the outer variables that a function mentions."""
    names = {node.id for node in ast.walk(routine.node) if isinstance(node, ast.Name)}
    values: list[Any] = []
    scope: Scope | None = routine.scope
    while scope:
        values += [scope.names[name] for name in names & scope.names.keys()]
        scope = scope.outer
    return values
