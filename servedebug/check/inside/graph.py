"""Follow a request through the model's graph, and turn what that shows into findings and a proof."""

from __future__ import annotations

from math import prod

from servedebug.check.inside import graph_facts
from servedebug.check.inside.failures import not_per_row
from servedebug.check.inside.graph_blame import Blame
from servedebug.check.settle import Proof
from servedebug.core.binary import as_bytes
from servedebug.core.catalogue import Stage
from servedebug.core.dtypes import is_known
from servedebug.core.findings import Effect
from servedebug.core.model import Model, Signature, TensorSpec
from servedebug.core.request import Request, Tensor
from servedebug.core.text import quote
from servedebug.core.values import Array, object_array
from servedebug.graphs.shapes import show
from servedebug.graphs.survey import shape_in_graph
from servedebug.graphs.values import MOST_STRINGS, MOST_VALUES, Value, input_value
from servedebug.graphs.walker import WalkResult, follow
from servedebug.servers.releases import parse_release

# The findings that hang on nothing but what the graph does.
_UP_TO_THE_GRAPH = ("wrong-shape", "inputs-disagree", "wrong-feature", "unwritable-output", "unchecked")


def review(request: Request, model: Model | None) -> Proof:
    """Add the findings that the graph shows, or that a snapshot's facts do."""
    signature = request.signature
    if model is None or signature is None or not _reaches_the_model(request):
        return Proof()
    tensors = _tensors_by_input(request)
    plan = model.graph.plan(signature) if model.graph else None
    if plan is None:
        return graph_facts.check_meaning(request, tensors, graph_facts.check_snapshot(request, tensors))

    inputs = _inputs(request, signature, tensors)
    asked = [output["name"] for output in request.outputs if output["name"] in plan.outputs]
    trace = follow(plan, inputs, asked)
    meaning = graph_facts.check_meaning(request, tensors, trace.facts)
    blame = Blame(request, tensors, plan, trace)
    if trace.failures:
        proof = blame.report(parse_release(model.server_version) or ())
    else:
        proof = _after_no_failure(request, trace)
        blame.report_unknown_words()
    return proof._replace(refuted=meaning.refuted, borne_out=meaning.borne_out)


def ignores_values(request: Request, model: Model) -> bool:
    """Whether `review` would say the same of any other values: the graph is proved to run without knowing them."""
    signature = request.signature
    if signature is None or model.graph is None or not _reaches_the_model(request):
        return True
    plan = model.graph.plan(signature)
    if plan is None:
        return True
    inputs = _inputs(request, signature, _tensors_by_input(request))
    trace = follow(plan, {name: input_value(name, value.dtype, value.shape) for name, value in inputs.items()})
    return trace.runs and not any(map(graph_facts.bears_on_values, trace.facts.values()))


def _reaches_the_model(request: Request) -> bool:
    """Once the server refuses a body, what we read from it isn't what a model would get."""
    refusals = (finding for finding in request.findings if finding.effect is Effect.REFUSED)
    return not request.partial and all(finding.stage is Stage.ROUTE for finding in refusals)


def _tensors_by_input(request: Request) -> dict[str, Tensor]:
    """Of two tensors of one name, the first."""
    return {
        tensor.spec.name: tensor
        for tensor in reversed(request.tensors)
        if tensor.spec and tensor.name in (None, tensor.spec.name)
    }


def _inputs(request: Request, signature: Signature, tensors: dict[str, Tensor]) -> dict[str, Value]:
    if request.examples is not None:
        return {spec.name: _serialized(spec, request) for spec in signature.inputs[:1]}
    inputs = {}
    for name, tensor in tensors.items():
        spec = signature.input(name)
        if spec is None or tensor.shape is None or tensor.dtype not in (None, spec.dtype):
            inputs[name] = input_value(name, None, None)
            continue
        shape = shape_in_graph(spec, tensor.shape)
        array = _array(tensor, spec, prod(shape))
        inputs[name] = input_value(name, spec.dtype, shape, None if array is None else array.reshape(shape))
    return inputs


def _array(tensor: Tensor, spec: TensorSpec, count: int) -> Array | None:
    """The flat values as the model gets them, unless they are too many to follow."""
    values, dtype = tensor.values, str(spec.dtype)
    if values is None or values.ragged or values.count != count or not is_known(dtype):
        return None
    if count > (MOST_STRINGS if dtype == "bytes" else MOST_VALUES):
        return None
    if dtype == "bytes":
        return object_array([as_bytes(item) for item in values.array(dtype)])
    return values.array(dtype)


def _serialized(spec: TensorSpec, request: Request) -> Value:
    from servedebug.formats.proto.tf_example import write_example  # brings protobuf

    examples = request.examples or []
    try:
        array = object_array([write_example(example) for example in examples[:MOST_STRINGS]])
    except (ValueError, OverflowError):  # a value that the server writes in its own way
        return input_value(spec.name, "bytes", (len(examples),))
    return input_value(spec.name, "bytes", (len(examples),), array if array.size == len(examples) else None)


def _after_no_failure(request: Request, trace: WalkResult) -> Proof:
    if request.form == "rows" and request.over_http:
        row_counts = {value.shape[:1] for value in trace.outputs.values() if value.shape is not None}
        if () in row_counts or len(row_counts - {(None,)}) > 1:
            return _not_per_row(request, trace)
        if (0,) in row_counts:
            return Proof()
    # Where the server checks shapes itself, what is left open isn't the graph's to settle.
    if not trace.runs or request.rules.shape is Effect.REFUSED or request.examples is not None:
        return Proof()
    still_open = [finding for finding in request.findings if finding.outcome == "uncertain"]
    if any(finding.code not in _UP_TO_THE_GRAPH for finding in still_open if finding.stage >= Stage.TENSOR):
        return Proof()
    if any(finding.code == "wrong-shape" for finding in still_open):
        return Proof(runs=True, reason="The graph runs with this shape, so the answer may be wrong without an error.")
    return Proof(runs=True)


def _not_per_row(request: Request, trace: WalkResult) -> Proof:
    shapes = {name: value.shape for name, value in trace.outputs.items() if value.shape is not None}
    sizes = ", ".join(f"{quote(name)} is {show(shape)}" for name, shape in shapes.items())
    foreseen = tuple(finding for finding in request.findings if finding.code == "unwritable-output")
    if foreseen:
        return Proof(confirmed=foreseen, reason=f"Here {sizes}.")
    request.findings.append(not_per_row(sizes, at_key=True))
    return Proof()
