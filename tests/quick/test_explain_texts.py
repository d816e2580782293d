"""A line of each kind of error, in the words of its source, and the first cause that it gets."""

import time

import pytest

import servedebug

PYTHON = "Failed to process the request(s) for model instance 'words_0_0', message: "
ONNX = "onnx runtime error 2: Non-zero status code returned while running Op node. Name:'/a/b' Status Message: "
TORCH = "PyTorch execute failure: The following operation failed in the TorchScript interpreter.\nRuntimeError: "
LLM = "[TensorRT-LLM][ERROR] Assertion failed: "
UNDECODED = "an exception occurred in the client while decoding the response: Parse error at offset 0: Invalid value."

# The text, the code of its first cause, and words of that cause's message or help.
TEXTS = [
    # Triton's backends
    (
        PYTHON + "error: unpack_from requires a buffer of at least 84215049 bytes for unpacking 84215045 bytes",
        "model-failed",
        "NumPy 2",
    ),
    (
        PYTHON + "error: unpack_from requires a buffer of at least 1819043180 bytes for unpacking 1819043176 bytes",
        "wrong-framing",
        "4-byte",
    ),
    (PYTHON + "AttributeError: 'NoneType' object has no attribute 'as_numpy'", "missing-input", "optional"),
    (
        PYTHON + "ZeroDivisionError: division by zero\n\nAt:\n  /models/words/1/model.py(9): execute",
        "model-failed",
        "error: ZeroDivisionError: division by zero (/models/words/1/model.py:9)",
    ),
    (
        PYTHON + "Number of InferenceResponse objects do not match the number of InferenceRequest objects.",
        "model-failed",
        "for each request",
    ),
    (PYTHON + "Stub process 'words_0_0' is not healthy.", "model-failed", "--shm-size"),
    (
        "Failed to increase the shared memory pool size for key 'triton_python_backend_shm_region_1'",
        "model-unavailable",
        "/dev/shm",
    ),
    ("Tensor is stored in GPU and cannot be converted to NumPy.", "model-failed", "dlpack"),
    (
        "Model rank - Error when running inference: expected 4 inputs but got 1 inputs for model 'rank'",
        "missing-input",
        'inner model "rank"',
    ),
    ("in ensemble 'outer', " + PYTHON + "KeyError: 'a'", "model-failed", 'step "words" of the ensemble "outer"'),
    (
        "Failed for execute the inference request. Model 'helper' is not ready.",
        "model-unavailable",
        'inner model "helper"',
    ),
    (
        "failed to split the output tensor 'y' in responses: expected batch size of at least 2 in model output, got 1",
        "model-mismatch",
        '"y"',
    ),
    (
        "unexpected explicit tensor data for input tensor 'x' for model 'm' of type 'INT64', expected datatype "
        "'<invalid>'",
        "invalid-dtype",
        '"x"',
    ),
    ("shared memory region 'in' already in manager", "invalid-parameter", "Unregister"),
    ("Unable to find shared memory region: 'in'", "invalid-parameter", "isn't registered"),
    (
        "[StatusCode.UNAVAILABLE] This protocol is restricted, expecting header 'triton-grpc-protocol-a'",
        "connection-failed",
        "triton-grpc-protocol-a",
    ),
    (
        "[StatusCode.UNAVAILABLE] Request for unknown model: 'm' has no available versions",
        "model-unavailable",
        "failed to load",
    ),
    ("explicit model load / unload is not allowed if polling is enabled", "model-unavailable", "explicit"),
    ("input x contains dynamic shape, provide shapes to send along with the request", "invalid-shape", "--shape x:"),
    ("Returned output `y` for model `m` has invalid type. Returned: float64 (f).", "model-failed", "float64"),
    # ONNX Runtime, TensorRT and PyTorch
    ("onnx runtime error 2: not enough space: expected 64, got 32", "wrong-count", "half"),
    (
        ONNX + "indices element out of data bounds, idx=70 must be within the inclusive range [-64,63]",
        "model-failed",
        "last id is 63",
    ),
    (
        ONNX + "Attempting to broadcast an axis by a dimension other than 1. 512 by 600",
        "inputs-disagree",
        "512 and 600",
    ),
    (
        ONNX + "The input tensor cannot be reshaped to the requested shape. Input shape:{3,8}, requested shape:{1,8}",
        "wrong-shape",
        "{3,8} to {1,8}",
    ),
    (ONNX + "something new", "model-failed", "Op failed: something new"),
    (
        "Got invalid dimensions for input: x for the following indices\n index: 2 Got: 300 Expected: 224",
        "wrong-shape",
        "fixes it at 224",
    ),
    ("Unexpected input data type. Actual: (tensor(double)) , expected: (tensor(float))", "wrong-dtype", "is double"),
    ("Invalid Feed Input Name:mask", "unknown-input", '"mask"'),
    (
        "request specifies invalid shape for input 'x' for m_0. "
        "Error details: model expected the shape of dimension 1 to be between 1 and 128 but received 200",
        "wrong-shape",
        '"x" is 200',
    ),
    (TORCH + "Expected all tensors to be on the same device, but found cuda:0 and cpu!", "model-failed", "two devices"),
    (
        TORCH + "Input type (torch.cuda.FloatTensor) and weight type (torch.FloatTensor) should be the same",
        "model-failed",
        "two devices",
    ),
    (
        TORCH + "Input type (torch.cuda.FloatTensor) and weight type (torch.cuda.HalfTensor) should be the same",
        "wrong-dtype",
        "Half",
    ),
    (TORCH + "Expected 3D (unbatched) or 4D (batched) input to conv2d", "wrong-shape", "rank"),
    (TORCH + "something new", "model-failed", "RuntimeError: something new"),
    ("PyTorch execute failure: CUDA out of memory. Tried to allocate 2 GiB", "batch-size", "memory"),
    # Language models
    ("Prompt length (900) exceeds maximum input length (512).", "too-large", "900 tokens"),
    (
        LLM + "Input length (90) + max new tokens (50) + draft tokens (0) must be less than max sequence length (128).",
        "too-large",
        "the 50 asked for",
    ),
    (LLM + "The number of context tokens (9000) exceeds the limit value (8192)", "too-large", "max_num_tokens"),
    ("Streaming is only supported if model is deployed using decoupled mode.", "invalid-parameter", "decoupled: true"),
    (
        "Error generating stream: SamplingParams.__init__() got an unexpected keyword argument 'steam'",
        "invalid-parameter",
        '"steam"',
    ),
    ("This model's maximum context length is 4096 tokens. However, you requested 5000 tokens", "too-large", "4096"),
    # TensorFlow
    ("indices[0] = -1 is not in [0, 9)", "model-failed", "unknown string"),
    ("indices[0,3] = 12 is not in [0, 9)", "model-failed", "the id 12"),
    ("Input is empty.\n\t [[{{node decode_image/DecodeImage}}]]", "model-failed", "image file is empty"),
    ("Input is empty.", "wrong-envelope", "no samples"),
    (
        "input size does not match signature: 2!=1 len({a,b}) != len({a}). Sent extra: {b}. Missing but required: {}.",
        "unknown-input",
        "doesn't: b",
    ),
    (
        "input size does not match signature: 1!=2 len({a}) != len({a,b}). Sent extra: {}. Missing but required: {b}.",
        "missing-input",
        "no b",
    ),
    ("Incompatible shapes: [2,8] vs. [3,8]", "inputs-disagree", "rows"),
    ("Incompatible shapes: [1,9,8] vs. [1,16,8]", "wrong-shape", "padded"),
    ('{"error": "Something new\\n\\t [[{{node net/Odd}}]]"}', "model-failed", "net/Odd failed: Something new"),
    (
        "Could not find variable dense/bias. This could mean that the variable has been deleted.",
        "model-failed",
        "model.export",
    ),
    ("Op type not registered 'CaseFoldUTF8' in binary", "bad-model-file", "TensorFlow Text"),
    ("input tensor alias not found in signature: pic. Inputs expected", "unknown-input", '"pic"'),
    ("Tensor a:0, specified in either feed_devices or fetch_devices was not found", "bad-model-file", "a:0"),
    ("Tensor :0, specified in either feed_devices or fetch_devices was not found", "unsupported-dtype", "sparse"),
    # MLServer, KServe and BentoML
    ("The 'np' codec only supports a single input tensor (5 were received)", "invalid-parameter", '"pd"'),
    (
        "SKLearnModel only supports 'predict', 'predict_proba' and 'transform' as outputs (y was received)",
        "unknown-output",
        '"y"',
    ),
    ("UNKNOWN: Unexpected <class 'KeyError'>: 'age'", "model-failed", "KeyError: 'age'"),
    ("{\"error\":\"AttributeError : 'InferRequest' object has no attribute 'get'\"}", "wrong-url", "V1"),
    ('{"error":"KeyError : \'instances\'"}', "wrong-envelope", '"instances"'),
    ('{"error":"OSError : disk on fire"}', "model-failed", "disk on fire"),
    ('{"error":"ValueError : Expected 2D array, got scalar array instead"}', "wrong-header", "Content-Type"),
    ('{"error":"Model with name m is not ready."}', "model-unavailable", '"m"'),
    ('{"detail":[{"type":"missing","loc":["body","inputs"],"msg":"Field required"}]}', "wrong-envelope", "V1 body"),
    ("Missing boundary in multipart.", "wrong-header", "Leave the header out"),
    ("Not able to process the request in 60.0 seconds", "connection-failed", "timeout"),
    ("Failed to predict 'dict' object has no attribute 'shape'", "model-failed", "predict() raised"),
    ('status = StatusCode.INTERNAL\n\tdetails = "Internal server error"', "model-failed", "HTTP port"),
    # Gateways and clients
    ("InferenceServerException: [504] " + UNDECODED, "connection-failed", "timed out"),
    ("InferenceServerException: [413] " + UNDECODED, "too-large", "gateway"),
    ("< HTTP/1.1 302 Found\n< location: /login", "connection-failed", "redirects"),
    ("< HTTP/2 404\n< server: envoy", "wrong-url", "Host header"),
    ("upstream request timeout", "connection-failed", "gave up"),
    (
        "upstream connect error or disconnect/reset before headers. reset reason: connection termination",
        "connection-failed",
        "crashed",
    ),
    ("rpc error: code = Unimplemented desc = unknown service inference.Service", "wrong-url", ".proto"),
    ("Received http2 header with status: 404", "connection-failed", "HTTP/2"),
    ("<pre>Cannot POST /v1/models/m:predict</pre>", "wrong-url", "Host header"),
    ("greenlet.error: cannot switch to a different thread", "connection-failed", "each thread"),
    ("SERVER: Received message larger than max (5000000 vs. 4194304)", "too-large", "4194304"),
]


