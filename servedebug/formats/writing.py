"""Writing local files: whole or not at all, and never over one of the command's inputs."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from servedebug.core.errors import UsageError


@dataclass
class _Planned:
    path: str
    is_an_input: bool = False


# The files that the running command will write, so that reading one of them as an input can be refused.
_to_be_written: ContextVar[tuple[_Planned, ...]] = ContextVar("to_be_written", default=())

_MODEL_MARKS = ("config.pbtxt", "saved_model.pb", "saved_model.pbtxt", "model-settings.json")
_MODELS_OWN_FOLDER = r"[0-9]+|warmup|initial_state|variables|assets(?:\.extra)?"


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
    token = _to_be_written.set((*_to_be_written.get(), *map(_Planned, paths)))
    try:
        yield
        for path in paths:
            _refuse_if_read(path)
    finally:
        _to_be_written.reset(token)


def refuse_if_written(source: str) -> None:
    """Stop if the result would replace an input: a file, standard input for `-`, or a model's file in a folder."""
    for planned in _to_be_written.get():
        if _is_same_file(source, planned.path) or _is_a_models_file(source, planned.path):
            planned.is_an_input = True
            _refuse_if_read(planned.path)


def _refuse_if_read(path: str) -> None:
    """This is asked again before writing, as a reader may have taken the refusal for an unreadable file."""
    if _Planned(path, is_an_input=True) in _to_be_written.get():
        raise UsageError(
            f"{path} is one of the inputs, and the result would replace it. Nothing was changed; "
            "name another file to write.",
            "unwritable-file",
        )


def _is_a_models_file(folder: str, path: str) -> bool:
    """Other processes and libraries read a model's code and weights, so they are known by where they lie."""
    if not (os.path.isdir(folder) and os.path.isfile(path)):
        return False
    top, file = Path(folder).resolve(), Path(path).resolve()
    if not file.is_relative_to(top):
        return False
    is_in_a_version = file.parent.name.isdigit() and file.stem == "model"
    if file.name in _MODEL_MARKS or is_in_a_version or _is_named_in_config(file):
        return True
    own_folders = (parent for parent in file.parents if re.fullmatch(_MODELS_OWN_FOLDER, parent.name))
    return any(os.path.exists(own.parent / mark) for own in own_folders for mark in _MODEL_MARKS)


def _is_named_in_config(file: Path) -> bool:
    """Whether the config.pbtxt beside it names it, as it does a file of labels."""
    with suppress(OSError):
        return os.fsencode(f'"{file.name}"') in (file.parent / "config.pbtxt").read_bytes()
    return False


def _is_same_file(source: str, path: str) -> bool:
    try:
        status = os.fstat(0) if source == "-" else os.stat(source)
        return stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.stat(path))
    except (OSError, ValueError):
        return False


@contextmanager
def replacing(path: str, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file to write to, which takes the place of `path` only once the block has ended without an error.

    A new file gets the permissions of `mode`, less the umask, and an old one keeps its own.
    """
    _refuse_if_read(path)
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".servedebug-{os.urandom(6).hex()}")
    try:
        if is_stream(path):
            with open(path, "ab") as file:
                yield file
            return
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if os.path.exists(target):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            yield file
        os.replace(temporary, target)
    except OSError as error:
        raise _unwritable(path, error.strerror or error) from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def write_atomically(path: str, data: bytes, mode: int = 0o666) -> None:
    with replacing(path, mode) as file:
        file.write(data)
        # `fix --in-place` replaces the only copy, which a power cut must not swap for an empty file.
        if os.path.isfile(path) and not is_stream(path):
            file.flush()
            os.fsync(file.fileno())
