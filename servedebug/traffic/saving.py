"""Keep a request for `check`, `fix` and the rest, without its secrets."""

import os
import re
import time

from servedebug.core.errors import UsageError
from servedebug.core.secrets import without_secret_fields
from servedebug.core.wire import CONTENT_ENCODING, Wire, merged
from servedebug.formats.compression import compression_of, inflate
from servedebug.formats.http.saved_request import write_saved
from servedebug.formats.writing import write_atomically
from servedebug.transport import credentials

MOST_SAVED_OF_A_KIND = 100


def make_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "that is no folder's name"
        raise UsageError(f"can't create {folder}: {reason}. Pick another folder to save in.") from None


def without_secrets(wire: Wire) -> Wire:
    """The very same wire, if it has none. Otherwise each is masked at its length, which keeps any framing right."""
    plain = wire
    if wire.header(CONTENT_ENCODING) and compression_of(wire.body):
        plain = wire._replace(body=inflate(wire.body)[0], headers=merged(wire.headers, {CONTENT_ENCODING: None}))
    masked = credentials.scrub_bytes(without_secret_fields(plain.body))
    if masked == plain.body:
        return wire
    return plain._replace(body=masked)


class Saver:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._started = time.strftime("%Y%m%d-%H%M%S")

    def save(self, index: int, model: str | None, wire: Wire, url: str, status: int | None) -> str:
        """Returns the path, and raises OSError. A file is never replaced, nor seen half written."""
        name = re.sub(r"[^\w-]", "_", model or "request", flags=re.ASCII)[:60]
        path = os.path.join(self._folder, f"{self._started}-{index:06}-{name}.json")
        if os.path.lexists(path):  # another run began in the same second
            path = f"{path.removesuffix('.json')}-{os.urandom(4).hex()}.json"
        write_atomically(path, write_saved(wire, credentials.without_keys(url), status), mode=0o600)
        return path
