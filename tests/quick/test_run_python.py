"""--run of a Python model: what a person sees, and what happens when the model misbehaves."""

import json
import os
import shutil
import sys
import textwrap

import numpy as np
import pytest

import servedebug
from tests.support import python_faults as faults
from tests.support import repositories
from tests.support.cli import cli, process
from tests.support.damaged_python import MODELS, REQUESTS
from tests.support.small_python import LINE, X, write_model

REQUEST = REQUESTS / "scale.json"


def test_a_failure_shows_the_models_own_frames_and_its_tensors(tmp_path):
    folder = write_model(tmp_path, "wide = np.ones((2, 3)); print('so far'); np.stack([x, wide])")
    done = process("send", REQUEST, "--spec", folder, "--run", "--json")
    (finding,) = done.json["findings"]
    assert (done.code, done.json["ok"], done.json["status"], done.err) == (1, False, 500, "so far\n")
    assert (finding["file"], finding["line"]) == (str(folder / "1/model.py"), LINE)
    assert {"input: x float32 [2, 2]", "variable: wide float64 [2, 3]"} <= set(finding["details"])
    assert "in stack" in str(finding["details"]) and "servedebug/running" not in done.out
    assert sorted(path.name for path in folder.rglob("*")) == ["1", "config.pbtxt", "model.py"]


@pytest.mark.parametrize(
    ("body", "flags"),
    [("pb_utils.Tensor('y', x.tolist())", ["--pdb"]), ("breakpoint()", []), ("import pdb; pdb.set_trace()", [])],
)
def test_a_debugger_stops_in_the_model_and_is_not_timed_out(tmp_path, body, flags):
    folder = write_model(tmp_path, body)
    commands = b"import time; time.sleep(1.6)\np x.sum() + 32\ncontinue\n"
    done = process("send", REQUEST, "--spec", folder, "--run", "--json", "--timeout", 1.5, *flags, input=commands)
    assert "42" in done.err and done.json["status"] == (500 if flags else 200)


@pytest.mark.parametrize(
    ("body", "cause", "outcome"),
    [
        ("import time; time.sleep(60)", "timeout", "uncertain"),
        ("import re; re.match('(a*)*b', 'a' * 99)", "timeout", "uncertain"),
        ("import ctypes; ctypes.string_at(0)", "crash", "rejected"),
        ("pb_utils.Tensor('y', x).to_dlpack()", "not-run", "uncertain"),
        ("raise AssertionError('Torch not compiled with CUDA enabled')", "not-run", "uncertain"),
        ("pb_utils.InferenceRequest('', 0, requests[0].inputs(), [], 'net').exec()", "no-answer", "rejected"),
    ],
)
def test_a_model_that_gives_no_answer_is_reported_at_its_line(tmp_path, body, cause, outcome):
    report = servedebug.check(REQUEST, spec=write_model(tmp_path, body), run=True, timeout=2)
    assert (report.outcome, report.findings[0].cause, report.findings[0].line) == (outcome, cause, LINE)


def test_what_only_a_server_has_is_uncertain_even_if_the_model_catches_everything(tmp_path):
    folder = write_model(tmp_path, "try: pb_utils.Tensor.from_dlpack('y', x)\nexcept Exception: pass")
    done = cli("send", REQUEST, "--spec", folder, "--run", "--json")
    assert done.json["error"]["code"] == "cannot-run" and "uncertain" in done.err and "DLPack" in done.err


def test_metrics_count_and_a_histogram_leaves_a_doubt(tmp_path):
    family = "pb_utils.MetricFamily(name='n', description='', kind=pb_utils.MetricFamily.{}).Metric(labels={{}})"
    counting = write_model(tmp_path, f"m = {family.format('COUNTER')}; m.increment(2); x = x * m.value()")
    result = servedebug.send(X, spec=counting, run=True)
    assert result["y"].tolist() == [[2, 4], [6, 8]] and not result.findings
    observing = write_model(tmp_path, family.format("HISTOGRAM") + ".observe(1)", name="other")
    assert servedebug.check(X, spec=observing, run=True).outcome == "uncertain"


def test_a_model_that_crashed_is_started_again_for_the_next_request(tmp_path, write):
    folder = write_model(tmp_path, "if x[0, 0] == 0: import os; os._exit(7)")
    lines = [REQUEST.read_text().strip().replace("[1,", f"[{first},") for first in (0, 1)]
    done = cli("send", write("log.jsonl", "\n".join(lines)), "--spec", folder, "--run", "--json")
    assert [each["status"] for each in done.documents] == [500, 200]
    assert done.documents[0]["error"]["message"] == "Stub process 'net_0' is not healthy."


def test_chunks_go_to_one_process_and_come_back_in_order():
    x = np.arange(22, dtype=np.float32).reshape(11, 2)
    result = servedebug.send({"x": x}, spec=MODELS / "scale", run=True, batch_size="auto", concurrency=3)
    assert result["scaled"].tolist() == (x * 2.5).tolist()


