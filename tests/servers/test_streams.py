"""Streaming and stateful models, and what a conversion keeps, on real servers."""

import base64
import json

import numpy as np
import pytest

import servedebug
from tests.support import servers
from tests.support.cli import cli, entry, infer_body
from tests.support.scripts import execute
from tests.support.signatures import model_with

both_ports = pytest.mark.parametrize("port", ["url", "grpc"])


@both_ports
def test_text_has_nothing_between_its_pieces(port, triton):
    arguments = ("send", "-m", "word_stream", "--url", getattr(triton, port), "--set", "text_input=one two three")
    done = cli(*arguments, "--set", "max_tokens=2")
    assert (done.code, done.out) == (0, "onetwo\n")
    assert cli(*arguments, "--json").json["outputs"][0]["data"] == ["one", "two", "three"]


@both_ports
def test_a_stream_that_fails_keeps_its_text_and_gives_the_error(port, triton):
    done = cli("send", "-m", "word_stream", "--url", getattr(triton, port), "--set", "text_input=one fail two")
    assert done.code == 1 and done.out.startswith("one\n") and "generation failed" in done.out


@pytest.mark.parametrize("body", ['{"text_input": "a b"}', infer_body(entry("text_input", [1], "BYTES", ["a b"]))])
def test_either_form_of_json_goes_to_the_grpc_stream(body, triton):
    assert servedebug.send(body, url=triton.grpc, model="word_stream")["text_output"].tolist() == ["a", "b"]


def test_the_example_for_a_grpc_stream_runs(triton):
    arguments = ("word_stream", "--url", triton.grpc)
    assert cli("send", "-", "-m", *arguments, stdin=cli("example", *arguments).stdout).out == "example\n"
    assert b"example" in execute("tritonclient", cli("example", *arguments, "--as", "tritonclient").stdout)


@both_ports
def test_a_sequence_can_be_stepped_by_hand(port, triton):
    def step(value, *flags):
        parameters = [word for flag in ("sequence_id=4711", *flags) for word in ("--parameter", flag)]
        done = cli(
            "send", "-m", "stateful", "--url", getattr(triton, port), "--set", f"value={value}", *parameters, "--json"
        )
        return {output["name"]: output["data"][0][0] for output in done.json["outputs"]}

    assert step(3, "sequence_start=true") == {"value_out": 3, "started": 1}
    assert step(4, "sequence_end=true") == {"value_out": 4, "started": 0}


@both_ports
def test_chunks_in_flight_together_come_back_in_order(port):
    rows = np.arange(64, dtype="float32").reshape(-1, 1)
    with servers.triton("slow", repository=servers.FIXTURES / "batching") as slow:
        keywords = {"url": getattr(slow, port), "model": "slow", "batch_size": "auto", "concurrency": 4}
        assert np.array_equal(servedebug.send({"x": rows}, **keywords)["y"], rows)
        rows[40] = -1
        failed = servedebug.send({"x": rows}, **keywords)
    assert failed.outputs == [] and "rows 40 to 43" in failed.error and "negative" in failed.error


@pytest.mark.parametrize(("port", "batch_size"), [("url", 1), ("grpc", None), ("grpc", 1)])
def test_an_inputs_parameters_survive_splitting_and_conversion(port, batch_size, mlserver):
    blobs = [b"ab", b"cdefg", b"h"]
    as_base64 = {"parameters": {"content_type": "base64"}}
    texts = [base64.b64encode(blob).decode() for blob in blobs]
    body = infer_body(entry("text", [3], "BYTES", texts) | as_base64)
    spec = model_with("mlserver", text=("bytes", (-1,)))  # the model's own default for it is "str"
    result = servedebug.send(body, url=getattr(mlserver, port), model="decoded", spec=spec, batch_size=batch_size)
    assert [value for answer in result["decoded"].flat for value in json.loads(answer)["text"]] == list(
        map(repr, blobs)
    )
