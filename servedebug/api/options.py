"""How the caller names a server and a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple, TypedDict

from servedebug.core.model import Model

Spec = str | os.PathLike[str] | Model


class Target(TypedDict, total=False):
    """The keyword arguments that name a server and a model, as the flags of the same names do."""

    url: str | None
    spec: Spec | None
    model_version: str | int | None
    signature: str | None
    server: str | None
    headers: Mapping[str, str] | None
    token: str | None
    cacert: str | None
    cert: str | None
    key: str | None
    insecure: bool
    timeout: float
    wait: float


class Options(NamedTuple):
    model: Spec | None = None
    url: str | None = None
    spec: Spec | None = None
    model_version: str | int | None = None
    signature: str | None = None
    server: str | None = None
    headers: Mapping[str, str] | None = None
    token: str | None = None
    cacert: str | None = None
    cert: str | None = None
    key: str | None = None
    insecure: bool = False
    timeout: float = 30.0
    wait: float = 0.0
    no_model: bool = False

    def __repr__(self) -> str:
        return "Options(...)"  # it holds credentials

    def naming(self, subject: Spec | None) -> Options:
        """With a command's MODEL argument: a URL; a path, if it exists; otherwise a name."""
        from servedebug.transport.address import looks_like_url

        if subject is None:
            return self
        if isinstance(subject, str) and looks_like_url(subject):
            return self._replace(url=subject)
        if not isinstance(subject, str) or os.path.exists(subject) or is_pasted(subject) or os.sep in subject:
            return self._replace(spec=subject)
        return self._replace(model=subject)


def is_pasted(text: str) -> bool:
    """Whether an argument is saved_model_cli's output itself, or `-` for standard input."""
    return text == "-" or "tensor_info:" in text


def from_environment(name: str) -> str | None:
    return os.environ.get(f"SERVEDEBUG_{name}", "").strip() or None
