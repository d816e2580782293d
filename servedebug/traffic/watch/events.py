"""Put the hook's events together into whole exchanges. They come from the client, so nothing in them is trusted."""

import os
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from servedebug.core.snapshot import optional, typed
from servedebug.core.wire import Reply, Wire, describes_body
from servedebug.traffic.exchanges import (
    CLIENT_LEFT,
    CUT,
    PARTIAL,
    WHOLE,
    Access,
    Exchange,
    Line,
    StreamAnswer,
    credentials_in,
)
from servedebug.transport.failures import http_status

_MOST_PENDING = 10_000
_MOST_PEM_FILES = 100
_TLS_FILES = ("cacert", "cert", "key")
# These headers hold no secret, and a gateway may need them beside one.
_NAMES_THE_CALLER = re.compile(
    r"(?i)(?:tenant|client|org|organi[sz]ation|project|workspace|account|app|user)(?:[-_]?(?:id|name))?$"
)


class Unseen(NamedTuple):
    what: str
    why: str


class Absent(NamedTuple):
    """`as_numpy` was asked for an output that the answer lacks."""

    name: str
    outputs: list[str]
    model: str | None
    caller: Line | None


class Raised(NamedTuple):
    """An exception of the client's."""

    texts: list[str]  # its own, and then those of the exceptions that it came from
    caller: Line | None
    tensor: str | None = None
    url: str | None = None  # what was being called
    is_final: bool = True  # it ended a process; otherwise the client may yet catch it
    is_librarys: bool = True  # it came out of a library that can call a model server


Seen = Exchange | StreamAnswer | Unseen | Absent | Raised
Event = dict[str, Any]


