"""Small pieces of wording that messages share."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


class Phrase(str):
    """Our own words where a name would stand, which `quote` leaves bare."""


def quote(text: object, limit: int = 60) -> str:
    """A name or value from outside, on one line and of bounded length."""
    if isinstance(text, Phrase):
        return text
    return json.dumps(shorten(str(text), limit), ensure_ascii=False)


def listing(names: Iterable[object], limit: int = 8) -> str:
    items = list(names)
    shown = ", ".join(quote(name, 40) for name in items[:limit])
    return f"{shown} and {len(items) - limit} more" if len(items) > limit else shown or "none"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shape_text(shape: Sequence[int] | None) -> str:
    return "any shape" if shape is None else shorten(str(list(shape)), 70)


def one_line(text: str, limit: int = 200) -> str:
    return shorten(" ".join(text[: limit * 10].split()), limit)


@lru_cache(1 << 15)  # a wide model's inputs are each compared with many names
def bare(name: str) -> str:
    """A name without letter case and punctuation, for telling near misses."""
    return re.sub(r"[\W_]", "", name.lower())


def closest(name: str, candidates: Iterable[str], cutoff: float = 0.75) -> str | None:
    """The one candidate that `name` is evidently a misspelling of."""
    from difflib import SequenceMatcher

    wanted = bare(name[:200])
    matchers = ((SequenceMatcher(None, wanted, bare(c[:200])), c) for c in candidates)
    scored = sorted(((each.ratio(), c) for each, c in matchers if each.quick_ratio() >= cutoff), reverse=True)
    if not scored or scored[0][0] < cutoff or (len(scored) > 1 and scored[1][0] == scored[0][0]):
        return None
    return scored[0][1]


def suggest(name: str, candidates: Sequence[str], noun: str) -> tuple[str | None, str]:
    """The likely intended name, and a sentence of help."""
    match = closest(name, candidates, 0.6)
    if match:
        return match, f"Did you mean {quote(match)}?"
    return None, f"Use one of its {noun}s: {listing(candidates, 30)}." if candidates else f"It has no {noun}s."
