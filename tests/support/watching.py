"""Run `servedebug watch` as a user would, on a client whose environment has no servedebug."""

import json
import os
import subprocess
import sys
import textwrap
import venv
from pathlib import Path
from typing import NamedTuple

import numpy

from tests.support.cli import COMMAND


def bare_python(folder):
    """A Python with the tests' own libraries. It doesn't read their .pth files, of which one leads to servedebug."""
    venv.create(folder, symlinks=True)
    (packages,) = Path(folder).glob("lib/python*/site-packages")
    (packages / "libraries.pth").write_text(str(Path(numpy.__file__).parents[1]))
    return Path(folder) / "bin/python"


class Watched(NamedTuple):
    code: int
    out: str
    err: str
    lines: list  # of the report

    @property
    def calls(self):
        return [line for line in self.lines if "exception" not in line]

    @property
    def said(self):
        """Standard error on one line."""
        return " ".join(self.err.split())


def watched(folder, *arguments, environment=None, **options):
    report = Path(folder) / "report.jsonl"
    command = [*COMMAND, "watch", "--report", report, *map(str, arguments)]
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )
    lines = report.read_text().splitlines() if report.exists() else []
    return Watched(done.returncode, done.stdout, done.stderr, list(map(json.loads, lines)))


def script(folder, text, name="client.py"):
    """Line 1 is the first line of code."""
    path = Path(folder) / name
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def address(url):
    return url.partition("://")[2]


def features(library, datatype="FP32"):
    array = numpy.ones((1, 4), "float32" if datatype == "FP32" else "float64")
    return [library.InferInput("features", [1, 4], datatype).set_data_from_numpy(array)]


def here():
    """The caller's line."""
    return sys._getframe(1).f_lineno
