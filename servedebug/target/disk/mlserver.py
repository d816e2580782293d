"""model-settings.json, a folder of such models, or a saved metadata response."""

import glob
import json
import os
from dataclasses import replace
from typing import Any

from servedebug.core.errors import ModelError
from servedebug.core.model import Listing, Model, ModelList
from servedebug.core.text import listing, quote, suggest
from servedebug.core.wire import Route
from servedebug.formats.files import read_text
from servedebug.servers.openinference.metadata import is_metadata
from servedebug.servers.openinference.signature import model_from

SETTINGS = "model-settings.json"


def load_text(text: str, document: Any, path: str) -> Model | None:
    if isinstance(document, dict) and ("implementation" in document or os.path.basename(path) == SETTINGS):
        return _from_settings(document, path)
    if is_metadata(document) and "parameters" in document:
        return model_from(document, "mlserver")
    return None


def _from_settings(settings: dict[str, Any], path: str) -> Model:
    """Its max_batch_size is no limit on a request: it says how many requests are batched together."""
    folder = os.path.basename(os.path.dirname(os.path.abspath(path)))
    version = (settings.get("parameters") or {}).get("version")
    model = model_from(settings | {"name": settings.get("name") or folder}, "mlserver", version and str(version))
    return replace(model, source=path)


def load_folder(path: str, route: Route) -> Model | ModelList | None:
    """A model's folder, or a repository of them, where each version may have a folder of its own."""
    levels = (os.path.join(glob.escape(path), *["*"] * depth, SETTINGS) for depth in range(3))
    files = [file for pattern in levels for file in sorted(glob.glob(pattern))]
    models = [_from_settings(json.loads(read_text(file)), file) for file in files]
    names = sorted({str(model.name) for model in models})
    if not models:
        return None
    if len(names) > 1 and route.model is None:
        return _listed(models, path)

    named = [model for model in models if len(names) == 1 or model.name == route.model]
    if not named:
        match, help = suggest(route.model or "", names, "model")
        raise ModelError(f"{path} has no model {quote(route.model)}", help, suggestion=match)
    versions = {model.version or "": model for model in named}
    if route.version is None:
        return versions[max(versions, key=lambda version: (len(version), version))]
    if route.version not in versions:
        help = f"Its versions are {listing(filter(None, versions))}."
        raise ModelError(f"the model has no version {quote(route.version)}", help, "unknown-version")
    return versions[route.version]


def _listed(models: list[Model], path: str) -> ModelList:
    listings = tuple(Listing(str(model.name), model.version, "on disk") for model in models)
    in_order = sorted(models, key=lambda model: (model.name, len(model.version or ""), model.version or ""))
    return ModelList("mlserver", path, listings, described=tuple(in_order))
