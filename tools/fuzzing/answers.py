"""Saved answers in each of our formats, and answers among other text."""

import io
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import servedebug
from servedebug.core.output import Kept, Output
from servedebug.core.values import object_array
from servedebug.decode.files.formats import FORMATS, write


def saved_answer(data: bytes) -> None:
    """Whatever is read can be shown, and written again or refused."""
    with suppress(servedebug.ServedebugError):
        result = servedebug.decode(data)
        str(result)
        for name in FORMATS if result.ok else ():
            with suppress(servedebug.UsageError):
                write([result], io.BytesIO(), name)


def labels_file(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder, suppress(servedebug.ServedebugError):
        (labels := Path(folder, "labels.txt")).write_bytes(data)
        str(servedebug.decode(b'{"predictions": [[0.1, 0.7, 0.2]]}', labels=labels, top=2))


def _saved_answers() -> list[bytes]:
    scores = Output("p", "float32", np.array([[0.1, np.nan], [2, 3]], "float32"))
    texts = Output("t", "bytes", object_array(['=a,"b"', b"\xff"]))
    uneven = Output("u", "object", object_array([[1], {"a": None}]))
    results = [
        servedebug.Result([scores]),
        servedebug.Result([scores, texts, uneven], kept=[Kept("id", object_array(["007", "x"]))]),
    ]
    seeds = []
    for result in results:
        for name in FORMATS:
            with suppress(servedebug.UsageError):
                write([result], file := io.BytesIO(), name)
                seeds.append(file.getvalue())
    lines = json.dumps({"predictions": [[0.1, 0.9]]}, indent=1).splitlines()
    for prefix in ("# ", "10:00:01 client | ", "* Connection #0 left intact\n"):
        seeds.append("".join(f"{prefix}{line}\n" for line in lines).encode())
    return [*seeds, b"Reply: {'predictions': [{'a': 1}, {'b': 'x'}]} in 3 ms"]


SEEDS = {
    saved_answer: _saved_answers,
    labels_file: lambda: [b"cat\ndog\nfox\n", b'{"id2label": {"0": "a", "1": ["n1", "b"], "2": "c"}}'],
}
