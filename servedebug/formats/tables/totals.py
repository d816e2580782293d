"""Whether a table's last row is a total of the others, and no sample."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from servedebug.formats.tables.numbers import CellError, is_number

_LABEL = re.compile(
    r"(?:grand |sub)?total(?:s|e|es|t)?|totaal|sum(?:me|ma|a)?|gesamt\w*|average|mean|итого|всего|[合总總][计計]", re.I
)
# A few small numbers add up by chance, as in 1, 2, 3.
_MOST_BY_CHANCE = 6


def is_total(last: Sequence[str], first: Sequence[str], numbers_of: Callable[[int], Any]) -> bool:
    """`first` and `last` are rows of data, and `numbers_of` gives a whole column by its place."""
    numeric = [place for place, cell in enumerate(last) if is_number(cell)]
    if not numeric:
        return False
    label = next(cell.strip(" :*") for cell in last if cell.strip())
    if _LABEL.fullmatch(label) and label not in first:
        return True
    addends = 0
    for place in numeric:
        try:
            column = np.asarray(numbers_of(place), np.float64)
        except (CellError, ValueError, OverflowError):
            return False
        above = column[:-1][np.isfinite(column[:-1])]
        with np.errstate(all="ignore"):
            if column.ndim != 1 or not np.isclose(above.sum(), column[-1], rtol=1e-6, atol=0):
                return False
        if np.count_nonzero(above) > 1:
            addends += int(np.count_nonzero(above))
    lacks_its_name = not last[0].strip() and bool(first[0].strip())
    return addends > (0 if lacks_its_name else _MOST_BY_CHANCE)
