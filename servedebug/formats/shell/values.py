"""What words and files hold, as far as a pasted text itself says. Nothing is run, and our environment isn't read."""

from __future__ import annotations

import base64
import binascii
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from servedebug.core import limits
from servedebug.core.binary import as_bytes
from servedebug.core.errors import UsageError
from servedebug.core.text import quote
from servedebug.formats.files import read_bytes
from servedebug.formats.shell.syntax import ShellError, SimpleCommand, Word, WordPart, unescaped

_STANDARD_INPUT = ("-", "/dev/stdin")


class Argument(NamedTuple):
    """A word as a program receives it. An expansion whose value isn't known stays in `text` as it was written."""

    text: str
    word: Word
    unknown: tuple[str, ...] = ()
    expansions: tuple[tuple[WordPart, Argument], ...] = ()  # those that are known, with their values
    whole: bool = True  # False if the word was split at spaces, and this is a piece of it


class Content(NamedTuple):
    """Bytes that a command reads, and where they are written down."""

    data: bytes
    path: str | None = None
    argument: Argument | None = None


Stream = Callable[[], Content]  # read only when a call needs it; raises ShellError or UsageError


def content_of(argument: Argument, ending: str = "") -> Content:
    return Content(as_bytes(argument.text + ending), argument=argument)


def unknown_stream(reason: str) -> Stream:
    def refuse() -> Content:
        raise ShellError(reason)

    return refuse


_NOT_SHOWN = unknown_stream("it reads standard input, and the text doesn't show what is piped in")


@dataclass(frozen=True)
class Surroundings:
    """The files that a command would find: those that the text has written by then, and those on disk."""

    folder: str  # of the text itself
    directory: str = ""  # where `cd` has led
    written: dict[str, Stream] = field(default_factory=dict)
    stdin: Stream = field(default=_NOT_SHOWN)

    def writing(self, path: str, stream: Stream) -> Surroundings:
        return replace(self, written=self.written | {self._key(path): stream})

    def _key(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.directory, path))

    def read(self, path: str, named_by: Argument) -> Content:
        if path in _STANDARD_INPUT:
            return self.stdin()
        if stream := self.written.get(self._key(path)):
            try:
                return stream()
            except RecursionError:
                raise ShellError("its data is copied through too many files") from None
        if missing := [written for written in named_by.unknown if written in path]:
            raise ShellError(f"a file's name needs {quote(missing[0])}, which the text doesn't set")
        # A command is often copied away from where it ran, together with its files.
        places = [os.path.join(root, relative) for relative in (self._key(path), path) for root in ("", self.folder)]
        found = next(filter(os.path.isfile, places), None)
        if found is None:
            raise ShellError(f"it reads {quote(path)}, and there is no such file")
        return Content(read_bytes(found), found)


