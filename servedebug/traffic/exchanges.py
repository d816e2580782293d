"""What passes from the forwarding process to the diagnosing one."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

from servedebug.core.limits import MIB
from servedebug.core.options import Options
from servedebug.core.secrets import is_credential
from servedebug.core.wire import Reply, Wire

MOST_WAITING = 2000
MOST_WAITING_BYTES = 512 * MIB
KEPT_OF_AN_ANSWER = 16384  # enough to see an error inside a 200
KEPT_OF_A_REFUSAL = MIB  # a traceback's cause is at its end
CLIENT_LEFT = 499  # the status that gateways log for a client that didn't wait


class Screen(Protocol):
    def __init__(self, json: bool = False) -> None: ...
    def result(self, text: str) -> None: ...
    def document(self, document: Any) -> None: ...
    def say(self, text: str) -> None: ...


class Job(NamedTuple):
    options: Options
    upstream: str
    keys: str  # from the query of --url, for fetching signatures
    save: str | None
    screen: type[Screen]
    json: bool


class Exchange(NamedTuple):
    wire: Wire
    reply: Reply  # the start of it; it has no status for a message of a stream
    seconds: float
    credentials: dict[str, str]  # the client's, to fetch the signature from the same server
    streamed: bool = False
    has_body: bool = True  # False if the request was too large to keep, or is long gone

    @property
    def size(self) -> int:
        return len(self.wire.body) + len(self.reply.body)

    @property
    def status(self) -> str:
        """As the client would name it."""
        if self.reply.status == CLIENT_LEFT:
            return "no answer"
        return self.reply.header("grpc-status") or str(self.reply.status or "stream")

    def without_body(self) -> "Exchange":
        return self._replace(wire=self.wire._replace(body=b""), has_body=False)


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
