"""Forward gRPC calls of any service, as bytes."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import grpc

from servedebug.core.wire import INFERENCE_RPCS, Reply, Wire
from servedebug.traffic.exchanges import (
    CLIENT_LEFT,
    KEPT_OF_AN_ANSWER,
    PARTIAL,
    Access,
    Exchange,
    StreamAnswer,
    credentials_in,
)
from servedebug.traffic.proxy.worker_queue import WorkerQueue
from servedebug.transport.failures import http_status
from servedebug.transport.grpc import channel_arguments
from servedebug.transport.link import Link

_STREAMS = {"ModelStreamInfer": "ModelInfer"}
_ERROR_FIELD = b"\x0a"  # a stream's error is the first field of a message, and the stream itself goes on
_UNLIMITED = [("grpc.max_send_message_length", -1), ("grpc.max_receive_message_length", -1)]
_QUICK_RECONNECT = [(f"grpc.{name}_reconnect_backoff_ms", 200) for name in ("initial", "max")]


def _passed_on(context: Any) -> dict[str, Any]:
    metadata = [(key, value) for key, value in context.invocation_metadata() or () if key != "user-agent"]
    return {"metadata": metadata, "timeout": context.time_remaining()}


async def _status_of(call: Any) -> Reply:
    code, details = await call.code(), await call.details() or ""
    return Reply(details.encode(), {"grpc-status": code.name}, http_status(code.name, details))


async def _send_headers(call: Any, context: Any) -> None:
    if metadata := tuple(await call.initial_metadata() or ()):
        await context.send_initial_metadata(metadata)


async def _end_as(call: Any, context: Any) -> None:
    code, trailers = await call.code(), tuple(await call.trailing_metadata() or ())
    if code != grpc.StatusCode.OK:
        await context.abort(code, await call.details() or "", trailers)
    context.set_trailing_metadata(trailers)


class GrpcForwarder(grpc.GenericRpcHandler):  # type: ignore[misc]
    """A handler is cancelled when its client leaves, and then cancels its call to the server."""

    def __init__(self, link: Link, backlog: WorkerQueue) -> None:
        target, credentials, options = channel_arguments(link.address, link.settings)
        options = list((dict(options) | dict(_UNLIMITED + _QUICK_RECONNECT)).items())
        if credentials:
            self.channel = grpc.aio.secure_channel(target, credentials, options)
        else:
            self.channel = grpc.aio.insecure_channel(target, options)
        self._backlog, self._origin = backlog, str(link.address)
        self._stream_numbers = itertools.count()

    def _exchange(self, context: Any, wire: Wire, reply: Reply, started: float) -> Exchange:
        access = Access(self._origin, credentials_in(context.invocation_metadata() or ()))
        return Exchange(wire, reply, time.perf_counter() - started, access)

    def service(self, details: Any) -> Any:
        method = details.method

        async def unary(request: bytes, context: Any) -> Any:
            return await self._unary(method, request, context)

        async def stream(requests: AsyncIterator[bytes], context: Any) -> None:
            await self._stream(method, requests, context)

        if method.rpartition("/")[2] in INFERENCE_RPCS:
            return grpc.unary_unary_rpc_method_handler(unary)
        return grpc.stream_stream_rpc_method_handler(stream)  # on the wire, every other kind is one too

    async def _unary(self, method: str, request: bytes, context: Any) -> Any:
        started, reply, response = time.perf_counter(), Reply(b"", {}, CLIENT_LEFT), None
        call = self.channel.unary_unary(method)(request, **_passed_on(context))
        try:
            with suppress(grpc.RpcError):
                response = await call
            reply = await _status_of(call)
        finally:
            call.cancel()
            wire = Wire(request, path=method, rpc=method.rpartition("/")[2])
            exchange = self._exchange(context, wire, reply, started)
            if response is not None and len(response) <= KEPT_OF_AN_ANSWER:
                self._backlog.offer(exchange._replace(reply=reply._replace(body=response, rpc=wire.rpc)))
            else:
                self._backlog.offer(exchange._replace(ending=PARTIAL))
        await _send_headers(call, context)
        await _end_as(call, context)
        return response

    async def _stream(self, method: str, requests: AsyncIterator[bytes], context: Any) -> None:
        started, name = time.perf_counter(), method.rpartition("/")[2]
        bare = Wire(b"", path=method, rpc=_STREAMS.get(name, name))
        stream = next(self._stream_numbers)
        has_inference = False

        async def observed() -> AsyncIterator[bytes]:
            nonlocal has_inference
            async for request in requests:
                if name in _STREAMS:
                    has_inference = True
                    exchange = self._exchange(context, bare._replace(body=request), Reply(b""), started)
                    self._backlog.offer(exchange._replace(stream=stream))
                yield request

        def ended(reply: Reply) -> None:
            if has_inference:
                self._backlog.offer_answer(StreamAnswer(stream, reply), is_error=True)
            else:
                self._backlog.offer(self._exchange(context, bare, reply, started)._replace(has_body=False))

        call = self.channel.stream_stream(method)(observed(), **_passed_on(context))
        try:
            await _send_headers(call, context)
            while (response := await call.read()) is not grpc.aio.EOF:
                if name in _STREAMS:
                    self._backlog.offer_answer(StreamAnswer(stream, Reply(response)), response.startswith(_ERROR_FIELD))
                await context.write(response)
        except grpc.RpcError:
            pass
        except asyncio.CancelledError:
            call.cancel()
            if has_inference:
                ended(Reply(b"", {"grpc-status": "CANCELLED"}, CLIENT_LEFT))
            raise
        ended(await _status_of(call))
        await _end_as(call, context)


async def start(link: Link, backlog: WorkerQueue, host: str, port: int) -> tuple[int, Callable[[], Awaitable[None]]]:
    """The port that it listens on, and how to stop it."""
    forwarder = GrpcForwarder(link, backlog)
    server = grpc.aio.server(handlers=[forwarder], options=[*_UNLIMITED, ("grpc.so_reuseport", 0)])
    try:
        bound = server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except RuntimeError:
        raise OSError(0, "the address is in use, or not this machine's") from None
    await server.start()

    async def stop() -> None:
        await server.stop(2)
        await forwarder.channel.close()

    return bound, stop
