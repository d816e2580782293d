"""Read an inference response, or the events of /generate_stream."""

import re
from typing import Any

import numpy as np

from servedebug.core.binary import as_text, unpack
from servedebug.core.errors import unreadable
from servedebug.core.model import Signature
from servedebug.core.output import Output, Ranked
from servedebug.core.result import Result
from servedebug.core.text import quote
from servedebug.core.values import object_array
from servedebug.core.wire import HEADER_LENGTH, Reply
from servedebug.formats.json.nested import expanded
from servedebug.servers.defaults import layout_changes, review_result
from servedebug.servers.openinference.datatypes import DTYPES
from servedebug.servers.openinference.framing import binary_size, from_bytes, json_end
from servedebug.servers.outputs import output_from_json, response_json, text_or_bytes

__all__ = ["decode", "layout_changes", "review_result"]

_CLASS = re.compile(r"(-?(?:[0-9]+(?:\.[0-9]+)?|nan|inf)):([0-9]{1,18})(?::(.*))?", re.S)
_STARTS_AN_EVENT = re.compile(rb"\s*data:")
_ABOUT = {"model_name", "model_version", "id", "parameters", "sequence_id", "sequence_start", "sequence_end"}


def decode(reply: Reply, signature: Signature | None) -> Result | None:
    if reply.rpc:
        return _from_message(reply, signature)
    if _STARTS_AN_EVENT.match(reply.body):
        lines = map(bytes.strip, reply.body.splitlines())
        return _events([response_json(line[5:]) for line in lines if line.startswith(b"data:")], signature)
    return _from_body(reply, signature)


def _from_message(reply: Reply, signature: Signature | None) -> Result | None:
    from servedebug.servers.openinference.rpc import RPC, response_parts

    parts = response_parts(reply.body) if reply.rpc in (RPC, "?") else None
    if parts is None:
        return None
    return Result([_ranked(_from_binary(entry, data), signature) for entry, data in parts])


def _from_body(reply: Reply, signature: Signature | None) -> Result | None:
    """JSON, with the bytes of some tensors after it if the binary extension was used."""
    body = reply.body
    framed = json_end(body) if b"binary_data_size" in body else None
    end = framed[0] if framed else len(body)
    root = response_json(body[:end])
    if not isinstance(root, dict):
        return None
    entries = root.get("outputs")
    if not (isinstance(entries, list) and all(isinstance(entry, dict) and "datatype" in entry for entry in entries)):
        return _events([root], signature) if "model_name" in root and "outputs" not in root else None
    if not entries and "model_name" not in root:
        return None
    return Result([_ranked(output, signature) for output in _outputs(root, reply, end)])


def _outputs(root: dict[str, Any], reply: Reply, json_end: int) -> list[Output]:
    sizes = [binary_size(entry) for entry in root["outputs"]]
    tail = _tail(reply, json_end, sum(size for size in sizes if size is not None))
    outputs = []
    for entry, size in zip(root["outputs"], sizes):
        if size is not None:
            outputs.append(_from_binary(entry, tail[:size], size))
            tail = tail[size:]
        elif "data" in entry:
            outputs.append(_from_json(entry))
        else:
            outputs.append(_without_data(entry, root))
    return outputs


def _from_json(entry: dict[str, Any]) -> Output:
    declared = DTYPES.get(entry["datatype"])
    output = output_from_json(str(entry["name"]), entry["data"], declared, tuple(entry["shape"]))
    output.has_own_dtype = output.dtype == declared
    return output


