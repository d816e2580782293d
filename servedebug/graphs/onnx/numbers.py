"""ONNX's operations that compute values: element by element, along an axis, and products."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from servedebug.core.dtypes import is_float, is_int
from servedebug.core.facts import Facts
from servedebug.formats.onnx.parts import DTYPES
from servedebug.graphs import arithmetic
from servedebug.graphs.arithmetic import elementwise
from servedebug.graphs.onnx.layout import integers
from servedebug.graphs.shapes import axis_in, broadcast, misfit, product_shape, same_size, show
from servedebug.graphs.values import Dim, Dims, Failure, UnknownError, Value, known, np
from servedebug.graphs.walker import Operation, Step

# Those that give the same values on every machine, with NumPy's name for each.
_COMPUTED = {
    "Abs": "absolute",
    "And": "logical_and",
    "Ceil": "ceil",
    "Equal": "equal",
    "Floor": "floor",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Neg": "negative",
    "Or": "logical_or",
    "Round": "rint",
    "Sign": "sign",
    "Sub": "subtract",
    "Where": "where",
    "Xor": "logical_xor",
}
_FOLDED = {"Max": "maximum", "Min": "minimum", "Sum": None, "Mean": None}
_SHAPE_ALONE = """
    Acos Acosh Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Celu Cos Cosh Elu Erf Exp Expm1
    Gelu HardSigmoid HardSwish LeakyRelu Log Log1p Mish Pow PRelu Reciprocal Relu Selu Shrink Sigmoid Sin Sinh
    Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu com.microsoft.Gelu com.microsoft.QuickGelu
"""
_REDUCED = {
    "ReduceL1": None,
    "ReduceL2": None,
    "ReduceLogSum": None,
    "ReduceLogSumExp": None,
    "ReduceMax": "max",
    "ReduceMean": None,
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
    "ReduceSumSquare": None,
}
# C++'s stoll and stod read as much as makes a number, and throw only where nothing does.
_STARTS_AN_INTEGER = re.compile(rb"\s*[+-]?\d")
_STARTS_A_FLOAT = re.compile(rb"\s*[+-]?(\.?\d|inf|nan)", re.IGNORECASE)


class _Selection(NamedTuple):
    """Held along `Cast(c) * a + Cast(Not(c)) * b`, which is how tf2onnx spells Where. Keras 3's Embedding has one."""

    condition: Value
    when: bool  # the mask is 1 where the condition is this
    chosen: Value | None = None  # what the mask was multiplied by


def _selection_of(value: Value) -> _Selection | None:
    return value.held if isinstance(value.held, _Selection) else None


def _not(step: Step) -> Value:
    return elementwise(step, "logical_not", step.inputs)._replace(held=_Selection(step.inputs[0], when=False))


def _multiply(step: Step) -> Value:
    product = elementwise(step, "multiply", step.inputs)
    for mask, other in (step.inputs, step.inputs[::-1]):
        selection = _selection_of(mask)
        if selection and selection.chosen is None and is_int(product.dtype):
            return product._replace(held=selection._replace(chosen=other))
    return product


def _add(step: Step) -> Value:
    halves = {half.when: half for value in step.inputs if (half := _selection_of(value)) and half.chosen is not None}
    if len(halves) == 2 and halves[True].condition is halves[False].condition:
        return elementwise(
            step, "where", [halves[True].condition, known(halves[True].chosen), known(halves[False].chosen)]
        )
    return elementwise(step, "add", step.inputs)


def _computed(step: Step) -> Value:
    return elementwise(step, _COMPUTED[step.node.op], step.inputs)


def _shape_alone(step: Step) -> Value:
    return elementwise(step, None, step.inputs, step.inputs[0].dtype)


def _folded(step: Step) -> Value:
    result, *others = step.inputs
    for operand in others:
        result = elementwise(step, _FOLDED[step.node.op], [result, operand])
    return result


def _test(step: Step) -> Value:
    return elementwise(step, None, step.inputs, "bool")


def _divide(step: Step) -> Value:
    dtype = known(step.inputs[1].dtype or step.inputs[0].dtype)
    return elementwise(step, "truncate_divide" if is_int(dtype) else "divide", step.inputs)


