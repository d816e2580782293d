"""MLServer, KServe and other Open Inference servers: Triton's wire format, and few of its rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from servedebug.servers.base import Identity, understood
from servedebug.servers.v2 import V2Server

if TYPE_CHECKING:
    from servedebug.core.model import Model
    from servedebug.core.request import Request
    from servedebug.core.wire import Route, Wire
    from servedebug.servers.patterns import Pattern
    from servedebug.transport.link import Link


def _all_required(model: Model) -> Model:
    """The protocol has no optional inputs, and no server here enforces the required ones."""
    signature = model.signatures[0]
    inputs = tuple(spec._replace(optional=False) for spec in signature.inputs)
    return replace(model, signatures=(signature._replace(inputs=inputs),))


class OpenInference(V2Server):
    kind = "kserve"
    title = "The Open Inference server"
    verbs: tuple[str, ...] = ("infer",)
    path_pattern = r"/v2/models/[^/]+(/versions/[^/]+)?/(infer|infer_stream|generate|generate_stream)/?"
    rules_known = False

    def describe(self, link: Link, identity: Identity, route: Route) -> Model:
        from servedebug.servers.v2 import metadata

        document = metadata.fetch_metadata(link, route)
        with understood(link):
            return _all_required(metadata.from_metadata(document, self.kind, route.version))

    def load_text(self, text: str, document: Any, path: str) -> Model | None:
        from servedebug.servers.v2 import metadata

        if not metadata.is_metadata(document):
            return None
        is_mlservers = "parameters" in document or "implementation" in document
        return _all_required(metadata.from_metadata(document, "mlserver" if is_mlservers else "kserve"))

    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        from servedebug.servers.openinference.request import parse

        return parse(wire, model, self.title if self.rules_known else "the server", self.rules_known)

    def patterns(self) -> Sequence[Pattern]:
        from servedebug.servers.openinference.errors import PATTERNS

        return PATTERNS


class MLServer(OpenInference):
    kind = "mlserver"
    title = "MLServer"
    rules_known = True
