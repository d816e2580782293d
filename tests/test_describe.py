"""Signatures from every source, and how a server and model are found."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import requests

import servedebug
from tests.support import servers
from tests.support.cli import IRIS, cli, entry, infer_body
from tests.support.mocks import answering, forward
from tests.support.recordings import recorded
from tests.support.servers import FIXTURES, SAVED_MODELS, TRITON_MODELS, free_ports

LOADED = sorted({path.name for path in TRITON_MODELS.iterdir()} - {"broken_model", "not_loaded"})


def essence(model):
    """What every source can know."""
    document = model.to_dict()
    for signature in document["signatures"]:
        for spec in signature["inputs"]:
            spec.pop("features", None)
    return {
        key: value
        for key, value in document.items()
        if key not in ("source", "server_version", "versions", "preferred_batch_size")
    }


@pytest.mark.parametrize("name", LOADED)
def test_triton_over_http_over_grpc_and_on_disk(name, triton):
    live = essence(servedebug.describe(name, url=triton.url))
    for subject in (f"triton+{triton.grpc}/{name}", TRITON_MODELS / name, TRITON_MODELS / name / "config.pbtxt"):
        assert essence(servedebug.describe(subject)) == live
    metadata = requests.get(f"{triton.url}/v2/models/{name}").json()
    assert [spec["shape"] for spec in live["signatures"][0]["inputs"]] == [spec["shape"] for spec in metadata["inputs"]]


@pytest.mark.parametrize("name", sorted(path.name for path in SAVED_MODELS.iterdir()))
def test_tfserving_over_rest_over_grpc_and_on_disk(name, recorded_tfserving, recorded_tfserving_grpc):
    live = essence(servedebug.describe(name, url=recorded_tfserving.url))
    assert essence(servedebug.describe(name, url=recorded_tfserving_grpc)) == live
    assert essence(servedebug.describe(SAVED_MODELS / name)) == live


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
        "mid -> vector",
        "1 (READY), 2 (READY)",
        "Triton 2.51.0",
    ):
        assert fact in text
    listed = cli("describe", "--url", triton.url).out
    assert "No module named" in listed and "not loaded" in listed


@pytest.mark.parametrize(
    ("server", "path"),
    [
        ("triton", "/v2/models/iris"),
        ("triton", "/v2/models/iris/config"),
        ("tfserving", "/v1/models/keras_mlp/metadata"),
    ],
)
def test_a_saved_response(server, path, write):
    response = next(row["response"] for row in recorded(server, "get") if row["path"] == path)
    (spec,) = servedebug.describe(write("saved.json", response)).signature().inputs
    assert spec[:3] == ("features", "float32", (-1, 4))


def test_wide_characters_line_up(write):
    snapshot = json.dumps(servedebug.describe(TRITON_MODELS / "iris").to_dict()).replace("features", "特徴量")
    assert (
        "  input   特徴量  float32  [-1, 4]\n  output  echo    float32"
        in cli("describe", write("a.json", snapshot)).out
    )


def test_metadata_alone_doesnt_know_what_is_optional(write):
    response = next(row["response"] for row in recorded("triton", "get") if row["path"] == "/v2/models/optional_inputs")
    body = infer_body(entry("features", [1, 2], "FP32", [1, 2]), entry("user_id", [1, 1], "INT64", [1]))
    report = servedebug.check(body, spec=write("metadata.json", response))
    assert (report.ok, report.outcome) == (True, "uncertain")


@pytest.mark.parametrize(
    "encode", [lambda text: text.encode("utf-8-sig"), lambda text: text.replace("\n", "\r\n").encode("utf-16")]
)
def test_configs_as_windows_saves_them(encode, write):
    path = write("config.pbtxt", encode((TRITON_MODELS / "iris/config.pbtxt").read_text()))
    assert servedebug.describe(path).signatures == servedebug.describe(TRITON_MODELS / "iris").signatures


@pytest.mark.parametrize("name", ["keras_mlp", "sparse"])
def test_real_saved_model_cli_output_works_as_the_model(name, write):
    command = [Path(sys.executable).with_name("saved_model_cli"), "show", "--all", "--dir", SAVED_MODELS / name / "1"]
    text = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    expected = servedebug.describe(SAVED_MODELS / name).signatures
    assert servedebug.describe(write("pasted.txt", text)).signatures == servedebug.describe(text).signatures == expected
    done = cli("check", "-", "--model", write("pasted.txt", text), "--json", stdin='{"instances": [[1, 2, 3]]}')
    assert done.codes == [{"keras_mlp": "wrong-shape", "sparse": "unsupported-dtype"}[name]]


def test_an_ensemble_whose_steps_dont_fit(tmp_path):
    shutil.copytree(TRITON_MODELS, tmp_path, dirs_exist_ok=True)
    for name, old, new in (
        ("ens_score", "TYPE_FP32 dims: [4]", "TYPE_INT32 dims: [4]"),
        ("pipeline", 'key: "raw"', 'key: "input"'),
    ):
        config = tmp_path / name / "config.pbtxt"
        config.write_text(config.read_text().replace(old, new))
    assert servedebug.describe(TRITON_MODELS / "pipeline").problems == ()
    assert servedebug.describe(tmp_path / "pipeline").problems == (
        'the step "ens_scale" has no input "input"',
        'the step "ens_scale" needs "raw", and its input_map doesn\'t feed it',
        '"mid" is float32 [-1, -1] from the step "ens_scale", and the step "ens_score" takes int32 [-1, 4]',
    )


@pytest.mark.parametrize(
    "content", ["", "{", '{"schema": 1, "signatures": [3], "server": "triton"}', "max_batch_size: x", b"\xff\x00\x01"]
)
def test_a_file_that_is_no_signature(content, write):
    done = cli("describe", write("spec", content), "--json")
    assert (done.code, done.json["error"]["code"]) == (2, "unreadable-file")


@pytest.mark.parametrize("path", sorted((FIXTURES / "formats").glob("snapshot-*.json")), ids=lambda path: path.name)
def test_stored_snapshots_open_whole(path):
    stored = json.loads(path.read_text())
    opened = cli("describe", path, "--json").json
    assert {key: opened[key] for key in stored} == stored


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["Iris"], "unknown-model", 'Did you mean "iris"?'),
        (["versioned", "--model-version", "3"], "unknown-version", 'Use "1", "2"'),
        (["broken_model"], "model-unavailable", "No module named"),
        (["not_loaded"], "model-unavailable", "/load"),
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


def test_a_model_still_loading_is_no_verdict(recorded_triton):
    def loading(call):
        if call.path.endswith("index"):
            return 200, {}, b'[{"name": "slow", "version": "1", "state": "LOADING"}]'
        return forward(call, recorded_triton.url)

    with answering(loading) as mock:
        done = cli("check", "-", "--url", mock.url, "-m", "slow", "--json", stdin=IRIS)
    assert (done.code, done.json["outcome"], done.json["error"]["code"]) == (3, "uncertain", "model-loading")


def test_a_triton_model_without_a_config(tmp_path):
    (tmp_path / "bare/1").mkdir(parents=True)
    (tmp_path / "bare/1/model.onnx").touch()
    done = cli("describe", tmp_path / "bare")
    assert done.code == 2 and "has no config.pbtxt" in done.err and "--url" in done.err
    assert [model["name"] for model in cli("describe", tmp_path, "--json").json["models"]] == ["bare"]
    shutil.copytree(TRITON_MODELS / "iris", tmp_path / "iris")
    assert cli("check", "-", "--spec", tmp_path, "--json", stdin=IRIS).json["model"] == "iris"
