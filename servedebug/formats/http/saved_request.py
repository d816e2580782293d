"""The file that `proxy --save` writes: a request's exact bytes, with its URL and body headers."""

import base64
import json
import re
from typing import Any

from servedebug.core.binary import as_text
from servedebug.core.errors import unreadable
from servedebug.core.payload import Payload
from servedebug.core.snapshot import optional, typed
from servedebug.core.wire import Wire, describes_body

SCHEMA = 1
MARK = "servedebug_request"
_START = re.compile(rb'\s*\{\s*"%s"' % MARK.encode())


def body_fields(wire: Wire) -> dict[str, str]:
    text = None if wire.rpc or b"\0" in wire.body else as_text(wire.body)
    return {"body_b64": base64.b64encode(wire.body).decode()} if text is None else {"body": text}


def write_saved(wire: Wire, url: str, status: int | None) -> bytes:
    headers = {name: value for name, value in wire.headers.items() if describes_body(name)}
    document = {MARK: SCHEMA, "url": url, "method": wire.method, "rpc": wire.rpc, "headers": headers, "status": status}
    return json.dumps(document | body_fields(wire), indent=1).encode() + b"\n"


def is_saved(data: bytes) -> bool:
    return bool(_START.match(data))


def read_saved(data: bytes, label: str) -> Payload:
    try:
        document: Any = json.loads(data)
        if document[MARK] != SCHEMA:
            raise unreadable(f"{label} has format {document[MARK]}, and this release reads {SCHEMA}. Upgrade.")
        body = base64.b64decode(document["body_b64"]) if "body_b64" in document else document["body"].encode()
        headers = {name: typed(value, str) for name, value in document["headers"].items()}
        wire = Wire(body, headers, None, typed(document["method"], str), optional(document["rpc"], str))
        return Payload(label, "saved", wire, url=typed(document["url"], str), start=None)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise unreadable(f"{label} isn't a whole saved request ({str(error)[:80]}). Capture it again.") from None
