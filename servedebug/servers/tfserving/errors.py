"""TF Serving's error texts, and those of TensorFlow's ops."""

from collections.abc import Sequence

from servedebug.servers.common_errors import ENCODED_TWICE
from servedebug.servers.patterns import Cause, Pattern, pattern

_DESCRIBE = "`servedebug describe MODEL` lists the right ones."
_LET_THROUGH = "TF Serving doesn't check shapes, so a layer failed instead. `servedebug check` names the input."
_FORMAT = 'Send {{"instances": [one item a sample]}} or {{"inputs": {{"NAME": whole tensor}}}}.'
_ENVELOPE = Cause("wrong-envelope", "other-format", "the body isn't in TF Serving's format", _FORMAT)
_EXAMPLE = Cause(
    "wrong-feature",
    "tf-example-expected",
    "the input takes a serialized tf.Example",
    'Send the features under "examples" to :classify or :regress, or a serialized Example as {{"b64": ...}}.',
)
_NAME = Cause(
    "unknown-input",
    None,
    "an input has another name than the signature's key",
    f"The key isn't the graph's tensor name. {_DESCRIBE}",
)
_MISSING = Cause(
    "missing-input", None, "an input is missing", "Every input is required, even one used only in training."
)
_DISAGREE = Cause("inputs-disagree", None, "two inputs differ in rows or length", "Pad them alike.")


def _shape(cause: str | None, message: str) -> Cause:
    return Cause("wrong-shape", cause, message, _LET_THROUGH)


def _value_type(found: dict[str, str]) -> Sequence[Cause]:
    got, want = found["got"].lower(), found["want"]

    def wrong(cause: str, message: str, help: str) -> Cause:
        return Cause("wrong-value-type", cause, message, help)

    if want == "string":
        return [
            wrong(
                "number-for-text",
                f"the input takes strings, and got a {got}",
                'Send text in quotes, and a file as {{"b64": ...}}.',
            ),
            _EXAMPLE,
        ]
    if got == "object":
        unsupported = [
            Cause("unsupported-dtype", None, "the input is {want} or sparse, which REST can't carry", "Use gRPC.")
        ]
        return [
            wrong(
                "bytes-for-numbers",
                "the input takes {want} numbers, and got an object such as base64",
                "Decode the image, and send the array.",
            ),
            _ENVELOPE,
            *unsupported,
        ]
    if got == "string":
        return [
            wrong(
                "quoted",
                "the input takes {want}, and got a string: a quoted number, raw text or base64",
                "Send plain numbers.",
            ),
            ENCODED_TWICE,
        ]
    if got == "number" and "int" in want:
        return [
            wrong(
                "float-in-integer",
                "the input takes {want}, and got a float such as 1.0",
                "Cast the array with astype(int) before tolist().",
            ),
            Cause("value-out-of-range", None, "a value doesn't fit {want}", "Check the range."),
        ]
    return [
        wrong(
            "missing-value" if got == "null" else "other-type",
            f"the input takes {{want}}, and got {got}",
            "Cast the values, and fill in missing ones.",
        )
    ]


