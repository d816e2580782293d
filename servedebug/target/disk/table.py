"""The kinds of model on disk. A new kind is its loader and one row."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from servedebug.core.errors import unreadable
from servedebug.core.model import Model, ModelList
from servedebug.core.snapshot import from_snapshot, is_snapshot
from servedebug.core.wire import Route
from servedebug.formats.files import read_text
from servedebug.formats.writing import refuse_if_written
from servedebug.servers.protocols import MALFORMED, ModelFiles
from servedebug.servers.registry import server_for
from servedebug.target.disk.snapshots import is_list_snapshot, load_list

PASTED = "pasted text"
_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_FORMS = (
    "a SavedModel, an ONNX file, a Triton model or repository, a saved metadata response, "
    "saved_model_cli output or `describe --json` output"
)


class DiskKind(NamedTuple):
    claims: Callable[[str], bool]
    load: Callable[[str, Route], Model | ModelList | None]


def is_pasted(text: str) -> bool:
    """Whether an argument is saved_model_cli's output itself, or `-` for standard input."""
    return text == "-" or "tensor_info:" in text


def label_of(spec: str | os.PathLike[str]) -> str:
    path = os.fspath(spec)
    return PASTED if path != "-" and is_pasted(path) else path


def _readers() -> Iterator[ModelFiles]:
    """Each server's reader, imported only once those before it have passed. The cheapest to rule out come first."""
    from servedebug.target.disk import tfserving

    yield tfserving
    from servedebug.target.disk import bentoml

    yield bentoml
    from servedebug.target.disk import triton

    yield triton
    from servedebug.target.disk import kserve, mlserver

    yield mlserver
    yield kserve


def _load_folder(path: str, route: Route) -> Model | ModelList | None:
    for reader in _readers():
        if found := reader.load_folder(path, route):
            return found
    return None


def _load_own_folder(path: str, route: Route) -> Model | ModelList | None:
    return _load_folder(os.path.dirname(path) or ".", route)


def _load_onnx(path: str, route: Route) -> Model:
    from servedebug.target.disk.onnx import load_onnx  # brings protobuf

    return load_onnx(path)


def _load_text(text: str, label: str, route: Route) -> Model | ModelList | None:
    document = json.loads(text) if text.lstrip().startswith("{") else None
    if document is not None and is_list_snapshot(document):
        return load_list(document, label, route)
    if document is not None and is_snapshot(document):
        model = from_snapshot(document)
        if not (model.signatures or server_for(model.server).names_signatures):
            raise ValueError("no signature")
        return model
    for reader in _readers():
        if found := reader.load_text(text, document, label):
            return found
    return None


# The first row that claims a path reads it.
SOURCES = (
    DiskKind(lambda path: label_of(path) == PASTED, lambda text, route: _load_text(text, PASTED, route)),
    DiskKind(os.path.isdir, _load_folder),
    DiskKind(lambda path: os.path.basename(path) in _SAVED_MODEL_FILES and os.path.isfile(path), _load_own_folder),
    DiskKind(lambda path: path.lower().endswith(".onnx"), _load_onnx),
    DiskKind(lambda path: True, lambda path, route: _load_text(read_text(path), path, route)),
)


def load_spec(spec: str | os.PathLike[str], route: Route) -> Model | ModelList:
    path, label = os.fspath(spec), label_of(spec)
    refuse_if_written(path)
    source = next(source for source in SOURCES if source.claims(path))
    try:
        found = source.load(path, route)
    except OSError as error:
        raise unreadable(f"can't read {label}: {error.strerror}. Check its permissions.") from None
    except MALFORMED as error:
        raise unreadable(
            f"{label} is damaged, or not all there ({type(error).__name__}: {str(error)[:60]}). Save it again."
        ) from None
    if found is None:
        raise unreadable(f"{label} holds no signature. Pass {_FORMS}.")
    if isinstance(found, Model) and not found.source:
        return replace(found, source=label)
    return found