class Assembler:
    """One for each process. `folder` is private, and takes the certificates that a client gave as text."""

    def __init__(self, process: Hashable, folder: str) -> None:
        self._process, self._folder = process, folder
        self._pending: dict[int, Exchange] = {}
        self._latest_call: tuple[Event, Exchange] | None = None
        self._call_credentials: tuple[str, dict[str, str]] = "", {}  # gRPC's latest, and the host that got them

    def feed(self, event: Event, body: bytes) -> list[Seen]:
        try:
            return [self._with_call_credentials(seen) for seen in self._read(event, body)]
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            return [Unseen("a call", "the hook's message about it can't be read")]

    def close(self) -> list[Seen]:
        """The calls that the process left without an answer."""
        pending, self._pending = self._pending, {}
        return list(pending.values())

    def _read(self, event: Event, body: bytes) -> Iterator[Seen]:
        match event["kind"]:
            case "call":
                yield from self._begun(event, body)
            case "status" | "body" | "answer" if event["number"] in self._pending:
                yield from self._continued(event, body)
            case "message":
                yield StreamAnswer(self._stream(event), Reply(body))
            case "stream-end":
                yield StreamAnswer(self._stream(event), _reply(event["status"], {}, body))
            case "unseen":
                yield Unseen(typed(event["what"], str), typed(event["why"], str))
            case "absent":
                outputs = [typed(name, str) for name in event["outputs"]]
                yield Absent(typed(event["name"], str), outputs, optional(event["model"], str), _line(event["caller"]))
            case "exception":
                first, *others = (typed(text, str) for text in event["texts"])
                tensor, url = optional(event["tensor"], str), optional(event.get("url"), str)
                is_final, is_librarys = (bool(event.get(key, True)) for key in ("is_final", "is_librarys"))
                yield Raised([first, *others], _line(event["caller"]), tensor, url, is_final, is_librarys)
            case "credentials":
                self._call_credentials = _host_of(typed(event["url"], str)), credentials_in(_headers(event))

    def _with_call_credentials(self, seen: Seen) -> Seen:
        host, headers = self._call_credentials
        if not (headers and isinstance(seen, Exchange) and seen.wire.rpc and _host_of(seen.access.origin) == host):
            return seen
        return seen._replace(access=seen.access._replace(headers={**seen.access.headers, **headers}))

    def _stream(self, event: Event) -> Hashable:
        return self._process, typed(event["stream"], int)

    def _begun(self, event: Event, body: bytes) -> Iterator[Exchange]:
        exchange = self._without_its_body(event)
        has_body = exchange.has_body
        if event.get("chunked"):
            body, is_whole = without_chunk_framing(body)
            has_body = has_body and is_whole
        exchange = exchange._replace(wire=exchange.wire._replace(body=body), has_body=has_body)
        if "stream" in event:
            yield exchange._replace(reply=Reply(b""), stream=self._stream(event))
            return
        self._pending[typed(event["number"], int)] = exchange
        if len(self._pending) > _MOST_PENDING:
            yield self._pending.pop(next(iter(self._pending)))

    def _without_its_body(self, event: Event) -> Exchange:
        """A loop's calls differ only in their numbers and bodies, so the rest is read once."""
        unnumbered = event | {"number": 0}
        if self._latest_call is None or self._latest_call[0] != unnumbered:
            self._latest_call = unnumbered, self._described_by(event)
        return self._latest_call[1]

    def _described_by(self, event: Event) -> Exchange:
        headers = _headers(event)
        url = urlsplit(typed(event["url"], str))
        if rpc := optional(event.get("rpc"), str):
            name = rpc.rpartition("/")[2].replace("Stream", "")
            wire = Wire(b"", path=rpc, rpc=name)
        else:
            path = f"{url.path}?{url.query}" if url.query else url.path
            framing = {name: value for name, value in headers if describes_body(name)}
            wire = Wire(b"", framing, path, typed(event["method"], str))
        # A login in the URL has become a header by now.
        access = self._access(url.scheme, url.netloc.rpartition("@")[2], headers, event.get("tls") or {})
        return Exchange(
            wire,
            Reply(b"", {}, CLIENT_LEFT),
            0.0,
            access._replace(is_direct=bool(event.get("direct"))),
            PARTIAL,
            has_body=bool(event["has_body"]),
            skipped=bool(event["withheld"]),
            caller=_line(event["caller"]),
            tensor_lines={key: _lines(places) for key, places in event["tensors"].items()},
        )

    def _continued(self, event: Event, body: bytes) -> Iterator[Exchange]:
        number = event["number"]
        exchange = self._pending[number]
        if event["kind"] == "status":
            self._pending[number] = exchange._replace(reply=_reply(event["status"], {}, b""))
            return
        if event["kind"] == "body":  # it was held back, and is needed now that the call is refused
            wire = exchange.wire._replace(body=body)
            self._pending[number] = exchange._replace(wire=wire, has_body=True, skipped=False)
            return
        if event["chunked"]:
            body = without_chunk_framing(body)[0]
        headers = {name: value for name, value in _headers(event) if describes_body(name) or name.lower() == "location"}
        reply = _reply(event["status"], headers, body)
        if reply.status == 200 and exchange.wire.rpc:
            reply = reply._replace(rpc=exchange.wire.rpc)
        ending = {WHOLE: WHOLE, PARTIAL: PARTIAL, CUT: CUT}[event["ending"]]
        failure, seconds = optional(event.get("failure"), str), float(event["seconds"])
        del self._pending[number]
        yield exchange._replace(reply=reply, ending=ending, failure=failure, seconds=seconds)

    def _access(self, scheme: str, netloc: str, headers: list[tuple[str, str]], tls: dict[str, Any]) -> Access:
        kept = credentials_in(headers)
        for name, value in headers:  # a gateway may route by the Host header
            if name.lower() == "host" and value.partition(":")[0] != netloc.partition(":")[0]:
                kept["Host"] = value
            elif _NAMES_THE_CALLER.search(name):
                kept[name] = value
        files = {name: typed(tls[name], str) for name in _TLS_FILES if tls.get(name)}
        for name in _TLS_FILES:
            if name not in files and (pem := optional(tls.get(f"{name}_pem"), str)):
                files[name] = self._pem_file(pem)
        if _needs_password(files.get("key") or files.get("cert")):  # OpenSSL would ask for it on the client's terminal
            files = {name: path for name, path in files.items() if name == "cacert"}
        return Access(f"{scheme}://{netloc}", kept, files, bool(tls.get("insecure")))

    def _pem_file(self, pem: str) -> str:
        import hashlib  # it loads OpenSSL, which would delay the start of every client

        data = pem.encode(errors="replace")
        path = os.path.join(self._folder, hashlib.sha256(data).hexdigest() + ".pem")
        with suppress(OSError):
            if not os.path.exists(path) and len(os.listdir(self._folder)) < _MOST_PEM_FILES:
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    file.write(data)
        return path


def _host_of(url: str) -> str:
    return urlsplit(url).netloc.removesuffix(":443")


def _needs_password(path: str | None) -> bool:
    if path is None or not os.path.isfile(path):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return b"ENCRYPTED" in file.read(1 << 20)
    return False


def _headers(event: Event) -> list[tuple[str, str]]:
    return [(typed(name, str), typed(value, str)) for name, value in event["headers"]]


def _reply(status: Any, headers: dict[str, str], body: bytes) -> Reply:
    if isinstance(status, str):
        details = "" if status == "OK" else body.decode(errors="replace")
        return Reply(body, {"grpc-status": status}, http_status(status, details))
    return Reply(body, headers, optional(status, int) or CLIENT_LEFT)


def _line(place: Any) -> Line | None:
    if place is None:
        return None
    return Line(typed(place["file"], str), typed(place["line"], int), typed(place["text"], str))


def _lines(places: dict[str, Any]) -> dict[str, Line]:
    return {what: line for what, place in places.items() if (line := _line(place))}


def without_chunk_framing(data: bytes) -> tuple[bytes, bool]:
    """The body as far as it goes, and whether its last chunk is there."""
    pieces: list[bytes] = []
    position = 0
    while (line_end := data.find(b"\r\n", position, position + 1024)) >= 0:
        try:
            size = int(data[position:line_end].partition(b";")[0], 16)
        except ValueError:
            break
        if size <= 0:
            return b"".join(pieces), size == 0
        pieces.append(data[line_end + 2 : line_end + 2 + size])
        position = min(line_end + size + 4, len(data))
    return b"".join(pieces), False
