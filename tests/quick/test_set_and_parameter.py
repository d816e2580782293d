"""--set and --parameter."""

import json

import numpy as np
import pytest

import servedebug
from tests.support.cli import IRIS, cli
from tests.support.servers import SAVED_MODELS, TRITON_MODELS
from tests.support.signatures import model_with


@pytest.fixture
def spec(write):
    def spec(**inputs):
        return write("spec.json", json.dumps(model_with("triton", 8, **inputs).to_dict()))

    return spec


@pytest.mark.parametrize(
    ("dtype", "text", "shape", "data"),
    [
        ("bytes", "20", [1, 1], ["20"]),
        ("bytes", "[INST] a=b", [1, 1], ["[INST] a=b"]),
        ("bytes", '{"top_k": 1}', [1, 1], ['{"top_k": 1}']),
        ("bytes", '["a", "b"]', [2, 1], ["a", "b"]),
        ("bytes", "", [1, 1], [""]),
        ("int64", "9007199254740993", [1, 1], [9007199254740993]),
        ("float32", ".5", [1, 1], [0.5]),
        ("bool", "True", [1, 1], [True]),
        ("int32", "[[1], [2]]", [2, 1], [1, 2]),
    ],
)
def test_a_value_is_read_as_its_inputs_type(dtype, text, shape, data, spec):
    done = cli("fix", "--spec", spec(x=(dtype, (-1, 1))), "--set", f"x={text}")
    assert done.code == 0
    assert (done.json["inputs"][0]["shape"], done.json["inputs"][0]["data"]) == (shape, data)


@pytest.mark.parametrize(
    ("text", "code"), [("x=many", "wrong-dtype"), ("x=1.5", "lost-precision"), ("X=1", "unknown-input")]
)
def test_a_wrong_one_is_a_finding(text, code, spec):
    done = cli("check", "--spec", spec(x=("int32", (-1, 1))), "--set", text, "--json")
    assert (done.code, done.codes) == (1, [code])


@pytest.mark.parametrize("name", ["rows.json", "rows.csv", "rows.npz"])
def test_one_value_serves_every_row_of_a_file(name, spec, write):
    path = write(name, "x\n1\n2\n")
    if name.endswith("json"):
        path.write_text('{"inputs": [{"name": "x", "shape": [2, 1], "datatype": "INT32", "data": [1, 2]}]}')
    elif name.endswith("npz"):
        np.savez(path, x=np.array([[1], [2]], "int32"))
    done = cli("fix", path, "--spec", spec(x=("int32", (-1, 1)), k=("int32", (-1, 1))), "--set", "k=5")
    assert done.code == 0
    assert [(each["name"], each["shape"], each["data"]) for each in done.json["inputs"]] == [
        ("x", [2, 1], [1, 2]),
        ("k", [2, 1], [5, 5]),
    ]


def test_a_body_keeps_the_rest_of_its_bytes():
    flags = ["--parameter", "priority=2", "--parameter", "tag=a b", "--set", "features=[1, 2, 3, 4]"]
    done = cli("fix", "-", "--spec", TRITON_MODELS / "iris", *flags, stdin=IRIS)
    expected = IRIS.replace("5.0, 3.5, 1.5, 0.25", "1, 2, 3, 4")[:-1] + ', "parameters": {"priority": 2, "tag": "a b"}}'
    assert (done.code, done.out) == (0, expected)


@pytest.mark.parametrize("payload", [["-"], ["--set", "ids=1"]])
def test_a_server_without_parameters_says_so(payload):
    done = cli("check", *payload, "--spec", SAVED_MODELS / "embed", "--parameter", "a=1", stdin='{"instances": [1]}')
    assert done.code == 2 and "no place for" in done.err


def test_a_python_callers_values_are_taken_as_they_are():
    spec = model_with("triton", text=("bytes", (1,)), options=("bytes", (1,)))
    fixed = servedebug.fix(spec=spec, set={"text": '["a"]', "options": {"top_k": 1}}, parameter={"tag": "7"})
    assert {name: array.tolist() for name, array in fixed.arrays.items()} == {
        "text": ['["a"]'],
        "options": ['{"top_k": 1}'],
    }
    assert json.loads(fixed.body)["parameters"] == {"tag": "7"}


def test_python_takes_files_as_inputs_alone_or_beside_arrays(spec, write):
    model = spec(text=("bytes", (-1,)), x=("int32", (-1,)))
    text = f"text={write('note.txt', 'hello')}"
    assert [finding.code for finding in servedebug.check(spec=model, inputs=[text]).findings] == ["missing-input"]
    fixed = servedebug.fix({"x": np.array([7], np.int32)}, spec=model, inputs=[text])
    assert fixed.ok
    assert {each["name"]: each["data"] for each in json.loads(fixed.body)["inputs"]} == {"text": ["hello"], "x": [7]}
