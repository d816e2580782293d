"""The `servedebug` command."""

import gc
import sys

from servedebug.core import optional_imports
from servedebug.core.environment import set_own_default


def main() -> None:
    # Start-up is most of a small check: we do no linear algebra, and imports leave no garbage.
    set_own_default("OPENBLAS_NUM_THREADS", "1")
    set_own_default("GRPC_VERBOSITY", "NONE")  # we explain its failures, and its own log would come first
    optional_imports.hide("chardet", "wcwidth")
    gc.set_threshold(200_000)
    try:
        from servedebug.cli.main import run

        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
