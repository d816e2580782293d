"""Why Triton refuses a config.pbtxt, or a repository's layout."""

from collections.abc import Sequence

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    Found,
    Pattern,
    Rows,
    wrapper,
)
from servedebug.servers.releases import LAST_WITH_TENSORFLOW, NEWEST_LISTED, parse_release, tag_with

_syntax = Rows("config-syntax")
_backend = Rows("config-backend")
_tensor = Rows("config-tensor")
_scheduling = Rows("config-scheduling")
_layout = Rows("wrong-layout")
_host = Rows("model-unavailable")
_NAME = r"[^'\s\"]{1,200}"
_PATH = r"[^\s'\";]{0,300}[^\s'\";:.]"
_AT = r"ModelConfig: (?P<line>\d+):(?P<column>\d+): "
_PLACE = "config.pbtxt can't be parsed at line {line}, column {column}"
_LINT = "`servedebug lint REPOSITORY` points at every fault in the files."


def _missing_backend(found: Found) -> Sequence[Cause]:
    name, release = found["name"].removesuffix("2"), parse_release(found["release"])
    tag = tag_with(name, release or NEWEST_LISTED)
    if name == "tensorflow" and (release is None or release > LAST_WITH_TENSORFLOW):
        message = "the server has no TensorFlow backend, which NVIDIA's containers have lacked since 25.03 (2.56)"
        help = f"Use the image {tag}, build the backend yourself, or convert the model to ONNX."
        return [Cause("config-backend", RELEASES_DIFFER, message, help)]
    if tag is None:
        help = "Check its spelling: onnxruntime, pytorch, tensorrt, python. Your own goes under --backend-directory."
        return [Cause("config-backend", None, 'the server has no backend "{name}"', help)]
    image = tag if release else f"tagged YY.MM-{tag.partition('-')[2]}"
    help = f"Use the image {image}, which has it. With a build of your own, check --backend-directory."
    return [Cause("config-backend", RELEASES_DIFFER, 'this image of the server lacks the backend "{name}"', help)]


_SYNTAX = (
    _syntax(
        r"ModelConfig: 1:1: Expected identifier, got: \{",
        "config.pbtxt starts with a brace at line 1, so it holds JSON, and the server reads protobuf text",
        "Remove the outer braces, and the quotes around each field's name and each type.",
        sample="Error parsing text-format inference.ModelConfig: 1:1: Expected identifier, got: {",
    ),
    Rows("placeholder")(
        _AT + r"(?:Expected [\w ]{1,30}|Invalid value[^:]{0,80}), got: (?P<mark>[${])",
        f"{_PLACE}: a template's placeholder stands there, starting with {{mark}}, and was never filled in",
        f"Fill in every placeholder before the server reads the file. {command('lint')} lists those left.",
        sample="Error parsing text-format inference.ModelConfig: 3:17: Expected integer, got: $",
    ),
    _syntax(
        _AT + r"Message type \"inference\.ModelParameter\" has no field named \"(?P<field>\w+)\"",
        f'{_PLACE}: "{{field}}" is read as a field of a parameter, which has only string_value',
        'Write value: {{ string_value: "..." }}, and put a backslash before each quote inside the string.',
        sample='Error parsing text-format inference.ModelConfig: 7:30: Message type "inference.ModelParameter" has no '
        'field named "path".',
    ),
    Rows("config-field")(
        _AT + r"Message type \"inference\.(?P<block>[\w.]+)\" has no field named \"(?P<field>\w+)\"",
        f'{_PLACE}: {{block}} has no field "{{field}}"',
        "Correct its spelling, or move it into the block that it belongs in. It may be newer than the server.",
        sample='Error parsing text-format inference.ModelConfig: 3:10: Message type "inference.ModelConfig" has no '
        'field named "max_batch".',
    ),
    _syntax(
        _AT + r"Unknown enumeration value of \"(?P<value>[^\"]{1,80})\" for field \"(?P<field>\w+)\"",
        f"{_PLACE}: {{value}} is no value of {{field}}",
        "Types are written TYPE_FP32, TYPE_INT64 or TYPE_STRING, and kinds KIND_CPU or KIND_GPU.",
        sample="Error parsing text-format inference.ModelConfig: 7:5: Unknown enumeration value of "
        '"FP32" for field "data_type".',
    ),
    _syntax(
        _AT + r"Field \"(?P<a>\w+)\" is specified along with field \"(?P<b>\w+)\"",
        f"{_PLACE}: it has both {{a}} and {{b}}",
        "Keep one of them.",
        sample='Error parsing text-format inference.ModelConfig: 9:19: Field "sequence_batching" is specified along '
        'with field "dynamic_batching", another member of oneof "scheduling_choice".',
    ),
    _syntax(
        _AT + r"Non-repeated field \"(?P<field>\w+)\" is specified multiple times",
        f"{_PLACE}: {{field}} is given twice",
        "Keep one. In a list, each entry needs braces of its own.",
        sample='Error parsing text-format inference.ModelConfig: 2:5: Non-repeated field "name" '
        "is specified multiple times.",
    ),
    _syntax(
        _AT + r"(?P<words>.{1,200})",
        f"{_PLACE}: {{words}}",
        "Usual causes are a comma before ], a missing bracket, // comments, typographic quotes and a byte order mark.",
        sample='Error parsing text-format inference.ModelConfig: 9:1: Expected "{", found "]".',
    ),
)

