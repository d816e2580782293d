"""What `compare` calls agreement, and what it concludes from a difference."""

import json
import os
import warnings

import numpy as np
import pytest

import servedebug
from tests.support.cli import cli, entry, infer_body
from tests.support.pictures import SCALINGS, pixels_of
from tests.support.servers import FIXTURES


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def only(a, b, **options):
    (output,) = servedebug.compare(a, b, **options).outputs
    return output


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.float32([[1e-6, 8e-6, 2e-6]]), np.float32([[2e-6, 9e-6, 2e-6]])),
        (np.float32([1e-6, 8e-6]), np.zeros(2, np.float32)),
        (np.zeros(2, np.float32), np.float32([1e-6, 8e-6])),
        (np.float64([1e-12]), np.float64([3e-12])),
        (np.float16([1e-4, 5e-4]), np.float16([2e-4, 9e-4])),
        (np.int64([1234567]), np.float32([1234600])),
        (np.float32([1234567]), np.float32([1234600])),
        (np.float64([1234567]), np.float64([1234570])),
        (np.float16([1000]), np.float16([1001])),
        (np.int64([2**60 + 1]), np.float64([2**60])),
        (np.uint64([2**63 + 1]), np.uint64([2**63])),
        (np.float32([[1234567, 0.91], [17, 0.5]]), np.float32([[1234600, 0.91], [17, 0.5]])),
        (np.float16([[0.501, 0.499]]), np.float16([[0.499, 0.501]])),
        (np.float32([[10.02, 10.0, -3.3]]), np.float16([[10.0, 10.03, -3.3]])),
        (np.float32([[0.50001, 0.49999]]), np.float32([[0.49999, 0.50001]])),
        (np.float32([[5.5, -3.1, 2.2], [1e-6, -2e-6, 3e-6]]), np.float32([[5.5, -3.1, 2.2], [2e-6, 1e-6, 3e-6]])),
        (np.float32([[5.5, -3.1, 2.2], [1e-9, -2e-9, 3e-9]]), np.float32([[5.5, -3.1, 2.2], [0, 0, 0]])),
        (np.float32([[250.5, 2e-7], [-90.5, 3e-6]]), np.float32([[250.5, 4e-6], [-90.5, 1e-7]])),
        (np.float32([[250.5], [2e-6]]), np.float32([[250.5], [8e-6]])),
        (np.float32([[0.99999, 8e-6, 2e-6]]), np.float32([[0.99999, 2e-6, 8e-6]])),
        (np.float32([[0.7, 0.3, 1e-9, 1e-12]]), np.float32([[0.7, 0.3, 1e-12, 1e-9]])),
        (np.float32([[0.99999, 8e-6, 2e-6]]), np.float32([[0.99999, 0, 0]])),
        (np.float32([0.93, 0.4, 3e-7]), np.float32([0.93, 0.4, 6e-6])),
        (np.float16([[0.999, 8e-4, 2e-4]]), np.float16([[0.999, 2e-4, 8e-4]])),
    ],
)
def test_these_differ_by_default(a, b):
    assert not servedebug.compare(a, b)
    assert servedebug.compare(a, a.copy())


@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1, 1e3, 1e9])
def test_rounding_agrees_at_any_scale(scale):
    a = normal(64, 10) * np.float32(scale)
    assert servedebug.compare(a, a * (1 + normal(64, 10, seed=1) * np.float32(1e-6)))


@pytest.mark.parametrize("shape", [(200_000, 1), (100_000, 2), (1, 200_000), (500, 384), (4, 16, 7, 7)])
@pytest.mark.parametrize("last_step", [lambda x: x, lambda x: np.maximum(x, 0), np.tanh])
def test_values_that_are_small_by_chance_keep_the_rounding_of_the_large_ones(shape, last_step):
    a = normal(*shape)
    assert servedebug.compare({"features": last_step(a)}, last_step(a + normal(*shape, seed=1) * np.float32(1e-6)))


def test_small_probabilities_agree_however_they_were_computed():
    logits = normal(2000, 1) * 8
    exact = 1 / (1 + np.exp(-logits.astype(np.float64)))
    remainder = 1 - 1 / (1 + np.exp(logits))
    for other in (remainder, exact.astype(np.float16), np.float32(0.5) * np.tanh(logits / 2) + np.float32(0.5)):
        assert servedebug.compare(exact.astype(np.float32), other) and servedebug.compare(other, exact)
    assert servedebug.compare(np.hstack([exact, 1 - exact]), np.hstack([remainder, 1 - remainder]))


def test_a_tiny_row_is_named_and_the_atol_that_is_offered_allows_it():
    a = normal(40, 32)
    a[7] *= 1e-6
    b = a.copy()
    b[7] = a[7] * 1.5
    found = only(a, b)
    assert not found and "small ones don't, as at [7, " in found.message and "--atol 1e-05" in found.help
    assert only(a, b, atol=1e-5)


