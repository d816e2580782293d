"""What Triton does around any backend: it checks a request against the config, and applies each `reshape`.

The errors have the server's own texts, as a model that calls another gets to read them.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from servedebug.core import dtypes
from servedebug.core.model import Model, TensorSpec
from servedebug.core.shapes import Shape, fits
from servedebug.running.messages import Answer, Query, RunFailure, RunTensor
from servedebug.servers.openinference.datatypes import SPELLINGS

_BATCH_NOTE = (
    "NOTE: Setting a non-zero max_batch_size in the model config requires a batch dimension to be prepended to each "
    "input shape. If you want to specify the full shape including the batch dim in your input dims config, try setting "
    "max_batch_size to zero. See the model configuration docs for more info on max_batch_size."
)


def schedule(model: Model, query: Query, execute: Callable[[Query], Answer]) -> Answer:
    """`execute` gets the inputs as the model itself sees them, and the name of every output that is wanted."""
    if failure := refusal(model, query):
        return Answer(failure=failure)
    wanted = query.outputs or [spec.name for spec in model.signatures[0].outputs]
    answer = execute(query._replace(inputs=reshaped_inputs(model, query.inputs), outputs=wanted))
    if answer.failure and answer.failure.model is None:
        answer = answer._replace(failure=answer.failure._replace(model=model.name))
    return _with_outputs_reshaped(answer, model)


def dims_of(spec: TensorSpec, model: Model) -> Shape:
    """As the config writes them, without the batch."""
    shape = spec.shape or ()
    return shape[1:] if model.max_batch_size and spec.layout != "shape-tensor" else shape


def batch_size(model: Model, inputs: Sequence[RunTensor]) -> int:
    """0 for a model that doesn't batch."""
    rows = _rows(model, inputs)
    return next((size for shape in rows.values() for size in shape if size), 0)


def _rows(model: Model, inputs: Sequence[RunTensor]) -> dict[str, Shape]:
    """The first size of each input that has a batch axis."""
    if not model.max_batch_size:
        return {}
    unbatched = {spec.name for spec in model.signatures[0].inputs if spec.layout == "shape-tensor"}
    return {tensor.name: tensor.data.shape[:1] for tensor in inputs if tensor.name not in unbatched}


class _Problem(NamedTuple):
    text: str  # in the server's words
    note: str = ""  # what the server adds after the text


def refusal(model: Model, query: Query) -> RunFailure | None:
    """Why the server would refuse a request before the model sees it. The checks are in the server's order."""
    signature = model.signatures[0]
    for name in query.outputs:
        if not signature.output(name):
            return _refused(model, _Problem(f"unexpected inference output '{name}' for model '{model.name}'"))
    lead = f"[request id: {query.id or '<id_unknown>'}] "
    if problem := _wrong_inputs(model, query.inputs):
        return _refused(model, problem, lead)
    for tensor in query.inputs:
        if not signature.input(tensor.name):
            text = f"unexpected inference input '{tensor.name}' for model '{model.name}'"
            return _refused(model, _Problem(text))
    problem = _wrong_rows(model, query.inputs) or _wrong_tensor(model, query.inputs)
    return _refused(model, problem, lead) if problem else None


def _refused(model: Model, problem: _Problem, lead: str = "") -> RunFailure:
    text, summary = lead + problem.text + problem.note, problem.text.rstrip(". ")
    return RunFailure("refused", text, summary, "INVALID_ARG", model.name)


def _wrong_inputs(model: Model, inputs: Sequence[RunTensor]) -> _Problem | None:
    """The server only counts them, so an optional input may stand in for a required one."""
    names = [tensor.name for tensor in inputs]
    if len(set(names)) < len(names):
        repeated = max(names, key=names.count)
        return _Problem(f"input '{repeated}' already exists in request")
    specs = model.signatures[0].inputs
    required = [spec.name for spec in specs if not spec.optional]
    if len(required) <= len(names) <= len(specs):
        return None
    expected = f"{len(specs)} inputs"
    if len(required) < len(specs):
        expected = f"number of inputs between {len(required)} and {len(specs)}"
    given = ",".join(f"'{name}'" for name in reversed(names))
    missing = ",".join(f"'{name}'" for name in required if name not in names)
    return _Problem(
        f"expected {expected} but got {len(names)} inputs for model '{model.name}'. Got input(s) [{given}], "
        f"but missing required input(s) {missing and '['}{missing}]. Please provide all required input(s)."
    )


