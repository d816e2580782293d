"""Error bodies, logs and URLs with credentials in them."""

from contextlib import suppress
from pathlib import Path

import servedebug
from servedebug.core.errors import ServedebugError
from servedebug.explain.tables import every_row
from servedebug.formats.http.error_body import words_in
from servedebug.transport.address import parse_url
from servedebug.transport.credentials import redact_url, scrub, without_keys

_FIXTURES = Path(__file__).parents[2] / "fixtures"
_LOADING = _FIXTURES / "loading"


def error_text(data: bytes) -> None:
    words_in(data)
    str(servedebug.explain(data))


def error_beside_models(data: bytes) -> None:
    """With a repository, the text is also searched for its steps, files and lines."""
    with suppress(ServedebugError):
        str(servedebug.explain(data, spec=_FIXTURES / "python/models", server_version="24.10"))


def url(data: bytes) -> None:
    text = data.decode(errors="surrogateescape")
    with suppress(ServedebugError):
        parse_url(text)
    scrub(redact_url(text) + without_keys(text) + text)


def _texts() -> list[bytes]:
    lines = (_LOADING / "cases.jsonl").read_bytes().splitlines()
    failures = [line for line in lines if b'"loads": false' in line]
    traceback = b'Traceback (most recent call last):\n  File "starlette/a.py", line 1\n    f()\nKeyError: 1'
    page = b"<html><head><title>502</title></head><body>Bad Gateway</body></html>"
    log = b"".join(b"a-1  | E0102 09:16:01.1 1 a.cc:1] " + line + b"\n" for line in traceback.splitlines())
    samples = [row.pattern.sample.encode() for row in every_row()]
    return [log, *samples, *failures, *(_LOADING / "requests.jsonl").read_bytes().splitlines(), traceback, page]


SEEDS = {
    error_text: _texts,
    error_beside_models: _texts,
    url: lambda: [b"https://me:p%2Fw@host:1/a?api_key=k3y-one&b=2", b"me:a/b@[::1]:9"],
}
