"""What the backends say of a running model, above all the Python backend."""

import re
from collections.abc import Sequence
from dataclasses import replace

from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    MODEL_CODE,
    UNEXPLAINED,
    Found,
    Pattern,
    Rows,
    unexplained,
    wrapper,
)

_slip = Rows("model-failed", MODEL_CODE)
_host = Rows("model-unavailable")
_NAME = r"[^'\"]{1,200}"
_NUMPY_2 = Cause(
    "model-failed",
    "numpy-2",
    "NumPy 2 in the Python backend garbled the tensor; the request isn't at fault",
    "Install 'numpy<2' where the model runs, as NVIDIA's containers do. "
    "Triton 2.51 (24.10) and older can't use NumPy 2.",
)
_NO_LENGTHS = Cause(
    "wrong-framing",
    "no-length-prefix",
    "raw BYTES data was sent without the length before each string, so its first 4 bytes were read as one",
    "Put a 4-byte little-endian length before each, as tritonclient's serialize_byte_tensor() does.",
)


def _string_length(found: Found) -> Sequence[Cause]:
    """With NumPy 2 the backend repeats a tensor's first byte, so the four bytes of the length are all alike."""
    length = (int(found["length"]) % 2**32).to_bytes(4, "little")
    if len(set(length)) == 1:
        return [_NUMPY_2]
    return [_NO_LENGTHS]


def _raised(found: Found) -> Sequence[Cause]:
    backends = {"python": "the Python backend", "torch": "PyTorch", "onnx": "ONNX Runtime"}
    who = next((name for group, name in backends.items() if found[group]), "the backend")
    if found["python"] and re.match(r"\w+: ", found["words"]):
        who = "the model's own code"
    return [Cause("model-failed", UNEXPLAINED, f"{who} raised an error: {{words}}", "")]