@pytest.mark.parametrize(("text", "code", "words"), TEXTS, ids=[text[-50:] for text, _, _ in TEXTS])
def test_the_first_cause(text, code, words):
    first = servedebug.explain(text).causes[0]
    assert first.code == code and words in f"{first.message} {first.help}"


@pytest.mark.parametrize(
    "text",
    [
        "AttributeError: 'NoneType' object has no attribute 'shape'",
        "the list should have at least one member",
        "the value must be a scalar",
        "ValueError: unexpected input 7",
        "the upload exceeds the maximum allowed by your plan",
        "curl -d @${body} ${host}/infer",
        'Traceback (most recent call last):\n  File "client.py", line 3, in <module>\n    main()\nKeyError: 7',
    ],
)
def test_other_programs_errors_get_no_cause(text):
    assert not servedebug.explain(text).recognized


def test_a_stated_server_keeps_the_others_causes_out():
    text = "inference request batch-size must be <= 4 for 'm'"
    known = {kind: servedebug.explain(text, server=kind).recognized for kind in ("triton", "tfserving", "kserve")}
    assert known == {"triton": True, "tfserving": False, "kserve": True}  # KServe may run Triton
    assert servedebug.explain("502 Bad Gateway", server="tfserving").recognized
    with pytest.raises(servedebug.UsageError, match="no server kind"):
        servedebug.explain(text, server="tritn")


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (
            "ValueError: X has 2 features, but SVC is expecting 5 features as input.",
            "2 features, and the model was trained on 5",
        ),
        ("ValueError: Expected 2D array, got 1D array instead:\narray=[1.].\nReshape your data.", "flat list"),
        ("shop.OutOfStock: no such article", "shop.OutOfStock: no such article"),
    ],
)
def test_a_servers_traceback_is_read_from_its_end(last, words):
    frame = '  File "site-packages/starlette/routing.py", line 7, in app\n    raise Error("Field required")\n'
    text = f"HTTP/1.1 500 Internal Server Error\n\nTraceback (most recent call last):\n{frame * 900}{last}\n"
    assert words in servedebug.explain(text).causes[0].message


