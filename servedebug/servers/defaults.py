"""For a server that has nothing to add: its modules export these under the protocols' names."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from servedebug.core.findings import Finding
    from servedebug.core.model import Model, Signature
    from servedebug.core.request import Call, Request
    from servedebug.core.result import Result
    from servedebug.core.wire import Route
    from servedebug.servers.protocols import Identity
    from servedebug.transport.link import Link


def detail(link: Link, identity: Identity, model: Model) -> Model:
    return model


def review(request: Request, model: Model | None) -> None:
    return None


def example_call(call: Call, model: Model) -> Call:
    return call


def review_result(request: Request, result: Result) -> list[Finding]:
    return []


def layout_changes(old: Signature, new: Signature) -> dict[str, str]:
    return {}


def load_folder(path: str, route: Route) -> None:
    return None
