"""Keeps our libraries from importing, at start-up, packages that they can do without.

requests imports its two guessers of encodings wherever they are installed. That slows every small command, and we need
one of them only for text that isn't Unicode.
"""

import sys

_hidden: set[str] = set()


def hide(*names: str) -> None:
    """Only the command calls this: a Python caller's process isn't ours to change."""
    for name in set(names) - sys.modules.keys():
        sys.modules[name] = None  # type: ignore[assignment]  # importing it now raises ImportError
        _hidden.add(name)


def reveal(name: str) -> None:
    """Call this before importing a package that may be hidden."""
    if name in _hidden:
        _hidden.remove(name)
        del sys.modules[name]
