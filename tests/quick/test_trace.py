"""`trace --run`: the blame, the odd values, and saved traces."""

import json
import shutil

import numpy as np
import pytest

import servedebug
from tests.support.cli import cli
from tests.support.small_python import X, write_chain, write_model


def traced(repository, *bodies, **keywords):
    return servedebug.trace(X, model="chain", spec=write_chain(repository, *bodies), run=True, **keywords)


REFUSE = "return [pb_utils.InferenceResponse(error=pb_utils.TritonError('no', pb_utils.TritonError.INVALID_ARG))]"


@pytest.mark.parametrize(
    ("bodies", "culprit", "request_at_fault"),
    [
        (["x = np.repeat(x, 2, 0)", "x = x[::2]"], None, False),
        (["x = np.repeat(x, 2, 0)", "x = x[:1]"], "s1", False),
        (["x = x[:1]", "x = np.repeat(x, 3, 0)", "x = x[:1]"], "s0", False),
        (["x = np.repeat(x, 3, 0)", "pass"], "s0", False),
        (["x = x[:0]", "pass"], "s0", False),
        ([REFUSE, "pass"], None, True),
        (["pass", REFUSE], None, True),
        (["x = x + 1", REFUSE], "s1", False),
        ([REFUSE.replace("'no'", "'int object is not subscriptable'")], "s0", False),
        (["pass", "return"], "s1", False),
        (["pass", "def broken(:"], "s1", False),
    ],
)
def test_who_is_blamed(tmp_path, bodies, culprit, request_at_fault):
    trace = traced(tmp_path, *bodies)
    assert (trace.culprit, trace.request_at_fault) == (culprit, request_at_fault), trace
    assert trace.ok == (not culprit and not request_at_fault)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("boxes", [0, 5])
def test_a_fixed_first_size_is_not_taken_for_rows(tmp_path, boxes):
    """An image's planes are as many as the boxes found in it, and the last step takes a batch of 1 to 4."""
    write_chain(tmp_path, "x = np.resize(x, (5, 2))", f"x = x[:{boxes}]", "pass")
    for name, shapes in {"chain": ([-1, 2], [-1, 2]), "s0": ([-1, 2], [5, 2]), "s1": ([5, 2], [-1, 2])}.items():
        config = tmp_path / name / "config.pbtxt"
        edit(config, "max_batch_size: 4", "")
        edit(config, "dims: 2 } output", f"dims: {shapes[0]} }} output")
        edit(config, "dims: 2 }", f"dims: {shapes[1]} }}")
    trace = servedebug.trace(X, model="chain", spec=tmp_path, run=True)
    assert trace.culprit == "s1" and "should be 1 to 4 rows" in str(trace)


def test_a_batch_is_blamed_where_a_step_without_one_refuses_it(tmp_path):
    write_chain(tmp_path, "x = np.repeat(x, 2, 0)", "pass")
    for name in ("chain", "s1"):
        edit(tmp_path / name / "config.pbtxt", "max_batch_size: 4", "")
    assert servedebug.trace({"x": X["x"][0]}, model="chain", spec=tmp_path, run=True).culprit == "s0"


def nested(repository, *bodies):
    """The ensemble "outer" calls "chain", and then "last"."""
    write_chain(repository, *bodies)
    write_model(repository, "pass", name="last")
    shutil.copytree(repository / "chain", repository / "outer")
    edit(repository / "outer/config.pbtxt", '"s0"', '"chain"')
    edit(repository / "outer/config.pbtxt", '"s1"', '"last"')
    return repository


@pytest.mark.parametrize("place", [0, 1])
def test_send_and_explain_follow_a_tensor_into_an_inner_ensemble(tmp_path, place):
    bodies = ["x = x.astype(np.int32)" if each == place else "pass" for each in range(2)]
    result = servedebug.send(X, model="outer", spec=nested(tmp_path, *bodies), run=True)
    for said in (result.findings[0], servedebug.explain(result.error, spec=tmp_path).causes[0]):
        assert f'"s{place}"' in said.message and "outer" in said.help


def test_send_names_the_step_that_wrote_a_wrong_output(tmp_path):
    repository = write_chain(tmp_path, "pass", "x = x.astype(np.int32)")
    (finding,) = servedebug.send(X, model="chain", spec=repository, run=True).findings
    assert 'The step "s1" writes it' in finding.help and "trace" in finding.help