def test_coarse_quantisation_is_told_from_other_weights():
    a = normal(6, 64)
    b = a + normal(6, 64, seed=1) * 0.3
    found = only(a, b)
    assert "resembles A" in found.message and "--min-cosine 0.9." in found.help and only(a, b, min_cosine=0.9)


@pytest.mark.parametrize(("name", "has_classes"), [("box_scores", True), ("boxes", False), ("waveform", False)])
def test_the_name_says_whether_a_row_has_a_top_class(name, has_classes):
    assert (only({name: normal(2, 40)}, {name: normal(2, 40)}).top_agrees is not None) == has_classes


def test_a_tie_and_a_vector_have_no_top_class_to_flip():
    assert servedebug.compare(np.float32([[1, 0.99999994, 0.1]]), np.float32([[0.99999994, 1, 0.1]]))
    a, b = np.float16([[0.501, 0.499]]), np.float16([[0.499, 0.501]])
    assert servedebug.compare({"embedding": a}, {"embedding": b})


def test_a_tolerance_that_the_user_gives_decides():
    assert servedebug.compare(np.float16([[0.501, 0.499]]), np.float16([[0.499, 0.501]]), atol=0.01)
    assert servedebug.compare(np.int64([1234567]), np.float32([1234600]), rtol=1e-4)


def test_vectors_have_cosines_and_min_cosine_decides():
    a = unit(normal(6, 64))
    b = unit(a + normal(6, 64, seed=1) / 80)
    cosines = (a * b).sum(axis=1)
    found = only(a, b)
    assert (found.min_cosine, found.mean_cosine) == pytest.approx((cosines.min(), cosines.mean()))
    assert not found and "a little noise" in found.message and found.top_agrees is None
    assert only(a, b, min_cosine=cosines.min() - 1e-5) and not only(a, b, min_cosine=cosines.min() + 1e-5)
    assert only(a, a * 3, min_cosine=1)


@pytest.mark.parametrize("spoiled", [np.nan, np.inf, 0])
def test_a_spoiled_row_fails_any_cosine(spoiled):
    a = normal(3, 16)
    b = a.copy()
    b[1] = spoiled
    assert not servedebug.compare(a, b, min_cosine=0.1) and not servedebug.compare(a, b, same_top=16)


def test_ids_and_lone_values_are_not_passed_by_a_cosine():
    assert not servedebug.compare(np.int64([[101, 2054, 102]]), np.int64([[101, 2055, 102]]), min_cosine=0.9)
    assert not servedebug.compare(np.float32([[0.1], [0.2]]), np.float32([[0.5], [0.9]]), min_cosine=0.9, same_top=1)


def test_scores_name_their_rows_and_same_top_decides():
    a = np.float32([[3.5, 2, 1], [1, 2, 3.5], [2, 3.5, 1]])
    b = np.float32([[9.5, 1, 2], [1, 2, 7.5], [3.5, 2, 1]])
    found = only(a, b)
    assert (found.top_changed, found.top_changed_rows) == (1, (2,))
    assert "row 2: 1 becomes 0" in found.details[-1]
    assert [bool(only(a[:2], b[:2], same_top=best)) for best in (1, 2, 99)] == [True, False, False]


def test_masks_have_an_overlap_for_each_class():
    a = np.zeros((1, 16, 16), np.int64)
    a[0, :8, :8], a[0, 12:] = 1, 5
    b = a.copy()
    b[0, :8, 4:8] = 0
    expected = {0: 128 / 160, 1: 0.5, 5: 1.0}
    assert only(a, b).overlap == expected
    as_scores = [{"mask": np.eye(6, dtype=np.float32)[side].transpose(0, 3, 1, 2)} for side in (a, b)]
    assert only(*as_scores).overlap == expected
    assert json.loads(json.dumps(only(a, b).to_dict()))["overlap"]["1"] == 0.5


def test_saved_answers_never_blame_the_weights():
    a = normal(8, 64)
    one_row_off = np.concatenate([a[:7], normal(1, 64, seed=2)])
    for b, said in ((normal(8, 64, seed=1), "little in common"), (one_row_off, "only 1 of 8 rows")):
        text = str(servedebug.compare(a, b))
        assert said in text and "weights" not in text


def test_an_agreement_says_where_to_look_next():
    assert "watch --save-all" in servedebug.compare(normal(3), normal(3)).help
    assert servedebug.compare(normal(3), normal(3, seed=1)).help is None


PREPARED = {
    "right": lambda x: SCALINGS["imagenet"](x).transpose(2, 0, 1),
    "channels-reversed": lambda x: SCALINGS["imagenet"](x[..., ::-1]).transpose(2, 0, 1),
    "not divided": lambda x: SCALINGS["imagenet"](x * 255).transpose(2, 0, 1),
    "as OpenCV reads it": lambda x: x[..., ::-1].astype(np.uint8),
    "reshaped": lambda x: SCALINGS["unit"](x).reshape(3, 48, 48),
}


