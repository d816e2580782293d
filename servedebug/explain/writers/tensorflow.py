"""What TensorFlow's ops say while a model runs, under whichever server."""

from collections.abc import Sequence

from servedebug.core.advice import command, option
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    SHAPE,
    Found,
    Pattern,
    Rows,
    pattern,
    sizes,
    unexplained,
)

_LET_THROUGH = f"The server let the shape through, so a layer failed instead. {command('check')} names the input."
EXAMPLE_EXPECTED = Cause(
    "wrong-feature",
    "tf-example-expected",
    "the input takes a serialized tf.Example",
    'Send the features under "examples" to :classify or :regress, or a serialized Example as {{"b64": ...}}.',
)
_DISAGREE = Cause("inputs-disagree", None, "two inputs differ in rows or length", "Pad them alike.")
_failed = Rows("model-failed")


def _shape(cause: str | None, message: str) -> Cause:
    return Cause("wrong-shape", cause, message, _LET_THROUGH)


def _incompatible(found: Found) -> Sequence[Cause]:
    first, second = sizes(found["a"]), sizes(found["b"])
    unpadded = _shape("unpadded", "a layer got {a} and {b}: an input isn't padded to the model's length")
    if first[1:] != second[1:]:
        return [unpadded, _DISAGREE]
    message = "a layer got {a} and {b}: the inputs differ in their number of rows"
    help = "Give every input the same rows, and don't share a request object between threads."
    fixed = _shape(None, "the model was exported with a fixed batch size")
    return [Cause("inputs-disagree", "row-count", message, help), fixed]


