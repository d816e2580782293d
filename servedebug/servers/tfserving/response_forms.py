"""The gRPC messages as they are printed, in protobuf's text or JSON form."""

import re
from typing import Any

from servedebug.core.wire import Reply
from servedebug.formats.json.nested import expanded
from servedebug.formats.proto.printed import parse_json, printed_message
from servedebug.servers.outputs import response_json

_EITHER = "Classify or Regress"
_REQUESTS = {"Predict": "PredictRequest"} | dict.fromkeys(("Classify", "Regress", _EITHER), "ClassificationRequest")
_RESPONSES = {"Predict": "PredictResponse", "Classify": "ClassificationResponse", "Regress": "RegressionResponse"}
_JSON_MARK = r"""(?:modelSpec|model_spec)["']\s*:|dtype["']\s*:\s*["']DT_"""
_TEXT_OUTPUT = re.compile(r"\boutputs\s*:?\s*[{<]\s*key\s*:")
_RESULT = re.compile(r'\bresult"?\s*:?\s*[{<]\s*"?(classifications|regressions)\b')


def _message_class(name: str) -> Any:
    from servedebug.servers.tfserving.messages import messages

    return messages()[name]


def request_class(rpc: str) -> Any | None:
    return _message_class(_REQUESTS[rpc]) if rpc in _REQUESTS else None


def rpc_of_json(text: str) -> str | None:
    """The method whose request this looks like, in protobuf's JSON form."""
    if re.search(r'"example_?[lL]ist\w*"\s*:', text):
        return _EITHER
    return "Predict" if re.search(_JSON_MARK, text) else None


def response(body: bytes) -> Reply | None:
    """A printed response as it travelled. None if it isn't one of these; ValueError if it is, and is damaged."""
    if body.lstrip().startswith(b"{"):
        return _from_json(body)
    text = printed_message(body) or ""
    if not (_TEXT_OUTPUT.search(text) or _RESULT.search(text)) or re.search(r"\bmethod_name\s*:", text):
        return None
    from servedebug.formats.proto.classes import parse_text

    rpc = _rpc_of_response(text)
    return Reply(parse_text(_message_class(_RESPONSES[rpc]), text).SerializeToString(), rpc=rpc)


def _from_json(body: bytes) -> Reply | None:
    if not re.search(_JSON_MARK.encode(), body):
        return None
    document = expanded(response_json(body))
    if not isinstance(document, dict):
        return None
    if not isinstance(document.get("outputs", document.get("result")), dict) or "inputs" in document:
        return None
    rpc = _rpc_of_response(body.decode(errors="replace"))
    return Reply(parse_json(_message_class(_RESPONSES[rpc]), document).SerializeToString(), rpc=rpc)


def _rpc_of_response(text: str) -> str:
    result = _RESULT.search(text)
    if result is None:
        return "Predict"
    return "Classify" if result[1] == "classifications" else "Regress"
