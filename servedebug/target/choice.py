"""Pick the model when none is named: the only one, or the one that a payload's input names are for."""

from collections.abc import Callable
from typing import NamedTuple

from servedebug.core.advice import option
from servedebug.core.errors import ServedebugError, UsageError
from servedebug.core.model import Model, ModelList, Signature
from servedebug.core.payload import Payload
from servedebug.core.text import listing
from servedebug.core.wire import Route
from servedebug.servers.registry import Server
from servedebug.target.target import Target

_CLEAR_ENOUGH = 0.5
_MOST_CANDIDATES = 100

Load = Callable[[Route], Model | ModelList]


class Choice(NamedTuple):
    """What to do where no model is named."""

    payload: Payload | None
    picks_among_several: bool  # `send` never does
    listing_will_do: bool

    def among(self, names: list[str], server: Server, load: Load) -> str:
        if not names:
            lack = "has no models to choose from" if server.lists_models else "lists no models"
            raise UsageError(f"{server.title} {lack}. Pass {option('--model', 'NAME')}.", "no-model")
        if self.payload and self.picks_among_several and 1 < len(names) <= _MOST_CANDIDATES:
            names = _best_matches(_input_names(self.payload, server), names, load) or names
        if len(names) > 1:
            raise UsageError(
                f"which model is this for? Pass {option('--model')} with one of {listing(names, 40)}.", "no-model"
            )
        return names[0]


def with_api(target: Target) -> Target:
    """A server with one model has its APIs where others have models: --model or the path may name one."""
    model, route = target.model, target.route
    assert model is not None
    by_name = route.model if route.model and model.signature(route.model) else None
    bare_path = (target.path or "").partition("?")[0].removesuffix("/submit")
    by_path = next((api.name for api in model.signatures if api.route in (target.path, bare_path)), None)
    path = target.path and target.path + target.query
    return target._replace(path=path, query="", route=Route(model.name, None, route.signature or by_path or by_name))


def _input_names(payload: Payload, server: Server) -> set[str]:
    if payload.wire:
        request = server.requests.parse(payload.wire, None, Route())
        return {tensor.name for tensor in request.tensors if tensor.name}
    return payload.data.names if payload.data else set()


def _best_matches(sent: set[str], models: list[str], load: Load) -> list[str]:
    if not sent:
        return []
    scores = {}
    for name in models:
        try:
            model = load(Route(name))
        except ServedebugError:  # one broken model mustn't hide the right one
            continue
        if isinstance(model, Model):
            scores[name] = max((_overlap(sent, signature) for signature in model.signatures), default=0.0)
    best = max(scores.values(), default=0.0)
    return [name for name, score in scores.items() if score == best >= _CLEAR_ENOUGH]


def _overlap(sent: set[str], signature: Signature) -> float:
    """The share of names that a payload and a signature have in common."""
    taken = {spec.name for spec in signature.inputs if not spec.optional or spec.name in sent}
    for column in signature.ragged_columns():
        if column.name in sent:
            taken = taken - {column.values.name, column.offsets.name} | {column.name}
    return len(sent & taken) / len(sent | taken)
