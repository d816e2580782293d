"""Error texts that belong to no one server: JSON parsers, clients, gateways and frameworks."""

from servedebug.servers.patterns import Cause, pattern

_DUMPS = "Write the body with json.dumps(), or pass the dictionary to requests.post(json=...)."
_SHELL = Cause(
    "invalid-json",
    "shell-quotes",
    "a shell changed the body's quotes; cmd.exe and PowerShell don't treat ' as quoting",
    "Put the body in a file and send it with `curl --data-binary @FILE`.",
)
_REPR = Cause(
    "invalid-json",
    "python-repr",
    "the body is str() of Python data, with single quotes, True, None or array(...)",
    _DUMPS,
)
NOT_JSON = Cause(
    "invalid-json",
    None,
    "the body isn't valid JSON",
    "`servedebug check` shows the line and column, and `fix` mends most such faults.",
)
ENCODED_TWICE = Cause(
    "double-encoded", None, "the JSON is encoded twice", "Use json=body or data=json.dumps(body), not both."
)
_FRAMING = Cause(
    "wrong-framing",
    "header-length",
    "binary data follows the JSON, and Inference-Header-Content-Length is missing or wrong",
    "Set it to the length of the JSON part alone.",
)

# RapidJSON, which both Triton and TF Serving use.
PARSER_PATTERNS = (
    pattern(
        r"root must not be followed by other values",
        _FRAMING,
        Cause(
            "trailing-data", None, "text, or a second JSON document, follows the first", "Send one document a request."
        ),
        NOT_JSON,
    ),
    pattern(
        r"The document is empty",
        Cause(
            "invalid-json",
            "empty",
            "the body is empty",
            "Check that the file after curl's @ exists, and that the client sends a body.",
        ),
    ),
    pattern(
        r"Invalid value\.? at (?:offset: )?0\b",
        _SHELL,
        Cause(
            "invalid-json",
            "not-json",
            "the body is no JSON at all: a file's name, a form, UTF-16 or an image",
            "Use json= in requests, and @FILE in curl.",
        ),
        Cause(
            "wrong-header",
            "compressed",
            "the body is compressed, and Content-Encoding doesn't say so",
            "Send the header, or a plain body.",
        ),
    ),
    pattern(
        r"Missing a name for object member",
        _REPR,
        _SHELL,
        Cause("invalid-json", "trailing-comma", "there is a trailing comma or a comment", "Remove it."),
    ),
    pattern(
        r"Number too big to be stored",
        Cause("invalid-json", "number-too-big", "a number is beyond the range of a double", "Scale it down."),
    ),
    pattern(
        r"Invalid escape character|hex digit after|surrogate pair|closing quotation mark|Invalid encoding in string",
        Cause("invalid-json", "backslash", "a string has a raw line break, a lone backslash or half an emoji", _DUMPS),
    ),
    pattern(
        r"(?:JSON Parse error|parse the request JSON buffer).{0,90}? at (?:offset: )?(?P<at>\d+)",
        NOT_JSON._replace(message="the body stops being JSON at byte {at}"),
        _REPR,
        _FRAMING,
    ),
    pattern(r"JSON Parse error|parse the request JSON|Missing a (?:comma|colon)|Miss (?:fraction|exponent)", NOT_JSON),
)

_SHAPE = "Compare the request with `servedebug describe`; `check` names the dimension at fault."
_URL = "`servedebug describe --url URL` says what is there."


def _connection(cause: str, message: str, help: str) -> Cause:
    return Cause("connection-failed", cause, message, help)


