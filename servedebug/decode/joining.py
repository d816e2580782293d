"""The same output of several answers, as one."""

from collections.abc import Sequence

import numpy as np

from servedebug.core.binary import fewest_digits
from servedebug.core.output import Output
from servedebug.core.values import EXACT_FLOAT, object_array

UNEVEN = "its rows differ in length"


def concatenated(parts: Sequence[Output]) -> Output:
    """The rows of each part in turn. Where no one array would hold every value, each row becomes a list."""
    first = parts[0]
    arrays = [np.atleast_1d(part.data) for part in parts]
    dtype = _common_dtype(parts)
    if len({array.shape[1:] for array in arrays}) > 1:
        rows = [row for array in arrays for row in fewest_digits(array).tolist()]
        whole = Output(first.name, "object", object_array(rows), notes=[UNEVEN])
    elif dtype is None:
        whole = Output(first.name, "object", np.concatenate([fewest_digits(each).astype(object) for each in arrays]))
    else:
        whole = Output(first.name, dtype, np.concatenate(arrays), has_own_dtype=first.has_own_dtype)
    if all(part.top for part in parts):
        whole.top = [row for part in parts for row in part.top or ()]
    if all(part.labels for part in parts):
        whole.labels = [row for part in parts for row in part.labels or ()]
    return whole


def _common_dtype(parts: Sequence[Output]) -> str | None:
    """Plain JSON writes 1 for 1.0, so one answer may look like integers and the next like floats."""
    dtypes = {part.dtype for part in parts}
    if len(dtypes) == 1:
        return dtypes.pop()
    if dtypes == {"int64", "float64"}:
        whole_numbers = [part.data for part in parts if part.dtype == "int64"]
        if all(((each >= -EXACT_FLOAT) & (each <= EXACT_FLOAT)).all() for each in whole_numbers):
            return "float64"
    return None
