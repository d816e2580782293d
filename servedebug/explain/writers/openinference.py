"""The error texts that the Python servers of the Open Inference Protocol share, most of them FastAPI's."""

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    Rows,
    pattern,
)
from servedebug.explain.writers.json_parsers import NOT_JSON

PATTERNS = (
    Rows("wrong-method")(
        r"Model with name \S+:(?P<verb>predict|explain) does not exist",
        'the server took ":{verb}" for a part of the model\'s name, as it does when the request is a GET',
        "Use POST. A redirect, as from http to https, can turn a POST into a GET.",
        cause="get",
        sample="Model with name iris:predict does not exist.",
    ),
    Rows("unknown-model")(
        r"Model (?:with name )?(?P<name>\S+) (?:not found|does not exist)|Model not found: (?P<name_2>[^\s\"]+)|"
        r"Model with requested name is not found",
        'the server has no model "{name}"',
        f"{command('describe')} lists them. The name is the model's own, which needn't be the deployment's.",
        sample="Model with name iris does not exist.",
    ),
    Rows("model-unavailable")(
        r"Model (?:with name )?(?P<name>\S+)(?: with version \S+)? is not ready",
        '"{name}" is still loading, or failed to',
        "Look in the server's log.",
        sample="Model with name iris is not ready.",
    ),
    pattern(
        r"Input should be 'BOOL', 'UINT8'",
        Cause("invalid-dtype", "spelling", "a datatype is misspelt", "Write FP32, INT64 or BYTES."),
        sample="Input should be 'BOOL', 'UINT8', 'UINT16', 'UINT32', 'UINT64', 'INT8', 'INT16', 'INT32', 'INT64', "
        "'FP16', 'FP32', 'FP64' or 'BYTES'",
    ),
    pattern(
        r"JSON decode error|Unrecognized request format",
        NOT_JSON,
        Cause(
            "wrong-framing",
            "binary-extension",
            "the body uses Triton's binary extension",
            "Pass binary_data=False in tritonclient.",
        ),
        sample="JSON decode error",
    ),
    pattern(
        r"Input should be a valid dictionary or object|value is not a valid dict",
        Cause(
            "wrong-header", "content-type", "the body wasn't read as JSON", "Send -H 'Content-Type: application/json'."
        ),
        Cause(
            "wrong-envelope",
            None,
            "an input, an output or the parameters aren't an object",
            f"{command('check')} names which.",
        ),
        sample="Input should be a valid dictionary or object to extract fields from",
    ),
    Rows("wrong-envelope")(
        r"[\"']loc[\"']: ?[\[(][\"']body[\"'], ?(?:[\"']InferenceRequest[\"'], ?)?[\"']inputs[\"'][\])]",
        'the body has no list of "inputs", so it may be a V1 body at a V2 URL',
        f'Send {{{{"inputs": [{{{{"name", "shape", "datatype", "data"}}}}]}}}}; '
        f"{command('fix')} converts other formats.",
        cause="other-format",
        sample='{"type":"missing","loc":["body","inputs"],"msg":"Field required"}',
    ),
    Rows("wrong-envelope")(
        r"[\"']loc[\"']: ?[\[(][\"']body[\"'](?P<place>[^\])]{0,200})[\])]",
        "the field at body{place} is missing, or of the wrong type",
        "Correct that field. In a V2 request, each input needs a name, a shape, a datatype and data.",
        sample='{"type":"missing","loc":["body","inputs",0,"shape"],"msg":"Field required"}',
    ),
    Rows("wrong-shape")(
        r"Invalid (?:input shape|number of shape dimensions) - Expected: (?P<want>[^;]{1,80}); Actual: "
        r"(?P<got>[^;\"]{1,80})",
        "an input is {got}, and the model takes {want}",
        "Send that shape, batch dimension included.",
        sample="Invalid number of shape dimensions - Expected: (1,300); Actual: (3)",
    ),
    Rows("wrong-dtype")(
        r"Invalid input precision - Expected: (?P<want>\w+); Actual: (?P<got>\w+)",
        "an input is {got}, and the model takes {want}",
        "Cast it, and declare the model's type.",
        sample="Invalid input precision - Expected: FP32; Actual: FP64",
    ),
    Rows("missing-input")(
        r"Missing input with specific name - Required input: (?P<tensor>[^\s\"]{1,200})",
        'the request has no "{tensor}"',
        "`servedebug describe MODEL` lists the inputs.",
        sample="Missing input with specific name - Required input: data",
    ),
)
