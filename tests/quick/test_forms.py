"""The same tensors, in every form that people have them."""

import base64
import json
import pickle

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import requests
import tritonclient.grpc
import tritonclient.http

import servedebug
from servedebug.core.model import Model, Signature, TensorSpec
from tests.support.cli import IRIS, cli, entry
from tests.support.samples import GOOD, IRIS_SPEC, saved
from tests.support.servers import FIXTURES, SAVED_MODELS, TRITON_MODELS

IRIS_URL = "http://example.invalid:8000/v2/models/iris/infer"  # only ever checked against --spec


COMMANDS = {
    "postman": (
        f"curl --location --request POST '{IRIS_URL}' \\\n--header 'Content-Type: "
        f"application/json' \\\n--data-raw '{IRIS}'"
    ),
    "chrome": (
        f"curl '{IRIS_URL}' \\\n  -H 'accept: */*' \\\n  -b 'a=b' \\\n  --data-raw $'{IRIS}\\n' \\\n  --compressed ;"
    ),
    "chrome on cmd": f'curl ^"{IRIS_URL}^" ^\r\n  --data-raw ^"' + IRIS.replace('"', '^\\^"').replace("{", "^{") + '^"',
    "cmd": f"C:\\> curl {IRIS_URL} -d {json.dumps(IRIS)}",
    "powershell": f"PS C:\\> curl.exe {IRIS_URL} `\n -d '" + IRIS.replace('"', '\\"') + "'",
    "prompt and pipe": f"$ curl -sSXPOST {IRIS_URL} --json '{IRIS}' 2>/dev/null | jq .",
    "here-document": f"#!/bin/sh\ncurl {IRIS_URL} -d @- <<'EOF'\n{IRIS}\nEOF\n",
    "file": f"curl {IRIS_URL} --data-binary @body.json",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_curl_as_pasted(name, write):
    write("body.json", IRIS)
    done = cli("fix", write("command.txt", COMMANDS[name]), "--spec", IRIS_SPEC, "--json").json
    assert (json.loads(done["body"]), done["url"], done["applied"], done["findings"]) == (
        json.loads(IRIS),
        IRIS_URL,
        [],
        [],
    )


def test_a_finding_points_into_the_command():
    (finding,) = cli(
        "check", "-", "--spec", IRIS_SPEC, "--json", stdin=COMMANDS["postman"].replace("FP32", "FP64")
    ).json["findings"]
    assert (finding["line"], finding["column"]) == (3, len("--data-raw '") + IRIS.index('"FP32"') + 1)


class Touch:
    def __reduce__(self):
        return open, ("made", "w")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.sh", f'curl {IRIS_URL} -d "$(touch made)"'),
        ("a.py", "{'features': open('made', 'w')}"),
        ("a.py", "__import__('os').system('touch made')"),
        ("a.npy", saved(np.save, np.array([Touch()]))),
        ("a.npz", saved(np.savez, features=np.array([Touch()]))),
        ("a.npy", pickle.dumps(Touch())),
    ],
)
def test_nothing_is_run_or_unpickled(name, content, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("check", write(name, content), "--spec", IRIS_SPEC).code == 2
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("show", [repr, str])
def test_an_array_cut_short_is_named(show, write):
    done = cli("check", write("a.py", show(np.zeros((2000, 4)))), "--spec", IRIS_SPEC, "--json")
    assert (done.code, done.codes) == (1, ["incomplete-data"])


CLEAN = "a,b,c,d\n5.1,3.5,1.4,0.2\n6,-2.9,4.3,1e-3\n"
TABLES = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": CLEAN.replace(",", ";").replace(".", ",").partition("\n")[2],
    "quoted decimal commas": 'a,b,c,d\n"5,1","3,5","1,4","0,2"\n6,"-2,9","4,3","0,001"\n',
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n") + ",,,\n",
    "title": "Flowers in spring\n\n" + CLEAN,
    "padded title": "Flowers,,,\n" + CLEAN,
    "index": ",a,b,c,d\n0,5.1,3.5,1.4,0.2\n1,6,-2.9,4.3,1e-3\n",
    "numbered header": CLEAN.replace("a,b,c,d", "0,1,2,3"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_people_save_them(name, write):
    done = cli("fix", write("table.csv", TABLES[name]), "--spec", IRIS_SPEC)
    assert (done.code, done.json["inputs"]) == (
        0,
        [entry("features", [2, 4], "FP32", [5.1, 3.5, 1.4, 0.2, 6, -2.9, 4.3, 0.001])],
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a;b;c;d\n1.234;2,5;3;4\n", "thousands separator"),
        ('a,b,c,d\n"1,234",2.5,3,4\n', "thousands separator"),
        ("a,b,c,d\n1,2,3,4\n1,2,3\n", "table.csv:3 has 3 cells"),
        ("a,b,c,d\n1,2,3,4 cm\n", 'line 2 has "4 cm"'),
        ("a,a,c,d\n1,2,3,4\n", "two columns named"),
        ("a,b,c,d\n", "no data"),
    ],
)
def test_an_unclear_table_gets_a_message(text, words, write):
    done = cli("check", write("table.csv", text), "--spec", IRIS_SPEC)
    assert done.code and words in done.out + done.err


def test_a_row_of_units_is_one_finding(write):
    done = cli("check", write("table.csv", "a,b,c,d\ncm,cm,cm,cm\n1,2,3,4\n"), "--spec", IRIS_SPEC, "--json")
    assert [(finding["line"], finding["count"]) for finding in done.json["findings"]] == [(2, 4)]


@pytest.mark.parametrize("cell", ["9007199254740993.0", '"9007199254740993,00"', "9.007199254740993E+15"])
def test_an_id_written_as_a_float_stays_exact(cell, write):
    done = cli("fix", write("table.csv", f"ids\n{cell}\n1e3\n"), "--spec", SAVED_MODELS / "embed")
    assert done.json["instances"] == [{"ids": 2**53 + 1}, {"ids": 1000}]


def test_an_id_that_a_spreadsheet_rounded_is_named(write):
    done = cli("check", write("table.csv", "ids\n7\n1.23457E+11\n"), "--spec", SAVED_MODELS / "embed", "--json")
    assert [(finding["cause"], finding["line"]) for finding in done.json["findings"]] == [("rounded-number", 3)]


def test_a_misspelt_list_column_is_renamed(write):
    clean = FIXTURES / "samples/sessions.csv"
    shouted = write("table.csv", clean.read_text().replace("item_id-list", "ITEM_ID_LIST"))
    spec = ("--spec", TRITON_MODELS / "session_ragged")
    assert set(cli("check", shouted, *spec, "--json").codes) == {"unknown-input"}
    assert cli("fix", shouted, *spec).json == cli("fix", clean, *spec).json


def test_text_columns_stay_text_and_ids_stay_exact(write):
    assert cli("fix", write("a.csv", "text\n007\nNA\n"), "--spec", TRITON_MODELS / "text_echo").json["inputs"] == [
        entry("text", [2, 1], "BYTES", ["007", "NA"])
    ]
    fixed = cli(
        "fix", write("b.csv", f'user_id,features\n{2**63 - 1},"[1, 2]"\n'), "--spec", TRITON_MODELS / "optional_inputs"
    )
    assert fixed.json["inputs"] == [
        entry("user_id", [1, 1], "INT64", [2**63 - 1]),
        entry("features", [1, 2], "FP32", [1, 2]),
    ]


def test_a_log_is_summarised_by_code(write):
    log = write("log.jsonl", "\n".join([IRIS, IRIS.replace("FP32", "FP64"), "", "{oops"] * 50))
    done = cli("check", log, "--spec", IRIS_SPEC)
    assert (
        done.code == 1
        and "150 requests checked: 50 accepted, 100 rejected" in done.out
        and done.out.count("error[wrong-dtype]") == 1
    )
    documents = cli("check", log, "--spec", IRIS_SPEC, "--json").documents
    assert [document["index"] for document in documents] == list(range(150)) and documents[4]["findings"][0][
        "line"
    ] == 6


def test_a_stored_request_opens():
    done = cli("fix", FIXTURES / "formats/saved-request-1.json", "--spec", IRIS_SPEC, "--json").json
    assert (done["body"], done["url"]) == (IRIS, "http://localhost:8000/v2/models/iris/infer")


def test_python_callers_casts_are_reported():
    def findings(columns, model="optional_inputs", **options):
        return [
            (f.code, f.severity, f.tensor)
            for f in servedebug.check(columns, spec=TRITON_MODELS / model, **options).findings
        ]

    good = {"features": np.ones((2, 2), "float32"), "user_id": np.ones((2, 1), "int64")}
    assert findings(good) == []
    assert findings(good | {"features": np.ones((2, 2))}) == [("converted", "note", "features")]
    assert findings(good | {"user_id": np.ones((3, 1), "int64")}) == [("inputs-disagree", "error", "features")]
    assert findings(good | {"user_id": np.full((2, 1), 0.5)}) == [("lost-precision", "error", "user_id")]
    assert findings(good, outputs=["scale"]) == [("unknown-output", "error", "scale")]
    assert findings({"tokens": np.array([[2**32 + 7]])}, "ragged_batch") == [("value-out-of-range", "error", "tokens")]
    assert findings(good | {"user_id": np.full((2, 1), 2**63, "uint64")}) == [
        ("value-out-of-range", "error", "user_id")
    ]
    assert findings({"tokens": [[1, 2], [3]]}, "ragged_batch") == [("ragged-rows", "error", "tokens")]
    assert not servedebug.fix({"tokens": np.array([[2**32 + 7]])}, spec=TRITON_MODELS / "ragged_batch", unsafe=True).ok
    with pytest.raises(servedebug.RequestError, match="4294967303, which becomes 7"):
        servedebug.check({"tokens": np.array([[2**32 + 7]])}, spec=TRITON_MODELS / "ragged_batch").raise_for_errors()
    assert [f.code for f in servedebug.check({"ids": [1]}, spec=SAVED_MODELS / "embed", outputs=["nope"]).findings] == [
        "unknown-output"
    ]


@pytest.mark.parametrize("module", [tritonclient.http, tritonclient.grpc])
def test_tritonclients_own_objects(module):
    inputs = [module.InferInput("features", [4], "FP64").set_data_from_numpy(np.ones(4))]
    report = servedebug.check(inputs, outputs=[module.InferRequestedOutput("Echo")], spec=IRIS_SPEC)
    assert sorted(f.code for f in report.findings) == ["unknown-output", "wrong-dtype", "wrong-shape"]


def test_a_fetched_signature_needs_no_further_call(recorded_triton):
    model = servedebug.describe("iris", url=recorded_triton.url)
    recorded_triton.calls.clear()
    assert servedebug.check(pd.DataFrame(GOOD), spec=model) and servedebug.check(
        IRIS, model=model, url=recorded_triton.url
    )
    assert recorded_triton.calls == []


def test_the_public_surface():
    assert all(getattr(servedebug, name).__name__ == name for name in servedebug.__all__)


def triton_model(*inputs, **more):
    return Model("triton", "m", (Signature("default", inputs, ()),), max_batch_size=4, **more)


def perf_bodies(data, model, tmp_path):
    (tmp_path / "load.json").write_text(json.dumps({"data": data}))
    (tmp_path / "model.json").write_text(json.dumps(model.to_dict()))
    done = cli("fix", tmp_path / "load.json", "--spec", tmp_path / "model.json")
    assert done.code == 0, done.err
    return done.documents


@pytest.mark.parametrize(("dtype", "ids"), [("uint64", [1, 1, 2]), ("bytes", ["1", "1", "2"])])
def test_perf_analyzers_streams_are_sequences(dtype, ids, tmp_path):
    model = triton_model(TensorSpec("x", "int32", (-1, 1)), sequence=True, sequence_id_dtype=dtype)
    bodies = perf_bodies([[{"x": [1]}, {"x": [2]}], [{"x": [3]}]], model, tmp_path)
    assert [tuple(body["parameters"].values()) for body in bodies] == list(
        zip(ids, [True, False, True], [False, True, True])
    )


def test_perf_analyzers_bytes_and_shape_tensors(tmp_path):
    model = triton_model(TensorSpec("text", "bytes", (-1, 2)), TensorSpec("size", "int32", (2,), layout="shape-tensor"))
    strings = base64.b64encode(b"\2\0\0\0hi\0\0\0\0").decode()
    (body,) = perf_bodies([{"text": {"b64": strings}, "size": [8, 8]}], model, tmp_path)
    assert body["inputs"] == [entry("text", [1, 2], "BYTES", ["hi", ""]), entry("size", [2], "INT32", [8, 8])]


def test_sizes_that_perf_analyzer_leaves_to_its_flag_are_unknown():
    model, data = triton_model(TensorSpec("x", "float32", (-1, -1, -1))), '{"data": [{"x": [1, 2, 3, 4]}]}'
    report = servedebug.check(data, spec=model)
    assert report.ok and report.outcome == "uncertain"
    with pytest.raises(servedebug.UsageError, match="leaves the sizes"):
        servedebug.send(data, spec=model, url="http://example.invalid")


def test_saved_model_cli_text_gives_the_graph_that_is_served(write):
    def graph(tags, name):
        return (
            f"MetaGraphDef with tag-set: '{tags}' contains the following SignatureDefs:\n"
            f"signature_def['serving_default']:\n inputs['{name}'] tensor_info:\n    dtype: DT_FLOAT\n    shape: (-1)\n"
        )

    def described(*graphs):
        model = servedebug.describe(spec=write("shown.txt", "".join(graphs)))
        return model.signatures[0].inputs[0].name, model.problems

    assert described(graph("train", "a"), graph("serve", "b"), graph("serve, gpu", "c")) == ("b", ())
    name, (problem,) = described(graph("train", "a"), graph("serve, gpu", "c"))
    assert name == "c" and "gpu,serve" in problem


def test_pyarrow_and_httpx_work_as_pandas_and_requests_do():
    columns = {name: [1.5, 2.5] for name in "abcd"}
    bodies = {
        servedebug.fix(make(columns), spec=IRIS_SPEC).body
        for make in (pd.DataFrame, pa.table, pa.RecordBatch.from_pydict)
    }
    assert len(bodies) == 1
    request = httpx.Request("POST", IRIS_URL, json=IRIS)
    refusal = httpx.Response(400, json={"error": "no"}, request=request)
    for sent in (request, refusal, requests.Request("POST", IRIS_URL, json=IRIS).prepare()):
        assert [finding.code for finding in servedebug.check(sent, spec=IRIS_SPEC).findings] == ["double-encoded"]
    assert (servedebug.decode(refusal).status, servedebug.decode(refusal).error) == (400, "no")


class Jagged:
    def __array__(self, *arguments, **options):
        raise RuntimeError("its rows differ")


def nested(depth):
    value = [1.0]
    for _ in range(depth):
        value = [value]
    return value


def holding_itself():
    value = []
    value += [value, value]
    return value


UNTAKEABLE = {
    "jagged": Jagged,
    "deep": lambda: nested(5000),
    "deep body": lambda: {"instances": nested(5000)},
    "holds itself": holding_itself,
    "masked": lambda: np.ma.array([[1.0, 2, 3, 4]], mask=[[0, 1, 0, 0]]),
    "generator": lambda: (row for row in GOOD),
    "dates": lambda: pd.DataFrame({name: pd.to_datetime(["2020-01-01"]) for name in "abcd"}),
    "dates in nanoseconds": lambda: pd.DataFrame({name: np.zeros(1, "datetime64[ns]") for name in "abcd"}),
    "an array of dates": lambda: np.zeros((1, 4), "datetime64[ns]"),
    "an array of durations": lambda: {"features": np.zeros((1, 4), "timedelta64[ns]")},
    "no rows": pd.DataFrame,
    "a class": lambda: pd.DataFrame,
    "two columns of a name": lambda: pd.DataFrame(GOOD, columns=list("aabc")),
    "response without a request": lambda: httpx.Response(200),
    "unprepared request": lambda: requests.Request("POST", IRIS_URL),
}


@pytest.mark.parametrize("name", UNTAKEABLE)
def test_what_python_cannot_pass_is_a_usage_error(name):
    with pytest.raises(servedebug.UsageError):
        servedebug.check(UNTAKEABLE[name](), spec=IRIS_SPEC)
