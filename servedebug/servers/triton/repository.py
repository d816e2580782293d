"""Models on disk: a config.pbtxt, its folder, a repository, or a saved response."""

import glob
import os
import re
from dataclasses import replace
from typing import Any

from servedebug.core.errors import ModelError, UsageError, unreadable
from servedebug.core.model import Listing, Model, ModelList
from servedebug.core.text import quote, suggest
from servedebug.core.wire import Route
from servedebug.readers.files import read_text
from servedebug.servers.triton.ensemble import with_steps
from servedebug.servers.triton.signature import from_config
from servedebug.servers.v2.metadata import from_metadata, is_metadata

CONFIG = "config.pbtxt"
_LOOKS_LIKE_CONFIG = re.compile(r"^[ \t]*(max_batch_size|backend|platform)\s*:|\bdata_type\s*:", re.M)


def _parse(text: str, path: str) -> Any:
    from google.protobuf.json_format import MessageToDict
    from tritonclient.grpc import model_config_pb2

    from servedebug.readers.protos import parse_text

    try:
        return MessageToDict(
            parse_text(model_config_pb2.ModelConfig, text, lenient=True), preserving_proto_field_name=True
        )
    except ValueError as error:
        raise unreadable(f"{path} isn't a valid Triton configuration: {str(error)[:200]} Correct that line.") from None


def _has_config(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, CONFIG))


def _is_model(folder: str) -> bool:
    return _has_config(folder) or bool(glob.glob(os.path.join(glob.escape(folder), "[0-9]*", "model.*")))


def _versions(folder: str, name: str, policy: Any) -> tuple[Listing, ...]:
    numbers = sorted(int(entry) for entry in os.listdir(folder) if entry.isdecimal())
    if "specific" in policy:
        served = [int(number) for number in policy["specific"].get("versions", ())]
    else:
        served = numbers if "all" in policy else numbers[-int(policy.get("latest", {}).get("num_versions", 1)) :]
    return tuple(Listing(name, str(number), "on disk" if number in served else "not served") for number in numbers)


def _load(folder: str, config: Any = None, steps: bool = True) -> Model:
    path = os.path.join(folder, CONFIG)
    if config is None and not _has_config(folder):
        raise unreadable(f"{folder} has no {CONFIG}, so only a running Triton knows its signature. Pass --url.")
    config = _parse(read_text(path), path) if config is None else config
    model = from_config(config)
    name = model.name or os.path.basename(os.path.abspath(folder))
    versions = _versions(folder, name, config.get("version_policy", {}))
    served = [entry.version for entry in versions if entry.state == "on disk"]
    model = replace(model, name=name, versions=versions, version=served[-1] if served else None)
    if not (steps and model.steps):
        return model
    root = os.path.dirname(os.path.abspath(folder))
    places = {step.model: os.path.join(root, os.path.basename(step.model)) for step in model.steps}
    parts = {part: _load(place, steps=False) for part, place in places.items() if _has_config(place)}
    model = with_steps(model, parts)
    absent = [
        f"the step {quote(part)} has no folder beside the ensemble's"
        for part, place in places.items()
        if not os.path.isdir(place)
    ]
    return replace(model, problems=(*absent, *model.problems))


def _listings(folder: str, name: str) -> list[Listing]:
    try:
        return list(_load(folder, steps=False).versions) or [Listing(name, None, "on disk", "it has no version folder")]
    except UsageError as error:
        return [Listing(name, None, "unreadable", str(error))]


def load_folder(path: str, route: Route) -> Model | ModelList | None:
    if _is_model(path):
        model = _load(path)
    else:
        names = sorted(name for name in os.listdir(path) if _is_model(os.path.join(path, name)))
        if not names:
            return None
        if route.model is None:
            return ModelList(
                "triton", path, tuple(entry for name in names for entry in _listings(os.path.join(path, name), name))
            )
        if route.model not in names:
            match, help = suggest(route.model, names, "model")
            raise ModelError(f"{path} has no model {quote(route.model)}", help, suggestion=match)
        model = _load(os.path.join(path, route.model))
    return replace(model, version=route.version or model.version)


def load_text(text: str, document: Any, path: str) -> Model | None:
    if isinstance(document, dict):
        config = document.get("config", document)
        if isinstance(config, dict) and ("max_batch_size" in config or "input" in config):
            return from_config(config)
        is_tritons = is_metadata(document) and document.get("platform") and "parameters" not in document
        return from_metadata(document, "triton") if is_tritons else None
    if document is not None or not (_LOOKS_LIKE_CONFIG.search(text) or os.path.basename(path) == CONFIG):
        return None
    config = _parse(text, path)
    return _load(os.path.dirname(path) or ".", config) if os.path.basename(path) == CONFIG else from_config(config)
