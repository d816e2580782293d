"""Failures on the way to a server: sockets, TLS, gateways, cloud endpoints, and bare statuses."""

from servedebug.core.advice import command, option
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    Rows,
    pattern,
)

_connection = Rows("connection-failed")
_url = Rows("wrong-url")
_ASK = f"{command('describe', option('--url', 'URL'))} says what is there."


def _status(codes: str) -> str:
    """A status, in the ways that curl, requests, tritonclient, boto3 and gRPC print one."""
    before = r"HTTP/[\d.]+ |<Response \[|(?:^|: )\[|(?:[Ss]tatus|[Cc]ode|[Ee]rror)[\"']?[:=]? ?\(?"
    return rf"(?:{before})(?:{codes})\b|\b(?:{codes}) (?:Client|Server) Error"


def _grpc(code: str) -> str:
    """A gRPC status, in the ways that the clients of Python, Go, Java, C# and grpcurl print one."""
    return rf"(?i:(?:StatusCode ?[.=] ?|code ?[=:] ?\"?|Status(?:Runtime)?Exception: )(?:{code}))"


_PROTOCOLS = (
    _connection(
        r"BadStatusLine|HTTP/0\.9 when not allowed|Weird server reply|HTTPParseError|malformed HTTP response",
        "an HTTP client is talking to a gRPC port",
        "Use the HTTP port: 8000 on Triton, 8501 on TF Serving.",
        cause="grpc-port",
        sample="curl: (1) Received HTTP/0.9 when not allowed",
    ),
    _connection(
        r"Trying to connect an http1\.x server|Expected SETTINGS frame|Failed parsing HTTP/2|http2: frame too large|"
        r"First received frame was not SETTINGS",
        "a gRPC client is talking to an HTTP port",
        "Use the gRPC port: 8001 on Triton, 8500 on TF Serving.",
        cause="http-port",
        sample="Trying to connect an http1.x server",
    ),
    _connection(
        r"Received http2 header with status: (?P<status>\d+)|unexpected HTTP status code received from server: "
        r"(?P<status_2>\d+)|reset reason: protocol error|RST_STREAM",
        "a gateway broke off the gRPC call, or answered it in plain HTTP {status}",
        "Have it speak HTTP/2 to the server's gRPC port (a port named grpc or h2c in Kubernetes), and check its "
        "route, credentials and time-out.",
        cause="gateway",
        sample="Received http2 header with status: 404",
    ),
    _connection(
        r"WRONG_VERSION_NUMBER|wrong version number|HTTP response to HTTPS client",
        "the client uses TLS, and the server doesn't",
        "Use http:// or an insecure channel.",
        cause="tls",
        sample="[SSL: WRONG_VERSION_NUMBER] wrong version number",
    ),
    _connection(
        r"CERTIFICATE_VERIFY_FAILED|SSL certificate problem|x509: certificate",
        "the server's certificate isn't trusted",
        "Give the client its CA certificate.",
        cause="tls",
        sample="SSL certificate problem: self-signed certificate",
    ),
    _connection(
        r"HTTP request (?:was sent )?to (?:an )?HTTPS",
        "the server expects TLS",
        "Use https://.",
        cause="tls",
        sample="Client sent an HTTP request to an HTTPS server.",
    ),
)