class ShellVariables:
    """The variables that a text has set so far."""

    def __init__(self, folder: str) -> None:
        self.variables: dict[str, Argument] = {}
        self.surroundings = Surroundings(folder)
        self._expanded_size = 0

    def joined(self, word: Word) -> Argument:
        """A word where the shell doesn't split: an assignment's value, a file's name, a here-document."""
        return self._expand(word, split=False)[0]

    def arguments(self, words: list[Word]) -> list[Argument]:
        return [argument for word in words for argument in self._expand(word, split=True)]

    def _expand(self, word: Word, split: bool) -> list[Argument]:
        fields: list[list[str]] = [[]]
        unknown, expansions = [], []
        for part in word.parts:
            value = None if part.is_literal else self.value_of(part, word)
            if value is None:
                fields[-1].append(part.text)
                if not part.is_literal:
                    unknown.append(part.text)
                continue
            self._expanded_size += len(value.text) + len(value.unknown)
            limits.EXPANDED_TEXT.enforce(self._expanded_size, "what the text's variables expand to")
            unknown += value.unknown
            expansions.append((part, value))
            if part.quoted or not split:
                fields[-1].append(value.text)
            else:
                _add_fields(fields, value)
        texts = ["".join(pieces) for pieces in fields if pieces or not split]
        return [
            Argument(text, word, _those_in(text, unknown), tuple(expansions), whole=len(texts) == 1) for text in texts
        ]

    def value_of(self, part: WordPart, word: Word) -> Argument | None:
        if part.pipelines is not None:
            return self._printed(part, word)
        known = self.variables.get(part.variable or "")
        if part.default is not None and not (known and known.text):
            return Argument(part.default, word)
        if known is None and part.variable == "PWD":
            return Argument(".", word)
        return known

    def _printed(self, part: WordPart, word: Word) -> Argument | None:
        """The value of a $(command), where it only prints a file or a text."""
        if not part.pipelines or len(part.pipelines) > 1:
            return None
        stream = self.surroundings.stdin
        for command in part.pipelines[0].commands:
            stream = self.output(command, self.arguments(command.words), self.input(command, stream))
        try:
            content = stream()
        except (ShellError, UsageError):
            return None
        text = content.data.replace(b"\0", b"").rstrip(b"\n").decode(errors="surrogateescape")
        return Argument(text, word, content.argument.unknown if content.argument else ())

    def input(self, command: SimpleCommand, piped: Stream) -> Stream:
        """A command's standard input."""
        redirected = [each for each in command.redirections if each[0].lstrip("0") in ("<", "<<", "<<-", "<<<")]
        if not redirected:
            return piped
        operator, word = redirected[-1]
        argument, surroundings = self.joined(word), self.surroundings
        if operator.lstrip("0") == "<":
            return lambda: surroundings.read(argument.text, argument)
        if operator == "<<-":
            argument = argument._replace(text=re.sub(r"(?m)^\t+", "", argument.text))
        return lambda: content_of(argument, "\n" if operator == "<<<" else "")

    def output(self, command: SimpleCommand, arguments: list[Argument], stdin: Stream) -> Stream:
        """What a command prints, for the few that only pass on a text or a file."""
        if not arguments:  # $(< FILE)
            return stdin
        name, rest = arguments[0].text, arguments[1:]
        texts = [argument.text for argument in rest]
        surroundings = replace(self.surroundings, stdin=stdin)
        if name == "cat" and len(rest) == 1:
            return lambda: surroundings.read(os.path.expanduser(texts[0]), rest[0])
        if name == "tee" or (name == "cat" and not rest):
            return stdin
        if name == "pwd":
            return lambda: Content(b".")
        if name in ("echo", "printf") and (printed := _printed_text(name, rest)):
            return lambda: printed
        if name == "base64":
            return lambda: _base64(rest, surroundings)
        return unknown_stream(f"its data comes from {quote(name)}, which isn't run")


def _printed_text(program: str, arguments: list[Argument]) -> Content | None:
    """What echo or printf prints, where that is one argument as it is."""
    texts = [argument.text for argument in arguments]
    if program == "echo" and len(texts) == 2 and texts[0] == "-n":
        return content_of(arguments[1])
    if program == "echo" and len(texts) == 1:
        return content_of(arguments[0], "\n")
    if program == "printf" and len(texts) == 2 and texts[0] in ("%s", r"%s\n"):
        return content_of(arguments[1], unescaped(texts[0][2:]))
    if program == "printf" and len(texts) == 1 and not re.search(r"[%\\]", texts[0]):
        return content_of(arguments[0])
    return None


def _those_in(text: str, unknown: list[str]) -> tuple[str, ...]:
    return tuple(written for written in dict.fromkeys(unknown) if written in text)


def _add_fields(fields: list[list[str]], value: Argument) -> None:
    """Outside quotes, a variable's value is split at white space; but not inside a `$(a b)` that stays unknown."""
    kept_whole = "".join(f"{re.escape(written)}|" for written in value.unknown[:20])
    for piece in re.finditer(rf"([ \t\n]+)|(?:{kept_whole}[^ \t\n])+", value.text):
        if piece[1]:
            fields.append([])
        else:
            fields[-1].append(piece.group())


def _base64(arguments: list[Argument], surroundings: Surroundings) -> Content:
    """Decoding, or encoding on one line. Without -w0 the lines are wrapped on Linux and not on macOS."""
    options = " ".join(argument.text for argument in arguments)
    known = re.fullmatch(r"(?P<flag>-d|-D|--decode|-w ?0|--wrap=0)(?: (?P<path>\S+))?", options)
    if known is None:
        raise ShellError('its data comes from "base64", which is followed only with -w0 or --decode')
    content = surroundings.read(known["path"] or "-", arguments[-1])
    if content.argument and content.argument.unknown:
        raise ShellError(f"its data needs {quote(content.argument.unknown[0])}, which the text doesn't set")
    if "w" in known["flag"]:
        return Content(base64.b64encode(content.data))
    try:
        return Content(base64.b64decode(content.data))
    except binascii.Error:
        raise ShellError("it decodes text that isn't base64") from None
