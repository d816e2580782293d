"""A model's configuration, as a Model."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from servedebug.core import dtypes
from servedebug.core.errors import ModelError, ServerError
from servedebug.core.model import EnsembleStep, Model, Signature, TensorSpec
from servedebug.core.shapes import Shape
from servedebug.core.snapshot import optional, read_shape, typed
from servedebug.core.wire import Route
from servedebug.servers.openinference import metadata
from servedebug.servers.protocols import understood
from servedebug.servers.triton.ensemble import with_steps
from servedebug.transport.link import Link

_MOST_PARTS = 200  # of one ensemble, those of its inner ensembles included


def _layout(entry: Any) -> str | None:
    if entry.get("is_shape_tensor"):
        return "shape-tensor"
    return "non-linear" if entry.get("is_non_linear_format_io") else None


def _sizes(sizes: Any) -> Shape | None:
    """A template leaves None for a size that isn't filled in."""
    if sizes is None:
        return None
    return read_shape([-1 if size is None else size for size in typed(sizes, list)])


def _tensor(entry: Any, batched: bool) -> TensorSpec:
    layout, shape = _layout(entry), _sizes(entry.get("dims"))
    if shape and batched and layout != "shape-tensor":
        shape = (-1, *shape)
    return TensorSpec(
        typed(entry["name"], str),
        dtypes.from_spelling(entry.get("data_type") or ""),
        shape,
        bool(entry.get("optional")),
        layout=layout,
        reshape=_sizes(entry["reshape"].get("shape", [])) if "reshape" in entry else None,
        label_file=optional(entry.get("label_filename"), str) or None,
    )


def _step(entry: Any) -> EnsembleStep:
    version = int(entry.get("model_version", 0))
    maps = (dict(entry.get(key, {})) for key in ("input_map", "output_map"))
    return EnsembleStep(typed(entry.get("model_name", ""), str), str(version) if version >= 0 else None, *maps)


def _sequence_id_dtype(batcher: Any) -> str | None:
    for group in batcher.get("control_input", ()):
        for control in group.get("control", ()):
            if control.get("kind") == "CONTROL_SEQUENCE_CORRID":
                return dtypes.from_spelling(control.get("data_type", ""))
    return None


def from_config(config: Any) -> Model:
    limit = int(config.get("max_batch_size", 0))
    inputs, outputs = (
        tuple(_tensor(entry, limit > 0) for entry in config.get(side, ()) if entry.get("name"))
        for side in ("input", "output")
    )
    steps = tuple(map(_step, config.get("ensemble_scheduling", {}).get("step", ())))
    preferred = config.get("dynamic_batching", {}).get("preferred_batch_size", ())
    batcher = config.get("sequence_batching", {})
    return Model(
        "triton",
        optional(config.get("name"), str) or None,
        (Signature("default", inputs, outputs, bool(inputs)),),
        platform=optional(config.get("backend") or config.get("platform"), str) or None,
        max_batch_size=limit if inputs or limit else None,  # without inputs, Triton completes the rest itself
        preferred_batch_size=max((int(size) for size in preferred if size is not None), default=None),
        sequence=None if steps else "sequence_batching" in config,  # an ensemble's steps decide
        sequence_id_dtype=_sequence_id_dtype(batcher),
        iterative_sequence=bool(batcher.get("iterative_sequence")),
        decoupled=bool(config.get("model_transaction_policy", {}).get("decoupled")),
        steps=steps,
    )


def _fetch(link: Link, route: Route) -> Model:
    document = metadata.fetch_metadata(link, route)
    reply, config = metadata.model_call(link, route, config=True)
    with understood(link):
        model = metadata.from_metadata(document, "triton", route.version)
        if reply.status == 200:
            configured = replace(from_config(config), name=model.name, version=model.version, versions=model.versions)
            return replace(configured, signatures=(configured.signatures[0]._replace(inputs_known=True),))
    return model


def describe(link: Link, route: Route) -> Model:
    return _with_parts(link, _fetch(link, route), {Route(route.model, route.version): None})


def _with_parts(link: Link, model: Model, seen: dict[Route, Model | None]) -> Model:
    """A step may be an ensemble itself. `seen` has each model that was asked for, so that none is asked for twice."""
    if not model.steps:
        return model
    routes = {step.model: Route(step.model, step.version) for step in model.steps}
    for route in routes.values():
        if route in seen or len(seen) > _MOST_PARTS:
            continue
        seen[route] = None
        with suppress(ModelError, ServerError):
            seen[route] = _with_parts(link, _fetch(link, route), seen)
    return with_steps(model, {name: part for name, route in routes.items() if (part := seen.get(route))})


def detail(link: Link, model: Model) -> Model:
    versions = tuple(entry for entry in metadata.list_models(link) if entry.name == model.name)
    return replace(model, versions=versions or model.versions)
