"""A JSON array of numbers as a flat NumPy array, by simdjson.

pysimdjson writes straight into a buffer, which is 2.5 times as fast as cysimdjson's lists. It has no wheel for
Python 3.14 and later, so there cysimdjson is installed in its place. That has wheels for Linux on x86-64 alone.
"""

import json
from collections.abc import Callable
from importlib.util import find_spec
from itertools import chain
from typing import Any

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


def through_lists() -> Reader:
    import cysimdjson

    parser = cysimdjson.JSONParser()
    return lambda text, floats: _flat(parser.parse(text).export(), floats)


def without_simdjson() -> Reader:
    def read(text: bytes, floats: bool) -> Array:
        values = _flat(json.loads(text), floats)
        if not np.isfinite(values).all():
            raise ValueError("not a finite number")  # simdjson refuses these, and the plain reader explains them
        return values

    return read


def _flat(level: list[Any], floats: bool) -> Array:
    while level and isinstance(level[0], list):  # uneven nesting fails here, or in NumPy
        level = list(chain.from_iterable(level))
    return np.array(level, np.float64 if floats else np.int64)


def reader() -> Reader:
    """It keeps one parser, and so its memory, for all the windows of an array."""
    if find_spec("simdjson"):
        return into_buffer()
    return through_lists() if find_spec("cysimdjson") else without_simdjson()
