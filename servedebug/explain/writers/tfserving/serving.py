"""What TF Serving says of URLs, models, signatures, batching and loading."""

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    Rows,
    pattern,
    wrapper,
)
from servedebug.explain.writers.tfserving.bodies import DESCRIBE

_unavailable = Rows("model-unavailable")

_LOADING = (
    Rows("wrong-layout")(
        r"Could not find base path (?P<path>[A-Z]:[/\\][^\"]{0,200}?) for servable",
        "the server in the container was given the Windows path {path}; Git Bash rewrites /models so",
        "Give the path inside the container, and set MSYS_NO_PATHCONV=1 in Git Bash.",
        sample="Could not find base path C:/Program Files/Git/models/churn for servable churn",
    ),
    Rows("wrong-layout")(
        r"Could not find base path /mnt/models for servable",
        "nothing put the model at /mnt/models: KServe's storage initializer didn't run, or fetched nothing",
        "Check that the pod has that init container. It isn't added in a namespace with the label "
        "control-plane, such as KServe's own.",
        sample="Could not find base path /mnt/models for servable flowers",
    ),
    Rows("wrong-layout")(
        r"Could not find base path (?P<path>(?:s3|gs|hdfs)://[^\s\"]*)",
        "the server can't read {path}: the path is wrong, the credentials or the endpoint are, or its build "
        "lacks that file system",
        "Check the bucket's name, and the store's variables, such as AWS_REGION and S3_ENDPOINT. Only older "
        "releases of the stock server read S3 and HDFS; with a newer one, copy the model to a volume.",
        sample="Could not find base path s3://mybucket/key for servable churn",
    ),
    Rows("no-version")(
        r"No versions of servable (?P<model>\S+) found under base path|Unable to find a numerical version path",
        "the base path has no numbered version folder",
        "Put the SavedModel in BASE_PATH/1/, and give the server BASE_PATH itself, not the version's folder. "
        "In Docker, a mount of a wrong or relative path shows as an empty folder.",
        sample="No versions of servable churn found under base path /models/churn",
    ),
    Rows("wrong-layout")(
        r"Could not find base path (?P<path>\S+)",
        "the server can't see the base path {path}",
        "In Docker, mount the model's folder by its absolute path at /models/NAME, and set MODEL_NAME to that name.",
        sample="Could not find base path /models/churn for servable churn",
    ),
    Rows("wrong-layout")(
        r"to have an absolute path or URI",
        "the model's base path is relative",
        "Give --model_base_path or base_path as an absolute path.",
        sample="Expected model churn to have an absolute path or URI; got base_path()=models/churn",
    ),
    Rows("missing-file")(
        r"(?:ParseProtoTextFile|Failed to start server\. Error:).{0,80}?(?:Not found|"
        r"NOT_FOUND): (?P<path>[^\s;]{1,300}); No such file",
        "the server can't open its config file {path}",
        "Give the path as the server sees it: in a container, mount the file, and name the path inside.",
        sample="Failed to start server. Error: Not found: /models/models.config; No such file or directory",
    ),
    _unavailable(
        r"Illegal setting neither ModelServerConfig::model_type|requests unsupported platform|"
        r"PlatformConfigMap has no entry|"
        r"Illegal setting both ModelServerConfig::model_type",
        "an entry of the model config file has no model_platform, or one that the server lacks",
        'Write model_platform: "tensorflow" in each entry, and no model_type.',
        sample="Illegal setting neither ModelServerConfig::model_type (deprecated) nor "
        "ModelServerConfig::model_platform",
    ),
    _unavailable(
        r"Illegal to list model (?P<name>\S+) multiple times",
        'the model config file has two entries for "{name}"',
        "Keep one, and list several versions in its model_version_policy.",
        sample="Illegal to list model churn multiple times in config list",
    ),
    _unavailable(
        r"server_options\.model_config_file are empty|batching_parameters_file is set without setting|"
        r"Either configure server_options\.tensorflow_session_parallelism|At least one of server_options\.grpc_port",
        "the server's flags are incomplete, or contradict each other",
        "It needs --model_base_path or --model_config_file, and a port. "
        "A batching file needs --enable_batching, and --tensorflow_session_parallelism excludes the two finer flags.",
        sample="Both server_options.model_base_path and server_options.model_config_file are empty!",
    ),
    _unavailable(
        r"unknown argument: (?P<flag>\S{1,100}) usage: \S*tensorflow_model_server",
        "the server doesn't know the argument {flag}",
        "Write each flag as --name=value, with underscores. Docker's own options go before the image's name.",
        sample="unknown argument: --model-name=churn usage: tensorflow_model_server",
    ),
    _unavailable(
        r"only legal to transition from one ModelConfigList|Only ModelConfigList is currently supported|"
        r"Illegal to change a model's platform",
        "the server can't change to that config while it runs",
        "Send a whole model_config_list, in which each model keeps its platform.",
        sample="Illegal to change a model's platform. For model churn",
    ),
    _unavailable(
        r"Insufficient resources to load servable",
        "the server expects the model not to fit in its memory",
        "Serve fewer models or versions, or give it more memory.",
        cause="out-of-memory",
        sample="Insufficient resources to load servable {name: churn version: 1}",
    ),
    Rows("connection-failed", "port-taken")(
        r"Failed to BuildAndStart gRPC server",
        "the server can't open its gRPC port, most often as another process has it",
        "Stop that process, or pass another --port.",
        sample="Failed to BuildAndStart gRPC server",
    ),
    _unavailable(
        r"File system scheme '(?P<scheme>\w+)' not implemented",
        "this build of the server can't read {scheme}:// paths",
        "Copy the model to a local folder first.",
        sample="File system scheme 's3' not implemented (file: 's3://store/churn')",
    ),
    _unavailable(
        r"Error parsing text-format tensorflow\.serving\.(?P<kind>\w+): (?P<words>.{1,200})|Invalid protobuf file: ",
        "the server's configuration file can't be parsed: {kind} {words}",
        'Write it as model_config_list {{ config {{ name: "..." base_path: "..." model_platform: "tensorflow" }} }}.',
        sample="Error parsing text-format tensorflow.serving.ModelServerConfig: 1:1: Expected identifier, got: {",
    ),
    _unavailable(
        r"Request to assign label to version (?P<version>\d+) of model",
        "a label is given to version {version} before that is loaded",
        "Start the server with --allow_version_labels_for_unavailable_models.",
        sample="Request to assign label to version 2 of model churn, which is not currently available for inference",
    ),
    _unavailable(
        r"Failed to parse warmup record|verify your warmup data|Number of warmup records exceeds|log_type for warmup",
        "assets.extra/tf_serving_warmup_requests isn't a TFRecord file of at most 1,000 PredictionLog messages",
        "Write it again, or remove it.",
        sample="Unsupported log_type for warmup: 0",
    ),
    _unavailable(
        r"allowed_batch_sizes (?:entries )?must",
        "allowed_batch_sizes doesn't rise, or doesn't end with max_batch_size",
        "Correct it in the batching parameters file.",
        sample="allowed_batch_sizes entries must be monotonically increasing",
    ),
    Rows("bad-model-file")(
        r"Session was not created with a graph",
        "the SavedModel's graph is empty; the request isn't at fault",
        "Export it again, from the session that the graph and its checkpoint were loaded into.",
        sample="Session was not created with a graph before Run()!",
    ),
    wrapper(
        r"servable\(s\) did not become available",
        Cause(
            "model-unavailable",
            "log-only",
            "loading failed, and the rest of the server's log says why",
            f"Pass the whole log to {command('explain')}, or run {command('lint')} on the model's folder.",
        ),
        sample="1 servable(s) did not become available",
    ),
)

