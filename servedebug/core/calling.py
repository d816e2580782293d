"""What stands between a Python caller and a function that the command line calls too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import GeneratorType
from typing import ParamSpec, TypeVar, cast

from servedebug.core.advice import for_python
from servedebug.core.errors import ServedebugError
from servedebug.core.limits import too_deep

P = ParamSpec("P")
T = TypeVar("T")


def for_python_callers(function: Callable[P, T]) -> Callable[P, T]:
    """The function, with errors that name keywords where they would name flags."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        with _errors_for_python():
            result = function(*arguments, **keywords)
        if isinstance(result, GeneratorType):
            return cast("T", _steps(result))
        return result

    call.__module__ = "servedebug"  # where pickle will look for it
    return call


def _steps(generator: Iterator[T]) -> Iterator[T]:
    with _errors_for_python():
        yield from generator


@contextmanager
def _errors_for_python() -> Iterator[None]:
    try:
        yield
    except ServedebugError as error:
        error.args = (for_python(str(error)),)
        raise
    except RecursionError:
        raise too_deep() from None