def _wrong_rows(model: Model, inputs: Sequence[RunTensor]) -> _Problem | None:
    size = 0
    for name, first in reversed(_rows(model, inputs).items()):
        if not first:
            text = f"input '{name}' has no shape but model requires batch dimension for '{model.name}'"
            return _Problem(text)
        if size and first[0] != size:
            text = f"input '{name}' batch size does not match other inputs for '{model.name}'"
            return _Problem(text)
        size = first[0]
    if size > (model.max_batch_size or 0):
        text = f"inference request batch-size must be <= {model.max_batch_size} for '{model.name}'"
        return _Problem(text)
    return None


def _wrong_tensor(model: Model, inputs: Sequence[RunTensor]) -> _Problem | None:
    for tensor in reversed(inputs):
        spec, shape = model.signatures[0].input(tensor.name), tensor.data.shape
        assert spec is not None
        if tensor.dtype != spec.dtype:
            text = (
                f"inference input '{tensor.name}' data-type is '{SPELLINGS.get(tensor.dtype)}', "
                f"but model '{model.name}' expects '{SPELLINGS.get(spec.dtype)}'"
            )
            return _Problem(text)
        which = f"for input '{tensor.name}' for model '{model.name}'"
        if not fits(shape, spec.shape):
            note = _BATCH_NOTE if model.max_batch_size else ""
            text = f"unexpected shape {which}. Expected {_listed(spec.shape or ())}, got {_listed(shape)}. "
            return _Problem(text, note=note)
        # The server treats a batch of no rows as a batch of one, and then misses that row's values.
        if model.max_batch_size and shape[0] == 0 and prod(shape[1:]):
            if tensor.dtype == "bytes":
                text = f"expected {prod(shape[1:])} string elements for inference input '{tensor.name}', got 0"
            else:
                size = prod(shape[1:]) * dtypes.SIZES[tensor.dtype]
                text = f"input byte size mismatch {which}. Expected {size}, got 0"
            return _Problem(text)
    return None


def _listed(shape: Shape) -> str:
    return f"[{','.join(map(str, shape))}]"


def _in_other_dims(shape: Shape, old: Shape, new: Shape, model: Model) -> Shape:
    """The batch stays, and so do the open sizes, in their order."""
    batch = shape[:1] if model.max_batch_size else ()
    open_sizes = iter([size for size, declared in zip(shape[len(batch) :], old) if declared == -1])
    return (*batch, *(next(open_sizes, 0) if size == -1 else size for size in new))


def reshaped_inputs(model: Model, inputs: Sequence[RunTensor]) -> list[RunTensor]:
    return [_reshaped_input(tensor, model.signatures[0].input(tensor.name), model) for tensor in inputs]


def _reshaped_input(tensor: RunTensor, spec: TensorSpec | None, model: Model) -> RunTensor:
    if spec is None or spec.reshape is None:
        return tensor
    shape = _in_other_dims(tensor.data.shape, dims_of(spec, model), spec.reshape, model)
    return tensor._replace(data=tensor.data.reshape(shape))


def _with_outputs_reshaped(answer: Answer, model: Model) -> Answer:
    reshaped = {spec.name: spec for spec in model.signatures[0].outputs if spec.reshape is not None}
    responses: list[list[RunTensor]] = []
    for response in answer.responses:
        responses.append([])
        for tensor in response:
            if spec := reshaped.get(tensor.name):
                shape = _in_other_dims(tensor.data.shape, spec.reshape or (), dims_of(spec, model), model)
                if prod(shape) != tensor.data.size:
                    return answer._replace(responses=responses[:-1], failure=_unfilled(tensor, shape, model))
                tensor = tensor._replace(data=tensor.data.reshape(shape))
            responses[-1].append(tensor)
    return answer._replace(responses=responses)


def _unfilled(tensor: RunTensor, shape: Shape, model: Model) -> RunFailure:
    text = f"output tensor shape does not match size of output for '{tensor.name}'"
    summary = f"'{tensor.name}' is {list(tensor.data.shape)}, which the config's reshape can't make {list(shape)}"
    return RunFailure("contract", text, summary, model=model.name, frames=[tensor.built_at] if tensor.built_at else [])
