"""httpx, blocking and async."""

from __future__ import annotations

from . import calls, sites, tls
from .calls import ObservedCall
from .patching import hide_own_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, AsyncIterator, Iterator

    from .patching import Finish, Patcher

__tracebackhide__ = True


class _Tee:
    """Stands for the stream of a request, or with `is_answer`, for that of its response."""

    def __init__(self, patcher: Patcher, call: ObservedCall, stream: Any, is_answer: bool) -> None:
        self._patcher, self._call, self._stream, self._is_answer = patcher, call, stream, is_answer
        self._body = call.answer if is_answer else call.request

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for piece in self._stream:
                self._patcher.safely(self._body.add, piece)
                yield piece
        except Exception as error:
            self._failed(error)
            raise
        self._ended()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for piece in self._stream:
                self._patcher.safely(self._body.add, piece)
                yield piece
        except Exception as error:
            self._failed(error)
            raise
        self._ended()

    def close(self) -> None:
        self._patcher.safely(self._call.leave)
        self._stream.close()

    async def aclose(self) -> None:
        self._patcher.safely(self._call.leave)
        await self._stream.aclose()

    def _failed(self, error: Exception) -> None:
        self._body.is_whole = False
        self._patcher.safely(self._call.fail, error)
        hide_own_frames(error)

    def _ended(self) -> None:
        self._patcher.safely(self._call.end if self._is_answer else self._call.announce)


def observe(patcher: Patcher, httpx: Any) -> None:
    tee = type("Tee", (_Tee, httpx.SyncByteStream, httpx.AsyncByteStream), {})  # httpx checks a stream's class

    def on_request(transport: Any, request: Any) -> Finish | None:
        url = str(request.url)
        call = calls.http_call(patcher.hook, request.method, url, request.headers.raw)
        if call is None:
            return None
        call.details["direct"] = "Proxy" not in type(transport._pool).__name__
        if url.startswith("https"):
            call.details["tls"] = tls.settings_of(getattr(transport._pool, "_ssl_context", None))
        stream = request.stream
        if isinstance(stream, httpx.ByteStream):
            call.request.add(b"".join(stream))
            call.announce()
        else:
            request.stream = tee(patcher, call, stream, False)

        def finish(response: Any, error: BaseException | None) -> None:
            request.stream = stream
            if not isinstance(stream, httpx.ByteStream):
                call.request.is_whole = False  # this counts only if the stream wasn't sent to its end
            if error is not None:
                call.fail(error)
                return
            call.begin(response.status_code, response.headers.raw)
            response.stream = tee(patcher, call, response.stream, True)

        return finish

    def on_async_client(*arguments: Any, **keywords: Any) -> None:
        sites.track_coroutines(patcher.hook)

    patcher.observe(httpx.HTTPTransport, "handle_request", on_request)
    patcher.observe_async(httpx.AsyncHTTPTransport, "handle_async_request", on_request)
    patcher.observe(httpx.AsyncClient, "__init__", on_async_client)
