"""What ONNX Runtime says while it runs a model."""

from collections.abc import Sequence

from servedebug.core.advice import command, option
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    SHAPE,
    Found,
    Pattern,
    Rows,
    unexplained,
)

_shape = Rows("wrong-shape")
_CHECK = f"{command('check', option('--spec', 'MODEL'))} follows the request through the graph, and names the input."
_PAD = "Build them from the same rows, and pad them alike."


def _not_enough_space(found: Found) -> Sequence[Cause]:
    want, got = int(found["want"]), int(found["got"])
    sizes = "an input has {got} bytes, and its shape needs {want}"
    cast = "Cast it with astype() to the declared datatype, and give its size in bytes."
    if want == 4 * got:
        message = f"{sizes}: a quarter, so 8-bit data, or a count of elements, stands for a 32-bit type"
        return [Cause("wrong-count", "uint8-bytes", message, cast)]
    if want == 2 * got:
        message = f"{sizes}: half, so the data is int32 declared as INT64, or float16 declared as FP32"
        return [Cause("wrong-count", None, message, cast)]
    return [
        Cause("wrong-count", None, sizes, "Take the shape from the array that is sent, as list(array.shape)."),
        Cause(
            "inputs-disagree",
            "server-batching",
            "concurrent requests of different lengths were mixed: in one batch, or in input objects that threads share",
            "Pad requests to one length, and build new inputs for each request.",
        ),
    ]


