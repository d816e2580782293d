"""Complete a target by asking a running server."""

from collections.abc import Iterator
from dataclasses import replace

from servedebug.core.errors import ModelError, ServerError
from servedebug.core.model import Model, ModelList
from servedebug.core.options import Options
from servedebug.core.text import listing
from servedebug.core.wire import Route
from servedebug.servers.fronts import Front, front_by_body, front_of
from servedebug.servers.protocols import Identity
from servedebug.servers.registry import Server, behind_gateway, server_for, server_of_path, unannounced_kind
from servedebug.servers.urls import is_openai, is_stray
from servedebug.target import discovery
from servedebug.target.choice import Choice, with_api
from servedebug.target.discovery import Endpoint
from servedebug.target.memo import Memo
from servedebug.target.target import Basis, Target
from servedebug.transport.link import Link
from servedebug.transport.settings import Settings

_READY = (None, "READY", "AVAILABLE")


def look_up(named: Target, options: Options, memo: Memo, choice: Choice, by_body: Server | None) -> Target:
    """The first server that has the model. Only a search of the usual ports gives several."""
    without_the_model = None
    try:
        for endpoint in _endpoints(named, memo, by_body):
            target = _at_endpoint(named, endpoint, options, memo, choice)
            if not isinstance(target.error, ModelError):
                return target
            without_the_model = without_the_model or target
    except ServerError as error:
        return named._replace(error=error)
    return without_the_model or named._replace(error=discovery.nothing_found())


def local_endpoints(memo: Memo, settings: Settings, first: str | None, only: str | None) -> Iterator[Endpoint]:
    """The servers on the usual ports. The search goes on from where an earlier payload left it."""
    found, rest = memo.once(("search", first), lambda: (list[Endpoint](), discovery.search(settings, first, only)))
    yield from list(found)
    for endpoint in rest:
        found.append(endpoint)
        yield endpoint


def _stated_kind(target: Target) -> str | None:
    return target.server.kind if target.server and target.basis is Basis.STATED else None


def _endpoints(named: Target, memo: Memo, by_body: Server | None) -> Iterator[Endpoint]:
    if named.link is None:
        likely = named.server or by_body
        yield from local_endpoints(memo, named.settings, likely.kind if likely else None, _stated_kind(named))
        return
    address, settings = named.link.address, named.settings
    first = named.server.kind if named.server else None
    if is_stray(named.path):  # it may yet be a gateway's prefix, or a route of the service's own
        address = address._replace(prefix=whole_path(named).rstrip("/"))
    prefix_certain = server_of_path(named.path) is not None
    yield memo.once(
        ("connect", address, repr(settings)), lambda: discovery.connect(address, settings, first, prefix_certain)
    )


def _at_endpoint(named: Target, endpoint: Endpoint, options: Options, memo: Memo, choice: Choice) -> Target:
    """What is known when a step fails stays in the target, beside the error."""
    link = endpoint.link
    target = named._replace(link=link, source=str(link.address))
    is_one_service = endpoint.identity is not None and server_for(endpoint.identity.kind).single_model
    if is_openai(whole_path(named)) and not is_one_service:
        return named
    if is_stray(named.path) and endpoint.identity:
        target = _with_stray_path_settled(target, endpoint, options)
    try:
        identity = endpoint.identity or _unannounced(target, link, memo)
        if identity is None:
            return _at_stranger(named, link, memo)
        front = front_of(identity.kind, target.path) or _front_by_body(target, identity, choice)
        server = server_for(identity.kind if front else _stated_kind(named) or identity.kind)
        identity = identity._replace(kind=server.kind, version=identity.version or options.server_version)
        path = target.path or endpoint.rest or None
        target = target._replace(server=server, basis=Basis.SEEN, front=front, identity=identity, path=path)
        if server.single_model:
            target = target._replace(model=_describe(link, identity, Route(), memo))
            _refuse_another_name(target, options)
            return with_api(target)

        if target.route.model is None:
            target = _with_chosen_model(target, link, identity, memo, choice)
        if target.models is not None:
            return target
        route = target.route._replace(version=None) if front else target.route  # there, a version is a wrong path
        return target._replace(model=_describe(link, identity, route, memo))
    except (ModelError, ServerError) as error:
        return target._replace(error=error)


