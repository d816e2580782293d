"""An ensemble against the models of its steps."""

import shlex
from collections.abc import Mapping
from typing import NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.shapes import Shape
from servedebug.core.text import listing, quote, shape_text
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.folders import ABSENT_FROM_CHECKOUT, is_excused
from servedebug.lint.stand_ins import known_as
from servedebug.lint.triton.dims import dims_text
from servedebug.lint.triton.schema import NO_TYPE
from servedebug.lint.triton.subject import (
    SIDES,
    Subject,
    dims_of,
    meant_among,
    model_dims,
    refused_if,
)
from servedebug.lint.triton.wiring import MapEntry, links, step_label, steps_in_order, steps_of
from servedebug.servers.triton.ensemble import sizes_agree

_LATEST = -1
# What a checkout or a template lacks keeps its code in the ensemble, so that one --ignore covers both.
_LACKS = {"placeholder", *ABSENT_FROM_CHECKOUT}


class _Declared(NamedTuple):
    """One model's word on a tensor of the ensemble."""

    who: str
    data_type: str
    dims: Shape | None
    batches: bool | None
    is_sure: bool
    is_contradicted: bool = False  # by the model's own file

    @property
    def full(self) -> Shape:
        return (-1, *(self.dims or ())) if self.batches else self.dims or ()


def check_steps(subject: Subject, parts: Mapping[str, Subject]) -> None:
    """`parts` are the models of the steps, as far as they were found."""
    declared: dict[str, _Declared] = {}
    for side in SIDES:
        for tensor in subject.config[side]:
            dims = model_dims(tensor) if tensor["dims"] else None
            own = _Declared(f"the ensemble's {side}", tensor["data_type"], dims, subject.batches, is_sure=True)
            declared.setdefault(tensor["name"], own)
    for step in steps_of(subject):
        part = parts.get(step["model_name"])
        if part is None:
            continue
        _check_state(subject, step, part)
        if not part.readable:
            continue
        _check_version(subject, step, part)
        _check_batch_limit(subject, step, part)
        for side in SIDES:
            _check_map(subject, step, part, side, declared)
    _check_streams(subject, parts)


def _check_state(subject: Subject, step: Block, part: Subject) -> None:
    at, label, known = step.at("model_name"), step_label(step), len(subject.findings)
    open_points = [finding for finding in part.findings if finding.outcome == "uncertain"]
    if part.fails:
        refusals = [finding for finding in part.findings if finding.effect is Effect.REFUSED]
        first = next((finding for finding in refusals if finding.code not in _LACKS), refusals[0])
        code = first.code if first.code in _LACKS else "step-unavailable"
        subject.refuse(code, at, f"{label} won't load: {first.message}", f"Mend {known_as(part.path())} first.")
    elif open_points and all(map(is_excused, open_points)):
        subject.report(Effect.UNKNOWN, "missing-model-file", at, f"{label} lacks its weights", "They weren't checked.")
    elif open_points:
        help = f"See `servedebug lint {shlex.quote(known_as(part.path()))}`."
        subject.doubt(at, f"it is uncertain whether {label} loads", help)
    subject.echoes |= dict.fromkeys(subject.findings[known:], part.path())


def _check_version(subject: Subject, step: Block, part: Subject) -> None:
    version = step["model_version"]
    if version == _LATEST or version in part.served or "model_version" in step.unknown:
        return
    label, help = step_label(step), "Write model_version: -1 for the latest."
    served = ", ".join(map(str, part.served))
    if "model_version" not in step:
        message = f"{label} has no model_version, which means version 0, not the latest"
    elif not part.served or (part.may_lack_weights and version not in part.on_disk):
        return  # the step's versions can't be known
    elif version in part.on_disk:
        message = f"{label} asks for model_version {version}, and its version_policy serves only {served}"
        help = f"Write model_version: -1 for the latest, or give {part.name} a version_policy {{ all {{ }} }}."
    else:
        message = f"{label} asks for model_version {version}, and the model has only {served}"
    at = step.at("model_version" if "model_version" in step else "model_name")
    subject.report(refused_if(bool(part.served)), "ensemble-step", at, message, help)


