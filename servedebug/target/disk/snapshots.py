"""What `describe REPOSITORY --json` printed, read back."""

from typing import Any

from servedebug.core.errors import ModelError, unreadable
from servedebug.core.model import SNAPSHOT_SCHEMA, Listing, Model, ModelList
from servedebug.core.snapshot import from_snapshot, optional, typed
from servedebug.core.text import listing, quote, suggest
from servedebug.core.wire import Route


def is_list_snapshot(document: Any) -> bool:
    return isinstance(document, dict) and {"schema", "server", "models"} <= document.keys()


def load_list(document: dict[str, Any], label: str, route: Route) -> Model | ModelList:
    if typed(document["schema"], int) != SNAPSHOT_SCHEMA:
        raise unreadable(
            f"the snapshot has format {document['schema']}, and this release reads {SNAPSHOT_SCHEMA}. Upgrade."
        )
    models = ModelList(
        typed(document["server"], str),
        label,
        tuple(map(_listing, typed(document["models"], list))),
        optional(document.get("server_version"), str),
        described=tuple(map(from_snapshot, document.get("described", ()))),
    )
    return models if route.model is None else _one(models, route.model, route.version)


def _listing(entry: dict[str, Any]) -> Listing:
    return Listing(typed(entry["name"], str), *(optional(entry.get(key), str) for key in Listing._fields[1:]))


def _one(models: ModelList, name: str, version: str | None) -> Model:
    names = sorted({entry.name for entry in models.models})
    if name not in names:
        match, help = suggest(name, names, "model")
        raise ModelError(f"{models.source} has no model {quote(name)}", help, suggestion=match)
    versions = {model.version: model for model in models.described if model.name == name}
    if not versions:
        raise unreadable(
            f"{models.source} lists {quote(name)} without its signature. "
            "Once the model loads, save the snapshot again with `describe --json`."
        )
    if version is None:
        return list(versions.values())[-1]
    if version not in versions:
        raise ModelError(f"{models.source} has no version {version}", f"Use {listing(versions)}.", "unknown-version")
    return versions[version]
