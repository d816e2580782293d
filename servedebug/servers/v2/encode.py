"""Write an inference request."""

from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import as_bytes, as_text
from servedebug.core.errors import UsageError
from servedebug.core.request import Call, Feed
from servedebug.core.text import quote
from servedebug.core.wire import CONTENT_TYPE, HEADER_LENGTH, JSON_HEADERS, Route, Wire
from servedebug.readers.literal_json import plain, to_body
from servedebug.readers.nested import gather, outline
from servedebug.servers.v2.datatypes import SPELLINGS
from servedebug.servers.v2.framing import leaves_of, to_bytes

BINARY_HEADERS = {CONTENT_TYPE: "application/octet-stream"}


def frame(header: bytes, tail: bytes | None) -> Wire:
    if tail is None:
        return Wire(header, JSON_HEADERS)
    return Wire(header + tail, BINARY_HEADERS | {HEADER_LENGTH: str(len(header))})


def store(feed: Feed, can_pack: bool, must_pack: bool) -> tuple[dict[str, Any], bytes | None]:
    """An input's shape, datatype and data; or its bytes in place of the data."""
    data = feed.data
    is_array = isinstance(data, np.ndarray)
    values = None if is_array and feed.dtype else gather(plain(data))
    dtype = feed.dtype or (values.natural_dtype() if values else None)
    if dtype not in SPELLINGS:
        raise UsageError(f"{quote(feed.name)} is {dtype}, which the Open Inference protocol can't carry. Convert it.")
    assert dtype is not None
    entry: dict[str, Any] = {"shape": list(outline(data)), "datatype": SPELLINGS[dtype]}
    if values and values.ragged:
        return entry | {"data": data}, None
    flat: Any = data.reshape(-1) if is_array and dtype != "bytes" else leaves_of(data)
    needs_binary = dtype in dtypes.HALVES
    if dtype == "bytes":
        texts = [as_text(as_bytes(leaf)) if isinstance(leaf, bytes) else leaf for leaf in flat]
        needs_binary = any(text is None and leaf is not None for text, leaf in zip(texts, flat))
        flat = flat if needs_binary else texts
    if must_pack or (can_pack and needs_binary):
        try:
            packed = to_bytes(data, dtype)
        except (ValueError, TypeError, OverflowError):
            pass  # left as JSON, where the check names the value
        else:
            return entry | {"parameters": {"binary_data_size": len(packed)}}, packed
    return entry | {"data": flat}, None


def encode(call: Call, route: Route, binary_extension: bool) -> Wire:
    if call.verb in ("generate", "generate_stream") and not call.grpc:
        flat = {
            feed.name: [as_text(leaf) if isinstance(leaf, bytes) else leaf for leaf in leaves_of(feed.data)]
            for feed in call.feeds
        }
        body = {name: leaves[0] if len(leaves) == 1 else leaves for name, leaves in flat.items()}
        return Wire(to_body(body | ({"parameters": dict(call.parameters)} if call.parameters else {})), JSON_HEADERS)
    entries, pieces = [], []
    for feed in call.feeds:
        exact = isinstance(feed.data, np.ndarray)
        entry, packed = store(feed, binary_extension, exact and (call.grpc or (call.compact and binary_extension)))
        entries.append({"name": feed.name} | entry)
        if packed is not None:
            pieces.append(packed)
    root: dict[str, Any] = {"inputs": entries}
    parameters, outputs = dict(call.parameters), list(call.outputs)
    halves = {spec.name for spec in call.signature.outputs if spec.dtype in dtypes.HALVES} if call.signature else set()
    if binary_extension and halves and not call.grpc:
        if not outputs:
            parameters["binary_data_output"] = True
        outputs = [
            {"parameters": {"binary_data": True}} | output if output["name"] in halves else output for output in outputs
        ]
    root |= {key: value for key, value in (("outputs", outputs), ("parameters", parameters)) if value}
    if call.grpc and len(pieces) == len(entries):
        from servedebug.servers.v2.messages import to_message

        return to_message(root, b"".join(pieces), route)
    return frame(to_body(root), b"".join(pieces) if pieces else None)
