"""ONNX files: the reader, and the walks over whatever graph it finds."""

from contextlib import suppress

from servedebug.core.errors import ServedebugError
from servedebug.formats.onnx.model import OnnxModel, parse_onnx
from servedebug.graphs.onnx.inferred_shapes import output_shapes
from servedebug.graphs.onnx.plan import plan_of
from servedebug.graphs.values import input_value, np
from servedebug.graphs.walker import follow


def onnx_file(data: bytes) -> None:
    with suppress(ServedebugError):
        model = parse_onnx(data)
        model.external_files()
        output_shapes(model)
        _follow_ones(model)


def _follow_ones(model: OnnxModel) -> None:
    plan = plan_of(model)
    inputs = {}
    for value in model.inputs:
        shape = tuple(size if 0 <= size < 9 else 2 for size in (value.shape or ())[:4])
        inputs[value.name] = input_value(value.name, "int64", shape, np.ones(shape, np.int64))
        if value.dtype == "float32":
            inputs[value.name] = input_value(value.name, "float32", shape, np.ones(shape, np.float32))
    if plan:
        follow(plan, inputs)


def _seeds() -> list[bytes]:
    from tests.support.onnx_models import branching, encoder
    from tests.support.random_onnx import random_model

    layered = [random_model(seed, lambda model, feeds: (2, 4, 4, 4))[0] for seed in range(30)]
    return [model.SerializeToString() for model in (encoder(), encoder(vocabulary=4), branching(), *layered)]


SEEDS = {onnx_file: _seeds}
