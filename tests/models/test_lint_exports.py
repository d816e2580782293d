"""Exports that can never answer, judged by TensorFlow's session loader, which is the one that TF Serving uses."""

import json
import random

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

import servedebug
from tests.support.repositories import lint_one, said

v1 = tf.compat.v1
REQUEST = {"instances": ["b"]}
TRAINED = 7.0


def export(base, fault=None, untrained=lambda: tf.random.uniform([])):
    """Looks a word up in a vocabulary file, and multiplies its id by a trained weight."""
    (words := base.parent / "words.txt").write_text("a\nb\n")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        text = v1.placeholder(tf.string, [None], name="text")
        lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
        weight = v1.get_variable("weight", initializer=untrained())
        v1.get_variable("unused", initializer=tf.random.uniform([]))
        calls = v1.get_variable("calls", initializer=0.0, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        score = tf.cast(tf.lookup.StaticHashTable(lines, -1).lookup(text), tf.float32) * weight + calls
        if fault == "unfed":
            score *= v1.placeholder(tf.float32, [], name="keep")
        else:
            score *= v1.placeholder_with_default(1.0, [], name="keep")
        signature = v1.saved_model.predict_signature_def({"text": text}, {"score": score})
        if fault == "absent":
            signature.outputs["score"].name = "Softmax:0"
        at_start = [v1.local_variables_initializer()]
        if fault != "unfilled":
            at_start.append(v1.tables_initializer())
        if fault == "reset":
            at_start.append(v1.global_variables_initializer())
        session.run(v1.global_variables_initializer())
        session.run(weight.assign(TRAINED))
        builder = v1.saved_model.Builder(str(base / "1"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            assets_collection=graph.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=tf.group(*at_start),
        )
        builder.save()
    words.unlink()
    return base / "1"


def what_tensorflow_does(folder):
    with tf.Graph().as_default(), v1.Session() as session:
        try:
            signature = v1.saved_model.load(session, ["serve"], str(folder)).signature_def["serving_default"]
        except (tf.errors.OpError, ValueError):
            return "no load"
        try:
            (score,) = session.run(signature.outputs["score"].name, {signature.inputs["text"].name: ["b"]})
        except (tf.errors.OpError, ValueError):
            return "no answer"
    return "right" if score == TRAINED else "wrong"


@pytest.mark.parametrize(
    ("fault", "happens", "outcome", "words"),
    [
        (None, "right", "accepted", ""),
        ("unfed", "no answer", "rejected", '"keep"'),
        ("absent", "no answer", "rejected", '"Softmax"'),
        ("unfilled", "no answer", "rejected", "tables_initializer"),
        ("reset", "wrong", "uncertain", 'initializes "weight" again'),
    ],
)
def test_a_signature_that_cant_answer(fault, happens, outcome, words, tmp_path):
    folder = export(tmp_path / "m", fault)
    report = lint_one(folder.parent)
    assert what_tensorflow_does(folder) == happens
    assert report.ok == (fault is None) and words in said(report) and report.outcome != "fails"
    assert servedebug.check(REQUEST, spec=folder.parent).outcome == outcome
    (snapshot := tmp_path / "m.json").write_text(json.dumps(servedebug.describe(folder.parent).to_dict()))
    assert servedebug.check(REQUEST, spec=snapshot).outcome == outcome


def test_a_reset_to_a_constant_may_be_harmless(tmp_path):
    export(tmp_path / "m", "reset", untrained=lambda: TRAINED)
    assert what_tensorflow_does(tmp_path / "m/1") == "right"
    assert [finding.severity for finding in lint_one(tmp_path / "m").findings] == ["warning"]


@pytest.mark.parametrize("name", ["assets/words.txt", "variables/variables.index", "variables/variables.data*"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_that_is_cut_or_gone(name, kept, tmp_path):
    folder = export(tmp_path / "m")
    (file,) = folder.glob(name)
    if name.startswith("assets") and not kept:
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept)])
    loads = what_tensorflow_does(folder) != "no load"
    assert loads == (name.startswith("assets") and kept > 0)
    assert (lint_one(folder.parent).outcome != "fails") == loads
    assert (servedebug.check(REQUEST, spec=folder.parent).outcome != "rejected") == loads


def test_a_request_is_not_accepted_if_it_may_read_an_absent_asset(tmp_path):
    (tmp_path / "note.txt").write_text("a")
    model = tf.Module()
    model.note = tf.saved_model.Asset(str(tmp_path / "note.txt"))
    read = tf.function(lambda text: text + tf.io.read_file(model.note), [tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(model, str(tmp_path / "m/1"), signatures=read)
    assert servedebug.check(REQUEST, spec=tmp_path / "m").outcome == "accepted"
    (tmp_path / "m/1/assets/note.txt").unlink()
    assert servedebug.check(REQUEST, spec=tmp_path / "m").outcome == "uncertain"


def write_warm_up(folder, *logs):
    (file := folder / "assets.extra/tf_serving_warmup_requests").parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(file)) as writer:
        for log in logs:
            writer.write(log.SerializeToString())
    return file


def predict_log(name="text", value=("a",), signature=""):
    log = prediction_log_pb2.PredictionLog()
    log.predict_log.request.model_spec.signature_name = signature
    log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(np.array(value)))
    return log


def test_a_damaged_warm_up_file_fails_where_tensorflows_reader_does(tmp_path):
    folder, chance = export(tmp_path / "m"), random.Random(1)
    file = write_warm_up(folder, predict_log(), predict_log())
    sound, seen = file.read_bytes(), set()
    for cut in range(len(sound) + 1):
        data = bytearray(sound[:cut])
        if data and chance.random() < 0.3:
            data[chance.randrange(cut)] ^= 1
        file.write_bytes(data)
        try:
            list(v1.io.tf_record_iterator(str(file)))
            expected = "loads"
        except tf.errors.DataLossError:
            expected = "fails"
        assert lint_one(folder.parent).outcome == expected, cut
        seen.add(expected)
    assert seen == {"loads", "fails"}


@pytest.mark.parametrize(
    ("logs", "words"),
    [
        ([predict_log()] * 1000, None),
        ([prediction_log_pb2.PredictionLog()], None),
        ([predict_log()] * 1001, "more than 1,000"),
        ([predict_log(), predict_log("words")], 'record 2, that sends "words"'),
        ([predict_log(value=[1])], "as int64"),
        ([predict_log(signature="old")], 'signature "old"'),
        ([prediction_log_pb2.PredictionLog(session_run_log={})], "can't replay"),
    ],
)
def test_warm_up_requests(logs, words, tmp_path):
    write_warm_up(export(tmp_path / "m"), *logs)
    report = lint_one(tmp_path / "m")
    assert report.outcome == ("fails" if words else "loads") and (words or "") in said(report)
