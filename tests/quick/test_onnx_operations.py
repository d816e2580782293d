"""The ONNX table on hand-written graphs. tests/models/test_graph_onnx.py compares it with onnxruntime."""

import numpy as np
import pytest

from servedebug.formats.onnx.model import parse_onnx
from servedebug.graphs.onnx.inferred_shapes import Inferred, output_shapes
from servedebug.graphs.onnx.plan import plan_of
from servedebug.graphs.values import input_value
from servedebug.graphs.walker import follow
from tests.support.onnx_models import branching, build, encoder


def read(model):
    return parse_onnx(model.SerializeToString())


def trace_of(model, outputs=(), **arrays):
    inputs = {}
    for name, given in arrays.items():
        array = np.ones(given, np.float32) if isinstance(given, tuple) else np.asarray(given)
        if array.dtype.kind == "S":
            inputs[name] = input_value(name, "bytes", array.shape, array.astype(object))
        else:
            inputs[name] = input_value(name, array.dtype.name, array.shape, array)
    return follow(plan_of(read(model)), inputs, outputs)


def kinds(trace):
    return [failure.kind for failure in trace.failures]


@pytest.mark.parametrize(("token", "failures"), [(99, []), (-100, []), (100, ["id"]), (-101, ["id"])])
def test_ids_may_count_from_the_end(token, failures):
    assert kinds(trace_of(encoder(), input_ids=[[1, token]], attention_mask=[[1, 1]])) == failures


def test_the_id_range_is_found_through_a_select_spelt_as_arithmetic():
    model = build(
        """(int64[N] ids) => (float[N, 2] y) {
            shifted = Add(ids, rows)
            negative = Less(ids, zero)
            positive = Not(negative)
            first = Cast<to = 7>(negative)
            second = Cast<to = 7>(positive)
            wrapped = Mul(first, shifted)
            kept = Mul(ids, second)
            chosen = Add(wrapped, kept)
            y = Gather(table, chosen)
        }""",
        rows=5,
        zero=0,
        table=(5, 2),
    )
    assert trace_of(model, ids=[4, -10]).facts["ids"].id_range == (0, 4)
    assert trace_of(model, ids=[5, -10, -11]).failures[0].mask.tolist() == [True, False, True]


def test_only_a_branch_that_is_taken_fails():
    assert kinds(trace_of(branching(), flag=True, ids=[5])) == ["id"]
    assert trace_of(branching(), flag=False, ids=[5]).runs
    undecided = follow(plan_of(read(branching())), {"ids": input_value("ids", "int64", (1,), np.array([5]))})
    assert not undecided.failures and not undecided.runs


def test_an_unknown_operation_gives_no_verdict():
    model = build("(float[N, M] x) => (float[] y) { t = custom.Op(x)  y = MatMul(t, w) }", w=(4, 2))
    trace = trace_of(model, x=(1, 5))
    assert not trace.failures and "custom.Op" in trace.doubts


def test_a_reshape_that_the_optimiser_may_mend_gives_no_verdict():
    model = build(
        """(float[N, M] x, float[K] other) => (float[] y) {
            rows = Shape(other)
            target = Concat<axis = 0>(rows, width)
            y = Reshape(x, target)
        }""",
        width=[4],
    )
    assert kinds(trace_of(model, x=(3, 5), other=(2,))) == ["shape"]
    trace = trace_of(model, x=(3, 4), other=(2,))
    assert not trace.failures and not trace.runs


def test_an_empty_input_gives_no_verdict():
    model = build("(float[N, M] x) => (float[] y) { y = MatMul(x, w) }", w=(4, 2))
    assert kinds(trace_of(model, x=(1, 5))) == ["shape"]
    assert kinds(trace_of(model, x=(0, 5))) == []


def test_sizes_of_one_name_that_differ_are_not_said_to_run():
    model = build("(float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }")
    assert trace_of(model, a=(2,), b=(2,)).runs
    trace = trace_of(model, a=(2,), b=(1,))
    assert not trace.failures and not trace.runs


def test_a_string_that_is_no_number_is_marked():
    model = build("(string[N] x) => (float[N] y) { y = Cast<to = 1>(x) }")
    (failure,) = trace_of(model, x=[b"1.5", b" -.5e3", b"12 kg", b"NaN", b"", b"$4"]).failures
    assert failure.mask.tolist() == [False, False, False, False, True, True]


def test_old_opsets_are_not_followed():
    assert plan_of(read(build("(float[N] x) => (float[N] y) { y = Relu(x) }", opset=6))) is None


@pytest.mark.parametrize(
    ("declared", "body", "expected"),
    [
        ("[N, labels]", "y = MatMul(x, w)", Inferred((-1, 10), (True, True), True)),
        ("[]", "y = MatMul(x, w)", Inferred((-1, 10), (True, True), True)),
        ("[1, 10]", "y = MatMul(x, w)", Inferred((1, 10), (True, True), True)),
        ("[N, 1000]", "y = MatMul(x, w)", Inferred((-1, 10), (True, False), True, {(1, 1000)})),
        ("[N, labels]", "y = custom.Op(x)", Inferred((-1, -1), (False, False), True)),
        ("[N, 7]", "y = custom.Op(x)", Inferred((-1, 7), (False, True), True)),
        ("[]", "y = custom.Op(x)", Inferred(None, (), False)),
        ("[N, M]", "s = Shape(x)  y = Reshape(x, s)", Inferred((-1, -1), (True, False), True)),
    ],
)
def test_inferred_output_shapes(declared, body, expected):
    model = build(f"(float[N, 4] x) => (float{declared} y) {{ {body} }}", w=(4, 10))
    assert output_shapes(read(model)) == {"y": expected}


def test_a_stale_shape_between_nodes_is_trusted():
    model = build("(float[N, 4] x) => (float[N, 4] y) <float[1, 4] t> { t = Relu(x)  y = Neg(t) }")
    assert output_shapes(read(model))["y"] == Inferred((1, 4), (True, True), True)
