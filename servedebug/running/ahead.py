"""Child processes that start before they have a model, so that Python and NumPy load while we import and read."""

import os
import re
from contextlib import suppress
from glob import escape, glob

from servedebug.core.errors import UsageError
from servedebug.running.instances import InChild

_MOST = 8
_LONGEST_CONFIG = 1 << 20
_STEP = re.compile(r"""model_name\s*:\s*["']([^"'/\\]+)["']""")
_waiting: dict[str | None, list[InChild]] = {}  # by interpreter


def start_children(spec: str, name: str | None, python: str | None) -> None:
    """One for each Python model that seems to be needed. A wrong guess only costs a little time."""
    folder = os.path.join(spec, name) if name and os.path.isdir(os.path.join(spec, name)) else spec
    waiting = _waiting.setdefault(python, [])
    needed = _python_models(os.path.abspath(folder), set())
    with suppress(UsageError):  # it is reported when a model needs the interpreter
        while len(waiting) < min(needed, _MOST):
            waiting.append(InChild(python))


def _python_models(folder: str, seen: set[str]) -> int:
    if folder in seen or len(seen) > 4 * _MOST:
        return 0
    seen.add(folder)
    if glob(os.path.join(escape(folder), "[0-9]*", "model.py")):
        return 1
    config = os.path.join(folder, "config.pbtxt")
    if not (os.path.isfile(config) and os.access(config, os.R_OK)):
        return 0
    with open(config, errors="replace") as file:
        steps = _STEP.findall(file.read(_LONGEST_CONFIG))
    return sum(_python_models(os.path.join(os.path.dirname(folder), step), seen) for step in steps)


def take_child(python: str | None) -> InChild:
    with suppress(KeyError, IndexError):
        return _waiting[python].pop(0)
    return InChild(python)


def discard_children(python: str | None) -> None:
    """One that waited for a later call would have the environment variables of this one."""
    for child in _waiting.pop(python, ()):
        child.discard()
