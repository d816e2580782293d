"""Build requests, damage them, and compare `check` and `fix` with what real Triton does."""

import copy
import json
import math
import os

import numpy as np
import pytest
import requests
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import servedebug
from servedebug.formats.json.nested import flattened
from servedebug.servers.openinference.datatypes import DTYPES, SPELLINGS
from servedebug.servers.openinference.framing import to_bytes

# Models whose own code takes whatever passes the server's checks.
MODELS = [
    "iris", "tiny_nchw", "fixed_matrix", "var_rows", "var_grid", "all_types", "optional_inputs", "scalar_reshape",
    "ragged_batch", "text_echo", "half_embed", "bf16_echo", "versioned", "stateful",
]  # fmt: skip
EXAMPLES = int(os.environ.get("EXAMPLES", 1500))
ODD_VALUES = [
    1.0,
    1.5,
    -1,
    0,
    300,
    2**31,
    2**63,
    2**64,
    -(2**63) - 1,
    1e39,
    math.nan,
    "3",
    "x",
    None,
    True,
    [],
    [1],
    {},
    {"b64": "aGk="},
]
odd = st.sampled_from(ODD_VALUES).map(copy.deepcopy)  # later damage edits lists in place
# Triton 2.51 allocates a declared shape before it checks it, and dies of a huge one.
odd_size = odd.filter(lambda value: value not in (2**31, 2**63))


@pytest.fixture(scope="module")
def models(triton):
    return {name: servedebug.describe(name, url=triton.url) for name in MODELS}


def valid_request(draw, model):
    rows = 1 if model.sequence else draw(st.integers(1, model.max_batch_size or 1))
    entries = []
    for spec in model.signatures[0].inputs:
        if spec.optional and draw(st.integers(0, 3)):
            continue
        shape = [draw(st.integers(1, 3)) if size < 0 else size for size in spec.shape]
        shape[0] = rows if model.max_batch_size else shape[0]
        data = np.full(shape, "a") if spec.dtype == "bytes" else (np.arange(math.prod(shape)) % 7).reshape(shape)
        data = (
            data
            if spec.dtype == "bytes"
            else data.astype(spec.dtype.removeprefix("b") if "float" in spec.dtype else spec.dtype)
        )
        data = data if draw(st.booleans()) else data.ravel()
        entries.append({"name": spec.name, "shape": shape, "datatype": SPELLINGS[spec.dtype], "data": data.tolist()})
    parameters = {"sequence_id": 77, "sequence_start": True, "sequence_end": True} if model.sequence else {}
    return {"inputs": entries} | ({"parameters": parameters} if parameters else {})


def damage_entry(draw, entry, names):
    shape, data = entry.get("shape"), entry.get("data")
    kind = draw(
        st.sampled_from(["shape", "reshape", "value", "count", "datatype", "name", "key", "field", "parameter"])
    )
    if kind == "shape" and isinstance(shape, list) and shape:
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.integers(-1, 9) | odd_size)
    elif kind == "reshape":
        entry["shape"] = draw(
            st.lists(st.integers(0, 4), max_size=4) | st.permutations(shape if isinstance(shape, list) else [])
        )
        if draw(st.booleans()) and all(type(size) is int and 0 <= size < 10 for size in entry["shape"]):
            entry["data"] = ["a" if entry.get("datatype") == "BYTES" else 1] * math.prod(entry["shape"])
    elif kind in ("value", "count") and isinstance(data, list) and data:
        while isinstance(data[-1], list) and data[-1] and draw(st.integers(0, 4)):
            data = data[-1]
        data[-1:] = [draw(odd)] if kind == "value" else data[-1:] * draw(st.sampled_from([0, 2]))
    elif kind == "datatype":
        entry["datatype"] = draw(st.sampled_from([*DTYPES, "float32", "TYPE_FP32", "STRING", ""]))
    elif kind == "name":
        entry["name"] = draw(st.sampled_from([*names, "other", names[0].upper(), ""]))
    elif kind == "key" and entry:
        key = draw(st.sampled_from(sorted(entry)))
        entry[draw(st.sampled_from([key.title(), "dims", "junk"]))] = entry.pop(key)
    elif kind == "field":
        entry[draw(st.sampled_from(["name", "shape", "datatype", "data", "parameters"]))] = draw(odd)
    else:
        entry["parameters"] = {draw(st.sampled_from(["binary_data_size", "shared_memory_offset", "other"])): draw(odd)}


