"""Repairs, as plain data. `servedebug.check.repair` carries them out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

# Keys and indexes from the root of a JSON body. None stands for every element of a list.
Path = tuple[str | int | None, ...]


class Rewrite(NamedTuple):
    """Replace parts of the request outright; a header set to None is removed."""

    body: bytes | None = None
    headers: Mapping[str, str | None] = {}
    path: str | None = None
    method: str | None = None


class Put(NamedTuple):
    path: Path
    value: Any


class Move(NamedTuple):
    """Rename a key, or move its value; with no `to`, remove it."""

    path: Path
    to: Path | None


class Wrap(NamedTuple):
    """Put a value inside a list, or inside an object under `key`."""

    path: Path
    key: str | None = None


class Unquote(NamedTuple):
    """Replace a string by the JSON that it holds."""

    path: Path


class Change(NamedTuple):
    """An operation of `servedebug.check.repair.tensors` on the request's tensor of that name."""

    tensor: str | None
    operation: str
    arguments: tuple[Any, ...] = ()


class Reencode(NamedTuple):
    """Write the request's tensors anew, in the server's own format."""

    columnar: bool = False


Edit = Rewrite | Put | Move | Wrap | Unquote | Change | Reencode


class Repair(NamedTuple):
    summary: str
    safe: bool
    edits: tuple[Edit, ...]


def repair(summary: str, *edits: Edit, safe: bool) -> Repair:
    return Repair(summary, safe, edits)
