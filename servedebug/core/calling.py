"""What stands between a Python caller and a function that the command line calls too."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from servedebug.core.advice import for_python
from servedebug.core.errors import ServedebugError
from servedebug.core.limits import too_deep

P = ParamSpec("P")
T = TypeVar("T")


def for_python_callers(function: Callable[P, T]) -> Callable[P, T]:
    """The function, with errors that name keywords where they would name flags."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except ServedebugError as error:
            error.args = (for_python(str(error)),)
            raise
        except RecursionError:
            raise too_deep() from None

    call.__module__ = "servedebug"  # where pickle will look for it
    return call
