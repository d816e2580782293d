"""What the caller asked for, by flag or by keyword."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from servedebug.core.advice import option, switch
from servedebug.core.errors import UsageError
from servedebug.core.model import Model
from servedebug.core.text import closest

Spec = str | os.PathLike[str] | Model


class Typed(str):
    """A value as it was typed on the command line, where nothing tells a number from a text."""


class TargetKeywords(TypedDict, total=False):
    """The keyword arguments that name a server and a model, as the flags of the same names do."""

    url: str | None
    spec: Spec | None
    model_version: str | int | None
    signature: str | None
    server: str | None
    server_version: str | None
    headers: Mapping[str, str] | None
    token: str | None
    cacert: str | None
    cert: str | None
    key: str | None
    insecure: bool
    timeout: float
    wait: float


class RequestKeywords(TargetKeywords, total=False):
    """Those, and the ones that say how to make a request of a payload."""

    columns: str | Sequence[str | int] | None
    no_header: bool
    lines: str | None
    quotes: str | None
    charset: str | None
    normalize: str | None
    fit: str | None
    bgr: bool
    background: str | None
    set: Mapping[str, Any] | None
    parameter: Mapping[str, Any] | None


class FileKeywords(RequestKeywords, total=False):
    """The keywords of the functions that read their requests from files."""

    model: Spec | None
    inputs: Sequence[str]
    schema: str | os.PathLike[str] | None
    ignore: Collection[str]
    no_model: bool
    input_format: str | None


class Options(NamedTuple):
    model: Spec | None = None
    url: str | None = None
    spec: Spec | None = None
    model_version: str | int | None = None
    signature: str | None = None
    server: str | None = None
    server_version: str | None = None
    no_model: bool = False

    headers: Mapping[str, str] | None = None
    token: str | None = None
    cacert: str | None = None
    cert: str | None = None
    key: str | None = None
    insecure: bool = False
    timeout: float = 30.0
    wait: float = 0.0

    input_format: str | None = None
    inputs: Sequence[str] = ()  # --input NAME=FILE
    columns: str | Sequence[str | int] | None = None
    no_header: bool = False
    lines: str | None = None
    quotes: str | None = None
    charset: str | None = None
    normalize: str | None = None
    fit: str | None = None
    bgr: bool = False
    background: str | None = None
    set: Mapping[str, Any] | None = None
    parameter: Mapping[str, Any] | None = None
    # An inference URL was given, so a file is the body itself, unless it is a command that sends one.
    exact: bool = False

    schema: str | os.PathLike[str] | None = None
    ignore: Collection[str] = ()
    run: bool = False
    python: str | os.PathLike[str] | None = None  # the interpreter for a Python model that is run
    pdb: bool = False
    only_checks: bool = False  # no body will be edited or sent

    def __repr__(self) -> str:
        return "Options(...)"  # it holds credentials


_PATH = (str, os.PathLike)
# What a Python caller's value must be, and how to say so.
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "url": ((str,), 'the server\'s address as text, such as "localhost:8000"'),
    "spec": ((*_PATH, Model), "a path, or a Model from describe()"),
    "model": ((*_PATH, Model), "a name, a path, or a Model from describe()"),
    "headers": ((Mapping,), "a dictionary of texts"),
    "set": ((Mapping,), "a dictionary of values by input name"),
    "parameter": ((Mapping,), "a dictionary"),
    "model_version": ((str, int), "a number or a label"),
    "ignore": ((Collection,), "a list of finding codes"),
    "columns": ((Sequence,), "a list of names or positions"),
    **dict.fromkeys(("timeout", "wait"), ((int, float), "a number of seconds")),
    **dict.fromkeys(("cacert", "cert", "key", "schema", "python"), (_PATH, "a path")),
    **dict.fromkeys(("signature", "server", "server_version", "token", "input_format"), ((str,), "text")),
    **dict.fromkeys(("lines", "quotes", "charset", "normalize", "fit", "background"), ((str,), "text")),
}


def options_from(keywords: Mapping[str, Any], allowed: type = TargetKeywords, **named: Any) -> Options:
    """A Python caller's options: the function's `named` parameters, and the rest of its keywords."""
    known = allowed.__annotations__
    for name in keywords:
        if name not in known:
            meant = closest(name, [*known, *named])
            help = f"Did you mean {meant}?" if meant else f"Its other keywords are {', '.join(known)}."
            raise UsageError(f"this function has no keyword {name}. {help}")

    given = {name: value for name, value in {**keywords, **named}.items() if value is not None}
    for name, (types, wanted) in _TYPES.items():
        if name in given and not isinstance(given[name], types):
            raise UsageError(f"{name} can't be a {type(given[name]).__name__}. Pass {wanted}.")
    if not all(isinstance(part, str) for header in given.get("headers", {}).items() for part in header):
        raise UsageError("a header's name or value isn't text. Pass a dictionary of texts as headers.")
    return Options(**given)


def from_environment(name: str) -> str | None:
    return os.environ.get(f"SERVEDEBUG_{name}", "").strip() or None


def needs_run() -> UsageError:
    return UsageError(
        f"{option('--python')} and {switch('--pdb')} say how a model is run here. Pass {switch('--run')} as well."
    )
