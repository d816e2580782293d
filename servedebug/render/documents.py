"""Strictly valid JSON, one document a line."""

import base64
import json
import math
from typing import Any


def _strict(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"b64": base64.b64encode(value).decode()}
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="backslashreplace").decode()  # half a surrogate pair breaks strict parsers
    if isinstance(value, complex):
        return [_strict(value.real), _strict(value.imag)]
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return [_strict(item) for item in value] if isinstance(value, (list, tuple)) else value


def json_line(document: Any) -> str:
    # GitHub's runner acts on ##[ anywhere in a line.
    return json.dumps(_strict(document), allow_nan=False).replace("##[", "#\\u0023[")


def error_document(code: str, message: str, **context: Any) -> dict[str, Any]:
    return {"schema": 1, "ok": False, **context, "error": {"code": code, "message": message}}
