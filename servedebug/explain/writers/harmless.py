"""Lines of a server's log that look like errors, and aren't."""

from servedebug.core.advice import command
from servedebug.explain.patterns import (
    Rows,
)

_success = Rows("success")

LOGS = (
    _success(
        r"^(?!.*(?i:error|exception|fail|assert)).*(?:[Ss]uccessfully loaded|\| READY )",
        "this log shows models that loaded, and none that failed",
        f"If a request is refused, pass its error, or the request itself to {command('check')}.",
        cause="loaded",
        sample="successfully loaded 'net'",
    ),
)

LINES = (
    _success(
        r"Cannot get CUDA device count, GPU metrics|DCGM unable to start|Failed to initialize NVML$|"
        r"Unable to get (?:power|energy|GPU utilization|memory usage)\b.{0,20} for GPU",
        "this line is no failure: the server can't collect GPU metrics, and goes on",
        "If the machine has a GPU, start the container with --gpus all. --allow-gpu-metrics=false silences it.",
        cause="no-gpu",
        sample="Cannot get CUDA device count, GPU metrics will not be available",
    ),
    _success(
        r"Could not load dynamic library '\S+'; dlerror|failed call to cuInit|Unable to register cu\w+ factory|"
        r'ensemble_scheduler\.cc:\d+\] "?unable to create stream for|'
        r"TF-TRT Warning|The NVIDIA Driver was not detected|CUDA memory pool disabled",
        "this line is no failure: a library finds no GPU, or not all of its parts, and goes on without",
        "If the model should run on a GPU, start a GPU image with --gpus all.",
        cause="no-gpu",
        sample="Could not load dynamic library 'libcudart.so.11.0'; dlerror: libcudart.so.11.0: "
        "cannot open shared object file",
    ),
    _success(
        r"Using an engine plan file across different models of devices|"
        r"Some nodes were not assigned to the preferred execution|"
        r"aws_logging\.cc:\d+\] (?:No response body|Connection has been released|If the signature check failed)",
        "this line is a library's remark, and no failure",
        "If a model didn't load, pass the whole log.",
        sample="Some nodes were not assigned to the preferred execution providers which may or may not have an "
        "negative impact on performance.",
    ),
    _success(
        r"\[TensorRT-LLM\]\[WARNING\] \[json\.exception",
        "this line is no failure: the engine's config.json lacks an optional setting",
        "If the model didn't load, pass the whole log.",
        sample="[TensorRT-LLM][WARNING] [json.exception.out_of_range.403] key 'max_draft_len' not found",
    ),
    _success(
        r"falling back to (?:non-)?pinned system memory",
        "this line is no failure: the server's pool of GPU or pinned memory is full, so it uses slower memory",
        "Raise --cuda-memory-pool-byte-size or --pinned-memory-pool-byte-size to be rid of it.",
        sample="Failed to allocate CUDA memory with byte size 78643200 on GPU 0: CNMEM_STATUS_OUT_OF_MEMORY, falling "
        "back to pinned system memory",
    ),
    _success(
        r"(?:Unable to allocate pinned system memory|CudaDriverHelper has not been initialized|"
        r"No warmup data file found)",
        "this line is no failure: the server says that it has no GPU or no warm-up data, and goes on",
        "If a model didn't load, pass the whole log.",
        sample="Unable to allocate pinned system memory, pinned memory pool will not be available: CUDA driver "
        "version is insufficient for CUDA runtime version",
    ),
    Rows("success", "no-gpu")(
        r"failed to get (?:power limit|power usage|energy consumption|utilization) for GPU",
        "this line is no failure: the GPU doesn't report that metric, and the server goes on",
        "--allow-gpu-metrics=false silences it.",
        sample="failed to get power limit for GPU 1, NVML_ERROR Not Supported",
    ),
    _success(
        r"getaddrinfo: address family for nodename not supported|no version information available \(required by|"
        r"successful NUMA node read from SysFS had negative value|This TensorFlow binary is optimized|"
        r"Your CPU supports instructions that this TensorFlow binary|NET_LOG: Entering the event loop",
        "this line is no failure: a library remarks on the machine, and goes on",
        "If a model didn't load or a request failed, pass the whole log, or the client's error.",
        sample="[warn] getaddrinfo: address family for nodename not supported",
    ),
    _success(
        r"Allocation of (?P<size>\d+) exceeds 10% of (?:free )?system memory",
        "this line is only a warning: TensorFlow took {size} bytes for one tensor",
        "If that is more than you meant, check the input's shape, and send fewer rows.",
        sample="Allocation of 1495971127 exceeds 10% of system memory.",
    ),
    _success(
        r"All attempts to get a Google authentication bearer token failed",
        "this line is a warning: TensorFlow has no Google credentials, and goes on without",
        "For a private bucket, set GOOGLE_APPLICATION_CREDENTIALS to a key that may read it.",
        sample="All attempts to get a Google authentication bearer token failed, returning an empty token.",
    ),
)
