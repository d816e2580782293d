"""The words of protobuf text, and the values that they spell, by the rules of protobuf's C++ parser."""

import re
from typing import Any, NamedTuple

from servedebug.core.errors import UsageError
from servedebug.formats.proto.text_blocks import INTEGER_RANGES, Schema

# Shell and envsubst, Jinja and Helm, and Jinja's statements.
PLACEHOLDER = r"\$\{[^{}\n]*\}|\{\{[^{}\n]*\}\}|\{%[^\n%]*%\}"
_TOKEN = re.compile(
    r"(?:[ \t\n\r\v\f]+|#[^\n]*)*"
    r"(?:(?P<word>[A-Za-z_][A-Za-z0-9_]*)"
    rf"|(?P<placeholder>{PLACEHOLDER}|\$[A-Za-z_]\w*|\{{\w+\}}|<\w[\w-]*>|@\w+@)"
    r"|(?P<mark>[{}\[\]<>:,;=-])"
    r"""|(?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
    r"|(?P<number>\.?[0-9](?:[eE][+-]|[A-Za-z0-9_.])*)"
    r"|(?P<comment>//[^\n]*|/\*(?s:.*?)(?:\*/|\Z))"
    r"|(?P<curly>[\u201c\u201d\u2018\u2019][^\n\"\u201c\u201d\u2018\u2019]{0,200}[\"\u201c\u201d\u2018\u2019])"
    r"|(?P<fence>```[\w-]*)"
    r"|(?P<blank>[\ufeff\u00a0\u200b\u3000]+)"
    r"|(?P<end>\Z)"
    r"|(?P<other>.))"
)
_MOST_TOKENS = 200_000
_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9A-Fa-f]{1,2})|u([0-9A-Fa-f]{4})|U(00[01][0-9A-Fa-f]{5})|(.))")
_ESCAPED = dict(zip("abfnrtv\\?'\"", "\a\b\f\n\r\t\v\\?'\""))
_INTEGER = re.compile(r"-?(?:(?P<hex>0[xX][0-9A-Fa-f]{1,20})|(?P<octal>0[0-7]{0,30})|[1-9][0-9]{0,30})")
_FLOAT = re.compile(r"-?(?:(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?f?|inf|infinity|nan)", re.I)
_BOOLEANS = dict.fromkeys(("true", "True", "t", "1"), True) | dict.fromkeys(("false", "False", "f", "0"), False)


class Token(NamedTuple):
    kind: str  # the name of a group of _TOKEN, or the mark itself
    text: str
    at: int


def tokens(text: str) -> list[Token]:
    """The last one is always of the kind `end`. Nothing is read after one of the kind `other`, which is no token."""
    found = []
    for match in _TOKEN.finditer(text):
        group = match.lastgroup or "end"
        word = match[group]
        found.append(Token(word if group == "mark" else group, word, match.start(group)))
        if group in ("end", "other"):
            break
        if len(found) > _MOST_TOKENS:
            raise UsageError(
                f"the text has over {_MOST_TOKENS:,} words, which no config has. Check the file.", "over-limit"
            )
    return [*found, Token("end", "", len(text))]


def string_value(literal: str) -> str:
    """Raises ValueError, with the escape as its text, for one that protobuf lacks."""
    body = literal[1:-1]
    if "\\" not in body:
        return body
    # Octal and hex escapes are bytes, and several may spell one character.
    data = bytearray()
    done = 0
    for match in _ESCAPE.finditer(body):
        data += body[done : match.start()].encode(errors="replace") + _escaped_bytes(match)
        done = match.end()
    return (data + body[done:].encode(errors="replace")).decode(errors="replace")


def _escaped_bytes(match: re.Match[str]) -> bytes:
    octal, hexadecimal, short, long, letter = match.groups()
    if octal:
        return bytes([int(octal, 8) & 0xFF])
    if hexadecimal:
        return bytes([int(hexadecimal, 16)])
    if short or long:
        return chr(min(int(short or long, 16), 0x10FFFF)).encode(errors="replace")
    if letter not in _ESCAPED:
        raise ValueError(match[0])
    return _ESCAPED[letter].encode()


def _integer(text: str, kind: str) -> int | None:
    match = _INTEGER.fullmatch(text)
    if not match:
        return None
    number = int(text, 8) if match["octal"] else int(text, 0)
    least, most = INTEGER_RANGES[kind]
    return number if least <= number <= most else None


def bare_value(text: str, kind: str, schema: Schema) -> Any:
    """What a word or number means for a field of that kind; None if it doesn't fit."""
    if kind in INTEGER_RANGES:
        return _integer(text, kind)
    if kind == "bool":
        return _BOOLEANS.get(text)
    if kind == "float":
        return float(re.sub(r"(?<=[0-9.])[fF]$", "", text)) if _FLOAT.fullmatch(text) else None
    if kind == "string":
        return None
    members = schema.enums[kind]
    if text in members:
        return text
    number = _integer(text, "int32")
    if number is None:
        return None
    return members[number] if 0 <= number < len(members) else str(number)  # proto3 takes any number
