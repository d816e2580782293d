"""Bodies that real KServe and MLServer answer get no error, however little `check` is told about the server."""

import json

import pytest
import requests

import servedebug
from tests.support.cli import entry


@pytest.mark.parametrize(
    ("model", "body"),
    [
        ("iris", {"instances": [[5, 3, 1, 0]]}),
        ("declared", {"inputs": [[5, 3, 1, 0]]}),
        ("churn", {"inputs": [{"age": [20], "income": [1.5], "city": ["a"]}]}),
        ("sentiment", {"text": "hi"}),
    ],
)
def test_a_v1_body_for_kserve(kserve, model, body):
    url = f"{kserve.url}/v1/models/{model}:predict"
    answer = requests.post(url, json=body, timeout=30)
    assert answer.status_code == 200
    assert servedebug.check(json.dumps(body), url=url, no_model=True).ok
    assert servedebug.check(json.dumps(body), url=kserve.url, model=model).ok
    assert servedebug.fix(json.dumps(body), url=kserve.url, model=model).url == url


def test_a_v2_body_for_kserve_is_still_held_to_v2(kserve):
    body = {"inputs": [{"name": "x", "datatype": "FP32", "data": [5, 3, 1, 0]}]}
    assert requests.post(f"{kserve.url}/v2/models/iris/infer", json=body, timeout=30).status_code == 422
    assert servedebug.check(json.dumps(body), url=kserve.url, model="iris").outcome == "rejected"


@pytest.mark.parametrize(
    "tensor", [entry("x", [-1, 4], "FP32", [5, 3, 1, 0]), entry("x", [1, 4], "FP16", [5, 3, 1, 0])]
)
def test_a_body_that_only_triton_refuses(mlserver, tensor):
    url, body = f"{mlserver.url}/v2/models/iris/infer", {"inputs": [tensor]}
    assert requests.post(url, json=body, timeout=30).status_code == 200
    assert servedebug.check(json.dumps(body), url=url, no_model=True).ok
