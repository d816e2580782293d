"""Why Triton doesn't start, can't reach its repository, or refuses a call that manages it."""

from servedebug.core.advice import command
from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    Rows,
)

_host = Rows("model-unavailable")
_setting = Rows("config-field")
_call = Rows("invalid-parameter")
_LINT = f"{command('lint')} checks a start command, given the script or Compose file that holds it."

_FLAGS = (
    _host(
        r"(?:tritonserver|trtserver): (?:unrecognized option|option) ['`](?P<flag>--[\w-]+)",
        "this release of Triton doesn't take {flag} as it is written",
        f"Correct its spelling, with hyphens and a value. It may be newer than the server. {_LINT}",
        cause=RELEASES_DIFFER,
        sample="tritonserver: unrecognized option '--model_repository=/models'",
    ),
    _host(
        r"--model-repository must be specified",
        "the server was started without a model repository",
        "Pass --model-repository=PATH. In a command of several lines, look for a missing backslash.",
        sample="--model-repository must be specified",
    ),
    _host(
        r"Use of '--load-model' requires setting|Wildcard model name '\*' must be the ONLY|"
        r"cannot enable both polling and explicit",
        "the flags that choose the models contradict each other",
        "--load-model needs --model-control-mode=explicit, and --load-model=* stands alone.",
        sample="Error: Use of '--load-model' requires setting '--model-control-mode=explicit' as well.",
    ),
    _host(
        r"(?P<words>invalid argument for --[\w-]+|invalid value for (?:bool|trace \w+) option: \S+|"
        r"Error: (?:Incompatible flags|empty argument for|--[\w-]+ must be) [^.]{1,100}|"
        r"\b(?:shm-[\w-]+|thread-pool-size|stub-timeout-seconds) can't be [^.]{1,60})",
        "a flag of the server's command is wrong: {words}",
        f"`tritonserver --help` lists the values. {_LINT}",
        sample="invalid argument for --model-control-mode",
    ),
    _host(
        r"no longer supports Tensorflow 1|unexpected TensorFlow library version",
        "the server is told to use TensorFlow 1, which it has lacked since 23.04",
        "Remove --backend-config=tensorflow,version=1.",
        cause=RELEASES_DIFFER,
        sample="starting from 23.04, Triton no longer supports Tensorflow 1. Please switch to Tensorflow 2.",
    ),
    _host(
        r"memory limit set for .{0,40} has exceeded",
        "loading the model would pass --model-load-gpu-limit",
        "Raise the limit, or unload another model.",
        cause="out-of-memory",
        sample="can not create model 'net': memory limit set for GPU 0 has exceeded, model loading is rejected.",
    ),
    _host(
        r"Exit timeout expired",
        "the server was told to stop, and its models or requests hadn't finished in time",
        "Raise --exit-timeout-secs, and end open sequences and streams. An earlier error may be why it stopped.",
        cause="log-only",
        sample="Exit timeout expired. Exiting immediately.",
    ),
    _host(
        r"unable to find '\S+' for repo agent '(?P<name>[^']{0,200})'",
        'config.pbtxt names the repository agent "{name}", which the server doesn\'t have',
        "Correct the name, or put its library under --repoagent-directory.",
        sample="unable to find 'libtritonrepoagent_sum.so' for repo agent 'sum', searched: "
        "/opt/tritonserver/repoagents/sum",
    ),
    _host(
        r"unable to find (?:required entrypoint '(?P<name>\w+)' in shared|"
        r"'(?P<name_2>\w+)' entrypoint in custom) library",
        "a library that the server loaded has no {name}, so it is no backend, or one of another release",
        "Build it against the server's release, and export its TRITONBACKEND functions.",
        cause=RELEASES_DIFFER,
        sample="unable to find required entrypoint 'TRITONBACKEND_ModelInstanceExecute' in shared library",
    ),
    _host(
        r"OnnxLoader singleton has not been initialized",
        "the ONNX Runtime backend never started, most often as it was built for another release than the server",
        "Build both from the same release's branch. The log's lines on the TRITONBACKEND API show both versions.",
        cause=RELEASES_DIFFER,
        sample="OnnxLoader singleton has not been initialized",
    ),
    _host(
        r"Failed to give execute permission to triton_python_backend_stub",
        "the model's own triton_python_backend_stub isn't executable, and the server can't make it so",
        "Run chmod +x on it before the repository is mounted.",
        sample="Failed to give execute permission to triton_python_backend_stub in "
        "/models/words/triton_python_backend_stub",
    ),
    _host(
        r"archive_(?:read|write)_\w+\(\) failed",
        "the packed environment of EXECUTION_ENV_PATH can't be unpacked: it is damaged, or /tmp is full or read-only",
        "Test it with `tar -tzf`, pack it again with conda-pack, and make room in /tmp.",
        sample="archive_read_open_filename() failed.",
    ),
    _host(
        r"LD_LIBRARY_PATH (?:must contain a colon when|variable cannot be empty)",
        "a packed environment needs LD_LIBRARY_PATH to be set when the server starts",
        "Export it with the folders of the server's own libraries.",
        sample="When using an execution environment, LD_LIBRARY_PATH variable cannot be empty.",
    ),
    _host(
        r"Failed to create (?:local temp folder|temporary directory for Python|environment directory)",
        "the server can't write to its temporary folder",
        "Mount a writable /tmp, with room for the models that it fetches or unpacks.",
        sample="Failed to create temporary directory for Python environments.",
    ),
)

