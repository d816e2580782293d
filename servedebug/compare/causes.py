"""Why two outputs differ, where their numbers show it.

A cause is named only if it accounts for every value, and there are enough values for that to be no accident. Most
guesses are wrong, so each is made and tried on a sample, and only one that fits there is tried on the rest.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from servedebug.compare.arrangements import other_layout, rearranged
from servedebug.compare.differences import Tolerance, comparable, largest, rounding_between
from servedebug.compare.pictures import other_preparation
from servedebug.compare.result import OutputCause
from servedebug.core.advice import option
from servedebug.core.binary import narrowed
from servedebug.core.output import Output
from servedebug.core.shapes import Shape
from servedebug.core.tensor_kinds import blocks, is_whole
from servedebug.core.text import plural
from servedebug.core.values import Array

_MOST_LEFT_OVER = 0.05  # of the difference, once a cause is taken out of it
_SAMPLE = 50_000  # values
_LONGEST_WHOLE_ROW = 1_000_000  # values. A softmax needs its row whole, and no vocabulary is longer.
_Test = Callable[[Array, Array], bool]


class _Guess(NamedTuple):
    cause: OutputCause
    source_name: str
    holds: _Test  # for a block of the source and of the result


class _Sides(NamedTuple):
    """A sample of both outputs as float64 of one shape, and their names in a sentence."""

    source: Array
    result: Array
    source_name: str
    result_name: str
    slack: float  # the relative error that a fit may have

    def reversed(self) -> "_Sides":
        return _Sides(self.result, self.source, self.result_name, self.source_name, self.slack)

    def guess(self, cause: OutputCause, predict: Callable[[Array], Array], size: float | None = None) -> _Guess:
        """That `predict` makes the result. Errors are relative to `size`: by default, to the values themselves."""
        floor = np.abs(self.result).mean() / 10
        most = _MOST_LEFT_OVER * np.abs(self.source - self.result).max()

        def holds(source: Array, result: Array) -> bool:
            error = np.abs(predict(source) - result)
            allowed = self.slack * (np.abs(result) + floor if size is None else size)
            return bool(error.max() <= most and (error <= allowed).all())

        return _Guess(cause, self.source_name, holds)


class _Whole:
    """Both outputs in one shape, which are read a sample or a block at a time along their longest outer axis."""

    def __init__(self, a: Array, b: Array, worst: Shape | None, slack: float) -> None:
        self.a, self.b = np.atleast_1d(a), np.atleast_1d(b.reshape(a.shape))
        shape = self.a.shape
        self.axis = int(np.argmax(shape[:-1] or shape))
        if self.a.size // shape[self.axis] > _LONGEST_WHOLE_ROW:
            self.axis = int(np.argmax(shape))
        self.each = self.a.size // shape[self.axis]
        self.is_one_row = self.axis == len(shape) - 1 and self.a.size <= _LONGEST_WHOLE_ROW

        count = shape[self.axis]
        chosen = np.arange(0, count, 1 if self.is_one_row else max(self.a.size // _SAMPLE, 1))
        if worst:
            chosen = np.union1d(chosen, [worst[self.axis]])
        self.is_sampled = len(chosen) < count
        self.sample = _Sides(*self._part(chosen), "A", "B", slack)

    def _part(self, places: Array | slice) -> tuple[Array, Array]:
        index = (slice(None),) * self.axis + (places,)
        return self.a[index].astype(np.float64), self.b[index].astype(np.float64)

    def first_true(self, guesses: Callable[[_Sides], Iterator[_Guess]], either_way: bool = True) -> OutputCause | None:
        other_way = guesses(self.sample.reversed()) if either_way else ()
        return next((guess.cause for guess in chain(guesses(self.sample), other_way) if self._confirms(guess)), None)

    def _confirms(self, guess: _Guess) -> bool:
        rest = blocks(self.a.shape[self.axis], self.each) if self.is_sampled else ()
        for a, b in chain([self.sample[:2]], map(self._part, rest)):
            if not (guess.holds(a, b) if guess.source_name == "A" else guess.holds(b, a)):
                return False
        return True


def cause_of(a: Output, b: Output, worst: Shape | None = None) -> OutputCause | None:
    """`worst` is the index of a difference, which the sample must hold."""
    if a.data.size != b.data.size or not a.data.size or not all(each.data.dtype.kind in "biuf" for each in (a, b)):
        return None
    typical = rounding_between(a, b)
    with np.errstate(all="ignore"):
        if not comparable(a.data, b.data):
            return other_layout(a.data, b.data, typical) or other_preparation(a.data, b.data, typical)
        slack = max(typical.rtol, 1e-2 if a.data.size >= 8 else 1e-3)  # A few values fit loosely by chance.
        whole = _Whole(a.data, b.data, worst, slack)
        if cause := whole.first_true(_rounded) or _not_finite(whole):
            return cause
        if not np.isfinite(whole.a).all():
            return None
        return _ignored_input(whole) or _changed_values(whole, typical)


def _changed_values(whole: _Whole, typical: Tolerance) -> OutputCause | None:
    prepared = other_preparation(whole.a, whole.b, typical)
    if prepared and prepared.kind == "channels-reversed":
        return prepared
    plain = rearranged(whole.a, whole.b, typical) or whole.first_true(_last_steps)
    plain = plain or whole.first_true(_lines, either_way=False)
    # For pictures, "another order" and "a factor and an offset" have better names.
    if plain is None or plain.kind in ("other-order", "factor-and-offset"):
        plain = prepared or plain
    return plain or whole.first_true(lambda sides: _computed_in_half(sides, whole))


def ignores_input(side: str, evidence: str) -> OutputCause:
    return OutputCause(
        "ignores-input",
        f"{side} ignores its input: {evidence}",
        "Look for weights that weren't loaded, an input that tracing froze into a constant, a cache, "
        "or inputs so far out of range that the model saturates.",
    )


def _half_precision(message: str) -> OutputCause:
    help = (
        f"That is usual for an FP16 or BF16 engine. Allow for it with {option('--rtol')} and {option('--atol')}, "
        f"decide by {option('--min-cosine')} or {option('--same-top')}, or serve it in float32."
    )
    return OutputCause("half-precision", message, help)


def _rounded(sides: _Sides) -> Iterator[_Guess]:
    if is_whole(sides.result) or np.array_equal(sides.source, sides.result, equal_nan=True):
        return
    subject = f"{sides.result_name} is {sides.source_name} rounded to"

    def to_type(dtype: str) -> _Test:
        return lambda source, result: np.array_equal(narrowed(source, dtype), result.reshape(-1), equal_nan=True)

    def to_places(places: int) -> _Test:
        return lambda source, result: np.allclose(np.round(source, places), result, rtol=2e-7, atol=0)

    for dtype in ("float16", "bfloat16"):
        yield _Guess(_half_precision(f"{subject} half precision ({dtype})"), sides.source_name, to_type(dtype))
    for places in range(1, 7) if sides.source.size >= 3 else ():
        help = f"Save it in full, as np.save does, or pass {option('--atol', f'1e-{places}')}."
        cause = OutputCause("rounded", f"{subject} {plural(places, 'decimal place')}", help)
        yield _Guess(cause, sides.source_name, to_places(places))


def _computed_in_half(sides: _Sides, whole: _Whole) -> Iterator[_Guess]:
    """Roundings add up through a model's layers, but its last one still leaves only 16-bit values."""

    def fits(values: Array, dtype: str) -> bool:
        return np.allclose(narrowed(values, dtype), values.reshape(-1), rtol=2e-7, atol=0)

    # Multiples of 1/16, such as shares of 8 votes, fit any float type, so they show no loss of precision.
    if not np.ptp(sides.result) or is_whole(sides.result * 16):
        return
    for dtype, most_drift in (("bfloat16", 0.1), ("float16", 0.02)):
        if not fits(sides.result, dtype) or fits(sides.source, dtype):
            continue
        # The sample holds the largest difference.
        drift = np.abs(sides.source - sides.result).max() / largest(whole.a if sides.source_name == "A" else whole.b)
        if drift <= most_drift:
            cause = _half_precision(
                f"{sides.result_name} looks computed in half precision: it holds only {dtype} values, "
                f"and is off by at most {drift:.2%} of {sides.source_name}'s largest"
            )
            yield _Guess(cause, sides.source_name, lambda _, result, dtype=dtype: fits(result, dtype))  # type: ignore[misc]


