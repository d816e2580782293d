"""A parsed request as the tensors that a model takes, and a model's tensors as decoded outputs."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from servedebug.core.binary import as_bytes
from servedebug.core.catalogue import Stage
from servedebug.core.dtypes import is_known
from servedebug.core.findings import Effect
from servedebug.core.output import Output
from servedebug.core.request import Request
from servedebug.core.request import Tensor as Sent
from servedebug.core.values import Array, empty_array, object_array
from servedebug.running.messages import SEQUENCE_END, SEQUENCE_START, Query, RunTensor
from servedebug.servers.outputs import text_or_bytes
from servedebug.servers.triton.parameters import REQUEST_KEYS


def query_of(request: Request) -> Query | None:
    """A request to Triton, with its tensors as they were sent. None if the server wouldn't get as far as those."""
    if any(each.effect is Effect.REFUSED and each.stage < Stage.TENSOR for each in request.findings):
        return None
    inputs = []
    for tensor in request.tensors:
        if request.form == "generate" and tensor.values is None:
            continue  # it is a key that only looks like an input, which the server takes for a parameter
        dtype = tensor.dtype or (tensor.spec.dtype if tensor.spec else None)
        array = _array(tensor, dtype)
        if array is None or dtype is None:
            return None
        inputs.append(RunTensor(str(tensor.label), dtype, array))
    outputs = [str(output["name"]) for output in request.outputs]
    return query_with(inputs, outputs, request.parameters, str(request.id or ""))


def query_with(inputs: Sequence[RunTensor], outputs: Sequence[str], given: Mapping[str, Any], id: str = "") -> Query:
    """The server keeps some of the `given` parameters for itself."""
    flags = SEQUENCE_START * bool(given.get("sequence_start")) + SEQUENCE_END * bool(given.get("sequence_end"))
    own = {key: _plain(value) for key, value in given.items() if key not in REQUEST_KEYS}
    sequence_id, timeout = _plain(given.get("sequence_id", 0)), _plain(given.get("timeout", 0))
    return Query(inputs, outputs, id, own, sequence_id, flags, timeout)


def _plain(value: Any) -> Any:
    """Our own subclasses of the built-in types are unknown in a child process."""
    return json.loads(json.dumps(value))


def feeds_of(request: Request) -> dict[str, Array] | None:
    """The arrays that the server would hand to a graph, by input name. None if one can't be built."""
    from servedebug.graphs.survey import shape_in_graph

    signature = request.signature
    if signature is None:
        return None
    if request.examples is not None:
        from servedebug.formats.proto.tf_example import write_example

        serialized = object_array([write_example(example) for example in request.examples])
        return {spec.name: serialized for spec in signature.inputs[:1]}
    feeds = {}
    for spec in signature.inputs:
        tensor = next((t for t in request.tensors if t.spec is spec and t.name in (None, spec.name)), None)
        if tensor is None and spec.optional:
            continue
        array = _array(tensor, spec.dtype) if tensor else None
        if array is None or prod(shape := shape_in_graph(spec, array.shape)) != array.size:
            return None
        feeds[spec.name] = array.reshape(shape)
    return feeds


def _array(tensor: Sent, dtype: str | None) -> Array | None:
    if tensor.shape is None or dtype is None or not is_known(dtype) or min(tensor.shape, default=0) < 0:
        return None
    if 0 in tensor.shape:
        return empty_array(tensor.shape, dtype)
    if tensor.values is None or tensor.values.count != prod(tensor.shape):
        return None
    flat = tensor.values.array(dtype)
    if dtype == "bytes":
        flat = object_array(list(map(as_bytes, flat.tolist())))
    return flat.reshape(tensor.shape)


def output_of(tensor: RunTensor) -> Output:
    data = tensor.data
    if tensor.dtype != "bytes":
        return Output(tensor.name, tensor.dtype, data)
    items = data.reshape(-1).tolist()
    try:
        items = list(map(bytes.decode, items))
    except (UnicodeDecodeError, TypeError):
        items = list(map(text_or_bytes, items))
    return Output(tensor.name, tensor.dtype, object_array(items).reshape(data.shape))
