"""ONNX's operations that make tensors, or move values about."""

from collections.abc import Sequence
from typing import NamedTuple

from servedebug.formats.onnx.parts import Constant
from servedebug.graphs import arranging
from servedebug.graphs.arranging import check_ids, moved, with_shape
from servedebug.graphs.shapes import axis_in, misfit, need_rank, reshaped, show
from servedebug.graphs.values import MOST_ITEMS, Dim, Dims, Failure, UnknownError, Value, count_of, known, np
from servedebug.graphs.walker import Operation, Step

_LARGEST_INT32 = (1 << 31) - 1


class _Joined(NamedTuple):
    """Held by a vector that Concat made: which of its places are computed from the request."""

    computed: tuple[bool, ...]


def integers(step: Step, attribute: str, index: int) -> Sequence[int] | None:
    """A list that old opsets give as an attribute, and new ones as an input. None if it is left out."""
    given = step.optional(index)
    if given is not None:
        return given.ints()
    return step.attr(attribute)  # type: ignore[no-any-return]


def _stored(step: Step, constant: Constant) -> Value:
    if any(size < 0 for size in constant.shape):
        raise UnknownError
    shape_alone = Value(constant.dtype, constant.shape)
    if known(shape_alone.count) <= MOST_ITEMS:
        return shape_alone._replace(items=constant.items)
    if constant.dtype is None or "float" in constant.dtype or not step.can_compute(constant.shape):
        return shape_alone
    if constant.items is None:
        return shape_alone
    array = np.array(constant.items, object if constant.dtype == "bytes" else constant.dtype)
    return shape_alone._replace(array=array.reshape(constant.shape))


def _constant(step: Step) -> Value:
    if tensor := step.attr("value") or step.attr("sparse_value"):
        return _stored(step, tensor)
    for kind, dtype in (("int", "int64"), ("float", "float32"), ("string", "bytes")):
        if (one := step.attr(f"value_{kind}")) is not None:
            return Value(dtype, (), (one,))
        if (several := step.attr(f"value_{kind}s")) is not None:
            return Value(dtype, (len(several),), tuple(several) if len(several) <= MOST_ITEMS else None)
    raise UnknownError


def _constant_of_shape(step: Step) -> Value:
    filler = Value("float32", (), (0.0,))
    if tensor := step.attr("value"):
        filler = _stored(step, tensor)
    return arranging.fill(step, step.inputs[0].listed(), filler)


def _identity(step: Step) -> Value:
    return step.inputs[0]


def _shape(step: Step) -> Value:
    dims = step.inputs[0].dims[step.attr("start", 0) : step.attr("end")]
    return Value("int64", (len(dims),), dims)


def _size(step: Step) -> Value:
    return Value("int64", (), (step.inputs[0].count,))


def _reshape(step: Step) -> Value:
    value, wanted = step.inputs
    target = list(wanted.listed())
    copied = [] if step.attr("allowzero") else [axis for axis, size in enumerate(target) if size == 0]
    for axis in copied:
        target[axis] = value.dims[axis]
    if -1 in target and any(target[axis] is None for axis in copied):
        return _reshape_the_rest(value, target, copied)
    try:
        return arranging.reshape(value, target)
    except Failure:
        if isinstance(wanted.held, _Joined) and _fits_once_fused(value.dims, target, wanted.held.computed):
            raise UnknownError from None
        raise


def _reshape_the_rest(value: Value, target: list[Dim], copied: list[int]) -> Value:
    """Copied sizes cancel out, so [N, 4, 5] to [0, -1] gives [N, 20] even while N is unknown."""
    others = tuple(size for axis, size in enumerate(value.dims) if axis not in copied)
    rest = list(reshaped(others, [size for axis, size in enumerate(target) if axis not in copied]))
    for axis in copied:
        rest.insert(axis, target[axis])
    return with_shape(value, tuple(rest))


