"""What Triton says of models, sequences, queues and shared memory, whatever the tensors."""

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    Rows,
    pattern,
    wrapper,
)
from servedebug.explain.writers.triton.tensors import NAME

_parameter = Rows("invalid-parameter")
_connection = Rows("connection-failed")
_unavailable = Rows("model-unavailable")

_SEQUENCES = (
    pattern(
        r"non-zero or non-empty correlation ID|non-zero correlation ID",
        Cause(
            "wrong-sequence",
            "no-id",
            "the model keeps state, and the request has no sequence id",
            'Put "sequence_id" in "parameters".',
        ),
        sample="inference request to model 'stateful' must specify a non-zero or non-empty correlation ID",
    ),
    pattern(
        r"must specify the START flag",
        Cause(
            "wrong-sequence",
            "not-started",
            "the sequence was never started, or timed out",
            'Send "sequence_start": true on its first step.',
        ),
        sample="inference request for sequence 404 to model 'stateful' must specify the START flag on the first "
        "request of the sequence",
    ),
    pattern(
        r"must specify batch-size 1|sequence batching control",
        Cause(
            "wrong-sequence",
            None,
            "a step of a sequence has one row, and an id of the model's type",
            "Send each step as its own request.",
        ),
        sample="inference request to model 'stateful' must specify batch-size 1 due to "
        "requirements of sequence batcher",
    ),
    Rows("wrong-sequence")(
        r"correlation ID in request is not (?:an unsigned int|a string)",
        "the sequence id is a string where the model takes a number, or the reverse",
        "Send the other kind. The Python backend takes a string from Triton 2.45.",
        sample="correlation ID in request is not a string",
    ),
    Rows("wrong-sequence")(
        r"timeout of the corresponding sequence has been expired",
        "the sequence timed out while it waited for a free slot",
        "End finished sequences with sequence_end, or add instances or raise max_sequence_idle_microseconds.",
        sample="timeout of the corresponding sequence has been expired",
    ),
    pattern(
        r"(?<!to be using )decoupled transaction policy|expects model to produce exactly 1 response",
        Cause(
            "wrong-method",
            "decoupled",
            "the model answers with a stream",
            "Use /generate_stream, or gRPC's ModelStreamInfer.",
        ),
        sample="HTTP end point doesn't support models with decoupled transaction policy",
    ),
)

_SHARED_MEMORY = (
    _parameter(
        r"Client shared memory is disabled",
        "the server doesn't let clients register shared memory",
        "Start it with --allow-client-shm=true, or send the data in the request.",
        cause="shared-memory",
        sample="Client shared memory is disabled",
    ),
    _parameter(
        r"Unable to open shared memory region",
        "the server can't see the client's shared memory: they don't share /dev/shm",
        "Run both on one machine, and start containers with --ipc=host or the same /dev/shm mounted.",
        cause="shared-memory",
        sample="Unable to open shared memory region: '/input'",
    ),
    _parameter(
        r"shared memory region '(?P<name>[^']{0,200})' already in manager",
        'a shared memory region "{name}" is registered already, by an earlier run or another client',
        "Unregister it first, or give each client's region its own name.",
        cause="shared-memory",
        sample="shared memory region 'input' already in manager",
    ),
    _parameter(
        r"shared memory size specified with the request for output '(?P<tensor>[^']{1,200})' \((?P<got>\d+) bytes\) "
        r"should be at least (?P<want>\d+)",
        'the shared memory for "{tensor}" has {got} bytes, and the output needs {want}',
        "Register a region for the largest output, with the whole batch.",
        cause="shared-memory",
        sample="shared memory size specified with the request for output 'y' (16 bytes) should be at least 64 bytes "
        "to hold the results",
    ),
    _parameter(
        r"failed to (?:open CUDA IPC handle|register CUDA shared memory)|unable to create cuda shared memory",
        "the client and the server can't share GPU memory",
        "Run them as two processes on one machine, with the same GPU visible, and --ipc=host and --pid=host in "
        "containers.",
        cause="shared-memory",
        sample="failed to open CUDA IPC handle: invalid device context",
    ),
    _parameter(
        r"(?:Unable to find|Invalid offset.{0,20} for|failed to register|Invalid|unable to \w+ the)(?: \w+)? "
        r"shared memory "
        r"region",
        "the shared memory region isn't registered, or is too small",
        "Register it first, and again after a restart; the client and the server must share /dev/shm.",
        cause="shared-memory",
        sample="Unable to find shared memory region: 'input_data'",
    ),
)

