"""A Merlin (TensorFlow Metadata) schema, as JSON or protobuf text."""

import json
import os
from typing import Any, NamedTuple

from servedebug.core.errors import unreadable
from servedebug.formats.files import read_text

_NAMES = (".merlin/schema.json", "schema.json", "schema.pbtxt", "schema.pb")
_MESSAGES = {
    "Range": "min=1:int64 max=2:int64?",
    "Feature": "name=1:string value_count=2:Range int_domain=3:Range",
    "Schema": "feature=1:Feature[]",
}


class Column(NamedTuple):
    name: str
    shortest: int
    longest: int | None
    lowest: int
    highest: int | None


def _bounds(feature: dict[str, Any], *keys: str) -> tuple[int, int | None]:
    bounds: dict[str, Any] = next((feature[key] for key in keys if feature.get(key)), {})
    return int(bounds.get("min") or 0), int(bounds.get("max") or 0) or None


def read_schema(path: str) -> dict[str, Column]:
    if os.path.isdir(path):
        path = next((file for name in _NAMES if os.path.isfile(file := os.path.join(path, name))), path)
    text = read_text(path)
    try:
        if text.lstrip().startswith("{"):
            document = json.loads(text)
        else:
            from google.protobuf.json_format import MessageToDict

            from servedebug.formats.proto.classes import Messages, parse_text

            document = MessageToDict(parse_text(Messages(_MESSAGES)["Schema"], text, lenient=True))
        return {
            str(item["name"]): Column(
                str(item["name"]),
                *_bounds(item, "valueCount", "value_count"),
                *_bounds(item, "intDomain", "int_domain"),
            )
            for item in document["feature"]
        }
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise unreadable(f"{path} isn't a Merlin schema ({error}). Pass schema.json or schema.pbtxt.") from None
