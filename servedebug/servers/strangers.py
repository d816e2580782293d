"""Servers that we can only name: we know how to recognise them, and none of their rules."""

import re
from typing import Any, NamedTuple

from servedebug.core.advice import option
from servedebug.core.errors import ServerError
from servedebug.core.schemas import as_schema
from servedebug.core.text import listing, quote
from servedebug.servers.fronts import Front
from servedebug.transport.link import Link

_MOST_ROUTES = 500


class Stranger(NamedTuple):
    kind: str
    name: str
    routes: tuple[str, ...]  # that take a POST; {name} stands for any one part of a path

    def serves(self, path: str) -> bool:
        parts = path.rstrip("/").split("/")
        return any(_fits(parts, route.rstrip("/").split("/")) for route in self.routes)

    def as_front(self) -> Front:
        return Front(self.kind, self.name[0].upper() + self.name[1:])

    def error(self, link: Link) -> ServerError:
        """For a URL that is none of its routes."""
        message = f"{link.address} is {self.name}, whose rules and signatures servedebug doesn't know."
        if self.routes:
            message += f" To post a body to it, put one of its routes in {option('--url')}: {listing(self.routes)}."
        return ServerError(message, "not-a-model-server")


def _fits(parts: list[str], route: list[str]) -> bool:
    return len(parts) == len(route) and all(mine == part or mine.startswith("{") for part, mine in zip(parts, route))


def identify(link: Link) -> Stranger | None:
    """`link` is to the server's root. MLflow and most OpenAI-style servers are FastAPI apps too, so they go first."""
    ping, health = link.fetch("/ping")
    if ping.status == 200 and as_schema(health).get("status") == "Healthy":
        return Stranger("torchserve", "a TorchServe server", ("/predictions/{model}", "/predictions/{model}/{version}"))
    if ping.status == 200:
        version = link.fetch("/version")[0]
        if version.status == 200 and re.fullmatch(rb"\s*[0-9]+\.[0-9]+[\w.]{0,20}\s*", version.body):
            return Stranger("mlflow", f"an MLflow {version.body.decode().strip()} scoring server", ("/invocations",))

    openapi = as_schema(link.fetch("/openapi.json")[1])
    routes = _post_routes(openapi)
    if as_schema(link.fetch("/v1/models")[1]).get("object") == "list":
        usual = ("/v1/chat/completions", "/v1/completions", "/v1/embeddings")
        return Stranger("openai", "a server with an OpenAI-style API", routes or usual)
    if "openapi" in openapi:
        title = quote(as_schema(openapi.get("info")).get("title", ""), 40)
        return Stranger("fastapi", f"a FastAPI or other OpenAPI app, {title}", routes)
    return None


def _post_routes(openapi: dict[str, Any]) -> tuple[str, ...]:
    paths = as_schema(openapi.get("paths"))
    return tuple(path for path, methods in paths.items() if "post" in as_schema(methods))[:_MOST_ROUTES]
