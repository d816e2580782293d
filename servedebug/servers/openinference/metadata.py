"""The metadata calls, over HTTP or gRPC, as the same JSON."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import quote as escape

from servedebug.core import dtypes, limits
from servedebug.core.advice import command, option
from servedebug.core.errors import ModelError, ServerError
from servedebug.core.model import Listing, Model, Signature, TensorSpec
from servedebug.core.snapshot import optional, read_shape, typed
from servedebug.core.text import listing, one_line, quote, suggest
from servedebug.core.wire import Reply, Route
from servedebug.servers.openinference import SERVICE
from servedebug.servers.protocols import Identity, understood
from servedebug.transport.link import Link

_EXPLICIT_MODE = "With --model-control-mode=explicit, only the models named by --load-model are loaded at the start."
_LONGEST_REASON = 5000


def call_rpc(link: Link, method: str, **fields: Any) -> tuple[Reply, Any]:
    from google.protobuf.json_format import MessageToDict
    from tritonclient.grpc import service_pb2

    from servedebug.formats.proto.classes import parse_binary

    request = getattr(service_pb2, f"{method}Request")(**fields)
    reply = link.call(SERVICE + method, request.SerializeToString(), limits.METADATA)
    if reply.status != 200:
        return reply, {"error": reply.body.decode(errors="replace")}
    response = parse_binary(getattr(service_pb2, f"{method}Response"), reply.body)
    return reply, response and MessageToDict(response, preserving_proto_field_name=True)


def identify(link: Link) -> Identity | None:
    reply, document = call_rpc(link, "ServerMetadata") if link.address.grpc else link.fetch("/v2")
    if reply.status != 200 or not isinstance(document, dict) or not isinstance(document.get("name"), str):
        return None
    if "version" not in document and "extensions" not in document:
        return None
    return Identity(_kind_of(document), str(document.get("version") or "") or None, document)


def _kind_of(document: dict[str, Any]) -> str:
    name = document["name"].lower()
    # Triton's name is a flag; this extension is its alone.
    if name == "triton" or "schedule_policy" in str(document.get("extensions")):
        return "triton"
    return "mlserver" if name == "mlserver" else "kserve"


def list_models(link: Link) -> list[Listing]:
    """The repository's index; empty where the server has none, or keeps it to itself."""
    if link.address.grpc:
        reply, document = call_rpc(link, "RepositoryIndex")
        document = (document or {}).get("models", [])
    else:
        reply, document = link.fetch("/v2/repository/index", b"{}")
    if reply.status != 200:
        return []
    with understood(link):
        return [
            Listing(typed(entry["name"], str), *(optional(entry.get(key), str) or None for key in Listing._fields[1:]))
            for entry in typed(document, list)
        ]


def model_call(link: Link, route: Route, config: bool = False) -> tuple[Reply, Any]:
    if link.address.grpc:
        reply, document = call_rpc(
            link, "ModelConfig" if config else "ModelMetadata", name=route.model, version=route.version
        )
        return reply, document.get("config") if config and document else document
    version = f"/versions/{escape(route.version, safe='')}" if route.version else ""
    return link.fetch(
        f"/v2/models/{escape(route.model or '', safe='', errors='replace')}{version}{'/config' if config else ''}"
    )


def fetch_metadata(link: Link, route: Route) -> Any:
    reply, document = model_call(link, route)
    if reply.status != 200:
        raise failure(link, route, reply, document, list_models)
    return document


def failure(
    link: Link, route: Route, reply: Reply, document: Any, models_at: Callable[[Link], list[Listing]]
) -> Exception:
    """Why a model's metadata didn't come."""
    from_server = isinstance(document, dict) and bool({"error", "detail"} & document.keys())
    is_absent = reply.status in (400, 404) or (reply.status == 503 and "unknown model" in json.dumps(document))
    if from_server and is_absent:
        return _absence(models_at(link), route)
    return link.refusal(reply)


