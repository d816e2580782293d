"""Which API a request is for."""

from contextlib import suppress

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.model import Model, Signature
from servedebug.core.text import closest, listing
from servedebug.core.wire import Route, Wire
from servedebug.formats.http.multipart import BrokenForm, is_form, read_form
from servedebug.formats.json.document import Document
from servedebug.servers.bentoml.signature import is_task

SUBMIT = "submit"
# What follows a task's route, and the method that it takes. All but the first name the task in the query.
TASK_METHODS = {SUBMIT: "POST", "status": "GET", "get": "GET", "retry": "POST", "cancel": "PUT"}


def _by_route(model: Model) -> dict[str, Signature]:
    return {(signature.route or "").rstrip("/"): signature for signature in model.signatures}


def served_at(path: str, model: Model) -> tuple[Signature | None, str | None]:
    """The API at a path, and the step of a task that follows its route."""
    routes, bare = _by_route(model), path.partition("?")[0].rstrip("/")
    if bare in routes:
        return routes[bare], None
    route, _, step = bare.rpartition("/")
    api = routes.get(route)
    # A snapshot without `parameters` doesn't say which APIs are tasks.
    if api and step in TASK_METHODS and (is_task(api) or api.parameters is None):
        return api, step
    return None, None


def api_for(wire: Wire, model: Model, route: Route) -> Signature | None:
    if wire.path:
        return served_at(wire.path, model)[0] or _meant_by(wire.path, model)
    if found := model.signature(route.signature):
        return found
    keys = _keys_of(wire) if route.signature is None else set()
    fitting = [api for api in model.signatures if keys and keys <= {spec.name for spec in api.inputs}]
    if len(fitting) != 1:
        names = listing((api.name for api in fitting or model.signatures), 30)
        raise UsageError(
            f"which API is this for? Pass {option('--signature')} with one of {names}, "
            f"or put its route in {option('--url')}."
        )
    return fitting[0]


def _meant_by(path: str, model: Model) -> Signature | None:
    """The API that a wrong path was meant for: by its name, or by a route that is spelt much the same."""
    bare = path.partition("?")[0].rstrip("/").removesuffix(f"/{SUBMIT}")
    last = bare.rpartition("/")[2]
    if last and (named := model.signature(last)):
        return named
    routes = _by_route(model)
    near = closest(bare, routes)
    return None if near is None else routes[near]


def _keys_of(wire: Wire) -> set[str]:
    root = Document(wire.body).root
    if isinstance(root, dict):
        return set(root)
    with suppress(BrokenForm):
        return {part.name for part in read_form(wire)} if is_form(wire) else set()
    return set()
