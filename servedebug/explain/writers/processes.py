"""What Python's event loop, a server's workers and the operating system say of the process that runs a model."""

from servedebug.core.cause import Cause
from servedebug.explain.patterns import MODEL_CODE, Rows, unexplained, wrapper

_slip = Rows("model-failed", MODEL_CODE)

PATTERNS = (
    _slip(
        r"asyncio\.run\(\) cannot be called from a running event loop|[Tt]his event loop is already running",
        "the code starts an event loop inside one that is running, as a server's or a notebook's is",
        "Await the call from an async function, in place of asyncio.run() or run_until_complete().",
        sample="RuntimeError: asyncio.run() cannot be called from a running event loop",
    ),
    _slip(
        r"attached to a different loop|is bound to a different event loop|RuntimeError: Event loop is closed|"
        r"There is no current event loop in thread|Timeout context manager should be used inside a task",
        "an asynchronous client or object is used outside the event loop that it was made in",
        "Make it inside the coroutine that uses it, and not at import or in another thread.",
        sample="RuntimeError: Event loop is closed",
    ),
    _slip(
        r"'coroutine' object (?:is not (?:subscriptable|iterable)|has no attribute)|"
        r"coroutine '[\w.]+' was never awaited",
        "the code uses the result of an async function without awaiting it",
        "Put `await` before that call.",
        sample="TypeError: 'coroutine' object is not subscriptable",
    ),
    _slip(
        r"(?:cannot|[Cc]an't) pickle (?:local object )?(?P<kind>'[^']{1,200}'|[\w.]+ objects)",
        "an object that holds {kind} is sent to another process or saved, and it can't be pickled",
        "Make the model, client or lock inside each worker, when it loads, or run one worker.",
        sample="TypeError: cannot pickle '_thread.lock' object",
    ),
    _slip(
        r"Unable to serialize unknown type: <class '(?P<kind>[\w.]+)'>|'(?P<kind_2>numpy\.(?:float|int|"
        r"bool)\w*)' object is not iterable",
        "the answer holds a {kind}, which can't be written as JSON",
        "Return plain lists and numbers, as tolist() gives.",
        sample="PydanticSerializationError: Unable to serialize unknown type: <class 'numpy.ndarray'>",
    ),
    Rows("model-unavailable", MODEL_CODE)(
        r"Unable to generate pydantic-core schema for <class '(?P<kind>[\w.]+)'>",
        "a field or parameter is annotated as {kind}, which pydantic can't validate",
        "Annotate it with lists and plain types, or with a type that the server provides for it.",
        sample="PydanticSchemaGenerationError: Unable to generate pydantic-core schema for <class 'numpy.ndarray'>.",
    ),
    Rows("connection-failed", "timeout")(
        r"WORKER TIMEOUT \(pid",
        "a worker took longer than the server's time limit to load the model or to answer, and was killed",
        "Raise the server's timeout. If it hangs for good, load the model inside each worker, after the fork.",
        sample="[CRITICAL] WORKER TIMEOUT (pid:12)",
    ),
    Rows("model-failed", "out-of-memory")(
        r"line \d+: +\d+ Killed|exited with code 137|Exit Code: 137|was sent SIGKILL! Perhaps out of memory",
        "the process was killed from outside, most often for using more memory than its container may",
        "Raise the memory limit, or load fewer models, versions or workers. dmesg confirms it.",
        sample="/usr/bin/tf_serving_entrypoint.sh: line 3: 6 Killed tensorflow_model_server --port=8500",
    ),
    Rows("model-failed", "out-of-memory")(
        r"Bus error(?: \(core dumped\)|$)",
        "the process touched shared memory that it can't have, as when /dev/shm is full",
        "Start the container with a larger --shm-size, or mount a memory-backed volume at /dev/shm.",
        sample="Bus error (core dumped)",
    ),
    Rows("model-unavailable")(
        r"can't start new thread|pthread_create(?:\(\))? failed",
        "the process may not start another thread: it is at its limit, or an old Docker refuses the call",
        "Raise the container's pids limit, use fewer instances or threads, or upgrade Docker.",
        sample="RuntimeError: can't start new thread",
    ),
    unexplained(
        r"terminate called after throwing an instance of '[^']{1,200}' what\(\): "
        r"(?P<words>(?:(?! Exception raised from| Signal \(| Aborted).){1,300})",
        "native code crashed the process with an exception: {words}",
        sample="terminate called after throwing an instance of 'c10::Error' what(): Device index must be -1 or "
        "non-negative, got -2",
    ),
    unexplained(
        r"\b(?P<file>\w{1,80}\.(?:cc|h)):\d+\] Check failed: (?P<words>(?:(?! /usr/bin/| Aborted).){1,300})",
        "a check in {file} failed, and aborted the process: {words}",
        sample="F tensorflow/core/common_runtime/bfc_allocator.cc:458] Check failed: c->in_use()",
    ),
    wrapper(
        r"line \d+: +\d+ Aborted|free\(\): invalid pointer|double free or corruption|corrupted size vs\. prev_size|"
        r"munmap_chunk\(\): invalid pointer",
        Cause(
            "model-failed",
            None,
            "native code aborted the process: a check inside a library failed, or two libraries spoilt each other's"
            " memory",
            "The lines just before it name the check. At shutdown it follows from an earlier error, so pass the "
            "whole log.",
        ),
        sample="/usr/bin/tf_serving_entrypoint.sh: line 3: 8 Aborted tensorflow_model_server --port=8500 "
        "--rest_api_port=8501",
    ),
)