_NAMES_AND_BACKENDS = (
    _backend(
        r"unexpected platform type '?(?P<platform>tensorflow_(?:savedmodel|graphdef)|onnxruntime_onnx|"
        r"pytorch_libtorch|tensorrt_plan)'? for",
        'platform: "{platform}" is spelt right, and this server was built without its backend',
        "Use a full image, or build the server with that --backend. Name the backend in config.pbtxt too.",
        sample="unexpected platform type tensorflow_savedmodel for net",
    ),
    _layout(
        r"Could not determine backend for model '(?P<model>\.[\w.-]+|__pycache__|lost\+found)'",
        'the repository holds the stray folder "{model}", and the server takes every folder for a model',
        "Remove it, or name the models to load, with --model-control-mode=explicit and --load-model.",
        sample="Invalid model name: Could not determine backend for model '.ipynb_checkpoints' with no backend in "
        "model configuration.",
    ),
    _backend(
        r"(?:for backend '|libtriton_)(?P<name>(?P<backend>tensorrt|onnxruntime|pytorch|tensorflow)_(?:plan|onnx|"
        r"libtorch|savedmodel|graphdef))\b",
        'config.pbtxt has backend: "{name}", which is the name of a platform',
        'Write backend: "{backend}", or platform: "{name}".',
        sample="unable to find 'libtriton_tensorrt_plan.so' for model 'net', searched: /models/net/1, /models/net",
    ),
    Rows("config-name")(
        rf"unexpected directory name '(?P<folder>{_NAME})' for model '(?P<name>[^']{{0,200}})'",
        'config.pbtxt has the name "{name}", and its folder is "{folder}"',
        'Write name: "{folder}", or rename the folder.',
        sample="unexpected directory name 'product_clf' for model 'simple_onnx', directory name must equal model name",
    ),
    _backend(
        rf"Could not determine backend for model '(?P<model>{_NAME})'|must specify 'platform' or 'backend'",
        "no config.pbtxt names a backend, and no version folder has a model file that shows one",
        'Write backend: "onnxruntime", or the model\'s own, or put the file in a version folder, as '
        "MODEL/1/model.onnx.",
        Cause(
            "wrong-layout",
            None,
            "the folder is no model: --model-repository is a level off, or has a stray folder in it",
            "Name the folder that holds the models' folders, and remove others such as .git or .ipynb_checkpoints.",
        ),
        sample="Invalid model name: Could not determine backend for model '1' with no backend in model configuration. "
        "Expected model name of the form 'model.<backend_name>'.",
    ),
    _backend(
        r"unexpected platform type '?ensemble'? for|ensemble scheduling not supported",
        "this server was built without ensembles; the config isn't at fault",
        "Use a full image, or build the server with --backend=ensemble.",
        sample="unexpected platform type 'ensemble' for chain",
    ),
    _backend(
        r"unexpected platform type '?(?P<name>[\w.-]*)'? for|unknown platform '(?P<name_2>[\w.-]*)'",
        'platform: "{name}" is no platform that this server knows',
        'Write backend: "onnxruntime", "pytorch", "tensorrt" or "python" in its place. The platforms are '
        "onnxruntime_onnx, pytorch_libtorch, tensorrt_plan, tensorflow_savedmodel and ensemble.",
        sample="unexpected platform type 'onnxruntime' for wide_resnet",
    ),
    _backend(
        r"unexpected 'platform' and 'backend' pair, got: ?(?P<platform>[\w.-]*), (?P<backend>[\w.-]*)",
        'platform: "{platform}" doesn\'t go with backend: "{backend}"',
        "Keep the backend, and remove the platform.",
        sample="unexpected 'platform' and 'backend' pair, got:onnxruntime_onnx, pytorch",
    ),
    Pattern(
        rf"unable to find (?:backend library for backend '(?P<name>{_NAME})'|(?:backend library )?"
        r"'libtriton_(?P<name_2>\w+)\.so')",
        _missing_backend,
        sample="unable to find backend library for backend 'onnx', try specifying runtime on the model configuration.",
    ),
    _host(
        r"API version:? [\d.]* ?does not support",
        "the backend was built for another release of Triton",
        "Use the backend from the branch of the server's release.",
        cause=RELEASES_DIFFER,
        sample="triton backend API version does not support this backend",
    ),
)

