"""A JSON array of numbers as a flat NumPy array.

pysimdjson writes straight into a buffer. Where it has no wheel, as on Python 3.14, orjson's lists take its place.
"""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import chain

import numpy as np

from servedebug.core.values import Array

# Takes the text, and whether any number in it is a float. Raises ValueError, RuntimeError, TypeError or OverflowError.
Reader = Callable[[bytes, bool], Array]


def into_buffer() -> Reader:
    import simdjson

    parser = simdjson.Parser()

    def read(text: bytes, floats: bool) -> Array:
        if floats:
            return np.frombuffer(parser.parse(text).as_buffer(of_type="d"), np.float64)
        return np.frombuffer(parser.parse(text).as_buffer(of_type="i"), np.int64)

    return read


def through_lists(text: bytes, floats: bool) -> Array:
    import orjson

    level = orjson.loads(text)
    while level and isinstance(level[0], list):  # uneven nesting fails here, or in NumPy
        level = list(chain.from_iterable(level))
    if floats:
        return np.array(level, np.float64)
    integers = np.array(level)
    if integers.dtype.kind != "i":  # orjson gives a float for an integer beyond 64 bits
        raise OverflowError
    return integers.astype(np.int64, copy=False)


def reader() -> Reader:
    """It keeps one parser, and so its memory, for all the windows of an array."""
    return into_buffer() if find_spec("simdjson") else through_lists
