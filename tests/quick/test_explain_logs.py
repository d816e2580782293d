"""Whole logs: every line is read, each failure is given once, and its first cause leads."""

import gzip
import json
import sys
import tracemalloc

import pytest

import servedebug
from servedebug.explain import tables
from servedebug.explain.logs import MOST_FAILURES, read_text
from servedebug.explain.sources import blocks_of
from tests.support.cli import cli

NOISE = 'I0102 09:15:01.000000 1 http_server.cc:4580] "HTTP request: 2 /v2/models/net/infer"\n'
ERROR = "E0102 09:16:01.100000 1 infer_handler.cc:1] "
SHAPE = ERROR + "\"unexpected shape for input 'x' for model 'net'. Expected [-1,4], got [1,5]\"\n"
NO_VERSION = "at least one version must be available under the version policy of model"
ENGINE = (
    "[03/12/2025-09:14:03] [TRT] [E] 6: The engine plan file is not compatible with this version of TensorRT, "
    "expecting library version 8.6.1.6 got 10.0.1.6, please rebuild.\n"
)
TRACEBACK = """ERROR:    Exception in ASGI application
Traceback (most recent call last):
  File "/usr/lib/python3.11/site-packages/starlette/routing.py", line 7, in app
    raise Error("Field required")
  File "/app/service.py", line 21, in predict
    return scale(rows)
NameError: name 'scale' is not defined
"""


def not_loaded(model, reason):
    return f"{ERROR}\"failed to load '{model}' version 1: Internal: {reason}\"\n"


def failures(text, **keywords):
    """The first cause of each."""
    return list({cause.failure: cause for cause in servedebug.explain(text, **keywords).causes[::-1]}.values())[::-1]


MIXED = (
    NOISE
    + "W0102 09:15:00.1 1 metrics.cc:274] Cannot get CUDA device count, GPU metrics will not be available\n"
    + ENGINE
    + not_loaded("cars", "AttributeError: 'NoneType' object has no attribute 'num_bindings'")
    + SHAPE * 3
    + TRACEBACK
    + NOISE
    + ERROR
    + "the moon is in the wrong phase\n"
)


def test_each_failure_is_given_once_with_its_count():
    engine, shape, code = failures(MIXED)
    assert (engine.model, engine.cause) == ("cars", "release-mismatch")
    assert "10.0.1.6" in engine.message and "8.6.1.6" in engine.message and "num_bindings" in engine.help
    assert (shape.code, shape.count, shape.request_at_fault) == ("wrong-shape", 3, True)
    assert (code.file, code.line, code.excerpt) == ("/app/service.py", 21, "return scale(rows)")
    assert (code.writer, code.request_at_fault) == ("model-code", False)
    (unknown,) = servedebug.explain(MIXED).unexplained
    assert unknown.message == "the server logged: the moon is in the wrong phase"
    assert "(3 times)" in cli("explain", "-", stdin=MIXED).out


