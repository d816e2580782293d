"""One start of a server, as a script or a compose file writes it."""

import posixpath
import re
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import quote
from servedebug.lint.folders import ModelVerdict

# Stands for the folder that a script runs in, which is settled only once its paths are known.
HERE = "/\ue000"
BESIDE = "/\ue001"  # stands for the script's own folder, whose real path may have spaces
# What is left of a variable that nothing sets, and the placeholders of a README.
_UNKNOWN = re.compile(
    r"\$\{[^}]*\}?|\$\([^)]*\)?|\$[\w@*]+|`[^`]*`?|%\w+%|<[^<>]*>?|\{+[^{}]*\}+|\[[^\]]*\]?|\.\.\.|…|[\"'\0]"
    r"|(?<![a-z])(?:path[-_/]?to(?![a-z])|your[-_][\w-]+)|\b[xy]{2}\.[xym]{2}\b"
    r"|(?<=[^=])\*|\*(?=.)",  # the shell expands a star in a path, and a star alone names every model
    re.I,
)
_SETS_A_VARIABLE = re.compile(r"(?:^|\s)(?:-e|--env|[A-Z_]{3,}[=:])|://[^/\s]*@")
_EXCERPT_MARGIN = 200
_MOST_LINES = 100  # of one command


def unknown_in(text: str) -> str | None:
    """The first part of a text whose value the file doesn't give."""
    found = _UNKNOWN.search(text)
    return found[0] if found else None


def shown(text: str) -> str:
    return quote(text.replace(HERE, "$(pwd)").replace(BESIDE, "$(dirname $0)"), 120)


class LaunchWord(NamedTuple):
    """A word as its program receives it, and where it is written."""

    text: str
    line: int
    column: int = 1
    width: int | None = None

    @property
    def unknown(self) -> str | None:
        return unknown_in(self.text)

    def holding(self, text: str) -> "LaunchWord":
        """A part of the word, at the same place."""
        return self._replace(text=text)


class LaunchFile:
    """A file with launch commands."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self._lines = path, text.split("\n")
        self.is_prose = False  # a README, whose commands may be pieces, or belong to separate sessions
        self.defaults: dict[str, str] = {}  # each variable whose default was taken, and that default

    def find(self, word: str, after: LaunchWord) -> LaunchWord:
        """The word where it is next written. One that a variable has changed gets the earlier word's place."""
        start = after.column - 1
        for number, line in enumerate(self._lines[after.line - 1 : after.line + _MOST_LINES], after.line):
            if word and (found := line.find(word, start)) >= 0:
                return LaunchWord(word, number, found + 1, len(word))
            start = 0
        return after.holding(word)

    def variable_behind(self, path: str) -> str | None:
        """The variable whose default is a part of this path, so that the caller may give another."""
        parts = f"/{posixpath.normpath(path)}/"
        for name, default in self.defaults.items():
            if f"/{posixpath.normpath(default).strip('/')}/" in parts:
                return name
        return None

    def finding(self, code: str, effect: Effect, at: LaunchWord, message: str, help: str) -> Finding:
        line = self._lines[at.line - 1] if at.line <= len(self._lines) else ""
        start = max(at.column - 1 - _EXCERPT_MARGIN, 0)
        excerpt: tuple[str, int] | None = (line[start : at.column - 1 + _EXCERPT_MARGIN], at.column - 1 - start)
        if _SETS_A_VARIABLE.search(line):  # its value may be a secret
            excerpt = None
        finding = Finding(code, effect, message, help, file=self.path, line=at.line, column=at.column)
        return replace(finding, excerpt=excerpt, width=at.width)

    def unknown_flags(self, at: LaunchWord, written: str) -> Finding:
        """A variable stands where a server's flag would."""
        message = f"{shown(written)} may add flags, and we can't tell its value from the file"
        help = "Write them in the command to have them checked."
        return self.finding("launch-unchecked", Effect.UNKNOWN, at, message, help)


class Mount(NamedTuple):
    source: LaunchWord  # a path on the host, or a volume's name
    target: str
    is_volume: bool = False
    must_exist: bool = False  # Docker refuses an absent source, where -v would make an empty folder


@dataclass
class Container:
    image: LaunchWord
    is_built: bool = False  # compose builds it, so its name says nothing of what is in it
    mounts: list[Mount] = field(default_factory=list)
    environment: dict[str, LaunchWord] = field(default_factory=dict)
    entrypoint: list[LaunchWord] | None = None
    command: list[LaunchWord] = field(default_factory=list)
    workdir: str | None = None
    other_mounts: str | None = None  # what may add mounts that we can't see
    other_variables: bool = False  # a file of variables adds to `environment`
    faults: list[Finding] = field(default_factory=list)  # what Docker itself refuses


@dataclass
class Launch:
    source: LaunchFile
    server: Literal["triton", "tfserving"]
    start: LaunchWord
    arguments: list[LaunchWord] | None  # the server's own; None where we can't see one being started
    container: Container | None = None
    tag: str | None = None  # of an official image
    directory: str | None = HERE  # where the server starts, if that is known
    folder: str | None = None  # the likeliest folder for HERE, where that is not the one that we run in
    has_more_flags: bool = False  # an entry point that we can't see may add some
    earlier_step: str | None = None  # a command before it, which may make or change files
    inner_step: str | None = None  # such a command inside the container
    is_remote: bool = False  # it runs on another machine, or in a container that the file doesn't start
    changed_by: str | None = None  # another file that may replace its command or its mounts
    findings: list[Finding] = field(default_factory=list)  # from reading it

    def verdict(self, findings: list[Finding]) -> ModelVerdict:
        """On the command itself."""
        return ModelVerdict(f"{self.source.path}:{self.start.line}", None, findings, self.server, "command")
