"""Operations that move values about and change none, as every format has them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from servedebug.core.facts import Facts
from servedebug.graphs.shapes import axis_in, broadcast, misfit, reshaped, same_shape, show, slice_length
from servedebug.graphs.values import MOST_ITEMS, Dim, Dims, Failure, Origin, UnknownError, Value, count_of, known, np
from servedebug.graphs.walker import Step

if TYPE_CHECKING:
    from servedebug.core.values import Array


def places_of(value: Value) -> Array:
    """Each value's flat index in the input that it came from."""
    if value.origin and value.origin.places is not None:
        return value.origin.places
    return np.arange(known(value.count)).reshape(value.dims)  # type: ignore[arg-type]


def moved(step: Step, value: Value, shape: Dims, move: Callable[[Array], Any], *, whole: bool = True) -> Value:
    """The result of any NumPy function that only moves values. `whole` says that it drops none."""
    origin = value.origin
    if origin and not whole:
        origin = origin._replace(whole=False)
    if not step.can_compute(shape, value):
        return Value(value.dtype, shape, origin=origin)
    if origin:
        origin = origin._replace(places=np.asarray(move(places_of(value))))
    array = value.numpy()
    return Value(value.dtype, shape, array=np.asarray(move(array), array.dtype), origin=origin)


def with_shape(value: Value, shape: Dims) -> Value:
    """The same values in the same order."""
    array, origin = value.array, value.origin
    if array is not None:
        array = None if None in shape else array.reshape(shape)  # type: ignore[arg-type]
    if array is not None and origin and origin.places is not None:
        origin = origin._replace(places=origin.places.reshape(array.shape))
    return Value(value.dtype, shape, value.items, array, origin)


def reshape(value: Value, target: Sequence[Dim]) -> Value:
    if list(target).count(-1) > 1 or any(size is not None and size < -1 for size in target):
        raise UnknownError
    return with_shape(value, reshaped(value.shape, target))


