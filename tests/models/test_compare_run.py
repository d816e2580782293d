"""`compare --run`: a side that is a model on disk."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps

import servedebug
from tests.support.cli import cli
from tests.support.onnx_models import build, encoder, save
from tests.support.pictures import SCALINGS, photo_path, pixels_of
from tests.support.servers import SAVED_MODELS

SIGNATURE = "(float[batch, 3] {0}) => (float[batch, 3] {1})"


def test_two_exports_with_other_names_and_a_softmax_in_one(tmp_path):
    plain = save(build(SIGNATURE.format("x", "y") + "{ y = Neg(x) }"), tmp_path, "plain.onnx")
    text = SIGNATURE.format("features", "probs") + "{ y = Neg(features) probs = Softmax(y) }"
    done = cli("compare", plain, save(build(text), tmp_path, "soft.onnx"), "--run", "--json")
    (output,) = done.json["outputs"]
    assert (done.code, output["cause"], output["paired_with"]) == (1, "softmax", "probs")


def test_find_cause_with_ids_and_mask_swapped(tmp_path):
    path = save(encoder(), tmp_path)
    ids, mask = np.array([[5, 9, 2, 0]]), np.array([[1, 1, 1, 0]])
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"input_ids": ids, "attention_mask": mask})
    payload = {"input_ids": mask, "attention_mask": ids}
    found = servedebug.compare(expected, path, payload=payload, run=True, find_cause=True)
    assert found.reproduced_by == ["swap:input_ids,attention_mask"]
    assert servedebug.compare(path, run=True).ok


def test_the_example_has_rows_of_ids_that_differ(tmp_path):
    text = """(int64[batch, length] input_ids) => (float[batch, length] y) {
        x = Cast<to = 1>(input_ids)
        largest = ReduceMax<axes = [0]>(x)
        y = Div(x, largest)
    }"""
    assert servedebug.compare(save(build(text), tmp_path), run=True).outputs[0].cause == "mixes-rows"


def test_a_saved_model_against_itself():
    found = servedebug.compare(SAVED_MODELS / "keras_mlp", run=True)
    assert found.ok and "in a batch as alone" in found.outputs[0].message


@pytest.fixture
def pixel_model(tmp_path):
    """It answers with the pixels that it gets."""
    return save(build("(float[1, 3, 56, 56] x) => (float[1, 9408] y) { y = Flatten(x) }"), tmp_path)


@pytest.mark.parametrize(
    ("frame", "labels"),
    [
        (lambda image: image.resize((56, 56), Image.NEAREST), ["fit:stretch", "filter:nearest"]),
        (lambda image: image.resize((64, 64), Image.BILINEAR).crop((4, 4, 60, 60)), ["fit:stretch-64-and-crop"]),
        (lambda image: ImageOps.pad(image, (56, 56), Image.LANCZOS), ["fit:pad-black", "filter:lanczos"]),
    ],
)
def test_given_a_photo_its_framing_is_found_with_code_that_repeats_it(pixel_model, frame, labels):
    photo = photo_path("coffee.png")
    expected = np.float32(frame(Image.open(photo))).transpose(2, 0, 1).reshape(1, -1) / 255
    found = servedebug.compare(expected, pixel_model, payload=photo, normalize="unit", run=True, find_cause=True)
    assert found.reproduced_by == labels
    scope = {"image": Image.open(photo), "Image": Image, "ImageOps": ImageOps}
    exec(found.search.code, scope)
    assert np.array_equal(scope["image"], frame(Image.open(photo)))


def test_two_changes_that_another_crop_leaves_about_as_close_are_both_named(pixel_model):
    whole, middle = pixels_of("coffee.png", 56), pixels_of("coffee.png", 64)[4:60, 4:60]
    expected = SCALINGS["imagenet"](middle).transpose(2, 0, 1).reshape(1, -1)
    payload = SCALINGS["imagenet"](whole[..., ::-1]).transpose(2, 0, 1)[None]
    search = servedebug.compare(expected, pixel_model, payload=payload, run=True, find_cause=True).search
    assert search.closest == ("bgr:before-normalizing",) and "the cropping" in search.help
    assert search.message.endswith("About as close is reversing the channels (RGB, BGR)")