def _fits_once_fused(dims: Dims, target: list[Dim], computed: tuple[bool, ...]) -> bool:
    """The optimiser may turn a joined shape into a constant, with 0 or one -1 for each computed size."""
    places = [axis for axis, is_computed in enumerate(computed) if is_computed]
    with_copies = [dims[axis] if axis in places and axis < len(dims) else size for axis, size in enumerate(target)]
    candidates = [with_copies]
    if -1 not in target:
        candidates += [[*sizes[:axis], -1, *sizes[axis + 1 :]] for sizes in (target, with_copies) for axis in places]
    return any(_fits(dims, candidate) for candidate in candidates)


def _fits(dims: Dims, target: Sequence[Dim]) -> bool:
    try:
        reshaped(dims, target)
    except Failure:
        return False
    return True


def _flatten(step: Step) -> Value:
    value, axis = step.inputs[0], step.attr("axis", 1)
    if axis != value.rank:
        axis = axis_in(axis, value.rank)
    return with_shape(value, (count_of(value.dims[:axis]), count_of(value.dims[axis:])))


def _squeeze(step: Step) -> Value:
    return arranging.squeeze(step.inputs[0], integers(step, "axes", 1) or ())


def _unsqueeze(step: Step) -> Value:
    return arranging.expand_dims(step.inputs[0], known(integers(step, "axes", 1)))


def _transpose(step: Step) -> Value:
    value = step.inputs[0]
    return arranging.transpose(step, value, step.attr("perm") or range(value.rank)[::-1])


def _concat(step: Step) -> Value:
    joined = arranging.concat(step, step.inputs, step.attr("axis"))
    if joined.rank != 1 or joined.count is None or joined.count > MOST_ITEMS:
        return joined
    computed = tuple(bool(value.sources) for value in step.inputs for _ in range(known(value.count)))
    return joined._replace(held=_Joined(computed))


