"""The table of TensorFlow operations. One that isn't here gives an unknown value."""

from servedebug.graphs.tensorflow import control, layers, layout, lists, lookups, numbers
from servedebug.graphs.values import known
from servedebug.graphs.walker import Operation, OperationTable

_CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
# TensorFlow's optimiser may replace these by constants, and then never compute their input.
READ_ONLY_THE_SHAPE = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})
# In a function, an output is named, not numbered. These are the names, for the operations above that have several.
OUTPUT_NAMES = {
    **dict.fromkeys(
        ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"),
        "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3",
    ),
    **dict.fromkeys(
        ("ParseExample", "ParseExampleV2", "ParseSingleExample"),
        "sparse_indices sparse_values sparse_shapes dense_values ragged_values ragged_row_splits",
    ),
    "Merge": "output value_index",
    "SparseCross": "output_indices output_values output_shape",
    "SparseFillEmptyRows": "output_indices output_values empty_row_indicator reverse_index_map",
    "SparseReshape": "output_indices output_shape",
    "StatelessRandomGetKeyCounter": "key counter",
    **dict.fromkeys(("StringSplit", "StringSplitV2"), "indices values shape"),
    "Switch": "output_false output_true",
    "TensorArrayV3": "handle flow",
    "TopKV2": "values indices",
    "Unique": "y idx",
}
# Those of them that are lists, and the attribute that has an item for each of their tensors.
OUTPUT_LISTS = {
    **dict.fromkeys(("sparse_indices", "sparse_values", "sparse_shapes"), "sparse_types"),
    "dense_values": "Tdense",
    "ragged_values": "ragged_value_types",
}


class _Operations(dict[str, Operation]):
    """Many graphs are plain arithmetic, and `describe` has little time, so the rest is imported on first use."""

    def __missing__(self, op: str) -> Operation:
        from servedebug.graphs.tensorflow import examples, images, sparse, strings

        self.update(examples.OPERATIONS | images.OPERATIONS | sparse.OPERATIONS | strings.OPERATIONS)
        return known(self.get(op))


TABLE = OperationTable(
    _Operations(
        control.OPERATIONS
        | layers.OPERATIONS
        | layout.OPERATIONS
        | lists.OPERATIONS
        | lookups.OPERATIONS
        | numbers.OPERATIONS
    ),
    tolerant=_CALLS | READ_ONLY_THE_SHAPE | {"Merge", "Reshape", "Transpose"},
    transparent=_CALLS,
)
