"""A backend's comparison of config.pbtxt with the model file."""

from collections.abc import Sequence

from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    SHAPE,
    Found,
    Pattern,
    Rows,
    sizes,
)
from servedebug.lint.triton.dims import dims_advice

_mismatch = Rows("model-mismatch")
_file = Rows("bad-model-file")
_NAME = r"[^'\"]{1,200}"
_TENSOR = rf"(?:tensor '(?P<tensor>{_NAME})': )?"
_PRINT = "`servedebug describe MODEL_FILE --as config` prints a config that fits the file."


def _dims(found: Found) -> Sequence[Cause]:
    want, got = sizes(found["want"]), sizes(found["got"])
    batches = bool(found["batches"])
    subject = '"{tensor}"' if found["tensor"] else "a tensor"
    counted = ", with the batch dimension that max_batch_size adds" if batches else ""
    message = f"{subject} is {{want}} in the model file, and {{got}} in config.pbtxt{counted}"
    help = dims_advice(want, got, batches).replace("{", "{{").replace("}", "}}")  # it is filled in as a template
    return [Cause("model-mismatch", None, message, help)]


_SHAPES = (
    Rows("batch-size")(
        r"can not specify batch size > 1 as the model does not support batching",
        "the client asks for a batch, and the model has max_batch_size: 0",
        "Leave -b out and put the rows in the shape, or give the model a max_batch_size.",
        sample="can not specify batch size > 1 as the model does not support batching",
    ),
    Pattern(
        rf"{_TENSOR}the model expects \d+ dimensions \(shape (?P<want>{SHAPE})\) but the model configuration specifies "
        rf"\d+ dimensions \((?P<batches>an initial batch.{{0,120}}?complete )?shape (?P<got>{SHAPE})",
        _dims,
        sample="model 'demand', tensor 'forecast': the model expects 2 dimensions (shape [-1,7]) but the model "
        "configuration specifies 1 dimensions (shape [7])",
    ),
    _mismatch(
        rf"{_TENSOR}the model expects (?:\d+ dimensions|dims)|shape expected by framework {SHAPE} doesn't match",
        "the dims of the tensor {quoted} in config.pbtxt aren't the model's",
        _PRINT,
        sample="model 'net', tensor 'x': the model expects dims [-1] but the model configuration specifies dims [2]",
    ),
    _mismatch(
        rf"{_TENSOR}for the model to support batching the shape should have at least 1 dimension"
        rf"(?:.{{0,90}}?by the model is (?P<want>{SHAPE}))?",
        "max_batch_size is above 0, and the tensor {quoted} has a fixed first dimension in the model file {want}",
        "Export the model with a dynamic batch axis, or set max_batch_size: 0 and write the whole shape in dims.",
        sample="model 'lgbm', tensor 'label': for the model to support batching the shape should have at least 1 "
        "dimension and the first dimension must be -1; but shape expected by the model is [1]",
    ),
    _mismatch(
        r"does not support batching|engine doesn't support batching",
        "max_batch_size is above 0, and not every input and output of the model file starts with a variable size",
        "Export the model with a dynamic batch axis, or set max_batch_size: 0 and write the whole shapes in dims.",
        sample="autofill failed for model 'midas': model does not support batching while "
        "non-zero max_batch_size is specified",
    ),
    _mismatch(
        r"configuration specified max-batch (?P<got>\d+) but TensorRT engine only supports max-batch (?P<want>\d+)|"
        r"unexpected configuration maximum batch size (?P<got_2>\d+) for \S+,? model maximum is (?P<want_2>\d+)",
        "max_batch_size is {got}, and the TensorRT engine was built for {want}",
        "Lower it, or build the engine with a dynamic batch axis and larger --maxShapes.",
        sample="autofill failed for model 'net': configuration specified max-batch 8 but TensorRT engine only "
        "supports max-batch 1",
    ),
    _mismatch(
        r"contradicting each other in terms of whether batching is supported",
        "some dims in config.pbtxt include the batch dimension, and others don't",
        "Leave it out of all and set max_batch_size, or write it in all with max_batch_size: 0.",
        sample="unable to autofill for 'net', model tensor configurations are contradicting each other in terms of "
        "whether batching is supported",
    ),
    _mismatch(
        r"either all model tensor configuration should specify their dims or none",
        "config.pbtxt gives dims for only some of the inputs and outputs",
        "Give dims for every one, or for none, so that the server fills them in.",
        sample="unable to autofill for 'words', either all model tensor configuration should specify "
        "their dims or none",
    ),
    _mismatch(
        rf"the rank of model tensor '(?P<tensor>{_NAME})' is 0",
        '"{tensor}" is a scalar or has no known rank in the model file, so the server can\'t fill in its dims',
        "Export it with a shape, or write its dims in config.pbtxt and turn auto-completion off.",
        sample="Unable to autofill for 'net': the rank of model tensor 'x' is 0 which is not supported",
    ),
    _mismatch(
        rf"scalar tensor '(?P<tensor>{_NAME})', should only provide 1",
        '"{tensor}" is a scalar or has no declared shape in the model file, and config.pbtxt gives it other '
        "sizes than 1",
        "Write dims: [1] for a scalar. Otherwise export the model with that tensor's shape.",
        sample="unable to load model 'temp_scale', scalar tensor 'temperature', should only provide 1 in the model "
        "configuration when the model doesn't support batching. Model configuration provided: [-1].",
    ),
    _mismatch(
        rf"ragged input '(?P<tensor>{_NAME})'|tensor '(?P<tensor_2>{_NAME})': for the model to support ragged",
        '"{tensor}" has allow_ragged_batch, which needs a required input of shape [-1] in the model file',
        "Remove allow_ragged_batch, or export the model to take the rows joined into one flat tensor.",
        sample="unable to load model 'ragged_bag', configuration expects model provides input with shape [-1] for "
        "ragged input 'word_ids', model provides [-1,-1]",
    ),
    _mismatch(
        rf"model configuration specified invalid shape for input "
        rf"'(?P<tensor>{_NAME})'(?:.{{0,200}}details: (?P<words>.{{0,200}}))?",
        'the dims of "{tensor}", with max_batch_size, are outside the TensorRT engine\'s profile: {words}',
        "Keep them within the profile, or build the engine again with --minShapes and --maxShapes that cover them.",
        sample="model configuration specified invalid shape for input 'x' for model net. "
        "Error details: model expected the shape of dimension 0 to be between 1 and 4 but received 8",
    ),
    _mismatch(
        r"dims (?P<want>\[[-\d, ]*\]) don't match configuration dims (?P<got>\[[-\d, ]*\])",
        "a tensor is {want} in the model file and {got} in config.pbtxt, to which a max_batch_size above 0 adds"
        " a dimension",
        "Leave the batch dimension out of dims. For a tensor that has no other, write dims: [1] with reshape {{"
        " shape: [] }}.",
        sample="tensor 'scores' dims [-1] don't match configuration dims [-1]",
    ),
)

