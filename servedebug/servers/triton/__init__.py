"""NVIDIA Triton Inference Server."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from servedebug.servers.v2 import V2Server

if TYPE_CHECKING:
    from servedebug.core.model import Model, ModelList
    from servedebug.core.request import Call, Request
    from servedebug.core.wire import Route, Wire
    from servedebug.servers.base import Identity
    from servedebug.servers.editing import Editor
    from servedebug.servers.patterns import Pattern
    from servedebug.transport.link import Link


class Triton(V2Server):
    kind = "triton"
    title = "Triton"
    verbs = ("infer", "generate", "generate_stream")
    path_pattern = r"/v2/models/[^/]+(/versions/[0-9]+)?/(infer|generate|generate_stream)"
    binary_extension = True

    def describe(self, link: Link, identity: Identity, route: Route) -> Model:
        from servedebug.servers.triton.signature import describe

        return describe(link, route)

    def detail(self, link: Link, identity: Identity, model: Model) -> Model:
        from servedebug.servers.triton.signature import detail

        return detail(link, model)

    def load_folder(self, path: str, route: Route) -> Model | ModelList | None:
        from servedebug.servers.triton.repository import load_folder

        return load_folder(path, route)

    def load_text(self, text: str, document: Any, path: str) -> Model | None:
        from servedebug.servers.triton.repository import load_text

        return load_text(text, document, path)

    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        from servedebug.servers.triton.request import parse

        return parse(wire, model, route)

    def review(self, request: Request, model: Model | None) -> None:
        from servedebug.servers.triton.request import review

        review(request, model)

    def encode(self, call: Call, model: Model | None, route: Route) -> Wire:
        verb = call.verb or ("generate_stream" if model and model.decoupled else None)
        return super().encode(call._replace(verb=verb), model, route)

    def editor(self, wire: Wire, request: Request, model: Model | None, route: Route) -> Editor:
        from servedebug.servers.triton.generate import GenerateEditor

        return (
            GenerateEditor(wire, request) if request.form == "generate" else super().editor(wire, request, model, route)
        )

    def example_call(self, call: Call, model: Model) -> Call:
        from servedebug.servers.triton.parameters import lone_step

        return call._replace(parameters=lone_step(model)) if model.sequence else call

    def patterns(self) -> Sequence[Pattern]:
        from servedebug.servers.triton.errors import PATTERNS

        return PATTERNS
