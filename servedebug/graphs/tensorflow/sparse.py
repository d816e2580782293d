"""Sparse and ragged tensors, which feature columns and text layers are made of.

Their sizes hang on their values, so most of these need the values. Where the operands aren't as TensorFlow's own
Python code makes them, we give up.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from servedebug.core.dtypes import is_int
from servedebug.graphs.arranging import check_ids, concat, moved, with_shape
from servedebug.graphs.shapes import misfit, need_rank, reshaped, same_shape, same_size, show
from servedebug.graphs.values import Dims, Failure, UnknownError, Value, count_of, known, np
from servedebug.graphs.walker import Operation, Step

if TYPE_CHECKING:
    from servedebug.core.values import Array


def _array(step: Step, value: Value) -> Array:
    if not step.can_compute(value.shape, value):
        raise UnknownError
    return value.numpy()


def _of(array: Array) -> Value:
    return Value(array.dtype.name, array.shape, array=array)


def _laid_out(step: Step, values: Value, filler: Value, picks: Array) -> Value:
    """A tensor that has `values[pick]` for each of `picks`, and the filler for -1."""
    if not values.has_values:
        return Value(values.dtype, picks.shape)
    pool = concat(step, [values, with_shape(filler, (1,))], 0)
    return moved(step, pool, picks.shape, lambda array: array[picks])


def _blank(step: Step, shape: Dims) -> Array:
    if not step.can_compute(shape):
        raise UnknownError
    return np.full([known(size) for size in shape], -1)


def where(step: Step) -> Value:
    condition = step.inputs[0]
    if not condition.rank or not step.can_compute(condition.shape, condition):
        return Value("int64", (None, condition.rank))
    return _of(np.argwhere(condition.numpy()).astype("int64"))


def unique(step: Step) -> list[Value]:
    value, index_type = step.inputs[0], step.attr("out_idx", "int32")
    need_rank(value.dims, 1, 1)
    if not is_int(value.dtype) or not step.can_compute(value.shape, value):
        origin = value.origin if value.array is None else None
        return [Value(value.dtype, (None,), origin=origin), Value(index_type, value.shape)]
    _, firsts, inverse = np.unique(value.numpy(), return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(firsts))  # TensorFlow keeps the order of first appearance
    return [
        moved(step, value, firsts.shape, lambda array: array[np.sort(firsts)]),
        _of(ranks[inverse].astype(index_type)),
    ]


def sparse_reshape(step: Step) -> list[Value]:
    indices, before, after = step.inputs
    if not before.has_values or not after.has_values or 0 in before.ints():
        return [Value("int64", (indices.dims[0], after.count)), Value("int64", after.shape)]
    shape = reshaped(before.ints(), after.ints())
    dense_shape = Value("int64", (len(shape),), shape)
    if not step.can_compute(indices.shape, indices):
        return [Value("int64", (indices.dims[0], len(shape))), dense_shape]
    flat = np.ravel_multi_index(tuple(indices.numpy().T), before.ints())
    return [_of(np.stack(np.unravel_index(flat, shape), 1).astype("int64")), dense_shape]  # type: ignore[arg-type]


def fill_empty_rows(step: Step) -> list[Value]:
    indices, values, dense_shape, filler = step.inputs
    given, row_count = _array(step, indices), known(dense_shape.listed()[0])
    is_empty = _blank(step, (row_count,)) == -1
    is_empty[given[:, 0]] = False
    added = np.zeros((int(is_empty.sum()), given.shape[1]), "int64")
    added[:, 0] = np.flatnonzero(is_empty)
    together = np.concatenate([given, added])
    order = np.argsort(together[:, 0], kind="stable")
    picks = np.where(order < len(given), order, -1)
    return [_of(together[order]), _laid_out(step, values, filler, picks), _of(is_empty), Value("int64", values.shape)]


def sparse_to_dense(step: Step) -> Value:
    indices, dense_shape, values, filler = step.inputs
    shape = dense_shape.listed()
    is_plain = indices.rank == 2 and values.rank == 1 and indices.dims == (values.count, len(shape))
    if not is_plain or None in shape or not step.can_compute(shape, indices):
        step.doubt()
        return Value(values.dtype, shape, origin=values.origin if values.array is None else None)
    given = indices.numpy()
    outside = ((given < 0) | (given >= np.array(shape))).any(axis=1)
    if outside.any():  # as when a feature that may have one value has two
        raise Failure("value", f"it has room for {show(shape)} values, and gets more", value=values, mask=outside)
    if (np.diff(np.ravel_multi_index(tuple(given.T), shape)) <= 0).any():  # out of order
        step.doubt()
    picks = _blank(step, shape)
    picks[tuple(given.T)] = np.arange(len(given))
    return _laid_out(step, values, filler, picks)


def sparse_segment_reduce(step: Step) -> Value:
    table, ids, segments = step.inputs
    rows = _array(step, segments)
    if ids.shape != rows.shape or ids.rank != 1 or (np.diff(rows, prepend=0) < 0).any():
        raise UnknownError
    check_ids(step, ids, 0, known(table.dims[0]) - 1, table)
    return Value(table.dtype, (int(rows.max(initial=-1)) + 1, *table.dims[1:]))


def unsorted_segment_reduce(step: Step) -> Value:
    """A negative segment is dropped, and one that is too large is an error."""
    value, segments, count = step.inputs
    same_shape(value.dims[: segments.rank], segments.dims, f"it groups {show(value.dims)} by {show(segments.dims)}")
    shape = (count.scalar(), *value.dims[segments.rank :])
    if value.count == 0 or count.scalar() <= 0:
        raise UnknownError
    check_ids(step, segments, -(2**31), count.scalar() - 1, count)
    return Value(value.dtype, shape)


def sparse_reduce(step: Step) -> Value:
    indices, values, dense_shape, axes = step.inputs
    need_rank(dense_shape.dims, 1, 1)
    need_rank(values.dims, 1, 1)
    need_rank(indices.dims, 2, 2)
    step.doubt()
    reduced = {axis % known(dense_shape.count) for axis in axes.ints()}
    sizes = [1 if axis in reduced else size for axis, size in enumerate(dense_shape.listed())]
    keep = step.attr("keep_dims", False)
    return Value(values.dtype, tuple(size for axis, size in enumerate(sizes) if keep or axis not in reduced))


def cross(step: Step) -> list[Value]:
    """Each combination of the inputs' values in a row. Of dense inputs, we know where the results lie."""
    dense = step.inputs[3 * step.attr("N") :]
    rows = None
    for value in dense:
        need_rank(value.dims, 2, 2)
        rows = same_size(rows, value.dims[0], f"it crosses {show(dense[0].dims)} with {show(value.dims)}")
    if step.attr("N"):
        raise UnknownError
    width = count_of(value.dims[1] for value in dense)
    values = Value(step.attr("out_type"), (count_of((rows, width)),))
    indices = Value("int64", (values.count, 2))
    if step.can_compute(indices.shape):
        indices = _of(np.argwhere(_blank(step, (rows, width))).astype("int64"))
    return [indices, values, Value("int64", (2,), (rows, width if rows else 0))]


