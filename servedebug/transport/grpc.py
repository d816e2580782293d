"""One gRPC call, with bytes in and bytes out."""

import re
from typing import Any

import grpc

from servedebug.core import limits
from servedebug.core.errors import ServerError
from servedebug.core.text import one_line
from servedebug.core.wire import Reply, header_of
from servedebug.readers.files import read_bytes
from servedebug.transport import http
from servedebug.transport.address import Address
from servedebug.transport.credentials import scrub, secrets_of
from servedebug.transport.link import Settings

HTTP_STATUS = {
    "OK": 200,
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "OUT_OF_RANGE": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
_NO_CONNECTION = re.compile(
    r"failed to connect|DNS|resolv|Socket closed|Connection re|Stream removed|GOAWAY|recvmsg|Cancelling all", re.I
)


def channel_arguments(address: Address, settings: Settings) -> tuple[str, Any, list[tuple[str, Any]]]:
    """The target, the TLS credentials if any, and the options."""
    largest = min(limits.RESPONSE.value, 2**31 - 1)
    options: list[tuple[str, Any]] = [
        ("grpc.max_send_message_length", -1),
        ("grpc.max_receive_message_length", largest),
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
    return grpc.secure_channel(target, credentials, options) if credentials else grpc.insecure_channel(target, options)


def metadata_of(settings: Settings) -> list[tuple[str, str]]:
    return [(name.lower(), value) for name, value in settings.headers.items() if name.lower() != "host"]


def call(channel: Any, address: Address, settings: Settings, method: str, body: bytes, limit: limits.Limit) -> Reply:
    rpc = method.rpartition("/")[2]
    try:
        return Reply(
            channel.unary_unary(method)(body, timeout=settings.timeout, metadata=metadata_of(settings)), {}, 200, rpc
        )
    except grpc.RpcError as error:
        code, details = error.code().name, error.details() or ""
    except ValueError:
        raise ServerError("gRPC can't carry one of the headers. Use plain ASCII names and values.", "usage") from None
    if code == "DEADLINE_EXCEEDED":
        raise http.timed_out(address, settings)
    if code == "RESOURCE_EXHAUSTED" and re.match(
        r"(CLIENT: |Stream removed \()?(CLIENT: )?Received message larger", details
    ):
        raise ServerError(limit.excess(f"the answer from {address}"), "over-limit")
    if code == "UNAVAILABLE" and _NO_CONNECTION.search(details):
        raise _diagnose(scrub(details, secrets_of(settings.headers)), address, settings)
    return Reply(details.encode(), {"grpc-status": code}, HTTP_STATUS.get(code, 500), rpc)


def _diagnose(details: str, address: Address, settings: Settings) -> ServerError:
    if "Connection refused" in details:
        return ServerError(f"nothing is listening at {address}. Start the server, or correct --url.")
    if re.search("DNS|resolv", details):
        return ServerError(f"the host {address.host} isn't known. Check its spelling in --url.", "unknown-host")
    if re.search("CERTIFICATE_VERIFY|[Hh]ostname [Vv]erification|Peer name", details):
        return ServerError(f"the certificate of {address} isn't trusted. Pass --cacert, or --insecure.", "tls")
    if "failed to connect" in details:
        tls = http.speaks_tls(address, settings.timeout)
        if tls != address.secure:
            wants = "expects TLS. Use grpcs" if tls else "doesn't speak TLS. Use grpc"
            return ServerError(f"{address} {wants}://{address.authority}.", "tls")
        plain = address._replace(scheme="https" if tls else "http")
        if http.speaks_http(plain, settings):
            return ServerError(f"{address} is an HTTP port, not gRPC. Use {plain}.", "http-port")
    return ServerError(
        f"the connection to {address} failed ({one_line(details, 100)}). Check the port and the server's log.",
        "connection-lost",
    )
