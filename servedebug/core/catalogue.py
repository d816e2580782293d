"""Every finding code, with its documentation. Codes are added, and never renamed or removed."""

from collections.abc import Collection
from enum import IntEnum, auto
from typing import NamedTuple

from servedebug.core.advice import either, option, switch
from servedebug.core.errors import UsageError
from servedebug.core.load_codes import LOAD_CODES
from servedebug.core.text import quote, suggest


class Stage(IntEnum):
    """Where a fault shows, in the order in which a request gets there."""

    READING = auto()  # our own reading of the user's data, before there is a request
    ROUTE = auto()
    FRAMING = auto()
    SYNTAX = auto()
    ENVELOPE = auto()
    TENSOR = auto()
    MODEL = auto()


class Code(NamedTuple):
    stage: Stage
    summary: str
    advice: str


CODES = {
    "invalid-json": Code(
        Stage.SYNTAX,
        "The body isn't JSON that the server can parse.",
        "Usual causes are `str()` in place of `json.dumps()`, a shell that ate the quotes, UTF-16, comments and "
        "trailing commas. `fix` undoes them.",
    ),
    "double-encoded": Code(
        Stage.SYNTAX,
        "The body, or a part of it, is a string that holds JSON.",
        "Pass the dictionary to `requests.post(json=...)`, or the string to `data=`, and not `json=json.dumps(...)`.",
    ),
    "trailing-data": Code(
        Stage.SYNTAX,
        "Something follows the JSON document.",
        "TF Serving ignores it, and other servers refuse it. Send one document a request; name a log `.jsonl`.",
    ),
    "wrong-envelope": Code(
        Stage.ENVELOPE,
        "A key around the tensors is missing, or holds the wrong kind of value.",
        "The body may be in another server's format. `fix` converts it, and `example` prints a valid one.",
    ),
    "wrong-header": Code(
        Stage.FRAMING,
        "Content-Encoding or Content-Type doesn't match the body.",
        "Send the header that the finding names. Give `check` your request's headers with `-H`.",
    ),
    "wrong-framing": Code(
        Stage.FRAMING,
        "The binary part of the body isn't where, or as long as, the request says.",
        "Inference-Header-Content-Length is the length of the JSON alone, and `binary_data_size` is in bytes.",
    ),
    "too-large": Code(
        Stage.FRAMING,
        "The request is over the server's default size limit.",
        "Send fewer rows at a time, use the binary extension, or raise the server's limit.",
    ),
    "wrong-url": Code(
        Stage.ROUTE,
        "The server has no inference endpoint at this URL.",
        "Triton takes `POST /v2/models/NAME/infer`, and TF Serving `POST /v1/models/NAME:predict`.",
    ),
    "wrong-method": Code(
        Stage.ROUTE,
        "The model or signature can't be called in this way.",
        "Use POST, the verb that fits the signature, and a streaming endpoint for a decoupled model.",
    ),
    "unknown-model": Code(
        Stage.ROUTE,
        "The server has no model of this name.",
        "Names are case-sensitive. `describe` lists them.",
    ),
    "unknown-version": Code(
        Stage.ROUTE,
        "The model has no such version or label.",
        "Leave the version out to get the latest. `describe MODEL` lists those that are served.",
    ),
    "model-unavailable": Code(
        Stage.ROUTE,
        "The server knows the model, and isn't serving it.",
        "It failed to load, was unloaded or is still loading. `describe` shows the server's reason.",
    ),
    "unknown-signature": Code(
        Stage.ENVELOPE,
        "The request doesn't select a signature that the model has.",
        "Set `signature_name` to one that `describe MODEL` lists.",
    ),
    "unknown-input": Code(
        Stage.TENSOR,
        "The request has an input that the model doesn't.",
        "Use the names that `describe MODEL` lists: the signature's keys, not the graph's tensor names.",
    ),
    "missing-input": Code(
        Stage.TENSOR,
        "A required input isn't in the request.",
        "Send every input, even one used only in training.",
    ),
    "unknown-output": Code(
        Stage.TENSOR,
        "The request asks for an output that the model doesn't have.",
        "Use a name that `describe MODEL` lists, or ask for none to get them all.",
    ),
    "duplicate-name": Code(
        Stage.TENSOR,
        "An input or output is named twice.",
        "Name each once; several samples go in one batch.",
    ),
    "duplicate-key": Code(
        Stage.ENVELOPE,
        "A JSON object has the same key twice.",
        "The server reads only one of them. Remove the other.",
    ),
    "ignored-key": Code(
        Stage.ENVELOPE,
        "The server ignores a key or value of the request.",
        "It is usually misspelt or in the wrong place. Correct or remove it.",
    ),
    "invalid-dtype": Code(
        Stage.ENVELOPE,
        "The declared data type isn't one that the protocol has.",
        "Write FP32, INT64 or BYTES: not `TYPE_FP32`, `float32` or `STRING`.",
    ),
    "wrong-dtype": Code(
        Stage.TENSOR,
        "The declared data type isn't the model's.",
        "Servers don't convert. NumPy and pandas default to 64 bits, so cast with `astype`.",
    ),
    "unsupported-dtype": Code(
        Stage.TENSOR,
        "An input's type can't travel in this form of request.",
        "FP16 and BF16 need Triton's binary extension. On TF Serving, 16-bit floats, uint16 and complex need gRPC.",
    ),
    "unwritable-output": Code(
        Stage.TENSOR,
        "The model can run, and the server can't write its answer in the form asked for.",
        "Ask Triton for binary output. On TF Serving, use `inputs` in place of `instances`, or gRPC.",
    ),
    "invalid-shape": Code(
        Stage.ENVELOPE,
        "The declared shape is missing, or isn't a list of sizes.",
        "A request states real sizes; -1 belongs only in a signature.",
    ),
    "wrong-shape": Code(
        Stage.TENSOR,
        "A tensor's shape doesn't fit the signature.",
        "`cause` says how: a batch dimension, channel order, padding and so on. Triton refuses it. TF Serving "
        "doesn't check, so the model may fail, answer wrongly or happen to cope.",
    ),
    "wrong-count": Code(
        Stage.ENVELOPE,
        "The number of values or bytes isn't what the declared shape and type need.",
        "Take the shape from the array itself. Twice the bytes means 64-bit data declared as 32-bit.",
    ),
    "ragged-rows": Code(
        Stage.TENSOR,
        "The rows of a tensor differ in length.",
        "Pad them to one length, or send them one at a time.",
    ),
    "nesting-mismatch": Code(
        Stage.TENSOR,
        "The nesting of `data` contradicts the declared shape.",
        "The server flattens the lists and trusts the shape, which scrambles the values. Transpose the data.",
    ),
    "batch-size": Code(
        Stage.TENSOR,
        "The batch is larger than the model allows, or empty.",
        f"`send {option('--batch-size', 'auto')}` splits a large request and joins the answers.",
    ),
    "inputs-disagree": Code(
        Stage.TENSOR,
        "Inputs that belong together differ in rows or length.",
        "Build them all from the same samples, and repeat a setting for each row.",
    ),
    "wrong-value-type": Code(
        Stage.TENSOR,
        "A value is of the wrong kind for its tensor: `1.0` in an integer, a quoted number, null.",
        "Cast the array before `tolist()`. `fix` converts the values that survive it.",
    ),
    "value-out-of-range": Code(
        Stage.TENSOR,
        "A value doesn't fit its data type, or the range in the schema.",
        "Where the server accepts it, it wraps around or becomes infinite. Scale the values, or widen the type.",
    ),
    "lost-precision": Code(
        Stage.TENSOR,
        "A value has more digits than the model's type holds.",
        "float32 holds whole numbers exactly only up to 16,777,216. "
        f"Send ids as integers, or let {switch('--unsafe')} round them.",
    ),
    "non-finite": Code(
        Stage.TENSOR,
        "A tensor holds NaN or infinity.",
        "It spreads through most models. Fill in missing values first.",
    ),
    "suspect-values": Code(
        Stage.MODEL,
        "The values pass every check, and look like a mistake.",
        "Examples are a picture reshaped in place of transposed, a swapped mask, and integer bytes read as floats.",
    ),
    "invalid-text": Code(
        Stage.TENSOR,
        "A string isn't valid UTF-8.",
        "Save the file as UTF-8, and send binary data as bytes.",
    ),
    "invalid-base64": Code(
        Stage.ENVELOPE,
        "A `b64` value can't be decoded.",
        "Use `base64.b64encode(data).decode()`: the standard alphabet, with no prefix.",
    ),
    "undecoded-base64": Code(
        Stage.MODEL,
        "The model receives base64 text, not the bytes that it stands for.",
        'TF Serving decodes only `{"b64": ...}`, and Triton never decodes. Ignore this if the model does so itself.',
    ),
    "invalid-parameter": Code(
        Stage.ENVELOPE,
        "A request, input or output parameter has a value that the server refuses.",
        "Give it the type that the finding names.",
    ),
    "wrong-sequence": Code(
        Stage.TENSOR,
        "The sequence parameters don't fit the model.",
        "A stateful model needs a `sequence_id` in `parameters`, `sequence_start` on the first step, and one row.",
    ),
    "wrong-feature": Code(
        Stage.MODEL,
        "A tf.Example feature is missing, malformed or of the wrong type.",
        "In JSON, 39 is an int64 feature and 39.0 a float one. `describe` on the SavedModel lists the features.",
    ),
    "wrong-offsets": Code(
        Stage.MODEL,
        "The offsets of a ragged column don't divide its values into rows.",
        "Offsets start at 0, never fall, and end at the number of values: one more entry than there are rows.",
    ),
    "schema-violation": Code(
        Stage.TENSOR,
        "A value breaks a constraint in the API's or the data set's schema.",
        "Change the value to one that the schema allows.",
    ),
    "converted": Code(
        Stage.READING,
        "Data was given the form that the model takes: its type, its axes, or only the columns that it reads.",
        "Your own client has to do the same. A file with two readings is refused.",
    ),
    "not-convertible": Code(
        Stage.READING,
        "The request can't be written for this port without changing it.",
        "Correct the value that the finding names, or send the request to the port that it was written for.",
    ),
    "incomplete-data": Code(
        Stage.READING,
        "The file doesn't hold all of the data.",
        "A printed array is cut short with `...`. Save it with `numpy.save`, or print `array.tolist()`.",
    ),
    "batched-api": Code(
        Stage.TENSOR,
        "The API works on batches, so its answer is a list.",
        "Send a list even for one item, and read that item's result from element 0.",
    ),
    "background-task": Code(
        Stage.MODEL,
        "The API runs in the background, so the answer is a task's id.",
        "`/submit` checks nothing. Ask `/status` how the task went, and `/get` for its result or error.",
    ),
    "answer-mismatch": Code(
        Stage.MODEL,
        "The answer lacks an output of the signature, or has another type, shape or number of rows.",
        "Correct the model's code, or its signature. Triton compares nothing that a Python model returns.",
    ),
    "result-mismatch": Code(
        Stage.MODEL,
        "The answer doesn't have one result for each item sent.",
        "A batchable API must return a list as long as its input. Correct the service.",
    ),
    "suspect-output": Code(
        Stage.MODEL,
        "A step of an ensemble is the first to give NaN, an empty tensor or a constant, or doesn't repeat its answer.",
        f"Look at that step's code. `trace {option('--save')}` keeps its inputs, so that you can try it alone.",
    ),
    "model-failed": Code(
        Stage.MODEL,
        "The request passed the server's checks, and the model failed on it.",
        "Look at the values, such as ids beyond a vocabulary. "
        f"{option('--spec')} with a SavedModel or an ONNX file traces this.",
    ),
    "unchecked": Code(
        Stage.ENVELOPE,
        "Part of the verdict hangs on something that can't be seen from here.",
        f"The finding says what. With `{switch('--strict')}` it fails the check, "
        f"unless you {either('`--ignore unchecked`', 'ignore this code')}.",
    ),
    "connection-failed": Code(
        Stage.ROUTE,
        "The request never reached a model.",
        f"Check the port, the protocol, TLS and credentials. `describe {option('--url', 'URL')}` tells which is wrong.",
    ),
    "success": Code(
        Stage.MODEL,
        "The request succeeded.",
        "Read the response's body; `decode` prints it as named tensors.",
    ),
}
# A model that won't load stops a request before its body is read.
CODES |= {name: Code(Stage.ROUTE, *texts) for name, texts in LOAD_CODES.items() if name not in CODES}


def ignored_codes(ignore: Collection[str]) -> frozenset[str]:
    """The codes that --ignore names. A Python caller may pass one code alone."""
    codes = frozenset([ignore] if isinstance(ignore, str) else ignore)
    for code in codes - CODES.keys():
        _, help = suggest(str(code), list(CODES), "code")
        raise UsageError(f"{quote(code)} is no finding code. {help}")
    return codes
