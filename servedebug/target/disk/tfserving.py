"""A SavedModel on disk, a saved metadata response, or the output of saved_model_cli."""

from typing import Any

from servedebug.core.model import Model
from servedebug.lint.tfserving.saved_model import load_folder
from servedebug.servers.tfserving.signature import from_metadata

__all__ = ["load_folder", "load_text"]


def load_text(text: str, document: Any, path: str) -> Model | None:
    if not isinstance(document, dict):
        from servedebug.servers.tfserving.cli_text import read_cli_text

        return read_cli_text(text)
    return from_metadata(document) if "metadata" in document else None
