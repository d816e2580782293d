"""Answers for a table stay with their rows."""

import datetime
import decimal
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import servedebug
from servedebug import TensorSpec
from tests.support import made
from tests.support.cli import cli
from tests.support.mocks import answering

SUM = (TensorSpec("sum", "float32", (-1,)),)
MATRIX = made.tfserving(("x", "float32", (-1, 2)), outputs=SUM)
BY_NAME = made.tfserving(("a", "float32", (-1,)), ("b", "float32", (-1,)), outputs=SUM)
ROWS = 'id,a,note,b\n007,0.5,"x, y",0.25\n1e3,1.5,,1\n9007199254740993,-1,é,1.1\n'


def add_up(call):
    rows = [np.hstack(list(row.values())) for row in json.loads(call.body)["instances"]]
    if any(row[0] == 13 for row in rows):
        return 400, {}, b'{"error": "unlucky"}'
    return 200, {}, json.dumps({"predictions": [round(float(row.sum()), 4) for row in rows]}).encode()


@pytest.fixture(scope="module")
def adder():
    with answering(add_up) as mock:
        yield mock


@pytest.fixture
def send(adder, write):
    def send(table, *flags, model=MATRIX):
        spec = write("spec.json", json.dumps(model.to_dict()))
        return cli("send", write("rows.csv", table), "--spec", spec, "--url", adder.url, *flags)

    return send


@pytest.mark.parametrize("model", [MATRIX, BY_NAME])
@pytest.mark.parametrize("flags", [[], ["--batch-size", 2], ["--columns", "a,b"]])
def test_kept_cells_are_exactly_as_they_were(model, flags, send):
    done = send(ROWS, "--keep", "id,note", "--format", "csv", *flags, model=model)
    assert done.out == 'id,note,sum\n007,"x, y",0.75\n1e3,,2.5\n9007199254740993,é,0.1\n'


def test_a_kept_column_is_sent_only_if_an_input_has_its_name(send, adder):
    assert send(ROWS, "--keep", "id,a", "--format", "csv", model=BY_NAME).out.splitlines()[:2] == [
        "id,a,sum",
        "007,0.5,0.75",
    ]
    assert json.loads(adder.calls[-1].body)["instances"][0] == {"a": 0.5, "b": 0.25}


@pytest.mark.parametrize("suffix", ["parquet", "npz", "json"])
def test_a_file_gives_them_back_beside_the_answers(suffix, send, tmp_path):
    path = tmp_path / f"scores.{suffix}"
    assert send(ROWS, "--keep", "id,note", "-o", path).code == 0
    read = servedebug.decode(path)
    assert list(read) == ["sum"] and read.to_pandas()["id"].tolist() == ["007", "1e3", "9007199254740993"]


def test_parquet_keeps_each_columns_type(adder, tmp_path):
    kept = {
        "id": pa.array([2**62 + 1, None], pa.int64()),
        "price": pa.array([decimal.Decimal("1.10"), decimal.Decimal("12345678901234567.89")]),
        "at": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns", "Europe/Paris")),
        "day": pa.array([datetime.date(2024, 2, 29), None]),
        "kind": pa.array(["p", "q"]).dictionary_encode(),
        "share": pa.array([0.1, None], pa.float32()),
        "tags": pa.array([[1], []]),
    }
    pq.write_table(pa.table(kept | {"a": [1.0, 2.0], "b": [3.0, 4.0]}), rows := tmp_path / "rows.parquet")
    result = servedebug.send(rows, spec=MATRIX, url=adder.url, keep=list(kept), out=tmp_path / "scores.parquet")
    assert pq.read_table(tmp_path / "scores.parquet").select(kept).equals(pq.read_table(rows).select(kept))
    result.save(text := tmp_path / "scores.csv")
    first = "4611686018427387905,1.10,2023-11-14 23:13:20.123456789+01:00,2024-02-29,p,0.1,[1],4.0"
    assert text.read_text().splitlines()[1] == first


