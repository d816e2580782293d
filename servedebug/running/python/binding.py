"""The backend's classes are written in C++, and check their arguments as pybind11 does. This does the same."""

from __future__ import annotations

import functools
import operator
from typing import Any, Callable, Mapping, NamedTuple, TypeVar, cast

MODULE = "c_python_backend_utils"
_REQUIRED = object()
F = TypeVar("F", bound=Callable[..., Any])


class Parameter(NamedTuple):
    """pybind11 calls a parameter without a name arg0, arg1 and so on, and takes no keyword for it."""

    name: str
    type_name: str
    convert: Callable[[Any], Any]  # raises TypeError for a value that doesn't fit
    default: Any = _REQUIRED

    def __str__(self) -> str:
        text = f"{self.name}: {self.type_name}"
        return text if self.default is _REQUIRED else f"{text} = {self.default!r}"


def takes(*parameters: Parameter) -> Callable[[F], F]:
    """Check a call's arguments, and pass them all on by position. A first parameter named self passes unchecked."""

    def decorate(function: Any) -> Any:
        skipped = int(function.__code__.co_varnames[:1] == ("self",))

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            try:
                values = _bound(parameters, arguments[skipped:], keywords)
            except (TypeError, UnicodeError):
                raise TypeError(_refusal(function, parameters, arguments[skipped:], keywords)) from None
            return function(*arguments[:skipped], *values)

        return checked

    return cast("Callable[[F], F]", decorate)


def _bound(parameters: tuple[Parameter, ...], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
    by_keyword = {each.name for each in parameters[len(arguments) :] if not each.name.startswith("arg")}
    if len(arguments) > len(parameters) or keywords.keys() - by_keyword:
        raise TypeError
    given = dict(zip((each.name for each in parameters), arguments), **keywords)
    if any(each.default is _REQUIRED and each.name not in given for each in parameters):
        raise TypeError
    return [each.convert(given[each.name]) if each.name in given else each.default for each in parameters]


def _refusal(
    function: Any, parameters: tuple[Parameter, ...], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> str:
    listed = ", ".join(map(str, parameters))
    if function.__name__ == "__init__":
        kind, supported = "constructor", f"{MODULE}.{function.__qualname__.partition('.')[0]}({listed})"
    else:
        kind, supported = "function", f"({listed}) -> None"
    invoked = [", ".join(map(repr, arguments))]
    if keywords:
        invoked.append("kwargs: " + ", ".join(f"{name}={value!r}" for name, value in keywords.items()))
    return (
        f"{function.__name__}(): incompatible {kind} arguments. The following argument types are supported:\n"
        f"    1. {supported}\n\nInvoked with: {'; '.join(filter(None, invoked))}"
    )


def anything(value: Any) -> Any:
    return value


def text(value: Any) -> str:
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if not isinstance(value, str):
        raise TypeError
    return value.encode().decode()  # a lone surrogate is refused, and a subclass becomes plain text


def integer(value: Any) -> int:
    return operator.index(value)


def number(value: Any) -> float:
    if isinstance(value, (str, bytes)):
        raise TypeError
    return float(value)


def instance_of(kind: type, or_none: bool = False) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if not (isinstance(value, kind) or (or_none and value is None)):
            raise TypeError
        return value

    return convert


def list_of(convert_item: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    """Any sequence will do, and no text, set, dictionary or generator."""

    def convert(value: Any) -> list[Any]:
        if isinstance(value, (str, bytes, Mapping)) or not hasattr(value, "__getitem__"):
            raise TypeError
        return [convert_item(item) for item in value]

    return convert
