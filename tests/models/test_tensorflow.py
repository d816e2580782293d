"""Our reading of TensorFlow's formats, and `check --run`, against TensorFlow itself."""

import json
import os
import signal
import threading

import numpy as np
import pytest

import servedebug
from servedebug.core.request import Feed
from servedebug.running.runner import Runner
from servedebug.servers.tfserving import messages, tensor_proto
from servedebug.servers.tfserving.datatypes import NUMBERS
from tests.support.cli import cli
from tests.support.recordings import case_named, field, recorded
from tests.support.servers import SAVED_MODELS


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


def test_our_messages_are_parts_of_the_real_ones(tf):
    from tensorflow.core.framework import graph_pb2, types_pb2
    from tensorflow.core.protobuf import saved_model_pb2
    from tensorflow_serving.apis import (
        classification_pb2,
        get_model_metadata_pb2,
        get_model_status_pb2,
        predict_pb2,
        prediction_log_pb2,
        regression_pb2,
    )

    compared = set()

    def compare(ours, real):
        compared.add(ours.name)
        for mine in ours.fields:
            theirs = real.fields_by_name[mine.name]
            assert (mine.number, mine.is_repeated) == (theirs.number, theirs.is_repeated), mine.full_name
            # The graph and a logged request are kept as bytes, and a state as its number.
            assert mine.type == theirs.type or mine.name in ("graph_def", "request", "state"), mine.full_name
            if mine.message_type:
                compare(mine.message_type, theirs.message_type)

    described = messages.TENSORS | messages.SAVED_MODEL | messages.SERVING
    for module in (
        graph_pb2,
        saved_model_pb2,
        classification_pb2,
        get_model_metadata_pb2,
        get_model_status_pb2,
        predict_pb2,
        prediction_log_pb2,
        regression_pb2,
    ):
        for name, real in module.DESCRIPTOR.message_types_by_name.items():
            if name in described:
                compare(messages.messages()[name].DESCRIPTOR, real)
    compare(messages.messages()["ClassificationRequest"].DESCRIPTOR, regression_pb2.RegressionRequest.DESCRIPTOR)
    assert compared >= described.keys()
    assert NUMBERS.items() <= dict(types_pb2.DataType.items()).items()


@pytest.mark.parametrize("dtype", sorted(tensor_proto.FIELDS))
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_tensors_travel_both_ways(dtype, shape, tf):
    from tensorflow.core.framework import tensor_pb2

    array = (
        np.full(shape, b"a\xff", object)
        if dtype == "bytes"
        else np.full(shape, 3, "float32" if dtype == "bfloat16" else dtype)
    )
    ours = messages.messages()["TensorProto"]()
    tensor_proto.fill(ours, Feed("x", array, dtype))
    assert np.array_equal(tf.make_ndarray(tensor_pb2.TensorProto.FromString(ours.SerializeToString())), array)
    theirs = tf.make_tensor_proto(array.tolist(), "string" if dtype == "bytes" else dtype)
    assert np.array_equal(tensor_proto.to_array(type(ours).FromString(theirs.SerializeToString()))[0], array)


def test_a_real_predict_request_in_every_form(tf, write):
    from tensorflow_serving.apis import predict_pb2

    request = predict_pb2.PredictRequest()
    request.model_spec.name = "keras_mlp"
    request.inputs["features"].CopyFrom(tf.make_tensor_proto(np.array([1.0, 2, 3, 4])))
    for payload in (request, write("a.pb", request.SerializeToString()), write("a.txt", str(request))):
        assert [f.code for f in servedebug.check(payload, spec=SAVED_MODELS / "keras_mlp").findings] == [
            "wrong-dtype",
            "wrong-shape",
        ]
        fixed = predict_pb2.PredictRequest.FromString(servedebug.fix(payload, spec=SAVED_MODELS / "keras_mlp").body)
        assert repr(tf.make_ndarray(fixed.inputs["features"])) == repr(np.array([[1, 2, 3, 4]], "float32"))


