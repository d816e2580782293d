"""The errors of what is built on Triton: the DALI backend, PyTriton, perf_analyzer and DeepStream."""

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    Rows,
    wrapper,
)

_mismatch = Rows("model-mismatch")

_DALI = (
    _mismatch(
        r"but such input is not present in the pipeline|Got unexpected input with name",
        "an input of config.pbtxt is no external_source of the DALI pipeline",
        "Give each fn.external_source the input's name, and use its result.",
        sample="Got unexpected input with name image",
    ),
    _mismatch(
        r"(?P<words>Mismatch (?:in number of dimensions|of data_type config) for .{0,200}|"
        r"[Nn]umber of outputs (?:specified in the DALI|expt?ected by the requests).{0,150})",
        "config.pbtxt and the DALI pipeline disagree: {words}",
        "List every output of the pipeline, in its order, and leave the batch dimension out of dims.",
        sample="Number of outputs exptected by the requests (2) does not match the number of outputs "
        "in the config (1).",
    ),
    wrapper(
        r"Error when executing \w+ operator (?P<operator>\w+)",
        Cause(
            "model-failed",
            None,
            "the DALI operator {operator} failed on the request's data",
            "For a decoder, send each file's own bytes as UINT8, not pixels or base64.",
        ),
        sample="Error when executing Mixed operator decoders__Image",
    ),
    Rows("bad-model-file", RELEASES_DIFFER)(
        r"Schema for operator '(?P<name>\w+)' not registered",
        "the pipeline uses {name}, which the server's DALI lacks: it was serialized with a newer release",
        "Serialize it with the server's DALI, or upgrade the server.",
        sample="Schema for operator 'decoders__Image' not registered",
    ),
    Rows("wrong-layout")(
        r"Failed to load model file\. The program looked in the following locations",
        "the DALI backend finds no pipeline",
        "Put model.dali, or dali.py with @autoserialize, in the version folder.",
        sample="Failed to load model file. The program looked in the following locations: /models/a/1/model.dali, "
        "/models/a/1/dali.py.",
    ),
    Rows("missing-model-file")(
        r"Failed to open serialized model file: (?P<path>[^\s\"|]{1,300})",
        "the DALI backend can't open {path}; an older one doesn't serialize a dali.py itself",
        "Write the file with pipeline.serialize(filename=...), or use a newer release with @autoserialize.",
        sample="DALI Backend error: Failed to open serialized model file: models/dali/1/model.dali",
    ),
)

_PYTRITON = (
    Rows("wrong-dtype")(
        r"Unicode inputs are not supported|with dtype=object should contain encoded strings",
        "PyTriton's client takes strings only as bytes",
        "Encode them with np.char.encode(array, 'utf-8').",
        sample="Unicode inputs are not supported. Encode numpy array for text input (ex. "
        "with np.char.encode(array, 'utf-8')).",
    ),
    Rows("wrong-method")(
        r"doesn't support batching - use infer_sample|Model config is (?:de)?coupled\. Use",
        "the client's class or method doesn't fit the model",
        "Use infer_sample() for a model that doesn't batch, and DecoupledModelClient for one that streams.",
        sample="Model config is coupled. Use ModelClient instead.",
    ),
    Rows("model-failed")(
        r"(?P<words>Returned output `[^`]{1,200}` (?:is not defined|for model \S+ has invalid).{0,200}|"
        r"Outputs returned by \S+ model callable must be list|Received output tensors with different batch sizes|"
        r"Number of outputs returned by \S+ inference callable|Outputs length different than config outputs length)",
        "the inference function's result isn't what bind() declares: {words}",
        "Return a NumPy array for each declared output, of its type, with the batch as the first dimension.",
        sample="Outputs length different than config outputs length",
    ),
    Rows("model-unavailable")(
        r"\bModel (?P<model>[^\s/]{1,200})/\S+ is unavailable",
        'PyTriton\'s client finds no ready model "{model}" at that address',
        "Check the name, that no other server holds the port, and the server's log.",
        sample="Model words/1 is unavailable.",
    ),
    Rows("model-unavailable")(
        r"Waiting for (?:server|model \S+) to be ready timed out|Timed out waiting for tritonserver to become ready|"
        r"Tritonserver failed to start",
        "the server or the model never became ready",
        f"Check the model's name and the port, and pass the server's log to {command('explain')}.",
        sample="Waiting for server to be ready timed out.",
    ),
)

