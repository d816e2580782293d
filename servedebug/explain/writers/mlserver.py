"""MLServer's error texts, and those of its runtimes."""

from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    MODEL_CODE,
    Rows,
    pattern,
    unexplained,
)

_slip = Rows("model-failed", MODEL_CODE)
_parameter = Rows("invalid-parameter")
_unavailable = Rows("model-unavailable")

PATTERNS = (
    _parameter(
        r"The '(?P<codec>\w+)' codec only supports a single input tensor \((?P<count>\d+) were received\)",
        "the request has {count} inputs, and with the content type {codec} MLServer reads only one",
        'For a table, add "parameters": {{"content_type": "pd"}} to the request. Otherwise join them into one tensor.',
        cause="content-type",
        sample="The 'np' codec only supports a single input tensor (5 were received)",
    ),
    _parameter(
        r"codec only supports a single output tensor|Cannot encode multiple columnar data responses",
        "the response has several outputs, and its codec takes one",
        "Ask for one output, or decode the response with PandasCodec.",
        cause="content-type",
        sample="The 'np' codec only supports a single output tensor (2 were received)",
    ),
    _parameter(
        r"Codec not found for (?P<words>.{0,200})|No input codec found for (?P<words_2>\S+)",
        "MLServer has no codec for {words}",
        "Set content_type to np, pd, str, base64 or datetime. A runtime must return a type that one of them encodes.",
        cause="content-type",
        sample="No input codec found for NumpyRequestCodec request codec",
    ),
    Rows("unknown-output")(
        r"only supports (?P<names>'[\w', ]{1,200}?(?:and '\w+')?) as outputs? \((?P<tensor>[^\s)]{1,200})",
        'the runtime has no output "{tensor}"',
        "Ask for one of {names}.",
        sample="SKLearnModel only supports 'predict', 'predict_proba' and 'transform' as outputs (y was received)",
    ),
    Rows("unknown-output")(
        r"\b(?P<kind>\w+)'> models do not support '(?P<tensor>\w+)",
        'a {kind} has no "{tensor}"',
        "Ask for predict, or leave the outputs out.",
        sample="<class 'sklearn.svm._classes.SVR'> models do not support 'predict_proba",
    ),
    Rows("missing-input")(
        r"Input (?P<tensor>\S+) was not found\. Available inputs are (?P<names>.{0,300}?)\.(?:\"|$| )",
        'the request has the input "{tensor}", and the runtime\'s predict() takes {names}',
        "Name each input as an argument of predict().",
        sample="Input txt was not found. Available inputs are text.",
    ),
    _slip(
        r"'InferenceRequest' object (?:is not|has no)|Unsupported (?:input )?type:? .{0,40}InferenceRequest|"
        r"(?:instead got|, not) '?InferenceRequest",
        "the runtime's code uses the InferenceRequest itself as if it were the data",
        "A custom predict() always gets the whole request: decode it with "
        "self.decode_request(payload), or use @decode_args.",
        Cause(
            "wrong-envelope",
            None,
            "a ready-made runtime got the request undecoded, as no content type says how to read it",
            'Add "parameters": {{"content_type": "pd"}}, or "np", to the request or to model-settings.json.',
        ),
        sample="AttributeError: 'InferenceRequest' object has no attribute 'shape'",
    ),
    _slip(
        r"'(?:TensorData|RequestInput)' object (?:is not subscriptable|has no attribute)",
        "the runtime's code uses an input without decoding it",
        "Call self.decode(payload.inputs[0], default_codec=NumpyCodec), or use @decode_args.",
        sample="AttributeError: 'TensorData' object has no attribute 'reshape'",
    ),
    _slip(
        r"'(?P<kind>dict|list|numpy\.ndarray|DataFrame)' object has no attribute 'id'",
        "the runtime's predict() returns a {kind}, and MLServer takes only an InferenceResponse",
        "Build one, as with NumpyRequestCodec.encode_response(self.name, array), or use @decode_args. "
        "Raise an error, and don't return it.",
        sample="AttributeError: 'dict' object has no attribute 'id'",
    ),
    _slip(
        r"object (?:InferenceResponse|bool) can't be used in 'await' expression",
        "the runtime's predict() or load() is a plain function, and MLServer awaits it",
        "Write it with async def.",
        sample="TypeError: object InferenceResponse can't be used in 'await' expression",
    ),
    Rows("invalid-json")(
        r"Object of type InferenceRequest is not JSON serializable",
        "the client passed MLServer's request object to requests, which takes a dictionary",
        "Pass json=request.model_dump(), or request.dict() in older releases.",
        cause="not-serialisable",
        sample="TypeError: Object of type InferenceRequest is not JSON serializable",
    ),
    Rows("schema-violation")(
        r"Model is missing inputs (?P<names>\[[^\]]{0,300}\])",
        "the request lacks {names}, which the MLflow model's signature has",
        'Send one input a column under those names, with "content_type": "pd" on MLServer.',
        sample="MlflowException: Model is missing inputs ['age']. Note that there were extra inputs: ['b'].",
    ),
    Rows("wrong-dtype")(
        r"Incompatible input types for column (?P<tensor>\S+)\. Can not safely convert (?P<got>\S+) to "
        r"(?P<want>[\w<]+)|"
        r"dtype of input (?P<got_2>\w+) does not match expected dtype (?P<want_2>\w+)",
        "the input {quoted} is {got}, and the MLflow model's signature takes {want}",
        "Declare and send it as that type. MLflow converts only where nothing can be lost.",
        sample="Incompatible input types for column age. Can not safely convert int64 to float64.",
    ),
    Rows("wrong-envelope")(
        r"must be a JSON dictionary with exactly one of the input fields",
        "the body isn't in MLflow's format",
        'Put the data under one of "dataframe_split", "dataframe_records", "instances" and "inputs".',
        cause="other-format",
        sample="The input must be a JSON dictionary with exactly one of the input fields",
    ),
    Rows("wrong-envelope")(
        r"One of \"instances\" and \"inputs\" must be specified",
        'MLflow takes either "instances" or "inputs" here, and no other key beside it',
        'Keep one of the two, and remove the rest, "params" too.',
        sample='MlflowInvalidInputException: Invalid input. One of "instances" and "inputs" must be specified '
        "(not both or any other keys).Received: ['instances', 'inputs']",
    ),
    Rows("schema-violation")(
        r"Failed to enforce schema of data|"
        r"Shape of input .{0,60} does not match expected shape",
        "the data doesn't fit the MLflow model's signature",
        "Compare its names, types and shapes with the signature in the model's MLmodel file.",
        sample="Failed to enforce schema of data '[[1, 2]]' with schema '['age': double (required)]'.",
    ),
    _unavailable(
        r"Invalid URI specified for model (?P<model>[^\s\"]+)|Invalid model uri provided",
        "MLServer finds no model file at parameters.uri",
        "Give the path in model-settings.json, relative to that file, or use the runtime's usual name, such as "
        "model.joblib.",
        sample="Invalid URI specified for model iris (/mnt/models/model.joblib)",
    ),
    Rows("wrong-envelope")(
        r"Failed to convert kfserving response so it could be chained",
        "Seldon's executor got something other than a V2 message, from the client or from a model of the graph",
        "Send a V2 body with a list of inputs, not Seldon's own format, and look in the model's log for an error.",
        sample="Failed to convert kfserving response so it could be chained to new input",
    ),
    Rows("model-failed")(
        r"Worker process stopped unexpectedly",
        "one of MLServer's workers died, most often for lack of memory",
        "Raise the memory limit, or lower parallel_workers.",
        sample="Worker process stopped unexpectedly",
    ),
    pattern(
        r"Model (?P<name>\S+) with version (?P<version>\S+) not found",
        Cause("unknown-version", None, '"{name}" has no version {version}', "Leave the version out."),
        sample="Model iris with version v2 not found",
    ),
    unexplained(
        r"Unexpected <class '(?P<kind>[\w.]+)'>: (?P<words>[^\"]{0,400})",
        "the model's own code raised {kind}: {words}",
        sample="Unexpected <class 'KeyError'>: 'age'",
    ),
    Rows("wrong-envelope")(
        r"Model only supports a single input tensor \((?P<count>\d+) were received",
        "the runtime takes one tensor, and got {count}",
        'Send the features as one input. For columns, set "content_type": "pd" on the request, with a newer MLServer.',
        sample="SKLearnModel only supports a single input tensor (4 were received)",
    ),
    _slip(
        r"predict\(\) method not implemented|returned no predictions after inference",
        "the model's class has no predict() of its own, or that returns nothing",
        "Define `async def predict(self, payload)` in the class that model-settings.json names, and return the "
        "response.",
        sample="NotImplementedError: predict() method not implemented",
    ),
    _unavailable(
        r"validation errors? for (?:Model)?Settings (?P<name>\w+)",
        "MLServer can't use \"{name}\" in its settings: it is missing, or names a class that can't be imported",
        "Give model-settings.json a name, and an implementation as module.Class, whose package is installed.",
        sample="1 validation error for ModelSettings implementation field required",
    ),
    Rows("wrong-envelope")(
        r"MICROSERVICE_BAD_DATA",
        "Seldon's own protocol can't read the body",
        'Send {{"data": {{"ndarray": [[...]]}}}}, or "jsonData", with Content-Type: application/json.',
        sample='{"status":{"code":-1,"info":"Invalid request data type: '
        'None","reason":"MICROSERVICE_BAD_DATA","status":1}}',
    ),
)
