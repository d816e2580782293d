"""gRPC calls, with bytes in and bytes out."""

import queue
import re
import threading
from collections.abc import Iterator
from typing import Any

import grpc

from servedebug.core import limits
from servedebug.core.advice import option, switch
from servedebug.core.errors import ServerError
from servedebug.core.text import one_line
from servedebug.core.wire import Reply, header_of
from servedebug.formats.files import read_bytes
from servedebug.transport import failures
from servedebug.transport.address import Address
from servedebug.transport.credentials import scrub
from servedebug.transport.settings import Settings

_LONGEST_ERROR = 16 * limits.MIB  # an error travels as metadata, of which gRPC takes 8 KiB unless told
_LARGEST_MESSAGE = 2**31 - 1


def _largest_answer() -> int:
    return min(limits.RESPONSE.value, _LARGEST_MESSAGE)


def channel_arguments(address: Address, settings: Settings) -> tuple[str, Any, list[tuple[str, Any]]]:
    """The target, the TLS credentials if any, and the options."""
    options: list[tuple[str, Any]] = [
        ("grpc.max_send_message_length", -1),
        ("grpc.max_receive_message_length", _largest_answer()),
        ("grpc.max_metadata_size", _LONGEST_ERROR),
        ("grpc.absolute_max_metadata_size", _LONGEST_ERROR + 1),
        ("grpc.enable_http_proxy", int(settings.use_proxies)),
        ("grpc.use_local_subchannel_pool", 1),
    ]
    host, name = header_of(settings.headers, "Host"), address.host
    credentials = None
    if address.secure:
        root, chain, key = (
            read_bytes(path) if path else None
            for path in (settings.cacert, settings.cert, settings.key or settings.cert)
        )
        if settings.insecure:
            root, name = _presented_certificate(address, settings)
        credentials = grpc.ssl_channel_credentials(root, key, chain)
        if host or settings.insecure:
            options.append(("grpc.ssl_target_name_override", name))
    if host:
        options.append(("grpc.default_authority", host))
    return address._replace(port=address.endpoint[1]).authority, credentials, options


def _presented_certificate(address: Address, settings: Settings) -> tuple[bytes, str]:
    """gRPC can't skip verification, so --insecure trusts whatever certificate the server shows, under its own name."""
    import socket
    import ssl

    def handshake(context: ssl.SSLContext, binary: bool) -> Any:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE if binary else ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.set_alpn_protocols(["h2"])
        if settings.cert:
            context.load_cert_chain(settings.cert, settings.key)
        with (
            socket.create_connection(address.endpoint, settings.timeout) as plain,
            context.wrap_socket(plain, server_hostname=address.host) as tls,
        ):
            return tls.getpeercert(binary)

    try:
        pem = ssl.DER_cert_to_PEM_cert(handshake(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), True))
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.load_verify_locations(cadata=pem)
        details = handshake(trusting, False)
    except OSError as error:
        raise ServerError(
            f"no TLS connection to {address} ({one_line(str(error), 80)}). Check the port, or use grpc://.", "tls"
        ) from None
    names = [value for _, value in details.get("subjectAltName", ())]
    names += [value for part in details.get("subject", ()) for key, value in part if key == "commonName"]
    return pem.encode(), next(iter(names), address.host).replace("*", "any")


def open_channel(address: Address, settings: Settings) -> Any:
    target, credentials, options = channel_arguments(address, settings)
    if credentials:
        return grpc.secure_channel(target, credentials, options)
    return grpc.insecure_channel(target, options)


def _metadata(settings: Settings) -> list[tuple[str, str]]:
    return [(name.lower(), value) for name, value in settings.headers.items() if name.lower() != "host"]


def call(channel: Any, address: Address, settings: Settings, method: str, body: bytes) -> Reply:
    try:
        answer = channel.unary_unary(method)(body, timeout=settings.timeout, metadata=_metadata(settings))
    except grpc.RpcError as error:
        return _refusal(error, channel, address, settings, method)
    except ValueError:
        raise _bad_header() from None
    return Reply(answer, {}, 200, _rpc_of(method))


