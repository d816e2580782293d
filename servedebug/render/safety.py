"""Text from payloads and servers stays text.

Renderers mark colour with a secret tag and not with escape codes, so that one last pass can
neutralise every control character, and hide every credential, without knowing where it came from.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from servedebug.core.advice import for_command_line, for_python
from servedebug.transport.credentials import scrub

_TAG = "<" + os.urandom(6).hex()
_MARK = re.compile(_TAG + r"([0-9;]+)>")
_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "good": "1;32", "strong": "1", "faint": "2"}
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WORKFLOW_COMMAND = re.compile(r"^([^\S\n]*):(?=:)|(#)(?=#\[)", re.M)
_wording: ContextVar[Callable[[str], str]] = ContextVar("wording", default=for_command_line)


@contextmanager
def in_pythons_terms() -> Iterator[None]:
    """What is rendered inside this block names keywords where it would name flags."""
    token = _wording.set(for_python)
    try:
        yield
    finally:
        _wording.reset(token)


def worded(text: object) -> str:
    """The text with the options that it names worded for the present reader."""
    return _wording.get()(str(text))


def paint(style: str, text: str) -> str:
    return f"{_TAG}{_STYLES[style]}>{worded(text)}{_TAG}0>"


def as_escapes(text: str) -> str:
    """Inert text with its colours as a terminal's codes, which a layout library knows to take no room."""
    return _MARK.sub("\x1b[\\1m", text)


def as_marks(text: str) -> str:
    """The way back from `as_escapes`."""
    return re.sub("\x1b\\[([0-9;]+)m", _TAG + r"\1>", text)


def visible_length(text: str) -> int:
    """The columns that a line takes on a terminal, where a Chinese character takes two."""
    plain = _MARK.sub("", worded(text))
    if plain.isascii():
        return len(plain)
    from wcwidth import width

    return width(plain)


def _escape(match: re.Match[str]) -> str:
    number = ord(match.group())
    if match.group() == "\t":
        return " "
    return f"\\x{number:02x}" if number < 256 else f"\\u{number:04x}"


def inert(text: object) -> str:
    """One line, for a table cell or a heading."""
    return _CONTROL.sub(_escape, worded(text)).replace("\n", "\\n")


def without_commands(text: str) -> str:
    return _WORKFLOW_COMMAND.sub(lambda match: f"{match.group()}\\", text)


def plain_text(text: str) -> str:
    return without_commands(_CONTROL.sub(_escape, _MARK.sub("", scrub(worded(text)))))


def coloured_text(text: str) -> str:
    return _MARK.sub("\x1b[\\1m", without_commands(_CONTROL.sub(_escape, scrub(worded(text)))))