def test_to_pandas_keeps_a_frames_own_types(adder, tmp_path):
    frame = pd.DataFrame({"id": pd.array([7, None], "Int64"), "kind": pd.Categorical(["p", "q"]), "a": 1.0, "b": 2.0})
    result = servedebug.send(frame, spec=MATRIX, url=adder.url, keep=["id", "kind"], out=tmp_path / "scores.parquet")
    expected = frame[["id", "kind"]].assign(sum=np.float32(3))
    pd.testing.assert_frame_equal(result.to_pandas(), expected)
    assert pq.read_table(tmp_path / "scores.parquet")["id"].to_pylist() == [7, None]


def test_the_first_rows_keep_their_columns_when_one_fails(send, tmp_path):
    table = "id,a,b\n" + "".join(f"r{number},{number},0\n" for number in range(20))
    done = send(table, "--keep", "id", "--batch-size", 5, "-o", tmp_path / "scores.csv")
    assert done.code == 1 and "row 13 (line 15" in done.err
    assert (tmp_path / "scores.partial.csv").read_text().splitlines()[-1] == "r9,9.0"


def test_a_ranking_repeats_them(write):
    model = made.tfserving(("x", "float32", (-1, 2)), outputs=(TensorSpec("p", "float32", (-1, 2)),))
    with answering(lambda call: (200, {}, b'{"predictions": [[0.1, 0.9], [0.8, 0.2]]}')) as mock:
        rows = write("rows.csv", "id,a,b\nu,1,2\nv,3,4\n")
        table = servedebug.send(rows, spec=model, url=mock.url, keep="id", top=2).to_pandas()
    assert table[["id", "index"]].to_numpy().tolist() == [["u", 1], ["u", 0], ["v", 0], ["v", 1]]


@pytest.mark.parametrize(
    ("flags", "words"), [(["--keep", "idd"], 'Did you mean "id"'), (["--keep", "id,a,note,b"], "nothing would be sent")]
)
def test_a_wrong_column_stops_it_before_anything_is_sent(flags, words, send, adder):
    before = len(adder.calls)
    done = send(ROWS, *flags)
    assert done.code == 2 and words in done.err and len(adder.calls) == before


@pytest.mark.parametrize("kind", [list, tuple, pd.Series, np.array])
def test_strings_fill_an_input_of_one_a_row(kind):
    model = made.triton(("text", "bytes", (-1, 1)))
    for payload in (kind(["a", "b c"]), {"text": kind(["a", "b c"])}):
        assert servedebug.check(payload, spec=model).outcome == "accepted"
        assert servedebug.fix(payload, spec=model).arrays["text"].tolist() == [["a"], ["b c"]]


def test_broken_characters_in_a_stream_are_noted():
    def notes(*pieces):
        events = b"".join(b'data: {"model_name": "m", "text": "%s"}\n\n' % piece for piece in pieces)
        return " ".join(servedebug.decode(events).outputs[0].notes)

    assert "U+FFFD" in notes(b"a", "\ufffd".encode()) and notes(b"a", "é".encode()) == ""
    assert "split between pieces" in notes(b"\xe6\x98", b"\xa5")


@pytest.mark.parametrize("model", [MATRIX, BY_NAME])
@pytest.mark.parametrize("cell", ["nan", "1e39", "1e-60", "16777217"])
def test_a_finding_about_a_cell_names_its_row_and_column(model, cell, send):
    table = f"id,a,b\nu,1.5,2\nv,3,4\nw,5,{cell}\n"
    assert 'rows.csv:4 (row 2, column "b")' in send(table, "--keep", "id", model=model).err


def test_the_row_counts_from_the_start_of_a_large_table():
    frame = pd.DataFrame({"a": np.ones(300_000, "float32"), "b": np.float32(1)})
    frame.loc[299_990, "b"] = np.nan
    with answering(lambda call: (400, {}, b'{"error": "no"}')) as mock:
        result = servedebug.send(frame, spec=made.triton(("x", "float32", (-1, 2))), url=mock.url, batch_size=1)
    (finding,) = [finding for finding in result.findings if finding.code == "non-finite"]
    assert finding.to_dict()["cell"] == {"row": 299_990, "column": "b"}
