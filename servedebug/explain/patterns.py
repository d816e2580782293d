"""An error text that a server prints, and what it means."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from servedebug.core.cause import Cause
from servedebug.core.text import shorten

Found = dict[str, str]
SHAPE = r"[\[({][-\d, ]{0,200}[\])}]"
_LONGEST_QUOTE = 400


class Pattern(NamedTuple):
    """The causes' texts may use the regex's named groups, as `{name}`.

    Python refuses one name twice in a regex, so `name_2` in another branch fills `{name}` too. The groups `tensor`
    and `model` also fill the cause's fields of those names. `{quoted}` is the tensor in quotes, if the text names one.
    """

    regex: str
    causes: Sequence[Cause] | Callable[[Found], Sequence[Cause]]
    last_resort: bool = False


class Failure(NamedTuple):
    """A model that a log says didn't load, with each reason that it gives, in order."""

    model: str | None
    reasons: list[str]


class Origin(NamedTuple):
    """The model that raised a request's error."""

    model: str | None
    within: str | None = None  # a phrase for it, if it isn't the model that the client called


def pattern(regex: str, *causes: Cause) -> Pattern:
    return Pattern(regex, causes)


def wrapper(regex: str, *causes: Cause) -> Pattern:
    """A text around another error, which counts only if the inner one isn't known."""
    return Pattern(regex, causes, last_resort=True)


class Rows(NamedTuple):
    """Writes the rows of a table whose first cause has the same code."""

    code: str

    def __call__(self, regex: str, message: str, help: str, *others: Cause, cause: str | None = None) -> Pattern:
        return Pattern(regex, (Cause(self.code, cause, message, help), *others))


def sizes(shape: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"-?\d{1,18}", shape)))


def first_match(patterns: Iterable[Pattern], text: str) -> list[Cause]:
    """The causes of the first pattern that is in the text, with its names and numbers filled in."""
    for candidate in patterns:
        match = _compiled(candidate.regex).search(text)
        if match is None:
            continue
        found = _groups(match)
        causes = candidate.causes(found) if callable(candidate.causes) else candidate.causes
        return [_filled(cause, found) for cause in causes]
    return []


@cache
def _compiled(regex: str) -> re.Pattern[str]:
    """There are more patterns than the cache of `re` holds."""
    return re.compile(regex)


def _groups(match: re.Match[str]) -> Found:
    found: Found = defaultdict(str)
    for name, value in match.groupdict().items():
        if value is not None:
            found[re.sub(r"_\d$", "", name)] = shorten(value.strip(), _LONGEST_QUOTE)
    if found["tensor"]:
        found["quoted"] = f'"{found["tensor"]}"'
    return found


def _filled(cause: Cause, found: Found) -> Cause:
    return cause._replace(
        message=" ".join(cause.message.format_map(found).split()),
        help=cause.help.format_map(found),
        tensor=(cause.tensor or "{tensor}").format_map(found) or None,
        model=found["model"] or None,
    )