@pytest.mark.parametrize(
    "dress",
    [
        "triton-1  | {}".format,
        "\x1b[36mtriton_1  |\x1b[0m {}".format,
        "2025-01-02T03:04:05.123456789Z {}".format,
        "2025-01-02 03:04:05 {}".format,
        "[pod/triton-6d5f/server] 2025-01-02T03:04:05.123456789+01:00 {}".format,
        "2025-01-02T03:04:05.123456789Z stderr F {}".format,
        "kserve-container {}".format,
        "> {}".format,
        "\x1b[31m{}\x1b[0m\r".format,
        lambda line: json.dumps({"log": line + "\n", "stream": "stderr", "time": "2025"}, separators=(",", ":")),
    ],
)
@pytest.mark.parametrize("padding", [0, 600], ids=["short", "long"])
def test_prefixes_and_colours_change_nothing(dress, padding):
    lines = (NOISE * padding + MIXED + NOISE * padding).splitlines()
    assert servedebug.explain("".join(dress(line) + "\n" for line in lines)) == servedebug.explain(MIXED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_as_windows_saves_it(encoding, tmp_path):
    (log := tmp_path / "server.log").write_bytes((NOISE * 600 + MIXED).replace("\n", "\r\n").encode(encoding))
    assert servedebug.explain(log) == servedebug.explain(MIXED)


def test_a_compressed_log(tmp_path):
    (log := tmp_path / "server.log.gz").write_bytes(gzip.compress(MIXED.encode()))
    assert servedebug.explain(log) == servedebug.explain(MIXED)
    log.write_bytes(log.read_bytes()[:-20])
    assert "cut short" in cli("explain", log).err


def test_no_known_error_is_lost_in_a_long_log(monkeypatch):
    """The text isn't marked as an error. Only a gateway's bare status needs that, as its number is on any line."""
    monkeypatch.setattr(sys.modules[read_text.__module__], "_LONGEST_PASTE", 0)
    for row in tables.ordered():
        if row.table.writer != "gateway" and "\n" not in row.pattern.sample:
            found = servedebug.explain(NOISE + row.pattern.sample + "\n" + NOISE)
            assert found.recognized, row.pattern.sample


def test_a_long_log_takes_constant_memory_and_loses_no_model(tmp_path):
    models = [f"net_{number}" for number in range(12)]
    with (log := tmp_path / "server.log").open("w") as file:
        for model in models:
            file.write((NOISE * 999 + SHAPE) * 25 + not_loaded(model, NO_VERSION) + TRACEBACK)
    servedebug.explain(NOISE * 600 + MIXED)
    tracemalloc.start()
    found = failures(log)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [(cause.model, cause.count) for cause in found] == [(m, 1) for m in models] + [("net", 300), (None, 12)]
    assert peak < log.stat().st_size / 2


def test_an_entry_is_whole_wherever_a_block_ends(monkeypatch):
    monkeypatch.setattr(sys.modules[blocks_of.__module__], "_BLOCK", 41_017)
    (cause,) = servedebug.explain((TRACEBACK + NOISE) * 3000).causes
    assert cause.count == 3000


def test_a_log_on_one_line():
    log = (NOISE * 3000 + SHAPE + NOISE * 3000).replace("\n", "\\n")
    assert [cause.code for cause in failures(log)] == ["wrong-shape"]


def test_a_traceback_ends_where_it_ends():
    log = TRACEBACK + "shutting down now\n" + NOISE + TRACEBACK.replace("'scale'", "'shift'")
    first, second = failures(log)
    assert "'scale' is not defined (" in first.message and "'shift'" in second.message


def test_a_step_comes_before_the_ensemble_that_needs_it():
    log = f"{ERROR}Invalid argument: ensemble 'chain' depends on 'step' which has no loaded version\n"
    assert [cause.model for cause in failures(log + not_loaded("step", NO_VERSION))] == ["step", "chain"]


def test_what_only_follows_from_another_error_is_left_out():
    log = not_loaded("net", NO_VERSION) + "error: creating server: Internal - failed to load all models\n"
    assert len(servedebug.explain(log).causes) == 1


def test_a_sound_log_has_no_failure():
    log = (
        "2025-01-02 03:04:05.1: W dso_loader.cc:64] Could not load dynamic library 'libcuda.so.1'; dlerror: "
        "libcuda.so.1: cannot open shared object file\nI0102 09:15:01.0 1 a.cc:1] successfully loaded 'net'\n"
    )
    assert [cause.cause for cause in servedebug.explain(log + NOISE).causes] == ["loaded"]


def test_failures_past_the_limit_are_counted():
    names = [f"input_{number}" for number in range(MOST_FAILURES + 7)]
    found = servedebug.explain("".join(f"{ERROR}unexpected inference input '{name}' for model 'm'\n" for name in names))
    assert (len(found.causes), found.left_out) == (MOST_FAILURES, 7)


@pytest.mark.parametrize(
    ("banner", "keywords"),
    [
        ("NVIDIA Release 24.10 (build 1)\n", {}),
        ("| server_version                   | 2.51.0     |\n", {}),
        ("", {"server_version": "24.10"}),
        ("", {"server_version": "2.51"}),
    ],
)
def test_both_releases_are_named(banner, keywords):
    log = NOISE + not_loaded("net", "Unsupported model IR version: 11, max supported IR version: 10") + banner
    (cause,) = failures(log, **keywords)
    assert "IR version 11" in cause.message and "Triton 2.51 (24.10)" in cause.message and "25.08" in cause.help


@pytest.mark.parametrize(("release", "words"), [("22.07", "from the release 22.09"), ("24.10", "is imported")])
def test_the_release_settles_whether_a_name_is_newer_than_the_server(release, words):
    text = "AttributeError: module 'triton_python_backend_utils' has no attribute 'Logger'"
    assert words in servedebug.explain(text, server_version=release).causes[0].message


@pytest.mark.parametrize(
    ("text", "writer", "words"),
    [
        ('{"error": "the moon is in the wrong phase"}', "server", "servedebug check"),
        ("InferenceServerException: [StatusCode.INTERNAL] the moon is in the wrong phase", "server", "check"),
        ("<html><body>Something odd</body><center>nginx</center></html>", "gateway", "describe"),
        (
            'Traceback (most recent call last):\n  File "my ask.py", line 3\n    f()\nKeyError: 7',
            "client",
            "'my ask.py'",
        ),
    ],
)
def test_an_unknown_error_gets_its_writer_and_no_cause(text, writer, words):
    done = cli("explain", text, "--json")
    (clue,) = done.json["unexplained"]
    assert (done.code, done.json["causes"], clue["request_at_fault"]) == (1, [], None)
    assert clue["writer"] == writer and words in clue["help"]


def test_an_inner_step_gets_no_cause_that_only_a_client_can_have():
    text = "expected 2 inputs but got 1 inputs for model 'b'. Got input(s) ['x'], but missing required input(s) ['y']."
    assert "wrong-envelope" in [cause.code for cause in servedebug.explain(text).causes]
    assert "wrong-envelope" not in [cause.code for cause in servedebug.explain(f"in ensemble 'a', {text}").causes]


def test_a_path_in_the_text_shows_no_file_outside_the_spec(tmp_path):
    (tmp_path / "private.py").write_text("hidden = 1\n")
    (spec := tmp_path / "models").mkdir()
    for path in (tmp_path / "private.py", "../private.py", "/models/../private.py"):
        text = f"Failed to process the request(s) for model 'm_0', message: KeyError: 1\n\nAt:\n  {path}(1): execute"
        assert servedebug.explain(text, spec=spec).causes[0].excerpt is None


@pytest.mark.parametrize("name", ["sever.log", "logs/triton", "C:\\logs\\out.txt"])
def test_a_file_that_isnt_there_is_said(name):
    done = cli("explain", name)
    assert done.code == 2 and "no such file" in done.err


def test_a_traceback_is_the_reason_of_the_model_that_mlserver_named_before_it():
    log = (
        "2025-01-02 03:04:05,1 [mlserver] INFO - Couldn't load model 'iris'. Model will be removed from registry.\n"
        "2025-01-02 03:04:05,2 [mlserver] ERROR - An error occurred processing a model update of type 'Load'.\n"
        "Traceback (most recent call last):\n"
        '  File "/usr/lib/python3.11/site-packages/mlserver/registry.py", line 167, in _load_model\n'
        '  File "/usr/lib/python3.11/pickle.py", line 1088, in load\n'
        "KeyError: 0\n"
    )
    (cause,) = servedebug.explain(log).causes
    assert (cause.model, cause.cause) == ("iris", "release-mismatch") and "KeyError: 0" in cause.message


def test_a_traceback_in_a_box():
    text = """╭──────── Traceback (most recent call last) ────────╮
│ /usr/lib/site-packages/starlette/app.py:5 in call │
│ ❱  5 │   raise Error("Field required")            │
│ /bento/src/service.py:20 in predict               │
╰───────────────────────────────────────────────────╯
NameError: name 'scale' is not defined"""
    (cause,) = servedebug.explain(text).causes
    assert (cause.file, cause.line, cause.request_at_fault) == ("/bento/src/service.py", 20, False)


def test_only_triton_imports_a_module_named_model():
    text = "ModuleNotFoundError: No module named 'model'"
    assert "model.py itself" in servedebug.explain(f"UNAVAILABLE: Internal: {text}").causes[0].message
    assert 'imports "model"' in servedebug.explain(text).causes[0].message


def test_python_takes_a_logs_name_as_the_command_does(tmp_path):
    (log := tmp_path / "server.log").write_text(MIXED)
    assert servedebug.explain(str(log)) == servedebug.explain(MIXED)