_NAMES_AND_TYPES = (
    _mismatch(
        r"unexpected inference (?P<side>input|output) '(?P<tensor>[^']{1,200})', allowed \w+ are: ?(?:$|[|\";])",
        'config.pbtxt names the {side} "{tensor}", and the backend finds no {side} at all in the model file',
        "Check the file with `servedebug describe`. A SavedModel needs a serving signature, written by a "
        "TensorFlow no newer than the server's.",
        sample="unexpected inference output 'click', allowed outputs are:",
    ),
    _mismatch(
        rf"unexpected inference (?P<side>input|output) '(?P<tensor>{_NAME})', allowed \w+ are: ?"
        rf"(?P<names>[^|\";]{{0,300}})",
        'config.pbtxt names the {side} "{tensor}", and the model file has only: {names}',
        "Use the file's own name in config.pbtxt.",
        sample="unexpected inference input 'Images', allowed inputs are: images",
    ),
    _mismatch(
        rf"(?P<side>input|output) '(?P<tensor>{_NAME})' not found for|"
        rf"'(?P<tensor_2>{_NAME})' does not map to an input or output tensor",
        'config.pbtxt names "{tensor}", which the TensorRT engine doesn\'t have',
        "Use the engine's own name, or leave the inputs and outputs out, so that the server fills them in.",
        sample="input 'x' not found for net_0",
    ),
    _mismatch(
        rf"expected configuration for (?P<side>input|output) '(?P<tensor>{_NAME})'",
        'the TensorRT engine has the {side} "{tensor}", and config.pbtxt leaves it out',
        "List every input and output of the engine.",
        sample="expected configuration for input 'mask' for net_0",
    ),
    _mismatch(
        r"configuration expects (?P<got>\d+) inputs, (?:model provides(?: at most)?|but model expects) (?P<want>\d+)",
        "config.pbtxt has {got} inputs, and the model file has {want}",
        f"List each of the file's inputs once. Sequence controls and states count, and optional inputs don't. {_PRINT}",
        sample="unable to load model 'decoder', configuration expects 1 inputs, model provides 3",
    ),
    _mismatch(
        rf"configuration expects datatype (?P<got>\w+) for (?P<side>input|output)(?: state)? '(?P<tensor>{_NAME})', "
        r"model provides (?P<want>\w+)",
        'the {side} "{tensor}" is {got} in config.pbtxt, and {want} in the model',
        "Write data_type: {want}, or TYPE_STRING for bytes.",
        sample="unable to load model 'ncf', configuration expects datatype TYPE_INT64 for input 'user_id', model "
        "provides TYPE_INT32",
    ),
    _mismatch(
        # The backends disagree on which of the two types they name first.
        rf"unexpected datatype (?P<a>\w+) for (?:inference )?(?P<side>input|output) '(?P<tensor>{_NAME})', "
        r"expecting (?P<b>\w+)",
        'config.pbtxt and the model file disagree on the type of the {side} "{tensor}": {a} and {b}',
        "Write the file's type as its data_type. Older TensorRT engines turn INT64 into INT32.",
        sample="unexpected datatype TYPE_INT32 for inference input 'ids', expecting TYPE_INT64 for net_0",
    ),
    _mismatch(
        rf"[Uu]nsupported datatype '?(?P<type>\w+)'? for (?:input|output|tensor|state)(?: state)? "
        rf"['\"](?P<tensor>{_NAME})",
        '"{tensor}" is {type}, which this backend can\'t pass',
        "Export the model with another type there, such as float32 or int64, and cast inside it.",
        sample="unsupported datatype TYPE_BF16 for input 'hidden_in' for model 'bf16_block'",
    ),
    _file(
        rf"Unsupported ONNX Type '(?P<type>\w+)' for I/O '(?P<tensor>{_NAME})'",
        '"{tensor}" is a sequence or a map ({type}), and the server takes only tensors, listed in the config or not',
        "Export without it. For scikit-learn's ZipMap, pass options={{'zipmap': False}}.",
        sample="Unsupported ONNX Type 'ONNX_TYPE_SEQUENCE' for I/O 'output_probability', expected 'ONNX_TYPE_TENSOR'.",
    ),
    _mismatch(
        rf"sequence control '(?P<tensor>{_NAME})'",
        'the sequence control "{tensor}" is no input of the model file, or not one of its type and of shape [1]',
        "Remove that control_input, or export the model with it.",
        sample="configuration specified sequence control 'END', but model does not provide that input",
    ),
    _mismatch(
        rf"optional input '(?P<tensor>{_NAME})' is not supported|"
        rf"'optional' is set to true for input '(?P<tensor_2>{_NAME})'",
        '"{tensor}" is marked optional, which this backend doesn\'t allow here',
        "Remove optional, and always send it.",
        sample="'optional' is set to true for input 'mask' while the backend model doesn't support optional input",
    ),
    _mismatch(
        rf"'(?P<tensor>{_NAME})'(?: for model '\S+')? (?:is a shape tensor but|is incorrectly \w+ as a shape tensor|"
        r"uses a (?:non-)?linear IO format)",
        'is_shape_tensor or is_non_linear_format_io of "{tensor}" isn\'t what the TensorRT engine has',
        "Set it the other way, or leave the tensor out, so that the server fills it in.",
        sample="'sizes' is incorrectly specified as a shape tensor.",
    ),
    Rows("config-tensor")(
        r"(?:in|out)put '(?P<tensor>[^']{1,200})' has already appeared as an input or output",
        'config.pbtxt lists "{tensor}" twice',
        "List each tensor once.",
        sample="input 'x' has already appeared as an input or output for net",
    ),
)

