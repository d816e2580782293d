"""`lint` of a repository of 200 models beside that of one, and of a large project beside a walk of it."""

import os
import shutil
import timeit
from functools import partial

import servedebug
from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import in_one_process, ratio, side_by_side
from tests.support.repositories import LOADING, recorded_loads

MODELS = 200
FILES = 50_000
_SUFFIXES = (".py", ".js", ".json", ".jpg", ".txt", ".ts", ".h", ".cc", ".png", ".csv")


def _write_repository(root, count):
    """Copies of the recorded models that load and are no ensembles: mostly ONNX, and some Python."""
    cases = [case for case in recorded_loads() if case["loads"] and case["config"]["platform"] != "ensemble"]
    for index in range(count):
        case = cases[index % len(cases)]
        name = f"{case['model']}_{index}"
        config = shutil.copytree(LOADING / "repos" / case["id"] / case["model"], root / name) / "config.pbtxt"
        if config.exists():
            config.write_bytes(config.read_bytes().replace(f'"{case["model"]}"'.encode(), f'"{name}"'.encode(), 1))
    return root


def many_models(folder, scale, runs):
    many, one = _write_repository(folder / "many", MODELS * scale), _write_repository(folder / "one", 1)
    ours, single = side_by_side(runs, ([SERVEDEBUG, "lint", many], 0), ([SERVEDEBUG, "lint", one], 0))
    yield ratio(f"lint {MODELS * scale} models, beside one", ours.seconds, single.seconds, "s", 5 * scale)
    times = in_one_process(runs, partial(servedebug.lint, many), partial(servedebug.lint, one))
    yield ratio("The same from Python", *times, "s", 2 * MODELS * scale)


def large_project(folder, scale, runs):
    """In one process, so that neither side counts Python's start."""
    for index in range(FILES * scale):
        place = folder / f"part{index // 2000}" / f"module{index // 200}" / f"folder{index // 10}"
        place.mkdir(parents=True, exist_ok=True)
        (place / f"file{index}{_SUFFIXES[index % 10]}").touch()
    (folder / "README.md").touch()
    models = _write_repository(folder / "deploy" / "models", 5)
    assert len(servedebug.lint(folder)) == 5

    def seconds(work):
        return min(timeit.repeat(work, number=1, repeat=runs))

    search = seconds(lambda: servedebug.lint(folder)) - seconds(lambda: servedebug.lint(models))
    yield ratio(f"lint {FILES * scale:,} files, beside os.walk", search, seconds(lambda: list(os.walk(folder))), "s", 3)
