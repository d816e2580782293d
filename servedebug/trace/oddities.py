"""Values that break no config and are still likely wrong, at the step where they first appear."""

from collections.abc import Iterator

import numpy as np

from servedebug.core.findings import Effect, Finding
from servedebug.core.output import Output
from servedebug.core.text import quote, shape_text, shorten
from servedebug.diagnosis.tokens import is_companion, is_token_mask
from servedebug.trace.result import TracedStep

_CODE = "suspect-output"
_FEWEST_ALIKE = 3  # two values are often the same by chance


def oddities(step: TracedStep, batches: bool) -> Iterator[Finding]:
    """What the step's outputs have, and none of its inputs had."""
    telling = [tensor for tensor in step.inputs if not _may_be_constant(tensor)]
    got_nan = any(tensor.non_finite for tensor in step.inputs)
    got_empty = any(not tensor.data.size for tensor in step.inputs)
    got_constant = any(map(_is_constant, telling)) or any(map(_hides_every_token, step.inputs))
    got_other_rows = batches and bool(telling) and all(map(_has_different_rows, telling))

    for tensor in step.outputs:
        gives = f"{quote(step.model)} gives {quote(tensor.name)}"
        if tensor.non_finite:
            if not got_nan:
                yield _non_finite(gives, tensor)
        elif not tensor.data.size:
            if not got_empty:
                message = f"{gives} with no values at all: it is {shape_text(tensor.shape)}"
                help = "Look for a filter or a slice in this step that leaves nothing."
                yield Finding(_CODE, Effect.ALTERED, message, help, cause="empty", tensor=tensor.name)
        elif _hides_every_token(tensor) and not got_constant:
            help = "A mask has 1 for each token that counts. This one hides them all."
            message = f"{gives} with only zeros"
            yield Finding(_CODE, Effect.ALTERED, message, help, cause="constant", tensor=tensor.name)
        elif not _may_be_constant(tensor) and not got_constant:
            yield from _constant(gives, tensor, got_other_rows)


def _may_be_constant(tensor: Output) -> bool:
    """A mask or a list of token types is rightly the same all through."""
    return is_companion(tensor.name) or (tensor.data.dtype.kind != "f" and "type" in tensor.name.lower())


def _hides_every_token(tensor: Output) -> bool:
    return is_token_mask(tensor.name) and tensor.data.size > 0 and not tensor.data.any()


def _non_finite(gives: str, tensor: Output) -> Finding:
    what = "NaN" if np.isnan(tensor.data).any() else "infinity"
    message = f"{gives} with {what} in {tensor.non_finite:,} of {tensor.data.size:,} values, and its inputs had none"
    help = "Look in this step for a division by zero, an overflow, or the log or root of a negative number."
    return Finding(_CODE, Effect.ALTERED, message, help, cause="non-finite", tensor=tensor.name)


def _constant(gives: str, tensor: Output, got_other_rows: bool) -> Iterator[Finding]:
    if _is_constant(tensor):
        first = tensor.data.flat[0]
        value = "0" if first == 0 else str(first)  # a product with 0 is often -0.0
        message = f"{gives} with the one value {shorten(value, 30)} all through"
    elif got_other_rows and _has_equal_rows(tensor) and tensor.data.size >= _FEWEST_ALIKE:
        message = f"{gives} with every row the same, though the rows of its inputs differ"
    else:
        return
    # Whole numbers and texts are often classes, which may well be the same for a few rows.
    effect = Effect.ALTERED if tensor.data.dtype.kind == "f" else Effect.NOTE
    help = "If that is unexpected, see whether this step reads its inputs, and at their scale."
    yield Finding(_CODE, effect, message, help, cause="constant", tensor=tensor.name)


def _is_constant(tensor: Output) -> bool:
    data = tensor.data
    return data.size >= _FEWEST_ALIKE and bool(data.flat[0] == data.flat[-1]) and bool((data == data.flat[0]).all())


def _has_different_rows(tensor: Output) -> bool:
    return tensor.data.ndim > 0 and len(tensor.data) > 1 and not _has_equal_rows(tensor)


def _has_equal_rows(tensor: Output) -> bool:
    data = tensor.data
    return data.ndim > 0 and len(data) > 1 and np.array_equal(data[0], data[-1]) and bool((data == data[:1]).all())
