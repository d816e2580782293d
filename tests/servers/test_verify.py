"""`servedebug test` against real servers, and the same tests with --run."""

import shutil
import threading
from xml.etree import ElementTree

import numpy as np
import pytest
import requests

import servedebug
from tests.support import servers
from tests.support.cli import cli, entry, infer_body

CONFIG = """backend: "python"
max_batch_size: 8
input [{ name: "x" data_type: TYPE_FP32 dims: [3] }]
output [{ name: "y" data_type: TYPE_FP32 dims: [3] }]
instance_group [{ kind: KIND_CPU }]
"""
CODE = """import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, arguments):
        {start}

    def execute(self, requests):
        return [self.answer(pb.get_input_tensor_by_name(request, "x").as_numpy()) for request in requests]

    def answer(self, x):
        {check}
        return pb.InferenceResponse([pb.Tensor({tensor})])
"""
MODELS = {
    "sound": {},
    "dead": {"start": "raise RuntimeError('no weights')"},
    "silent": {"tensor": "'Y', x"},
    "wrong_type": {"tensor": "'y', x.astype(np.float64)"},
    "picky": {"check": "assert x.min() >= 1, 'ages start at 1'"},
    "stateful": {"config": "sequence_batching {}"},
}
SMOKE = {
    "sound": "passed",
    "dead": "failed",
    "silent": "failed",
    "wrong_type": "failed",
    "picky": "uncertain",
    "stateful": "uncertain",
}


def write_model(repository, name, start="pass", check="pass", tensor="'y', x * np.float32(0.3)", config=""):
    (repository / name / "1").mkdir(parents=True, exist_ok=True)
    # Python would take its cached code for a file of the same size that is written within the same second.
    shutil.rmtree(repository / name / "1/__pycache__", ignore_errors=True)
    (repository / name / "config.pbtxt").write_text(CONFIG + config)
    (repository / name / "1/model.py").write_text(CODE.format(start=start, check=check, tensor=tensor))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, parts in MODELS.items():
        write_model(folder, name, **parts)
    return folder


@pytest.fixture(scope="module")
def server(repository):
    with servers.triton(repository=repository) as running:
        yield running


@pytest.fixture
def answers(tmp_path):
    """Requests in four forms, without their answers."""
    for name in ("sound", "picky"):
        (tmp_path / "answers" / name).mkdir(parents=True)
        (tmp_path / "answers" / name / "body.json").write_text(infer_body(entry("x", [1, 3], "FP32", [1, 2, 3.5])))
    folder = tmp_path / "answers/sound"
    np.save(folder / "array.npy", np.float32([[4, 5.5, 6]]))
    np.savetxt(folder / "table.csv", np.arange(60).reshape(20, 3) + 0.5, delimiter=",")
    lines = [infer_body(entry("x", [1, 3], "FP32", [each, 2, 3])) for each in (1, 7)]
    (folder / "log.jsonl").write_text("\n".join(lines))
    (folder / "README.md").write_text("These are no request.")
    return tmp_path / "answers"


def outcomes(done):
    return {document["model"]: document["outcome"] for document in done.documents}


def control(server, model, action):
    requests.post(f"{server.url}/v2/repository/models/{model}/{action}", timeout=60).raise_for_status()


@pytest.mark.parametrize("where", ["url", "grpc", "run"])
def test_the_smoke_test(server, repository, where):
    target = ("--spec", repository, "--run") if where == "run" else ("--url", getattr(server, where))
    done = cli("test", *target, "--json")
    assert (done.code, outcomes(done)) == (1, SMOKE)
    by_model = {document["model"]: document for document in done.documents}
    assert "no weights" in str(by_model["dead"]["findings"])
    assert [by_model[name]["findings"][0]["code"] for name in ("silent", "wrong_type")] == ["answer-mismatch"] * 2


