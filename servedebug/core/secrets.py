"""Which names hold a secret, and where a request's body has one."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

HIDDEN = "REDACTED"
LONGEST_SECRET = 8192

# Every command imports this file, so the patterns are compiled only when they are used.
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
# These mean a secret wherever they stand. Names are often written without separators, as in apikey.
_CERTAIN = (
    r"authori[sz]ation|bearer|cookies?|credentials?|jwt|\w*passw(?:or)?ds?|passphrase|pwd|(?:api|app|client)?secret|"
    r"(?:api|access|auth|secret|private|subscription|app|refresh|security|session|csrf|xsrf|hf)(?:key|token)"
)
# These mean a secret in a header or a URL. In a body they are often data: a row's key, or a signature's name.
_LIKELY = r"o?auth[nz]?|authentication|token|key|pass|sig|signature|assertion|session|\w*sess(?:ion)?id|sid"
# A name that starts or ends with one of these only speaks of tokens or keys: max_token, sort_key, token_type_ids.
_PLAIN_START = r"max|min|num|[be]os|pad|unk|sep|cls|mask|stop|sort|cache|partition|routing|idempotency"
_PLAIN_END = r"name|type|ids|count|limit|length|len|size|index|mode|method|timeout|locale|language"
_SHORTEST_RANDOM, _LONGEST_WORD = 8, 19
_PLAIN_PIECE = r"(?:[A-Z]?[a-z]{0,15}|[A-Z]{1,15})[0-9]{0,10}|[0-9]{1,4}[A-Za-z]{1,2}"

_MENTION = rb"key|token|secret|passw|passphrase|pwd|auth|bearer|cookie|credential|jwt"
_NAME = rb"(?P<name>[A-Za-z][\w.-]{0,60})"
# This only looks ahead, so that the fields of JSON inside a string are found too.
_QUOTED = rb"""(?=(?P<quote>\\?["'])(?P<value>(?:(?!(?P=quote))(?:\\.|[^\\\n])){1,8192}))"""
_FIELDS = (
    rb"(?<![\w.-])" + _NAME + rb"""\\?["']?\s{0,9}[:=][\s\[]{0,40}b?""" + _QUOTED,  # JSON, and Python
    rb'"name"\s*:\s*"' + _NAME + rb'"[^{}]{0,200}?"data"\s*:[\s\[]{0,40}' + _QUOTED,  # a tensor
    rb"(?:^|&)" + _NAME + rb"=(?P<value>[^&\s\"']{1,8192})",  # a form
    rb'; name="' + _NAME + rb'"\r?\n(?:[^\r\n]+\r?\n){0,3}\r?\n(?P<value>[^\r\n]{1,8192})',  # a multipart form
)
# A field whose value is a list or an object, or else a number long enough to be a password and no flag or count.
_UNQUOTED_FIELD = b'"' + _NAME + rb'"\s{0,9}:\s{0,40}(?:(?=[\[{])|(?P<digits>[0-9]{4,64})(?![\w.]))'
_STRING_OR_BRACKET = rb'"(?P<value>(?:\\.|[^\\"])*)"(?P<colon>\s*:)?|(?P<open>[\[{])|(?P<close>[\]}])'


class SecretField(NamedTuple):
    """A secret in a body."""

    name: str
    start: int
    value: bytes
    is_number: bool = False


def _has(pattern: str, words: list[str]) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)


def _words(name: str) -> list[str]:
    """Those of a name that could hold a secret, and none for one that only speaks of secrets."""
    words = [word.lower() for word in re.findall(_WORD, name[:200])]
    if len(words) > 1 and (_has(_PLAIN_END, words[-1:]) or _has(_PLAIN_START, words[:-1])):
        return []
    return words


@lru_cache(1024)
def _is_certain(name: str) -> bool:
    words = _words(name)
    pairs = [first + second for first, second in pairwise(words)]
    return _has(_CERTAIN, words + pairs)


@lru_cache(1024)
def is_credential(name: str) -> bool:
    """Whether a header, a variable, or a parameter of a query string holds a credential. Only whole words count."""
    return name.lower() == "code" or _is_certain(name) or _has(_LIKELY, _words(name))


def looks_random(value: str) -> bool:
    """False for what people write, such as en-US, Europe/Berlin, resnet50, McDonald's or a word in any script."""
    if len(value) < _SHORTEST_RANDOM or not value.isascii() or "\\u" in value:
        return False
    odd_pieces = [piece for piece in re.split(r"[\W_]+", value) if not re.fullmatch(_PLAIN_PIECE, piece)]
    if len(value) > _LONGEST_WORD:
        return bool(odd_pieces)
    return not all(piece.isalpha() for piece in odd_pieces)


def is_secret_parameter(name: str, value: str) -> bool:
    """Whether a parameter of a query string holds a secret. A `code` may be a function's key, or a country."""
    if name.lower() == "code":
        return looks_random(value)
    return is_credential(name)


def is_secret_field(name: str, value: str) -> bool:
    """Whether a field of a body holds a secret. A `token` may be a word of a text, so there the value decides."""
    return may_name_secret(name) and (_is_certain(name) or looks_random(value))


@lru_cache(1024)
def may_name_secret(name: str) -> bool:
    """In a body, names such as cookie_id and cookie_consent are a model's features."""
    words = _words(name)
    if words[:1] == ["cookie"] and len(words) > 1:
        return False
    return _is_certain(name) or words[-1:] in (["token"], ["auth"])


def secret_fields(body: bytes) -> list[SecretField]:
    """The body may be broken, or only a part."""
    lowered = body.lower()
    found: dict[int, SecretField] = {}
    end = 0
    # Searching near each mention keeps this quick for a large body of numbers.
    while mention := re.compile(_MENTION).search(lowered, end):
        start, end = max(0, mention.start() - 100), mention.end()
        names = re.findall(_NAME, body[max(0, mention.start() - 60) : end + 60])
        if not any(may_name_secret(name.decode()) for name in names):
            continue
        end += LONGEST_SECRET
        for field in _fields_between(body, start, end + LONGEST_SECRET):
            if is_secret_field(field.name, field.value.decode(errors="replace")):
                found[field.start] = field
    return list(found.values())


def _fields_between(body: bytes, start: int, end: int) -> Iterator[SecretField]:
    for pattern in _FIELDS:
        for field in re.compile(pattern).finditer(body, start, end):
            yield SecretField(field["name"].decode(), field.start("value"), field["value"])
    read_to = 0
    for field in re.compile(_UNQUOTED_FIELD).finditer(body, start, end):
        name = field["name"].decode()
        if field.start() < read_to or not may_name_secret(name):
            continue
        if field["digits"] and re.search("(?i)(?:passw(?:or)?d|pwd|key|secret)$", name):
            yield SecretField(name, field.start("digits"), field["digits"], is_number=True)
        elif not field["digits"]:
            for string in _strings_within(body, field.end(), end):
                read_to = string.end()
                yield SecretField(name, string.start("value"), string["value"])


def _strings_within(body: bytes, start: int, end: int) -> Iterator[re.Match[bytes]]:
    """The strings, other than keys, in the JSON list or object that opens at `start`."""
    depth = 0
    for token in re.compile(_STRING_OR_BRACKET).finditer(body, start, end):
        depth += bool(token["open"]) - bool(token["close"])
        if depth == 0:
            return
        if token["value"] and not token["colon"]:
            yield token


def mask(length: int) -> str:
    """What stands for a secret where the length must stay, because positions or byte counts depend on it."""
    return HIDDEN.ljust(length, "*")[:length]


def without_secret_fields(body: bytes) -> bytes:
    """The body at the same length."""
    fields = secret_fields(body)
    if not fields:
        return body
    masked = bytearray(body)
    for field in fields:
        size = len(field.value)
        stand_in = "9" * size if field.is_number else mask(size)  # a number must stay one, or the JSON would break
        masked[field.start : field.start + size] = stand_in.encode()
    return bytes(masked)
