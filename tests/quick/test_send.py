"""Sending: whole, in chunks, and through a server that fails."""

import json
from dataclasses import replace

import numpy as np
import pytest

import servedebug
from tests.support import made
from tests.support.cli import cli
from tests.support.mocks import answering, posts
from tests.support.recordings import case_named
from tests.support.servers import SAVED_MODELS

ROWS = np.arange(4000, dtype="float32").reshape(1000, 4)


def test_the_bytes_go_unchanged_and_raw_prints_the_answer(recorded_tfserving):
    case = case_named("tfserving", "keras-mlp-pretty-crlf")
    done = cli("send", "-", "--url", recorded_tfserving.url, "-m", "keras_mlp", "--raw", stdin=case["body"])
    assert (done.code, done.out, recorded_tfserving.calls[-1].body) == (0, case["response"], case["body"].encode())


def test_tfserving_in_chunks():
    def echo(call):
        return (
            200,
            {},
            json.dumps({"predictions": [row["features"][:3] for row in json.loads(call.body)["instances"]]}).encode(),
        )

    with answering(echo) as mock:
        result = servedebug.send(
            json.dumps({"instances": ROWS[:5].tolist()}), url=mock.url, spec=SAVED_MODELS / "keras_mlp", batch_size=2
        )
    assert len(posts(mock)) == 3 and result["output_0"].tolist() == ROWS[:5, :3].tolist()


@pytest.mark.parametrize("name", ["mlp-content", "classify-ok", "regress-ok", "half-output"])
def test_tfserving_over_grpc(name, recorded_tfserving_grpc, write):
    from tests.support.recordings import field

    call = case_named("tfserving", name, "grpc")
    sent = cli("send", write("request.pb", field(call, "request")), "--url", recorded_tfserving_grpc, "--json")
    assert sent.json["outputs"] == cli("decode", "--json", stdin=field(call, "response")).json["outputs"] != []


def test_a_loop_sends_each_calls_own_values_and_checks_them():
    model = made.triton(("a", "float32", (-1, 2)), ("b", "int64", (-1,)))
    answer = b'{"model_name": "m", "outputs": [{"name": "score", "datatype": "FP32", "shape": [2, 1], "data": [1, 2]}]}'
    payloads = [{"b": np.array([n, 7]), "a": np.full((2, 2), n, "float32")} for n in range(3)]
    payloads += [
        {"b": np.array([1, 2]), "a": np.array([[1, 2], [3, 4]], "float32").T},
        {"b": np.array([1, 2]), "a": np.full((2, 2), np.nan, "float32")},
        {"b": np.array([1, 2]), "a": np.ones((2, 2), ">f4")},
        {"b": np.array([1, 2]), "a": np.ones((2, 3), "float32")},
    ]
    with answering(lambda call: (200, {}, answer)) as mock:
        in_a_loop = [servedebug.send(payload, spec=model, url=mock.url) for payload in payloads]
        bodies = [call.body for call in mock.calls]
        apart = [servedebug.send(payload, spec=replace(model), url=mock.url) for payload in payloads]
        assert bodies == [call.body for call in mock.calls[len(bodies) :]]
        for token in ("first-token-1234", "second-token-5678"):
            servedebug.send(payloads[0], spec=model, url=mock.url, token=token)
            assert mock.calls[-1].headers["Authorization"] == f"Bearer {token}"
    assert [result.findings for result in in_a_loop] == [result.findings for result in apart]
    assert [finding.code for finding in in_a_loop[4].findings] == ["non-finite"] and not in_a_loop[-1]
