"""Combine flags, a pasted command and the environment into a target that is named, and not yet looked up.

Flags win over a pasted command, which wins over the environment.
"""

import os
from collections.abc import Mapping

from servedebug.core.options import Options, Spec, from_environment
from servedebug.core.payload import ANY_MODEL, Curl
from servedebug.core.wire import Route, describes_body, header_of, merged
from servedebug.servers.fronts import front_of
from servedebug.servers.registry import server_for, server_of_path
from servedebug.servers.urls import is_stray, read_route, split_prefix
from servedebug.target.disk.table import is_pasted
from servedebug.target.target import Basis, Target
from servedebug.transport.address import Url, looks_like_url, parse_url
from servedebug.transport.credentials import without_credentials, without_keys
from servedebug.transport.link import Link
from servedebug.transport.settings import Settings


def with_subject(options: Options, subject: Spec | None) -> Options:
    """With a command's MODEL argument: a URL; a path, if it exists; otherwise a name."""
    if subject is None:
        return options
    if not isinstance(subject, str):
        return options._replace(spec=subject)
    if looks_like_url(subject):
        return options._replace(url=subject)
    if os.path.exists(subject) or is_pasted(subject) or os.sep in subject:
        return options._replace(spec=subject)
    return options._replace(model=subject)


def names_whole_url(options: Options) -> bool:
    _, path = split_prefix(options.url or from_environment("URL") or "")
    return path is not None


def name_target(
    options: Options, pasted_url: str | None = None, curl: Curl | None = None, in_body: Route | None = None
) -> Target:
    """`pasted_url` is a bare path where a command's host was unknown. `in_body` is what a gRPC message names."""
    own = own_url(options)
    pasted = parse_url(pasted_url) if pasted_url and not pasted_url.startswith("/") else None
    url = own if options.url else pasted or own
    is_default = url is own and not options.url

    prefix, path = _prefix_and_path(url, pasted, pasted_url, flagged=bool(options.url))
    in_url = _route_in(url, path)
    by_path = server_of_path(path)
    if in_url.model == ANY_MODEL:
        in_url, path = Route(verb=in_url.verb), None
    model, spec = _model_and_spec(options)
    route = _route(options, model, in_url, in_body, is_default)

    names_another = in_url.model is not None and route[:2] != in_url[:2] and not is_stray(path)
    if names_another or (url and url.address.grpc):
        path = None  # it will be written for the route

    settings = _settings(options, curl, url, own, pasted)
    target = Target(route, settings, path, spec=spec, server=by_path)
    if url and path is None and "?" in url.path:
        target = target._replace(query="?" + url.path.partition("?")[2])
    if url:
        link = Link(url.address._replace(prefix="" if url.address.grpc else prefix), settings)
        target = target._replace(link=link, source=str(link.address))
    return _with_stated_server(target, options.server or (url.kind if url else None))


def own_url(options: Options) -> Url | None:
    text = options.url or from_environment("URL")
    return parse_url(text) if text else None


def _prefix_and_path(
    url: Url | None, pasted: Url | None, pasted_url: str | None, flagged: bool
) -> tuple[str, str | None]:
    """A command's path still counts where its host is replaced, unless --url has a whole path of its own."""
    prefix, path = split_prefix(url.path) if url else ("", None)
    if not pasted_url or (pasted and url is pasted) or (flagged and path):
        return prefix, path

    pasted_prefix, pasted_path = split_prefix(pasted.path if pasted else pasted_url)
    if pasted_path is None:
        return prefix or pasted_prefix, path
    if pasted and url and pasted.address.endpoint != url.address.endpoint:
        pasted_path = without_keys(pasted_path)  # they are for the command's own host
    return prefix, pasted_path


def _route_in(url: Url | None, path: str | None) -> Route:
    route = read_route(path)
    if url and url.model:
        return route._replace(model=url.model, version=url.version)
    return route


def _model_and_spec(options: Options) -> tuple[str | None, Spec | None]:
    """--model is a name, unless it is evidently a signature."""
    model = options.model
    if model is None:
        return None, options.spec
    if isinstance(model, str):
        is_path = os.path.isfile(model) or (os.sep in model and os.path.isdir(model))
        if not (is_path or is_pasted(model)):
            return model, options.spec
    return None, options.spec or model


def _route(options: Options, flagged: str | None, in_url: Route, in_body: Route | None, url_is_default: bool) -> Route:
    in_body = in_body or Route()
    # The environment's URL is only a default, so a model named in the request outranks it.
    in_request = in_url if in_url.model and not (url_is_default and in_body.model) else in_body
    model = flagged or in_request.model

    # A version belongs to the model that it came with.
    if options.model_version is not None:
        version: str | None = str(options.model_version)
    elif in_request.version and in_request.model == model:
        version = in_request.version
    elif in_body.model in (None, model):
        version = in_body.version
    else:
        version = None
    return Route(model or from_environment("MODEL"), version, options.signature, in_url.verb)


def _with_stated_server(target: Target, kind: str | None) -> Target:
    front = front_of(kind, target.path)
    if front and front.backend:
        return target._replace(front=front, server=front.backend, basis=Basis.STATED)
    if front:
        return target._replace(front=front)
    if kind:
        return target._replace(server=server_for(kind), basis=Basis.STATED)
    return target


def _token_from_environment(endpoint: tuple[str, int] | None) -> str | None:
    """Beside SERVEDEBUG_URL, the token is that server's alone."""
    token, home = from_environment("TOKEN"), from_environment("URL")
    if token and home and looks_like_url(home) and parse_url(home).address.endpoint != endpoint:
        return None
    return token


def _pasted_headers(curl: Curl | None, is_its_host: bool) -> Mapping[str, str]:
    if curl is None:
        return {}
    if is_its_host:
        return curl.headers
    return merged(without_credentials(curl.headers), {"Host": None})


def _settings(options: Options, curl: Curl | None, url: Url | None, own: Url | None, pasted: Url | None) -> Settings:
    """A token goes only to a host named by flag or environment, and a command's credentials only to its own."""
    endpoint = url.address.endpoint if url else None
    is_own_host = own is not None and endpoint == own.address.endpoint
    is_pasted_host = url is not None and (pasted is None or endpoint == pasted.address.endpoint)

    headers = _pasted_headers(curl, is_pasted_host)
    token = options.token
    if token is None and header_of(headers, "Authorization") is None:
        token = _token_from_environment(endpoint)
    if token and is_own_host:
        headers = merged(headers, {"Authorization": f"Bearer {token.removeprefix('Bearer ')}"})

    flagged = {name: value for name, value in (options.headers or {}).items() if not describes_body(name)}
    headers = merged(headers, flagged if url else without_credentials(flagged))

    command = curl if curl and is_pasted_host else Curl({}, {}, False)
    return Settings(
        headers,
        options.cacert or command.tls.get("cacert"),
        options.cert or command.tls.get("cert"),
        options.key or command.tls.get("key"),
        options.insecure or command.insecure,
        options.timeout,
        use_proxies=not command.is_direct,
    )
