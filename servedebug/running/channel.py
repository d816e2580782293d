"""Messages between us and a child process, whose NumPy may be of another release than ours."""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
from typing import IO, Any, NoReturn

_PROTOCOL = 5
_WATCH_SECONDS = 1.0


class _Objects:
    """Unpickles as a flat object array."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items

    def __reduce__(self) -> tuple[Any, ...]:
        import numpy as np

        if all(type(item) is bytes for item in self.items):
            return np.array, (self.items, "O")  # an old NumPy's fromiter takes no objects
        return np.fromiter, (self.items, "O", len(self.items))


def _reduce_array(array: Any) -> tuple[Any, ...]:
    """NumPy's own pickles name private modules that differ between its releases, so these use public names only."""
    import numpy as np

    if array.dtype == object:
        return np.reshape, (_Objects(list(array.flat)), array.shape)
    raw = np.require(array, requirements=["C", "W"]).reshape(-1).view(np.uint8)
    return np.ndarray, (array.shape, array.dtype.str, pickle.PickleBuffer(raw))


def write(stream: IO[bytes], message: Any) -> None:
    import numpy as np  # not at the top, so that a child can be started before we load NumPy

    pickler = pickle.Pickler(stream, _PROTOCOL)
    pickler.dispatch_table = {np.ndarray: _reduce_array}
    pickler.dump(message)
    stream.flush()


def read(stream: IO[bytes]) -> Any:
    return pickle.load(stream)


def take_over_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """In a child: the streams of questions and of answers. From here on, what the model prints goes to stderr."""
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    terminal = os.environ.pop("SERVEDEBUG_TERMINAL", None)  # the parent's own standard input, for a debugger
    os.dup2(int(terminal) if terminal else os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_leave_with_parent, args=(os.getppid(),), daemon=True).start()
    return questions, answers


def _leave_with_parent(parent: int) -> None:
    """A model that hangs must not outlive a parent that was killed."""
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    leave()


def leave() -> NoReturn:
    """Exit without waiting for threads that the model left running."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(0)