_TENSORS = (
    _tensor(
        rf"model (?P<side>input|output) (?:'(?P<tensor>{_NAME})' )?must specify '(?P<field>\w+)'",
        "the {side} {quoted} has no {field} in config.pbtxt",
        "Give each a name, a data_type and dims. For a scalar, write dims: [1] and reshape: {{ shape: [] }}.",
        sample="model output 'label' must specify 'dims' for svc",
    ),
    _tensor(
        rf"model (?P<side>input|output) (?:'(?P<tensor>{_NAME})' )?(?:reshape )?dimensions? must be integer >= 1",
        "the {side} {quoted} has a size of 0, or below -1, in its dims or reshape",
        "Write a size of 1 or more, or -1 for a variable one.",
        sample="model input 'x' dimension must be integer >= 1, or -1 to indicate a variable-size dimension",
    ),
    _tensor(
        rf"(?:'(?P<tensor>{_NAME})' )?cannot have empty reshape for non-batching model",
        "the tensor {quoted} has an empty reshape, which needs a max_batch_size above 0",
        "Remove the reshape, and keep dims: [1].",
        sample="model input 'temperature' cannot have empty reshape for non-batching model as scalar tensors are not "
        "supported for cooler",
    ),
    _tensor(
        rf"(?:'(?P<tensor>{_NAME})' )?has different (?:size|number of variable-size dimensions) for dims and reshape",
        "the dims and the reshape of the tensor {quoted} don't hold the same number of values",
        "Make their products equal, with the same number of -1s. Neither includes the batch dimension.",
        sample="model input 'samples' has different number of variable-size dimensions for dims "
        "and reshape for denoise",
    ),
    _tensor(
        r"NHWC/NCHW require 3 dims",
        "an input has the format FORMAT_NCHW or FORMAT_NHWC, which needs exactly 3 dims",
        "Remove the format line, or leave the batch dimension out of dims and set max_batch_size.",
        sample="model input NHWC/NCHW require 3 dims for scene",
    ),
    _tensor(
        r"(?P<words>(?:shape tensors are|Non-linear IO format is) only supported for (?:the )?TensorRT platform)",
        "config.pbtxt has is_shape_tensor or is_non_linear_format_io, and {words}",
        "Remove that field.",
        sample="shape tensors are only supported for TensorRT platform",
    ),
    _tensor(
        r"(?P<words>batch (?:(?:in|out)put kind '\w+' expects|input data type must).{0,60}|"
        r"unknown (?:source input|target output) name '[^']{0,200}')",
        "a batch_input or batch_output is wrong: {words}",
        "Each needs one source_input that is an input of the model, and a batch_input is TYPE_INT32 or TYPE_FP32.",
        sample="unknown source input name 'ids'",
    ),
)

