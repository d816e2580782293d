"""Where a request goes, and how we know."""

from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple, Protocol

from servedebug.core.advice import option
from servedebug.core.errors import ModelError, ServedebugError, UsageError
from servedebug.core.model import Model, ModelList
from servedebug.core.options import Spec
from servedebug.core.text import quote, suggest
from servedebug.core.wire import Route
from servedebug.servers.fronts import Front
from servedebug.servers.protocols import Identity
from servedebug.servers.registry import Server
from servedebug.transport.link import Link
from servedebug.transport.settings import Settings

if TYPE_CHECKING:
    from servedebug.core.findings import Finding
    from servedebug.core.request import Request
    from servedebug.core.result import Result


class StandIn(Protocol):
    """With --run, the model on disk that answers in a server's place."""

    def answer(self, request: "Request", review: "Callable[[Result], list[Finding]]") -> "Result":
        """`review` holds a result that succeeded against the signature."""

    def load_failure(self) -> "Result | None":
        """Start the model, and send it nothing. The error that any request would get, if it doesn't start."""


class Basis(Enum):
    """How we know which server it is."""

    SEEN = auto()  # it answered, now or when a snapshot was taken
    STATED = auto()  # by --server, or by the kind of model in --spec
    GUESSED = auto()  # from the look of the path or the body, which other servers share


class Target(NamedTuple):
    """Each step of resolving makes a fuller one. Without a model, `error` says why, unless none was wanted."""

    route: Route
    settings: Settings
    path: str | None = None  # the server's own part of a whole inference URL
    query: str = ""  # with its ?, of a URL in which no server's own path was recognised
    link: Link | None = None
    spec: Spec | None = None
    server: Server | None = None
    basis: Basis = Basis.GUESSED
    front: Front | None = None
    identity: Identity | None = None
    model: Model | None = None
    models: ModelList | None = None
    source: str | None = None
    error: ServedebugError | None = None
    local: StandIn | None = None

    @property
    def grpc(self) -> bool:
        return self.link is not None and self.link.address.grpc

    @property
    def title(self) -> str:
        """Who will answer, to start a sentence with."""
        if self.front:
            return self.front.title
        if self.server and self.basis is not Basis.GUESSED:
            return self.server.title
        return "The server"

    def url(self, path: str | None) -> str | None:
        return self.link.url(path) if self.link else path

    def require_model(self) -> Model:
        """For the commands that can do nothing without one."""
        if self.error:
            raise self.error
        if self.model is None:
            who = self.front.title if self.front else "the server"
            raise UsageError(f"{who} doesn't show the model's signature. Pass the model on disk as {option('--spec')}.")
        name = self.route.signature
        if name and not self.model.signature(name):
            _, help = suggest(name, [signature.name for signature in self.model.signatures], "signature")
            raise ModelError(f"the model has no signature {quote(name)}", help, "unknown-signature")
        return self.model
