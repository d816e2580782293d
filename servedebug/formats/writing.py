"""Writing local files: whole or not at all, and never over one of the command's inputs."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import BinaryIO

from servedebug.core.errors import UsageError

# The files that the running command will write, so that reading one of them as an input can be refused.
_to_be_written: ContextVar[tuple[str, ...]] = ContextVar("to_be_written", default=())


def _unwritable(path: str, reason: object) -> UsageError:
    return UsageError(f"can't write {path}: {reason}. Nothing was changed; pick another place.", "unwritable-file")


def is_standard_output(path: str) -> bool:
    """/dev/stdout may lead to a log, which must be added to and not replaced."""
    with suppress(OSError):
        return path.startswith(("/dev/", "/proc/")) and os.path.samestat(os.stat(path), os.fstat(1))
    return False


def is_stream(path: str) -> bool:
    """A device, a pipe or an open descriptor, none of which can be replaced."""
    is_descriptor = path == "/dev/stderr" or path.startswith(("/dev/fd/", "/proc/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


def refuse_unwritable(path: str) -> None:
    """Call this before any work is done, or any request is sent."""
    if not path or "\0" in path:
        raise _unwritable(repr(path), "that is no file name")
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or path.endswith(os.sep):
        raise _unwritable(path, "it is a folder")
    if is_stream(path):
        return
    if not os.path.isdir(folder):
        raise _unwritable(path, f"there is no folder {os.path.dirname(path)}")
    if not os.access(folder, os.W_OK):
        raise _unwritable(path, "its folder is read-only")


@contextmanager
def will_write(*paths: str) -> Iterator[None]:
    """Inside this block, `refuse_if_written` refuses these files under any of their names."""
    token = _to_be_written.set((*_to_be_written.get(), *paths))
    try:
        yield
    finally:
        _to_be_written.reset(token)


def refuse_if_written(source: str) -> None:
    """Stop if an input, or standard input for `-`, is a file that the result would replace."""
    for path in _to_be_written.get():
        if _is_same_file(source, path):
            raise UsageError(
                f"{path} is one of the inputs, and the result would replace it. Nothing was changed; "
                "name another file to write.",
                "unwritable-file",
            )


def _is_same_file(source: str, path: str) -> bool:
    try:
        status = os.fstat(0) if source == "-" else os.stat(source)
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.stat(path))
    except (OSError, ValueError):
        return False


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file to write to, which takes the place of `path` only once the block has ended without an error."""
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".servedebug-{os.urandom(6).hex()}")
    try:
        if is_stream(path):
            with open(path, "ab") as file:
                yield file
            return
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            # A power cut must not swap an old file for an empty one. A new file has nothing to lose.
            if os.path.exists(target):
                os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise _unwritable(path, error.strerror or error) from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def write_atomically(path: str, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)
