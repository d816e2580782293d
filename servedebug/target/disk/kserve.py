"""A saved metadata response."""

from typing import Any

from servedebug.core.model import Model
from servedebug.servers.defaults import load_folder
from servedebug.servers.openinference.metadata import is_metadata
from servedebug.servers.openinference.signature import model_from

__all__ = ["load_folder", "load_text"]


def load_text(text: str, document: Any, path: str) -> Model | None:
    return model_from(document, "kserve") if is_metadata(document) else None
