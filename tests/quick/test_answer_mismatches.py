"""Every answer is held against the signature."""

import json

import numpy as np
import pytest

import servedebug
from servedebug import TensorSpec
from tests.support import made
from tests.support.cli import cli, entry
from tests.support.mocks import answering
from tests.support.recordings import field, recorded
from tests.support.repositories import write_model
from tests.support.servers import TRITON_MODELS

OUTPUTS = (TensorSpec("y", "float32", (-1, 2)), TensorSpec("z", "int64", (-1,)))
MODEL = made.triton(("x", "float32", (-1, 1)), outputs=OUTPUTS)
Y, Z = entry("y", [2, 2], "FP32", [1, 2, 3, 4]), entry("z", [2], "INT64", [1, 2])


def body(*outputs):
    return json.dumps({"model_name": "m", "outputs": outputs}).encode()


def sent(answer, model=MODEL, **keywords):
    with answering(lambda call: (200, {}, answer)) as mock:
        return servedebug.send({"x": np.ones((2, 1), "float32")}, spec=model, url=mock.url, **keywords)


def found(result):
    return [(each.severity, each.tensor, each.expected, each.actual) for each in result.mismatches]


@pytest.mark.parametrize(
    ("answer", "asked", "expected"),
    [
        (body(Y, Z), None, []),
        (body(Y), ["y"], []),
        (body(Y), None, [("warning", "z", "z", "y")]),
        (body(Y), ["y", "z"], [("error", "z", "z", "y")]),
        (body(), None, [("error", name, name, "no outputs") for name in "yz"]),
        (body(Y | {"datatype": "FP64"}, Z), None, [("warning", "y", "float32", "float64")]),
        (body(Y | {"shape": [4]}, Z), None, [("warning", "y", "[-1, 2]", "[4]")]),
        (body(Y, entry("z", [1], "INT64", [1])), None, [("warning", "z", "2 rows", "1 row")]),
    ],
)
def test_send_names_both_sides(answer, asked, expected):
    result = sent(answer, outputs=asked)
    assert found(result) == expected and result.ok == all(each[0] == "warning" for each in expected)
    assert len(result.outputs) == answer.count(b'"name"')


def test_decode_says_only_what_the_answer_shows():
    assert found(servedebug.decode(body(Y, entry("z", [1], "INT64", [1])), spec=MODEL)) == []
    too_many = servedebug.decode(body(Y, entry("z", [9], "INT64", [1] * 9)), spec=MODEL)
    assert found(too_many) == [("warning", "z", "1 to 8 rows", "9 rows")]


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [([1, 2], []), ([1.5, 2], ["float64"]), (["a", "b"], ["bytes"]), ([300, 2], ["int64"]), ([[1], [2]], ["[2, 1]"])],
)
def test_plain_json_is_judged_by_its_values_and_keeps_them(predictions, expected):
    model = made.tfserving(("x", "float32", (-1, 1)), outputs=(TensorSpec("y", "uint8", (-1,)),))
    result = sent(json.dumps({"predictions": predictions}).encode(), model)
    assert [each.actual for each in result.mismatches] == expected and result["y"].tolist() == predictions


def test_a_python_models_line_is_shown(tmp_path):
    code = (
        "import triton_python_backend_utils as pb_utils\n\n\nclass TritonPythonModel:\n"
        "    def execute(self, requests):\n"
        '        tensor = pb_utils.Tensor("Y", requests[0].inputs()[0].as_numpy())\n'
        "        return [pb_utils.InferenceResponse([tensor])]\n"
    )
    folder = write_model(tmp_path, files={"1/model.py": code})
    done = cli("decode", "--spec", folder, stdin=body())
    assert done.code == 1 and "1/model.py:6:9" in done.err and 'pb_utils.Tensor("Y"' in done.err


# TF Serving ran these requests though they have the wrong shape, so their answers have it too.
RAN_MISSHAPEN = {
    *("text-columnar-bare-string", "text-pretokenized", "scalar-row", "scalar-columnar-list", "embed-extra-dim-runs"),
    *("fixed-batch-elementwise-batch-three", "fixed-batch-static-shape-folded"),
}


@pytest.mark.parametrize(("server", "expected"), [("triton", set()), ("tfserving", RAN_MISSHAPEN)])
def test_recorded_answers_raise_no_false_alarm(server, expected, request):
    url = request.getfixturevalue(f"recorded_{server}").url
    alarms, count = set(), 0
    for case in recorded(server):
        if case["status"] != 200 or "/all_types/" in case["path"]:  # that model answers only the inputs that it gets
            continue
        try:
            result = servedebug.send(
                field(case, "body"), url=url + case["path"], headers=case.get("headers"), force=True, retries=0
            )
        except servedebug.ServedebugError:
            continue
        count += result.status == 200
        if result.mismatches:
            alarms.add(case["id"])
    assert count > 80 and alarms == expected


def test_outputs_that_are_absent_together_are_printed_once():
    text = str(sent(body()))
    assert text.count("answer-mismatch") == 1 and 'also: "z"' in text


def test_a_stream_without_a_response_lacks_its_output():
    with answering(lambda call: (200, {}, b"")) as mock:
        result = servedebug.send(set={"text_input": "a"}, spec=TRITON_MODELS / "word_stream", url=mock.url)
    assert (result.status, result.error, found(result)[0][:2]) == (200, None, ("error", "text_output"))
