"""The grammar of sh, as far as pasted commands use it: words, quotes, pipes, redirections and here-documents.

Every word keeps its place in the text, so that a repair can change one word and leave the rest as written.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# Before 7.3, PowerShell passes a double quote on only after a backslash. Since then, it passes the backslash on too.
Style = Literal["sh", "here-document", "raw-here-document", "cmd", "powershell", "old-powershell"]
PLACEHOLDER = r"<(?:[A-Za-z_](?:[\w .:/-]{0,60}[\w./])?|/[\w./-]{1,80})>"

_DEEPEST = 20
_SPACE = re.compile(r"(?:[ \t]|\\\n)+")
# What copying does to a command. sh would choke on each, and each has one evident meaning.
_SLIPS = (
    ("has a no-break space", re.compile("\xa0")),
    ("has spaces after its backslash", re.compile(r"\\[ \t]+\n")),
    ("has a backslash in the middle", re.compile(r"\\ +(?=[-'\"])")),
    ("ends without a backslash", re.compile(r"\n(?=\s*--?[A-Za-z])")),
)
_SECOND_PROMPT = re.compile(r"[ \t]*\\\n>[ \t]")
_POWERSHELL_BREAK = re.compile(r"`[ \t]*\n")
_BREAK_AFTER_WORD = re.compile(r"`[ \t]*\n|\\[ \t]+\n(?=[ \t-])")
_COMMENT = re.compile(r"#[^\n]*")
_OPERATOR = re.compile(r"&&|\|\||\|&|[|;&()\n]")
_REDIRECTION = re.compile(rf"(?!{PLACEHOLDER})(?:[0-9]?(?:<<<|<<-?|>>|>&|<&|>\||<|>)|&>>?)")
_PLAIN = re.compile(rf"(?:{PLACEHOLDER}|[^ \t\n\xa0'\"\\`|;<>&$()])+")
_SINGLE = re.compile(r"'([^']*)'")
_ANSI = re.compile(r"\$'([^'\\]*(?:\\.[^'\\]*)*)'", re.S)
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U0010[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|[0-7]{1,3}|.)")
_ANSI_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?"))
_QUOTED_TEXT = re.compile(r'[^"\\$`]+')
_NAME = re.compile(r"\$([A-Za-z_]\w*|[0-9@*#?$!])", re.A)
_BRACED_NAME = re.compile(r"\$\{([A-Za-z_]\w*)(?::?[-=]([^${}'\"\\`]*)|:?\?[^${}'\"\\`]*)?\}", re.A)
_OTHER_EXPANSION = re.compile(r"\$\{(?:[^{}\n]|\{[^{}\n]{0,200}\}){0,500}\}|\$\(\([^\n]{0,200}?\)\)")
_BACKTICKS = re.compile(r"`([^`]*)`")


class ShellError(ValueError):
    """The text says what can't be read, as a clause."""


class WordPart(NamedTuple):
    """A piece of a word. For an expansion, `text` is how it was written."""

    text: str
    quoted: bool
    variable: str | None = None  # empty for an expansion that we don't work out, such as ${A%.*}
    default: str | None = None
    pipelines: list[ShellPipeline] | None = None  # of a $(command)

    @property
    def is_literal(self) -> bool:
        return self.variable is None and self.pipelines is None


@dataclass
class Word:
    parts: list[WordPart]
    start: int
    end: int
    style: Style = "sh"
    quote_fault: Literal["bare", "backslash"] | None = None  # how a Windows shell may lose the word's double quotes

    @property
    def text(self) -> str:
        """Without its quotes, and with nothing expanded."""
        return "".join(part.text for part in self.parts)


@dataclass
class SimpleCommand:
    words: list[Word] = field(default_factory=list)
    redirections: list[tuple[str, Word]] = field(default_factory=list)


class ShellPipeline(NamedTuple):
    commands: list[SimpleCommand]
    after: str  # the operator before it, such as &&
    brackets: str = ""  # those of subshells, since the pipeline before it