def _front_by_body(target: Target, identity: Identity, choice: Choice) -> Front | None:
    wire = choice.payload.wire if choice.payload else None
    if wire is None or wire.rpc or target.path or target.grpc or target.route.version:
        return None
    return front_by_body(identity, wire.body)


def _with_stray_path_settled(target: Target, endpoint: Endpoint, options: Options) -> Target:
    """The whole path was tried as a prefix, so the server's own part is what was left of it."""
    if endpoint.rest:
        _, mark, query = (target.path or "").partition("?")
        return target._replace(path=endpoint.rest + mark + query)
    if options.model is None:
        return target._replace(path=None, route=Route(signature=target.route.signature))
    return target._replace(path=None)


def _refuse_another_name(target: Target, options: Options) -> None:
    """On a server with one model, --model may name that or one of its APIs."""
    model, name = target.model, target.route.model
    assert model is not None
    if name is None or options.model != name or name == model.name or model.signature(name):
        return
    apis = listing((api.name for api in model.signatures), 30)
    raise ModelError(f"the service is {model.name}, and has no API {name}", f"Its APIs are {apis}.")


def _with_chosen_model(target: Target, link: Link, identity: Identity, memo: Memo, choice: Choice) -> Target:
    """Where no model is named: all of them, or the one that the payload is for."""
    server = server_for(identity.kind)
    models = memo.once(("list", link), lambda: tuple(server.metadata.list_models(link, identity)))
    if choice.listing_will_do:
        listed = ModelList(server.kind, str(link.address), models, identity.version, server.lists_models)
        return target._replace(models=listed)
    if choice.payload and choice.payload.form == "grpc":
        raise ModelError("the request names no model", "Set the model's name in it.")

    ready = {entry.name for entry in models if entry.state in _READY}
    names = sorted(ready or {entry.name for entry in models})
    name = choice.among(names, server, lambda route: _describe(link, identity, route, memo))
    return target._replace(route=target.route._replace(model=name))


def _describe(link: Link, identity: Identity, route: Route, memo: Memo) -> Model:
    def fetch() -> Model:
        model = server_for(identity.kind).metadata.describe(link, identity, route)
        return replace(model, source=str(link.address), server_version=identity.version)

    return memo.once(("model", identity[:2], link, route[:2]), fetch)


def _unannounced(target: Target, link: Link, memo: Memo) -> Identity | None:
    """A gateway may hide the server's own metadata, and pass a model's."""
    stated = _stated_kind(target)
    kinds = [stated] if stated else behind_gateway(target.path)
    for kind in kinds if target.route.model else ():
        try:
            model = _describe(link, Identity(kind), target.route, memo)
        except (ModelError, ServerError):
            continue
        return Identity(stated or unannounced_kind(model))
    return None


def _at_stranger(named: Target, link: Link, memo: Memo) -> Target:
    """None of our servers is there. A route of one that we can name takes a request all the same."""
    root = _root_of(link)
    stranger = memo.once(("stranger", root.address), lambda: discovery.stranger_at(root))
    if stranger is None:
        raise memo.once(("diagnosis", link), lambda: discovery.not_a_model_server(link))
    if not stranger.serves(whole_path(named)):
        raise stranger.error(root)
    return behind(named, stranger.as_front())


def with_front_named(named: Target, memo: Memo) -> Target:
    """Several servers have /invocations. A request goes there unasked, and `describe` asks which it is."""
    assert named.link is not None
    root = _root_of(named.link)
    stranger = memo.once(("stranger", root.address), lambda: discovery.stranger_at(root))
    return named._replace(error=stranger.error(root)) if stranger else named


def _root_of(link: Link) -> Link:
    return Link(link.address._replace(prefix=""), link.settings)


def behind(named: Target, front: Front) -> Target:
    """The whole of the URL's path is the front's, and goes to it as it was written."""
    assert named.link is not None
    root = _root_of(named.link)
    path = named.link.address.prefix + (named.path or "") + named.query
    return Target(Route(), named.settings, path, link=root, front=front, source=str(root.address))


def whole_path(target: Target) -> str:
    """The URL's path with its prefix, and without its query."""
    prefix = target.link.address.prefix if target.link else ""
    return prefix + (target.path or "").partition("?")[0]
