"""Complete a target from the model that --spec names."""

import re
from dataclasses import replace

from servedebug.core.advice import option
from servedebug.core.errors import ModelError, ServerError, UsageError
from servedebug.core.model import DEFAULT_SIGNATURES, Model, ModelList, TensorSpec
from servedebug.core.options import Options
from servedebug.core.text import listing
from servedebug.core.wire import Route
from servedebug.servers.fronts import front_of
from servedebug.servers.registry import FOR_ONNX, Server, server_for
from servedebug.target.choice import Choice, with_api
from servedebug.target.disk.table import label_of, load_spec
from servedebug.target.memo import Memo
from servedebug.target.target import Basis, Target
from servedebug.transport.link import Link


def look_up(named: Target, options: Options, memo: Memo, choice: Choice) -> Target:
    spec = named.spec
    assert spec is not None

    def load(route: Route) -> Model | ModelList:
        if isinstance(spec, Model):
            return spec
        route = route._replace(server_version=options.server_version)
        return memo.once(("spec", str(spec), route[:2], route.server_version), lambda: load_spec(spec, route))

    target = named._replace(source=spec.source if isinstance(spec, Model) else label_of(spec)[:200])
    try:
        found = load(named.route)
        if isinstance(found, ModelList) and choice.listing_will_do:
            return target._replace(models=found)
        if isinstance(found, ModelList):
            names = sorted({entry.name for entry in found.models})
            found = load(named.route._replace(model=choice.among(names, server_for(found.server), load)))
    except (ModelError, ServerError) as error:
        return target._replace(error=error)
    assert isinstance(found, Model)
    target = _with_model(target, found, options)
    if choice.payload and target.server is FOR_ONNX and target.model:
        return target._replace(model=_with_scalars_as_sent(target.model))
    return target


def _with_model(target: Target, model: Model, options: Options) -> Target:
    stated = target.server if target.basis is Basis.STATED else None
    front = target.front or front_of(options.server, target.path, model.server)
    server = (front and front.backend) or stated or server_for(model.server)

    is_from_a_server = "://" in (model.source or "")
    basis = Basis.SEEN if is_from_a_server else Basis.STATED
    if server.kind != model.server:
        model = _adapted(model, server, target.route.signature)
    if options.server_version:
        model = replace(model, server_version=options.server_version)

    route = target.route._replace(model=target.route.model or model.name)
    target = target._replace(route=route, server=server, basis=basis, front=front, model=model)
    if server.single_model:
        return with_api(_with_route_split_off(target, model))
    return target


def _with_scalars_as_sent(model: Model) -> Model:
    """A server without scalars takes one value in their place, and reshapes it."""
    if all(spec.shape != () for signature in model.signatures for spec in signature.inputs):
        return model

    def as_sent(spec: TensorSpec) -> TensorSpec:
        return spec._replace(shape=(1,), reshape=()) if spec.shape == () else spec

    signatures = tuple(each._replace(inputs=tuple(map(as_sent, each.inputs))) for each in model.signatures)
    return replace(model, signatures=signatures)


def _adapted(model: Model, server: Server, signature: str | None) -> Model:
    """One server's signature, for a request to another."""
    chosen = model.signature(signature)
    if chosen is None:
        names = listing(each.name for each in model.signatures)
        raise UsageError(f"which signature is this for? Pass {option('--signature')} with one of {names}.")
    named_default, unnamed_default = DEFAULT_SIGNATURES
    if not server.names_signatures:
        chosen = chosen._replace(name=unnamed_default)
    elif chosen.name in DEFAULT_SIGNATURES:
        chosen = chosen._replace(name=named_default)
    return replace(model, server=server.kind, signatures=(chosen,), server_version=None)


def _with_route_split_off(target: Target, model: Model) -> Target:
    """With no server to ask, a URL that ends in one of the service's routes has only the rest as its prefix."""
    if target.link is None:
        return target
    address = target.link.address
    own, mark, query = (target.path or "").partition("?")
    whole = address.prefix + own
    routes = [api.route.rstrip("/") for api in model.signatures if api.route]
    # A task has steps below its route.
    found = (re.search(rf"{re.escape(route)}(/(submit|status|get|retry|cancel))?/?$", whole) for route in routes)
    start = min((match.start() for match in found if match), default=len(address.prefix))
    link = Link(address._replace(prefix=whole[:start]), target.link.settings)
    return target._replace(link=link, path=whole[start:] + mark + query or None)
