"""Forward HTTP, byte for byte and as it arrives."""

import asyncio
import json
import logging
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import aiohttp
from aiohttp import web
from yarl import URL

from servedebug.core.errors import UsageError
from servedebug.core.limits import MIB
from servedebug.core.wire import Reply, Wire, describes_body, header_of
from servedebug.traffic.exchanges import (
    CLIENT_LEFT,
    CUT,
    KEPT_OF_AN_ANSWER,
    MOST_WAITING_BYTES,
    PARTIAL,
    WHOLE,
    Access,
    Exchange,
    credentials_in,
)
from servedebug.traffic.proxy.worker_queue import WorkerQueue
from servedebug.transport.link import Link, Settings

_HOP_BY_HOP = {
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
_CONNECTION_ERRORS = (aiohttp.ClientError, OSError, asyncio.TimeoutError, ValueError)
_ADDED_BY_CLIENT = ("Accept", "Accept-Encoding", "User-Agent", "Content-Type")


def _end_to_end(headers: Mapping[str, str], *more: str) -> list[tuple[str, str]]:
    dropped = _HOP_BY_HOP | set(more) | {name.strip().lower() for name in headers.get("Connection", "").split(",")}
    return [(name, value) for name, value in headers.items() if name.lower() not in dropped]


class _Verbatim(web.StreamResponse):
    async def _prepare_headers(self) -> None:
        """aiohttp adds these where the server sent none."""
        absent = [name for name in ("Server", "Date", "Content-Type") if name not in self.headers]
        await super()._prepare_headers()
        for name in absent:
            self.headers.pop(name, None)


class _Copy:
    """A request's body, kept for the check unless it is too large."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.whole = False

    async def of(self, stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
        size = 0
        async for piece in stream.iter_any():
            size += len(piece)
            self.pieces.append(piece)
            if size > MOST_WAITING_BYTES:
                self.pieces.clear()
            yield piece
        self.whole = size <= MOST_WAITING_BYTES


class _Answer:
    """As much of the server's answer as has come, unless it is too large to keep."""

    def __init__(self) -> None:
        self.status = CLIENT_LEFT
        self.headers: dict[str, str] = {}
        self.body = bytearray()
        self.ending = PARTIAL

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.status = status
        self.headers = {str(name): value for name, value in headers.items() if _is_needed(name)}

    async def of(self, stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
        """A client that leaves stops the reading from outside, so an error in here is the server's."""
        try:
            async for piece in stream.iter_any():
                self.body += piece[: KEPT_OF_AN_ANSWER - len(self.body)]
                if stream.at_eof():  # a client that has the last piece may leave before we read on
                    self._reach_end()
                yield piece
        except _CONNECTION_ERRORS:
            self.ending = CUT
            raise
        self._reach_end()

    def _reach_end(self) -> None:
        if len(self.body) < KEPT_OF_AN_ANSWER:
            self.ending = WHOLE


def _is_needed(header: str) -> bool:
    return describes_body(header) or header.lower() == "location"


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.cacert)
        if settings.cert:
            context.load_cert_chain(settings.cert, settings.key)
    except OSError:
        raise UsageError(
            "a certificate or key can't be loaded. Pass PEM files, with the key that belongs to --cert."
        ) from None
    if settings.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class HttpForwarder:
    def __init__(self, link: Link, backlog: WorkerQueue) -> None:
        self._address, self._backlog = link.address, backlog
        host = header_of(link.settings.headers, "Host")
        self._host = [("Host", host)] if host else []
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_tls(link.settings) if link.address.secure else True),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=_ADDED_BY_CLIENT,
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=link.settings.timeout),
            max_line_size=MIB,
            max_field_size=MIB,
        )

    async def close(self) -> None:
        await self._session.close()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Cancelled when the client leaves, which closes the call to the server too."""
        started, copy, answer = time.perf_counter(), _Copy(), _Answer()
        # Only the path is taken from the client, so that nothing can point us at another server.
        path = request.raw_path
        if not path.startswith("/"):
            path = "/" + request.rel_url.raw_path_qs.lstrip("/")
        try:
            return await self._relay(request, path, await self._body_of(request, copy), answer)
        finally:
            headers = {str(name): value for name, value in request.headers.items() if describes_body(name)}
            body = b"".join(copy.pieces) if copy.whole else b""
            exchange = Exchange(
                Wire(body, headers, path, request.method),
                Reply(bytes(answer.body), answer.headers, answer.status),
                time.perf_counter() - started,
                Access(str(self._address), credentials_in(request.headers.items()), is_direct=True),
                answer.ending,
                has_body=copy.whole,
            )
            self._backlog.offer(exchange)

    @staticmethod
    async def _body_of(request: web.BaseRequest, copy: _Copy) -> bytes | AsyncIterator[bytes] | None:
        """A small body goes on in one piece, which is quicker; a large one as it arrives."""
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        pieces = copy.of(request.content)
        if request.body_exists and (request.content_length or MIB) >= MIB:
            return pieces
        return b"".join([piece async for piece in pieces]) or None

    async def _relay(self, request: web.BaseRequest, path: str, body: Any, kept: _Answer) -> web.StreamResponse:
        response: web.StreamResponse | None = None
        try:
            url = URL(f"{self._address}{path}", encoded=True)
            headers = _end_to_end(request.headers, "host", "expect") + self._host
            async with self._session.request(
                request.method, url, headers=headers, data=body, allow_redirects=False
            ) as answer:
                kept.begin(answer.status, answer.headers)
                response = _Verbatim(status=answer.status, reason=answer.reason, headers=_end_to_end(answer.headers))
                await response.prepare(request)
                async for piece in kept.of(answer.content):
                    await response.write(piece)
                await response.write_eof()
        except _CONNECTION_ERRORS as error:
            if response is None:
                return self._bad_gateway(error, kept)
            if request.transport:
                request.transport.abort()  # a cut answer must not look whole
        return response

    def _bad_gateway(self, error: Exception, kept: _Answer) -> web.Response:
        message = (
            f"servedebug proxy: no answer from {self._address} ({type(error).__name__}). Check that it is running."
        )
        kept.begin(502, {})
        kept.body += json.dumps({"error": message}).encode()
        return web.Response(status=502, body=bytes(kept.body), content_type="application/json")


async def start(link: Link, backlog: WorkerQueue, host: str, port: int) -> tuple[int, Callable[[], Awaitable[None]]]:
    """The port that it listens on, and how to stop it."""
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    forwarder = HttpForwarder(link, backlog)
    server = web.Server(
        forwarder.handle,
        handler_cancellation=True,
        access_log=None,
        auto_decompress=False,
        max_line_size=MIB,
        max_field_size=MIB,
    )
    runner = web.ServerRunner(server, shutdown_timeout=2)
    await runner.setup()

    async def stop() -> None:
        await runner.cleanup()
        await forwarder.close()

    try:
        await web.TCPSite(runner, host, port).start()
    except OSError:
        await stop()
        raise
    return runner.addresses[0][1], stop
