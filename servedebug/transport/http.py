"""One HTTP exchange, under one deadline."""

import http.client
import os
import re
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urljoin

from servedebug import __version__
from servedebug.core.errors import ServerError, UsageError
from servedebug.core.limits import METADATA, Limit
from servedebug.core.text import one_line
from servedebug.core.wire import Reply, merged
from servedebug.transport.address import Address, parse_url
from servedebug.transport.link import Settings

_LOGIN = re.compile(r"log_?-?in|sign_?-?in|auth|sso|/dex|oidc|saml", re.I)
_MAX_REDIRECTS = 5
_PIECE = 1 << 20
Closers = list[Callable[[], Any]]


def exchange(address: Address, settings: Settings, method: str, path: str, body: bytes | None, limit: Limit) -> Reply:
    """A socket's time-out restarts with each byte, so a server that trickles is timed from outside."""
    outcome: list[Reply | BaseException] = []
    closers: Closers = []

    def work() -> None:
        try:
            outcome.append(_follow(address, settings, method, path, body, limit, closers))
        except BaseException as error:
            outcome.append(error)

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    worker.join(settings.timeout)
    if not outcome:
        for close in closers:
            with suppress(OSError):
                close()
        raise timed_out(address, settings)
    if isinstance(outcome[0], Reply):
        return outcome[0]
    raise _diagnose(outcome[0], address, settings) from None


def timed_out(address: Address, settings: Settings) -> ServerError:
    return ServerError(
        f"{address} gave no full answer within {settings.timeout:g} s. Check the server, or raise --timeout.", "timeout"
    )


def _follow(
    address: Address, settings: Settings, method: str, path: str, body: bytes | None, limit: Limit, closers: Closers
) -> Reply:
    here = address
    for _ in range(_MAX_REDIRECTS):
        path = quote(path or "/", safe="%/:?=&;@+,$!*'()[]~", errors="surrogateescape")
        headers = merged({"User-Agent": f"servedebug/{__version__}", "Accept-Encoding": "identity"}, settings.headers)
        proxied = settings.use_proxies and any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ)
        send = _with_requests if here.secure or proxied else _plain
        reply = send(here, settings._replace(headers=headers), method, path, body, limit, closers)
        location = reply.header("Location")
        if reply.status not in (301, 302, 303, 307, 308) or not location:
            return reply
        try:
            target = parse_url(urljoin(f"{here.scheme}://{here.authority}{path}", location))
        except (UsageError, ValueError):
            raise ServerError(f"{address} redirects to an invalid address. Check the gateway.", "redirect") from None
        shown = f"{target.address}{target.path.partition('?')[0]}"
        if _LOGIN.search(f"{target.address.host}{target.path}".replace(here.host, "").replace(path.rstrip("/"), "")):
            message = f"{address} redirects to a login page, {shown}. Pass --token, or the session cookie with -H."
            raise ServerError(message, "login-required")
        upgrade = target.address.endpoint == (here.host, 443) and here.endpoint[1] == 80
        same = target.address.endpoint == here.endpoint and target.address.scheme == here.scheme
        if not (same or upgrade):
            raise ServerError(
                f"{address} redirects to another server, {shown}. If you trust it, pass that as --url.", "redirect"
            )
        here, path = target.address, target.path
    raise ServerError(f"{address} redirects in a loop. Check the gateway and the path prefix.", "redirect")


def _collect(pieces: Iterable[bytes], address: Address, limit: Limit) -> bytes:
    kept, size = [], 0
    for piece in pieces:
        size += len(piece)
        _admit(size, address, limit)
        kept.append(piece)
    return b"".join(kept)


def _admit(size: int, address: Address, limit: Limit) -> None:
    if size > limit.value:
        raise ServerError(limit.excess(f"the answer from {address}"), "over-limit")


def _plain(
    address: Address, settings: Settings, method: str, path: str, body: bytes | None, limit: Limit, closers: Closers
) -> Reply:
    """Without TLS or a proxy, importing requests would take longer than the whole check."""
    connection = http.client.HTTPConnection(*address.endpoint, timeout=settings.timeout + 1)
    try:
        connection.connect()
        sock = connection.sock
        closers.append(lambda: sock.shutdown(socket.SHUT_RDWR))
        with suppress(BrokenPipeError):  # a server may refuse, and say why, before the body is all sent
            connection.request(method, path, body, dict(settings.headers))
        response = connection.getresponse()
        _admit(response.length or 0, address, limit)
        data = _collect(iter(lambda: response.read(_PIECE), b""), address, limit)
        if response.length:
            raise http.client.IncompleteRead(b"")
        return Reply(data, dict(response.getheaders()), response.status)
    finally:
        connection.close()


