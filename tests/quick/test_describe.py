"""Signatures from every source, and how a server and model are found."""

import json
import shutil
import subprocess

import pytest

import servedebug
from tests.support import made
from tests.support.cli import COMMAND, IRIS, cli, entry, infer_body
from tests.support.mocks import answering, forward
from tests.support.recordings import recorded
from tests.support.servers import FIXTURES, SAVED_MODELS, TRITON_MODELS
from tests.support.signatures import essence


@pytest.mark.parametrize("name", sorted(path.name for path in SAVED_MODELS.iterdir()))
def test_tfserving_over_rest_over_grpc_and_on_disk(name, recorded_tfserving, recorded_tfserving_grpc):
    live = essence(servedebug.describe(name, url=recorded_tfserving.url))
    assert essence(servedebug.describe(name, url=recorded_tfserving_grpc)) == live
    assert essence(servedebug.describe(SAVED_MODELS / name)) == live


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
    # The command starts without the library that measures them.
    own_process = subprocess.run([*COMMAND, "describe", write("b.json", snapshot)], capture_output=True)
    assert "  input   特徴量  float32  [-1, 4]\n  output  echo    float32" in own_process.stdout.decode()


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
        'the step "ens_scale" has no input "input", only "raw"',
        '"mid" is TYPE_FP32 as the output "scaled" of the step "ens_scale", '
        'and TYPE_INT32 as the input "vector" of the step "ens_score"',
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


def test_the_default_signature_is_at_the_top_and_a_twin_is_shown_once(write):
    inputs = [("features", "float32", (-1, 4))]
    model = made.tfserving(*inputs, serve=inputs, other=[("text", "bytes", (-1,))])
    spec = write("spec.json", json.dumps(model.to_dict()))
    document, text = cli("describe", spec, "--json").json, cli("describe", spec).out
    assert [[each["name"] for each in document[side]] for side in ("inputs", "outputs")] == [["features"], ["score"]]
    assert text.count("features") == 1 and "the same as serving_default" in text and "text" in text