def test_features_are_found_inside_functions(tf, tmp_path):
    features = {
        "a": tf.io.FixedLenFeature([2], tf.int64),
        "b": tf.io.FixedLenFeature([], tf.float32, 0.0),
        "c": tf.io.VarLenFeature(tf.string),
    }
    module = tf.Module()
    module.serve = tf.function(
        lambda examples: {"a": tf.io.parse_example(examples, features)["a"]}, [tf.TensorSpec([None], tf.string)]
    )
    tf.saved_model.save(module, tmp_path, module.serve)
    (spec,) = servedebug.describe(tmp_path).signature().inputs
    assert spec.features == (("a", "int64", (2,), True), ("b", "float32", (), False), ("c", "bytes", (-1,), False))
    assert servedebug.check(servedebug.example(tmp_path, batch=2).body, spec=tmp_path, run=True).outcome == "accepted"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("census-int-for-float-feature", "wrong-type"),
        ("census-missing-feature", "missing"),
        ("census-feature-length", "wrong-length"),
        ("census-optional-feature-typo", "unknown"),
        ("census-predict-json-string", "tf-example-expected"),
    ],
)
def test_features_are_checked_without_running(name, cause):
    case = case_named("tfserving", name)
    (finding,) = servedebug.check(case["body"], spec=SAVED_MODELS / "census").findings
    assert (finding.code, finding.cause, finding.severity) == (
        "wrong-feature",
        cause,
        "warning" if case["status"] == 200 else "error",
    )


BLAMED = {
    "bert-tf1-token-out-of-vocab": ("Input-Token:0", "id-out-of-range", "/instances/0/Input-Token:0/1"),
    "bert-tf1-swapped-inputs": ("Input-Segment:0", "id-out-of-range", "/instances/0/Input-Segment:0/0"),
    "embed-id-too-big": ("ids", "id-out-of-range", "/instances/1"),
    "image-bytes-truncated-png": ("image_bytes", "cut-image", "/instances/0"),
    "census-missing-feature": ("hours", "missing", "/examples/0"),
    "keras-mlp-three-features": ("features", "too-short", "/instances"),
}


@pytest.mark.parametrize(
    "case", [case for case in recorded("tfserving") if not case["decidable"]], ids=lambda case: case["id"]
)
def test_running_agrees_with_tf_serving(case, run_locally):
    report = run_locally(case["model"], field(case, "body"), case["path"])
    assert report.outcome == ("accepted" if case["status"] == 200 else "rejected")
    if case.get("breaks_signature"):
        assert any(finding.severity != "note" for finding in report.findings)
    if case["id"] in BLAMED:
        assert [(f.tensor, f.cause, f.pointer) for f in report.findings] == [BLAMED[case["id"]]]


def test_a_crash_and_a_hang_become_findings(monkeypatch):
    arguments = ("check", "-", "--spec", SAVED_MODELS / "embed", "--run", "--json", "--timeout", 1)
    ask = Runner._ask
    for number, outcome, cause in ((signal.SIGABRT, "rejected", "crash"), (signal.SIGSTOP, "uncertain", "timeout")):

        def interfering(runner, question, seconds, number=number):
            if len(question) == 3:  # a run, and not the load
                os.kill(runner._child.process.pid, number)
                threading.Event().wait(0.2)
            return ask(runner, question, seconds)

        monkeypatch.setattr(Runner, "_ask", interfering)
        done = cli(*arguments, stdin=json.dumps({"instances": [1]}))
        assert (done.code, done.json["outcome"], done.json["findings"][0]["cause"]) == (1, outcome, cause)


def test_run_says_what_it_needs(monkeypatch, recorded_tfserving):
    body = '{"instances": [1]}'
    assert (
        "SavedModel on disk"
        in cli("check", "-", "--url", recorded_tfserving.url, "-m", "embed", "--run", stdin=body).err
    )
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    done = cli("check", "-", "--spec", SAVED_MODELS / "embed", "--run", stdin=body)
    assert done.code == 2 and "[tensorflow]" in done.err
