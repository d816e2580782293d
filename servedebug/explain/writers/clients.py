"""What client libraries raise by themselves: requests, tritonclient, gRPC, protobuf and boto3."""

from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    Rows,
    pattern,
    wrapper,
)

_client = Rows("connection-failed")
_PRINT = "Call the same URL with `curl -i`, or through `servedebug proxy`, to see the status and the body."
_UNDECODED = r"(?:while decoding the response|JSONDecodeError): Parse error at offset \d+"

UNREADABLE_ANSWERS = (
    _client(
        rf"\[(?P<status>408|504)\].{{0,80}}{_UNDECODED}",
        "a gateway or load balancer in front of the server timed out ({status}), and its answer isn't JSON",
        "Raise the gateway's time-out, or send fewer rows. A first request is often slow.",
        cause="timeout",
        sample="[504] an exception occurred in the client while decoding the response: Parse error "
        "at offset 0: Invalid value.",
    ),
    Rows("too-large")(
        rf"\[413\].{{0,80}}{_UNDECODED}",
        "a gateway in front of the server refused the body's size, and its answer isn't JSON",
        "Send fewer rows, or raise its limit: client_max_body_size or proxy-body-size in nginx.",
        cause="gateway",
        sample="[413] an exception occurred in the client while decoding the response: Parse error "
        "at offset 0: Invalid value.",
    ),
    _client(
        rf"\[(?P<status>\d{{3}})\].{{0,80}}{_UNDECODED}",
        "the answer had status {status} and wasn't JSON, so a gateway or another service answered, not the model",
        _PRINT,
        cause="gateway",
        sample="[502] an exception occurred in the client while decoding the response: Parse error "
        "at offset 0: Invalid value.",
    ),
    _client(
        rf"{_UNDECODED}: The document is empty|^Parse error at offset 0: The document is empty",
        "the client couldn't read the response: the server or a gateway answered with an error status and no body",
        f"Check the path, its prefix and the Host header. {_PRINT}",
        cause="gateway",
        sample="rapidjson.JSONDecodeError: Parse error at offset 0: The document is empty.",
    ),
    _client(
        rf"{_UNDECODED}|^Parse error at offset \d+",
        "the client couldn't read the response, which isn't JSON: usually a gateway's error page",
        _PRINT,
        cause="gateway",
        sample="rapidjson.JSONDecodeError: Parse error at offset 0: Invalid value.",
    ),
)

