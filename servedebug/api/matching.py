"""Pick the model when none is named: the only one, or the one that a payload's input names are for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from servedebug.core.errors import ServedebugError, UsageError
from servedebug.core.model import Model, ModelList
from servedebug.core.text import listing
from servedebug.core.wire import Route
from servedebug.servers.base import Server

if TYPE_CHECKING:
    from servedebug.readers.payload import Payload

_CLEAR_ENOUGH = 0.5
_MOST_CANDIDATES = 100


def choose_model(
    names: list[str], server: Server, load: Callable[[Route], Model | ModelList], payload: Payload | None
) -> str:
    if not names:
        lack = "has no models to choose from" if server.lists_models else "lists no models"
        raise UsageError(f"{server.title} {lack}. Pass --model NAME.", "no-model")
    if payload and 1 < len(names) <= _MOST_CANDIDATES:
        names = _best_matches(payload, server, names, load) or names
    if len(names) > 1:
        raise UsageError(f"which model is this for? Pass --model with one of {listing(names, 40)}.", "no-model")
    return names[0]


def _names(payload: Payload, server: Server) -> set[str]:
    if payload.wire:
        return {tensor.name for tensor in server.parse(payload.wire, None, Route()).tensors if tensor.name}
    return payload.data.names if payload.data else set()


def _best_matches(
    payload: Payload, server: Server, models: list[str], load: Callable[[Route], Model | ModelList]
) -> list[str]:
    sent = _names(payload, server)
    scores: dict[str, float] = {}
    for name in models if sent else ():
        try:
            model = load(Route(name))
        except ServedebugError:  # one broken model mustn't hide the right one
            continue
        for signature in model.signatures if isinstance(model, Model) else ():
            taken = {spec.name for spec in signature.inputs if not spec.optional or spec.name in sent}
            for column in signature.ragged_columns():
                if column.name in sent:
                    taken = taken - {column.values.name, column.offsets.name} | {column.name}
            scores[name] = max(scores.get(name, 0.0), len(sent & taken) / len(sent | taken))
    best = max(scores.values(), default=0.0)
    return [name for name, score in scores.items() if score == best >= _CLEAR_ENOUGH]
