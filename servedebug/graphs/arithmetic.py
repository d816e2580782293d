"""Operations that compute values, as every format has them.

We compute only what comes out the same on every machine. Of `exp`, a sum of floats and the like, we keep the shape.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from servedebug.core.dtypes import int_range, is_float, is_int
from servedebug.core.facts import Facts
from servedebug.graphs.arranging import places_of
from servedebug.graphs.shapes import axis_in, broadcast
from servedebug.graphs.values import MOST_ITEMS, Dims, Origin, Size, UnknownError, Value, count_of, known, np
from servedebug.graphs.walker import Step

_COMPUTABLE = ("bool", "bytes", "float32", "float64")  # and the integers
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_DIVISIONS = ("floor_divide", "mod", "fmod", "truncate_divide")
_IS_NEGATIVE = "is negative"  # held by the result of `x < 0`


def _truncate_divide(dividend: Any, divisor: Any) -> Any:
    """Integer division as C does it, for numbers and arrays alike."""
    signs_differ = (dividend < 0) != (divisor < 0)
    return dividend // divisor + (signs_differ & (dividend % divisor != 0))


def _add(first: int, second: int) -> int:
    """A size to which 0 is added stays traceable."""
    if first and second:
        return first + second
    return first or second


# NumPy's functions by name, as they work on the Python integers of `items`.
_ON_ITEMS: dict[str, Callable[..., Any]] = {
    "add": _add,
    "subtract": lambda first, second: _add(first, -second),
    "multiply": lambda first, second: count_of((first, second)),
    "floor_divide": operator.floordiv,
    "truncate_divide": _truncate_divide,
    "mod": operator.mod,
    "maximum": max,
    "minimum": min,
    "negative": operator.neg,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.not_,
    "where": lambda condition, chosen, otherwise: chosen if condition else otherwise,
}
_REDUCE_ITEMS: dict[str, Callable[..., Any]] = {
    "prod": count_of,
    "sum": sum,
    "max": max,
    "min": min,
    "all": all,
    "any": any,
}


def _is_exact(dtype: str | None) -> bool:
    return dtype == "bool" or is_int(dtype)


def _is_computable(dtype: str | None) -> bool:
    return dtype in _COMPUTABLE or is_int(dtype)


def elementwise(step: Step, function: str | None, operands: Sequence[Value], dtype: str | None = None) -> Value:
    """Broadcast, and apply the NumPy function of that name, or `truncate_divide`. With None, give the shape alone.

    The result has the last operand's type, unless it is a comparison or `dtype` is given.
    """
    dtype = dtype or ("bool" if function in _COMPARISONS else operands[-1].dtype)
    shape = operands[0].dims
    for operand in operands[1:]:
        shape = broadcast(shape, operand.dims)
    if function in _DIVISIONS and not is_float(dtype) and not _is_never_zero(step, operands[1]):
        step.doubt()
        return Value(dtype, shape)
    if function in _ON_ITEMS and (items := _on_items(_ON_ITEMS[function], operands, shape, dtype)) is not None:
        return Value(dtype, shape, items)
    origin = _origin_after(function, operands, shape)
    if origin and origin.scaling and is_float(dtype) and origin.whole and origin.scaling[0] != 1:
        step.learn(origin, Facts(scaling=origin.scaling))
    held = _IS_NEGATIVE if function == "less" and _constant(operands[1]) == 0 and _is_plain(operands[0]) else None
    if not _has_kernel(function, operands, dtype) or not step.can_compute(shape, *operands):
        return Value(dtype, shape, origin=origin, held=held)
    return Value(dtype, shape, array=_applied(str(function), operands, dtype), origin=origin, held=held)


def _has_kernel(function: str | None, operands: Sequence[Value], dtype: str | None) -> bool:
    if function == "add" and dtype == "bytes":  # joined strings could double in length at every node
        return False
    return function is not None and all(_is_computable(operand.dtype) for operand in operands)


def _applied(function: str, operands: Sequence[Value], dtype: str | None) -> Any:
    apply = _truncate_divide if function == "truncate_divide" else getattr(np, function)
    with np.errstate(all="ignore"):
        return np.asarray(apply(*[operand.numpy() for operand in operands]), object if dtype == "bytes" else dtype)


def _is_never_zero(step: Step, divisor: Value) -> bool:
    if divisor.items is not None:
        return divisor.has_values and 0 not in divisor.items
    return step.can_compute(divisor.shape, divisor) and bool(divisor.numpy().all())


def _on_items(function: Callable[..., Any], operands: Sequence[Value], shape: Dims, dtype: str | None) -> Any:
    """The result's `items`, where all operands are a few integers; else None."""
    count = count_of(shape)
    if count is None or count > MOST_ITEMS:
        return None
    columns = []
    for operand in operands:
        if operand.items is None or not _is_exact(operand.dtype):
            return None
        if len(operand.items) not in (1, count):
            return None
        columns.append(operand.items * count if len(operand.items) == 1 else operand.items)
    items = tuple(None if None in row else function(*row) for row in zip(*columns))
    return items if _fit(items, dtype) else None


