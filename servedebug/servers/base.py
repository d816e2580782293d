"""What every server folder offers. Importing one must stay cheap: `describe` needs no NumPy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from servedebug.core.errors import ServerError, UsageError

if TYPE_CHECKING:
    from servedebug.core.answer import Answer
    from servedebug.core.findings import Finding
    from servedebug.core.model import Listing, Model, ModelList, Signature
    from servedebug.core.request import Call, Request
    from servedebug.core.wire import Reply, Route, Wire
    from servedebug.servers.editing import Editor
    from servedebug.servers.patterns import Pattern
    from servedebug.transport.link import Link

# What reading a document of the wrong structure raises.
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


class Identity(NamedTuple):
    """What a probe found."""

    kind: str
    version: str | None = None
    document: Any = None


@contextmanager
def understood(link: Link) -> Iterator[None]:
    """Turn metadata of the wrong structure into a plain error."""
    try:
        yield
    except MALFORMED:
        raise ServerError(
            f"{link.address} answered with metadata that can't be read. Check that it is the model server, "
            "or pass --spec.",
            "bad-response",
        ) from None


class Server(ABC):
    kind: str
    title: str
    lists_models = True
    single_model = False
    names_signatures = False

    @abstractmethod
    def probe(self, link: Link) -> Identity | None:
        """Is this mine?"""

    @abstractmethod
    def list_models(self, link: Link, identity: Identity) -> list[Listing]: ...

    @abstractmethod
    def describe(self, link: Link, identity: Identity, route: Route) -> Model:
        """Raises ModelError if the server has no such model ready."""

    def detail(self, link: Link, identity: Identity, model: Model) -> Model:
        """Add what takes more calls, and `check` doesn't need."""
        return model

    def load_folder(self, path: str, route: Route) -> Model | ModelList | None:
        return None

    def load_text(self, text: str, document: Any, path: str) -> Model | None:
        """A saved signature; `document` is the text parsed, if it is JSON."""
        return None

    @abstractmethod
    def claims(self, wire: Wire) -> bool:
        """Does the request look as if it were written for me?"""

    def wire_of_objects(self, inputs: Any, outputs: Any) -> Wire | None:
        """The request that my client library's own objects make."""
        return None

    def route_of(self, wire: Wire) -> Route | None:
        """The model that a protobuf request names."""
        return None

    def read_message(self, data: bytes, text: str | None) -> Wire | None:
        """A gRPC request of mine, from its binary or text form."""
        return None

    @abstractmethod
    def path(self, route: Route, request: Request | None) -> str:
        """The URL path that serves this request."""

    @abstractmethod
    def path_fault(self, path: str, model: Model | None) -> str | None:
        """Why no request can be posted to this path, as a cause."""

    @abstractmethod
    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        """How would the server read these bytes?"""

    def review(self, request: Request, model: Model | None) -> None:  # noqa: B027
        """Add the rules that depend on how the inputs were matched."""

    @abstractmethod
    def encode(self, call: Call, model: Model | None, route: Route) -> Wire: ...

    @abstractmethod
    def editor(self, wire: Wire, request: Request, model: Model | None, route: Route) -> Editor: ...

    def addressed(self, wire: Wire, route: Route) -> Wire:
        """A protobuf request, naming this route's model."""
        return wire

    def method(self, wire: Wire) -> str:
        """The full name of a protobuf request's gRPC method."""
        raise UsageError(f"{self.title} has no gRPC API that servedebug speaks. Use its HTTP port.")

    @abstractmethod
    def decode(self, reply: Reply, signature: Signature | None) -> Answer | None:
        """None if the response isn't in my format."""

    @abstractmethod
    def patterns(self) -> Sequence[Pattern]:
        """The error texts that I print."""

    def example_call(self, call: Call, model: Model) -> Call:
        """Add what a valid request needs beside its inputs."""
        return call

    def review_answer(self, request: Request, answer: Answer) -> list[Finding]:
        return []

    def response_changes(self, old: Signature, new: Signature) -> list[tuple[str, str]]:
        """Breaks in the response's layout that the signatures don't spell out, by output."""
        return []

    def runner(self, model: Model | None, seconds: float) -> Any:
        raise UsageError("--run needs a TensorFlow SavedModel on disk. Pass its folder as --spec.")