def _check_batch_limit(subject: Subject, step: Block, part: Subject) -> None:
    limit, own = subject.config["max_batch_size"], part.config["max_batch_size"]
    if not 0 < own < limit:
        return
    message = f"the ensemble's max_batch_size is {limit}, and {step_label(step)} takes a batch of only {own}"
    is_filled_in = part.config.at("max_batch_size") is None
    if is_filled_in:
        message += ", as auto-completion sets it"
    help = f"Write max_batch_size: {own} here, or max_batch_size: {limit} in {known_as(part.file)}."
    certain = not (is_filled_in and part.completes_unseen)
    subject.report(refused_if(certain), "ensemble-step", subject.config.at("max_batch_size"), message, help)


def _check_map(subject: Subject, step: Block, part: Subject, side: str, declared: dict[str, _Declared]) -> None:
    tensors = {tensor["name"]: tensor for tensor in part.config[side]}
    mapped = links(step, side)
    if f"{side}_map" in step.unknown or any(link.entry.unknown for link in mapped):
        return
    if any("name" in tensor.unknown for tensor in tensors.values()):
        return
    keys = {link.own for link in mapped}
    unmapped = [name for name in tensors if name not in keys]
    for link in mapped:
        name = link.own if link.own in tensors else _refuse_key(subject, step, part, side, link, unmapped)
        if name is None:
            continue
        tensor = tensors[name]
        theirs = _declared_by(step, part, side, tensor)
        _compare(subject, link, declared.setdefault(link.shared, theirs), theirs)
        if side == "input" and not tensor["optional"]:
            _warn_of_optional(subject, step, link)
    if side == "input" and mapped:
        for name in unmapped:
            _check_unfed(subject, step, part, tensors[name])


def _declared_by(step: Block, part: Subject, side: str, tensor: Block) -> _Declared:
    is_inferred = side == "output" and tensor["name"] in part.unsure_outputs
    may_start_batching = part.completes_unseen and part.config.at("max_batch_size") is None
    who = f"the {side} {quote(tensor['name'])} of {step_label(step)}"
    is_sure = not (is_inferred or may_start_batching)
    is_contradicted = any(
        (finding.code, finding.tensor, finding.severity) == ("model-mismatch", tensor["name"], "error")
        for finding in part.findings
    )
    return _Declared(who, tensor["data_type"], dims_of(tensor) or None, part.batches, is_sure, is_contradicted)


def _check_unfed(subject: Subject, step: Block, part: Subject, tensor: Block) -> None:
    if tensor["optional"]:
        return
    name = tensor["name"]
    message = f"{step_label(step)} needs the input {quote(name)}, and its input_map doesn't feed it"
    help = f"Add input_map {{ key: {quote(name)} value: ... }}."
    effect = refused_if(tensor.start is not None or not part.completes_unseen)
    subject.report(effect, "ensemble-wiring", step.at("input_map"), message, help, name)


def _refuse_key(
    subject: Subject, step: Block, part: Subject, side: str, link: MapEntry, unmapped: list[str]
) -> str | None:
    """Returns the name that was probably meant, so that the rest of the entry is checked too."""
    names = [tensor["name"] for tensor in part.config[side]]
    if part.completes_unseen and not names:
        return None  # the step's own findings say why we can't know them
    meant = link.shared if link.shared in unmapped else meant_among(link.own, unmapped)
    is_only_stranger = sum(other.own not in names for other in links(step, side)) == 1
    if meant is None and len(unmapped) == 1 and is_only_stranger:
        meant = unmapped[0]
    if meant:
        unmapped.remove(meant)
        help = (
            f"Write key: {quote(meant)}. The key is the step's own name for the tensor, and the value the ensemble's."
        )
    else:
        help = f"Remove this {side}_map, or add the {side} to {known_as(part.file)}."
    if sum(entry["key"] == link.own for entry, _ in step.values[f"{side}_map"]) > 1:
        help = f"Give each {side}_map of this step a key of its own, out of {listing(names)}, and remove any other."
    message = f"{step_label(step)} has no {side} {quote(link.own)}, only {listing(names)}"
    effect = refused_if(not part.completes_unseen)
    subject.report(effect, "ensemble-wiring", link.entry.at("key"), message, help, link.own)
    return meant if effect is Effect.REFUSED else None


