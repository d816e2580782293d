"""A small value that a schema allows, for `example`."""

import io
import math
import mimetypes
import re
import wave
from typing import Any

import numpy as np

from servedebug.core.errors import UsageError
from servedebug.core.schemas import Schema, names_in, properties_of, resolved
from servedebug.servers.bentoml import scalars
from servedebug.servers.bentoml.scalars import FORMATS, is_number

_MOST_VALUES = 200_000
_DEEPEST = 20
_TEXTS = ("example", "0", "A", "a", "0000", "00000", "AA", "aa", "A1", "a-1")  # tried against a pattern


class Sampler:
    def __init__(self, body: Schema) -> None:
        self._body = body
        self._left = _MOST_VALUES

    def _spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise UsageError(f"the smallest request that this schema allows has over {_MOST_VALUES:,} values.")

    def sample(self, schema: Any, rows: int = 1, depth: int = 0) -> Any:
        self._spend(1)
        schema = resolved(schema, self._body)
        if depth > _DEEPEST:
            return None
        if "const" in schema:
            return schema["const"]
        if schema.get("default") is not None:
            return schema["default"]
        for keyword in ("examples", "enum", "anyOf", "oneOf"):
            listed = schema.get(keyword)
            if isinstance(listed, list) and listed:
                return self.sample(listed[0], rows, depth + 1) if keyword.endswith("Of") else listed[0]
        return self._of_type(schema, rows, depth + 1)

    def _of_type(self, schema: Schema, rows: int, depth: int) -> Any:
        kind = schema.get("type", "object")
        if kind == "object":
            fields = properties_of(schema)
            tags = [name for name, field in fields.items() if "const" in field]  # a tagged union needs them
            names = dict.fromkeys([*names_in(schema, "required"), *(tags if depth > 1 else ())])
            return {name: self.sample(fields.get(name), 1, depth) for name in names}
        if kind == "array":
            leading = schema.get("prefixItems")
            if isinstance(leading, list):
                return [self.sample(item, 1, depth) for item in leading]
            return [self.sample(schema.get("items"), 1, depth) for _ in range(max(rows, _size(schema, "minItems")))]
        if kind == "dataframe":
            columns = names_in(schema, "columns") or ["column"]
            self._spend(rows * len(columns))
            return [dict.fromkeys(columns, 0) for _ in range(rows)]
        if kind == "tensor":
            return self._tensor(schema)
        if kind == "string":
            return self._text(schema)
        if kind in ("integer", "number"):
            return _number(schema, kind == "integer")
        return False if kind == "boolean" else None

    def _tensor(self, schema: Schema) -> Any:
        shape = schema.get("shape")
        sizes = [abs(size) for size in shape[:32] if isinstance(size, int)] if isinstance(shape, list) else [1]
        self._spend(math.prod(max(size, 1) for size in sizes))
        return np.zeros(sizes, int).tolist()

    def _text(self, schema: Schema) -> str:
        if known := FORMATS.get(str(schema.get("format"))):
            return known.sample
        least = _size(schema, "minLength")
        self._spend(least)
        texts = [text.ljust(least, text[-1])[: _size(schema, "maxLength") or None] for text in _TEXTS]
        pattern = schema.get("pattern")
        if not isinstance(pattern, str):
            return texts[0]
        # A pattern is most often one class of characters, a stated number of times.
        if count := re.search(r"\{([0-9]{1,3})", pattern):
            texts += [letter * int(count[1]) for letter in "0Aa"]
        return next((text for text in texts if scalars.matches(pattern, text)), texts[0])


def placeholder(schema: Schema) -> tuple[bytes, str]:
    """A file's content and suffix. For audio it is a moment of silence; for anything else, only the suffix fits."""
    content_type = str(schema.get("content_type", "text/plain")).replace("video/*", "video/mp4")
    if content_type not in ("audio/*", "audio/wav", "audio/x-wav"):
        return b"example", mimetypes.guess_extension(content_type) or ".txt"
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(bytes(320))
    return file.getvalue(), ".wav"


def _size(schema: Schema, keyword: str) -> int:
    size = schema.get(keyword)
    return max(size, 0) if isinstance(size, int) else 0


def _number(schema: Schema, whole: bool) -> float:
    """0 where it is allowed, and otherwise the nearest value to it."""
    limits = {key: value for key, value in schema.items() if is_number(value) and abs(value) < 1e300}
    low = limits.get("minimum", limits.get("exclusiveMinimum", -math.inf))
    high = limits.get("maximum", limits.get("exclusiveMaximum", math.inf))
    nearest = round(min(max(0, low), high))
    step = limits.get("multipleOf") or 1
    candidates = [0, nearest, nearest + 1, nearest - 1, (nearest // step + 1) * step]
    for value in candidates:
        inside = low <= value <= high and value not in (limits.get("exclusiveMinimum"), limits.get("exclusiveMaximum"))
        if inside and value % step == 0:
            return float(value) if isinstance(value, float) else int(value)
    return nearest if whole or math.isinf(low - high) else float(low + high) / 2
