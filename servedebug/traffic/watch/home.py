"""The server that the options are for. The client may call others too, and those never get its credentials."""

from collections.abc import Mapping

from servedebug.core.errors import UsageError
from servedebug.core.options import Options, from_environment
from servedebug.core.wire import merged
from servedebug.traffic.exchanges import Access
from servedebug.transport.address import parse_url
from servedebug.transport.credentials import credentials_in, without_credentials

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def _names_of(url: str) -> list[str]:
    """Each way in which a client may write the host and port."""
    host, port = parse_url(url).address.endpoint
    return [f"{name}:{port}" for name in (_THIS_MACHINE if host in _THIS_MACHINE else [host])]


class Home:
    """It is the server that --url or SERVEDEBUG_URL names. Without one, --token and -H go to the first one called."""

    def __init__(self, options: Options) -> None:
        url = options.url or from_environment("URL")
        self.servers = _names_of(url) if url else []
        self._address = parse_url(url).address if url else None
        self._owner = self.servers
        self._headers = credentials_in(options.headers or {})
        if options.token:
            self._headers["Authorization"] = f"Bearer {options.token.removeprefix('Bearer ')}"
        self.shared_options = options._replace(url=None, token=None, headers=without_credentials(options.headers or {}))

    def completed(self, access: Access) -> Access:
        """A gRPC channel that was open before the watch began doesn't show its TLS, and may not show its address."""
        home = self._address
        if home and home.grpc and access.origin in ("grpc://", f"grpc://{home.authority}"):
            access = access._replace(origin=str(home))
        elif home and home.assumed and access.origin == "grpc://":
            access = access._replace(origin=f"grpc://{home.authority}")
        if own := self._headers_for(access):
            return access._replace(headers=merged(access.headers, own))
        return access

    def _headers_for(self, access: Access) -> Mapping[str, str]:
        if not self._headers:
            return {}
        try:
            names = _names_of(access.origin)
        except UsageError:
            return {}
        self._owner = self._owner or names
        return self._headers if names == self._owner else {}