_SCHEDULING = (
    _scheduling(
        r"preferred (?:batch )?size must be (?:<= max batch size|positive)",
        "a preferred_batch_size is above max_batch_size, or below 1",
        "Lower the preferred size, or raise max_batch_size, which counts as 0 here if it is left out.",
        sample="dynamic batching preferred size must be <= max batch size for craft",
    ),
    _scheduling(
        r"'max_batch_size' must be non-negative",
        "max_batch_size is negative",
        "Write the largest batch, or 0 for a model that doesn't batch.",
        sample="'max_batch_size' must be non-negative value for net",
    ),
    _scheduling(
        r"priority level (?:must be )?in range (?P<range>\[\d+, \d+\])",
        "default_priority_level, or a key of priority_queue_policy, is outside the priority_levels {range}",
        "Set it to a level in that range.",
        sample="default priority level must be in range [1, 3] for urgent",
    ),
    _scheduling(
        r"(?P<words>(?:Only one priority level|Queue policy can not).{0,60}'preserve_ordering' is true)",
        "dynamic_batching contradicts itself: {words}",
        "Remove preserve_ordering, or the other setting.",
        sample="Only one priority level is allowed when 'preserve_ordering' is true for net",
    ),
    _scheduling(
        r"Response Cache does not currently support model \S+ with "
        r"(?P<what>'decoupled' transaction policy|[\w ]{1,30})",
        "response_cache can't go with the model's {what}",
        "Remove response_cache.",
        sample="Response Cache does not currently support model streamer with 'decoupled' transaction policy. "
        "Please disable the response cache.",
    ),
    _scheduling(
        r"(?P<words>(?:'initial_state'|initial_state (?:field|setting)|using initial_state|State input name).{0,200})",
        "a sequence's state is set up wrongly: {words}",
        "Give initial_state a name, and the state's data_type and dims, with no -1.",
        sample="'initial_state' dim for input name 'h_in' doesn't match 'state' dim description. 32 != 16",
    ),
    _scheduling(
        r"(?P<words>sequence batching (?:control tensor|specifies|must (?:not )?specify|minimum slot|control "
        r"'\w+' must)"
        r".{0,200}|unexpected data type for control \w+)",
        "sequence_batching is set up wrongly: {words}",
        "Each control_input has its own name and kind. START, END and READY take one pair, such as "
        "fp32_false_true: [0, 1], and CORRID a data_type.",
        sample="sequence batching specifies multiple CONTROL_SEQUENCE_START tensors for net",
    ),
    _host(
        r"TensorRT backend supports only GPU",
        "a TensorRT engine runs only on a GPU, and the server sees none, or instance_group asks for KIND_CPU",
        "Start the container with --gpus all and a driver that the image supports, and write kind: KIND_GPU.",
        sample="unable to load model 'net', TensorRT backend supports only GPU device",
    ),
    _host(
        r"has kind KIND_GPU but (?:no GPUs|server does not|specifies no)|GPU instances not supported",
        "the model's instance_group asks for KIND_GPU, or its backend needs one, and the server sees no GPU",
        "Start the container with --gpus all and a driver that the image supports, or write kind: KIND_CPU.",
        sample="instance group gpu_bert_0 of model gpu_bert has kind KIND_GPU but no GPUs are available",
    ),
    _scheduling(
        r"has kind (?P<kind>KIND_\w+) but specifies one or more GPUs",
        "an instance_group of {kind} lists gpus",
        "Remove gpus. Without a kind, a group is KIND_CPU on a host that has no GPU.",
        sample="instance group moved_to_cpu_0 of model moved_to_cpu has kind KIND_CPU but specifies one or more GPUs",
    ),
    _scheduling(
        r"specifies invalid or unsupported gpu id (?P<id>-?\d+)",
        "instance_group lists GPU {id}, which the server doesn't see, or which is too old for it",
        "List the ids as they are inside the container, from 0, or remove gpus.",
        sample="instance group net_0 of model net specifies invalid or unsupported gpu id 1.",
    ),
    _scheduling(
        r"specifies (?:profile field|invalid profile)|specified invalid profile|Can not set the specified optimization",
        "instance_group names a profile that the model doesn't have",
        "Remove profile, or give the number of one of the TensorRT engine's.",
        sample="Can not set the specified optimization profile 2[2] for net_0. "
        "Expected optimization profile index range 0-1",
    ),
    Rows("config-warmup")(
        r"(?P<words>warmup setting expects.{0,200})|(?P<words_2>failed to run warmup sample.{0,300})",
        "a model_warmup sample isn't a valid request: {words}",
        "Give every input its data_type, fixed dims without the batch, and data that the model can run.",
        sample="warmup setting expects input 'x' to have input_data_type set",
    ),
)

