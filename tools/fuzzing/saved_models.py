"""SavedModels: the walks over whatever graph one holds, and its warm-up requests."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from servedebug.core.dtypes import is_known
from servedebug.core.errors import ServedebugError
from servedebug.core.model import Signature, TensorSpec
from servedebug.core.request import Feed
from servedebug.formats.proto.classes import parse_binary
from servedebug.formats.tf_checkpoint import needed_sizes
from servedebug.formats.tf_record import DamagedRecord
from servedebug.graphs.survey import facts_of
from servedebug.graphs.values import Value, input_value
from servedebug.graphs.walker import follow
from servedebug.servers.tfserving.graph import SavedGraph
from servedebug.servers.tfserving.messages import messages
from servedebug.servers.tfserving.signature import from_messages
from servedebug.servers.tfserving.warm_up import first_call

_FIXTURES = Path(__file__).parents[2] / "fixtures"


def saved_model(data: bytes) -> None:
    saved = parse_binary(messages()["SavedModel"], data)
    for meta_graph in saved.meta_graphs[:1] if saved else ():
        graph = SavedGraph(meta_graph, str(_FIXTURES))
        for signature in from_messages(meta_graph.signature_def)[:2]:
            if plan := graph.plan(signature):
                with suppress(ServedebugError):
                    facts_of(plan, signature)
                    follow(plan, {spec.name: _ones(spec) for spec in signature.inputs})


def _ones(spec: TensorSpec) -> Value:
    shape = tuple(size if 0 <= size < 20 else 2 for size in (spec.shape or ())[:4])
    if spec.dtype == "bytes":
        return input_value(spec.name, spec.dtype, shape, np.full(shape, b"1", object))
    is_plain = is_known(spec.dtype) and spec.dtype != "bfloat16"
    return input_value(spec.name, spec.dtype, shape, np.ones(shape, spec.dtype) if is_plain else None)


def warm_up_requests(data: bytes) -> None:
    with suppress(ServedebugError, DamagedRecord):
        first_call(data, Signature("serving_default", (TensorSpec("x", "int32", (-1,)),), ()))


def checkpoint_index(data: bytes) -> None:
    needed_sizes(data)


def _warm_up_seeds() -> list[bytes]:
    from tests.support.saved_models import warm_up_file

    return [
        warm_up_file(Feed("x", np.array([1, 2]), "int32")),
        warm_up_file(Feed("x", np.array([b"a"], object), "bytes")),
    ]


SEEDS = {
    saved_model: lambda: [file.read_bytes() for file in sorted(_FIXTURES.glob("tfserving*/models/*/1/saved_model.pb"))],
    warm_up_requests: _warm_up_seeds,
    checkpoint_index: lambda: [file.read_bytes() for file in sorted(_FIXTURES.glob("tfserving*/**/variables.index"))],
}
