"""BentoML's error texts, most of them pydantic's."""

from dataclasses import replace

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    MODEL_CODE,
    Rows,
    pattern,
    unexplained,
    wrapper,
)
from servedebug.explain.writers.json_parsers import NOT_JSON

_FORM = Cause(
    "wrong-header",
    "content-type",
    "curl's -d sent a form content type, so the JSON wasn't read",
    "Add -H 'Content-Type: application/json'.",
)
_MISSING = Cause(
    "missing-input",
    None,
    "a required field is missing or misspelt",
    f"Key the body by the names that {command('describe')} lists.",
)

_header = Rows("wrong-header")
_value = Rows("wrong-value-type")

_FILES = (
    _header(
        r"no multipart image file|no image file found in multipart form|unsupported mime type|"
        r"mime type \S+ is not allowed",
        "the image was sent without an image content type that the API allows",
        "Give it one, as curl -F 'image=@cat.jpg;type=image/jpeg' does, or a third item in requests' files=.",
        cause="content-type",
        sample="no image file found in multipart form",
    ),
    _header(
        r"only accepts `multipart/form-data` as Content-Type|File should have Content-Type|no File found in multipart|"
        r"File IO descriptor requires input to be of Content-Type|Invalid content type \S+ expected",
        "the API takes a file in a multipart form, with the content type that it names",
        "Use curl -F NAME=@FILE, or files= in requests, and don't set Content-Type by hand.",
        cause="content-type",
        sample="no File found in multipart form",
    ),
    _header(
        r"Missing boundary in multipart|Did not find (?:boundary|CR at end of boundary)",
        "Content-Type was set by hand, so it lacks the multipart boundary",
        "Leave the header out: curl -F and requests' files= write it.",
        cause="content-type",
        sample="Missing boundary in multipart.",
    ),
    _value(
        r"Invalid file type",
        "the API takes a file, and got a name or other JSON",
        "Send it in a multipart form, as curl -F NAME=@FILE does.",
        sample="Invalid file type",
    ),
    Rows("unknown-input")(
        r"accepts the following keys: (?P<names>.{0,200}?)\. Given",
        "a part of the form has another name than {names}",
        "Name each part as the API does.",
        sample="'Multipart' accepts the following keys: dict_keys(['image']). "
        "Given Multipart has invalid fields: dict_keys(['file'])",
    ),
)

_FIELDS = (
    pattern(
        r"[\"']loc[\"']: ?[\[(](?![\"']body)(?P<place>[^\])]{0,200})[\])], ?[\"']msg[\"']: ?[\"'][Ff]ield required",
        replace(_MISSING, message="the request has no {place}"),
        _FORM,
        sample='{"type": "missing", "loc": ["text"], "msg": "Field required"}',
    ),
    wrapper(r"[Ff]ield required", _MISSING, _FORM, sample="Field required"),
    pattern(
        r"Input should be a valid (?:array|list)|value is not a valid list",
        Cause(
            "wrong-shape",
            "missing-batch-dim",
            "the API takes a list; a batchable one does even for one item",
            "Send a list, and read one item's result from element 0.",
        ),
        Cause("wrong-envelope", None, "the API takes the list as the whole body", "Send it without a key."),
        sample="Input should be a valid array",
    ),
    pattern(
        r"Input should be an object|expected dict not list",
        Cause(
            "wrong-envelope",
            "no-envelope",
            "the API takes an object keyed by parameter name",
            f"{command('example')} prints one.",
        ),
        sample="Input should be an object",
    ),
    pattern(
        r"Invalid JSON(?::| input)|json_invalid|The browser \(or proxy\) sent a request",
        NOT_JSON,
        sample="Invalid JSON input received: Expecting value",
    ),
    pattern(
        r"Expecting ndarray of shape \"?(?P<want>\([^)]{0,80}\))\"?, but \"?(?P<got>\([^)]{0,80}\))",
        Cause(
            "wrong-shape",
            None,
            "the array is {got}, and the API takes {want}",
            "Send that shape, batch dimension included.",
        ),
        sample='NumpyNdarray: Expecting ndarray of shape "(-1, 4)", but "(4,)" was received.',
    ),
    _value(
        r"Expecting ndarray of dtype|(?<!InferenceResponse id )Input should be a valid (?:string|integer|number|"
        r"boolean|date|UUID)|"
        r"value is not a valid (?:integer|float)",
        "a value has the wrong type",
        f"{command('check')} names it.",
        sample="Input should be a valid string",
    ),
    Rows("wrong-shape")(
        r"length of 'columns' \((?P<want>\d+)\) does not match the # of columns of incoming data(?: \((?P<got>\d+)\))?",
        "the API takes a table of {want} columns, and got another number {got}",
        "Send each of its columns once.",
        sample="length of 'columns' (4) does not match the # of columns of incoming data (3).",
    ),
    Rows("schema-violation")(
        r"Input should be (?:greater|less|'(?!BOOL', 'UINT8))|(?:String|List|Value|Tuple|Set|"
        r"Dictionary) should have at (?:least|most)|"
        r"String should match pattern|Extra inputs are not permitted|extra fields not permitted",
        "a value breaks a constraint of the API's schema",
        f"{command('check')} names it.",
        sample="Input should be greater than 0",
    ),
)

