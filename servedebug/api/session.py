"""Resolve a request's server and model, fetching each signature once."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from servedebug.api import discovery
from servedebug.api.discovery import Endpoint
from servedebug.api.matching import choose_model
from servedebug.api.naming import Naming, name_target
from servedebug.api.options import Options
from servedebug.api.resolved import Resolved
from servedebug.api.specs import adapted, load_spec
from servedebug.core.errors import ModelError, ServedebugError, ServerError
from servedebug.core.model import Model, ModelList
from servedebug.core.text import listing
from servedebug.core.wire import Route
from servedebug.servers import OPAQUE_FRONTS, PROTOCOLS, server_for
from servedebug.servers.base import Identity, Server
from servedebug.servers.urls import is_invocation, kind_of_path, read_route
from servedebug.transport.link import Link

if TYPE_CHECKING:
    from servedebug.readers.payload import Payload

T = TypeVar("T")
_WORTH_WAITING = ("model-loading", "connection-failed", "connection-lost", "unavailable", "no-server", "timeout")
_MOST_CACHED = 1000


class Session:
    def __init__(self, options: Options, picks_among_several: bool = True) -> None:
        self.options = options
        self.picks_among_several = picks_among_several
        self._cache: dict[Any, Any] = {}
        self._deadline = time.monotonic() + options.wait
        if options.server and options.server not in OPAQUE_FRONTS:
            server_for(options.server)

    def forget(self) -> None:
        self._cache.clear()

    def _once(self, key: Any, compute: Callable[[], T]) -> T:
        """Failures are remembered too, or a dead server would cost a time-out for each payload."""
        if key not in self._cache:
            if len(self._cache) > _MOST_CACHED:
                self.forget()
            try:
                self._cache[key] = compute()
            except ServedebugError as error:
                self._cache[key] = error
        found: T = self._cache[key]
        if isinstance(found, ServedebugError):
            raise found.with_traceback(None)
        return found

    def resolve(
        self, payload: Payload | None = None, path: str | None = None, listing_will_do: bool = False
    ) -> Resolved:
        """`path` is a corrected inference path, which outranks every other."""
        wire = payload and payload.wire
        own = self._own_kind(payload) if wire and wire.rpc else None
        in_body = server_for(own).route_of(wire) if wire and own else None
        url, curl = (payload.url, payload.curl) if payload else (None, None)
        naming = self._once((url, repr(curl), in_body), lambda: name_target(self.options, url, curl, in_body))
        if path and path != naming.path:
            found = read_route(path)
            naming = naming._replace(
                path=path, route=found._replace(signature=naming.route.signature) if found.model else naming.route
            )
        while True:
            resolved = self._resolve(naming, payload, listing_will_do)
            error = resolved.error
            if (
                not (isinstance(error, ModelError) or (error and error.code in _WORTH_WAITING))
                or time.monotonic() >= self._deadline
            ):
                return resolved
            time.sleep(max(0, min(0.25, self._deadline - time.monotonic())))
            self.forget()

    def local_link(self, payload: Payload, kind: str | None) -> Link:
        """Where to send when the signature came from disk, and no server was named."""
        for endpoint in self._endpoints(name_target(self.options, None, None, None), kind, payload):
            return endpoint.link
        raise discovery.nothing_found()

    def _own_kind(self, payload: Payload | None) -> str | None:
        wire = payload and payload.wire
        if not wire:
            return None
        return next((kind for kind in PROTOCOLS if server_for(kind).claims(wire)), None)

    def _resolve(self, naming: Naming, payload: Payload | None, listing_will_do: bool) -> Resolved:
        stated = self.options.server
        front = OPAQUE_FRONTS.get(stated or "") or (OPAQUE_FRONTS["sagemaker"] if is_invocation(naming.path) else None)
        if stated == "kserve" and kind_of_path(naming.path) == "tfserving":
            front = OPAQUE_FRONTS["kserve-v1"]
        kind = "tfserving" if front == OPAQUE_FRONTS["kserve-v1"] else None if front else stated or naming.kind
        address, settings = naming.address, naming.settings
        link = self._once((address, repr(settings)), lambda: Link(address, settings)) if address else None
        resolved = Resolved(
            None, naming.route, naming.path, link=link, front=front, source=str(link.address) if link else None
        )
        try:
            if naming.spec is not None and not self.options.no_model:
                self._from_spec(resolved, naming, kind, payload, listing_will_do)
            elif not (self.options.no_model or front):
                self._from_server(resolved, naming, kind, payload, listing_will_do)
        except (ServerError, ModelError) as error:
            resolved.error = error
        if resolved.server is None and (guess := kind or kind_of_path(naming.path) or self._own_kind(payload)):
            resolved.server = server_for(guess)
        return resolved

    def _from_spec(
        self, resolved: Resolved, naming: Naming, kind: str | None, payload: Payload | None, listing_will_do: bool
    ) -> None:
        spec = naming.spec
        assert spec is not None

        def load(route: Route) -> Model | ModelList:
            return (
                spec if isinstance(spec, Model) else self._once((str(spec), route[:2]), lambda: load_spec(spec, route))
            )

        resolved.source = (
            spec.source
            if isinstance(spec, Model)
            else str(spec)[:200]
            if "tensor_info" not in str(spec)
            else "pasted text"
        )
        found = load(naming.route)
        if isinstance(found, ModelList):
            if listing_will_do:
                resolved.models = found
                return
            names = sorted({entry.name for entry in found.models})
            found = load(naming.route._replace(model=self._choose(names, server_for(found.server), load, payload)))
            assert isinstance(found, Model)
        if kind == "kserve" and found.server == "tfserving" and kind_of_path(naming.path) != "triton":
            kind, resolved.front = "tfserving", OPAQUE_FRONTS["kserve-v1"]
        resolved.server = server_for(kind or found.server)
        resolved.model = (
            found if resolved.server.kind == found.server else adapted(found, resolved.server, naming.route.signature)
        )
        resolved.route = naming.route._replace(model=naming.route.model or found.name)
        self._settle_single(resolved, naming.address.prefix if naming.address else "", offline=True)

    def _settle_single(self, resolved: Resolved, rest: str, offline: bool = False) -> None:
        """A server with one model has its APIs where others have models."""
        model, route = resolved.model, resolved.route
        if not (model and resolved.server and resolved.server.single_model):
            return
        if offline and resolved.link:
            routes = [api.route for api in model.signatures if api.route and rest.endswith(api.route.rstrip("/"))]
            rest = max(routes, key=len).rstrip("/") if routes else ""
            address = resolved.link.address
            resolved.link = Link(address._replace(prefix=address.prefix.removesuffix(rest)), resolved.link.settings)
        resolved.path = resolved.path or rest or None
        api = route.model if route.model and model.signature(route.model) else None
        if self.options.model == route.model and route.model not in (None, api, model.name) and not offline:
            raise ModelError(
                f"the service is {model.name}, and has no API {route.model}",
                f"Its APIs are {listing((s.name for s in model.signatures), 30)}.",
            )
        by_path = next((each.name for each in model.signatures if each.route == resolved.path), None)
        resolved.route = Route(model.name, None, route.signature or api or by_path)

    def _endpoints(self, naming: Naming, kind: str | None, payload: Payload | None) -> Iterator[Endpoint]:
        address, settings = naming.address, naming.settings
        first = kind or kind_of_path(naming.path)
        if address:
            key = ("connect", address, repr(settings))
            yield self._once(
                key,
                lambda: discovery.connect(
                    address, settings, first, naming.path is not None and bool(kind_of_path(naming.path))
                ),
            )
            return
        first = first or self._own_kind(payload)
        found, rest = self._once(("search", first), lambda: (list[Endpoint](), discovery.search(settings, first, kind)))
        yield from list(found)
        for endpoint in rest:
            found.append(endpoint)
            yield endpoint

    def _from_server(
        self, resolved: Resolved, naming: Naming, kind: str | None, payload: Payload | None, listing_will_do: bool
    ) -> None:
        absent: ModelError | None = None
        for endpoint in self._endpoints(naming, kind, payload):
            attempt = replace(resolved)
            try:
                self._from_endpoint(attempt, endpoint, kind, payload, listing_will_do)
            except ModelError as error:
                if absent is None:  # another local server may have it
                    absent = error
                    vars(resolved).update(vars(attempt))
                continue
            except ServerError:
                vars(resolved).update(vars(attempt))
                raise
            vars(resolved).update(vars(attempt))
            return
        raise absent or discovery.nothing_found()

    def _from_endpoint(
        self, resolved: Resolved, endpoint: Endpoint, kind: str | None, payload: Payload | None, listing_will_do: bool
    ) -> None:
        link, identity, rest = endpoint
        resolved.link, resolved.source = link, str(link.address)
        if identity is None:
            identity = self._unannounced(link, kind, resolved)
        if identity.kind == "kserve" and kind_of_path(resolved.path) == "tfserving":
            resolved.front, resolved.server = OPAQUE_FRONTS["kserve-v1"], server_for("tfserving")
            return
        server = resolved.server = server_for(kind or identity.kind)
        resolved.identity = identity

        def load(route: Route) -> Model:
            return self._describe(server, link, identity, route)

        if not server.single_model:
            resolved.path = resolved.path or rest or None
        if resolved.route.model is None and not server.single_model:
            models = self._once(("list", link), lambda: tuple(server.list_models(link, identity)))
            if listing_will_do:
                resolved.models = ModelList(
                    server.kind, str(link.address), models, identity.version, server.lists_models
                )
                return
            if payload and payload.form == "grpc":
                raise ModelError("the request names no model", "Set the model's name in it.")
            ready = sorted({entry.name for entry in models if entry.state in (None, "READY", "AVAILABLE")})
            resolved.route = resolved.route._replace(
                model=self._choose(ready or sorted({entry.name for entry in models}), server, load, payload)
            )
        resolved.model = load(Route() if server.single_model else resolved.route)
        self._settle_single(resolved, rest)

    def _describe(self, server: Server, link: Link, identity: Identity, route: Route) -> Model:
        def fetch() -> Model:
            return replace(
                server.describe(link, identity, route), source=str(link.address), server_version=identity.version
            )

        return self._once(("model", server.kind, link, route[:2]), fetch)

    def _unannounced(self, link: Link, kind: str | None, resolved: Resolved) -> Identity:
        """A gateway may hide the server's own metadata, and pass a model's."""
        if resolved.route.model:
            for guess in (
                [kind] if kind else sorted(PROTOCOLS[:2], key=lambda each: each != kind_of_path(resolved.path))
            ):
                try:
                    found = self._describe(server_for(guess), link, Identity(guess), resolved.route)
                except (ModelError, ServerError):
                    continue
                # Only Triton has a configuration; without one, its rules can't be assumed.
                return Identity("kserve" if not kind and guess == "triton" and found.max_batch_size is None else guess)
        raise self._once(("diagnosis", link), lambda: discovery.not_a_model_server(link))

    def _choose(
        self, names: list[str], server: Server, load: Callable[[Route], Model | ModelList], payload: Payload | None
    ) -> str:
        return choose_model(names, server, load, payload if self.picks_among_several else None)