def _absence(models: list[Listing], route: Route) -> Exception:
    name = quote(route.model)
    mine = [entry for entry in models if entry.name == route.model]
    if not mine:
        names = sorted({entry.name for entry in models})
        match, help = None, "Check its name, and the version."
        if names:
            match, help = suggest(route.model or "", names, "model")
        return ModelError(f"the server has no model {name}", help, suggestion=match)

    asked = [entry for entry in mine if route.version in (None, entry.version)]
    if any(entry.state == "LOADING" for entry in asked):
        return ServerError(
            f"the model {name} is still loading. Try again, or pass {option('--wait', 'SECONDS')}.", "model-loading"
        )
    ready = [entry for entry in mine if entry.state == "READY"]
    if route.version and ready and not any(map(_failed, asked)):
        versions = [entry.version for entry in ready if entry.version]
        help = f"Use {listing(versions)}, or leave the version out." if versions else "Leave the version out."
        return ModelError(f"the model {name} has no version {quote(route.version)} ready", help, "unknown-version")
    return _unavailable(asked or mine, models)


def _failed(entry: Listing) -> bool:
    return entry.reason not in (None, "unloaded")


def _possible_steps(models: list[Listing]) -> str:
    """Triton shows no config for an ensemble that is down, and gives the reason only under the step that failed."""
    failed = {entry.name: entry.reason or "" for entry in models if _failed(entry)}
    reasons = [
        f"{quote(name)} failed to load: {one_line(reason.partition('  <frozen')[0], _LONGEST_REASON // 4)}"
        for name, reason in list(failed.items())[:3]
    ]
    if len(failed) > len(reasons):
        reasons.append(f"{len(failed) - len(reasons)} more failed too")
    return "; ".join(reasons)


def _unavailable(versions: list[Listing], models: list[Listing]) -> ModelError:
    """Triton takes a load call only in explicit mode, and only "unloaded" shows that it is in that mode."""
    name = quote(versions[0].name)
    load = f"POST /v2/repository/models/{escape(versions[0].name)}/load"
    if failed := next(filter(_failed, versions), None):
        problem = f"the model {name} failed to load: {one_line(failed.reason or '', _LONGEST_REASON)}"
        help = f"Run {command('lint')} on its repository, correct the fault, and restart the server."
    elif any(entry.reason for entry in versions):
        problem, help = f"the model {name} was unloaded", f"Load it with {load}."
    elif failed_steps := _possible_steps(models):
        problem = (
            f"the model {name} is in the repository, and isn't loaded. "
            f"An ensemble isn't loaded if one of its steps fails, and here {failed_steps}"
        )
        help = f"Mend that if it is a step of {name}, which {command('lint')} on the repository shows. {_EXPLICIT_MODE}"
    else:
        problem = f"the model {name} is in the repository, and isn't loaded"
        help = (
            f"The server gives no reason for this model, so read its log, and run {command('lint')} on the repository. "
            f"{_EXPLICIT_MODE}"
        )
    return ModelError(problem, help, "model-unavailable")


def _content_type(holder: Any) -> dict[str, Any] | None:
    """The one parameter of the metadata that bears on a request."""
    content_type = (holder.get("parameters") or {}).get("content_type")
    return {"content_type": typed(content_type, str)} if content_type else None


def _tensor(entry: Any, optional_flag: bool | None) -> TensorSpec:
    name, shape = typed(entry["name"], str), read_shape(entry.get("shape") or None)
    dtype = dtypes.from_spelling(entry.get("datatype") or "")
    return TensorSpec(name, dtype, shape, optional_flag, parameters=_content_type(entry))


def from_metadata(document: Any, kind: str, version: str | None = None) -> Model:
    """Metadata doesn't say which inputs are optional, and no inputs at all means undeclared."""
    name = typed(document["name"], str)
    inputs = tuple(_tensor(entry, None) for entry in document.get("inputs") or ())
    outputs = tuple(_tensor(entry, False) for entry in document.get("outputs") or ())
    versions = sorted(map(str, document.get("versions") or ()), key=lambda text: (len(text), text))
    return Model(
        kind,
        name,
        (Signature("default", inputs, outputs, bool(inputs), parameters=_content_type(document)),),
        version or (versions[-1] if versions else None),
        platform=optional(document.get("platform"), str) or None,
        versions=tuple(Listing(name, number, "READY") for number in versions),
    )


def is_metadata(document: Any) -> bool:
    return isinstance(document, dict) and "name" in document and isinstance(document.get("inputs"), list)
