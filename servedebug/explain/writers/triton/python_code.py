"""Slips in a Python model's own code, above all with pb_utils."""

import re
from collections.abc import Sequence

from servedebug.core.advice import command, switch
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    MODEL_CODE,
    RELEASES_DIFFER,
    Found,
    Pattern,
    Rows,
)
from servedebug.servers.releases import parse_release

_slip = Rows("model-failed", MODEL_CODE)
_CLASS = r"c_python_backend_utils\."
_IN_MODEL_PY = r"(?:, not 'str')? ?At: ?(?!\S*/backends/)\S+\.py\(\d+\): "
_INCOMPATIBLE = r"incompatible (?:constructor|function) arguments\. The following argument types are supported:"

# The container that first had each name or keyword of pb_utils, from the Python backend's release branches.
_ADDED_IN = {
    "21.08": "exec from_dlpack get_output_tensor_by_name is_cpu to_dlpack",
    "21.09": "async_exec",
    "22.02": "flags set_flags",
    "22.05": "get_response_sender using_decoupled_model_transaction_policy",
    "22.06": "ModelConfig",
    "22.08": "shape",
    "22.09": "Logger",
    "23.03": "decoupled parameters timeout",
    "23.04": "PreferredMemory preferred_memory TRITONSERVER_MEMORY_CPU TRITONSERVER_MEMORY_GPU",
    "23.05": "MetricFamily",
    "23.07": "is_model_ready load_model unload_model",
    "23.08": "trace",
    "23.09": "code ALREADY_EXISTS INTERNAL INVALID_ARG NOT_FOUND UNAVAILABLE UNKNOWN UNSUPPORTED",
    "23.10": "CANCELLED is_cancelled",
    "23.11": "set_model_transaction_policy set_release_flags",
    "24.08": "HISTOGRAM observe",
    "25.04": "cancel",
}
_FIRST_TAG = {name: tag for tag, names in _ADDED_IN.items() for name in names.split()}
# The backend puts these into pb_utils only after it has imported model.py.
_ADDED_LATE = (
    "Tensor|InferenceRequest|InferenceResponse|TritonError|TritonModelException|Logger|PreferredMemory|MetricFamily|"
    "TRITONSERVER_MEMORY_[CG]PU|load_model|unload_model|is_model_ready|get_model_dir"
)
_AT_IMPORT = Cause(
    "model-failed",
    MODEL_CODE,
    "pb_utils gets its {name} only after the import, so it can't be used while model.py is imported",
    "Move that use into a method. For a type hint, add `from __future__ import annotations`. No release from 22.06 "
    "on differs in this.",
)
_OUTSIDE = Cause(
    "model-failed",
    MODEL_CODE,
    "the code has a copy of triton_python_backend_utils.py, or runs in a process of its own, and there pb_utils has "
    "no {name}",
    "Remove the copy from the model's folders, and use pb_utils only in the process that Triton starts.",
)


def _newer_than_server(name: str, found: Found) -> list[Cause]:
    """Nothing if the server is known to have that name."""
    first, server = parse_release(_FIRST_TAG.get(name)), parse_release(found["release"])
    if first is None or (server and server >= first):
        return []
    message = f"model.py uses {name}, which the Python backend has from the release {_FIRST_TAG[name]} on"
    return [Cause("model-failed", RELEASES_DIFFER, message, "Upgrade the server, or do without it.")]


def _late_name(found: Found) -> Sequence[Cause]:
    newer = _newer_than_server(found["name"], found)
    if newer and found["release"]:
        return newer
    if found["function"] in ("initialize", "execute", "auto_complete_config", "finalize"):
        return [*newer, _OUTSIDE]
    if found["function"]:
        return [_AT_IMPORT]
    return [_AT_IMPORT, *newer, _OUTSIDE]


def _absent_name(found: Found) -> Sequence[Cause]:
    help = "Correct its spelling. If it is right, it is newer than the server."
    absent = Cause("model-failed", MODEL_CODE, "{owner} has no {name}", help)
    return _newer_than_server(found["name"], found) or [absent]


def _tensor_attribute(found: Found) -> Sequence[Cause]:
    message = "model.py uses a pb_utils.Tensor as if it were an array"
    as_array = Cause("model-failed", MODEL_CODE, message, "Call as_numpy() on the Tensor, and work on what that gives.")
    return _newer_than_server(found["name"], found) or [as_array]


