"""`check` and `fix` read a request as it was meant, and give no verdict on a misreading."""

import json

import numpy as np
import pytest

import servedebug
from tests.support import onnx_models
from tests.support.cli import IRIS, cli, entry, infer_body
from tests.support.saved_models import SavedModel
from tests.support.servers import FIXTURES
from tests.support.signatures import model_with

SERVERS = ["triton", "tfserving"]


def body_for(server, **inputs):
    if server == "tfserving":
        return json.dumps({"inputs": inputs})
    return infer_body(*(entry(name, list(np.shape(data)), "FP32", data) for name, data in inputs.items()))


def faults(report):
    return [finding for finding in report.findings if finding.severity != "note"]


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("widths", [(5, 9), (2, 3, 4)])
def test_swapped_inputs_are_exchanged_and_never_cut_or_padded(server, widths):
    names = ["a", "b", "c"][: len(widths)]
    model = model_with(server, **{name: ("float32", (-1, width)) for name, width in zip(names, widths)})
    right = {name: [[place + 0.5] * width] for place, (name, width) in enumerate(zip(names, widths))}
    body = body_for(server, **dict(zip(names[1:] + names[:1], right.values())))

    (finding,) = faults(servedebug.check(body, spec=model))
    assert (finding.cause, finding.fix, set(finding.tensors)) == ("swapped", "unsafe", set(names))
    fixed = servedebug.fix(body, spec=model, unsafe=True)
    assert {name: array.tolist() for name, array in fixed.arrays.items()} == right


def test_one_input_that_fits_another_is_no_swap():
    model = model_with("tfserving", a=("float32", (-1, 2)), b=("float32", (-1, 3)))
    report = servedebug.check(body_for("tfserving", a=[[1, 2, 3]], b=[[1, 2, 3, 4]]), spec=model)
    assert [finding.cause for finding in faults(report)] == ["too-long", "too-long"]


def service_taking(schema):
    route = {"name": "score", "route": "/score", "batchable": False, "output": {"type": "number"}}
    route["input"] = {"title": "Input", "type": "object", "properties": {"person": schema}, "required": ["person"]}
    return json.dumps({"name": "Scorer", "type": "service", "routes": [route]})


@pytest.mark.parametrize(("sent", "renamed"), [("is_female", False), ("is_mael", True), ("isMale", True)])
@pytest.mark.parametrize("place", ["required field", "optional field", "column"])
def test_a_nested_name_is_matched_as_an_input_is(write, place, sent, renamed):
    schema = {"type": "object", "title": "Person", "properties": {"is_male": {"type": "integer"}}}
    person = {sent: 1}
    if place == "required field":
        schema["required"] = ["is_male"]
    elif place == "column":
        schema, person = {"type": "dataframe", "orient": "records", "columns": ["is_male"]}, [person]
    spec = write("schema.json", service_taking(schema))
    fixed = servedebug.fix(json.dumps({"person": person}), spec=spec, unsafe=True)
    assert (b'"is_male"' in fixed.body) == renamed


@pytest.mark.parametrize("options", [["--no-model"], ["--no-model", "--server", "tfserving", "--unsafe"]])
@pytest.mark.parametrize("host", ["$GATEWAY", "localhost:8080"])
def test_explain_never_becomes_predict(host, options):
    command = (
        f"""curl http://{host}/v1/models/m:explain -H 'Content-Type: application/json' -d '{{"instances": [1]}}'"""
    )
    done = cli("fix", "-", *options, stdin=command)
    assert "m:explain" in done.out and done.code == ("--server" in options)


def posted(url, body):
    return f"curl {url} -H 'Content-Type: application/json' -d '{body}'"


OTHER_SERVERS_OWN = [
    ("/v1/models/m:predict", '{"text": "hi"}'),
    ("/v1/models/m:predict", '{"inputs": [{"rain": [3.5], "sun": [8]}]}'),
    ("/v2/models/m/infer", infer_body(entry("x", [-1, 2], "FP32", [1, 2]))),
    ("/v2/models/m/infer", infer_body(entry("x", [1], "BYTES", "hello"))),
    ("/v2/models/m/infer", infer_body(entry("x", [1], "FP16", [1.5]))),
]


@pytest.mark.parametrize(("path", "body"), OTHER_SERVERS_OWN)
def test_a_body_that_another_server_takes_is_an_error_only_where_the_server_is_known(path, body):
    kind, port = ("tfserving", 8501) if path.startswith("/v1") else ("triton", 8000)
    unknown = cli("check", "-", "--no-model", stdin=posted(f"localhost:8080{path}", body))
    assert unknown.code == 0 and "--server" in unknown.out
    assert cli("check", "-", "--no-model", stdin=posted(f"localhost:{port}{path}", body)).code == 1
    assert cli("check", "-", "--no-model", "--server", kind, stdin=posted(f"localhost:8080{path}", body)).code == 1


def test_fix_leaves_a_body_that_may_be_the_models_own():
    done = cli("fix", "-", "--no-model", stdin=posted("localhost:8080/v1/models/m:predict", '{"text": "hi"}'))
    assert done.code == 0 and """'{"text": "hi"}'""" in done.out


@pytest.mark.parametrize("fields", ["-F style=long", "-d style=long"])
def test_a_form_is_no_broken_json_where_no_server_was_seen(fields):
    done = cli("check", "-", "--no-model", "--json", stdin=f"curl localhost:3000/caption {fields}")
    assert (done.code, done.json["outcome"]) == (0, "uncertain")


