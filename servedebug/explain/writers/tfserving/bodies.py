"""What TF Serving says of a request's body, before the graph runs."""

from collections.abc import Sequence
from dataclasses import replace

from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    Found,
    Pattern,
    pattern,
)
from servedebug.explain.writers.json_parsers import ENCODED_TWICE
from servedebug.explain.writers.tensorflow import EXAMPLE_EXPECTED

DESCRIBE = "`servedebug describe MODEL` lists the right ones."
_FORMAT = 'Send {{"instances": [one item a sample]}} or {{"inputs": {{"NAME": whole tensor}}}}.'
_ENVELOPE = Cause("wrong-envelope", "other-format", "the body isn't in TF Serving's format", _FORMAT)
_NAME = Cause(
    "unknown-input",
    None,
    "an input has another name than the signature's key",
    f"The key isn't the graph's tensor name. {DESCRIBE}",
)
_MISSING = Cause(
    "missing-input", None, "an input is missing", "Every input is required, even one used only in training."
)


def _wrong_value(cause: str, message: str, help: str) -> Cause:
    return Cause("wrong-value-type", cause, message, help)


def _value_type(found: Found) -> Sequence[Cause]:
    got, want = found["got"].lower(), found["want"]
    if want == "string":
        help = 'Send text in quotes, and a file as {{"b64": ...}}.'
        return [_wrong_value("number-for-text", f"the input takes strings, and got a {got}", help), EXAMPLE_EXPECTED]
    if got == "object":
        message = "the input takes {want} numbers, and got an object such as base64"
        return [
            _wrong_value("bytes-for-numbers", message, "Decode the image, and send the array."),
            _ENVELOPE,
            Cause("unsupported-dtype", None, "REST can't carry the input, if it is sparse or half", "Use gRPC."),
        ]
    if got == "string":
        message = "the input takes {want}, and got a string: a quoted number, raw text or base64"
        return [_wrong_value("quoted", message, "Send plain numbers."), ENCODED_TWICE]
    if got == "number" and "int" in want:
        message = "the input takes {want}, and got a float such as 1.0"
        return [
            _wrong_value("float-in-integer", message, "Cast the array with astype(int) before tolist()."),
            Cause("value-out-of-range", None, "a value doesn't fit {want}", "Check the range."),
        ]
    cause = "missing-value" if got == "null" else "other-type"
    return [
        _wrong_value(cause, f"the input takes {{want}}, and got {got}", "Cast the values, and fill in missing ones.")
    ]


def _names_differ(found: Found) -> Sequence[Cause]:
    if not found["missing"]:
        message = "the request has a spare input, which the signature doesn't: {extra}"
        return [Cause("unknown-input", "extra", message, "Leave it out.", "{extra}")]
    missing = replace(_MISSING, message="the request has no {missing}", tensor="{missing}")
    if not found["extra"]:
        return [missing]
    renamed = replace(_NAME, message="the request has {extra}, and the signature takes {missing}", tensor="{extra}")
    if found["extra"] == "examples":
        help = "Send each of those as a tensor of its own. This signature doesn't parse tf.Example."
        renamed = replace(renamed, help=help)
    return [renamed, missing]


