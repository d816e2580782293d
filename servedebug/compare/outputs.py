"""Two answers, set side by side an output at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from servedebug.compare import differences
from servedebug.compare.causes import Cause, cause_of
from servedebug.compare.differences import Gap, Limits, Pair, Tolerance, TopClasses
from servedebug.compare.result import OutputComparison
from servedebug.core.errors import UsageError
from servedebug.core.output import Output
from servedebug.core.shapes import Shape
from servedebug.core.text import listing, plural, quote, shape_text

_SLIGHT = 0.01  # of the largest value


class Criteria(NamedTuple):
    """What must agree, and how closely."""

    limits: Limits
    names: tuple[str, ...] = ()  # none means every output


def chosen_pairs(ours: Sequence[Output], theirs: Sequence[Output], names: tuple[str, ...]) -> list[Pair]:
    """The pairs to judge. A is the reference, so an output that only B has is no difference."""
    known = list(dict.fromkeys(output.name for output in (*ours, *theirs)))
    for name in names:
        if name not in known:
            raise UsageError(f"neither answer has an output {quote(name)}. They have {listing(known)}.")
    if not names:
        return [pair for pair in differences.paired(ours, theirs) if pair.a]
    # A side without any of the names is kept whole, to be paired by shape.
    ours, theirs = ([each for each in side if each.name in names] or side for side in (ours, theirs))
    return [pair for pair in differences.paired(ours, theirs) if any(each and each.name in names for each in pair)]


def compared(pairs: list[Pair], theirs: Sequence[Output], limits: Limits) -> list[OutputComparison]:
    found = []
    for a, b in pairs:
        if a is None or b is None:
            found.append(_unpaired(a, b, theirs))
            continue
        figures = measured(a, b, limits)
        if not figures.ok:
            figures = with_cause(figures, _swap(a, b, pairs, limits) or cause_of(a, b))
        found.append(figures)
    return found


def with_cause(figures: OutputComparison, cause: Cause | None) -> OutputComparison:
    if cause is None:
        return figures
    return replace(figures, cause=cause.kind, message=cause.message, help=cause.help)


def _unpaired(a: Output | None, b: Output | None, theirs: Sequence[Output]) -> OutputComparison:
    only = a or b
    assert only is not None
    message = f"{'B' if a else 'A'} has no output of this name, nor just one of its shape, {shape_text(only.shape)}"
    help = f"Name the outputs to compare with --output. B has {listing(output.name for output in theirs)}."
    return OutputComparison(name=only.name, ok=False, message=message, help=help)


def _swap(a: Output, b: Output, pairs: list[Pair], limits: Limits) -> Cause | None:
    def same(one: Output, other: Output) -> bool:
        return differences.agree(one.data, other.data, limits.between(one, other))

    for other_a, other_b in pairs:
        # The other pair must differ too: two outputs may simply be equal.
        if other_a and other_b and same(a, other_b) and not same(other_a, other_b):
            if same(other_a, b):
                message = f"{quote(a.name)} and {quote(other_a.name)} are swapped: each has the other's values in B"
            else:
                message = f"the outputs are swapped around: B has these values as {quote(other_b.name)}"
            help = "Look at the order of the output names in the export, and in the server's configuration."
            return Cause("outputs-swapped", message, help)
    return None


def measured(a: Output, b: Output, limits: Limits) -> OutputComparison:
    """The figures, with no cause yet."""
    if not differences.comparable(a.data, b.data):
        message = f"it is {a.dtype} {shape_text(a.shape)} in A, and {b.dtype} {shape_text(b.shape)} in B"
        advice = "Check that both answers are to the same request, and that `servedebug diff` finds no change."
        return OutputComparison(name=a.name, paired_with=b.name, ok=False, message=message, help=advice)
    tolerance = limits.between(a, b)
    gap = differences.measure(a.data, b.data, tolerance)
    top = differences.top_classes(a, b)
    message = f"{plural(a.data.size, 'value')}, {_within(tolerance)}"
    help = None
    if gap.mismatched:
        message, help = "no known cause fits the numbers", _next_step(a, gap)
    elif a.non_finite:
        help = f"Both sides have NaN or infinity in {plural(a.non_finite, 'place')}. Look at the request's scaling."
    return OutputComparison(
        name=a.name,
        paired_with=b.name,
        ok=not gap.mismatched,
        max_abs=gap.max_abs,
        max_rel=gap.max_rel,
        mismatched=gap.mismatched,
        total=a.data.size,
        worst_index=gap.worst_index,
        worst_rel_index=gap.worst_rel_index,
        top_agrees=None if top is None else top.first_change is None,
        rtol=tolerance.rtol,
        atol=tolerance.atol,
        message=message,
        help=help,
        details=tuple(_details(a, b, gap, top, tolerance)),
    )


def _within(tolerance: Tolerance) -> str:
    if tolerance == differences.EXACT:
        return "compared exactly"
    return f"at rtol {tolerance.rtol:g} and atol {tolerance.atol:g}"


def _next_step(a: Output, gap: Gap) -> str:
    if a.data.dtype.kind == "f" and gap.max_abs and gap.max_abs < _SLIGHT * float(np.abs(a.data).max()):
        return (
            "The difference is under 1% of the largest value, as another runtime or device can give. "
            "If that is harmless, raise --rtol or --atol."
        )
    return (
        "If the two sides prepare their inputs separately, pass the model as B, with --payload and --find-cause. "
        "Otherwise suspect the weights, or their quantisation."
    )


def _details(a: Output, b: Output, gap: Gap, top: TopClasses | None, tolerance: Tolerance) -> list[str]:
    lines = []
    if gap.mismatched:
        share = f"{gap.mismatched / a.data.size * 100:.3g}%"
        lines.append(f"different: {gap.mismatched:,} of {plural(a.data.size, 'value')} ({share}), {_within(tolerance)}")
    if gap.worst_index is not None:
        place = f"at {list(gap.worst_index)} ({_values_at(a, b, gap.worst_index)})"
        if gap.not_finite or gap.max_abs is None:
            lines.append(f"first: {place}")
        else:
            lines.append(f"largest absolute difference: {gap.max_abs:.4g} {place}")
    if gap.worst_rel_index is not None:
        lines.append(f"largest relative difference: {gap.max_rel:.4g} at {list(gap.worst_rel_index)}")
    if top and top.first_change:
        change = "{} becomes {}".format(*top.first_change)
        lines.append(f"top class: differs in {top.rows - top.agreeing:,} of {plural(top.rows, 'row')} ({change})")
    elif top:
        lines.append(f"top class: the same in {plural(top.rows, 'row')}")
    if a.shape != b.shape:
        lines.append(f"shape: {shape_text(a.shape)} and {shape_text(b.shape)}, which differ only in axes of size 1")
    return lines


def _values_at(a: Output, b: Output, index: Shape) -> str:
    values = (a.data[index], b.data.reshape(a.shape)[index])
    if differences.is_text(a.data):
        return " against ".join(quote(value, 30) for value in values)
    return " against ".join(map(str, values))
