"""Ask KServe's Python server, or any other server of its protocol."""

from dataclasses import replace
from urllib.parse import quote as escape

from servedebug.core.advice import option
from servedebug.core.errors import ModelError
from servedebug.core.model import Listing, Model, Signature
from servedebug.core.text import quote
from servedebug.core.wire import Route
from servedebug.servers.defaults import detail
from servedebug.servers.openinference import metadata
from servedebug.servers.openinference.metadata import identify as probe
from servedebug.servers.openinference.signature import model_from
from servedebug.servers.protocols import Identity, understood
from servedebug.transport.link import Link

__all__ = ["describe", "detail", "is_python_server", "list_models", "probe"]

# That server reports no platform of its own. This one marks its models, also in a snapshot, as we know its rules.
_PYTHON_SERVER = "kserve-python"
_MOST_ASKED = 100  # models whose readiness a listing asks for, with a call each
# A model of that server about which nothing else is known.
ANY_MODEL = Model("kserve", None, (Signature("default", (), (), inputs_known=False),), platform=_PYTHON_SERVER)


def calls_itself_kserve(identity: Identity) -> bool:
    return isinstance(identity.document, dict) and identity.document.get("name") == "kserve"


def is_python_server(model: Model | None) -> bool:
    return model is not None and model.platform == _PYTHON_SERVER


def list_models(link: Link, identity: Identity) -> list[Listing]:
    return _listing(link)


def _listing(link: Link) -> list[Listing]:
    """KServe has no repository index, and lists names only."""
    indexed = metadata.list_models(link)
    if indexed or link.address.grpc:
        return indexed
    reply, document = link.fetch("/v2/models")
    if reply.status != 200 or not isinstance(document, dict):
        return []
    with understood(link):
        names = [str(name) for name in document.get("models", ())]
    states = ["READY" if _is_ready(link, name) else "UNAVAILABLE" for name in names[:_MOST_ASKED]]
    states += ["not asked"] * (len(names) - len(states))
    return [Listing(name, None, state) for name, state in zip(names, states)]


def _is_ready(link: Link, name: str) -> bool:
    if link.address.grpc:
        reply, document = metadata.call_rpc(link, "ModelReady", name=name)
        return reply.status != 200 or bool(document)  # protobuf leaves a false value out
    reply, document = link.fetch(f"/v2/models/{escape(name, safe='', errors='replace')}/ready")
    return reply.status != 503 and not (isinstance(document, dict) and document.get("ready") is False)


def describe(link: Link, identity: Identity, route: Route) -> Model:
    reply, document = metadata.model_call(link, route)
    if reply.status == 501 and route.version:
        raise ModelError("KServe's models have no versions", "Leave the version out.", "unknown-version")
    if reply.status != 200:
        raise metadata.failure(link, route, reply, document, _listing)
    with understood(link):
        model = model_from(document, "kserve", route.version)
    if not calls_itself_kserve(identity):
        return model
    if not _is_ready(link, route.model or ""):  # it gives the metadata all the same
        help = f"Its load() failed or hasn't finished. Read the server's log, or pass {option('--wait')}."
        raise ModelError(f"the model {quote(route.model)} isn't ready", help, "model-unavailable")
    return replace(model, platform=_PYTHON_SERVER)
