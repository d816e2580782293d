"""A gRPC request, from protobuf's binary, text or JSON form."""

import json
import re
from typing import Any

from servedebug.core.wire import Wire
from servedebug.formats.files import pasted_text
from servedebug.formats.proto.printed import parse_json
from servedebug.servers.registry import grpc_apis, printed_messages

TEXT_START = re.compile(
    r"(?:\s*#[^\n]*\n)*\s*(?:model_spec\s*:?\s*[{<]|model_name\s*:\s*\"|inputs\s*:?\s*[{<]\s*(?:key|name)\s*:)"
)
BINARY_STARTS = (b"\n", b"\x12")
_JSON_START = re.compile(r'\s*\{\s*["}]')


def read_message(data: bytes) -> Wire | None:
    """None if it is no server's. Raises ValueError for printed forms that don't parse."""
    text = pasted_text(data) if b"\0" not in data or not data.startswith(BINARY_STARTS) else ""
    if _JSON_START.match(text):
        rpcs = (printed.rpc_of_json(text) for printed in printed_messages())
        rpc = next(filter(None, rpcs), None)
        return _from_json(text, rpc) if rpc else None
    as_text = text if TEXT_START.match(text) else None
    return next(filter(None, (rpc.read_message(data, as_text) for rpc in grpc_apis())), None)


def _request_class(rpc: str) -> Any:
    for printed in printed_messages():
        if found := printed.request_class(rpc):
            return found
    raise ValueError(f"{rpc} is no inference method")


def from_text(text: str, rpc: str) -> Wire:
    from servedebug.formats.proto.classes import parse_text

    return Wire(parse_text(_request_class(rpc), text).SerializeToString(deterministic=True), rpc=rpc)


def _from_json(text: str, rpc: str) -> Wire:
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return _from_document(document, rpc)


def from_grpcurl(text: str, rpc: str, lenient: bool) -> Wire:
    """`lenient` passes over unknown fields. Raises ValueError."""
    from servedebug.formats.json.grpcurl import standard_json

    return _from_document(standard_json(_request_class(rpc), text, lenient), rpc)


def _from_document(document: Any, rpc: str) -> Wire:
    return Wire(parse_json(_request_class(rpc), document).SerializeToString(deterministic=True), rpc=rpc)


def printed(wire: Wire, as_json: bool) -> str:
    """A request as grpcurl takes it."""
    from google.protobuf import json_format, text_format

    message = _request_class(wire.rpc or "").FromString(wire.body)
    if not as_json:
        return text_format.MessageToString(message, as_one_line=True)
    document = json_format.MessageToDict(message, preserving_proto_field_name=True)
    spec = document.get("model_spec", {})
    if "version" in spec:  # an Int64Value, which JSON writes bare
        spec["version"] = spec["version"].get("value", "0")
    return json.dumps(document)
