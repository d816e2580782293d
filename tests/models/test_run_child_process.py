"""Arrays go to a model in a child process, and come back."""

import numpy as np
import pytest

import servedebug
from servedebug.core.model import Signature
from servedebug.running.runner import CannotRun, open_runner
from tests.support.onnx_models import build, encoder, save
from tests.support.servers import SAVED_MODELS

ANY = Signature("default", (), ())


def test_an_onnx_file_runs_on_after_a_failure(tmp_path):
    mask = np.ones((1, 2), np.int64)
    with open_runner(save(encoder(), tmp_path), 30) as runner:
        failed = runner.run(ANY, {"input_ids": mask * 100, "attention_mask": mask}, ["logits"])
        ran = runner.run(ANY, {"input_ids": mask, "attention_mask": mask}, ["logits"])
        with pytest.raises(CannotRun, match="also needs attention_mask"):
            runner.run(ANY, {"input_ids": mask}, ["logits"])
    assert failed.status == "failed" and "idx=100" in failed.error
    assert ran.outputs["logits"].tolist() == [[16, 16, 16]]


def test_strings_are_bytes_both_ways(tmp_path):
    path = save(build("(string[N] x) => (string[N] y) { y = Identity(x) }"), tmp_path)
    words = np.array(["née".encode(), b""], object)
    with open_runner(path, 30) as runner:
        assert runner.run(ANY, {"x": words}, ["y"]).outputs["y"].tolist() == words.tolist()
        with pytest.raises(CannotRun, match="UTF-8"):
            runner.run(ANY, {"x": np.array([b"\xff"], object)}, ["y"])


def test_a_model_that_does_not_load_is_named(tmp_path):
    path = save(build("(float[N] x) => (float[N] y) { y = custom.Op(x) }"), tmp_path)
    with pytest.raises(servedebug.UsageError, match=r"ONNX Runtime can't load .*model.onnx .*custom:Op"):
        open_runner(path, 30).run(ANY, {}, ["y"])


def test_a_saved_model_gives_every_output_of_its_signature():
    folder = SAVED_MODELS / "keras_mlp/1"
    signature = servedebug.describe(folder).signature()
    with open_runner(str(folder), 60) as runner:
        outcome = runner.run(signature, {"features": np.ones((2, 4))})
    assert {name: array.shape for name, array in outcome.outputs.items()} == {
        spec.name: (2, *spec.shape[1:]) for spec in signature.outputs
    }
