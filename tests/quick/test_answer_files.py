"""Whatever `-o` writes holds every value, and `decode` and `compare` read it back."""

import csv
import gzip
import io
import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest

import servedebug
from servedebug import Output, Result
from servedebug.core import dtypes
from servedebug.core.binary import narrowed
from servedebug.core.values import object_array
from servedebug.decode.files.formats import FORMATS
from tests.support.cli import COMMAND, IRIS, cli
from tests.support.servers import TRITON_MODELS

ROUNDS = int(os.environ.get("ROUND_TRIPS", "1"))
SHAPES = [(), (1,), (7,), (5, 1), (1, 6), (4, 3), (3, 2, 4), (2, 1, 1, 3), (0,), (0, 3), (3, 0)]
TEXTS = [
    *(
        "",
        " ",
        "02134",
        "12",
        "-5",
        "1.50",
        "1e5",
        "True",
        "nan",
        "inf",
        "NaN",
        "(1+2j)",
        "base64:QQ==",
        "base64:",
        "null",
    ),
    *("=1+1", "'=1+1", "''@x", "'tis", "'-5", "+49 30 1", "-", "\tx", "\rx", " =x", "::ffff:1", "::error::x", "##[x]"),
    *('a "b"', '"', "a,b", "a\tb", "a\nb", "a\r\nb", "\n", "a\0b", "a\0", "[1, 2]", '{"b64": "QQ=="}', "\\u202b"),
    *("\u202b\u05e9\u05dc\u202c", "\u2028", "\x85", "\x1b[0m", "\U0001f600", "\ufeff", b"\xff\x00", b"\x80abc"),
]
OBJECTS = [None, 1, 2**62 + 1, 0.5, True, "x", "", "7", [1, 2], [], [[0.5], [1.5, 2.5]], {"a": [1, None]}, b"\xfe"]
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.1, 1e-7, 65504.0, 123456792.0]
# These formats name no types, so numbers come back in the widest type of their kind.
UNTYPED = {"csv", "tsv", "jsonl"}


def random_output(random, name, dtype, shape):
    count = int(np.prod(shape))
    if dtype in ("bytes", "object"):
        choices = TEXTS if dtype == "bytes" else OBJECTS
        data = object_array([choices[index] for index in random.integers(len(choices), size=count)])
    elif dtype == "bool":
        data = random.random(count) < 0.5
    else:
        held_as = np.dtype("float32" if dtype == "bfloat16" else dtype)
        data = np.frombuffer(random.bytes(count * held_as.itemsize), held_as).copy()
        if held_as.kind == "f":
            with np.errstate(all="ignore"):
                special = np.array(SPECIAL_FLOATS).astype(held_as)
            data = np.where(random.random(count) < 0.3, random.choice(special, count), data)
        if dtype == "bfloat16":
            data = narrowed(data, dtype)
    return Output(name, dtype, data.reshape(shape))


def may_refuse(suffix, output):
    if suffix == "npy":
        return output.data.dtype == object
    return suffix in ("csv", "tsv", "parquet") and 0 in output.shape[1:]


def assert_same(read, written, suffix):
    if not (suffix == "jsonl" and written.dtype == "object"):  # there, lists of one length are an axis
        assert read.shape == written.shape or (suffix in UNTYPED and (read.shape, written.shape) == ((1,), ()))
    if written.data.dtype == object:
        assert repr(read.data.tolist()) in (repr(written.data.tolist()), repr([written.data.tolist()]))
        return
    if suffix not in UNTYPED and (suffix, written.dtype) != ("npy", "bfloat16"):
        assert read.dtype == written.dtype
    values = read.data.astype(written.data.dtype).reshape(written.shape)
    np.testing.assert_array_equal(values, written.data, strict=True)
    if written.data.dtype.kind == "f":
        assert (np.signbit(values) == np.signbit(written.data))[written.data == 0].all()


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("dtype", [*dtypes.SIZES, "bytes", "object"])
def test_every_type_and_shape_comes_back_unchanged(suffix, dtype, tmp_path):
    random, path = np.random.default_rng(0), tmp_path / f"answers.{suffix}"
    for shape in SHAPES * ROUNDS:
        outputs = [random_output(random, "output", dtype, shape)]
        if suffix != "npy":
            outputs.append(random_output(random, 'a "b", c/d:0', "int32", shape[:1]))
        path.unlink(missing_ok=True)
        try:
            Result(outputs).save(path)
        except servedebug.UsageError:
            assert may_refuse(suffix, outputs[0]) and not path.exists()
            continue
        read = servedebug.decode(path)
        assert list(read) == [output.name for output in outputs]
        for ours, theirs in zip(read.outputs, outputs):
            assert_same(ours, theirs, suffix)


