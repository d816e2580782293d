"""What JSON parsers say of a request's body: RapidJSON, which the C++ servers use, and Python's."""

from dataclasses import replace

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    pattern,
)

_DUMPS = "Write the body with json.dumps(), or pass the dictionary to requests.post(json=...)."
_SHELL = Cause(
    "invalid-json",
    "shell-quotes",
    "a shell changed the body's quotes; cmd.exe and PowerShell don't treat ' as quoting",
    "Put the body in a file and send it with `curl --data-binary @FILE`.",
)
_REPR = Cause(
    "invalid-json",
    "python-repr",
    "the body is str() of Python data, with single quotes, True, None or array(...)",
    _DUMPS,
)
NOT_JSON = Cause(
    "invalid-json",
    None,
    "the body isn't valid JSON",
    f"{command('check')} shows the line and column, and `fix` mends most such faults.",
)
ENCODED_TWICE = Cause(
    "double-encoded", None, "the JSON is encoded twice", "Use json=body or data=json.dumps(body), not both."
)

PATTERNS = (
    pattern(
        r"The document is empty|Input is a zero-length, empty document",
        Cause(
            "invalid-json",
            "empty",
            "the body is empty",
            "Check that the file after curl's @ exists, and that the client sends a body.",
        ),
        sample="JSON Parse error: The document is empty",
    ),
    pattern(
        r"Invalid value\.? at (?:offset: )?0\b",
        _SHELL,
        Cause(
            "invalid-json",
            "not-json",
            "the body is no JSON at all: a file's name, a form, UTF-16 or an image",
            "Use json= in requests, and @FILE in curl.",
        ),
        Cause(
            "wrong-header",
            "compressed",
            "the body is compressed, and Content-Encoding doesn't say so",
            "Send the header, or a plain body.",
        ),
        sample="JSON Parse error: Invalid value. at offset: 0",
    ),
    pattern(
        r"Missing a name for object member",
        _REPR,
        _SHELL,
        Cause("invalid-json", "trailing-comma", "there is a trailing comma or a comment", "Remove it."),
        sample="JSON Parse error: Missing a name for object member. at offset: 1",
    ),
    pattern(
        r"Number too big to be stored",
        Cause("invalid-json", "number-too-big", "a number is beyond the range of a double", "Scale it down."),
        sample="JSON Parse error: Number too big to be stored in double. at offset: 44",
    ),
    pattern(
        r"Invalid escape character|hex digit after|surrogate pair|closing quotation mark|Invalid encoding in string",
        Cause("invalid-json", "backslash", "a string has a raw line break, a lone backslash or half an emoji", _DUMPS),
        sample="JSON Parse error: Invalid escape character in string. at offset: 24",
    ),
    pattern(
        r"Expecting property name enclosed in double quotes",
        _REPR,
        _SHELL,
        sample="JSONDecodeError: Expecting property name enclosed in double quotes: line 1 column 2 (char 1)",
    ),
    pattern(
        r"(?:JSON Parse error|parse the request JSON buffer).{0,90}? at (?:offset: )?(?P<at>\d+)",
        replace(NOT_JSON, message="the body stops being JSON at byte {at}"),
        _REPR,
        sample="JSON Parse error: Invalid value. at offset: 22",
    ),
    pattern(
        r"JSON Parse error|parse the request JSON|Missing a (?:comma|colon)|Miss (?:fraction|exponent)",
        NOT_JSON,
        sample="Missing a comma or '}' after an object member.",
    ),
)
