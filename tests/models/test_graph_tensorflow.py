"""What we say of a SavedModel's graph, against TensorFlow itself. GRAPH_SEED and GRAPH_MODELS make another run."""

import base64
import io
import json
import os
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import servedebug
from servedebug.formats.proto.tf_example import is_framed, write_example
from servedebug.graphs.tensorflow.table import OUTPUT_NAMES, TABLE
from servedebug.graphs.values import input_value
from servedebug.graphs.walker import follow
from tests.support.graph_damage import damaged
from tests.support.saved_models import SavedModel

os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3"}  # as the recorded server ran
SEED, MODELS = int(os.environ.get("GRAPH_SEED", 0)), int(os.environ.get("GRAPH_MODELS", 30))
REQUESTS_A_MODEL = 40


class Exported:
    def __init__(self, folder):
        import tensorflow as tf

        from tests.support.random_tensorflow import export_random_models

        self.requests = export_random_models(folder, SEED, MODELS)
        self.model = servedebug.describe(str(folder))
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            tf.compat.v1.saved_model.loader.load(self._session, ["serve"], str(folder))

    def runner(self, signature):
        """From feeds to the output's shape, or to TensorFlow's error. Like the server, it checks no shape."""
        import tensorflow as tf
        from tensorflow.core.protobuf import config_pb2

        names = [spec.graph_name for spec in signature.inputs]
        options = config_pb2.CallableOptions(feed=names, fetch=[signature.outputs[0].graph_name])
        call = self._session._make_callable_from_options(options)

        def run(feeds):
            try:
                return np.shape(call(*(feeds[spec.name] for spec in signature.inputs))[0])
            except tf.errors.OpError as error:
                return error.message

        return run


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return Exported(tmp_path_factory.mktemp("random"))


def _body(signature, feeds):
    inputs = {name: array.tolist() for name, array in feeds.items()}
    document = {"signature_name": signature.name, "inputs": inputs}
    return json.dumps(document, default=lambda data: {"b64": base64.b64encode(data).decode()}).encode()


def _verdict(model, signature, feeds):
    """`fails`, or the shape that the output is proved to have, or None."""
    inputs = {
        spec.name: input_value(spec.name, spec.dtype, feeds[spec.name].shape, feeds[spec.name])
        for spec in signature.inputs
    }
    trace = follow(model.graph.plan(signature), inputs)
    if all(array.size for array in feeds.values()):  # JSON can't write every empty shape
        report = servedebug.check(_body(signature, feeds), spec=model)
        if report.outcome == "rejected":
            assert any(finding.tensor for finding in report.findings), str(report)
            return "fails"
        assert not trace.failures, str(report)
    if trace.failures:
        return "fails"
    return trace.outputs["y"].shape if trace.runs else None


def test_no_verdict_on_damaged_requests_to_random_models_is_wrong(exported):
    random, tally, missed, wrong = np.random.default_rng(SEED), Counter(), Counter(), []
    for signature in exported.model.signatures:
        run, good = exported.runner(signature), exported.requests[signature.name]
        for feeds in [good, *(damaged(good, random) for _ in range(REQUESTS_A_MODEL))]:
            answer, verdict = run(feeds), _verdict(exported.model, signature, feeds)
            truth = "fails" if isinstance(answer, str) else answer
            tally["fails" if truth == "fails" else "runs", verdict is not None] += 1
            if verdict is None and truth == "fails":
                missed[signature.name, answer[:60]] += 1
            if verdict not in (None, truth):
                wrong.append((signature.name, {name: array.shape for name, array in feeds.items()}, verdict, answer))
    print(f"caught {tally['fails', True]}, missed {tally['fails', False]}, most often {missed.most_common(5)}")
    print(f"proved to run {tally['runs', True]}, left open {tally['runs', False]}")
    assert not wrong, "\n".join(map(str, wrong))
    assert tally["fails", True] >= 0.85 * (tally["fails", True] + tally["fails", False])
    assert tally["runs", True] > tally["runs", False]


