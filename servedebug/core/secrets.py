"""Which names hold a secret, and where a request's body has one."""

import re
from functools import lru_cache
from itertools import pairwise

HIDDEN = "REDACTED"
LONGEST_SECRET = 8192

# Every command imports this file, so the patterns are compiled only when they are used.
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
# These mean a secret wherever they stand. Names are often written without separators, as in apikey.
_CERTAIN = (
    r"authori[sz]ation|bearer|cookies?|credentials?|jwt|\w*passw(?:or)?d|passphrase|pwd|(?:api|app|client)?secret|"
    r"(?:api|access|auth|secret|private|subscription|app|refresh|security|session|csrf|xsrf|hf)(?:key|token)"
)
# These mean a secret in a header or a URL. In a body they are often data: a row's key, or a signature's name.
_LIKELY = r"o?auth[nz]?|authentication|token|key|pass|sig|signature|assertion|session|\w*sess(?:ion)?id|sid"
# A name that starts or ends with one of these only speaks of tokens or keys: max_token, sort_key, token_type_ids.
_PLAIN_START = r"max|min|num|[be]os|pad|unk|sep|cls|mask|stop|sort|cache|partition|routing|idempotency"
_PLAIN_END = r"name|type|ids|count|limit|length|len|size|index|mode|method|timeout|locale|language"
_PLAIN_PIECE = r"(?:[A-Z]?[a-z]{0,15}|[A-Z]{1,15})[0-9]{0,10}|[0-9]{1,4}[A-Za-z]{1,2}"

_MENTION = rb"key|token|secret|passw|passphrase|pwd|authori|bearer|cookie|credential|jwt"
_NAME = rb"(?P<name>[A-Za-z][\w.-]{0,60})"
# This only looks ahead, so that the fields of JSON inside a string are found too.
_QUOTED = rb"""(?=(?P<quote>\\?["'])(?P<value>(?:(?!(?P=quote))(?:\\.|[^\\\n])){1,8192}))"""
_FIELDS = (
    rb"(?<![\w.-])" + _NAME + rb"""\\?["']?\s{0,9}[:=][\s\[]{0,40}b?""" + _QUOTED,  # JSON, and Python
    rb'"name"\s*:\s*"' + _NAME + rb'"[^{}]{0,200}?"data"\s*:[\s\[]{0,40}' + _QUOTED,  # a tensor
    rb"(?:^|&)" + _NAME + rb"=(?P<value>[^&\s\"']{1,8192})",  # a form
    rb'; name="' + _NAME + rb'"\r?\n(?:[^\r\n]+\r?\n){0,3}\r?\n(?P<value>[^\r\n]{1,8192})',  # a multipart form
)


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
    """False for what people write, such as en-US, Europe/Berlin or resnet50."""
    return not all(re.fullmatch(_PLAIN_PIECE, piece) for piece in re.split(r"[\W_]+", value))


def is_secret_field(name: str, value: str) -> bool:
    """Whether a field of a body holds a secret. A `token` may be a word of a text, so there the value decides."""
    return _is_certain(name) or (_may_name_secret(name.encode()) and looks_random(value))


@lru_cache(1024)
def _may_name_secret(name: bytes) -> bool:
    text = name.decode(errors="replace")
    return _is_certain(text) or _words(text)[-1:] == ["token"]


def secret_fields(body: bytes) -> list[re.Match[bytes]]:
    """Each has the groups `name` and `value`. The body may be broken, or only a part."""
    lowered = body.lower()
    found: dict[int, re.Match[bytes]] = {}
    end = 0
    # Searching near each mention keeps this quick for a large body of numbers.
    while mention := re.compile(_MENTION).search(lowered, end):
        start, end = max(0, mention.start() - 100), mention.end()
        if not any(map(_may_name_secret, re.findall(_NAME, body[max(0, mention.start() - 60) : end + 60]))):
            continue
        end += LONGEST_SECRET
        for pattern in _FIELDS:
            for field in re.compile(pattern).finditer(body, start, end + LONGEST_SECRET):
                if is_secret_field(field["name"].decode(), field["value"].decode(errors="replace")):
                    found[field.start("value")] = field
    return list(found.values())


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
        masked[field.start("value") : field.end("value")] = mask(len(field["value"])).encode()
    return bytes(masked)
