"""The order of an ensemble's steps, and the tensors that pass between them, as Triton's scheduler has them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from servedebug.core.model import EnsembleStep, Model, writer_of
from servedebug.core.shapes import Shape, fits
from servedebug.running.messages import Answer, Query, RunFailure, RunTensor
from servedebug.running.scheduling import batch_size, dims_of
from servedebug.servers.triton.wiring import needed_steps

DEADLOCK = "unexpected deadlock, at least one output is not set while no more ensemble steps can be made"


class _Value(NamedTuple):
    tensor: RunTensor | None  # None for an optional input that wasn't sent, or an output that a step left out
    batch: int  # the batch size of the request that made it; 0 if that model doesn't batch


def run_ensemble(
    ensemble: Model,
    query: Query,
    model_of: Callable[[EnsembleStep], Model],
    call: Callable[[EnsembleStep, Query], Answer],
) -> Answer:
    """Call each step once its inputs are there, until one fails. `query` is as `schedule` hands it on.

    A decoupled step gives each of its tensors several values, and the steps after it run once for each.
    """
    rows = batch_size(ensemble, query.inputs)
    sent = {tensor.name: tensor for tensor in query.inputs}
    values = {spec.name: [_Value(sent.get(spec.name), rows)] for spec in ensemble.signatures[0].inputs}
    steps = needed_steps(ensemble, query.outputs)
    runs = [0] * len(steps)
    doubts: list[str] = []

    while ready := [place for place, step in enumerate(steps) if _is_ready(step, values, runs[place])]:
        for place in ready:
            step, model = steps[place], model_of(steps[place])
            inputs = _inputs(step, model, {name: values[name][runs[place]] for name in step.inputs.values()})
            answer = call(step, query._replace(inputs=inputs, outputs=list(step.outputs)))
            runs[place] += 1
            doubts += answer.doubts
            if answer.failure:
                return _failed(ensemble, _with_writer(answer.failure, step, inputs, ensemble), doubts)
            for response in answer.responses:
                made = {tensor.name: tensor for tensor in reversed(response)}
                for own, shared in step.outputs.items():
                    values.setdefault(shared, []).append(_Value(made.get(own), batch_size(model, inputs)))

    responses = _responses(ensemble, query.outputs, values, rows)
    if not responses and not ensemble.decoupled:
        text = f"[request id: {query.id or '<id_unknown>'}] {DEADLOCK}"
        return _failed(ensemble, RunFailure("refused", text, DEADLOCK, "INVALID_ARG", ensemble.name), doubts)
    return Answer(responses, doubts=doubts)


def _is_ready(step: EnsembleStep, values: dict[str, list[_Value]], runs: int) -> bool:
    return bool(step.inputs) and all(len(values.get(name, ())) > runs for name in step.inputs.values())


def _inputs(step: EnsembleStep, model: Model, values: dict[str, _Value]) -> list[RunTensor]:
    inputs = []
    for own, shared in step.inputs.items():
        spec, value = model.signatures[0].input(own), values[shared]
        if value.tensor is not None:
            tensor = _for_reader(value, dims_of(spec, model) if spec else (), bool(model.max_batch_size))
            inputs.append(tensor._replace(name=own))
    return inputs


def _for_reader(value: _Value, dims: Shape, reader_batches: bool) -> RunTensor:
    """Between a model that batches and one that doesn't, a batch axis of size 1 is added or taken off."""
    assert value.tensor is not None
    data = value.tensor.data
    if reader_batches and not value.batch and fits(data.shape, dims):
        data = data.reshape(1, *data.shape)
    elif not reader_batches and value.batch == 1 and data.shape[:1] == (1,) and not fits(data.shape, dims):
        data = data.reshape(data.shape[1:])
    return value.tensor._replace(data=data)


def _responses(
    ensemble: Model, asked: Sequence[str], values: dict[str, list[_Value]], rows: int
) -> list[list[RunTensor]]:
    specs = [spec for spec in ensemble.signatures[0].outputs if spec.name in asked]
    responses = []
    for together in zip(*(values.get(spec.name, ()) for spec in specs)):
        response = []
        for spec, value in zip(specs, together):
            if value.tensor is not None:
                dims = dims_of(spec, ensemble) if spec.reshape is None else spec.reshape
                response.append(_for_reader(value, dims, rows > 0)._replace(name=spec.name))
        responses.append(response)
    return responses


def _with_writer(failure: RunFailure, reader: EnsembleStep, inputs: Sequence[RunTensor], ensemble: Model) -> RunFailure:
    """The server names only the step that refuses a tensor. This adds the one that wrote it, and the line."""
    if failure.written_by:  # it is from an inner ensemble, and the request is one for the outer
        return failure._replace(written_by=(*failure.written_by[:2], ensemble.name))
    if failure.kind != "refused" or failure.model != reader.model:
        return failure
    given = {tensor.name: tensor for tensor in inputs}
    named = [own for own in reader.inputs if f"input '{own}'" in failure.text]
    for own in named or [own for own in reader.inputs if own not in given]:
        if writer := writer_of(reader.inputs[own], [ensemble]):
            place = given[own].built_at if own in given else None
            return failure._replace(written_by=(*writer, ensemble.name), frames=[place] if place else [])
    return failure


def _failed(ensemble: Model, failure: RunFailure, doubts: list[str]) -> Answer:
    return Answer(failure=failure._replace(text=f"in ensemble '{ensemble.name}', {failure.text}"), doubts=doubts)
