"""Findings about where a request goes, and about what we couldn't see there."""

import shlex

from servedebug.core.advice import option
from servedebug.core.errors import ModelError
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Model
from servedebug.core.repairs import Rewrite, repair
from servedebug.core.request import Request
from servedebug.core.text import listing, quote
from servedebug.core.wire import Wire
from servedebug.servers.registry import Server
from servedebug.servers.urls import PATH_FAULTS
from servedebug.target.target import Target
from servedebug.transport.credentials import redact_url

_NO_EXPLAIN = "Only KServe's V1 API has :explain. This server gives predictions, which are another thing."


def path_fault(wire: Wire, target: Target) -> str | None:
    if wire.path is None or wire.rpc or target.server is None:
        return None
    return target.server.requests.path_fault(wire.path, target.model)


def findings(wire: Wire, target: Target, server: Server, request: Request, fault: str | None) -> list[Finding]:
    found = []
    if fault and wire.path:
        found.append(_wrong_url(target, server, wire.path, request, fault))
    if isinstance(target.error, ModelError):
        found.append(_no_such_model(target.error, wire, target, server, request))
    else:
        found += _about_the_model(target, request)
    if wire.method != request.method:
        found.append(_wrong_method(wire, request.method))
    return found


def _wrong_method(wire: Wire, right: str) -> Finding:
    if right == "POST":
        needs, help = (
            "inference needs POST",
            "Use POST, with the request as its body; in curl, -d FILE and no -X or -G.",
        )
    else:
        needs, help = f"this path needs {right}", f"Use {right}."
    can_go_as_it_is = bool(wire.body) or right != "POST"
    return Finding(
        "wrong-method",
        Effect.REFUSED,
        f"the request uses {quote(wire.method)}, and {needs}",
        help,
        cause="get",
        repair=repair(f"changed the method to {right}", Rewrite(method=right), safe=True) if can_go_as_it_is else None,
    )


def _no_such_model(error: ModelError, wire: Wire, target: Target, server: Server, request: Request) -> Finding:
    mend = None
    if error.suggestion and wire.path:
        path = server.requests.path(target.route._replace(model=error.suggestion), request)
        mend = repair(f"changed the model in the URL to {quote(error.suggestion)}", Rewrite(path=path), safe=False)
    return Finding(
        error.code,
        Effect.REFUSED,
        error.problem,
        error.help,
        expected=error.suggestion,
        actual=target.route.model,
        repair=mend,
        hangs_on_sight=True,  # a folder on disk says nothing about what a server has loaded
    )


def _about_the_model(target: Target, request: Request) -> list[Finding]:
    model = target.model
    if model is None and target.front:
        message = f"{target.front.title} shows no signature that we can read, so only the request's form was checked"
        return [
            _unchecked(
                message,
                f"Send it to see what the server says, or pass the model as {option('--spec')}.",
                "no-signature",
            )
        ]
    if model is None:
        help = (
            f"Pass {option('--url')} and {option('--model')}, or {option('--spec')}, to check names, "
            "shapes and types too."
        )
        return [_unchecked("without a signature, only the request's own form was checked", help, "no-signature")]
    if model.load_failure:
        message = f"the model won't load: {model.load_failure}"
        return [Finding("model-unavailable", Effect.REFUSED, message, _run_lint(model))]
    if request.signature and request.signature.fault:
        effect = Effect.REFUSED if request.signature.always_fails else Effect.RISKY
        return [Finding("model-unavailable", effect, request.signature.fault, _run_lint(model), cause="bad-export")]
    if request.signature and not request.signature.inputs_known:
        message = "the model declares no inputs, so names, shapes and types weren't checked"
        help = f"Declare them in the model's settings, or pass a signature as {option('--spec')}."
        return [_unchecked(message, help, "no-signature")]
    if target.front:
        message = f"{target.front.title} passes the body to a backend that can't be seen from here"
        return [_unchecked(message, "The findings hold if it serves this signature unchanged.", "hidden-backend")]
    if model.provisional:
        return [
            _unchecked(model.provisional, f"Check against the running server with {option('--url')}.", "provisional")
        ]
    return []


def _run_lint(model: Model) -> str:
    return f"Run `servedebug lint {shlex.quote(model.source or 'REPOSITORY')}` for every fault."


def _unchecked(message: str, help: str, cause: str) -> Finding:
    return Finding("unchecked", Effect.UNKNOWN, message, help, cause=cause)


def _wrong_url(target: Target, server: Server, path: str, request: Request, fault: str) -> Finding:
    route = target.route
    if not (server.names_signatures or (route.version or "").isdecimal()):
        route = route._replace(version=None)  # this server has no labels
    usual = server.requests.path(route, request)
    knows_the_route = route.model is not None and (request.signature is not None or not server.single_model)
    right = usual if knows_the_route else None
    asks_for_something_else = route.verb == "explain" and not usual.endswith(":explain")

    mend = None
    if right and not asks_for_something_else:
        loses_the_version = fault == "bad-version" and route.version is None
        mend = repair(f"changed the path to {right}", Rewrite(path=right), safe=not loses_the_version)
    return Finding(
        "wrong-url",
        Effect.BREAKS if fault == "unlisted" else Effect.REFUSED,
        f"the path {quote(redact_url(path), 100)} {PATH_FAULTS[fault]}",
        _NO_EXPLAIN if asks_for_something_else else _where_to_post(right, target, usual),
        cause=fault,
        expected=right,
        actual=redact_url(path),
        repair=mend,
        hangs_on_sight=fault in ("other-server", "stray"),  # a model on disk may be served by any server
    )


def _where_to_post(right: str | None, target: Target, usual: str) -> str:
    if right:
        return f"Post to {right}."
    signatures = target.model.signatures if target.model else ()
    routes = [signature.route for signature in signatures if signature.route]
    if routes:  # a service names its own routes, so there is no usual one
        return f"Post to one of {listing(routes, 30)}."
    return f"Post to {usual}."
