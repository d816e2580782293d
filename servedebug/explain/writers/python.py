"""What NumPy, pandas, scikit-learn, the tree libraries and image decoders raise in a model's Python code."""

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    Rows,
    pattern,
)

_shape = Rows("wrong-shape")
_name = Rows("unknown-input")
_type = Rows("wrong-value-type")
_SHAPE = f"Compare the request with {command('describe')}; `check` names the dimension at fault."

PATTERNS = (
    _shape(
        r"X has (?P<got>\d+) features(?: per sample)?[,;] (?:but \w+ is )?expecting (?P<want>\d+)|"
        r"Feature shape mismatch, expected: (?P<want_2>\d+), got:? (?P<got_2>\d+)|"
        r"number of features in data \((?P<got_3>\d+)\) is not the same as it was in training data \((?P<want_3>\d+)\)",
        "a row has {got} features, and the model was trained on {want}",
        "Send each row with the {want} features of training, in their order, as the shape [rows, {want}].",
    ),
    Rows("wrong-header")(
        r"Expected 2D array, got scalar array",
        "the model got no table at all, as when the server passes on a body that it didn't read as JSON",
        "Send exactly -H 'Content-Type: application/json'. curl's default and a charset both prevent it.",
        Cause("wrong-envelope", None, "the rows are under another key, or are objects", "Send a list of lists."),
        cause="content-type",
    ),
    _shape(
        r"Expected 2D array, got 1D array|Please reshape the input data (?:X )?into 2-dimensional|"
        r"Expected a 2-dimensional container but got|Input numpy\.ndarray or list must be 2 dimensional",
        "the model takes a table, and got a flat list",
        "Send one sample as [[...]], with the shape [1, features].",
        cause="missing-batch-dim",
    ),
    _shape(
        r"Found array with dim (?P<got>\d+)",
        "the model takes a table of 2 dimensions, and got {got}",
        "Remove the extra nesting, or flatten each sample.",
    ),
    _shape(
        r"Found array with 0 (?P<what>sample|feature)\(s\)",
        "the model got a table with no {what}s",
        "Check that the request has data, and that no step before the model drops all of it.",
    ),
    _name(
        r"feature names should match those that were passed during fit|feature_names mismatch|"
        r"columns are missing: |are in the \[columns\]|'\] not in index|data did not contain feature names",
        "the table's columns aren't those of training, by name or in order",
        "Send the training columns under their own names, in their order.",
    ),
    Rows("wrong-envelope")(
        r"Specifying the columns using strings is only supported for",
        "the pipeline picks columns by name, and got a plain array",
        'Send one input a column, with "parameters": {{"content_type": "pd"}} on the request.',
    ),
    Rows("wrong-envelope")(
        r"If using all scalar values, you must pass an index|DataFrame constructor not properly called",
        "the model builds a DataFrame, and got a single value where it takes a list for each column",
        'Send each column as a list, such as {{"age": [39]}}, or a list of records.',
    ),
    _shape(
        r"\b(?P<want>\d+) columns passed, passed data had (?P<got>\d+) columns|"
        r"Shape of passed values is \(\d+, (?P<got_2>\d+)\), indices imply \(\d+, (?P<want_2>\d+)\)",
        "a row has {got} values, and the table has {want} columns",
        "Send a value for each column.",
    ),
    Rows("inputs-disagree")(
        r"All arrays must be of the same length|must have the same (?:sequence )?length|different row lengths",
        "inputs that belong together differ in length",
        "Build them from the same rows, and pad them alike.",
    ),
    Rows("non-finite")(
        r"Input (?:X )?contains (?:NaN|infinity)",
        "the data has null, NaN or infinity, which the model refuses",
        "Fill in missing values. A misspelt column also becomes NaN.",
    ),
    Rows("model-failed")(
        r"Found unknown categories (?P<values>\[[^\]]{0,200}\])|y contains previously unseen labels",
        "the request has a category that the model didn't see in training {values}",
        "Send a known one, in the same spelling and type.",
        cause="unknown-string",
    ),
    _type(
        r"could not convert string to float: (?P<value>.{0,60})|"
        r"invalid literal for int\(\) with base 10: (?P<value_2>.{0,60})",
        "text stands where the code takes a number: {value}",
        "Send numbers there, and check the order of the columns.",
    ),
    _type(
        r"(?:float|int)\(\) argument must be a string.{0,60}not 'NoneType'",
        "the code got None where it takes a number: a null in the data, or a look-up that found nothing",
        "Fill in missing values, and check that every id is known to the model.",
    ),
    _type(
        r"Trying to coerce float values to integers",
        "a column that is declared as an integer holds fractions",
        "Declare it as FP32 or FP64, or round the values.",
    ),
    _type(
        r"Invalid isoformat string: (?P<value>.{0,60})",
        "a date isn't in ISO 8601: {value}",
        "Write it as 2024-05-01T12:00:00.",
    ),
    _type(
        r"(?:float|int)\(\) argument must be a string.{0,60}not '(?P<kind>\w+)'",
        "a {kind} stands where the code takes a number",
        "Send plain lists of numbers.",
    ),
    _type(
        r"DataFrame\.dtypes for data must be int, float|pandas dtypes must be int, float or bool|"
        r"dtype='numeric' is not compatible with arrays of bytes/strings",
        "a column is text, and the model takes only numbers or categories",
        "Encode it as in training, and declare its real type.",
    ),
    Rows("value-out-of-range")(
        r"Python integer (?P<value>-?\d+) out of bounds for (?P<type>\w+)",
        "{value} doesn't fit {type}",
        "Declare a wider type, or check the range.",
    ),
    pattern(
        r"cannot reshape array of size (?P<size>\d+) into shape ?(?P<shape>\([-\w, ]*\))",
        Cause(
            "wrong-count", None, "{size} values don't make the shape {shape}", "Send as many values as the shape holds."
        ),
        Cause("wrong-shape", None, "the tensor isn't the model's {shape}", _SHAPE),
    ),
    Rows("wrong-count")(
        r"buffer size must be a multiple of element size",
        "the number of bytes doesn't fit the type that they are read as",
        "Cast the array with astype() to the declared type before tobytes().",
    ),
    pattern(
        r"setting an array element with a sequence",
        Cause("ragged-rows", None, "the rows differ in length", "Pad them to one length."),
    ),
    _shape(
        r"operands could not be broadcast together with shapes (?P<shapes>(?:\([\d,]*\) ?){2,3})|"
        r"axes don't match array|too many indices for array|can only convert an array of size 1",
        "the model's code got an array of another shape than it was written for {shapes}",
        "Check the batch dimension and the order of the axes. A server that batches adds a first dimension.",
    ),
    Rows("undecoded-base64")(
        r"cannot identify image file|nvJPEG error|Encoded image has ambiguous format|Unrecognized image format|"
        r"!(?:_src|buf|ssize)\.empty\(\) in function|image file is truncated",
        "the model got something other than a whole image file's bytes: its base64 text, a path, or nothing",
        "Send the bytes themselves, as binary data, or decode the base64 in the model.",
    ),
    Rows("invalid-base64")(
        r"Incorrect padding|Invalid base64-encoded string",
        "the model decodes base64, and the text isn't that",
        "Send base64.b64encode(data).decode(), with no b' or data: before it.",
    ),
    Rows("invalid-text")(
        r"'(?P<codec>utf-8|ascii)' codec can't decode byte",
        "bytes that aren't {codec} were read as text: an image or a compressed body, or text in another encoding",
        "Send binary data as binary or as base64. In a model, call decode('utf-8') on each string, not astype(str).",
    ),
    _type(
        r"[Tt]ext input must (?:be )?of type `?str|TextEncodeInput must be|TextInputSequence must be str",
        "the tokenizer got bytes, an array or a nested list, where it takes strings",
        "In the model, flatten the input and call decode() on each element.",
    ),
)
