"""Differences between two answers, and the causes that their numbers show."""

import numpy as np
import pytest

from servedebug.compare.causes import cause_of
from servedebug.compare.differences import EXACT, Limits, measure
from servedebug.compare.pairing import paired
from servedebug.core.output import Output

SHAPES = [(1, 10), (4, 6), (1, 1000), (2, 5, 7)]


def output(data, name="out"):
    return Output(name, data.dtype.name, data)


def logits(shape, seed=0):
    return np.random.default_rng(seed).normal(0, 3, shape).astype(np.float32)


def softmax(scores, axis=-1):
    powers = np.exp(scores - scores.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def kind_of(a, b):
    cause = cause_of(output(a), output(b))
    return cause and cause.kind


CHANGES = [
    ("half-precision", lambda x: x.astype(np.float16).astype(np.float32)),
    ("half-precision", lambda x: (x.view(np.uint32) & 0xFFFF0000).view(np.float32)),
    ("half-precision", lambda x: (x + logits(x.shape, 1) / 500).astype(np.float16).astype(np.float32)),
    ("rounded", lambda x: x.round(2)),
    ("softmax", softmax),
    ("log-softmax", lambda x: np.log(softmax(x))),
    ("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    ("unit-length", lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True)),
    ("factor", lambda x: x / 255),
    ("factor", lambda x: -x),
    ("offset", lambda x: x + 0.25),
    ("factor-and-offset", lambda x: x * 40 + 1000),
    ("other-order", lambda x: x[..., ::-1]),
    ("other-order", lambda x: np.random.default_rng(1).permutation(x.ravel()).reshape(x.shape)),
    ("not-finite", lambda x: np.where(x == x.max(), np.nan, x)),
]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("kind", "change"), CHANGES)
def test_a_cause_is_named_on_either_side(kind, change, shape):
    before = logits(shape)
    assert kind_of(before, change(before)) == kind_of(change(before), before) == kind


def test_softmax_twice_and_along_the_channels():
    scores = logits((1, 3, 4, 4))
    assert "along axis 1" in cause_of(output(scores), output(softmax(scores, 1))).message
    assert kind_of(softmax(scores), softmax(softmax(scores))) == "softmax"


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.transpose(0, 2, 3, 1),
        lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape),
        lambda x: x.reshape(2, 4, 5, 3).transpose(0, 3, 1, 2),
        lambda x: x.reshape(2, -1),
    ],
)
def test_another_layout_comes_with_the_code_that_makes_it(change):
    a = logits((2, 3, 4, 5))
    cause = cause_of(output(a), output(change(a)))
    assert cause.kind == "other-layout"
    assert np.array_equal(eval(cause.message.partition("it is ")[2], {"A": a}), change(a))


def test_rows_that_are_all_alike():
    a = logits((4, 6))
    assert cause_of(output(a), output(np.tile(a[0], (4, 1)))).message.startswith("B ignores its input")
    assert cause_of(output(np.zeros_like(a)), output(a)).message.startswith("A ignores its input")


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), *SHAPES])
@pytest.mark.parametrize("last_step", [np.asarray, softmax, lambda x: softmax(x * 20), lambda x: np.maximum(x, 0)])
def test_unrelated_answers_have_no_cause(shape, last_step):
    for seed in range(0, 16, 2):
        a, b = last_step(logits(shape, seed)), last_step(logits(shape, seed + 1))
        if measure(a, b, Limits().between(output(a), output(b))).mismatched:
            assert kind_of(a, b) is None, seed


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [1e-6, 1e-5, 1e-4, 1e-2])
def test_noise_has_no_cause(shape, size):
    a = logits(shape)
    assert kind_of(a, a + logits(shape, 1) * size) is None


def test_one_peak_of_another_height_is_no_factor():
    a = logits((1, 1000))
    a[0, 7] = 20
    b = a + logits(a.shape, 1) / 10
    b[0, 7] = 14
    assert kind_of(softmax(a), softmax(b)) is None


def test_other_classes_are_no_other_order():
    assert kind_of(np.array([[0, 1, 0]]), np.array([[1, 0, 0]])) is None
    assert kind_of(np.array([3, 5]), np.array([3, 3])) is None


def test_nan_equals_only_nan_and_infinity_only_itself():
    a = np.array([np.nan, np.inf, np.nan, np.inf, 1.0, 2.0])
    b = np.array([np.nan, np.inf, 0.0, -np.inf, np.inf, 2.5])
    gap = measure(a, b, Limits(1e9, 1e9).between(output(a), output(b)))
    assert (gap.mismatched, gap.worst_index, gap.max_abs, gap.max_rel) == (3, (2,), 0.5, 0.25)


def test_large_ids_are_compared_exactly():
    a = np.array([2**63 - 1, 5])
    assert measure(a, a - [1, 0], EXACT)[:3] == (1, (0,), 1.0)


def test_text_equals_its_bytes():
    assert measure(np.array(["é", "a"], object), np.array(["é".encode(), b"b"], object), EXACT)[:2] == (1, (1,))


def test_outputs_pair_by_name_and_then_by_a_shape_that_only_one_has():
    def side(**shapes):
        return [output(np.zeros(shape), name) for name, shape in shapes.items()]

    pairs = paired(side(same=2, a=(1, 3), b=4, c=4), side(x=4, y=3, same=5, z=4))
    names = [tuple(each and each.name for each in pair) for pair in pairs]
    assert names == [("same", "same"), ("a", "y"), ("b", None), ("c", None), (None, "x"), (None, "z")]
