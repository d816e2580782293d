"""An ONNX graph as the walker takes it, and the table of its operations.

The table follows ONNX Runtime's CPU kernels with its optimiser on, as Triton runs it. Where the optimiser may rewrite a
failure away, or releases differ, an operation gives no verdict.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from servedebug.core.errors import UsageError
from servedebug.core.model import Signature
from servedebug.formats.onnx import parts
from servedebug.formats.onnx.model import OnnxModel, read_onnx
from servedebug.graphs.onnx import images, layers, layout, ml, numbers
from servedebug.graphs.values import Dim, Failure, UnknownError, Value
from servedebug.graphs.walker import Graph, Node, Operation, OperationTable, Plan, Ref, Step

OLDEST_OPSET = 7  # ONNX Runtime runs nothing older, and broadcasting had other rules


class Attributes:
    """A node's attributes, and under names that no attribute has, what else an operation may need to know."""

    def __init__(self, node: parts.ParsedNode, scope: GraphScope) -> None:
        self._node, self._scope = node, scope

    def get(self, name: str, default: Any = None) -> Any:
        if name == "#outputs":
            return self._node.outputs
        if name == "#scope":
            return self._scope
        if name not in self._node.attributes:
            return default
        if self._node.attributes[name] is None:  # too long to have been read, so the default would be wrong
            raise UnknownError
        return self._node.attributes[name]


class GraphScope:
    """The main graph or a branch. Its nodes are converted when the walker asks for them."""

    def __init__(self, source: parts.ParsedGraph, opset: int) -> None:
        self.source, self.opset = source, opset
        self.graph = Graph(self.find)
        self.nodes = dict(zip(_node_names(source), source.nodes))
        self._refs = {
            output: (name, index) for name, node in self.nodes.items() for index, output in enumerate(node.outputs)
        }
        self._branches: dict[parts.ParsedGraph, GraphScope] = {}

    def ref(self, tensor: str) -> Ref:
        """Where a tensor is made. An input or an initializer is a node of its own."""
        return self._refs.get(tensor, (tensor, 0))

    def find(self, name: str) -> Node | None:
        if name in self.source.initializers:
            return Node(name, "Constant", attrs={"value": self.source.initializers[name]})
        node = self.nodes.get(name)
        if node is None:
            return None
        inputs = tuple(self.ref(tensor) if tensor else None for tensor in self.tensors_read_by(node))
        return Node(name, op_of(node), inputs, attrs=Attributes(node, self))

    def branch(self, source: parts.ParsedGraph) -> GraphScope:
        if source not in self._branches:
            self._branches[source] = GraphScope(source, self.opset)
        return self._branches[source]

    def tensors_read_by(self, node: parts.ParsedNode) -> list[str]:
        """Its inputs, and then the tensors that its subgraphs take from around them."""
        if node.op not in ("If", "Loop", "Scan") and not node.domain:
            return list(node.inputs)
        return [*node.inputs, *self.captured_by(node.subgraphs)]

    def captured_by(self, subgraphs: Iterable[parts.ParsedGraph]) -> list[str]:
        return sorted({tensor for source in subgraphs for tensor in self.branch(source).outer_tensors})

    @cached_property
    def outer_tensors(self) -> set[str]:
        read = {tensor for node in self.source.nodes for tensor in self.tensors_read_by(node)}
        read.update(value.name for value in self.source.outputs)
        own = {"", *self._refs, *self.source.initializers, *(value.name for value in self.source.inputs)}
        return read - own


def op_of(node: parts.ParsedNode) -> str:
    """Its key in the table."""
    return f"{node.domain}.{node.op}" if node.domain else node.op


def _node_names(source: parts.ParsedGraph) -> list[str]:
    """The nodes' own names, which ONNX Runtime's errors use, unless some are missing or clash."""
    names = [node.name for node in source.nodes]
    tensors = {"", *source.initializers, *(tensor for node in source.nodes for tensor in node.inputs)}
    tensors.update(value.name for value in source.inputs + source.outputs)
    if len(set(names)) == len(names) and tensors.isdisjoint(names):
        return names
    return [next(filter(None, node.outputs), "") for node in source.nodes]


