"""What a request that we write needs beside its data, so that MLServer decodes it as it was meant."""

import base64
from collections.abc import Callable
from typing import Any

from servedebug.core.binary import as_bytes, as_text
from servedebug.core.request import Call, Feed
from servedebug.core.values import object_array
from servedebug.formats.json.nested import outline
from servedebug.servers.openinference.columns import CONTENT_TYPE, TABLE, as_table, declared_type
from servedebug.servers.openinference.framing import leaves_of

_MOMENT = "2024-12-31T23:59:00"


def complete(call: Call) -> Call:
    return as_table(call._replace(feeds=[_files_as_base64(feed, _type_of(feed, call)) for feed in call.feeds]))


def example_call(call: Call) -> Call:
    samples: dict[str | None, Callable[[Any], Any]] = {"datetime": lambda leaf: _MOMENT, "base64": as_bytes}
    feeds = []
    for feed in call.feeds:
        sample = samples.get(_type_of(feed, call))
        feeds.append(_each(feed, sample) if sample and feed.dtype == "bytes" else feed)
    return complete(call._replace(feeds=feeds))


def text_stays_text(call: Call) -> Call:
    """For gRPC, where a table's strings reach the model as bytes unless the input says `str`."""
    if (call.parameters.get(CONTENT_TYPE) or declared_type(call.signature)) != TABLE and len(call.feeds) > 1:
        return call
    feeds = []
    for feed in call.feeds:
        if feed.dtype == "bytes" and _type_of(feed, call) is None and _holds(feed, str):
            feed = feed._replace(parameters={**feed.parameters, CONTENT_TYPE: "str"})
        feeds.append(feed)
    return call._replace(feeds=feeds)


def _type_of(feed: Feed, call: Call) -> str | None:
    spec = call.signature.input(feed.name) if call.signature else None
    return feed.parameters.get(CONTENT_TYPE) or declared_type(spec)


def _holds(feed: Feed, kind: type) -> bool:
    return all(isinstance(leaf, kind) for leaf in leaves_of(feed.data))


def _each(feed: Feed, change: Callable[[Any], Any]) -> Feed:
    leaves = [change(leaf) for leaf in leaves_of(feed.data)]
    return feed._replace(data=object_array(leaves).reshape(outline(feed.data)))


def _files_as_base64(feed: Feed, content_type: str | None) -> Feed:
    """Bytes are encoded where the input decodes base64, and where they aren't text, which JSON can't hold."""
    if feed.dtype != "bytes" or content_type not in (None, "base64") or not _holds(feed, bytes):
        return feed
    if content_type is None:
        if all(as_text(leaf) is not None for leaf in leaves_of(feed.data)):
            return feed
        feed = feed._replace(parameters={**feed.parameters, CONTENT_TYPE: "base64"})
    return _each(feed, lambda leaf: base64.b64encode(leaf).decode())
