"""Models on disk: a config.pbtxt, its folder, a repository, or a saved response."""

import os
import re
from dataclasses import replace
from typing import Any

from servedebug.core.advice import option
from servedebug.core.errors import ModelError, unreadable
from servedebug.core.model import Listing, Model, ModelList
from servedebug.core.text import quote, suggest
from servedebug.core.wire import Route
from servedebug.formats.files import read_text
from servedebug.lint.folders import own_name, subfolders, visible_folders
from servedebug.lint.triton.describing import Describer
from servedebug.lint.triton.inspection import Inspector
from servedebug.lint.triton.layout import is_model, loose_model_files, version_number
from servedebug.lint.triton.subject import CONFIG, Subject
from servedebug.servers.openinference.metadata import from_metadata, is_metadata
from servedebug.servers.releases import parse_release
from servedebug.servers.triton.signature import from_config

_LOOKS_LIKE_CONFIG = re.compile(r"^[ \t]*(max_batch_size|backend|platform)\s*:|\bdata_type\s*:", re.M)


def load_folder(path: str, route: Route) -> Model | ModelList | None:
    if is_model(path):
        return _load(path, route)
    children = visible_folders(path)
    if not any(map(is_model, children)):
        return None
    folders = {own_name(child): child for child in children if is_model(child) or loose_model_files(child)}
    if route.model is None:
        describer = Describer(Inspector(parse_release(route.server_version)))
        return ModelList("triton", path, tuple(each for child in folders.values() for each in _list(describer, child)))
    if route.model not in folders:
        match, help = suggest(route.model, list(folders), "model")
        raise ModelError(f"{path} has no model {quote(route.model)}", help, suggestion=match)
    return _load(folders[route.model], route)


def load_text(text: str, document: Any, path: str) -> Model | None:
    if isinstance(document, dict):
        return _load_json(document)
    if os.path.basename(path) == CONFIG:
        return _load(os.path.dirname(path) or ".", Route(), named_by_config=True)
    if document is not None or not _LOOKS_LIKE_CONFIG.search(text):
        return None
    inspector = Inspector()
    subject = inspector.lone_config(path, text)
    _require_readable(subject)
    return Describer(inspector).model(subject, config_alone=True)


def _load_json(document: dict[str, Any]) -> Model | None:
    """A saved answer of /config, or of the model's metadata."""
    if "implementation" in document:  # MLServer's settings have some of the same fields
        return None
    config = document.get("config", document)
    if isinstance(config, dict) and "inputs" not in config and ("max_batch_size" in config or "input" in config):
        return from_config(config)
    is_tritons = is_metadata(document) and document.get("platform") and "parameters" not in document
    return from_metadata(document, "triton") if is_tritons else None


def _load(folder: str, route: Route, named_by_config: bool = False) -> Model:
    inspector, file = Inspector(parse_release(route.server_version)), os.path.join(folder, CONFIG)
    has_versions = any(version_number(name) is not None for name in subfolders(folder))
    if not has_versions and os.path.isfile(file):
        # It is a copy, and how the copy was saved says nothing about the server's own.
        subject = inspector.variant(folder, text=read_text(file))
        _require_readable(subject)
    else:
        subject = inspector.variant(folder, version=version_number(route.version or ""))
    model = Describer(inspector).model(subject, config_alone=named_by_config and not has_versions)
    if subject.text is None and not (model.signatures[0].inputs_known or model.load_failure):
        raise unreadable(
            f"{folder} has no {CONFIG}, so only a running Triton knows its signature. Pass {option('--url')}."
        )
    return replace(model, version=route.version or model.version)


def _require_readable(subject: Subject) -> None:
    """A config on its own that yields nothing is a bad argument, not a model that won't load."""
    faults = [finding for finding in subject.findings if finding.code in ("config-syntax", "config-field")]
    if not faults or (subject.readable and subject.config["input"]):
        return
    last = faults[-1]
    raise unreadable(
        f"{subject.file} isn't a valid Triton configuration: {last.line}:{last.column}: {last.message}. {last.help}"
    )


def _list(describer: Describer, folder: str) -> list[Listing]:
    name = own_name(folder)
    subject = describer.inspector.model(folder)
    model = describer.model(subject)
    listings = list(model.versions) or [Listing(name, None, "on disk", "it has no version folder")]
    if not model.load_failure:
        return listings
    served = [entry for entry in listings if entry.state == "on disk"] or listings
    state = "unreadable" if any(finding.code == "config-syntax" for finding in subject.findings) else "won't load"
    return [entry._replace(state=state, reason=model.load_failure) if entry in served else entry for entry in listings]