_FILES = (
    Rows("missing-model-file")(
        r"unable to find (?:PLAN|LibTorch|GraphDef|SavedModel|ONNX) model '(?P<name>[^']{1,200})' for",
        "the version folder has no {name}",
        "Give the model file that name, or set default_model_filename.",
        sample="Internal: unable to find PLAN model 'model.plan' for net",
    ),
    _backend(
        r"failed to stat file (?P<path>/\S{0,200}/backends/\w+)(?![\w/])",
        "the model's backend isn't installed, and the server doesn't find {path}, where it looks last",
        "Use an image that has the model's backend, or build it. Check --backend-directory.",
        sample="Internal: failed to stat file /opt/tritonserver/backends/python",
    ),
    Rows("version-policy")(
        r"version (?P<version>\d+) is specified for model .{0,200}version directory is not present",
        "version_policy names the specific version {version}, which has no folder",
        "Add the folder, or name a version that exists.",
        sample="version 2 is specified for model 'ltv', but the version directory is not present",
    ),
    Rows("no-version")(
        r"at least one version must be available|No model version was found",
        "the model has no version folder to serve: none is named with a plain number, or version_policy selects none",
        "Put the model in MODEL/1/, not v1 or 01. An ensemble needs an empty 1/ too, which Git and object stores drop. "
        "If the folder is there, check that --load-model has the model's name, and not its path.",
        sample="at least one version must be available under the version policy of model 'sbert'",
    ),
    Rows("missing-file")(
        rf"failed to open text file for read (?P<path>{_PATH}/warmup/{_PATH})",
        "model_warmup names the file {path}, which isn't there",
        "Put it in the model's warmup/ folder, or use zero_data.",
        sample="failed to open text file for read /models/warm_tab/warmup/sample.bin: No such file or directory",
    ),
    _layout(
        r"failed to open text file for read (?P<path>\S{0,300}config\.pbtxt)",
        "there is no {path}, and the server doesn't fill one in",
        "Write it, or start the server with auto-completion. If that folder is no model, --model-repository is a "
        "level off.",
        sample="failed to open text file for read /models/words/config.pbtxt: No such file or directory",
    ),
    _layout(
        r"model configuration is not provided for model",
        "the model has no config.pbtxt, and its backend can't fill one in",
        "Write one, beside the version folders.",
        sample="model configuration is not provided for model 'net'",
    ),
    Rows("missing-file")(
        rf"failed to open text file for read (?P<path>{_PATH})",
        "config.pbtxt names the file {path}, which isn't there",
        "Add it, or remove the line that names it, usually label_filename.",
        sample="failed to open text file for read /models/birds/classes.txt: No such file or directory",
    ),
    _layout(
        rf"Python model file not found in '(?P<path>{_PATH})|(?:failed to stat file |unable to find ')"
        rf"(?P<path_2>{_PATH}/\d+/{_PATH})|(?P<path_3>model\.py) does not exist in the model repository path",
        "the server looks for {path}, which isn't there",
        "Give the model file that name and place, or set default_model_filename. The version folder is a plain number.",
        sample="failed to stat file /models/weeds/1/model.onnx",
    ),
    _layout(
        rf"(?:failed to (?:stat file|open directory):?|repository path is not a valid directory) ?(?P<path>{_PATH})?",
        "the server can't find the folder or file {path}",
        "Give --model-repository the path as the server sees it. "
        "In a container, mount the folder by its absolute path.",
        sample="failed to stat file /models",
    ),
    _host(
        r"Unable to create (?:S3|GCS|Azure) (?:filesystem )?client|Could not get MetaData for (?:bucket|object)|"
        r"Unable to get blob property for file|No bucket name found|file-system not supported\. To enable",
        "the server can't read the repository in the object store",
        "Check the bucket's path, the region, and the credentials in the server's environment.",
        sample="No bucket name found in path: s3://",
    ),
    wrapper(
        rf"failed to read text proto from (?P<path>{_PATH})",
        Cause("config-syntax", None, "{path} can't be parsed; the log's line before this one says where", _LINT),
        sample="failed to read text proto from /models/ner/config.pbtxt",
    ),
)

PATTERNS = (*_SYNTAX, *_NAMES_AND_BACKENDS, *_TENSORS, *_SCHEDULING, *_FILES)
