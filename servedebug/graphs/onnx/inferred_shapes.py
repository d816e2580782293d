"""The output shapes that ONNX Runtime infers when it loads a model, which are what Triton compares a config with.

ONNX Runtime starts from the declared inputs, infers each node's shapes, and merges in what the file declares. It also
folds constants and fuses nodes, which tells it more in ways that differ by release. So we walk twice. One walk knows
only what plain inference does: a size that it finds is sure. The other tries real sizes: a size that changes with them
is sure to stay dynamic.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from servedebug.core.shapes import Shape
from servedebug.formats.onnx import parts
from servedebug.formats.onnx.model import OnnxModel
from servedebug.graphs.onnx.plan import TABLE, GraphScope, main_scope, op_of
from servedebug.graphs.values import Dim, Dims, Failure, UnknownError, Value, input_value, known
from servedebug.graphs.walker import ABSENT, CANT_TELL, Operation, OperationTable, Plan, Step, WalkResult, follow

# The batch and every other open size. Small ones fit a position table, and large ones survive pooling.
_TRIALS = ((2, 2), (3, 3), (2, None), (3, None), (2, 64), (2, 256))
# We know more of these than ONNX Runtime's inference does, in some release.
_BEYOND_PLAIN_INFERENCE = ("If", "Einsum", "NonZero", "ai.onnx.ml.", "com.microsoft.")
_INFERRED_ALL_THE_SAME = ("ai.onnx.ml.LinearClassifier", "ai.onnx.ml.OneHotEncoder", "ai.onnx.ml.LabelEncoder")
_RANKED_ANYWAY = ("Shape", "Size", "Reshape", "Flatten", "Gemm", "Resize", "Expand", "ConstantOfShape", "Range")
_SHAPED_BY_VALUES = ("Reshape", "Slice", "Pad", "Resize", "Upsample", "Tile", "TopK", "OneHot")


class Inferred(NamedTuple):
    """`shape` is our best reading, with -1 for a dynamic size and None for no rank. The rest says how far it holds."""

    shape: Shape | None
    sure: tuple[bool, ...]
    rank_sure: bool
    ruled_out: frozenset[tuple[int, int]] = frozenset()  # (axis, size): declared, and sure to be overruled


def output_shapes(model: OnnxModel) -> dict[str, Inferred]:
    """For each output that is a tensor."""
    inference = _Inference(model)
    return {value.name: inference.of(value) for value in model.outputs if value.kind == "tensor"}


def _dims(shape: Shape | None) -> Dims | None:
    if shape is None:
        return None
    return tuple(None if size == -1 else size for size in shape)


class _Inference:
    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        self._scope = main_scope(model)
        self._declared = {value.name: _dims(value.shape) for value in model.graph.inner_values}
        self._complete = self._scope is not None  # the plain walk knows all that ONNX Runtime does
        self._trials: dict[tuple[int, Dim], WalkResult] = {}
        self._plain = self._plain_walk(self._scope) if self._scope else {}

    def of(self, output: parts.DeclaredValue) -> Inferred:
        declared, plain = _dims(output.shape), self._plain.get(output.name)
        if declared is not None and plain is not None and len(declared) != len(plain):
            return Inferred(output.shape, (False,) * len(declared), rank_sure=False)
        ranked = next((dims for dims in (declared, plain) if dims is not None), None)
        if ranked is None:
            return Inferred(None, (), rank_sure=self._complete)
        nothing = (None,) * len(ranked)
        pairs = list(enumerate(zip(declared or nothing, plain or nothing)))
        sizes = [self._size(output.name, axis, stated, found) for axis, (stated, found) in pairs]
        overruled = frozenset((axis, stated) for axis, (stated, found) in pairs if stated and found and stated != found)
        return Inferred(tuple(size for size, _ in sizes), tuple(sure for _, sure in sizes), True, overruled)

    def _size(self, name: str, axis: int, declared: Dim, plain: Dim) -> tuple[int, bool]:
        """One size, and whether it is sure."""
        if plain is not None:
            # A declared number that clashes makes the size dynamic, until the optimiser changes any node.
            return int(plain), declared in (None, plain)
        if self._complete:
            return (-1 if declared is None else declared), True
        tried = self._tried(name, axis, enough=declared)
        if declared is None:
            return -1, len(tried) > 1
        # Fusing nodes may show ONNX Runtime a fixed size that isn't the declared one.
        return declared, len(tried) != 1 or declared in tried

    def _plan(self, scope: GraphScope, table: OperationTable) -> Plan:
        inputs = {value.name: (value.name, 0) for value in self._model.graph.inputs}
        return Plan(scope.graph, table, inputs, {value.name: scope.ref(value.name) for value in self._model.outputs})

    def _plain_walk(self, scope: GraphScope) -> Mapping[str, Dims]:
        ops = {op_of(node) for node in scope.nodes.values()} | {"Constant"}
        table = OperationTable({op: self._plainly(op) for op in ops})
        given = self._model.inputs + self._model.overridable_inputs
        inputs = {value.name: input_value(value.name, value.dtype, _dims(value.shape)) for value in given}
        trace = follow(self._plan(scope, table), inputs, computing=False)
        if trace.doubts["(not reached)"]:  # the graph is too large, or isn't whole
            self._complete = False
        return {name: value.shape for name, value in trace.outputs.items() if value.shape is not None}

    def _plainly(self, op: str) -> Operation:
        def operation(step: Step) -> Sequence[Value]:
            try:
                given = self._plain_outputs(op, step)
            except (Failure, *CANT_TELL):
                self._complete = False
                given = []
            names = step.attr("#outputs", ())
            given += [Value()] * (len(names) - len(given))
            declared = [self._declared.get(name) for name in names] or [None]
            return [self._merged(value, dims) for value, dims in zip(given, declared)]

        return operation

    def _plain_outputs(self, op: str, step: Step) -> list[Value]:
        if op.startswith(_BEYOND_PLAIN_INFERENCE) and op not in _INFERRED_ALL_THE_SAME:
            raise UnknownError
        if op in TABLE.operations and op not in _RANKED_ANYWAY and step.inputs and step.inputs[0].shape is None:
            return []  # without its input's rank, ONNX Runtime infers nothing either
        if op in _SHAPED_BY_VALUES and not all(value is ABSENT or value.has_values for value in step.inputs[1:]):
            self._complete = False
            if op != "Slice":
                raise UnknownError
            return [Value(step.inputs[0].dtype, (None,) * step.inputs[0].rank)]
        if op == "TopK" and step.inputs[0].dims[step.attr("axis", -1)] is None:  # it then infers the rank alone
            return [Value(dtype, (None,) * step.inputs[0].rank) for dtype in (step.inputs[0].dtype, "int64")]
        return self._computed_outputs(op, step)

    def _computed_outputs(self, op: str, step: Step) -> list[Value]:
        given = TABLE.operations[op](step)
        outputs = [given] if isinstance(given, Value) else list(given)
        if op in ("Shape", "Size") and None in step.inputs[0].dims:  # only a whole shape is folded to a constant
            self._complete = False
            return [value._replace(items=None) for value in outputs]
        if any(value.shape is None for value in outputs):
            self._complete = False
        return [value if value.has_values else value._replace(items=None) for value in outputs]

    def _merged(self, value: Value, declared: Dims | None) -> Value:
        """ONNX Runtime trusts the shapes that the file declares between nodes, even stale ones."""
        if declared is None:
            return value
        if value.shape is None:
            return value._replace(shape=declared)
        pairs = list(zip(value.shape, declared))
        if len(value.shape) != len(declared) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
            self._complete = False
            return Value(value.dtype)
        return value._replace(shape=tuple(stated if found is None else found for found, stated in pairs))

    def _tried(self, name: str, axis: int, enough: Dim) -> set[int]:
        """The sizes that real inputs give, up to the second or the one that is `enough`."""
        seen: set[int] = set()
        for trial in _TRIALS if self._scope else ():
            shape = self._trial(*trial).outputs[name].shape or ()
            if axis < len(shape) and (size := shape[axis]) is not None:
                seen.add(size)
            if len(seen) > 1 or enough in seen:
                break
        return seen

    def _trial(self, batch: int, others: Dim) -> WalkResult:
        if (batch, others) not in self._trials:
            inputs = {
                value.name: input_value(value.name, value.dtype, _filled(value.shape, batch, others))
                for value in self._model.inputs
            }
            self._trials[batch, others] = follow(self._plan(known(self._scope), TABLE), inputs, computing=False)
        return self._trials[batch, others]


def _filled(shape: Shape | None, batch: int, others: Dim) -> Dims | None:
    if shape is None:
        return None
    trial = (batch, *[others] * len(shape))
    return tuple(tried if size == -1 else size for size, tried in zip(shape, trial))
