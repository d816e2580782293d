"""Warnings about pictures and masks that fit the signature."""

import json

import numpy as np
import pytest

import servedebug
from tests.support.pictures import SCALINGS, model_taking, pixels_of

PHOTOS = ["chelsea.png", "coffee.png", "camera.png"]
IDS = [[101, 2307, 3185, 102, 0, 0]]
MASK = [[1, 1, 1, 1, 0, 0]]
ZEROS = [[0] * 6]


def suspicions(**inputs):
    arrays = {name: np.asarray(values) for name, values in inputs.items()}
    model = model_taking(**{name: (array.dtype.name, array.shape) for name, array in arrays.items()})
    report = servedebug.check(arrays, spec=model)
    assert report.outcome == "accepted"
    return [(finding.severity, finding.cause) for finding in report.findings if finding.code == "suspect-values"]


@pytest.fixture(scope="module", params=PHOTOS)
def pixels(request):
    return pixels_of(request.param, 64)


@pytest.mark.parametrize("scaling", ["unit", "symmetric", "imagenet"])
def test_only_the_reshaped_photo_is_suspect(pixels, scaling):
    last = SCALINGS[scaling](pixels)[None]
    first = last.transpose(0, 3, 1, 2)
    assert suspicions(image=last) == suspicions(image=first) == suspicions(image=first[0]) == []
    assert suspicions(image=last.reshape(first.shape)) == [("warning", "reshaped-image")]
    assert suspicions(image=first.reshape(last.shape)) == [("warning", "reshaped-image")]


@pytest.mark.parametrize("scaling", ["unit", "symmetric", "imagenet"])
def test_a_photo_divided_twice(pixels, scaling):
    assert suspicions(image=SCALINGS[scaling](pixels / 255)[None]) == [("warning", "scaled-twice")]


@pytest.mark.parametrize("scaling", ["symmetric", "imagenet"])
def test_a_photo_normalised_without_being_divided(pixels, scaling):
    assert suspicions(image=SCALINGS[scaling](pixels * 255)[None]) == [("warning", "normalized-unscaled")]


def test_a_photo_of_ten_bits_is_not_taken_for_one_that_was_not_divided(pixels):
    assert suspicions(image=(pixels * 4 + 1.3)[None]) == suspicions(image=(pixels * 4)[None]) == []


def test_a_photo_divided_twice_and_then_resized(pixels):
    halved = (pixels[::2, ::2] * 0.3 + pixels[1::2, 1::2] * 0.7) / 255 / 255
    assert suspicions(image=halved[None]) == [("warning", "scaled-twice")]


def test_whole_pixels_are_a_note_in_floats_and_nothing_in_bytes(pixels):
    assert suspicions(image=pixels[None]) == [("note", "unscaled-pixels")]
    assert suspicions(image=pixels[None].astype(np.uint8)) == []


def test_a_json_body_is_checked_too(pixels):
    entry = {"name": "x", "datatype": "FP32", "shape": [1, 3, 64, 64], "data": (pixels / 255).ravel().tolist()}
    report = servedebug.check(json.dumps({"inputs": [entry]}), spec=model_taking(x=("float32", (-1, 3, 64, 64))))
    (finding,) = report.findings
    assert (finding.tensor, finding.cause) == ("x", "reshaped-image")
    assert "transpose(2, 0, 1)" in finding.help


@pytest.mark.parametrize("shape", [(1, 3, 32, 32), (1, 32, 32, 3), (1, 1, 32, 32)])
def test_made_up_inputs_are_not_suspect(shape):
    random = np.random.default_rng(0)
    ramp = np.linspace(0, 1, np.prod(shape)).reshape(shape)
    nearly_black = random.integers(0, 2, shape) / 255
    faint_spectrum = random.exponential(1, shape) ** 4
    faint_spectrum *= 0.003 / faint_spectrum.max()
    for array in (random.random(shape), np.zeros(shape), np.ones(shape), ramp, nearly_black, faint_spectrum):
        assert suspicions(image=array.astype(np.float32)) == []


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"input_ids": IDS, "attention_mask": ZEROS}, "empty-mask"),
        ({"input_word_ids": IDS, "input_mask": [[0, 1, 2, 3, 4, 5]]}, "not-a-mask"),
        ({"input_ids": MASK, "attention_mask": IDS}, "swapped-mask"),
        ({"ids": MASK, "mask": IDS}, "swapped-mask"),
        ({"INPUT_IDS": IDS, "ATTENTION_MASK": np.float32(MASK) * 255}, "not-a-mask"),
        ({"attention_mask": np.zeros((2, 6), bool)}, "empty-mask"),
    ],
)
def test_a_wrong_mask(inputs, cause):
    assert suspicions(**inputs) == [("warning", cause)]


@pytest.mark.parametrize(
    "inputs",
    [
        {"input_ids": IDS, "attention_mask": MASK, "token_type_ids": ZEROS},
        {"input_ids": IDS + ZEROS, "attention_mask": MASK + ZEROS},
        {"input_ids": IDS, "attention_mask": [[0.0, 0.0, 0.0, 0.0, -10000.0, -10000.0]]},
        {"input_ids": IDS, "global_attention_mask": ZEROS, "key_padding_mask": ZEROS, "special_tokens_mask": ZEROS},
        {"attention_mask": np.zeros((1, 1, 6, 6), np.float32)},
        {"mask": np.full((1, 8, 8), 255), "mask_input": np.zeros((1, 1, 8, 8), np.float32)},
    ],
)
def test_a_right_mask(inputs):
    assert suspicions(**inputs) == []