def _fit(items: Sequence[Any], dtype: str | None) -> bool:
    """Python's integers don't wrap around, so they are right only within the type's range."""
    if not is_int(dtype):
        return True
    low, high = int_range(str(dtype))
    return all(item is None or low <= item <= high for item in items)


def _constant(value: Value) -> float | None:
    """The one number that a constant holds throughout."""
    if not value.items or value.sources or len(set(value.items)) != 1 or value.dtype == "bytes":
        return None
    return value.items[0]  # type: ignore[no-any-return]


def _is_plain(value: Value) -> bool:
    return value.origin is not None and value.origin.scaling is not None


def _same_places(one: Origin, other: Origin) -> bool:
    return (one.input, one.feature) == (other.input, other.feature) and one.places is other.places


def _origin_of_the_failing(conditions: Sequence[Value]) -> Origin | None:
    """An assertion joins its conditions with `and`, and is about the first that is false."""
    return next((each.origin for each in conditions if each.array is not None and not each.array), None)


def _origin_after(function: str | None, operands: Sequence[Value], shape: Dims) -> Origin | None:
    """Values keep their origin as long as they meet only constants, or values made from the same places."""
    traced = [operand for operand in operands if operand.origin]
    if not traced or any(operand.shape != shape for operand in traced):
        return None
    if function == "logical_and" and shape == ():
        return _origin_of_the_failing(traced)
    origin: Origin = known(traced[-1].origin)
    if not all(_same_places(known(operand.origin), origin) for operand in traced):
        return None
    if function == "where" and operands[0].held == _IS_NEGATIVE and traced[-1] is operands[2]:
        return origin  # Keras counts negative ids from the end, and leaves the others as they are
    return _origin_after_arithmetic(function, operands, traced, origin)


def _origin_after_arithmetic(
    function: str | None, operands: Sequence[Value], traced: list[Value], origin: Origin
) -> Origin | None:
    positions = [operand.origin for operand in traced if known(operand.origin).skips_padding]
    if function == "multiply" and len(traced) == 2 and len(positions) == 1:  # times the mask that was counted
        return positions[0]
    if len(traced) > 1 or len(operands) != 2 or origin.scaling is None:
        return origin._replace(scaling=None)
    return origin._replace(scaling=_scaling_after(function, operands, origin.scaling))


def _scaling_after(function: str | None, pair: Sequence[Value], before: tuple[float, float]) -> Any:
    scale, offset = before
    comes_first = pair[0].origin is not None
    number = _constant(pair[1] if comes_first else pair[0])
    if number is None:
        return None
    if function == "add":
        return scale, offset + number
    if function == "multiply":
        return scale * number, offset * number
    if function == "subtract" and comes_first:
        return scale, offset - number
    if function == "divide" and comes_first and number:
        return scale / number, offset / number
    return None


def _origin_after_cast(value: Value, dtype: str | None) -> Origin | None:
    """A cast that can change the values leaves no scaling that would lead back to the request's own."""
    origin = value.origin
    if origin is None:
        return None
    narrows = dtype in ("bool", "int8", "uint8", "int16", "uint16")
    truncates_a_product = is_int(dtype) and is_float(value.dtype) and origin.scaling != (1, 0)
    if narrows or truncates_a_product:
        return origin._replace(scaling=None)
    return origin