def unescaped(text: str) -> str:
    """The backslash escapes of $'...'."""
    return _ANSI_ESCAPE.sub(_ansi_character, text)


def _ansi_character(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "uU" and len(code) > 1:
        return chr(int(code[1:], 16))
    if code[0] == "x" and len(code) > 1:
        byte = int(code[1:], 16)
    elif code[0] in "01234567":
        byte = int(code, 8) % 256
    else:
        return _ANSI_LETTERS.get(code, match.group())
    return bytes([byte]).decode(errors="surrogateescape")


class Parser:
    """Reads one line of commands, with the lines that its quotes, backslashes and here-documents draw in."""

    def __init__(self, text: str, start: int, end: int, prompted: bool = False, depth: int = 0) -> None:
        self.text, self.position, self.end = text, start, end
        self.slips: list[tuple[int, str]] = []  # each with its place
        self.brackets = ""  # those of subshells, since the last pipeline
        self._prompted, self._depth = prompted, depth
        self._awaited: list[tuple[str, Word]] = []  # here-documents, whose text starts on the next line

    def line(self, closing: str = "\n") -> list[ShellPipeline]:
        """Raises ShellError."""
        pipelines, commands, before = [], [], ";"
        while True:
            command = self._command()
            if command.words or command.redirections:
                commands.append(command)
            operator = self._operator(command)
            if operator in ("|", "|&"):
                continue
            if commands:
                pipelines.append(ShellPipeline(commands, before, self.brackets))
                self.brackets = ""
            if operator in ("(", ")"):
                self.brackets += operator
            if operator == "" and closing == ")":
                raise ShellError("a $( is never closed")
            if operator in (closing, ""):
                return pipelines
            commands, before = [], operator

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position, self.end)
        if match:
            self.position = match.end()
        return match

    def _peek(self) -> str:
        return self.text[self.position : min(self.position + 1, self.end)]

    def _operator(self, command: SimpleCommand) -> str:
        """Empty at the end of the text."""
        match = self._take(_OPERATOR)
        operator = match.group() if match else ""
        if operator == "(" and command.words and self._peek() != ")":
            raise ShellError("a ( isn't quoted")
        if operator == "&" and self._peek().isalnum():
            raise ShellError("an & isn't quoted, so the shell ends the command there")
        if operator in ("|", "&&", "||"):  # the command goes on, on the next line too
            self._take(_SPACE)
            self._take(_COMMENT)
            if self._peek() == "\n":
                self.position += 1
                self._read_here_documents()
        elif operator in ("\n", ""):
            self._read_here_documents()
        return operator

    def _command(self) -> SimpleCommand:
        command = SimpleCommand()
        while True:
            self._skip_space(command)
            self._take(_COMMENT)
            if redirection := self._take(_REDIRECTION):
                command.redirections.append(self._redirection(redirection.group()))
            elif not self._peek() or _OPERATOR.match(self._peek()):
                return command
            else:
                command.words.append(self._word())

    def _skip_space(self, command: SimpleCommand) -> None:
        while True:
            if self._prompted and self._take(_SECOND_PROMPT):
                continue
            if self._take(_SPACE) or self._take(_POWERSHELL_BREAK):
                continue
            place = self.position
            if self._peek() == "\n" and (self._awaited or not command.words):
                return
            slip = next((slip for slip, pattern in _SLIPS if self._take(pattern)), None)
            if slip is None:
                return
            self.slips.append((place, slip))

    def _redirection(self, operator: str) -> tuple[str, Word]:
        self._take(_SPACE)
        target = self._word()
        if not target.parts:
            raise ShellError(f"nothing follows a {operator}")
        if operator not in ("<<", "<<-"):
            return operator, target
        is_raw = any(part.quoted for part in target.parts)
        document = Word([], target.end, target.end, "raw-here-document" if is_raw else "here-document")
        self._awaited.append((target.text, document))
        return operator, document

    def _read_here_documents(self) -> None:
        for marker, document in self._awaited:
            # sh wants the marker alone on its line, but a block in a README is often indented as a whole.
            last_line = re.compile(rf"^[ \t]*{re.escape(marker)}[ \t]*$\n?", re.M)
            closing = last_line.search(self.text, self.position, self.end)
            if closing is None:
                raise ShellError(f"its here-document never ends with {marker[:40]}")
            document.start, document.end = self.position, closing.start()
            if document.style == "raw-here-document":
                document.parts = [WordPart(self.text[document.start : document.end], True)]
            else:
                document.parts = self._inner(document.start, document.end)._expanding(closing_quote="")
            self.position = closing.end()
        self._awaited.clear()

    def _inner(self, start: int, end: int) -> Parser:
        if self._depth >= _DEEPEST:
            raise ShellError("its commands are nested too deeply")
        return Parser(self.text, start, end, depth=self._depth + 1)

    def _word(self) -> Word:
        start, parts = self.position, []
        while (more := self._parts()) is not None:
            parts += more
        return Word(parts, start, self.position)

    def _parts(self) -> list[WordPart] | None:
        """The next piece of a word; None at its end."""
        if plain := self._take(_PLAIN):
            return [WordPart(plain.group(), False)]
        if single := self._take(_SINGLE):
            return [WordPart(self._without_prompts(single[1]), True)]
        if ansi := self._take(_ANSI):
            return [WordPart(unescaped(ansi[1]), True)]
        if _BREAK_AFTER_WORD.match(self.text, self.position):
            return None
        if self._prompted and _SECOND_PROMPT.match(self.text, self.position):
            return None
        first = self._peek()
        if first == "'":
            raise ShellError("a quote is never closed")
        if first == '"':
            self.position += 1
            return self._expanding(closing_quote='"')
        if first == "\\":
            self.position += 1
            escaped = self._peek()
            self.position += len(escaped)
            return [] if escaped == "\n" else [WordPart(escaped, True)]
        if first in ("$", "`"):
            return [self._expansion(quoted=False)]
        return None

    def _without_prompts(self, quoted: str) -> str:
        """A terminal starts each further line of a quote with `> `."""
        if self._prompted and quoted.count("\n") == quoted.count("\n> "):
            return quoted.replace("\n> ", "\n")
        return quoted

    def _expanding(self, closing_quote: str) -> list[WordPart]:
        """The inside of double quotes, or of a here-document, which has no closing quote."""
        parts = [WordPart("", True)]
        while (first := self._peek()) != closing_quote:
            if not first:
                raise ShellError("a quote is never closed")
            if plain := self._take(_QUOTED_TEXT):
                parts.append(WordPart(plain.group(), True))
            elif first in "$`":
                parts.append(self._expansion(quoted=True))
            else:
                self.position += 1
                escaped = self._peek()
                if first == "\\" and escaped and escaped in "$`\\\n" + closing_quote:
                    self.position += 1
                    first = escaped.strip("\n")
                parts.append(WordPart(first, True))
        self.position += len(closing_quote)
        return parts

    def _expansion(self, quoted: bool) -> WordPart:
        start = self.position
        if name := self._take(_NAME):
            return WordPart(name.group(), quoted, name[1])
        if name := self._take(_BRACED_NAME):
            return WordPart(name.group(), quoted, name[1], name[2])
        if other := self._take(_OTHER_EXPANSION):
            return WordPart(other.group(), quoted, "")
        if backticks := self._take(_BACKTICKS):
            return WordPart(backticks.group(), quoted, pipelines=self._inner(*backticks.span(1)).line(closing=""))
        if self._peek() == "`":
            raise ShellError("a backtick is never closed")
        if not self.text.startswith("$(", start, self.end):
            self.position += 1
            return WordPart("$", quoted)
        inner = self._inner(start + 2, self.end)
        pipelines = inner.line(closing=")")
        self.position, self.slips = inner.position, self.slips + inner.slips
        return WordPart(self.text[start : self.position], quoted, pipelines=pipelines)
