"""Compare a parsed request with a signature."""

from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.request import Request
from servedebug.diagnosis import content, names, rows, shapes, swaps, values


def compare(request: Request, model: Model | None) -> None:
    known = request.signature is not None and request.signature.inputs_known
    settled = set(map(id, names.bind(request) if known else ()))
    swapped = swaps.check(request)
    settled.update(map(id, swapped))
    for tensor in request.tensors:
        if id(tensor) in settled:
            continue
        before = len(request.findings)
        if not values.check(request, tensor):
            continue
        if tensor.values is not None and tensor.values.ragged:
            shapes.report_ragged(request, tensor)
        shapes.check(request, tensor)
        if all(finding.effect is not Effect.REFUSED for finding in request.findings[before:]):
            content.check(request, tensor)
    if known and model is not None and not swapped:
        rows.check(request, model)
        _check_ragged_columns(request)
    if model is not None:
        rows.check_empty(request, model)


def _check_ragged_columns(request: Request) -> None:
    if request.signature and request.signature.ragged_columns():
        from servedebug.diagnosis import ragged_columns

        ragged_columns.check(request)
