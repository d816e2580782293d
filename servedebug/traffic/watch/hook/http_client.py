"""http.client, which is under requests and urllib."""

from __future__ import annotations

from contextlib import suppress
from weakref import WeakKeyDictionary, WeakSet

from . import calls, tls
from .calls import ObservedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Finish, Patcher

_asked: WeakSet[Any] = WeakSet()  # the connections on which urllib3's latest request has begun


class _Sending:
    """`send` gets the head first, and then the body."""

    def __init__(self, call: ObservedCall) -> None:
        self.call = call
        self.head_has_begun = self.head_is_sent = False


def observe(patcher: Patcher, module: Any) -> None:
    sending: WeakKeyDictionary[Any, _Sending] = WeakKeyDictionary()
    tee = _tee_class(patcher)

    def on_putrequest(connection: Any, method: str, url: str, *arguments: Any, **keywords: Any) -> None:
        sending.pop(connection, None)
        _asked.add(connection)
        host, port = connection.host, connection.port
        if connection._tunnel_host:
            host, port = connection._tunnel_host, connection._tunnel_port
        whole = calls.url_of(connection.default_port == 443, host, port, url)
        if call := calls.http_call(patcher.hook, method, whole):
            call.details["direct"] = not (connection._tunnel_host or whole == url)
            sending[connection] = _Sending(call)

    def on_putheader(connection: Any, header: Any, *values: Any) -> None:
        if connection in sending:
            sending[connection].call.headers.append((calls.as_text(header), ", ".join(map(calls.as_text, values))))

    def on_send(connection: Any, data: Any) -> Finish | None:
        state = sending.get(connection)
        if state is None or (state.head_has_begun and not state.head_is_sent):  # it is opening a tunnel
            return None
        if state.head_is_sent:
            state.call.request.add(data)
        state.head_has_begun = True

        def finish(result: Any, error: BaseException | None) -> None:
            state.head_is_sent = True
            if error is not None:
                state.call.request.is_whole = False
            # A server may refuse before the body is all sent, and urllib3 then goes on to read why.
            if error is not None and not isinstance(error, (BrokenPipeError, ConnectionResetError)):
                state.call.fail(error)

        return finish

    def on_getresponse(connection: Any) -> Finish | None:
        state = sending.pop(connection, None)
        if state is None:
            return None
        call = state.call
        call.details["tls"] = _tls_of(connection)
        call.details["chunked"] = any(name.lower() == "transfer-encoding" for name, _ in call.headers)
        call.announce()

        def finish(response: Any, error: BaseException | None) -> None:
            if error is not None:
                call.fail(error)
                return
            call.begin(response.status, response.getheaders())
            answer = _Answer(call, response)
            if not answer.take_whole_refusal():
                response.fp = tee(response.fp, answer)

        return finish

    for name, observer in (
        ("putrequest", on_putrequest),
        ("putheader", on_putheader),
        ("send", on_send),
        ("getresponse", on_getresponse),
    ):
        patcher.observe(module.HTTPConnection, name, observer)


def observe_urllib3(patcher: Patcher, module: Any) -> None:
    """With TLS it connects first, so a call that fails there never reaches http.client's `putrequest`."""

    def on_request(pool: Any, conn: Any, method: str, url: str, *arguments: Any, **keywords: Any) -> Finish:
        _asked.discard(conn)

        def finish(response: Any, error: BaseException | None) -> None:
            if error is None or conn in _asked:
                return
            if call := calls.http_call(patcher.hook, method, calls.url_of(True, pool.host, pool.port, url)):
                call.request.is_whole = False
                call.fail(error)

        return finish

    patcher.observe(module.HTTPSConnectionPool, "_make_request", on_request)


def _tls_of(connection: Any) -> dict[str, Any]:
    context = getattr(connection.sock, "context", None)
    if context is None:
        return {}
    own = (getattr(connection, name, None) for name in ("ca_certs", "cert_file", "key_file"))  # urllib3's
    return {**tls.settings_of(context), **tls.files(**dict(zip(("cacert", "cert", "key"), own)))}


class _Answer:
    """The bytes under a response, with any chunk framing: urllib3 reads a chunked answer from there directly."""

    def __init__(self, call: ObservedCall, response: Any) -> None:
        self.call, self.is_being_read = call, False
        self._file, self._length, self._is_chunked = response.fp, response.length, response.chunked
        self._last_bytes = b""
        self._met_the_end = False
        call.before_leaving = self.close
        call.answer_is_chunked = self._is_chunked

    def add(self, data: bytes, asked_for: int | None) -> None:
        self.call.answer.add(data)
        self._last_bytes = (self._last_bytes + data[-16:])[-16:]
        self._met_the_end = asked_for is None or (not data and asked_for != 0)
        if self._is_complete():  # the client may keep the response open for long
            self.call.end()

    def take_whole_refusal(self) -> bool:
        """A client may never read a refusal's words, and a worker process ends without warning."""
        if self.call.status == 200 or self._length is None:
            return False
        words = self._unread()
        if len(words) < self._length:
            return False
        self.add(words[: self._length], 0)
        return True

    def close(self) -> None:
        call = self.call
        if call.status != 200 and not call.answer.size and not self.is_being_read:
            self.add(self._unread(), 0)
        if self._is_complete():
            call.end()
        else:
            call.end(calls.CUT if self._met_the_end else calls.PARTIAL)

    def _is_complete(self) -> bool:
        if self._is_chunked:
            return self._last_bytes.endswith(b"\r\n0\r\n\r\n") or self._last_bytes == b"0\r\n\r\n"
        if self._length is None:
            return self._met_the_end
        return bool(self.call.answer.size >= self._length)

    def _unread(self) -> bytes:
        """A refusal's words, if they have come. This takes nothing from the client, and doesn't wait."""
        with suppress(OSError, ValueError, AttributeError):
            connection = self._file.raw._sock
            timeout = connection.gettimeout()
            connection.settimeout(0)
            try:
                return bytes(self._file.peek())
            finally:
                connection.settimeout(timeout)
        return b""


def _tee_class(patcher: Patcher) -> type:
    class Tee:
        """Stands for a response's file."""

        def __init__(self, file: Any, answer: _Answer) -> None:
            self._file, self._answer = file, answer

        def __getattr__(self, name: str) -> Any:
            return getattr(self._file, name)

    def passing_on(name: str) -> Any:
        return lambda tee, *arguments: getattr(tee._file, name)(*arguments)

    def reading(answer: _Answer, taken: Any, asked_for: int | None) -> Finish:
        def finish(result: Any, error: BaseException | None) -> None:
            answer.is_being_read = False
            if error is not None:
                answer.call.fail(error)
            else:
                answer.add(taken(result), asked_for)

        answer.is_being_read = True
        return finish

    def on_read(tee: Tee, size: int | None = -1) -> Finish:
        if size is None or size < 0:
            return reading(tee._answer, bytes, None)
        return reading(tee._answer, bytes, size)

    def on_read_some(tee: Tee, size: int = -1) -> Finish:
        return reading(tee._answer, bytes, size)

    def on_readinto(tee: Tee, buffer: Any) -> Finish:
        return reading(tee._answer, lambda size: bytes(memoryview(buffer)[:size]), len(buffer))

    observers: dict[str, Any] = {
        "read": on_read,
        "read1": on_read_some,
        "readline": on_read_some,
        "readinto": on_readinto,
        "close": lambda tee: tee._answer.close(),
    }
    for name, observer in observers.items():
        setattr(Tee, name, patcher.observed(passing_on(name), observer))
    return Tee