GRAPH_PATTERNS = (
    pattern(
        r"Matrix size-incompatible: In\[0\]: (?P<got>\[[\d, ]*\]), In\[1\]: (?P<weights>\[[\d, ]*\])",
        _shape(None, "a dense layer got {got}, and its weights are {weights}, so an input has the wrong shape"),
    ),
    pattern(
        r"Matrix size-incompatible|In\[0\] (?:is not a matrix|ndims must be|and In\[1\] has different ndims|"
        r"mismatch In\[1\])",
        _shape("missing-batch-dim", "a dense layer got the wrong shape, usually a batch dimension too few or too many"),
    ),
    pattern(
        r"(?:must be|input must be) (?P<rank>\d)-dimensional:? ?(?P<got>\[[\d, ]*\])?",
        _shape(
            "missing-batch-dim",
            "a layer takes {rank} dimensions, and got others {got}: a batch or channel dimension is missing, "
            "or there twice",
        ),
    ),
    pattern(
        r"(?:same depth|divisible by filter depth): (?P<got>\d+) vs (?P<want>\d+)",
        _shape(
            "channel-count",
            "the image has {got} channels in its last dimension, and the model takes {want}: it is grey, "
            "RGBA or channels-first",
        ),
    ),
    pattern(
        r"does not support grouped convolutions|Depth of input .{0,30}not a multiple",
        _shape("channel-count", "the image has too many channels"),
    ),
    pattern(
        r"Input to reshape is a tensor with (?P<got>\d+) values, but the requested shape (?:has|"
        r"requires a multiple of) (?P<want>\d+)",
        _shape(
            "not-resized", "a layer got {got} values for {want}: the image isn't resized, or the batch size is fixed"
        ),
    ),
    pattern(
        r"Incompatible shapes: (?P<a>\[[\d, ]*\]) vs\. (?P<b>\[[\d, ]*\])",
        _shape("unpadded", "a layer got {a} and {b}: an input isn't padded to the model's length"),
        _DISAGREE,
    ),
    pattern(
        r"required broadcastable shapes|ConcatOp ?: (?:Dimension|Ranks)|transpose expects a vector|"
        r"squeeze dim|Invalid reduction dimension|slice index \S+ of dimension|"
        r"Specified a list with shape|must be (?:a )?(?:scalar|vector|rank \d)|to be a vector|"
        r"Index out of range using input dim|Negative dimension size|Computed output size would be negative|"
        r"first dimension of paddings|input_shape must be|Shapes of all inputs must match",
        _shape(None, "an op got a tensor of the wrong shape"),
        _DISAGREE,
    ),
    pattern(
        r"indices\[[\d, ]*\] = (?P<id>-?\d+) is not in \[0, (?P<size>\d+)\)",
        Cause(
            "model-failed",
            "id-out-of-range",
            "the id {id} is outside the model's table of {size}",
            "Use the training vocabulary, and check that inputs aren't swapped.",
        ),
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
    ),
    pattern(
        r"Invalid character found in base64",
        Cause(
            "invalid-base64",
            "in-graph",
            "the model decodes base64 itself, in the URL-safe alphabet",
            "Send base64.urlsafe_b64encode() text as a plain string.",
        ),
    ),
    pattern(r"Could not parse (?:example input|serialized Example)", _EXAMPLE),
    pattern(
        r"Feature: (?P<name>\S+) \(data type: \w+\) is required",
        Cause(
            "wrong-feature", "missing", 'the required feature "{name}" is missing', "Add it to every example.", "{name}"
        ),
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
    ),
    pattern(
        r"input must have at least k columns",
        Cause("model-failed", None, "k is larger than the number of scores", "Ask for fewer."),
    ),
)

