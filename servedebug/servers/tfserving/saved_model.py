"""A SavedModel on disk, read without TensorFlow."""

import os

from servedebug.core.errors import ModelError, unreadable
from servedebug.core.model import Listing, Model, ModelList
from servedebug.core.text import listing, quote, suggest
from servedebug.core.wire import Route
from servedebug.readers.files import read_bytes

FILE = "saved_model.pb"


def is_saved_model(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, FILE))


def _version_folders(base: str) -> dict[int, str]:
    names = os.listdir(base) if os.path.isdir(base) else ()
    return dict(
        sorted((int(name), name) for name in names if name.isdecimal() and is_saved_model(os.path.join(base, name)))
    )


def load_folder(path: str, route: Route) -> Model | ModelList | None:
    if is_saved_model(path):
        parent, last = os.path.split(os.path.abspath(path))
        return _load(path, os.path.basename(parent), str(int(last))) if last.isdecimal() else _load(path, last, None)
    if folders := _version_folders(path):
        name = os.path.basename(os.path.abspath(path))
        if route.version and not route.version.isdecimal():
            raise unreadable(
                f"labels such as {quote(route.version)} are set on the server. Pass --model-version with a number."
            )
        number = int(route.version) if route.version else max(folders)
        if number not in folders:
            raise ModelError(f"{path} has no version {number}", f"Use {listing(folders)}.", "unknown-version")
        versions = tuple(Listing(name, str(each), "on disk") for each in folders)
        return _load(os.path.join(path, folders[number]), name, str(number), versions)
    models = {name: found for name in sorted(os.listdir(path)) if (found := _version_folders(os.path.join(path, name)))}
    if not models:
        return None
    if route.model is None:
        return ModelList(
            "tfserving", path, tuple(Listing(name, str(each), "on disk") for name in models for each in models[name])
        )
    if route.model not in models:
        match, help = suggest(route.model, list(models), "model")
        raise ModelError(f"{path} has no model {quote(route.model)}", help, suggestion=match)
    return load_folder(os.path.join(path, route.model), route)


def _load(folder: str, name: str, version: str | None, versions: tuple[Listing, ...] = ()) -> Model:
    from servedebug.readers.protos import parse_binary
    from servedebug.servers.tfserving.messages import messages
    from servedebug.servers.tfserving.signature import from_messages

    file = os.path.join(folder, FILE)
    saved = parse_binary(messages()["SavedModel"], read_bytes(file))
    if saved is None or not saved.meta_graphs:
        raise unreadable(
            f"{file} isn't a SavedModel; it may be cut short, or a Git LFS pointer. Export or fetch it again."
        )
    served = [graph for graph in saved.meta_graphs if "serve" in graph.meta_info_def.tags]
    graph = min(served or saved.meta_graphs, key=lambda each: len(each.meta_info_def.tags))
    signatures = from_messages(graph.signature_def)
    if any(spec.dtype == "bytes" for signature in signatures for spec in signature.inputs):
        from servedebug.servers.tfserving.parse_ops import with_features

        signatures = with_features(signatures, graph.graph_def)
    problems = () if served else ('it has no graph tagged "serve", so TF Serving won\'t load it by default',)
    return Model("tfserving", name, signatures, version, folder, versions=versions, problems=problems)
