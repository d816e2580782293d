"""Signatures from every source, and how a server and model are found."""

import threading

import pytest
import requests

import servedebug
from tests.support import servers
from tests.support.cli import IRIS, cli, entry, infer_body
from tests.support.mocks import answering, forward
from tests.support.servers import TRITON_MODELS, free_ports
from tests.support.signatures import essence

LOADED = sorted({path.name for path in TRITON_MODELS.iterdir()} - {"broken_model", "not_loaded"})


@pytest.mark.parametrize("name", LOADED)
def test_triton_over_http_over_grpc_and_on_disk(name, triton):
    live = essence(servedebug.describe(name, url=triton.url))
    for subject in (f"triton+{triton.grpc}/{name}", TRITON_MODELS / name, TRITON_MODELS / name / "config.pbtxt"):
        assert essence(servedebug.describe(subject)) == live
    metadata = requests.get(f"{triton.url}/v2/models/{name}").json()
    assert [spec["shape"] for spec in live["signatures"][0]["inputs"]] == [spec["shape"] for spec in metadata["inputs"]]


def test_what_a_person_sees(triton):
    text = "".join(
        cli("describe", name, "--url", triton.url).out
        for name in ("optional_inputs", "stateful", "word_stream", "pipeline", "versioned")
    )
    for fact in (
        "[-1, 1]  optional",
        "up to 4 rows",
        "needs a sequence_id",
        "generate_stream",
        "vector <- step 1: scaled",
        "1 (READY), 2 (READY)",
        "Triton 2.51.0",
    ):
        assert fact in text
    listed = cli("describe", "--url", triton.url).out
    assert "No module named" in listed and "not loaded" in listed


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["Iris"], "unknown-model", 'Did you mean "iris"?'),
        (["versioned", "--model-version", "3"], "unknown-version", 'Use "1", "2"'),
        (["broken_model"], "model-unavailable", "No module named"),
        (["not_loaded"], "model-unavailable", "--load-model"),
    ],
)
def test_a_model_that_isnt_there(arguments, code, words, triton):
    for url in (triton.url, triton.grpc):
        done = cli("describe", *arguments, "--url", url, "--json")
        assert (done.code, done.json["error"]["code"]) == (1, code) and words in done.err


def test_no_flags_are_needed_on_the_usual_ports(triton, recorded_tfserving, monkeypatch):
    with answering(lambda call: (200, {}, b"<html>a web app</html>")) as other:
        ports = (free_ports(1)[0], other.port, triton.url.rpartition(":")[2], recorded_tfserving.port)
        monkeypatch.setenv("SERVEDEBUG_PORTS", ",".join(map(str, ports)))
        monkeypatch.setenv("SERVEDEBUG_TOKEN", "not-for-strangers")
        assert cli("check", "-", "--json", stdin=IRIS).json["model"] == "iris"
        assert cli("describe", "bert_hf", "--json").json["server"] == "tfserving"
        assert cli("check", "-", "-m", "versioned", "--json", stdin='{"instances": []}').json["server"] == "tfserving"
        assert cli("send", "-", "--spec", TRITON_MODELS / "iris", stdin=IRIS).code == 0
        assert other.calls and not any("Authorization" in call.headers for call in other.calls)
    monkeypatch.setenv("SERVEDEBUG_PORTS", triton.grpc.rpartition(":")[2])
    assert cli("describe", "iris", "--json").json["source"].startswith("grpc://")


def test_flags_win_over_a_command_which_wins_over_the_environment(triton, recorded_triton, monkeypatch):
    monkeypatch.setenv("SERVEDEBUG_URL", triton.url)
    monkeypatch.setenv("SERVEDEBUG_MODEL", "var_rows")
    command = f"curl {recorded_triton.url}/v2/models/iris/infer -d '{IRIS}'"
    reports = [
        cli("check", "-", "--json", *flags, stdin=text).json
        for text, flags in ((IRIS, []), (command, []), (command, ["--url", triton.grpc]), (command, ["-m", "var_grid"]))
    ]
    assert [(report["source"], report["model"]) for report in reports] == [
        (triton.url, "var_rows"),
        (recorded_triton.url, "iris"),
        (triton.grpc, "iris"),
        (recorded_triton.url, "var_grid"),
    ]


def test_choosing_a_model(triton, recorded_tfserving):
    unclear = cli("check", "-", "--url", triton.url, stdin=infer_body(entry("x", [2], "FP32", [1, 2])))
    assert unclear.code == 2 and '"raises", "versioned"' in unclear.err
    assert cli("send", "-", "--url", triton.url, stdin=IRIS).code == 2
    assert "lists no models" in cli("check", "-", "--url", recorded_tfserving.url, stdin="{}").err

    def as_default(call):
        return forward(
            call._replace(path=call.path.replace("/model/", "/keras_mlp/").replace("s/model", "s/keras_mlp")),
            recorded_tfserving.url,
        )

    with answering(as_default) as mock:
        assert (
            cli("check", "-", "--url", mock.url, "--json", stdin='{"instances": [[1, 2, 3, 4]]}').json["model"]
            == "model"
        )


def test_wait_for_a_model_to_load():
    with servers.triton("iris") as server:
        loader = threading.Timer(0.5, requests.post, [f"{server.url}/v2/repository/models/var_rows/load"])
        assert cli("describe", "var_rows", "--url", server.url).code == 1
        loader.start()
        assert cli("describe", "var_rows", "--url", server.url, "--wait", 60).code == 0
        loader.join()
