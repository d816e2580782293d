"""A protobuf message as it is printed: in text form, or in the JSON form that grpcurl reads and writes."""

import re
from typing import Any

from servedebug.core.binary import as_text

_FIELD_AT_START = re.compile(
    r"^[ \t]*(?:(?:model_name|id)\s*:\s*\"|(?:model_spec|outputs|result|infer_response)\s*:?\s*[{<]\s*\w+\s*[:{<])",
    re.M,
)
_LOOKED_AT = 4096


def printed_message(body: bytes) -> str | None:
    """A response in text form, without the lines that a client printed before it."""
    if body.lstrip()[:1] in (b"{", b"["):
        return None
    text = as_text(body) or ""
    start = _FIELD_AT_START.search(text, 0, _LOOKED_AT)
    return text[start.start() :] if start else None


def parse_json(kind: Any, document: Any) -> Any:
    """Raises ValueError, whose text names the field."""
    from google.protobuf import json_format

    try:
        return json_format.ParseDict(_with_wrapped_version(document), kind())
    except (json_format.ParseError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(str(error).replace("private.", "").partition("\n")[0]) from None
    except SystemError:  # protobuf's look-up of a field raises this for a name that it can't encode
        raise ValueError("a key isn't valid UTF-8") from None


def _with_wrapped_version(document: Any) -> Any:
    """JSON writes an Int64Value as a bare number, which our own copy of that message doesn't know."""
    for key in ("model_spec", "modelSpec"):
        spec = document.get(key)
        if isinstance(spec, dict) and isinstance(spec.get("version"), (str, int)):
            return document | {key: spec | {"version": {"value": spec["version"]}}}
    return document
