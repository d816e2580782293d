"""Two answers, set side by side an output at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from servedebug.compare import differences
from servedebug.compare.causes import cause_of
from servedebug.compare.differences import Limits
from servedebug.compare.figures import measured
from servedebug.compare.pairing import Pair
from servedebug.compare.result import Cause, OutputComparison
from servedebug.core.advice import option
from servedebug.core.output import Output
from servedebug.core.text import listing, quote, shape_text


class Criteria(NamedTuple):
    """What must agree, and how closely."""

    limits: Limits
    names: tuple[str, ...] = ()  # none means every output


def compared(
    pairs: list[Pair], theirs: Sequence[Output], limits: Limits, same_request: bool = False
) -> list[OutputComparison]:
    found = []
    for a, b in pairs:
        if a is None or b is None:
            found.append(_unpaired(a, b, theirs))
            continue
        figures = measured(a, b, limits, same_request)
        if not figures.ok:
            figures = with_cause(figures, _swap(a, b, pairs) or cause_of(a, b, figures.worst_index))
        found.append(figures)
    return found


def with_cause(figures: OutputComparison, cause: Cause | None) -> OutputComparison:
    if cause is None:
        return figures
    return replace(figures, cause=cause.kind, message=cause.message, help=cause.help, code=cause.code)


def _unpaired(a: Output | None, b: Output | None, theirs: Sequence[Output]) -> OutputComparison:
    only = a or b
    assert only is not None
    message = f"{'B' if a else 'A'} has no output of this name, nor just one of its shape, {shape_text(only.shape)}"
    help = f"Name the outputs to compare with {option('--output')}. B has {listing(each.name for each in theirs)}."
    return OutputComparison(name=only.name, ok=False, message=message, help=help)


def _swap(a: Output, b: Output, pairs: list[Pair]) -> Cause | None:
    def same(one: Output, other: Output) -> bool:
        if not differences.comparable(one.data, other.data):
            return False
        return differences.agree(one.data, other.data, Limits().between(one, other))

    for other_a, other_b in pairs:
        # The other pair must differ too: two outputs may simply be equal.
        if other_a and other_b and other_b is not b and same(a, other_b) and not same(other_a, other_b):
            if same(other_a, b):
                message = f"{quote(a.name)} and {quote(other_a.name)} are swapped: each has the other's values in B"
            else:
                message = f"the outputs are swapped around: B has these values as {quote(other_b.name)}"
            help = "Look at the order of the output names in the export, and in the server's configuration."
            return Cause("outputs-swapped", message, help)
    return None
