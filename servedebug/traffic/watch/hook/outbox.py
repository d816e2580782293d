"""Hand events to `watch` through its socket, before the client's call returns, so that a killed client loses none.

A frame is the lengths of its two parts, the event as JSON, and a body's bytes.
"""

from __future__ import annotations

import _socket  # gevent replaces `socket` and `threading`, and would switch to another greenlet in mid-frame
import _thread
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LENGTH_BYTES = 4
_SMALL_BODY = 1 << 14
_PATIENCE_SECONDS = 10.0
_NO_SIGNAL = getattr(_socket, "MSG_NOSIGNAL", 0)
_new_lock = _thread.RLock


class _Socket(_socket.socket):
    def __del__(self) -> None:
        """It is open until the process ends, which must not show as a ResourceWarning of the client's."""

    def write(self, data: bytes) -> None:
        """A time-out costs a system call before each write, so it is set only when there is no room."""
        try:
            sent = self.send(data, _NO_SIGNAL)
        except BlockingIOError:
            sent = 0
        if sent < len(data):
            self.settimeout(_PATIENCE_SECONDS)
            self.sendall(memoryview(data)[sent:], _NO_SIGNAL)
            self.setblocking(False)


class Outbox:
    def __init__(self, path: str) -> None:
        self._path = path
        self._socket: _Socket | None = None
        self._inode = 0
        self._is_gone = False
        self._latest: dict[str, tuple[dict[str, Any], bytes]] = {}
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._close()
        self._lock = _new_lock()
        self._waiting: list[tuple[dict[str, Any], bytes]] = []

    def send(self, event: dict[str, Any], body: bytes) -> None:
        with self._lock:
            self._waiting.append((event, body))
            if len(self._waiting) > 1:  # a finaliser or a signal handler has interrupted this very method
                return
            try:
                for each in self._waiting:
                    self._write(*each)
            finally:
                self._waiting.clear()

    def _write(self, event: dict[str, Any], body: bytes) -> None:
        if self._is_gone:
            return
        text = self._as_json(event)
        head = len(text).to_bytes(LENGTH_BYTES, "big") + len(body).to_bytes(LENGTH_BYTES, "big") + text
        try:
            connection = self._connection()
            if len(body) < _SMALL_BODY:
                connection.write(head + body)
            else:
                connection.write(head)
                connection.write(body)
        except OSError:  # `watch` has ended or is stopped, and the client goes on alone
            self._close()
            self._is_gone = True
        except BaseException:  # Ctrl-C has cut the frame short, so the next one needs a new connection
            self._close()
            raise

    def _as_json(self, event: dict[str, Any]) -> bytes:
        """A loop's events differ only in these two numbers, so the rest is encoded once."""
        number, seconds = event.pop("number", 0), event.pop("seconds", 0)
        earlier, text = self._latest.get(event["kind"], (None, b""))
        if event != earlier:
            import json

            text = json.dumps(event, default=str).encode()[:-1]
            self._latest[event["kind"]] = event, text
        return b'%s, "number": %d, "seconds": %.6f}' % (text, number, seconds)

    def _connection(self) -> _Socket:
        if self._socket is None or not self._is_still_ours(self._socket):
            self._socket = _Socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
            self._inode = os.fstat(self._socket.fileno()).st_ino
            self._socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, 1 << 22)
            self._socket.settimeout(_PATIENCE_SECONDS)
            self._socket.connect(self._path)
            self._socket.setblocking(False)
        return self._socket

    def _is_still_ours(self, connection: _Socket) -> bool:
        """A client may close all its descriptors, and then open a file of its own under our number."""
        try:
            if os.fstat(connection.fileno()).st_ino == self._inode:
                return True
        except OSError:
            pass
        connection.detach()
        return False

    def _close(self) -> None:
        connection, self._socket = self._socket, None
        if connection is not None and self._is_still_ours(connection):
            connection.close()
