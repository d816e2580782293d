"""The V2 endpoints of KServe's Python server. Of any other server of the protocol, we know only the wire format."""

from typing import Any

from servedebug.core import dtypes
from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.repairs import Path, Reencode, Rewrite, repair
from servedebug.core.request import Call, Request
from servedebug.core.text import quote
from servedebug.core.wire import Route, Wire
from servedebug.servers.editing import Editor
from servedebug.servers.envelope import report_type
from servedebug.servers.kserve.metadata import is_python_server
from servedebug.servers.openinference import columns, parsing
from servedebug.servers.openinference import encode as v2_encode
from servedebug.servers.openinference.columns import CONTENT_TYPE, TABLE
from servedebug.servers.openinference.datatypes import DTYPES
from servedebug.servers.openinference.editor import EntryEditor
from servedebug.servers.openinference.paths import fault_of, path

__all__ = ["editor", "encode", "example_call", "parse", "path", "path_fault", "review"]

_ANY_SERVER = parsing.Dialect("the server", known=False, binary=Effect.RISKY)
_PYTHON_SERVER = parsing.Dialect(
    "KServe", known=True, binary=None, datatypes=frozenset(DTYPES) - {"BF16"}, any_case=True, single_values=False
)
_AS_BINARY = (Reencode(), Rewrite(headers=v2_encode.BINARY_HEADERS))
_PYTHON_PATH = r"/v2/models/[^/]+(/versions/[^/]+)?/infer/?"


def path_fault(path: str, model: Model | None) -> str | None:
    return fault_of(path, _PYTHON_PATH if is_python_server(model) else parsing.PATH, ("infer",))


def parse(wire: Wire, model: Model | None, route: Route) -> Request:
    request = parsing.parse(wire, model, _PYTHON_SERVER if is_python_server(model) else _ANY_SERVER)
    if _is_table(request):
        columns.allow_either_rank(request, request.tensors)
        request.rules = request.rules._replace(unequal_rows=Effect.BREAKS)
    if is_python_server(model) and wire.rpc and _is_table(request):
        from servedebug.servers.kserve import typed_contents

        typed_contents.check(request, wire)
    return request


def _is_table(request: Request) -> bool:
    return request.parameters.get(CONTENT_TYPE) == TABLE


def review(request: Request, model: Model | None) -> None:
    parsing.review(request)
    if _is_table(request):
        columns.check_table(request)
    if not is_python_server(model):
        return
    if len(request.tensors) > 1 and not _is_table(request):
        columns.report_several_inputs(request, "without content_type pd, KServe's own runtimes read only the first")
    if request.over_http and not request.binary:
        _check_json(request)


def _check_json(request: Request) -> None:
    _check_parameters(request, request.parameters, ())
    for tensor in request.tensors:
        _check_parameters(request, tensor.parameters, tensor.entry)
        if tensor.dtype == "float16" and tensor.values and tensor.values.count:
            request.refuse(
                "unsupported-dtype",
                f"{quote(tensor.label)} is FP16, which KServe doesn't take in JSON",
                "Send it with the binary extension, or over gRPC.",
                cause="needs-binary",
                tensor=tensor.key,
                path=tensor.field("datatype"),
                repair=repair(f"sent {quote(tensor.label)} as binary data", *_AS_BINARY, safe=True),
            )


def _check_parameters(request: Request, parameters: dict[str, Any], holder: Path) -> None:
    for name, value in parameters.items():
        if not isinstance(value, (str, int, float)):
            path = (*holder, "parameters", name)
            report_type(request, value, path, "a string, a number or a boolean", "invalid-parameter")


def encode(call: Call, model: Model | None, route: Route) -> Wire:
    call = call._replace(verb="infer")
    if not is_python_server(model):
        return v2_encode.encode(call, route, binary_extension=False)
    # Older releases lack the binary extension, so it is only for what JSON can't carry.
    needs_binary = any(feed.dtype in dtypes.HALVES for feed in call.feeds)
    wire = v2_encode.encode(call._replace(compact=False), route, binary_extension=needs_binary)
    if not (call.grpc and call.parameters.get(CONTENT_TYPE) == TABLE):
        return wire
    from servedebug.servers.kserve import typed_contents

    return typed_contents.from_raw(wire)


def editor(wire: Wire, request: Request) -> Editor:
    return EntryEditor(wire, request, binary_extension=request.binary)


def example_call(call: Call, model: Model) -> Call:
    return columns.as_table(call)
