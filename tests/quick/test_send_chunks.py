"""What becomes of the answers when a chunk or a request fails."""

import json
import signal
import subprocess
import threading
import time

import numpy as np
import pandas as pd
import pytest

import servedebug
from servedebug import Output, Result, TensorSpec
from servedebug.core.output import Kept
from servedebug.decode.files.formats import save
from tests.support import made
from tests.support.cli import COMMAND, cli
from tests.support.mocks import answering
from tests.support.servers import TRITON_MODELS

MODEL = made.tfserving(("x", "int64", (-1,)), outputs=(TensorSpec("y", "int64", (-1,)),))


def rows_of(call):
    return [row["x"] if isinstance(row, dict) else row for row in json.loads(call.body)["instances"]]


def predicting(predict):
    """`predict(rows)` gives the predictions, or None to refuse them."""

    def answer(call):
        predictions = predict(rows_of(call))
        if predictions is None:
            return 400, {}, b'{"error": "no"}'
        return 200, {}, json.dumps({"predictions": predictions}).encode()

    return answering(answer)


@pytest.fixture
def arguments(write):
    rows = write("rows.csv", "x\n" + "".join(f"{number}\n" for number in range(100)))
    return "send", rows, "--spec", write("spec.json", json.dumps(MODEL.to_dict())), "--batch-size", "10"


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz", "json"])
def test_the_rows_before_a_failure_are_kept_beside_the_file(suffix, concurrency, arguments, tmp_path, write):
    path = write(f"answers.{suffix}", "old")
    with predicting(lambda rows: None if 47 in rows else rows) as mock:
        done = cli(*arguments, "--url", mock.url, "--concurrency", concurrency, "-o", path)
    assert (done.code, path.read_text()) == (1, "old")
    kept = servedebug.decode(tmp_path / f"answers.partial.{suffix}")["y"].tolist()
    assert kept[:40] == list(range(40)) and (concurrency > 1 or len(kept) == 40)
    assert "rows 0 to 39" in done.err and "row 47 (line 49 of" in done.err


@pytest.mark.parametrize(("name", "written"), [("a.csv", "a.partial.csv"), ("a.npy", "a.partial.npz")])
def test_rows_that_were_answered_after_the_failed_chunk_are_kept_with_their_numbers(name, written, arguments, tmp_path):
    later_are_answered = threading.Event()

    def predict(rows):
        if rows[0] >= 40:  # The other thread asks for these once it has the answer to rows 30 to 39.
            later_are_answered.set()
        if 10 in rows:
            later_are_answered.wait(30)
        return None if 10 in rows or rows[0] >= 40 else rows

    keep = ["--keep", "x"] * name.endswith("csv")
    with predicting(predict) as mock:
        done = cli(*arguments, "--url", mock.url, "--concurrency", 2, *keep, "-o", tmp_path / name)
    kept = pd.read_csv(tmp_path / written) if keep else np.load(tmp_path / written)
    assert done.code == 1 and "rows 0 to 9, 20 to 39" in done.err
    for column in ("input_row", "y", *keep[1:]):
        assert kept[column].tolist() == [*range(10), *range(20, 40)]


def test_a_column_that_only_some_answers_have_stays_apart(tmp_path):
    y, ids = Output("y", "int64", np.arange(1)), Kept("id", np.array(["a"], object))
    save([Result([y], kept=[ids]), Result([y], kept=[Kept("input_row", np.array([7])), ids])], str(tmp_path / "a.csv"))
    assert (tmp_path / "a.csv").read_text() == "request,id,input_row,y\n#0,a,,0\n#1,a,7,0\n"


def test_so_are_later_requests_when_one_gets_no_answer(arguments, write, tmp_path):
    later_is_answered = threading.Event()

    def answer(call):
        (row,) = rows_of(call)
        if row == 2:
            later_is_answered.set()
        if row == 0:
            later_is_answered.wait(30)
        return (200, {}, b'{"predictions": [1]}') if row == 1 else None

    log = write("log.jsonl", "".join(f'{{"instances": [{row}]}}\n' for row in range(3)))
    with answering(answer) as mock:
        flags = ("--url", mock.url, "--concurrency", 2, "--retries", 0, "-o", tmp_path / "a.csv")
        assert cli("send", log, *arguments[2:4], *flags).code == 3
    assert pd.read_csv(tmp_path / "a.partial.csv").to_numpy().tolist() == [[f"{log}#1", 1]]


