"""The index of a saved trace, and the config that a model's auto_complete_config hands back."""

import json
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from servedebug.compare.traces import INDEX, MARK, read_index
from servedebug.core.errors import ServedebugError
from servedebug.lint.triton.config_file import parse_config
from servedebug.lint.triton.python.completed import take_completed
from servedebug.lint.triton.subject import Subject
from servedebug.running import configs

_CONFIG = 'input { name: "x" data_type: TYPE_FP32 dims: [ 2 ] reshape { } } output { name: "y" } dynamic_batching { }'


@cache
def _folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


def trace_index(data: bytes) -> None:
    folder = _folder().name
    Path(folder, INDEX).write_bytes(data)
    with suppress(ServedebugError):
        for step in read_index(folder) or ():
            assert all(os.path.dirname(path) == folder for path in (step.inputs, step.outputs) if path)


def _subject() -> Subject:
    subject = Subject("net", None, "config.pbtxt")
    parse_config(subject, _CONFIG)
    return subject


def completed_config(data: bytes) -> None:
    document = None
    with suppress(ValueError, RecursionError):
        document = json.loads(data)
    if isinstance(document, dict):
        subject = _subject()
        take_completed(subject, document, "model.py")
        json.dumps(configs.as_passed(subject))


_STEP = {"model": "a", "is_ensemble": False, "error": "no", "inputs": "1-a.inputs.npz", "outputs": "1-a.outputs.npz"}
SEEDS = {
    trace_index: lambda: [json.dumps({MARK: 1, "model": "m", "steps": [_STEP]}).encode()],
    completed_config: lambda: [json.dumps(configs.as_passed(_subject())).encode()],
}
