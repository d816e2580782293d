"""The gRPC messages as they are printed: in protobuf's text or JSON form, or as a client's array of classes."""

import ast
import json
import re
from typing import Any

from servedebug.core.errors import unreadable
from servedebug.core.wire import Reply
from servedebug.formats.json.nested import expanded
from servedebug.formats.proto.printed import parse_json, printed_message
from servedebug.servers.outputs import response_json

_RPC = "ModelInfer"
_JSON_REQUEST = re.compile(r'"(?:rawInputContents|raw_input_contents|contents|modelName|model_name)"\s*:')
_JSON_RESPONSE = re.compile(
    rb"""(?:modelName|raw_?[oO]utput_?[cC]ontents|inferResponse)["']\s*:|contents["']\s*:\s*\{"""
)
_TEXT_OUTPUT = re.compile(r"\boutputs\s*:?\s*[{<]\s*name\s*:")
_SCORE_AND_INDEX = rb"-?(?:[0-9.]+|nan|inf):[0-9]+"
_CLASS = rb"""b?(?:'%s(?::(?:\\.|[^'\\])*)?'|"%s(?::(?:\\.|[^"\\])*)?")""" % (_SCORE_AND_INDEX, _SCORE_AND_INDEX)
_CLASS_ARRAY = re.compile(rb"\s*(?:array\()?(?P<list>\[[\[\s]*%s.*\])(?:,\s*dtype=[^)]{1,20}\))?\s*" % _CLASS, re.S)


def _messages() -> Any:
    from tritonclient.grpc import service_pb2

    return service_pb2


def request_class(rpc: str) -> Any | None:
    return _messages().ModelInferRequest if rpc == _RPC else None


def rpc_of_json(text: str) -> str | None:
    """The method whose request this looks like, in protobuf's JSON form."""
    return _RPC if _JSON_REQUEST.search(text) else None


def response(body: bytes) -> Reply | None:
    """A printed response as it travelled. None if it isn't one of these; ValueError if it is, and is damaged."""
    if classes := _CLASS_ARRAY.fullmatch(body):
        return _classes(classes["list"])
    message = _from_json(body) or _from_text(body)
    if message is None:
        return None
    message.model_name = message.model_name or "model"  # a binary response is known by having one
    return Reply(message.SerializeToString(), rpc=_RPC)


def _from_json(body: bytes) -> Any | None:
    if not (body.lstrip().startswith(b"{") and _JSON_RESPONSE.search(body)):
        return None
    document = expanded(response_json(body))
    if not isinstance(document, dict):
        return None
    document = document.get("inferResponse", document)  # of a stream
    outputs = document.get("outputs")
    if not isinstance(outputs, list) or not all(isinstance(entry, dict) and "datatype" in entry for entry in outputs):
        return None
    if "inputs" in document or any("data" in entry for entry in outputs):
        return None
    return parse_json(_messages().ModelInferResponse, document)


def _from_text(body: bytes) -> Any | None:
    text = printed_message(body)
    if text is None or not _TEXT_OUTPUT.search(text) or re.search(r"^inputs\b", text, re.M):
        return None
    from servedebug.formats.proto.classes import parse_text

    if text.lstrip().startswith("infer_response"):
        return parse_text(_messages().ModelStreamInferResponse, text).infer_response
    return parse_text(_messages().ModelInferResponse, text)


def _classes(printed: bytes) -> Reply | None:
    """as_numpy() of a classification output. NumPy prints no commas between the strings."""
    tokens = re.findall(rb"%s|\.\.\.|[^\s,]" % _CLASS, printed)
    if b"..." in tokens:
        raise unreadable("the array was cut short with ... when it was printed", "Print array.tolist() instead.")
    if any(len(token) == 1 and token not in b"[]" for token in tokens):
        return None
    source = b"".join(token if token == b"[" else token + b"," for token in tokens)
    try:
        (values,) = ast.literal_eval(source.decode(errors="replace"))
    except (SyntaxError, MemoryError) as error:
        raise ValueError("its brackets don't match") from error
    shape: list[int] = []
    first = values
    while isinstance(first, list):
        shape, first = [*shape, len(first)], first[0]
    entry = {"name": "output", "datatype": "BYTES", "shape": shape, "data": values}
    return Reply(json.dumps({"outputs": [entry]}, default=lambda label: label.decode(errors="replace")).encode())
