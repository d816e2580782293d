"""`servedebug test`: its folders and arguments, and TF Serving's recorded answers."""

import json
from xml.etree import ElementTree

import pytest

import servedebug
from tests.support.cli import cli
from tests.support.mocks import answering
from tests.support.servers import SAVED_MODELS, free_ports


@pytest.mark.parametrize(
    ("files", "arguments", "said"),
    [
        ([], "missing", "doesn't exist"),
        ([], ".", "holds no tests"),
        (["a.json"], ".", "holds no tests"),
        (["net/a.json"], "net/a.json", "is a file"),
        (["net/a.json"], ". -m other", 'has folders for "net"'),
        (["net/a.json", "net/a.npy"], ".", "would share the answer"),
        (["net/config.pbtxt"], ".", "is a model"),
        (["net/a.json"], ". --run", "--spec"),
        (["net/a.json"], ". --junit nowhere/report.xml", "no folder nowhere"),
        (["net/a.json"], ". --min-cosine 2", "from -1 to 1"),
        ([], "--update", "Pass their folder"),
        ([], "--same-top 1", "Pass their folder"),
    ],
)
def test_nothing_to_test_is_never_a_pass(tmp_path, monkeypatch, files, arguments, said):
    monkeypatch.chdir(tmp_path)
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("{}")
    done = cli("test", *arguments.split())
    assert done.code == 2 and said in done.err


def test_no_server_is_one_error(tmp_path):
    (tmp_path / "net").mkdir()
    (tmp_path / "net/a.json").write_text("{}")
    for folder in ([], [tmp_path]):
        done = cli("test", *folder, "--url", f"127.0.0.1:{free_ports(1)[0]}")
        assert (done.code, done.out) == (3, "")


def test_tf_serving_lists_no_models_so_one_must_be_named(recorded_tfserving):
    done = cli("test", "--url", recorded_tfserving.url)
    assert done.code == 2 and "doesn't list its models" in done.err
    assert cli("test", "--url", recorded_tfserving.url, "-m", "absent", "--json").json["outcome"] == "failed"


def test_tf_servings_answers_are_saved_and_compared_and_names_stay_text(tmp_path):
    scores = [[0.2, 0.3, 0.5]]
    (tmp_path / "keras_mlp").mkdir()
    request = tmp_path / 'keras_mlp/<a & "b">\x1b\n::error::.json'
    request.write_text('{"instances": [[1, 2, 3, 4]]}')
    with answering(lambda call: (200, {}, json.dumps({"predictions": scores}).encode())) as server:
        target = {"url": server.url, "spec": SAVED_MODELS / "keras_mlp"}
        assert servedebug.test(tmp_path, update=True, **target) and servedebug.test(tmp_path, **target)
        scores[0].reverse()
        flags = ("--url", server.url, "--spec", target["spec"], "--junit", tmp_path / "report.xml")
        done = cli("test", tmp_path, *flags, "--format", "github")
    assert done.code == 1 and sum(line.startswith("::") for line in done.out.splitlines()) == 1
    case = ElementTree.parse(tmp_path / "report.xml").find("testsuite/testcase")
    assert '<a & "b">' in case.get("name") and "top class" in case.find("failure").text
