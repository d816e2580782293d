"""Triton's inference endpoints. Most checks write and edit nothing, so that code is imported when it is called."""

from servedebug.core.model import Model
from servedebug.core.request import Call, Request
from servedebug.core.wire import Route, Wire
from servedebug.servers.editing import Editor
from servedebug.servers.openinference import STREAM_RPC
from servedebug.servers.openinference.paths import fault_of, path
from servedebug.servers.triton.example import example_call
from servedebug.servers.triton.parsing import parse, review

__all__ = ["editor", "encode", "example_call", "parse", "path", "path_fault", "review"]

_VERBS = ("infer", "generate", "generate_stream")
_PATH = r"/v2/models/[^/]+(/versions/[0-9]+)?/(infer|generate|generate_stream)"


def path_fault(path: str, model: Model | None) -> str | None:
    return fault_of(path, _PATH, _VERBS)


def encode(call: Call, model: Model | None, route: Route) -> Wire:
    from servedebug.servers.openinference import encode as v2_encode

    if not (model and model.decoupled):
        return v2_encode.encode(call, route, binary_extension=True)
    wire = v2_encode.encode(call._replace(verb=call.verb or "generate_stream"), route, binary_extension=True)
    return wire._replace(rpc=STREAM_RPC) if wire.rpc else wire


def editor(wire: Wire, request: Request) -> Editor:
    from servedebug.servers.openinference.editor import EntryEditor
    from servedebug.servers.triton.generate import GenerateEditor

    if request.form == "generate":
        return GenerateEditor(wire, request)
    return EntryEditor(wire, request, binary_extension=True)
