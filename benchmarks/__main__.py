"""Measure each pair side by side, and print the ratios: `make benchmark ARGS='[--scale 10] [NAME...]'`."""

import argparse
import compileall
import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    answers,
    commands,
    comparing,
    lint,
    logs,
    onnx_files,
    proxy,
    repairs,
    running,
    sending,
    tables,
    verifying,
    watch,
)
from tests.support.install import ROOT

SUITES = {
    "large": commands.large,
    "describe": commands.describe,
    "small": commands.small,
    "log": commands.log,
    "explain": logs.long_log,
    "fix": repairs.large,
    "repairs": repairs.many,
    "diff": repairs.diff,
    "tables": tables.tables,
    "large-table": tables.large_table,
    "wide": tables.wide_requests,
    "send": sending.rows,
    "calls": answers.calls,
    "binary": answers.binary,
    "strings": answers.strings,
    "repositories": answers.repositories,
    "concurrency": sending.concurrency,
    "onnx": onnx_files.describe,
    "minilm": onnx_files.check,
    "compare": comparing.large,
    "test": verifying.saved_answers,
    "picture": verifying.pictures,
    "lint": lint.many_models,
    "project": lint.large_project,
    "run": running.small_model,
    "trace": running.small_ensemble,
    "large-run": running.large_request,
    "live-trace": running.live_ensemble,
    "proxy": proxy.overhead,
    "watch": watch.overhead,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--scale", type=int, default=1, help="multiply the sizes of the large inputs")
    parser.add_argument("--runs", type=int, default=5, help="the runs of each command, whose median counts")
    options = parser.parse_args()
    compileall.compile_dir(ROOT / "servedebug", quiet=1)  # as pip does for an installed package
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    held = True
    for name in options.names or SUITES:
        with tempfile.TemporaryDirectory() as folder:
            for result in SUITES[name](Path(folder), options.scale, options.runs):
                print(result, flush=True)
                held = held and result.holds
    return int(not held)


sys.exit(main())
