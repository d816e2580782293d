"""Ask a running server, over REST or gRPC."""

from dataclasses import replace
from typing import Any

from servedebug.core import limits
from servedebug.core.advice import option
from servedebug.core.errors import ModelError, ServerError
from servedebug.core.model import Listing, Model
from servedebug.core.text import listing, one_line, quote
from servedebug.core.wire import Reply, Route
from servedebug.servers.protocols import Identity, understood
from servedebug.servers.tfserving.paths import PREDICTION_SERVICE, model_path
from servedebug.servers.tfserving.signature import from_messages, from_metadata
from servedebug.transport.link import Link

DEFAULT_NAMES = ("model", "default")
_STATUS = "/tensorflow.serving.ModelService/GetModelStatus"
_STATES = {10: "START", 20: "LOADING", 30: "AVAILABLE", 40: "UNLOADING", 50: "END"}


def set_model_spec(spec: Any, route: Route) -> None:
    spec.name = route.model or ""
    spec.ClearField("version")
    spec.version_label = ""
    if route.version and route.version.isdecimal() and int(route.version[:40]) < 2**63:
        spec.version.value = int(route.version)
    elif route.version:
        spec.version_label = route.version


def _rpc(link: Link, method: str, route: Route, **fields: Any) -> tuple[Reply, Any]:
    from servedebug.formats.proto.classes import parse_binary
    from servedebug.servers.tfserving.messages import messages

    name = method.rpartition("/")[2]
    request = messages()[f"{name}Request"](**fields)
    if route.model:
        set_model_spec(request.model_spec, route)
    reply = link.call(method, request.SerializeToString(), limits.METADATA)
    return reply, parse_binary(messages()[f"{name}Response"], reply.body) if reply.status == 200 else None


def probe(link: Link) -> Identity | None:
    """No endpoint names the server, so it is known by how it refuses a call without a model."""
    if link.address.grpc:
        reply, _ = _rpc(link, _STATUS, Route())
        return Identity("tfserving") if b"ModelSpec" in reply.body else None
    reply, _ = link.fetch("/v1/models")
    return Identity("tfserving") if reply.status == 400 and b"Missing model name" in reply.body else None


def versions(link: Link, name: str) -> list[Listing]:
    with understood(link):
        if link.address.grpc:
            _, message = _rpc(link, _STATUS, Route(name))
            rows = (
                [(s.version, _STATES.get(s.state), s.status.error_message) for s in message.model_version_status]
                if message
                else []
            )
        else:
            reply, document = link.fetch(model_path(Route(name)))
            statuses = document.get("model_version_status", ()) if reply.status == 200 else ()
            rows = [
                (int(s["version"]), str(s["state"]), str(s.get("status", {}).get("error_message", "")))
                for s in statuses
            ]
    return [
        Listing(name, str(number), state, reason or None)
        for number, state, reason in sorted(rows, key=lambda row: row[0])
    ]


def list_models(link: Link, identity: Identity) -> list[Listing]:
    return [entry for name in DEFAULT_NAMES for entry in versions(link, name)]


def detail(link: Link, identity: Identity, model: Model) -> Model:
    return replace(model, versions=tuple(versions(link, model.name or "")))


def describe(link: Link, identity: Identity, route: Route) -> Model:
    if link.address.grpc:
        reply, document = _rpc(link, PREDICTION_SERVICE + "GetModelMetadata", route, metadata_field=["signature_def"])
        from_server = True
    else:
        reply, document = link.fetch(f"{model_path(route)}/metadata")
        from_server = isinstance(document, dict) and "error" in document
    if reply.status in (400, 404) and from_server:
        raise _absence(link, route)
    if reply.status != 200:
        raise link.refusal(reply)
    with understood(link):
        return _from_message(document) if link.address.grpc else from_metadata(document)


def _from_message(response: Any) -> Model:
    from servedebug.formats.proto.classes import parse_binary
    from servedebug.servers.tfserving.messages import messages

    definitions: Any = parse_binary(messages()["SignatureDefMap"], response.metadata["signature_def"].value)
    return Model(
        "tfserving",
        response.model_spec.name,
        from_messages(definitions.signature_def),
        str(response.model_spec.version.value),
    )


def _absence(link: Link, route: Route) -> Exception:
    name, known = quote(route.model), versions(link, route.model or "")
    exact = [entry for entry in known if route.version in (None, entry.version)]
    ready = [entry.version for entry in known if entry.state == "AVAILABLE"]
    if any(entry.state in ("START", "LOADING") for entry in exact):
        return ServerError(
            f"the model {name} is still loading. Try again, or pass {option('--wait', 'SECONDS')}.", "model-loading"
        )
    if ready and route.version:
        noun = "version" if route.version.isdecimal() else "label"
        help = f"Use the version {listing(ready)}, or leave it out."
        return ModelError(f"the model {name} has no {noun} {quote(route.version)} ready", help, "unknown-version")
    if known:
        reason = next((entry.reason for entry in known if entry.reason), "no version is available")
        return ModelError(
            f"the model {name} isn't served: {one_line(reason)}",
            "Correct that; the server's log has more.",
            "model-unavailable",
        )
    given = route.model or ""
    spellings = dict.fromkeys((given.lower(), given.replace("-", "_"), given.replace("_", "-"), *DEFAULT_NAMES))
    match = next((other for other in spellings if other != given and versions(link, other)), None)
    help = (
        f"Did you mean {quote(match)}?"
        if match
        else "TF Serving lists no models; use the --model_name or MODEL_NAME that it was started with."
    )
    return ModelError(f"the server has no model {name}", help, suggestion=None if match in DEFAULT_NAMES else match)