PATTERNS = (
    pattern(
        r"<Response \[2\d\d\]>",
        Cause(
            "success",
            None,
            "this is no error: it is how requests prints a successful response",
            "Read the answer with response.json(), or pass the response to servedebug.decode().",
        ),
        sample="<Response [200]>",
    ),
    Rows("invalid-json")(
        r"Object of type '?bytes'? is not JSON serializable",
        "JSON can't carry bytes, and the request, or the answer that the model built, holds some",
        "Decode text to str, and write other bytes as base64.b64encode(data).decode().",
        cause="not-serialisable",
        sample="TypeError: Object of type bytes is not JSON serializable",
    ),
    Rows("invalid-json")(
        r"Object of type '?(?P<type>\w+)'? is not JSON serializable|Type is not JSON serializable: (?P<type_2>[\w.]+)",
        "a {type} can't be written as JSON: in the client's request, or in the answer that the model built",
        "Call tolist() on arrays, and item() on NumPy's scalars.",
        cause="not-serialisable",
        sample="TypeError: Object of type ndarray is not JSON serializable",
    ),
    pattern(
        r"Out of range float values are not JSON compliant",
        Cause(
            "non-finite",
            None,
            "the data has NaN or infinity, which the client refuses to write",
            "Fill in missing values.",
        ),
        sample="ValueError: Out of range float values are not JSON compliant",
    ),
    wrapper(
        r"KeyError: '(?P<key>predictions|outputs)'",
        Cause(
            "wrong-envelope",
            "error-body",
            'the response has no "{key}": it is an error body, or the other form\'s answer',
            'Print response.text. TF Serving answers "instances" with "predictions", and "inputs" with "outputs".',
        ),
        sample="KeyError: 'predictions'",
    ),
    pattern(
        r"Expecting value: line 1 column 1",
        Cause(
            "wrong-url",
            "not-json",
            "the client parsed a response that isn't JSON: an HTML error page, or an empty body",
            "Print response.status_code and response.text.",
        ),
        sample="JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
    ),
    pattern(
        r"got unexpected datatype (?P<got>\w+) from numpy array, expected (?P<want>\w+)",
        Cause("wrong-dtype", None, "the array is {got}, and its InferInput declares {want}", "Cast it with astype()."),
        sample="InferenceServerException: got unexpected datatype FP64 from numpy array, expected FP32.",
    ),
    pattern(
        r"got unexpected numpy array shape \[(?P<got>[\d, ]*)\], expected \[(?P<want>[-\d, ]*)\]",
        Cause(
            "wrong-count",
            None,
            "the array is [{got}], and its InferInput declares [{want}]",
            "Build the InferInput from array.shape.",
        ),
        sample="InferenceServerException: got unexpected numpy array shape [2,], expected [1, 2]",
    ),
    Rows("wrong-dtype")(
        r"input_tensor must be a numpy array|cannot serialize bytes tensor: invalid datatype",
        "set_data_from_numpy() got something other than a NumPy array of the declared type",
        "Pass np.array(values, dtype), with dtype=object for strings and bytes.",
        sample="InferenceServerException: input_tensor must be a numpy array",
    ),
    Rows("invalid-text")(
        r"Failed to encode (?:.{0,200} )?using UTF-8",
        "bytes that aren't text were to be sent as JSON",
        "Pass binary_data=True.",
        sample="InferenceServerException: Failed to encode \"b'\\xff'\" using UTF-8. "
        "Please use binary_data=True, if you want to pass a byte array.",
    ),
    Rows("unsupported-dtype")(
        r"BF16 inputs must be sent as binary data",
        "BF16 can't travel as JSON",
        "Pass binary_data=True.",
        cause="needs-binary",
        sample="BF16 inputs must be sent as binary data over HTTP. Please set binary_data=True",
    ),
    Rows("unknown-version")(
        r"model.version must be a string",
        "the client was given the model's version as a number",
        'Pass it as a string: "1", or "" for the latest.',
        sample="InferenceServerException: model version must be a string",
    ),
    Rows("invalid-parameter")(
        r"Parameter \"(?P<name>\w+)\" is a reserved parameter",
        "\"{name}\" can't go in the client's `parameters`",
        "Pass it as the keyword argument of that name.",
        sample='InferenceServerException: Parameter "priority" is a reserved parameter and cannot be specified.',
    ),
    Rows("wrong-method")(
        r"stream not available, use start_stream|cannot start another stream|stream is no longer in valid state",
        "the client has one gRPC stream, and it isn't open, is open already, or has failed",
        "Call start_stream() once before async_stream_infer(). After an error, which the callback gets, stop it and "
        "start another.",
        sample="InferenceServerException: stream not available, use start_stream() to make one available.",
    ),
    _client(
        r"installation does not include (?P<kind>http|grpc) support",
        "the client library is installed without its {kind} extra",
        "Run: pip install 'tritonclient[{kind}]'.",
        cause="client",
        sample="The installation does not include grpc support.",
    ),
    _client(
        r"cannot switch to a different thread|This operation would block forever|InvalidThreadUseError",
        "one HTTP client is shared between threads, which its gevent connection pool doesn't allow",
        "Make a client for each thread, or use the gRPC or asyncio client.",
        cause="client",
        sample="greenlet.error: cannot switch to a different thread",
    ),
    Rows("wrong-envelope")(
        r"'(?P<kind>[\w.]+)' object has no attribute '_get_(?:tensor|binary_data|content)'",
        "the client's inputs or outputs hold a {kind}, where it takes objects of its own protocol's module",
        "Pass lists of InferInput and InferRequestedOutput, all from the client's module: http or grpc, not a mix.",
        sample="AttributeError: 'numpy.ndarray' object has no attribute '_get_tensor'",
    ),
    _client(
        r"No module named '?tensorflow_serving|cannot import name '?\w+_pb2",
        "the client lacks TF Serving's generated messages, or has ones that don't fit its TensorFlow",
        "Install tensorflow-serving-api of the same release as tensorflow, and remove other copies of it.",
        cause="client",
        sample="ModuleNotFoundError: No module named 'tensorflow_serving'",
    ),
    _client(
        r"Parameter to (?:Copy|Merge)From\(\) must be instance of same class",
        "the client mixes two copies of a generated message class, or passes an array where a message belongs",
        "Build the tensor with tf.make_tensor_proto(), and take the request from tensorflow-serving-api.",
        cause="client",
        sample="TypeError: Parameter to MergeFrom() must be instance of same class: "
        "expected TensorProto got TensorProto.",
    ),
    _client(
        r"Descriptors can ?not (?:not )?be created directly|Couldn't build proto file into descriptor pool|"
        r"generated code in \S+ depends on grpcio|Detected (?:incompatible|mismatched) Protobuf",
        "the client's generated gRPC code doesn't fit the installed protobuf or grpcio, or is loaded twice",
        "Upgrade the client's package together with protobuf and grpcio, and import only one copy of the messages.",
        cause="client",
        sample="Descriptors cannot be created directly.",
    ),
    Rows("wrong-value-type")(
        r"has type [\w.]+, but expected one of: (?P<want>[\w, ]{1,60})",
        "a field of the gRPC message was given a value of another type than {want}",
        "Encode strings as bytes, and flatten an array before it goes into a repeated field.",
        sample="'a' has type str, but expected one of: bytes",
    ),
    Rows("wrong-envelope")(
        r"Expected a message object, but got \{'name':|TypeError: name: \\?\".{1,300} is not JSON serializable",
        "an InferInput or InferRequestedOutput of one of tritonclient's protocols was given to the other's client",
        "Take the client and its inputs and outputs from one module, tritonclient.http or tritonclient.grpc.",
        cause="mixed-clients",
        sample="TypeError: Expected a message object, but got {'name': 'x', 'shape': [1], 'datatype': 'FP32'}.",
    ),
    Rows("too-large")(
        r"exceeded maximum protobuf size of 2GB|Exception serializing request",
        "the gRPC request couldn't be written: it is over protobuf's 2 GB, or isn't the method's message",
        "Send fewer rows, and check that the stub's method and the request's class belong together.",
        sample="Exception serializing request!",
    ),
    Rows("too-large", "grpc-metadata")(
        r"received (?:initial |trailing )?metadata size exceeds",
        "the server's error text, or a header, is longer than the gRPC client takes; the call's real error is hidden",
        "Read it in the server's log, or call over HTTP, or raise the channel's grpc.max_metadata_size.",
        sample="[StatusCode.RESOURCE_EXHAUSTED] received metadata size exceeds hard limit (value length 24180 vs. "
        "16384)",
    ),
    Rows("invalid-json", "shell-quotes")(
        r"Could not resolve host: (?:application|POST|instances|inputs)\b(?![.-])",
        "curl took a part of the command for a URL, as cmd.exe doesn't treat ' as quoting; the host is fine",
        "Use double quotes, and put the body in a file for --data-binary @FILE.",
        sample="curl: (6) Could not resolve host: application",
    ),
    Rows("too-large")(
        r"(?:Received|Sent|send) message larger than max \((?P<size>\d+) vs\.? (?P<limit>\d+)\)",
        "the message has {size} bytes, and gRPC's limit is {limit}",
        "Send fewer rows, or raise grpc.max_receive_message_length (max_send_message_length for a sent one) on "
        "the client, the server and any gateway between them.",
        cause="grpc-message",
        sample="Received message larger than max (5000000 vs. 4194304)",
    ),
    Rows("too-large")(
        r"(?:gRPC message|frame size \d+) exceeds maximum|message exceeds the maximum configured message size",
        "the message is over the size limit of a gRPC client or gateway, 4 MiB by default",
        "Send fewer rows, or raise its largest inbound message size.",
        cause="grpc-message",
        sample="gRPC message exceeds maximum size 4194304: 5000000",
    ),
    pattern(
        r"url should not include the scheme",
        Cause("wrong-url", "scheme", "tritonclient takes host:port", "Remove http:// from the address."),
        sample="InferenceServerException: url should not include the scheme",
    ),
    Rows("invalid-json")(
        r"Couldn't read data from file \"(?P<name>[^\"]{1,200})\"|"
        r"curl: option (?:-d|--data\S*): error encountered when reading",
        "curl can't read the file after @ {name}, so there is no body",
        "Check its path, from the folder that curl runs in.",
        cause="empty",
        sample='Warning: Couldn\'t read data from file "body.json", this makes an empty POST.',
    ),
    Rows("too-large")(
        r"curl: Argument list too long",
        "the body is too long for a command line, so curl never ran",
        "Put it in a file, and pass --data-binary @FILE.",
        sample="bash: /usr/bin/curl: Argument list too long",
    ),
    Rows("invalid-json")(
        r"curl: \(3\) (?:\[globbing\] |unmatched|nested brace|bad range|URL using bad|URL rejected)",
        "curl took a part of the command for a URL: the shell split the body at its spaces, or a variable is empty",
        "Put the body in a file, and pass --data-binary @FILE. cmd.exe doesn't treat ' as quoting.",
        cause="shell-quotes",
        sample="curl: (3) unmatched close brace/bracket",
    ),
    Rows("unchecked")(
        r"InferenceServerException: <exception str\(\) failed>",
        "the client got an error whose body it couldn't read, as from a server of a much older release",
        "Use a client of the server's release, or call the same URL with `curl -i`.",
        sample="InferenceServerException: <exception str() failed>",
    ),
    Rows("wrong-url")(
        r"No connection adapters were found|Invalid URL .{0,200}No scheme supplied",
        "the URL has no scheme",
        "Put http:// before the host.",
        cause="scheme",
        sample="InvalidSchema: No connection adapters were found for '127.0.0.1:57691'",
    ),
    Rows("wrong-count")(
        r"Too many elements provided\. (?:Needed|Takes) at most (?P<want>\d+), but (?:received|got) (?P<got>\d+)",
        "make_tensor_proto() was given {got} values, and a shape that holds {want}",
        "Leave shape= out, or resize the data to the model's shape first.",
        sample="ValueError: Too many elements provided. Takes at most 784, but got 2352.",
    ),
    Rows("wrong-value-type")(
        r"Expected binary or unicode string, got|Expected (?P<want>u?int\d+|float\d+|string|"
        r"bool),(?: but)? got .{1,200} of type",
        "make_tensor_proto() got values of another type than its dtype {want}, or of mixed types",
        "Build a NumPy array of the signature's type first, and pass that.",
        sample="TypeError: Expected float32, but got abc of type 'str'.",
    ),
    Rows("ragged-rows")(
        r"Argument must be a dense tensor|Expected values .{0,200} to be a dense tensor|"
        r"Can't convert non-rectangular Python sequence to Tensor",
        "the client's rows differ in length, so they make no tensor",
        "Pad them to one length.",
        sample="ValueError: Can't convert non-rectangular Python sequence to Tensor.",
    ),
    Rows("too-large")(
        r"Cannot create a tensor proto whose content is larger than 2GB",
        "the tensor is larger than the 2 GB that a protobuf message holds",
        "Send it in several requests.",
        sample="ValueError: Cannot create a tensor proto whose content is larger than 2GB.",
    ),
    Rows("connection-failed", "client")(
        r"Assignment not allowed to (?:composite|repeated|message|map)|Direct assignment of submessage not allowed",
        "the client assigns to a field of the request that is a message or a list",
        "Write request.inputs[NAME].CopyFrom(tensor), request.model_spec.version.value = 1, or extend() for a list.",
        sample="ValueError: Direct assignment of submessage not allowed",
    ),
    Rows("wrong-envelope")(
        r"TypeError: Not a cmessage",
        "the client extends a list of protobuf messages with something that isn't a message",
        "Pass the messages themselves, such as tf.train.Example objects, not their serialized bytes or dictionaries.",
        sample="TypeError: Not a cmessage",
    ),
    Rows("connection-failed", "client")(
        r"has no attribute 'beta_create_\w+'|No module named '?grpc\.beta|cannot import name '?implementations'?",
        "the client uses gRPC's beta API, which the installed packages no longer have",
        "Use prediction_service_pb2_grpc.PredictionServiceStub(grpc.insecure_channel(address)).",
        sample="AttributeError: module 'tensorflow_serving.apis.prediction_service_pb2' has no attribute "
        "'beta_create_PredictionService_stub'",
    ),
    Rows("wrong-url", "other-service")(
        r"Exception deserializing response|Failed to parse server response",
        "the client can't read the gRPC answer with its own .proto files: they are of another server or release",
        "Generate the client from the server's own .proto files, or install the client of its release.",
        sample="[StatusCode.INTERNAL] Exception deserializing response!",
    ),
)
