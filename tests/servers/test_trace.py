"""`trace` on a real Triton, over HTTP and gRPC, and with --run on the same files."""

import os
import shutil
from random import Random

import numpy as np
import pytest
import requests

import servedebug
from tests.support import servers
from tests.support.cli import cli
from tests.support.damaged_python import MODELS, REQUESTS
from tests.support.random_ensembles import FAULTS, write_random_ensemble

# Each step starts Python three times, so CI tries few. ENSEMBLES=80 ENSEMBLE_SEED=2 tries more, and others.
COUNT, SEED = int(os.environ.get("ENSEMBLES", "5")), int(os.environ.get("ENSEMBLE_SEED", "1"))
PLANTED = (None, *FAULTS, None)


@pytest.fixture(scope="module")
def triton():
    with servers.triton("scale", repository=MODELS) as server:
        yield server


def control(triton, name, action):
    body = {"parameters": {"unload_dependents": True}} if action == "unload" else {}
    answer = requests.post(f"{triton.url}/v2/repository/models/{name}/{action}", json=body, timeout=60)
    assert answer.ok, answer.text


def arrays(outputs):
    return {output.name: (output.dtype, output.shape, output.data.tolist()) for output in outputs}


@pytest.mark.parametrize("number", range(COUNT))
def test_the_planted_step_is_named_and_a_sound_ensemble_gets_its_own_answer(triton, number):
    repository, fault = triton.folder / "models", PLANTED[number * 2 % len(PLANTED)]
    made = write_random_ensemble(repository, f"random{number}", fault, Random(f"{SEED} {number}"))
    control(triton, made.name, "load")
    request = {"payload": made.inputs, "model": made.name, "parameter": {"shift": 3}}
    traces = [servedebug.trace(**request, url=url) for url in (triton.url, triton.grpc)]
    traces.append(servedebug.trace(**request, spec=repository, run=True))
    own = servedebug.send(**request, url=triton.url)
    here = servedebug.send(**request, spec=repository, run=True)
    control(triton, made.name, "unload")

    for trace in traces:
        assert (trace.culprit, trace.ok) == (made.planted, fault is None), f"{fault}\n{trace}"
        assert trace.finished == (own.error is None)
        assert arrays(trace.outputs) == arrays(own.outputs)
        assert not [finding for finding in trace.findings if finding.cause == "whole-differs"]
    assert (here.status, arrays(here.outputs)) == (own.status, arrays(own.outputs))


def around(triton, name, step, inputs, outputs, limit=0):
    """An ensemble of one step."""
    config = requests.get(f"{triton.url}/v2/models/{step}/config", timeout=10).json()
    text = f'platform: "ensemble" max_batch_size: {limit}\n'
    for side in ("input", "output"):
        for tensor in config[side]:
            if tensor["name"] in (inputs, outputs):
                text += f'{side} {{ name: "{tensor["name"]}" data_type: {tensor["data_type"]} dims: {tensor["dims"]} }}'
    maps = f'input_map {{ key: "{inputs}" value: "{inputs}" }} output_map {{ key: "{outputs}" value: "{outputs}" }}'
    text += f'ensemble_scheduling {{ step {{ model_name: "{step}" model_version: -1 {maps} }} }}'
    (triton.folder / "models" / name / "1").mkdir(parents=True)
    (triton.folder / "models" / name / "config.pbtxt").write_text(text)
    control(triton, name, "load")


def executions(triton, model):
    return requests.get(f"{triton.url}/v2/models/{model}/stats", timeout=10).json()["model_stats"][0]["execution_count"]


@pytest.mark.parametrize(
    ("step", "tensors", "words"),
    [("counter", ("step", "sum", 2), "keeps the state of a sequence"), ("stream", ("text", "word"), "is decoupled")],
)
def test_a_step_with_state_or_a_stream_is_refused_before_anything_is_sent(triton, step, tensors, words):
    control(triton, step, "load")
    around(triton, f"with_{step}", step, *tensors)
    for where in (("--url", triton.url), ("--spec", triton.folder / "models", "--run")):
        done = cli("trace", REQUESTS / f"{step}.json", "-m", f"with_{step}", *where)
        assert done.code == 2 and f'the step "{step}" {words}' in done.err
    assert executions(triton, step) == 0


def test_a_model_that_is_no_ensemble_is_left_to_send(triton):
    done = cli("trace", REQUESTS / "scale.json", "-m", "scale", "--url", triton.url)
    assert done.code == 2 and "`servedebug send`" in done.err and executions(triton, "scale") == 0


def test_a_whole_answer_that_differs_from_the_steps_is_pointed_out(triton):
    control(triton, "warm", "load")  # it counts the rows that it has seen
    around(triton, "with_warm", "warm", "x", "seen", 2)
    trace = servedebug.trace({"x": np.ones((1, 2), np.float32)}, model="with_warm", url=triton.url)
    assert trace.ok and [(each.cause, each.severity) for each in trace.findings] == [("whole-differs", "warning")]


def test_a_live_error_has_its_line_and_a_steps_saved_inputs_can_be_sent(triton, tmp_path):
    folder = shutil.copytree(MODELS / "words", triton.folder / "models/decoding")
    control(triton, "decoding", "load")
    around(triton, "with_decoding", "decoding", "text", "count", 8)
    target = {"model": "with_decoding", "url": triton.url}

    trace = servedebug.trace({"text": np.array([[b"\xff"]], object)}, save=tmp_path, **target)
    (finding,) = trace.step("decoding").findings
    assert (trace.culprit, finding.file, finding.line) == ("decoding", str(folder / "1/splitting.py"), 2)
    alone = servedebug.send(tmp_path / "1-decoding.inputs.npz", model="decoding", url=triton.url)
    assert "UnicodeDecodeError" in alone.error

    refused = servedebug.trace({"text": [[" "]]}, **target)
    assert (refused.ok, refused.culprit, refused.request_at_fault) == (False, None, True)


def test_an_empty_stream_is_an_answer_that_lacks_its_outputs(triton):
    control(triton, "stream", "load")  # it gives a response for each word
    for where in ({"url": triton.url}, {"url": triton.grpc}, {"spec": MODELS, "run": True}):
        result = servedebug.send({"text": [" "]}, model="stream", **where)
        assert (result.status, result.error, result.outputs) == (200, None, [])
        assert "The stream ended" in result.findings[0].help
