"""The one place that writes a request's bytes: from data, or from a request in another form."""

from math import prod
from typing import Any

from servedebug.core.advice import option
from servedebug.core.catalogue import Stage
from servedebug.core.errors import NotConvertible, UsageError
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Signature
from servedebug.core.payload import Data, Payload
from servedebug.core.request import Call, Feed, Request, Tensor
from servedebug.core.text import listing, quote
from servedebug.core.values import empty_array
from servedebug.core.wire import Wire
from servedebug.formats.json.nested import nest
from servedebug.servers.arrays import first_misfit
from servedebug.servers.registry import MOST_FORGIVING
from servedebug.target.target import Target

_CORRECT_IT = "Correct that, or send the request whole to the port that it was written for."


def write(call: Call, target: Target) -> Wire:
    """All of a call in the target's format. Raises NotConvertible if that has no place for a part of it."""
    server = target.server or MOST_FORGIVING
    try:
        wire = server.requests.encode(call, target.model, target.route)
    except TypeError as error:
        raise UsageError(
            f"the data has a value that can't be sent ({error}). Convert it to numbers, text or bytes."
        ) from None
    return wire._replace(path=target.path)


def for_the_port(call: Call, target: Target) -> Wire:
    """A call as it is best sent."""
    return write(call._replace(grpc=target.grpc, compact=True), target)


def encode(payload: Payload, target: Target, readable: bool) -> tuple[Wire | None, list[Finding]]:
    """A payload's data as a request, and what was done to the data on the way. No request if it can't be read.

    `readable` asks for JSON, for people, and not for the bytes that would best be sent.
    """
    packs_text = bool(target.server and target.server.packs_text) and not (readable or target.front)
    call, findings = call_from(payload, target, keeps_encoded=packs_text)
    if call is None:
        return None, findings
    if target.grpc and not readable:
        try:
            return for_the_port(call, target), findings
        except NotConvertible:
            pass  # JSON holds any value, and there the check names the one at fault
    return write(for_http(call, target)._replace(compact=not readable), target), findings


def call_from(payload: Payload, target: Target, keeps_encoded: bool = False) -> tuple[Call | None, list[Finding]]:
    """A payload's data in the model's names and types."""
    from servedebug.inputs.binding.feeds import bind

    assert payload.data is not None
    signature = signature_for(target, payload.data)
    batches = bool(target.model and target.model.max_batch_size)
    binding = bind(payload.data, signature if signature and signature.inputs_known else None, batches, keeps_encoded)
    if not binding.readable:
        return None, binding.findings
    call = Call(binding.feeds, signature, payload.outputs, payload.parameters, verb=target.route.verb)
    conventions = target.server.parts.conventions() if target.server and not target.front else None
    return conventions.complete(call) if conventions else call, binding.findings


def for_http(call: Call, target: Target) -> Call:
    """Where a JSON request can't name outputs, a caller's choice of them is no loss: the answer has them all."""
    if target.server and not target.server.names_outputs:
        return call._replace(outputs=())
    return call


def signature_for(target: Target, data: Data) -> Signature | None:
    """The one that is named or is the default; failing that, the only one that the data's names fit."""
    model = target.model
    if model is None:
        return None
    chosen = model.signature(target.route.signature)
    if chosen or target.route.signature:
        return chosen
    fitting = [signature for signature in model.signatures if _fits(data.names, signature)]
    if len(fitting) != 1:
        names = listing((signature.name for signature in model.signatures), 30)
        raise UsageError(f"which signature is this for? Pass {option('--signature')} with one of {names}.")
    return fitting[0]


def _fits(names: set[str], signature: Signature) -> bool:
    if not names:
        return len(signature.inputs) == 1
    return names <= {spec.name for spec in signature.inputs}


def call_of(request: Request) -> Call:
    """All that a parsed request does, to be written in another form or in parts. Raises NotConvertible."""
    for finding in request.findings:
        # Past such a fault, what we read is a guess at what was meant.
        if finding.severity == "error" and Stage.FRAMING <= finding.stage <= Stage.ENVELOPE:
            raise NotConvertible(f"the request can't be rewritten, as {finding.message}", _CORRECT_IT, finding.tensor)
    if not (request.complete or request.tensors or request.examples is not None):
        raise NotConvertible("the request's inputs can't be read, so it can't be rewritten", _CORRECT_IT)

    knows_inputs = request.signature is not None and request.signature.inputs_known
    ignores_extras = knows_inputs and request.rules.extra is Effect.ALTERED
    feeds = [_feed(tensor) for tensor in request.tensors if tensor.spec or not ignores_extras]
    return Call(
        feeds,
        request.signature,
        outputs=tuple(request.outputs),
        parameters=request.parameters,
        examples=request.examples,
        verb=request.verb,
        id=request.id,
    )


def _feed(tensor: Tensor) -> Feed:
    dtype = tensor.dtype or (tensor.spec.dtype if tensor.spec else None)
    if dtype is None:
        problem = f"the data type of {quote(tensor.label)} isn't known, so the request can't be rewritten"
        raise NotConvertible(
            problem, f"Pass the model as {option('--spec')}, or send it whole to its own port.", tensor.key
        )
    return Feed(tensor.label, _data(tensor, dtype), dtype, tensor.parameters)


def _data(tensor: Tensor, dtype: str) -> Any:
    """An array where the type holds every value; otherwise the values as they came, which only JSON can carry."""
    values, shape = tensor.values, tensor.shape
    if shape is not None and 0 in shape:
        return empty_array(shape, dtype)
    if values is None or shape is None or values.count != prod(shape):
        problem = f"the values of {quote(tensor.label)} aren't all in the request, or don't fill its shape"
        raise NotConvertible(problem, _CORRECT_IT, tensor.key)
    if values.typed or first_misfit(values, dtype) is None:
        return values.array(dtype).reshape(shape)
    return nest([values.at(index) for index in range(values.count)], shape)
