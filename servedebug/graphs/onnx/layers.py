"""ONNX's other layers: normalising, recurrent, attention and quantising. We follow their shapes alone."""

from servedebug.formats.onnx.parts import DTYPES
from servedebug.graphs.arranging import check_ids
from servedebug.graphs.shapes import axis_in, misfit, need_rank, same_shape, same_size, show
from servedebug.graphs.values import Dims, UnknownError, Value, known
from servedebug.graphs.walker import Operation, Step


def _normalize_layer(step: Step) -> Value:
    value, scale = step.inputs[:2]
    last = axis_in(step.attr("axis", -1), value.rank) == value.rank - 1
    if last and scale.rank == 1 and scale.count != 1:
        same_size(value.dims[-1], scale.count, f"it normalises {show(value.dims)} with weights for {scale.count}")
    elif value.dims[step.attr("axis", -1) :] != scale.dims:
        step.doubt()
    return Value(value.dtype, value.dims)


def _same_as_first(step: Step) -> Value:
    return Value(step.inputs[0].dtype, step.inputs[0].dims)


def _unchecked(step: Step) -> Value:
    """The result has the first input's shape, if the kernel takes its inputs."""
    step.doubt()
    return _same_as_first(step)


def _dropout(step: Step) -> list[Value]:
    return [_same_as_first(step), Value("bool", step.inputs[0].dims)]


def _recurrent(step: Step) -> list[Value]:
    """RNN, GRU and LSTM. The input is [steps, batch, features]."""
    sequence, weights = step.inputs[:2]
    if step.attr("layout") or sequence.count == 0:
        raise UnknownError
    need_rank(sequence.dims, 3, 3)
    steps, batch, features = sequence.dims
    directions, _, wanted = weights.dims
    if step.node.op == "com.microsoft.DynamicQuantizeLSTM":  # its weights are transposed
        wanted = weights.dims[1]
    if step.node.op.endswith("LSTM") and features not in (
        None,
        wanted,
    ):  # older releases run all the same
        raise UnknownError
    same_size(features, wanted, f"it takes {wanted} features a step, and gets {show(sequence.dims)}")
    state = (directions, batch, step.attr("hidden_size"))
    if step.optional(4) is not None:  # the lengths must lie within the steps
        step.doubt()
    for initial in (step.optional(5), step.optional(6)):
        if initial is not None and initial.shape is not None:
            same_shape(initial.dims, state, f"it starts from a state of {show(initial.dims)}, and needs {show(state)}")
    last = Value(sequence.dtype, state)
    return [Value(sequence.dtype, (steps, *state)), last, last]


def _quantize(step: Step) -> Value:
    zero_point = step.optional(2)
    if zero_point is None and step.attr("output_dtype"):
        return Value(None, step.inputs[0].dims)
    return Value("uint8" if zero_point is None else zero_point.dtype, _quantized_shape(step))


def _dequantize(step: Step) -> Value:
    return Value(step.inputs[1].dtype, _quantized_shape(step))


def _quantized_shape(step: Step) -> Dims:
    value, scale = step.inputs[:2]
    if value.sources and scale.count != 1:  # there must be a scale for each channel
        step.doubt()
    return value.dims


def _quantize_dynamically(step: Step) -> list[Value]:
    return [Value("uint8", step.inputs[0].dims), Value("float32", ()), Value("uint8", ())]


def _skip_and_normalize(step: Step) -> list[Value]:
    summed = _unchecked(step)
    return [summed, Value(), Value(), summed]


def _attention(step: Step) -> Value:
    """The fused attention that ONNX Runtime's transformer optimiser writes. Its weights hold Q, K and V."""
    hidden, weights = step.inputs[:2]
    step.doubt()
    widths = step.attr("qkv_hidden_sizes") or [known(weights.dims[1]) // 3]
    return Value(hidden.dtype, (*hidden.dims[:2], widths[-1]))


def _standard_attention(step: Step) -> Value:
    """Opset 23's. The result is like the query, with the width of the values."""
    query, _, values = step.inputs[:3]
    step.doubt()
    width = values.dims[-1]
    if query.rank == 3:  # the heads are folded into the width
        width = known(width) // step.attr("kv_num_heads") * step.attr("q_num_heads")
    return Value(query.dtype, (*query.dims[:-1], width))


def _random_like(step: Step) -> Value:
    dtype = DTYPES[step.attr("dtype")] if step.attr("dtype") else step.inputs[0].dtype
    return Value(dtype, step.inputs[0].dims)


def _embed_and_normalize(step: Step) -> list[Value]:
    """A transformer's word, position and segment tables, fused. It takes no negative id."""
    ids, segment_ids, words, positions, segments = step.inputs[:5]
    need_rank(ids.dims, 2, 2)
    batch, length = ids.dims
    for other in (step.optional(1), step.optional(7)):
        if other is not None:
            same_shape(ids.dims, other.dims, f"it combines {show(ids.dims)} with {show(other.dims)}")
    check_ids(step, ids, 0, known(words.dims[0]) - 1, words)
    if step.optional(1) is not None:
        check_ids(step, segment_ids, 0, known(segments.dims[0]) - 1, segments)
    most = known(positions.dims[0])
    if step.optional(8) is not None:
        step.doubt()
    elif length is not None and length > most and batch != 0:
        raise misfit(f"it has a table of {most} positions", length, most)
    embedded = Value(words.dtype, (batch, length, words.dims[1]))
    return [embedded, Value("int32", (batch,)), embedded]


OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(("GRU", "LSTM", "RNN", "com.microsoft.DynamicQuantizeLSTM"), _recurrent),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"), _normalize_layer),
    **dict.fromkeys(("GroupNormalization", "LRN", "ReverseSequence", "RotaryEmbedding"), _unchecked),
    **dict.fromkeys(("RandomNormalLike", "RandomUniformLike"), _random_like),
    "Attention": _standard_attention,
    "DequantizeLinear": _dequantize,
    "Dropout": _dropout,
    "DynamicQuantizeLinear": _quantize_dynamically,
    "QuantizeLinear": _quantize,
    "com.microsoft.Attention": _attention,
    "com.microsoft.BiasGelu": _unchecked,
    "com.microsoft.EmbedLayerNormalization": _embed_and_normalize,
    "com.microsoft.FastGelu": _unchecked,
    "com.microsoft.QAttention": _attention,
    "com.microsoft.RotaryEmbedding": _unchecked,
    "com.microsoft.SkipLayerNormalization": _skip_and_normalize,
    "com.microsoft.SkipSimplifiedLayerNormalization": _skip_and_normalize,
}
