"""The commands, beside what a user would run in their place."""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.measure import ratio, side_by_side
from tests.support import servers
from tests.support.cli import IRIS, cli, entry, infer_body

BIN = Path(sys.executable).parent
SERVEDEBUG = BIN / "servedebug"
IMAGE = (224, 224, 3)


def _spec(folder, server, signature):
    inputs = [{"name": "image", "dtype": "float32", "shape": [-1, *IMAGE], "optional": False}]
    document = {"schema": 1, "server": server, "model": "m", "max_batch_size": 0 if server == "triton" else None}
    (path := folder / f"{server}.json").write_text(
        json.dumps(document | {"signatures": [{"name": signature, "inputs": inputs, "outputs": []}]})
    )
    return path


def _loading(path, key):
    code = f"import json, sys, numpy; numpy.asarray(json.load(open(sys.argv[1])){key})"
    return [sys.executable, "-c", code, path], 0


def large(folder, scale, runs):
    generator, rows = np.random.default_rng(0), 32 * scale
    images = [json.dumps(generator.random(IMAGE).tolist()) for _ in range(32)] * scale
    tfserving, triton = _spec(folder, "tfserving", "serving_default"), _spec(folder, "triton", "default")
    path, text = folder / "request.json", '{"instances": [' + ", ".join(images) + "]}"

    path.write_text(text)
    ours, theirs = side_by_side(
        runs, ([SERVEDEBUG, "check", path, "--spec", tfserving], 0), _loading(path, "['instances']")
    )
    yield ratio(f"nested instances, {len(text) / 1e6:.0f} MB: time", ours.seconds, theirs.seconds, "s", 0.2)
    yield ratio("nested instances: peak memory", ours.megabytes, theirs.megabytes, "MiB", 0.3)

    start = text.rindex("[", 0, len(text) - 1000) + 1
    path.write_text(text[:start] + "null" + text[text.index(",", start) :])
    (finding,) = cli("check", path, "--spec", tfserving, "--json").json["findings"]
    assert (finding["line"], finding["column"]) == (1, start + 1)
    ours, theirs = side_by_side(
        runs, ([SERVEDEBUG, "check", path, "--spec", tfserving], 1), _loading(path, "['instances']")
    )
    yield ratio("one bad value near the end: time", ours.seconds, theirs.seconds, "s", 0.5)

    flat = ", ".join(images).replace("[", "").replace("]", "")
    path.write_text(
        f'{{"inputs": [{{"name": "image", "shape": {[rows, *IMAGE]}, "datatype": "FP32", "data": [{flat}]}}]}}'
    )
    ours, theirs = side_by_side(
        runs, ([SERVEDEBUG, "check", path, "--spec", triton], 0), _loading(path, "['inputs'][0]['data']")
    )
    yield ratio("flat Triton data: time", ours.seconds, theirs.seconds, "s", 0.5)


def describe(folder, scale, runs):
    """A tenth of a second is noisy, so this and `small` take five times the runs."""
    model = servers.SAVED_MODELS / "bert_hf/1"
    ours, theirs = side_by_side(
        runs * 5, ([SERVEDEBUG, "describe", model], 0), ([BIN / "saved_model_cli", "show", "--all", "--dir", model], 0)
    )
    yield ratio("describe a SavedModel: time", ours.seconds, theirs.seconds, "s", 1 / 30)


def small(folder, scale, runs):
    (path := folder / "request.json").write_text(IRIS)
    fetch = "import sys, tritonclient.http as t; t.InferenceServerClient(sys.argv[1]).get_model_metadata('iris')"
    with servers.triton("iris") as triton:
        check = [SERVEDEBUG, "check", path, "--url", triton.url, "--model", "iris"]
        ours, theirs = side_by_side(
            runs * 5, (check, 0), ([sys.executable, "-c", fetch, triton.url.removeprefix("http://")], 0)
        )
    yield ratio("small request, live server: time", ours.seconds, theirs.seconds, "s", 1)


def _log_lines(count):
    """Every line has values of its own, and every tenth is at fault."""
    rows = np.random.default_rng(0).random((count, 4)).tolist()
    for number, row in enumerate(rows):
        yield infer_body(entry("features", [1, 4], "FP64" if number % 10 == 9 else "FP32", row), id=str(number)) + "\n"


def log(folder, scale, runs):
    checks = []
    for count in (100_000 * scale, 10_000):
        (path := folder / f"{count}.jsonl").write_text("".join(_log_lines(count)))
        checks.append(([SERVEDEBUG, "check", path, "--spec", servers.TRITON_MODELS / "iris"], 1))
    code = "import json, sys, numpy\nfor x in open(sys.argv[1]): numpy.asarray(json.loads(x)['inputs'][0]['data'])"
    long, short, theirs = side_by_side(min(runs, 3), *checks, ([sys.executable, "-c", code, path], 0))
    yield ratio("10,000-line log: time", short.seconds, theirs.seconds, "s", 5)
    yield ratio(f"{100_000 * scale:,}-line log: time", long.seconds, short.seconds, "s", 11 * scale)
    yield ratio(f"{100_000 * scale:,}-line log: peak memory", long.megabytes, short.megabytes, "MiB", 1.05)
