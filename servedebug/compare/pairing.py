"""Which outputs of two answers belong together."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from servedebug.compare.differences import is_text
from servedebug.core.errors import UsageError
from servedebug.core.output import Output
from servedebug.core.shapes import squeezed
from servedebug.core.text import listing, quote


class OutputPair(NamedTuple):
    """An output of A, and its counterpart in B. Either may have none."""

    a: Output | None
    b: Output | None


def paired(ours: Sequence[Output], theirs: Sequence[Output]) -> list[OutputPair]:
    """By name; the rest by shape, where only one on each side has it."""
    if len(ours) == len(theirs) == 1:
        return [OutputPair(ours[0], theirs[0])]
    keys: list[Callable[[Output], Hashable]] = [
        lambda output: output.name,
        lambda output: (squeezed(output.shape), is_text(output.data)),
        lambda output: (squeezed(output.shape), output.data.dtype.kind),
    ]
    partners: dict[int, int] = {}
    for key in keys:
        left = _alone_by(key, {place: each for place, each in enumerate(ours) if place not in partners})
        right = _alone_by(key, {place: each for place, each in enumerate(theirs) if place not in partners.values()})
        partners |= {place: right[value] for value, place in left.items() if value in right}
    pairs = [OutputPair(output, None) for output in ours]
    for mine, other in partners.items():
        pairs[mine] = OutputPair(ours[mine], theirs[other])
    return pairs + [OutputPair(None, output) for place, output in enumerate(theirs) if place not in partners.values()]


def _alone_by(key: Callable[[Output], Hashable], outputs: dict[int, Output]) -> dict[Hashable, int]:
    """The place of each output whose key no other shares."""
    places: dict[Hashable, list[int]] = {}
    for place, output in outputs.items():
        places.setdefault(key(output), []).append(place)
    return {value: found[0] for value, found in places.items() if len(found) == 1}


def chosen_pairs(ours: Sequence[Output], theirs: Sequence[Output], names: tuple[str, ...]) -> list[OutputPair]:
    """The pairs to judge. A is the reference, so an output that only B has is no difference."""
    known = list(dict.fromkeys(output.name for output in (*ours, *theirs)))
    for name in names:
        if name not in known:
            raise UsageError(f"neither answer has an output {quote(name)}. They have {listing(known)}.")
    if not names:
        return [pair for pair in paired(ours, theirs) if pair.a]
    # A side without any of the names is kept whole, to be paired by shape.
    ours, theirs = ([each for each in side if each.name in names] or side for side in (ours, theirs))
    return [pair for pair in paired(ours, theirs) if any(each and each.name in names for each in pair)]
