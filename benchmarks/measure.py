"""Time and peak memory of whole processes, and the time of calls from Python."""

import io
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import NamedTuple
from unittest import mock

# A child's peak memory starts from its parent's, so a small process does the launching.
_LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status))
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


class Result(NamedTuple):
    what: str
    ours: float
    theirs: float
    unit: str
    figure: float
    target: float

    @property
    def holds(self) -> bool:
        return self.figure <= self.target

    def __str__(self) -> str:
        sides = f"{self.ours:.5g} beside {self.theirs:.5g} {self.unit}"
        return (
            f"{self.what:<42} {sides:<32} {self.figure:.3f} (at most {self.target:.3f})"
            f"{'' if self.holds else '  MISSED'}"
        )


def ratio(what: str, ours: float, theirs: float, unit: str, target: float) -> Result:
    return Result(what, ours, theirs, unit, ours / theirs, target)


def side_by_side(runs: int, *commands: tuple[list, int]) -> list[Usage]:
    """The median of each command, run in turn. Each must end in the exit code given with it."""
    samples = [[] for _ in commands]
    for _ in range(runs):
        for found, (command, expected) in zip(samples, commands):
            seconds, megabytes, code = subprocess.check_output([sys.executable, "-c", _LAUNCHER, *command]).split()
            assert int(code) == expected, f"{command} ended in {int(code)}"
            found.append((float(seconds), float(megabytes)))
    return [Usage(*map(statistics.median, zip(*found))) for found in samples]


def in_one_process(runs: int, *calls: Callable[[], object]) -> list[float]:
    """The median seconds of each call, made in turn. A first round, which does the imports, isn't counted."""
    rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(runs + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:])]


def script(source: str, *arguments: object) -> Callable[[], None]:
    """One of our plain scripts as a call, for timing it beside a Python function."""
    code = compile(source, "script", "exec")

    def run() -> None:
        with mock.patch.object(sys, "argv", ["script", *map(str, arguments)]), redirect_stdout(io.StringIO()):
            exec(code, {})

    return run