@pytest.mark.parametrize("suffix", sorted(FORMATS.keys() - {"npy"}))
def test_every_awkward_text_comes_back(suffix, tmp_path):
    Result([Output("text", "bytes", object_array(TEXTS))]).save(path := tmp_path / f"answers.{suffix}")
    assert servedebug.decode(path)["text"].tolist() == TEXTS


ANSWER = json.dumps(
    {"model_name": "m", "outputs": [{"name": "p", "datatype": "FP32", "shape": [40, 2], "data": [0.1, 0.7] * 40}]}
)


@pytest.mark.parametrize("suffix", FORMATS)
def test_compare_reads_each_file_and_sees_its_last_value(suffix, write, tmp_path):
    same, other = write("same.json", ANSWER), write("other.json", ANSWER.replace("0.7]", "0.8]"))
    path = tmp_path / f"saved.{suffix}"
    assert cli("decode", same, "-o", path).code == 0
    assert (cli("compare", path, same).code, cli("compare", path, other).code) == (0, 1)
    packed = write(f"saved.{suffix}.gz", gzip.compress(path.read_bytes()))
    for done in (cli("decode", packed, "--json"), cli("decode", "--json", stdin=path.read_bytes())):
        assert done.json["outputs"][0]["data"] == [[0.1, 0.7]] * 40


@pytest.mark.parametrize("name", ["answers.txt", "answers.png", "answers.xlsx", "answers"])
def test_another_name_gets_every_value_or_is_refused(name, tmp_path):
    path = tmp_path / name
    refused = cli("send", "-", "--url", "127.0.0.1:1", "-m", "iris", "-o", path, stdin=IRIS)
    assert refused.code == 2 and ".npz" in refused.err and not path.exists()
    assert cli("decode", "-o", path, "--format", "csv", stdin=ANSWER).code == 0
    assert servedebug.decode(path).outputs[0].shape == (40, 2)


def test_csv_guards_formulas_and_changes_nothing_else():
    texts = ["02134", "::ffff:1", "\u202bx\u202c", "1/2", "true", "-5", "'tis", "\x1b", "=1+1", "@x", "-a"]
    printed = cli("decode", "--format", "csv", stdin=json.dumps({"predictions": texts})).out
    assert [row[0] for row in csv.reader(io.StringIO(printed))][1:] == [*texts[:-3], "'=1+1", "'@x", "'-a"]
    assert printed.startswith("predictions\n02134\n::ffff:1\n")


