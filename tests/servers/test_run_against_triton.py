"""Python models, sound and damaged, with --run and on a real Triton. The two must load, fail and answer alike."""

import json
import os
import re
import shutil
from random import Random

import pytest
import requests

import servedebug
from tests.support import servers
from tests.support.damaged_python import MODELS, REQUESTS, SOUND, write_damaged

# Each model starts Python three times, so CI tries few. DAMAGED_MODELS=300 DAMAGE_SEED=2 tries more, and others.
COUNT, SEED = int(os.environ.get("DAMAGED_MODELS", "14")), int(os.environ.get("DAMAGE_SEED", "1"))
# A warm-up that fails may crash the server, or keep it from loading any other model.
BASES = [name for name in SOUND if name != "warm"]


@pytest.fixture(scope="module")
def triton():
    with servers.triton("scale", repository=MODELS, flags=()) as server:
        yield server


def comparable(error):
    """The frames of Python's importer and of pb_utils aren't the model's, and addresses differ between processes."""
    if error.startswith("data:"):
        error = json.loads(error.removeprefix("data:"))["error"]
    error = re.sub(r"(<frozen [\w.]+>|\S+(triton_python_backend_utils|/lib/python3\S+)\.py)\(\d+\): \S+", "", error)
    error = re.sub(r"0x[0-9a-f]+|'1' from .*|\(/\S+triton_python_backend_utils.py\)|\(unknown location\)", "", error)
    error = re.sub(r"are supported:.*Invoked with", "", error, flags=re.S)  # newer releases take more arguments
    return re.sub(r"\s|At:(?=\s*(;|$))", "", error)


def outcome_of(result):
    outputs = {output.name: (output.dtype, output.shape, output.data.tolist()) for output in result.outputs}
    return comparable(result.error or ""), result.status, outputs


def on_triton(triton, name, request, patience):
    loaded = requests.post(f"{triton.url}/v2/repository/models/{name}/load", timeout=60)
    if not loaded.ok:
        return comparable(loaded.json()["error"]), loaded.status_code, {}
    try:
        return outcome_of(servedebug.send(request, url=triton.url, model=name, force=True, timeout=patience, retries=0))
    except servedebug.ServerError as error:
        if "the response is empty" in str(error):
            return "", 200, {}
        assert error.code == "timeout", error
        return "no answer"
    finally:
        if name != "scale":
            requests.post(f"{triton.url}/v2/repository/models/{name}/unload", timeout=60)


def both(triton, name, request):
    """The model runs in the server's own Python, which has NumPy 1 and no servedebug."""
    python = servers.installed("triton") / "bin/python"
    here = servedebug.send(request, spec=triton.folder / "models" / name, run=True, python=python, force=True)
    if here.status is None:
        return "no answer", on_triton(triton, name, request, patience=1)
    there = on_triton(triton, name, request, patience=30)
    if here.error and here.error.startswith("the model won't load"):  # a fault of the config is in lint's words
        return ("loadfailed", 400, {}), (there[0][:10], *there[1:])
    return outcome_of(here), there


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_gives_tritons_answer(triton, name):
    here, there = both(triton, name, REQUESTS / f"{name}.json")
    assert here == there and here[1] == 200 and here[2]


@pytest.mark.parametrize("number", range(COUNT))
def test_a_damaged_model_does_what_it_does_on_triton(triton, number):
    base, name = BASES[number % len(BASES)], f"damaged{number}"
    source = write_damaged(triton.folder / "models", name, base, Random(f"{SEED} {number}"))
    here, there = both(triton, name, REQUESTS / f"{base}.json")
    assert here == there, f"here: {here}\nthere: {there}\n{source}"


ECHO = """
import json, sys
import numpy as np
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def initialize(self, args):
        self.seen = [__name__, args | {"model_config": json.loads(args["model_config"])}, pb_utils.get_model_dir()]

    def execute(self, requests):
        request = requests[0]
        self.seen += [request.request_id(), request.parameters(), sorted(request.requested_output_names())]
        self.seen += [sorted(name for name in dir(pb_utils) if name[0] != "_")]
        return [pb_utils.InferenceResponse([pb_utils.Tensor("first", np.array([[json.dumps(self.seen)]] * 2, object))])]
"""


def test_a_model_is_told_what_triton_tells_it(triton):
    folder = shutil.copytree(MODELS / "words", triton.folder / "models/echo")
    (folder / "1/model.py").write_text(ECHO)
    with (folder / "config.pbtxt").open("a") as config:
        config.write('dynamic_batching { } instance_group [{ kind: KIND_CPU }] parameters { key: "é" value { } }')
    here, there = both(triton, "echo", REQUESTS / "words.json")
    told_here, told_there = (json.loads(outcome[2]["first"][2][0][0]) for outcome in (here, there))
    assert told_here == told_there and "preferred_batch_size" in str(told_here)
