"""The layers of a network. Their values hang on the weights, so we follow shapes alone."""

from collections.abc import Sequence

from servedebug.graphs.shapes import broadcast, misfit, need_rank, product_shape, same_shape, same_size, show
from servedebug.graphs.tensorflow.layout import vector
from servedebug.graphs.values import Dim, Dims, UnknownError, Value, count_of, known
from servedebug.graphs.walker import Operation, Step

_KEEP_THE_SHAPE = (
    "AdjustContrastv2 AdjustHue AdjustSaturation Cumprod FakeQuantWithMinMaxVars HSVToRGB LRN RGBToHSV ReverseSequence "
    "Roll TensorScatterAdd TensorScatterUpdate"
)


def _flipped(dims: Dims, flip: bool) -> Dims:
    need_rank(dims, 2)
    return (*dims[:-2], dims[-1], dims[-2]) if flip else dims


def matrix_product(step: Step) -> Value:
    first, second = step.inputs
    left = _flipped(first.dims, step.attr("transpose_a", False) or step.attr("adj_x", False))
    right = _flipped(second.dims, step.attr("transpose_b", False) or step.attr("adj_y", False))
    if step.node.op in ("MatMul", "BatchMatMul"):  # the later versions broadcast
        same_shape(left[:-2], right[:-2], f"it multiplies {show(left)} by {show(right)}")
    if step.node.op == "MatMul" and first.rank > 2:  # runs alone, and fails once fused with a bias
        step.doubt()
    return Value(step.attr("Tout", first.dtype), product_shape(left, right))


def einsum(step: Step) -> Value:
    equation = step.attr("equation").decode()
    operands, result = equation.split("->")
    text = f"it computes {equation} on {' and '.join(show(value.dims) for value in step.inputs)}"
    sizes: dict[str, Dim] = {}
    batch: Dims = ()
    for labels, value in zip(operands.split(","), step.inputs, strict=True):
        front, dots, back = labels.partition("...")
        spare = value.rank - len(front + back)
        if spare < 0 or (spare and not dots):
            raise misfit(text)
        end = len(front) + spare
        batch = broadcast(batch, value.dims[len(front) : end])
        for label, size in zip(front + back, value.dims[: len(front)] + value.dims[end:]):
            if sizes.get(label) == 0:  # the kernel takes 0 for a size that it hasn't seen yet
                raise UnknownError
            sizes[label] = same_size(sizes.get(label), size, text)
    front, dots, back = result.partition("...")
    if batch and not dots:
        raise UnknownError
    return Value(step.inputs[0].dtype, (*map(sizes.__getitem__, front), *batch, *map(sizes.__getitem__, back)))


def _channels_first(step: Step) -> bool:
    return bool(step.attr("data_format", b"NHWC").startswith(b"NC"))


def bias_add(step: Step) -> Value:
    value, bias = step.inputs
    need_rank(value.dims, 2)
    channels = value.dims[1 if _channels_first(step) else -1]
    same_size(channels, bias.dims[0], f"it adds a bias of {show(bias.dims)} to {show(value.dims)}")
    return Value(value.dtype, value.shape)


def softmax(step: Step) -> Value:
    need_rank(step.inputs[0].dims, 1)
    return Value(step.inputs[0].dtype, step.inputs[0].shape)


def batch_norm(step: Step) -> Value:
    value, scale = step.inputs[:2]
    channels = value.dims[1 if _channels_first(step) else -1]
    if value.rank not in (4, 5) or (channels == 1 and scale.dims != (1,)) or value.count == 0:
        raise UnknownError  # the optimiser may turn it into plain arithmetic, which broadcasts
    same_size(channels, scale.dims[0], f"it normalises {scale.dims[0]} channels, and gets {show(value.dims)}")
    return Value(value.dtype, value.shape)