def _warn_of_optional(subject: Subject, step: Block, link: MapEntry) -> None:
    for tensor in subject.config["input"]:
        if tensor["name"] == link.shared and tensor["optional"]:
            message = f"the input {quote(link.shared)} is optional, and {step_label(step)} fails a request without it"
            help = f"Remove optional here, or make {quote(link.own)} optional in the step's config too."
            subject.warn("ensemble-wiring", tensor.at("optional"), message, help, link.shared)


def _compare(subject: Subject, link: MapEntry, first: _Declared, second: _Declared) -> None:
    """Triton compares each use of a tensor with its first declaration only."""
    if first is second:
        return
    name, at = link.shared, link.entry.at("value")
    # Advice to copy a declaration that is itself wrong would disagree with that step's own finding.
    wrong = next((side for side in (second, first) if side.is_contradicted), None)
    own_fault = wrong and f"Mend {wrong.who} first, as its model file contradicts it. Then make the two agree."
    if first.data_type != second.data_type and NO_TYPE not in (first.data_type, second.data_type):
        message = f"{quote(name)} is {first.data_type} as {first.who}, and {second.data_type} as {second.who}"
        help = f"Write data_type: {second.data_type} for {first.who}, or change the other."
        subject.refuse("ensemble-wiring", at, message, own_fault or help, name)
    if first.dims is None or second.dims is None or None in (first.batches, second.batches):
        return
    is_sure = first.is_sure and second.is_sure
    if not (sizes_agree(first.dims, second.dims) or sizes_agree(first.full, second.full)):
        message = (
            f"{quote(name)} has the shape {shape_text(first.full)} as {first.who}, "
            f"and {shape_text(second.full)} as {second.who}"
        )
        help = f"Give both the same dims, such as {dims_text(second.dims)}. The ensemble's own count by their reshape."
        subject.report(refused_if(is_sure), "ensemble-wiring", at, message, own_fault or help, name)
    elif not is_sure:
        subject.doubt(at, f"the shape of {quote(name)} is filled in by auto-completion, which we can't follow")


def _check_streams(subject: Subject, parts: Mapping[str, Subject]) -> None:
    """Each decoupled step starts a stream of its own, and no step may read from two, the request being one."""
    streams = {tensor["name"]: "the request" for tensor in subject.config["input"]}
    for index, step in enumerate(steps_in_order(subject)):
        part = parts.get(step["model_name"])
        if part is None or not part.readable or part.config["model_transaction_policy"].unknown:
            return
        sources = sorted({streams[link.shared] for link in links(step, "input")})
        if len(sources) > 1:
            _refuse_mix(subject, step.at("model_name"), f"{step_label(step)} mixes", sources)
            return
        if part.config["model_transaction_policy"]["decoupled"]:
            sources = [f"the decoupled step {index + 1} ({quote(part.name)})"]
        for link in links(step, "output"):
            streams.setdefault(link.shared, sources[0])
    sources = sorted({streams[tensor["name"]] for tensor in subject.config["output"] if tensor["name"] in streams})
    if len(sources) > 1:
        _refuse_mix(subject, subject.config.at("output"), "the outputs mix", sources)
    if set(streams.values()) - {"the request"}:
        subject.config.add_block("model_transaction_policy").put("decoupled", True)


def _refuse_mix(subject: Subject, at: int | None, who: str, sources: list[str]) -> None:
    help = "Pass the other tensors through the decoupled step too, so that each of its responses carries them."
    subject.refuse("ensemble-wiring", at, f"{who} tensors from {' and from '.join(sources)}", help)