_STORES = (
    _host(
        r"Failed to create local folder: (?P<path>[^\s\",]{1,300})",
        "the server can't make {path} while it copies the model from the object store",
        "Check that /tmp is writable and has room. Early releases fail so on a model with subfolders, so "
        "upgrade those.",
        sample="Internal: Failed to create local folder: /tmp/fileXLgUve/variables",
    ),
    Rows("wrong-layout")(
        r"Could not get MetaData for object at (?P<path>\S{1,300})/\d+/config\.pbtxt",
        "--model-repository names a model's own folder, so the server takes its version for a model",
        "Name the folder above {path}.",
        sample="Could not get MetaData for object at s3://store:80/bucket/densenet/1/config.pbtxt due to exception:",
    ),
    _host(
        r"(?:failed to stat file|File does not exist at|directory or file does not exist at|"
        r"Invalid azure storage path:|"
        r"[Ff]ailed to (?:get (?:object at|metadata for|modification time for object at)|list objects with prefix)|"
        r"Could not list contents of directory at|Cannot match credential for path) (?P<path>(?:s3|gs|as)://[^\s\"']*)|"
        r"Invalid bucket name: ",
        "the server can't read the repository in the object store {path}",
        "Check the bucket's name, and the credentials and region in the server's environment. A store of your own "
        "needs its port: s3://https://HOST:PORT/BUCKET/PATH.",
        sample="File does not exist at s3://store/models/net/config.pbtxt",
    ),
    Rows("wrong-layout")(
        r"ignore version directory '(?P<name>[^']{1,200})' which",
        'the server skips the folder "{name}", as a version is a plain number',
        "If it holds the model, rename it to 1, with no v and no leading zero.",
        sample="ignore version directory '01' which contains leading zeros in its directory name",
    ),
    Rows("wrong-layout")(
        r"appears in two or more repositories|not unique across all model repositories",
        "two model repositories hold a model of the same name",
        "Rename one, or start the server with --model-namespacing=true.",
        sample="failed to poll model 'net': not unique across all model repositories",
    ),
)

