"""A program written against a release keeps working."""

import pytest

from tests.support.servers import FIXTURES
from tools.surface import surface


@pytest.mark.parametrize("release", sorted((FIXTURES / "released").iterdir()), ids=lambda path: path.stem)
def test_nothing_that_was_released_is_gone(release):
    assert sorted(set(release.read_text().splitlines()) - set(surface())) == []