def stream(channel: Any, address: Address, settings: Settings, method: str, body: bytes) -> Iterator[Reply]:
    """Send one message on a bidirectional stream, and yield each answer. The time-out is for the wait between two."""
    try:
        answers = channel.stream_stream(method)(iter([body]), metadata=_metadata(settings))
    except ValueError:
        raise _bad_header() from None
    arrived: queue.SimpleQueue[bytes | grpc.RpcError | None] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(answers, arrived), daemon=True).start()
    try:
        while isinstance(answer := arrived.get(timeout=settings.timeout), bytes):
            yield Reply(answer, {}, 200, _rpc_of(method))
    except queue.Empty:
        raise failures.timed_out(address, settings.timeout) from None
    finally:
        answers.cancel()  # or a model would go on generating for a reader that has left
    if answer is not None:
        yield _refusal(answer, channel, address, settings, method)


def _receive(answers: Any, arrived: "queue.SimpleQueue[Any]") -> None:
    """Pass on each message, and then the error, or None for a clean end."""
    size = 0
    try:
        for answer in answers:
            size += len(answer)
            if size > limits.RESPONSE.value:
                arrived.put(_OverLimit())
                return
            arrived.put(answer)
    except grpc.RpcError as error:
        arrived.put(error)
    else:
        arrived.put(None)


class _OverLimit(Exception):
    """The messages of a stream are together more than an answer may be."""


def _rpc_of(method: str) -> str:
    return method.rpartition("/")[2]


def _bad_header() -> ServerError:
    return ServerError("gRPC can't carry one of the headers. Use plain ASCII names and values.", "usage")


def _refusal(error: Any, channel: Any, address: Address, settings: Settings, method: str) -> Reply:
    """The server's status as a reply. Raises where the status is the client library's own."""
    if isinstance(error, _OverLimit):
        raise failures.over_limit(address, limits.RESPONSE)
    code, details = error.code().name, error.details() or ""
    if code == "DEADLINE_EXCEEDED" and (not details or "deadline exceeded" in details.lower()):
        raise failures.timed_out(address, settings.timeout) from None
    too_large = failures.TOO_LARGE.search(details)
    if too_large and int(too_large["limit"]) == _largest_answer():  # with any other limit, it is the server's
        raise failures.over_limit(address, limits.RESPONSE) from None
    if code == "UNAVAILABLE" and _is_our_own(details, channel):
        raise _diagnose(scrub(details), address, settings) from None
    return Reply(details.encode(), {"grpc-status": code}, failures.http_status(code, details), _rpc_of(method))


def _is_our_own(details: str, channel: Any) -> bool:
    """A model that calls another service passes on the very same words, but then our own connection stands."""
    if failures.DROPPED.match(details):
        return True
    if not failures.NEVER_CONNECTED.match(details):
        return False
    states: queue.SimpleQueue[Any] = queue.SimpleQueue()
    channel.subscribe(report := states.put)
    try:
        return bool(states.get() != grpc.ChannelConnectivity.READY)
    finally:
        channel.unsubscribe(report)


def _diagnose(details: str, address: Address, settings: Settings) -> ServerError:
    if "Connection refused" in details:
        return failures.not_listening(address)
    if re.search("DNS|resol", details):
        return failures.unknown_host(address)
    if re.search("CERTIFICATE_VERIFY|[Hh]ostname [Vv]erification|Peer name", details):
        return ServerError(
            f"the certificate of {address} isn't trusted. Pass {option('--cacert')}, or {switch('--insecure')}.", "tls"
        )
    if "failed to connect" in details and (mismatch := _other_protocol(address, settings)):
        return mismatch
    return ServerError(
        f"the connection to {address} failed ({one_line(details, 100)}). Check the port and the server's log.",
        "connection-lost",
    )


def _other_protocol(address: Address, settings: Settings) -> ServerError | None:
    from servedebug.transport import http_faults

    tls = http_faults.speaks_tls(address, settings.timeout)
    if tls and not address.secure:
        return ServerError(f"{address} expects TLS. Use grpcs://{address.authority}.", "tls")
    if address.secure and not tls:
        return ServerError(f"{address} doesn't speak TLS. Use grpc://{address.authority}.", "tls")
    over_http = address._replace(scheme="https" if tls else "http")
    if http_faults.speaks_http(over_http, settings):
        return ServerError(f"{address} is an HTTP port, not gRPC. Use {over_http}.", "http-port")
    return None