CLIENT_PATTERNS = (
    pattern(
        r"<Response \[2\d\d\]>",
        Cause(
            "success",
            None,
            "this is no error: it is how requests prints a successful response",
            "Read the answer with response.json(), or pass the response to servedebug.decode().",
        ),
    ),
    pattern(
        r"Object of type '?(?P<type>ndarray|\w*[Tt]ensor|u?int\d+|float\d+|bytes|bool_?|DataFrame|"
        r"Series)'? is not JSON serializable",
        Cause(
            "invalid-json",
            "not-serialisable",
            "json.dumps() can't write a {type}, so nothing was sent",
            "Call tolist() on arrays, and send bytes as base64.",
        ),
    ),
    pattern(
        r"Out of range float values are not JSON compliant",
        Cause(
            "non-finite",
            None,
            "the data has NaN or infinity, which the client refuses to write",
            "Fill in missing values.",
        ),
    ),
    pattern(
        r"KeyError: '(?P<key>predictions|outputs)'",
        Cause(
            "wrong-envelope",
            "error-body",
            'the response has no "{key}": it is an error body, or the other form\'s answer',
            'Print response.text. TF Serving answers "instances" with "predictions", and "inputs" with "outputs".',
        ),
    ),
    pattern(
        r"Expecting value: line 1 column 1",
        Cause(
            "wrong-url",
            "not-json",
            "the client parsed a response that isn't JSON: an HTML error page, or an empty body",
            "Print response.status_code and response.text.",
        ),
    ),
    pattern(
        r"got unexpected datatype (?P<got>\w+) from numpy array, expected (?P<want>\w+)",
        Cause("wrong-dtype", None, "the array is {got}, and its InferInput declares {want}", "Cast it with astype()."),
    ),
    pattern(
        r"got unexpected numpy array shape \[(?P<got>[\d, ]*)\], expected \[(?P<want>[-\d, ]*)\]",
        Cause(
            "wrong-count",
            None,
            "the array is [{got}], and its InferInput declares [{want}]",
            "Build the InferInput from array.shape.",
        ),
    ),
    pattern(
        r"(?:Received|Sent) message larger than max \((?P<size>\d+) vs\.? (?P<limit>\d+)\)",
        Cause(
            "too-large",
            "grpc-message",
            "the message has {size} bytes, and gRPC's limit is {limit}",
            "Send fewer rows, or raise grpc.max_receive_message_length.",
        ),
    ),
    pattern(
        r"Request Entity Too Large|413 (?:Payload|Content)|<Response \[413\]>",
        Cause("too-large", "gateway", "a gateway refused the body's size", "Send fewer rows, or raise its limit."),
    ),
    pattern(
        r"BadStatusLine|HTTP/0\.9 when not allowed|Weird server reply",
        _connection(
            "grpc-port",
            "an HTTP client is talking to a gRPC port",
            "Use the HTTP port: 8000 on Triton, 8501 on TF Serving.",
        ),
    ),
    pattern(
        r"Trying to connect an http1\.x server|Expected SETTINGS frame|Failed parsing HTTP/2",
        _connection(
            "http-port",
            "a gRPC client is talking to an HTTP port",
            "Use the gRPC port: 8001 on Triton, 8500 on TF Serving.",
        ),
    ),
    pattern(
        r"WRONG_VERSION_NUMBER|wrong version number",
        _connection("tls", "the client uses TLS, and the server doesn't", "Use http:// or an insecure channel."),
    ),
    pattern(
        r"CERTIFICATE_VERIFY_FAILED|SSL certificate problem",
        _connection("tls", "the server's certificate isn't trusted", "Give the client its CA certificate."),
    ),
    pattern(r"plain HTTP request was sent to HTTPS", _connection("tls", "the server expects TLS", "Use https://.")),
    pattern(
        r"Connection refused|failed to connect to all addresses|Failed to connect to|Connect Failed|actively refused",
        _connection(
            "refused",
            "nothing is listening at that address",
            f"Start the server, and publish its port from the container. {_URL}",
        ),
    ),
    pattern(
        r"Name or service not known|Could not resolve host|DNS resolution failed|getaddrinfo failed",
        _connection(
            "unknown-host",
            "the host name isn't known",
            "Check its spelling; tritonclient takes host:port, without a scheme.",
        ),
    ),
    pattern(
        r"url should not include the scheme",
        Cause("wrong-url", "scheme", "tritonclient takes host:port", "Remove http:// from the address."),
    ),
    pattern(
        r"Deadline Exceeded|DEADLINE_EXCEEDED|Read timed out|Request timeout expired|"
        r"Timed out waiting for notification",
        _connection(
            "timeout",
            "the answer didn't come in time",
            "Raise the time-out, or send fewer rows; a first request is often slow.",
        ),
    ),
    pattern(
        r"Connection reset by peer|Remote end closed connection|Empty reply from server|Socket closed|Broken pipe",
        _connection(
            "connection-lost",
            "the server closed the connection: it crashed, the port speaks another protocol, or the body is too large",
            f"Look in its log. {_URL}",
        ),
    ),
    pattern(
        r"RBAC: access denied|StatusCode\.(?:UNAUTHENTICATED|PERMISSION_DENIED)|40[13] (?:Unauthorized|"
        r"Forbidden|Client Error)|<Response \[40[13]\]>|/dex/auth",
        _connection("unauthorized", "a gateway wants credentials", "Send a token, or Kubeflow's session cookie."),
    ),
    pattern(
        r"no healthy upstream|upstream connect error|50[234] (?:Bad Gateway|Service|Gateway)|"
        r"<Response \[50[234]\]>|Exceeds maximum queue size|scheduling queue .{0,60}is full",
        _connection(
            "unavailable",
            "the server is overloaded, or the gateway can't reach it",
            "Try again with backoff, and check that the model is ready.",
        ),
    ),
    pattern(
        r"StatusCode\.UNIMPLEMENTED",
        Cause(
            "wrong-url",
            "other-service",
            "the port serves another gRPC service",
            f"Use the client made for that server. {_URL}",
        ),
    ),
    pattern(
        r"^Not Found$|\"Not Found\"|404.{0,30}Not Found|\[404\] Not Found|<Response \[404\]>",
        Cause(
            "wrong-url",
            None,
            "the server has no endpoint at that path",
            "Triton takes /v2/models/NAME/infer, and TF Serving /v1/models/NAME:predict. "
            "A KServe ingress needs a Host header.",
        ),
        Cause("unknown-model", None, "the model's name or version is wrong", _URL),
    ),
    pattern(
        r"Method Not Allowed|<Response \[405\]>",
        Cause("wrong-url", "missing-verb", "the path has no verb, so it takes only GET", "Add /infer to it."),
        Cause("wrong-method", "get", "the request is a GET", "Use POST."),
    ),
    pattern(
        r"<Response \[(?P<status>400|422|500)\]>|(?P<other>400|500) (?:Client|Server) Error",
        Cause(
            "unchecked",
            "status-only",
            "the server refused the request, and its reason is in the body",
            "Print response.text, and pass that to `servedebug explain`.",
        ),
    ),
)

