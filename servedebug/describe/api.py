"""`describe`: what a model takes and returns."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from servedebug.core.advice import option
from servedebug.core.errors import ServedebugError, UsageError
from servedebug.core.model import Listing, Model, ModelList
from servedebug.core.options import Options, Spec, TargetKeywords, options_from
from servedebug.core.progress import tracked
from servedebug.graphs.survey import with_facts
from servedebug.target.naming import with_subject
from servedebug.target.resolver import Resolver

if TYPE_CHECKING:
    from typing_extensions import Unpack

_SERVED = ("READY", "AVAILABLE", "on disk")


def describe(
    model: Spec | None = None, *, name: str | None = None, names_only: bool = False, **keywords: Unpack[TargetKeywords]
) -> Model | ModelList:
    """A model's signatures, from a server or from disk. Without a model, the server's models.

    `name` picks a model where `model` is a URL or a repository. With `names_only`, a list has no signatures.
    """
    options = with_subject(options_from(keywords, model=name), model)
    found = describe_with(options)
    if isinstance(found, ModelList) and not names_only:
        return with_descriptions(found, options)
    return found


def describe_with(
    options: Options, listing_will_do: bool = True, versions: tuple[Listing, ...] = ()
) -> Model | ModelList:
    """`versions` are the model's entries in a list that the server has given already."""
    target = Resolver(options).resolve(listing_will_do=listing_will_do)
    if target.models is not None:
        return target.models
    model = target.require_model()
    if target.identity and versions:
        model = replace(model, versions=versions)
    elif target.server and target.link and target.identity:
        model = target.server.metadata.detail(target.link, target.identity, model)
    if name := target.route.signature:
        model = replace(model, signatures=tuple(signature for signature in model.signatures if signature.name == name))
    return with_facts(model)


def served_versions(models: ModelList) -> dict[str, list[str | None]]:
    """Each model that answers requests, or would, with its versions from lowest to highest."""
    served: dict[str, list[str | None]] = {}
    for entry in sorted(models.models, key=lambda entry: (entry.name, len(entry.version or ""), entry.version or "")):
        if entry.state in _SERVED:
            served.setdefault(entry.name, []).append(entry.version)
    return served


def with_descriptions(models: ModelList, options: Options) -> ModelList:
    """The list with each served version in full. One that can't be read never hides the others."""
    if models.described:
        return models
    entries: dict[str, list[Listing]] = {}
    for entry in models.models:
        entries.setdefault(entry.name, []).append(entry)
    wanted = [(name, version) for name, versions in served_versions(models).items() for version in versions]
    options = options._replace(signature=None, wait=0)
    described = []
    for name, version in tracked(wanted, "models"):
        if model := _description(options._replace(model=name, model_version=version), tuple(entries[name])):
            source = models.source if options.spec else model.source
            described.append(replace(model, name=name, version=version, source=source))
    return models._replace(described=tuple(described))


def _description(options: Options, versions: tuple[Listing, ...]) -> Model | None:
    """Nothing here may list the whole repository again, or the time would grow with the square of its size."""
    if isinstance(options.spec, (str, os.PathLike)):
        own_folder = os.path.join(options.spec, versions[0].name)
        if os.path.isdir(own_folder):
            options = options._replace(spec=own_folder)
    try:
        found = describe_with(options, versions=versions)
    except ServedebugError as error:
        if error.code == "timeout":  # each of the others would take as long
            raise
        return None
    return found if isinstance(found, Model) else None


def config_of(model: Model | ModelList) -> str:
    """A config that serves an ONNX file or a SavedModel."""
    if isinstance(model, ModelList):
        raise UsageError(f"a config is for one model. Name its ONNX file or SavedModel, or pass {option('--model')}.")
    from servedebug.lint.triton.printing import config_text

    return config_text(model)
