"""Pick the model that a payload's input names are for."""

from collections.abc import Callable

from servedebug.core.errors import ModelError, ServerError
from servedebug.core.model import Model, ModelList
from servedebug.core.wire import Route
from servedebug.readers.payload import Payload
from servedebug.servers.base import Server

_CLEAR_ENOUGH = 0.5


def _names(payload: Payload, server: Server) -> set[str]:
    if payload.wire:
        return {tensor.name for tensor in server.parse(payload.wire, None, Route()).tensors if tensor.name}
    data = payload.data
    return {name for name in (*data.columns, *((data.table and data.table.header) or ())) if name} if data else set()


def best_matches(
    payload: Payload, server: Server, models: list[str], load: Callable[[Route], Model | ModelList]
) -> list[str]:
    sent = _names(payload, server)
    scores: dict[str, float] = {}
    for name in models if sent else ():
        try:
            model = load(Route(name))
        except (ModelError, ServerError):
            continue
        for signature in model.signatures if isinstance(model, Model) else ():
            taken = {spec.name for spec in signature.inputs if not spec.optional or spec.name in sent}
            for column in signature.ragged_columns():
                if column.name in sent:
                    taken = taken - {column.values.name, column.offsets.name} | {column.name}
            scores[name] = max(scores.get(name, 0.0), len(sent & taken) / len(sent | taken))
    best = max(scores.values(), default=0.0)
    return [name for name, score in scores.items() if score == best >= _CLEAR_ENOUGH]
