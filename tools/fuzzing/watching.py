"""What the hook sends to `watch`, and the search for secrets in bodies and code."""

import io
import json
import tempfile
from collections import Counter
from functools import cache

from servedebug.core.options import Options
from servedebug.core.secrets import without_secret_fields
from servedebug.traffic.diagnosing import Setup
from servedebug.traffic.watch.channel import seen_in
from servedebug.traffic.watch.events import Assembler
from servedebug.traffic.watch.home import Home
from servedebug.traffic.watch.result import Observations
from servedebug.traffic.watch.session import Session
from servedebug.traffic.watch.wording import without_secrets
from servedebug.transport import credentials


@cache
def _folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


def hook_frames(data: bytes) -> None:
    """With `no_model`, no server is asked, whatever address a frame names."""
    options = Options(no_model=True)
    session = Session(Setup(options), Home(options), Observations(keeps_calls=True), say=len)
    session.report.file = io.StringIO()
    for seen in seen_in(io.BytesIO(data), Assembler(0, _folder().name)):
        session.handle(seen)
    session.summarise(Counter())


def hook_events(data: bytes) -> None:
    """A line is an event, a tab and its body, so that a change needs no change of a length."""
    hook_frames(b"".join(_frame(*line.partition(b"\t")[::2]) for line in data.split(b"\n")))


def secrets(data: bytes) -> None:
    assert len(without_secret_fields(data)) == len(data)
    text = data.decode(errors="replace")
    without_secrets(text)
    assert len(credentials.scrub_bytes(data)) == len(data)
    assert len(credentials.scrub_pieces(text.split(" "))) == text.count(" ") + 1


def _frame(event: bytes, body: bytes) -> bytes:
    return len(event).to_bytes(4, "big") + len(body).to_bytes(4, "big") + event + body


def _conversations() -> list[list[tuple[bytes, bytes]]]:
    line = {"file": "client.py", "line": 3, "text": 'post(url, json=body, auth=("ann", "pw"))'}
    call = {"kind": "call", "number": 1, "method": "POST", "url": "http://127.0.0.1:9/v2/models/m/infer?key=k"}
    call |= {"headers": [["Cookie", "a=b"]], "has_body": True, "withheld": False, "caller": line, "tensors": {}}
    answer = {"kind": "answer", "number": 1, "status": 400, "headers": [], "ending": "whole", "seconds": 0.1}
    on_stream = {"url": "grpcs://127.0.0.1:9", "rpc": "/a.B/ModelStreamInfer", "stream": 0, "tls": {"key_pem": "x"}}
    conversations = [
        [(call, b'{"inputs": [{"name": "x"}]}'), (answer | {"chunked": True}, b'f\r{"error": "no"}')],
        [
            (call | {"tensors": {"input x": {"made": line}}}, b"{"),
            ({"kind": "status", "number": 1, "status": 200}, b""),
        ],
        [
            (call | on_stream, b"\x1a\x01a"),
            ({"kind": "message", "stream": 0}, b"\x12\x03\x1a\x01a"),
            ({"kind": "stream-end", "stream": 0, "status": "INTERNAL"}, b"no"),
        ],
        [
            ({"kind": "absent", "name": "y", "outputs": ["z"], "model": "m", "caller": line}, b""),
            ({"kind": "exception", "texts": ["TypeError: NoneType"], "caller": line, "tensor": "x"}, b""),
            ({"kind": "unseen", "what": "calls", "why": "it changed"}, b""),
        ],
    ]
    return [[(json.dumps(event).encode(), body) for event, body in each] for each in conversations]


SEEDS = {
    hook_frames: lambda: [b"".join(_frame(*pair) for pair in each) for each in _conversations()],
    hook_events: lambda: [b"\n".join(b"\t".join(pair) for pair in each) for each in _conversations()],
    secrets: lambda: [b'{"api_key": "k3y-one", "token": ["a1b2"]}', b"> Cookie: sid=s3 cret\npassword=x&a=1"],
}
