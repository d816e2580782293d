"""`send` in batches, on real Triton."""

import sys

import numpy as np

from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import ratio, side_by_side
from tests.support import servers

MODELS = servers.FIXTURES / "batching"
BATCH = 1024
PLAIN_LOOP = f"""
import sys
import numpy as np
import tritonclient.grpc as triton

client, rows, answers = triton.InferenceServerClient(sys.argv[1]), np.load(sys.argv[2]), []
for start in range(0, len(rows), {BATCH}):
    batch = rows[start : start + {BATCH}]
    tensor = triton.InferInput("x", list(batch.shape), "FP32")
    tensor.set_data_from_numpy(batch)
    answers.append(client.infer("total", [tensor]).as_numpy("y"))
np.save(sys.argv[3], np.concatenate(answers))
"""


def rows(folder, scale, runs):
    """The server shares the cores with the client, which is noisy, so this takes five times the runs."""
    count = 1_000_000 * scale
    np.save(data := folder / "rows.npy", np.random.default_rng(0).random((count, 16), "float32"))
    with servers.triton("total", repository=MODELS) as triton:
        send = [SERVEDEBUG, "send", data, "--url", triton.grpc, "-m", "total", "--batch-size", "auto"]
        loop = [sys.executable, "-c", PLAIN_LOOP, triton.grpc.removeprefix("grpc://"), data, folder / "theirs.npy"]
        ours, theirs = side_by_side(runs * 5, ([*send, "-o", folder / "ours.npy"], 0), (loop, 0))
    assert np.array_equal(np.load(folder / "ours.npy"), np.load(folder / "theirs.npy"))
    yield ratio(f"send of {count:,} rows over gRPC: time", ours.seconds, theirs.seconds, "s", 1.2)
    yield ratio("send over gRPC: peak memory", ours.megabytes, theirs.megabytes, "MiB", 1.25)


def concurrency(folder, scale, runs):
    requests = 200 * scale
    np.save(data := folder / "rows.npy", np.ones((4 * requests, 1), "float32"))
    with servers.triton("slow", repository=MODELS) as triton:
        send = [SERVEDEBUG, "send", data, "--url", triton.url, "-m", "slow", "--batch-size", "auto", "--concurrency"]
        four, one = side_by_side(min(runs, 3), ([*send, "4"], 0), ([*send, "1"], 0))
    yield ratio(f"{requests:,} requests, four at a time: time", four.seconds, one.seconds, "s", 1 / 3)
