"""Examples, sent to real servers in every form."""

import json
import subprocess
import sys

import pytest
import requests

import servedebug
from tests.support.cli import cli
from tests.support.mocks import answering
from tests.support.servers import SAVED_MODELS, TRITON_MODELS

MODELS = sorted({path.name for path in TRITON_MODELS.iterdir()} - {"broken_model", "not_loaded", "raises"})
SIGNATURES = [
    (path.name, signature.name)
    for path in sorted(SAVED_MODELS.iterdir())
    if path.name not in ("sparse", "dtypes")  # most of theirs can't travel over REST
    for signature in servedebug.describe(path).signatures
    if signature.inputs and signature.name != "websafe"  # whose graph decodes base64 of an image
]


def execute(form, script, folder=None):
    done = subprocess.run(["sh"] if form == "curl" else [sys.executable], input=script, capture_output=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", MODELS)
def test_every_form_gets_an_answer_from_real_triton(name, triton):
    example = servedebug.example(name, url=triton.url)
    assert [finding for finding in example.findings if finding.severity != "note"] == []
    response = requests.post(example.url, data=example.body, headers=example.headers)
    assert response.status_code == 200 and servedebug.decode(response).outputs
    assert execute("curl", cli("example", name, "--url", triton.url, "--as", "curl").stdout) == response.content
    assert b'"model_name"' in execute("python", cli("example", name, "--url", triton.url, "--as", "python").stdout)


@pytest.mark.parametrize("name", ["bf16_echo", "text_echo", "stateful", "half_embed", "session_ragged"])
def test_the_tritonclient_form(name, triton):
    output = servedebug.describe(TRITON_MODELS / name).signature().outputs[0].name
    for url in (triton.url, triton.grpc):
        assert output.encode() in execute("python", cli("example", name, "--url", url, "--as", "tritonclient").stdout)


@pytest.mark.parametrize(("model", "signature"), SIGNATURES)
def test_tensorflow_runs_it(model, signature, run_locally):
    example = servedebug.example(SAVED_MODELS / model, signature=signature)
    report = run_locally(model, example.body, example.url)
    assert (report.outcome, report.ok) == ("accepted", True)


def test_sizes_and_seed(triton):
    def inputs(name, *flags):
        return cli("example", TRITON_MODELS / name, *flags).json["inputs"]

    assert inputs("var_grid", "--batch", 2, "--dim", "grid=3,5")[0]["shape"] == [2, 3, 5]
    assert inputs("var_rows", "--dim", "points=6")[0]["shape"] == [6, 3]
    ids, mask, _ = inputs("bert_like", "--dim", 3)
    assert (ids["data"], mask["data"]) == ([0, 0, 0], [1, 1, 1])
    assert inputs("session_ragged", "--batch", 2, "--dim", 3)[1]["data"] == [0, 3, 6]
    assert inputs("iris") == inputs("iris", "--seed", 0) != inputs("iris", "--seed", 1)
    for flags in (["--batch", 9], ["--dim", "nope=1"], ["--dim", "x"]):
        assert cli("example", TRITON_MODELS / "iris", *flags).code == 2
    assert "SERVEDEBUG_MAX_ELEMENTS" in cli("example", TRITON_MODELS / "var_grid", "--dim", 10**6).err


@pytest.mark.parametrize("form", ["curl", "python", "tritonclient"])
@pytest.mark.parametrize(
    "name", ["x'; touch made; echo '$(touch made)`touch made`", 'x"""\nopen("made", "w")\n\x1b[0m\\']
)
def test_names_stay_text(form, name, write, tmp_path):
    snapshot = servedebug.describe(TRITON_MODELS / "iris").to_dict() | {"model": name}
    snapshot["signatures"][0]["inputs"][0]["name"] = name
    with answering(lambda call: (200, {}, b'{"outputs": []}')) as mock:
        script = cli("example", write("spec.json", json.dumps(snapshot)), "--url", mock.url, "--as", form).stdout
        execute(form, script, tmp_path)
    assert b"\x1b" not in script and not (tmp_path / "made").exists()
    assert json.JSONDecoder().raw_decode(mock.calls[0].body.decode("latin-1"))[0]["inputs"][0]["name"] == name
