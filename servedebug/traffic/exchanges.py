"""What the proxy and the hook see of a client's traffic, on its way to diagnosis."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from servedebug.core.limits import MIB
from servedebug.core.secrets import is_credential
from servedebug.core.wire import Reply, Wire

MOST_WAITING = 2000
MOST_WAITING_BYTES = 512 * MIB
KEPT_OF_AN_ANSWER = 32 * MIB
CLIENT_LEFT = 499  # the status that gateways log for a client that didn't wait
WHOLE, PARTIAL, CUT = "whole", "partial", "cut"  # we have all of an answer, or only a part, or it broke off


class Screen(Protocol):
    def __init__(self, json: bool = False) -> None: ...
    def result(self, text: str) -> None: ...
    def document(self, document: Any) -> None: ...
    def say(self, text: str) -> None: ...


class Access(NamedTuple):
    """How the client reached the server, so that the signature is fetched in the same way."""

    origin: str  # the scheme, host and port, and any prefix that the request's path lacks
    headers: Mapping[str, str] = {}
    tls: Mapping[str, str] = {}  # the paths of cacert, cert and key
    insecure: bool = False
    is_direct: bool = False  # not through a proxy, whatever the environment says


class Line(NamedTuple):
    """A line of the client's code. `text` is the whole statement that starts there."""

    file: str
    line: int
    text: str = ""


class Exchange(NamedTuple):
    wire: Wire
    reply: Reply  # it has no status for a request on a stream, whose answers come later
    seconds: float
    access: Access
    ending: str = WHOLE
    failure: str | None = None  # what the client's library raised, where no whole answer came
    stream: Hashable = None
    has_body: bool = True  # False if the request was too large to keep, or wasn't seen whole
    skipped: bool = False  # it isn't to be checked, so as to keep up
    caller: Line | None = None
    tensor_lines: Mapping[str, Mapping[str, Line]] = {}  # for "input NAME", where it was "made" and "filled"

    @property
    def size(self) -> int:
        return len(self.wire.body) + len(self.reply.body)

    @property
    def streamed(self) -> bool:
        return self.stream is not None

    @property
    def status(self) -> str:
        """As the client would name it."""
        if self.reply.status == CLIENT_LEFT:
            return "no answer"
        if self.ending == CUT:
            return "a cut answer"
        return self.reply.header("grpc-status") or str(self.reply.status or "stream")

    def without_body(self) -> "Exchange":
        """The exchange without the request's body. Its refusal can still be explained."""
        lighter = self._replace(wire=self.wire._replace(body=b""), has_body=False)
        if self.reply.status == 200 and self.ending == WHOLE and len(self.reply.body) > MIB:
            return lighter._replace(reply=self.reply._replace(body=b""), ending=PARTIAL)
        return lighter


class StreamAnswer(NamedTuple):
    """A message of a gRPC stream, or with a status, the stream's end."""

    stream: Hashable
    reply: Reply

    @property
    def size(self) -> int:
        return len(self.reply.body)


def credentials_in(headers: Iterable[tuple[str, Any]]) -> dict[str, str]:
    """gRPC's binary metadata is left out, as no header can carry it."""
    found: dict[str, str] = {}
    for name, value in headers:
        if not (is_credential(name) and isinstance(value, str)):
            continue
        name = str(name)  # aiohttp has a class of its own
        if name in found and name.lower() == "cookie":
            value = f"{found[name]}; {value}"
        found[name] = value
    return found
