"""Combine flags, a pasted command and the environment into one address and route."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from servedebug.api.options import Options, Spec, from_environment, is_pasted
from servedebug.core.wire import Route, describes_body, merged
from servedebug.servers.urls import read_route, split_prefix
from servedebug.transport.address import Address, parse_url
from servedebug.transport.credentials import without_credentials
from servedebug.transport.link import Settings

if TYPE_CHECKING:
    from servedebug.readers.curl import Curl


class Naming(NamedTuple):
    address: Address | None
    path: str | None  # a whole inference URL's own part
    route: Route
    settings: Settings
    spec: Spec | None
    kind: str | None


def _model_and_spec(options: Options) -> tuple[str | None, Spec | None]:
    """--model is a name, unless it is evidently a signature."""
    model = options.model
    if model is None or (
        isinstance(model, str)
        and not (is_pasted(model) or os.path.isfile(model) or (os.sep in model and os.path.isdir(model)))
    ):
        return model, options.spec
    return None, options.spec or model


def name_target(options: Options, pasted_url: str | None, curl: Curl | None, in_body: Route | None) -> Naming:
    """`pasted_url` may be a bare path, where a command's host was a shell variable."""
    model, spec = _model_and_spec(options)
    flag, ambient = (
        parse_url(text) if text else None
        for text in (options.url, from_environment("URL") if not options.url else None)
    )
    pasted = parse_url(pasted_url) if pasted_url and not pasted_url.startswith("/") else None
    url = flag or pasted or ambient
    prefix, path = split_prefix(url.path) if url else ("", None)
    if pasted_url and (flag is None or path is None) and (pasted is None or url is not pasted):
        pasted_prefix, pasted_path = split_prefix(pasted.path if pasted else pasted_url)
        path = pasted_path or path
        prefix = prefix or (pasted_prefix if pasted_path is None else "")
    in_url = read_route(path)._replace(**({"model": url.model, "version": url.version} if url and url.model else {}))
    # The environment's URL is a default, so a model named in the request outranks it.
    first, second = (in_body, in_url) if url is ambient and in_body and in_body.model else (in_url, in_body)
    stated = first if first and first.model else second or Route()
    version = (
        str(options.model_version)
        if options.model_version is not None
        else stated.version
        if model in (None, stated.model)
        else None
    )
    if version is None and in_body and in_body.model in (None, model or stated.model):
        version = in_body.version
    route = Route(model or stated.model or from_environment("MODEL"), version, options.signature, in_url.verb)
    if (in_url.model and route[:2] != in_url[:2]) or (url and url.address.grpc):
        path = None
    address = url.address._replace(prefix="" if url.address.grpc else prefix) if url else None
    named = [each.address.endpoint for each in (flag, ambient) if each]
    trusted = address is not None and address.endpoint in named
    same_host = bool(curl and address and (pasted is None or pasted.address.endpoint == address.endpoint))
    return Naming(
        address, path, route, _settings(options, curl, trusted, same_host, address is not None), spec, url and url.kind
    )


def _settings(options: Options, curl: Curl | None, trusted: bool, same_host: bool, named: bool) -> Settings:
    """A token goes only to a host named by flag or environment, and a command's credentials only to its own."""
    own = {name: value for name, value in (options.headers or {}).items() if not describes_body(name)}
    headers: Mapping[str, str] = {}
    if curl:
        headers = curl.headers if same_host else merged(without_credentials(curl.headers), {"Host": None})
    token = options.token or from_environment("TOKEN")
    if token and trusted and (options.token or not any(name.lower() == "authorization" for name in headers)):
        headers = merged(headers, {"Authorization": f"Bearer {token.removeprefix('Bearer ')}"})
    headers = merged(headers, own if named else without_credentials(own))
    tls = curl.tls if curl and same_host else {}
    return Settings(
        headers,
        options.cacert or tls.get("cacert"),
        options.cert or tls.get("cert"),
        options.key or tls.get("key"),
        options.insecure or bool(curl and same_host and curl.insecure),
        options.timeout,
    )