PATTERNS = (
    Pattern(r"Type: (?P<got>\w+) is not of expected type: (?P<want>\w+)", _value_type),
    pattern(
        r"Conversion of JSON Value: .{0,200}?to type: (?P<type>\w+)",
        Cause(
            "unsupported-dtype",
            None,
            "the input's type ({type}) can't travel over REST",
            "Use gRPC, or export the model with a plain dense input.",
        ),
    ),
    pattern(
        r"Failed to write JSON value for tensor type: (?P<type>\w+)",
        Cause(
            "unwritable-output",
            "needs-grpc",
            "an output is {type}, which REST can't write",
            "Use gRPC, or cast the output when exporting.",
        ),
    ),
    pattern(
        r"does not have named input: ?(?P<name>[^\"\n]{0,200})",
        _NAME._replace(message='the signature has no input "{name}"', tensor="{name}"),
        _EXAMPLE._replace(
            code="unknown-input", message='"{name}" is a feature, and the model takes all its features in one input'
        ),
    ),
    pattern(
        r"Missing named input: (?P<name>\S+)",
        _MISSING._replace(message='the request has no "{name}"', tensor="{name}"),
        _NAME,
    ),
    pattern(
        r"keys must be equal to: (?P<names>[^\"\n]{0,300})",
        _MISSING._replace(message="an instance lacks one of {names}"),
        _NAME,
    ),
    pattern(
        r"Inputs expected to be in the set \{(?P<names>[^}]{0,300})\}",
        _NAME._replace(message="an input's name isn't one of {names}"),
        _MISSING,
    ),
    pattern(
        r"input size does not match signature|not found in request and no default|"
        r"Inputs contains invalid name|input tensor alias not found",
        _MISSING,
        _NAME,
        _ENVELOPE,
    ),
    pattern(
        r"output tensor alias not found in signature: (?P<name>\S+)",
        Cause("unknown-output", None, 'the signature has no output "{name}"', _DESCRIBE, "{name}"),
    ),
    pattern(
        r"duplicate output tensor alias",
        Cause("duplicate-name", None, "an output is in output_filter twice", "List it once."),
    ),
    pattern(
        r"is a plain (?:value/)?list, but expecting",
        Cause(
            "wrong-envelope",
            "unnamed-inputs",
            "the model has several inputs, and the request doesn't name them",
            "Send an object with a key for each, even one used only in training.",
        ),
        _MISSING,
    ),
    pattern(
        r"Expecting (?:tensor size:|shape) (?P<first>\d+|\[[\d, ]*\]) but got: (?P<got>\d+|\[[\d, ]*\])",
        Cause(
            "ragged-rows",
            "unpadded",
            "the first row has {first} and a later one {got}; the {first} comes from the first row, not from the model",
            "Pad or resize every row to one size.",
        ),
    ),
    pattern(
        r"Encountered list at unexpected (?:size|level)|found at incorrect level",
        Cause("ragged-rows", None, "the nested lists differ in length or depth", "Pad them to a rectangle."),
    ),
    pattern(
        r"Expecting (?:object but got list|value/list but got object)",
        Cause(
            "wrong-envelope",
            "mixed-rows",
            "some instances are objects and some aren't",
            "Write them all in the same way.",
        ),
    ),
    pattern(
        r"Unable to base64 decode",
        Cause(
            "invalid-base64",
            None,
            "a b64 value is URL-safe, has a data: or b' prefix, or is padded wrongly",
            "Use base64.b64encode(data).decode().",
        ),
    ),
    pattern(
        r"not formatted correctly for base64 data",
        Cause(
            "wrong-value-type",
            "object",
            'a string input has an object other than {{"b64": "..."}}',
            "Give it that one key, with a string.",
        ),
        _ENVELOPE,
        _EXAMPLE,
    ),
    pattern(r"Is not object", ENCODED_TWICE, _ENVELOPE),
    pattern(
        r"Expecting '(?P<key>\w+)' (?:value )?to be an list",
        Cause("wrong-envelope", None, '"{key}" must be a list', 'An object of whole tensors goes under "inputs".'),
        ENCODED_TWICE,
    ),
    pattern(
        r"No values in 'instances'|'examples' value is an empty|Input is empty|ExampleList is empty",
        Cause("wrong-envelope", "empty", "the request has no samples", "Send at least one."),
    ),
    pattern(
        r"Missing 'inputs' or 'instances' key|Missing 'instances' key|only one of 'inputs' or 'instances'",
        _ENVELOPE._replace(message='the body needs exactly one of "instances" and "inputs"'),
        Cause("wrong-method", "wrong-verb", '"examples" was posted to :predict', "Post it to :classify or :regress."),
    ),
    pattern(
        r"'signature_name' key must be a string|Example must be JSON object",
        Cause(
            "wrong-envelope",
            None,
            "signature_name or an example has the wrong JSON type",
            "signature_name is a string, and an example an object.",
        ),
    ),
    pattern(
        r"key 'examples' is expected",
        Cause(
            "wrong-envelope",
            "no-examples",
            ':classify and :regress take "examples"',
            'Send {{"examples": [{{"FEATURE": value}}]}}.',
        ),
        Cause("wrong-method", "wrong-verb", "the body is meant for :predict", "Change the verb."),
    ),
    pattern(
        r"Unexpected element type in feature: (?P<name>\S+)|Feature: "
        r"(?P<other>\S+) has (?:element with unexpected|uint64_t)",
        Cause(
            "wrong-feature",
            None,
            "a feature mixes types, or holds null, a nested list or an object",
            "Give it a flat list of one type: 2 is an int64, 2.0 a float.",
        ),
        Cause("value-out-of-range", None, "a feature is beyond int64", "Send it as a string."),
    ),
    pattern(
        r"signature method_name to be|No (?:classification|regression) (?:in|out)puts found|"
        r"Expected one (?:or two )?(?:in|out)put Tensor|Expected classification signature outputs",
        Cause(
            "wrong-method",
            "wrong-verb",
            "the URL's verb doesn't fit the signature",
            "Use :predict, or the verb of the signature's method, which `describe` shows.",
        ),
    ),
    pattern(
        r"Serving signature (?:name:|key) \"?(?P<name>[^\"\s]*)\"? not found|"
        r"No signature was found with the name|Default serving signature key not found",
        Cause("unknown-signature", None, "the model has no such signature {name}", f"Set signature_name. {_DESCRIBE}"),
    ),
    pattern(
        r"Failed to get input map for signature",
        Cause("unknown-signature", None, "the signature is internal", _DESCRIBE),
        Cause("wrong-method", "no-inputs", "the signature has no inputs, which REST can't call", "Call it over gRPC."),
    ),
    pattern(
        r"Malformed request: GET \S*:(?:predict|classify|regress)",
        Cause(
            "wrong-method",
            "get",
            "the URL was fetched with GET, as a browser does; the body isn't at fault",
            "Use POST.",
        ),
        Cause("wrong-url", None, "the path is wrong", "Use /v1/models/NAME:predict."),
    ),
    pattern(
        r"Malformed request|Missing model name in request|Failed to convert version",
        Cause(
            "wrong-url",
            None,
            "the URL is wrong, not the body",
            "Use /v1/models/NAME[/versions/N]:predict, with no trailing slash or query.",
        ),
    ),
    pattern(
        r"Servable not found for request: Specific\((?P<name>[^,]{1,200}), (?P<version>\d+)\)",
        Cause(
            "unknown-version",
            None,
            '"{name}" has no version {version} loaded',
            "Leave the version out; only the latest is served by default.",
        ),
        Cause("unknown-model", None, 'the server has no model "{name}"', "Check --model_name."),
    ),
    pattern(
        r"(?:Servable not found for request: Latest\(|Could not find any versions of model )(?P<name>[^)\s\"]{1,200})",
        Cause(
            "unknown-model",
            None,
            'the server has no model "{name}"',
            "Use the --model_name or MODEL_NAME that it was started with.",
        ),
        Cause(
            "model-unavailable",
            None,
            "the model failed to load",
            "Its base path needs a numbered version folder; the server's log has more.",
        ),
    ),
    pattern(
        r"Unrecognized servable version label|Could not find version \d+ of model",
        Cause(
            "unknown-version",
            None,
            "the model has no such version or label",
            "Leave it out, or set it in the model config.",
        ),
    ),
    pattern(
        r"No versions of servable|Could not find base path|Op type not registered|"
        r"Could not find meta graph def matching",
        Cause(
            "model-unavailable",
            None,
            "the model can't be loaded",
            "The base path needs a numbered folder with a SavedModel tagged serve, using only ops that the server has.",
        ),
    ),
    pattern(
        r"Missing ModelSpec|ModelSpec has no name",
        Cause("unknown-model", "no-model", "the request names no model", "Set model_spec.name."),
    ),
    pattern(
        r"Tensor name: (?P<name>\S+) has (?:no shape information|inconsistent batch size)",
        Cause(
            "unwritable-output",
            "not-per-row",
            'the output "{name}" has no row for each instance; the request itself is valid',
            'Send it under "inputs".',
            "{name}",
        ),
    ),
    pattern(
        r"Batching (?:Run\(\)|session Run\(\)) input tensors|Batched output tensor|"
        r"Tensors with name .{0,100} from different tasks",
        Cause(
            "inputs-disagree",
            "server-batching",
            "--enable_batching needs every input and output to share a first dimension",
            "Send no scalars and equal rows, or turn batching off.",
        ),
    ),
    pattern(
        r"Task size (?P<size>\d+) is larger than maximum (?:input )?batch size (?P<limit>\d+)",
        Cause(
            "batch-size",
            "over-limit",
            "the request has {size} rows, and the server batches at most {limit}",
            "Split it with `send --batch-size {limit}`.",
        ),
    ),
    pattern(
        r"Expects arg\[\d+\] to be (?P<want>\w+) but (?P<got>\w+) is provided",
        Cause(
            "wrong-dtype",
            None,
            "an input is {got}, and the model takes {want}",
            "Pass dtype= to tf.make_tensor_proto(); arg[N] isn't the order of your inputs.",
        ),
    ),
    pattern(
        r"tensor parsing error: (?P<name>\S+)",
        Cause(
            "wrong-count",
            None,
            'the bytes of "{name}" don\'t fit its dtype and shape',
            "Build it with tf.make_tensor_proto().",
            "{name}",
        ),
        Cause("invalid-shape", "wildcard", "its shape has a -1", "List its real sizes."),
        Cause("invalid-dtype", None, "its dtype isn't set", "Set it."),
    ),
    pattern(
        r"specified in either feed_devices or fetch_devices",
        Cause(
            "unsupported-dtype",
            "sparse",
            "an input is sparse or ragged, which TF Serving can't feed",
            "Export its components as dense inputs.",
        ),
        Cause("unwritable-output", "sparse", "an output is sparse or ragged", "Return dense tensors."),
    ),
    pattern(
        r"You must feed a value for placeholder tensor '(?P<name>[^']{1,200})'",
        _MISSING._replace(
            message='the graph needs "{name}", which the signature leaves out',
            help="Export it as an input, or give it a default.",
        ),
    ),
    pattern(
        r"Table not initialized|Attempting to use uninitialized value|Error while reading resource variable|"
        r"Could not find variable",
        Cause(
            "model-failed",
            "export",
            "the export lacks a table's initialiser or a variable; the request isn't at fault",
            "Export the model again, tracking every resource.",
        ),
    ),
    *GRAPH_PATTERNS,
)
