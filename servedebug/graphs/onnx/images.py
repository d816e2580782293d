"""ONNX's layers over [batch, channels, ...]: convolutions, pools and resizing. We follow their shapes alone."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from servedebug.graphs.shapes import misfit, need_rank, same_size, show
from servedebug.graphs.values import Dim, Dims, UnknownError, Value, count_of, known
from servedebug.graphs.walker import Operation, Step

_CHANNEL_BLOCK = 16  # the widest block that the optimiser's own layout pads channels to


class _Window(NamedTuple):
    """A kernel along one axis."""

    reach: int  # from its first cell to its last, with dilation
    stride: int
    before: int
    after: int


def _windows(step: Step, kernel: Sequence[Dim]) -> list[_Window]:
    count = len(kernel)
    strides = step.attr("strides") or [1] * count
    dilations = step.attr("dilations") or [1] * count
    pads = step.attr("pads") or [0] * (2 * count)
    if step.attr("auto_pad") == b"VALID":
        pads = [0] * (2 * count)
    return [
        _Window((known(width) - 1) * dilation + 1, stride, before, after)
        for width, dilation, stride, before, after in zip(kernel, dilations, strides, pads, pads[count:], strict=False)
    ]


def _pads_to_same(step: Step) -> bool:
    return step.attr("auto_pad") in (b"SAME_UPPER", b"SAME_LOWER")


def _places(step: Step, size: Dim, window: _Window) -> Dim:
    """How many times a window fits. Where it doesn't fit once, a pool may fail, or give 0 or 1."""
    if size is None:
        return None
    if _pads_to_same(step):
        if window.reach < window.stride:  # the padding may come out negative, which some kernels refuse
            step.doubt()
        return -(-size // window.stride)
    room = size + window.before + window.after - window.reach
    if room < 0:
        raise UnknownError
    places = room // window.stride + 1
    if step.attr("ceil_mode") and room % window.stride:
        if places * window.stride >= size + window.before:  # releases differ on a window that starts in the padding
            raise UnknownError
        return places + 1
    return size if places == size else places


def _check_channels(image: Dims, wanted: int) -> None:
    given = image[1]
    if given is None or given == wanted:
        return
    if wanted >= 8 and given % 4 == 0 and -(-given // _CHANNEL_BLOCK) == -(-wanted // _CHANNEL_BLOCK):
        raise UnknownError  # padded to a whole block, they may pass
    raise misfit(f"it takes {wanted} channels on axis 1, and gets {show(image)}", given, wanted)


def _convolved(step: Step, image: Dims, weights: Dims) -> Dims:
    need_rank(image, len(weights), len(weights))
    _check_channels(image, known(weights[1]) * step.attr("group", 1))
    windows = _windows(step, weights[2:])
    for size, window in zip(image[2:], windows):
        least = window.reach - window.before - window.after
        if size is not None and size < least and not _pads_to_same(step):
            raise misfit(f"it slides a window of {window.reach} over {show(image)}", size)
    places = [_places(step, size, window) for size, window in zip(image[2:], windows, strict=True)]
    return (image[0], weights[0], *places)


def _conv(step: Step) -> Value:
    image, weights = step.inputs[:2]
    return Value(image.dtype, _convolved(step, image.dims, weights.dims))


def _conv_integer(step: Step) -> Value:
    return Value("int32", _convolved(step, step.inputs[0].dims, step.inputs[1].dims))


def _conv_quantized(step: Step) -> Value:
    return Value(step.inputs[7].dtype, _convolved(step, step.inputs[0].dims, step.inputs[3].dims))


def _conv_transpose(step: Step) -> Value:
    image, weights = step.inputs[0].dims, step.inputs[1].dims
    need_rank(image, len(weights), len(weights))
    same_size(image[1], weights[0], f"it takes {weights[0]} channels on axis 1, and gets {show(image)}")
    if step.attr("output_shape") or _pads_to_same(step):
        raise UnknownError
    extras = step.attr("output_padding") or [0] * (len(image) - 2)
    sizes: list[Dim] = []
    for size, window, extra in zip(image[2:], _windows(step, weights[2:]), extras, strict=True):
        grown = None
        if size is not None:
            grown = (size - 1) * window.stride + window.reach + extra - window.before - window.after
        if grown is not None and grown < 1:
            raise UnknownError
        sizes.append(grown)
    return Value(step.inputs[0].dtype, (image[0], known(weights[1]) * step.attr("group", 1), *sizes))


def _pool(step: Step) -> list[Value]:
    image = step.inputs[0]
    windows = _windows(step, step.attr("kernel_shape"))
    if _pads_to_same(step) and set(step.attr("dilations", [1])) != {1}:  # ONNX Runtime pads without the dilation
        raise UnknownError
    places = [_places(step, size, window) for size, window in zip(image.dims[2:], windows, strict=True)]
    shape = (*image.dims[:2], *places)
    return [Value(image.dtype, shape), Value("int64", shape)]


def _global_pool(step: Step) -> Value:
    image = step.inputs[0]
    need_rank(image.dims, 3)
    return Value(image.dtype, (*image.dims[:2], *[1] * (image.rank - 2)))


def _normalize_channels(step: Step) -> Value:
    image, scale = step.inputs[:2]
    if scale.rank != 1:
        raise UnknownError
    _check_channels(image.dims, known(scale.dims[0]))
    return Value(image.dtype, image.dims)


def _as_float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _resize(step: Step) -> Value:
    image = step.inputs[0]
    if step.attr("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        raise UnknownError
    if step.attr("coordinate_transformation_mode") == b"tf_crop_and_resize":
        raise UnknownError
    axes = step.attr("axes") or range(image.rank)
    shape = list(image.dims)
    if (sizes := step.optional(3)) is not None and sizes.count != 0:
        for axis, size in zip(axes, sizes.listed(), strict=True):
            shape[axis] = size
    else:
        # Opset 11 put a region of interest before the scales.
        scales = step.attr("scales") or step.inputs[min(len(step.inputs) - 1, 2)].listed()
        for axis, scale in zip(axes, scales, strict=True):
            shape[axis] = _scaled(shape[axis], scale)
    if any(size is not None and size < 1 for size in shape):
        raise UnknownError
    if tuple(shape[:2]) != image.dims[:2] and step.attr("mode", b"nearest") != b"nearest":
        step.doubt()  # only some axes can be interpolated
    return Value(image.dtype, tuple(shape))


def _scaled(size: Dim, scale: float | None) -> Dim:
    if size is None or scale is None:
        return None
    if scale == 1:
        return size
    if int(size * scale) != int(_as_float32(size * scale)):  # inference and the kernel round differently
        raise UnknownError
    return int(size * scale)


def _depth_to_space(step: Step) -> Value:
    image, block = step.inputs[0], step.attr("blocksize")
    batch, channels, *sides = image.dims
    depth = _divided(channels, block * block, image.dims)
    return Value(image.dtype, (batch, depth, *(count_of((side, block)) for side in sides)))


def _space_to_depth(step: Step) -> Value:
    image, block = step.inputs[0], step.attr("blocksize")
    batch, channels, *sides = image.dims
    depth = count_of((channels, block * block))
    return Value(image.dtype, (batch, depth, *(_divided(side, block, image.dims) for side in sides)))


def _divided(size: Dim, block: int, image: Dims) -> Dim:
    if size is None:
        return None
    if size % block:
        raise misfit(f"it cuts a size of {size} in {show(image)} into blocks of {block}", size)
    return size // block


def _grid_sample(step: Step) -> Value:
    image, grid = step.inputs
    step.doubt()
    return Value(image.dtype, (*image.dims[:2], *grid.dims[1:-1]))


OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"), _global_pool),
    "BatchNormalization": _normalize_channels,
    "Conv": _conv,
    "ConvInteger": _conv_integer,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "GridSample": _grid_sample,
    "InstanceNormalization": _normalize_channels,
    "QLinearConv": _conv_quantized,
    "Resize": _resize,
    "SpaceToDepth": _space_to_depth,
    "Upsample": _resize,
    "com.microsoft.FusedConv": _conv,
}
