"""The JSON document of a command that failed."""

from typing import Any


def error_document(code: str, message: str, **context: Any) -> dict[str, Any]:
    return {"schema": 1, "ok": False, **context, "error": {"code": code, "message": message}}