_CLOUDS = (
    Rows("wrong-header")(
        r"Unsupported (?:Media Type|[Cc]ontent.[Tt]ype)|[Cc]ontent.type \S+ is not supported|" + _status("415"),
        "the server doesn't take that content type",
        "Send Content-Type: application/json, with no charset. In boto3 that is ContentType=.",
        cause="content-type",
        sample="415 Unsupported Media Type",
    ),
    _connection(
        r"Your invocation timed out while waiting for a response from container",
        "SageMaker gave up on the container, which has 60 s for an answer",
        "Send fewer rows, or use an asynchronous endpoint. The CloudWatch log shows whether the model loaded.",
        cause="timeout",
        sample="Your invocation timed out while waiting for a response from container primary.",
    ),
    Rows("unknown-model")(
        r"Endpoint (?P<name>\S+) of account \S+ not found",
        "the cloud has no endpoint {name}",
        "Check its name, and the client's region.",
        sample="Endpoint churn of account 123456789012 not found.",
    ),
    Rows("wrong-envelope")(
        r"Invalid JSON payload received\. Unknown name",
        "the body hasn't the keys that Google's endpoint takes",
        'For :predict those are "instances" and "parameters". Post the server\'s own body to :rawPredict.',
        sample='Invalid JSON payload received. Unknown name "inputs": Cannot find field.',
    ),
    Rows("model-unavailable")(
        r"did not pass the ping health check",
        "SageMaker's container never became ready, usually because the model didn't load",
        f"Pass the endpoint's CloudWatch log to {command('explain')}.",
        sample="The primary container for production variant AllTraffic did not pass the ping health check.",
    ),
    Rows("too-large")(
        r"Request (?:payload )?size (?:\(?\d+\)? ?(?:bytes )?)?exceeds (?:the )?(?:\S+ )?limit|"
        r"Request Entity Too Large|413 (?:Payload|Content)|" + _status("413"),
        "a gateway refused the body's size",
        "Send fewer rows, or raise its limit. Images are smaller as encoded bytes than as JSON numbers.",
        cause="gateway",
        sample="413 Request Entity Too Large",
    ),
    Rows("model-failed")(
        r"\(ModelError\) when calling the InvokeEndpoint",
        "SageMaker passed on an error from the container, in a text that isn't known here",
        "The endpoint's CloudWatch log has the whole of it.",
        cause="sagemaker",
        sample="An error occurred (ModelError) when calling the InvokeEndpoint operation",
    ),
)

_GATEWAYS = (
    _connection(
        r"RBAC: access denied",
        "an authorization policy of the Istio or Envoy gateway refuses the request, before the model sees it",
        "Send a token or Kubeflow's session cookie, or allow the caller in an AuthorizationPolicy.",
        cause="unauthorized",
        sample="RBAC: access denied",
    ),
    _connection(
        r"/dex/auth|/oauth2/(?:start|authorize|sign_in)|Jwt (?:is|issuer is|verification) |"
        r"Missing Authentication Token|"
        r"40[13] (?:Unauthorized|Forbidden)|" + _grpc("unauthenticated|permission_?denied") + "|" + _status("40[13]"),
        "a gateway refused the request: it wants credentials, or doesn't accept these",
        "Send a valid token, or Kubeflow's session cookie.",
        cause="unauthorized",
        sample="HTTP/1.1 403 Forbidden",
    ),
    _connection(
        r"30[1278] (?:Found|Moved|Temporary|Permanent)|" + _status("30[1278]"),
        "a gateway redirects the request: to its login page, or to https",
        "Read the Location header. For a login, send a token or the session cookie.",
        cause="redirect",
        sample="HTTP/1.1 302 Found",
    ),
    _connection(
        r"reset reason: (?:connection termination|remote reset)",
        "the gateway reached the server, which closed the connection: it crashed, or speaks another protocol",
        "Look in the server's log for a restart or an out-of-memory kill, and check the port's protocol.",
        cause="connection-lost",
        sample="upstream connect error or disconnect/reset before headers. reset reason: connection termination",
    ),
    _connection(
        r"(?:upstream|activator) request timeout|stream timeout|Gateway Time-?out|Request Timeout|"
        + _status("408|504"),
        "a gateway in front of the server gave up waiting for the answer",
        "Raise its time-out, or send fewer rows. A first request, or one that starts a replica, is often slow.",
        cause="timeout",
        sample="upstream request timeout",
    ),
    _connection(
        r"no healthy upstream|upstream connect error|Bad Gateway|" + _status("502"),
        "a gateway got no answer from the server behind it, which is down, not ready, or on another port",
        "Check that the model is ready and that the gateway has its port. The server's log shows a crash.",
        cause="unavailable",
        sample="no healthy upstream",
    ),
    _connection(
        r"Too Many Requests|" + _status("429"),
        "the server or a gateway limits the rate of requests",
        "Try again with backoff, or send fewer at once.",
        cause="unavailable",
        sample="429 Too Many Requests",
    ),
    _connection(
        r"Service (?:Temporarily )?Unavailable|" + _status("503"),
        "the server is overloaded or not ready, or the gateway can't reach it",
        "Try again with backoff, and check that the model is ready.",
        cause="unavailable",
        sample="503 Service Unavailable",
    ),
)

