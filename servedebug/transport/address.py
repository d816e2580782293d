"""Where a server is."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from servedebug.core.errors import UsageError
from servedebug.transport.credentials import redact_url

_SCHEMES = ("http", "https", "grpc", "grpcs")


class Address(NamedTuple):
    scheme: str
    host: str
    port: int | None
    prefix: str = ""
    assumed: bool = False  # no scheme was given, so the port may turn out to speak gRPC
    login: tuple[str, str] | None = None

    @property
    def grpc(self) -> bool:
        return self.scheme.startswith("grpc")

    @property
    def secure(self) -> bool:
        return self.scheme.endswith("s")

    @property
    def endpoint(self) -> tuple[str, int]:
        return self.host, self.port or (443 if self.secure else 80)

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.prefix}"

    def __repr__(self) -> str:
        return str(self)  # without the login


class Url(NamedTuple):
    address: Address
    path: str  # with the query; not yet split into a prefix and the server's own part
    kind: str | None = None
    model: str | None = None
    version: str | None = None


def looks_like_url(text: str) -> bool:
    return bool(re.match(r"[a-z+]+://|(?:[\w.-]+|\[[0-9a-f:]+\]):[0-9]+(?:[/?]|$)", text, re.I))


def parse_url(text: str) -> Url:
    text = text.strip()
    assumed = "://" not in text
    try:
        parts = urlsplit(f"http://{text}" if assumed else text)
        kind, _, scheme = parts.scheme.rpartition("+")
        if (
            scheme not in _SCHEMES
            or kind not in ("", "triton")
            or not parts.hostname
            or re.search(r"[\x00-\x20\x7f]", text)
        ):
            raise ValueError
        parts.hostname.encode("idna")
        login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        address = Address(scheme, parts.hostname, parts.port, "", assumed, login)
    except ValueError:
        raise UsageError(
            f"{redact_url(text)!r} is no server address. Write host:port, http(s)://host/prefix or grpc(s)://host:port."
        ) from None
    if kind or address.grpc:
        model, _, version = unquote(parts.path).strip("/").partition("/")
        return Url(address, "", kind or None, model or None, version or None)
    return Url(address, parts.path + (f"?{parts.query}" if parts.query else ""))
