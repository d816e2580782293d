"""The recorded requests, sent to older Triton releases, and `check`'s verdict for each release."""

import grpc
import pytest
import requests
from tritonclient.grpc import service_pb2

import servedebug
from tests.support import servers
from tests.support.recordings import field, recorded
from tools import replay_cases

# 2.44 hangs at its start on a model that fails to load.
MODELS = sorted({path.name for path in servers.TRITON_MODELS.iterdir()} - {"broken_model", "not_loaded"})
LEAST_CHANGED = {"2.39": 15, "2.44": 13}


@pytest.fixture(scope="module", params=["2.39", "2.44", "2.51"])
def release(request):
    if request.param == "2.51":
        yield request.param, request.getfixturevalue("triton")
        return
    with servers.triton(*MODELS, release=request.param) as server:
        yield request.param, server


def is_false(outcome, answered, decidable):
    if answered:
        return outcome == "rejected"
    return outcome == "accepted" and decidable


def test_no_verdict_on_a_recorded_request_is_false(release):
    name, server = release
    cases, false, changed = recorded("triton"), [], 0
    for case, (fresh, _) in zip(cases, replay_cases.replay(cases, server.url)):
        report = servedebug.check(field(case, "body"), url=server.url + case["path"], headers=case.get("headers"))
        answered, answered_when_recorded = fresh["status"] == 200, case["status"] == 200
        changed += answered != answered_when_recorded
        if is_false(report.outcome, answered, case["decidable"] or answered_when_recorded):
            false.append(f"{case['id']}: {report.outcome}, and the server answers {fresh['status']}")
    assert false == []
    assert changed >= LEAST_CHANGED.get(name, 0)


def answers_over_grpc(server, message):
    with grpc.insecure_channel(server.grpc.removeprefix("grpc://")) as channel:
        try:
            channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(message, timeout=60)
        except grpc.RpcError:
            return False
    return True


@pytest.mark.parametrize("kind", ["uint64_param", "int64_param", "double_param"])
@pytest.mark.parametrize("key", ["timeout", "priority", "sequence_id", "custom", "classification"])
def test_each_kind_of_grpc_parameter(release, key, kind):
    _, server = release
    message = service_pb2.ModelInferRequest(model_name="iris")
    message.inputs.add(name="features", datatype="FP32", shape=[1, 4]).contents.fp32_contents.extend([1, 2, 3, 4])
    holder = message.outputs.add(name="echo") if key == "classification" else message
    setattr(holder.parameters[key], kind, 4 if key == "classification" else 10**7)
    body = message.SerializeToString()

    report = servedebug.check(body, url=server.grpc, input_format="grpc")
    assert report.outcome == ("accepted" if answers_over_grpc(server, body) else "rejected")
    if kind == "uint64_param":
        fixed = servedebug.fix(body, url=server.grpc, input_format="grpc")
        assert fixed.ok and answers_over_grpc(server, fixed.body)


def test_bfloat16_in_a_raw_body_for_a_python_model(release):
    name, server = release
    url, headers = f"{server.url}/v2/models/bf16_echo/infer", {"Inference-Header-Content-Length": "0"}
    body = b"\x80\x3f\x00\x40"
    answered = requests.post(url, data=body, headers=headers, timeout=30).ok
    assert answered == (name == "2.51")
    assert servedebug.check(body, url=url, headers=headers).outcome == ("accepted" if answered else "rejected")
