"""What we say of ONNX graphs, against onnxruntime itself."""

import os
from collections import Counter
from contextlib import suppress

import numpy as np
import onnxruntime
import pytest

from servedebug.formats.onnx.model import parse_onnx
from servedebug.graphs.onnx.inferred_shapes import output_shapes
from servedebug.graphs.onnx.plan import plan_of
from servedebug.graphs.values import input_value
from servedebug.graphs.walker import follow
from tests.support.onnx_models import build
from tests.support.random_onnx import damaged, random_model

MODELS = int(os.environ.get("RANDOM_MODELS", 200))


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def shape_from(session, feeds):
    """The first output's shape, or None where the run fails."""
    try:
        return session.run(None, feeds)[0].shape
    except Exception:
        return None


def trace_of(plan, feeds):
    inputs = {}
    for name, array in feeds.items():
        if array.dtype == object:
            inputs[name] = input_value(name, "bytes", array.shape, array.astype(bytes).astype(object))
        else:
            inputs[name] = input_value(name, array.dtype.name, array.shape, array)
    return follow(plan, inputs)


@pytest.fixture(scope="module")
def models():
    def shape_of(model, feeds):
        with suppress(Exception):
            return shape_from(session_of(model), feeds)

    made = [random_model(seed, shape_of) for seed in range(MODELS)]
    return [(model, feeds, session_of(model), parse_onnx(model.SerializeToString())) for model, feeds in made]


def test_no_verdict_on_random_models_is_wrong(models):
    tally, wrong = Counter(), []
    for seed, (model, sound, session, read) in enumerate(models):
        random, plan = np.random.default_rng(seed), plan_of(read)
        for feeds in [sound, *(damaged(model, sound, random) for _ in range(15))]:
            trace = trace_of(plan, feeds)
            if not trace.failures and trace.doubts.keys() & {"MaxPool", "AveragePool"}:
                tally[True, False] += 1  # not run, as an empty pool can kill onnxruntime; it counts against us
                continue
            real = shape_from(session, feeds)
            (ours,) = (value.shape for value in trace.outputs.values())
            if (trace.failures and real is not None) or (trace.runs and ours != real):
                wrong.append((seed, [array.shape for array in feeds.values()], real, ours, trace.failures))
            tally[real is None, bool(trace.failures) or trace.runs] += 1
    assert not wrong
    print(f"\nby (fails, decided): {dict(tally)}")
    assert tally[True, True] > 0.9 * (tally[True, True] + tally[True, False]) > MODELS
    assert tally[False, True] > 0.8 * (tally[False, True] + tally[False, False])


def test_output_sizes_called_sure_are_those_that_onnxruntime_infers(models):
    tally, wrong = Counter(), []
    for seed, (_, _, session, read) in enumerate(models):
        (inferred,) = output_shapes(read).values()
        real = [size if isinstance(size, int) else -1 for size in session.get_outputs()[0].shape]
        ours = inferred.shape or ()
        sizes_differ = any(sure and one != other for one, other, sure in zip(ours, real, inferred.sure))
        if sizes_differ or (inferred.rank_sure and len(ours) != len(real)):
            wrong.append((seed, real, inferred))
        tally[inferred.rank_sure and all(inferred.sure)] += 1
    assert not wrong
    print(f"\nby sureness: {dict(tally)}")
    assert tally[True] > 0.6 * MODELS


def test_an_output_that_was_not_asked_for_fails_the_run_too():
    model = build(
        "(int64[N] ids) => (int64[N] same, float[N, 2] rows) { same = Neg(ids)  rows = Gather(w, ids) }", w=(5, 2)
    )
    with pytest.raises(Exception, match="out of data bounds"):
        session_of(model).run(["same"], {"ids": np.array([5])})
    plan = plan_of(parse_onnx(model.SerializeToString()))
    assert follow(plan, {"ids": input_value("ids", "int64", (1,), np.array([5]))}, ["same"]).failures


def floats(*shape):
    return np.ones(shape, np.float32)


