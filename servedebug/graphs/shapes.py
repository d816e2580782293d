"""Arithmetic on shapes in which any size may be unknown. A certain clash raises Failure."""

from collections.abc import Iterable, Sequence

from servedebug.graphs.values import Dim, Dims, Failure, Size, count_of


def show(dims: Iterable[Dim]) -> str:
    return "[" + ", ".join("?" if size is None else str(int(size)) for size in dims) + "]"


def misfit(text: str, *sizes: Dim) -> Failure:
    """A failure over shapes. `sizes` are those that clash."""
    return Failure("shape", text, sizes=tuple(size for size in sizes if size is not None))


def same_size(first: Dim, second: Dim, text: str) -> Dim:
    """The size that two must share."""
    if first is None or second is None:
        return second if first is None else first
    if first != second:
        raise misfit(text, first, second)
    return first if isinstance(first, Size) else second


def same_shape(first: Dims, second: Dims, text: str) -> Dims:
    if len(first) != len(second):
        raise misfit(text)
    return tuple(same_size(one, other, text) for one, other in zip(first, second))


def need_rank(dims: Dims, least: int, most: int | None = None) -> None:
    if len(dims) < least or (most is not None and len(dims) > most):
        wanted = str(least) if least == most else f"at least {least}"
        if most is not None and most > least:
            wanted = f"{least} to {most}"
        raise misfit(f"it takes {wanted} dimensions, and gets {show(dims)}")


def axis_in(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        raise misfit(f"it works on axis {axis} of a tensor of rank {rank}")
    return axis % rank


def broadcast(first: Dims, second: Dims) -> Dims:
    """NumPy's rule, which TensorFlow and ONNX share."""
    if not second or not first:
        return first or second
    rank = max(len(first), len(second))
    result: list[Dim] = []
    for one, other in zip((1,) * (rank - len(first)) + first, (1,) * (rank - len(second)) + second):
        if one is not None and other is not None and one != other and 1 not in (one, other):
            raise misfit(f"it combines {show(first)} with {show(second)}", one, other)
        if one == other:
            result.append(one if isinstance(one, Size) else other)
        elif one == 1 or (one is None and other != 1):
            result.append(other)
        else:
            result.append(one)
    return tuple(result)


def reshaped(dims: Dims | None, target: Sequence[Dim]) -> Dims:
    """The shape that a reshape gives, where one -1 in `target` takes what is left."""
    count = None if dims is None else count_of(dims)
    fixed = count_of(size for size in target if size != -1)
    if dims is None or count is None or fixed is None or (fixed == 0 and -1 in target):
        return tuple(None if size == -1 else size for size in target)
    fits = count % fixed == 0 if -1 in target else count == fixed
    if not fits:
        raise misfit(f"it reshapes {show(dims)} to {show(target)}", *_what_differs(dims, target))
    if -1 not in target:
        return tuple(target)
    rest = _traceable(count // fixed, dims, target)
    return tuple(rest if size == -1 else size for size in target)


def _traceable(rest: int, dims: Dims, target: Sequence[Dim]) -> int:
    """Where what is left equals one size of the request, it is that size, and so can be traced back to its input."""
    left_over = [size for size in dims if isinstance(size, Size) and size == rest and size not in target]
    return left_over[0] if len(left_over) == 1 else rest


def _what_differs(dims: Dims, target: Sequence[Dim]) -> tuple[Dim, ...]:
    """The one pair of sizes that stands in the way of a reshape, or else the fixed sizes that it wants."""
    have, want = [size for size in dims if size != 1], []
    for size in target:
        if size in have:
            have.remove(size)
        elif size not in (1, -1):
            want.append(size)
    if len(have) == 1 and want:
        return have[0], count_of(want)
    return tuple(size for size in want if not isinstance(size, Size))


def product_shape(first: Dims, second: Dims) -> Dims:
    """The shape of a matrix product, over any batch dimensions. Both have at least two dimensions."""
    same_size(first[-1], second[-2], f"it multiplies {show(first)} by {show(second)}")
    return (*broadcast(first[:-2], second[:-2]), first[-2], second[-1])


def slice_length(size: Dim, part: slice) -> Dim:
    """How many of `size` a Python slice takes. Where that is the size or the slice's end, it stays traceable."""
    if size is None:
        return None
    length = len(range(*part.indices(size)))
    if isinstance(part.stop, Size) and length == part.stop:
        return part.stop
    return size if length == size else length