_SHAPES = (
    pattern(
        r"Matrix size-incompatible: In\[0\]: (?P<got>\[[\d, ]*\]), In\[1\]: (?P<weights>\[[\d, ]*\])",
        _shape(None, "a dense layer got {got}, and its weights are {weights}, so an input has the wrong shape"),
        sample="Matrix size-incompatible: In[0]: [1,2], In[1]: [3,2] [[{{function_node "
        "__inference_<lambda>_1628}}{{node MatMul}}]]",
    ),
    pattern(
        r"Matrix size-incompatible|In\[0\] (?:is not a matrix|ndims must be|and In\[1\] has different ndims|"
        r"mismatch In\[1\])",
        _shape("missing-batch-dim", "a dense layer got the wrong shape, usually a batch dimension too few or too many"),
        sample="In[0] ndims must be >= 2 [[{{node dense/MatMul}}]]",
    ),
    pattern(
        r"(?:must be|input must be) (?P<rank>\d)-dimensional:? ?(?P<got>\[[\d, ]*\])?",
        _shape(
            "missing-batch-dim",
            "a layer takes {rank} dimensions, and got others {got}: a batch or channel dimension is missing, "
            "or there twice",
        ),
        sample="convolution input must be 4-dimensional: [8,8,3] [[{{function_node __inference___call___373}}{{node "
        "functional/conv2d/Relu}}]]",
    ),
    pattern(
        r"(?:same depth|divisible by filter depth): (?P<got>\d+) vs (?P<want>\d+)",
        _shape(
            "channel-count",
            "the image has {got} channels in its last dimension, and the model takes {want}: it is grey, "
            "RGBA or channels-first",
        ),
        sample="input depth must be evenly divisible by filter depth: 8 vs 3 [[{{function_node "
        "__inference___call___373}}{{node functional/conv2d/Relu}}]]",
    ),
    pattern(
        r"does not support grouped convolutions|Depth of input .{0,30}not a multiple",
        _shape("channel-count", "the image has too many channels"),
        sample="Fused conv implementation does not support grouped convolutions for now. "
        "[[{{function_node __inference___call___373}}{{node functional/conv2d/Relu}}]]",
    ),
    pattern(
        r"Input to reshape is a tensor with (?P<got>\d+) values, but the requested shape (?:has|"
        r"requires a multiple of) (?P<want>\d+)",
        _shape(
            "not-resized", "a layer got {got} values for {want}: the image isn't resized, or the batch size is fixed"
        ),
        sample="Input to reshape is a tensor with 12 values, but the requested shape has 6 [[{{function_node "
        "__inference_<lambda>_1148}}{{node Reshape}}]]",
    ),
    Pattern(
        rf"Incompatible shapes: ?(?P<a>{SHAPE}) vs\.? (?P<b>{SHAPE})",
        _incompatible,
        sample="Incompatible shapes: [1,64,4] vs. [1,5,4] [[{{node Embedding-Position/add}}]]",
    ),
    pattern(
        rf"must have the same size and shape\. Input 0: (?P<a>{SHAPE}) != input \d+: (?P<b>{SHAPE})",
        _shape(None, "an op got {a} and {b}, which must be equal: an input has a size that the graph can't take"),
        _DISAGREE,
        sample="InvalidArgumentError: {{function_node "
        "__wrapped__AddN_N_2_device_/job:localhost/replica:0/task:0/device:CPU:0}} Inputs to operation AddN of type "
        "AddN must have the same size and shape. Input 0: [2] != input 1: [3] [Op:AddN] name:",
    ),
    pattern(
        r"required broadcastable shapes|ConcatOp ?: (?:Dimension|Ranks|Expected)|transpose expects a vector|"
        r"squeeze dim|Invalid reduction dimension|slice index \S+ of dimension|Specified a list with shape|"
        r"(?:must|should) be (?:a )?(?:scalar|vector|rank \d|\d-D)(?: tensor)?,? (?:but )?(?:got|saw|is|it has|not|"
        r"received)|"
        r"to be a vector[;,] got|Index out of range using input dim|Negative dimension size|"
        r"Computed output size would be negative|first dimension of paddings|input_shape must be|"
        r"Shapes of all inputs must match|Dimensions must be equal, but are|Expected size\[\d\] in \[|"
        r"is incompatible with (?:the )?layer|Cannot feed value of shape|Incompatible shapes",
        _shape(None, "an op got a tensor of the wrong shape"),
        _DISAGREE,
        sample="Expected input_shape to be a vector; got shape: [1,2] [[{{node SparseReduceSum}}]]",
    ),
    Rows("wrong-shape")(
        r"Input shape axis \d+ must equal (?P<want>\d+), got shape (?P<got>\[[\d, ]*\])",
        "an op splits a dimension of {want}, and got {got}; where it splits an input's shape, that input's rank"
        " is wrong",
        "Check for a batch dimension too many or too few.",
        sample="Input shape axis 0 must equal 4, got shape [5] [[{{node Preprocessor/unstack}}]]",
    ),
)