_TORCHSCRIPT = (
    _mismatch(
        r"follow (?:the )?(?:<name>__<index> )?naming convention",
        "the names in config.pbtxt don't tell the PyTorch backend which argument or result each tensor is",
        "Name them NAME__0, NAME__1 and so on, with two underscores, in the order of forward().",
        sample="input 'pixels' does not follow <name>__<index> naming convention.",
    ),
    _mismatch(
        r"[Tt]he output \"?(?P<tensor>[^\s\"]+)\"? in the model configuration refers to an output index which "
        r"doesn't exist",
        'config.pbtxt has the output "{tensor}", and the model returns fewer tensors than that',
        "Number the outputs from NAME__0, one for each tensor that forward() returns.",
        sample="The output OUTPUT__1 in the model configuration refers to an output index which doesn't exist. "
        "This model has 1 outputs",
    ),
    _file(
        r"An input of type '(?P<type>[^']{1,100})' was detected in the model|Multiple inputs of kind DictType",
        "forward() takes an argument that the PyTorch backend can't pass {type}",
        "Wrap the model in one that takes only tensors, or a single Dict[str, Tensor].",
        sample="Multiple inputs of kind DictType were detected. "
        "Only a single input of type Dict(str, Tensor) is supported.",
    ),
    _mismatch(
        r"model configuration must contain at least one (?P<side>input|output)",
        "config.pbtxt lists no {side}, and the PyTorch backend can't fill one in",
        "Write the inputs and outputs.",
        sample="model configuration must contain at least one input, none were specified.",
    ),
    _mismatch(
        rf"only supports 1 dimensional List of String as \w+ for ['\"](?P<tensor>{_NAME})",
        'the string tensor "{tensor}" has more than one dimension, the batch included',
        "Write dims: [-1] with max_batch_size: 0.",
        sample="Triton only supports 1 dimensional List of String as input for 'text' for model 'net'",
    ),
    _file(
        rf"output '(?P<tensor>{_NAME})' is a scalar which is not supported",
        'the model returns "{tensor}" as a scalar, which the PyTorch backend can\'t pass',
        "Return it with a dimension, as unsqueeze(0) gives.",
        sample="output 'y' is a scalar which is not supported.",
    ),
)

PATTERNS = (*_SHAPES, *_NAMES_AND_TYPES, *_TORCHSCRIPT)