@pytest.mark.parametrize(
    "parts",
    [
        {"config": "nonsense: 1"},
        {"config": "sequence_batching {}", "start": "open('absent')"},
        {"check": "import os; os._exit(1)"},
        {"check": "import time; time.sleep(60)"},
        {"check": "print(never_defined)"},
        {"check": "import not_installed"},
    ],
    ids=["bad config", "stateful and dead", "crash", "hang", "unknown name", "late import"],
)
def test_a_model_that_is_broken_whatever_it_is_sent_has_refused_nothing(tmp_path, parts):
    write_model(tmp_path, "net", **parts)
    assert [each.outcome for each in servedebug.test(spec=tmp_path, run=True, timeout=2)] == ["failed"]


def test_a_stateful_model_is_sent_nothing_and_is_uncertain(server):
    assert [cli("test", "--url", server.url, "-m", "stateful", *flags).code for flags in ((), ["--strict"])] == [0, 1]
    (statistics,) = requests.get(f"{server.url}/v2/models/stateful/stats", timeout=10).json()["model_stats"]
    assert statistics["last_inference"] == 0


def test_each_format_has_the_diagnosis(server, tmp_path):
    done = cli("test", "--url", server.url, "--format", "github", "--junit", tmp_path / "report.xml")
    assert [line.split()[0] for line in done.out.splitlines() if line.startswith("::")].count("::error") == 3
    assert done.out.endswith("6 tests: 1 passed, 3 failed, 2 uncertain.\n") and "ages start at 1" in done.out
    suite = ElementTree.parse(tmp_path / "report.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["6", "3", "2"]
    assert "no weights" in suite.find("testcase[@classname='dead']/failure").text


def test_wait_covers_a_model_that_is_not_loaded_yet(server):
    control(server, "sound", "unload")
    loading = threading.Timer(1.5, control, (server, "sound", "load"))
    loading.start()
    try:
        assert not servedebug.test(url=server.url, model="sound")
        assert servedebug.test(url=server.url, model="sound", wait=60)
    finally:
        loading.join()


def test_saved_answers_catch_a_change_on_the_server_and_with_run(server, repository, answers, tmp_path):
    live = ("--url", server.url)
    missing = cli("test", answers, *live)
    assert missing.code == 1 and "--update" in missing.out and not list(answers.rglob("*.npz"))
    assert [each["updated"] for each in cli("test", answers, *live, "--update", "--json").documents] == ["created"] * 5
    assert np.allclose(np.load(answers / "sound/body.expected.npz")["y"], [[0.3, 0.6, 1.05]])
    saved = {path: path.read_bytes() for path in answers.rglob("*.npz")}
    for target in (live, ("--url", server.grpc), ("--spec", repository, "--run"), (*live, "--update")):
        done = cli("test", answers, *target)
        assert (done.code, done.out.splitlines()[-1]) == (0, "5 tests: 5 passed."), done.out

    changed = shutil.copytree(repository, tmp_path / "changed")
    for folder in (changed, server.folder / "models"):
        write_model(folder, "sound", tensor="'y', x * np.float32(0.6)")
    control(server, "sound", "load")
    try:
        for target in (live, ("--spec", changed, "--run")):
            done = cli("test", answers, *target, "--json")
            assert (done.code, outcomes(done)) == (1, {"picky": "passed", "sound": "failed"})
            assert {output["cause"] for each in done.documents for output in each["outputs"]} == {None, "factor"}
        assert servedebug.test(answers, url=server.url, min_cosine=0.999)
        assert saved == {path: path.read_bytes() for path in saved}
        assert [each.updated for each in servedebug.test(answers, url=server.url, update=True)] == [
            None,
            *["changed"] * 4,
        ]
        assert servedebug.test(answers, url=server.url)
    finally:
        write_model(server.folder / "models", "sound")
        control(server, "sound", "load")


@pytest.mark.parametrize("model", ["dead", "silent", "wrong_type", "picky", "absent"])
def test_update_never_saves_an_error_or_an_answer_that_breaks_the_signature(server, tmp_path, model):
    (tmp_path / model).mkdir()
    for name in ("new", "old"):
        np.save(tmp_path / model / f"{name}.npy", np.float32([[0, 1, 2]]))
    (tmp_path / model / "old.expected.npz").write_bytes(b"as it was")
    results = servedebug.test(tmp_path, url=server.url, update=True)
    assert [each.outcome for each in results] == ["failed"] * 2 and not results
    assert [path.read_bytes() for path in tmp_path.rglob("*.npz")] == [b"as it was"]


def test_one_models_folder_or_url_gets_only_its_own_requests(server, repository, answers):
    for target in ({"spec": repository / "picky", "run": True}, {"url": f"{server.url}/v2/models/picky/infer"}):
        assert [each.model for each in servedebug.test(answers, update=True, **target)] == ["picky"]


def test_the_options_for_photos_and_tables_leave_other_requests_alone(server, answers):
    assert servedebug.test(answers, url=server.url, update=True, normalize="unit", columns="2,1,0", no_header=True)
    assert np.allclose(np.load(answers / "sound/table.expected.npz")["y"][0], np.float32([2.5, 1.5, 0.5]) * 0.3)


def test_a_renamed_output_a_damaged_answer_and_a_faulty_request_each_fail_alone(server, answers):
    servedebug.test(answers, url=server.url, update=True)
    folder = answers / "sound"
    np.savez(folder / "body.expected.npz", old_name=np.load(folder / "body.expected.npz")["y"])
    (folder / "array.expected.npz").write_bytes(b"PK\x03\x04 cut short")
    (folder / "log.jsonl").write_text(infer_body(entry("x", [1, 2], "FP32", [1, 2])))
    results = servedebug.test(answers, url=server.url, model="sound")
    assert [each.outcome for each in results] == ["failed", "failed", "failed", "passed"]
    assert all(words in str(results) for words in ("can't be read", "renamed", "wrong-shape"))
    for content, words in ((b"version https://git-lfs.github.com/spec/v1", "git lfs pull"), (b"", "no NumPy file")):
        (folder / "array.expected.npz").write_bytes(content)
        assert words in servedebug.test(answers, url=server.url, model="sound")[0].help


@pytest.mark.parametrize("sides", [("silent",), ("silent", "silent"), ("sound", "silent")])
def test_compare_finds_no_agreement_in_an_answer_without_outputs(server, repository, sides):
    for arguments in ((*sides, "--url", server.url), (*(repository / side for side in sides), "--run")):
        done = cli("compare", *arguments, "--json")
        assert (done.code, done.json["ok"], done.json["findings"][0]["code"]) == (1, False, "answer-mismatch")
    assert "agree" not in cli("compare", *sides, "--url", server.url).out


def test_compare_warns_of_an_answer_that_breaks_its_signature(server):
    found = servedebug.compare("wrong_type", "wrong_type", url=server.url)
    assert [(each.code, each.message[:5]) for each in found.findings] == [
        ("answer-mismatch", "in A,"),
        ("answer-mismatch", "in B,"),
    ]
    assert found.help is None


def test_the_recorded_models_pass_or_are_uncertain_but_for_the_one_that_is_not_loaded(triton):
    results = servedebug.test(url=triton.url)
    assert {each.model for each in results if not each} == {"not_loaded", "broken_model"}
    assert {each.model for each in results if each.outcome == "uncertain"} <= {"raises", "stateful"}


@pytest.mark.parametrize("kind", ["bentoml", "mlserver", "kserve"])
def test_other_servers(request, kind, tmp_path):
    url = request.getfixturevalue(kind).url
    passed = [each for each in servedebug.test(url=url) if each.outcome == "passed"]
    for each in passed:
        target = {"url": url, "model": each.model, "signature": each.signature}
        folder = tmp_path / str(each.signature) / each.model
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "example.json").write_bytes(servedebug.example(**target).body)
        for update in (True, False):
            servedebug.test(folder.parent, update=update, **target).raise_for_errors(strict=True)
    assert len(list(tmp_path.rglob("*.expected.npz"))) == len(passed) > 1
