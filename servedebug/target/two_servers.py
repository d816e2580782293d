"""A command with two sides gives each server only the credentials that were given for it."""

from collections.abc import Mapping

from servedebug.core.advice import either, option
from servedebug.core.errors import UsageError
from servedebug.core.options import Options, options_from
from servedebug.core.wire import merged
from servedebug.target.naming import own_url
from servedebug.transport.credentials import credentials_in, without_credentials

Endpoint = tuple[str, int]


def with_own_credentials(
    shared: Options,
    sides: tuple[Options, Options],
    tokens: tuple[str | None, str | None] = (None, None),
    headers: tuple[Mapping[str, str] | None, Mapping[str, str] | None] = (None, None),
) -> tuple[Options, Options]:
    """`shared` is what the command was given, and each side has its own URL or path in that.

    Where the sides are two servers, the shared credentials are for the one that --url or SERVEDEBUG_URL names.
    """
    endpoints = [_endpoint(side) if side.spec is None or side.spec is shared.spec else None for side in sides]
    if None not in endpoints and endpoints[0] != endpoints[1]:
        home = _endpoint(shared)
        if home not in endpoints:
            _refuse_shared(shared)
        old, new = (side if endpoint == home else _without_shared(side) for side, endpoint in zip(sides, endpoints))
        sides = old, new
    return with_own(sides[0], tokens[0], headers[0]), with_own(sides[1], tokens[1], headers[1])


def _endpoint(options: Options) -> Endpoint | None:
    url = own_url(options)
    return url.address.endpoint if url else None


def _refuse_shared(shared: Options) -> None:
    if shared.token:
        raise UsageError(
            f"there are two servers, and {option('--token')} doesn't say whose it is. "
            f"Pass {option('--old-token')} for the first, and {option('--new-token')} for the second."
        )
    for name in credentials_in(shared.headers or {}):
        raise UsageError(
            f"there are two servers, and nothing says whose the {name} header is. "
            f"Pass {either('--old-header', 'old_headers=...')} for the first, "
            f"and {either('--new-header', 'new_headers=...')} for the second."
        )


def _without_shared(side: Options) -> Options:
    """An empty token keeps SERVEDEBUG_TOKEN away too."""
    return side._replace(token="", headers=without_credentials(side.headers or {}))


def with_own(side: Options, token: str | None, headers: Mapping[str, str] | None) -> Options:
    own = options_from({"token": token, "headers": headers})  # this checks their types
    if own.token:
        side = side._replace(token=own.token)
    return side._replace(headers=merged(side.headers or {}, own.headers or {}))
