"""One HTTP exchange, under one deadline."""

import os
import queue
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

import requests
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict

from servedebug.core.advice import option
from servedebug.core.errors import ServedebugError, ServerError, UsageError
from servedebug.core.limits import Limit
from servedebug.core.version import VERSION
from servedebug.core.wire import CONTENT_TYPE, Reply
from servedebug.transport import failures
from servedebug.transport.address import Address, parse_url
from servedebug.transport.settings import Settings
from servedebug.transport.threads import in_background

_LOGIN = re.compile(r"log_?-?in|sign_?-?in|auth|sso|/dex|oidc|saml", re.I)
_STREAM_TYPE = re.compile(r"event-stream|ndjson|jsonl", re.I)
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 5
_PIECE = 1 << 20
_MOST_IDLE_CONNECTIONS = 256
_OWN_HEADERS = {"User-Agent": f"servedebug/{VERSION}", "Accept-Encoding": "identity"}
_PROXY_VARIABLES = [case(f"{name}_proxy") for name in ("http", "https", "all", "no") for case in (str.lower, str.upper)]


class HttpCall(NamedTuple):
    method: str
    path: str
    body: bytes | None
    limit: Limit
    streams: bool = False  # a 200 is a stream, whatever its content type says


class Failed(Exception):
    """A library's exception, for `http_faults.diagnose` to name."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def exchange(
    address: Address, settings: Settings, call: HttpCall, on_piece: Callable[[bytes], None] | None = None
) -> Reply:
    """A socket's time-out restarts with each byte, so a server that trickles is timed from outside.

    For a stream, the time-out is for the wait between two pieces, and `on_piece` gets each of them.
    """
    worker = _Worker(settings)
    in_background(lambda: worker.run(address, call))
    try:
        while isinstance(event := worker.events.get(timeout=settings.timeout), bytes):
            if on_piece:
                on_piece(event)
    except queue.Empty:
        raise failures.timed_out(address, settings.timeout) from None
    finally:
        worker.hang_up()
    if isinstance(event, Reply):
        return event
    if isinstance(event, (ServedebugError, MemoryError)):
        raise event
    raise Failed(event)


@cache
def _connections() -> HTTPAdapter:
    """Every call shares these. A session would also share cookies, read ~/.netrc, and search the environment."""
    return HTTPAdapter(pool_maxsize=_MOST_IDLE_CONNECTIONS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_connections.cache_clear)


def _proxies_for(origin: str) -> dict[str, str]:
    return _proxies_under(origin, tuple(map(os.environ.get, _PROXY_VARIABLES)))


@lru_cache(64)
def _proxies_under(origin: str, variables: tuple[str | None, ...]) -> dict[str, str]:
    """The look-up is slow, so it is only made again when one of the variables has changed."""
    return requests.utils.get_environ_proxies(origin)


def _trusted(settings: Settings) -> bool | str:
    if settings.insecure:
        warnings.filterwarnings("ignore", "Unverified HTTPS request")
        return False
    bundle = settings.cacert or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return os.fspath(bundle) if bundle else True


class _Worker:
    """Makes the call in a thread of its own. Its events are the pieces of a stream, then a reply or an exception."""

    def __init__(self, settings: Settings) -> None:
        self.events: queue.SimpleQueue[bytes | Reply | Exception] = queue.SimpleQueue()
        self._settings = settings
        self._unfinished: Any = None  # the response whose body is being read
        self._abandoned = False

    def run(self, address: Address, call: HttpCall) -> None:
        try:
            self.events.put(self._follow(address, call))
        except Exception as error:
            self.events.put(error)

    def hang_up(self) -> None:
        """Stop reading, so that a model doesn't go on generating for a reader that has left."""
        self._abandoned = True
        if response := self._unfinished:
            with suppress(OSError, ValueError, RuntimeError):  # it has just ended by itself
                response.shutdown()

    def _follow(self, address: Address, call: HttpCall) -> Reply:
        here = address
        for _ in range(_MAX_REDIRECTS):
            path = quote(call.path or "/", safe="%/:?=&;@+,$!*'()[]~", errors="surrogateescape")
            reply = self._send(here, call._replace(path=path))
            location = reply.header("Location")
            if reply.status not in _REDIRECTS or not location:
                return reply
            here, path = _redirected(address, here, path, location)
            call = call._replace(path=path)
        raise ServerError(f"{address} redirects in a loop. Check the gateway and the path prefix.", "redirect")

    def _send(self, address: Address, call: HttpCall) -> Reply:
        settings = self._settings
        origin = f"{address.scheme}://{address.authority}"
        # The request is filled in directly, as preparing one would rewrite its path.
        request = requests.PreparedRequest()
        request.method, request.url, request.body = call.method, origin + call.path, call.body
        request.headers = CaseInsensitiveDict(_OWN_HEADERS)
        request.headers.update(settings.headers)
        request.prepare_content_length(call.body)
        response = _connections().send(
            request,
            stream=True,
            timeout=settings.timeout + 1,
            verify=_trusted(settings) if address.secure else True,
            cert=(settings.cert, settings.key) if settings.cert and settings.key else settings.cert,
            proxies=_proxies_for(origin) if settings.use_proxies else {},
        )
        with response:
            self._unfinished = response.raw
            body = b"".join(self._pieces(response, address, call))
            self._unfinished = None
        if response.status_code == 500:
            # uvicorn hangs up just after such an answer, without saying so, and the next call would be lost.
            _connections().poolmanager.clear()
        return Reply(body, dict(response.headers), response.status_code)

    def _pieces(self, response: requests.Response, address: Address, call: HttpCall) -> Iterator[bytes]:
        if (response.raw.length_remaining or 0) > call.limit.value:
            raise failures.over_limit(address, call.limit)
        says_stream = _STREAM_TYPE.search(response.headers.get(CONTENT_TYPE, ""))
        is_stream = response.status_code == 200 and (call.streams or says_stream)
        read = response.raw.read1 if is_stream else response.raw.read
        size = 0
        while not self._abandoned and (piece := read(_PIECE, decode_content=False)):
            size += len(piece)
            if size > call.limit.value:
                raise failures.over_limit(address, call.limit)
            if is_stream:
                self.events.put(piece)
            yield piece


def _redirected(origin: Address, here: Address, path: str, location: str) -> tuple[Address, str]:
    """Where a redirect leads. Credentials go with the call, so it must stay on the same server."""
    try:
        target = parse_url(urljoin(f"{here.scheme}://{here.authority}{path}", location))
    except (UsageError, ValueError):
        raise ServerError(f"{origin} redirects to an invalid address. Check the gateway.", "redirect") from None
    shown = f"{target.address}{target.path.partition('?')[0]}"
    asked = path.partition("?")[0].rstrip("/")
    what_is_new = f"{target.address.host}{target.path}".replace(here.host, "").replace(asked, "")
    if _LOGIN.search(what_is_new.replace(path.partition("?")[2], "")):
        help = f"Pass {option('--token')}, or the session cookie with {option('-H')}."
        raise ServerError(f"{origin} redirects to a login page, {shown}", "login-required", help=help)
    upgrade = target.address.endpoint == (here.host, 443) and here.endpoint[1] == 80
    same = target.address.endpoint == here.endpoint and target.address.scheme == here.scheme
    if not (same or upgrade):
        message = f"{origin} redirects to another server, {shown}. If you trust it, pass that as {option('--url')}."
        raise ServerError(message, "redirect")
    return target.address, target.path
