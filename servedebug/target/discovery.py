"""Find out which server is at an address, or on the usual local ports."""

from collections.abc import Iterator
from typing import NamedTuple

from servedebug.core.advice import option
from servedebug.core.errors import ServerError, UsageError
from servedebug.core.options import from_environment
from servedebug.core.wire import Reply
from servedebug.servers import registry, strangers
from servedebug.servers.protocols import Identity
from servedebug.transport.address import Address
from servedebug.transport.link import NO_USABLE_ANSWER, Link, Settings

_LOCAL_TIMEOUT = 2.0


class Endpoint(NamedTuple):
    link: Link
    identity: Identity | None  # None: something answers, and doesn't say what it is
    rest: str = ""  # the part of the URL's path that turned out not to be a prefix


def _identify(link: Link, first: str | None) -> Identity | None:
    for server in sorted(registry.PROTOCOLS, key=lambda server: server.kind != first):
        if identity := server.metadata.probe(link):
            return identity
    return None


def connect(address: Address, settings: Settings, first: str | None, prefix_certain: bool) -> Endpoint:
    """A path without a server's own marker may be all prefix, or end in a route."""
    parts = address.prefix.split("/")
    prefixes = [address.prefix] if prefix_certain else ["/".join(parts[:end]) for end in range(len(parts), 0, -1)][:6]
    for prefix in prefixes:
        link = Link(address._replace(prefix=prefix), settings)
        try:
            identity = _identify(link, first)
        except ServerError as error:
            if error.code != "grpc-port" or not address.assumed:
                raise
            link = Link(address._replace(scheme="grpc", prefix=""), settings)
            identity = _identify(link, first)
        if identity or link.address.grpc:
            return Endpoint(link, identity, address.prefix[len(prefix) :])
    return Endpoint(Link(address, settings), None)


def stranger_at(root: Link) -> strangers.Stranger | None:
    if root.address.grpc:
        return None
    try:
        return strangers.identify(root)
    except ServerError:  # the diagnosis of the URL itself says more
        return None


def not_a_model_server(link: Link) -> ServerError:
    if link.address.grpc:
        reply: Reply = link.call("/inference.GRPCInferenceService/ServerLive", b"")
        return link.refusal(reply._replace(body=reply.body or b"no answer"))
    reply = link.fetch("/v2")[0]
    if reply.status not in NO_USABLE_ANSWER:
        metrics = link.fetch("/metrics")[0]
        if metrics.status == 200 and (
            b"# HELP" in metrics.body[:4096] or "version=0.0.4" in (metrics.header("Content-Type") or "")
        ):
            return ServerError(
                f"{link.address} is a metrics port. Use the inference port: on Triton, 8000 or 8001.", "metrics-port"
            )
    return link.refusal(reply)


def usual_ports() -> list[tuple[str | None, int]]:
    """SERVEDEBUG_PORTS replaces them: `8000,tfserving:9501`, or `none`."""
    text = from_environment("PORTS")
    if text is None:
        return list(registry.usual_ports())
    entries = [entry.strip().rpartition(":") for entry in text.split(",") if text != "none"]
    if not all(port.isdecimal() and 0 < int(port[:6]) < 65536 for _, _, port in entries):
        raise UsageError("SERVEDEBUG_PORTS must list ports, such as 8000,tfserving:9501, or be none.")
    return [(kind or None, int(port)) for kind, _, port in entries]


def search(settings: Settings, first: str | None, only: str | None) -> Iterator[Endpoint]:
    """Each model server on the usual ports, those of the kind `first` before the others."""
    quick = settings._replace(timeout=min(settings.timeout, _LOCAL_TIMEOUT), use_proxies=False)
    others = []
    for kind, port in sorted(usual_ports(), key=lambda entry: entry[0] != first):
        try:
            link, identity, _ = connect(Address("http", "localhost", port, assumed=True), quick, kind, True)
        except ServerError:
            continue
        if identity and only in (None, identity.kind):
            endpoint = Endpoint(Link(link.address, settings._replace(use_proxies=False)), identity)
            if first in (None, identity.kind):
                yield endpoint
            else:
                others.append(endpoint)
    yield from others


def nothing_found() -> ServerError:
    ports = ", ".join(str(port) for _, port in usual_ports())
    where = f"no model server answers on localhost (ports {ports})" if ports else "no server was named"
    return ServerError(
        f"{where}. Pass {option('--url')}, set SERVEDEBUG_URL, or pass a model on disk as {option('--spec')}.",
        "no-server",
    )
