"""A connection to one server."""

from __future__ import annotations

import base64
import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from servedebug.core import limits
from servedebug.core.errors import ServerError
from servedebug.core.wire import CONTENT_ENCODING, JSON_HEADERS, Reply, header_of, merged
from servedebug.formats.compression import compression_of, inflate
from servedebug.transport import credentials, failures
from servedebug.transport.address import Address
from servedebug.transport.settings import DEFAULT_TIMEOUT, Settings

__all__ = ["DEFAULT_TIMEOUT", "NO_USABLE_ANSWER", "Link", "Settings"]

NO_USABLE_ANSWER = failures.UNAUTHORIZED + failures.UNAVAILABLE


class Link:
    """Safe to use from several threads: each HTTP call has its own connection, and gRPC calls share a channel."""

    def __init__(self, address: Address, settings: Settings) -> None:
        if address.login and header_of(settings.headers, "Authorization") is None:
            basic = base64.b64encode(":".join(address.login).encode()).decode()
            settings = settings._replace(headers={**settings.headers, "Authorization": f"Basic {basic}"})
        credentials.remember_headers(settings.headers)
        self.address, self.settings = address, settings.validated()
        self._channel: Any = None
        self._opening = threading.Lock()

    def url(self, path: str | None) -> str:
        """Where a path on this server is, with the query's keys. Print it only through `redact_url`."""
        if self.address.grpc or not path:
            return str(self.address)
        return f"{self.address}{self._with_keys('/' + path.lstrip('/'))}"

    def _with_keys(self, path: str) -> str:
        if not self.address.keys or credentials.keys_in(path):
            return path
        separator = "&" if "?" in path else "?"
        return f"{path}{separator}{self.address.keys}"

    def exchange(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: Mapping[str, str],
        limit: limits.Limit = limits.RESPONSE,
        on_piece: Callable[[bytes], None] | None = None,
        streams: bool = False,
    ) -> Reply:
        """One HTTP call, whatever its status. `on_piece` gets the body of a 200 piece by piece, as it arrives.

        `streams` says that the answer is a stream, where its content type may not.
        """
        from servedebug.transport import http, http_faults

        settings = self.settings._replace(headers=merged(self.settings.headers, headers)).validated()
        handed_over = False

        def hand_over(piece: bytes) -> None:
            nonlocal handed_over
            handed_over = True
            if on_piece:
                on_piece(piece)

        def attempt(path: str) -> Reply:
            call = http.HttpCall(
                method, self.address.prefix + path, body, limit, streams=streams or on_piece is not None
            )
            with _streaming(lambda: handed_over):
                try:
                    return http.exchange(self.address, settings, call, hand_over)
                except http.Failed as failed:
                    raise http_faults.diagnose(failed.error, self.address, settings) from None

        keyed = self._with_keys(path)
        reply = attempt(keyed)
        # With no gateway to take the key off, a server may refuse any query, and quote the URL as malformed.
        if keyed != path and reply.status == 400 and self.address.keys.encode() in reply.body:
            reply = attempt(path)
        return _readable(reply)

    def call(self, method: str, body: bytes, limit: limits.Limit = limits.RESPONSE) -> Reply:
        """One gRPC call, whatever its status."""
        from servedebug.transport import grpc

        with self._open_channel() as channel:
            reply = grpc.call(channel, self.address, self.settings, method, body)
        if len(reply.body) > limit.value:
            raise failures.over_limit(self.address, limit)
        return _readable(reply)

    def stream_call(self, method: str, body: bytes) -> Iterator[Reply]:
        """Send one message on a gRPC stream, and yield each answer as it arrives. A failed status comes last."""
        from servedebug.transport import grpc

        handed_over = False
        with self._open_channel() as channel, _streaming(lambda: handed_over):
            for reply in grpc.stream(channel, self.address, self.settings, method, body):
                handed_over = True
                yield _readable(reply)

    @contextmanager
    def _open_channel(self) -> Iterator[Any]:
        from servedebug.transport import grpc

        with self._opening:
            if self._channel is None:
                self._channel = grpc.open_channel(self.address, self.settings)
            channel = self._channel
        try:
            yield channel
        except ServerError:
            with self._opening:
                if self._channel is channel:  # a failed channel waits out its own backoff before it reconnects
                    self._channel = None
            raise

    def fetch(self, path: str, body: bytes | None = None) -> tuple[Reply, Any]:
        """A metadata call, and its JSON if it has any."""
        if body:
            reply = self.exchange("POST", path, body, JSON_HEADERS, limits.METADATA)
        else:
            reply = self.exchange("GET", path, body, {}, limits.METADATA)
        try:
            return reply, json.loads(reply.body)
        except (ValueError, RecursionError):
            return reply, None

    def refusal(self, reply: Reply, advice: str | None = None) -> ServerError:
        """Why a reply that isn't a model's answer is of no use. `advice` is for a 429 or 50x whose words are known."""
        sent_credentials = bool(self.address.keys or credentials.credentials_in(self.settings.headers))
        return failures.refusal(self.address, reply, sent_credentials, advice)


@contextmanager
def _streaming(has_begun: Callable[[], bool]) -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        if has_begun():
            raise failures.StreamBroken(str(error), error.code) from None
        raise


def _readable(reply: Reply) -> Reply:
    """An error's words end up in exceptions, which programs log as they are, so they hold no credential."""
    if reply.status == 200:
        return reply
    if compression_of(reply.body) and reply.header(CONTENT_ENCODING):
        reply = reply._replace(body=inflate(reply.body)[0], headers=merged(reply.headers, {CONTENT_ENCODING: None}))
    return reply._replace(body=credentials.scrub(reply.body.decode("latin-1")).encode("latin-1"))
