"""Slips in a program that uses tritonclient, and what Triton's sample clients say."""

from servedebug.core.advice import command, option
from servedebug.explain.patterns import (
    Rows,
)

_slip = Rows("connection-failed", "client")
_NONE = (
    "Print result.get_response() to see the outputs' names. Ask for that output, and check that the model returns it "
    "under the name in its config."
)

# These are tried on a traceback's innermost line of code, followed by its exception.
WITH_CODE = (
    Rows("unknown-output")(
        r"as_numpy\((?:[\"'](?P<tensor>[^\"']{1,200})[\"'])?.{0,400}(?:'NoneType'|not NoneType|0-d array)",
        "as_numpy() gave None, as it does for an output {quoted} that the answer lacks",
        _NONE,
        sample='Traceback (most recent call last):\n  File "ask.py", line 6, in <module>\n    '
        'result.as_numpy("label").shape\n'
        "AttributeError: 'NoneType' object has no attribute 'shape'",
    ),
    Rows("invalid-dtype", "spelling")(
        r"InferInput\(.{0,400}(?:bad argument type for built-in|object cannot be interpreted as an integer)",
        "an InferInput was given a NumPy type as its datatype, or a shape that isn't whole numbers",
        'Pass a name, list(array.shape), and a string such as "FP32", which np_to_triton_dtype(array.dtype) gives.',
        sample='Traceback (most recent call last):\n  File "ask.py", line 4, in <module>\n    '
        'grpcclient.InferInput("x", [1], np.float32)\n'
        "TypeError: bad argument type for built-in operation",
    ),
    Rows("wrong-dtype")(
        r"as_numpy\((?:[\"'](?P<tensor>[^\"']{1,200})[\"'])?.{0,400}unpack_from requires a buffer",
        "the client can't read the output {quoted} as strings: the model returned other data under a BYTES output",
        "In the model, build it as one array with dtype=object whose elements are bytes, and use NumPy 1 on "
        "Triton 24.10 or older.",
        sample='  File "ask.py", line 6, in <module>\n    result.as_numpy("label")\n'
        "struct.error: unpack_from requires a buffer of at least 274435 bytes",
    ),
)

