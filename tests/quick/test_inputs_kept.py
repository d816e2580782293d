"""No file that a command writes takes the place of one that it, a model or a client reads."""

import shutil
import sys

import pytest

import servedebug
from servedebug.formats.files import read_bytes
from servedebug.formats.writing import will_write, write_atomically
from tests.support.cli import IRIS, cli
from tests.support.servers import TRITON_MODELS


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(TRITON_MODELS / "iris", model := tmp_path / "models/iris")
    with (model / "config.pbtxt").open("a") as config:
        config.write('\noutput { name: "kind" data_type: TYPE_FP32 dims: 1 label_filename: "kinds.txt" }\n')
    for name in ("kinds.txt", "1/weights.json"):
        (model / name).write_text("[]")
    (tmp_path / "request.json").write_text(IRIS)
    monkeypatch.chdir(tmp_path)
    return model


@pytest.mark.parametrize("name", ["config.pbtxt", "1/model.py", "1/weights.json", "kinds.txt"])
@pytest.mark.parametrize(
    "command",
    [
        "lint . -o",
        "lint models/iris --json -o",
        "describe models -o",
        "diff models/iris models/iris -o",
        "check request.json --spec models -o",
        "send request.json --spec models --run --format json -o",
        "test --spec models --run --junit",
    ],
)
def test_a_models_file_is_never_replaced(project, command, name):
    before = (project / name).read_bytes()
    done = cli(*command.split(), project / name)
    assert done.code == 2 and "is one of the inputs" in done.err and (project / name).read_bytes() == before


def test_nor_from_python(project):
    with pytest.raises(servedebug.UsageError, match="is one of the inputs"):
        servedebug.send(IRIS, spec="models", run=True, out=project / "1/weights.json")


@pytest.mark.parametrize("name", ["models/iris/report.json", "2026/report.json"])
def test_an_earlier_result_beside_a_model_is_replaced(project, tmp_path, name):
    (report := tmp_path / name).parent.mkdir(exist_ok=True)
    report.write_text("earlier")
    assert cli("lint", ".", "--json", "-o", name).code == 0 and '"iris"' in report.read_text()


def test_a_refusal_that_a_reader_passes_over_still_stops_the_writing(write):
    path = str(write("input.txt", "kept"))
    with pytest.raises(servedebug.UsageError), will_write(path):
        with pytest.raises(servedebug.UsageError):
            read_bytes(path)
        write_atomically(path, b"lost")
    assert read_bytes(path) == b"kept"


def test_two_results_never_share_a_file(tmp_path):
    done = cli("decode", "--json", "-o", tmp_path / "a.png", "--picture", tmp_path / "a.png", stdin="[1]")
    assert done.code == 2 and "two results" in done.err


def test_watchs_report_replaces_only_an_earlier_report(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = write("client.py", "raise KeyError('scores')")
    done = cli("watch", "--report", "client.py", sys.executable, "-m", "client")
    assert done.code == 2 and "no earlier report" in done.err and client.read_text()
    for _ in range(2):
        assert cli("watch", "--report", "calls.jsonl", sys.executable, "-m", "client").code == 1
        assert (tmp_path / "calls.jsonl").read_text().count("\n") == 1


def test_a_trace_isnt_saved_over_its_own_request(tmp_path):
    target = ("-m", "pipeline", "--spec", TRITON_MODELS, "--run", "--save", tmp_path)
    cli("trace", "--set", "RAW=[1,2]", *target)
    (saved,) = tmp_path.glob("1-*.inputs.npz")
    done = cli("trace", "--input", f"RAW={saved}", *target)
    assert done.code == 2 and "is one of the inputs" in done.err