_REQUESTS = (
    Rows("wrong-url", RELEASES_DIFFER)(
        r"Malformed request: [A-Z]+ /v1/models/[\w.-]+/labels/[\w-]+(?::(?:predict|classify|regress))?(?=[\s\"]|$)",
        "TF Serving takes a version's label in a URL only from 2.3 on",
        "Upgrade, write /versions/N, or use gRPC.",
        sample="Malformed request: POST /v1/models/churn/labels/stable:predict",
    ),
    Rows("inputs-disagree", "server-batching")(
        r"Tensors in a single batch have different shapes other than first dimension|"
        r"Got empty tensor in batch of non-empty tensors",
        "the server joined requests into a batch, and their inputs differ in size",
        "Set pad_variable_length_inputs: true in the batching parameters, or send inputs of one size.",
        sample="Tensors in a single batch have different shapes other than first dimension and padding is turned off.",
    ),
    Rows("inputs-disagree", "server-batching")(
        r"Batched output tensor's 0th dimension does not equal",
        "with --enable_batching every output needs one row for each input row, and an output of this model has "
        "other rows",
        "Export every output with the batch as its first dimension, or start the server without --enable_batching.",
        sample="Batched output tensor's 0th dimension does not equal the sum of the 0th dimension sizes of the input "
        "tensors",
    ),
    Rows("wrong-url")(
        r"Malformed request: GET /v1/models/[\w.-]+(?:/versions/\d+)?(?:/metadata)?(?=[\s\"]|$)",
        "that URL is right for a model's status or metadata, which an older TF Serving doesn't offer over REST",
        "Upgrade to 1.12 or later. To predict, POST to /v1/models/NAME:predict.",
        sample="Malformed request: GET /v1/models/half_plus_two",
    ),
    Rows("no-serving-signature", "export")(
        r"signature method_name to be [^\"]{1,200}?\. Was: ?(?:$|[\"'>]|at io\.grpc)",
        "the signature was exported without a method_name, which no request can mend",
        "Export it again with method_name=tf.saved_model.PREDICT_METHOD_NAME, or use a newer "
        "server, which doesn't check it.",
        sample="Expected prediction signature method_name to be one of {tensorflow/serving/predict, "
        "tensorflow/serving/classify, tensorflow/serving/regress}. Was: ",
    ),
    Rows("unknown-version")(
        r"Both model version \(\S*\) and model version label|ModelSpec has 'version_label' set, but it is not",
        "the request names a version label together with a version, or the server takes no labels",
        "Name either the version or the label.",
        sample="Both model version (1) and model version label (stable) cannot be supplied.",
    ),
    Rows("invalid-parameter")(
        r"must specify at least one metadata_field|Metadata ?[fF]ield \S* is not supported",
        "the metadata request doesn't ask for signature_def, the only field that there is",
        'Call request.metadata_field.append("signature_def").',
        sample="GetModelMetadataRequest must specify at least one metadata_field",
    ),
    Rows("unknown-signature")(
        r"Requested signature not found in model graph|Duplicate evaluation of signature|Un(?:supported|"
        r"recognized) signature method_name|"
        r"All ModelSpecs in a MultiInferenceRequest|Found ModelSpec with an empty model name",
        "a task of the MultiInference request names another model, or a signature that is absent, "
        "repeated or for predict",
        "Give every task the same model, and a classify or regress signature of its own.",
        sample="Requested signature not found in model graph: scores",
    ),
    Rows("wrong-method", "wrong-verb")(
        r"Input batch size did not match output batch size|Expected output batch size to be|"
        r"Tensors class and score should match",
        "the model's outputs haven't the one row for each example that :classify or :regress returns",
        "Use :predict, which returns any output.",
        sample="Input batch size did not match output batch size: 2 vs. 1",
    ),
    pattern(
        r"signature method_name to be|No (?:classification|regression) (?:in|out)puts found|"
        r"Expected one (?:or two )?(?:in|out)put Tensor|Expected classification signature outputs",
        Cause(
            "wrong-method",
            "wrong-verb",
            "the URL's verb doesn't fit the signature",
            "Use :predict, or the verb of the signature's method, which `describe` shows.",
        ),
        sample="Expected one input Tensor.",
    ),
    pattern(
        r"Serving signature (?:name:|key) \"?(?P<name>[^\"\s]*)\"? not found|"
        r"No signature was found with the name|Default serving signature key not found",
        Cause("unknown-signature", None, "the model has no such signature {name}", f"Set signature_name. {DESCRIBE}"),
        sample='Serving signature key "predict" not found.',
    ),
    pattern(
        r"Failed to get input map for signature",
        Cause("unknown-signature", None, "the signature is internal", DESCRIBE),
        Cause("wrong-method", "no-inputs", "the signature has no inputs, which REST can't call", "Call it over gRPC."),
        sample="Failed to get input map for signature: info",
    ),
    pattern(
        r"Malformed request: GET \S*:(?:predict|classify|regress)",
        Cause(
            "wrong-method",
            "get",
            "the URL was fetched with GET, as a browser does; the body isn't at fault",
            "Use POST.",
        ),
        Cause("wrong-url", None, "the path is wrong", "Use /v1/models/NAME:predict."),
        sample="Malformed request: GET /v1/models/versioned:predict",
    ),
    Rows("wrong-url")(
        r"Malformed request: POST \S*/v1/models/[^\s:\"]+(?=[\s\"]|$)",
        "the URL is wrong, not the body: it has no :predict",
        "Use /v1/models/NAME[/versions/N]:predict, with a colon before the verb.",
        cause="missing-verb",
        sample="Malformed request: POST /v1/models/keras_mlp",
    ),
    Rows("wrong-url")(
        r"Malformed request(?:: [A-Z]+ |$)|Missing model name in request|Failed to convert version",
        "the URL is wrong, not the body",
        "Use /v1/models/NAME[/versions/N]:predict, with no trailing slash or query.",
        sample="Malformed request: GET /v1/",
    ),
    pattern(
        r"Servable not found for request: Specific\((?P<name>[^,]{1,200}), (?P<version>\d+)\)",
        Cause(
            "unknown-version",
            None,
            '"{name}" has no version {version} loaded',
            "Leave the version out; only the latest is served by default.",
        ),
        Cause("unknown-model", None, 'the server has no model "{name}"', "Check --model_name."),
        sample="Servable not found for request: Specific(keras_mlp, 2)",
    ),
    pattern(
        r"(?:Servable not found for request: Latest\(|Could not find any versions of model )(?P<name>[^)\s\"]{1,200})",
        Cause(
            "unknown-model",
            None,
            'the server has no model "{name}"',
            "Use the --model_name or MODEL_NAME that it was started with.",
        ),
        Cause(
            "model-unavailable",
            None,
            "the model failed to load",
            "Its base path needs a numbered version folder; the server's log has more.",
        ),
        sample="Could not find any versions of model nope",
    ),
    pattern(
        r"Unrecognized servable version label|Could not find version \d+ of model",
        Cause(
            "unknown-version",
            None,
            "the model has no such version or label",
            "Leave it out, or set it in the model config.",
        ),
        sample="Unrecognized servable version label: nope",
    ),
    pattern(
        r"Missing ModelSpec|ModelSpec has no name",
        Cause("unknown-model", "no-model", "the request names no model", "Set model_spec.name."),
        sample="Missing ModelSpec",
    ),
    pattern(
        r"Tensor name: (?P<name>\S+) has (?:no shape information|inconsistent batch size)",
        Cause(
            "unwritable-output",
            "not-per-row",
            'the output "{name}" has no row for each instance; the request itself is valid',
            'Send it under "inputs".',
            "{name}",
        ),
        sample="Tensor name: loss has no shape information",
    ),
    Rows("model-failed")(
        r"Batched output tensor has 0 dimensions",
        "--enable_batching needs every output to have a row for each sample, and one of the model's is a scalar",
        "Export the model with the batch as the first dimension of each output, or turn batching off.",
        cause="server-batching",
        sample="Batched output tensor has 0 dimensions",
    ),
    pattern(
        r"Batching (?:Run\(\)|session Run\(\)) input tensors|Batched output tensor|"
        r"Tensors with name .{0,100} from different tasks",
        Cause(
            "inputs-disagree",
            "server-batching",
            "--enable_batching needs every input and output to share a first dimension",
            "Send no scalars and equal rows, or turn batching off.",
        ),
        sample="Batching Run() input tensors must have at least one dimension",
    ),
    pattern(
        r"Task size (?P<size>\d+) is larger than maximum (?:input )?batch size (?P<limit>\d+)",
        Cause(
            "batch-size",
            "over-limit",
            "the request has {size} rows, and the server batches at most {limit}",
            "Split it with `servedebug send --batch-size {limit}`.",
        ),
        sample="Task size 64 is larger than maximum batch size 32",
    ),
    Rows("connection-failed")(
        r"scheduling queue .{0,60}is full",
        "the server's batching queue is full",
        "Try again with backoff, or raise max_enqueued_batches.",
        cause="unavailable",
        sample="The batch scheduling queue to which this task was submitted is full",
    ),
    Rows("wrong-method")(
        r"Expected (?:output Tensor (?:shape|of)|(?:classes|scores) (?:Tensor|output)|Tensor shape: \[batch_size)",
        "the model's output hasn't the shape or type that :classify or :regress returns",
        "Use :predict, which returns any output.",
        cause="wrong-verb",
        sample="Expected scores Tensor of DT_FLOAT. Got: int64",
    ),
    pattern(
        r"(?<![^\s:]:\d, )specified in either feed_devices or fetch_devices",
        Cause(
            "unsupported-dtype",
            "sparse",
            "an input is sparse or ragged, which TF Serving can't feed",
            "Export its components as dense inputs.",
        ),
        Cause("unwritable-output", "sparse", "an output is sparse or ragged", "Return dense tensors."),
        sample="Tensor :0, specified in either feed_devices or fetch_devices was not found in the Graph",
    ),
)

PATTERNS = (*_LOADING, *_REQUESTS)
