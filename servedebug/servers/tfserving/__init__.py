"""TensorFlow Serving."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from servedebug.servers.base import Identity, Server
from servedebug.servers.urls import fault_cause

if TYPE_CHECKING:
    from servedebug.core.answer import Answer
    from servedebug.core.model import Listing, Model, ModelList, Signature
    from servedebug.core.request import Call, Request
    from servedebug.core.wire import Reply, Route, Wire
    from servedebug.servers.editing import Editor
    from servedebug.servers.patterns import Pattern
    from servedebug.transport.link import Link

PREDICTION_SERVICE = "/tensorflow.serving.PredictionService/"
VERBS = ("predict", "classify", "regress")
# The server matches the path without regard to case, and then compares the verb exactly.
_PATH = re.compile(r"(?i:/v1/models/[^/:]+(?:/versions/([0-9]+)|/labels/[^/:]+)?):(?:predict|classify|regress)")


def model_path(route: Route) -> str:
    name = quote(route.model or "MODEL", safe="", errors="replace")
    version = (
        f"/{'versions' if route.version.isdecimal() else 'labels'}/{quote(route.version, safe='')}"
        if route.version
        else ""
    )
    return f"/v1/models/{name}{version}"


class TFServing(Server):
    kind = "tfserving"
    title = "TF Serving"
    lists_models = False
    names_signatures = True

    def probe(self, link: Link) -> Identity | None:
        from servedebug.servers.tfserving.live import identify

        return identify(link)

    def list_models(self, link: Link, identity: Identity) -> list[Listing]:
        from servedebug.servers.tfserving.live import default_models

        return default_models(link)

    def describe(self, link: Link, identity: Identity, route: Route) -> Model:
        from servedebug.servers.tfserving.live import describe

        return describe(link, route)

    def detail(self, link: Link, identity: Identity, model: Model) -> Model:
        from dataclasses import replace

        from servedebug.servers.tfserving.live import versions

        return replace(model, versions=tuple(versions(link, model.name or "")))

    def load_folder(self, path: str, route: Route) -> Model | ModelList | None:
        from servedebug.servers.tfserving.saved_model import load_folder

        return load_folder(path, route)

    def load_text(self, text: str, document: Any, path: str) -> Model | None:
        from servedebug.servers.tfserving.cli_text import read_cli_text
        from servedebug.servers.tfserving.signature import from_metadata

        if isinstance(document, dict):
            return from_metadata(document) if "metadata" in document else None
        return read_cli_text(text)

    def claims(self, wire: Wire) -> bool:
        keys = rb"""\b(instances|signature_name|examples)\b|inputs\W*\{|inputs[\\"':\s]*\[\s*[\[0-9-]"""
        return (wire.rpc or "").lower().startswith(VERBS) or bool(re.search(keys, wire.body[:4096].replace(b"\0", b"")))

    def route_of(self, wire: Wire) -> Route | None:
        from servedebug.servers.tfserving.grpc_request import route_of

        return route_of(wire)

    def read_message(self, data: bytes, text: str | None) -> Wire | None:
        from servedebug.servers.tfserving.grpc_request import read_message

        return read_message(data, text)

    def addressed(self, wire: Wire, route: Route) -> Wire:
        from servedebug.servers.tfserving.grpc_request import addressed

        return addressed(wire, route)

    def method(self, wire: Wire) -> str:
        return f"{PREDICTION_SERVICE}{wire.rpc}"

    def path(self, route: Route, request: Request | None) -> str:
        return f"{model_path(route)}:{(request and request.verb) or 'predict'}"

    def path_fault(self, path: str, model: Model | None) -> str | None:
        match = _PATH.fullmatch(path)
        if match and (len(match[1] or "") > 40 or int(match[1] or 0) >= 2**63):
            return "bad-version"
        return None if match else fault_cause(path, VERBS)

    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        from servedebug.servers.tfserving import request

        if wire.rpc:
            from servedebug.servers.tfserving import grpc_request

            return grpc_request.parse(wire, model, route)
        return request.parse(wire, model, route)

    def review(self, request: Request, model: Model | None) -> None:
        from servedebug.servers.tfserving.writable import review

        review(request)

    def encode(self, call: Call, model: Model | None, route: Route) -> Wire:
        from servedebug.servers.tfserving.encode import encode

        return encode(call, route)

    def editor(self, wire: Wire, request: Request, model: Model | None, route: Route) -> Editor:
        from servedebug.servers.tfserving.editor import MessageEditor, RestEditor

        return MessageEditor(wire, request) if wire.rpc else RestEditor(wire, request)

    def decode(self, reply: Reply, signature: Signature | None) -> Answer | None:
        from servedebug.servers.tfserving.response import decode

        return decode(reply, signature)

    def patterns(self) -> Sequence[Pattern]:
        from servedebug.servers.tfserving.errors import PATTERNS

        return PATTERNS

    def example_call(self, call: Call, model: Model) -> Call:
        verb = ((call.signature and call.signature.method) or "").rpartition("/")[2]
        # Only an answer in columns is sure to hold several outputs, whatever their sizes turn out to be.
        columnar = bool(call.signature and len(call.signature.outputs) > 1)
        return call._replace(verb=verb if verb in VERBS else "predict", columnar=columnar)

    def response_changes(self, old: Signature, new: Signature) -> list[tuple[str, str]]:
        added = [spec.name for spec in new.outputs if not old.output(spec.name)]
        if len(old.outputs) != 1 or len(new.outputs) < 2:
            return []
        return [(name, 'a second output turns each row of "predictions" into an object') for name in added[:1]]

    def runner(self, model: Model | None, seconds: float) -> Any:
        from servedebug.servers.tfserving.run import Runner
        from servedebug.servers.tfserving.saved_model import is_saved_model

        if model and model.source and is_saved_model(model.source):
            return Runner(model.source, seconds)
        return super().runner(model, seconds)
