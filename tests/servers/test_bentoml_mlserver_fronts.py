"""Real BentoML and MLServer, and fronts whose backend we can't see."""

import json

import numpy as np
import pytest
import requests

import servedebug
from tests.support.cli import IRIS, cli, entry, infer_body
from tests.support.mocks import answering
from tests.support.recordings import case_named
from tests.support.servers import SAVED_MODELS

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
JSON = {"Content-Type": "application/json"}
OUTCOMES = {
    "ok": ("accepted", True),
    "warns": ("accepted", True),
    "unsure": ("uncertain", True),
    "doubted": ("uncertain", True),  # and refused, which a schema can't show for certain
    "wrong": ("uncertain", False),
    "refused": ("rejected", False),
}

BENTOML = """
ok      /matrix    {"x": [[1, 2, 3], [4, 5, 6]]}
warns   /matrix    {"x": [[1, 2], [3, 4], [5, 6]]}
warns   /matrix    {"x": [1, 2, 3, 4, 5, 6]}
refused /matrix    {"x": [1, 2]}
refused /matrix    {"x": [[1, 2, 3], [4, 5]]}
warns   /matrix    {"x": [[1, true, null], [4, 5, 6]]}
unsure  /matrix    {"x": [["1", 2, 3], [4, 5, 6]]}
refused /matrix    {"x": [["a", 2, 3], [4, 5, 6]]}
refused /matrix    {"x": [[{}, 2, 3], [4, 5, 6]]}
warns   /matrix    {"x": [[NaN, 2, 3], [4, 5, 6]]}
warns   /matrix    {"x": [[1e400, 2, 3], [4, 5, 6]]}
refused /matrix    [[1, 2, 3], [4, 5, 6]]
refused /matrix    {"X": [[1, 2, 3], [4, 5, 6]]}
refused /matrix    {"instances": [[1, 2, 3], [4, 5, 6]]}
refused /matrix    {}
refused /matrix    {'x': [[1, 2, 3], [4, 5, 6]]}
refused /matrix    {"x": [[1, 2, 3], [4, 5, 6]]} x
warns   /matrix    {"x": [1], "x": [[1, 2, 3], [4, 5, 6]]}
ok      /rows      {"x": [[1, 2, 3, 4]]}
warns   /rows      {"x": [1, 2, 3, 4]}
refused /rows      {"x": [[1, 2, 3]]}
ok      /ids       {"ids": [1, 2]}
ok      /ids       {"ids": 5}
warns   /ids       {"ids": [1.9]}
refused /ids       {"ids": [null]}
refused /ids       {"ids": ["1.5"]}
refused /ids       {"ids": [NaN]}
wrong   /ids       {"ids": [3000000000]}
ok      /summarize {"text": "a b"}
ok      /summarize {"text": "a", "max_words": 2.0, "heat": 1}
unsure  /summarize {"text": "a", "max_words": "2", "loud": "yes", "heat": true}
warns   /summarize {"text": "a", "max_word": 2}
doubted /summarize {"text": 1}
doubted /summarize {"text": ["a"]}
doubted /summarize {"text": "a", "max_words": 2.5}
doubted /summarize {"text": "a", "loud": "maybe"}
doubted /summarize {"text": "a", "max_words": null}
ok      /lengths   {"texts": ["a"]}
ok      /lengths   {"texts": []}
refused /lengths   {"texts": "a"}
doubted /lengths   {"texts": ["a", 1]}
ok      /total     [1, 2.5]
refused /total     {"numbers": [1]}
ok      /v1/order  {"order": {"item": "a", "quantity": 1}, "note": null}
refused /v1/order  {"order": {"item": "a", "quantity": 0}}
refused /v1/order  {"order": {"item": "a", "quantity": 1, "size": "huge"}}
wrong   /v1/order  {"order": {"itme": "a", "quantity": 1}}
refused /order     {"order": {"item": "a", "quantity": 1}}
"""
LEGACY = """
ok      /strict [[1, 2, 3, 4]]
refused /strict [1, 2, 3, 4]
refused /strict [[1, 2, 3]]
refused /strict {"x": [[1, 2, 3, 4]]}
warns   /loose  [1.5, 2, 3, 4, 5, 6]
wrong   /loose  [1, 2]
wrong   /loose  [[1, 2], [3]]
ok      /flower {"length": 1}
unsure  /flower {"length": "1"}
refused /flower {"colour": "red"}
refused /flower [{"length": 1}]
refused /flower {
ok      /shout  hello
"""


