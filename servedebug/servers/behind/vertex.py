"""Vertex AI. :rawPredict passes any body on, and :predict only {"instances": [...], "parameters": ...}."""

from dataclasses import replace

from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.repairs import Rewrite, repair
from servedebug.core.request import Call, Request
from servedebug.core.wire import JSON_HEADERS, Route, Wire
from servedebug.formats.json.document import Document
from servedebug.formats.json.literal import to_body
from servedebug.formats.json.nested import is_list
from servedebug.servers.behind import hosted, plain
from servedebug.servers.behind.plain import TF_SERVING


class Adapter(hosted.Adapter):
    vendor = "vertex-ai"
    added_keys = frozenset({"deployedModelId", "model", "modelDisplayName", "modelVersionId"})

    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        request = super().parse(wire, model, route)
        path, colon, verb = (wire.path or "").partition("?")[0].rpartition(":")
        if verb not in ("predict", "explain") or request.partial:
            return request
        # These belong to Vertex AI's envelope, so a backend that ignores them has no fault to find.
        request = replace(request, findings=[found for found in request.findings if found.path != ("parameters",)])
        root = request.source.root if isinstance(request.source, Document) else None
        if not (isinstance(root, dict) and is_list(root.get("instances"))):
            raw = f"{path}{colon}rawPredict"
            is_backends = self.backend is not None and request.complete and request.form != "lifted"
            request.add(
                "wrong-envelope",
                Effect.BREAKS,
                f'Vertex AI\'s :{verb} takes a list of "instances", and the body has none',
                'Send {"instances": [...]}, or post any other body to :rawPredict.',
                cause="vertex-envelope",
                path=(),
                repair=repair("changed the verb to :rawPredict", Rewrite(path=raw), safe=True) if is_backends else None,
            )
        return request

    def encode(self, call: Call, model: Model | None, route: Route) -> Wire:
        if self.backend not in (None, TF_SERVING) or not call.parameters:
            return super().encode(call._replace(columnar=False), model, route)
        call._replace(parameters={}).refuse_extras("Vertex AI's envelope")
        return Wire(to_body(plain.as_instances(call) | {"parameters": dict(call.parameters)}), JSON_HEADERS)
