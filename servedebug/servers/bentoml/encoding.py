"""Write a request: JSON, a multipart form where it has files, or the one value that is the whole body."""

import os
from typing import Any

import numpy as np

from servedebug.core.binary import as_bytes, as_text
from servedebug.core.errors import UsageError
from servedebug.core.model import Signature
from servedebug.core.payload import Files
from servedebug.core.request import Call, Feed
from servedebug.core.schemas import Schema, schema_of, takes_whole_body
from servedebug.core.text import quote
from servedebug.core.wire import CONTENT_TYPE, JSON_HEADERS, Wire
from servedebug.formats.http.multipart import FormPart, write_form
from servedebug.formats.json.literal import plain, to_body
from servedebug.formats.json.nested import flattened
from servedebug.servers.bentoml.form_bodies import field
from servedebug.servers.bentoml.samples import Sampler, placeholder
from servedebug.servers.bentoml.uploads import ANY_FILE, file_schema, upload


def encode(call: Call) -> Wire:
    signature = call.signature
    if signature and takes_whole_body(signature) and len(call.feeds) == 1:
        return _whole_body(call.feeds[0], signature)
    uploads = {feed.name: _uploads(feed, signature) for feed in call.feeds}
    if not any(uploads.values()):
        return Wire(to_body({feed.name: _json_value(feed, signature) for feed in call.feeds}), JSON_HEADERS)
    parts = []
    for feed in call.feeds:
        parts += uploads[feed.name] or [field(feed.name, _json_value(feed, signature))]
    return write_form(parts)


def _whole_body(feed: Feed, signature: Signature) -> Wire:
    files = _uploads(feed, signature)
    if len(files) > 1:
        raise UsageError("the API takes one file as its whole body. Send them one at a time.")
    if files:
        return Wire(files[0].content, {CONTENT_TYPE: files[0].content_type or ANY_FILE})
    value = _json_value(feed, signature)
    if (signature.body_schema or {}).get("type") in ("string", "file") and isinstance(plain(value), str):
        return Wire(as_bytes(plain(value)), {CONTENT_TYPE: "text/plain"})
    return Wire(to_body(value), JSON_HEADERS)


def _uploads(feed: Feed, signature: Signature | None) -> list[FormPart]:
    """The parts for an input that takes files. Under a name that the API lacks, files stay files too."""
    schema: Schema | None = {}
    if signature and signature.input(feed.name):
        schema = file_schema(signature, feed.name)
    if schema is None:
        return []
    if isinstance(feed.data, Files):
        paths = [*feed.data.names, *[""] * len(feed.data.contents)]
        return [
            upload(feed.name, content, os.path.basename(path), schema)
            for content, path in zip(feed.data.contents, paths)
        ]
    items = flattened(plain(feed.data)) if schema else []
    if all(isinstance(item, bytes) for item in items):
        return [upload(feed.name, content, None, schema) for content in items]
    if all(isinstance(item, str) for item in items):  # a URL, or a mistake that the check names
        return [FormPart(feed.name, as_bytes(text)) for text in items]
    return []


def _json_value(feed: Feed, signature: Signature | None) -> Any:
    """Files given for a parameter that isn't one are its text."""
    if isinstance(feed.data, bytes):
        return _text(feed.name, feed.data)
    if not isinstance(feed.data, Files):
        return feed.data
    texts = [_text(feed.name, content) for content in feed.data.contents]
    takes_list = signature is not None and schema_of(signature, feed.name).get("type") == "array"
    return texts if takes_list or len(texts) > 1 else texts[0]


def _text(name: str, content: bytes) -> str:
    text = as_text(content)
    if text is None:
        raise UsageError(
            f"{quote(name)} isn't a file parameter, so it can't take binary data. "
            "If the service decodes base64 itself, pass that text."
        )
    return text


def example_call(call: Call) -> Call:
    """The shared example has good tensors and images. Every other value comes from the schema."""
    signature = call.signature
    assert signature is not None
    if "Multipart" in str((signature.descriptor or {}).get("id")):
        raise UsageError("BentoML 1.1's Multipart descriptor has no example here. Its page at / shows the fields.")
    sampler = Sampler(signature.body_schema or {})
    feeds = []
    for feed in call.feeds:
        schema = schema_of(signature, feed.name)
        if schema.get("type") != "tensor" and file_schema(signature, feed.name) is None:
            rows = len(feed.data) if np.ndim(feed.data) else 1
            feed = Feed(feed.name, sampler.sample(schema, rows), None)
        elif (file := file_schema(signature, feed.name)) and file.get("format", "image") != "image":
            content, suffix = placeholder(file)
            count = np.size(feed.data)
            feed = Feed(feed.name, Files([content] * count, (f"example{suffix}",) * count), None)
        feeds.append(feed)
    return call._replace(feeds=feeds)
