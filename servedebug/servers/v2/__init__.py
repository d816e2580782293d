"""The Open Inference (KServe v2) wire format, which Triton and MLServer share. Their rules stay apart."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from servedebug.servers.base import Identity, Server
from servedebug.servers.urls import fault_cause

if TYPE_CHECKING:
    from servedebug.core.answer import Answer
    from servedebug.core.model import Listing, Model, Signature
    from servedebug.core.request import Call, Request
    from servedebug.core.wire import Reply, Route, Wire
    from servedebug.servers.editing import Editor
    from servedebug.transport.link import Link

SERVICE = "/inference.GRPCInferenceService/"


class V2Server(Server):
    verbs: tuple[str, ...]
    path_pattern: str
    binary_extension = False

    def probe(self, link: Link) -> Identity | None:
        from servedebug.servers.v2.metadata import identify

        return identify(link)

    def list_models(self, link: Link, identity: Identity) -> list[Listing]:
        from servedebug.servers.v2.metadata import list_models

        return list_models(link)

    def claims(self, wire: Wire) -> bool:
        ends = wire.body[:4096].replace(b"\0", b"") + wire.body[-1024:]
        return wire.rpc == "ModelInfer" or bool(re.search(rb"datatype|data_type|binary_data_size", ends))

    def route_of(self, wire: Wire) -> Route | None:
        from servedebug.servers.v2.messages import route_of

        return route_of(wire)

    def read_message(self, data: bytes, text: str | None) -> Wire | None:
        from servedebug.servers.v2.messages import read_message

        return read_message(data, text)

    def addressed(self, wire: Wire, route: Route) -> Wire:
        from servedebug.servers.v2.messages import addressed

        return addressed(wire, route)

    def method(self, wire: Wire) -> str:
        return f"{SERVICE}{wire.rpc}"

    def path(self, route: Route, request: Request | None) -> str:
        version = f"/versions/{quote(route.version, safe='')}" if route.version else ""
        return f"/v2/models/{quote(route.model or 'MODEL', safe='')}{version}/{(request and request.verb) or 'infer'}"

    def path_fault(self, path: str, model: Model | None) -> str | None:
        return (
            None
            if re.fullmatch(self.path_pattern, path.partition("?")[0])
            else fault_cause(path.partition("?")[0], self.verbs)
        )

    def encode(self, call: Call, model: Model | None, route: Route) -> Wire:
        from servedebug.servers.v2.encode import encode

        return encode(call, route, self.binary_extension)

    def editor(self, wire: Wire, request: Request, model: Model | None, route: Route) -> Editor:
        from servedebug.servers.v2.editor import EntryEditor

        return EntryEditor(wire, request, self.binary_extension)

    def decode(self, reply: Reply, signature: Signature | None) -> Answer | None:
        from servedebug.servers.v2.response import decode

        return decode(reply, signature)

    def wire_of_objects(self, inputs: Any, outputs: Any) -> Wire | None:
        from servedebug.servers.v2.client_objects import wire_of

        return wire_of(inputs, outputs)
