"""Two answers, set side by side an output at a time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import NamedTuple

from servedebug.compare import differences
from servedebug.compare.causes import cause_of
from servedebug.compare.differences import Limits
from servedebug.compare.figures import measured
from servedebug.compare.pairing import OutputPair, chosen_pairs
from servedebug.compare.result import Comparison, OutputCause, OutputComparison
from servedebug.compare.saved_side import SavedSide
from servedebug.core.advice import marked, option
from servedebug.core.errors import RequestError, UsageError
from servedebug.core.findings import Finding, has_errors
from servedebug.core.output import Output
from servedebug.core.text import listing, quote, shape_text

_CLEARED = (
    "That clears the model and the server, for this request. If your program still gets wrong answers, look at what "
    "it sends: `servedebug watch --save-all --save DIR COMMAND` keeps each request, which compare takes as a side."
)
_SAME_INPUTS = "That clears the client. If the answer is still wrong, compare the answers to this request."


class Criteria(NamedTuple):
    """What must agree, and how closely."""

    limits: Limits
    names: tuple[str, ...] = ()  # none means every output


def criteria_of(
    rtol: float | None, atol: float | None, min_cosine: float | None, same_top: int | None, output: str | Sequence[str]
) -> Criteria:
    for flag, value in (("--rtol", rtol), ("--atol", atol)):
        if value is not None and not (isinstance(value, Real) and 0 <= value < math.inf):
            raise UsageError(f"{option(flag)} must be a number from 0 up, such as 1e-3.")
    if min_cosine is not None and not (isinstance(min_cosine, Real) and -1 <= min_cosine <= 1):
        raise UsageError(f"{option('--min-cosine')} must be a number from -1 to 1, such as 0.99.")
    if same_top is not None and not (isinstance(same_top, Integral) and same_top >= 1):
        raise UsageError(f"{option('--same-top')} must be a whole number from 1 up, such as 5.")
    names = (output,) if isinstance(output, str) else tuple(output)
    return Criteria(Limits(rtol, atol, min_cosine, same_top and int(same_top)), names)


def of_answers(
    a: SavedSide, b: SavedSide, payload: str | None, criteria: Criteria, same_request: bool = False
) -> Comparison:
    """`same_request` says that both are models' answers to this very payload."""
    mismatches = said_of("A", a.mismatches) + said_of("B", b.mismatches)
    if has_errors(mismatches):
        return Comparison(a.label, b.label, payload, [], findings=mismatches)
    for side in (a, b):
        if not side.outputs:
            raise RequestError(f"the answer of {side.label} has no outputs, so there is nothing to compare.")
    pairs = chosen_pairs(a.outputs, b.outputs, criteria.names)
    outputs = compared(pairs, b.outputs, criteria.limits, same_request)
    comparison = Comparison(a.label, b.label, payload, outputs, findings=mismatches)
    comparison.of_inputs = a.is_request or b.is_request
    if comparison.ok and not comparison.findings and not any(output.help for output in comparison.outputs):
        comparison.help = _SAME_INPUTS if comparison.of_inputs else _CLEARED
    used = {pair.b.name for pair in pairs if pair.b}
    extra = [output.name for output in b.outputs if output.name not in used]
    if extra and not criteria.names:
        comparison.notes.append(f"not compared, as A has nothing to pair them with: B's {listing(extra)}")
    return comparison


def said_of(name: str, mismatches: Iterable[Finding]) -> list[Finding]:
    return [replace(finding, message=f"in {name}, {marked(finding.message)}") for finding in mismatches]


def compared(
    pairs: list[OutputPair], theirs: Sequence[Output], limits: Limits, same_request: bool = False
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


def with_cause(figures: OutputComparison, cause: OutputCause | None) -> OutputComparison:
    if cause is None:
        return figures
    return replace(figures, cause=cause.kind, message=cause.message, help=cause.help, code=cause.code)


def _unpaired(a: Output | None, b: Output | None, theirs: Sequence[Output]) -> OutputComparison:
    only = a or b
    assert only is not None
    message = f"{'B' if a else 'A'} has no output of this name, nor just one of its shape, {shape_text(only.shape)}"
    help = f"Name the outputs to compare with {option('--output')}. B has {listing(each.name for each in theirs)}."
    return OutputComparison(name=only.name, ok=False, message=message, help=help)


def _swap(a: Output, b: Output, pairs: list[OutputPair]) -> OutputCause | None:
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
            return OutputCause("outputs-swapped", message, help)
    return None
