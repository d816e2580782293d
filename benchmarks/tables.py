"""`check` of a table, beside reading it with pandas."""

import json
import sys

import numpy as np
import pandas as pd

from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import ratio, side_by_side

WORDS = ["garden", "hose", "leaks", "after", "a", "week", "works", "as", "promised,", "great", "value", "café", '5"']


def _spec(path, inputs):
    listed = [{"name": name, "dtype": dtype, "shape": [-1, width], "optional": False} for name, dtype, width in inputs]
    signature = {"name": "default", "inputs": listed, "outputs": []}
    document = {"schema": 1, "server": "triton", "model": "m", "max_batch_size": 0, "signatures": [signature]}
    path.write_text(json.dumps(document))
    return path


def numeric_table(folder, scale):
    values = np.random.default_rng(0).normal(size=(33_000 * scale, 32)).round(6)
    pd.DataFrame(values).add_prefix("f").to_csv(folder / "numbers.csv", index=False)
    return folder / "numbers.csv", _spec(folder / "numbers.json", [("features", "float32", 32)])


def mixed_table(folder, scale):
    generator, rows = np.random.default_rng(0), 62_000 * scale
    columns = {
        "user_id": generator.integers(2**40, 2**62, rows),
        "review": [" ".join(words) for words in generator.choice(WORDS, (rows, 8))],
        "price": generator.uniform(1, 500, rows).round(2),
        "count": generator.integers(0, 100, rows),
    }
    pd.DataFrame(columns).to_csv(folder / "mixed.csv", index=False)
    inputs = [(name, dtype, 1) for name, dtype in zip(columns, ("int64", "bytes", "float32", "int32"))]
    return folder / "mixed.csv", _spec(folder / "mixed.json", inputs)


def tables(folder, scale, runs):
    for what, make, target in (("numeric CSV", numeric_table, 1), ("CSV of text, ids and numbers", mixed_table, 1.5)):
        path, spec = make(folder, scale)
        reading = [sys.executable, "-c", "import sys, pandas; pandas.read_csv(sys.argv[1])", path]
        ours, theirs = side_by_side(runs, ([SERVEDEBUG, "check", path, "--spec", spec], 0), (reading, 0))
        yield ratio(f"{what}, {path.stat().st_size / 1e6:.0f} MB: time", ours.seconds, theirs.seconds, "s", target)


def large_table(folder, scale, runs):
    path, spec = mixed_table(folder, 10 * scale)
    reading = [sys.executable, "-c", "import sys, pandas; pandas.read_csv(sys.argv[1])", path]
    ours, theirs = side_by_side(runs, ([SERVEDEBUG, "check", path, "--spec", spec], 0), (reading, 0))
    yield ratio(
        f"CSV of text, ids and numbers, {path.stat().st_size / 1e6:.0f} MB: time",
        ours.seconds,
        theirs.seconds,
        "s",
        1.5,
    )


def _named_columns(folder, names):
    pd.DataFrame(np.random.default_rng(0).normal(size=(5, len(names))), columns=names).to_csv(folder / "wide.csv")
    return folder / "wide.csv"


def _json_inputs(folder, names):
    inputs = [{"name": name, "datatype": "FP32", "shape": [1, 1], "data": [1.5]} for name in names]
    (folder / "wide.json").write_text(json.dumps({"inputs": inputs}))
    return folder / "wide.json"


def wide_requests(folder, scale, runs):
    """Ten times the inputs, beside the usual number."""
    for what, make, usual in (("named columns", _named_columns, 600), ("JSON inputs", _json_inputs, 1200)):
        commands = []
        for count in (10 * usual * scale, usual * scale):
            place = folder / str(count)
            place.mkdir(exist_ok=True)
            names = [f"feature_{number}" for number in range(count)]
            spec = _spec(place / "model.json", [(name, "float32", 1) for name in names])
            commands.append(([SERVEDEBUG, "check", make(place, names), "--spec", spec], 0))
        large, small = side_by_side(runs, *commands)
        yield ratio(f"{10 * usual * scale:,} {what}, beside a tenth", large.seconds, small.seconds, "s", 12)
