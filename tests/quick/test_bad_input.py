"""No input gives a traceback, a hang or an escape, and every way of ending is clean."""

import cProfile
import io
import json
import os
import pty
import resource
import signal
import subprocess
import time
import zipfile
from functools import cache
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import servedebug
from servedebug.formats.compression import deflate
from tests.support.cli import COMMAND, IRIS, cli, entry, infer_body, process
from tests.support.mocks import on_socket
from tests.support.proxy import wait_for
from tests.support.servers import FIXTURES, SAVED_MODELS, TRITON_MODELS
from tools import fuzzing

IRIS_SPEC = TRITON_MODELS / "iris"
FUZZED = fuzzing.targets()
PIECES = st.binary(max_size=4) | st.sampled_from(
    [b"[", b"]", b"{", b"}", b'"', b"'", b",", b":", b"\\", b"-1", b"null", b"[]", b"{}", b"9" * 30, b"\n"]
)


@cache
def seeds_of(name):
    return FUZZED[name].seeds()


@pytest.mark.parametrize("name", FUZZED)
@settings(max_examples=60)
@given(st.data())
def test_damaged_input_raises_only_our_own_errors(name, data):
    text = data.draw(st.sampled_from(seeds_of(name)))
    for _ in range(data.draw(st.integers(0, 4))):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + data.draw(PIECES) + text[at + data.draw(st.integers(0, 8)) :]
    assert FUZZED[name].run(text) is None


@pytest.mark.parametrize("path", sorted((FIXTURES / "fuzz").iterdir()), ids=lambda path: path.name)
def test_inputs_that_fuzzing_found(path):
    assert FUZZED[path.name.partition("-")[0]].run(path.read_bytes()) is None


def npy_claiming(shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape})
    return file.getvalue()


def zip_bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.npy", bytes(600 << 20))
    return file.getvalue()


EXCESSIVE = {
    "deep.json": (lambda: "[" * 10**6, 2),
    "deep-tensor.json": (lambda: IRIS.replace("[5.0,", "[" * 200 + "1" + "]" * 199 + ","), 2),
    "deep.py": (lambda: "[" * 10**5 + "]" * 10**5, 2),
    "bomb.json": (lambda: deflate(bytes(600 << 20), "gzip"), 2),
    "bomb.npz": (zip_bomb, 2),
    "header.npy": (lambda: npy_claiming((10**12,)), 2),
    "shape.json": (lambda: infer_body(entry("features", [10**12, 4], "FP32", [1])), 1),
    "digits.json": (lambda: IRIS.replace("5.0", "9" * 10**6), 0),
    "quotes.json": (lambda: '{"a": "' + '\\"' * 10**6, 1),
    "keys.json": (lambda: json.dumps({"inputs": [entry(f"x{n}", [1], "FP32", [1]) for n in range(5000)]}), 1),
}


@pytest.mark.parametrize("name", EXCESSIVE)
def test_excess_is_refused_within_a_cap_on_memory_and_time(name, write):
    content, code = EXCESSIVE[name]
    path, started = write(name, content()), time.monotonic()

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))

    checked = process("check", path, "--spec", IRIS_SPEC, preexec_fn=cap)
    assert checked.code == max(code, 1) and "Traceback" not in checked.err and "for this machine" not in checked.err
    assert time.monotonic() - started < 15


def keys(count):
    return {f"k{number}": [1] for number in range(count)}


GOOD = json.loads(IRIS)
WIDE = {
    "inputs": lambda count: {"inputs": [entry(name, [1], "FP32", [1]) for name in keys(count)]},
    "bare inputs": lambda count: {"inputs": [{"name": "a"}] * count},
    "outputs": lambda count: GOOD | {"outputs": [{"name": name} for name in keys(count)]},
    "parameters": lambda count: GOOD | {"parameters": keys(count)},
    "ignored keys": lambda count: GOOD | keys(count),
    "columns": lambda count: {"inputs": keys(count)},
}


@pytest.mark.parametrize("name", WIDE)
def test_work_grows_linearly_with_the_number_of_names(name):
    def calls(count):
        with cProfile.Profile() as profile:
            str(servedebug.fix(json.dumps(WIDE[name](count)), spec=IRIS_SPEC, unsafe=True).report)
        return sum(function.callcount for function in profile.getstats())

    assert calls(1600) < 2.5 * calls(800)


def test_a_flood_of_findings_is_cut_short_and_counted():
    report = servedebug.check(json.dumps(WIDE["outputs"](3000)), spec=IRIS_SPEC)
    assert (len(report.findings), sum(finding.count for finding in report.findings)) == (1000, 3000)


def test_hundreds_of_extra_columns_are_still_dropped():
    body = {"instances": [{"features": [1, 2, 3, 4]} | keys(200)]}
    fixed = servedebug.fix(json.dumps(body), spec=SAVED_MODELS / "keras_mlp", unsafe=True)
    assert json.loads(fixed.body) == {"instances": [{"features": [1, 2, 3, 4]}]}


@pytest.mark.parametrize("cell", ["9" * 200_000 + "x", "9" * 5000 + "e99"], ids=["text", "exponent"])
def test_a_long_cell(cell, write):
    done = process("check", write("a.csv", f"ids\n{cell}\n"), "--spec", SAVED_MODELS / "embed")
    assert done.code == 1 and not done.err


def test_many_blank_lines_are_no_signature(write):
    assert process("describe", write("blank.txt", "\n" * 10**6 + "x")).code == 2


def test_no_repair_is_offered_that_pads_to_an_absurd_shape():
    body = infer_body(entry("features", [10**7, 4], "FP32", [1]))
    assert [finding.fix for finding in servedebug.check(body, spec=IRIS_SPEC).findings] == [None]