def _tail(reply: Reply, json_end: int, size: int) -> memoryview:
    """The tensors' bytes. Starting one byte early or late would give other numbers, so any doubt is refused."""
    body = reply.body
    spare = len(body) - json_end - size
    if spare <= 0 or not size:
        return memoryview(body)[json_end:]  # if it is short, the output that lacks bytes will say so
    is_padded = body[json_end : json_end + spare].isspace()
    if is_padded and (reply.header(HEADER_LENGTH) or "").strip() == str(json_end + spare):
        return memoryview(body)[json_end + spare :]
    has_line_end = body[-spare:] in (b"\n", b"\r\n")
    cut = json_end + spare if is_padded else len(body) - spare
    values = body[cut:] if is_padded else body[json_end:cut]
    # Saving as text turns the bytes into UTF-8, and on Windows puts \r before each \n.
    is_text = not values.isascii() and as_text(values) is not None
    has_returns = b"\r\n" in values and body.count(b"\r\n", json_end) == body.count(b"\n", json_end)
    if is_padded != has_line_end and not (is_text or has_returns or body[cut - 1 : cut + 1] == b"\r\n"):
        return memoryview(values)
    raise unreadable(
        f"the response declares {size:,} bytes of values, and {size + spare:,} follow its JSON, as when it is saved "
        "as text",
        "Save it again in binary, with curl -o or response.content.",
    )


def _without_data(entry: dict[str, Any], root: dict[str, Any]) -> Output:
    """Only an output in shared memory comes so, and then in a server's own response, with its real sizes."""
    name, sizes = str(entry["name"]), entry["shape"]
    is_shared = "shared_memory_region" in (entry.get("parameters") or {})
    has_other_values = entry.keys() - {"name", "datatype", "shape", "parameters"}
    if not is_shared and ("model_name" not in root or has_other_values or min(sizes, default=0) < 0):
        raise ValueError(f"{quote(name, 30)} has no data")
    return Output(
        name, DTYPES[entry["datatype"]], np.empty(0), notes=["its data is in shared memory"], has_own_shape=False
    )


def _from_binary(entry: dict[str, Any], data: bytes | memoryview, size: int | None = None) -> Output:
    name, dtype = str(entry["name"]), DTYPES[entry["datatype"]]
    if min(entry["shape"], default=0) < 0:
        raise ValueError(f"{quote(name, 30)} has a size of -1, as in a model's metadata")
    if size is not None and len(data) < size:
        raise unreadable(
            f"the response is cut short: {quote(name)} has {len(data):,} of its {size:,} bytes",
            "Save it in binary, with curl -o or response.content.",
        )
    if dtype == "bytes":
        array = object_array(list(map(text_or_bytes, from_bytes(bytes(data), dtype))))
    else:
        array = unpack(data, dtype)
    return Output(name, dtype, array.reshape(entry["shape"]))


def _ranked(output: Output, signature: Signature | None) -> Output:
    """Triton's classification extension writes each class as `score:index:label`."""
    spec = signature and signature.output(output.name)
    if output.dtype != "bytes" or not output.data.size or not output.data.ndim or (spec and spec.dtype == "bytes"):
        return output
    if not (isinstance(output.data.flat[0], str) and _CLASS.fullmatch(output.data.flat[0])):
        return output
    matches = [_CLASS.fullmatch(item) if isinstance(item, str) else None for item in output.data.reshape(-1)]
    entries = [
        Ranked(int(match[2]), match[3], float(match[1])) for match in matches if match and (spec or "." in match[1])
    ]
    if len(entries) == len(matches):
        width = output.data.shape[-1]
        output.top = [entries[start : start + width] for start in range(0, len(entries), width)]
    return output


def _events(events: list[Any], signature: Signature | None) -> Result:
    columns: dict[str, list[Any]] = {}
    error = None
    for event in events:
        if not isinstance(event, dict):
            raise unreadable("an event of the stream is cut short, or isn't JSON", "Save the whole response.")
        if "error" in event:
            error = str(event["error"])
        for name in event if "error" not in event else ():
            if name not in _ABOUT:
                columns.setdefault(name, []).append(expanded(event[name]))
    specs = {spec.name: spec.dtype for spec in signature.outputs} if signature else {}
    outputs = [output_from_json(name, column, specs.get(name)) for name, column in columns.items()]
    for output in outputs:
        output.has_own_shape = False
    notes = [f"one row for each of {len(events)} events"] if len(events) > 1 else []
    return Result(outputs, error, notes=notes)