_ARGUMENTS = {
    "Tensor": "A Tensor takes a name and a NumPy array. Wrap a list, a number or a string in np.array(), with "
    "dtype=object for strings, and call numpy() on a PyTorch tensor.",
    "InferenceResponse": "output_tensors is a list of pb_utils.Tensor, and error a pb_utils.TritonError.",
    "InferenceRequest": "Pass model_name, requested_output_names and inputs by keyword: a string, a list of strings, "
    "and a list of pb_utils.Tensor.",
    "TritonError": "It takes the message as a string: pass str(error).",
    "from_dlpack": "It takes the tensor's name, and then the array.",
}


def _arguments(found: Found) -> Sequence[Cause]:
    """pybind11 prints the signature, and then what it was called with."""
    signature, given = found["signature"], found["given"]
    keywords = re.findall(r"(?:^|, )(\w+)=", given.partition("kwargs: ")[2])
    callee = found["kind"] or found["function"]
    for keyword in keywords:
        if f"{keyword}: " not in signature and not signature.endswith("..."):
            message = f"model.py passes {keyword}= to {callee}(), which doesn't take it in this release"
            help = "Correct its spelling, or upgrade the server if it is newer."
            is_dated = keyword != "parameters"  # a request had it long before a response did
            return (is_dated and _newer_than_server(keyword, found)) or [
                Cause("model-failed", RELEASES_DIFFER, message, help)
            ]
    if callee == "InferenceResponse" and given.startswith("kwargs: error=<") and "] = []" not in signature:
        message = "model.py builds an InferenceResponse without output_tensors, which this release requires"
        help = "Pass output_tensors=[] beside error=. The error that the model meant to report is hidden by this one."
        return [Cause("model-failed", MODEL_CODE, message, help)]
    help = _ARGUMENTS.get(callee, "The error lists the types that it takes, and what it got.")
    return [Cause("model-failed", MODEL_CODE, f"model.py calls {callee}() with values of the wrong type", help)]


