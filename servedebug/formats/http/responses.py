"""A response as it was saved: with curl's -i headers, compressed, or as bare tensor bytes."""

import re
from math import prod

import numpy as np

from servedebug.core import dtypes
from servedebug.core.advice import option, switch
from servedebug.core.binary import unpack
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.output import Output
from servedebug.core.shapes import Shape, solve
from servedebug.core.text import plural, shape_text
from servedebug.core.values import Array
from servedebug.core.wire import Reply
from servedebug.formats.base64_text import read_any
from servedebug.formats.compression import compression_of, inflate

_HEAD = re.compile(rb"HTTP/[0-9.]+ ([0-9]{3})[^\n]*\n((?:[^\r\n{][^\r\n]*\r?\n)*)(?:\r?\n|(?=\{))")


def unwrap(reply: Reply, heads: bool = True) -> Reply:
    """Take off HTTP heads, of which a redirect or 100 Continue leaves several, and compression."""
    while heads and not reply.rpc and (head := _HEAD.match(reply.body)):
        lines = (line.partition(":") for line in head[2].decode("latin-1").splitlines())
        reply = Reply(reply.body[head.end() :], {name: value.strip() for name, _, value in lines}, int(head[1]))
    if compression_of(reply.body):
        body, whole = inflate(reply.body)
        if whole:
            return reply._replace(body=body)
        if reply.body.startswith(b"\x1f\x8b\x08"):
            raise unreadable("the response is gzip data that is cut short or damaged", "Save it again, in binary.")
    return reply


def _readings(data: bytes) -> dict[str, bytes]:
    found = {}
    text = data.decode("latin-1").strip() if data.isascii() else ""
    digits = re.sub(r"0x|\\x|[\s,:]", "", text)
    if digits and re.fullmatch(r"[0-9a-fA-F]+", digits) and len(digits) % 2 == 0:
        found["hex"] = bytes.fromhex(digits)
    if text and (decoded := read_any(text)):
        found["base64"] = decoded
    return found | {"raw": data}


def _absurd(array: Array) -> float:
    with np.errstate(all="ignore"):
        size = np.abs(array.astype(np.float64))
    return float(np.mean(~((size == 0) | ((size > 1e-20) & (size < 1e20))))) if size.size else 0.0


def bare_output(data: bytes, dtype: str, shape: Shape | None, encoding: str | None, big_endian: bool) -> Output:
    size, pattern = dtypes.SIZES[dtype], (-1,) if shape is None else shape
    readings = {name: raw for name, raw in _readings(data).items() if encoding in (None, name)}
    if not readings:
        raise unreadable(f"the input isn't {encoding}. Leave out {option('--encoding')} to have it worked out.")
    fitting = [
        name for name, raw in readings.items() if len(raw) % size == 0 and solve(pattern, len(raw) // size) is not None
    ]
    if not fitting:
        name, raw = next(iter(readings.items()))
        needs = f" needs {plural(prod(pattern) * size, 'byte')}" if -1 not in pattern else " doesn't divide them"
        raise UsageError(
            f"the input has {plural(len(raw), 'byte')} ({name}), and {dtype} {shape_text(pattern)}{needs}. "
            f"Correct {option('--dtype')} or {option('--shape')}."
        )
    raw = readings[fitting[0]]
    swapped = np.frombuffer(raw, np.uint8).reshape(-1, size)[:, ::-1].tobytes()
    array, other = (unpack(each, dtype) for each in ((swapped, raw) if big_endian else (raw, swapped)))
    output = Output("output", dtype, array.reshape(solve(pattern, array.size) or ()))
    if fitting[0] != "raw":
        output.note(f"read from {fitting[0]} text")
    if dtypes.is_float(dtype) and _absurd(array) >= 0.25:
        flag = f"leave out {switch('--big-endian')}" if big_endian else f"pass {switch('--big-endian')}"
        if _absurd(other) < _absurd(array) / 2:
            output.note(f"these floats are absurd, and the other byte order gives plausible ones: {flag}")
        else:
            output.note(f"these floats are absurd: check {option('--dtype')} and the byte order")
    return output
