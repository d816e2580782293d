"""One inference call, from its request to the end of its answer."""

from __future__ import annotations

import _thread
import itertools
import os
import re
import time
from functools import lru_cache
from urllib.parse import urlsplit

from . import sites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable

    from .patching import Hook

LARGEST_REQUEST = 256 << 20
LARGEST_ANSWER = 32 << 20
WHOLE, PARTIAL, CUT = "whole", "partial", "cut"  # the client read all of an answer, or a part, or it broke off

_MODEL_PATH = re.compile(
    r"/v[0-9]/models?/[^/:]+(?:/(?:versions?|labels)/[^/:]*|/[0-9]+)?(?:(?:[/:]|%3[Aa])(?P<verb>[a-z_]{1,20}))?/?$"
)
_OTHER_PATH = re.compile(
    r"(?::|%3[Aa])(?:predict|classify|regress|explain|rawPredict)$|/models?/[^/]+(?:/versions/[^/]+)?/infer/?$|"
    r"^(?:/endpoints/[^/]+)?/invocations(?:-response-stream)?$"
)
_PATH_WITHOUT_MODELS = re.compile(r"/v2/[^/]+(?:/versions/[^/]+)?/infer/?$")
_VERBS = ("infer", "generate", "generate_stream", "predict", "classify", "regress")
_STARTS_OF_VERBS = tuple(verb[:3] for verb in _VERBS)
_OTHER_VERBS = ("load", "unload", "ready", "config", "stats", "metadata")
_MANAGEMENT = re.compile(r"/v2/(?:repository|logging|trace|\w+sharedmemory)|/trace/setting$")
# A doubtful path is a model server's with a slip in it, or else another service's. It counts only if it is refused.
_CERTAIN, _DOUBTFUL = "certain", "doubtful"
_STATUSES_OF_A_WRONG_PATH = (400, 404, 405)

# Copying is the cost of watching. Large calls that are like earlier ones are copied only up to this rate.
_ALWAYS_COPIED = 64 << 10
_BYTES_A_SECOND = 32 << 20
_MOST_KINDS = _MOST_OPEN = 4096
_MOST_TENSORS = 64

_numbers = itertools.count()
_open: dict[int, ObservedCall] = {}
_building = _thread._local()  # its __dict__ has the lines of each tensor of the request that tritonclient is building

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)


def http_call(hook: Hook, method: str, url: str, headers: Iterable[tuple[Any, Any]] = ()) -> ObservedCall | None:
    """None for a request that is no inference call."""
    likelihood = _likelihood(tuple(hook.servers), method.upper(), url.partition("?")[0])
    if likelihood is None:
        return None
    return ObservedCall(hook, method, url, headers, is_doubtful=likelihood == _DOUBTFUL)


@lru_cache(1024)
def _likelihood(servers: tuple[str, ...], method: str, url: str) -> str | None:
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    model = _MODEL_PATH.search(parts.path)
    verb = (model and model["verb"]) or ""
    if verb in _VERBS and method not in ("OPTIONS", "HEAD"):
        return _CERTAIN
    if method != "POST" or verb in _OTHER_VERBS or _MANAGEMENT.search(parts.path):
        return None
    if _OTHER_PATH.search(parts.path) or f"{parts.hostname}:{port}" in servers:
        return _CERTAIN
    if model and (model.start() == 0 or verb.startswith(_STARTS_OF_VERBS)):
        return _DOUBTFUL
    return _DOUBTFUL if _PATH_WITHOUT_MODELS.search(parts.path) else None


def url_of(secure: bool, host: str, port: int | None, path: str) -> str:
    if "://" in path.partition("?")[0]:  # as a proxy is asked
        return path
    if ":" in host and not host.startswith("["):
        host = f"[{host}]"
    if port:
        host = f"{host}:{port}"
    if not path.startswith("/"):
        path = "/" + path
    return f"{'https' if secure else 'http'}://{host}{path}"


def as_text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _as_texts(headers: Iterable[tuple[Any, Any]]) -> list[tuple[str, str]]:
    return [pair if type(pair[0]) is type(pair[1]) is str else (as_text(pair[0]), as_text(pair[1])) for pair in headers]


def as_bytes(value: Any) -> bytes | None:
    """None for a file or an iterator, which can't be read without taking it from the client."""
    if type(value) is bytes:
        return value
    if isinstance(value, str):
        return value.encode(errors="replace")
    if value is None or isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value or b"")
    return None


class _Allowance:
    def __init__(self) -> None:
        self._left, self._at = 2.0 * _BYTES_A_SECOND, time.monotonic()
        self._kinds: set[Any] = set()

    def allows(self, size: int, kind: Any) -> bool:
        if size <= _ALWAYS_COPIED:
            return True
        now = time.monotonic()
        self._left, self._at = min(2.0 * _BYTES_A_SECOND, self._left + (now - self._at) * _BYTES_A_SECOND), now
        is_new = kind not in self._kinds and len(self._kinds) < _MOST_KINDS
        if size > self._left and not is_new:
            return False
        if is_new:
            self._kinds.add(kind)
        self._left = max(0.0, self._left - size)
        return True