def _not_finite(whole: _Whole) -> OutputCause | None:
    finite = {"A": np.isfinite(whole.a), "B": np.isfinite(whole.b)}
    for sound, broken in ("AB", "BA"):
        if count := int(np.count_nonzero(finite[sound] > finite[broken])):
            return OutputCause(
                "not-finite",
                f"{broken} has NaN or infinity in {plural(count, 'place')} where {sound} has a number",
                "Look for an overflow in half precision, a division by zero, or unscaled inputs.",
            )
    return None


def _ignored_input(whole: _Whole) -> OutputCause | None:
    def rows_are_alike(array: Array, rtol: float) -> bool:
        first = array[:1].astype(np.float64)
        parts = blocks(len(array), first.size)
        return all(np.allclose(array[part], first, rtol=rtol, atol=0) for part in parts)

    count = len(whole.a)
    if count < 2:
        return None
    for source, result, varied, constant in ((whole.a, whole.b, "A", "B"), (whole.b, whole.a, "B", "A")):
        # A few rows of class numbers may be equal by chance.
        if count < 8 and source.size == count and is_whole(source):
            continue
        if rows_are_alike(result, 1e-6) and not rows_are_alike(source, whole.sample.slack):
            return ignores_input(constant, f"its {count:,} rows are all the same, and {varied}'s differ")
    return None


