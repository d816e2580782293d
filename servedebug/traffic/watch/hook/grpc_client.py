"""gRPC, blocking and aio, which is under tritonclient.grpc and TF Serving's stub.

The classes are observed and not the channels, so that a client made before the watch began is seen too.
"""

from __future__ import annotations

import _thread
import copy
import inspect
import itertools
import sys
from functools import wraps
from weakref import WeakKeyDictionary

from . import calls, sites
from .calls import ObservedCall
from .patching import hide_own_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Finish, Hook, Patcher

__tracebackhide__ = True

_UNARY = (
    "/inference.GRPCInferenceService/ModelInfer",
    "/tensorflow.serving.PredictionService/Predict",
    "/tensorflow.serving.PredictionService/Classify",
    "/tensorflow.serving.PredictionService/Regress",
    "/tensorflow.serving.PredictionService/MultiInference",
)
_STREAM = "/inference.GRPCInferenceService/ModelStreamInfer"
_MOST_NOTED = 1024

# gRPC's inner objects take no attributes and no weak references, so these are by id().
_pems: dict[int, dict[str, Any]] = {}
_channels: dict[int, tuple[str, dict[str, Any] | None]] = {}
_queued: dict[int, tuple[Any, Any, dict[str, Any]]] = {}  # a stream's requests, with their lines
_stream_numbers = itertools.count()
_observed_streams: WeakKeyDictionary[Any, _Stream] = WeakKeyDictionary()


def _note(table: dict[int, Any], key: Any, value: Any) -> None:
    table[id(key)] = value
    if len(table) > _MOST_NOTED:
        table.pop(next(iter(table)), None)


def observe_credentials(patcher: Patcher, grpc: Any) -> None:
    def noting(pems: dict[str, Any]) -> Finish:
        return lambda made, error: _note(_pems, made._credentials, pems) if made else None

    def on_ssl(root_certificates: Any = None, private_key: Any = None, certificate_chain: Any = None) -> Finish:
        given = {"cacert_pem": root_certificates, "key_pem": private_key, "cert_pem": certificate_chain}
        return noting({name: calls.as_text(pem) for name, pem in given.items() if pem})

    def on_composite(channel_credentials: Any, *others: Any) -> Finish:
        return noting(_pems.get(id(channel_credentials._credentials), {}))

    patcher.observe(grpc, "ssl_channel_credentials", on_ssl)
    patcher.observe(grpc, "composite_channel_credentials", on_composite)


def _on_channel(channel: Any, target: Any, options: Any, credentials: Any, *others: Any, **keywords: Any) -> Finish:
    pems = None if credentials is None else _pems.get(id(credentials), {})
    return lambda _, error: None if error else _note(_channels, channel._channel, (calls.as_text(target), pems))


def _texts_in(metadata: Any) -> list[tuple[str, str]]:
    if hasattr(metadata, "__next__"):  # reading an iterator would take its items from the client
        return []
    return [(name, value) for name, value in metadata or () if isinstance(value, str)]


def observe_call_credentials(patcher: Patcher, module: Any) -> None:
    """They make their metadata in a thread of gRPC's, after the call has begun."""
    asking = _thread._local()

    def on_plugin(plugin: Any, service_url: Any, *others: Any) -> None:
        asking.url = calls.as_text(service_url)

    def on_metadata(callback: Any, metadata: Any, error: Any) -> None:
        origin, _, service = getattr(asking, "url", "").rpartition("/")
        if any(method.startswith(f"/{service}/") for method in _UNARY):
            patcher.hook.send({"kind": "credentials", "url": origin, "headers": _texts_in(metadata)})

    patcher.observe(module._Plugin, "__call__", on_plugin)
    patcher.observe(module._AuthMetadataPluginCallback, "__call__", on_metadata)


def _new_call(hook: Hook, channel: Any, method: Any, metadata: Any) -> ObservedCall:
    target, pems = _channels.get(id(channel), ("", None))
    if isinstance(channel, str):  # these two were opened before the watch began
        target = channel
    elif not target and hasattr(channel, "target"):
        target = calls.as_text(channel.target() if callable(channel.target) else channel.target)
    for scheme in ("dns:///", "dns:", "ipv4:", "ipv6:"):
        if target.startswith(scheme):
            target = target[len(scheme) :]
    call = ObservedCall(hook, "POST", f"{'grpc' if pems is None else 'grpcs'}://{target}", _texts_in(metadata))
    call.details.update(rpc=calls.as_text(method), tls=pems)
    return call


