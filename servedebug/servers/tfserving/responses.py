"""Read a predict, classify or regress response."""

from math import prod
from typing import Any

import numpy as np

from servedebug.core.model import Signature
from servedebug.core.output import Output
from servedebug.core.result import Result
from servedebug.core.text import plural, quote
from servedebug.core.values import object_array
from servedebug.core.wire import Reply
from servedebug.formats.base64_text import read_any
from servedebug.formats.json.nested import expanded, is_list
from servedebug.servers.defaults import review_result
from servedebug.servers.layouts import is_blob, is_record
from servedebug.servers.outputs import output_from_json, outputs_by_key, response_json, text_or_bytes
from servedebug.servers.tfserving.datatypes import dtype_of

__all__ = ["decode", "layout_changes", "review_result"]


def layout_changes(old: Signature, new: Signature) -> dict[str, str]:
    added = [spec.name for spec in new.outputs if not old.output(spec.name)]
    if len(old.outputs) != 1 or len(new.outputs) < 2:
        return {}
    return {added[0]: 'a second output turns each row of "predictions" into an object'}


def decode(reply: Reply, signature: Signature | None) -> Result | None:
    if reply.rpc:
        return _decode_message(reply)
    root = response_json(reply.body)
    key = (
        next((key for key in ("predictions", "outputs", "results", "result") if key in root), None)
        if isinstance(root, dict)
        else None
    )
    if key is None or (key.startswith("result") and not is_list(root[key])):
        return None
    if key.startswith("result"):
        return _results(expanded(root[key]))
    outputs = sorted(_outputs(root[key], key, signature), key=lambda output: output.name)
    # A server that only borrows this form may put more beside it, such as explanations.
    names = {key, *(output.name for output in outputs)}
    more = {name: item for name, item in root.items() if name not in names and (is_list(item) or is_record(item))}
    return Result(outputs + [output_from_json(name, item) for name, item in more.items()])


def _outputs(value: Any, key: str, signature: Signature | None) -> list[Output]:
    declared = {spec.name: spec.dtype for spec in signature.outputs} if signature else {}
    if isinstance(value, list) and value and all(map(is_record, value)):
        return outputs_by_key([{name: _unwrapped(item) for name, item in row.items()} for row in value], declared)
    if not is_record(value):
        value = {next(iter(declared)) if len(declared) == 1 else key: value}
    return [output_from_json(name, _unwrapped(item), declared.get(name)) for name, item in value.items()]


def _unwrapped(value: Any) -> Any:
    if is_blob(value):
        return read_any(value["b64"])
    if not isinstance(value, list) or not set(map(type, value)) & {list, dict}:
        return value
    return [_unwrapped(item) for item in value]


def _results(results: list[Any]) -> Result:
    if not all(isinstance(row, list) for row in results):
        return Result([output_from_json("outputs", results, "float32")])
    labels = [[label for label, _ in row] for row in results]
    scores = output_from_json("scores", [[score for _, score in row] for row in results], "float32")
    if not any(map(any, labels)):
        return Result([scores])
    scores.labels = labels
    return Result([output_from_json("classes", labels, "bytes"), scores])


def _require_all_values(name: str, proto: Any) -> None:
    """TensorFlow pads a short list with its last value. A server writes them all, so some were cut from this one."""
    from servedebug.servers.tfserving.tensor_proto import listed_values

    count = prod(dim.size for dim in proto.tensor_shape.dim)
    listed = count if proto.tensor_content else listed_values(proto, str(dtype_of(proto.dtype))).size
    if listed != count:
        raise ValueError(f"{quote(name, 30)} has {listed:,} of its {plural(count, 'value')}")


def _decode_message(reply: Reply) -> Result | None:
    from servedebug.formats.proto.classes import parse_binary
    from servedebug.servers.tfserving.messages import messages
    from servedebug.servers.tfserving.tensor_proto import to_array

    for rpc, kind in (
        ("Predict", "PredictResponse"),
        ("Classify", "ClassificationResponse"),
        ("Regress", "RegressionResponse"),
    ):
        message = parse_binary(messages()[kind], reply.body) if reply.rpc in (rpc, "?") else None
        if message is None:
            continue
        if reply.rpc == "?":  # the kinds share field numbers, so only a complete reading counts
            message.DiscardUnknownFields()
            if message.ByteSize() != len(reply.body) or not message.model_spec.name:
                continue
        if rpc == "Classify":
            return _results([[[one.label, one.score] for one in row.classes] for row in message.result.classifications])
        if rpc == "Regress":
            return _results([row.value for row in message.result.regressions])
        outputs = []
        for name in sorted(message.outputs):
            _require_all_values(name, message.outputs[name])
            array, dtype = to_array(message.outputs[name])
            if dtype == "bytes":
                array = object_array([text_or_bytes(item) for item in array.reshape(-1)]).reshape(array.shape)
            outputs.append(Output(name, dtype, np.asarray(array)))
        return Result(outputs)
    return None
