"""Write a request, for REST or gRPC."""

from typing import Any

import numpy as np

from servedebug.core.binary import shortest
from servedebug.core.errors import UsageError
from servedebug.core.request import Call
from servedebug.core.wire import JSON_HEADERS, Route, Wire
from servedebug.readers.literal_json import to_body
from servedebug.readers.nested import gather, outline
from servedebug.servers.tfserving.selection import DEFAULT, KEY
from servedebug.servers.tfserving.writable import rows_unwritable


def encode(call: Call, route: Route) -> Wire:
    name = call.signature.name if call.signature else route.signature
    name = None if name == DEFAULT else name
    if call.grpc and not any(isinstance(feed.data, list) and gather(feed.data).ragged for feed in call.feeds):
        return _message(call, route, name)
    root: dict[str, Any] = {KEY: name} if name else {}
    if call.examples is not None:
        examples = [
            {key: values[0] if len(values) == 1 else values for key, values in example.items()}
            for example in call.examples
        ]
        return Wire(to_body(root | {"examples": examples}), JSON_HEADERS)
    if any(isinstance(feed.data, np.ndarray) and feed.data.dtype.kind == "c" for feed in call.feeds):
        raise UsageError("complex numbers can't travel over REST. Use the server's gRPC port.")
    columns = {
        feed.name: shortest(feed.data) if isinstance(feed.data, np.ndarray) else feed.data for feed in call.feeds
    }
    counts = {outline(data)[:1] for data in columns.values()}
    rows = counts.pop() if len(counts) == 1 else ()
    if call.columnar or not rows or not rows[0] or (call.signature and rows_unwritable(call.signature)):
        return Wire(to_body(root | {"inputs": columns}), JSON_HEADERS)
    instances = [{key: data[row] for key, data in columns.items()} for row in range(rows[0])]
    return Wire(to_body(root | {"instances": instances}), JSON_HEADERS)


def _message(call: Call, route: Route, signature_name: str | None) -> Wire:
    from servedebug.readers.tf_example import write_example
    from servedebug.servers.tfserving.live import set_model_spec
    from servedebug.servers.tfserving.messages import messages
    from servedebug.servers.tfserving.tensor_proto import fill

    if call.examples is None:
        message = messages()["PredictRequest"](output_filter=[output["name"] for output in call.outputs])
        for feed in call.feeds:
            fill(message.inputs[feed.name], feed)
    else:
        message = messages()["ClassificationRequest"]()
        for example in call.examples:
            message.input.example_list.examples.add().MergeFromString(write_example(example))
    set_model_spec(message.model_spec, route)
    message.model_spec.signature_name = signature_name or ""
    rpc = "Predict" if call.examples is None else (call.verb or "classify").title()
    return Wire(message.SerializeToString(deterministic=True), rpc=rpc)
