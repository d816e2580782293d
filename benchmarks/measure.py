"""Time and peak memory of whole processes."""

import statistics
import subprocess
import sys
from typing import NamedTuple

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
        sides = f"{self.ours:.3f} beside {self.theirs:.3f} {self.unit}"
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
