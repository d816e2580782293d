"""One output on both sides: its figures, whether it agrees, and what the figures alone suggest."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from servedebug.compare import differences, rows
from servedebug.compare.differences import Gap, Limits, Tolerance
from servedebug.compare.result import OutputComparison
from servedebug.compare.rows import Likeness, PairedRows, Ranks
from servedebug.compare.small_values import Hidden, hidden_differences
from servedebug.core.advice import command, option, switch
from servedebug.core.output import Output
from servedebug.core.shapes import Shape
from servedebug.core.text import plural, quote, shape_text

_SLIGHT = 0.01  # of the largest value
_LITTLE_NOISE, _MUCH_NOISE, _UNRELATED = 0.25, 0.5, 1.0  # as `Likeness.noise` measures it
_SHORTEST_VECTOR = 8  # The cosine of fewer values says little.
_USUAL_COSINES = (0.99, 0.98, 0.95, 0.9)
_MOST_ROWS_LISTED, _MOST_SHOWN = 100, 3
_TOLERANCES = f"{option('--rtol')} or {option('--atol')}"


class _Figures(NamedTuple):
    gap: Gap
    tolerance: Tolerance
    table: PairedRows | None
    likeness: Likeness | None
    top: Ranks | None
    overlap: dict[int, float] | None
    hidden: Hidden | None


class _Verdict(NamedTuple):
    ok: bool
    message: str
    help: str | None = None


def measured(a: Output, b: Output, limits: Limits, same_request: bool = False) -> OutputComparison:
    """The figures and the verdict, with no cause yet. `same_request` says that two models were given one payload."""
    arrays = a.data, b.data
    if not differences.comparable(*arrays):
        message = f"it is {a.dtype} {shape_text(a.shape)} in A, and {b.dtype} {shape_text(b.shape)} in B"
        help = f"Check that both answers are to the same request, and that {command('diff')} finds no change."
        return OutputComparison(name=a.name, paired_with=b.name, ok=False, message=message, help=help, arrays=arrays)

    figures = _figures(a, b, limits)
    gap, likeness, top = figures.gap, figures.likeness, figures.top
    by_rows = _by_rows(figures, limits)
    verdict = by_rows or _by_values(a, b, figures, limits, same_request)
    if verdict.ok and a.non_finite:
        help = f"Both sides have NaN or infinity in {plural(a.non_finite, 'place')}. Look at the request's scaling."
        verdict = verdict._replace(help=help)
    row_figures: dict[str, Any] = {}
    if likeness:
        row_figures.update(min_cosine=likeness.lowest, mean_cosine=likeness.mean)
    if top:
        changed = tuple(top.rows[:_MOST_ROWS_LISTED].tolist())
        row_figures.update(top_agrees=not changed, top_changed=len(top.rows), top_changed_rows=changed)
    return OutputComparison(
        name=a.name,
        paired_with=b.name,
        ok=verdict.ok,
        message=verdict.message,
        help=verdict.help,
        max_abs=gap.max_abs,
        max_rel=gap.max_rel,
        mismatched=gap.mismatched,
        total=a.data.size,
        worst_index=gap.worst_index,
        worst_rel_index=gap.worst_rel_index,
        rtol=figures.tolerance.rtol,
        atol=figures.tolerance.atol,
        overlap=figures.overlap,
        details=(*_value_lines(a, b, figures, counted=by_rows is None), *_row_lines(figures, limits)),
        arrays=arrays,
        **row_figures,
    )


def _figures(a: Output, b: Output, limits: Limits) -> _Figures:
    tolerance = limits.between(a, b)
    gap = differences.measure(a.data, b.data, tolerance)
    hidden = None
    if gap.max_abs and not (gap.mismatched or limits.has_tolerance):
        hidden = hidden_differences(a, b, tolerance)
    if hidden:
        gap = gap._replace(mismatched=hidden.mismatched)
    overlap = rows.overlap(a, b)
    table = rows.rows_of(a, b)
    if table is None or gap.not_finite:
        return _Figures(gap, tolerance, None, None, None, overlap, hidden)
    if overlap is not None:
        table = table._replace(are_scores=False)
    if gap.max_abs == 0:  # Most saved answers are equal, and then so is every row.
        unchanged = rows.NO_CHANGE if table.are_scores else None
        return _Figures(gap, tolerance, table, Likeness(np.ones(len(table.a)), 0.0), unchanged, overlap, hidden)
    top = rows.changed_ranks(table) if table.are_scores else None
    return _Figures(gap, tolerance, table, rows.likeness(table), top, overlap, hidden)


def _by_rows(figures: _Figures, limits: Limits) -> _Verdict | None:
    """The verdict of --min-cosine and --same-top, where one was given and the output has rows for it."""
    if figures.table is None or figures.likeness is None:
        return None
    verdicts = []
    if limits.min_cosine is not None:
        verdicts.append(_by_cosine(figures.table, figures.likeness, limits.min_cosine))
    # Given both options, a model's embeddings are judged by the first, and aren't ranked as if they were scores.
    if limits.same_top is not None and (figures.table.are_scores or not verdicts):
        verdicts.append(_by_rank(figures.table, limits.same_top))
    if not verdicts:
        return None
    failed = [verdict for verdict in verdicts if not verdict.ok]
    message = ", and ".join(verdict.message for verdict in failed or verdicts)
    return _Verdict(not failed, message, failed[0].help if failed else None)


def _by_cosine(table: PairedRows, likeness: Likeness, least: float) -> _Verdict:
    below = int(np.count_nonzero(likeness.cosines < least))
    if not below:
        return _Verdict(True, f"each row's cosine is at least {least:g}")
    share = f"{below:,} of {plural(len(likeness.cosines), 'row')}"
    help = f"Start with what was sent for {table.name(likeness.cosines.argmin())}, which is the farthest off."
    return _Verdict(False, f"the cosine is under {least:g} in {share}", help)


def _by_rank(table: PairedRows, best: int) -> _Verdict:
    changed = rows.changed_ranks(table, best)
    what = "the same top class" if best == 1 else f"the same {best} best classes, in order"
    if not changed.rows.size:
        return _Verdict(True, f"each row has {what}")
    share = f"{len(changed.rows):,} of {plural(len(table.a), 'row')}"
    ranks = f"{changed.a[0].tolist()} in A and {changed.b[0].tolist()} in B"
    help = f"Start with {table.name(changed.rows[0])}, which ranks {ranks}."
    return _Verdict(False, f"the sides don't have {what} in {share}", help)


def _by_values(a: Output, b: Output, figures: _Figures, limits: Limits, same_request: bool) -> _Verdict:
    if figures.hidden:
        place = figures.hidden.worst_index
        message = f"the large values agree, but small ones don't, as at {list(place)} ({_values_at(a, b, place)})"
        allow = option("--atol", f"{figures.tolerance.atol:g}")
        return _Verdict(False, message, f"If values so small don't matter, pass {allow}.")
    if figures.gap.mismatched:
        return _suggestion(a, figures, same_request)
    needs_same_class = figures.gap.max_abs and not limits.has_tolerance
    if needs_same_class and figures.table and figures.top and rows.flips(figures.table, figures.top):
        help = f"Two classes all but tie there, so rounding picks the winner. If that is harmless, pass {_TOLERANCES}."
        return _Verdict(False, "the values are close, but the top class isn't the same", help)
    if needs_same_class and rows.crosses_a_half(a, b):
        help = f"A threshold of 0.5 gives the other class there. If that is harmless, pass {_TOLERANCES}."
        return _Verdict(False, "the values are close, but one is on the other side of 0.5", help)
    return _Verdict(True, f"{plural(a.data.size, 'value')}, {_within(figures.tolerance)}")


def _suggestion(a: Output, figures: _Figures, same_request: bool) -> _Verdict:
    """What the size and the spread of a difference point to."""
    gap, likeness = figures.gap, figures.likeness
    if figures.overlap is not None and gap.mismatched < a.data.size / 20:
        help = "Classes change at their borders with another precision, or another way of resizing the mask."
        return _Verdict(False, "the masks are nearly the same", f"{help} {option('--picture', 'FILE')} shows where.")
    if figures.tolerance == differences.EXACT or figures.tolerance.exact_columns:
        return _Verdict(False, "no known cause fits the numbers", _where_to_look(same_request))
    if a.data.dtype.kind == "f" and gap.max_abs and gap.max_abs < _SLIGHT * differences.largest(a.data):
        help = f"Another runtime, device or precision gives that. If it is harmless, {_how_to_allow(figures)}."
        return _Verdict(False, "B is close to A, and off by under 1% of the largest value", help)
    if likeness is None or figures.table is None:
        return _Verdict(False, "no known cause fits the numbers", _where_to_look(same_request))
    count, width = figures.table.a.shape
    moved = np.flatnonzero(likeness.cosines < 1 - 1e-6)
    if 0 < len(moved) <= count / 2 and gap.mismatched <= len(moved) * width:
        help = "A change to the model would move every row. Look at what was sent for "
        help += f"{figures.table.name(moved[0])}: its padding, truncation or missing values."
        return _Verdict(False, f"the difference lies in only {len(moved):,} of {count:,} rows", help)
    is_spread = width >= _SHORTEST_VECTOR and gap.mismatched > a.data.size / 5
    if is_spread and likeness.noise < _LITTLE_NOISE:
        help = f"If B is quantised, that is expected: {_how_to_allow(figures)}. "
        help += "If it isn't, look for another way of resizing or padding the input."
        return _Verdict(False, "B is A with a little noise, as quantisation or a lower precision leaves", help)
    if is_spread and likeness.noise < _MUCH_NOISE:
        help = "A coarse quantisation or further training leaves that, and so does another way of preparing the input. "
        help += f"If it is expected, {_how_to_allow(figures)}."
        return _Verdict(False, "B resembles A, with a good deal of noise", help)
    if width >= _SHORTEST_VECTOR and _UNRELATED < likeness.noise < np.inf and likeness.mean < 0.5:
        return _Verdict(
            False, "B has little in common with A, as if it answered another input", _where_to_look(same_request)
        )
    return _Verdict(False, "no known cause fits the numbers", _where_to_look(same_request))


def _how_to_allow(figures: _Figures) -> str:
    if figures.table is None or (figures.table.a.shape[1] < _SHORTEST_VECTOR and not figures.table.are_scores):
        return f"raise {_TOLERANCES}"
    assert figures.likeness is not None
    lowest = figures.likeness.lowest
    cosine = option("--min-cosine", next((str(limit) for limit in _USUAL_COSINES if limit <= lowest), "X"))
    if figures.top and not figures.top.rows.size:
        return f"decide by {option('--same-top', '1')} or {cosine}"
    return f"decide by {cosine}"


def _where_to_look(same_request: bool) -> str:
    if same_request:
        return (
            "Both sides got the same request, so the models differ. Suspect the weights or the version, "
            f"or preprocessing that only one has built in, which compare's {switch('--find-cause')} looks for."
        )
    return (
        "Check that both answers are to the same samples. If each side prepares its own inputs, pass the model as B, "
        f"with {option('--payload')} and {switch('--find-cause')}."
    )


def _within(tolerance: Tolerance) -> str:
    if tolerance == differences.EXACT:
        return "compared exactly"
    words = f"at rtol {tolerance.rtol:g} and atol {tolerance.atol:g}"
    if tolerance.exact_columns:
        return f"{words}, whole numbers exactly"
    return words


def _value_lines(a: Output, b: Output, figures: _Figures, counted: bool) -> Iterator[str]:
    """`counted` is whether the tolerances decide, so that the count of values beyond them matters."""
    gap = figures.gap
    if gap.mismatched and counted:
        share = f"{gap.mismatched / a.data.size * 100:.3g}%"
        within = "too small for atol to judge" if figures.hidden else _within(figures.tolerance)
        yield f"different: {gap.mismatched:,} of {plural(a.data.size, 'value')} ({share}), {within}"
    if gap.worst_index is not None:
        place = f"at {list(gap.worst_index)} ({_values_at(a, b, gap.worst_index)})"
        if gap.not_finite or gap.max_abs is None:
            yield f"first: {place}"
        else:
            yield f"largest absolute difference: {gap.max_abs:.4g} {place}"
    if gap.worst_rel_index is not None and counted and figures.overlap is None:
        yield f"largest relative difference: {gap.max_rel:.4g} at {list(gap.worst_rel_index)}"
    if a.shape != b.shape:
        yield f"shape: {shape_text(a.shape)} and {shape_text(b.shape)}, which differ only in axes of size 1"


def _values_at(a: Output, b: Output, index: Shape) -> str:
    values = (a.data[index], b.data.reshape(a.shape)[index])
    if differences.is_text(a.data):
        return " against ".join(quote(value, 30) for value in values)
    return " against ".join(map(str, values))


def _row_lines(figures: _Figures, limits: Limits) -> Iterator[str]:
    table, likeness = figures.table, figures.likeness
    if table and likeness and figures.gap.max_abs:
        is_telling = table.a.shape[1] >= _SHORTEST_VECTOR or not table.are_scores
        if limits.min_cosine is not None or (is_telling and figures.overlap is None):
            yield _cosine_line(table, likeness)
    if table and figures.top:
        yield _top_line(table, figures.top)
    if figures.overlap and figures.gap.max_abs:
        yield _overlap_line(figures.overlap)
    if table is None and not figures.gap.not_finite and (limits.min_cosine, limits.same_top) != (None, None):
        yield "it has no rows of scores or vectors, so its values were compared one by one"


def _cosine_line(table: PairedRows, likeness: Likeness) -> str:
    def cut(cosine: float) -> str:
        """Rounding up would show a cosine under the limit as the limit itself."""
        return f"{np.floor(cosine * 1e6 + 1e-5) / 1e6:g}"

    if len(likeness.cosines) == 1:
        return f"cosine: {cut(likeness.lowest)}"
    where = table.name(likeness.cosines.argmin())
    return f"cosine of a row: lowest {cut(likeness.lowest)} ({where}), mean {cut(likeness.mean)}"


def _top_line(table: PairedRows, top: Ranks) -> str:
    count = len(table.a)
    if not top.rows.size:
        return f"top class: the same in {plural(count, 'row')}"
    if count == 1:
        return f"top class: {top.a[0, 0]} becomes {top.b[0, 0]}"
    changes = [f"{table.name(row)}: {a[0]} becomes {b[0]}" for row, a, b in zip(top.rows[:_MOST_SHOWN], top.a, top.b)]
    if len(top.rows) > _MOST_SHOWN:
        changes.append("...")
    return f"top class: differs in {len(top.rows):,} of {count:,} rows ({', '.join(changes)})"


def _overlap_line(overlap: dict[int, float]) -> str:
    worst_first = sorted(overlap, key=overlap.__getitem__)
    shown = [f"class {each} {np.floor(overlap[each] * 1000) / 1000:g}" for each in worst_first[:12]]
    if len(worst_first) > len(shown):
        shown.append(f"and {len(worst_first) - len(shown)} better ones")
    return f"overlap (IoU): {', '.join(shown)}"
