"""What NumPy, pandas, scikit-learn, the tree libraries and image decoders raise in a model's Python code."""

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    MODEL_CODE,
    RELEASES_DIFFER,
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
        sample="ValueError: X has 2 features, but LinearRegression is expecting 3 features as input.",
    ),
    Rows("wrong-header")(
        r"Expected 2D array, got scalar array",
        "the model got no table at all, as when the server passes on a body that it didn't read as JSON",
        "Send exactly -H 'Content-Type: application/json'. curl's default and a charset both prevent it.",
        Cause("wrong-envelope", None, "the rows are under another key, or are objects", "Send a list of lists."),
        cause="content-type",
        sample="ValueError: Expected 2D array, got scalar array instead: array=1. Reshape your data either using "
        "array.reshape(-1, 1) if your data has a single feature or array.reshape(1, -1) if it "
        "contains a single sample.",
    ),
    _shape(
        r"Expected 2D array, got 1D array|Please reshape the input data (?:X )?into 2-dimensional|"
        r"Expected a 2-dimensional container but got|Input numpy\.ndarray or list must be 2 dimensional",
        "the model takes a table, and got a flat list",
        "Send one sample as [[...]], with the shape [1, features].",
        cause="missing-batch-dim",
        sample="ValueError: Expected 2D array, got 1D array instead: array=[1 2 3]. Reshape your data either using "
        "array.reshape(-1, 1) if your data has a single feature or array.reshape(1, -1) if it "
        "contains a single sample.",
    ),
    _shape(
        r"Found array with dim (?P<got>\d+)",
        "the model takes a table of 2 dimensions, and got {got}",
        "Remove the extra nesting, or flatten each sample.",
        sample="ValueError: Found array with dim 3, while dim <= 2 is required by LinearRegression.",
    ),
    _shape(
        r"Found array with 0 (?P<what>sample|feature)\(s\)",
        "the model got a table with no {what}s",
        "Check that the request has data, and that no step before the model drops all of it.",
        sample="ValueError: Found array with 0 sample(s) (shape=(0, 3)) while a minimum of 1 is required by "
        "LinearRegression.",
    ),
    _name(
        r"feature names should match those that were passed during fit|feature_names mismatch|"
        r"columns are missing: |are in the \[columns\]|'\] not in index|data did not contain feature names",
        "the table's columns aren't those of training, by name or in order",
        "Send the training columns under their own names, in their order.",
        sample="ValueError: The feature names should match those that were passed during fit. "
        "Feature names unseen at fit time: - years Feature names seen at fit time, yet now missing: - age",
    ),
    Rows("wrong-envelope")(
        r"Specifying the columns using strings is only supported for",
        "the pipeline picks columns by name, and got a plain array",
        'Send one input a column, with "parameters": {{"content_type": "pd"}} on the request.',
        sample="ValueError: Specifying the columns using strings is only supported for dataframes.",
    ),
    Rows("wrong-envelope")(
        r"If using all scalar values, you must pass an index|DataFrame constructor not properly called",
        "the model builds a DataFrame, and got a single value where it takes a list for each column",
        'Send each column as a list, such as {{"age": [39]}}, or a list of records.',
        sample="ValueError: If using all scalar values, you must pass an index",
    ),
    _shape(
        r"\b(?P<want>\d+) columns passed, passed data had (?P<got>\d+) columns|"
        r"Shape of passed values is \(\d+, (?P<got_2>\d+)\), indices imply \(\d+, (?P<want_2>\d+)\)",
        "a row has {got} values, and the table has {want} columns",
        "Send a value for each column.",
        sample="ValueError: 2 columns passed, passed data had 3 columns",
    ),
    Rows("inputs-disagree")(
        r"All arrays must be of the same length|must have the same (?:sequence )?length|different row lengths",
        "inputs that belong together differ in length",
        "Build them from the same rows, and pad them alike.",
        sample="All arrays must be of the same length",
    ),
    Rows("non-finite")(
        r"Input (?:X )?contains (?:NaN|infinity)",
        "the data has null, NaN or infinity, which the model refuses",
        "Fill in missing values. A misspelt column also becomes NaN.",
        sample="ValueError: Input X contains NaN.",
    ),
    Rows("model-failed")(
        r"Found unknown categories (?P<values>\[[^\]]{0,200}\])|y contains previously unseen labels",
        "the request has a category that the model didn't see in training {values}",
        "Send a known one, in the same spelling and type.",
        cause="unknown-string",
        sample="ValueError: Found unknown categories ['b'] in column 0 during transform",
    ),
    _type(
        r"could not convert string to float: (?P<value>.{0,60})|"
        r"invalid literal for int\(\) with base 10: (?P<value_2>.{0,60})",
        "text stands where the code takes a number: {value}",
        "Send numbers there, and check the order of the columns.",
        sample="ValueError: could not convert string to float: 'red'",
    ),
    _type(
        r"(?:float|int)\(\) argument must be a string.{0,60}not 'NoneType'",
        "the code got None where it takes a number: a null in the data, or a look-up that found nothing",
        "Fill in missing values, and check that every id is known to the model.",
        sample="TypeError: float() argument must be a string or a real number, not 'NoneType'",
    ),
    _type(
        r"Trying to coerce float values to integers",
        "a column that is declared as an integer holds fractions",
        "Declare it as FP32 or FP64, or round the values.",
        sample="ValueError: Trying to coerce float values to integers",
    ),
    _type(
        r"Invalid isoformat string: (?P<value>.{0,60})",
        "a date isn't in ISO 8601: {value}",
        "Write it as 2024-05-01T12:00:00.",
        sample="ValueError: Invalid isoformat string: '1 May'",
    ),
    _type(
        r"(?:float|int)\(\) argument must be a string.{0,60}not '(?P<kind>\w+)'",
        "a {kind} stands where the code takes a number",
        "Send plain lists of numbers.",
        sample="TypeError: float() argument must be a string or a real number, not 'dict'",
    ),
    _type(
        r"DataFrame\.dtypes for data must be int, float|pandas dtypes must be int, float or bool|"
        r"dtype='numeric' is not compatible with arrays of bytes/strings",
        "a column is text, and the model takes only numbers or categories",
        "Encode it as in training, and declare its real type.",
        sample="ValueError: dtype='numeric' is not compatible with arrays of bytes/strings.Convert your data to "
        "numeric values explicitly instead.",
    ),
    Rows("value-out-of-range")(
        r"Python integer (?P<value>-?\d+) out of bounds for (?P<type>\w+)",
        "{value} doesn't fit {type}",
        "Declare a wider type, or check the range.",
        sample="OverflowError: Python integer 300 out of bounds for uint8",
    ),
    pattern(
        r"cannot reshape array of size (?P<size>\d+) into shape ?(?P<shape>\([-\w, ]*\))",
        Cause(
            "wrong-count", None, "{size} values don't make the shape {shape}", "Send as many values as the shape holds."
        ),
        Cause("wrong-shape", None, "the tensor isn't the model's {shape}", _SHAPE),
        sample="ValueError: cannot reshape array of size 5 into shape (2,3)",
    ),
    Rows("wrong-count")(
        r"buffer size must be a multiple of element size",
        "the number of bytes doesn't fit the type that they are read as",
        "Cast the array with astype() to the declared type before tobytes().",
        sample="ValueError: buffer size must be a multiple of element size",
    ),
    pattern(
        r"setting an array element with a sequence",
        Cause("ragged-rows", None, "the rows differ in length", "Pad them to one length."),
        sample="ValueError: setting an array element with a sequence. The requested array has an inhomogeneous shape "
        "after 1 dimensions. The detected shape was (2,) + inhomogeneous part.",
    ),
    _shape(
        r"operands could not be broadcast together with shapes (?P<shapes>(?:\([\d,]*\) ?){2,3})|"
        r"axes don't match array|too many indices for array|can only convert an array of size 1",
        "the model's code got an array of another shape than it was written for {shapes}",
        "Check the batch dimension and the order of the axes. A server that batches adds a first dimension.",
        sample="ValueError: operands could not be broadcast together with shapes (3,) (4,)",
    ),
    Rows("undecoded-base64")(
        r"cannot identify image file|nvJPEG error|Encoded image has ambiguous format|Unrecognized image format|"
        r"!(?:_src|buf|ssize)\.empty\(\) in function|image file is truncated",
        "the model got something other than a whole image file's bytes: its base64 text, a path, or nothing",
        "Send the bytes themselves, as binary data, or decode the base64 in the model.",
        sample="UnidentifiedImageError: cannot identify image file <_io.BytesIO object at 0x7f151d098900>",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"'(?P<kind>numpy\.ndarray|list)' object has no attribute 'decode'",
        "the code calls decode() on a whole {kind}, and not on one of its strings",
        "With a batch dimension the strings lie one level deeper. Write [text.decode() for text in array.reshape(-1)].",
        sample="AttributeError: 'numpy.ndarray' object has no attribute 'decode'",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"'ascii' codec can't encode character",
        "the code turns text into bytes as ASCII, as NumPy does for a bytes dtype, and the text has other characters",
        "Call encode('utf-8') on each string, and give the array dtype=object. For print(), set LANG=C.UTF-8.",
        sample="UnicodeEncodeError: 'ascii' codec can't encode character '\\xe9' in position 3: "
        "ordinal not in range(128)",
    ),
    Rows("invalid-base64")(
        r"Incorrect padding|Invalid base64-encoded string",
        "the model decodes base64, and the text isn't that",
        "Send base64.b64encode(data).decode(), with no b' or data: before it.",
        sample="Error: Incorrect padding",
    ),
    Rows("invalid-text")(
        r"'(?P<codec>utf-8|ascii)' codec can't decode byte",
        "bytes that aren't {codec} were read as text: an image or a compressed body, or text in another encoding",
        "Send binary data as binary or as base64. In a model, call decode('utf-8') on each string, not astype(str).",
        sample="UnicodeDecodeError: 'utf-8' codec can't decode byte 0xff in position 0: invalid start byte",
    ),
    _type(
        r"[Tt]ext input must (?:be )?of type `?str|TextEncodeInput must be|TextInputSequence must be str",
        "the tokenizer got bytes, an array or a nested list, where it takes strings",
        "In the model, flatten the input and call decode() on each element.",
        sample="TypeError: TextInputSequence must be str",
    ),
    _shape(
        r"could not broadcast input array from shape (?P<got>\([\d, ]*\)) into shape (?P<want>\([\d, ]*\))",
        "the code copies an array of {got} into a place for {want}",
        "Resize or transpose the data first, and check the batch dimension.",
        sample="ValueError: could not broadcast input array from shape (3,224,224) into shape (224,224,3)",
    ),
    Rows("inputs-disagree")(
        r"all input arrays must have the same shape|"
        r"all the input array dimensions (?:except )?for the concatenation axis must match|"
        r"all the input arrays must have same number of dimensions",
        "the code joins arrays of different shapes, such as the images or texts of one batch",
        "Resize or pad them to one shape first.",
        sample="ValueError: all input arrays must have the same shape",
    ),
    Rows("wrong-count", "empty")(
        r"need at least one array to (?:concatenate|stack)|zero-size array to reduction operation|"
        r"attempt to get arg(?:max|min) of an empty sequence|expects a non-empty TensorList",
        "the code got nothing to work on: an empty input, or a step before it that found nothing",
        "Handle the empty case, as a picture with no detections gives it.",
        sample="ValueError: need at least one array to concatenate",
    ),
    _type(
        r"ufunc '\w+' (?:not supported for the input types|did not contain a loop with signature)",
        "the code computes on an array of strings or objects",
        "Send numbers with a numeric type, or convert them with astype(float).",
        sample="TypeError: ufunc 'isnan' not supported for the input types",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"a bytes-like object is required, not 'str'|'(?:numpy\.)?bytes_?' object has no attribute 'encode'|"
        r"'(?:numpy\.)?str_?' object has no attribute 'decode'|cannot use a string pattern on a bytes-like object|"
        r"can only concatenate str \(not \"bytes\"\)|can't concat str to bytes",
        "the code mixes bytes and text; a server hands a model its strings as bytes",
        "Call decode() once on each string that comes in, and encode() on each that goes out.",
        sample="TypeError: a bytes-like object is required, not 'str'",
    ),
    _shape(
        r"Invalid number of channels in input image|Bad number of channels",
        "OpenCV got an image with another number of channels: grey, RGBA, channels-first, or with a batch dimension",
        "Pass it one image at a time, as [height, width, 3].",
        sample="error: (-2:Unspecified error) in function 'CvtHelper' > Invalid number of channels in input image:",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"Expected Ptr<cv::UMat> for argument|is not a numpy array, neither a scalar|"
        r"src data type = \w+ is not supported",
        "OpenCV got something other than a NumPy array of a type that it takes",
        "Pass it a contiguous array of uint8 or float32. Decode a file's bytes with cv2.imdecode() first.",
        sample="error: (-5:Bad argument) in function 'resize' > Overload resolution failed: > - src is not a numpy "
        "array, neither a scalar",
    ),
    _type(
        r"Not supported type for data\.<class '(?P<kind>[\w.]+)'>|can not initialize DMatrix from (?P<kind_2>\w+)",
        "XGBoost got a {kind}, and takes a table of numbers",
        "Convert it with np.asarray() or pd.DataFrame(), with one row for each sample.",
        sample="TypeError: Not supported type for data.<class 'xgboost.core.DMatrix'>",
    ),
    Rows("model-failed", RELEASES_DIFFER)(
        r"Invalid type for: `(?P<name>\w+)`, expecting one of the",
        "XGBoost got its parameter {name} in a type that this release refuses; the server sets it, and not the request",
        "Upgrade the serving runtime, or pass {name} as a number.",
        sample="json_utils.h:46: Invalid type for: `nthread`, expecting one of the: {``Integer`}, got: `String`",
    ),
)