def _unary_call(
    hook: Hook, channel: Any, method: Any, metadata: Any, request: Any, serializer: Any
) -> ObservedCall | None:
    name = calls.as_text(method)
    if name not in _UNARY:
        return None
    try:
        body = serializer(request) if serializer else request
    except Exception:  # gRPC is about to raise the same, and sends nothing
        return None
    call = _new_call(hook, channel, name, metadata)
    call.request.add(body)
    call.announce()
    return call


def _answered(call: ObservedCall, response: Any) -> None:
    call.begin("OK", more_to_come=False)
    if call.wants_answer:
        call.answer.add(response.SerializeToString() if hasattr(response, "SerializeToString") else response)
    call.end()


def _refused(call: ObservedCall, code: str, details: Any) -> None:
    if code == "CANCELLED":
        call.end(calls.PARTIAL)
        return
    call.begin(code, more_to_come=False)
    call.answer.add(details)
    call.end()


def observe_blocking(patcher: Patcher, module: Any) -> None:
    def begun(
        stub: Any, request: Any, timeout: Any = None, metadata: Any = None, *_: Any, **__: Any
    ) -> ObservedCall | None:
        return _unary_call(patcher.hook, stub._channel, stub._method, metadata, request, stub._request_serializer)

    def observer_with(on_result: Any) -> Any:
        def on_call(*arguments: Any, **keywords: Any) -> Finish | None:
            call = begun(*arguments, **keywords)
            if call is None:
                return None
            return lambda result, error: _failed(call, error) if error else on_result(call, result)

        return on_call

    def when_done(call: ObservedCall, future: Any) -> None:
        # gRPC wakes the client before it runs the callbacks, so the client may end first.
        call.before_leaving = lambda: _future_done(call, future) if future.done() else None
        future.add_done_callback(lambda done: patcher.safely(_future_done, call, done))

    unary = module._UnaryUnaryMultiCallable
    patcher.observe(module.Channel, "__init__", _on_channel)
    patcher.observe(unary, "__call__", observer_with(_answered))
    patcher.observe(unary, "with_call", observer_with(lambda call, pair: _answered(call, pair[0])))
    patcher.observe(unary, "future", observer_with(when_done))
    _observe_streams(patcher, module._StreamStreamMultiCallable, _blocking_status)


def _failed(call: ObservedCall, error: Any) -> None:
    if hasattr(error, "code") and hasattr(error, "details"):
        _refused(call, error.code().name, error.details())
    else:
        call.fail(error)


def _future_done(call: ObservedCall, future: Any) -> None:
    code, details = _blocking_status(future)
    response = future.result() if code == "OK" else None
    with call.lock:
        if call.status is not None:  # the other thread came first
            return
        if code == "OK":
            _answered(call, response)
        else:
            _refused(call, code, details)


def _blocking_status(rpc: Any) -> tuple[str, Any]:
    return rpc.code().name, rpc.details()


def _aio_status(rpc: Any) -> tuple[str, Any]:
    """The public methods are coroutines, which a callback can't wait for."""
    status = getattr(getattr(rpc, "_cython_call", None), "_status", None)
    if status is None:
        return "CANCELLED", ""
    return sys.modules["grpc._common"].CYGRPC_STATUS_CODE_TO_STATUS_CODE[status.code()].name, status.details()


def observe_aio(patcher: Patcher, aio: Any) -> None:
    unary = sys.modules["grpc.aio._call"].UnaryUnaryCall
    names = list(inspect.signature(unary.__init__).parameters)[2:]

    def on_call(rpc: Any, request: Any, *arguments: Any, **keywords: Any) -> Finish | None:
        given = {**dict(zip(names, arguments)), **keywords}
        call = _unary_call(
            patcher.hook, given["channel"], given["method"], given["metadata"], request, given["request_serializer"]
        )
        if call is None:
            return None

        def done(task: Any) -> None:
            code, details = _aio_status(rpc)
            if code == "OK":
                _answered(call, task.result())
            else:
                _refused(call, code, details)

        def finish(_: Any, error: BaseException | None) -> None:
            if error is not None:
                call.fail(error)
            else:
                rpc._call_response.add_done_callback(lambda task: patcher.safely(done, task))

        return finish

    def on_channel(*arguments: Any, **keywords: Any) -> Finish:
        sites.track_coroutines(patcher.hook)
        return _on_channel(*arguments, **keywords)

    channels = sys.modules["grpc.aio._channel"]
    patcher.observe(channels.Channel, "__init__", on_channel)
    patcher.observe(unary, "__init__", on_call)
    _observe_streams(patcher, channels.StreamStreamMultiCallable, _aio_status)


