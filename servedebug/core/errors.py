"""Failures that stop a command, each with its exit code."""

from enum import IntEnum

from servedebug.core.advice import marked, public


class Exit(IntEnum):
    OK = 0
    WRONG = 1
    USAGE = 2
    NO_ANSWER = 3
    BUG = 4


class ServedebugError(Exception):
    """Base of every error that servedebug raises on purpose. `code` is stable; the text is not.

    Where another message will quote the problem alone, the raiser gives `help` apart from it.
    """

    exit_code = Exit.WRONG
    code = "error"

    def __init__(self, problem: str, code: str | None = None, *, help: str = "") -> None:
        super().__init__(public(f"{marked(problem)}. {marked(help)}" if help else problem))
        self.problem = public(problem)
        self.help = public(help)
        if code:
            self.code = code

    def __reduce__(self) -> tuple[object, ...]:
        # Pickle would call __init__ with the message alone, which a subclass may not take.
        return self.__new__, (type(self), *self.args), vars(self)


class UsageError(ServedebugError):
    """Wrong arguments, or a local file that can't be read."""

    exit_code = Exit.USAGE
    code = "usage"


class NotConvertible(UsageError):
    """A request can't be written in another form without changing it."""

    code = "not-convertible"

    def __init__(self, problem: str, help: str, tensor: str | None = None) -> None:
        super().__init__(problem, help=help)
        self.tensor = tensor


class ServerError(ServedebugError):
    """No usable answer from the server."""

    exit_code = Exit.NO_ANSWER
    code = "connection-failed"


class ModelError(ServedebugError):
    """The server answered, and has no such model or version ready."""

    code = "unknown-model"

    def __init__(self, problem: str, help: str, code: str | None = None, suggestion: str | None = None) -> None:
        super().__init__(problem, code, help=help)
        self.suggestion = suggestion


class RequestError(ServedebugError):
    """A request has errors, or the server refused it."""

    code = "request-failed"


def unreadable(problem: str, help: str = "") -> UsageError:
    return UsageError(problem, "unreadable-file", help=help)
