"""The line of the user's text that a finding points at, with the whole of the faulty value underlined."""

import re

from servedebug.render.layout import width
from servedebug.render.safety import inert, paint, visible_length

_CUT = " ..."
_STRING = r""""(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?"""
_WORD = rf"{_STRING}|[\w.+-]+|."
_BRACKET_OR_STRING = rf"{_STRING}|[\[\]{{}}]"


def underlined(
    excerpt: tuple[str, int], line: int | None, style: str, label: str, span: int | None = None
) -> list[str]:
    """The text, and under it the carets. Their label stands beside them if there is room, or else below.

    Without a `span`, they mark one value.
    """
    gutter = f"{line:>4}"
    room = width() - len(gutter) - len(" | ")
    text, start = excerpt
    text, start = _cropped(inert(text), len(inert(text[:start])), room)
    shown = text.removesuffix(_CUT)
    end = _end_of_value(shown, start) if span is None else min(start + span, len(shown))
    indent, carets = visible_length(text[:start]), "^" * max(visible_length(text[start:end]), 1)

    label = inert(label)
    if indent + len(f"{carets} {label}") <= room:
        marks = [" " * indent + paint(style, f"{carets} {label}".rstrip())]
    else:
        marks = [" " * indent + paint(style, carets), " " * min(indent, room - len(label)) + paint(style, label)]
    return [f"{gutter} | {text}", *(f"{' ' * len(gutter)} | {each}" for each in marks)]


def _cropped(text: str, caret: int, columns: int) -> tuple[str, int]:
    """An excerpt that fits, and the caret's place in it."""
    if len(text) > columns and caret > columns // 2:
        cut = min(caret - columns // 2, len(text) - columns) + len("...")
        text, caret = "..." + text[cut:], caret - cut + len("...")
    if len(text) > columns:
        text = text[: columns - len(_CUT)] + _CUT
    while visible_length(text) > columns and len(text) > caret + len(_CUT) + 1:  # some characters take two columns
        text = text.removesuffix(_CUT)[:-1] + _CUT
    return text, caret


def _end_of_value(text: str, start: int) -> int:
    """Where the string, word or bracketed value at `start` ends, or else the text."""
    if not text.startswith(("[", "{"), start):
        word = re.compile(_WORD).match(text, start)
        return word.end() if word else start
    depth = 0
    for token in re.compile(_BRACKET_OR_STRING).finditer(text, start):
        if token[0] in ("[", "{"):
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
        if depth == 0:
            return token.end()
    return len(text)
