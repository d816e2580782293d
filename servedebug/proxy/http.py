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
from servedebug.proxy.exchanges import KEPT_OF_A_RESPONSE, MOST_WAITING_BYTES, Backlog, Exchange, credentials_in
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


class Forwarder:
    def __init__(self, link: Link, backlog: Backlog) -> None:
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
        started, copy = time.perf_counter(), _Copy()
        # Only the path is taken from the client, so that nothing can point us at another server.
        path = request.raw_path if request.raw_path.startswith("/") else "/" + request.rel_url.raw_path_qs.lstrip("/")
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        body: Any = copy.of(request.content)
        if not request.body_exists or (request.content_length or MIB) < MIB:
            body = b"".join([piece async for piece in body]) or None
        response, reply = await self._relay(request, path, body)
        if copy.whole:
            headers = {name: value for name, value in request.headers.items() if describes_body(name)}
            wire = Wire(
                b"".join(copy.pieces), {str(name): value for name, value in headers.items()}, path, request.method
            )
            credentials = {str(name): value for name, value in credentials_in(request.headers.items()).items()}
            self._backlog.offer(Exchange(wire, reply, time.perf_counter() - started, credentials))
        else:
            self._backlog.skip()
        return response

    async def _relay(self, request: web.BaseRequest, path: str, body: Any) -> tuple[web.StreamResponse, Reply]:
        response: web.StreamResponse | None = None
        kept = b""
        try:
            url = URL(f"{self._address}{path}", encoded=True)
            headers = _end_to_end(request.headers, "host", "expect") + self._host
            async with self._session.request(
                request.method, url, headers=headers, data=body, allow_redirects=False
            ) as answer:
                response = _Verbatim(status=answer.status, reason=answer.reason, headers=_end_to_end(answer.headers))
                await response.prepare(request)
                async for piece in answer.content.iter_any():
                    kept += piece[: KEPT_OF_A_RESPONSE - len(kept)]
                    await response.write(piece)
                await response.write_eof()
        except (aiohttp.ClientError, OSError, asyncio.TimeoutError, ValueError) as error:
            if response is None:
                message = (
                    f"servedebug proxy: no answer from {self._address} ({type(error).__name__}). "
                    "Check that it is running."
                )
                kept = json.dumps({"error": message}).encode()
                response = web.Response(status=502, body=kept, content_type="application/json")
            elif request.transport:
                request.transport.abort()  # a cut answer must not look whole
        return response, Reply(kept, {}, response.status)


async def start(link: Link, backlog: Backlog, host: str, port: int) -> tuple[int, Callable[[], Awaitable[None]]]:
    """The port that it listens on, and how to stop it."""
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    forwarder = Forwarder(link, backlog)
    server = web.Server(forwarder.handle, access_log=None, auto_decompress=False, max_line_size=MIB, max_field_size=MIB)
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
