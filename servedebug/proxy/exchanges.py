"""What passes from the forwarding process to the diagnosing one."""

import multiprocessing
import queue
from typing import Any, NamedTuple, Protocol

from servedebug.core.limits import MIB
from servedebug.core.wire import Reply, Wire

MOST_WAITING = 2000
MOST_WAITING_BYTES = 512 * MIB
KEPT_OF_A_RESPONSE = 16384
PROCESSES = multiprocessing.get_context("spawn")  # gRPC doesn't survive a fork
_CREDENTIALS = ("authorization", "cookie", "x-api-key", "x-auth-token")


class Screen(Protocol):
    def __init__(self, json: bool = False) -> None: ...
    def result(self, text: str) -> None: ...
    def document(self, document: Any) -> None: ...
    def say(self, text: str) -> None: ...


class Exchange(NamedTuple):
    wire: Wire
    reply: Reply  # the start of it
    seconds: float
    credentials: dict[str, str]  # the client's, to fetch the signature from the same server
    streamed: bool = False


def credentials_in(headers: Any) -> dict[str, str]:
    return {name: value for name, value in headers if name.lower() in _CREDENTIALS}


class Backlog:
    """A queue bounded in items and bytes. When it is full, a check is skipped and traffic goes on."""

    def __init__(self) -> None:
        self.items: Any = PROCESSES.Queue(MOST_WAITING)
        # Each counter has one writer, so no lock can hold up forwarding.
        self.bytes_in, self.bytes_out, self.skipped, self.offered, self.handled = (
            PROCESSES.RawValue("q") for _ in range(5)
        )

    def skip(self) -> None:
        self.offered.value += 1
        self.skipped.value += 1

    def offer(self, exchange: Exchange) -> None:
        size = len(exchange.wire.body)
        try:
            if self.bytes_in.value - self.bytes_out.value + size > MOST_WAITING_BYTES:
                raise queue.Full
            self.items.put_nowait((self.offered.value, exchange))
        except (queue.Full, OSError, ValueError):
            self.skip()
        else:
            self.offered.value += 1
            self.bytes_in.value += size

    def take(self, timeout: float) -> tuple[int, Exchange] | None:
        try:
            index, exchange = self.items.get(timeout=timeout)
        except queue.Empty:
            return None
        self.bytes_out.value += len(exchange.wire.body)
        return index, exchange
