"""The `servedebug` command."""

import atexit
import gc
import os
import sys
import warnings
from contextlib import suppress

from servedebug.core import optional_imports
from servedebug.core.environment import set_own_default


def _leave(codes: list[int]) -> None:
    """Ends the process without taking every module apart first, which is a twentieth of a small command's time."""
    if not codes:  # the command ended in an exception, whose exit code is Python's to give
        return
    with suppress(OSError, ValueError, AttributeError):  # the usual way out then reports the trouble
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(codes[0])


def main() -> None:
    codes: list[int] = []
    atexit.register(_leave, codes)  # it is the first, so it runs after threads have ended and all other clean-up
    # Start-up is most of a small check: we do no linear algebra, and imports leave no garbage.
    set_own_default("OPENBLAS_NUM_THREADS", "1")
    set_own_default("GRPC_VERBOSITY", "NONE")  # we explain its failures, and its own log would come first
    optional_imports.hide("chardet", "charset_normalizer")
    # requests warns that it can't guess an encoding now, but we take only bytes from it.
    warnings.filterwarnings("ignore", "Unable to find acceptable character detection")
    gc.set_threshold(200_000)
    try:
        from servedebug.cli.main import run

        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    codes.append(code)
    sys.exit(code)


if __name__ == "__main__":
    main()