def _windows(step: Step, value: Value, window: Sequence[Dim]) -> Dims:
    """How many times a window fits along each axis between the batch and the channels."""
    if _channels_first(step):  # whether a CPU runs it depends on how the server was built
        raise UnknownError
    rank = len(window) + 2
    need_rank(value.dims, rank, rank)
    padding, strides = step.attr("padding"), step.attr("strides")
    dilations, extra = step.attr("dilations") or (1,) * rank, step.attr("explicit_paddings") or (0,) * 2 * rank
    counts: list[Dim] = []
    for axis in range(1, rank - 1):
        size, stride = value.dims[axis], strides[axis]
        reach = 1 if padding == b"SAME" else (known(window[axis - 1]) - 1) * dilations[axis] + 1
        if size is None or (reach == stride == 1 and padding != b"EXPLICIT"):
            counts.append(size)
            continue
        room = size + extra[2 * axis] + extra[2 * axis + 1] - reach + stride
        if room <= -stride and (value.count or step.node.op == "Conv2D"):
            raise misfit(f"it slides a window of {reach} over axis {axis} of {show(value.dims)}", size)
        counts.append(max(room, 0) // stride)
    if 0 in counts or value.count == 0:  # some kernels give nothing, and some refuse
        step.doubt()
    return tuple(counts)


def convolution(step: Step) -> Value:
    value, kernel = step.inputs
    *window, takes, gives = kernel.dims
    counts = _windows(step, value, window)
    if step.node.op == "Conv3D" and 0 in counts:  # with nothing to compute, it tests no more
        raise UnknownError
    channels = value.dims[-1]
    text = f"it convolves {takes} channels, and gets {show(value.dims)}"
    is_depthwise = step.node.op == "DepthwiseConv2dNative"
    if 0 in counts or value.dims[0] == 0:  # for an empty result, some kernels don't look at the channels
        step.doubt()
        return Value(value.dtype, (value.dims[0], *counts, known(takes) * known(gives) if is_depthwise else gives))
    if is_depthwise:
        return Value(value.dtype, (value.dims[0], *counts, known(same_size(channels, takes, text)) * known(gives)))
    if channels is not None and channels != takes:
        groups, rest = divmod(channels, known(takes))
        if rest or (groups and known(gives) % groups):
            raise misfit(text, channels, takes)
        step.doubt()  # a convolution in groups runs alone, and fails once fused with a bias
    return Value(value.dtype, (value.dims[0], *counts, gives))


def transposed_convolution(step: Step) -> Value:
    sizes, kernel, value = step.inputs
    result = Value(value.dtype, vector(sizes))
    *window, gives, takes = kernel.dims
    if value.count == 0 or result.count == 0 or result.dims[-1] != gives:
        raise UnknownError
    expected = (result.dims[0], *_windows(step, result, window), takes)
    same_shape(value.dims, expected, f"it takes {show(expected)}, and gets {show(value.dims)}")
    return result


def pool(step: Step) -> Value:
    value, window = step.inputs[0], step.attr("ksize")
    if window[0] != 1 or window[-1] != 1:
        raise UnknownError
    counts = _windows(step, value, window[1:-1])
    return Value(value.dtype, (value.dims[0], *counts, value.dims[-1]))


def patches(step: Step) -> Value:
    value, window = step.inputs[0], step.attr("ksizes")[1:-1]
    if set(step.attr("rates")) != {1}:
        raise UnknownError
    counts = _windows(step, value, window)
    return Value(value.dtype, (value.dims[0], *counts, count_of((*window, value.dims[-1]))))


def depth_to_space(step: Step) -> Value:
    value, block = step.inputs[0], step.attr("block_size")
    need_rank(value.dims, 4, 4)
    batch, height, width, channels = (known(size) for size in value.dims)
    if _channels_first(step) or channels % block**2:
        raise UnknownError
    return Value(value.dtype, (batch, height * block, width * block, channels // block**2))


def space_to_depth(step: Step) -> Value:
    value, block = step.inputs[0], step.attr("block_size")
    need_rank(value.dims, 4, 4)
    batch, height, width, channels = (known(size) for size in value.dims)
    if _channels_first(step):
        raise UnknownError
    if height % block or width % block:
        raise misfit(f"it needs the height and width of {show(value.dims)} to divide by {block}")
    return Value(value.dtype, (batch, height // block, width // block, channels * block**2))


def same_shape_unchecked(step: Step) -> Value:
    """An operation whose tests we don't make, and whose result has the shape of its first input."""
    step.doubt()
    return Value(step.inputs[0].dtype, step.inputs[0].shape)


def search_sorted(step: Step) -> Value:
    step.doubt()
    return Value(step.attr("out_type", "int32"), step.inputs[1].shape)


def band_part(step: Step) -> Value:
    value, lower, upper = step.inputs
    need_rank(value.dims, 2)
    if lower.scalar() > known(value.dims[-2]) or upper.scalar() > known(value.dims[-1]):
        raise UnknownError
    return Value(value.dtype, value.shape)


OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), matrix_product),
    "Einsum": einsum,
    "BiasAdd": bias_add,
    "Softmax": softmax,
    "LogSoftmax": softmax,
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), batch_norm),
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2dNative"), convolution),
    **dict.fromkeys(("Conv2DBackpropInput", "Conv3DBackpropInputV2"), transposed_convolution),
    **dict.fromkeys(("MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D"), pool),
    "MatrixBandPart": band_part,
    "ExtractImagePatches": patches,
    "DepthToSpace": depth_to_space,
    "SpaceToDepth": space_to_depth,
    **dict.fromkeys(_KEEP_THE_SHAPE.split(), same_shape_unchecked),
    **dict.fromkeys(("LowerBound", "UpperBound"), search_sorted),
}