def test_a_thread_may_answer_after_execute_has_returned(tmp_path):
    body = """
        def later(sender):
            time.sleep(0.2)
            sender.send(pb_utils.InferenceResponse([pb_utils.Tensor('y', x)]), 1)
        return threading.Thread(target=later, args=[requests[0].get_response_sender()]).start()
    """
    folder = write_model(tmp_path, textwrap.dedent(body), "import threading, time")
    assert servedebug.send(X, spec=folder, run=True)["y"].tolist() == X["x"].tolist()


def test_classes_have_the_configs_labels(tmp_path):
    folder = write_model(tmp_path, "pass")
    config = folder / "config.pbtxt"
    config.write_text(config.read_text().replace('"y"', '"y" label_filename: "labels.txt"'))
    (folder / "labels.txt").write_text("cat\ndog\n")
    body = json.loads(REQUEST.read_text()) | {"outputs": [{"name": "y", "parameters": {"classification": 1}}]}
    assert servedebug.send(body, spec=folder, run=True)["y"].tolist() == [["2.000000:1:dog"], ["4.000000:1:dog"]]


def test_only_the_chosen_model_of_a_repository_runs_and_nothing_runs_unasked(tmp_path):
    write_model(tmp_path, "pass")
    other = write_model(tmp_path, "pass", f"open({str(tmp_path / 'ran')!r}, 'w')", name="other")
    assert servedebug.send(X, spec=tmp_path, model="net", run=True).ok
    assert servedebug.lint(other)[0].outcome == "uncertain" and servedebug.check(X, spec=other).ok
    assert not (tmp_path / "ran").exists()
    assert servedebug.lint(other, run=True)[0].outcome == "loads" and (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("top", "config", "outcome", "words"),
    [
        ("import absent_package", "", "fails", "--python"),
        ("open('model.py')", "", "fails", "os.path.dirname(__file__)"),
        ("def broken(:", "", "fails", "SyntaxError"),
        ("import time; time.sleep(60)", "", "uncertain", "--timeout"),
        (
            "import absent_package",
            'parameters { key: "EXECUTION_ENV_PATH" value { string_value: "/envs/own.tar.gz" } }',
            "uncertain",
            "--python",
        ),
    ],
)
def test_lint_runs_the_start_up_code(tmp_path, monkeypatch, top, config, outcome, words):
    monkeypatch.chdir(write_model(tmp_path, "pass", top, config) / "1")
    report = cli("lint", "..", "--run", "--json", "--timeout", 2).json
    assert (report["outcome"], report["findings"][0]["line"]) == (outcome, 2) and words in str(report["findings"])


def test_a_warm_up_that_fails_stops_the_load(tmp_path):
    path = shutil.copytree(MODELS / "warm", tmp_path / "warm") / "1/model.py"
    path.write_text(path.read_text().replace("return responses", "return responses[:1]"))
    (report,) = servedebug.lint(tmp_path, run=True)
    assert report.outcome == "fails" and "on the warm-up sample 'zeros'" in report.findings[0].message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--run", "--python", "/absent/python"], "is no program"),
        (["--run", "--python", shutil.which("false")], "didn't get as far as the model"),
        (["--python", sys.executable], "Pass --run as well"),
        (["--run", "--url", "127.0.0.1:1"], "Leave one out"),
        (["--run", "--raw"], "no response body"),
    ],
)
def test_options_that_cannot_work_are_refused(flags, words):
    done = cli("send", REQUEST, "--spec", MODELS / "scale", *flags)
    assert done.code == 2 and words in done.err


def test_run_never_sends_to_the_server_that_the_environment_names(monkeypatch):
    monkeypatch.setenv("SERVEDEBUG_URL", "grpc://127.0.0.1:1")
    assert servedebug.send(REQUEST, spec=MODELS / "scale", run=True)["total"].tolist() == [[7.5], [17.5]]


def test_compare_runs_two_python_models(tmp_path):
    same, doubled = write_model(tmp_path, "pass"), write_model(tmp_path, "x = x * 2", name="doubled")
    assert servedebug.compare(same, same, payload=X, run=True)
    assert not servedebug.compare(same, doubled, payload=X, run=True)


def test_a_loaded_model_runs_in_this_process_on_arrays_or_lists():
    before = list(sys.path), os.getcwd()
    with servedebug.load_model(MODELS / "words") as words, servedebug.load_model(MODELS / "both") as both:
        assert both.run({"counts": [[1, 2]]})["score"].tolist() == [[22.5]]
        answer = words.run({"text": [["née Smith"]]}, parameter={"suffix": "!"}, outputs=["first"])
        assert {name: array.tolist() for name, array in answer.items()} == {"first": [["née!".encode()]]}
    assert (sys.path, os.getcwd()) == before
    assert not {"1", "1.model", "arithmetic", "triton_python_backend_utils"} & set(sys.modules)
    with servedebug.load_model(MODELS / "stream") as stream:
        assert [each["word"][0] for each in stream.stream({"text": ["a b"]})] == [b"a", b"b"]