def _mod(step: Step) -> Value:
    return elementwise(step, "fmod" if step.attr("fmod") else "mod", step.inputs)


def _clip(step: Step) -> Value:
    result = step.inputs[0]
    for index, attribute, function in ((1, "min", "maximum"), (2, "max", "minimum")):
        bound = step.optional(index)
        if step.attr(attribute) is not None:
            bound = Value(result.dtype, (), (step.attr(attribute),))
        if bound is not None:
            result = elementwise(step, function, [result, bound._replace(shape=(), array=None, origin=None)])
    return result


def _cast(step: Step) -> Value:
    return _converted(step, step.inputs[0], DTYPES[step.attr("to")])


def _cast_like(step: Step) -> Value:
    return _converted(step, step.inputs[0], known(step.inputs[1].dtype))


def _converted(step: Step, value: Value, dtype: str) -> Value:
    if value.dtype == "bytes" and (is_int(dtype) or is_float(dtype)):
        _check_numbers(step, value, dtype)
    converted = arithmetic.cast(step, value, dtype)
    if value.dtype == "bool" and is_int(dtype):
        return converted._replace(held=_selection_of(value) or _Selection(value, when=True))
    return converted


def _check_numbers(step: Step, strings: Value, dtype: str) -> None:
    step.learn(strings.origin, Facts(parsed_as=dtype))
    step.doubt()  # a number out of range fails too
    if not step.can_compute(strings.shape, strings):
        return
    start = _STARTS_AN_INTEGER if is_int(dtype) else _STARTS_A_FLOAT
    array = strings.numpy()
    unreadable = np.array([not start.match(text) for text in array.flat], bool).reshape(array.shape)
    if unreadable.any():
        raise Failure("number", f"it reads each string as {dtype}", value=strings, mask=unreadable)


def _reduce(step: Step) -> Value:
    value, axes = step.inputs[0], integers(step, "axes", 1)
    if not axes and step.attr("noop_with_empty_axes"):
        return Value(value.dtype, value.dims)
    if value.count == 0:  # releases differ on the shape that is left
        raise UnknownError
    keep = bool(step.attr("keepdims", 1))
    return arithmetic.reduce(step, _REDUCED[step.node.op], value, axes or range(value.rank), keep)


def _arg_extreme(step: Step) -> Value:
    if step.inputs[0].count == 0:
        raise UnknownError
    reduced = arithmetic.reduce(step, None, step.inputs[0], [step.attr("axis", 0)], bool(step.attr("keepdims", 1)))
    return Value("int64", reduced.shape)


def _along_an_axis(step: Step) -> Value:
    """Softmax and its kin keep the shape."""
    return Value(step.inputs[0].dtype, step.inputs[0].dims)


def _top_k(step: Step) -> list[Value]:
    value = step.inputs[0]
    axis = axis_in(step.attr("axis", -1), value.rank)
    k = step.attr("k") or step.inputs[1].listed()[0]
    size = value.dims[axis]
    if k is not None and k < 0:
        raise UnknownError
    if k is not None and size is not None and k > size:
        raise misfit(f"it takes the top {k} along axis {axis} of {show(value.dims)}", size)
    shape = (*value.dims[:axis], k, *value.dims[axis + 1 :])
    return [Value(value.dtype, shape), Value("int64", shape)]


def _cumulative_sum(step: Step) -> Value:
    value, axis = step.inputs
    if step.attr("exclusive") or step.attr("reverse"):
        return Value(value.dtype, value.dims)
    return arithmetic.running_sum(step, value, axis.scalar())


def _range(step: Step) -> Value:
    counted = arithmetic.count_up(step, *step.inputs)
    if counted.count is None:
        return counted
    return counted._replace(held=range(*(bound.scalar() for bound in step.inputs)))  # for Gather


def matrix_product(first: Dims, second: Dims) -> Dims:
    """NumPy's matmul, in which a vector stands for one row or one column."""
    if len(first) > 1 and len(second) > 1:
        return product_shape(first, second)
    inner = second[0] if len(second) == 1 else second[-2]
    same_size(first[-1], inner, f"it multiplies {show(first)} by {show(second)}")
    if len(second) == 1:
        return first[:-1]
    return (*second[:-2], second[-1])


