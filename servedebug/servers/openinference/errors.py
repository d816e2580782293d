"""The error texts of MLServer, KServe and SageMaker."""

from servedebug.servers.common_errors import NOT_JSON
from servedebug.servers.patterns import Cause, pattern, wrapper

PATTERNS = (
    pattern(
        r"Model (?P<name>\S+) with version (?P<version>\S+) not found",
        Cause("unknown-version", None, '"{name}" has no version {version}', "Leave the version out."),
    ),
    pattern(
        r"Model (?:with name )?(?P<name>\S+) (?:not found|does not exist)",
        Cause("unknown-model", None, 'the server has no model "{name}"', "`servedebug describe` lists them."),
    ),
    pattern(
        r"Model (?:with name )?(?P<name>\S+) is not ready",
        Cause("model-unavailable", None, '"{name}" is still loading, or failed to', "Look in the server's log."),
    ),
    pattern(
        r"Input should be 'BOOL', 'UINT8'",
        Cause("invalid-dtype", "spelling", "a datatype is misspelt", "Write FP32, INT64 or BYTES."),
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
    ),
    pattern(
        r"Input should be a valid dictionary or object",
        Cause(
            "wrong-header", "content-type", "the body wasn't read as JSON", "Send -H 'Content-Type: application/json'."
        ),
        Cause(
            "wrong-envelope",
            None,
            "an input, an output or the parameters aren't an object",
            "`servedebug check` names which.",
        ),
    ),
    pattern(
        r"\"loc\": ?\[\"body\"(?P<place>[^\]]{0,200})\]",
        Cause(
            "wrong-envelope",
            None,
            "the field at body{place} is missing, or of the wrong type",
            "Each input needs a name, a shape, a datatype and data.",
        ),
    ),
    pattern(
        r"Expected \"instances\" (?:or \"inputs\" )?to be a list",
        Cause("wrong-envelope", None, 'KServe\'s V1 protocol takes a list of "instances"', "Send one."),
    ),
    pattern(
        r"Unsupported (?:Media Type|content type)|Content type \S+ is not supported",
        Cause(
            "wrong-header",
            "content-type",
            "the container doesn't take that content type",
            "Pass ContentType='application/json'.",
        ),
    ),
    wrapper(
        r"\(ModelError\) when calling the InvokeEndpoint",
        Cause(
            "model-failed",
            "sagemaker",
            "SageMaker passed on an error from the container, in a text that isn't known here",
            "The endpoint's CloudWatch log has the whole of it.",
        ),
    ),
)
