"""The plain words that a regular expression can't match without.

Compiling every pattern takes longer than all else that `explain` does, and running each on every line of a log would
take hours. So a pattern is only tried on a text that has one of its keywords.
"""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"(?P<letters>(?:[\w ,:;/=#@!%`-]|\\[^\w\"'])+)(?![*?{])|"
    r"(?P<group>\((?:\?P<\w+>|\?i?:|(?!\?)))|"
    r"(?P<look>\(\?(?:<?[=!]|P=))|"
    r"(?P<optional_end>\)(?:[*?]|\{0))|(?P<end>\))|(?P<branch>\|)|"
    r"\[(?:\\.|[^\]\\])+\]|\{[\d,]+\}|(?<=\{0)[\d,]*\}|\\.|."
)
_ANY_TEXT = ("",)


def keywords_of(regex: str) -> tuple[str, ...]:
    """In lower case. Every match holds one of them. They have no quotes, as a log may escape those."""
    return _of_group(_TOKEN.finditer(regex))


def _of_group(tokens: Iterator[re.Match[str]]) -> tuple[str, ...]:
    """Read up to the end of the group, and take the most telling part of each of its branches."""
    of_earlier_branches: tuple[str, ...] = ()
    best: tuple[str, ...] = _ANY_TEXT
    for token in tokens:
        kind = token.lastgroup
        if kind == "letters":
            best = max(best, (token[0].replace("\\", "").lower(),), key=_shortest)
        elif kind == "group":
            best = max(best, _of_group(tokens), key=_shortest)
        elif kind == "look":
            _of_group(tokens)
        elif kind == "branch":
            of_earlier_branches, best = of_earlier_branches + best, _ANY_TEXT
        elif kind == "optional_end":
            return _ANY_TEXT
        elif kind == "end":
            break
    return of_earlier_branches + best


def _shortest(words: tuple[str, ...]) -> int:
    return min(map(len, words))