_PYTHON = (
    Pattern(
        r"unpack_from requires a buffer of at least \d+ bytes for unpacking (?P<length>\d{1,12}) bytes",
        _string_length,
        sample="error: unpack_from requires a buffer of at least 4 bytes for unpacking 4 bytes at offset 0 (actual "
        "buffer size is 2)",
    ),
    Pattern(
        r"unpack_from requires a buffer of at least|Invalid bytes tensor data",
        (_NO_LENGTHS, _NUMPY_2),
        sample="Invalid bytes tensor data: incomplete length field",
    ),
    Pattern(
        r"cannot reshape array of size 0 into shape",
        (
            Cause("wrong-count", "empty", "a tensor has a shape and no data", "Check that the data is set and sent."),
            replace(_NUMPY_2, message="NumPy 2 in Triton's Python backend emptied the model's output"),
        ),
        sample="ValueError: cannot reshape array of size 0 into shape (1,3)",
    ),
    Rows("missing-input")(
        r"'NoneType' object has no attribute '(?:as_numpy|to_dlpack|is_cpu)'",
        "the model read a tensor that isn't there: its name in model.py isn't that in config.pbtxt, or it is optional "
        "and wasn't sent",
        "Compare the names, and test the result of get_input_tensor_by_name() for None. "
        "After a call to another model, test has_error() first.",
        sample="Failed to process the request(s) for model 'grey_level_0', message: AttributeError: 'NoneType' object "
        "has no attribute 'as_numpy' At: /models/grey_level/1/model.py(10): execute",
    ),
    _slip(
        r"Tensor is stored in GPU and cannot be converted to NumPy",
        "model.py calls as_numpy() on a tensor that is on the GPU, as another model's output can be",
        "Read it with from_dlpack(tensor.to_dlpack()), or ask for CPU memory with the request's preferred_memory.",
        sample="Tensor is stored in GPU and cannot be converted to NumPy.",
    ),
    _slip(
        r"Number of InferenceResponse objects do not match|Expected a list in the execute return|"
        r"Expected an 'InferenceResponse' object in the execute",
        "execute() in model.py doesn't return a list with one InferenceResponse for each request",
        "Append a response for every request, and return the list after the loop. A model that streams needs "
        "decoupled: true.",
        sample="Failed to process the request(s) for model 'sign_of_0_0', message: Expected a list in the execute "
        "return, found type '<class 'c_python_backend_utils.InferenceResponse'>'.",
    ),
    _slip(
        r"using the decoupled mode and the execute function must return None|Non-decoupled model cannot send|"
        r"Response sender has been closed|must be called only when the model is using the decoupled",
        "model.py and model_transaction_policy disagree on how responses are sent",
        "A decoupled model sends through get_response_sender(), ends with the final flag once, and returns None. Any "
        "other returns a list.",
        sample="Unable to send response. Response sender has been closed.",
    ),
    _slip(
        r"BLS request call doesn't support models using the decoupled",
        "model.py calls a decoupled inner model as if it gave one answer",
        "Call exec(decoupled=True), and iterate over the responses.",
        sample="Model words is using the decoupled. The current BLS request call doesn't support models using the "
        "decoupled transaction policy.",
    ),
    _slip(
        r"BLS is only supported during the 'execute' function",
        "model.py calls another model from initialize() or finalize()",
        "Move the call into execute().",
        sample="BLS is only supported during the 'execute' function.",
    ),
    _host(
        rf"Failed for execute the inference request\. Model '(?P<model>{_NAME})' is not ready",
        'model.py calls the inner model "{model}", which isn\'t loaded',
        "Check that name, and load the model: one that is called from code isn't loaded along with its caller.",
        sample="Failed for execute the inference request. Model 'helper' is not ready.",
    ),
    _host(
        r"Failed to increase the shared memory pool|Unable to initialize shared memory key",
        "the Python backend has run out of /dev/shm, through which it passes tensors",
        "Start the container with a larger --shm-size, or mount a memory-backed /dev/shm in Kubernetes.",
        sample="Failed to increase the shared memory pool size for key 'triton_python_backend_shm_region_1' to "
        "67108864 bytes.",
    ),
    wrapper(
        r"Stub process (?:'\S+' )?is (?:not healthy|unhealthy)|stub process has exited unexpectedly|"
        r"Failed to obtain the health mutex",
        Cause(
            "model-failed",
            None,
            "the process that runs model.py died: it ran out of memory or /dev/shm, or a native library crashed",
            "Look in the server's log and for an out-of-memory kill, and raise the container's memory and --shm-size.",
        ),
        sample="Stub process 'words_0' is not healthy.",
    ),
    _host(
        r"Failed to get the canonical path for (?P<path>[^\s\"]{0,300}[^\s\".;])|"
        r"Path (?P<path_2>\S+) does not exist\. The Python environment should",
        "EXECUTION_ENV_PATH leads to {path}, which isn't there or is no packed environment",
        "Pack it with conda-pack, and name it as $$TRITON_MODEL_DIRECTORY/NAME.tar.gz.",
        sample="Failed to get the canonical path for /opt/envs/py311.tar.gz.",
    ),
    _host(
        r"has no attribute '?TritonPythonModel|TritonPythonModel class doesn't exist|does not implement `execute`",
        "model.py has no class TritonPythonModel with an execute() method",
        "Give the class exactly that name.",
        sample="Failed to process the request(s) for model 'abs_error_0', message: Python model "
        "/models/abs_error/1/model.py does not implement `execute` method.",
    ),
    _host(
        r"(?P<words>(?:Syntax|Indentation|Tab)Error: .{0,200}?\(\S+\.py, line \d+\))",
        "the model's code doesn't compile: {words}",
        "Mend that line. The server's Python may be older than yours.",
        sample="SyntaxError: expected ':' (model.py, line 6)",
    ),
    Rows("model-mismatch")(
        r"(?P<words>(?:[Cc]onfiguration specified|(?:in|out)put \S*) .{0,80}auto-complete-config function.{0,200})",
        "auto_complete_config() in model.py is wrong, or contradicts config.pbtxt: {words}",
        "State each setting in one of the two places.",
        sample="input in auto-complete-config function for model 'words' is missing 'name' property.",
    ),
    Rows("config-field")(
        r"model configuration is missing the parameter (?P<name>[\w.-]+)",
        'config.pbtxt lacks the parameter "{name}", which the backend needs',
        'Add parameters {{ key: "{name}" value: {{ string_value: "..." }} }}.',
        sample="model configuration is missing the parameter tokenizer_dir",
    ),
    wrapper(
        r"Failed to initialize (?:Python )?stub|stub process exited unexpectedly|__pthread_mutex_lock: Assertion|"
        r"boost::interprocess::lock_exception",
        Cause(
            "model-unavailable",
            None,
            "the process that runs model.py died or didn't start; with a packed environment, its Python often isn't"
            " the stub's",
            "Use the Python of the server's image, or build the stub from the server's own release. Raise "
            "--shm-size too.",
        ),
        sample="Internal: Failed to initialize stub, stub process exited unexpectedly: net_0",
    ),
    wrapper(
        r"Non-graceful termination detected",
        Cause(
            "model-unavailable",
            "log-only",
            "the server's own process was killed or crashed, and the process that runs model.py noticed it and left",
            "Read the lines before it, and the exit code: 137 is a kill, often for memory; 139 is a crash.",
        ),
        sample="Non-graceful termination detected.",
    ),
)