# One for each operation that the random models lack: the graph, its constants, and shapes for x that run or fail.
SINGLE_OPERATIONS = [
    ('y = Einsum<equation = "...ij,jk->...ki">(x, w)', {"w": (3, 5)}, [(2, 4, 3), (4, 3), (2, 4, 2)]),
    ("y = MatMul(x, w)", {"w": (3,)}, [(2, 3), (3,), (2, 4)]),
    ("y = MatMul(w, x)", {"w": (3,)}, [(2, 3, 5), (2, 4)]),
    ("y = DepthToSpace<blocksize = 2>(x)", {}, [(1, 8, 3, 3), (1, 6, 3, 3)]),
    ("y = SpaceToDepth<blocksize = 2>(x)", {}, [(1, 3, 4, 6), (1, 3, 4, 5)]),
    ("y = InstanceNormalization(x, w, w)", {"w": (3,)}, [(1, 3, 4), (1, 2, 4)]),
    ("y = Trilu(x)", {}, [(2, 3), (3,)]),
    ("y = GatherND(x, at)", {"at": [[1, -3], [0, 2]]}, [(2, 3, 4), (2, 2, 4)]),
    ("i = ArgMax<axis = -1, keepdims = 0>(x)  y = OneHot(i, depth, w)", {"depth": 4, "w": (2,)}, [(2, 3)]),
    ("i = NonZero(x)  y = Cast<to = 1>(i)", {}, [(2, 3)]),
    ("y = Squeeze(x, axes)", {"axes": [1]}, [(2, 1), (2, 2)]),
    ("y, z = Split<axis = 1>(x, parts)", {"parts": [1, 2]}, [(2, 3), (2, 4)]),
    ("y = Resize(x, , , sizes)", {"sizes": [1, 1, 5, 7]}, [(1, 1, 2, 2)]),
    ("q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)", {}, [(2, 3)]),
    (
        "y = LSTM<hidden_size = 2>(x, w, r, , , h)",
        {"w": (1, 8, 3), "r": (1, 8, 2), "h": (1, 1, 2)},
        [(4, 1, 3), (4, 2, 3)],
    ),
    ("y = ai.onnx.ml.ArrayFeatureExtractor(x, at)", {"at": [0, 2]}, [(2, 3), (3,), (2, 2)]),
    ("y = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 2.0], intercepts = [0.0]>(x)", {}, [(3, 2)]),
    (
        """y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_featureids = [2, 0, 0], nodes_nodeids = [0, 1, 2],
            nodes_treeids = [0, 0, 0], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.0, 0.0, 0.0],
            nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_ids = [0, 0], target_nodeids = [1, 2],
            target_treeids = [0, 0], target_weights = [1.0, 2.0]>(x)""",
        {},
        [(2, 3), (2, 9), (2, 2)],
    ),
    (
        """i = Cast<to = 6>(x)
        y, mask = com.microsoft.EmbedLayerNormalization(i, , words, places, , w, w)""",
        {"words": (5, 4), "places": (3, 4), "w": (4,)},
        [(2, 3), (2, 4)],
    ),
    ("y = com.microsoft.FusedMatMul<transB = 1>(x, w)", {"w": (5, 3)}, [(2, 3), (2, 5)]),
]


@pytest.mark.parametrize(("body", "constants", "shapes"), SINGLE_OPERATIONS, ids=range(len(SINGLE_OPERATIONS)))
def test_single_operations_are_decided_rightly(body, constants, shapes):
    model = build(f"(float[] x) => (float[] y) {{ {body} }}", **constants)
    session, plan = session_of(model), plan_of(parse_onnx(model.SerializeToString()))
    for shape in shapes:
        feeds = {"x": floats(*shape)}
        real, trace = shape_from(session, feeds), trace_of(plan, feeds)
        assert (bool(trace.failures), trace.outputs["y"].shape) == (real is None, real), shape


def test_positions_that_the_optimiser_clamps_give_no_verdict():
    model = build(
        """(float[L] x) => (float[] y) {
            length = Size(x)
            positions = Range(zero, length, one)
            y = Gather(table, positions)
        }""",
        zero=0,
        one=1,
        table=(4, 2),
    )
    trace = trace_of(plan_of(parse_onnx(model.SerializeToString())), {"x": floats(6)})
    assert shape_from(session_of(model), {"x": floats(6)}) == (4, 2)
    assert not trace.failures and not trace.runs
