"""Triton's checks of a request's tensors against the model: names, types, shapes and sizes."""

from collections.abc import Sequence
from dataclasses import replace

from servedebug.core.advice import command, option
from servedebug.core.cause import Cause
from servedebug.core.model import TensorSpec
from servedebug.core.shapes import fits
from servedebug.explain.patterns import (
    Found,
    Pattern,
    Rows,
    pattern,
    sizes,
)

NAME = r"'?(?P<name>[^'\s]{1,200})'?"
DESCRIBE = "`servedebug describe MODEL` lists the right ones."
FORMAT = (
    f'Send {{{{"inputs": [{{{{"name", "shape", "datatype", "data"}}}}]}}}}; {command("fix")} converts other formats.'
)
COUNT = "Take the shape from the array itself, as list(array.shape)."
_CAST = "Cast it with astype() before tobytes()."
_HIGHEST_RANK = 32

_MISSING = Cause("missing-input", None, "a required input is missing", DESCRIBE)
_EXTRA = Cause("unknown-input", "extra", "the request has an input that the model doesn't, or a misspelt one", DESCRIBE)
EMPTY_BODY = Cause(
    "invalid-json",
    "empty",
    "the body is empty, so Triton took it as a raw binary request",
    "Check that the client sends a body.",
)
_NOT_COMPRESSED = Cause(
    "wrong-header", "not-compressed", "Content-Encoding is set, and the body isn't compressed", "Drop the header."
)
_NO_HEADER_LENGTH = Cause(
    "wrong-framing",
    "header-length",
    "Inference-Header-Content-Length is 0 or no number, so the whole body was read as raw data",
    "Set it to the length of the JSON part.",
)
_RAW_SIZE = Cause(
    "wrong-count",
    "raw",
    "a raw request holds one sample of {want} bytes, and this has {got}",
    "Send one sample, or use JSON.",
)


def _shape(found: Found) -> Sequence[Cause]:
    from servedebug.diagnosis.shapes import read_difference

    want, got = sizes(found["want"]), sizes(found["got"])
    cause, remark, help = None, "", "Send the model's shape."
    readable = len(got) < _HIGHEST_RANK and min(got, default=0) >= 0 and not fits(got, want)
    if readable and (reading := read_difference(got, TensorSpec("", None, want))):
        cause, remark, help = reading.cause, f" {reading.remark}: it", reading.help
    if found["note"] and "batch" not in str(cause):
        help += " The note about max_batch_size is added to every shape error; it isn't the cause here."
    message = f'"{{name}}"{remark} is [{{got}}], and the model takes [{{want}}]'
    return [Cause("wrong-shape", cause, message, help, "{name}")]


def _byte_size(found: Found) -> Sequence[Cause]:
    want, got = int(found["want"]), int(found["got"])
    if found["name"] == "raw_input":
        return [_NO_HEADER_LENGTH, _RAW_SIZE] if got else [EMPTY_BODY, _NOT_COMPRESSED]
    both = '"{name}" has {got} bytes for {want}'
    count = Cause("wrong-count", None, both, COUNT, "{name}")
    if got == 2 * want:
        message = f"{both}, exactly twice: the data is float64 or int64, declared as 32-bit"
        return [Cause("wrong-count", "float64-bytes", message, _CAST, "{name}"), count]
    if not got:
        return [count, Cause("batch-size", "empty", "the batch has no rows", "Send at least one.", "{name}")]
    if want == 4 * got:
        message = f"{both}, a quarter: the data is uint8, declared as 32-bit"
        return [Cause("wrong-count", "uint8-bytes", message, _CAST, "{name}"), count]
    if want > 2**32:
        message = 'the shape of "{name}" has a -1'
        return [Cause("invalid-shape", "wildcard", message, "List its real sizes.", "{name}"), count]
    return [count]


def _input_count(found: Found) -> Sequence[Cause]:
    cause = _EXTRA if int(found["got"]) > int(found["want"]) else _MISSING
    return [replace(cause, message="the request has {got} inputs, and the model takes {want}")]


