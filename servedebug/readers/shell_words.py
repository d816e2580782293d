"""Split a pasted command into words, as sh, cmd.exe or PowerShell would. Nothing is expanded or run."""

import re
from typing import NamedTuple

_POSIX = re.compile(
    r"""(?P<space>[ \t\xa0]+|[\\`][ \t]*\n)|(?P<single>'[^']*')|(?P<ansi>\$'[^'\\]*(?:\\.[^'\\]*)*')"""
    r"""|(?P<double>"[^"\\]*(?:\\.[^"\\]*)*")|(?P<end>[|;\n<>]|&&|&(?=\s|\Z))|(?P<escape>\\.)|(?P<plain>[^\s'"\\`|;<>&$]+|[$&`\r\f\v])""",
    re.S,
)
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|[0-3][0-7]{2}|.)", re.S)
_HEREDOC = re.compile(r"""<<-?[ \t]*['"]?(\w{1,40})['"]?[^\n]*\n""")
_EXPANSION = re.compile(r"\$[({A-Za-z_]")


class Word(NamedTuple):
    text: str
    single_quoted: bool = False
    unexpanded: bool = False  # holds $VARIABLE or $(command)


def _ansi(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) == 1:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code if code in "\\'\"" else match.group())
    number = int(code[1:], 16) if code[0] in "xu" else int(code, 8)
    return chr(number if code[0] == "u" or number < 128 else 0xDC00 + number)  # a byte, as surrogateescape holds it


def from_cmd(text: str) -> str:
    """cmd.exe's line breaks and carets, in the syntax of sh."""
    text = re.sub(r"\^[ \t]*\n\n?", " ", text)
    text = re.sub(r"\^(.)", r"\1", text) if '^"' in text else text
    return re.sub(r'"""?(?=[\w:,}\]])', r"\\\"", text) if re.search(r'\{\s*""', text) else text


def split(text: str) -> tuple[list[Word], str | None]:
    """The first command's words, and its here-document. Raises ValueError on an unclosed quote."""
    words: list[Word] = []
    pieces: list[Word] = []
    position, stdin = 0, None

    def flush() -> None:
        if pieces:
            words.append(
                Word("".join(p.text for p in pieces), pieces[0].single_quoted, any(p.unexpanded for p in pieces))
            )
            pieces.clear()

    while position < len(text):
        if (here := _HEREDOC.match(text, position)) and (
            end := re.compile(rf"^[ \t]*{here[1]}[ \t]*$", re.M).search(text, here.end())
        ):
            stdin = text[here.end() : end.start()]
            break
        token = _POSIX.match(text, position)
        if token is None:
            raise ValueError(
                "a quote is never closed" if text[position] in "'\"" else f"{text[position]!r} is out of place"
            )
        kind, value, position = token.lastgroup, token.group(), token.end()
        if kind == "end" and not (value == "\n" and re.compile(r"\s*-").match(text, position)):
            if value == ">" and pieces and pieces[0].text.isdigit():
                pieces.clear()
            break
        if kind in ("space", "end"):
            flush()
        elif kind == "single":
            pieces.append(Word(value[1:-1], single_quoted=True))
        elif kind == "ansi":
            pieces.append(Word(_ANSI_ESCAPE.sub(_ansi, value[2:-1])))
        elif kind == "double":
            inner = re.sub(r'\\(["\\$`])|\\\n', r"\1", value[1:-1])
            pieces.append(Word(inner, unexpanded=bool(_EXPANSION.search(value.replace("\\$", "")))))
        else:
            pieces.append(Word(value[kind == "escape" :], unexpanded=bool(_EXPANSION.match(text, token.start()))))
    flush()
    return words, stdin