def test_crossed_wires_are_pointed_out(tmp_path):
    folder = write_chain(tmp_path, "pass")
    extra = "".join(f'input {{ name: "{name}" data_type: TYPE_FP32 dims: 2 }}' for name in ("left", "right"))
    for name in ("chain", "s0"):
        edit(folder / name / "config.pbtxt", "max_batch_size: 4", f"max_batch_size: 4 {extra}")
    crossed = 'input_map { key: "left" value: "right" } input_map { key: "right" value: "left" }'
    edit(folder / "chain/config.pbtxt", "output_map", f"{crossed} output_map")
    trace = servedebug.trace(X | {"left": X["x"], "right": X["x"]}, model="chain", spec=folder, run=True)
    assert trace.ok and [finding.code for finding in trace.findings] == ["ensemble-wiring"]
    assert "but see the warning" in str(trace)


@pytest.mark.parametrize(("body", "cause"), [("x = x * np.nan", "non-finite"), ("x = x * 0", "constant")])
def test_odd_values_are_pointed_out_only_where_they_first_appear(tmp_path, body, cause):
    trace = traced(tmp_path, "pass", body, "x = x + 1")
    assert [[finding.cause for finding in step.findings] for step in trace.steps] == [[], [cause], []]
    assert trace.ok and 'look at "s1"' in str(trace)


def test_a_step_that_cannot_run_here_is_not_blamed(tmp_path):
    trace = traced(tmp_path, "pass", "pb_utils.Tensor('y', x).to_dlpack()")
    assert (trace.ok, trace.culprit, trace.steps[0].ok) == (False, None, True) and "uncertain" in str(trace)


def test_the_report_for_scripts_and_for_people(tmp_path, write, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    repository = write_chain(tmp_path / "models", "x = x.astype(np.int32)", "pass")
    arguments = ("trace", "--set", "x=[[1, 2]]", "-m", "chain", "--spec", repository, "--run")
    report = cli(*arguments, "--json").json
    (step,) = report["steps"]
    assert (report["ok"], report["culprit"], report["findings"], report["not_reached"]) == (False, "s0", [], ["s1"])
    assert (step["model"], step["error"], step["findings"][0]["code"]) == ("s0", None, "answer-mismatch")
    assert step["outputs"] == [{"name": "y", "dtype": "int32", "shape": [1, 2], "min": 1, "max": 2, "non_finite": 0}]
    done = cli(*arguments)
    words = " ".join(done.out.split())
    assert done.code == 1 and "y int32 [1, 2] 1 to 2 should be float32 s1 - not reached" in words
    assert 'Triton blames "s1", which only reads it' in words


def test_two_saved_traces_part_at_the_first_step_that_differs(tmp_path):
    for name, bodies in {
        "a": ["pass", "pass", "pass"],
        "b": ["pass", "x = x + 1", "pass"],
        "c": ["pass", "1 / 0"],
    }.items():
        traced(tmp_path / f"models_{name}", *bodies, save=tmp_path / name)
    a, b, c = (tmp_path / name for name in "abc")
    assert servedebug.compare(a, a).ok and servedebug.compare(a, b, atol=2).ok
    done = cli("compare", a, b, "--json")
    assert (done.code, done.json["step"]) == (1, "s1")
    assert servedebug.compare(a, c).step == "s1" and "gave no answer in B" in str(servedebug.compare(a, c))

    alone = servedebug.send(b / "2-s1.inputs.npz", spec=tmp_path / "models_b/s1", run=True)
    assert servedebug.compare(b / "2-s1.outputs.npz", alone).ok


def test_saving_replaces_an_earlier_trace_and_nothing_else(tmp_path):
    saved = tmp_path / "saved"
    traced(tmp_path / "long", "pass", "pass", save=saved)
    (saved / "notes.txt").write_text("mine")
    traced(tmp_path / "short", "pass", save=saved)
    assert sorted(path.name for path in saved.iterdir()) == [
        "1-s0.inputs.npz",
        "1-s0.outputs.npz",
        "notes.txt",
        "trace.json",
    ]
    target = {"model": "chain", "spec": tmp_path / "short", "run": True, "save": saved}
    with pytest.raises(servedebug.UsageError, match="is one of the inputs"):
        servedebug.trace(saved / "1-s0.inputs.npz", **target)
    (saved / "trace.json").write_text(json.dumps({"traceEvents": []}))
    with pytest.raises(servedebug.UsageError, match="no trace of ours"):
        servedebug.trace(X, **target)


def test_a_saved_trace_keeps_any_bytes(tmp_path):
    repository = write_chain(tmp_path / "models", "pass")
    for config in repository.glob("*/config.pbtxt"):
        config.write_text(config.read_text().replace("TYPE_FP32", "TYPE_STRING"))
    strings = np.array([[b"\xff\x00", "é".encode()]], object)
    servedebug.trace({"x": strings}, model="chain", spec=repository, run=True, save=tmp_path / "saved")
    alone = servedebug.send(tmp_path / "saved/1-s0.inputs.npz", spec=repository / "s0", run=True)
    assert alone["y"].tolist() == [[b"\xff\x00", "é"]]
