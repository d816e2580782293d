"""The protocol's inference paths."""

import re
from urllib.parse import quote

from servedebug.core.request import Request
from servedebug.core.wire import Route
from servedebug.servers.urls import fault_cause


def path(route: Route, request: Request | None) -> str:
    model = quote(route.model or "MODEL", safe="")
    version = f"/versions/{quote(route.version, safe='')}" if route.version else ""
    verb = request.verb if request and request.verb else "infer"
    return f"/v2/models/{model}{version}/{verb}"


def fault_of(path: str, pattern: str, verbs: tuple[str, ...]) -> str | None:
    """Why a path isn't one of a server's, which all match `pattern`. The query doesn't count."""
    bare = path.partition("?")[0]
    if re.fullmatch(pattern, bare):
        return None
    return fault_cause(bare, verbs)
