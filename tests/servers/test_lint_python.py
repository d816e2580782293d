"""What `lint` is certain of in a Python model's start-up, against a real Triton."""

import os

import requests

from tests.support import servers
from tests.support.python_faults import START_UPS, write_start_up

CERTAIN = [row for row in START_UPS if row[2] != "uncertain"]
# Each load starts Python twice, so CI tries a part. STRIDE=1 tries them all.
TRIED = CERTAIN[:: int(os.environ.get("STRIDE", "5"))]


def test_triton_loads_exactly_the_models_that_are_said_to_load(tmp_path):
    for name, source, _, _ in TRIED:
        write_start_up(tmp_path, name, source)
    with servers.triton("plain", repository=tmp_path, flags=()) as triton:
        url = f"{triton.url}/v2/repository/models"
        refused = [name for name, *_ in TRIED if not requests.post(f"{url}/{name}/load", timeout=60).ok]
    assert refused == [name for name, _, outcome, _ in TRIED if outcome == "fails"]
