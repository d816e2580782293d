"""The changes that --find-cause tries."""

from itertools import islice

import numpy as np
import pytest

from servedebug.compare.preprocessing import applied, code_of, variants
from tests.support.pictures import SCALINGS

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 6, 6, 3)).astype(np.float32)
TRIED = 48


def planar(pictures):
    return pictures.transpose(0, 3, 1, 2)


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("arrange", [planar, np.asarray, lambda pictures: planar(pictures)[0]])
def test_each_line_of_numpy_makes_its_variant(scaling, arrange):
    inputs = {"x": arrange(SCALINGS[scaling](PIXELS)), "in:0": np.float32([[1, 2]]), "class": np.float32([[3, 4]])}
    variables = {"x": "x", "in:0": "in_0", "class": "input_class"}
    for variant in variants(inputs):
        scope = {"np": np} | {variables[name]: array for name, array in inputs.items()}
        exec(code_of(variant), scope)
        for name, array in applied(variant, inputs).items():
            assert np.array_equal(scope[variables[name]], array), variant


@pytest.mark.parametrize("wanted", SCALINGS)
@pytest.mark.parametrize("sent", SCALINGS)
@pytest.mark.parametrize("other", ["nothing", "bgr", "bgr-last", "reshape", "swap"])
def test_any_scaling_with_any_other_mistake_is_among_those_tried(wanted, sent, other):
    right = {"x": planar(SCALINGS[wanted](PIXELS)), "a": np.float32([[1]]), "b": np.float32([[2]])}
    picture = SCALINGS[sent](PIXELS[..., ::-1] if other == "bgr" else PIXELS)
    wrong = right | {"x": planar(picture)}
    if other == "bgr-last":
        wrong["x"] = wrong["x"][:, ::-1]
    if other == "reshape":
        wrong["x"] = picture.reshape(right["x"].shape)
    if other == "swap":
        wrong |= {"a": right["b"], "b": right["a"]}
    tried = [wrong, *(applied(variant, wrong) for variant in islice(variants(wrong), TRIED))]
    assert any(all(np.allclose(inputs[name], right[name], atol=1e-3) for name in right) for inputs in tried)


def test_ids_are_only_ever_swapped():
    inputs = {"ids": np.array([[5, 6]]), "mask": np.array([[1, 0]]), "text": np.array([[b"a", b"b"]], object)}
    assert [[change.label for change in variant] for variant in variants(inputs)] == [["swap:ids,mask"]]
