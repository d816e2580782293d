"""One model against itself: the same request twice, and a batch against its rows one at a time."""

from dataclasses import replace
from itertools import islice

import numpy as np

from servedebug.check.case import Case
from servedebug.check.encode import call_of
from servedebug.compare.differences import largest
from servedebug.compare.figures import measured
from servedebug.compare.outputs import Criteria, with_cause
from servedebug.compare.pairing import chosen_pairs
from servedebug.compare.preprocessing import Inputs
from servedebug.compare.result import OutputCause, OutputComparison
from servedebug.compare.samples import another_sample
from servedebug.compare.sides import ServedSide, inputs_of
from servedebug.core.advice import option
from servedebug.core.errors import RequestError
from servedebug.core.output import Output
from servedebug.core.text import quote
from servedebug.core.values import Array
from servedebug.send import batches

_MOST_ROWS = 8  # sent one at a time
_ROUNDING = 1e-3
_RANDOM = OutputCause(
    "random",
    "the same request got two different answers",
    "Look for dropout or sampling left on (model.eval() before the export), state kept between requests, "
    "or replicas with different weights.",
)
_MIXES_ROWS = OutputCause(
    "mixes-rows",
    "a row's answer in a batch isn't its answer alone",
    "Look for batch normalisation in training mode, dynamic quantisation, a mean, softmax or reshape along the first "
    "axis, or a mask that isn't applied. If that axis isn't a batch, ignore this.",
)


def against_itself(side: ServedSide, case: Case, criteria: Criteria) -> tuple[list[OutputComparison], list[str]]:
    """Each output's first failed check, or else its last. Then notes on what wasn't checked."""
    first, second = side.ask(case), side.ask(case)
    if not first:  # Without a signature, no earlier check has reported an empty answer.
        raise RequestError(f"the answer of {side.label(case)} has no outputs, so there is nothing to compare.")
    found = {}
    for once, again in chosen_pairs(first, second, criteria.names):
        if once and again:
            found[once.name] = _checked(once, again, criteria, "the same twice", _RANDOM)
        elif once:
            found[once.name] = with_cause(OutputComparison(name=once.name, ok=False, message=""), _RANDOM)
    steady = [output for output in first if output.name in found and found[output.name].ok]
    notes: list[str] = []
    if steady:
        for whole, rows in _by_rows(side, case, steady, notes):
            found[whole.name] = _checked(rows, whole, criteria, "the same twice, and in a batch as alone", _MIXES_ROWS)
    return list(found.values()), notes


def _checked(a: Output, b: Output, criteria: Criteria, agreement: str, cause: OutputCause) -> OutputComparison:
    figures = measured(a, b, criteria.limits)
    if figures.ok:
        return replace(figures, message=f"{agreement} ({figures.message})")
    # A GPU adds in no fixed order, and picks its kernels by the size of the batch.
    if a.data.dtype.kind == "f" and figures.max_abs and figures.max_abs < _ROUNDING * largest(a.data):
        allow = f"raise {option('--rtol')} or {option('--atol')}"
        help = f"That is little enough to be rounding. If it is harmless, {allow}. If not: {cause.help}"
        return replace(figures, message=f"{cause.message}, by under 0.1% of the largest value", help=help)
    return with_cause(figures, cause)


def _by_rows(side: ServedSide, case: Case, outputs: list[Output], notes: list[str]) -> list[tuple[Output, Output]]:
    """Each output's rows as a batch gave them, and as they came one at a time."""
    inputs = inputs_of(case)
    try:
        if _row_count(case, inputs) == 1 and (other := another_sample(inputs)):
            notes.append("the payload has one row, so a made-up row was put beside it to make a batch")
            inputs = {name: np.concatenate([inputs[name], other[name]]) for name in inputs}
            case = side.with_inputs(case, inputs)
            names = {output.name for output in outputs}
            outputs = [output for output in side.ask(case) if output.name in names]
        split = _split(case, inputs)
        if split is None:
            notes.append("rows weren't compared with their batch, as the request isn't a batch of several rows")
            return []
        if inputs and all(map(_are_alike, inputs.values())):
            notes.append("the rows are all the same, which can hide that they affect each other; pass ones that differ")
        if split.rows > _MOST_ROWS:
            notes.append(f"the first {_MOST_ROWS} of the {split.rows:,} rows were sent one at a time")
        chunks = islice(split.chunks(case.target), _MOST_ROWS)
        alone = [side.ask(side.with_wire(case, chunk.wire)) for chunk in chunks]
    except RequestError:
        notes.append("rows weren't compared with their batch, as the model failed on another number of rows")
        return []
    return _row_pairs(outputs, alone, split.rows, inputs, notes)


def _split(case: Case, inputs: Inputs) -> batches.Split | None:
    count = _row_count(case, inputs)
    if count > 1 and case.request:
        return batches.Split(call_of(case.request), count, 1)
    return batches.plan(case, 1, force=False)[0]  # rows that aren't tensors: tf.Examples, or any JSON


def _row_pairs(
    outputs: list[Output], alone: list[list[Output]], count: int, inputs: Inputs, notes: list[str]
) -> list[tuple[Output, Output]]:
    pairs = []
    for whole in outputs:
        parts = [output.data for answer in alone for output in answer if output.name == whole.name]
        has_rows = whole.shape[:1] == (count,) and len(parts) == len(alone)
        if not has_rows or any(part.shape not in ((1, *whole.shape[1:]), whole.shape[1:]) for part in parts):
            notes.append(f"{quote(whole.name)} has no row of one shape for each row sent, so it was only asked twice")
            continue
        if whole.data.dtype.kind == "f" and _are_alike(whole.data) and not all(map(_are_alike, inputs.values())):
            notes.append(f"{quote(whole.name)} is the same for every row, so the model may be ignoring its input")
        rows = np.stack([part.reshape(whole.shape[1:]) for part in parts])
        pairs.append((replace(whole, data=whole.data[: len(parts)]), replace(whole, data=rows)))
    return pairs


def _are_alike(rows: Array) -> bool:
    return rows.ndim == 0 or bool((rows == rows[:1]).all())


def _row_count(case: Case, inputs: Inputs) -> int:
    """0 unless every input has the same number of rows, and the model takes more than one."""
    model = case.target.model
    signature = case.request.signature if case.request else None
    if model is None or signature is None or model.max_batch_size == 1 or signature.ragged_columns():
        return 0
    # A model that its server doesn't batch may have a batch axis of its own, but a lone axis is likelier a sequence.
    least_rank = 2 if model.max_batch_size == 0 else 1
    for name, array in inputs.items():
        spec = signature.input(name)
        if spec is None or spec.layout or (spec.shape or ())[:1] != (-1,) or array.ndim < least_rank:
            return 0
    counts = {len(array) for array in inputs.values()}
    return counts.pop() if len(counts) == 1 else 0
