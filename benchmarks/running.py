"""`--run` and `trace` beside starting a real Triton and sending it the request."""

import statistics
import time

import requests

from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import ratio, side_by_side
from tests.support import servers
from tests.support.damaged_python import MODELS, REQUESTS
from tests.support.small_python import write_chain


def _with_triton(runs, model, body, repository):
    """The median time until the answer is there. Stopping the server doesn't count."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        with servers.triton(model, repository=repository, flags=()) as server:
            requests.post(f"{server.url}/v2/models/{model}/infer", body, timeout=60).raise_for_status()
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def small_model(folder, scale, runs):
    request = REQUESTS / "scale.json"
    (ours,) = side_by_side(runs, ([SERVEDEBUG, "send", request, "--spec", MODELS / "scale", "--run"], 0))
    theirs = _with_triton(runs, "scale", request.read_bytes(), MODELS)
    yield ratio("send --run, beside starting Triton", ours.seconds, theirs, "s", 1 / 4)


def small_ensemble(folder, scale, runs):
    request, repository = REQUESTS / "scale.json", write_chain(folder / "models", "pass", "pass", "pass")
    (ours,) = side_by_side(runs, ([SERVEDEBUG, "trace", request, "--spec", repository, "-m", "chain", "--run"], 0))
    theirs = _with_triton(runs, "chain", request.read_bytes(), repository)
    yield ratio("trace --run, beside starting Triton", ours.seconds, theirs, "s", 1 / 2)