_SETTINGS = (
    _setting(
        r"unknown Execution Accelerator '(?P<name>[^']{0,100})' is requested",
        'config.pbtxt asks for the accelerator "{name}", which this build of the backend lacks',
        "Use tensorrt or cuda under gpu_execution_accelerator, or openvino under cpu_execution_accelerator.",
        sample="unknown Execution Accelerator 'trt' is requested",
    ),
    _setting(
        r"(?P<words>unknown parameter '[^']{0,100}' is provided for \w+ Execution Accelerator|"
        r"unsupported (?:precision mode|\w+ value) '[^']{0,100}' is requested|"
        r"Expected values for execution_mode are 0 or 1)",
        "the backend refuses a setting under optimization or parameters: {words}",
        "Correct it or remove it. A setting may be newer than the server.",
        sample="unsupported precision mode 'fp16' is requested",
    ),
    _setting(
        r"failed to convert (?:\w+ )?'(?P<value>[^']{0,100})' to (?P<kind>boolean|[a-z ]{0,20}integral number|double)",
        'a parameter in config.pbtxt has the value "{value}", and must be a {kind}',
        "Correct its string_value.",
        sample="failed to convert 'yes please' to boolean",
    ),
    _setting(
        r"label file path '(?P<path>[^']{0,300})' for output .{0,400}is outside model directory|"
        r"backend library name '(?P<path_2>[^']{0,300})' escapes backend directory|Batching library path (?:escapes|"
        r"not found)",
        "config.pbtxt names a file {path} outside the folder that the server allows",
        "Put the file in the model's own folder, and name it without a path.",
        sample="label file path '../labels.txt' for output 'y' in model 'net' is outside model directory",
    ),
    _setting(
        r"(?P<words>(?:metric (?:control|identifier)|histogram options) must specify [\w' -]{1,40})",
        "model_metrics is incomplete: {words}",
        "Each metric_control needs a metric_identifier with a family, and histogram_options with buckets.",
        sample="histogram options must specify non-empty 'buckets'",
    ),
    Rows("config-scheduling")(
        r"In order to 'use_growable_memory'|'use_growable_memory' can only work with KIND_GPU",
        "a state with use_growable_memory needs a GPU instance, and one buffer for its input and output",
        "Set use_same_buffer_for_input_output and kind: KIND_GPU, or remove use_growable_memory.",
        sample="'use_growable_memory' can only work with KIND_GPU model instances right now.",
    ),
    Rows("config-scheduling")(
        r"state '(?P<name>[^']{0,200})' is not a valid state name|State configuration is missing for model|"
        r"TRITONBACKEND_StateUpdate called when sequence batching is disabled",
        "the model writes a state {name} that its sequence_batching doesn't declare",
        "Add it under sequence_batching {{ state [...] }}, with that output_name.",
        sample="state 'cache' is not a valid state name.",
    ),
    Rows("model-mismatch")(
        r"trying to change decoupled property in auto-complete-config|Cannot update scheduling choice from|"
        r"the model expects optional \w+ but the model configuration",
        "auto-completion contradicts what config.pbtxt says of decoupling, scheduling or an optional input",
        "State each setting in one of the two places.",
        sample="trying to change decoupled property in auto-complete-config for model 'words', which "
        "is already set to 'False'.",
    ),
    Rows("model-mismatch")(
        r"output tensor '(?P<tensor>[^']{1,200})' is not found|Retrieved output count is not equal to expected",
        "the model didn't produce the output {quoted} that config.pbtxt lists",
        "List only the outputs that the model file has, under its names.",
        sample="output tensor 'OUTPUT__1' is not found",
    ),
    Rows("model-mismatch")(
        r"input '(?P<tensor>[^']{1,200})' type '(?P<type>\w+)' is not supported by PyTorch",
        '"{tensor}" is {type}, which PyTorch has no tensors of',
        "Declare it as a signed type, such as TYPE_INT32 or TYPE_INT64.",
        sample="input 'ids' type 'UINT32' is not supported by PyTorch.",
    ),
    Rows("bad-model-file")(
        r"Cannot find a subclass of torch\.nn\.Module|Missing/Incomplete PyTorch package installation",
        "the PyTorch backend's model.py runtime finds no torch.nn.Module in the file, or no torch package",
        "Define the module's class in model.py, and install torch where the server runs.",
        sample="Cannot find a subclass of torch.nn.Module",
    ),
    Rows("config-scheduling")(
        r"which will prevent scheduling of one or more model instances|"
        r"is present as both global and device-specific resource",
        "the rate limiter's resources don't fit what the models' instance groups ask for",
        "Raise --rate-limit-resource to the largest count, and make each resource global in every model or in none.",
        sample='Resource count for "R1" is limited to 2 which will prevent scheduling of one or more model instances',
    ),
    _setting(
        r"graph (?:lower bound )?spec expects (?P<words>.{1,160})",
        "a CUDA graph_spec in config.pbtxt is wrong: it needs {words}",
        "Give each spec a batch size that the model allows, and a full shape for every input.",
        sample="graph spec expects 'batch_size' to be 0 if 'max_batch_size' is 0",
    ),
    Rows("launch-flag")(
        r"Expect the model repository contains only a single model if default model is not specified|"
        r"Expect the default model '[^']{1,200}' is loaded",
        "on Vertex AI, Triton must know which model answers the predict route",
        "Name a model that loads in --vertex-ai-default-model.",
        sample="Expect the model repository contains only a single model if default model is not specified",
    ),
)

