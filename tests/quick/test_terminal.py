"""The command in a narrow terminal, and the results in a notebook."""

import json
import os
import pickle
import re
import subprocess

import numpy as np
import pytest

import servedebug
from servedebug.cli.main import COMMANDS
from tests.support.cli import COMMAND, IRIS, cli, entry, infer_body
from tests.support.mocks import answering
from tests.support.scripts import execute
from tests.support.servers import FIXTURES, SAVED_MODELS, TRITON_MODELS
from tests.support.signatures import model_with

IRIS_SPEC = ("--spec", TRITON_MODELS / "iris")


@pytest.mark.parametrize("columns", [60, 80])
def test_text_fits_the_terminal_and_the_caret_still_points(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.chdir(FIXTURES)
    body = json.dumps({"instances": [[0.123456789] * 30 + [None] + [0.123456789] * 30]})
    lines = cli("check", "-", "--spec", "tfserving/models/keras_mlp", stdin=body).out.splitlines()
    assert max(map(len, lines)) <= columns
    spans = [(number, re.search(r"\^+", line)) for number, line in enumerate(lines) if "^" in line]
    row, value = (lines[number - 1][span.start() : span.end()] for number, span in spans)
    assert row.startswith("[[0.123456789, 0.1") and value == "null"


def test_a_body_is_never_wrapped(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert cli("fix", "-", *IRIS_SPEC, stdin=IRIS).out == IRIS
    assert f"+{IRIS}\n" in cli("fix", "-", *IRIS_SPEC, "--diff", stdin=IRIS.replace("FP32", "FP64")).out


@pytest.mark.parametrize("command", COMMANDS)
def test_help_opens_with_examples_and_ends_with_the_connection(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli(command, "--help").out
    assert text.split("\n\n")[1].startswith(f"Examples:\n  servedebug {command} ")
    assert max(map(len, text.splitlines())) <= 80
    if "--token" in text:
        assert (
            text.index("Options:")
            < text.index("Naming the model:")
            < text.index("Connection:")
            < text.index("--cacert")
        )


def test_a_mistyped_command_gets_a_suggestion():
    done = cli("chekc", "x.json")
    assert done.code == 2 and "Did you mean `servedebug check`?" in done.err


def test_a_failed_fix_keeps_a_large_result_off_the_terminal(tmp_path):
    body = infer_body(entry("features", [9000, 4], "FP32", [0.5] * 36000))
    done = cli("fix", "-", *IRIS_SPEC, "-o", tmp_path / "fixed.json", stdin=body)
    assert (done.code, done.out) == (1, "") and "wasn't written" in done.err


@pytest.mark.parametrize("name", ["missing/answer.json", "."])
def test_a_bad_output_path_is_refused_before_anything_is_sent(name, tmp_path):
    with answering(lambda call: None) as mock:
        done = cli("send", "-", *IRIS_SPEC, "--url", mock.url, "-o", tmp_path / name, stdin=IRIS)
    assert (done.code, mock.calls) == (2, [])


@pytest.mark.parametrize("command", [["fix"], ["check", "--json"], ["send", "--raw"]])
def test_json_never_goes_into_a_numpy_file(command, tmp_path):
    done = cli(*command, "-", *IRIS_SPEC, "-o", tmp_path / "out.npy", stdin=IRIS)
    assert done.code == 2 and not (tmp_path / "out.npy").exists()


def test_dev_stdout_adds_to_a_log(write):
    log = write("log", "earlier\n")
    with log.open("ab") as file:
        subprocess.run([*COMMAND, "fix", "-", *IRIS_SPEC, "-o", "/dev/stdout"], input=IRIS.encode(), stdout=file)
    assert log.read_text() == "earlier\n" + IRIS


@pytest.mark.parametrize(("server", "dtype"), [("triton", "float32"), ("triton", "float16"), ("tfserving", "float32")])
def test_a_script_builds_a_large_tensor_with_numpy(server, dtype, write):
    model = model_with(server, image=(dtype, (-1, 224, 224, 3)), ids=("int64", (-1, 512)))
    spec = write("spec.json", json.dumps(model.to_dict()))
    with answering(lambda call: (200, {}, b"{}")) as mock:
        script = cli("example", spec, "--url", mock.url, "--as", "python").stdout
        execute("python", script)
    (call,) = mock.calls
    assert len(script) < 4000
    assert servedebug.check(call.body, spec=model, headers=dict(call.headers)).outcome == "accepted"


def test_a_script_reads_a_querys_key_from_the_environment(monkeypatch):
    monkeypatch.setitem(os.environ, "QUERY_KEYS", "api_key=sesame99")
    with answering(lambda call: (200, {}, b"{}")) as mock:
        for form in ("curl", "python"):
            script = cli("example", IRIS_SPEC[1], "--url", f"{mock.url}/?api_key=sesame99", "--as", form).stdout
            assert b"sesame99" not in script
            execute(form, script)
    assert [call.path for call in mock.calls] == ["/v2/models/iris/infer?api_key=sesame99"] * 2


def test_a_python_caller_gets_no_shell_command():
    report = servedebug.check(IRIS.replace("FP32", "FP64"), spec=IRIS_SPEC[1])
    assert "servedebug.fix(...)" in str(report) and "servedebug fix" not in str(report)
    with pytest.raises(servedebug.ServerError, match=r"Pass url=\.\.\."):
        servedebug.describe("iris")
    assert pickle.loads(pickle.dumps(servedebug.check)) is servedebug.check


def test_results_have_short_reprs_and_give_arrays_back():
    image = np.random.default_rng(0).random((1, 224, 224, 3), "float32")
    model = model_with("triton", image=("float32", (-1, 224, 224, 3)))
    fixed = servedebug.fix({"Image": image}, spec=model)
    assert np.array_equal(fixed.arrays["image"], image)
    assert [spec.name for spec in (*model.inputs, *model.outputs)] == ["image", "y", "z"]
    many = servedebug.decode(json.dumps({"outputs": {f"y{number}": [1.0] * 999 for number in range(500)}}))
    for result in (fixed, fixed.report, model, many, servedebug.describe(SAVED_MODELS), many.outputs[0]):
        assert len(repr(result)) < 4000
