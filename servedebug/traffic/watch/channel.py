"""The socket through which each process of the client hands over its events."""

import io
import json
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from servedebug.core.limits import MIB
from servedebug.traffic.watch.events import Assembler, Event, Seen, Unseen
from servedebug.traffic.watch.hook.outbox import LENGTH_BYTES
from servedebug.traffic.watch.hook.starting import SOCKET_NAME

LONGEST_EVENT = 4 * MIB
LONGEST_BODY = 256 * MIB
_BUFFER = 1 << 17
_SMALL_READ, _PAUSE_SECONDS = 1 << 16, 0.015


class BrokenFrame(ValueError):
    """Nothing after it can be read."""


def frames_in(file: BinaryIO) -> Iterator[tuple[Event, bytes]]:
    """A frame that is cut short ends them quietly, as the process was killed while it wrote."""
    while len(head := file.read(2 * LENGTH_BYTES)) == 2 * LENGTH_BYTES:
        event_size, body_size = (int.from_bytes(part, "big") for part in (head[:LENGTH_BYTES], head[LENGTH_BYTES:]))
        if event_size > LONGEST_EVENT or body_size > LONGEST_BODY:
            raise BrokenFrame
        text, body = file.read(event_size), file.read(body_size)
        if len(text) + len(body) < event_size + body_size:
            return
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            raise BrokenFrame from None
        if not isinstance(event, dict):
            raise BrokenFrame
        yield event, body


def seen_in(file: BinaryIO, assembler: Assembler) -> Iterator[Seen]:
    try:
        with suppress(OSError):
            for event, body in frames_in(file):
                yield from assembler.feed(event, body)
    except BrokenFrame:
        yield Unseen("the later calls of one process", "the hook's messages from it can't be read")
    yield from assembler.close()


class _InBatches(io.RawIOBase):
    """Waking a reader for each small frame would cost the client more than writing it, so we let a few gather."""

    def __init__(self, connection: socket.socket, closing: threading.Event) -> None:
        self._connection, self._closing, self._was_small = connection, closing, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._was_small:
            self._closing.wait(_PAUSE_SECONDS)
        size = self._connection.recv_into(buffer)
        self._was_small = size < _SMALL_READ
        return size


class Channel:
    """Listens in `folder`, which only this user can enter. Each process gets a thread, so none waits for another."""

    def __init__(self, folder: str, offer: Callable[[Seen], None]) -> None:
        self._folder, self._offer = folder, offer
        self._path = os.path.join(folder, SOCKET_NAME)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self._path)
        os.chmod(self._path, 0o600)
        self._listener.listen(socket.SOMAXCONN)
        self._readers: dict[socket.socket, threading.Thread] = {}
        self._closing = threading.Event()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        """Read what has been written, and don't wait for a process that the client left running."""
        self._closing.set()
        with suppress(OSError), socket.socket(socket.AF_UNIX) as last:
            last.connect(self._path)  # this wakes the thread that accepts
        self._acceptor.join(1)
        self._listener.close()
        for connection, reader in list(self._readers.items()):
            reader.join(0.05)
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
            reader.join()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                connection.setblocking(True)
                reader = threading.Thread(target=self._read, args=(connection,), daemon=True)
                self._readers[connection] = reader
                reader.start()
                if self._closing.is_set():  # take those that are waiting, and then stop
                    self._listener.setblocking(False)

    def _read(self, connection: socket.socket) -> None:
        with connection, io.BufferedReader(_InBatches(connection, self._closing), _BUFFER) as file:
            for seen in seen_in(file, Assembler(object(), self._folder)):
                self._offer(seen)
        del self._readers[connection]
