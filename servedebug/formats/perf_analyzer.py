"""perf_analyzer's --input-data file: each entry is one request of one sample, and a list of them is a sequence."""

import json
from typing import Any

from servedebug.core.errors import unreadable
from servedebug.core.payload import Data, Payload, Sample, SequencePlace
from servedebug.formats.base64_text import read_any


def read_perf_analyzer(text: str, label: str) -> list[Payload]:
    try:
        entries = json.loads(text)["data"]
        is_one_stream = not any(isinstance(entry, list) for entry in entries)
        streams = [entries] if is_one_stream else [_as_stream(entry) for entry in entries]
        requests = [
            Data(_samples(entry), step=SequencePlace(number, first=place == 0, last=place == len(stream) - 1))
            for number, stream in enumerate(streams, 1)
            for place, entry in enumerate(stream)
        ]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise unreadable(
            f'{label} isn\'t perf_analyzer input ({str(error)[:80]}). It looks like {{"data": [{{"NAME": [...]}}]}}.'
        ) from None
    return [
        Payload(label, "perf-analyzer", data=data, index=index, start=None, one_of_many=True)
        for index, data in enumerate(requests)
    ]


def _as_stream(entry: Any) -> list[Any]:
    return entry if isinstance(entry, list) else [entry]


def _samples(entry: dict[str, Any]) -> dict[str | None, Any]:
    """A text under "model" is for perf_analyzer itself."""
    return {name: _sample(value) for name, value in entry.items() if name != "model" or not isinstance(value, str)}


def _sample(value: Any) -> Sample:
    if not isinstance(value, dict):
        return Sample(value, None)
    content = value if "b64" in value else value["content"]
    if isinstance(content, dict):
        content = read_any(content["b64"])
        if content is None:
            raise ValueError("invalid base64")
    return Sample(content, tuple(map(int, value["shape"])) if "shape" in value else None)