MODEL_PATTERNS = (
    pattern(
        r"mat1 and mat2 shapes cannot be multiplied \((?P<a>\w+) and (?P<b>\w+)\)",
        Cause(
            "wrong-shape",
            None,
            "a layer got {a} and multiplies by {b}, so a row has the wrong number of features",
            _SHAPE,
        ),
    ),
    pattern(
        r"index out of range in self|indices element out of data bounds|srcIndex < srcSelectDimSize",
        Cause(
            "model-failed",
            "id-out-of-range",
            "an id is beyond the model's embedding table",
            "Encode ids with the training vocabulary; `check --schema` tests them.",
        ),
    ),
    pattern(
        r"All arrays must be of the same length|must have the same (?:sequence )?length|different row lengths|"
        r"size of tensor a \(\d+\) must match",
        Cause(
            "inputs-disagree",
            None,
            "inputs that belong together differ in length",
            "Build them from the same rows, and pad them alike.",
        ),
    ),
    pattern(
        r"expected input\[[\d, ]+\] to have (?P<want>\d+) channels, but got (?P<got>\d+)",
        Cause(
            "wrong-shape",
            "channels-last",
            "the model takes {want} channels first, and got {got}",
            "Transpose the image to NCHW.",
        ),
    ),
    pattern(
        r"Got invalid dimensions for input: (?P<name>\S+)|Invalid rank for input: (?P<other>\S+)",
        Cause("wrong-shape", None, "the ONNX graph is stricter about a shape than the configuration", _SHAPE),
    ),
    pattern(
        r"cannot reshape array of size (?P<size>\d+) into shape ?(?P<shape>\([-\w, ]*\))",
        Cause(
            "wrong-count", None, "{size} values don't make the shape {shape}", "Send as many values as the shape holds."
        ),
        Cause("wrong-shape", None, "the tensor isn't the model's {shape}", _SHAPE),
    ),
    pattern(
        r"setting an array element with a sequence",
        Cause("ragged-rows", None, "the rows differ in length", "Pad them to one length."),
    ),
    pattern(
        r"cannot identify image file|Encoded image has ambiguous format|Unrecognized image format",
        Cause(
            "undecoded-base64",
            None,
            "the model got something other than an image file's bytes, often its base64 text",
            "Send the bytes themselves, in the binary extension on Triton.",
        ),
    ),
    pattern(
        r"CUDA out of memory|OOM when allocating|Failed to allocate memory",
        Cause(
            "batch-size",
            "out-of-memory",
            "the model ran out of memory",
            "Send fewer rows at a time, as `send --batch-size N` does.",
        ),
    ),
)
