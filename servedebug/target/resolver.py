"""Resolve a request's server and model, looking each up once."""

import time

from servedebug.core.errors import ModelError
from servedebug.core.options import Options
from servedebug.core.payload import Payload
from servedebug.servers.fronts import FRONTS, INVOCATIONS, OPENAI, UNKNOWN, front_by_verb
from servedebug.servers.registry import MOST_FORGIVING, Server, server_for, server_of_wire
from servedebug.servers.releases import image_of, release_text, stated_release
from servedebug.servers.urls import is_openai, is_stray, read_route
from servedebug.target import discovery, live, on_disk
from servedebug.target.choice import Choice
from servedebug.target.memo import Memo
from servedebug.target.naming import name_target
from servedebug.target.target import Target

_WORTH_WAITING = ("model-loading", "connection-failed", "connection-lost", "unavailable", "no-server", "timeout")
_PAUSE_SECONDS = 0.25


class Resolver:
    def __init__(self, options: Options, picks_among_several: bool = True) -> None:
        if options.server and options.server not in FRONTS:
            server_for(options.server)
        if options.server_version:
            release = stated_release(options.server_version)
            if image_of(options.server_version):
                options = options._replace(server_version=release_text(release))
        self.options = options
        self.memo = Memo()
        self._picks_among_several = picks_among_several
        self._deadline = time.monotonic() + options.wait

    def resolve(self, payload: Payload | None = None, path: str | None = None, listing_will_do: bool = False) -> Target:
        """`path` is a corrected inference path, which outranks every other."""
        by_body = _server_of(payload)
        named = self._named(payload, by_body)
        if path and path != named.path:
            named = _with_path(named, path)
        choice = Choice(payload, self._picks_among_several, listing_will_do)

        target = self._look_up(named, by_body, choice)
        while _may_appear(target) and time.monotonic() < self._deadline:
            time.sleep(max(0, min(_PAUSE_SECONDS, self._deadline - time.monotonic())))
            self.memo.forget()
            target = self._look_up(named, by_body, choice)

        target = self._with_unknown_route(target)
        if target.front:
            return target._replace(server=target.front.before(target.server if target.model else None))
        if target.server is None and payload and payload.data:
            return target._replace(server=MOST_FORGIVING)  # data has to be written in somebody's format
        return target._replace(server=target.server or by_body)

    def _with_unknown_route(self, target: Target) -> Target:
        """A path that none of our servers has is no fault, unless we know that one of them is there."""
        if target.front or target.error:
            return target
        if target.link is None:  # the host is a variable, and the path still says whose it is
            return target if self.options.server else target._replace(front=front_by_verb(target.path))
        signatures = target.model.signatures if target.model else ()
        is_own_route = any(signature.route and signature.route == target.path for signature in signatures)
        if is_openai(live.whole_path(target)) and not is_own_route:
            return live.behind(target, OPENAI)
        if target.identity or self.options.server:
            return target
        if front := front_by_verb(target.path):
            return target._replace(front=front)
        if is_stray(target.path) and target.model is None:
            return live.behind(target, UNKNOWN)
        return target

    def with_local_link(self, target: Target) -> Target:
        """Where to send when the signature came from disk, and no server was named."""
        kind = target.server.kind if target.server else None
        for endpoint in live.local_endpoints(self.memo, target.settings, kind, kind):
            return target._replace(link=endpoint.link)
        raise discovery.nothing_found()

    def _named(self, payload: Payload | None, by_body: Server | None) -> Target:
        if payload is None:
            return self.memo.once("named", lambda: name_target(self.options))
        in_body = by_body.rpc.route_of(payload.wire) if by_body and payload.wire and payload.wire.rpc else None
        key = ("named", payload.url, repr(payload.curl), in_body)
        return self.memo.once(key, lambda: name_target(self.options, payload.url, payload.curl, in_body))

    def _look_up(self, named: Target, by_body: Server | None, choice: Choice) -> Target:
        if self.options.no_model:
            return named
        if named.spec is not None:
            return on_disk.look_up(named, self.options, self.memo, choice)
        if named.front is INVOCATIONS and choice.payload is None:
            return live.with_front_named(named, self.memo)
        if named.front:  # it shows no signature
            return named
        return live.look_up(named, self.options, self.memo, choice, by_body)


def _server_of(payload: Payload | None) -> Server | None:
    if payload is None or payload.wire is None:
        return None
    return server_of_wire(payload.wire)


def _with_path(target: Target, path: str) -> Target:
    route = read_route(path)
    if route.model is None:
        return target._replace(path=path)
    return target._replace(path=path, route=route._replace(signature=target.route.signature))


def _may_appear(target: Target) -> bool:
    """Whether --wait could help: the server or the model may be starting."""
    error = target.error
    return isinstance(error, ModelError) or (error is not None and error.code in _WORTH_WAITING)