def test_the_facts_of_random_models_hold(exported):
    tried = 0
    for signature in exported.model.signatures:
        run, good = exported.runner(signature), exported.requests[signature.name]
        for spec in signature.inputs:
            if spec.facts and spec.facts.id_range:
                last = np.full_like(good[spec.name], spec.facts.id_range[1])
                assert "is not in" not in str(run(good | {spec.name: last})), spec
                assert isinstance(run(good | {spec.name: last + 1}), str), spec
                tried += 1
            if spec.facts and spec.facts.needed_shape:
                assert all(size in (-1, sent) for size, sent in zip(spec.facts.needed_shape, good[spec.name].shape)), (
                    spec
                )
    assert tried


def test_the_examples_of_random_models_run(exported):
    ran = 0
    for signature in exported.model.signatures:
        body = servedebug.example(exported.model, signature=signature.name).body  # empty if we know that it fails
        ran += bool(body) and not isinstance(exported.runner(signature)(_feeds_in(body, signature)), str)
    print(f"{ran} of {MODELS} examples run")
    assert ran >= 0.8 * MODELS  # a layer drawn at random may split the batch, or want sizes that no search finds


def _feeds_in(body, signature):
    document = json.loads(body, object_hook=lambda item: base64.b64decode(item["b64"]) if "b64" in item else item)
    given = document.get("inputs", document.get("instances"))
    if isinstance(given, list) and isinstance(given[0], dict):
        given = {name: [row[name] for row in given] for name in given[0]}
    elif not isinstance(given, dict):
        given = {signature.inputs[0].name: given}
    return {
        spec.name: np.array(given[spec.name], object if spec.dtype == "bytes" else spec.dtype)
        for spec in signature.inputs
    }


@pytest.mark.parametrize("op", ["DecodeImage", "DecodeJpeg", "DecodeBmp"])
@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "BMP"])
def test_no_image_that_tensorflow_decodes_is_refused(tmp_path, op, format):
    import tensorflow as tf

    model = SavedModel()
    described = servedebug.describe(model.save(tmp_path, y=model.op(op, model.input("x", "bytes", []))))
    plan, file = described.graph.plan(described.signature()), io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (5, 4, 3), "uint8")).save(file, format)
    whole = file.getvalue()
    places = range(0, len(whole), len(whole) // 150 + 1)
    cut = [whole[: len(whole) - place] for place in places]
    flipped = [whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :] for place in places]
    refused = [
        data
        for data in [*cut, *flipped, whole + b"trailer"]
        if follow(plan, {"x": input_value("x", "bytes", (), np.array(data, object))}).failures
    ]
    assert refused and (whole in refused) == (format not in described.signature().inputs[0].facts.image_formats)
    for data in refused:
        with pytest.raises(tf.errors.OpError):
            getattr(tf.raw_ops, op)(contents=data)


def test_no_example_that_tensorflow_parses_is_called_unreadable():
    import tensorflow as tf

    random, whole = np.random.default_rng(0), write_example({"id": [3], "sizes": [1.0, 2.0], "word": [b"cat"]})
    texts = [random.integers(32, 127, random.integers(1, 12), "uint8").tobytes() for _ in range(1500)]
    noise = [whole[: random.integers(len(whole))] + random.bytes(random.integers(4)) for _ in range(1500)]
    refused = [data for data in texts + noise if not is_framed(data)]
    assert len(refused) > 1500
    for data in refused:
        with pytest.raises((tf.errors.InvalidArgumentError, UnicodeDecodeError)):  # its message quotes the data
            tf.io.parse_example([data], {"other": tf.io.VarLenFeature(tf.int64)})
            pytest.fail(f"TensorFlow parses {data!r}")


def test_every_operation_is_tensorflows_and_its_outputs_are_named_in_order():
    from tensorflow.python.framework import op_def_registry

    assert TABLE.operations["Where"]  # loads the rest of the table
    for op in TABLE.operations:
        declared = [output.name for output in op_def_registry.get(op).output_arg]
        if len(declared) > 1:
            assert OUTPUT_NAMES[op].split()[: len(declared)] == declared, op