def test_a_declared_shape_allocates_nothing_in_a_repair():
    done = cli(
        "fix",
        "-",
        "--unsafe",
        "--spec",
        TRITON_MODELS / "var_rows",
        stdin=infer_body(entry("points", [10**12, 3], "FP32", [1])),
    )
    assert done.code == 1 and len(done.stdout) < 200


def test_limits_can_be_set(monkeypatch, write, recorded_triton):
    monkeypatch.setenv("SERVEDEBUG_MAX_FILE_BYTES", "50")
    for path in (write("a.json", IRIS), "-", write("a.jsonl", IRIS)):
        assert "Set SERVEDEBUG_MAX_FILE_BYTES" in cli("check", path, "--no-model", stdin=IRIS).err
    monkeypatch.setenv("SERVEDEBUG_MAX_METADATA_BYTES", "50")
    assert cli("describe", "--url", recorded_triton.url).code == 3


HOSTILE = "\x1b]0;x\x07\x9b2J\u202e\n::error::x\r::stop-commands::x ##[error]x"


def test_text_from_outside_stays_text(write):
    spec = json.loads(cli("describe", IRIS_SPEC, "--json").stdout) | {
        "model": HOSTILE,
        "problems": [HOSTILE],
        "version": HOSTILE,
    }
    spec["signatures"][0]["inputs"][0]["name"] = HOSTILE
    hostile, body = write("spec.json", json.dumps(spec)), infer_body(entry(HOSTILE + "s", [1], HOSTILE, [HOSTILE]))
    answer = json.dumps({"outputs": {HOSTILE: [HOSTILE]}})
    runs = [cli("check", "-", "--spec", hostile, "--format", form, stdin=body) for form in ("text", "json")]
    runs += [
        cli("describe", hostile),
        cli("diff", IRIS_SPEC, hostile),
        cli("check", "-", "--no-model", stdin=f'{{"a": "{HOSTILE}"}}'),
    ]
    runs += [
        cli("decode", stdin=answer),
        cli("decode", stdin=json.dumps({"error": HOSTILE})),
        cli("check", HOSTILE, "--no-model"),
    ]
    runs += [cli("explain", f"does not have named input: {HOSTILE}")]
    for done in runs:
        text = done.out + done.err
        assert not set(text) & set("\x1b\x07\x9b\u202e") and "##[" not in text
        assert not any(line.lstrip().startswith("::") for line in text.splitlines())
    annotations = cli("check", "-", "--spec", hostile, "--format", "github", stdin=body).out.splitlines()
    assert annotations and all(line.startswith("::error file=-,") and "##[" not in line for line in annotations)


def on_a_terminal(*arguments, **environment):
    leader, follower = pty.openpty()
    subprocess.run(
        [*COMMAND, *arguments],
        stdout=follower,
        stderr=follower,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment,
    )
    os.close(follower)
    with open(leader, "rb", buffering=0) as screen:
        return screen.read(1 << 16)


def test_colour_only_on_a_terminal_and_never_with_no_color(write):
    arguments = ("check", write("a.json", IRIS), "--spec", IRIS_SPEC)
    assert b"\x1b[1;32m" in on_a_terminal(*arguments)
    assert b"\x1b" not in on_a_terminal(*arguments, NO_COLOR="1") + process(*arguments).stdout
    assert b"\x1b" not in on_a_terminal("fix", write("b.json", "{\x1b[2J"), "--no-model", NO_COLOR="1")


def test_a_closed_pipe(write):
    command = [*COMMAND, "check", write("log.jsonl", (IRIS + "\n") * 5000), "--spec", IRIS_SPEC, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        running.stdout.readline()
        running.stdout.close()
        assert (running.stderr.read(), running.wait()) == (b"", 141)


def test_ctrl_c():
    connections = []
    with on_socket(lambda connection: (connections.append(connection), time.sleep(20))) as port:
        running = subprocess.Popen(
            [*COMMAND, "describe", "--url", f"127.0.0.1:{port}"],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_for(lambda: connections)
        running.send_signal(signal.SIGINT)
        assert (running.communicate(timeout=5)[1].strip(), running.returncode) == (b"", 130)


def test_a_full_disk():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "describe", IRIS_SPEC], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "No space left" in done.stderr
    assert cli("describe", IRIS_SPEC, "-o", "/dev/full").code == 2


def test_a_locale_that_isnt_utf_8(write):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    path = write("é.json", '{"instances": [{"tëxt": "日本"}]}')
    done = process("check", path, "--spec", SAVED_MODELS / "text", env=ascii_only)
    assert (done.code, done.err) == (1, "") and "t\\xebxt" in done.out
    assert (
        process("fix", path, "--spec", SAVED_MODELS / "text", env=ascii_only).out == '{"instances": [{"text": "日本"}]}'
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["check"],
        ["check", "--nope"],
        ["nope"],
        ["check", "/"],
        ["check", "-"],
        ["describe", "--url", "a b"],
        ["decode", "--top", "0"],
    ],
)
def test_usage_errors_are_json_too(arguments):
    done = cli(*arguments, "--json")
    assert (done.code, done.json["ok"], done.json["schema"]) == (2, False, 1) and done.json["error"]["message"]


def test_a_bug_is_one_line(monkeypatch):
    monkeypatch.delenv("SERVEDEBUG_TRACEBACK")
    monkeypatch.setattr(import_module("servedebug.describe.api"), "describe_with", lambda options: 1 / 0)
    done = cli("describe")
    assert (done.code, done.err.count("\n")) == (4, 1) and "SERVEDEBUG_TRACEBACK=1" in done.err
