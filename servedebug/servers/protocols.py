"""What a server's folder offers. Each protocol is met by a module, which `parts` names."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from servedebug.core.advice import option
from servedebug.core.errors import ServerError

if TYPE_CHECKING:
    from servedebug.core.findings import Finding
    from servedebug.core.model import Listing, Model, ModelList, Signature
    from servedebug.core.request import Call, Request
    from servedebug.core.result import Result
    from servedebug.core.wire import Reply, Route, Wire
    from servedebug.servers.editing import Editor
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
            f"or pass {option('--spec')}.",
            "bad-response",
        ) from None


class Metadata(Protocol):
    """Asks a running server what it is and what it serves."""

    def probe(self, link: Link) -> Identity | None:
        """Which server is this, if it speaks my protocol?"""

    def list_models(self, link: Link, identity: Identity) -> list[Listing]: ...

    def describe(self, link: Link, identity: Identity, route: Route) -> Model:
        """Raises ModelError if the server has no such model ready."""

    def detail(self, link: Link, identity: Identity, model: Model) -> Model:
        """Add what takes more calls, and `check` doesn't need."""


class Requests(Protocol):
    """Reads and writes requests, and knows the server's rules for them."""

    def path(self, route: Route, request: Request | None) -> str:
        """The URL path that serves this request."""

    def path_fault(self, path: str, model: Model | None) -> str | None:
        """Why no request can be posted to this path, as a key of `urls.PATH_FAULTS`."""

    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        """How would the server read these bytes?"""

    def review(self, request: Request, model: Model | None) -> None:
        """Add the findings that depend on how the inputs were matched."""

    def encode(self, call: Call, model: Model | None, route: Route) -> Wire:
        """Write all of a call, or raise NotConvertible."""

    def editor(self, wire: Wire, request: Request) -> Editor: ...

    def example_call(self, call: Call, model: Model) -> Call:
        """Add what a valid request needs beside its inputs."""


class Responses(Protocol):
    def decode(self, reply: Reply, signature: Signature | None) -> Result | None:
        """None if the response isn't in my format."""

    def review_result(self, request: Request, result: Result) -> list[Finding]:
        """What is odd about this answer to this request."""

    def layout_changes(self, old: Signature, new: Signature) -> dict[str, str]:
        """Breaks in the response's layout that the signatures don't spell out, by output."""


class Adapter(Requests, Responses, Protocol):
    """Stands in for a backend's requests and responses, where they pass through a front."""


class Conventions(Protocol):
    """Optional: what a request that we write needs beside its data."""

    def complete(self, call: Call) -> Call: ...


class ModelFiles(Protocol):
    """Reads the server's models from disk, in `target/disk`. None means that it isn't mine."""

    def load_folder(self, path: str, route: Route) -> Model | ModelList | None: ...

    def load_text(self, text: str, document: Any, path: str) -> Model | None:
        """A saved signature; `document` is the text parsed, if it is JSON."""


class TextStreams(Protocol):
    """Optional: text that comes in pieces over HTTP."""

    def text_output(self, request: Request) -> str | None:
        """The name of the output that `text_reader` reads."""

    def text_reader(self, request: Request) -> Callable[[bytes], str] | None:
        """Gives the new text in each piece as it arrives. None if the answer is no stream of text."""


class MessageStreams(Protocol):
    """Optional: answers that come as several gRPC messages."""

    def method(self, model: Model) -> str | None:
        """The gRPC method for this model, if it answers with a stream."""

    def joined(self, messages: list[bytes], signature: Signature | None) -> Result:
        """The messages of that method, as one result."""


class Rpc(Protocol):
    """Optional: the server's gRPC API."""

    SERVICE: str

    def read_message(self, data: bytes, text: str | None) -> Wire | None:
        """A request of mine, from its binary or text form."""

    def route_of(self, wire: Wire) -> Route:
        """The model that a request names."""

    def addressed(self, wire: Wire, route: Route) -> Wire:
        """The request, naming this route's model."""


class PrintedMessages(Protocol):
    """Optional: the server's gRPC messages as tools print them, in protobuf's text or JSON form."""

    def request_class(self, rpc: str) -> Any | None:
        """The protobuf class of this method's requests. None if the method isn't mine."""

    def rpc_of_json(self, text: str) -> str | None:
        """The method that a request in JSON form is for. None if the request isn't mine."""

    def response(self, body: bytes) -> Reply | None:
        """A printed response, as the reply that it stands for. None if it isn't mine."""
