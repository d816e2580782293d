"""A connection to one server."""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from servedebug.core import limits
from servedebug.core.errors import ServerError, UsageError, unreadable
from servedebug.core.text import one_line
from servedebug.core.wire import Reply, header_of, merged
from servedebug.transport.address import Address
from servedebug.transport.credentials import scrub, secrets_of

DEFAULT_TIMEOUT = 30.0
_UNAUTHORIZED, _UNAVAILABLE = (401, 403, 407), (429, 502, 503, 504)
NO_USABLE_ANSWER = _UNAUTHORIZED + _UNAVAILABLE


class Settings(NamedTuple):
    headers: Mapping[str, str] = {}
    cacert: str | None = None
    cert: str | None = None
    key: str | None = None
    insecure: bool = False
    timeout: float = DEFAULT_TIMEOUT
    use_proxies: bool = True

    def validated(self) -> Settings:
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or re.search(r"[^\t -~\xa0-\xff]", value):
                raise UsageError(f"the header {one_line(name, 40)!r} has a character that HTTP can't carry. Remove it.")
        for path in filter(None, (self.cacert, self.cert, self.key)):
            if not (os.path.exists(path) and os.access(path, os.R_OK)):
                raise unreadable(f"can't read the certificate or key {path}. Check the path.")
        if self.key and not self.cert:
            raise UsageError("--key needs the client certificate too. Pass --cert.")
        return self


class Link:
    def __init__(self, address: Address, settings: Settings) -> None:
        if address.login and header_of(settings.headers, "Authorization") is None:
            basic = base64.b64encode(":".join(address.login).encode()).decode()
            settings = settings._replace(headers={**settings.headers, "Authorization": f"Basic {basic}"})
        self.address, self.settings = address, settings.validated()
        self._channel: Any = None

    def exchange(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: Mapping[str, str],
        limit: limits.Limit = limits.RESPONSE,
    ) -> Reply:
        """One HTTP call, whatever its status."""
        from servedebug.transport.http import exchange

        settings = self.settings._replace(headers=merged(self.settings.headers, headers)).validated()
        return self._scrubbed(exchange(self.address, settings, method, self.address.prefix + path, body, limit))

    def call(self, method: str, body: bytes, limit: limits.Limit = limits.RESPONSE) -> Reply:
        """One gRPC call, whatever its status."""
        from servedebug.transport import grpc

        if self._channel is None:
            self._channel = grpc.open_channel(self.address, self.settings)
        try:
            return self._scrubbed(grpc.call(self._channel, self.address, self.settings, method, body, limit))
        except ServerError:
            self._channel = None  # a failed channel waits out its own backoff before it reconnects
            raise

    def _scrubbed(self, reply: Reply) -> Reply:
        secrets = secrets_of(self.settings.headers)
        if not secrets or reply.status == 200:
            return reply
        return reply._replace(body=scrub(reply.body.decode("latin-1"), secrets).encode("latin-1"))

    def fetch(self, path: str, body: bytes | None = None) -> tuple[Reply, Any]:
        """A metadata call, and its JSON if it has any."""
        headers = {"Content-Type": "application/json"} if body else {}
        reply = self.exchange("POST" if body else "GET", path, body, headers, limits.METADATA)
        try:
            return reply, json.loads(reply.body)
        except (ValueError, RecursionError):
            return reply, None

    def refusal(self, reply: Reply) -> ServerError:
        """Why a reply that isn't the model server's own is of no use."""
        where, status = self.address, reply.status or 0
        text = one_line(reply.body[:2000].decode(errors="replace"), 120)
        if status in _UNAUTHORIZED:
            sent = "refused the credentials" if secrets_of(self.settings.headers) else "wants credentials"
            message = f"{where} {sent} ({status}). Pass a valid --token, or a cookie with -H."
            return ServerError(message, "unauthorized")
        if status == 400 and re.search(r"HTTPS|SSL|TLS|certificate", text):
            help = "Pass --cert and --key." if where.secure else f"Use https://{where.authority}."
            return ServerError(f"{where} expects {'a client certificate' if where.secure else 'TLS'}. {help}", "tls")
        if status in _UNAVAILABLE:
            message = f"{where} is overloaded, or can't reach the model server ({status}). Try again, or pass --wait."
            return ServerError(message, "unavailable")
        if status == 404 and not text:
            return ServerError(
                f"{where} gave an empty 404, as a gateway does when no route matches. Check the path prefix and "
                "-H 'Host: ...'; if the gateway hides the metadata, pass --spec.",
                "gateway",
            )
        what = "an HTML page" if text.startswith("<") else f"status {status}" if status != 200 else "something else"
        return ServerError(
            f"{where} isn't a model server: it answered with {what}. Check the port and path, or pass --spec.",
            "not-a-model-server",
        )
