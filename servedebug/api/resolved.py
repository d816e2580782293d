"""Where a request goes."""

from dataclasses import dataclass

from servedebug.core.errors import ServedebugError
from servedebug.core.model import Model, ModelList
from servedebug.core.wire import Route
from servedebug.servers.base import Identity, Server
from servedebug.transport.credentials import redact_url
from servedebug.transport.link import Link


@dataclass
class Resolved:
    """Without a model, `error` says why, unless none was wanted."""

    server: Server | None
    route: Route
    path: str | None = None
    model: Model | None = None
    link: Link | None = None
    identity: Identity | None = None
    source: str | None = None
    error: ServedebugError | None = None
    front: str | None = None  # what stands before a backend that we can't see
    models: ModelList | None = None

    def url(self, path: str | None) -> str | None:
        if self.link is None:
            return path and redact_url(path)
        own = "" if self.link.address.grpc or not path else "/" + path.lstrip("/")
        return redact_url(f"{self.link.address}{own}")