def compare(expected, url, body, headers=JSON):
    response, report = (
        requests.post(url, data=body.encode(), headers=headers),
        servedebug.check(body.encode(), url=url, headers=headers),
    )
    assert (report.outcome, report.ok) == OUTCOMES[expected], report
    assert any(finding.severity != "note" for finding in report.findings) == (expected != "ok")
    if expected != "wrong":
        assert response.ok == (expected not in ("refused", "doubted")), response.text
    if response.ok:
        assert servedebug.send(body.encode(), url=url, headers=headers, force=True).error is None
    elif response.status_code < 500:
        assert servedebug.explain(response).recognized, response.text
    fixed = servedebug.fix(body.encode(), url=url, headers=headers, unsafe=True)
    if fixed.report.outcome == "accepted":
        assert requests.post(fixed.url, data=fixed.body, headers=fixed.headers).ok, fixed.body


@pytest.mark.parametrize("line", BENTOML.strip().splitlines())
def test_bentoml(line, bentoml):
    expected, route, body = line.split(None, 2)
    compare(expected, bentoml.url + route, body)


@pytest.mark.parametrize("line", LEGACY.strip().splitlines())
def test_legacy_bentoml(line, bentoml_legacy):
    expected, route, body = line.split(None, 2)
    compare(expected, bentoml_legacy.url + route, body)


def test_a_form_content_type(bentoml, mlserver):
    compare("refused", f"{bentoml.url}/summarize", '{"text": "a"}', FORM)
    compare("refused", f"{mlserver.url}/v2/models/declared/infer", IRIS, FORM)
    assert cli("check", "-", "--json", stdin=f'curl {bentoml.url}/summarize -d \'{{"text": "a"}}\'').codes == [
        "wrong-header"
    ]


def test_every_api_has_an_example_that_works_from_a_snapshot_too(bentoml, bentoml_legacy, write):
    for server in (bentoml, bentoml_legacy):
        model = servedebug.describe(server.url)
        snapshot = write("snapshot.json", json.dumps(model.to_dict()))
        assert servedebug.describe(snapshot) == model
        for api in model.signatures:
            example = servedebug.example(api.name, url=server.url)
            assert requests.post(example.url, data=example.body, headers=example.headers).ok, example.body
            assert servedebug.send(example.body, url=example.url, spec=snapshot).ok


def test_batching_is_explained(bentoml, bentoml_legacy):
    assert "POST /lengths, batchable" in cli("describe", bentoml.url).out
    assert "element 0" in servedebug.check('{"texts": "a"}', url=f"{bentoml.url}/lengths").findings[-1].help
    assert servedebug.fix('{"texts": "a"}', url=f"{bentoml.url}/lengths").body == b'{"texts": ["a"]}'
    texts = {"texts": ["a" * length for length in range(5)]}
    assert servedebug.send(texts, url=bentoml.url, signature="lengths", batch_size=2)["result"].tolist() == list(
        range(5)
    )
    assert "result-mismatch" in [
        finding.code for finding in servedebug.send(texts, url=f"{bentoml.url}/first_only").findings
    ]
    assert "runner.run([x])[0]" in servedebug.send('{"length": 1}', url=f"{bentoml_legacy.url}/flower").findings[0].help


def test_arrays_go_to_bentoml(bentoml):
    assert servedebug.send(np.eye(4), url=f"{bentoml.url}/rows")["result"].tolist() == np.eye(4).tolist()


def features(shape=(1, 4), datatype="FP32", data=(1, 2, 3, 4), name="features", **rest):
    return infer_body(entry(name, shape, datatype, data), **rest)


