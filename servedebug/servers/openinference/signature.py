"""A model's metadata, as a server answered it or as someone saved it."""

from dataclasses import replace
from typing import Any

from servedebug.core.model import Model
from servedebug.servers.openinference import metadata


def model_from(document: Any, kind: str, version: str | None = None) -> Model:
    """The protocol has no optional inputs, and no server here enforces the required ones."""
    model = metadata.from_metadata(document, kind, version)
    signature = model.signatures[0]
    inputs = tuple(spec._replace(optional=False) for spec in signature.inputs)
    if kind == "mlserver" and signature.parameters is None:
        signature = signature._replace(parameters={})  # known to have no content type; None is "not recorded"
    return replace(model, signatures=(signature._replace(inputs=inputs),))
