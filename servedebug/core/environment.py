"""Variables that the command sets for its own libraries, and that the user's programs must not inherit."""

import os

_own: set[str] = set()


def set_own_default(name: str, value: str) -> None:
    if name not in os.environ:
        os.environ[name] = value
        _own.add(name)


def users_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _own}