_SERVER = (
    _connection(
        r"This (?:API|protocol) is restricted(?:, expecting header '(?P<header>[^']{1,100})')?",
        "the server restricts this call to clients that send the header {header}",
        "Send that header, with the value that the server was started with.",
        cause="unauthorized",
        sample="This protocol is restricted, expecting header 'triton-grpc-protocol-key'",
    ),
    _connection(
        r"Exceeds maximum queue size",
        "the model's queue is full",
        "Try again with backoff, add instances, or raise max_queue_size.",
        cause="unavailable",
        sample="Exceeds maximum queue size",
    ),
    _connection(
        r"Request timeout expired",
        "the request waited in the model's queue for longer than its time-out, which is in microseconds",
        "Raise the request's timeout or default_timeout_microseconds, or add instances.",
        cause="timeout",
        sample="Request timeout expired",
    ),
    _connection(
        r"Server is stopping|server is shutting down|Server exiting",
        "the server is shutting down",
        "Try again, or use another replica.",
        cause="unavailable",
        sample="GRPC server is shutting down and has stopped accepting new requests.",
    ),
    _unavailable(
        r"explicit model load / unload is not allowed|repository (?:un)?registration is not allowed",
        "the server's model control mode takes no load or unload calls",
        "Start it with --model-control-mode=explicit.",
        sample="explicit model load / unload is not allowed if polling is enabled",
    ),
    _unavailable(
        r"model not found in any model repository",
        "no repository has a folder of that name",
        "Check its spelling, and --model-repository.",
        sample="model not found in any model repository.",
    ),
    Rows("unknown-model")(
        r"identifiers of model '(?P<name>\S+)' in global map",
        'several repositories have a model "{name}"',
        "Rename one, or call it through an ensemble in its own repository.",
        sample="There are 2 identifiers of model 'net' in global map, model namespace must be "
        "provided to resolve ambiguity.",
    ),
    wrapper(
        r"Signal \((?:11|6)\) received.{0,3000}?/backends/(?P<name>\w+)/",
        Cause(
            "model-failed",
            None,
            "the server crashed while its {name} backend ran: a fault in native code, or in what a model gave it",
            "Start it with --log-verbose=1 to see the last request or model. Check that the model's outputs fit its "
            "config, and try a newer release.",
        ),
        sample="Signal (11) received. 6# 0x00007F72F40C2026 in "
        "/opt/tritonserver/backends/tensorflow2/libtriton_tensorflow2.so",
    ),
    wrapper(
        r"Signal \((?:11|6)\) received|Segmentation fault",
        Cause(
            "model-failed",
            None,
            "the server crashed, in a backend or on a request that it should have refused",
            f"Start it with --log-verbose=1 to see the last request or model, and pass the request to "
            f"{command('check')}.",
        ),
        sample="Signal (11) received.",
    ),
    pattern(
        rf"unknown model:? {NAME} version (?P<version>\d+) is not (?:found|at ready)",
        Cause(
            "unknown-version",
            None,
            '"{name}" has no version {version} ready',
            "Leave the version out, or check version_policy.",
        ),
        Cause("model-unavailable", None, "that version failed to load", f"{command('describe')} shows why."),
        sample="Request for unknown model: 'iris' version 2 is not found",
    ),
    pattern(
        r"failed to get model version from",
        Cause("unknown-version", None, "the version isn't a number", "Leave it empty for the latest."),
        sample="failed to get model version from specified version string 'latest' (details: stol), version should be "
        "an integral value > 0",
    ),
    pattern(
        rf"(?<!\S){NAME} has no available versions|[Mm]odel version not ready|Server not ready",
        Cause(
            "model-unavailable",
            None,
            "the model failed to load, or is still loading",
            f"{command('describe')} shows why.",
        ),
        sample="Model version not ready",
    ),
    pattern(
        rf"[Rr]equest for unknown model:? {NAME}|no status available for unknown model",
        Cause(
            "unknown-model",
            None,
            'the server has no model "{name}"',
            f"The name is its folder's; {command('describe')} lists them.",
        ),
        Cause("model-unavailable", None, "it is in the repository, and isn't loaded", "Load it."),
        sample="Request for unknown model: 'Iris' is not found",
    ),
    wrapper(
        r"failed to load all models|failed to poll from model repository|no version is available",
        Cause(
            "model-unavailable",
            "log-only",
            "loading failed, and only the server's log says why",
            f"Pass the whole log to {command('explain')}, or run `servedebug lint REPOSITORY`.",
        ),
        sample="failed to poll from model repository",
    ),
)

PATTERNS = (*_SEQUENCES, *_SHARED_MEMORY, *_SERVER)
