"""What Triton's HTTP and gRPC front ends say of a request's form: framing, fields, values and parameters."""

from dataclasses import replace

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    Pattern,
    Rows,
    pattern,
)
from servedebug.explain.writers.json_parsers import ENCODED_TWICE, NOT_JSON
from servedebug.explain.writers.triton.tensors import COUNT, DESCRIBE, EMPTY_BODY, FORMAT, NAME

_ENVELOPE = Cause("wrong-envelope", "other-format", "the body isn't in Triton's format", FORMAT)
_RANGE = Cause(
    "value-out-of-range", None, "a value is negative in an unsigned type, or beyond 64 bits", "Check the range."
)
_FRAMING = Cause(
    "wrong-framing",
    "header-length",
    "binary data follows the JSON, and Inference-Header-Content-Length is missing or wrong",
    "Set it to the length of the JSON part alone.",
)


def _value(kind: str, message: str, help: str, *more: Cause, sample: str) -> Pattern:
    return pattern(
        rf"(?:'data'|bytes array): attempt to access JSON non-{kind}",
        Cause("wrong-value-type", None, message, help),
        *more,
        sample=sample,
    )


PATTERNS = (
    pattern(
        r"root must not be followed by other values",
        _FRAMING,
        Cause(
            "trailing-data", None, "text, or a second JSON document, follows the first", "Send one document a request."
        ),
        NOT_JSON,
        sample="failed to parse the request JSON buffer: The document root must not be followed by other values. at 3",
    ),
    pattern(
        r"request JSON buffer: (?:Missing a (?:comma|colon)|Invalid value).{0,60}? at (?P<at>[1-9]\d*)",
        replace(NOT_JSON, message="the body stops being JSON at byte {at}"),
        replace(_FRAMING, message="Inference-Header-Content-Length cuts the JSON short"),
        sample="failed to parse the request JSON buffer: Invalid value. at 80",
    ),
    pattern(
        r"incomplete string (?:data|length)",
        Cause(
            "wrong-framing",
            "no-length-prefix",
            "binary strings lack their lengths",
            "Put a 4-byte little-endian length before each.",
        ),
        sample="incomplete string data for inference input 'text', expecting string of length 1819043176 but only 7 "
        "bytes available",
    ),
    pattern(
        r"unexpected size for input|unexpected additional input data|inference header size should be|"
        r"Infer(?:ence)?-Header-Content-Length",
        Cause(
            "wrong-framing",
            None,
            "the binary data isn't as long as the request declares",
            "binary_data_size is in bytes, and the header is the JSON's length. Use curl's --data-binary, not -d.",
        ),
        Cause(
            "wrong-count", None, "the data is of another type than declared", "Cast it with astype() before tobytes()."
        ),
        sample="unexpected additional input data for model 'iris'",
    ),
    pattern(
        r"Raw request must only have 1 input|shape of the raw input|For BYTE datatype raw input",
        EMPTY_BODY,
        Cause("wrong-count", "raw", "this model can't take a raw binary request", "Send JSON with the shapes."),
        sample="[request id: <id_unknown>] The shape of the raw input 'grid' can not be deduced because there are "
        "more than one variable-sized dimension",
    ),
    pattern(
        r"receiving (?P<type>\w+) data via JSON",
        Cause(
            "unsupported-dtype",
            "needs-binary",
            "{type} can't travel as JSON",
            f"Use the binary extension; {command('fix')} writes it.",
        ),
        Cause("wrong-dtype", None, "the model may not take {type} at all", DESCRIBE),
        sample="receiving BF16 data via JSON is not supported. Please use the binary data format for input values",
    ),
    pattern(
        r"sending (?P<type>\w+) data via JSON",
        Cause(
            "unwritable-output",
            "needs-binary",
            "an output is {type}, which can't be written as JSON",
            'Give the output "parameters": {{"binary_data": true}}.',
        ),
        sample="sending FP16 data via JSON is not supported. Please use the binary data format for output",
    ),
    pattern(
        r"class result not available",
        Cause(
            "unwritable-output",
            "classification",
            "that output's type can't be ranked",
            "Remove the classification parameter.",
        ),
        sample="class result not available for output due to unsupported type 'BOOL'",
    ),
    _value(
        "signed",
        "an integer input has 1.0, a quoted number, a boolean or null",
        "Cast the array with astype(int) before tolist().",
        _RANGE,
        Cause("wrong-dtype", None, "the data is float, and the declared type is wrong", DESCRIBE),
        sample="Unable to parse 'data': attempt to access JSON non-signed-integer as signed-integer",
    ),
    _value(
        "unsigned",
        "an unsigned input has a float, a quoted number or null",
        "Cast the array before tolist().",
        _RANGE,
        sample="Unable to parse 'data': attempt to access JSON non-unsigned-integer as unsigned-integer",
    ),
    _value(
        "number",
        "a float input has a string, a boolean, null or an object",
        "Send plain numbers; decode an image first.",
        sample="Unable to parse 'data': attempt to access JSON non-number as double",
    ),
    _value(
        "boolean",
        "a BOOL input has 1, 0 or a string",
        "Write true and false.",
        sample="Unable to parse 'data': attempt to access JSON non-boolean as boolean",
    ),
    _value(
        "string",
        "a BYTES input has a number, null or an object",
        "Send strings.",
        sample="Unable to parse JSON bytes array: attempt to access JSON non-string as string",
    ),
    pattern(
        r"'data': attempt to access JSON non-array",
        Cause("wrong-envelope", None, '"data" is a single value, a string or an object', "Make it a list."),
        ENCODED_TWICE,
        sample="Unable to parse 'data': attempt to access JSON non-array as array",
    ),
    pattern(
        r"(?:parse 'shape'|member 'shape')|invalid shape for input '\S+': shape|contains an invalid dim",
        Cause("invalid-shape", None, "a shape is missing, or has -1, null, a float or a string in it", COUNT),
        Cause("wrong-envelope", "misspelt-key", 'the key "shape" is misspelt', "Rename it."),
        sample="Unable to parse 'shape': attempt to access JSON non-array as array",
    ),
    pattern(
        r"(?:parse|member) 'datatype'",
        Cause(
            "invalid-dtype",
            "missing-key",
            "an input has no datatype, or one that isn't a string",
            'Add "datatype": "FP32", or the model\'s type.',
        ),
        Cause("wrong-envelope", "misspelt-key", 'the key "datatype" is misspelt', "Rename it."),
        sample="Unable to parse 'datatype': attempt to access JSON non-string as string",
    ),
    pattern(
        r"(?:parse|member) 'inputs'",
        _ENVELOPE,
        ENCODED_TWICE,
        sample="Unable to parse 'inputs': attempt to access JSON non-array as array",
    ),
    pattern(
        r"(?:parse|member) '(?P<key>name|outputs|data)'",
        Cause(
            "wrong-envelope",
            None,
            '"{key}" is missing, or of the wrong type',
            'Inputs and outputs are lists of objects, each with a "name".',
        ),
        sample="Unable to parse 'name': attempt to access JSON non-string as string",
    ),
    pattern(
        r"Input must set only one of",
        Cause("wrong-envelope", "data-source", 'an input has no "data", or has binary data too', FORMAT),
        sample="Input must set only one of the following fields: 'data', 'binary_data_size' in 'parameters', "
        "'shared_memory_region' in 'parameters'. But no field is set",
    ),
    Rows("invalid-dtype")(
        r"tensor data for input tensor '(?P<tensor>[^']{1,200})'.{0,300}expected datatype '(?:<invalid>|INVALID)'",
        'the datatype of "{tensor}" is missing or misspelt in the gRPC message',
        "Set it to FP32, INT64 or BYTES: not TYPE_FP32 or STRING.",
        cause="spelling",
        sample="unexpected explicit tensor data for input tensor 'features' for model 'iris' of type 'FP32', expected "
        "datatype '<invalid>'",
    ),
    pattern(
        r"contents field must not be specified|unable to find data for input|unexpected explicit tensor data",
        Cause(
            "wrong-envelope",
            "contents-field",
            "an input's values are missing, or in the wrong field of the gRPC message",
            "Use raw_input_contents for all inputs, in their order.",
        ),
        Cause("invalid-dtype", None, "its datatype is misspelt", "Write FP32, INT64 or BYTES."),
        sample="unable to find data for input tensor 'features' for model 'iris' in request.",
    ),
    pattern(
        r"schema can not convert input",
        Cause(
            "wrong-shape",
            None,
            "/generate can't fit the values to the input's shape",
            "Send one flat list of whole samples.",
        ),
        sample="The schema can not convert input 'features' to tensor with proper shape",
    ),
    pattern(
        rf"parameter {NAME} has invalid type",
        Cause(
            "invalid-parameter",
            None,
            'the parameter "{name}" is a list, an object or null, or a float for Triton 2.32 to 2.42',
            "Send a string, an integer or a boolean, and an object as its JSON text.",
        ),
        Cause(
            "wrong-envelope",
            "other-format",
            '/generate took "{name}" for a parameter, as no input has that name',
            "Send the model's inputs as plain keys.",
        ),
        sample="parameter 'stop' has invalid type. It should be either 'int', 'bool', or 'string'.",
    ),
    pattern(
        r"Expected JSON object for keyword",
        Cause("invalid-parameter", None, '"parameters" isn\'t an object', "Make it one."),
        ENCODED_TWICE,
        sample="Expected JSON object for keyword: 'parameters': attempt to access JSON non-object as object",
    ),
    pattern(
        r"Unable to (?:parse|set) '(?P<key>\w+)'|invalid value (?:type )?for '(?P<name_2>\w+)'|"
        r"failed to get request params|starting with 'triton_'|Output can't set both",
        Cause(
            "invalid-parameter",
            None,
            "a parameter, or the id, has a type or name that Triton refuses",
            f"{command('check')} names the type that it needs.",
        ),
        sample="Output can't set both 'shared_memory_region' and 'binary_data'",
    ),
    Rows("wrong-envelope")(
        r"attempt to access JSON non-(?P<kind>array|object)",
        "a part of the body isn't the {kind} that its place takes",
        FORMAT,
        sample="attempt to access JSON non-array as array",
    ),
    Rows("wrong-value-type")(
        r"attempt to access JSON non-(?P<kind>[\w-]+) as",
        "a value of the request isn't the {kind} that its place takes",
        f"{command('check')} names it.",
        sample="attempt to access JSON non-string as string",
    ),
    Rows("wrong-envelope")(
        r"attempt to access non-existing object member '(?P<key>\w+)'",
        'a JSON object lacks "{key}"',
        f"{command('check')} names the place.",
        sample="attempt to access non-existing object member 'key'",
    ),
    pattern(
        r"Unsupported compression type|Unsupported content-encoding",
        Cause(
            "wrong-header",
            "unsupported-encoding",
            "the endpoint doesn't take that Content-Encoding",
            "Drop the header, and send a plain body.",
        ),
        sample="Unsupported compression type",
    ),
    Rows("too-large")(
        r"http-max-input-size|exceeds the maximum allowed (?:value|input size) of|JSON nesting depth|"
        r"Chunked request body exceeds",
        "the request is over Triton's size or nesting limit",
        "Send fewer rows or binary data, or raise --http-max-input-size.",
        sample="Request JSON size of 70000000 bytes exceeds the maximum allowed value of 67108864 bytes. "
        "Use --http-max-input-size to increase the limit.",
    ),
)