def _matmul(step: Step) -> Value:
    first, second = step.inputs
    return Value(first.dtype, matrix_product(first.dims, second.dims))


def _matmul_integer(step: Step) -> Value:
    return Value("int32", matrix_product(step.inputs[0].dims, step.inputs[1].dims))


def _matmul_quantized(step: Step) -> Value:
    return Value(step.inputs[7].dtype, matrix_product(step.inputs[0].dims, step.inputs[3].dims))


def _matmul_dequantized(step: Step) -> Value:
    return Value("float32", matrix_product(step.inputs[0].dims, step.inputs[1].dims))


def _matmul_packed(step: Step) -> Value:
    return Value(step.inputs[0].dtype, matrix_product(step.inputs[0].dims, (step.attr("K"), step.attr("N"))))


def _transposed(dims: Dims, transpose: bool) -> Dims:
    return (*dims[:-2], dims[-1], dims[-2]) if transpose else dims


def _matmul_fused(step: Step) -> Value:
    first, second = step.inputs[:2]
    if step.attr("transBatchA") or step.attr("transBatchB"):
        raise UnknownError
    shapes = _transposed(first.dims, step.attr("transA")), _transposed(second.dims, step.attr("transB"))
    return Value(first.dtype, matrix_product(*shapes))


def _gemm(step: Step) -> Value:
    if step.inputs[0].rank != 2 or step.inputs[1].rank != 2:
        raise UnknownError
    product = _matmul_fused(step)
    bias = step.optional(2)
    if bias is not None and step.attr("beta", 1):
        for size, wanted in zip(reversed(bias.dims), reversed(product.dims)):
            if size != 1:
                same_size(size, wanted, f"it adds {show(bias.dims)} to {show(product.dims)}")
    return product


def _einsum(step: Step) -> Value:
    operands, arrow, result = step.attr("equation").decode().replace(" ", "").partition("->")
    if not arrow:
        raise UnknownError
    sizes: dict[str, Dims] = {}
    for letters, value in zip(operands.split(","), step.inputs, strict=True):
        for letter, dims in _lettered(letters.replace("...", "."), value.dims):
            sizes[letter] = broadcast(sizes.get(letter, ()), dims)
    shape = tuple(size for letter in result.replace("...", ".") for size in sizes[letter])
    return Value(step.inputs[0].dtype, shape)


def _lettered(letters: str, dims: Dims) -> Sequence[tuple[str, Dims]]:
    """The sizes that each letter stands for. A dot takes all that the letters leave."""
    spare = len(dims) - len(letters.replace(".", ""))
    if spare < 0 or (spare and "." not in letters) or len(set(letters)) < len(letters):
        raise UnknownError
    remaining: list[Dim] = list(dims)
    return [(letter, tuple(remaining.pop(0) for _ in range(spare if letter == "." else 1))) for letter in letters]


OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(_COMPUTED, _computed),
    **dict.fromkeys(_FOLDED, _folded),
    **dict.fromkeys(_REDUCED, _reduce),
    **dict.fromkeys(_SHAPE_ALONE.split(), _shape_alone),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax", "LpNormalization"), _along_an_axis),
    "Add": _add,
    "ArgMax": _arg_extreme,
    "ArgMin": _arg_extreme,
    "Cast": _cast,
    "CastLike": _cast_like,
    "Clip": _clip,
    "CumSum": _cumulative_sum,
    "Div": _divide,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "IsInf": _test,
    "IsNaN": _test,
    "MatMul": _matmul,
    "MatMulInteger": _matmul_integer,
    "Mod": _mod,
    "Mul": _multiply,
    "Not": _not,
    "QLinearMatMul": _matmul_quantized,
    "Range": _range,
    "TopK": _top_k,
    "com.microsoft.DynamicQuantizeMatMul": _matmul_dequantized,
    "com.microsoft.FusedGemm": _gemm,
    "com.microsoft.FusedMatMul": _matmul_fused,
    "com.microsoft.MatMulIntegerToFloat": _matmul_dequantized,
    "com.microsoft.MatMulNBits": _matmul_packed,
}
