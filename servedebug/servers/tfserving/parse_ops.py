"""Find the tf.Example features that a graph parses out of an input."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from servedebug.core.model import Feature, Signature, TensorSpec
from servedebug.formats.proto.classes import parse_binary
from servedebug.servers.protocols import MALFORMED
from servedebug.servers.tfserving.datatypes import dtype_of
from servedebug.servers.tfserving.messages import messages
from servedebug.servers.tfserving.signature import shape_of

_PASS_THROUGH = ("Identity", "Reshape", "Squeeze", "ExpandDims")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def _node_name(reference: str) -> str:
    return reference.partition(":")[0]


class _Scope:
    """The nodes of the main graph, or of one function."""

    def __init__(self, nodes: Iterable[Any]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.readers: dict[str, list[tuple[Any, int]]] = defaultdict(list)
        for node in self.nodes.values():
            for place, reference in enumerate(node.input):
                self.readers[_node_name(reference)].append((node, place))

    def constant(self, reference: str) -> Any | None:
        node = self.nodes.get(_node_name(reference))
        return node.attr["value"].tensor if node is not None and node.op == "Const" else None

    def strings(self, references: Iterable[str]) -> list[bytes]:
        return [text for reference in references for text in self.constant(reference).string_val]  # type: ignore[union-attr]


def _features(scope: _Scope, node: Any) -> Iterator[Feature]:
    attr, inputs = node.attr, list(node.input)
    dense_count, sparse_count = len(attr["Tdense"].list.type), len(attr["sparse_types"].list.type)
    if node.op == "ParseExampleV2":
        sparse, dense, ragged = (scope.strings([reference]) for reference in inputs[2:5])
        defaults = inputs[5:]
    elif node.op == "ParseExample":
        keys, ragged = scope.strings(inputs[2 : 2 + sparse_count + dense_count]), []
        sparse, dense, defaults = keys[:sparse_count], keys[sparse_count:], inputs[2 + len(keys) :]
    else:
        sparse, dense, ragged, defaults = (
            list(attr["sparse_keys"].list.s),
            list(attr["dense_keys"].list.s),
            [],
            inputs[1:],
        )
    for key, kind, shape, default in zip(dense, attr["Tdense"].list.type, attr["dense_shapes"].list.shape, defaults):
        constant = scope.constant(default)
        required = constant is not None and 0 in (shape_of(constant.tensor_shape) or ())  # an empty default means none
        yield Feature(key.decode(), str(dtype_of(kind)), shape_of(shape), required)
    for key, kind in (*zip(sparse, attr["sparse_types"].list.type), *zip(ragged, attr["ragged_value_types"].list.type)):
        yield Feature(key.decode(), str(dtype_of(kind)), (-1,), False)


def _trace(
    scope: _Scope, name: str, functions: dict[str, Any], seen: set[tuple[str, str]], where: str
) -> Iterator[Feature]:
    if (where, name) in seen:
        return
    seen.add((where, name))
    for node, place in scope.readers.get(name, ()):
        if place == 0 and node.op in ("ParseExampleV2", "ParseExample", "ParseSingleExample"):
            yield from _features(scope, node)
        elif place == 0 and node.op in _PASS_THROUGH:
            yield from _trace(scope, node.name, functions, seen, where)
        elif node.op in _CALLS and (function := functions.get(node.attr["f"].func.name)):
            argument = function.signature.input_arg[place].name
            yield from _trace(_Scope(function.node_def), argument, functions, seen, function.signature.name)


def with_features(signatures: tuple[Signature, ...], graph_bytes: bytes) -> tuple[Signature, ...]:
    parses = b"ParseExample" in graph_bytes or b"ParseSingleExample" in graph_bytes
    graph = parse_binary(messages()["GraphDef"], graph_bytes) if parses else None
    if graph is None:
        return signatures
    scope, functions = _Scope(graph.node), {function.signature.name: function for function in graph.library.function}

    def completed(spec: TensorSpec) -> TensorSpec:
        with suppress(*MALFORMED):  # keys that are computed, and not constant, stay unknown
            if spec.dtype == "bytes" and spec.graph_name:
                found = {
                    feature.name: feature
                    for feature in _trace(scope, _node_name(spec.graph_name), functions, set(), "")
                }
                return spec._replace(features=tuple(found[name] for name in sorted(found)) or None)
        return spec

    return tuple(signature._replace(inputs=tuple(map(completed, signature.inputs))) for signature in signatures)