_VALUES = (
    Rows("model-failed", "export")(
        r"Retval\[\d+\] has already been set",
        "an output of the signature is computed more than once in a call, as a tensor inside a while loop is",
        "Export the value that the loop returns, and not one from its body.",
        sample="OP_REQUIRES failed at function_ops.cc:68 : Internal: Retval[0] has already been set.",
    ),
    Rows("model-failed", RELEASES_DIFFER)(
        r"does not have registered OpKernel support for",
        "the server's TensorFlow has no kernel for an op of the model on that device, or for its type",
        "Use a TensorFlow as new as the one that exported it (in Triton, "
        "--backend-config=tensorflow,version=2), or run it on the CPU.",
        sample="Assigned device '/job:localhost/replica:0/task:0/device:GPU:1' does not have registered OpKernel "
        "support for _Arg",
    ),
    Rows("model-failed", "export")(
        r"is not an element of this graph",
        "the Python code runs a TensorFlow 1 model in another graph or thread than the one that loaded it",
        "Keep the graph and session from loading, and predict inside `with graph.as_default():`.",
        sample='ValueError: Tensor Tensor("Reshape:0", shape=(4096,), dtype=float32) is not an element of this graph.',
    ),
    Rows("invalid-text")(
        r"Unquoted fields cannot have quotes|Quote inside a string has to be escaped",
        "the model parses a CSV line, and the text has a quote or a line break outside a quoted field",
        "Send one line for each instance, with no line break at its end.",
        sample="Unquoted fields cannot have quotes/CRLFs inside",
    ),
    Rows("wrong-feature", "missing")(
        r"Feature list '(?P<tensor>[^']{1,200})' is required but could not be found",
        'the required feature list "{tensor}" is missing',
        "Send a serialized tf.SequenceExample, with it under feature_lists.",
        sample="Name: <unknown>, Feature list 'tokens' is required but could not be found.",
    ),
    Rows("wrong-shape")(
        r"Could not find matching (?:concrete )?function to call loaded from the SavedModel|"
        r"Python inputs incompatible with input_signature",
        "the SavedModel is called with another type or shape than it was traced with",
        'Compare the tensor under "Got" with the options that follow, and cast or reshape it to one of them.',
        sample="ValueError: Could not find matching function to call loaded from the SavedModel. Got: Positional "
        "arguments (3 total):",
    ),
    Rows("wrong-dtype")(
        r"Value for attr '\w+' of (?P<got>\w+) is not in the list of allowed values",
        "an op got {got}, a type that it doesn't take",
        "Cast the tensor before that op. If the model runs where it was exported, the server's TensorFlow is older.",
        sample="Value for attr 'T' of uint8 is not in the list of allowed values: half, float, double",
    ),
    Rows("wrong-dtype")(
        r"was expected to be an? (?P<want>\w+) tensor but is an? (?P<got>\w+) tensor|"
        r"Expected input \S+ to be (?P<want_2>\w+) but get (?P<got_2>\w+)",
        "a tensor is {got}, where the model takes {want}",
        "Cast the input to the type in the signature. NumPy's defaults are float64 and int64.",
        sample="cannot compute MatMul as input #1(zero-based) was expected to be a float tensor but is a double tensor",
    ),
    Rows("inputs-disagree")(
        r"Inconsistent shapes: saw|Tried to set a tensor with incompatible shape at a list index|"
        r"TensorArray has inconsistent shapes",
        "the graph stacks the samples of a batch, and they differ in size, as decoded images do",
        "Send samples of one size, or one a request, or resize them inside the mapped function.",
        sample="TensorArray has inconsistent shapes. Index 0 has shape: [2,3] but index 1 has shape: [4,3]",
    ),
    Rows("wrong-count", "empty")(
        r"Tried to stack elements of an empty list|TensorArray has size zero|Reduction axis \d+ is empty in shape",
        "an op got a tensor with no rows: an empty input, or a step that found nothing",
        "Send at least one value in each input, or handle the empty case in the model.",
        sample="Tried to stack elements of an empty list with non-fully-defined element_shape: [?,3]",
    ),
    Rows("wrong-shape")(
        r"sequence_length\(\d+\) <= (?P<limit>\d+)",
        "the CTC decoder was told a sequence length above the {limit} steps that the input gives",
        "Resize the input to the width that the model was exported for, or export the length as computed from "
        "the input.",
        sample="OP_REQUIRES failed at ctc_decoder_ops.cc:288 : Failed precondition: sequence_length(0) <= 128",
    ),
    Rows("model-failed", "export")(
        r"is not among the platforms required by the module",
        "the JAX function was exported for another kind of device than the server has",
        'Export it with native_serialization_platforms naming the server\'s, such as ("cpu", "cuda").',
        sample="The current platform CPU is not among the platforms required by the module: [CUDA]",
    ),
    Rows("model-failed", "export")(
        r"Trying to access resource .{0,300}located (?:in|on) device",
        "the graph was exported for one device, and its variables or tables lie on another",
        "Export it without device placements, and keep lookups out of a function with jit_compile=True.",
        sample="Trying to access resource kernel located in device /job:localhost/replica:0/task:0/device:CPU:0 from "
        "device /job:localhost/replica:0/task:0/device:GPU:0",
    ),
    Rows("model-failed", "export")(
        r"Must specify at least one target to fetch or execute",
        "the signature has no outputs",
        "Export it again with its outputs, and check it with `servedebug describe`.",
        sample="Must specify at least one target to fetch or execute.",
    ),
    Rows("model-failed", "export")(
        r"Endpoint \"[^\"]{1,200}\" fed more than once",
        "two inputs of the signature are the same tensor of the graph",
        "Export again with a placeholder for each input.",
        sample='Endpoint "x:0" fed more than once.',
    ),
    Rows("model-failed", "export")(
        r"Retval\[\d+\] does not have value",
        "the output lies on a branch of the graph that didn't run, as when a training switch is left in it",
        "Export in inference mode, and name an output that comes after the branches have merged.",
        sample="Retval[0] does not have value",
    ),
    Rows("model-failed", "export")(
        r"Table already initialized|the iterator has not been initialized|End of sequence.{0,80}IteratorGetNext",
        "the export kept the training's input pipeline, or sets up a table on every call",
        "Export a graph that reads from placeholders, with its tables' initialiser as the main_op and not in "
        "the signature.",
        sample="GetNext() failed because the iterator has not been initialized.",
    ),
    Rows("model-failed", "export")(
        r"Container localhost does not exist|Could not find resource: localhost/",
        "the export has variables that it never restores, as when it was saved from another session than the model's",
        "Export from the session that holds the weights, or with model.export(), and copy the variables folder "
        "with it.",
        sample="OP_REQUIRES failed at resource_variable_ops.cc:485 : Not found: Container localhost does not exist. "
        "(Could not find resource: localhost/embedding_3/embeddings)",
    ),
    Rows("wrong-shape", "scalar")(
        r"(?:contents|input|filename)`? must be scalar,? (?:but )?got shape ?(?P<got>\[[\d, ]*\])|"
        r"Shape must be rank 0 but is rank 1 for .{0,30}Decode",
        "the graph decodes one image from a single string, and got a list of them {got}",
        'Send a scalar, with shape=[] or under "inputs", or export the decoder inside tf.map_fn so that it '
        "takes a batch.",
        sample="contents must be scalar, got shape [1] [[Node: DecodeJpeg = DecodeJpeg[channels=3]]]",
    ),
    _failed(
        r"indices(?:\[[\d, ]*\])? = -1 is not in \[0, (?P<size>\d+)\)",
        "an unknown string reached a lookup, which gives -1 for a word or category that isn't in its vocabulary",
        "Send a value that the model was trained with, or export the lookup with an out-of-vocabulary bucket.",
        Cause(
            "model-failed",
            "id-out-of-range",
            "the request itself has the id -1, as padding or for a missing value",
            "Send ids from 0 to below {size}, and pad with the model's own padding id.",
        ),
        cause="unknown-string",
        sample="indices = -1 is not in [0, 12) [[{{function_node __inference_<lambda>_3919}}{{node Gather}}]]",
    ),
    _failed(
        r"indices(?:\[[\d, ]*\])? = (?P<id>-?\d+) is not in \[0, (?P<size>\d+)\)",
        "the id {id} is outside the model's table of {size}",
        "Use the training vocabulary, and check that inputs aren't swapped. If the table is of positions, truncate.",
        cause="id-out-of-range",
        sample="indices[0,0] = 101 is not in [0, 2) [[{{node Embedding-Segment/Gather}}]]",
    ),
    _failed(
        r"All inputs should be in vocabulary|When `num_oov_indices=0` all inputs",
        "an unknown string or id reached a lookup that has no place for one",
        "Send a value that the model was trained with.",
        cause="unknown-string",
        sample="assertion failed: [When `num_oov_indices=0` all inputs should be in vocabulary, found OOV values "
        "[15], consider setting `num_oov_indices=1`.] [[{{function_node __inference___call___404}}{{node "
        "functional/integer_lookup/Assert/Assert}}]]",
    ),
    _failed(
        r"Input is empty\..{0,300}(?i:decode_?(?:image|jpeg|png|gif|bmp))|Invalid (?:JPEG|PNG) data.{0,40}size 0\b",
        "the image file is empty: the decoder got a string of no bytes",
        "Check that the client read the file, and didn't read it twice without rewinding.",
        cause="empty-image",
        sample="Input is empty. [[{{node decode_image/DecodeImage}}]]",
    ),
    pattern(
        r"Unknown image file format|Expected image \(JPEG, PNG, or GIF\)|Invalid (?:PNG|JPEG|GIF)|"
        r"Unable to decode bytes as|jpeg::Uncompress failed",
        Cause(
            "undecoded-base64",
            None,
            "the model got no whole image file: base64 text, a path, or a file cut short",
            'Send the file as {{"b64": ...}}, encoded once.',
        ),
        sample="Invalid PNG data, size 45 [[{{function_node map_while_body_835}}{{node map/while/DecodePng}}]]",
    ),
    pattern(
        r"Invalid character found in base64",
        Cause(
            "invalid-base64",
            "in-graph",
            "the model decodes base64 itself, in the URL-safe alphabet",
            "Send base64.urlsafe_b64encode() text as a plain string.",
        ),
        sample="Invalid character found in base64. [[{{function_node __inference_<lambda>_911}}{{node DecodeBase64}}]]",
    ),
    Rows("wrong-value-type")(
        r"StringToNumberOp could not correctly convert string: ?(?P<value>[^\[]{0,80})|"
        r"Field \d+ in record \d+ is not a valid \w+: ?(?P<value_2>[^\[]{0,80})",
        'the model parses a string as a number, and "{value}" isn\'t one',
        "Send digits only, and fill in missing values.",
        sample="InvalidArgumentError: {{function_node "
        "__wrapped__StringToNumber_device_/job:localhost/replica:0/task:0/device:CPU:0}} StringToNumberOp could not "
        "correctly convert string: red [Op:StringToNumber]",
    ),
    Rows("wrong-count")(
        r"Expect (?P<want>\d+) fields but have (?P<got>\d+) in record",
        "the model parses a CSV line of {want} fields, and got {got}",
        "Send every column that it was exported with, in order.",
        sample="InvalidArgumentError: {{function_node "
        "__wrapped__DecodeCSV_OUT_TYPE_3_device_/job:localhost/replica:0/task:0/device:CPU:0}} Expect 3 fields but "
        "have 2 in record 0 [Op:DecodeCSV]",
    ),
    Rows("wrong-dtype")(
        r"Cast string to \w+ is not supported",
        "a string reached a layer that takes numbers",
        "Send numbers, or export the model with its text preprocessing.",
        sample="UnimplementedError: {{function_node "
        "__wrapped__Cast_device_/job:localhost/replica:0/task:0/device:CPU:0}} Cast string to float is not supported "
        "[Op:Cast] name:",
    ),
    pattern(
        r"Could not parse example input",
        EXAMPLE_EXPECTED,
        sample='Could not parse example input, value: \'{"sqft": 678.0, "rooms": 1}\' [[{{node '
        "ParseExample/ParseExampleV2}}]]",
    ),
    pattern(
        r"Feature: (?P<name>\S+) \(data type: \w+\) is required",
        Cause(
            "wrong-feature", "missing", 'the required feature "{name}" is missing', "Add it to every example.", "{name}"
        ),
        sample="Name: <unknown>, Feature: age (data type: float) is required but could not be found. "
        "[[{{node ParseExample/ParseExampleV2}}]]",
    ),
    pattern(
        r"Key: (?P<name>[^,\s]+)[,.].{0,40}Data types don't match",
        Cause(
            "wrong-feature",
            "wrong-type",
            'the feature "{name}" has the wrong type',
            "In JSON, 39 is an int64 feature and 39.0 a float one.",
            "{name}",
        ),
        sample="Name: <unknown>, Key: age, Index: 0. Data types don't match. "
        "Data type: int64 but expected type: float [[{{node ParseExample/ParseExampleV2}}]]",
    ),
    pattern(
        r"Key: (?P<name>[^,\s]+)[,.].{0,40}(?:Number of \w+ values != expected|Can't parse serialized)",
        Cause(
            "wrong-feature",
            "wrong-length",
            'the feature "{name}" has the wrong number of values',
            "`describe` on the SavedModel lists its shape.",
            "{name}",
        ),
        sample="Name: <unknown>, Key: xy, Index: 0. Number of float values != expected. "
        "Values size: 1 but output shape: [2] [[{{node ParseExample/ParseExampleV2}}]]",
    ),
    pattern(
        r"input must have at least k columns",
        Cause("model-failed", None, "k is larger than the number of scores", "Ask for fewer."),
        sample="input must have at least k columns. Had 8, needed "
        "50 [[{{function_node __inference_top_3955}}{{node TopKV2}}]]",
    ),
    Rows("missing-input")(
        r"You must feed a value for placeholder tensor '(?P<tensor>[^']{1,200})'",
        'the graph needs "{tensor}", which the signature leaves out',
        "Export it as an input, or give it a default.",
        sample="You must feed a value for placeholder tensor 'keep_prob' with dtype float",
    ),
    Rows("wrong-dtype")(
        r"Output \d+ of type (?P<got>\w+) does not match declared output type (?P<want>\w+) for node",
        "an input is {got}, and the model takes {want}",
        "Pass dtype= to tf.make_tensor_proto(). If the model takes numbers, decode an image before sending it.",
        sample="Output 0 of type double does not match declared output type float for node _recv_x_0",
    ),
    Rows("wrong-shape", "missing-batch-dim")(
        r"Invalid index from the dimension",
        "a convolution got an image with too few dimensions, and an older TensorFlow aborts on that",
        "Send it as [rows, height, width, channels].",
        sample="Check failed: index >= 0 && index < num_total_dims Invalid index from the dimension: 3, 0, C",
    ),
    Rows("wrong-dtype")(
        r"Expects arg\[\d+\] to be (?P<want>\w+) but (?P<got>\w+) is provided",
        "an input is {got}, and the model takes {want}",
        "Pass dtype= to tf.make_tensor_proto(); arg[N] isn't the order of your inputs.",
        sample="Expects arg[0] to be float but int32 is provided",
    ),
    _failed(
        r"only supports? (?:the )?NHWC|Cannot assign a device for operation",
        "the model was exported for a GPU, in its layout or with fixed devices; the request isn't at fault",
        "Serve it on a GPU, or export it channels-last and without device placements.",
        cause="export",
        sample="UnimplementedError: {{function_node "
        "__wrapped__Conv2D_device_/job:localhost/replica:0/task:0/device:CPU:0}} The Conv2D op currently only "
        "supports the NHWC tensor format on the CPU.",
    ),
    _failed(
        r"assertion failed: (?P<words>\[.{0,300}?)(?: \[\[|$)",
        "an assertion in the model refuses the request: {words}",
        f"{command('check', option('--spec', 'MODEL'))} follows the request through the graph, and names the input.",
        sample="assertion failed: [Condition x == y did not hold element-wise:] [[{{node Assert}}]]",
    ),
    unexplained(
        r"OP_REQUIRES failed at (?P<file>\w+\.(?:cc|h)):\d+ ?: (?P<words>.{1,300})",
        "an op of TensorFlow's {file} failed: {words}",
        sample="OP_REQUIRES failed at segment_reduction_ops.cc:115 : Invalid argument: segment ids are not increasing",
    ),
    unexplained(
        r"(?:^|(?<=[\"{])|(?<=: ))(?P<words>[^\"{]{1,300}) \[\[(?:\{\{function_node [^}]*\}\})?(?:\{\{node|Node:) "
        r"(?P<node>[^\s}]{1,200})",
        "the graph's node {node} failed: {words}",
        sample="Expected serialized to be a scalar or vector, got shape: [1,0] [[{{node "
        "ParseExample/ParseExampleV2}}]]",
    ),
)

PATTERNS = (*_VALUES, *_SHAPES)