PATTERNS = (
    Pattern(
        r"Type: (?P<got>\w+) is not of expected type: (?P<want>\w+)",
        _value_type,
        sample="JSON Value: 7 Type: Number is not of expected type: string",
    ),
    pattern(
        r"Conversion of JSON Value: .{0,200}?to type: (?P<type>\w+)",
        Cause(
            "unsupported-dtype",
            None,
            "the input's type ({type}) can't travel over REST",
            "Use gRPC, or export the model with a plain dense input.",
        ),
        sample="Conversion of JSON Value: 0.5 to type: half",
    ),
    pattern(
        r"Failed to write JSON value for tensor type: (?P<type>\w+)",
        Cause(
            "unwritable-output",
            "needs-grpc",
            "an output is {type}, which REST can't write",
            "Use gRPC, or cast the output when exporting.",
        ),
        sample="Failed to write JSON value for tensor type: half",
    ),
    pattern(
        r"does not have named input: ?(?P<name>[^\"\n]{0,200})",
        replace(_NAME, message='the signature has no input "{name}"', tensor="{name}"),
        replace(
            EXAMPLE_EXPECTED,
            code="unknown-input",
            message='"{name}" is a feature, and the model takes all its features in one input',
        ),
        sample="Failed to process element: 0 key: x of 'instances' list. "
        "Error: INVALID_ARGUMENT: JSON object: does not have named input: x",
    ),
    pattern(
        r"Missing named input: (?P<name>\S+)",
        replace(_MISSING, message='the request has no "{name}"', tensor="{name}"),
        _NAME,
        sample="Missing named input: rt_1 in 'inputs' object.",
    ),
    pattern(
        r"keys must be equal to: (?P<names>[^\"\n]{0,300})",
        replace(_MISSING, message="an instance lacks one of {names}"),
        _NAME,
        sample="Failed to process element: 0 of 'instances' list. JSON object: {} keys must be equal to: features",
    ),
    Pattern(
        r"Sen[td] extra: \{(?P<extra>[^}]{0,400})\}\. Missing but required: \{(?P<missing>[^}]{0,400})\}",
        _names_differ,
        sample="input size does not match signature: 0!=1 len({}) != len({features}). Sent extra: {}. "
        "Missing but required: {features}.",
    ),
    pattern(
        r"input tensor alias not found in signature: (?P<tensor>[^\s\"]{0,200}[^\s\".])",
        replace(_NAME, message='the signature has no input "{tensor}"'),
        _MISSING,
        sample="input tensor alias not found in signature: pic. Inputs expected to be in the set {image}.",
    ),
    pattern(
        r"Inputs expected to be in the set \{(?P<names>[^}]{0,300})\}",
        replace(_NAME, message="an input's name isn't one of {names}"),
        _MISSING,
        sample="Inputs expected to be in the set {image}.",
    ),
    pattern(
        r"input size does not match signature|not found in request and no default|"
        r"Inputs contains invalid name|input tensor alias not found",
        _MISSING,
        _NAME,
        _ENVELOPE,
        sample="Inputs contains invalid name. Used request inputs: x, request input: scal,x",
    ),
    pattern(
        r"output tensor alias not found in signature: (?P<name>\S+)",
        Cause("unknown-output", None, 'the signature has no output "{name}"', DESCRIBE, "{name}"),
        sample="output tensor alias not found in signature: probabilities Outputs expected to be "
        "in the set {output_0}.",
    ),
    pattern(
        r"duplicate output tensor alias",
        Cause("duplicate-name", None, "an output is in output_filter twice", "List it once."),
        sample="duplicate output tensor alias: output_0",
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
        sample="inputs is a plain value/list, but expecting an object as multiple input tensors "
        "required as per tensorinfo_map",
    ),
    pattern(
        r"Expecting (?:tensor size:|shape) (?P<first>\d+|\[[\d, ]*\]) but got: (?P<got>\d+|\[[\d, ]*\])",
        Cause(
            "ragged-rows",
            "unpadded",
            "the first row has {first} and a later one {got}; the {first} comes from the first row, not from the model",
            "Pad or resize every row to one size.",
        ),
        sample="Failed to process element: 1 of 'instances' list. "
        "Error: INVALID_ARGUMENT: Expecting shape [4] but got: [1,4]",
    ),
    pattern(
        r"Encountered list at unexpected (?:size|level)|found at incorrect level",
        Cause("ragged-rows", None, "the nested lists differ in length or depth", "Pad them to a rectangle."),
        sample="Encountered list at unexpected size: 3 at level: 1 expected size: 4",
    ),
    pattern(
        r"Expecting (?:object but got list|value/list but got object)",
        Cause(
            "wrong-envelope",
            "mixed-rows",
            "some instances are objects and some aren't",
            "Write them all in the same way.",
        ),
        sample="Expecting object but got list at item 1 of input list",
    ),
    pattern(
        r"Unable to base64 decode",
        Cause(
            "invalid-base64",
            None,
            "a b64 value is URL-safe, has a data: or b' prefix, or is padded wrongly",
            "Use base64.b64encode(data).decode().",
        ),
        sample="Unable to base64 decode",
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
        EXAMPLE_EXPECTED,
        sample='JSON Value: { "value": "hi" } not formatted correctly for base64 data',
    ),
    pattern(r"Is not object", ENCODED_TWICE, _ENVELOPE, sample="JSON Value: 5.1 Is not object"),
    pattern(
        r"Expecting '(?P<key>\w+)' (?:value )?to be an list",
        Cause("wrong-envelope", None, '"{key}" must be a list', 'An object of whole tensors goes under "inputs".'),
        ENCODED_TWICE,
        sample="JSON Value: { \"instances\": 3.5 } Expecting 'instances' to be an list/array",
    ),
    pattern(
        r"No values in 'instances'|'examples' value is an empty|Input is empty(?!\..{0,300}node)",
        Cause("wrong-envelope", "empty", "the request has no samples", "Send at least one."),
        sample="Input is empty.",
    ),
    pattern(
        r"Missing 'inputs' or 'instances' key|only one of 'inputs' or 'instances'",
        replace(_ENVELOPE, message='the body needs exactly one of "instances" and "inputs"'),
        Cause("wrong-method", "wrong-verb", '"examples" was posted to :predict', "Post it to :classify or :regress."),
        sample="Missing 'inputs' or 'instances' key",
    ),
    pattern(
        r"'signature_name' key must be a string|Example must be JSON object",
        Cause(
            "wrong-envelope",
            None,
            "signature_name or an example has the wrong JSON type",
            "signature_name is a string, and an example an object.",
        ),
        sample="Example must be JSON object but got JSON Array",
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
        sample='JSON Value: { "instances": ["u10"] } When method is classify, key \'examples\' is '
        "expected and was not found",
    ),
    pattern(
        r"Unexpected element type in feature: (?P<name>\S+)|Feature: "
        r"(?P<name_2>\S+) has (?:element with unexpected|uint64_t)",
        Cause(
            "wrong-feature",
            None,
            "a feature mixes types, or holds null, a nested list or an object",
            "Give it a flat list of one type: 2 is an int64, 2.0 a float.",
        ),
        Cause("value-out-of-range", None, "a feature is beyond int64", "Send it as a string."),
        sample="Feature: job has element with unexpected JSON type: Null",
    ),
    pattern(
        r"tensor parsing error: (?P<name>[^\s\"]+)",
        Cause(
            "wrong-count",
            None,
            'the bytes of "{name}" don\'t fit its dtype and shape',
            "Build it with tf.make_tensor_proto().",
            "{name}",
        ),
        Cause("invalid-shape", "wildcard", "its shape has a -1", "List its real sizes."),
        Cause("invalid-dtype", None, "its dtype isn't set", "Set it."),
        sample="tensor parsing error: x",
    ),
)
