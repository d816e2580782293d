"""An error text that a program prints, and what it means."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from servedebug.core.advice import marked
from servedebug.core.cause import Cause
from servedebug.core.text import shorten
from servedebug.explain.keywords import keywords_of

Found = dict[str, str]
SHAPE = r"[\[({][-\d, ]{0,200}[\])}]"
_LONGEST_QUOTE = 400

# These values of `Cause.cause` are acted on.
UNEXPLAINED = "unexplained"  # we know who raised the error, and not why
RELEASES_DIFFER = "release-mismatch"  # the server's release is named beside it
MODEL_CODE = "model-code"  # a slip in the model's own code, which no request can mend
ECHOES = ("status-only", "log-only")  # the text only says that the reason is elsewhere


class Pattern(NamedTuple):
    """The causes' texts may use the regex's named groups, as `{name}`.

    Python refuses one name twice in a regex, so `name_2` in another branch fills `{name}` too. The groups `tensor`
    and `model` also fill the cause's fields of those names. `{quoted}` is the tensor in quotes, if the text names one.
    A function in place of the causes also finds the server's `release`, where that is known.

    `sample` is such an error in its writer's own words: from a real run or report, or from the writer's source with
    names and numbers filled in. A test requires that it gets this pattern before any other.
    """

    regex: str
    causes: Sequence[Cause] | Callable[[Found], Sequence[Cause]]
    sample: str
    last_resort: bool = False

    @property
    def keywords(self) -> tuple[str, ...]:
        return _keywords(self.regex)

    def search(self, text: str) -> re.Match[str] | None:
        return _compiled(self.regex).search(text)

    def causes_for(self, match: re.Match[str], release: str | None) -> list[Cause]:
        """With the text's names and numbers filled in."""
        found = _groups(match)
        found["release"] = release or ""
        causes = self.causes(found) if callable(self.causes) else self.causes
        return [_filled(cause, found) for cause in causes]


def pattern(regex: str, *causes: Cause, sample: str) -> Pattern:
    return Pattern(regex, causes, sample)


def wrapper(regex: str, *causes: Cause, sample: str) -> Pattern:
    """A text around another error, or one that follows from another. It counts only if that one isn't known."""
    return Pattern(regex, causes, sample, last_resort=True)


def unexplained(regex: str, message: str, *, sample: str) -> Pattern:
    """A wrapper that shows only who raised the error. Its help is written from the rest of the text."""
    return wrapper(regex, Cause("model-failed", UNEXPLAINED, message, ""), sample=sample)


class Rows(NamedTuple):
    """Writes the rows of a table whose first cause has the same code, and by default the same `cause`."""

    code: str
    cause: str | None = None

    def __call__(
        self, regex: str, message: str, help: str, *others: Cause, cause: str | None = None, sample: str
    ) -> Pattern:
        return Pattern(regex, (Cause(self.code, cause or self.cause, message, help), *others), sample)


def sizes(shape: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"-?\d{1,18}", shape)))


# There are more patterns than the cache of `re` holds.
_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)
_keywords = cache(keywords_of)


def _groups(match: re.Match[str]) -> Found:
    found: Found = defaultdict(str)
    for name, value in match.groupdict().items():
        if value is not None:
            found[re.sub(r"_\d$", "", name)] = shorten(value.strip(), _LONGEST_QUOTE)
    if found["tensor"]:
        found["quoted"] = f'"{found["tensor"]}"'
    return found


def _filled(cause: Cause, found: Found) -> Cause:
    return replace(
        cause,
        message=" ".join(marked(cause.message).format_map(found).split()),
        help=marked(cause.help).format_map(found),
        tensor=(cause.tensor or "{tensor}").format_map(found) or None,
        model=found["model"] or None,
    )
