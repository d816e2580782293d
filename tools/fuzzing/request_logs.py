"""The patterns that a log's lines are matched against, beside judging each line in full."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import servedebug
from servedebug.check import log_patterns
from tools.fuzzing import with_choice_byte

_INPUTS = {"x": ("float32", (-1, 2)), "attention_mask": ("int64", (-1, 2)), "text": ("bytes", (-1, 1))}
_SERVERS = ("triton", "tfserving", "mlserver")


def request_log(data: bytes) -> None:
    """The first byte picks the server."""
    from tests.support.signatures import model_with

    if not data:
        return
    model = model_with(_SERVERS[data[0] % len(_SERVERS)], 8, **_INPUTS)
    with tempfile.TemporaryDirectory() as folder, suppress(servedebug.UsageError):
        (log := Path(folder, "log.jsonl")).write_bytes(data[1:])
        with mock.patch.object(log_patterns, "_FIRST_LEARNT", 0):
            quick = [report.to_dict() for report in servedebug.check_each(log, spec=model)]
        with mock.patch.object(log_patterns, "_MOST_PATTERNS", 0):
            assert quick == [report.to_dict() for report in servedebug.check_each(log, spec=model)]


def _logs() -> list[bytes]:
    row = {"x": [0.5, 2], "attention_mask": [1, 0], "text": ["a fine day"]}
    types = {"x": "FP64", "attention_mask": "INT64", "text": "BYTES"}
    entries = [{"name": name, "datatype": types[name], "shape": [1, len(row[name])], "data": row[name]} for name in row]
    bodies = [{"id": "a-1", "inputs": entries}, {"instances": [row]}, {"inputs": {name: [row[name]] for name in row}}]
    return [f"{json.dumps(body)}\n".encode() * 2 for body in bodies for _ in _SERVERS]


SEEDS = {request_log: with_choice_byte(_logs, len(_SERVERS))}
