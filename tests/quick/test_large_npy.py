"""A large .npy file is read in another way than a small one, and must give the same."""

import numpy as np
import pytest

from servedebug.core.errors import UsageError
from servedebug.core.options import Options
from servedebug.inputs.forms import read_payloads

ROWS = np.arange(1_200_000, dtype="float32").reshape(-1, 4)


def read(path):
    (payload,) = read_payloads(str(path), Options())
    return payload


@pytest.mark.parametrize("array", [ROWS, np.asfortranarray(ROWS), ROWS.astype(">f8")])
def test_its_values_are_kept(tmp_path, array):
    np.save(tmp_path / "rows.npy", array)
    (found,) = read(tmp_path / "rows.npy").data.columns.values()
    assert found.dtype == array.dtype and np.array_equal(found, array)


def test_one_that_is_cut_short_is_refused(tmp_path):
    np.save(path := tmp_path / "rows.npy", ROWS)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UsageError, match="isn't a whole NumPy file"):
        read(path)


def test_the_limit_on_files_holds(tmp_path, monkeypatch):
    np.save(path := tmp_path / "rows.npy", ROWS)
    monkeypatch.setenv("SERVEDEBUG_MAX_FILE_BYTES", "4500000")
    with pytest.raises(UsageError, match="over the limit"):
        read(path)
