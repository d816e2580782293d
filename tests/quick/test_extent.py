"""The range of an array's numbers."""

import numpy as np
import pytest

from servedebug.core.extent import Extent


def test_values_that_are_not_finite_are_counted_and_left_out_in_any_block():
    values = np.zeros(300_000, "float32")
    values[:100_000], values[150_000], values[200_000], values[-2:] = np.nan, -3, np.inf, (7, -np.inf)
    assert Extent.of(values.reshape(500, 600).T) == (-3, 7, 100_002)


def test_whole_numbers_stay_exact():
    assert Extent.of(np.array([2**64 - 1, 2**63 + 1], "uint64")) == (2**63 + 1, 2**64 - 1, 0)


@pytest.mark.parametrize("values", [[], [np.nan]])
def test_without_a_finite_value_the_range_is_zero(values):
    assert Extent.of(np.array(values)) == (0, 0, len(values))