PATTERNS = (
    Pattern(
        r"not enough space: expected (?P<want>\d{1,20}), got (?P<got>\d{1,20})",
        _not_enough_space,
        sample="onnx runtime error 2: not enough space: expected 64, got 32",
    ),
    Rows("model-failed")(
        r"indices element out of data bounds, idx=(?P<id>-?\d+) must be within the inclusive range "
        r"\[-?\d+, ?(?P<last>\d+)\]",
        "the id {id} is outside an embedding table, whose last id is {last}",
        "Use the model's own tokenizer or vocabulary, and check that inputs aren't swapped. If the table is of "
        "positions, truncate the sequence.",
        cause="id-out-of-range",
        sample="onnx runtime error 2: Non-zero status code returned while running Gather node. "
        "Name:'/item_emb/Gather' Status Message: indices element out of data bounds, idx=30 must be within the "
        "inclusive range [-30,29]",
    ),
    Rows("inputs-disagree")(
        r"broadcast an axis by a dimension other than 1\. (?P<a>\d+) by (?P<b>\d+)",
        "two tensors that must agree have the sizes {a} and {b}: inputs differ in rows or length",
        _PAD,
        Cause(
            "wrong-shape",
            "too-long",
            "a sequence is longer than the model's table of positions, or a size was fixed at export",
            "Truncate or resize the input to the size that the model has.",
        ),
        sample="/onnxruntime_src/onnxruntime/core/providers/cpu/math/element_wise_ops.h:540 void "
        "onnxruntime::BroadcastIterator::Init(ptrdiff_t, ptrdiff_t) axis == 1 || axis == largest was false. "
        "Attempting to broadcast an axis by a dimension other than 1. 3 by 4",
    ),
    _shape(
        rf"operand cannot broadcast on dim \d+ LeftShape: (?P<a>{SHAPE}), RightShape: (?P<b>{SHAPE})",
        "a layer got {a} and {b}: an input is longer than the model allows, or two inputs differ",
        f"Truncate and pad the inputs alike. {_CHECK}",
        sample="Add: right operand cannot broadcast on dim 1 LeftShape: {1,600,8}, RightShape: {1,512,8}",
    ),
    Rows("inputs-disagree")(
        r"Non concat axis dimensions must match: Axis (?P<axis>\d+) has mismatched dimensions of (?P<a>\d+) and "
        r"(?P<b>\d+)",
        "tensors that are joined have the sizes {a} and {b} on axis {axis}",
        _PAD,
        Cause(
            "wrong-shape",
            None,
            "an image's size isn't a multiple of the network's stride",
            "Resize or pad it to a multiple of the stride, often 32.",
        ),
        sample="onnx runtime error 1: Non-zero status code returned while running Concat node. Name:'Concat' Status "
        "Message: concat.cc:154 PrepareForCompute Non concat axis dimensions must match: Axis 0 has mismatched "
        "dimensions of 1 and 2",
    ),
    _shape(
        rf"cannot be reshaped to the requested shape\. Input shape: ?(?P<got>{SHAPE}), requested "
        rf"shape: ?(?P<want>{SHAPE})",
        "the graph reshapes {got} to {want}, so a size that looks variable was fixed at export",
        "Send the batch size and length that it was exported with, or export with dynamic axes and no fixed reshape.",
        sample="/onnxruntime_src/onnxruntime/core/providers/cpu/tensor/reshape_helper.h:45 "
        "onnxruntime::ReshapeHelper::ReshapeHelper(const onnxruntime::TensorShape&, onnxruntime::TensorShapeVector&, "
        "bool) input_shape_size == size was false. The input tensor cannot be reshaped to the requested shape. "
        "Input shape:{2,4}, requested shape:{1,4}",
    ),
    _shape(
        r"GEMM: Dimension mismatch|MatMul dimension mismatch",
        "a row has another number of features than a dense layer takes",
        _CHECK,
        sample="Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running MatMul node. "
        "Name:'' Status Message: matmul_helper.h:59 Compute MatMul dimension mismatch",
    ),
    _shape(
        r"Input channels C is not equal to kernel channels \* group\. C: (?P<got>\d+) kernel channels: (?P<want>\d+)",
        "the model takes {want} channels first, and got {got}",
        "Transpose the image to NCHW, and convert grey or RGBA to RGB.",
        cause="channels-last",
        sample="Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Conv node. Name:'' "
        "Status Message: Input channels C is not equal to kernel channels * group. C: 8 kernel channels: 3 group: 1",
    ),
    _shape(
        r"Got invalid dimensions for input: (?P<tensor>\S+) for the following indices index: (?P<axis>\d+) "
        r"Got: (?P<got>\d+) Expected: (?P<want>\d+)",
        '"{tensor}" has the size {got} on axis {axis}, and the ONNX graph fixes it at {want}',
        "Send that size, or export the model with a dynamic axis there.",
        sample="InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Got invalid dimensions for input: x for "
        "the following indices index: 1 Got: 5 Expected: 4 Please fix either the inputs/outputs or the model.",
    ),
    _shape(
        r"Invalid rank for input: (?P<tensor>\S+) Got: (?P<got>\d+) Expected: (?P<want>\d+)",
        '"{tensor}" has {got} dimensions, and the ONNX graph takes {want}',
        "Add or remove the batch dimension.",
        sample="InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Invalid rank for input: x Got: 1 "
        "Expected: 2 Please fix either the inputs/outputs or the model.",
    ),
    _shape(
        r"(?:Got invalid dimensions|Invalid rank) for input: (?P<tensor>\S+)",
        'the ONNX graph takes another shape for "{tensor}"',
        _CHECK,
        sample="Got invalid dimensions for input: x for the following indices",
    ),
    _shape(
        r"invalid expand shape|Shape mismatch attempting to re-use buffer|Invalid input shape: |"
        r"X num_dims does not match W num_dims",
        "an input's size or rank doesn't fit the graph: often a sequence past the model's longest",
        _CHECK,
        sample="Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Conv node. "
        "Name:'' Status Message: X num_dims does not match W num_dims. X: {8,8,3} W: {2,3,1,1}",
    ),
    Rows("wrong-dtype")(
        r"Unexpected input data type\. Actual: \(+(?:tensor\()?(?P<got>\w+)\)+ ?, expected: "
        r"\(+(?:tensor\()?(?P<want>\w+)",
        "an input is {got}, and the ONNX graph takes {want}",
        "Cast it with astype(). ONNX's float is float32, and its double float64.",
        sample="InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Unexpected input data type. "
        "Actual: (tensor(double)) , expected: (tensor(float))",
    ),
    Rows("unknown-input")(
        r"Invalid (?:Feed Input Name|input name): ?(?P<tensor>[^\s\"']{1,200})",
        'the ONNX graph has no input "{tensor}"',
        "`servedebug describe model.onnx` lists its inputs.",
        sample="InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Invalid input name: mask",
    ),
    Rows("missing-input")(
        r"Missing Input: (?P<tensor>[^\s\"']{1,200})|Required inputs \(\[(?P<tensor_2>[^\]]{1,200})\]\) are missing",
        "the ONNX graph needs the input {tensor}, and didn't get it",
        "Send it. An input that the config calls optional is still required by the graph.",
        sample="ValueError: Required inputs (['x']) are missing from input feed ([]).",
    ),
    Rows("unknown-output")(
        r"Invalid [Oo]utput [Nn]ame: ?(?P<tensor>[^\s\"']{1,200})",
        'the ONNX graph has no output "{tensor}"',
        "`servedebug describe model.onnx` lists its outputs.",
        sample="InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Invalid output name:z",
    ),
    Rows("model-failed")(
        r"Unknown Category and zeros = 0",
        "a value is a category that the model's encoder didn't see in training",
        "Send a known one, or train the encoder with handle_unknown='ignore'.",
        sample="onnx runtime error 1: Non-zero status code returned while running OneHotEncoder node. "
        "Name:'OneHotEncoder' Status Message: Unknown Category and zeros = 0.",
    ),
    unexplained(
        r"Non-zero status code returned while running (?P<op>\S+) node\..{0,300}?Status Message: (?P<words>.{0,400})",
        "the ONNX graph's {op} failed: {words}",
        sample="Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Squeeze node. "
        "Name:'' Status Message: /onnxruntime_src/onnxruntime/core/providers/cpu/tensor/squeeze.h:53 static "
        "onnxruntime::TensorShapeVector onnxruntime::SqueezeBase::ComputeOutputShape(const onnxruntime::TensorShape&, "
        "const onnxruntime::TensorShapeVector&) input_shape[i] == 1 was false. "
        "Dimension of input 0 must be 1 instead of 3. shape={3,8}",
    ),
)
