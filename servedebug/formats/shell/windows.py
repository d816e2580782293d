"""A command as cmd.exe or PowerShell splits it."""

import re

from servedebug.formats.shell.syntax import PLACEHOLDER, ShellError, Style, Word, WordPart

_BREAK = r"[\^`\\][ \t]*\n"
_SPACE = re.compile(rf"(?:[ \t\xa0]|{_BREAK}\n?)+")
_END = re.compile(r"[\n|&;]|[0-9]?>|\Z")
# cmd.exe has no single quotes. They are read as the writer meant them, and the caller reports them.
_CMD_PIECE = re.compile(
    rf"""(?P<carets>\^"(?:\^\\\^"|(?!\^")(?:\^.|[^^]))*\^")|(?P<double>"(?:\\"|""|[^"])*")|(?P<single>'[^']*')"""
    rf"""|(?P<plain>(?:{PLACEHOLDER}|\\"|(?!{_BREAK})(?:\^[^"]|[^\s"'^|&>]))+)""",
    re.S,
)
# Nor does a backslash protect a quote in PowerShell. That too is read as it was meant, and reported.
_POWERSHELL_PIECE = re.compile(
    rf"""(?P<double>"(?:\\"(?!")|""|`.|[^"`])*")|(?P<single>'(?:''|[^'])*')"""
    rf"""|(?P<plain>(?:{PLACEHOLDER}|(?!{_BREAK})(?:`.|[^\s"'`|&;>]))+)""",
    re.S,
)
_CMD_VARIABLE = re.compile(r"(%[A-Za-z_]\w+%)")
_POWERSHELL_VARIABLE = re.compile(r"((?<!`)\$(?:\{[^}]{1,100}\}|\([^)]{1,200}\)|(?:env:)?[A-Za-z_]\w*))")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def windows_words(text: str, start: int, style: Style) -> tuple[list[Word], int]:
    """The words of the command that starts here, and where its line ends. Raises ShellError."""
    pattern = _CMD_PIECE if style == "cmd" else _POWERSHELL_PIECE
    words, position = [], start
    while True:
        if space := _SPACE.match(text, position):
            position = space.end()
        if _END.match(text, position):
            break
        word = Word([], position, position, style)
        while piece := pattern.match(text, word.end):
            word.parts += _parts(piece.lastgroup, piece.group(), style)
            word.end = piece.end()
            _note_inner_quotes(word, piece)
        if not word.parts:
            raise ShellError("a quote is never closed")
        words.append(word)
        position = word.end
    line_end = text.find("\n", position)
    return words, len(text) if line_end < 0 else line_end + 1


def _note_inner_quotes(word: Word, piece: re.Match[str]) -> None:
    inside = piece.group()[1:-1]
    if piece.lastgroup not in ("single", "double") or '"' not in inside:
        return
    if word.style == "cmd":
        if piece["single"]:
            word.quote_fault = "bare"
    elif not _are_all_escaped(inside if piece["single"] else _powershell_string(inside)):
        word.quote_fault = "bare"
    else:
        word.style = "old-powershell"
        if piece["double"] and re.search(r'\\"(?!")', inside):
            word.quote_fault = "backslash"


def _are_all_escaped(text: str) -> bool:
    return '"' not in text.replace('\\"', "")


def _parts(kind: str | None, written: str, style: Style) -> list[WordPart]:
    if kind == "single":
        inside = written[1:-1].replace("''", "'")
        return [WordPart(_as_curl_reads(inside) if _are_all_escaped(inside) else inside, True)]
    if kind == "carets":  # as a browser copies a request
        inside = re.sub(r"\^(\n)\n|\^(.)", r"\1\2", written[2:-2], flags=re.S)
        return [WordPart(re.sub(r'\\(["\\])', r"\1", inside), True)]
    inside = written[1:-1] if kind == "double" else written
    variable = _CMD_VARIABLE if style == "cmd" else _POWERSHELL_VARIABLE
    is_escaped = style != "cmd" and _are_all_escaped(_powershell_string(inside))
    parts = []
    for index, piece in enumerate(variable.split(inside)):
        if index % 2:
            parts.append(WordPart(piece, True, variable=""))
        elif style == "cmd":
            text = re.sub(r"\^(.)", r"\1", piece) if kind == "plain" else piece
            parts.append(WordPart(_as_curl_reads(text), True))
        else:
            text = _powershell_string(piece)
            parts.append(WordPart(_as_curl_reads(text) if is_escaped else text, True))
    return parts


def _powershell_string(text: str) -> str:
    """The value of what stands between double quotes."""
    return re.sub(r'`(.)|""', lambda escape: _ESCAPES.get(escape[1], escape[1] or '"'), text)


def _as_curl_reads(text: str) -> str:
    """A program on Windows halves the backslashes before a quote, and takes a doubled quote for one."""
    return re.sub(r'(?<!\\)((?:\\\\)*)\\"|"{2,3}', lambda quote: (quote[1] or "")[::2] + '"', text)