def test_two_loaded_models_each_import_their_own_helper(tmp_path):
    models = []
    for gain in (2, 3):
        folder = write_model(tmp_path, "from helper import GAIN; x *= GAIN", name=f"times{gain}")
        (folder / "1/helper.py").write_text(f"GAIN = {gain}")
        models.append(servedebug.load_model(folder))
    assert [model.run(X)["y"][0, 0] for model in models * 2] == [2, 3, 2, 3]


def test_a_loaded_model_raises_its_own_exception_and_the_servers_refusals(tmp_path):
    model = servedebug.load_model(write_model(tmp_path, "{}['key']"))
    with pytest.raises(KeyError) as raised:
        model.run(X)
    assert raised.traceback[-1].path.name == "model.py"
    with pytest.raises(servedebug.RequestError, match="data-type is 'FP64'"):
        model.run({"x": np.ones((1, 2))})
    with pytest.raises(servedebug.UsageError, match=r"can't hold 1\.5"):
        servedebug.load_model(MODELS / "front").run({"counts": [[1.5, 2]]})
    with pytest.raises(AttributeError, match="has no attribute 'Tensor'"):
        servedebug.load_model(write_model(tmp_path, "pass", "pb_utils.Tensor", name="early"))


def test_a_version_is_named_by_its_file_or_by_the_option(tmp_path):
    folder = write_model(tmp_path, "pass")
    newer = shutil.copytree(folder / "1", folder / "2") / "model.py"
    newer.write_text(newer.read_text().replace("pass", "x = x * 2"))
    assert servedebug.send(X, spec=folder, run=True)["y"][0, 0] == 2
    older = servedebug.send(X, spec=folder / "1/model.py", run=True)
    assert older["y"][0, 0] == 1 and "doesn't serve version 1" in older.notes[0]
    with pytest.raises(servedebug.ModelError, match="Its versions are 1, 2"):
        servedebug.load_model(folder, model_version=3)


def _written(root, name, config, source):
    return repositories.write_model(root, name, config, {"1/model.py": source})


def test_one_value_that_the_server_cannot_parse_undoes_the_whole_completion(tmp_path):
    lines = (faults.adding("input", "z"), faults.adding("output", "w", "FP32"), "return config")
    folder = _written(tmp_path, "m", repositories.CONFIG, faults.complete(*lines))
    (report,) = servedebug.lint(folder, run=True)
    assert report.outcome == "loads" and '"TYPE_FP32"' in report.findings[0].help
    assert servedebug.send(X, spec=folder, run=True)["y"].shape == (2, 2)
    (report,) = servedebug.lint(_written(tmp_path, "bare", None, faults.complete(*lines)), run=True)
    assert report.outcome == "fails"


def test_a_sequence_keeps_its_state(tmp_path):
    state = 'input_name: "sum" output_name: "next" data_type: TYPE_FP32 dims: [ 2 ]'
    first = 'initial_state { name: "zeros" data_type: TYPE_FP32 dims: [ 2 ] zero_data: true }'
    source = faults.changed(".as_numpy()", '.as_numpy() + pb_utils.get_input_tensor_by_name(request, "sum").as_numpy()')
    source = source.replace("[pb_utils.Tensor(", '[pb_utils.Tensor("next", x), pb_utils.Tensor(')
    folder = _written(
        tmp_path, "m", f"{repositories.CONFIG}sequence_batching {{ state {{ {state} {first} }} }}", source
    )
    with servedebug.load_model(folder) as model:
        for is_first, total in ((True, [[1, 2]]), (False, [[2, 4]]), (True, [[1, 2]])):
            answer = model.run({"x": [[1, 2]]}, parameter={"sequence_id": 1, "sequence_start": is_first})
            assert {name: array.tolist() for name, array in answer.items()} == {"y": total}


@pytest.mark.parametrize(("ending", "count"), [("); sender.send(None, 1)", 2), (", 1)", 1)])
def test_a_final_flag_that_comes_alone_is_an_empty_response_to_the_calling_model(tmp_path, ending, count):
    source = faults.changed("responses.append(", "sender = request.get_response_sender(); sender.send(")
    source = source.replace("]))", f"]){ending}").replace("return responses", "")
    _written(tmp_path, "plain", repositories.CONFIG + "model_transaction_policy { decoupled: true }", source)
    call = faults.CALL.replace("inputs=[]", "inputs=request.inputs()")
    source = faults.changed("x.astype(np.float32)", f"np.full_like(x, len(list({call}.exec(decoupled=True))))")
    assert servedebug.send(X, spec=_written(tmp_path, "m", repositories.CONFIG, source), run=True)["y"][0, 0] == count