PATTERNS = (
    Pattern(
        rf"unexpected shape for input {NAME} for model \S+ Expected \[(?P<want>[-\d, ]*)\], "
        r"got \[(?P<got>[-\d, ]*)\]\.?\s*(?P<note>NOTE)?",
        _shape,
        sample="[request id: <id_unknown>] unexpected shape for input 'points' for model 'var_rows'. "
        "Expected [-1,3], got [3].",
    ),
    pattern(
        rf"unexpected shape for input {NAME}",
        Cause("wrong-shape", None, '"{name}" has the wrong shape', DESCRIBE, "{name}"),
        sample="unexpected shape for input 'x' for model 'net'.",
    ),
    Rows("batch-size")(
        r"(?:infer_trtis|nvinferserver|NVDSINFER|triton_err_str).{0,300}batch[- ]size must be <= (?P<limit>\d+)",
        "DeepStream always sends a batch dimension, so its batch really is over the model's limit of {limit}",
        "Raise max_batch_size in config.pbtxt, or lower the batch size of nvinferserver and nvstreammux.",
        cause="over-limit",
        sample="triton_err_str:Invalid argument, err_msg:inference request batch-size must be <= 2 for 'cars'",
    ),
    Rows("wrong-shape")(
        r"batch[- ]size must be <= (?P<limit>\d+)",
        "an input has no batch dimension, so its first size was read as the number of rows",
        "Add one, as array[None] does.",
        Cause(
            "batch-size",
            "over-limit",
            "the batch really is over the limit of {limit}",
            f"Split it, as {command('send', option('--batch-size', 'auto'))} does, or raise max_batch_size.",
        ),
        cause="missing-batch-dim",
        sample="[request id: <id_unknown>] inference request batch-size must be <= 8 for 'iris'",
    ),
    pattern(
        rf"(?<!\S){NAME} batch size does not match other inputs",
        Cause(
            "inputs-disagree",
            "row-count",
            'the inputs differ in their first dimension; "{name}" is only where Triton noticed',
            "Give every input the same number of rows.",
        ),
        Cause("wrong-shape", "missing-batch-dim", "one input has no batch dimension", "Add one, as array[None] does."),
        sample="[request id: <id_unknown>] input 'input_ids' batch size does not match other inputs for 'bert_like'",
    ),
    pattern(
        rf"input {NAME} has no shape but model requires batch",
        Cause(
            "wrong-shape",
            "missing-batch-dim",
            '"{name}" is a scalar, and the model batches',
            "Send it as [1, 1].",
            "{name}",
        ),
        sample="[request id: <id_unknown>] input 'features' has no shape but model requires batch dimension for 'iris'",
    ),
    pattern(
        rf"All input dimensions should be specified for input {NAME}",
        Cause(
            "invalid-shape",
            "wildcard",
            'the shape of "{name}" has a -1, which belongs only in a signature',
            COUNT,
            "{name}",
        ),
        sample="[request id: <id_unknown>] All input dimensions should be specified for input 'grid' for model "
        "'var_grid', got [1,-1,2]",
    ),
    pattern(
        rf"input {NAME} data-?type is '(?:<invalid>|INVALID)'|invalid datatype for input (?P<name_2>\S*)",
        Cause(
            "invalid-dtype",
            "spelling",
            "a datatype is misspelt",
            "Write FP32, INT64 or BYTES: not TYPE_FP32, float32 or STRING.",
        ),
        sample="invalid datatype for input text",
    ),
    pattern(
        rf"input (?:{NAME} )?data-?type is '(?P<got>\w+)',? (?:but )?model (?:\S+ )?expects '(?P<want>\w+)'",
        Cause(
            "wrong-dtype",
            None,
            "an input is declared as {got}, and the model takes {want}",
            "Cast it with astype(), and declare {want}; Triton doesn't convert.",
            "{name}",
        ),
        sample="[request id: <id_unknown>] inference input 'features' data-type is 'FP64', but "
        "model 'iris' expects 'FP32'",
    ),
    Pattern(
        rf"input byte size mismatch for input {NAME} for model \S+ Expected (?P<want>\d{{1,20}}), "
        rf"got (?P<got>\d{{1,20}})",
        _byte_size,
        sample="[request id: <id_unknown>] input byte size mismatch for input 'features' for model 'iris'. "
        "Expected 16, got 0",
    ),
    Pattern(
        rf"unexpected (?:total byte )?size (?P<got>\d{{1,20}}) for (?:inference )?input {NAME}, "
        rf"expecting (?P<want>\d{{1,20}})",
        _byte_size,
        sample="unexpected total byte size 96 for input 'x', expecting 48",
    ),
    pattern(
        r"(?:unexpected inference input|unknown request input name|unexpected input(?= '\S+' in request header)) "
        + NAME,
        Cause(
            "unknown-input", None, 'the model has no input "{name}"', f"Names are case-sensitive. {DESCRIBE}", "{name}"
        ),
        sample="unexpected inference input 'echo' for model 'iris'",
    ),
    pattern(
        rf"input {NAME} does not exist in request",
        replace(_MISSING, message='the model reads "{name}", and the request has no such input', tensor="{name}"),
        sample="input 'mask' does not exist in request",
    ),
    pattern(
        rf"unexpected inference output {NAME}",
        Cause("unknown-output", None, 'the model has no output "{name}"', DESCRIBE, "{name}"),
        sample="unexpected inference output 'y' for model 'iris'",
    ),
    pattern(
        r"missing required input\(s\) \[(?P<names>'[^\]]{1,500})\]",
        replace(_MISSING, message="the request has no {names}"),
        replace(_EXTRA, cause="other-name", message="{names} was sent under another name"),
        Cause("wrong-envelope", None, "the body is empty, or in another format", FORMAT),
        sample="[request id: <id_unknown>] expected 1 inputs but got 0 inputs for model 'iris'. "
        "Got input(s) [], but missing required input(s) ['features']. Please provide all required input(s).",
    ),
    Pattern(
        r"expected (?:number of inputs between \d+ and )?(?P<want>\d{1,9}) (?:inputs )?but got (?P<got>\d{1,9}) inputs",
        _input_count,
        sample="[request id: <id_unknown>] expected 1 inputs but got 2 inputs for model 'iris'. Got input(s) "
        "['label','features'], but missing required input(s) ]. Please provide all required input(s).",
    ),
    pattern(
        rf"(?:in|out)put {NAME} already exists in request",
        Cause("duplicate-name", None, '"{name}" is in the request twice', "Name it once.", "{name}"),
        sample="[request id: <id_unknown>] input 'features' already exists in request",
    ),
    Rows("wrong-count")(
        r"[Ss]hape does not match true shape|'data' field: output buffer unavailable",
        "an input has more or fewer values than its declared shape holds",
        COUNT,
        Cause("ragged-rows", None, "the rows differ in length", "Pad them to one length."),
        Cause(
            "wrong-shape",
            "older-release",
            "it went to /generate on a Triton older than 2.51, which refuses any list of several numbers",
            "Use /infer for it, or upgrade the server.",
        ),
        sample="Unable to parse 'data': Shape does not match true shape of 'data' field",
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
        sample="[request id: <id_unknown>] expected 2 string elements for inference input 'text' for model "
        "'text_echo', got 1",
    ),
)
