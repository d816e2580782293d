"""`--run` beside starting a real Triton and sending it the request, and `trace` beside calling each step by hand."""

import statistics
import sys
import time
from functools import partial

import numpy as np
import requests

import servedebug
from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import in_one_process, ratio, script, side_by_side
from tests.support import servers
from tests.support.damaged_python import MODELS, REQUESTS
from tests.support.small_python import write_chain

STEP_BY_STEP = """
import sys
import numpy as np
import tritonclient.http as triton

client, request = triton.InferenceServerClient(sys.argv[1].removeprefix("http://")), np.load(sys.argv[2])

def call(model, x):
    tensor = triton.InferInput("x", list(x.shape), "FP32")
    tensor.set_data_from_numpy(x)
    y = client.infer(model, [tensor]).as_numpy("y")
    print(model, y.dtype, y.shape, y.min(), y.max(), np.isnan(y).sum())
    return y

x = request
for step in client.get_model_config("chain")["ensemble_scheduling"]["step"]:
    x = call(step["model_name"], x)
assert np.array_equal(x, call("chain", request))
"""


def _with_triton(runs, model, repository, call):
    """The median time until the answer is there. Stopping the server doesn't count."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        with servers.triton(model, repository=repository, flags=()) as server:
            call(server.url)
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def _posting(model, request):
    body = request.read_bytes()
    return lambda url: requests.post(f"{url}/v2/models/{model}/infer", body, timeout=60).raise_for_status()


def small_model(folder, scale, runs):
    request = REQUESTS / "scale.json"
    (ours,) = side_by_side(runs, ([SERVEDEBUG, "send", request, "--spec", MODELS / "scale", "--run"], 0))
    theirs = _with_triton(runs, "scale", MODELS, _posting("scale", request))
    yield ratio("send --run, beside starting Triton", ours.seconds, theirs, "s", 1 / 4)
    (here,) = in_one_process(runs, partial(servedebug.send, request, spec=MODELS / "scale", run=True))
    yield ratio("The same from Python", here, theirs, "s", 1 / 4)


def small_ensemble(folder, scale, runs):
    request, repository = REQUESTS / "scale.json", write_chain(folder / "models", "pass", "pass", "pass")
    (ours,) = side_by_side(runs, ([SERVEDEBUG, "trace", request, "--spec", repository, "-m", "chain", "--run"], 0))
    theirs = _with_triton(runs, "chain", repository, _posting("chain", request))
    yield ratio("trace --run, beside starting Triton", ours.seconds, theirs, "s", 1 / 2)


def _chain_for_many_rows(folder):
    repository = write_chain(folder / "models", "pass", "pass", "pass")
    for config in repository.glob("*/config.pbtxt"):
        config.write_text(config.read_text().replace("max_batch_size: 4", "max_batch_size: 100000000"))
    return repository


def large_request(folder, scale, runs):
    repository, rows = _chain_for_many_rows(folder), 4_000_000 * scale
    np.save(request := folder / "x.npy", np.random.default_rng(0).random((rows, 2), "float32"))
    (ours,) = side_by_side(runs, ([SERVEDEBUG, "trace", request, "--spec", repository, "-m", "chain", "--run"], 0))
    (here,) = in_one_process(runs, partial(servedebug.trace, request, spec=repository, model="chain", run=True))
    theirs = _with_triton(runs, "chain", repository, lambda url: script(STEP_BY_STEP, url, request)())
    yield ratio(f"trace --run of {rows:,} rows", ours.seconds, theirs, "s", 1 / 2)
    yield ratio("The same from Python", here, theirs, "s", 1 / 2)


def live_ensemble(folder, scale, runs):
    repository = _chain_for_many_rows(folder)
    with servers.triton("chain", repository=repository) as triton:
        for rows, target, target_here in ((2, 1.5, 5), (4_000_000 * scale, 1.5, 1.5)):
            np.save(request := folder / "x.npy", np.random.default_rng(0).random((rows, 2), "float32"))
            trace = [SERVEDEBUG, "trace", request, "--url", triton.url, "-m", "chain"]
            ours, theirs = side_by_side(
                runs, (trace, 0), ([sys.executable, "-c", STEP_BY_STEP, triton.url, request], 0)
            )
            yield ratio(f"trace of {rows:,} rows, live", ours.seconds, theirs.seconds, "s", target)
            ours_here = partial(servedebug.trace, request, url=triton.url, model="chain")
            times = in_one_process(runs, ours_here, script(STEP_BY_STEP, triton.url, request))
            yield ratio("The same from Python", *times, "s", target_here)
