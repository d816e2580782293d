"""Arithmetic on shapes, where -1 is any size."""

from math import prod

Shape = tuple[int, ...]


def fits(actual: Shape, expected: Shape | None) -> bool:
    if expected is None:
        return True
    return len(actual) == len(expected) and all(want in (-1, have) for have, want in zip(actual, expected))


def solve(pattern: Shape, count: int) -> Shape | None:
    """The one shape of this pattern that holds `count` values."""
    free = pattern.count(-1)
    fixed = prod(size for size in pattern if size != -1)
    if free == 0:
        return pattern if fixed == count else None
    if fixed <= 0 or count % fixed or (free > 1 and count != fixed):
        return None
    return tuple(count // fixed if size == -1 else size for size in pattern)


def unravel(index: int, shape: Shape) -> Shape:
    place = []
    for size in reversed(shape):
        index, rest = divmod(index, size or 1)
        place.append(rest)
    return tuple(reversed(place))


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