PATTERNS = (
    Rows("invalid-dtype", "spelling")(
        r"got unexpected datatype (?P<got>[A-Z0-9]+) from numpy array, expected "
        r"(?!(?:BOOL|U?INT(?:8|16|32|64)|FP(?:16|32|64)|BF16|BYTES)\b)(?P<want>[^\s\"]{0,60}[^\s\".])",
        "the InferInput declares {want}, which is no datatype of the protocol",
        'Write "{got}". Strings are BYTES, and the prefix TYPE_ belongs only in config.pbtxt.',
        sample="InferenceServerException: got unexpected datatype FP32 from numpy array, expected TYPE_FP32.",
    ),
    Rows("wrong-dtype")(
        r"got unexpected datatype None from numpy array|The tensor_value dtype must be np\.object_",
        "the array has a type that Triton lacks, most often NumPy's Unicode strings",
        "Give an array of strings dtype=object.",
        sample="InferenceServerException: got unexpected datatype None from numpy array, expected BYTES.",
    ),
    Rows("wrong-dtype")(
        r"cannot serialize bf16 tensor|from numpy array, expected \S+ for BF16 type",
        "tritonclient takes the values of a BF16 input in another NumPy type",
        "Cast the array with astype() to the type that the error names: float32 in most releases.",
        sample="cannot serialize bf16 tensor: invalid datatype",
    ),
    _slip(
        r"'InferenceServerClient' object has no attribute '(?P<name>Infer\w+)'",
        "{name} is a class of the module tritonclient.http or tritonclient.grpc, and no method of the client",
        "Write httpclient.{name}(...), or grpcclient.{name}(...) for gRPC.",
        sample="AttributeError: 'InferenceServerClient' object has no attribute 'InferInput'",
    ),
    _slip(
        r"'(?P<kind>InferenceServerClient|InferResult|InferAsyncRequest)' object (?:has no attribute|"
        r"is not subscriptable)|"
        r"InferenceServerClient\.\w+\(\) got an unexpected keyword|\b(?:async_)?infer\(\) got an unexpected keyword",
        "the program uses a part of tritonclient that this client or result doesn't have",
        "Only the gRPC client streams, a result is read with as_numpy(NAME), and HTTP's async_infer() needs "
        "get_result(). If the name is right, upgrade tritonclient.",
        sample="TypeError: InferenceServerClient.infer() got an unexpected keyword argument 'foo'",
    ),
    _slip(
        r"'Infer(?:Input|RequestedOutput)' object is not iterable",
        "the client was given a single input or output, where it takes a list",
        "Write inputs=[the_input], and outputs=[the_output].",
        sample="TypeError: 'InferInput' object is not iterable",
    ),
    _slip(
        r"Socket operation on non-socket|Bad file descriptor.{0,80}grpc|StatusCode\.\w+\].{0,120}Bad file descriptor|"
        r"no default __reduce__ due to non-trivial __cinit__|"
        r"Other threads are currently calling into gRPC, skipping fork",
        "a gRPC client that was made in one process is used in another, after a fork; the server isn't at fault",
        "Make the client inside each process or worker, after it has started.",
        sample="InferenceServerException: [StatusCode.UNAVAILABLE] Socket operation on non-socket",
    ),
    _slip(
        r"No module named '(?:tritonclient|triton(?:http|grpc)client|tensorrtserver|geventhttpclient)|"
        r"module 'tritonclient' has no attribute",
        "the program doesn't find Triton's client library, or imports it by a name that it no longer has",
        "Run: pip install 'tritonclient[all]', and import tritonclient.http or tritonclient.grpc.",
        sample="ModuleNotFoundError: No module named 'tritonclient'",
    ),
    Rows("wrong-url", "gateway")(
        r"client received an empty response from the server",
        "the answer had an error status and no body, so what answers there has no such endpoint",
        "It may be another program on that port, a gateway, or an older Triton. "
        f"{command('describe', option('--url', 'URL'))} says what is there.",
        sample="[404] client received an empty response from the server.",
    ),
    Rows("invalid-parameter")(
        r"The parameter datatype \"(?P<kind>[^\"]{1,60})\" for key \"(?P<name>[^\"]{1,200})\" is not supported",
        'the parameter "{name}" is a {kind}, which the gRPC client can\'t send',
        "Pass a string, an integer or a boolean, and anything else as JSON text.",
        sample='The parameter datatype "<class \'list\'>" for key "stop" is not supported.',
    ),
    _slip(
        r"inputs_iterator is not yielding a dict|missing from inputs_iterator's yielded dict",
        "the iterator given to stream_infer() doesn't yield the arguments of a request",
        'Yield {{"model_name": NAME, "inputs": [...]}} for each.',
        sample="inputs_iterator is not yielding a dict",
    ),
    Rows("wrong-header")(
        r"Unsupported HTTP header: 'Transfer-Encoding'",
        "tritonclient can't send a chunked body",
        "Leave out the Transfer-Encoding header.",
        sample="Unsupported HTTP header: 'Transfer-Encoding' is not supported in the Python client library.",
    ),
    Rows("invalid-parameter", "shared-memory")(
        r"input_values must be (?:specified as )?a (?:list/tuple|numpy array)|"
        r"shared memory can't be set on classification|"
        r"size of the shared memory region is insufficient",
        "the client's shared memory got something other than a list of arrays that fit, or a classification output",
        "Pass [array] to set_shared_memory_region(), make the region at least array.nbytes, and leave class_count out.",
        sample="input_values must be specified as a list/tuple of numpy arrays",
    ),
    _slip(
        r"require Python package 'cuda-python'",
        "CUDA shared memory needs tritonclient's cuda extra",
        "Run: pip install 'tritonclient[cuda]'.",
        sample="CUDA shared memory utilities require Python package 'cuda-python'",
    ),
    _slip(
        r"expecting (?:1 (?:in|out)put(?: in model configuration)?, got \d|model output to be a vector|"
        r"output datatype to be FP32|input to have \d dimensions, model)|unexpected input format \w+, expecting",
        "Triton's sample image_client takes only a classifier with one picture as its input and one FP32 vector as "
        "its output; the model may be fine",
        f"Use a client of your own, or {command('send')}. {command('describe')} shows what the model takes.",
        sample="expecting model output to be a vector",
    ),
    _slip(
        r"'torch\.dtype' object is not callable",
        "a PyTorch type stands where a NumPy type is called, as in the dtype of PyTriton's Tensor",
        "Write np.float32 or np.int64 there.",
        sample="TypeError: 'torch.dtype' object is not callable",
    ),
    _slip(
        r"This socket is already used by another greenlet",
        "one client is used by several threads, greenlets or workers at once, and it isn't safe for that",
        "Make a client in each of them.",
        sample="gevent.exceptions.ConcurrentObjectUseError: This socket is already used by another greenlet",
    ),
    _slip(
        r"Cannot invoke RPC(?: on closed channel|: Channel closed)|Channel is closed\.",
        "the program calls through a gRPC client that it has closed, as leaving its `with` block does",
        "Keep the client open until every answer has come.",
        sample="ValueError: Cannot invoke RPC on closed channel!",
    ),
    _slip(
        r"'NoneType' object has no attribute 'StatusCode'",
        "a gRPC client was left open, and Python failed to close it while exiting; no request failed for that",
        "Call client.close() before the program ends, or use the client in a `with` block.",
        sample="AttributeError: 'NoneType' object has no attribute 'StatusCode'",
    ),
    _slip(
        r"status request did not return status",
        "the old client tensorrtserver got an answer that isn't in its own protocol, which later servers don't speak",
        "Use tritonclient. If the server is as old as the client, check that the address is its HTTP port.",
        sample="tensorrtserver.api.InferenceServerException: [ 0] status request did not return status",
    ),
    _slip(
        r"Monkey-patching ssl after ssl has already been imported|gevent.{0,400}maximum recursion depth exceeded",
        "gevent, on which the HTTP client is built, patched ssl after another library had imported it",
        "Call gevent.monkey.patch_all() before any other import, or use the gRPC or the aio client.",
        sample="MonkeyPatchWarning: Monkey-patching ssl after ssl has already been imported may lead to errors, "
        "including RecursionError",
    ),
)