class _Stream:
    """Each request on a stream is a call. Which answer is whose is worked out by `watch`, from their ids."""

    def __init__(self, hook: Hook, channel: Any, metadata: Any) -> None:
        self.hook, self._channel, self._metadata = hook, channel, metadata
        self.is_adopted = False
        self._number, self._opened_at = next(_stream_numbers), sites.current_place()

    def sent(self, request: Any, body: bytes) -> None:
        call = _new_call(self.hook, self._channel, _STREAM, self._metadata)
        _, place, tensors = _queued.pop(id(request), (None, None, call.tensors))
        call.place, call.tensors = place or call.place or self._opened_at, tensors
        call.request.add(body)
        call.hand_to_stream(self._number)

    def received(self, body: bytes) -> None:
        if calls.allowance.allows(len(body), "stream"):
            self.hook.send({"kind": "message", "stream": self._number}, body[: calls.LARGEST_ANSWER])

    def ended(self, code: str, details: Any) -> None:
        event = {"kind": "stream-end", "stream": self._number, "status": code}
        self.hook.send(event, calls.as_bytes(details) or b"")


def _observe_streams(patcher: Patcher, stub_class: Any, status_of: Any) -> None:
    original = stub_class.__call__

    def observed_twin(
        stub: Any, requests: Any = None, timeout: Any = None, metadata: Any = None, *_: Any, **__: Any
    ) -> Any:
        """A copy of the stub, whose messages pass by us as they are serialised and parsed."""
        if calls.as_text(stub._method) != _STREAM:
            return None
        stream, twin = _Stream(patcher.hook, stub._channel, metadata), copy.copy(stub)
        twin._request_serializer = patcher.observed(
            stub._request_serializer or bytes,
            lambda request: lambda body, error: None if error else stream.sent(request, body),
        )
        twin._response_deserializer = patcher.observed(stub._response_deserializer or bytes, stream.received)
        return twin, stream

    @wraps(original)
    def call(stub: Any, *arguments: Any, **keywords: Any) -> Any:
        twin, stream = patcher.safely(observed_twin, stub, *arguments, **keywords) or (stub, None)
        try:
            rpc = original(twin, *arguments, **keywords)
        except BaseException as error:
            hide_own_frames(error)
            raise
        if stream is not None:
            patcher.safely(_follow, patcher, rpc, stream, status_of)
        return rpc

    patcher.hook.replace(stub_class, "__call__", call)


def _follow(patcher: Patcher, rpc: Any, stream: _Stream, status_of: Any) -> None:
    _observed_streams[rpc] = stream
    rpc.add_done_callback(lambda done: patcher.safely(lambda: stream.ended(*status_of(done))))


def note_queued(patcher: Patcher, rpc: Any, request: Any) -> None:
    """tritonclient puts a stream's request in a queue, from which a thread of gRPC's takes it."""
    _note(_queued, request, (request, sites.current_place(), calls.take_tensor_places()))
    if not hasattr(rpc, "_state"):  # an old tritonclient doesn't keep its stream's call
        return
    stream = _observed_streams.get(rpc)
    if stream is None or stream.hook is not patcher.hook:
        stream = _adopted(patcher, rpc)
    if stream.is_adopted:
        stream.sent(request, request.SerializeToString())


def _adopted(patcher: Patcher, rpc: Any) -> _Stream:
    """A stream that was open before the watch began. gRPC's thread has its parser already, so we go below that."""
    stream, parser = _Stream(patcher.hook, getattr(rpc._state, "target", None) or "", ()), rpc._response_deserializer
    stream.is_adopted = True

    def on_deserialize(body: bytes, deserializer: Any) -> None:
        if deserializer is parser:
            stream.received(body)

    patcher.observe(sys.modules["grpc._common"], "deserialize", on_deserialize)
    _follow(patcher, rpc, stream, _blocking_status)
    return stream
