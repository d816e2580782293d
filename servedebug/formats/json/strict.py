"""Strictly valid JSON on one line, with our spellings of what JSON lacks, and the way back from them."""

import base64
import json
import math
from contextlib import suppress
from typing import Any

from servedebug.core.advice import for_command_line

CONSTANTS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
# This turns each digit into 0, and whatever may stand before a whole number into a space.
_OUTLINE = bytes.maketrans(b"123456789[,:-\n\t", b"000000000      ")
_LONG_INTEGER = b" " + b"0" * 19


def strict(value: Any) -> Any:
    """The value with only JSON's own types in it."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"b64": base64.b64encode(value).decode()}
    if isinstance(value, str) and not value.isascii():
        # Half a surrogate pair breaks strict parsers.
        return for_command_line(value).encode(errors="backslashreplace").decode()
    if isinstance(value, complex):
        return [strict(value.real), strict(value.imag)]
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [strict(item) for item in value]
    return value


def json_line(document: Any) -> str:
    text = None
    with suppress(TypeError, ValueError):  # most documents need no change, and visiting each value is slow
        text = json.dumps(document, allow_nan=False)
    if text is None or "\\ud" in text or "\\ufdd0" in text:
        text = json.dumps(strict(document), allow_nan=False, default=str)
    return text.replace("##[", "#\\u0023[")  # GitHub's runner acts on ##[ anywhere in a line


def parsed_exactly(text: bytes | str) -> Any:
    """orjson is the faster, but it reads a whole number of more than 64 bits as a float."""
    import orjson

    data = text.encode(errors="replace") if isinstance(text, str) else text
    if _LONG_INTEGER in b" " + data.translate(_OUTLINE):
        return json.loads(data)
    return orjson.loads(data)


def restored(value: Any) -> Any:
    """The reverse of `strict`, where no type is declared. "NaN" is a number only among numbers."""
    if isinstance(value, dict):
        if value.keys() == {"b64"} and isinstance(value["b64"], str):
            with suppress(ValueError):
                return base64.b64decode(value["b64"], validate=True)
        return {key: restored(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    kinds = set(map(type, value))
    if kinds & {list, dict}:
        return [restored(item) for item in value]
    if str in kinds and all(item in CONSTANTS for item in value if isinstance(item, str)):
        return [CONSTANTS.get(item, item) for item in value]
    return value
