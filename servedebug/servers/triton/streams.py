"""The answers of a decoupled model, which come as events over HTTP and as messages over gRPC."""

import codecs
import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from servedebug.core.binary import as_bytes
from servedebug.core.model import Model, Signature
from servedebug.core.output import Output
from servedebug.core.request import Request
from servedebug.core.result import Result
from servedebug.core.values import object_array
from servedebug.core.wire import Reply
from servedebug.servers.openinference import STREAM_RPC, responses


def method(model: Model) -> str | None:
    """The gRPC method for a model that answers with a stream."""
    return STREAM_RPC if model.decoupled else None


def text_output(request: Request) -> str | None:
    """The output that is shown as it arrives: the first one that holds text."""
    outputs = request.signature.outputs if request.signature else ()
    asked = {output["name"] for output in request.outputs}
    return next((spec.name for spec in outputs if spec.dtype == "bytes" and (not asked or spec.name in asked)), None)


def text_reader(request: Request) -> Callable[[bytes], str] | None:
    """Gives the new text in each piece of the answer, as it arrives. None if the answer is no stream of text."""
    name = text_output(request)
    if name is None:
        return None
    if request.grpc:
        return _MessageText(name)
    return _EventText(name) if request.verb == "generate_stream" else None


class _EventText:
    def __init__(self, name: str) -> None:
        self._name = name
        self._unfinished = b""  # a piece may end in the middle of a line

    def __call__(self, piece: bytes) -> str:
        *lines, self._unfinished = (self._unfinished + piece).split(b"\n")
        return "".join(self._text_in(line.removeprefix(b"data:")) for line in lines if line.startswith(b"data:"))

    def _text_in(self, event: bytes) -> str:
        try:
            value = json.loads(event.decode(errors="replace"))[self._name]
        except (ValueError, LookupError, TypeError, RecursionError):
            return ""  # an error, or damage, which decoding the whole answer reports
        return "".join(map(str, value)) if isinstance(value, list) else str(value)


class _MessageText:
    def __init__(self, name: str) -> None:
        self._name = name
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a token may be half a character

    def __call__(self, message: bytes) -> str:
        outputs = _decoded(message, None).outputs
        pieces = [as_bytes(item) for output in outputs if output.name == self._name for item in output.data.flat]
        return self._decoder.decode(b"".join(pieces))


def _decoded(message: bytes, signature: Signature | None) -> Result:
    from tritonclient.grpc import service_pb2

    from servedebug.formats.proto.classes import parse_binary

    response = parse_binary(service_pb2.ModelStreamInferResponse, message)
    if response is None:
        return Result(error="a message of the stream is no ModelStreamInferResponse")
    if response.error_message:
        return Result(error=response.error_message)
    inner = Reply(response.infer_response.SerializeToString(), rpc="ModelInfer")
    result = responses.decode(inner, signature)
    return Result() if result is None else result


def joined(messages: list[bytes], signature: Signature | None) -> Result:
    """A gRPC stream as one result with a row a message, as the events of /generate_stream give."""
    return as_rows([_decoded(message, signature) for message in messages])


def as_rows(results: list[Result]) -> Result:
    by_name: dict[str, list[Output]] = {}
    for result in results:
        for output in result.outputs:
            by_name.setdefault(output.name, []).append(output)
    error = next((result.error for result in results if result.error), None)
    count = sum(1 for result in results if result.outputs)
    notes = [f"one row for each of {count} messages"] if count > 1 else []
    stacked = [replace(_stacked(outputs), has_own_shape=False) for outputs in by_name.values()]
    return Result(stacked, error, notes=notes)


def _stacked(outputs: list[Output]) -> Output:
    name, dtype = outputs[0].name, outputs[0].dtype
    arrays = [output.data for output in outputs]
    if all(array.size == 1 for array in arrays):
        return Output(name, dtype, np.concatenate([array.reshape(1) for array in arrays]))
    if len({array.shape for array in arrays}) == 1:
        return Output(name, dtype, np.stack(arrays))
    return Output(
        name, "object", object_array([array.tolist() for array in arrays]), notes=["its rows differ in length"]
    )
