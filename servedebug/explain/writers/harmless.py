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
)