_SOCKETS = (
    _connection(
        r"Name or service not known|Could not resolve host|DNS resolution failed|getaddrinfo failed|no such host|"
        r"nodename nor servname|failure in name resolution|[Nn]ame resolution fail",
        "the host name isn't known",
        "Check its spelling. A gRPC client and tritonclient take host:port, with no scheme or path.",
        cause="unknown-host",
        sample="curl: (6) Could not resolve host: triton",
    ),
    _connection(
        r"[Cc]onnection refused|failed to connect to all addresses|Failed to connect to|Connect Failed|ECONNREFUSED|"
        r"actively refused|Couldn't connect to server|Cannot connect to host|All connection attempts failed",
        "nothing is listening at that address",
        f"Start the server, and publish its port from the container. {_ASK}",
        cause="refused",
        sample="InferenceServerException: [StatusCode.UNAVAILABLE] failed to connect to all addresses; last error: "
        "UNKNOWN: ipv4:127.0.0.1:57691: Failed to connect to remote host: Connection refused",
    ),
    _connection(
        r"[Aa]ddress already in use|Failed to bind to address|port is already allocated|Couldn't bind to port|"
        r"Socket '\S+' already in use",
        "the server can't start, as another process has its port",
        "Stop that process, or give the server another port.",
        cause="port-taken",
        sample="Socket '0.0.0.0:8000' already in use",
    ),
    _connection(
        r"Deadline Exceeded|DEADLINE_EXCEEDED|context deadline exceeded|Read timed out|Timed out waiting for "
        r"notification|(?:socket\.timeout|TimeoutError): timed out|Timeout was reached|ReadTimeout|"
        r"Connection timed out",
        "the answer didn't come in time",
        "Raise the time-out, or send fewer rows; a first request is often slow.",
        cause="timeout",
        sample="Deadline Exceeded",
    ),
    _connection(
        r"OOMKilled",
        "the server's container was killed for using more memory than its limit",
        "Raise the memory limit, or load fewer models, instances or workers.",
        cause="connection-lost",
        sample="OOMKilled",
    ),
    _connection(
        r"too_many_pings",
        "the server closed the connection, as the client's keep-alive pings come more often than it allows",
        "Raise the client's keepalive_time_ms, or lower the server's shortest ping interval.",
        cause="connection-lost",
        sample="too_many_pings",
    ),
    _connection(
        r"[Cc]onnection reset by peer|Remote end closed connection|Empty reply from server|Server returned nothing|"
        r"Socket closed|Broken pipe|"
        r"Stream removed|HTTPConnectionClosed|Server ?[Dd]isconnected|ECONNRESET|GOAWAY received|Connection aborted",
        "the server closed the connection: it crashed, the port speaks another protocol, or the body is too large",
        f"Look in its log. {_ASK}",
        cause="connection-lost",
        sample="curl: (52) Empty reply from server",
    ),
)

