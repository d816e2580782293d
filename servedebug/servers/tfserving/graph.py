"""A SavedModel's graph, as the walker sees it. Nodes, attributes and functions are decoded on first use."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from servedebug.core.limits import MIB
from servedebug.core.model import Signature
from servedebug.core.shapes import Shape
from servedebug.formats.proto.classes import parse_binary
from servedebug.graphs.tensorflow.control import AttributeTensor, Function
from servedebug.graphs.tensorflow.lookups import LookupTable
from servedebug.graphs.tensorflow.old_loops import LOOP_OPS, old_loops
from servedebug.graphs.tensorflow.table import OUTPUT_LISTS, OUTPUT_NAMES, TABLE
from servedebug.graphs.values import MOST_ITEMS, Dims, Value, count_of, input_value
from servedebug.graphs.walker import MOST_STEPS, Graph, Node, Plan, Ref, follow
from servedebug.servers.tfserving.datatypes import dtype_of
from servedebug.servers.tfserving.messages import messages

if TYPE_CHECKING:
    from servedebug.core.request import Call
    from servedebug.core.values import Array

_MOST_NODES = 500_000
_MOST_VOCABULARY_BYTES = 16 * MIB
# For each type, the field of a TensorProto that lists its values, and how `struct` reads them from tensor_content.
_STORAGE = {
    "float32": ("float_val", "f"),
    "float64": ("double_val", "d"),
    "int32": ("int_val", "i"),
    "int64": ("int64_val", "q"),
    "uint8": ("int_val", "B"),
    "bool": ("bool_val", "?"),
    "bytes": ("string_val", None),
}


class SavedGraph:
    """What `Model.graph` holds for a SavedModel."""

    def __init__(self, meta_graph: Any, folder: str) -> None:
        self._meta_graph, self._folder = meta_graph, folder
        self.function = cache(self._function)
        self.lookup_table = cache(lambda name: LookupTable(self._start_up))
        self._started: set[bool] = set()
        self._assets_read: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a Model can be pickled and copied."""
        return _restored, (self._meta_graph.SerializeToString(), self._folder)

    def plan(self, signature: Signature) -> Plan | None:
        if self._main is None or not all(spec.graph_name for spec in signature.inputs + signature.outputs):
            return None
        inputs, outputs = (
            {spec.name: _main_ref(str(spec.graph_name)) for spec in specs}
            for specs in (signature.inputs, signature.outputs)
        )
        return Plan(self._main, TABLE, inputs, outputs)

    def with_features(self, signature: Signature) -> Signature:
        """The signature, with the tf.Example features that the graph parses out of each input."""
        stored = self._meta_graph.graph_def
        takes_text = any(spec.dtype == "bytes" for spec in signature.inputs)
        plan = self.plan(signature) if takes_text and (b"ParseExample" in stored or b"ParseSingle" in stored) else None
        if plan is None:
            return signature
        feeds = {spec.name: input_value(spec.name, spec.dtype, _trial_shape(spec.shape)) for spec in signature.inputs}
        found = follow(plan, feeds, computing=False).features
        inputs = []
        for spec in signature.inputs:
            features = tuple(sorted(found.get(spec.name, {}).values()))
            inputs.append(spec._replace(features=features or None))
        return signature._replace(inputs=tuple(inputs))

    def warm_up(self, signature: Signature) -> Call | None:
        from servedebug.servers.tfserving.warm_up import warm_up_call  # brings NumPy

        return warm_up_call(self._folder, signature)

    @cached_property
    def _graph_def(self) -> Any:
        return parse_binary(messages()["GraphDef"], self._meta_graph.graph_def)

    @cached_property
    def _main(self) -> Graph | None:
        if self._graph_def is None or len(self._graph_def.node) > _MOST_NODES:
            return None
        return self._graph({node.name: node for node in self._graph_def.node}, _main_ref)

    @cached_property
    def node_names(self) -> frozenset[str]:
        return frozenset(node.name for node in self._graph_def.node)

    @property
    def is_whole(self) -> bool:
        """Whether a walk sees all that it needs, so that what it doesn't meet isn't there."""
        return self._main is not None and len(self._graph_def.node) < MOST_STEPS

    @cached_property
    def start_up_nodes(self) -> list[Node]:
        """What the server runs on loading the model, after it has restored the weights."""
        if self._main is None:
            return []
        return self._main.order(tuple(_main_ref(name)[0] for name in self._start_up_targets()), frozenset())

    def operations_in(self, nodes: list[Node]) -> set[str]:
        """The operations of these nodes of the main graph, and of every function that they may call."""
        names = {node.name for node in nodes}
        found = {node.op for node in nodes}  # an old loop is one node here, and several as it is stored
        waiting = [node for node in self._graph_def.node if node.name in names]
        called: set[str] = set()
        while waiting:
            node = waiting.pop()
            found.add(node.op)
            functions = {each.name for value in node.attr.values() for each in (value.func, *value.list.func)}
            for name in functions & self._definitions.keys() - called:
                called.add(name)
                waiting += self._definitions[name].node_def
        return found

    def restored_variables(self) -> set[str]:
        """Those of a TensorFlow 1 graph that get their value from the checkpoint."""
        nodes = [node for node in self._graph_def.node if node.input]
        loaded = {node.name for node in nodes if node.op in ("Restore", "RestoreV2")}
        loaded |= {node.name for node in nodes if node.op == "Identity" and _main_ref(node.input[0])[0] in loaded}
        assignments = [node for node in nodes if node.op in ("Assign", "AssignVariableOp") and len(node.input) > 1]
        return {_main_ref(node.input[0])[0] for node in assignments if _main_ref(node.input[1])[0] in loaded}

    def absent_assets(self) -> dict[str, bool]:
        """Each file that assets/ lacks, and whether loading the model is certain to read it."""
        names = sorted({asset.filename for asset in self._assets()})
        absent = [name for name in names if not os.path.exists(os.path.join(self._folder, "assets", name.lstrip("/")))]
        if absent:
            self._start_up(computing=False)
        return {name: name in self._assets_read for name in absent}

    def _graph(self, nodes: dict[str, Any], ref_of: Callable[[str], Ref]) -> Graph:
        loops = cache(lambda: old_loops(graph, {name: read(name) for name in nodes if nodes[name].op in LOOP_OPS}))

        @cache
        def find(name: str) -> Node | None:
            if name not in nodes:
                return None
            if nodes[name].op in ("Exit", "LoopCond"):
                return loops().get(name)
            return read(name)

        def read(name: str) -> Node:
            node = nodes[name]
            references = list(node.input)
            inputs = tuple(ref_of(text) for text in references if not text.startswith("^"))
            after = tuple(text[1:] for text in references if text.startswith("^"))
            return Node(name, node.op, inputs, after, _Attributes(node.attr, self))

        graph = Graph(find)
        return graph

    @cached_property
    def _definitions(self) -> dict[str, Any]:
        return {function.signature.name: function for function in self._graph_def.library.function}

    def _function(self, name: str) -> Function:
        definition = self._definitions[name]
        nodes = {node.name: node for node in definition.node_def}
        ref_of = partial(_function_ref, nodes)
        return Function(
            self._graph(nodes, ref_of),
            tuple((argument.name, 0) for argument in definition.signature.input_arg),
            tuple(ref_of(definition.ret.get(result.name, "")) for result in definition.signature.output_arg),
            tuple((node, 0) for node in sorted(definition.control_ret.values())),
            definition.attr["_XlaMustCompile"].b,
        )

    def _start_up(self, computing: bool) -> None:
        """Walk what the server runs on loading the model, which fills the lookup tables."""
        if self._main is None or computing in self._started or True in self._started:
            return
        self._started.add(computing)
        files = {asset.tensor_info.name.partition(":")[0]: asset.filename for asset in self._assets()}
        feeds = {name: Value("bytes", (), held=partial(self._read_asset, file)) for name, file in files.items()}
        for node in self._graph_def.node if files else ():  # TensorFlow 2 passes each file's name through a variable
            if node.op == "AssignVariableOp" and len(node.input) > 1 and node.input[1] in files:
                feeds[node.input[0]] = Value("resource", (), held=feeds[node.input[1]])
        targets = {name: _main_ref(name) for name in self._start_up_targets()}
        plan = Plan(self._main, TABLE, {name: (name, 0) for name in feeds}, targets)
        follow(plan, feeds, computing=computing)

    def _start_up_targets(self) -> Iterable[str]:
        signatures, collections = self._meta_graph.signature_def, self._meta_graph.collection_def
        if "__saved_model_init_op" in signatures:
            return [output.name for output in signatures["__saved_model_init_op"].outputs.values()]
        key = "saved_model_main_op" if "saved_model_main_op" in collections else "legacy_init_op"
        return list(collections[key].node_list.value)

    def _assets(self) -> list[Any]:
        """TensorFlow 1 keeps them in a collection."""
        packed = self._meta_graph.collection_def["saved_model_assets"].any_list.value
        unpacked = [parse_binary(messages()["AssetFileDef"], each.value) for each in packed]
        return list(self._meta_graph.asset_file_def) or [asset for asset in unpacked if asset]

    def _read_asset(self, name: str) -> bytes | None:
        self._assets_read.add(name)
        folder = os.path.realpath(os.path.join(self._folder, "assets"))
        path = os.path.realpath(os.path.join(folder, name))
        try:
            # `describe` prints a vocabulary's first lines, so a model mustn't point at a file outside itself.
            if os.path.dirname(path) != folder or not os.path.isfile(path):
                return None
            if os.path.getsize(path) > _MOST_VOCABULARY_BYTES:
                return None
            with open(path, "rb") as file:
                return file.read()
        except OSError:
            return None


