"""Whether an input's values fill the shape that it declares."""

from math import prod
from typing import NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.model import TensorSpec
from servedebug.core.repairs import Change, Path, Put, Repair, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import Shape, fits, solve, squeezed
from servedebug.core.text import plural, shape_text
from servedebug.diagnosis.axes import may_be_colour
from servedebug.diagnosis.sequences import is_sequence
from servedebug.diagnosis.shapes import report_ragged

_MOST_PADDING = 10_000  # times the values sent; beyond it, the shape is what is wrong
_MOST_SHOWN = 10**30


class Declared(NamedTuple):
    """An input with a well-formed shape, before its name is diagnosed."""

    tensor: Tensor
    spec: TensorSpec | None
    name: str | None
    label: str
    shape: Shape
    shape_path: Path

    def fits(self, shape: Shape) -> bool:
        return self.spec is None or fits(shape, self.spec.shape)

    @property
    def is_flat(self) -> bool:
        return self.tensor.values is not None and len(self.tensor.values.shape) == 1


def shape_of_data(tensor: Tensor, spec: TensorSpec | None, count: int | None) -> Shape | None:
    """The shape that the nesting shows, or else the one that the signature leaves for this many values."""
    values = tensor.values
    if values and values.ragged:
        return values.ragged.bounds
    if values and len(values.shape) > 1:
        return values.shape
    if count is None:
        return None
    if spec is None or not spec.shape:
        return (count,)
    return solve(spec.shape, count) or solve((1, *spec.shape[1:]), count) or (count,)


def check(request: Request, declared: Declared, count: int, effect: Effect, remark: str) -> None:
    tensor, shape = declared.tensor, declared.shape
    values = tensor.values
    if count == prod(shape):
        if values and not values.ragged and len(squeezed(values.shape)) > 1 and not _regroups(values.shape, shape):
            _report_nesting(request, declared, values.shape)
    elif values is None or not values.ragged:
        _report_count(request, declared, count, effect, remark)
    elif 0 not in shape:
        tensor.spec = declared.spec
        report_ragged(request, tensor, effect)


def _regroups(nested: Shape, declared: Shape) -> bool:
    """Whether one shape only merges neighbouring axes of the other, which moves no value."""
    mine, theirs = ({prod(shape[:axis]) for axis in range(len(shape) + 1)} for shape in (nested, declared))
    return mine <= theirs or theirs <= mine


def _axis_order(nested: Shape, declared: Shape) -> Shape | None:
    if sorted(nested) != sorted(declared):
        return None
    free = list(range(len(nested)))
    return tuple(free.pop(next(place for place, axis in enumerate(free) if nested[axis] == size)) for size in declared)


def _report_nesting(request: Request, declared: Declared, nested: Shape) -> None:
    order, mend = _axis_order(nested, declared.shape), None
    if order:
        edits = (Put(declared.shape_path, list(nested)), Change(declared.tensor.name, "transpose", (order,)))
        mend = repair(f"transposed {declared.label} to its declared shape", *edits, safe=False)
    request.warn(
        "nesting-mismatch",
        f"the data of {declared.label} is nested as {shape_text(nested)}, "
        f"and its declared shape is {shape_text(declared.shape)}",
        f"{request.rules.server} flattens the lists and trusts the shape, "
        "which scrambles the values. Transpose the data.",
        cause="transposed" if order else None,
        tensor=declared.name,
        path=declared.tensor.data,
        expected=shape_text(declared.shape),
        actual=shape_text(nested),
        repair=mend,
    )


def _shape_for(declared: Declared, count: int) -> Shape | None:
    """The shape that fits the signature and holds the values sent, where the declared one doesn't."""
    if not count:
        return None
    candidates = [shape_of_data(declared.tensor, declared.spec, count)]
    if declared.is_flat and len(declared.shape) > 1:
        candidates.insert(0, solve((-1, *declared.shape[1:]), count))
    return next((shape for shape in candidates if shape is not None and declared.fits(shape)), None)


def _resizing(declared: Declared, count: int) -> Repair | None:
    """Only one sequence can be padded or cut: among several rows, any may be the odd one."""
    shape, length = declared.shape, prod(declared.shape)
    if declared.spec is None or not declared.is_flat or not declared.fits(shape):
        return None
    if shape[-1:] != (length,) or length > count * _MOST_PADDING:
        return None
    if not is_sequence(declared.spec, declared.tensor.values, count, length):
        return None
    summary = f"{'padded' if count < length else 'truncated'} {declared.label} to {plural(length, 'value')}"
    as_sent = Put(declared.shape_path, [*shape[:-1], count])
    return repair(summary, as_sent, Change(declared.tensor.name, "resize", (shape,)), safe=False)


def _report_count(request: Request, declared: Declared, count: int, effect: Effect, remark: str) -> None:
    tensor, shape, needed = declared.tensor, declared.shape, min(prod(declared.shape), _MOST_SHOWN)
    meant, mend = _shape_for(declared, count), None
    if meant is None:
        tensor.shape = None if declared.fits(shape) else shape
        help, mend = "Take the shape from the array itself, as list(array.shape).", _resizing(declared, count)
    elif declared.is_flat and may_be_colour(meant) and shape[:1] == (1,):
        tensor.shape = None
        help = f"If it is a colour image, convert it to grey; if {meant[0]} images, write {shape_text(meant)}."
    else:
        tensor.shape = meant
        help = f'Write "shape": {shape_text(meant)}, or send {plural(needed, "value")}.'
        # More values than declared can't be a loss; fewer may be.
        safe = needed > 0 and (count > needed or not declared.fits(shape))
        summary = f"set the shape of {declared.label} to {shape_text(meant)}, from its data"
        mend = repair(summary, Put(declared.shape_path, list(meant)), safe=safe)
    request.add(
        "wrong-count",
        effect,
        f"{declared.label} has {plural(count, 'value')}, and its shape {shape_text(shape)} needs {needed:,}",
        help + remark,
        cause="too-few" if count < needed else "too-many",
        tensor=declared.name,
        path=tensor.data,
        expected=plural(needed, "value"),
        actual=plural(count, "value"),
        repair=mend,
    )
