"""Messages between us and a child process, whose NumPy may be of another release than ours."""

from __future__ import annotations

import io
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

        if set(map(type, self.items)) <= {bytes}:
            return np.array, (self.items, "O")  # an old NumPy's fromiter takes no objects
        return np.fromiter, (self.items, "O", len(self.items))


def write(stream: IO[bytes], message: Any) -> None:
    """The sizes of the message's parts, and then each part: its pickle, and the bytes of each of its arrays."""
    import numpy as np  # not at the top, so that a child can be started before we load NumPy

    arrays = []

    def reduce(array: Any) -> tuple[Any, ...]:
        # NumPy's own pickles name private modules that differ between its releases, so this uses public names only.
        if array.dtype == object:
            return np.reshape, (_Objects(array.reshape(-1).tolist()), array.shape)
        arrays.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        # This buffer only holds the place of the array's own, which pickle would mark as read-only if ours is.
        return np.ndarray, (array.shape, array.dtype.str, pickle.PickleBuffer(bytearray()))

    pickled = io.BytesIO()
    pickler = pickle.Pickler(pickled, _PROTOCOL, buffer_callback=lambda buffer: None)
    pickler.dispatch_table = {np.ndarray: reduce}
    pickler.dump(message)
    parts = [pickled.getbuffer(), *(array.data for array in arrays)]
    stream.write(pickle.dumps([len(part) for part in parts], _PROTOCOL))
    stream.writelines(parts)
    stream.flush()


def read(stream: io.BufferedReader) -> Any:
    """Raises EOFError if the other side has gone."""
    sizes = pickle.load(stream)
    import numpy as np

    parts: list[Any] = [np.empty(size, np.uint8) for size in sizes]
    for part in parts:
        if stream.readinto(part) < len(part):
            raise EOFError
    return pickle.loads(parts[0], buffers=parts[1:])


def take_over_standard_streams() -> tuple[io.BufferedReader, IO[bytes]]:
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
