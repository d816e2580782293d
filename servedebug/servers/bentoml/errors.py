"""BentoML's error texts, most of them pydantic's."""

from servedebug.servers.common_errors import NOT_JSON
from servedebug.servers.patterns import Cause, pattern

_FORM = Cause(
    "wrong-header",
    "content-type",
    "curl's -d sent a form content type, so the JSON wasn't read",
    "Add -H 'Content-Type: application/json'.",
)
_MISSING = Cause(
    "missing-input",
    None,
    "a required field is missing or misspelt",
    "Key the body by the names that `servedebug describe` lists.",
)

PATTERNS = (
    pattern(
        r"\"loc\": ?\[(?P<place>[^\]]{0,200})\], ?\"msg\": ?\"Field required",
        _MISSING._replace(message="the request has no {place}"),
        _FORM,
    ),
    pattern(r"[Ff]ield required", _MISSING, _FORM),
    pattern(
        r"Input should be a valid (?:array|list)|value is not a valid list",
        Cause(
            "wrong-shape",
            "missing-batch-dim",
            "the API takes a list; a batchable one does even for one item",
            "Send a list, and read one item's result from element 0.",
        ),
        Cause("wrong-envelope", None, "the API takes the list as the whole body", "Send it without a key."),
    ),
    pattern(
        r"Input should be an object|expected dict not list",
        Cause(
            "wrong-envelope",
            "no-envelope",
            "the API takes an object keyed by parameter name",
            "`servedebug example` prints one.",
        ),
    ),
    pattern(r"Invalid JSON|The browser \(or proxy\) sent a request", NOT_JSON),
    pattern(
        r"Expecting ndarray of shape \"?(?P<want>\([^)]{0,80}\))\"?, but \"?(?P<got>\([^)]{0,80}\))",
        Cause(
            "wrong-shape",
            None,
            "the array is {got}, and the API takes {want}",
            "Send that shape, batch dimension included.",
        ),
    ),
    pattern(
        r"Expecting ndarray of dtype|could not convert string to float|invalid literal for int|"
        r"Input should be a valid (?:string|integer|number|boolean)",
        Cause("wrong-value-type", None, "a value has the wrong type", "`servedebug check` names it."),
    ),
    pattern(
        r"Input should be (?:greater|less|')|should have at (?:least|most)|should match pattern|"
        r"Extra inputs are not permitted",
        Cause(
            "schema-violation", None, "a value breaks a constraint of the API's schema", "`servedebug check` names it."
        ),
    ),
    pattern(
        r"An unexpected error has occurred, please check the server log|error has occurred in BentoML user code",
        Cause(
            "model-failed",
            None,
            "the service raised an exception, which only its log shows",
            "`servedebug check` finds the usual causes: an integer overflow, or null in a tensor.",
        ),
        Cause("value-out-of-range", None, "a value doesn't fit the tensor's integer type", "Check the range."),
    ),
)