def _with_requests(
    address: Address, settings: Settings, method: str, path: str, body: bytes | None, limit: Limit, closers: Closers
) -> Reply:
    import warnings

    import requests

    with requests.Session() as session:
        session.trust_env = settings.use_proxies
        if settings.insecure:
            warnings.filterwarnings("ignore", "Unverified HTTPS request")
        response = session.request(
            method,
            f"{address.scheme}://{address.authority}{path}",
            data=body,
            headers=settings.headers,
            auth=lambda request: request,  # or ~/.netrc would replace our Authorization
            verify=False if settings.insecure else settings.cacert or True,
            cert=(settings.cert, settings.key) if settings.cert and settings.key else settings.cert,
            timeout=settings.timeout + 1,
            allow_redirects=False,
            stream=True,
        )
        with response:
            data = _collect(response.raw.stream(_PIECE, decode_content=False), address, limit)
        return Reply(data, dict(response.headers), response.status_code)


def _chain(error: BaseException | None) -> list[BaseException]:
    found: list[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        nested = next(
            (part for part in (*error.args, getattr(error, "reason", None)) if isinstance(part, BaseException)), None
        )
        error = nested or error.__cause__ or error.__context__
    return found


def speaks_tls(address: Address, timeout: float) -> bool:
    import ssl

    try:
        ssl.get_server_certificate(address.endpoint, timeout=min(timeout, 1))
    except ssl.SSLError as error:
        return "ALERT" in str(error).upper()
    except OSError:
        return False
    return True


def speaks_http(address: Address, settings: Settings) -> bool:
    """Asked without the caller's headers, which may hold credentials."""
    try:
        exchange(address, settings._replace(headers={}, timeout=min(settings.timeout, 1)), "GET", "/", None, METADATA)
    except ServerError:
        return False
    return True


def _diagnose(error: BaseException, address: Address, settings: Settings) -> BaseException:
    if not isinstance(error, Exception) or isinstance(error, (ServerError, UsageError, MemoryError)):
        return error
    chain = _chain(error)
    root, text = chain[-1], " ".join(map(repr, chain))
    if any(type(link).__name__ == "ProxyError" for link in chain):
        return ServerError(
            f"the proxy for {address} can't be reached. Check HTTP_PROXY and HTTPS_PROXY, or set NO_PROXY.", "proxy"
        )
    if isinstance(root, ConnectionRefusedError):
        return ServerError(f"nothing is listening at {address}. Start the server, or correct --url.")
    if isinstance(root, socket.gaierror):
        return ServerError(f"the host {address.host} isn't known. Check its spelling in --url.", "unknown-host")
    if isinstance(root, TimeoutError):
        return timed_out(address, settings)
    if "CERTIFICATE_VERIFY_FAILED" in text or "CertificateError" in text:
        reason = getattr(root, "verify_message", "it doesn't match the host")
        return ServerError(
            f"the certificate of {address} isn't trusted ({reason}). Pass --cacert, or --insecure.", "tls"
        )
    if re.search("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE|PACKET_LENGTH_TOO_LONG", text):
        return ServerError(f"{address} doesn't speak TLS. Use http://{address.authority}{address.prefix}.", "tls")
    if re.search("CERTIFICATE_REQUIRED|BAD_CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE", text):
        return ServerError(f"{address} wants a client certificate that it trusts. Pass --cert and --key.", "tls")
    if re.search("PEM lib|NO_CERTIFICATE|KEY_VALUES_MISMATCH", text):
        return UsageError("a certificate or key can't be loaded. Pass PEM files, with the key that belongs to --cert.")
    if any(
        isinstance(link, http.client.BadStatusLine) and re.match(r"\x00\x00.\x04", str(link.args[0]), re.S)
        for link in chain
    ):
        scheme = "grpcs" if address.secure else "grpc"
        return ServerError(f"{address} is a gRPC port, not HTTP. Use {scheme}://{address.authority}.", "grpc-port")
    if "IncompleteRead" in text:
        return ServerError(f"{address} cut its answer short. Look in the server's log for a crash.", "connection-lost")
    dropped = any(isinstance(link, ConnectionError) for link in chain) or "EOF" in text
    if (dropped or "BadStatusLine" in text) and not address.secure and speaks_tls(address, settings.timeout):
        return ServerError(f"{address} expects TLS. Use https://{address.authority}{address.prefix}.", "tls")
    if dropped and address.secure and speaks_http(address._replace(scheme="http"), settings):
        return ServerError(f"{address} doesn't speak TLS. Use http://{address.authority}{address.prefix}.", "tls")
    if dropped:
        hint = " It may want a client certificate." if address.secure else ""
        return ServerError(
            f"{address} closed the connection without answering.{hint} Check the port and the server's log.",
            "connection-lost",
        )
    if any(isinstance(link, (http.client.HTTPException, ValueError)) for link in chain):
        return ServerError(f"{address} doesn't answer in HTTP. Check the port.", "not-a-model-server")
    reason = one_line(getattr(root, "strerror", None) or type(root).__name__, 80)
    return ServerError(f"can't reach {address} ({reason}). Check --url and the network.")
