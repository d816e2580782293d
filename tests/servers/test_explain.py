"""Slips in Python models, and what `explain` makes of the errors that a real Triton gives for them."""

import pytest
import requests

import servedebug
from tests.support import servers
from tests.support.proxy import proxying

CONFIG = """backend: "python"
input [ {{ name: "{reads}" data_type: TYPE_INT32 dims: [1] }} ]
output [ {{ name: "{writes}" data_type: TYPE_INT32 dims: [1] }} ]
"""
MODEL = """import json
import numpy as np
import triton_python_backend_utils as pb_utils
{top}
class TritonPythonModel:
    def initialize(self, args):
        {start}

    def execute(self, requests):
        request = requests[0]
        x = request.inputs()[0]
        slips = [
            {slips}
        ]
        return [pb_utils.InferenceResponse([slips[x.as_numpy()[0]]()])]
"""
CHAIN = """platform: "ensemble"
input [ { name: "x" data_type: TYPE_INT32 dims: [1] } ]
output [ { name: "z" data_type: TYPE_INT32 dims: [1] } ]
ensemble_scheduling { step [
  { model_name: "first_2" model_version: -1 input_map { key: "x" value: "x" } output_map { key: "y" value: "t" } },
  { model_name: "second" model_version: -1 input_map { key: "u" value: "t" } output_map { key: "v" value: "z" } }
] }
"""
OUTER = """platform: "ensemble"
input [ { name: "x" data_type: TYPE_INT32 dims: [1] } ]
output [ { name: "z" data_type: TYPE_INT32 dims: [1] } ]
ensemble_scheduling { step [
  { model_name: "chain" model_version: -1 input_map { key: "x" value: "x" } output_map { key: "z" value: "z" } }
] }
"""
# An expression in execute(), and words of the answer.
SLIPS = {
    "x.astype(np.float32)": "as_numpy()",
    "x[0]": "as_numpy()",
    "x * 2": "as_numpy()",
    "len(x)": "as_numpy()",
    "x.shape[0]": "shape()",
    "np.asarray(x, np.float32)": "as_numpy()",
    "request['x']": "get_input_tensor_by_name",
    "requests.inputs()": "list of requests",
    "pb_utils.get_input_tensor_by_name(requests, 'x')": "list of requests",
    "pb_utils.Tensor('y', [1])": "NumPy array",
    "pb_utils.Tensor('y', np.array(['a']))": "dtype=object",
    "pb_utils.Tensor('', np.ones(1))": "empty name",
    "pb_utils.InferenceResponse(error='no')": "TritonError",
    "pb_utils.InferenceResponse(x)": "list",
    "None": "has_error()",
    "x.as_numpy()": "pb_utils.Tensor",
    "pb_utils.InferenceRequest('m', [], [])": "keyword",
    "pb_utils.Tensor.from_dlpack(np.ones(1))": "tensor's name",
    "request.cancel_it()": "no cancel_it",
    "request.parameters()['a']": "json.loads",
    "pb_utils.get_inputs(request)": "no get_inputs",
    "missing_name": "no request can mend",
    "1 / 0": "doesn't show whether",
}
# Code that keeps a model from loading, and words of the answer.
AT_START = {
    "annotated": ("def f(a: pb_utils.Tensor): ...", "pass", "while model.py is imported"),
    "imported": ("from triton_python_backend_utils import Tensor", "pass", "while model.py is imported"),
    "unparsed": ("", "args['model_config']['input']", "json.loads"),
    "absent": ("", "pb_utils.get_output_config_by_name(json.loads(args['model_config']), 'q')['dims']", "None"),
    "relative": ("", "open('labels.txt')", "working directory"),
    "divides": ("", "1 / 0", "ZeroDivisionError"),
}
STEP_SLIPS = ["pb_utils.Tensor('y', np.ones(1))", "pb_utils.Tensor('other', np.ones(1))", "missing_name"]


def write_model(folder, slips=("x",), reads="x", writes="y", top="", start="pass"):
    (folder / "1").mkdir(parents=True)
    (folder / "config.pbtxt").write_text(CONFIG.format(reads=reads, writes=writes))
    lines = "\n            ".join(f"lambda: {slip}," for slip in slips)
    (folder / "1/model.py").write_text(MODEL.format(top=top, start=start, slips=lines))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("slips")
    write_model(root / "slips", SLIPS)
    write_model(root / "first_2", STEP_SLIPS)
    write_model(root / "second", reads="u", writes="v")
    for name, (top, start, _) in AT_START.items():
        write_model(root / name, top=top, start=start)
    (root / "chain/1").mkdir(parents=True)
    (root / "chain/config.pbtxt").write_text(CHAIN)
    (root / "outer/1").mkdir(parents=True)
    (root / "outer/config.pbtxt").write_text(OUTER)
    return root


@pytest.fixture(scope="module")
def server(repository):
    with servers.triton("slips", "outer", repository=repository) as running:
        yield running


def body(number):
    return {"inputs": [{"name": "x", "shape": [1], "datatype": "INT32", "data": [number]}]}


@pytest.mark.parametrize(("number", "slip"), list(enumerate(SLIPS)), ids=list(SLIPS))
def test_a_slip_in_execute(server, repository, number, slip):
    response = requests.post(f"{server.url}/v2/models/slips/infer", json=body(number), timeout=30)
    first = servedebug.explain(response, spec=repository).causes[0]
    assert SLIPS[slip] in f"{first.message} {first.help}" and first.model == "slips"
    assert first.request_at_fault is (None if slip == "1 / 0" else False)
    if "model.py(" in response.text:
        assert slip in first.excerpt or "InferenceResponse" in first.excerpt


def test_the_log_has_each_model_that_failed_to_start(server, repository):
    for name in AT_START:
        assert not requests.post(f"{server.url}/v2/repository/models/{name}/load", timeout=60).ok
    causes = servedebug.explain(server.folder / "log", spec=repository).causes
    firsts = {cause.model: cause for cause in reversed(causes) if cause.is_of_loading}
    assert firsts.keys() == AT_START.keys()
    for name, (top, start, words) in AT_START.items():
        assert words in f"{firsts[name].message} {firsts[name].help}"
        assert firsts[name].excerpt.strip() == (top or start)


@pytest.mark.parametrize(("number", "words"), [(0, 'wrote "y"'), (1, '"first_2"'), (2, 'the step "first_2" of')])
@pytest.mark.parametrize("port", ["url", "grpc"])
def test_an_ensembles_error_names_the_step_at_fault(server, number, words, port):
    url = getattr(server, port)
    result = servedebug.send(body(number), url=url, model="chain")
    for first in (result.causes[0], servedebug.explain(result.error, url=url).causes[0]):
        assert words in first.message and first.model == "first_2"
        assert "servedebug trace REQUEST -m chain" in first.help


@pytest.mark.parametrize("port", ["url", "grpc"])
def test_the_step_at_fault_is_named_inside_an_inner_ensemble(server, port):
    first = servedebug.send(body(0), url=getattr(server, port), model="outer").causes[0]
    assert first.model == "first_2" and "servedebug trace REQUEST -m outer" in first.help


def test_the_proxy_names_the_step_at_fault(server):
    with proxying(server.url, "--json") as proxy:
        assert not requests.post(f"{proxy.url}/v2/models/chain/infer", json=body(0), timeout=30).ok
        (report,) = proxy.reports(1)
    first = report["causes"][0]
    assert first["model"] == "first_2" and "servedebug trace" in first["help"]