allowance = _Allowance()


class Body:
    """The pieces of a body, unless they are more than `limit` bytes or one of them couldn't be seen."""

    def __init__(self, limit: int) -> None:
        self._pieces: list[bytes] = []
        self._limit = limit
        self.size = 0
        self.is_whole = True

    def add(self, piece: Any) -> None:
        data = as_bytes(piece)
        if data is None or self.size + len(data) > self._limit:
            self.is_whole = False
        if data:
            self.size += len(data)
            if self.is_whole:
                self._pieces.append(data)

    def joined(self) -> bytes:
        return b"".join(self._pieces)


class ObservedCall:
    """Its events are `call`, then `status` if the answer comes in pieces, and `answer`."""

    def __init__(
        self, hook: Hook, method: str, url: str, headers: Iterable[tuple[Any, Any]], is_doubtful: bool = False
    ) -> None:
        self.hook = hook
        self._is_doubtful = is_doubtful
        self.request, self.answer = Body(LARGEST_REQUEST), Body(LARGEST_ANSWER)
        self.headers = _as_texts(headers)
        self.place = sites.current_place(own_frames=2)
        self.tensors = take_tensor_places()
        self.details: dict[str, Any] = {"method": method, "url": url}
        self.status: int | str | None = None  # gRPC's is a name
        self.before_leaving: Callable[[], None] | None = None  # collects what has come and wasn't read
        self.lock = _thread.allocate_lock()  # for an answer that two threads may learn of
        self.answer_is_chunked = False  # it still has the framing
        self._answer_headers: list[tuple[str, str]] = []
        self._number, self._started = next(_numbers), time.perf_counter()
        self._is_announced = self._is_withheld = False
        _open[self._number] = self
        if len(_open) > _MOST_OPEN:
            _open[next(iter(_open))].leave()

    def announce(self) -> None:
        """The request is complete."""
        if self._is_announced or self._is_doubtful:
            return
        self._is_announced = True
        kind = (self.place, self.details["url"], self.request.size.bit_length())
        self._is_withheld = not allowance.allows(self.request.size, kind)
        has_body = self.request.is_whole and not self._is_withheld
        event = {"kind": "call", "headers": self.headers, "has_body": has_body, "withheld": self._is_withheld}
        event.update(self.details, caller=sites.described(self.place), tensors=self.tensors)
        self._send(event, self.request.joined() if has_body else b"")

    def begin(self, status: int | str, headers: Iterable[tuple[Any, Any]] = (), more_to_come: bool = True) -> None:
        if status in _STATUSES_OF_A_WRONG_PATH:
            self._is_doubtful = False
        self.announce()
        self.status = status
        self._answer_headers = _as_texts(headers)
        if more_to_come:  # the client may never read on
            self._send({"kind": "status", "status": status})

    @property
    def wants_answer(self) -> bool:
        return not self._is_withheld

    def end(self, ending: str = WHOLE, failure: BaseException | None = None) -> None:
        if _open.pop(self._number, None) is None:
            return
        self.announce()
        is_refused = self.status not in (200, "OK", None)
        if self._is_withheld and is_refused and self.request.is_whole:
            self._send({"kind": "body"}, self.request.joined())
        kind = (self.place, self.details["url"], "answer")
        is_copied = is_refused or (self.wants_answer and allowance.allows(self.answer.size, kind))
        if ending == WHOLE and not (is_copied and self.answer.is_whole):
            ending = PARTIAL
        event: dict[str, Any] = {
            "kind": "answer",
            "status": self.status,
            "headers": self._answer_headers,
            "ending": ending,
        }
        event["seconds"] = time.perf_counter() - self._started
        event.update(withheld=not is_copied, chunked=self.answer_is_chunked)
        if isinstance(failure, Exception):  # not Ctrl-C or a cancelled task, with which the client leaves
            event["failure"] = f"{type(failure).__name__}: {failure}"[:10_000]
        self._send(event, self.answer.joined() if is_copied else b"")
        self.before_leaving = None

    def fail(self, error: BaseException) -> None:
        """Reading the answer, or waiting for it, raised this."""
        self.end(CUT if isinstance(error, Exception) and self.status is not None else PARTIAL, error)

    def leave(self) -> None:
        """The client is done with the call, whether or not it has read the answer."""
        if self.before_leaving is not None:
            self.before_leaving()
        self.end(PARTIAL)

    def hand_to_stream(self, stream: int) -> None:
        """Its answers will come on that stream."""
        _open.pop(self._number, None)
        self.details["stream"] = stream
        self.announce()

    def _send(self, event: dict[str, Any], body: bytes = b"") -> None:
        if not self._is_doubtful:
            event["number"] = self._number
            self.hook.send(event, body)


def note_tensor(key: str, places: dict[str, Any]) -> None:
    if len(vars(_building)) < _MOST_TENSORS:
        vars(_building)[key] = places


def take_tensor_places() -> dict[str, Any]:
    places = dict(vars(_building))
    vars(_building).clear()
    return places


def end_all(hook: Hook) -> None:
    for call in list(_open.values()):
        if call.hook is hook:
            call.leave()
