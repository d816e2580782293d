"""Finding the answer in text that a user pasted, and refusing what only looks like one."""

import json
import re

from servedebug.core.advice import command
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.text import quote
from servedebug.formats.json.embedded import objects_in, without_prefixes
from servedebug.servers.outputs import response_json

_REQUEST_KEYS = (
    "servedebug_request",
    "inputs",
    "instances",
    "examples",
    "signature_name",
    "signature_def",
    "signatureDef",
)
# The keys of a model's config, of its status, of a server's metadata and of its list of models. The first is named.
_METADATA_KEYS = (
    ("max_batch_size", "output"),
    ("model_version_status",),
    ("model_stats",),
    ("extensions", "name", "version"),
    ("state", "name", "version"),
)
_TELLING_KEYS = (*_REQUEST_KEYS, *(keys[0] for keys in _METADATA_KEYS))
_REQUEST_KEY = re.compile(rb"""["'](?:%s)["']\s*:""" % "|".join(_TELLING_KEYS).encode())
_LOG_RECORD = re.compile(rb'\s*\{[^\n]*"(?:level|levelname|severity|stream)": ?"')
_ANSWER_KEYS = {"predictions", "outputs", "results", "model_name", "error"}
# Fields of a model's metadata or config in protobuf's text, and of `saved_model_cli show`. No answer has them.
_PRINTED_METADATA = re.compile(
    rb'(?m)(?:^|\s)(platform|versions|backend|max_batch_size|method_name|signature_def)(?:: ?["0-9]|:? ?[{\[])'
    rb"|\b(inputs):? ?\{\s*(?:name|key):"
    rb'|^(name): ?"'
)
_EVENT = re.compile(r"\bdata: ?\{.*")
_PRINTED_MESSAGE = re.compile(r'\b(?:model_name: ?"|(?:model_spec|outputs) \{)')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LOOKED_AT = 1 << 16


def _no_response(key: str) -> UsageError:
    return unreadable(
        f"that is no response: it has {quote(key)}, as a request or a model's metadata does. "
        f"{command('send')} sends a request, and {command('describe')} reads metadata."
    )


def refuse_request(body: bytes) -> None:
    """Stop if this is a request, or a model's metadata."""
    if not body[:_LOOKED_AT].lstrip().startswith((b"{", b"[", b"data:")) and b"\0" not in body[:_LOOKED_AT]:
        outside_strings = re.sub(rb'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?', b'""', body[:_LOOKED_AT])
        field = _PRINTED_METADATA.search(outside_strings)
        if field and not re.search(rb"contents|model_name|model_spec|\{\s*[\"']", outside_strings):
            raise _no_response(field[field.lastindex or 0].decode())
    if _REQUEST_KEY.search(body) and (key := _request_key(response_json(body))):
        raise _no_response(key)


def _request_key(root: object) -> str | None:
    if isinstance(root, list) and root and isinstance(root[0], dict) and "state" in root[0]:
        root = root[0]
    if not isinstance(root, dict) or "predictions" in root:
        return None
    outputs = root.get("outputs")
    if isinstance(outputs, list) and any(isinstance(entry, dict) and "data" in entry for entry in outputs):
        return None
    for telling in _METADATA_KEYS:
        if root.keys() >= set(telling):
            return telling[0]
    metadata = root.get("metadata")
    keys = {*root, *metadata} if isinstance(metadata, dict) and "outputs" not in root else root
    return next((key for key in _REQUEST_KEYS if key in keys), None)


def embedded_answer(body: bytes) -> bytes | None:
    """The one answer that stands behind a label, a comment's mark or a log's prefix."""
    if b"binary_data_size" in body:
        raise unreadable("the response is binary, and is mixed up with other text. Save it apart, with curl -o.")
    text = _COLOUR.sub("", body.decode(errors="surrogateescape"))
    found = _events_in(text) or _json_in(text) or _message_in(text)
    answer = found and found.encode(errors="surrogateescape")
    return answer if answer and answer.strip() != body.strip() else None


def logged_answer(body: bytes) -> bytes | None:
    """The one answer in the fields of a log that is written as JSON, a record a line."""
    if not _LOG_RECORD.match(body, 0, _LOOKED_AT):
        return None
    fields = []
    for line in body.splitlines():
        record = response_json(line)
        if isinstance(record, dict) and not record.keys() & _ANSWER_KEYS:
            fields += [value if isinstance(value, str) else json.dumps(value) for value in record.values()]
    answer = _json_in("\n".join(fields))
    return answer.encode(errors="replace") if answer else None


def _events_in(text: str) -> str | None:
    events = _EVENT.findall(text)
    is_a_stream = len(events) > 1 and not any('"outputs"' in event or '"predictions"' in event for event in events)
    return "\n\n".join(events) if is_a_stream and '"model_name"' in events[0] else None


def _message_in(text: str) -> str | None:
    """A gRPC response in protobuf's text, with a prefix on each line."""
    start = _PRINTED_MESSAGE.search(text)
    if start is None or not re.search(r"\b(?:datatype|dtype):", text):
        return None
    return without_prefixes(text, start.start(), len(text.rstrip()))


def _json_in(text: str) -> str | None:
    answers = []
    for candidate in objects_in(text):
        root = response_json(candidate.encode(errors="surrogateescape"))
        if isinstance(root, dict) and root.keys() & _ANSWER_KEYS and not _request_key(root):
            answers.append(candidate)
    different = len(set(answers))
    if different > 1:
        raise unreadable(f"the text holds {different:,} responses. Keep one of them.")
    return answers[0] if answers else None


def refuse_broken_json(body: bytes) -> None:
    try:
        if body.lstrip().startswith(b"{"):
            json.JSONDecoder().raw_decode(body.decode(errors="replace").lstrip())
    except json.JSONDecodeError as error:
        raise unreadable(
            f"the response is cut short or edited: its JSON breaks at line {error.lineno}, column {error.colno}. "
            "Save the whole of it, unchanged."
        ) from None
    except (ValueError, RecursionError):
        return  # it is valid, with too large a number or too deep a nesting for a response
