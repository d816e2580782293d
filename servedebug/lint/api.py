"""`lint`: will these models load, and if not, why."""

import os
from collections.abc import Collection
from dataclasses import replace

from servedebug.core.catalogue import ignored_codes
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.options import needs_run, options_from
from servedebug.lint.merging import reports_of
from servedebug.lint.paths import lint_paths
from servedebug.lint.result import LintReports
from servedebug.lint.settings import LintSettings
from servedebug.servers.releases import image_of, stated_release


def lint(
    path: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    ignore: Collection[str] = (),
    server_version: str | None = None,
    no_weights: bool = False,
    run: bool = False,
    python: str | os.PathLike[str] | None = None,
    pdb: bool = False,
    timeout: float = 30.0,
) -> LintReports:
    """A report for each model in a project, a repository, a model's folder or an archive. It needs no server.

    `server_version` is a release of Triton or its container's tag. `no_weights` excuses the weights that a checkout
    lacks. `run` starts each model, which runs its code, for at most `timeout` seconds.
    """
    ignored = ignored_codes(ignore)
    settings = _settings(server_version, no_weights)
    paths = list(dict.fromkeys(map(_existing, (path, *more))))
    if not run:
        if python or pdb:
            raise needs_run()
        return reports_of(lint_paths(paths, settings), ignored)

    from servedebug.running.startup import Starter

    options = options_from({}, python=python, pdb=pdb, timeout=timeout)
    starter = Starter(options.timeout, options.python, options.pdb)
    with starter:
        verdicts = lint_paths(paths, replace(settings, run_python=starter.start_python))
        return reports_of([starter.with_graph_loaded(verdict) for verdict in verdicts], ignored)


def _settings(server_version: str | None, no_weights: bool) -> LintSettings:
    if server_version is None:
        return LintSettings(no_weights=no_weights)
    release, image = stated_release(server_version), image_of(server_version)
    names_an_image = image is not None and image.backends is not None
    return LintSettings(release, image if names_an_image else None, no_weights)


def _existing(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"a path can't be a {type(path).__name__}. Pass each path as an argument of its own.")
    text = os.fspath(path)
    if "://" in text:
        raise UsageError("lint reads local files, not a URL. Copy the repository to this machine, and name its folder.")
    if not os.path.exists(text):
        raise unreadable(f"can't read {text}: there is no such file or folder. Check the path.")
    if not os.access(text, os.R_OK):
        raise unreadable(f"can't read {text}. Check its permissions.")
    return os.path.normpath(text)