def _trial_shape(shape: Shape | None) -> Dims:
    """The shape that a request with one example has."""
    return (1,) if shape is None else tuple(map(abs, shape))


def _restored(meta_graph: bytes, folder: str) -> SavedGraph:
    return SavedGraph(messages()["MetaGraphDef"].FromString(meta_graph), folder)


class _Attributes:
    """A node's attributes as plain Python values."""

    __slots__ = ("_decoded", "_stored", "graph")

    def __init__(self, stored: Any, graph: SavedGraph) -> None:
        self._stored, self.graph = stored, graph
        self._decoded: dict[str, Any] = {}

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self._decoded:
            if name not in self._stored:
                return default
            self._decoded[name] = self._decode(self._stored[name])
        return self._decoded[name]

    def _decode(self, attribute: Any) -> Any:
        ((field, content),) = attribute.ListFields()
        if field.name != "list":
            return self._one(field.name, content)
        return tuple(self._one(inner.name, item) for inner, items in content.ListFields() for item in items)

    def _one(self, kind: str, content: Any) -> Any:
        if kind == "type":
            return dtype_of(content)
        if kind == "shape":
            return _dims(content)
        if kind == "tensor":
            return _constant(content)
        if kind == "func":
            return self.graph.function(content.name)
        return content


def _main_ref(text: str) -> Ref:
    name, _, index = text.partition(":")
    return name, int(index[:9]) if index.isdecimal() else 0