def _log_softmax(scores: Array, axis: int) -> Array:
    shifted = scores - scores.max(axis=axis, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True)))


def _last_steps(sides: _Sides) -> Iterator[_Guess]:
    """The functions that models often end with, and exports often lose."""

    def guess(kind: str, words: str, step: Callable[[Array], Array]) -> _Guess:
        help = f"Only {sides.result_name} ends with that step, or it has it twice. Apply it once on each side."
        return sides.guess(OutputCause(kind, f"{sides.result_name} is {words}", help), step)

    def along(axis: int) -> Iterator[_Guess]:
        where = "" if axis == sides.source.ndim - 1 else f" along axis {axis}"
        yield guess("softmax", f"the softmax of {source}{where}", lambda x: np.exp(_log_softmax(x, axis)))
        yield guess("log-softmax", f"the log-softmax of {source}{where}", lambda x: _log_softmax(x, axis))
        words = f"{source} scaled to unit length (L2){where}"
        yield guess("unit-length", words, lambda x: x / np.linalg.norm(x, axis=axis, keepdims=True))

    source = sides.source_name
    yield guess("sigmoid", f"the sigmoid of {source}", lambda x: 1 / (1 + np.exp(-x)))
    for axis in reversed(range(sides.source.ndim)):
        if sides.source.shape[axis] > 1:
            yield from along(axis)


def _lines(sides: _Sides) -> Iterator[_Guess]:
    """That B is A plus a constant, times one, or both."""
    a, b = sides.source, sides.result
    levels = np.unique(a)
    if len(levels) < 2 or not np.ptp(b):
        return
    help = "Look for a scaler, a unit or a temperature that only one side applies to this output."
    shift = float((b - a).mean())
    cause = OutputCause("offset", f"B is A {_plus(shift)}, a constant offset", help)
    yield sides.guess(cause, lambda x: x + shift, float(np.ptp(b)))

    if np.count_nonzero(levels) >= 2:
        ratio = float((a * b).sum() / (a * a).sum())
        inverse = f" (A divided by {1 / ratio:.5g})" if 0 < abs(ratio) < 1 else ""
        cause = OutputCause(
            "factor", f"B is A times {ratio:.5g}{inverse}, a constant factor", _about_255(ratio) or help
        )
        yield sides.guess(cause, lambda x: x * ratio)

    if len(levels) >= 5:
        factor = float(((a - a.mean()) * (b - b.mean())).sum() / ((a - a.mean()) ** 2).sum())
        offset = float(b.mean() - factor * a.mean())
        cause = OutputCause(
            "factor-and-offset", f"B is A times {factor:.5g}, {_plus(offset)}: a constant factor and offset", help
        )
        # Errors are measured against the bulk of the values, since a line fits any one peak over a flat rest.
        bulk = float(np.median(np.abs(b - np.median(b))))
        yield sides.guess(cause, lambda x: x * factor + offset, bulk)


def _about_255(ratio: float) -> str | None:
    for factor, divided, other in ((255, "A", "B"), (1 / 255, "B", "A")):
        if abs(ratio / factor - 1) < 1e-3:
            return f"That is the range of a pixel: {other} lacks a division by 255 that {divided} has."
    return None


def _plus(offset: float) -> str:
    if offset < 0:
        return f"minus {-offset:.5g}"
    return f"plus {offset:.5g}"