PATTERNS = (
    Rows("model-failed", MODEL_CODE)(
        r"\[runner:(?P<name>[^:\]]{1,200}):\d+\].{0,100}path=http://.{0,300}\(status=404",
        "the service's call to its own runner \"{name}\" went out as for a proxy, and got a 404; the client's URL"
        " isn't at fault",
        "Unset HTTP_PROXY where the service runs, or add 127.0.0.1 to NO_PROXY.",
        sample="[INFO] [runner:mnist:1] _ (scheme=http,method=POST,path=http://127.0.0.1:8000/predict,length=9408) "
        "(status=404,length=9)",
    ),
    wrapper(
        r"Cannot connect to unix socket|Service process exited before becoming healthy",
        Cause(
            "model-unavailable",
            None,
            "the process of a runner or an inner service isn't up: it failed while it started, or it died",
            "Its own error is earlier in the log. `bentoml serve --debug` prints more.",
        ),
        sample="aiohttp.client_exceptions.ClientConnectorError: Cannot connect to unix socket /tmp/tmp1/1.sock "
        "ssl:default",
    ),
    Rows("inputs-disagree")(
        r"argument lengths for parameters do not match",
        "a batchable runner got arguments with different numbers of rows, or gave another number than it got",
        "Give every argument and the result one row for each sample, or set batchable=False.",
        sample="argument lengths for parameters do not match: (2, 1)",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"return object is not of type `?(?P<want>[\w.]+)",
        "the API function returns something other than the {want} that its output descriptor takes",
        "Return a {want}, or change the descriptor. BentoML 1.0.0a2 says this of a right value too, so upgrade that.",
        sample="bentoml.exceptions.InvalidArgument: return object is not of type `pd.DataFrame`, got type <class "
        "'list'> instead",
    ),
    Rows("missing-input")(
        r"Missing required arguments in endpoint \S+ (?P<names>.{1,200})|"
        r"Arguments not found in endpoint \S+ (?P<names_2>.{1,200})",
        "the client's call doesn't fit the endpoint's parameters: {names}",
        "Pass each parameter by its name. `servedebug describe` lists them.",
        sample="Missing required arguments in endpoint classify: ['rows']",
    ),
    Rows("model-unavailable", MODEL_CODE)(
        r"Unable to infer the (?:in|out)put spec for function|API function has extra parameter|"
        r"API function should only take one or two arguments|When positional-only argument is used, no other|"
        r"Batch inference function only accept one argument",
        "BentoML can't make an endpoint from the API function's parameters",
        "Annotate each with a type that BentoML knows. A batchable or a legacy API takes a single input.",
        sample="Unable to infer the input spec for function predict, please specify input_spec manually",
    ),
    Rows("model-unavailable", MODEL_CODE)(
        r"Found duplicate name `(?P<name>[^`]{1,200})` in service runners|"
        r"API (?P<name_2>\S+) is already defined in Service|Reserved API (?:name|route): '(?P<name_3>[^']{1,200})'",
        'the service can\'t use the name "{name}", which is taken',
        "Give that runner or API another name.",
        sample="Found duplicate name `iris` in service runners.",
    ),
    Rows("model-unavailable")(
        r"No service found in the module|Multiple Service instances found in|"
        r"Failed to get service import origin",
        "BentoML can't tell which service to serve from that module",
        "Define the service at the module's top level, and name it, as in `bentoml serve service:NAME`.",
        sample="No service found in the module 'service'",
    ),
    Rows("model-unavailable")(
        r"Bento '(?P<name>[^']{1,200})' is not found in BentoML store|"
        r"no Bentos with name '?(?P<name_2>[^'\s]{1,200})|Model (?P<name_3>\S+) not found either locally or remotely",
        "BentoML's store here has no {name}",
        "Build or import it as this user, with the same BENTOML_HOME. `bentoml list` shows what is there.",
        sample="bentoml.exceptions.NotFound: Bento 'iris:latest' is not found in BentoML store",
    ),
    Rows("model-unavailable")(
        r"was saved with module (?P<saved>[\w.]+), (?:not|failed) loading with (?P<used>[\w.]*\w)",
        "the model was saved with {saved}, and the code loads it with {used}",
        "Load it with {saved}.",
        sample="Model iris:1 was saved with module bentoml.sklearn, not loading with bentoml.xgboost.",
    ),
    Rows("model-unavailable")(
        r"is required in order to use (?:the )?module '?(?P<name>[\w.]*\w)|"
        r"MissingDependencyException: (?P<name_2>.{1,160})",
        "a package that BentoML needs here isn't installed: {name}",
        "Install it, and list it among the bento's Python packages.",
        sample="scikit-learn is required in order to use the module 'bentoml.sklearn', install scikit-learn with pip",
    ),
    *_FILES,
    *_FIELDS,
    Rows("connection-failed")(
        r"process is overloaded|Service Busy",
        "a batchable API can't answer within its max_latency_ms",
        "Raise max_latency_ms, or add workers.",
        cause="unavailable",
        sample="process is overloaded",
    ),
    Rows("connection-failed")(
        r"Not able to process the request in (?P<seconds>[\d.]+) seconds",
        "the service gave up on the request after {seconds} s",
        "Raise traffic={{'timeout': ...}} in @bentoml.service, or make the API a task.",
        cause="timeout",
        sample="Not able to process the request in 60.0 seconds",
    ),
    Rows("model-unavailable")(
        r"no Models with name(?: ['`](?P<name>[^'`]{1,200})['`])?|"
        r"Model '(?P<name_2>[^']{1,200})' is not found in BentoML store",
        "the model store that the service sees lacks the model {name}",
        "Save or pull it there, and list it among the Bento's models.",
        sample="Model 'iris:latest' is not found in BentoML store /home/bentoml/models",
    ),
    Rows("model-unavailable")(
        r"Failed to import (?:service|module) \"(?P<name>[\w.]{1,200})(?::[\w.]+)?\": No module named '(?P=name)'|"
        r"Attribute \"[\w.]{1,200}\" not found in module \"(?P<name_2>[\w.]{1,200})",
        'BentoML finds no module "{name}" in its working folder, or no service of that name in it',
        "Name the service as MODULE:NAME, and run it from that module's folder or pass --working-dir.",
        sample='Attribute "svc" not found in module "service".',
    ),
    Rows("model-unavailable")(
        r"Invalid Tag (?P<name>[\w.]{1,200}:[\w.]{1,200})|"
        r"[Ff]ailed to load bento or import service '(?P<name_2>[^']{1,200})'",
        "BentoML can't import {name} as a service, and no built Bento has that tag",
        "Run it from the module's folder, or pass --working-dir. Importing the module in Python shows why that fails.",
        cause="log-only",
        sample="Invalid Tag _service:svc",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"Runner is not initialized|is not initialized\. Make sure to include",
        "the code calls a runner that the service doesn't own",
        "List it in Service(runners=[...]), or call init_local() on it outside a server.",
        sample="Runner is not initialized",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"(?:only be run from|Not running inside) an AnyIO worker thread",
        "an async API calls a runner's blocking run()",
        "Write `await runner.METHOD.async_run(...)` there, or make the API a plain function.",
        sample="RuntimeError: This function can only be run from an AnyIO worker thread",
    ),
    Rows("model-failed")(
        r"'Runner' object has no attribute '(?P<name>\w+)'",
        'the service calls "{name}" on a runner that has no such method',
        "Name the method in signatures= when saving the model, or mark it with @bentoml.Runnable.method.",
        sample="AttributeError: 'Runner' object has no attribute 'predict'",
    ),
    unexplained(
        r"unexpected exception occurred in remote runner (?P<runner>[\w.-]{1,200}): (?P<words>[^\"]{0,300})",
        'the call to the runner "{runner}" failed: {words}',
        sample="An unexpected exception occurred in remote runner iris: [500] Internal Server Error",
    ),
    unexplained(
        r"Exception happened in API function: (?P<words>[^\"]{1,400})",
        "the API's own code raised an error: {words}",
        sample="Exception happened in API function: division by zero",
    ),
    wrapper(
        r"BentoService error handling API request: (?P<words>[^\"]{1,400})",
        Cause("schema-violation", None, "the API refused the input: {words}", f"{command('check')} names the place."),
        sample="BentoService error handling API request: Invalid input",
    ),
    wrapper(
        r"An unexpected error has occurred, please check the server log|error has occurred in BentoML user code",
        Cause(
            "model-failed",
            "log-only",
            "the service raised an exception, which only its log shows",
            f"Pass that log to {command('explain')}. If the request is at fault, {command('check')} finds it.",
        ),
        sample="An unexpected error has occurred, please check the server log.",
    ),
)
