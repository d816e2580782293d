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
    Pattern(r"not enough space: expected (?P<want>\d{1,20}), got (?P<got>\d{1,20})", _not_enough_space),
    Rows("model-failed")(
        r"indices element out of data bounds, idx=(?P<id>-?\d+) must be within the inclusive range "
        r"\[-?\d+, ?(?P<last>\d+)\]",
        "the id {id} is outside an embedding table, whose last id is {last}",
        "Use the model's own tokenizer or vocabulary, and check that inputs aren't swapped. If the table is of "
        "positions, truncate the sequence.",
        cause="id-out-of-range",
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
    ),
    _shape(
        rf"operand cannot broadcast on dim \d+ LeftShape: (?P<a>{SHAPE}), RightShape: (?P<b>{SHAPE})",
        "a layer got {a} and {b}: an input is longer than the model allows, or two inputs differ",
        f"Truncate and pad the inputs alike. {_CHECK}",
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
    ),
    _shape(
        rf"cannot be reshaped to the requested shape\. Input shape: ?(?P<got>{SHAPE}), requested "
        rf"shape: ?(?P<want>{SHAPE})",
        "the graph reshapes {got} to {want}, so a size that looks variable was fixed at export",
        "Send the batch size and length that it was exported with, or export with dynamic axes and no fixed reshape.",
    ),
    _shape(
        r"GEMM: Dimension mismatch|MatMul dimension mismatch",
        "a row has another number of features than a dense layer takes",
        _CHECK,
    ),
    _shape(
        r"Input channels C is not equal to kernel channels \* group\. C: (?P<got>\d+) kernel channels: (?P<want>\d+)",
        "the model takes {want} channels first, and got {got}",
        "Transpose the image to NCHW, and convert grey or RGBA to RGB.",
        cause="channels-last",
    ),
    _shape(
        r"Got invalid dimensions for input: (?P<tensor>\S+) for the following indices index: (?P<axis>\d+) "
        r"Got: (?P<got>\d+) Expected: (?P<want>\d+)",
        '"{tensor}" has the size {got} on axis {axis}, and the ONNX graph fixes it at {want}',
        "Send that size, or export the model with a dynamic axis there.",
    ),
    _shape(
        r"Invalid rank for input: (?P<tensor>\S+) Got: (?P<got>\d+) Expected: (?P<want>\d+)",
        '"{tensor}" has {got} dimensions, and the ONNX graph takes {want}',
        "Add or remove the batch dimension.",
    ),
    _shape(
        r"(?:Got invalid dimensions|Invalid rank) for input: (?P<tensor>\S+)",
        'the ONNX graph takes another shape for "{tensor}"',
        _CHECK,
    ),
    _shape(
        r"invalid expand shape|Shape mismatch attempting to re-use buffer|Invalid input shape: |"
        r"X num_dims does not match W num_dims",
        "an input's size or rank doesn't fit the graph: often a sequence past the model's longest",
        _CHECK,
    ),
    Rows("wrong-dtype")(
        r"Unexpected input data type\. Actual: \(+(?:tensor\()?(?P<got>\w+)\)+ ?, expected: "
        r"\(+(?:tensor\()?(?P<want>\w+)",
        "an input is {got}, and the ONNX graph takes {want}",
        "Cast it with astype(). ONNX's float is float32, and its double float64.",
    ),
    Rows("unknown-input")(
        r"Invalid (?:Feed Input Name|input name): ?(?P<tensor>[^\s\"']{1,200})",
        'the ONNX graph has no input "{tensor}"',
        "`servedebug describe model.onnx` lists its inputs.",
    ),
    Rows("missing-input")(
        r"Missing Input: (?P<tensor>[^\s\"']{1,200})|Required inputs \(\[(?P<tensor_2>[^\]]{1,200})\]\) are missing",
        "the ONNX graph needs the input {tensor}, and didn't get it",
        "Send it. An input that the config calls optional is still required by the graph.",
    ),
    Rows("unknown-output")(
        r"Invalid [Oo]utput [Nn]ame: ?(?P<tensor>[^\s\"']{1,200})",
        'the ONNX graph has no output "{tensor}"',
        "`servedebug describe model.onnx` lists its outputs.",
    ),
    Rows("model-failed")(
        r"Unknown Category and zeros = 0",
        "a value is a category that the model's encoder didn't see in training",
        "Send a known one, or train the encoder with handle_unknown='ignore'.",
    ),
    unexplained(
        r"Non-zero status code returned while running (?P<op>\S+) node\..{0,300}?Status Message: (?P<words>.{0,400})",
        "the ONNX graph's {op} failed: {words}",
    ),
)
