"""A request loses nothing on its way, and a verdict goes no further than the evidence."""

import dataclasses
import io
import json
import pickle

import numpy as np
import pytest

import servedebug
from servedebug.check.pipeline import Pipeline
from servedebug.check.settle import Evidence, Proof, settle
from servedebug.core.findings import Effect, Finding
from servedebug.core.limits import MOST_OF_A_KIND
from servedebug.formats.json import literal
from servedebug.target.target import Basis
from tests.support.cli import IRIS, cli, entry, infer_body
from tests.support.servers import SAVED_MODELS, TRITON_MODELS, free_ports
from tests.support.signatures import model_with

NOBODY = f"grpc://127.0.0.1:{free_ports(1)[0]}"


def send_to_nobody(*arguments, **options):
    """Exit code 3 means that the request was about to go."""
    return cli("send", *arguments, "--url", NOBODY, "--retries", 0, "--json", **options)


@pytest.mark.parametrize("value", ["5.1", "wide", None, {"a": 1}])
def test_force_never_turns_a_value_into_zero(value):
    body = infer_body(entry("features", [1, 4], "FP32", [value, 2, 3, 4]))
    done = send_to_nobody("-", "--spec", TRITON_MODELS / "iris", "--force", stdin=body)
    assert (done.code, done.json["error"]["code"]) == (2, "not-convertible")
    assert '"features"' in done.err


@pytest.mark.parametrize("value", [None, [1], {"a": 1}, 2**64])
def test_a_parameter_that_grpc_cant_carry_is_named(value):
    body = infer_body(entry("x", [1], "FP32", [1]), parameters={"trace": value})
    report = servedebug.check(body, spec=model_with("mlserver", x=("float32", (-1,))), url=NOBODY)
    assert [(finding.code, finding.severity) for finding in report.findings] == [("not-convertible", "error")]
    assert '"trace"' in report.findings[0].message


@pytest.mark.parametrize("flags", [[], ["--fix"]])
@pytest.mark.parametrize("form", ["npz", "json"])
def test_float16_goes_to_tfserving_over_grpc(form, flags, write):
    spec = write("spec.json", json.dumps(model_with("tfserving", x=("float16", (-1, 2))).to_dict()))
    np.savez(arrays := io.BytesIO(), x=np.ones((1, 2), "float16"))
    payload = write(f"request.{form}", arrays.getvalue() if form == "npz" else '{"instances": [[1.0, 0.5]]}')
    assert send_to_nobody(payload, "--spec", spec, *flags).code == 3
    assert servedebug.fix(payload, spec=spec, url=NOBODY).ok


@pytest.mark.parametrize(
    "body",
    [
        '{"instances": ["which datatype is this"]}',
        '{"instances": [[1, 2], [3]]}',
        infer_body(entry("x", [1, 2], "FP32", [1, 2, 3])),
    ],
)
def test_a_guessed_server_is_never_certain_to_refuse(body):
    report = servedebug.check(body, no_model=True)
    assert report.outcome == "uncertain" and "will reject" not in str(report)


def test_broken_json_is_refused_by_any_server_and_a_stated_one_has_its_rules():
    assert servedebug.check('{"instances": [1,]}', no_model=True).outcome == "rejected"
    too_many = infer_body(entry("x", [1, 2], "FP32", [1, 2, 3]))
    assert servedebug.check(too_many, no_model=True, server="triton").outcome == "rejected"


def test_a_run_settles_only_what_happens_inside_the_model():
    url, shape = (Finding(code, Effect.BREAKS, "fault", "help") for code in ("wrong-url", "wrong-shape"))
    settled = settle([url, shape], Evidence(Basis.STATED, proof=Proof(runs=True)))
    assert [finding.outcome for finding in settled] == ["uncertain", "accepted"]


def test_a_finding_is_frozen():
    (finding,) = servedebug.check(IRIS.replace("features", "Features"), spec=TRITON_MODELS / "iris").findings
    with pytest.raises(dataclasses.FrozenInstanceError):
        finding.effect = Effect.NOTE


@pytest.fixture
def judged(monkeypatch):
    """The bytes of each request that is judged."""
    wires, judge = [], Pipeline.judge

    def counting(pipeline, payload, target, wire, **keywords):
        wires.append(wire)
        return judge(pipeline, payload, target, wire, **keywords)

    monkeypatch.setattr(Pipeline, "judge", counting)
    return wires


def test_independent_repairs_go_in_one_round(judged):
    names = [f"input_{number}" for number in range(40)]
    spec = model_with("triton", **dict.fromkeys(names, ("float32", (1,))))
    fixed = servedebug.fix(infer_body(*(entry(name.upper(), [1], "FP32", [1]) for name in names)), spec=spec)
    assert fixed.ok and len(fixed.applied) == 40
    assert len(judged) == 2


def test_a_fault_in_every_input_of_a_wide_model_is_no_flood():
    names = [f"input_{number}" for number in range(MOST_OF_A_KIND + 1)]
    spec = model_with("triton", **dict.fromkeys(names, ("float32", (1,))))
    fixed = servedebug.fix(infer_body(*(entry(name, [1], "FP64", [0.5]) for name in names)), spec=spec)
    assert fixed.ok and len(fixed.applied) == len(names)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_large_array_is_never_loaded_to_repair_what_is_around_it(indent, monkeypatch):
    data = json.dumps(np.random.default_rng(0).integers(0, 9, (100, 40)).tolist(), indent=indent)
    body = f'{{"inputs": [{{"name": "X", "shape": [100, 40], "datatype": "FP64", "data": {data}}}]}}'
    monkeypatch.setattr(literal, "load_literal", None)
    fixed = servedebug.fix(body, spec=model_with("triton", x=("float32", (-1, 100, 40))))
    expected = body.replace('"X"', '"x"').replace("FP64", "FP32").replace("[100, 40]", "[1, 100, 40]")
    assert fixed.body.decode() == expected.replace(data, f"[{data}]")


def test_one_changed_value_leaves_the_rest_of_a_large_array_as_written():
    body = json.dumps({"instances": [*range(9), *[1] * 3000]}, indent=2)
    fixed = servedebug.fix(body.replace("8,", "8.0,"), spec=SAVED_MODELS / "embed")
    assert fixed.body.decode() == body


@pytest.mark.parametrize(
    ("keywords", "words"),
    [({"urll": "x"}, "Did you mean url?"), ({"url": object()}, "address as text"), ({"timeout": "3"}, "seconds")],
)
def test_a_wrong_keyword_says_what_to_pass(keywords, words):
    with pytest.raises(servedebug.UsageError, match=words):
        servedebug.check(IRIS, **keywords)


def test_exceptions_and_results_can_be_pickled():
    with pytest.raises(servedebug.ModelError) as raised:
        servedebug.describe("irs", spec=TRITON_MODELS)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.code, copy.suggestion) == (
        raised.type,
        str(raised.value),
        "unknown-model",
        "iris",
    )
    fixed = servedebug.fix(IRIS, spec=TRITON_MODELS / "iris")
    assert pickle.loads(pickle.dumps(fixed)).to_dict() == fixed.to_dict()
