"""Write an inference request."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import as_bytes, as_text
from servedebug.core.encoded_texts import EncodedTexts
from servedebug.core.errors import NotConvertible
from servedebug.core.request import Call, Feed
from servedebug.core.text import quote
from servedebug.core.wire import CONTENT_TYPE, HEADER_LENGTH, JSON_HEADERS, Route, Wire
from servedebug.formats.json.literal import plain, to_body
from servedebug.formats.json.nested import gather, outline
from servedebug.servers.arrays import typed_array
from servedebug.servers.openinference.datatypes import SPELLINGS
from servedebug.servers.openinference.framing import leaves_of, to_bytes

BINARY_HEADERS = {CONTENT_TYPE: "application/octet-stream"}
_SIZE = "binary_data_size"


def encode(call: Call, route: Route, binary_extension: bool) -> Wire:
    if call.verb in ("generate", "generate_stream") and not call.grpc:
        return _plain_keys(call)

    entries, pieces = [], []
    packed: bytes | memoryview | None
    for feed in call.feeds:
        if isinstance(feed.data, EncodedTexts):
            packed = feed.data.packed()
            stored = {
                "shape": list(feed.data.shape),
                "datatype": SPELLINGS["bytes"],
                "parameters": {_SIZE: len(packed)},
            }
        elif call.grpc:
            stored, packed = _packed(feed)
        else:
            compact = call.compact and binary_extension and isinstance(feed.data, np.ndarray)
            stored, packed = store(feed, binary_extension, compact)
        entries.append(_entry(feed, stored))
        if packed is not None:
            pieces.append(packed)

    root = _around(entries, call, halves_as_binary=binary_extension and not call.grpc)
    if call.grpc:
        from servedebug.servers.openinference.rpc import to_message

        return to_message(root, b"".join(pieces), route)
    return frame(to_body(root), pieces)


def frame(header: bytes, pieces: Sequence[bytes | memoryview]) -> Wire:
    if not pieces:
        return Wire(header, JSON_HEADERS)
    return Wire(b"".join([header, *pieces]), BINARY_HEADERS | {HEADER_LENGTH: str(len(header))})


def store(feed: Feed, can_pack: bool, must_pack: bool) -> tuple[dict[str, Any], bytes | None]:
    """An input's shape, datatype and data; or its bytes in place of the data."""
    if must_pack:
        with suppress(NotConvertible):  # it is left as JSON, where the check names the value
            return _packed(feed)

    data = feed.data
    is_array = isinstance(data, np.ndarray)
    values = None if is_array and feed.dtype else gather(plain(data))
    dtype = feed.dtype or (values.natural_dtype() if values else None)
    entry = {"shape": list(outline(data)), "datatype": _spelling(feed, dtype)}
    if values and values.ragged:
        return entry | {"data": data}, None

    flat: Any = data.reshape(-1) if is_array and dtype != "bytes" else leaves_of(data)
    texts = _texts(flat) if dtype == "bytes" else flat
    if can_pack and (dtype in dtypes.HALVES or texts is None):
        with suppress(NotConvertible):
            return _packed(feed)
    return entry | {"data": flat if texts is None else texts}, None


def _spelling(feed: Feed, dtype: str | None) -> str:
    if dtype not in SPELLINGS:
        problem = f"{quote(feed.name)} is {dtype}, which the Open Inference protocol can't carry"
        raise NotConvertible(problem, "Convert it.", feed.name)
    return SPELLINGS[dtype]


def _packed(feed: Feed) -> tuple[dict[str, Any], bytes]:
    array, dtype = typed_array(feed)
    entry = {"shape": list(array.shape), "datatype": _spelling(feed, dtype)}
    packed = to_bytes(array, dtype)
    return entry | {"parameters": {_SIZE: len(packed)}}, packed


def _texts(leaves: list[Any]) -> list[Any] | None:
    """The leaves with their bytes as text; None if some aren't UTF-8, which JSON can't hold."""
    texts = []
    for leaf in leaves:
        if isinstance(leaf, bytes):
            leaf = as_text(as_bytes(leaf))
            if leaf is None:
                return None
        texts.append(leaf)
    return texts


def _entry(feed: Feed, stored: dict[str, Any]) -> dict[str, Any]:
    """The input keeps its own parameters. Its size in bytes is ours to give."""
    parameters = {key: value for key, value in feed.parameters.items() if key != _SIZE}
    parameters |= stored.get("parameters", {})
    entry = {"name": feed.name} | stored
    if parameters:
        entry["parameters"] = parameters
    return entry


def _around(entries: list[dict[str, Any]], call: Call, halves_as_binary: bool) -> dict[str, Any]:
    """The whole request, around its inputs."""
    parameters, outputs = dict(call.parameters), list(call.outputs)
    declared = call.signature.outputs if call.signature else ()
    halves = {spec.name for spec in declared if spec.dtype in dtypes.HALVES}
    if halves and halves_as_binary:  # JSON can't hold them
        outputs = [_as_binary(output) if output["name"] in halves else output for output in outputs]
        if not outputs:
            parameters["binary_data_output"] = True

    root: dict[str, Any] = {"inputs": entries}
    if outputs:
        root["outputs"] = outputs
    if parameters:
        root["parameters"] = parameters
    if call.id is not None:
        root["id"] = call.id
    return root


def _as_binary(output: dict[str, Any]) -> dict[str, Any]:
    return output | {"parameters": {"binary_data": True} | (output.get("parameters") or {})}


def _plain_keys(call: Call) -> Wire:
    """For /generate, which takes each input as a key with a value or a flat list."""
    call._replace(parameters={}, id=None).refuse_extras(f"/{call.verb}")
    body: dict[str, Any] = {}
    for feed in call.feeds:
        leaves = _texts(leaves_of(feed.data))
        if leaves is None:
            problem = f"{quote(feed.name)} has bytes that aren't text, which /{call.verb} can't carry"
            raise NotConvertible(problem, "Use /infer, or the server's gRPC port.", feed.name)
        body[feed.name] = leaves[0] if len(leaves) == 1 else leaves
    if call.parameters:
        body["parameters"] = dict(call.parameters)
    if call.id is not None:
        body["id"] = call.id
    return Wire(to_body(body), JSON_HEADERS)
