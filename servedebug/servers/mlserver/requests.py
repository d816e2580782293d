"""MLServer's inference endpoints."""

from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.request import Call, Request
from servedebug.core.wire import Route, Wire
from servedebug.servers.editing import Editor
from servedebug.servers.mlserver import content_types, conventions
from servedebug.servers.openinference import encode as v2_encode
from servedebug.servers.openinference import parsing
from servedebug.servers.openinference.datatypes import DTYPES
from servedebug.servers.openinference.editor import EntryEditor
from servedebug.servers.openinference.paths import fault_of, path

__all__ = ["editor", "encode", "example_call", "parse", "path", "path_fault", "review"]

_DIALECT = parsing.Dialect("MLServer", known=True, binary=Effect.REFUSED, datatypes=frozenset(DTYPES) - {"BF16"})


def path_fault(path: str, model: Model | None) -> str | None:
    return fault_of(path, parsing.PATH, ("infer",))


def parse(wire: Wire, model: Model | None, route: Route) -> Request:
    request = parsing.parse(wire, model, _DIALECT)
    content_types.prepare(request)
    return request


def review(request: Request, model: Model | None) -> None:
    parsing.review(request)
    content_types.review(request)


def encode(call: Call, model: Model | None, route: Route) -> Wire:
    if call.grpc:
        call = conventions.text_stays_text(call)
    return v2_encode.encode(call._replace(verb="infer"), route, binary_extension=False)


def editor(wire: Wire, request: Request) -> Editor:
    return EntryEditor(wire, request, binary_extension=False)


def example_call(call: Call, model: Model) -> Call:
    return conventions.example_call(call)
