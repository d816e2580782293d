"""Write a request, for REST or gRPC."""

from typing import Any

import numpy as np

from servedebug.core.binary import shortest
from servedebug.core.errors import NotConvertible
from servedebug.core.model import Model
from servedebug.core.request import Call
from servedebug.core.text import quote
from servedebug.core.wire import JSON_HEADERS, Route, Wire
from servedebug.formats.json.literal import to_body
from servedebug.formats.json.nested import outline
from servedebug.servers.tfserving.selection import DEFAULT, KEY
from servedebug.servers.tfserving.writable import rows_unwritable

_MOST_COMPACT_ROWS = 1000


def encode(call: Call, model: Model | None, route: Route) -> Wire:
    name = call.signature.name if call.signature else route.signature
    if name == DEFAULT:
        name = None
    if call.grpc:
        return _message(call, route, name)

    call.refuse_extras("TF Serving's REST API")
    root: dict[str, Any] = {KEY: name} if name else {}
    if call.examples is not None:
        root["examples"] = [_example_object(example) for example in call.examples]
    else:
        root |= _tensors(call)
    return Wire(to_body(root), JSON_HEADERS)


def _example_object(example: dict[str, list[Any]]) -> dict[str, Any]:
    return {key: values[0] if len(values) == 1 else values for key, values in example.items()}


def _tensors(call: Call) -> dict[str, Any]:
    """In rows, as most clients write them, where both the inputs and the outputs can be."""
    columns = {}
    for feed in call.feeds:
        data = feed.data
        if isinstance(data, np.ndarray) and data.dtype.kind == "c":
            problem = f"{quote(feed.name)} holds complex numbers, which can't travel over REST"
            raise NotConvertible(problem, "Use the server's gRPC port.", feed.name)
        columns[feed.name] = shortest(data) if isinstance(data, np.ndarray) else data

    rows = _common_rows(columns)
    if call.compact and rows > _MOST_COMPACT_ROWS:  # an object a row is slow to write and to read
        return {"inputs": columns}
    if call.columnar or not rows or (call.signature and rows_unwritable(call.signature)):
        return {"inputs": columns}
    return {"instances": [{name: data[row] for name, data in columns.items()} for row in range(rows)]}


def _common_rows(columns: dict[str, Any]) -> int:
    """0 unless every input has the same first size."""
    firsts = {outline(data)[:1] for data in columns.values()}
    if len(firsts) != 1 or () in firsts:
        return 0
    return firsts.pop()[0]


def _message(call: Call, route: Route, signature_name: str | None) -> Wire:
    from servedebug.formats.proto.tf_example import write_example
    from servedebug.servers.tfserving.messages import messages
    from servedebug.servers.tfserving.metadata import set_model_spec
    from servedebug.servers.tfserving.tensor_proto import fill

    if call.examples is None:
        call._replace(outputs=(), id=None).refuse_extras("a PredictRequest")
        rpc = "Predict"
        message = messages()["PredictRequest"](output_filter=[output["name"] for output in call.outputs])
        message.client_id = (call.id or "").encode(errors="surrogateescape")
        for feed in call.feeds:
            fill(message.inputs[feed.name], feed)
    else:
        call.refuse_extras("a list of examples")
        rpc = (call.verb or "classify").title()
        message = messages()["ClassificationRequest"]()
        for example in call.examples:
            message.input.example_list.examples.add().MergeFromString(write_example(example))
    set_model_spec(message.model_spec, route)
    message.model_spec.signature_name = signature_name or ""
    return Wire(message.SerializeToString(deterministic=True), rpc=rpc)
