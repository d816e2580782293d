"""`lint`: will these models load, and if not, why."""

import os
import re
from collections.abc import Collection
from dataclasses import replace

from servedebug.core.advice import marked, option
from servedebug.core.catalogue import CODES
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.findings import Effect, Finding, outcome_of
from servedebug.core.text import quote, suggest
from servedebug.lint.result import LintReport
from servedebug.lint.tfserving import linting as tfserving
from servedebug.lint.triton import linting as triton
from servedebug.servers.registry import SERVERS, Server

_RULES = {"triton": triton.lint, "tfserving": tfserving.lint}
_OUTCOMES = {"rejected": "fails", "accepted": "loads", "uncertain": "uncertain"}


def lint(
    path: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    ignore: Collection[str] = (),
    server_version: str | None = None,
) -> list[LintReport]:
    """A report for each model in a repository, a model's folder or a config. It needs no server, and runs nothing."""
    ignored = _known_codes(ignore)
    if server_version is not None and not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){1,2}", str(server_version)):
        raise UsageError(f"{option('--server-version')} takes the server's own release number, such as 2.44.")
    by_server: dict[Server, list[str]] = {}
    for each in dict.fromkeys(map(_existing, (path, *more))):
        by_server.setdefault(_server_of(each), []).append(each)

    reports: dict[str, LintReport] = {}  # by place, as two paths may lead to one model
    for server, paths in by_server.items():
        for place, model, findings in _RULES[server.kind](paths, server_version and str(server_version)):
            shown = sorted(
                (finding for finding in _with_one_doubt(findings) if finding.code not in ignored), key=_position
            )
            report = LintReport(place, model, server.kind, _OUTCOMES[outcome_of(findings)], shown, server.title)
            reports.setdefault(os.path.abspath(place), report)
    return list(reports.values())


def _with_one_doubt(findings: list[Finding]) -> list[Finding]:
    """All that the files leave open, in one note. Python code comes first, as there is a way to settle that."""
    doubts = [each for each in findings if each.code == "load-unchecked" and each.effect is Effect.UNKNOWN]
    if len(doubts) < 2:
        return findings
    doubts.sort(key=lambda each: not (each.file or "").endswith(".py"))
    message = "; ".join(dict.fromkeys(marked(each.message) for each in doubts))
    return [*(each for each in findings if each not in doubts), replace(doubts[0], message=message)]


def _known_codes(ignore: Collection[str]) -> set[str]:
    codes = {ignore} if isinstance(ignore, str) else set(ignore)
    for code in codes - CODES.keys():
        raise UsageError(f"{quote(code)} is no finding code. {suggest(str(code), list(CODES), 'code')[1]}")
    return codes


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


def _server_of(path: str) -> Server:
    """Triton, unless the files are evidently TF Serving's alone."""
    if not triton.claims(path) and tfserving.claims(path):
        return SERVERS["tfserving"]
    return SERVERS["triton"]


def _position(finding: Finding) -> tuple[bool, str, int, int]:
    return finding.severity == "note", finding.file or "", finding.line or 0, finding.column or 0
