"""The `servedebug` command."""

import gc
import os
import sys


def main() -> None:
    # Start-up is most of a small check: we do no linear algebra, and imports leave no garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # we explain its failures, and its own log would come first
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
