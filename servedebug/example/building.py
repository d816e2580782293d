"""Build a valid request to start from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from servedebug.check.case import Case
from servedebug.check.encode import write
from servedebug.check.pipeline import Pipeline
from servedebug.core import dtypes, limits
from servedebug.core.advice import input_file, option
from servedebug.core.errors import UsageError
from servedebug.core.facts import Facts
from servedebug.core.findings import Effect, Finding, outcome_of
from servedebug.core.model import Model, RaggedColumn, Signature, TensorSpec
from servedebug.core.payload import Payload
from servedebug.core.request import Call, Feed
from servedebug.core.shapes import Shape
from servedebug.core.text import listing, plural, quote
from servedebug.diagnosis.features import takes_examples
from servedebug.example.values import features_for, seems_an_image, values_for
from servedebug.graphs.survey import with_facts
from servedebug.graphs.walker import ModelGraph

Sizes = Mapping[str | None, int | Sequence[int]]
Dims = int | Sizes | None


def example_case(pipeline: Pipeline, batch: int, dim: Dims, seed: int) -> Case:
    """A case without a wire if every request that we can build would be refused."""
    payload = Payload("example")
    target = pipeline.resolver.resolve(payload)
    model = with_facts(target.require_model())
    signature = _signature_of(model, target.route.signature)
    _check_batch(model, signature, batch)
    assert target.server is not None

    sizes: Sizes = {None: dim} if isinstance(dim, int) else dim or {}
    call = _warm_up(model, signature, target.route.verb) if (batch, sizes, seed) == (1, {}, 0) else None
    is_built = call is None
    call = call or Call(_feeds(signature, batch, sizes, seed), signature, verb=target.route.verb)
    call = target.server.requests.example_call(call._replace(grpc=target.grpc and bool(model.decoupled)), model)
    if call.verb in ("classify", "regress") and call.examples is None:
        call = call._replace(examples=[features_for(signature.inputs[0])] * batch)

    route = target.route._replace(verb=call.verb, signature=signature.name)
    target = target._replace(route=route, path=target.path if target.front else None)
    # What only gRPC can carry is still printed as JSON, which `send` converts.
    wire = write(call._replace(grpc=False), target)._replace(to_grpc=call.grpc)
    notes = list(_guesses(call, model, sizes)) if is_built else []
    case = pipeline.judge(payload, target, wire, earlier=notes, encoded=True)
    if outcome_of(case.findings) == "rejected":
        return case._replace(wire=None, findings=[_about_our_sizes(each, signature) for each in case.findings])
    return case


def _about_our_sizes(finding: Finding, signature: Signature) -> Finding:
    """The user didn't choose the example's shapes, so the advice for a request's shapes doesn't apply."""
    is_open = any(-1 in (spec.shape or ())[1:] for spec in signature.inputs)
    if finding.code != "model-failed" or not is_open:
        return finding
    help = f"The signature doesn't show which sizes the graph takes. Give ones that it does with {option('--dim')}."
    return replace(finding, help=help)


def _signature_of(model: Model, name: str | None) -> Signature:
    signature = model.signature(name)
    if not model.signatures:
        raise UsageError(f"the model has no signature to build an example from. Run `servedebug lint {model.source}`.")
    if signature is None:
        names = listing((each.name for each in model.signatures), 30)
        raise UsageError(f"which signature? Pass {option('--signature')} with one of {names}.")
    if not signature.inputs_known:
        raise UsageError(
            "the model declares no inputs, so there is nothing to build an example from. "
            f"Pass a signature as {option('--spec')}."
        )
    return signature


def _check_batch(model: Model, signature: Signature, batch: int) -> None:
    if batch < 1:
        raise UsageError(f"{option('--batch')} must be 1 or more.")
    limit = 1 if model.sequence else model.max_batch_size
    if limit and batch > limit:
        raise UsageError(f"the model takes at most {plural(limit, 'row')}. Pass a smaller {option('--batch')}.")
    if batch > 1 and not any(spec.shape is None or spec.shape[:1] == (-1,) for spec in signature.inputs):
        raise UsageError(f"the model takes no batch. Pass a smaller {option('--batch')}.")


def _warm_up(model: Model, signature: Signature, verb: str | None) -> Call | None:
    """The request that a SavedModel's author shipped with it, which is known to run."""
    graph: ModelGraph | None = model.graph
    call = graph.warm_up(signature) if graph else None
    if call is None or verb not in (None, call.verb or "predict"):
        return None
    return call


def _file_guesses(signature: Signature) -> Iterator[Finding]:
    for spec in signature.inputs:
        if spec.dtype == "file" and not spec.optional:
            message = f"the example guesses what the file {quote(spec.name)} holds"
            yield _guess(spec.name, message, f"Send one of your own with {input_file()}.")