def cast(step: Step, value: Value, dtype: str | None) -> Value:
    """Between numbers and booleans."""
    if dtype == value.dtype:
        return value
    origin = _origin_after_cast(value, dtype)
    unknown = Value(dtype, value.shape, origin=origin)
    if "bytes" in (dtype, value.dtype) or not _is_computable(dtype) or not _is_computable(value.dtype):
        return unknown
    if value.items is not None and is_int(dtype) and is_int(value.dtype) and _fit(value.items, dtype):
        return Value(dtype, value.shape, value.items, origin=origin)
    if value.items is not None and is_float(dtype) and all(_is_exact_float(item) for item in value.items):
        return Value(dtype, value.shape, value.items, origin=origin)
    if not step.can_compute(value.shape, value):
        return unknown
    array = value.numpy()
    if is_float(value.dtype) and is_int(dtype):
        low, high = int_range(str(dtype))
        fits = (array >= low) & (array < high)
        if dtype not in ("int32", "int64") and not fits.all():
            return unknown
        array = np.where(fits, array, low)  # C leaves it open; x86 gives the least integer, also for NaN
    with np.errstate(all="ignore"):
        return Value(dtype, value.shape, array=array.astype(dtype), origin=origin)


def _is_exact_float(item: Any) -> bool:
    return isinstance(item, int) and abs(item) <= 1 << 24


def reduce(step: Step, function: str | None, value: Value, axes: Sequence[int], keep: bool) -> Value:
    """Apply sum, prod, max, min, all or any over some axes. With None, give the shape alone."""
    reduced = tuple({axis_in(axis, value.rank) for axis in axes})
    kept = [1 if axis in reduced else size for axis, size in enumerate(value.dims) if keep or axis not in reduced]
    shape = tuple(kept)
    picks_one = function in ("max", "min")
    if function is None or not (_is_exact(value.dtype) or picks_one) or (picks_one and not value.count):
        return Value(value.dtype, shape)
    if value.items is not None and value.has_values and len(reduced) == value.rank and _is_exact(value.dtype):
        items = (_REDUCE_ITEMS[function](value.items),)
        return Value(value.dtype, shape, items if _fit(items, value.dtype) else None)
    if not _is_computable(value.dtype) or not step.can_compute(value.shape, value):
        return Value(value.dtype, shape)
    array = value.numpy()
    if array.dtype.kind == "f" and np.isnan(array).any():  # the runtimes differ on NaN
        return Value(value.dtype, shape)
    result = np.asarray(getattr(np, function)(array, axis=reduced, keepdims=keep), array.dtype)
    return Value(value.dtype, shape, array=result, origin=_origin_of_decider(function, value, result))


def _origin_of_decider(function: str, value: Value, result: Any) -> Origin | None:
    """A reduction to one value that a single element decides comes from that element. Assertions are built so."""
    if value.origin is None or value.origin.along or result.size != 1 or not value.count:
        return None
    if function not in ("max", "min", "all", "any"):
        return None
    deciding = int(np.argmax(value.numpy().reshape(-1) == result.reshape(())))
    place = places_of(value).reshape(-1)[deciding].reshape(result.shape)
    return value.origin._replace(places=np.asarray(place), scaling=None, whole=False)


def count_up(step: Step, start: Value, limit: Value, delta: Value) -> Value:
    """Range. One that counts along an input's axis remembers it: these are a transformer's positions."""
    if not is_int(start.dtype) or not (start.has_values and limit.has_values and delta.has_values):
        return Value(start.dtype, (None,))
    first, end, stride = start.scalar(), limit.scalar(), delta.scalar()
    if stride == 0 or (end - first) * stride < 0:  # TensorFlow refuses these, and ONNX gives nothing
        raise UnknownError
    numbers = range(first, end, stride)
    length, origin = len(numbers), None
    if isinstance(end, Size) and (first, stride) == (0, 1):
        length, origin = end, Origin(end.input, along=end)
    if length <= MOST_ITEMS and origin is None:
        return Value(start.dtype, (length,), tuple(numbers))
    if not step.can_compute((length,)):
        return Value(start.dtype, (length,), origin=origin)
    return Value(start.dtype, (length,), array=np.arange(first, end, stride).astype(start.dtype), origin=origin)


def running_sum(step: Step, value: Value, axis: int) -> Value:
    """Over a mask of an input's tokens, this is how RoBERTa and its kin count positions."""
    axis = axis_in(axis, value.rank)
    origin, length = value.origin, value.dims[axis]
    if origin and origin.scaling is None and origin.whole and axis > 0 and isinstance(length, Size):
        origin = origin._replace(along=length, scaling=(1, 1), skips_padding=True)
    elif origin:
        origin = origin._replace(scaling=None)
    if not is_int(value.dtype) or not step.can_compute(value.shape, value):
        return Value(value.dtype, value.shape, origin=origin)
    return Value(value.dtype, value.shape, array=np.cumsum(value.numpy(), axis, value.dtype), origin=origin)
