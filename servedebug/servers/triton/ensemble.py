"""What an ensemble's steps say about the whole."""

from collections.abc import Iterator
from dataclasses import replace

from servedebug.core.model import EnsembleStep, Model, Reader, Signature, TensorSpec
from servedebug.core.shapes import Shape


def sizes_agree(first: Shape, second: Shape) -> bool:
    """-1 on either side agrees with any size."""
    return len(first) == len(second) and all(-1 in pair or pair[0] == pair[1] for pair in zip(first, second))


def _readers(name: str, model: Model, parts: dict[str, Model]) -> Iterator[tuple[EnsembleStep, Signature, TensorSpec]]:
    """Each known step that reads a tensor of the ensemble, with its signature and the input that takes it."""
    for step in model.steps:
        if step.model not in parts:
            continue
        signature = parts[step.model].signatures[0]
        for own, shared in step.inputs.items():
            if shared == name and (spec := signature.input(own)):
                yield step, signature, spec


def _likely_shape(name: str, shape: Shape, model: Model, parts: dict[str, Model], seen: set[str]) -> Shape:
    """Follow a variable size through steps that seem to pass it on, to one that fixes it."""
    for step, signature, spec in _readers(name, model, parts):
        if not (spec.shape and sizes_agree(shape, spec.shape)):
            continue
        shape = tuple(map(max, shape, spec.shape))
        for output, onward in step.outputs.items():
            made = signature.output(output)
            if -1 in shape[1:] and made and made.shape == spec.shape and onward not in seen:
                seen.add(onward)
                shape = _likely_shape(onward, shape, model, parts, seen)
    return shape


def _stricter_readers(spec: TensorSpec, model: Model, parts: dict[str, Model]) -> Iterator[Reader]:
    """Between a model that batches and one that doesn't, Triton may add or drop an axis, so only equal ranks count."""
    if not spec.shape or spec.reshape is not None:
        return
    for step, _, taken in _readers(spec.name, model, parts):
        if not (taken.shape and sizes_agree(spec.shape, taken.shape)):
            continue
        limit = parts[step.model].max_batch_size
        takes_fewer_rows = bool(limit) and not model.max_batch_size
        if takes_fewer_rows or tuple(map(max, spec.shape, taken.shape)) != spec.shape:
            yield Reader(step.model, taken.shape, limit if takes_fewer_rows else None)
        yield from (inner._replace(step=step.model) for inner in taken.readers or ())  # the step is an ensemble too


def _input(spec: TensorSpec, model: Model, parts: dict[str, Model]) -> TensorSpec:
    if spec.shape:
        likely = _likely_shape(spec.name, spec.shape, model, parts, {spec.name})
        spec = spec._replace(likely_shape=likely if likely != spec.shape else None)
    spec = spec._replace(readers=tuple(_stricter_readers(spec, model, parts)) or None)
    if not spec.optional:
        return spec
    for step, _, taken in _readers(spec.name, model, parts):
        if taken.needed_by or not taken.optional:
            return spec._replace(needed_by=taken.needed_by or step.model)
    return spec


def _output(spec: TensorSpec, model: Model, parts: dict[str, Model]) -> TensorSpec:
    """Without labels of its own, an output has those of the step that makes it."""
    for step in model.steps:
        for own, shared in step.outputs.items():
            if shared == spec.name and step.model in parts and (made := parts[step.model].signatures[0].output(own)):
                return spec._replace(label_file=spec.label_file or made.label_file)
    return spec


def _keeps_state(model: Model, parts: dict[str, Model]) -> bool | None:
    modes = [parts[step.model].sequence if step.model in parts else None for step in model.steps]
    if True in modes:
        return True
    return None if None in modes else False


def with_steps(model: Model, parts: dict[str, Model]) -> Model:
    """`parts` are the steps' own models, as far as they could be found."""
    signature = model.signatures[0]
    inputs = tuple(_input(spec, model, parts) for spec in signature.inputs)
    outputs = tuple(_output(spec, model, parts) for spec in signature.outputs)
    stateful = [part for part in parts.values() if part.sequence]
    return replace(
        model,
        signatures=(signature._replace(inputs=inputs, outputs=outputs),),
        parts=parts,
        sequence=_keeps_state(model, parts),
        iterative_sequence=bool(stateful) and all(part.iterative_sequence for part in stateful),
        decoupled=model.decoupled or any(part.decoupled for part in parts.values()),
    )
