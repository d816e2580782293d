"""`describe`: what a model takes and returns."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from servedebug.api.options import Options, Spec, Target
from servedebug.api.resolved import Resolved
from servedebug.api.session import Session
from servedebug.core.errors import ModelError, UsageError
from servedebug.core.model import Model, ModelList
from servedebug.core.text import quote, suggest

if TYPE_CHECKING:
    from typing_extensions import Unpack


def describe(model: Spec | None = None, **target: Unpack[Target]) -> Model | ModelList:
    """A model's signatures, from a server or from disk. Without a model, the server's models."""
    return describe_with(Options(**target).naming(model))


def require_model(resolved: Resolved) -> Model:
    if resolved.error:
        raise resolved.error
    if resolved.model is None:
        raise UsageError(
            f"{resolved.front or 'the server'} doesn't show the model's signature. Pass the model on disk as --spec."
        )
    name = resolved.route.signature
    if name and not resolved.model.signature(name):
        help = suggest(name, [signature.name for signature in resolved.model.signatures], "signature")[1]
        raise ModelError(f"the model has no signature {quote(name)}", help, "unknown-signature")
    return resolved.model


def describe_with(options: Options, listing_will_do: bool = True) -> Model | ModelList:
    resolved = Session(options).resolve(listing_will_do=listing_will_do)
    if resolved.models is not None:
        return resolved.models
    model = require_model(resolved)
    if resolved.server and resolved.link and resolved.identity:
        model = resolved.server.detail(resolved.link, resolved.identity, model)
    if name := resolved.route.signature:
        model = replace(model, signatures=tuple(signature for signature in model.signatures if signature.name == name))
    return model