def test_no_line_of_csv_is_a_command_to_githubs_runner(monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    answer = json.dumps({"predictions": ["::1", "::error::x", "a\n::error::y ##[error]"]})
    assert cli("decode", "--format", "csv", stdin=answer).out.splitlines()[1:3] == ["::1", '"::error::x"']
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    printed = cli("decode", "--format", "csv", stdin=answer).out
    assert "\n::error" not in printed and "##[" not in printed


def test_floats_are_short_and_whole_ones_exact():
    output = {"name": "p", "datatype": "FP32", "shape": [2], "data": [0.1, 123456792]}
    answer = json.dumps({"model_name": "m", "outputs": [output]})
    assert cli("decode", "--format", "csv", stdin=answer).out == "p\n0.1\n123456792.0\n"


def test_one_long_string_costs_only_its_own_length(tmp_path):
    texts = ["x" * 20_000, *(f"t{number}" for number in range(1999))]
    result = Result([Output("text", "bytes", object_array(texts))])
    result.save(path := tmp_path / "answers.npz")
    assert path.stat().st_size < 250_000 and servedebug.decode(path)["text"].tolist() == texts
    with pytest.raises(servedebug.UsageError, match=r"Write a \.npz"):
        result.save(tmp_path / "answers.npy")
    texts[0] *= 50
    Result([Output("text", "bytes", object_array(texts))]).save(path)
    assert path.stat().st_size < 1_100_000 and servedebug.decode(path)["text"].tolist() == texts


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_pandas_reads_the_table_that_to_pandas_gives(suffix, tmp_path):
    result = servedebug.decode(ANSWER, out=(path := tmp_path / f"answers.{suffix}"))
    read = pd.read_csv(path, dtype="float32") if suffix == "csv" else pd.read_parquet(path)
    pd.testing.assert_frame_equal(read, result.to_pandas())
    read.to_parquet(again := tmp_path / "again.parquet")
    assert servedebug.compare(again, result)


def test_a_wide_output_is_one_column_of_parquet(tmp_path):
    pictures = np.random.default_rng(0).random((2, 64, 64, 3), "float32")
    Result([Output("picture", "float32", pictures)]).save(path := tmp_path / "answers.parquet")
    assert list(pd.read_parquet(path)) == ["picture"]
    np.testing.assert_array_equal(servedebug.decode(path)["picture"], pictures, strict=True)


@pytest.mark.parametrize("text", ["0.5,1.5\n2.5,3.5\n", "a,b\n1\n", 'a\nx"y\n'])
def test_a_table_that_isnt_ours_is_refused_and_not_misread(text, write):
    assert cli("decode", write("answers.csv", text)).code == 2


IRIS_SPEC = ("--spec", TRITON_MODELS / "iris")


@pytest.mark.parametrize(
    "arguments",
    [
        ("check", "IT", *IRIS_SPEC),
        ("fix", "IT", *IRIS_SPEC),
        ("send", "IT", *IRIS_SPEC, "--url", "127.0.0.1:1"),
        ("check", "--input", "features=IT", *IRIS_SPEC),
        ("check", "SCRIPT", *IRIS_SPEC),
        ("decode", "IT"),
        ("decode", "-", "--labels", "IT"),
        ("explain", "IT"),
        ("describe", "IT"),
        ("example", "--spec", "IT"),
        ("diff", "IT", "IT"),
        ("lint", "IT"),
    ],
    ids=lambda arguments: " ".join(map(str, arguments[:2])),
)
def test_out_never_replaces_an_input(arguments, write, tmp_path):
    path = write("it.json", IRIS)
    script = write("call.sh", f"curl localhost:8000/v2/models/iris/infer -d @{path}")
    (link := tmp_path / "link.json").symlink_to(path)
    names = {"IT": path, "features=IT": f"features={path}", "SCRIPT": script}
    done = cli(*(names.get(each, each) for each in arguments), "-o", link, stdin=ANSWER)
    assert done.code == 2 and "is one of the inputs" in done.err and path.read_text() == IRIS


def test_out_never_replaces_standard_input_or_a_models_config(write):
    path = write("answer.json", ANSWER)
    with path.open("rb") as file:
        assert subprocess.run([*COMMAND, "decode", "-o", path], stdin=file, capture_output=True).returncode == 2
    config = write("config.pbtxt", text := (TRITON_MODELS / "iris" / "config.pbtxt").read_text())
    assert cli("describe", config.parent, "-o", config).code == 2
    assert (path.read_text(), config.read_text()) == (ANSWER, text)


def test_a_closed_stdout_is_no_bug(write):
    shell = ["sh", "-c", '"$@" >&-', "sh", *COMMAND, "decode", write("answer.json", ANSWER)]
    for flags in ([], ["--json"]):
        done = subprocess.run([*shell, *flags], capture_output=True, text=True)
        assert done.returncode == 2 and "standard output is closed" in done.stderr


def test_a_table_of_rankings_holds_every_class_and_every_other_output(tmp_path):
    rows = [{"scores": np.roll(np.arange(8.0), shift).tolist(), "id": shift, "label": "x"} for shift in (1, 2)]
    answer = json.dumps({"predictions": rows})
    assert cli("decode", "--softmax", "-o", tmp_path / "all.csv", stdin=answer).code == 0
    table = pd.read_csv(tmp_path / "all.csv")
    assert table.groupby("id")["score"].sum().round(9).to_dict() == {1: 1, 2: 1} and len(table) == 16
    assert set(table["label (output)"]) == {"x"}
    assert cli("decode", "--top", "1", "-o", tmp_path / "best.csv", stdin=answer).code == 0
    assert pd.read_csv(tmp_path / "best.csv")[["id", "index"]].to_numpy().tolist() == [[1, 0], [2, 1]]


def test_a_numpy_file_never_holds_logits_where_probabilities_were_asked_for(tmp_path):
    done = cli("decode", "--softmax", "-o", tmp_path / "a.npy", stdin=ANSWER)
    assert done.code == 2 and "--softmax" in done.err and not (tmp_path / "a.npy").exists()


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv", "parquet", "npz"])
def test_a_whole_number_past_64_bits_comes_back(suffix, tmp_path):
    hashes = [2**127 + 1, -(2**63) - 1]
    servedebug.decode(json.dumps({"predictions": hashes}), out=tmp_path / f"a.{suffix}")
    assert servedebug.decode(tmp_path / f"a.{suffix}")["predictions"].tolist() == hashes