def test_a_lost_connection_keeps_them_too(arguments, tmp_path):
    def answer(call):
        return None if 20 in rows_of(call) else (200, {}, json.dumps({"predictions": rows_of(call)}).encode())

    with answering(answer) as mock:
        done = cli(*arguments, "--url", mock.url, "--retries", 0, "-o", tmp_path / "answers.npy")
    assert done.code == 3 and np.load(tmp_path / "answers.partial.npy").tolist() == list(range(20))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda rows: rows[:-1], "has 9 rows"),
        (lambda rows: [str(row) for row in rows], "bytes"),
        (lambda rows: [{"y": row, "z": 1} for row in rows], '"z" is present'),
        (lambda rows: sum(rows), "a single value"),
    ],
)
def test_a_chunk_that_wouldnt_line_up_is_a_failure(damage, words):
    with predicting(lambda rows: damage(rows) if 30 in rows else rows) as mock:
        result = servedebug.send({"x": np.arange(100)}, spec=MODEL, url=mock.url, batch_size=10)
    assert not result and result.outputs == [] and "rows 30 to 39" in result.error and words in str(result)
    assert result.mismatches[0].severity == "error" and result.partial["y"].tolist() == list(range(30))


@pytest.mark.parametrize("size", [10, 200])
@pytest.mark.parametrize(
    ("fails", "row"),
    [
        *((lambda rows, bad=bad: bad in rows, bad) for bad in (0, 9, 10, 55, 99)),
        (lambda rows: True, None),
        (lambda rows: len(rows) > 5, None),
    ],
)
def test_a_row_is_blamed_only_if_it_fails_alone_and_another_doesnt(fails, row, size):
    with predicting(lambda rows: None if fails(rows) else rows) as mock:
        result = servedebug.send({"x": np.arange(100)}, spec=MODEL, url=mock.url, batch_size=size)
    assert not result and result.failed_row == row and len(mock.calls) <= 20


def test_ctrl_c_is_prompt_and_keeps_the_rows(arguments, tmp_path):
    may_end = threading.Event()

    def predict(rows):
        if rows[0] >= 30:
            may_end.wait(60)
        return rows

    with predicting(predict) as mock:
        flags = ["--url", mock.url, "--concurrency", "2", "-o", tmp_path / "answers.csv"]
        with subprocess.Popen([*COMMAND, *arguments, *flags], stderr=subprocess.PIPE, text=True) as child:
            while len(mock.calls) < 5 and child.poll() is None:
                time.sleep(0.05)
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            code, said = child.wait(15), child.stderr.read()
        may_end.set()
    assert code == 130 and "rows 0 to 29" in said
    assert pd.read_csv(tmp_path / "answers.partial.csv")["y"].tolist() == list(range(30))


def test_several_requests_make_one_table(arguments, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("log.jsonl", '{"instances": [1, 2]}\n{"instances": [3]}\n')
    write("one.json", '{"instances": [4]}')
    table = "request,y\nlog.jsonl#0,1\nlog.jsonl#0,2\nlog.jsonl#1,3\none.json,4\n"
    with predicting(lambda rows: rows) as mock:
        send = ("send", "log.jsonl", "one.json", *arguments[2:4], "--url", mock.url)
        assert cli(*send, "--format", "csv").out == table
        for suffix in ("json", "jsonl", "tsv", "parquet"):
            assert cli(*send, "-o", f"all.{suffix}").code == 0
            assert cli("decode", f"all.{suffix}", "--format", "csv").out == table
        sent = len(mock.calls)
        assert cli(*send, "-o", "all.npz").code == 2 and len(mock.calls) == sent
    with predicting(lambda rows: None if 3 in rows else rows) as mock:
        assert cli(*send[:-1], mock.url, "-o", "some.csv").code == 1
    assert (tmp_path / "some.partial.csv").read_text() == table.replace("log.jsonl#1,3\n", "")


def test_an_answer_that_makes_no_table_isnt_lost(tmp_path):
    uneven = (200, {}, b'{"outputs": {"y": [1, 2], "z": [1, 2, 3]}}')
    with answering(lambda call: uneven) as mock, pytest.raises(servedebug.UsageError, match="differ in rows"):
        servedebug.send({"x": [1, 2]}, spec=MODEL, url=mock.url, out=tmp_path / "answers.csv")
    assert servedebug.decode(tmp_path / "answers.partial.json")["z"].tolist() == [1, 2, 3]


def test_several_outputs_for_one_array_are_refused_before_sending(tmp_path):
    model = made.tfserving(("x", "int64", (-1,)), outputs=(TensorSpec("y", None, None), TensorSpec("z", None, None)))
    with answering(lambda call: None) as mock, pytest.raises(servedebug.UsageError, match="one array"):
        servedebug.send({"x": [1]}, spec=model, url=mock.url, out=tmp_path / "answers.npy")
    assert mock.calls == []


def test_a_stream_that_fails_midway_keeps_its_pieces(tmp_path):
    events = b'data: {"model_name": "m", "text_output": "one"}\n\ndata: {"error": "generation failed"}\n\n'
    with answering(lambda call: (200, {}, events)) as mock:
        keywords = {"spec": TRITON_MODELS / "word_stream", "url": mock.url, "out": tmp_path / "words.csv"}
        assert not servedebug.send(set={"text_input": "a"}, **keywords)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text_output\none\n"]
    assert (tmp_path / "words.partial.csv").exists()
