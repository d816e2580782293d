"""What changed between two versions of a model, and whether it breaks a client of the first."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from servedebug.core.model import Feature, Model, Signature, TensorSpec
from servedebug.core.shapes import Shape, fits
from servedebug.core.text import quote, shape_text
from servedebug.diff.fact_changes import fact_changes
from servedebug.diff.schema_changes import schema_changes


class SignatureChange(NamedTuple):
    tensor: str | None
    breaking: bool
    message: str


def _now(is_so: bool) -> str:
    return "now" if is_so else "no longer"


def limit_changes(old: Model, new: Model) -> Iterator[SignatureChange]:
    if new.load_failure and not old.load_failure:
        yield SignatureChange(None, True, f"the model won't load: {new.load_failure}")
    # 0 and None both mean that no limit applies, unless the server has limits and didn't show them.
    before, after = old.max_batch_size or 0, new.max_batch_size or 0
    are_known = None not in (old.max_batch_size, new.max_batch_size) or old.server != new.server
    if before != after and are_known:
        is_lower = after > 0 and (before == 0 or after < before)
        yield SignatureChange(None, is_lower, f"the batch limit went from {before or 'none'} to {after or 'none'}")
    if new.sequence is not None and bool(old.sequence) != new.sequence:
        yield SignatureChange(None, new.sequence, f"the model {_now(new.sequence)} needs sequence parameters")
    if new.decoupled is not None and bool(old.decoupled) != new.decoupled:
        yield SignatureChange(None, new.decoupled, f"the model {_now(new.decoupled)} answers with a stream")


def signature_changes(old: Signature, new: Signature, layout: Mapping[str, str]) -> Iterator[SignatureChange]:
    """`layout` says, for an output that was added, how it changes the form of the response."""
    for noun, before, after in (("method", old.method, new.method), ("route", old.route, new.route)):
        if before and after and before != after:
            yield SignatureChange(None, True, f"the {noun} went from {quote(before)} to {quote(after)}")
    if _all_parameters(old):  # a snapshot from before they were recorded has none
        yield from _call_changes(old, new)
    elif any("content_type" in parameters for parameters in _all_parameters(new)):
        yield SignatureChange(None, False, "the old side records no content types, so they weren't compared")
    if not (old.inputs_known and new.inputs_known):
        if old.inputs_known != new.inputs_known:
            yield SignatureChange(None, False, "one side declares no inputs or outputs, so they weren't compared")
        return
    yield from _side_changes("input", old.inputs, new.inputs, {})
    yield from _side_changes("output", old.outputs, new.outputs, layout)
    if old.body_schema and new.body_schema:
        yield from (SignatureChange(*change) for change in schema_changes(old.body_schema, new.body_schema))


def _all_parameters(signature: Signature) -> list[dict[str, Any]]:
    every = [signature.parameters, *(spec.parameters for spec in signature.inputs)]
    return [parameters for parameters in every if parameters is not None]


def _call_changes(old: Signature, new: Signature) -> Iterator[SignatureChange]:
    before, after = old.parameters or {}, new.parameters or {}
    was, now = before.get("content_type"), after.get("content_type")
    if was != now:
        # Without a default, the inputs are decoded one by one, as arrays or as the columns of a table.
        is_as_before = was is None and (now == "np" or (now == "pd" and len(new.inputs) > 1))
        yield SignatureChange(
            None, not is_as_before, f"the default content_type went from {was or 'none'} to {now or 'none'}"
        )
    flipped = {key for key in before.keys() & after.keys() if bool(before[key]) != bool(after[key])}
    if "is_stream" in flipped:
        yield SignatureChange(None, True, f"the API {_now(after['is_stream'])} answers with a stream")
    if "is_task" in flipped:
        yield SignatureChange(None, not after["is_task"], f"the API can {_now(after['is_task'])} be run as a task")
    for spec in new.inputs:
        if former := old.input(spec.name):
            yield from _content_type_changes(former, spec)


def _content_type_changes(old: TensorSpec, new: TensorSpec) -> Iterator[SignatureChange]:
    was, now = ((spec.parameters or {}).get("content_type") for spec in (old, new))
    if was != now:
        is_as_before = was is None and (now == "np" or (now == "str" and new.dtype == "bytes"))
        message = f"the content_type of the input {quote(new.name)} went from {was or 'none'} to {now or 'none'}"
        yield SignatureChange(new.name, not is_as_before, message)


def _side_changes(
    side: str, old: tuple[TensorSpec, ...], new: tuple[TensorSpec, ...], layout: Mapping[str, str]
) -> Iterator[SignatureChange]:
    before, after = ({spec.name: spec for spec in specs} for specs in (old, new))
    added = [spec for spec in new if spec.name not in before]
    for spec in old:
        label = f"the {side} {quote(spec.name)}"
        if spec.name in after:
            yield from _tensor_changes(side, label, spec, after[spec.name])
            continue
        alike = [other for other in added if (other.dtype, other.shape) == (spec.dtype, spec.shape)]
        if len(alike) == 1:
            added.remove(alike[0])
            yield SignatureChange(spec.name, True, f"{label} was renamed to {quote(alike[0].name)}")
        else:
            yield SignatureChange(spec.name, True, f"{label} was removed")
    for spec in added:
        yield _addition(side, spec, layout)


def _is_required(spec: TensorSpec) -> bool:
    return not spec.optional or bool(spec.needed_by)


def _addition(side: str, spec: TensorSpec, layout: Mapping[str, str]) -> SignatureChange:
    name = quote(spec.name)
    if spec.name in layout:
        return SignatureChange(spec.name, True, f"the output {name} was added: {layout[spec.name]}")
    if side == "output":
        return SignatureChange(spec.name, False, f"the output {name} was added")
    if _is_required(spec):
        return SignatureChange(spec.name, True, f"the required input {name} was added")
    return SignatureChange(spec.name, False, f"the optional input {name} was added")


def _within(narrow: Shape | None, wide: Shape | None) -> bool:
    return wide is None or (narrow is not None and fits(narrow, wide))


def _tensor_changes(side: str, label: str, old: TensorSpec, new: TensorSpec) -> Iterator[SignatureChange]:
    name = old.name
    if old.dtype and new.dtype and old.dtype != new.dtype:
        yield SignatureChange(name, True, f"{label} went from {old.dtype} to {new.dtype}")
    if old.shape != new.shape:
        # A model may take more than it did, and return less varied shapes.
        if side == "input":
            is_safe = _within(old.shape, new.shape)
        else:
            is_safe = new.shape is None or _within(new.shape, old.shape)
        yield SignatureChange(
            name, not is_safe, f"{label} went from {shape_text(old.shape)} to {shape_text(new.shape)}"
        )
    if None not in (old.optional, new.optional) and old.optional != new.optional:
        yield SignatureChange(name, not new.optional, f"{label} is now {'optional' if new.optional else 'required'}")
    if old.features and new.features:
        yield from _feature_changes(name, old.features, new.features)
    for change in fact_changes(old.facts, new.facts):
        yield SignatureChange(name, change.breaking, f"{label} {change.text}")


def _feature_changes(tensor: str, old: tuple[Feature, ...], new: tuple[Feature, ...]) -> Iterator[SignatureChange]:
    known = {feature.name: feature for feature in old}
    for feature in new:
        was = known.pop(feature.name, None)
        label = f"the feature {quote(feature.name)}"
        state = f"{feature.dtype} {shape_text(feature.shape)}, {'required' if feature.required else 'optional'}"
        if was is None:
            yield SignatureChange(tensor, feature.required, f"{label} was added as {state}")
        elif was != feature:
            is_retyped = (was.dtype, was.shape) != (feature.dtype, feature.shape)
            yield SignatureChange(tensor, is_retyped or feature.required, f"{label} is now {state}")
    for name in known:
        yield SignatureChange(tensor, False, f"the feature {quote(name)} is no longer read")