_CALLS = (
    _call(
        r"(?P<words>Load parameter 'config' must be specified|Config parameter 'config' must have string type|"
        r"File parameter '[^']{0,200}' must have bytes type|Unrecognized load parameter '[^']{0,200}'|"
        r"Invalid config override|files should be a dictionary of file paths)",
        "the load call's parameters are wrong: {words}",
        'Pass "config" as JSON text, and with it each file\'s bytes as "file:VERSION/NAME".',
        sample="Load parameter 'config' must be specified for model file override",
    ),
    Rows("connection-failed", "unavailable")(
        r"a related model '(?P<name>[^']{0,200})' to a load/unload request is currently loading",
        'another call is loading or unloading "{name}"',
        "Wait for it, and try again.",
        sample="a related model 'net' to a load/unload request is currently loading or unloading",
    ),
    Rows("unknown-model")(
        r"Model name cannot be empty|model name must not contain path traversal|Missing model name in \w+ request",
        "the model's name is empty, or is a path",
        "Give the name of its folder alone. A variable in the URL may be unset.",
        sample="Model name cannot be empty. Please enter a valid name to deploy.",
    ),
    Rows("unknown-version")(
        r"invalid model version specified '(?P<version>[^']{0,40})'|requested model version is not available for model",
        "the model has no version {version} ready",
        "Leave the version out for the latest, or give a number above 0 that version_policy serves.",
        sample="invalid model version specified '0' , version should be an integral value > 0",
    ),
    _host(
        r"requested model '(?P<model>[^']{1,200})' is not available",
        'the server has no loaded model "{model}"',
        f"{command('describe')} lists the models, and why any didn't load.",
        sample="requested model 'net' is not available",
    ),
    _call(
        r"(?P<what>trace|log) file location can not be updated through network",
        "a client can't choose the server's {what} file",
        "Name the file when the server starts, and leave it out of the call.",
        sample="trace file location can not be updated through network protocol",
    ),
    Rows("wrong-url")(
        r"the server does not support (?P<what>model statistics|tracing|dynamic logging)|\b(?P<what_2>statistics|"
        r"metrics|inference tracing) not supported",
        "this server was built without {what}",
        "Use a full image, or build it with that feature.",
        sample="the server does not support model statistics",
    ),
    Rows("unwritable-output", "classification")(
        r"classification output tensor too large",
        "from Triton 2.66, the classification parameter is refused for an output of over 1,000,000 values",
        "Ask for the plain output, and rank it in the client.",
        sample="classification output tensor too large",
    ),
    Rows("too-large", "grpc-message")(
        r"Response has byte size (?P<size>\d+) which exceeds gRPC's byte size limit",
        "the answer has {size} bytes, and a gRPC message holds 2 GB",
        "Send fewer rows, ask for fewer outputs, or use shared memory.",
        sample="Response has byte size 3000000000 which exceeds gRPC's byte size limit 2147483647.",
    ),
    Rows("invalid-shape")(
        r"(?:element count for (?:tensor|input)|byte size for tensor) '(?P<tensor>[^']{1,200})'"
        r".{0,200}exceeds maximum size|"
        r"byte size overflow for input '(?P<tensor_2>[^']{1,200})'|unexpected integer overflow while calculating|"
        r"Tensor size is too large to be processed|input '(?P<tensor_3>[^']{1,200})' has too many elements",
        "the declared shape of the input {quoted} holds more values than any tensor can",
        "Take the shape from the array itself, as list(array.shape).",
        sample="element count for tensor 'x' exceeds maximum size of 9223372036854775807",
    ),
    Rows("wrong-sequence")(
        r"string correlation ID cannot be longer than",
        "the sequence id is longer than 128 characters",
        "Use a shorter one, such as a hash.",
        sample="string correlation ID cannot be longer than 128 characters",
    ),
    Rows("wrong-sequence")(
        r"has a conflict\. The previous sequence did not end before this sequence start",
        "a sequence was started again under an id that was still open, so the earlier one is dropped",
        "End each sequence with sequence_end, and give clients that run at once different ids.",
        sample="sequence 7 for model 'chat' has a conflict. "
        "The previous sequence did not end before this sequence start.",
    ),
    Rows("invalid-parameter", "shared-memory")(
        r"'shared_memory_\w+' (?:can not be specified without|must be specified along with)|"
        r"unexpected 'content' provided when using shared memory|Shared memory register request has no|"
        r"'region name' is necessary to register|'raw_handle' must be a valid base64",
        "the request's shared memory settings are incomplete, or it has data beside them",
        "A tensor in shared memory has a region and a byte size, and no data. A region has a name, a key and a size.",
        sample="'shared_memory_byte_size' must be specified along with 'shared_memory_region' parameter for tensor 'x'",
    ),
    Rows("invalid-parameter", "shared-memory")(
        r"is registered as (?P<kind>CUDA|system) shared memory, not|invalid shm key|"
        r"the key contains the reserved prefix",
        "the region is of the other kind of shared memory, or has a key that the server refuses",
        "Use the system calls for a system region and the CUDA calls for a CUDA one, with a plain key of your own.",
        sample="The region named 'input' is registered as CUDA shared memory, not system shared memory",
    ),
    Rows("wrong-header")(
        r"Header '(?P<name>[^']{1,100})' is reserved for Triton usage",
        "the header {name} would be forwarded as a parameter, and Triton keeps that name for itself",
        "Rename it, or narrow --http-header-forward-pattern.",
        sample="Header 'priority' is reserved for Triton usage and cannot be forwarded.",
    ),
    Rows("wrong-framing", "header-length")(
        r"unexpected size for request JSON, expecting|Unable to parse inference header size|"
        r"expect MIME type for binary data starts with",
        "the stated length of the request's JSON part is missing, or longer than the body",
        "Set Inference-Header-Content-Length, or json-header-size on SageMaker, to the JSON's length in bytes.",
        sample="unexpected size for request JSON, expecting 12 more bytes",
    ),
)

PATTERNS = (*_FLAGS, *_STORES, *_SETTINGS, *_CALLS)
