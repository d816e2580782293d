"""Triton's error texts, old and new."""

import re
from collections.abc import Sequence

from servedebug.core.model import TensorSpec
from servedebug.core.shapes import fits
from servedebug.diagnosis.shapes import read_difference
from servedebug.servers.common_errors import ENCODED_TWICE
from servedebug.servers.patterns import Cause, Pattern, pattern, wrapper

_NAME = r"'?(?P<name>[^'\s]{1,200})'?"
_DESCRIBE = "`servedebug describe MODEL` lists the right ones."
_FORMAT = 'Send {{"inputs": [{{"name", "shape", "datatype", "data"}}]}}; `servedebug fix` converts other formats.'
_ENVELOPE = Cause("wrong-envelope", "other-format", "the body isn't in Triton's format", _FORMAT)
_RAGGED = Cause("ragged-rows", None, "the rows differ in length", "Pad them to one length.")
_COUNT = "Take the shape from the array itself, as list(array.shape)."


def _shape(found: dict[str, str]) -> Sequence[Cause]:
    want, got = (tuple(map(int, re.findall(r"-?\d{1,18}", found[key]))) for key in ("want", "got"))
    reading = (
        read_difference(got, TensorSpec("", None, want))
        if len(got) < 32 and min(got, default=0) >= 0 and not fits(got, want)
        else None
    )
    remark = f" {reading.remark}: it" if reading else ""
    help = reading.help if reading else "Send the model's shape."
    if "NOTE" in found.get("note", "") and not (reading and "batch" in str(reading.cause)):
        help += " The note about max_batch_size is added to every shape error; it isn't the cause here."
    return [
        Cause(
            "wrong-shape",
            reading and reading.cause,
            f'"{{name}}"{remark} is [{{got}}], and the model takes [{{want}}]',
            help,
            "{name}",
        )
    ]


def _byte_size(found: dict[str, str]) -> Sequence[Cause]:
    want, got = int(found["want"]), int(found["got"])
    sizes = '"{name}" has {got} bytes for {want}'
    if found["name"] == "raw_input":
        empty = Cause(
            "invalid-json",
            "empty",
            "the body is empty, so Triton took it as a raw binary request",
            "Check that the client sends a body.",
        )
        header = Cause(
            "wrong-header",
            "not-compressed",
            "Content-Encoding is set, and the body isn't compressed",
            "Drop the header.",
        )
        framing = Cause(
            "wrong-framing",
            "header-length",
            "Inference-Header-Content-Length is 0 or no number, so the whole body was read as raw data",
            "Set it to the length of the JSON part.",
        )
        count = Cause(
            "wrong-count",
            "raw",
            "a raw request holds one sample of {want} bytes, and this has {got}",
            "Send one sample, or use JSON.",
        )
        return [framing, count] if got else [empty, header]
    causes = [Cause("wrong-count", None, sizes, _COUNT, "{name}")]
    if got == 2 * want:
        causes.insert(
            0,
            Cause(
                "wrong-count",
                "float64-bytes",
                f"{sizes}, exactly twice: the data is float64 or int64, declared as 32-bit",
                "Cast it with astype() before tobytes().",
                "{name}",
            ),
        )
    elif got and want == 4 * got:
        causes.insert(
            0,
            Cause(
                "wrong-count",
                "uint8-bytes",
                f"{sizes}, a quarter: the data is uint8, declared as 32-bit",
                "Cast it with astype() before tobytes().",
                "{name}",
            ),
        )
    elif not got:
        causes.append(Cause("batch-size", "empty", "the batch has no rows", "Send at least one.", "{name}"))
    elif want > 2**32:
        causes.insert(
            0, Cause("invalid-shape", "wildcard", 'the shape of "{name}" has a -1', "List its real sizes.", "{name}")
        )
    return causes


def _value(kind: str, message: str, help: str, *more: Cause) -> Pattern:
    return pattern(
        rf"(?:'data'|bytes array): attempt to access JSON non-{kind}",
        Cause("wrong-value-type", None, message, help),
        *more,
    )


_RANGE = Cause(
    "value-out-of-range", None, "a value is negative in an unsigned type, or beyond 64 bits", "Check the range."
)
_MISSING = Cause("missing-input", None, "a required input is missing", _DESCRIBE)
_EXTRA = Cause(
    "unknown-input", "extra", "the request has an input that the model doesn't, or a misspelt one", _DESCRIBE
)