FRAME = 'File "/app/ask.py", line 6, in <module>'
LAST = "AttributeError: 'NoneType' object has no attribute 'shape'"


@pytest.mark.parametrize(
    "text",
    [
        f'  {FRAME}\n    result.as_numpy("label").shape\n{LAST}',
        f'Traceback (most recent call last):\n\n{FRAME}\n\nresult.as_numpy("label").shape\n\n{LAST}',
        f" File “/app/ask.py”, line 6, in <module>\n  result.as_numpy(“label”).shape\n{LAST}",
    ],
    ids=["without its first line", "without its indentation", "with a word processor's quotes"],
)
def test_a_traceback_is_read_as_people_paste_it(text):
    first = servedebug.explain(text).causes[0]
    assert (first.code, first.tensor, first.file, first.line) == ("unknown-output", "label", "/app/ask.py", 6)


def test_an_exception_ends_where_the_log_goes_on():
    frame = 'File "/env/site-packages/bentoml/api.py", line 2, in call\n    run()'
    text = f'Traceback (most recent call last):\n  {frame}\nOddError: odd\n127.0.0.1 - - "POST /predict"'
    assert servedebug.explain(text).causes[0].message.endswith("raised OddError: odd")


def test_a_line_that_a_terminal_broke_inside_a_word_is_joined():
    line = "E0102 09:15:00 1 model_lifecycle.cc:654] failed to load 'net' version 1: Internal: Protobuf parsing failed"
    first = servedebug.explain(f"{line[:97]}\n{line[97:]}\n").causes[0]
    assert (first.code, first.model) == ("bad-model-file", "net")


