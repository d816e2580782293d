"""Error texts, as servers print them and as people paste them."""

import json
import re

import pytest

import servedebug
from servedebug.core.catalogue import CODES
from servedebug.explain.tables import every_row
from tests.support.cli import IRIS, cli
from tests.support.explain_share import shares
from tests.support.servers import TRITON_MODELS

SHAPE = (
    "unexpected shape for input 'x' for model 'm'. Expected [-1,3,8,8], got [1,8,8,3]. NOTE: "
    "Setting a non-zero max_batch_size"
)


def test_the_recorded_refusals(recorded_triton, recorded_tfserving):
    for server, mock in (("triton", recorded_triton), ("tfserving", recorded_tfserving)):
        share = shares(server, mock.url)
        assert share.recognised >= 0.95 * share.refusals > 0
        assert share.agreeing >= 0.95 * share.decidable > 0


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("inference request batch-size must be <= 1 for 'resnet'", "wrong-shape", "no batch dimension"),
        ("Invalid argument: Expecting tensor size: 34 but got: 12", "ragged-rows", "34 comes from the first row"),
        ("input byte size mismatch for input 'x' for model 'm'. Expected 48, got 96", "wrong-count", "float64"),
        ("unexpected total byte size 96 for input 'x', expecting 48", "wrong-count", "float64"),
        ("Matrix size-incompatible: In[0]: [1,7], In[1]: [8,2]", "wrong-shape", "[1,7]"),
        ("Malformed request: POST /v1/models/m", "wrong-url", "not the body"),
        ("Malformed request: GET /v1/models/m:predict", "wrong-method", "GET"),
        ("<Response [200]>", "success", "no error"),
        (SHAPE, "wrong-shape", "channels last"),
        ("inference input data-type is 'FP64', model expects 'FP32' for 'm'", "wrong-dtype", "FP64"),
        ("TypeError: Object of type ndarray is not JSON serializable", "invalid-json", "ndarray"),
        (
            "An error occurred (ModelError) when calling the InvokeEndpoint operation: "
            "Received client error (400) from primary with "
            'message "{\\n \\"error\\": \\"Missing named input: mask in \'inputs\' object.\\"\\n}". See the log.',
            "missing-input",
            '"mask"',
        ),
        ("An error occurred (ModelError) when calling the InvokeEndpoint operation: boom", "model-failed", "SageMaker"),
    ],
)
def test_the_first_cause(text, code, words):
    first = cli("explain", text, "--json").json["causes"][0]
    assert first["code"] == code and words in first["message"]


@pytest.mark.parametrize(
    "pasted",
    [
        json.dumps({"error": SHAPE}),
        repr(json.dumps({"error": SHAPE}).encode()),
        SHAPE.replace("'", "\\'").replace(" for ", "\n   for "),
        'Traceback (most recent call last):\n  File "a.py", '
        f"line 1\n    infer()\ntritonclient.utils.InferenceServerException: [400] {SHAPE}",
        "<_InactiveRpcError of RPC that terminated with:\n\tstatus = StatusCode.INVALID_ARGUMENT\n\tdetails "
        f'= "{SHAPE}"\n>',
    ],
)
def test_however_it_is_pasted(pasted):
    assert cli("explain", "-", stdin=pasted).out == cli("explain", SHAPE).out


@pytest.mark.parametrize(
    "text", ["", "something went wrong", "File Not Found", "the shape of things to come", "x" * 10**6]
)
def test_unknown_text_is_never_guessed(text):
    done = cli("explain", "-", "--json", stdin=text)
    assert (done.code, done.json) == (1, {"schema": 1, "recognized": False, "causes": []})


def test_every_code_has_documentation():
    assert all(servedebug.explain(code).causes[0].message == CODES[code].summary for code in CODES)


def test_every_cause_has_a_code_and_uses_only_its_patterns_groups():
    for pattern, _ in every_row():
        groups = {re.sub(r"_\d$", "", name) for name in re.findall(r"\?P<(\w+)>", pattern.regex)}
        fields = dict.fromkeys(groups | ({"quoted"} if "tensor" in groups else set()), "x")
        for cause in () if callable(pattern.causes) else pattern.causes:
            assert cause.code in CODES
            assert cause.message.format_map(fields)
            assert cause.help.format_map(fields) or cause.cause == "unexplained"


def test_an_error_is_tied_to_its_finding(write):
    text, spec = "inference request batch-size must be <= 8 for 'iris'", TRITON_MODELS / "iris"
    nine_rows = IRIS.replace("[1, 4]", "[9, 4]").replace("[5.0, 3.5, 1.5, 0.25]", str([1] * 36))
    (cause,) = cli("explain", text, "--payload", write("nine.json", nine_rows), "--spec", spec, "--json").json["causes"]
    assert cause["code"] == "batch-size" and "nine.json:1:" in cause["message"]
    fine = cli(
        "explain",
        "attempt to access non-existing object member 'inputs'",
        "--payload",
        write("fine.json", IRIS),
        "--spec",
        spec,
    ).out
    assert "must have sent something else" in fine and "json=json.dumps(body)" in fine


def causes_with(text, body, write, model="iris", *flags):
    payload = write("request.json", body)
    return cli("explain", text, "--payload", payload, "--spec", TRITON_MODELS / model, *flags, "--json").json


@pytest.mark.parametrize(
    "text", ["502 Bad Gateway", "nobody knows this", "in ensemble 'iris', unexpected inference input 'x' for model 'a'"]
)
def test_a_fault_of_the_payload_is_always_reported(text, write):
    found = causes_with(text, IRIS.replace("FP32", "FP64"), write)
    assert found["causes"][-1]["code"] == "wrong-dtype" and found["causes"][-1]["line"] == 1
    assert found["recognized"] == (text != "nobody knows this")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("in ensemble 'iris', unexpected inference input 'x' for model 'head'", 'the step "head"'),
        ("unexpected inference input 'x' for model 'head'", "inner model"),
        ("mat1 and mat2 shapes cannot be multiplied (1x4 and 5x3)", "a layer"),
        ("Unable to find shared memory region: 'in'", "shared memory"),
    ],
)
def test_the_client_isnt_blamed_where_something_else_fits(text, words, write):
    causes = causes_with(text, IRIS, write)["causes"]
    assert words in causes[0]["message"] and not any("must have sent" in cause["message"] for cause in causes)


def test_a_release_that_refuses_the_payload_is_named(write):
    text = "parameter 'heat' has invalid type. It should be either 'int', 'bool', or 'string'."
    body = json.dumps(json.loads(IRIS) | {"parameters": {"heat": 0.5}})
    assert "an older release, such as 2.39" in causes_with(text, body, write)["causes"][0]["message"]
    assert "release" not in causes_with(text, body, write, "iris", "--server-version", "2.51")["causes"][0]["message"]