PATTERNS = (
    Pattern(
        rf"unexpected shape for input {_NAME} for model \S+ Expected \[(?P<want>[-\d, ]*)\], "
        r"got \[(?P<got>[-\d, ]*)\]\.?\s*(?P<note>NOTE)?",
        _shape,
    ),
    pattern(
        rf"unexpected shape for input {_NAME}",
        Cause("wrong-shape", None, '"{name}" has the wrong shape', _DESCRIBE, "{name}"),
    ),
    pattern(
        r"batch[- ]size must be <= (?P<limit>\d+)",
        Cause(
            "wrong-shape",
            "missing-batch-dim",
            "an input has no batch dimension, so its first size was read as the number of rows",
            "Add one, as array[None] does.",
        ),
        Cause(
            "batch-size",
            "over-limit",
            "the batch really is over the limit of {limit}",
            "Split it, as `servedebug send --batch-size auto` does.",
        ),
    ),
    pattern(
        rf"{_NAME} batch size does not match other inputs",
        Cause(
            "inputs-disagree",
            "row-count",
            'the inputs differ in their first dimension; "{name}" is only where Triton noticed',
            "Give every input the same number of rows.",
        ),
        Cause("wrong-shape", "missing-batch-dim", "one input has no batch dimension", "Add one, as array[None] does."),
    ),
    pattern(
        rf"input {_NAME} has no shape but model requires batch",
        Cause(
            "wrong-shape",
            "missing-batch-dim",
            '"{name}" is a scalar, and the model batches',
            "Send it as [1, 1].",
            "{name}",
        ),
    ),
    pattern(
        rf"All input dimensions should be specified for input {_NAME}",
        Cause(
            "invalid-shape",
            "wildcard",
            'the shape of "{name}" has a -1, which belongs only in a signature',
            _COUNT,
            "{name}",
        ),
    ),
    pattern(
        rf"input {_NAME} data-?type is '(?:<invalid>|INVALID)'|invalid datatype for input (?P<other>\S*)",
        Cause(
            "invalid-dtype",
            "spelling",
            "a datatype is misspelt",
            "Write FP32, INT64 or BYTES: not TYPE_FP32, float32 or STRING.",
        ),
    ),
    pattern(
        rf"input (?:{_NAME} )?data-?type is '(?P<got>\w+)',? (?:but )?model (?:\S+ )?expects '(?P<want>\w+)'",
        Cause(
            "wrong-dtype",
            None,
            "an input is declared as {got}, and the model takes {want}",
            "Cast it with astype(), and declare {want}; Triton doesn't convert.",
            "{name}",
        ),
    ),
    Pattern(
        rf"input byte size mismatch for input {_NAME} for model \S+ Expected (?P<want>\d{{1,20}}), "
        rf"got (?P<got>\d{{1,20}})",
        _byte_size,
    ),
    Pattern(
        rf"unexpected (?:total byte )?size (?P<got>\d{{1,20}}) for (?:inference )?input {_NAME}, "
        rf"expecting (?P<want>\d{{1,20}})",
        _byte_size,
    ),
    pattern(
        r"(?:unexpected inference input|unknown request input name|Invalid Feed Input Name:?|"
        rf"does not exist in request|unexpected input) ?{_NAME}",
        Cause(
            "unknown-input", None, 'the model has no input "{name}"', f"Names are case-sensitive. {_DESCRIBE}", "{name}"
        ),
    ),
    pattern(
        rf"(?:unexpected inference output|unknown request output name) {_NAME}",
        Cause("unknown-output", None, 'the model has no output "{name}"', _DESCRIBE, "{name}"),
    ),
    pattern(
        r"missing required input\(s\) \[(?P<names>'[^\]]{1,500})\]",
        _MISSING._replace(message="the request has no {names}"),
        _EXTRA._replace(cause="other-name", message="{names} was sent under another name"),
        Cause("wrong-envelope", None, "the body is empty, or in another format", _FORMAT),
    ),
    Pattern(
        r"expected (?:number of inputs between \d+ and )?(?P<want>\d{1,9}) (?:inputs )?but got (?P<got>\d{1,9}) inputs",
        lambda found: [
            (_EXTRA if int(found["got"]) > int(found["want"]) else _MISSING)._replace(
                message="the request has {got} inputs, and the model takes {want}"
            )
        ],
    ),
    pattern(
        rf"(?:in|out)put {_NAME} already exists in request",
        Cause("duplicate-name", None, '"{name}" is in the request twice', "Name it once.", "{name}"),
    ),
    pattern(
        r"[Ss]hape does not match true shape",
        Cause("wrong-count", None, "an input has more or fewer values than its declared shape holds", _COUNT),
        _RAGGED,
    ),
    pattern(
        r"expected (?P<want>\d+) string elements|unexpected number of string elements|"
        r"expected \d+ strings for inference input",
        Cause(
            "wrong-count",
            None,
            "the number of strings isn't what the shape declares",
            "A shape counts strings, not their characters.",
        ),
    ),
    pattern(
        r"incomplete string (?:data|length)",
        Cause(
            "wrong-framing",
            "no-length-prefix",
            "binary strings lack their lengths",
            "Put a 4-byte little-endian length before each.",
        ),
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
    ),
    pattern(
        r"Raw request must only have 1 input|shape of the raw input|For BYTE datatype raw input",
        Cause(
            "invalid-json",
            "empty",
            "the body is empty, so Triton took it as a raw binary request",
            "Check that the client sends a body.",
        ),
        Cause("wrong-count", "raw", "this model can't take a raw binary request", "Send JSON with the shapes."),
    ),
    pattern(
        r"receiving (?P<type>\w+) data via JSON",
        Cause(
            "unsupported-dtype",
            "needs-binary",
            "{type} can't travel as JSON",
            "Use the binary extension; `servedebug fix` writes it.",
        ),
        Cause("wrong-dtype", None, "the model may not take {type} at all", _DESCRIBE),
    ),
    pattern(
        r"sending (?P<type>\w+) data via JSON",
        Cause(
            "unwritable-output",
            "needs-binary",
            "an output is {type}, which can't be written as JSON",
            'Give the output "parameters": {{"binary_data": true}}.',
        ),
    ),
    pattern(
        r"class result not available",
        Cause(
            "unwritable-output",
            "classification",
            "that output's type can't be ranked",
            "Remove the classification parameter.",
        ),
    ),
    _value(
        "signed",
        "an integer input has 1.0, a quoted number, a boolean or null",
        "Cast the array with astype(int) before tolist().",
        _RANGE,
        Cause("wrong-dtype", None, "the data is float, and the declared type is wrong", _DESCRIBE),
    ),
    _value(
        "unsigned", "an unsigned input has a float, a quoted number or null", "Cast the array before tolist().", _RANGE
    ),
    _value(
        "number",
        "a float input has a string, a boolean, null or an object",
        "Send plain numbers; decode an image first.",
    ),
    _value("boolean", "a BOOL input has 1, 0 or a string", "Write true and false."),
    _value("string", "a BYTES input has a number, null or an object", "Send strings."),
    pattern(
        r"'data': attempt to access JSON non-array",
        Cause("wrong-envelope", None, '"data" is a single value, a string or an object', "Make it a list."),
        ENCODED_TWICE,
    ),
    pattern(
        r"(?:parse 'shape'|member 'shape')|invalid shape for input|invalid dimension",
        Cause("invalid-shape", None, "a shape is missing, or has -1, null, a float or a string in it", _COUNT),
        Cause("wrong-envelope", "misspelt-key", 'the key "shape" is misspelt', "Rename it."),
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
    ),
    pattern(r"(?:parse|member) 'inputs'", _ENVELOPE, ENCODED_TWICE),
    pattern(
        r"(?:parse|member) '(?P<key>name|outputs|data)'",
        Cause(
            "wrong-envelope",
            None,
            '"{key}" is missing, or of the wrong type',
            'Inputs and outputs are lists of objects, each with a "name".',
        ),
    ),
    pattern(
        r"Input must set only one of",
        Cause("wrong-envelope", "data-source", 'an input has no "data", or has binary data too', _FORMAT),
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
    ),
    pattern(
        r"schema can not convert input",
        Cause(
            "wrong-shape",
            None,
            "/generate can't fit the values to the input's shape",
            "Send one flat list of whole samples.",
        ),
    ),
    pattern(
        rf"parameter {_NAME} has invalid type",
        Cause(
            "invalid-parameter",
            None,
            'the parameter "{name}" is a list, an object or null',
            "Send a string, number or boolean.",
        ),
        Cause(
            "wrong-envelope",
            "other-format",
            '/generate took "{name}" for a parameter, as no input has that name',
            "Send the model's inputs as plain keys.",
        ),
    ),
    pattern(
        r"Expected JSON object for keyword",
        Cause("invalid-parameter", None, '"parameters" isn\'t an object', "Make it one."),
        ENCODED_TWICE,
    ),
    pattern(
        r"Unable to (?:parse|set) '(?P<key>\w+)'|invalid value (?:type )?for '(?P<other>\w+)'|"
        r"failed to get request params|starting with 'triton_'|Output can't set both",
        Cause(
            "invalid-parameter",
            None,
            "a parameter, or the id, has a type or name that Triton refuses",
            "`servedebug check` names the type that it needs.",
        ),
    ),
    pattern(
        r"non-zero or non-empty correlation ID|non-zero correlation ID",
        Cause(
            "wrong-sequence",
            "no-id",
            "the model keeps state, and the request has no sequence id",
            'Put "sequence_id" in "parameters".',
        ),
    ),
    pattern(
        r"must specify the START flag",
        Cause(
            "wrong-sequence",
            "not-started",
            "the sequence was never started, or timed out",
            'Send "sequence_start": true on its first step.',
        ),
    ),
    pattern(
        r"must specify batch-size 1|sequence batching control",
        Cause(
            "wrong-sequence",
            None,
            "a step of a sequence has one row, and an id of the model's type",
            "Send each step as its own request.",
        ),
    ),
    pattern(
        r"decoupled transaction policy|expects model to produce exactly 1 response",
        Cause(
            "wrong-method",
            "decoupled",
            "the model answers with a stream",
            "Use /generate_stream, or gRPC's ModelStreamInfer.",
        ),
    ),
    pattern(
        r"Unsupported compression type|Unsupported content-encoding",
        Cause(
            "wrong-header",
            "unsupported-encoding",
            "the endpoint doesn't take that Content-Encoding",
            "Drop the header, and send a plain body.",
        ),
    ),
    pattern(
        r"http-max-input-size|exceeds the maximum allowed|JSON nesting",
        Cause(
            "too-large",
            None,
            "the request is over Triton's size or nesting limit",
            "Send fewer rows, or raise --http-max-input-size.",
        ),
    ),
    pattern(
        r"shared memory region",
        Cause(
            "invalid-parameter",
            "shared-memory",
            "the shared memory region isn't registered, or is too small",
            "Register it first; the client and the server must share /dev/shm.",
        ),
    ),
    pattern(
        rf"unknown model:? {_NAME} version (?P<version>\d+) is not (?:found|at ready)",
        Cause(
            "unknown-version",
            None,
            '"{name}" has no version {version} ready',
            "Leave the version out, or check version_policy.",
        ),
        Cause("model-unavailable", None, "that version failed to load", "`servedebug describe` shows why."),
    ),
    pattern(
        r"failed to get model version from",
        Cause("unknown-version", None, "the version isn't a number", "Leave it empty for the latest."),
    ),
    pattern(
        rf"{_NAME} has no available versions|[Mm]odel version not ready|Server not ready",
        Cause(
            "model-unavailable",
            None,
            "the model failed to load, or is still loading",
            "`servedebug describe` shows why.",
        ),
    ),
    pattern(
        rf"[Rr]equest for unknown model:? {_NAME}|no status available for unknown model",
        Cause(
            "unknown-model",
            None,
            'the server has no model "{name}"',
            "The name is its folder's; `servedebug describe` lists them.",
        ),
        Cause("model-unavailable", None, "it is in the repository, and isn't loaded", "Load it."),
    ),
    pattern(
        r"failed to load (?:all models|')|failed to poll from model repository|Poll failed for model|"
        r"at least one version must be available",
        Cause(
            "model-unavailable",
            None,
            "the model can't be loaded",
            "`servedebug describe REPOSITORY` checks its configuration and version folders.",
        ),
    ),
    pattern(
        r"unexpected deadlock, at least one output is not set",
        Cause(
            "model-failed",
            "ensemble",
            "a step of the ensemble didn't produce an output that the next needs",
            "`servedebug describe` on its folder checks how the steps fit.",
        ),
    ),
    pattern(
        r"'NoneType' object has no attribute",
        Cause(
            "missing-input",
            None,
            "the model read an input that wasn't sent; Triton only counts the required ones",
            "`servedebug check` names it.",
        ),
    ),
    wrapper(
        r"Failed to process the request\(s\) for model|PyTorch execute failure|onnx runtime error",
        Cause(
            "model-failed",
            None,
            "the request passed Triton's checks, and the model's own code raised an error",
            "The rest of the text is the model's; check the values, and any variable sizes.",
        ),
    ),
)
