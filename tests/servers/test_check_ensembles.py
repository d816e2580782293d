"""`check` and `describe` of ensembles, against real Triton's scheduler."""

import json
import random
from itertools import combinations

import pytest
import requests

import servedebug
from tests.support import servers
from tests.support.cli import cli
from tests.support.repositories import CONFIG, PYTHON, ensemble, write_model

WIRINGS = 25
ECHO = """import json
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def initialize(self, args):
        self.names = [output["name"] for output in json.loads(args["model_config"])["output"]]

    def execute(self, requests):
        tensors = [[pb_utils.Tensor(name, each.inputs()[0].as_numpy()) for name in self.names] for each in requests]
        return [pb_utils.InferenceResponse(outputs) for outputs in tensors]
"""
STEPS = {"one": ("x", "y"), "join": ("xw", "y"), "split": ("x", "yz")}


def tensors(side, names, dims="2"):
    return "".join(f'{side} {{ name: "{name}" data_type: TYPE_FP32 dims: [ {dims} ] }}\n' for name in names)


def random_ensemble(chance):
    wires, read, blocks = ["a", "b"], set(), []
    for _ in range(chance.randint(2, 4)):
        model = chance.choice(sorted(STEPS))
        takes = {own: chance.choice(wires) for own in STEPS[model][0]}
        gives = {own: f"t{len(wires) + place}" for place, own in enumerate(STEPS[model][1])}
        read.update(takes.values())
        wires += gives.values()
        maps = [f'input_map {{ key: "{own}" value: "{wire}" }}' for own, wire in takes.items()]
        maps += [f'output_map {{ key: "{own}" value: "{wire}" }}' for own, wire in gives.items()]
        blocks.append(f'step {{ model_name: "{model}" model_version: -1 {" ".join(maps)} }}\n')
    chance.shuffle(blocks)
    outputs = [wire for wire in wires[2:] if wire not in read or chance.random() < 0.4]
    sides = tensors("input", sorted(read & {"a", "b"})) + tensors("output", outputs)
    return f'platform: "ensemble"\nmax_batch_size: 4\n{sides}ensemble_scheduling {{\n{"".join(blocks)}}}'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root, version = tmp_path_factory.mktemp("ensembles"), {"1/.keep": ""}
    for name, (takes, gives) in STEPS.items():
        config = f'backend: "python"\nmax_batch_size: 4\n{tensors("input", takes)}{tensors("output", gives)}'
        write_model(root, name, config, {"1/model.py": ECHO})
    for seed in range(WIRINGS):
        write_model(root, f"wired{seed}", random_ensemble(random.Random(seed)), version)
    any_width = tensors("input", "x", "-1")
    write_model(root, "wide", ensemble(("one", "x", "y"), inputs=any_width), version)
    write_model(root, "nested", ensemble(("wide", "x", "y"), inputs=any_width), version)
    unbatched = ensemble(
        ("one", "x", "y"), inputs=tensors("input", "x", "-1, 2"), outputs=tensors("output", "y", "-1, 2")
    )
    write_model(root, "long", unbatched.replace("max_batch_size: 4", "max_batch_size: 0"), version)
    write_model(root, "broken", CONFIG, {"1/model.py": f"import no_such_package\n{PYTHON}"})
    write_model(root, "down", ensemble(("one", "x", "m"), ("broken", "m", "y")), version)
    with servers.triton(repository=root) as triton:
        yield root, triton.url


def body(names, rows=1, width=2, outputs=()):
    inputs = [
        {"name": name, "datatype": "FP32", "shape": [rows, width], "data": [0.5] * rows * width} for name in names
    ]
    return json.dumps({"inputs": inputs, "outputs": [{"name": name} for name in outputs]})


def test_a_deadlock_is_predicted_for_exactly_the_outputs_that_cause_one(served):
    _, url = served
    seen = set()
    for seed in range(WIRINGS):
        model = servedebug.describe(f"wired{seed}", url=url)
        names = [spec.name for spec in model.outputs]
        for asked in (each for size in range(len(names) + 1) for each in combinations(names, size)):
            request = body([spec.name for spec in model.inputs], outputs=asked)
            answer = requests.post(f"{url}/v2/models/{model.name}/infer", data=request)
            causes = [finding.cause for finding in servedebug.check(request, spec=model).findings]
            assert ("ensemble-deadlock" in causes) == ("deadlock" in answer.text) == (not answer.ok), (seed, asked)
            seen.add(answer.ok)
    assert seen == {True, False}


@pytest.mark.parametrize(
    ("model", "rows", "width", "code"),
    [
        ("wide", 1, 2, None),
        ("wide", 1, 3, "wrong-shape"),
        ("nested", 1, 3, "wrong-shape"),
        ("long", 4, 2, None),
        ("long", 5, 2, "batch-size"),
    ],
)
def test_a_step_refuses_what_the_ensemble_allows(model, rows, width, code, served, write):
    root, url = served
    request = body("x", rows, width)
    assert requests.post(f"{url}/v2/models/{model}/infer", data=request).ok == (code is None)
    snapshot = write("snapshot.json", json.dumps(servedebug.describe(model, url=url).to_dict()))
    for target in ({"url": url, "model": model}, {"spec": root / model}, {"spec": snapshot}):
        report = servedebug.check(request, **target)
        assert (report.outcome == "rejected") == bool(code)
        assert [finding.code for finding in report.findings if finding.cause == "step"] == ([code] if code else [])


def test_an_ensemble_that_is_down_names_the_step_and_why(served):
    _, url = served
    assert '"broken" failed to load' in (said := " ".join(cli("describe", "down", "--url", url).err.split()))
    assert "no_such_package" in said


def test_the_flow_is_in_order_and_says_where_each_input_comes_from(tmp_path):
    folder = write_model(tmp_path, "e", ensemble(("last", "m", "y"), ("first", "x", "m")), {"1/.keep": ""})
    flow = " ".join(cli("describe", folder).out.split())
    assert "step 1: first x <- the request: x step 2: last x <- step 1: y the answer y <- step 2: y" in flow