def damage(draw, body, model):
    entries, signature = body["inputs"], model.signatures[0]
    kind = draw(st.sampled_from(["entry"] * 6 + ["drop", "repeat", "outputs", "parameters", "id"]))
    if kind in ("entry", "drop", "repeat") and entries:
        entry = draw(st.sampled_from(entries))
        if kind == "entry":
            damage_entry(draw, entry, [spec.name for spec in signature.inputs])
        else:
            entries.remove(entry) if kind == "drop" else entries.append(json.loads(json.dumps(entry)))
    elif kind == "outputs":
        # classification is left to the recordings: on some outputs it kills the server.
        name = st.sampled_from([spec.name for spec in signature.outputs] + ["other"])
        output = st.fixed_dictionaries(
            {"name": name}, optional={"parameters": st.fixed_dictionaries({"binary_data": st.booleans() | odd})}
        )
        body["outputs"] = draw(st.lists(output | name, max_size=3) | odd)
    elif kind == "parameters":
        key = draw(
            st.sampled_from(["priority", "binary_data_output", "sequence_id", "sequence_end", "triton_x", "custom"])
        )
        body["parameters"] = body.get("parameters", {}) | {key: draw(odd)}
    else:
        body["id"] = draw(odd)


def as_wire(draw, body):
    tail = b""
    for entry in body["inputs"] if draw(st.integers(0, 2)) == 0 else ():
        try:
            dtype = DTYPES[entry["datatype"]]
            with np.errstate(all="ignore"):
                array = np.array(flattened(entry["data"]), {"bytes": object, "bfloat16": "float32"}.get(dtype, dtype))
            packed = to_bytes(array, dtype)
        except (KeyError, TypeError, ValueError, OverflowError):
            continue
        tail, entry["parameters"] = tail + packed, {"binary_data_size": len(packed)}
        del entry["data"]
    text = json.dumps(body).encode()
    if draw(st.integers(0, 9)) == 0:
        at = draw(st.integers(0, len(text) - 1))
        text = (
            text[:at]
            + draw(st.sampled_from([b"", b",", b"]", b'"', b" ", b"\0", b"e", b"."]))
            + text[at + draw(st.integers(0, 1)) :]
        )
    slip = draw(st.sampled_from([0] * 12 + [-1, 1]))
    return text + tail, {"Inference-Header-Content-Length": str(len(text) + slip)} if tail else {}


@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(st.data())
def test_check_and_fix_agree_with_the_server(triton, models, data):
    name = data.draw(st.sampled_from(MODELS))
    body = valid_request(data.draw, models[name])
    for _ in range(data.draw(st.integers(0, 3))):
        damage(data.draw, body, models[name])
    wire, headers = as_wire(data.draw, body)
    url = f"{triton.url}/v2/models/{name}/infer"
    target = {"url": url, "spec": models[name], "headers": headers}

    report, response = servedebug.check(wire, **target), requests.post(url, data=wire, headers=headers)
    agreeing = ("accepted", "uncertain") if response.ok else ("rejected", "uncertain")
    assert report.outcome in agreeing, f"{wire}\n{report}\n{response.text}"
    if report.outcome == "uncertain":
        excuses = {
            "missing-input",
            "unwritable-output",
            "batch-size",
            "unchecked",
            "inputs-disagree",
            "wrong-framing",
            "wrong-count",
        }
        assert {finding.code for finding in report.findings if finding.outcome == "uncertain"} <= excuses

    fixed = servedebug.fix(wire, unsafe=True, **target)
    if fixed.report.outcome == "accepted":
        response = requests.post(fixed.url, data=fixed.body, headers=fixed.headers)
        assert response.ok, f"{wire}\n{fixed.body}\n{response.text}"
    assert servedebug.fix(fixed.body, unsafe=True, **target | {"headers": fixed.headers}).body == fixed.body