_PERF_ANALYZER = (
    Rows("invalid-shape")(
        r"input (?P<tensor>\S+) contains dynamic shape, provide shapes|"
        r"variable-sized tensor \"(?P<tensor_2>[^\"]{1,200})\".{0,100}needs to have its shape fully defined",
        '"{tensor}" has a variable size, and perf_analyzer wasn\'t told which to send',
        "Pass --shape {tensor}:SIZES, without the batch dimension.",
        sample="input x contains dynamic shape, provide shapes to send along with the request",
    ),
    Rows("wrong-count")(
        r"mismatch in the data provided for (?P<tensor>\S{0,200}[^\s.])",
        'perf_analyzer\'s data for "{tensor}" has more or fewer values than its shape holds',
        f"Give one sample, flat and without the batch dimension. {command('check')} reads that file.",
        sample="mismatch in the data provided for x. Expected: 16 bytes, Got: 12 bytes",
    ),
    Rows("wrong-envelope")(
        r"json file doesn't contain data field|missing content field\. \( Location",
        "the file isn't in perf_analyzer's format",
        'Write {{"data": [{{"NAME": {{"content": [...], "shape": [...]}}}}]}}.',
        sample="The json file doesn't contain data field",
    ),
    wrapper(
        r"Failed to maintain requested inference load|Failed to retrieve results from inference request",
        Cause(
            "unchecked",
            "status-only",
            "the server refused perf_analyzer's requests, whose data is random unless it is given",
            "Pass the line that starts with `Thread [0] had error`, or give real data with --input-data.",
        ),
        sample="Failed to retrieve results from inference request.",
    ),
    Rows("invalid-parameter")(
        r"Failed to obtain stable measurement|No valid requests recorded within time interval",
        "perf_analyzer's windows of time are too short for this model, or its latency varies too much",
        "Pass --measurement-mode count_windows, or raise --measurement-interval or --stability-percentage.",
        sample="Failed to obtain stable measurement within 10 measurement windows for concurrency 1.",
    ),
)

_DEEPSTREAM = (
    Rows("model-unavailable")(
        r"no such element factory \W{1,2}nvinferserver",
        "GStreamer has no nvinferserver, DeepStream's plugin for Triton: it isn't installed, or it failed to load",
        "Use a DeepStream image whose tag ends in -triton. `gst-inspect-1.0 nvinferserver` shows whether it is there.",
        sample='gst_element_factory_make: no such element factory "nvinferserver"!',
    ),
    _mismatch(
        r"input or output layers are empty, check (?:trtis|triton) model config",
        "DeepStream finds no inputs or no outputs in the config that Triton gave it",
        "List both in config.pbtxt. If they are there, use the release of Triton that came with this DeepStream.",
        sample="input or output layers are empty, check trtis model config settings",
    ),
    _mismatch(
        r"backend on model:(?P<model>\S{1,200}) because tensor:(?P<tensor>\S{1,200}) input-dims is not correct",
        'DeepStream can\'t use the dimensions of the input "{tensor}"',
        "Check that config.pbtxt and nvinferserver's own config give it the same fixed sizes.",
        sample="failed to create trtis backend on model:centerface because tensor:input.1 input-dims is not correct",
    ),
)

PATTERNS = (*_DALI, *_PYTRITON, *_PERF_ANALYZER, *_DEEPSTREAM)
