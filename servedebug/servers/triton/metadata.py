"""Ask a running Triton."""

from servedebug.core.model import Listing, Model
from servedebug.core.wire import Route
from servedebug.servers.openinference import metadata
from servedebug.servers.protocols import Identity
from servedebug.servers.triton import signature
from servedebug.transport.link import Link


def probe(link: Link) -> Identity | None:
    return metadata.identify(link)


def list_models(link: Link, identity: Identity) -> list[Listing]:
    return metadata.list_models(link)


def describe(link: Link, identity: Identity, route: Route) -> Model:
    return signature.describe(link, route)


def detail(link: Link, identity: Identity, model: Model) -> Model:
    return signature.detail(link, model)