PATTERNS = (
    Pattern(
        rf"(?:(?P<function>\w+)\(\): )?{_INCOMPATIBLE} 1\. (?=.{{0,400}}?(?:{_CLASS}|triton::backend))"
        rf"(?:{_CLASS}(?P<kind>\w+))?(?P<signature>.{{0,1500}}?)(?: Invoked with: (?P<given>.{{0,2000}})|$)",
        _arguments,
        sample="TypeError: __init__(): incompatible constructor arguments. The following argument types are "
        "supported:\n    1. c_python_backend_utils.Tensor(arg0: str, arg1: numpy.ndarray)\n\nInvoked with: 'y', [1]",
    ),
    Pattern(
        rf"(?:module 'triton_python_backend_utils' has no attribute '(?P<name>{_ADDED_LATE})'|"
        rf"cannot import name '(?P<name_2>{_ADDED_LATE})' from 'triton_python_backend_utils')"
        r"(?:.{0,400}?\.py\(\d+\): (?P<function>[\w<>]+))?",
        _late_name,
        sample="AttributeError: module 'triton_python_backend_utils' has no attribute 'Tensor'",
    ),
    Pattern(
        rf"'{_CLASS}Tensor' object (?:has no attribute '(?P<name>\w+)'|is not|does not)|"
        rf"(?:for \S+:|of type|' and|, not|but got|got <class|dtype of) '?{_CLASS}Tensor\b",
        _tensor_attribute,
        sample="AttributeError: 'c_python_backend_utils.Tensor' object has no attribute 'astype'",
    ),
    _slip(
        r"'Tensor' object has no attribute 'size'",
        "a Tensor of pb_utils or of TensorFlow stands where an array is expected",
        "Take its values first, with as_numpy() in pb_utils or numpy() in TensorFlow.",
        sample="'Tensor' object has no attribute 'size'",
    ),
    _slip(
        rf"'{_CLASS}Inference(?P<kind>Request|Response)' object is not (?:subscriptable|iterable)",
        "model.py uses an Inference{kind} as if it were a dictionary or a list",
        "Read a tensor with pb_utils.get_input_tensor_by_name(request, NAME), or get_output_tensor_by_name().",
        sample="TypeError: 'c_python_backend_utils.InferenceRequest' object is not subscriptable",
    ),
    Pattern(
        rf"'(?P<owner>triton_python_backend_utils|{_CLASS}\w+)'(?: object)? has no attribute '(?P<name>\w+)'",
        _absent_name,
        sample="AttributeError: module 'triton_python_backend_utils' has no attribute 'get_inputs'",
    ),
    _slip(
        r"No module named '(?:triton|c)_python_backend_utils'",
        "pb_utils exists only inside the process that Triton starts, and this code runs outside it",
        f"It can't be installed. {command('lint', switch('--run'))} and {command('send', switch('--run'))} run a "
        f"model.py without a server.",
        sample="ModuleNotFoundError: No module named 'triton_python_backend_utils'",
    ),
    _slip(
        r"'list' object has no attribute '(?:inputs|request_id|get_response_sender|requested_output_names)'",
        "model.py takes the list of requests for a single one",
        "execute() gets a list. Loop over it, and return one response for each.",
        sample="AttributeError: 'list' object has no attribute 'inputs'",
    ),
    _slip(
        rf"'method' object is not (?:subscriptable|iterable){_IN_MODEL_PY}",
        "model.py uses a method as if it were its result",
        "In pb_utils, shape(), inputs(), name() and output_tensors() are all methods: add the brackets.",
        sample="TypeError: 'method' object is not subscriptable\n\nAt:\n  /models/slips/1/model.py(17): execute",
    ),
    _slip(
        rf"string indices must be integers{_IN_MODEL_PY}",
        "model.py indexes a string as if it were a dictionary",
        'args["model_config"] and request.parameters() are JSON text: pass them through json.loads() first.',
        sample="TypeError: string indices must be integers, not "
        "'str'\n\nAt:\n  /models/unparsed/1/model.py(7): initialize",
    ),
    _slip(
        rf"'NoneType' object is not subscriptable{_IN_MODEL_PY}initialize",
        "initialize() indexes None, such as get_output_config_by_name() gives for a name that config.pbtxt lacks",
        "Use the same names in model.py and in config.pbtxt.",
        sample="TypeError: 'NoneType' object is not subscriptable\n\nAt:\n  /models/absent/1/model.py(7): initialize",
    ),
    _slip(
        rf"KeyError: '(?P<key>[^']{{1,200}})'{_IN_MODEL_PY}initialize",
        'initialize() reads the key "{key}", which isn\'t there',
        "If it is a parameter, add it to the parameters of config.pbtxt. args has only model_config, model_name, "
        "model_version, model_repository and the instance's name, kind and device id.",
        sample="KeyError: 'threshold'\n\nAt:\n  /models/words/1/model.py(9): initialize",
    ),
    _slip(
        r"No such file or directory: '(?P<path>[^'/][^']{0,300})' ?At: ",
        "model.py opens {path} by a relative path, and the working directory is the server's, not the model's folder",
        "Build the path from os.path.dirname(__file__), or from args['model_repository'].",
        sample="FileNotFoundError: [Errno 2] No such file or directory: 'labels.txt'\n\nAt:\n  "
        "/models/relative/1/model.py(7): initialize",
    ),
    _slip(
        r"(?:TritonPythonModel\.|Error: )(?P<method>initialize|execute|finalize|auto_complete_config)\(\) (?:takes|"
        r"missing) \d|"
        r"TritonPythonModel\.(?P<method_2>__init__)\(\) missing",
        "{method}() in model.py hasn't the arguments that Triton passes",
        "Write initialize(self, args), execute(self, requests) and finalize(self). "
        "auto_complete_config(config) is a @staticmethod, and __init__ takes nothing.",
        sample="TypeError: TritonPythonModel.initialize() takes 1 positional argument but 2 were given",
    ),
    _slip(
        r"NumPy dtype is not supported",
        "model.py builds a Tensor from an array whose type Triton lacks, most often NumPy's Unicode strings",
        "Give an array of strings dtype=object.",
        sample="TritonModelException: NumPy dtype is not supported.",
    ),
    _slip(
        r"Output tensor for inference response should not be empty|"
        r"Input tensor for request with id .{0,300}should not be empty",
        "model.py passes None in place of a Tensor: a look-up by name found nothing, or a call to another model failed",
        "Check the name. After exec(), test has_error() on the response, as a failed call doesn't raise.",
        sample="TritonModelException: Output tensor for inference response should not be empty.",
    ),
    _slip(
        r"Tensor name cannot be an empty string|Requested output name for request with id",
        "model.py gives a tensor an empty name",
        "Use the name that config.pbtxt has.",
        sample="TritonModelException: Tensor name cannot be an empty string.",
    ),
    _slip(
        r"Tensor dtype is BF16 and cannot be converted to NumPy|TYPE_BF16 not currently supported",
        "NumPy has no BF16, so model.py can't read or build that tensor as an array",
        "Pass it through to_dlpack() and from_dlpack(), as with PyTorch.",
        sample="Tensor dtype is BF16 and cannot be converted to NumPy. Use to_dlpack() and from_dlpack() instead.",
    ),
    _slip(
        r"DLPack tensor is not contiguous",
        "model.py passes from_dlpack() a view, such as a transposed or sliced tensor",
        "Call contiguous() on it first.",
        sample="DLPack tensor is not contiguous. Only contiguous DLPack tensors that are stored "
        "in C-Order are supported.",
    ),
    _slip(
        r"DLPack does not have support for string tensors|TYPE_BYTES tensors cannot be converted to DLPack",
        "model.py passes strings through DLPack, which carries only numbers",
        "Use as_numpy() for that tensor.",
        sample="DLPack does not have support for string tensors.",
    ),
    _slip(
        r"Python backend does not support GPU tensors",
        "model.py returns a tensor on the GPU, and this build of the backend has no GPU support",
        "Copy it to the CPU first, or use a build with TRITON_ENABLE_GPU.",
        sample="Python backend does not support GPU tensors.",
    ),
    _slip(
        r"Expect parameters (?:keys|values) to have type|Correlation ID must be integer or string",
        "model.py passes a parameter or a correlation id of a type that Triton lacks",
        "Keys are strings, and values bool, int or str. Convert a float or a NumPy number first.",
        sample="Expect parameters values to have type bool/int/str, found type <class 'float'>",
    ),
    _slip(
        r"Inference Response object must be provided when the response flags|"
        r"Unable to send response\. Unsupported flag",
        "model.py calls send() with neither a response nor the final flag",
        "Pass a response, or flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL, or both.",
        sample="Inference Response object must be provided when the response flags is set to zero.",
    ),
    _slip(
        r"Expected a None object in the execute function return list|"
        r"while the model is not configured to handle such a flag",
        "model.py reschedules a request, which needs None as its response, and an iterative sequence",
        "Return None for that request, and set sequence_batching {{ iterative_sequence: true }}.",
        sample="Expected a None object in the execute function return list for reschduled request",
    ),
    _slip(
        r"must return a valid pb\.ModelConfig object",
        "auto_complete_config() in model.py doesn't return the config that it was given",
        "End it with `return auto_complete_model_config`.",
        sample="auto_complete_config function in model 'words' must return a valid pb.ModelConfig object.",
    ),
    _slip(
        r"is_ready\(\) must return a boolean|Timed out waiting for (?:user-defined|in-flight) is_ready",
        "is_ready() in model.py doesn't answer with True or False in time",
        "Return a bool, and keep slow work out of it.",
        sample="is_ready() must return a boolean value",
    ),
    _slip(
        r"Failed to create metric\. (?P<words>.{1,60}?)\.|corresponding 'MetricFamily' has been deleted",
        "model.py uses a custom metric wrongly {words}",
        "Keep the MetricFamily as an attribute of the model. "
        "Labels are a dictionary, and only a histogram has buckets.",
        sample="Failed to create metric. Labels must be a dictionary.",
    ),
    _slip(
        r"Cannot re-initialize CUDA in forked subprocess",
        "the model's process was forked after CUDA had started",
        "Start its workers with multiprocessing's 'spawn', or load the model in each worker and not before.",
        sample="Cannot re-initialize CUDA in forked subprocess.",
    ),
)

WHILE_LOADING = (
    Rows("model-unavailable", MODEL_CODE)(
        r"No module named '(?:model|\d+(?:\.\w+)?)'(?! ?At:)",
        "the backend can't import model.py itself, so there is no package to install",
        "Check that the version folder has a model.py, with no other dot in its name, and that --backend-directory "
        "leads to a Python backend that was built for this Python.",
        sample="ModuleNotFoundError: No module named 'model'",
    ),
)
