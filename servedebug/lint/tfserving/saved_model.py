"""A SavedModel on disk, read without TensorFlow."""

import os
from dataclasses import replace

from servedebug.core.advice import option
from servedebug.core.errors import ModelError, unreadable
from servedebug.core.findings import Finding
from servedebug.core.model import Listing, Model, ModelList, Signature
from servedebug.core.text import listing, quote, suggest
from servedebug.core.wire import Route
from servedebug.lint.folders import (
    ABSENT_FROM_CHECKOUT,
    own_name,
    reason_text,
    stops_serving,
    subfolders,
)
from servedebug.lint.tfserving.folders import model_file, version_folders


def _versions(base: str) -> dict[int, str]:
    """The folders that hold a SavedModel, by number."""
    folders = {number: os.path.join(base, name) for number, name in version_folders(base).items()}
    return {number: folder for number, folder in folders.items() if model_file(folder)}


def _is_tritons(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "config.pbtxt"))


def load_folder(path: str, route: Route) -> Model | ModelList | None:
    if model_file(path):
        return load_export(path)
    if _is_tritons(path):
        return None
    if folders := _versions(path):
        return _load_version(path, folders, route.version)
    bases = {name: os.path.join(path, name) for name in subfolders(path)}
    models = {name: found for name, base in bases.items() if (found := _versions(base))}
    if not models or any(map(_is_tritons, bases.values())):
        return None
    if route.model is None:
        listings = (Listing(name, str(number), "on disk") for name in models for number in models[name])
        return ModelList("tfserving", path, tuple(listings))
    if route.model not in models:
        match, help = suggest(route.model, list(models), "model")
        raise ModelError(f"{path} has no model {quote(route.model)}", help, suggestion=match)
    return _load_version(bases[route.model], models[route.model], route.version)


def _load_version(base: str, folders: dict[int, str], version: str | None) -> Model:
    if version and not version.isdecimal():
        raise unreadable(
            f"labels such as {quote(version)} are set on the server. Pass {option('--model-version')} with a number."
        )
    number = int(version) if version else max(folders)
    if number not in folders:
        raise ModelError(f"{base} has no version {number}", f"Use {listing(folders)}.", "unknown-version")
    versions = tuple(Listing(own_name(base), str(each), "on disk") for each in folders)
    return replace(load_export(folders[number]), versions=versions)


def load_export(folder: str) -> Model:
    """One SavedModel. In a numbered folder, it is that version of the model that the folder above names."""
    from servedebug.lint.tfserving.exports import asset_faults, open_graph, signature_faults
    from servedebug.lint.tfserving.signatures import signature_fault
    from servedebug.lint.tfserving.warm_up import warm_up_faults
    from servedebug.servers.tfserving.graph import SavedGraph
    from servedebug.servers.tfserving.signature import from_messages

    graph, findings = open_graph(folder, "serve")
    if graph is None:
        raise unreadable(f"can't read the SavedModel in {folder}: {findings[0].message}. {findings[0].help}")
    saved = SavedGraph(graph, folder)
    signatures = tuple(map(saved.with_features, from_messages(graph.signature_def)))
    absent_assets = asset_faults(saved, folder)
    findings += absent_assets + warm_up_faults(folder, signatures)
    if not signatures:
        findings += signature_faults(graph, folder)
    # An asset that loading doesn't read may be read by any request.
    doubt = next((fault for fault in absent_assets if not stops_serving(fault)), None)
    signatures = tuple(_with_fault(each, signature_fault(saved, each, folder) or doubt) for each in signatures)

    name, version = own_name(folder), None
    if name.isdecimal():
        name, version = own_name(os.path.join(folder, os.pardir)), str(int(name))
    faults = [finding for finding in findings if finding.code not in ABSENT_FROM_CHECKOUT]
    return Model(
        "tfserving",
        name,
        signatures,
        version,
        folder,
        problems=tuple(fault.message for fault in faults),
        load_failure=reason_text(list(filter(stops_serving, faults))),
        file=folder,
        graph=saved,
    )


def _with_fault(signature: Signature, fault: Finding | None) -> Signature:
    if fault is None:
        return signature
    return signature._replace(fault=fault.message, always_fails=stops_serving(fault))
