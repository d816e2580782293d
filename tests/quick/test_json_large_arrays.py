"""Large arrays are read by another route, which must give exactly the plain one's findings."""

import json
import re
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import servedebug
from servedebug.formats.json import blocks, numbers
from servedebug.formats.json.document import Document
from servedebug.formats.json.literal import to_body
from tests.support.cli import entry, infer_body
from tests.support.recordings import field, recorded
from tests.support.servers import FIXTURES, SAVED_MODELS, TRITON_MODELS
from tests.support.signatures import model_with

DTYPES = servedebug.describe(SAVED_MODELS / "dtypes")
ALL_TYPES = servedebug.describe(TRITON_MODELS / "all_types")
ODD_TOKENS = [
    *(
        "1.0",
        "-0",
        "1e3",
        "2E-2",
        "1e39",
        "1e-50",
        "0e400",
        "1e400",
        "2e308",
        "16777217",
        "9007199254740993",
        "-9223372036854775809",
    ),
    *(
        "18446744073709551615",
        "300",
        "null",
        "true",
        "NaN",
        "-Infinity",
        "Inf",
        "nan",
        "None",
        '"3"',
        '"a,]"',
        '"e"',
        "{}",
        "[]",
        "[1]",
    ),
    *("", "1,2", "1 2", "01", "1.", ".5", "+1", "-", "1]", "[1", "1],[2", "],3[", "1e", "--1"),
]


@st.composite
def arrays(draw):
    shape = (draw(st.integers(20, 40)), *draw(array_shapes(min_dims=0, max_dims=3, max_side=3)))
    numbers = np.random.default_rng(draw(st.integers(0, 9))).uniform(-99, 99, shape)
    array = numbers if draw(st.booleans()) else numbers.astype(int)
    text = json.dumps(array.tolist(), **draw(st.sampled_from([{}, {"indent": 1}, {"separators": (",", ":")}])))
    for _ in range(draw(st.integers(0, 2))):
        token = draw(st.sampled_from(list(re.finditer(r"[-0-9.]+", text))))
        text = text[: token.start()] + draw(st.sampled_from(ODD_TOKENS)) + text[token.end() :]
    return text, array.size


def outcome(body, spec):
    report = servedebug.check(body, spec=spec)
    return report.to_dict(), str(report), servedebug.fix(body, spec=spec).body


@settings(max_examples=300)
@given(
    arrays(),
    st.sampled_from(["float32", "float64", "int32", "uint8", "int64", "uint64"]),
    st.sampled_from(["rows", "named", "flat"]),
    st.sampled_from([8, 64]),
)
def test_both_paths_agree(array, dtype, form, window):
    text, count = array
    spec = ALL_TYPES if form == "flat" else DTYPES
    datatype = dtype.replace("float", "fp")
    body = {
        "rows": f'{{"signature_name": "{dtype}",\n "instances": {text}}}',
        "named": f'{{"signature_name": "{dtype}", "instances": [{{"x": {text}}}, {{"x": {text}}}]}}',
        "flat": infer_body(entry(f"in_{datatype}", [count], datatype.upper(), "DATA")).replace('"DATA"', text),
    }[form]
    with mock.patch.object(blocks, "MIN_BYTES", 1 << 30):
        plain = outcome(body, spec)
    with mock.patch.multiple(blocks, MIN_BYTES=window, MAX_WINDOW=2 * window):
        assert outcome(body, spec) == plain


@pytest.mark.parametrize("last", ["0.5", "null", '"0.5"'])
def test_the_fast_path_is_the_one_taken(last):
    body = json.dumps({"shape": [2], "a": np.zeros((50, 30, 3)).tolist()}).replace("0.0]]]", f"{last}]]]").encode()
    root = Document(body).root
    assert root["shape"] == [2] and isinstance(root["a"], blocks.ArrayBlock) and root["a"].values.shape == (50, 30, 3)
    assert Document(body).offset(("a", 49, 29, 2)) == body.rindex(last.encode())


@pytest.mark.parametrize("server", ["triton", "tfserving"])
def test_a_body_that_stays_in_its_file_has_the_same_findings(server, write, monkeypatch):
    monkeypatch.setattr(blocks, "MIN_BYTES", 64)
    monkeypatch.setattr("servedebug.formats.mapped._WINDOW", 50)
    models = {path.name: servedebug.describe(path) for path in (FIXTURES / server / "models").iterdir()}
    for case in [case for case in recorded(server) if case["model"] in models and field(case, "body")][::2]:
        path = write("request.json", field(case, "body"))
        target = {"spec": models[case["model"]], "url": f"127.0.0.1:9{case['path']}", "headers": case.get("headers")}
        expected = servedebug.check(path, **target).to_dict()
        with mock.patch("servedebug.formats.mapped.SMALLEST", 1):
            assert servedebug.check(path, **target).to_dict() == expected


@pytest.mark.parametrize(
    "text",
    ["[[1, 2], [3, -4]]", "[[[0.5]], [[1e-7]]]", "[1, 2.5]", "[9223372036854775807]", "[[1], 2]", "[1, [2]]", "[1 2]"],
)
def test_both_readers_of_numbers_agree(text):
    """Whether the nesting is even is told from the brackets, so there a reader may also refuse."""
    floats = "." in text
    leaves = re.findall(r"[-0-9.e]+", text)
    try:
        read = numbers.through_lists(text.encode(), floats).tolist()
    except (ValueError, TypeError):
        assert text in ("[[1], 2]", "[1, [2]]", "[1 2]")
    else:
        assert read == numbers.reader()(text.encode(), floats).tolist() == list(map(json.loads, leaves))


@pytest.mark.parametrize("text", [b"[9223372036854775808]", b"[-9223372036854775809]", b"[1, 99999999999999999999]"])
def test_no_reader_of_numbers_rounds_a_long_integer(text):
    for read in (numbers.through_lists, numbers.reader()):
        with pytest.raises((ValueError, RuntimeError, TypeError, OverflowError)):
            read(text, False)


@pytest.mark.parametrize("dtype", ["float16", "float32", ">f8", "int8", ">i8", "uint64", "bool"])
@pytest.mark.parametrize("last", [1, np.inf])
def test_a_large_array_is_written_with_the_same_values(dtype, last):
    array = np.random.default_rng(0).uniform(0, 100, (3, 70_000)).astype(dtype).T
    if array.dtype.kind == "f":
        array[-1, -1] = last
    assert json.loads(to_body(array)) == array.tolist()


def test_a_repair_reads_a_large_array_once_and_still_places_its_faults():
    data = [0.5] * 4000 + [1e39] + [0.5] * 3999
    body = infer_body(entry("Points", [2000, 4], "FP64", data))
    with mock.patch.object(blocks, "scan", wraps=blocks.scan) as scan:
        fixed = servedebug.fix(body.replace("1e+39", "0.25"), spec=model_with("triton", points=("float32", (-1, 4))))
    assert fixed.ok and len(fixed.applied) == 2 and scan.call_count == 1

    longer_name = model_with("triton", p_o_i_n_t_s=("float32", (-1, 4)))
    fixed = servedebug.fix(body.replace("FP64", "FP32"), spec=longer_name)
    (finding,) = fixed.findings
    assert finding.column == fixed.body.index(b"1e+39") + 1
