"""Responses of every kind, against the recordings and tritonclient."""

import base64
import csv
import gzip
import io
import json

import numpy as np
import pytest

import servedebug
from tests.support.cli import cli
from tests.support.recordings import case_named, field, recorded
from tests.support.servers import SAVED_MODELS

ERROR_INSIDE = {"dec-stream-midway-error", "dec-generate-many"}
ANSWERS = [case for server in ("triton", "tfserving") for case in recorded(server) if case["status"] == 200]
ANSWERS += [
    call | {"id": f"grpc-{call['id']}"}
    for server in ("triton", "tfserving")
    for call in recorded(server, "grpc")
    if call["code"] == "OK" and call["method"] in ("ModelInfer", "Predict", "Classify", "Regress")
]


def response(server, name):
    return field(case_named(server, name), "response")


@pytest.mark.parametrize("case", ANSWERS, ids=lambda case: case["id"])
def test_every_recorded_answer_decodes(case):
    body = field(case, "response")
    done = cli("decode", "--json", stdin=body)
    assert done.code == cli("decode", stdin=body).code == (case["id"] in ERROR_INSIDE)
    assert done.json["outputs"] or case["id"] in (
        "types-ok-no-inputs",
        "types-output-not-produced",
        "dec-generate-many",
    )
    for output in done.json["outputs"]:
        assert 0 in output["shape"] or list(np.array(output["data"], object).shape) == output["shape"] + [2] * (
            "complex" in output["dtype"]
        )


def test_curl_headers_and_compression():
    body = response("triton", "out-binary-all")
    saved = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/2 200 \r\ncontent-encoding: gzip\r\n\r\n" + gzip.compress(body)
    assert cli("decode", "--json", stdin=saved).json["outputs"] == cli("decode", "--json", stdin=body).json["outputs"]
    cut = cli("decode", stdin=body[:-3])
    assert cut.code == 2 and "cut short" in cut.err


def test_tfserving_forms():
    assert cli("decode", "--json", stdin=response("tfserving", "dtypes-float32-nan")).json["outputs"][0]["data"] == [
        "NaN",
        1.0,
    ]
    assert "NaN or infinite" in cli("decode", stdin=response("tfserving", "dtypes-float32-nan")).out
    assert {"b64": "AP8Q"} in [
        o["data"][0]
        for o in cli("decode", "--json", stdin=response("tfserving", "image-bytes-echo-bytes-output")).json["outputs"]
    ]
    assert servedebug.decode(response("tfserving", "census-classify"), top=1).outputs[1].top[0][0].label in (
        "low",
        "high",
    )
    named = servedebug.decode(response("tfserving", "keras-mlp-row"), spec=SAVED_MODELS / "keras_mlp").outputs[0]
    assert (named.name, named.dtype, named.shape) == ("output_0", "float32", (2, 3))


def test_classification_strings_and_events():
    top = cli("decode", "--json", stdin=response("triton", "cls-top2")).json["outputs"][0]["top"]
    assert top == [[{"index": 1, "label": "dog", "score": 0.5}, {"index": 2, "label": "sea lion", "score": 0.3125}]]
    assert servedebug.decode(response("triton", "dec-stream-ok"))["text_output"].tolist() == ["one", "twö", "three"]


def test_an_error_is_explained_even_inside_a_200():
    done = cli("decode", "--json", stdin=b"HTTP/1.1 200 OK\r\n\r\n" + response("triton", "dec-generate-many"))
    assert (done.code, done.json["ok"], done.json["causes"][0]["code"]) == (1, False, "wrong-method")


@pytest.mark.parametrize(
    "write_as", [bytes, lambda data: data.hex(" ").encode(), lambda data: base64.b64encode(data) + b"\n"]
)
def test_bare_bytes(write_as):
    array = np.array([[0.1, 0.7], [1.3, -2.2]], "<f4")
    arguments = ("decode", "--dtype", "FP32", "--shape", "-1,2")
    assert cli(*arguments, "--json", stdin=write_as(array.tobytes())).json["outputs"][0]["data"] == [
        [0.1, 0.7],
        [1.3, -2.2],
    ]
    swapped = write_as(array.astype(">f4").tobytes())
    assert "pass --big-endian" in cli(*arguments, stdin=swapped).out
    assert cli(*arguments, "--big-endian", "--json", stdin=swapped).json["outputs"][0]["data"] == [
        [0.1, 0.7],
        [1.3, -2.2],
    ]
    assert cli("decode", "--dtype", "float32", "--shape", "5,5", stdin=write_as(array.tobytes())).code == 2


def test_base64_text_gets_a_preview():
    assert 'base64 of "hello"' in cli("decode", stdin='{"predictions": ["aGVsbG8="]}').out


def test_ranking(write):
    body, labels = '{"predictions": [[9.0, 1.0, 3.0, 1.0]]}', write("labels.txt", "pad\r\ncat\r\ndog\r\nbird\r\n  \r\n")
    assert (
        "index 0" in cli("decode", "--top", 2, stdin=body).out
        and "look like logits" in cli("decode", "--top", 2, stdin=body).out
    )
    (top,) = cli("decode", "--top", 2, "--labels", labels, "--softmax", "--skip-index", 0, "--json", stdin=body).json[
        "outputs"
    ][0]["top"]
    assert [(entry["index"], entry["label"], round(entry["score"], 3)) for entry in top] == [
        (2, "dog", 0.787),
        (1, "cat", 0.107),
    ]


def test_exports_are_exact_and_text_stays_text(tmp_path):
    columns = {"id": [2**63 - 1, -3], "file": ["=1+1", "007"], "p": [[0.1, 1e-300], [2.0, 3.0]]}
    body = json.dumps({"outputs": columns})
    rows = list(csv.reader(io.StringIO(cli("decode", "--format", "csv", stdin=body).out)))
    assert rows == [
        ["file", "id", "p[0]", "p[1]"],
        ["'=1+1", str(2**63 - 1), "0.1", "1e-300"],
        ["007", "-3", "2.0", "3.0"],
    ]
    assert cli("decode", "-o", tmp_path / "out.npz", stdin=body).code == 0
    assert {name: array.tolist() for name, array in np.load(tmp_path / "out.npz").items()} == columns
    assert [
        cli("decode", "-o", tmp_path / "out.npy", *flags, stdin=body).code
        for flags in ([], ["--output", "no"], ["--output", "id"])
    ] == [2, 2, 0]
    assert np.load(tmp_path / "out.npy").tolist() == columns["id"]


def test_a_response_cut_short_is_named():
    done = cli("decode", stdin='{"predictions": [[0.1, 0.2],\n [0.3')
    assert done.code == 2 and "cut short" in done.err and "line 2, column 6" in done.err


@pytest.mark.parametrize(("text", "code"), [("", 2), ("a\nb\n \n", 0)])
def test_blank_lines_are_no_labels(text, code, write):
    done = cli("decode", "--labels", write("labels.txt", text), stdin='{"predictions": [[0.1, 0.9]]}')
    assert done.code == code


def test_a_very_long_error_is_still_an_error():
    details = [{"type": "missing", "loc": ["texts", row], "msg": "Field required"} for row in range(20_000)]
    done = cli("decode", "--json", stdin=json.dumps({"error": "validation errors", "detail": details}))
    assert (done.code, done.json["ok"]) == (1, False)
