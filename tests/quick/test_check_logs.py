"""A log's lines get their reports from patterns, which must give what judging each line in full gives."""

import json
import os
import random

import pytest

import servedebug
from servedebug.check import log_patterns
from tests.support.servers import FIXTURES
from tests.support.signatures import model_with

LINES = int(os.environ.get("LOG_LINES", "400"))
TYPES = {"float32": "FP32", "float64": "FP64", "int32": "INT32", "int64": "INT64", "bytes": "BYTES", "bool": "BOOL"}
ODD = [
    *(0, 1, -1, 2, 101, 5.0, -0.0, 999999, 16777217, 999999999, 2**31, 2**63, 1e-9, 1e-50, 1e39, float("nan"), None),
    *(
        True,
        "",
        "7",
        "[1, 2]",
        "NaN",
        "true",
        "my cat.png",
        "YWJjZGVmZ2g=",
        "two words",
        "caf\u00e9",
        {"b64": "AA=="},
        [],
    ),
]
INPUTS = [
    {"x": ("float32", (-1, 3))},
    {"input_ids": ("int32", (-1, 3)), "attention_mask": ("int64", (-1, 3))},
    {"text": ("bytes", (-1, 1)), "image": ("bytes", (-1, 1)), "flag": ("bool", (-1, 1)), "y": ("float64", (-1, 2))},
]


def value(chance, name, dtype):
    if chance.random() < 0.06:
        return chance.choice(ODD)
    if name == "attention_mask":
        return chance.choice([1, 1, 0])
    usual = {"bytes": chance.choice(["a fine day", "lima", "Hello, you!"]), "bool": chance.random() < 0.5}
    return usual.get(dtype, chance.randrange(30_000) if "int" in dtype else chance.gauss(0, 100))


def line(chance, server, inputs):
    fault = chance.choice([None] * 4 + ["name", "wide", "batch", "key"])
    tensors = []
    for name, (dtype, (_, width)) in inputs.items():
        row = [value(chance, name, dtype) for _ in range(width)]
        datatype = TYPES[dtype.replace("32", "64") if fault == "wide" else dtype]
        shape, data = ([width], row) if fault == "batch" else ([1, width], [row])
        tensors.append({"data": data, "name": name.title() if fault == "name" else name, "shape": shape})
        tensors[-1]["datatype"] = datatype
    body = {"inputs": tensors, "id": f"r-{chance.randrange(999)}"}
    if server == "tfserving":
        body = {"instances": [{tensor["name"]: tensor["data"][0] for tensor in tensors}]}
    return json.dumps(body | ({"extra": 1} if fault == "key" else {}))


@pytest.mark.parametrize("inputs", INPUTS, ids=lambda inputs: next(iter(inputs)))
@pytest.mark.parametrize("server", ["triton", "tfserving", "mlserver"])
def test_a_pattern_gives_the_report_that_judging_would(server, inputs, write, monkeypatch):
    chance, model = random.Random(0), model_with(server, 8, **inputs)
    log = write("log.jsonl", "".join(line(chance, server, inputs) + "\n" for _ in range(LINES)))
    quick = list(servedebug.check_each(log, spec=model))
    monkeypatch.setattr(log_patterns, "_MOST_PATTERNS", 0)
    full = list(servedebug.check_each(log, spec=model))

    for ours, right in zip(quick, full, strict=True):
        assert ours.to_dict() == right.to_dict()
        assert [finding.excerpt for finding in ours.findings] == [finding.excerpt for finding in right.findings]
    from_patterns = [report for report, right in zip(quick, full) if right.rows and not report.rows]
    assert len(from_patterns) > LINES / 10 and not all(from_patterns)


@pytest.mark.parametrize(
    ("model", "ids", "is_blind"),
    [("tfserving/models/keras_mlp", 4, True), ("tfserving-graphs/models/k3_lstm", 3, False)],
)
def test_a_graph_that_looks_at_values_gets_every_line(model, ids, is_blind, write):
    rows = [[number] * ids for number in range(160, 210)]
    log = write("log.jsonl", "".join(json.dumps({"instances": [row]}) + "\n" for row in rows))
    reports = list(servedebug.check_each(log, spec=FIXTURES / model))
    assert [report.ok for report in reports] == [is_blind or row[0] < 200 for row in rows]
    assert (reports[30].rows == []) == is_blind