def bincount(step: Step) -> Value:
    ids, size, weights = step.inputs
    if step.node.op == "DenseBincount" and ids.rank > 2:
        raise misfit(f"it counts over at most 2 dimensions, and gets {show(ids.dims)}")
    is_by_row = step.node.op == "DenseBincount" and ids.rank == 2
    shape = (*ids.dims[:is_by_row], size.listed()[0])
    if weights.count != 0 or not step.can_compute(shape, ids, size) or size.scalar() <= 0:
        step.doubt()
        return Value(weights.dtype, shape)
    if (negative := ids.numpy() < 0).any():
        raise Failure("value", "it counts ids, which can't be negative", value=ids, mask=negative)
    if is_by_row or step.attr("binary_output", False):
        return Value(weights.dtype, shape)
    counted = ids.numpy()[ids.numpy() < size.scalar()]
    return _of(np.bincount(counted, minlength=size.scalar()).astype(known(weights.dtype)))


def ragged_to_dense(step: Step) -> Value:
    wanted, values, filler, *partitions = step.inputs
    kinds = step.attr("row_partition_types")
    if kinds not in ((b"ROW_SPLITS",), (b"FIRST_DIM_SIZE", b"VALUE_ROWIDS")) or filler.rank:
        raise UnknownError
    stated = wanted.ints() if wanted.rank else [-1, -1]
    sizes = [None if size == -1 else size for size in stated]
    if not all(step.can_compute(part.shape, part) for part in partitions):
        step.doubt()
        return Value(values.dtype, (*sizes[:2], *values.dims[1:]))
    if len(partitions) == 1:
        lengths = np.diff(partitions[0].numpy(), prepend=0)[1:]
    else:
        _blank(step, (partitions[0].scalar(),))  # bounds the number of rows
        lengths = np.bincount(partitions[1].numpy(), minlength=partitions[0].scalar())
    if (lengths < 0).any() or lengths.sum() != values.dims[0] or sizes[0] not in (None, len(lengths)):
        raise UnknownError
    shape = (len(lengths), int(lengths.max(initial=0)) if sizes[1] is None else sizes[1])
    if values.rank > 1:
        return Value(values.dtype, (*shape, *values.dims[1:]))
    columns = _blank(step, shape) * -np.arange(shape[1])
    starts = np.cumsum(lengths) - lengths
    return _laid_out(step, values, filler, np.where(columns < lengths[:, None], starts[:, None] + columns, -1))


OPERATIONS: dict[str, Operation] = {
    "Where": where,
    "Unique": unique,
    "SparseReshape": sparse_reshape,
    "SparseFillEmptyRows": fill_empty_rows,
    "SparseCross": cross,
    "SparseToDense": sparse_to_dense,
    **dict.fromkeys(("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"), sparse_segment_reduce),
    **dict.fromkeys(("UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin"), unsorted_segment_reduce),
    **dict.fromkeys(("SparseReduceSum", "SparseReduceMax"), sparse_reduce),
    **dict.fromkeys(("Bincount", "DenseBincount"), bincount),
    "RaggedTensorToTensor": ragged_to_dense,
}
