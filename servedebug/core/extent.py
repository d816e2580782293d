"""The range of an array's numbers."""

from typing import NamedTuple

import numpy as np

from servedebug.core.tensor_kinds import blocks
from servedebug.core.values import Array


class Extent(NamedTuple):
    """The least and greatest finite value, which are 0 if there is none, and how many values aren't finite."""

    low: float
    high: float
    not_finite: int

    @classmethod
    def of(cls, array: Array) -> "Extent":
        """For an array of real numbers. Whole numbers stay exact."""
        flat = array.ravel("K")
        lows, highs, not_finite = [], [], 0
        for part in blocks(flat.size):
            values = flat[part]
            low, high = values.min(), values.max()
            # A NaN or an infinity shows in these two, so only a block that has one needs to be sifted.
            if not (np.isfinite(low) and np.isfinite(high)):
                values = values[np.isfinite(values)]
                not_finite += flat[part].size - values.size
                if not values.size:
                    continue
                low, high = values.min(), values.max()
            lows.append(low.item())
            highs.append(high.item())
        return cls(min(lows, default=0.0), max(highs, default=0.0), not_finite)