@pytest.mark.parametrize("form", ["> {}", "> > {}", "│ {:<60} │"])
def test_a_quotation_or_a_box_changes_nothing(form):
    lines = ["inference request batch-size must", "be <= 4 for 'net'"]
    assert servedebug.explain("\n".join(map(form.format, lines))).causes == servedebug.explain(" ".join(lines)).causes


def test_a_status_before_the_models_name_is_no_failure_of_its_own():
    text = "UNAVAILABLE: Internal: failed to load model 'net': open file failed, file path: /models/net/1/model.pt"
    assert [(cause.code, cause.model) for cause in servedebug.explain(text).causes] == [("missing-model-file", "net")]


def test_the_servers_answer_outranks_the_clients_stumble_over_it():
    text = (
        "{'error': 'Servable not found for request: Latest(net)'}\n"
        f"Traceback (most recent call last):\n  {FRAME}\n    answer['predictions']\nKeyError: 'predictions'"
    )
    assert servedebug.explain(text).causes[0].code == "unknown-model"


@pytest.mark.parametrize(
    ("words", "hint"),
    [("IndexError: list index out of range", "shorter than"), ("ValueError: expected a 3D tensor", "another shape")],
)
def test_an_unknown_error_gets_its_general_meaning_and_no_culprit(words, hint):
    in_model = servedebug.explain(PYTHON + words).causes[0]
    assert (in_model.cause, in_model.request_at_fault) == ("unexplained", None) and hint in in_model.help
    alone = servedebug.explain(words)
    assert not alone.recognized and alone.unexplained[0].writer is None and hint in alone.unexplained[0].help


@pytest.mark.parametrize(
    "unit",
    [
        "x",
        "1",
        "a ",
        "x,",
        "'",
        "[1, ",
        ": ",
        "\\",
        "failed to load 'm', ",
        "a | \n",
        "\n",
        " \n",
        "Traceback (most recent call last):\n",
        "ERROR x:\n",
        'File "a.py", line 1\n',
        "Signal (11) received ",
        "404 Not Found ",
    ],
)
def test_a_long_text_takes_a_moment(unit):
    started = time.process_time()
    servedebug.explain(unit * (60_000 // len(unit)))
    assert time.process_time() - started < 3
