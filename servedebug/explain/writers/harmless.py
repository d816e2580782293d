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
    ),
)

LINES = (
    _success(
        r"falling back to (?:non-)?pinned system memory",
        "this line is no failure: the server's pool of GPU or pinned memory is full, so it uses slower memory",
        "Raise --cuda-memory-pool-byte-size or --pinned-memory-pool-byte-size to be rid of it.",
    ),
    _success(
        r"(?:Unable to allocate pinned system memory|CudaDriverHelper has not been initialized|"
        r"No warmup data file found)",
        "this line is no failure: the server says that it has no GPU or no warm-up data, and goes on",
        "If a model didn't load, pass the whole log.",
    ),
)