@pytest.mark.parametrize("rows", [1, 2])
def test_single_values_in_rows_lack_the_last_axis_and_make_one_finding(rows):
    names = ["age", "income", "height", "weight", "score"]
    model = model_with("tfserving", **dict.fromkeys(names, ("float32", (-1, 1))))
    report = servedebug.check(json.dumps({"instances": [dict.fromkeys(names, 30)] * rows}), spec=model)
    (finding,) = faults(report)
    assert (finding.cause, finding.tensor, finding.to_dict()["also"]) == ("missing-axis", "age", names[1:])
    assert str(report).count("missing axis") == 5 and "repairs it" in str(report)


@pytest.mark.parametrize(("height", "certain"), [(2, False), (3, True)])
def test_wrong_channels_are_certain_to_fail_only_where_a_convolution_has_a_result(tmp_path, height, certain):
    model = SavedModel()
    kernel = model.constant(np.ones((3, 3, 3, 2)).tolist(), "float32")
    image = model.input("x", "float32", [-1, -1, -1, -1])
    spec = model.save(tmp_path, y=model.op("Conv2D", image, kernel, strides=[1, 1, 1, 1], padding=b"VALID"))
    report = servedebug.check(json.dumps({"inputs": np.ones((1, height, 3, 4)).tolist()}), spec=spec)
    assert (report.outcome == "rejected") == certain


@pytest.mark.parametrize(("name", "warned"), [("x", True), ("past_key", False)])
def test_an_empty_tensor_for_onnx_runtime_is_a_warning(tmp_path, name, warned):
    spec = onnx_models.save(
        onnx_models.build(f"(float[N, M] {name}) => (float[N, M] y) {{ y = Relu({name}) }}"), tmp_path
    )
    report = servedebug.check(infer_body(entry(name, [1, 0], "FP32", [])), spec=spec)
    assert [finding.cause for finding in faults(report)] == ["empty-tensor"] * warned
    assert report.ok and report.passes(strict=True) != warned


@pytest.mark.parametrize(("city", "meant"), [("Paris", "paris"), ("lina", "lima"), ("oslo", None)])
def test_a_string_outside_a_saved_models_vocabulary_is_a_warning(city, meant):
    rows = [{"age": [30.0], "city": [each], "plan": [10], "weekday": [1]} for each in ("tokyo", city)]
    report = servedebug.check(json.dumps({"instances": rows}), spec=FIXTURES / "tfserving-graphs/models/k3_tabular")
    (finding,) = faults(report)
    assert (finding.severity, finding.cause, report.outcome) == ("warning", "not-in-vocabulary", "accepted")
    assert (finding.pointer, finding.actual, finding.expected) == ("/instances/1/city/0", city, meant)


@pytest.mark.parametrize(
    "node",
    [
        'OneHotEncoder<cats_strings = ["free", "pro"]>',
        'LabelEncoder<keys_strings = ["free", "pro"], values_floats = [1.0, 2.0]>',
        'CategoryMapper<cats_strings = ["free", "pro"], cats_int64s = [1, 2]>',
    ],
)
def test_a_string_outside_an_onnx_vocabulary_is_a_warning(tmp_path, node):
    graph = onnx_models.build(f"(string[N, 1] plan) => (float[] y) {{ y = ai.onnx.ml.{node}(plan) }}")
    spec = onnx_models.save(graph, tmp_path)
    assert faults(servedebug.check(onnx_models.request_for(plan=[["pro"]]), spec=spec)) == []
    (finding,) = faults(servedebug.check(onnx_models.request_for(plan=[["Pro"]]), spec=spec))
    assert (finding.severity, finding.expected) == ("warning", "pro")


def test_python_takes_a_log_as_the_commands_do(write):
    spec = FIXTURES / "triton/models/iris"
    log = write("log.jsonl", f"{IRIS}\n{IRIS.replace('FP32', 'FP64')}\n")
    reports = list(servedebug.check_each(log, spec=spec))
    assert [report.to_dict() for report in reports] == cli("check", log, "--spec", spec, "--json").documents
    assert [report.ok for report in reports] == [True, False]
    assert [fixed.body.decode() for fixed in servedebug.fix_each(log, spec=spec)] == [IRIS, IRIS]
    assert servedebug.example(spec).script("curl") + "\n" == cli("example", spec, "--as", "curl").out
    with pytest.raises(servedebug.UsageError, match=r"Pass model=\.\.\."):
        list(servedebug.check_each(write("empty.json", "{}"), spec=spec.parent))


def test_a_swap_is_seen_behind_wrong_names_and_types():
    model = model_with("triton", ids=("int64", (-1, 6)), feats=("float32", (-1, 3)))
    ids, feats = np.ones((1, 6), "int64"), np.full((1, 3), 0.5, "float32")
    assert [each.cause for each in faults(servedebug.check({"ids": feats, "feats": ids}, spec=model))] == ["swapped"]

    misnamed = infer_body(entry("IDS", [1, 3], "FP32", [0.5] * 3), entry("FEATS", [1, 6], "INT64", [1] * 6))
    assert [each.cause for each in faults(servedebug.check(misnamed, spec=model))] == ["letter-case", "swapped"]
    arrays = servedebug.fix(misnamed, spec=model, unsafe=True).arrays
    assert np.array_equal(arrays["ids"], ids) and np.array_equal(arrays["feats"], feats)