def _guesses(call: Call, model: Model, sizes: Sizes) -> Iterator[Finding]:
    """A note on each thing that the signature leaves open, and that the model may well care about."""
    assert call.signature is not None
    if call.signature.body_schema is not None:  # the schema says it all, but for what a file holds
        yield from _file_guesses(call.signature)
        return
    open_sized = []
    for feed in call.feeds:
        spec = call.signature.input(feed.name)
        assert spec is not None
        name = quote(spec.name)
        if not spec.features and (takes_examples(spec) or call.examples is not None):
            help = "Add the features that it was trained on."
            yield _guess(spec.name, "the example is a guess: its tf.Example has no features", help)
        elif seems_an_image(spec):
            is_text = feed.data.size and isinstance(feed.data.flat[0], str)
            form = "in base64" if is_text else "as it is"
            message = f"from its name alone, the example guesses that {name} takes an image file, {form}"
            yield _guess(spec.name, message, "Change it if the model takes something else.")
        elif spec.shape is None or spec.dtype is None:
            message = f"the signature leaves the shape or type of {name} open, so the example guesses it"
            yield _guess(spec.name, message, "Change it to what the model was built for.")
        elif -1 in _pattern(spec)[1:] and model.graph is None and not sizes.keys() & {None, spec.name}:
            open_sized.append(spec.name)
    if open_sized:
        message = f"the example guesses the variable sizes of {listing(open_sized)}"
        yield _guess(open_sized[0], message, f"If the model needs others, pass them with {option('--dim')}.")


def _guess(tensor: str, message: str, help: str) -> Finding:
    return Finding("unchecked", Effect.NOTE, message, help, cause="guessed", tensor=tensor)


def _feeds(signature: Signature, batch: int, sizes: Sizes, seed: int) -> list[Feed]:
    generator = np.random.default_rng(seed)
    ragged = signature.ragged_by_input()
    names = [spec.name for spec in signature.inputs]
    for name in sizes.keys() - {None, *names, *(column.name for column in ragged.values())}:
        raise UsageError(f"{option('--dim')} names {quote(name)}, and the inputs are {listing(names)}.")

    specs = [spec for spec in signature.inputs if not spec.optional or spec.needed_by or spec.name in sizes]
    if not specs and signature.body_schema is None:  # all are optional, and an empty request teaches nothing
        specs = sorted(signature.inputs, key=lambda spec: spec.dtype != "float32")[:1]
    feeds = []
    for spec in specs:
        if column := ragged.get(spec.name):
            data = _ragged_part(spec, column, batch, sizes, generator)
        elif whole := _split_by(spec, signature):
            data = np.arange(_shape(whole, batch, sizes)[0] + 1)
        else:
            data = values_for(spec, _shape(spec, batch, sizes), generator)
        feeds.append(Feed(spec.name, data, spec.dtype if dtypes.is_known(spec.dtype) else None))
    return feeds


def _split_by(spec: TensorSpec, signature: Signature) -> TensorSpec | None:
    """TensorFlow exports a ragged input as `x`, and its row splits as `x_1`. For the splits, this is `x`."""
    if not spec.name.endswith("_1") or spec.dtype != "int64":
        return None
    whole = signature.input(spec.name.removesuffix("_1"))
    return whole if whole and whole.shape == spec.shape == (-1,) else None


def _ragged_part(spec: TensorSpec, column: RaggedColumn, batch: int, sizes: Sizes, generator: Any) -> Any:
    length = _shape(TensorSpec(column.name, None, (1, -1)), 1, sizes)[1]
    tail = (1,) * (len(spec.shape or (-1,)) - 1)
    limits.ELEMENTS.enforce(batch * max(length, 1), f"the example's {quote(column.name)}")
    if spec == column.values:
        return values_for(spec, (batch * length, *tail), generator)
    marks = batch + 1 if spec.name.endswith("__offsets") else batch
    return (np.arange(marks) * length).astype(spec.dtype).reshape(-1, *tail)


def _pattern(spec: TensorSpec) -> Shape:
    """The narrowest shape that is known."""
    narrowed = (spec.facts or Facts()).needed_shape or spec.likely_shape
    if narrowed:
        return narrowed
    return (-1,) if spec.shape is None else spec.shape


def _shape(spec: TensorSpec, batch: int, sizes: Sizes) -> Shape:
    shape = list(_pattern(spec))
    given = sizes.get(spec.name, sizes.get(None))
    free = [axis for axis, size in enumerate(shape) if size == -1]
    # A lone variable size is the batch, unless only a size was asked for.
    only_a_size = len(free) == 1 and batch == 1 and (spec.name in sizes or (None in sizes and len(shape) == 1))
    if free[:1] == [0] and not only_a_size:
        shape[free.pop(0)] = batch

    if given is None:
        working = dict(enumerate((spec.facts or Facts()).working_shape or ()))
        chosen = [max(working.get(axis, 1), 1) for axis in free]
    else:
        chosen = [given] if isinstance(given, int) else list(given)
    if len(chosen) not in (1, len(free)):
        raise UsageError(
            f"{quote(spec.name)} has {plural(len(free), 'variable size')} beside its batch. "
            f"Give {option('--dim')} that many, "
            "or one for all."
        )
    for axis, size in zip(free, chosen * len(free)):
        shape[axis] = size
    limits.ELEMENTS.enforce(prod(max(size, 1) for size in shape), f"the example's {quote(spec.name)}")
    return tuple(shape)