_OUTPUTS = (
    Rows("model-mismatch")(
        rf"output tensor shape does not match size of output(?: for '(?P<tensor>{_NAME})')?",
        "the bytes of the output {quoted} don't fill its shape: it has a reshape in config.pbtxt, and another size",
        "Return as many values as its dims hold.",
        replace(_NUMPY_2, message="NumPy 2 in the Python backend emptied the output, as it does for every answer"),
        sample="output tensor shape does not match size of output for 'y'",
    ),
    Rows("model-failed")(
        r"The specified pointer resides on host memory and is not registered with any CUDA device",
        "the PyTorch backend took a tensor that isn't on the GPU for one that is, as happens with a tensor of no bytes",
        "Don't pass it an empty tensor: have the step before it return at least one row.",
        sample="what():  The specified pointer resides on host memory and is not registered with any CUDA device.",
    ),
    Rows("model-mismatch")(
        rf"failed to split the output (?:state )?tensor '(?P<tensor>{_NAME})'|"
        rf"unexpected (?:shape|size) for output '(?P<tensor_2>{_NAME})'",
        "the model's output {quoted} hasn't the shape or type that config.pbtxt gives, or no row for each sample",
        "Return it in the declared type, with the batch as its first dimension, or set max_batch_size: 0.",
        sample="failed to split the output tensor 'y' in responses: expected batch size of at least "
        "2 in model output, got 1",
    ),
    Rows("batch-size")(
        r"batch size (?P<got>\d+) for '\S+', max allowed is (?P<limit>\d+)",
        "the batch has {got} rows, and max_batch_size is {limit}",
        "Send fewer rows, with no -1 in the shape, or raise max_batch_size.",
        cause="over-limit",
        sample="batch size 9 for 'net', max allowed is 8",
    ),
    wrapper(
        r"openvino error in reading network",
        Cause(
            "bad-model-file",
            None,
            "OpenVINO can't read the model: most often a newer release than the backend's converted it",
            "Convert it with the backend's release, and check that model.xml and model.bin belong together.",
        ),
        sample="Internal: openvino error in reading network : stoi",
    ),
    wrapper(
        r"failed to perform CUDA copy: (?P<words>[a-z ]{1,80})",
        Cause(
            "model-failed",
            None,
            'a copy to or from the GPU failed with "{words}": a kernel failed, or a buffer isn\'t what its shape says',
            "Look for the first CUDA error in the log. With CUDA shared memory, check the region's size and device.",
        ),
        sample="pinned input buffer H2D: failed to perform CUDA copy: invalid argument",
    ),
)

PATTERNS = (
    *_PYTHON,
    *_OUTPUTS,
    Pattern(
        r"(?:(?P<python>Failed to process the request\(s\) for model (?:instance )?'\S+', message|"
        r"GRPC Execute Failed, message|TritonModelException)|"
        r"(?P<torch>PyTorch execute failure)|(?P<onnx>onnx runtime error \d+)|Error when running inference|"
        r"Error generating stream|Encountered (?:an )?error (?:for|in|when) [\w ]{1,40}|"
        r"\[TensorRT-LLM\]\[ERROR\] Assertion failed): "
        r"(?:The following operation failed.*(?=RuntimeError)|Traceback \(most recent call last\): )?"
        r"(?P<words>.{0,400}?)(?: At: |\"?\}|$|(?<=.{400}))",
        _raised,
        last_resort=True,
        sample="Failed to process the request(s) for model 'slips_0', message: ZeroDivisionError: division by zero",
    ),
    unexplained(
        r"Failed to process the request\(s\) for model|PyTorch execute failure|onnx runtime error|"
        r"unable to enqueue for inference|failed to run TRT inference|failed to run model '",
        "the request passed Triton's checks, and failed inside the model",
        sample="net_0: unable to enqueue for inference net_0",
    ),
)