def _if(step: Step) -> Sequence[Value]:
    scope: GraphScope = step.attr("#scope")
    then_branch, else_branch = step.attr("then_branch"), step.attr("else_branch")
    taken = scope.branch(then_branch if step.inputs[0].scalar() else else_branch)
    captured = scope.captured_by([then_branch, else_branch])
    feeds = {(tensor, 0): value for tensor, value in zip(captured, step.inputs[1:]) if tensor in taken.outer_tensors}
    return step.call(taken.graph, feeds, [taken.ref(value.name) for value in taken.source.outputs])


def _first_input(step: Step) -> Value:
    return step.inputs[0]


def _all_outputs(step: Step) -> Value:
    """Doubts about the request as a whole.

    Kernels fail on empty tensors in many ways. And sizes that share a name may differ, but ONNX Runtime plans its
    memory as if they didn't.
    """
    if any(value.count == 0 for value in step.inputs):
        step.doubt()
    sizes: dict[str, Dim] = {}
    for value, names in zip(step.inputs, step.attr("size_names")):
        for size, name in zip(value.shape or (), names or ()):
            if name and sizes.setdefault(name, size) != size:
                step.doubt()
    return Value(shape=())


def _lenient_when_empty(operation: Operation) -> Operation:
    """Many kernels return early on an empty tensor, before their checks, and which do differs by release."""

    def lenient(step: Step) -> Value | Sequence[Value]:
        try:
            return operation(step)
        except Failure:
            if any(value.count == 0 and value.sources for value in step.inputs):
                raise UnknownError from None
            raise

    return lenient


_OPERATIONS: dict[str, Operation] = {
    **layout.OPERATIONS,
    **numbers.OPERATIONS,
    **images.OPERATIONS,
    **layers.OPERATIONS,
    **ml.OPERATIONS,
    "If": _if,
    "#output": _first_input,
    "#all outputs": _all_outputs,
}
TABLE = OperationTable(
    {op: _lenient_when_empty(operation) for op, operation in _OPERATIONS.items()},
    tolerant=frozenset({"Shape", "Size"}),  # the optimiser may fold these, and drop what feeds them
    transparent=frozenset({"#output", "#all outputs"}),
)


def main_scope(model: OnnxModel) -> GraphScope | None:
    opset = model.opsets.get("", OLDEST_OPSET)
    if opset < OLDEST_OPSET:
        return None
    return GraphScope(model.graph, opset)


def plan_of(model: OnnxModel) -> Plan | None:
    """ONNX Runtime runs the whole graph whichever outputs are asked for, so each output waits for all of them."""
    scope = main_scope(model)
    if scope is None:
        return None
    ends = {value.name: scope.ref(value.name) for value in model.outputs}
    # One node stands for "all outputs are made". A NUL keeps our names apart from the file's.
    everything = Node(
        "\0all",
        "#all outputs",
        inputs=tuple((value.name, 0) for value in model.inputs),
        after=tuple(name for name, _ in ends.values()),
        attrs={"size_names": [value.size_names for value in model.inputs]},
    )
    added = {everything.name: everything}
    for name, ref in ends.items():
        added[f"\0output {name}"] = Node(f"\0output {name}", "#output", (ref,), after=(everything.name,))
    graph = Graph(lambda name: added.get(name) or scope.find(name))
    inputs = {value.name: (value.name, 0) for value in model.graph.inputs}
    return Plan(graph, TABLE, inputs, {name: (f"\0output {name}", 0) for name in ends})


class OnnxGraph:
    """What `Model.graph` holds for an ONNX file. Give it the model too, if that is already read."""

    def __init__(self, path: str, model: OnnxModel | None = None) -> None:
        self._path, self._model = path, model

    @cached_property
    def _plan(self) -> Plan | None:
        try:
            return plan_of(self._model or read_onnx(self._path))
        except UsageError:
            return None

    def warm_up(self, signature: Signature) -> None:
        return None  # an ONNX file holds no request

    def plan(self, signature: Signature) -> Plan | None:
        """A Triton config may list fewer outputs than the graph has, but no other names."""
        plan = self._plan
        if plan is None:
            return None
        if any(spec.name not in plan.inputs for spec in signature.inputs):
            return None
        if any(spec.name not in plan.outputs for spec in signature.outputs):
            return None
        return plan
