"""Which of an ensemble's steps run for a request, and what they refuse that the ensemble's own config allows."""

from collections.abc import Collection

from servedebug.core.findings import Effect
from servedebug.core.model import EnsembleStep, Model, Reader, steps_that_run
from servedebug.core.repairs import Move, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import fits
from servedebug.core.text import listing, plural, quote, shape_text


def needed_steps(ensemble: Model, asked: Collection[str]) -> list[EnsembleStep]:
    """The steps that the scheduler keeps when only some outputs are asked for, by its own way of counting.

    It takes an output that isn't asked for to be unneeded even where a step reads it, and it counts an unneeded input
    of the ensemble as an output of the first step. Either can drop a step that is needed, and then it deadlocks.
    """
    steps = ensemble.steps
    writers = {name: place for place, step in enumerate(steps) for name in step.outputs.values()}
    outputs_left = [len(step.outputs) for step in steps]
    kept = dict(enumerate(steps))
    unneeded = {spec.name for spec in ensemble.signatures[0].outputs if asked and spec.name not in asked}
    while unneeded and steps:
        no_longer_read: set[str] = set()
        for name in sorted(unneeded):
            place = writers.get(name, 0)
            outputs_left[place] -= 1
            if outputs_left[place] == 0:
                read = set(kept.pop(place).inputs.values())
                no_longer_read |= read.difference(*(step.inputs.values() for step in kept.values()))
        unneeded = no_longer_read
    return list(kept.values())


def _made_by(steps: list[EnsembleStep]) -> set[str]:
    return {name for step in steps for name in step.outputs.values()}


def _steps_for(ensemble: Model, asked: Collection[str]) -> list[EnsembleStep]:
    return steps_that_run(needed_steps(ensemble, asked), [spec.name for spec in ensemble.signatures[0].inputs])


def review(request: Request, ensemble: Model) -> None:
    signature = ensemble.signatures[0]
    asked = [output["name"] for output in request.outputs]
    has_readers = any(spec.readers for spec in signature.inputs)
    if not (asked or has_readers) or not all(map(signature.output, asked)):
        return
    running = _steps_for(ensemble, asked)
    _check_outputs(request, ensemble, asked, running)
    names = {step.model for step in running}
    # A decoupled step may send no response, and then the steps after it never run.
    effect = Effect.BREAKS if ensemble.decoupled else Effect.REFUSED
    faulty = {finding.tensor for finding in request.findings if finding.severity == "error"}
    for tensor in request.tensors:
        if tensor.spec and tensor.key not in faulty:
            readers = [reader for reader in tensor.spec.readers or () if reader.step in names]
            _check_shape(request, tensor, readers, effect)


def _check_outputs(request: Request, ensemble: Model, asked: list[str], running: list[EnsembleStep]) -> None:
    made = _made_by(running)
    if made.issuperset(asked):
        return
    # An output that isn't made with every output asked for either is a fault of the wiring, and not of the request.
    lost = _made_by(_steps_for(ensemble, ())) - made
    never_made = [name for name in asked if name in lost]
    if not never_made:
        return
    others = [spec.name for spec in ensemble.signatures[0].outputs if spec.name not in asked]
    request.add(
        "unwritable-output",
        Effect.RISKY if ensemble.decoupled else Effect.REFUSED,
        f"without {listing(others)} among the outputs, Triton skips a step that {listing(never_made)} needs, "
        'and fails with "unexpected deadlock"',
        'Ask for every output, or leave "outputs" out.',
        cause="ensemble-deadlock",
        tensor=never_made[0],
        path=("outputs",),
        at_key=True,
        repair=repair("asked for every output", Move(("outputs",), None), safe=False),
    )


def _check_shape(request: Request, tensor: Tensor, readers: list[Reader], effect: Effect) -> None:
    shape = tensor.shape
    if shape is None:
        return
    for reader in readers:
        if len(shape) != len(reader.shape):
            continue
        if not fits(shape, reader.shape):
            code, expected, help = "wrong-shape", shape_text(reader.shape), "Send that shape."
        elif reader.max_rows and shape[0] > reader.max_rows:
            code, expected, help = "batch-size", f"at most {plural(reader.max_rows, 'row')}", "Send fewer rows."
        else:
            continue
        request.add(
            code,
            effect,
            f"{quote(tensor.label)} is {shape_text(shape)}, and the step {quote(reader.step)} takes {expected}",
            f"{help} The ensemble's own config allows more than this step does.",
            cause="step",
            tensor=tensor.key,
            path=tensor.field("shape"),
            expected=expected,
            actual=shape_text(shape),
        )
        return