@pytest.mark.parametrize("how", list(PREPARED)[1:])
def test_pictures_come_with_the_code_that_makes_one_into_the_other(how):
    a, b = (PREPARED[each](pixels_of("chelsea.png", 48))[None] for each in ("right", how))
    found = only(a, b)
    assert found.cause == (how if how == "channels-reversed" else "other-preprocessing")
    scope = {"np": np, "x": b}
    exec(found.code, scope)
    assert np.allclose(scope["x"], a, atol=1e-4)


def test_other_pictures_have_no_cause():
    a, b = (pixels_of(name, 48)[None] / 255 for name in ("chelsea.png", "coffee.png"))
    assert only(a, b).cause is None
    assert only(np.concatenate([a, a / 2]), np.concatenate([a[..., ::-1], b])).cause is None


def test_a_saved_request_is_compared_as_inputs(write, tmp_path):
    pixels = pixels_of("chelsea.png", 16)[None]
    np.save(tmp_path / "expected.npy", pixels / 255)
    sent = write("sent.json", infer_body(entry("image", [1, 16, 16, 3], "FP32", pixels.ravel().tolist())))
    done = cli("compare", tmp_path / "expected.npy", sent)
    assert done.code == 1 and "the inputs differ" in done.out and "B lacks a division by 255" in done.out


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("factor", lambda x: x * 2),
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("unit-length", unit),
        ("half-precision", lambda x: x.astype(np.float16).astype(np.float32)),
        ("other-order", lambda x: x[::-1]),
    ],
)
def test_a_cause_that_fits_the_sample_must_fit_every_value(cause, change):
    a = normal(3001, 100)
    b = change(a).copy()
    assert only(a, b).cause == cause
    b[1234, 5] += 0.05
    assert only(a, b).cause is None


def test_the_figures_of_a_large_answer_are_numpys():
    a, b = normal(700, 300), normal(700, 300, seed=1)
    found, distance = only(a, b), np.abs(a.astype(float) - b)
    assert (found.max_abs, found.worst_index) == (distance.max(), np.unravel_index(distance.argmax(), a.shape))
    assert found.mismatched == np.count_nonzero(~np.isclose(b, a, 1e-4, 1e-5))
    assert found.top_changed == np.count_nonzero(a.argmax(axis=1) != b.argmax(axis=1))


def test_any_two_arrays_get_a_verdict_and_no_agreement_is_wider_than_the_types_tolerance():
    generator = np.random.default_rng(int(os.environ.get("SEED", 0)))
    types = ["float16", "float32", "float64", "int8", "uint8", "int64", "uint64", "bool", "complex64"]
    changes = [
        lambda x: x,
        lambda x: x * (1 + 1e-3 * generator.standard_normal(x.shape)),
        lambda x: x + generator.standard_normal(x.shape),
        lambda x: np.flip(x),
        lambda x: x * 255,
        lambda x: np.where(generator.random(x.shape) < 0.1, generator.choice([np.nan, np.inf, 0]), x),
    ]
    options = [{}, {}, {"min_cosine": 0.99}, {"same_top": 2}]
    for _ in range(int(os.environ.get("ROUNDS", 150))):
        shape = tuple(generator.choice([1, 1, 2, 3, 3, 8, 9], generator.integers(0, 6)))
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            values = np.asarray(
                generator.standard_normal(shape) * generator.choice([0, 1e-30, 1e-6, 1, 50, 1e30, 1e300])
            )
            a, b = (np.asarray(generator.choice(changes)(values)).astype(generator.choice(types)) for _ in "AB")
            rtol, atol = (1e-2, 1e-3) if np.float16 in (a.dtype, b.dtype) else (1e-4, 1e-5)
            are_close = np.allclose(b.astype(complex), a.astype(complex), rtol, atol, equal_nan=True)
        given = generator.choice(options)
        found = servedebug.compare({"mask": a} if generator.random() < 0.3 else a, b, **given)
        assert are_close or given or not found, (a, b)
        assert servedebug.compare(a, a.copy(), **given) and str(found) and found.to_dict()


def test_a_request_that_watch_saved_is_compared_by_its_tensors_and_not_by_its_keys():
    found = servedebug.compare(np.float32([[5, 3.5, 1.5, 0.25]]), FIXTURES / "formats/saved-request-1.json")
    assert found and found.outputs[0].paired_with == "features" and "clears the client" in found.help


def test_a_row_of_zeros_has_no_top_class():
    assert not servedebug.compare(np.float32([[0.9, 0.1]]), np.float32([[0, 0]]), same_top=1)


def test_a_lone_probability_in_float16_must_stay_on_its_side_of_a_half():
    a, near, across = (np.float16([[0.1], [value]]) for value in (0.5005, 0.5015, 0.4995))
    assert servedebug.compare(a, near) and not servedebug.compare(a, across)
    assert servedebug.compare(a, across, atol=0.01)
