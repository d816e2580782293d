"""What an ensemble's steps say about the whole."""

from dataclasses import replace

from servedebug.core.model import Model, TensorSpec
from servedebug.core.shapes import Shape
from servedebug.core.text import quote, shape_text


def _compatible(made: Shape | None, taken: Shape | None) -> bool:
    if made is None or taken is None:
        return True
    # A step that doesn't batch sees the batch dimension as one of its own, and the reverse.
    return len(made) == len(taken) and all(-1 in pair or pair[0] == pair[1] for pair in zip(made, taken))


def _type(spec: TensorSpec) -> str:
    return f"{spec.dtype} {shape_text(spec.shape)}"


def _problems(model: Model, parts: dict[str, Model]) -> list[str]:
    signature = model.signatures[0]
    problems = []
    made: dict[str, tuple[str, TensorSpec | None]] = {spec.name: ("the request", spec) for spec in signature.inputs}
    taken = [(spec.name, "the ensemble's output", spec) for spec in signature.outputs]
    for step in model.steps:
        who = f"the step {quote(step.model)}"
        part = parts[step.model].signatures[0] if step.model in parts else None
        part = part if part and part.inputs_known else None
        for own, shared in step.outputs.items():
            made[shared] = (who, part and part.output(own))
            if part and not part.output(own):
                problems.append(f"{who} has no output {quote(own)}")
        for own, shared in step.inputs.items():
            spec = part and part.input(own)
            if part and not spec:
                problems.append(f"{who} has no input {quote(own)}")
            taken.append((shared, who, spec or TensorSpec(own, None, None)))
        for spec in part.inputs if part else ():
            if spec.optional is False and spec.name not in step.inputs:
                problems.append(f"{who} needs {quote(spec.name)}, and its input_map doesn't feed it")
    for name, taker, wanted in taken:
        maker, given = made.get(name, (None, None))
        if maker is None:
            problems.append(f"{taker} takes {quote(name)}, which nothing produces")
        elif given and (
            (given.dtype and wanted.dtype and given.dtype != wanted.dtype) or not _compatible(given.shape, wanted.shape)
        ):
            problems.append(f"{quote(name)} is {_type(given)} from {maker}, and {taker} takes {_type(wanted)}")
    return problems


def _likely_shape(name: str, shape: Shape, model: Model, parts: dict[str, Model], seen: set[str]) -> Shape:
    """Follow a variable size through steps that seem to pass it on, to one that fixes it."""
    for step in model.steps:
        part = parts[step.model].signatures[0] if step.model in parts else None
        for own, shared in step.inputs.items():
            spec = part.input(own) if part and shared == name else None
            if not (part and spec and spec.shape and _compatible(shape, spec.shape)):
                continue
            shape = tuple(map(max, shape, spec.shape))
            for output, onward in step.outputs.items():
                made = part.output(output)
                if -1 in shape[1:] and made and made.shape == spec.shape and onward not in seen:
                    seen.add(onward)
                    shape = _likely_shape(onward, shape, model, parts, seen)
    return shape


def with_steps(model: Model, parts: dict[str, Model]) -> Model:
    """`parts` are the steps' own models, as far as they could be found."""
    signature = model.signatures[0]
    inputs = []
    for spec in signature.inputs:
        likely = spec.shape and _likely_shape(spec.name, spec.shape, model, parts, {spec.name})
        inputs.append(spec._replace(likely_shape=likely if likely != spec.shape else None))
    modes = [parts[step.model].sequence if step.model in parts else None for step in model.steps]
    return replace(
        model,
        signatures=(signature._replace(inputs=tuple(inputs)),),
        sequence=True if True in modes else None if None in modes else False,
        decoupled=model.decoupled or any(part.decoupled for part in parts.values()),
        problems=tuple(_problems(model, parts)),
    )
