"""aiohttp, which is also under tritonclient.http.aio."""

from __future__ import annotations

import sys
from weakref import WeakKeyDictionary, WeakSet

from . import calls, sites, tls
from .calls import ObservedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Finish, Patcher


def observe(patcher: Patcher, aiohttp: Any) -> None:
    observer = _Observer(patcher, aiohttp)
    patcher.observe_async(aiohttp.ClientRequest, "send", observer.on_send)
    patcher.observe_async(aiohttp.ClientResponse, "start", observer.on_start)
    for name in ("write", "write_eof"):
        patcher.observe_async(sys.modules["aiohttp.http_writer"].StreamWriter, name, observer.on_write)
    patcher.observe(aiohttp.StreamReader, "feed_data", observer.on_data)
    patcher.observe(aiohttp.StreamReader, "feed_eof", observer.on_end)
    patcher.observe(aiohttp.StreamReader, "set_exception", observer.on_exception)
    patcher.observe(aiohttp.ClientSession, "__init__", lambda *_, **__: sites.track_coroutines(patcher.hook))


class _Observer:
    def __init__(self, patcher: Patcher, aiohttp: Any) -> None:
        self._hook, self._aiohttp = patcher.hook, aiohttp
        # The key of both is a connection's protocol object.
        self._waiting: WeakKeyDictionary[Any, ObservedCall] = WeakKeyDictionary()
        self._reading: WeakKeyDictionary[Any, ObservedCall] = WeakKeyDictionary()
        self._written_later: WeakSet[ObservedCall] = WeakSet()

    def on_send(self, request: Any, conn: Any) -> None:
        self._waiting.pop(conn.protocol, None)
        headers = request.headers.items()
        if request.compress:  # we see the body before it is compressed
            headers = [header for header in headers if header[0].lower() != "content-encoding"]
        call = calls.http_call(self._hook, request.method, str(request.url), headers)
        if call is None:
            return
        self._waiting[conn.protocol] = call
        call.details["direct"] = not request.proxy
        call.details["tls"] = tls.settings_of(conn.transport and conn.transport.get_extra_info("sslcontext"))
        whole = getattr(request.body, "_value", request.body)
        if isinstance(whole, (bytes, bytearray)):
            call.request.add(whole)
            call.announce()
        else:
            self._written_later.add(call)

    def on_write(self, writer: Any, chunk: Any = b"", **keywords: Any) -> None:
        """A form, a file or a generator shows only as it is written."""
        call = self._waiting.get(writer._protocol) if self._waiting else None
        if call is not None and call in self._written_later:
            call.request.add(chunk)

    def on_start(self, response: Any, connection: Any) -> Finish | None:
        protocol = connection.protocol
        call = self._waiting.get(protocol)
        if call is None:
            return None

        def finish(result: Any, error: BaseException | None) -> None:
            if self._waiting.get(protocol) is call:
                del self._waiting[protocol]
            if error is not None:
                call.fail(error)
                return
            content = response.content
            headers = response.headers.items()
            if getattr(protocol._parser, "_auto_decompress", getattr(response._session, "auto_decompress", True)):
                headers = [header for header in headers if header[0].lower() != "content-encoding"]
            call.begin(response.status, headers, more_to_come=not content.is_eof())
            for piece in getattr(content, "_buffer", ()):
                call.answer.add(piece)
            if content.is_eof():
                call.end()
            elif content.exception() is not None:
                call.fail(content.exception())
            else:
                self._reading[protocol] = call

        return finish

    def on_data(self, reader: Any, data: bytes, *arguments: Any, **keywords: Any) -> None:
        call = self._reading.get(reader._protocol) if self._reading else None
        if call is not None:
            call.answer.add(data)

    def on_end(self, reader: Any) -> None:
        call = self._reading.pop(reader._protocol, None) if self._reading else None
        if call is not None:
            call.end()

    def on_exception(self, reader: Any, error: BaseException, *arguments: Any, **keywords: Any) -> None:
        call = self._reading.pop(reader._protocol, None) if self._reading else None
        if call is not None and isinstance(error, self._aiohttp.ClientPayloadError):
            call.fail(error)
        elif call is not None:  # the client has released the response
            call.leave()