_STATUSES = (
    Rows("unchecked", "status-only")(
        r"400 Client Error: Bad Request for url: \S+/v1/models/\S+:predict",
        "the server refused the body, and raise_for_status() hides its reason; most often the body doesn't fit "
        'the signature, as when a {{"b64": ...}} image goes to a model that takes numbers',
        "Print response.text, and pass that to `servedebug explain`. `servedebug describe --url URL` shows what"
        " the model takes.",
        sample="400 Client Error: Bad Request for url: http://localhost:8501/v1/models/iris:predict",
    ),
    Rows("wrong-url", "gateway")(
        r"404 Not Found(?=.{0,400}content-length: 0\b).{0,400}server: (?:istio-)?envoy",
        "the ingress has no route for the request, and the model's server never saw it",
        "Send the InferenceService's own host name as the Host header, to the ingress gateway that serves it.",
        sample="< HTTP/1.1 404 Not Found < server: istio-envoy < content-length: 0",
    ),
    _url(
        _grpc("unimplemented") + r"|Method not found|unknown service [\w.]+",
        "the port has no such gRPC method: the client was generated from another .proto file, or is for another server",
        f"Use the .proto file or the client made for that server, with its package name unchanged. {_ASK}",
        Cause("wrong-url", "gateway", "a gateway has no route for the call", "Send the host name that it routes by."),
        cause="other-service",
        sample="StatusCode.UNIMPLEMENTED Method not found!",
    ),
    _url(
        r"Cannot (?:POST|GET) /",
        "another web application answered, such as Kubeflow's dashboard, so the gateway didn't route to the model",
        "Send the inference service's host name in the Host header, to the ingress that serves it.",
        cause="gateway",
        sample="<pre>Cannot POST /v1/models/iris:predict</pre>",
    ),
    _url(
        r"^Not Found$|The requested URL was not found on the server|[\"']Not Found[\"']|404.{0,30}Not Found|"
        r"404 page not found|" + _status("404"),
        "the server has no endpoint at that path, or a gateway has no route for it",
        "Use /v2/models/NAME/infer or /v1/models/NAME:predict, whichever the server speaks. An ingress may need a "
        "Host header, and must take its own prefix off the path.",
        Cause("unknown-model", None, "the model's name or version is wrong", _ASK),
        sample="Not Found",
    ),
    _url(
        r"Method Not Allowed|" + _status("405"),
        "the path has no verb, so it takes only GET",
        "Add /infer or :predict to it.",
        Cause("wrong-method", "get", "the request is a GET", "Use POST."),
        cause="missing-verb",
        sample="Method Not Allowed",
    ),
    _connection(
        _grpc("cancell?ed"),
        "the call was cancelled: the client closed its stream or channel before the answer came, or a time-out did",
        "Keep the client open until every answer has arrived.",
        cause="cancelled",
        sample="[StatusCode.CANCELLED] Locally cancelled by application!",
    ),
    _connection(
        _grpc("unavailable"),
        "the server can't be reached, or isn't ready",
        f"Check the gRPC port, TLS and the server's log. {_ASK}",
        cause="unavailable",
        sample="[StatusCode.UNAVAILABLE] OS Error",
    ),
    pattern(
        r"<Response \[(?:400|422|500)\]>|(?:400|422|500) (?:Client|Server) Error|^Internal Server Error$|"
        r"HTTP/[\d.]+\"? (?:400|422|500)\b|HTTP Error (?:400|422|500)|500:? Internal Server Error|400\]?:? Bad Request|"
        r"\"Bad Request\"|\[500\] Internal Server Error|\bcode=(?:400|422|500), message=",
        Cause(
            "unchecked",
            "status-only",
            "the server refused the request, and its reason is in the body, or else in its log",
            f"Print response.text, and pass that to {command('explain')}.",
        ),
        sample="400 Client Error: Bad Request for url: http://localhost:8000/v2/models/iris/infer",
    ),
)

PATTERNS = (*_PROTOCOLS, *_CLOUDS, *_GATEWAYS, *_SOCKETS, *_STATUSES)
