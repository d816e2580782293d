"""Temporary folders that stand in for an archive's content, or for what several mounts make together.

The rules read such a folder like any other, and the user never sees it. So a message names each path by `known_as`.
"""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from types import MappingProxyType

from servedebug.core.findings import Finding
from servedebug.lint.folders import ModelVerdict

_ORIGINALS: ContextVar[Mapping[str, str]] = ContextVar("originals", default=MappingProxyType({}))


class StandInFolders(ExitStack):
    """A context manager, which removes the folders that it made."""

    def __init__(self) -> None:
        super().__init__()
        self._originals: dict[str, str] = {}
        self.callback(_ORIGINALS.reset, _ORIGINALS.set(self._originals))

    def new_path(self, name: str) -> str:
        """A free path with this last part. It lies two levels deep, as some rules look at a folder's neighbours."""
        import tempfile

        scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="servedebug-"))
        return os.path.join(os.path.realpath(tempfile.mkdtemp(dir=scratch)), name)

    def make_folder(self, path: str, original: str) -> None:
        os.mkdir(path)
        self._originals[path] = original

    def make_link(self, path: str, original: str) -> None:
        os.symlink(os.path.abspath(original), path)
        self._originals[path] = original


def known_as(path: str) -> str:
    """The path that the user knows. That is the path itself, unless it lies in a stand-in."""
    originals, start = _ORIGINALS.get(), path
    while originals and os.sep in start:
        if start in originals:
            return originals[start] + path.removeprefix(start)
        start = start.rpartition(os.sep)[0]
    return path


def at_known_places(verdict: ModelVerdict) -> ModelVerdict:
    """The verdict, pointing at the user's own files, so that it outlives the stand-ins."""

    def placed(finding: Finding) -> Finding:
        return replace(finding, file=finding.file and known_as(finding.file))

    echoes = {placed(finding): known_as(step) for finding, step in verdict.echoes.items()}
    return verdict._replace(path=known_as(verdict.path), findings=list(map(placed, verdict.findings)), echoes=echoes)