def expand_dims(value: Value, axes: Sequence[int]) -> Value:
    shape = list(value.dims)
    for axis in sorted(axis_in(axis, value.rank + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return with_shape(value, tuple(shape))


def squeeze(value: Value, axes: Sequence[int]) -> Value:
    """With no axes, drop every size of 1."""
    if not axes:
        return with_shape(value, tuple(size for size in value.dims if known(size) != 1))
    dropped = {axis_in(axis, value.rank) for axis in axes}
    for axis in dropped:
        if value.dims[axis] not in (1, None):
            raise misfit(f"it needs axis {axis} of {show(value.dims)} to be 1", value.dims[axis], 1)
    return with_shape(value, tuple(size for axis, size in enumerate(value.dims) if axis not in dropped))


def shape_vector(value: Value, dtype: str) -> Value:
    return Value(dtype, (value.rank,), value.dims)


def transpose(step: Step, value: Value, order: Sequence[int]) -> Value:
    if len(order) != value.rank:
        raise misfit(f"it takes {len(order)} dimensions, and gets {show(value.dims)}")
    return moved(step, value, tuple(value.dims[axis] for axis in order), lambda array: array.transpose(order))


def subscript(step: Step, value: Value, parts: Sequence[int | slice | None]) -> Value:
    """`value[parts]` as in NumPy, where None adds an axis. Axes that `parts` doesn't reach stay whole."""
    sizes = list(value.dims)
    shape: list[Dim] = []
    for part in parts:
        if part is None:
            shape.append(1)
        elif not sizes:
            raise misfit(f"it indexes more dimensions than {show(value.dims)} has")
        elif isinstance(part, slice):
            shape.append(slice_length(sizes.pop(0), part))
        elif (size := sizes.pop(0)) is not None and not -size <= part < size:
            raise misfit(f"it takes item {part} from an axis of {size}, in {show(value.dims)}", size)
    result = (*shape, *sizes)
    if value.items is not None and value.rank == 1 and len(parts) == 1 and parts[0] is not None:
        taken = value.items[parts[0]]
        return Value(value.dtype, result, taken if isinstance(parts[0], slice) else (taken,))
    whole = value.count is not None and count_of(result) == value.count
    return moved(step, value, result, lambda array: array[(*parts, ...)], whole=whole)


def split(step: Step, value: Value, axis: int, lengths: Sequence[int]) -> list[Value]:
    axis = axis_in(axis, value.rank)
    if value.dims[axis] not in (None, sum(lengths)):
        raise misfit(
            f"it splits axis {axis} of {show(value.dims)} into {show(lengths)}", value.dims[axis], sum(lengths)
        )
    pieces, start = [], 0
    for length in lengths:
        pieces.append(subscript(step, value, [*[slice(None)] * axis, slice(start, start + length)]))
        start += length
    return pieces


def _joined_shape(values: Sequence[Value], axis: int) -> Dims:
    first = values[0]
    around = (*first.dims[:axis], None, *first.dims[axis + 1 :])
    for value in values[1:]:
        others = tuple(None if place == axis else size for place, size in enumerate(value.dims))
        around = same_shape(around, others, f"it joins {show(first.dims)} and {show(value.dims)} along axis {axis}")
    lengths = [value.dims[axis] for value in values]
    length = None if None in lengths else sum(lengths)  # type: ignore[arg-type]
    return (*around[:axis], length, *around[axis + 1 :])


def concat(step: Step, values: Sequence[Value], axis: int) -> Value:
    first = values[0]
    axis = axis_in(axis, first.rank)
    shape = _joined_shape(values, axis)
    length = shape[axis]
    origins = [value.origin for value in values if value.origin]
    is_short_vector = len(shape) == 1 and length is not None and length <= MOST_ITEMS
    if is_short_vector and not origins and any(value.items is not None for value in values):
        return Value(first.dtype, shape, tuple(item for value in values for item in value.listed()))
    if not step.can_compute(shape, *values):
        return Value(first.dtype, shape)
    array = np.concatenate([value.numpy() for value in values], axis)
    if len(origins) != 1:
        return Value(first.dtype, shape, array=array)
    places = [places_of(value) if value.origin else np.full(value.numpy().shape, -1) for value in values]
    return Value(first.dtype, shape, array=array, origin=origins[0]._replace(places=np.concatenate(places, axis)))


def tile(step: Step, value: Value, repeats: Sequence[Dim]) -> Value:
    if len(repeats) != value.rank:
        raise misfit(f"it takes {len(repeats)} dimensions, and gets {show(value.dims)}")
    if any(times is not None and times < 0 for times in repeats):
        raise UnknownError
    shape = tuple(count_of(pair) for pair in zip(value.dims, repeats))
    return moved(step, value, shape, lambda array: np.tile(array, repeats), whole=0 not in repeats)  # type: ignore[arg-type]


def expand(step: Step, value: Value, target: Dims) -> Value:
    """Broadcast a tensor against a shape."""
    shape = broadcast(value.dims, target)
    return moved(step, value, shape, lambda array: np.broadcast_to(array, shape), whole=0 not in shape)  # type: ignore[arg-type]


def fill(step: Step, shape: Dims, filler: Value) -> Value:
    """A tensor of this shape that holds one value throughout."""
    if any(size is not None and size < 0 for size in shape):
        raise misfit(f"it makes a tensor of shape {show(shape)}")
    count = count_of(shape)
    if filler.items is not None and count is not None and count <= MOST_ITEMS:
        return Value(filler.dtype, shape, filler.items * count)
    return expand(step, with_shape(filler, ()), shape)


def gather(step: Step, table: Value, ids: Value, axis: int = 0, *, from_the_end: bool = False) -> Value:
    """Look ids up along one axis. `from_the_end` allows negative ids, as ONNX does."""
    axis = axis_in(axis, table.rank)
    rows = table.dims[axis]
    shape = (*table.dims[:axis], *ids.dims, *table.dims[axis + 1 :])
    if rows is None or count_of(shape) == 0:  # with nothing to copy, the runtimes may skip the test
        step.doubt()
        return Value(table.dtype, shape)
    check_ids(step, ids, -rows if from_the_end else 0, rows - 1, table)
    if table.items is not None and table.rank == 1 and ids.items is not None and ids.has_values:
        return Value(table.dtype, shape, tuple(table.items[index] for index in ids.items))
    whole = rows == 1  # the only row is all there is
    if not step.can_compute(shape, table, ids):
        return Value(table.dtype, shape, origin=table.origin if whole and table.array is None else None)
    taken = moved(step, table, shape, lambda array: np.take(array, ids.numpy(), axis), whole=whole)
    if table.origin is None and ids.origin and table.rank == 1:  # a constant map from one id to another
        return taken._replace(origin=ids.origin._replace(scaling=None))
    return taken


def check_ids(step: Step, ids: Value, first: int, last: int, table: Value) -> None:
    """Fail on an id outside `first` to `last`; where the ids are unknown, note their range as a fact."""
    origin, text = ids.origin, f"it looks up an id outside 0 to {last}"
    shift = _shift_of(origin)
    if origin and shift is not None and not table.sources:
        if origin.along is None:
            step.learn(origin, Facts(id_range=(max(-shift, 0), last - shift)))
        elif not step.walk.computing and origin.along + shift - 1 > last:  # a survey: trial sizes, and no padding
            raise misfit(f"it has a table of {last + 1 - shift} positions", origin.along, last + 1 - shift)
    if ids.items is not None and ids.has_values and all(first <= index <= last for index in ids.items):
        return
    if not step.can_compute(ids.shape, ids):
        step.doubt()
        return
    outside = (ids.numpy() < first) | (ids.numpy() > last)
    if outside.any():
        raise Failure("id", text, value=ids, mask=outside, bounds=(0, last))


def _shift_of(origin: Origin | None) -> int | None:
    """What was added to all of an input's values or positions, if nothing else was done to them."""
    if origin is None or not origin.whole or origin.scaling is None:
        return None
    scale, offset = origin.scaling
    return int(offset) if scale == 1 and offset == int(offset) else None
