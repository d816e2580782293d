"""`check --run`: the runtime's verdict, and whom it blames where following the graph sees nothing."""

import json

import pytest

import servedebug
from servedebug.check.inside import graph
from servedebug.check.settle import Proof
from servedebug.graphs.onnx.plan import TABLE
from servedebug.graphs.shapes import misfit
from tests.support.onnx_models import build, request_for, save


@pytest.fixture
def unseen(monkeypatch):
    """As for a graph whose operations we don't know."""
    monkeypatch.setattr(graph, "review", lambda request, model: Proof())


@pytest.fixture
def positional(tmp_path):
    """100 words, 2 segments and 16 positions, which are counted inside the graph."""
    model = build(
        """(int64[N, L] ids, int64[N, L] segments) => (float[N, L, 2] y) {
            shape = Shape(ids)
            length = Gather(shape, one)
            counted = Range(zero, length, one)
            words = Gather(word_table, ids)
            kinds = Gather(segment_table, segments)
            row = Unsqueeze(counted, first)
            places = Gather(position_table, row)
            y = Sum(words, kinds, places)
        }""",
        word_table=(100, 2),
        segment_table=(2, 2),
        position_table=(16, 2),
        zero=0,
        one=1,
        first=[0],
    )
    return save(model, tmp_path)


def blamed(report):
    return report.outcome, [(finding.tensor, finding.cause, finding.pointer) for finding in report.findings]


@pytest.mark.parametrize(
    ("ids", "segments", "expected"),
    [
        ([1, 16], [0, 1], ("accepted", [])),
        ([1, 100], [0, 0], ("rejected", [("ids", "id-out-of-range", "/inputs/0/data/1")])),
        ([2, 1, 1], [0, 0, 2], ("rejected", [("segments", "id-out-of-range", "/inputs/1/data/2")])),
        (list(range(20)), [0] * 20, ("rejected", [("ids", "too-long", "/inputs/0/shape")])),
    ],
)
def test_a_value_is_blamed_only_if_it_is_the_cause(ids, segments, expected, positional, unseen):
    assert blamed(servedebug.check(request_for(ids=[ids], segments=[segments]), spec=positional, run=True)) == expected


def test_tensorflow_positions_are_not_blamed_on_a_token(tmp_path, unseen):
    import tensorflow as tf

    def embed(ids):
        return {"y": tf.gather(tf.ones([100, 2]), ids) + tf.gather(tf.ones([16, 2]), tf.range(tf.shape(ids)[1]))}

    module = tf.Module()
    module.serve = tf.function(embed, [tf.TensorSpec([None, None], tf.int32, "ids")])
    tf.saved_model.save(module, tmp_path, module.serve)
    report = servedebug.check(json.dumps({"instances": [list(range(20))]}), spec=tmp_path, run=True)
    assert blamed(report) == ("rejected", [("ids", "too-long", "/instances")])


def test_an_empty_feature_has_no_type(tmp_path):
    import tensorflow as tf

    def count(examples):
        tags = tf.io.parse_example(examples, {"tags": tf.io.VarLenFeature(tf.string)})["tags"]
        return {"outputs": tf.fill(tf.shape(examples), tf.cast(tf.size(tags.values), tf.float32))}

    module = tf.Module()
    module.serve = tf.function(count, [tf.TensorSpec([None], tf.string, "inputs")])
    tf.saved_model.save(module, tmp_path, module.serve)
    url = "127.0.0.1:9/v1/models/m:regress"
    report = servedebug.check('{"examples": [{"tags": []}]}', spec=tmp_path, url=url, run=True)
    assert [finding.cause for finding in report.findings] == ["method-name"]  # exported as a predict signature


def test_the_run_outranks_a_prediction(positional, monkeypatch):
    def wrongly_failing(step):
        raise misfit("it can't")

    monkeypatch.setitem(TABLE.operations, "Sum", wrongly_failing)
    body = request_for(ids=[[1]], segments=[[0]])
    assert servedebug.check(body, spec=positional).outcome == "rejected"
    assert blamed(servedebug.check(body, spec=positional, run=True)) == ("accepted", [])


def test_any_other_failure_keeps_the_words_of_onnx_runtime(tmp_path):
    path = save(build("(float[N, M] x) => (float y) { y = Det(x) }"), tmp_path)
    (finding,) = servedebug.check(request_for(x=[[1.0, 2.0]]), spec=path, run=True).findings
    assert (finding.tensor, finding.cause) == ("x", "graph-error")
    assert "Det node" in finding.message and "ONNXRuntimeError" not in finding.message


def test_a_repository_model_runs_with_its_reshape(tmp_path):
    version = tmp_path / "net/1"
    version.mkdir(parents=True)
    save(build("(int64[N] id) => (float[N, 2] y) { y = Gather(table, id) }", table=(5, 2)), version)
    (version.parent / "config.pbtxt").write_text(
        """backend: "onnxruntime" max_batch_size: 4
        input { name: "id" data_type: TYPE_INT64 dims: 1 reshape { shape: [] } }
        output { name: "y" data_type: TYPE_FP32 dims: 2 }"""
    )
    assert blamed(servedebug.check(request_for(id=[[4], [0]]), spec=version.parent, run=True)) == ("accepted", [])


def test_the_onnx_extra_is_named(positional, monkeypatch):
    from importlib.util import find_spec

    monkeypatch.setattr("importlib.util.find_spec", lambda name: None if name == "onnxruntime" else find_spec(name))
    with pytest.raises(servedebug.UsageError, match=r"\[onnx\]"):
        servedebug.check(request_for(ids=[[1]], segments=[[0]]), spec=positional, run=True)