def _function_ref(nodes: dict[str, Any], text: str) -> Ref:
    """In a function, a tensor is `argument`, or `node:output:index`, where an output may be a list of tensors."""
    name, _, rest = text.partition(":")
    output, _, index = rest.partition(":")
    place = int(index[:9]) if index.isdecimal() else 0
    node = nodes.get(name)
    if node is None or node.op not in OUTPUT_NAMES:
        return name, place
    for earlier in OUTPUT_NAMES[node.op].split():
        if earlier == output:
            break
        place += len(node.attr[OUTPUT_LISTS[earlier]].list.type) if earlier in OUTPUT_LISTS else 1
    return name, place


def _dims(shape: Any) -> Dims | None:
    if shape.unknown_rank:
        return None
    return tuple(None if dim.size < 0 else dim.size for dim in shape.dim)


def _constant(tensor: Any) -> AttributeTensor:
    dtype, shape = dtype_of(tensor.dtype), _dims(tensor.tensor_shape)
    count = None if shape is None else count_of(shape)
    items = None
    if count is not None and count <= MOST_ITEMS and dtype in _STORAGE:
        items = _items(tensor, str(dtype), count)

    @cache
    def array() -> Array:
        from servedebug.servers.tfserving.tensor_proto import to_array  # brings NumPy

        return to_array(tensor)[0]

    return AttributeTensor(Value(dtype, shape, items), array, tuple(tensor.string_val[:8]))


def _items(tensor: Any, dtype: str, count: int) -> tuple[Any, ...] | None:
    field, code = _STORAGE[dtype]
    content = tensor.tensor_content
    if content:
        if code is None or len(content) != count * struct.calcsize(f"<{code}"):
            return None
        return struct.unpack(f"<{count}{code}", content)
    listed = tuple(getattr(tensor, field)[:count])
    # A short list is padded with its last value.
    filler = listed[-1:] or (b"" if dtype == "bytes" else 0,)
    return listed + filler * (count - len(listed))