def without(key):
    return infer_body({name: value for name, value in json.loads(IRIS)["inputs"][0].items() if name != key})


MLSERVER = [
    *(("ok", body) for body in (IRIS, features(data=[[1, 2, 3, 4]]), features((2, 4), data=[1] * 8), features(id="a"))),
    ("ok", features(id=None, parameters=None, outputs=None)),
    ("ok", features(parameters={"stop": ["a"], "triton_x": 1})),
    ("ok", features(outputs=[{"name": "features_out"}])),
    ("ok", features((100, 4), data=[1] * 400)),
    ("warns", features(model="x")),
    ("unsure", features(data=[1e39, 2, 3, 4])),
    ("warns", features(data=[16777217, 2, 3, 4])),
    ("unsure", features(outputs=[{"name": "other"}])),
    ("unsure", features((-1, 4))),
    *(("wrong", features(shape)) for shape in ((4,), (-1, -1), ("1", 4.0), (2, 2), (1, 5), (1, 1, 4))),
    *(("wrong", features(datatype=datatype)) for datatype in ("FP64", "FP16", "INT32")),
    *(("wrong", features(data=data)) for data in (["1", True, None, 2], [[1, 2, 3], [4]], None, [1, 2])),
    ("wrong", features(name="other")),
    ("wrong", infer_body()),
    *(("refused", features(datatype=datatype)) for datatype in ("float32", "TYPE_FP32", "BF16", 7)),
    *(("refused", without(key)) for key in ("name", "shape", "datatype", "data")),
    *(
        ("refused", features(**fault))
        for fault in ({"id": 1}, {"outputs": ["a"]}, {"parameters": []}, {"name": 1}, {"shape": 4})
    ),
    *(
        ("refused", body)
        for body in (
            IRIS + "x",
            "\ufeff" + IRIS,
            json.dumps(IRIS),
            repr(json.loads(IRIS)),
            "{}",
            '{"instances": [[1, 2, 3, 4]]}',
        )
    ),
]


@pytest.mark.parametrize(("expected", "body"), MLSERVER, ids=range(len(MLSERVER)))
def test_mlserver(expected, body, mlserver):
    compare(expected, f"{mlserver.url}/v2/models/declared/infer", body)


def test_empty_metadata_means_unknown(mlserver):
    report = servedebug.check(features(name="anything"), url=mlserver.url, model="undeclared")
    assert (report.server, report.outcome, report.ok) == ("mlserver", "uncertain", True)
    assert "declares no inputs" in cli("describe", "undeclared", "--url", mlserver.url).out
    assert cli("example", "undeclared", "--url", mlserver.url).code == 2


def test_mlserver_over_http_and_grpc(mlserver):
    for url in (mlserver.url, mlserver.grpc):
        assert {entry.name for entry in servedebug.describe(url).models} >= {"declared", "undeclared"}
        example = servedebug.example("declared", url=url)
        for payload in (example.body, {"features": np.ones((1, 4))}):
            assert servedebug.send(payload, url=url, model="declared")["features_out"].shape == (1, 4)
    assert servedebug.diff(mlserver.url, mlserver.grpc, model="declared").changes == []


@pytest.mark.parametrize(
    "front",
    [("/invocations", None), ("/endpoints/a/invocations", None), ("/v1/models/a:predict", "kserve"), ("", "sagemaker")],
)
def test_a_hidden_backend_is_never_certain(front):
    good = case_named("tfserving", "keras-mlp-row")
    with answering(lambda call: (200, {}, good["response"].encode())) as mock:
        target = {"url": mock.url + front[0], "server": front[1], "spec": SAVED_MODELS / "keras_mlp"}
        report = servedebug.check('{"instances": [{"feature": [1, 2, 3, 4]}]}', **target)
        assert (report.outcome, report.ok, mock.calls) == ("uncertain", False, [])
        assert servedebug.fix('{"instances": [{"feature": [1, 2, 3, 4]}]}', **target).ok
        assert servedebug.send(servedebug.example(**target).body, **target)["output_0"].shape == (2, 3)
    assert mock.calls[0].path == (front[0] or "/invocations")
