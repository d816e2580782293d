"""Fuzz the parsers with atheris: `python -m tools.fuzz [SECONDS] [TARGET...]`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import atheris


def fuzz(name: str, seconds: str) -> None:
    with atheris.instrument_imports(include=["servedebug"]):
        from tools import fuzz_targets

        target = getattr(fuzz_targets, name)
        found = fuzz_targets.SEEDS[target]()
        seeds = [
            bytes([model]) + seed
            for model in range(len(fuzz_targets.TARGETS))
            for seed in found[model % 3 :: 3] or found
        ]
        for seed in seeds[::5]:  # modules load on first use, and must do so while they are instrumented
            target(seed)
    with tempfile.TemporaryDirectory() as corpus:
        for index, seed in enumerate(seeds):
            Path(corpus, str(index)).write_bytes(seed)
        limits = [
            f"-max_total_time={seconds}",
            "-timeout=10",
            "-max_len=1500",
            f"-artifact_prefix={tempfile.gettempdir()}/{name}-",
        ]
        atheris.Setup([sys.argv[0], corpus, "-verbosity=0", "-print_final_stats=1", *limits], target)
        atheris.Fuzz()


if __name__ == "__main__":
    duration, *names = sys.argv[1:] or ["60"]
    if len(names) == 1:
        fuzz(names[0], duration)
    else:
        from tools.fuzz_targets import SEEDS

        runs = [
            subprocess.run([sys.executable, "-m", "tools.fuzz", duration, name])
            for name in names or (t.__name__ for t in SEEDS)
        ]
        sys.exit(max(run.returncode for run in runs))
