"""A saved /schema.json or /docs.json."""

from typing import Any

from servedebug.core.model import Model
from servedebug.servers.bentoml.signature import from_document, is_description
from servedebug.servers.defaults import load_folder

__all__ = ["load_folder", "load_text"]


def load_text(text: str, document: Any, path: str) -> Model | None:
    return from_document(document) if is_description(document) else None