def _split(step: Step) -> list[Value]:
    value, pieces = step.inputs[0], len(step.attr("#outputs"))
    axis = axis_in(step.attr("axis", 0), value.rank)
    if lengths := integers(step, "split", 1):
        return arranging.split(step, value, axis, lengths)
    size = value.dims[axis]
    if size is None:
        return [Value(value.dtype, value.dims)] * pieces
    if size % pieces and not step.attr("num_outputs"):
        raise misfit(f"it splits axis {axis} of {show(value.dims)} into {pieces} equal parts", size)
    length = -(-size // pieces)
    last = size - length * (pieces - 1)
    if last <= 0:
        raise UnknownError
    return arranging.split(step, value, axis, [length] * (pieces - 1) + [last])


def _slice(step: Step) -> Value:
    value = step.inputs[0]
    if step.optional(1) is None:
        starts, ends = step.attr("starts"), step.attr("ends")
    else:
        starts, ends = step.inputs[1].listed(), step.inputs[2].listed()
    axes = [axis_in(axis, value.rank) for axis in integers(step, "axes", 3) or range(len(starts))]
    if None in starts or None in ends:
        return Value(value.dtype, tuple(None if axis in axes else size for axis, size in enumerate(value.dims)))
    parts = [slice(None)] * value.rank
    for axis, start, end, stride in zip(axes, starts, ends, integers(step, "steps", 4) or [1] * len(axes), strict=True):
        if stride < 0 and (end >= _LARGEST_INT32 or start < -known(value.dims[axis])):
            raise UnknownError  # the two places where ONNX Runtime clamps otherwise than Python
        parts[axis] = slice(start, end, stride)
    return arranging.subscript(step, value, parts)


def _expand(step: Step) -> Value:
    target = step.inputs[1].listed()
    if any(size is not None and size < 0 for size in target):
        raise UnknownError
    return arranging.expand(step, step.inputs[0], target)


def _tile(step: Step) -> Value:
    return arranging.tile(step, step.inputs[0], step.inputs[1].listed())


def _gather(step: Step) -> Value:
    table, ids = step.inputs
    axis = axis_in(step.attr("axis", 0), table.rank)
    rows, counted = table.dims[axis], ids.held
    if isinstance(counted, range) and rows is not None and counted and 0 <= counted[0] <= counted[-1] >= rows:
        # The optimiser may make a Slice of a Range and a Gather. That stops at the table's end, and fails only later.
        step.doubt()
        length = len(range(counted.start, rows, counted.step))
        return Value(table.dtype, (*table.dims[:axis], length, *table.dims[axis + 1 :]))
    return arranging.gather(step, table, ids, axis, from_the_end=True)


def _gather_elements(step: Step) -> Value:
    table, ids = step.inputs
    axis = axis_in(step.attr("axis", 0), table.rank)
    if ids.rank != table.rank or None in table.dims or not ids.count:
        step.doubt()
        return Value(table.dtype, ids.dims)
    for place, (wanted, size) in enumerate(zip(ids.dims, table.dims)):
        if place != axis and known(wanted) > known(size):
            raise misfit(f"it picks {show(ids.dims)} out of {show(table.dims)}", wanted, size)
    rows = known(table.dims[axis])
    check_ids(step, ids, -rows, rows - 1, table)
    if not step.can_compute(ids.dims, table, ids):
        return Value(table.dtype, ids.dims)
    reached = tuple(slice(None) if place == axis else slice(size) for place, size in enumerate(ids.dims))
    return moved(
        step, table, ids.dims, lambda array: np.take_along_axis(array[reached], ids.numpy(), axis), whole=False
    )


def _gather_nd(step: Step) -> Value:
    table, ids = step.inputs
    batch_dims, depth = step.attr("batch_dims", 0), known(ids.dims[-1])
    shape = (*ids.dims[:-1], *table.dims[batch_dims + depth :])
    indexed = table.dims[:depth]
    if (
        batch_dims
        or depth > table.rank
        or None in indexed
        or not count_of(shape)
        or not step.can_compute(ids.dims, ids)
    ):
        step.doubt()
        return Value(table.dtype, shape)
    places = tuple(np.moveaxis(ids.numpy(), -1, 0))
    for column, size in zip(places, indexed):
        if ((column < -known(size)) | (column >= size)).any():
            raise misfit(f"it picks values from beyond the end of {show(table.dims)}", size)
    return moved(step, table, shape, lambda array: array[places], whole=False)


def _scatter(step: Step) -> Value:
    step.doubt()
    return Value(step.inputs[0].dtype, step.inputs[0].dims)


def _pad(step: Step) -> Value:
    value = step.inputs[0]
    amounts = step.attr("pads") or step.inputs[1].listed()
    axes = integers(step, "axes", 3) or range(value.rank)
    if len(amounts) != 2 * len(axes):
        raise UnknownError
    shape = list(value.dims)
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :]):
        shape[axis] = None if None in (shape[axis], before, after) else _grown(shape[axis], before + after)
    if step.attr("mode", b"constant") != b"constant":  # a mirror wider than the tensor fails in some releases
        step.doubt()
    return Value(value.dtype, tuple(shape))


def _grown(size: Dim, amount: int) -> int:
    if amount == 0:  # it stays traceable
        return known(size)
    if known(size) + amount < 0:
        raise UnknownError
    return int(known(size) + amount)


def _non_zero(step: Step) -> Value:
    value = step.inputs[0]
    if value.rank == 0:
        raise UnknownError
    if not step.can_compute(value.shape, value):
        return Value("int64", (value.rank, None))
    places = np.array(np.nonzero(value.numpy()), np.int64)
    return Value("int64", places.shape, array=places)


def _one_hot(step: Step) -> Value:
    ids, depth, pair = step.inputs
    shape = list(ids.dims)
    (width,) = depth.listed()
    if width is not None and width < 1:
        raise UnknownError
    shape.insert(axis_in(step.attr("axis", -1), ids.rank + 1), width and int(width))
    return Value(pair.dtype, tuple(shape))


def _trilu(step: Step) -> Value:
    need_rank(step.inputs[0].dims, 2)
    return Value(step.inputs[0].dtype, step.inputs[0].dims)


OPERATIONS: dict[str, Operation] = {
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Identity": _identity,
    "NonZero": _non_zero,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Reshape": _reshape,
    "ScatterElements": _scatter,
    "ScatterND": _scatter,
    "Shape": _shape,
    "Size": _size,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Trilu": _trilu,
    "Unsqueeze": _unsqueeze,
}
