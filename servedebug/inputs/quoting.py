"""Write a changed word of a pasted command, in the style of the old one and with its variables."""

import re
import shlex
from itertools import pairwise
from typing import NamedTuple

from servedebug.core.errors import UsageError
from servedebug.formats.shell.curl_options import Option
from servedebug.formats.shell.script import Script
from servedebug.formats.shell.syntax import PLACEHOLDER, Style
from servedebug.formats.shell.values import Argument

_LONGEST_ARGUMENT = 100_000  # Linux takes 128 KiB
_NEEDS_NO_QUOTES = re.compile(rf"(?:{PLACEHOLDER}|\{{\{{\w+\}}\}}|[\w@%+=:,./-])*", re.A)
_CONTEXT = 6  # characters before a variable's value, by which it is found again


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Variable(str):
    """An expansion as it is written, among pieces of plain text."""


def fits_in_a_command(text: str) -> bool:
    """Whether it can be an argument. What a terminal or GitHub's runner would take for a command of its own can't."""
    printable = re.sub(r"[\n\t]", "", text).isprintable()
    return printable and len(text) < _LONGEST_ARGUMENT and not re.search(r"##\[|^[ \t]*::", text, re.M)


def shell_quoted(text: str, style: Style) -> str:
    if style == "sh":
        return shlex.quote(text)
    return written([text], style, opening='"')


def environment_variable(name: str, style: Style) -> Variable:
    if style == "cmd":
        return Variable(f"%{name}%")
    return Variable(f"${{env:{name}}}" if style.endswith("powershell") else f"${name}")


def rewritten_option(script: Script, option: Option, value: str) -> Edit:
    word = option.value.word
    flag = ""
    if word is option.flag.word and option.value.whole:  # -dVALUE or --data=VALUE
        flag = option.flag.text.removesuffix(option.text)
    if not option.value.whole:
        raise UsageError(f"the repair is inside {word.text[:40]}, which the shell splits. Put quotes around it.")
    return Edit(word.start, word.end, flag + requoted(script, option.value, value, len(flag)))


def requoted(script: Script, old: Argument, text: str, skip: int = 0) -> str:
    """`text` as a word in the place of `old`. `skip` is the length of a flag that the word starts with."""
    source = script.text[old.word.start + skip : old.word.end]
    return written(with_variables(old, text), old.word.style, opening=source[:1])


def with_variables(old: Argument, text: str) -> list[str]:
    """The new text in pieces, with each variable of the old word whose value still stands in the same setting."""
    values = {part.text: value.text for part, value in old.expansions}
    pieces: list[str] = []
    done, lead = 0, ""
    for part in old.word.parts:
        if part.is_literal:
            lead = (lead + part.text)[-_CONTEXT:]
            continue
        value = values.get(part.text, part.text)
        is_unknown = part.text not in values or any(name in value for name in old.unknown)
        if is_unknown or (old.text.startswith(value) and not done):
            lead = ""
        found = re.compile(rf"{re.escape(lead)}({re.escape(value)})(?!(?<=\w)\w)").search(text, done)
        if is_unknown and not found and (at := text.find(value, done)) >= 0:
            found = re.compile(f"({re.escape(value)})").search(text, at)
        if found and value:
            pieces += [text[done : found.start(1)], Variable(part.text)]
            done = found.end(1)
        lead = ""
    return [*pieces, text[done:]]


def written(pieces: list[str], style: Style, opening: str) -> str:
    """`opening` is the first character of the old word, which shows how it was quoted."""
    pieces = _braced([piece for piece in pieces if piece], style)
    plain = "".join(piece for piece in pieces if not isinstance(piece, Variable))
    if style == "raw-here-document":
        return "".join(pieces) + "\n"
    if style == "here-document":
        return _escaped(pieces, r"([$`\\])") + "\n"
    if pieces and opening not in ("'", '"', "^") and _NEEDS_NO_QUOTES.fullmatch(plain):
        return "".join(pieces)
    if style == "cmd":
        return _for_cmd(pieces)
    if style != "sh":
        return _for_powershell(pieces, style, opening)
    if opening == '"' and "!" not in plain:  # which an interactive shell expands in double quotes
        return '"' + _escaped(pieces, r'([$`\\"])') + '"'
    return "".join(map(_single_quoted, pieces)) or "''"


def _braced(pieces: list[str], style: Style) -> list[str]:
    """$NAME would run into a letter that now follows it."""
    for index, (piece, following) in enumerate(pairwise(pieces)):
        if style != "cmd" and isinstance(piece, Variable) and re.fullmatch(r"\$\w+", piece + following[0]):
            pieces[index] = Variable(f"${{{piece[1:]}}}")
    return pieces


def _escaped(pieces: list[str], special: str, escape: str = r"\\") -> str:
    return "".join(piece if isinstance(piece, Variable) else re.sub(special, escape + r"\1", piece) for piece in pieces)


def _single_quoted(piece: str) -> str:
    if isinstance(piece, Variable):
        return f'"{piece}"'
    return "'" + piece.replace("'", "'\\''") + "'"


def _for_cmd(pieces: list[str]) -> str:
    """cmd.exe has no way to protect % or a line end."""
    if any(re.search(r"[%&|<>^\n]", piece) for piece in pieces if not isinstance(piece, Variable)):
        raise UsageError("the repaired request has characters that cmd.exe can't quote. Pass --json to get it.")
    return '"' + "".join(map(_for_curl_exe, pieces)) + '"'


def _for_powershell(pieces: list[str], style: Style, opening: str) -> str:
    """PowerShell takes typographic quotes for plain ones, so they end a string too."""
    if style == "old-powershell":
        pieces = [_for_curl_exe(piece) for piece in pieces]
    text = "".join(pieces)
    has_variable = any(isinstance(piece, Variable) for piece in pieces)
    if (opening == "'" or '"' in text) and not has_variable and not re.search("['\u2018-\u201b]", text):
        return f"'{text}'"
    return '"' + _escaped(pieces, '([$`"\u201c-\u201e])', escape="`") + '"'


def _for_curl_exe(piece: str) -> str:
    """It takes a quote only after a backslash."""
    return piece if isinstance(piece, Variable) else re.sub(r'(?<!\\)(\\*)"', r'\1\1\\"', piece)
