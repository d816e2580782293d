"""The error texts of KServe's Python server, and of the runtimes that it is usually deployed with."""

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    MODEL_CODE,
    Rows,
    unexplained,
    wrapper,
)

_slip = Rows("model-failed", MODEL_CODE)
_url = Rows("wrong-url")
_envelope = Rows("wrong-envelope")
_unavailable = Rows("model-unavailable")

PATTERNS = (
    Rows("wrong-header")(
        r"Cloud Event Exceptions: |Failed to decode or parse binary json cloudevent",
        "the request has ce- headers, so KServe reads it as a CloudEvent, and it isn't a whole one",
        "Send ce-specversion, ce-id, ce-source and ce-type with a JSON body, or none of them.",
        sample="Cloud Event Exceptions: Missing required attributes: {'source'}",
    ),
    Rows("launch-flag")(
        r"error: (?:unrecognized arguments|the following arguments are required|"
        r"argument \S+ conflicting option strings?): (?P<name>--(?:model_\w+|predictor_\w+|protocol|http_port))|"
        r"conflicting option strings?: (?P<name_2>--(?:model_name|predictor_host|protocol))",
        "the model's script and KServe disagree about the flag {name}",
        "Build the parser with parents=[kserve.model_server.parser], add only flags that it lacks, and call "
        "parse_known_args().",
        sample="argparse.ArgumentError: argument --model_name: conflicting option string: --model_name",
    ),
    _unavailable(
        r"Local path (?P<path>\S+) does not exist",
        "the storage initializer finds nothing at {path}",
        "Write pvc://CLAIM/FOLDER, with the folder as it lies inside the volume.",
        sample="RuntimeError: Local path /mnt/pvc/repo/sklearn does not exist.",
    ),
    _unavailable(
        r"No such file or directory: '/mnt/models/?'",
        "nothing put the model at /mnt/models: KServe's storage initializer didn't run",
        "Check that the pod has that init container. It isn't added without a storageUri, or in a namespace "
        "with the label control-plane, such as KServe's own.",
        sample="FileNotFoundError: [Errno 2] No such file or directory: '/mnt/models'",
    ),
    _slip(
        r"\b(?P<method>predict|preprocess|postprocess|explain)\(\) (?:takes 2 positional arguments but 3 were given|"
        r"got an unexpected keyword argument '(?:response_)?headers')",
        "KServe passes the headers to {method}(), and the model's method has no parameter for them",
        "Write {method}(self, payload, headers=None), as KServe has called it since 0.10.",
        sample="TypeError : Churn.predict() takes 2 positional arguments but 3 were given",
    ),
    _slip(
        r"'InferInput' object (?:is not subscriptable|has no attribute '(?:reshape|astype|tolist|decode)')|"
        r"unsupported operand type\(s\) for \S+ 'InferInput'",
        "the model's code uses an InferInput as if it were an array",
        "Call as_numpy() on it first.",
        sample="TypeError : 'InferInput' object is not subscriptable",
    ),
    _slip(
        r"'(?:Model)?InferResponse' object (?:is not (?:subscriptable|iterable)|has no attribute '(?:get|items|keys)')",
        "the predictor answers in the V2 protocol, and postprocess() reads its answer as a V1 dictionary",
        "Read response.outputs[0].as_numpy(), or call the predictor with the V1 protocol.",
        sample="TypeError : 'InferResponse' object is not subscriptable",
    ),
    _slip(
        r"InferResponse\.__init__\(\) missing",
        "the model's code builds an InferResponse without all that it needs",
        "Pass response_id=payload.id, model_name and infer_outputs.",
        sample="TypeError : InferResponse.__init__() missing 2 required positional arguments: 'response_id' and "
        "'infer_outputs'",
    ),
    _slip(
        r"vars\(\) argument must have __dict__ attribute",
        "the model's answer holds a NumPy array or number, which can't be written as JSON",
        "Call tolist() on arrays, and item() on NumPy's scalars, before returning them.",
        sample="TypeError: vars() argument must have __dict__ attribute",
    ),
    _slip(
        r"Failed to register model, model\.name must be provided|Model type should be 'BaseKServeModel'|"
        r"Unknown model collection type",
        "ModelServer().start() didn't get a list of named models",
        "Pass a list of kserve.Model objects, and call super().__init__(name) in each.",
        sample="Failed to register model, model.name must be provided.",
    ),
    _url(
        r"'InferRequest' object (?:is not (?:subscriptable|iterable)|has no attribute)|"
        r"argument of type 'InferRequest' is not iterable",
        "a V2 request went to a runtime or transformer that reads only KServe's V1 protocol",
        'Post {{"instances": [...]}} to /v1/models/NAME:predict, or deploy with protocolVersion: v2 and a runtime '
        "that speaks it.",
        cause="other-protocol",
        sample="TypeError : 'InferRequest' object is not subscriptable",
    ),
    _url(
        r"'dict' object has no attribute '(?:inputs|model_name|get_input_by_name)'",
        "a V1 request went to a model that reads only the V2 protocol",
        'Post {{"inputs": [...]}} to /v2/models/NAME/infer.',
        cause="other-protocol",
        sample="AttributeError : 'dict' object has no attribute 'inputs'",
    ),
    _envelope(
        r"validation errors? for InferenceResponse id (?:none is not an allowed|Input should be a valid string|"
        r"[Ff]ield required)",
        'the request has no "id", and this release of KServe copies it into a response that requires one',
        'Add "id": "1" to the request, or upgrade KServe.',
        sample="1 validation error for InferenceResponse id Input should be a valid string",
    ),
    Rows("model-failed")(
        r"validation errors? for (?:InferenceResponse|ResponseOutput) (?P<words>.{0,200})",
        "the model's answer isn't a V2 response: {words}",
        "Return the server's response type, with a name, a shape, a datatype and data for each output.",
        sample="1 validation error for InferenceResponse outputs Field required",
    ),
    _envelope(
        r"Expected \"(?P<key>instances|inputs)\" (?:or \"inputs\" )?to be a list",
        'KServe\'s V1 protocol takes a list of "{key}"',
        'Send {{"instances": [one item a sample]}}.',
        sample='Expected "inputs" to be a list',
    ),
    _envelope(
        r"KeyError ?: '(?P<key>instances|inputs)'",
        'the model reads "{key}" from the body, which has no such key',
        'V1 takes {{"instances": [...]}} at :predict, and V2 {{"inputs": [...]}} at /infer.',
        cause="other-format",
        sample="KeyError: 'instances'",
    ),
    Rows("wrong-header")(
        r"received byte inputs, but the ?'inference-header-content-length' header is missing|"
        r"byte indices must be integers|'bytes' object has no attribute '(?:get|inputs|keys)'",
        "the body wasn't read as JSON, so the model got its raw bytes",
        "Send exactly -H 'Content-Type: application/json', with no charset.",
        cause="content-type",
        sample="TypeError : byte indices must be integers or slices, not str",
    ),
    Rows("invalid-dtype")(
        r"invalid datatype (?:\S+ )?in the input|invalid input datatype",
        "a datatype is misspelt",
        "Write FP32, INT64 or BYTES.",
        cause="spelling",
        sample="invalid input datatype",
    ),
    Rows("unsupported-dtype")(
        r"(?:Receiving|Sending) FP16 data via JSON is not supported",
        "FP16 can't travel as JSON",
        "Use the binary extension, or FP32.",
        cause="needs-binary",
        sample="Sending FP16 data via JSON is not supported. Please use the binary data format for input x",
    ),
    Rows("unknown-output")(
        r"Unexpected inference output '(?P<tensor>[^']{1,200})'",
        'the model has no output "{tensor}"',
        "Leave the outputs out, to get them all.",
        sample="Unexpected inference output 'y' for model 'iris'",
    ),
    _envelope(
        r"'data' field is missing for input '(?P<tensor>[^']{1,200})'|input data is not a List|"
        r"'binary_data_size' is not specified for input '(?P<tensor_2>[^']{1,200})'",
        "the input {quoted} has no list of data",
        'Give it "data", or a binary_data_size with the binary extension.',
        sample="input data is not a List",
    ),
    Rows("wrong-count")(
        r"does not match the expected number of raw input contents",
        "raw_input_contents hasn't one entry for each input",
        "Add one for each, in their order.",
        sample="the number of inputs (2) does not match the expected number of raw input contents "
        "(1) for model 'iris'.",
    ),
    Rows("unknown-version")(
        r"Model versioning not supported yet",
        "KServe's Python server has no model versions",
        "Take /versions/N out of the URL.",
        sample="Model versioning not supported yet.",
    ),
    _url(
        r"Could not find (?:explainer|predictor)_host|PredictorConfig is required|does not support inference",
        "the model doesn't implement this call, and has no predictor or explainer to pass it to",
        "Implement predict() or explain(), or deploy the missing component.",
        sample="Could not find predictor_host.",
    ),
    _unavailable(
        r"[Ff]ail(?:ed)? to locate model file for model|Missing model file with extension|"
        r"More than one model file is detected|"
        r"Failed to fetch model\. No model found in|Cannot recognize storage type for",
        "the storageUri doesn't lead to exactly one model file of the runtime's format",
        "Name the folder that holds the file, such as model.joblib, and check the storage credentials.",
        sample="Cannot recognize storage type for ftp://store/iris",
    ),
    _envelope(
        r"json: cannot unmarshal \w+ into Go (?:struct field|value of type) (?P<place>[\w.\[\]]{1,100})",
        "a gateway that turns REST into gRPC found the wrong JSON type at {place}",
        'Send {{"inputs": [{{"name", "shape", "datatype", "data"}}]}}, with data of the declared type.',
        sample="json: cannot unmarshal string into Go struct field RESTRequest.inputs of type []main.InputTensor",
    ),
    Rows("connection-failed")(
        r"ConnectError : |HTTP 599",
        "the transformer can't reach its predictor",
        "Check that the predictor is ready, and the transformer's --predictor_host and protocol.",
        cause="unavailable",
        sample="ConnectError : All connection attempts failed",
    ),
    Rows("model-failed")(
        r"'message': 'Prediction failed|\"message\": ?\"(?:Prediction failed|Worker died\.?)\"|^Prediction failed$",
        "TorchServe's handler raised an exception, which only its log shows",
        "Read the log. The usual cause is a body in another form than the handler's, or the wrong service_envelope.",
        sample='{"code": 503, "type": "InternalServerException", "message": "Prediction failed"}',
    ),
    _unavailable(
        r"no runtime found to support predictor with model type",
        "the cluster has no serving runtime for that model format and protocol",
        "Install KServe's ClusterServingRuntimes, or name one under `runtime`, and check modelFormat's spelling.",
        sample="no runtime found to support predictor with model type: {sklearn <nil>}",
    ),
    _unavailable(
        r"Nowhere available to load|ModelLoadException|Failed to (?:pull model from storage|load Model due to adapter)",
        "ModelMesh couldn't fetch the model, or no runtime could load it",
        f"Check the storage path and secret, and pass the runtime container's log to {command('explain')}.",
        sample="Nowhere available to load",
    ),
    Rows("unknown-model")(
        r"must include mm-model-id header",
        "ModelMesh can't tell which model the request is for",
        "Put the inference service's name in model_name, or in the header mm-vmodel-id.",
        sample="must include mm-model-id header",
    ),
    _unavailable(
        r"Models with names .{0,200} are not ready|Server is not (?:ready|live)",
        "a model is still loading, or failed to",
        "Look in the server's log. A custom model must set self.ready in load().",
        sample="Server is not ready after 60 seconds",
    ),
    wrapper(
        r"(?:^|[\"\]] ?)Internal server error(?:\"|$)",
        Cause(
            "model-failed",
            "log-only",
            "the model raised an exception, whose text the server keeps to its log",
            "Read the server's log. Over gRPC, KServe hides the exception that its HTTP port returns.",
        ),
        sample="Internal server error",
    ),
    unexplained(
        r"Failed to predict (?P<words>[^\"]{1,400})",
        "the model's predict() raised an error: {words}",
        sample="Failed to predict 'dict' object has no attribute 'shape'",
    ),
    unexplained(
        r"(?:^|\"error\": ?\")(?P<words>[A-Z]\w*(?:Error|Exception) : .{0,400}?)(?:\" ?\}|$)",
        "the model's own code raised {words}",
        sample='{"error":"ZeroDivisionError : division by zero"}',
    ),
)
