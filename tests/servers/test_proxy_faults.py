"""The proxy, when the server refuses or is away, the client leaves, or the diagnosing process dies."""

import base64
import gzip
import json
import os
import queue
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import numpy as np
import pytest
import requests
import tritonclient.grpc

from tests.support.cli import IRIS, cli
from tests.support.mocks import answering, forward, on_socket
from tests.support.proxy import proxying, wait_for

PATH = "/v2/models/iris/infer"
OUT_OF_MEMORY = json.dumps({"error": "CUDA out of memory"}).encode()


def refusing(triton, replies):
    """Real metadata, and the given replies to inference calls, in turn."""
    replies = iter(replies)
    return answering(lambda call: next(replies) if "/infer" in call.path else forward(call, triton.url))


def test_the_servers_answer_outranks_our_verdict(triton):
    replies = [(400, {"Content-Encoding": "gzip"}, gzip.compress(OUT_OF_MEMORY)), None, (200, {}, OUT_OF_MEMORY)]
    with refusing(triton, replies) as mock, proxying(mock.url, "--json") as proxy:
        assert [requests.post(proxy.url + PATH, data=IRIS).status_code for _ in replies] == [400, 502, 200]
        reports = proxy.reports(3)
        assert proxy.stop() == 0 and "3 requests checked: 1 got 200, 1 got 400, 1 got 502" in proxy.err
    assert [(report["ok"], report["predicted"], report["outcome"]) for report in reports] == [
        (False, "accepted", "rejected"),
        (False, "accepted", "uncertain"),
        (False, "accepted", "rejected"),
    ]
    assert [report["causes"][0]["code"] for report in reports] == ["batch-size", "connection-failed", "batch-size"]
    assert reports[0]["server_error"] == "CUDA out of memory"


def test_every_refusal_is_explained_checked_or_not():
    frames = b'  File "starlette/routing.py", line 1, in app\n    await app()\n' * 2000
    traceback = b"Traceback (most recent call last):\n" + frames + b"ValueError: Input X contains NaN."

    def answer(call):
        if call.path.endswith("/load"):
            return 400, {}, b'{"error": "explicit model load / unload is not allowed if polling is enabled"}'
        return (500, {}, traceback) if call.path == PATH else (403, {}, b"")

    with answering(answer) as mock, proxying(mock.url) as proxy:
        requests.post(proxy.url + PATH, data=IRIS)
        requests.post(f"{proxy.url}/v2/repository/models/iris/load")
        wait_for(lambda: "#1 " in proxy.out)
        out = proxy.out
    assert "not checked: no signature" in out and "the server said: ValueError: Input X contains NaN." in out
    assert "[non-finite]" in out and "--model-control-mode=explicit" in out


def test_no_doubt_is_printed_beside_a_refusal(recorded_tfserving):
    def answer(call):
        return (400, {}, b'{"error": "no"}') if call.method == "POST" else forward(call, recorded_tfserving.url)

    with answering(answer) as mock, proxying(mock.url, "--ignore", "converted,ignored-key") as proxy:
        requests.post(f"{proxy.url}/v1/models/keras_mlp:predict", json={"instances": [[1.0] * 7], "spare": 1})
        wait_for(lambda: "#0 " in proxy.out)
        out = proxy.out
    assert "TF Serving refused this request with 400" in out and "error[wrong-shape]" in out
    assert "may not be refused" not in out and "ignored-key" not in out


def test_a_failed_signature_fetch_is_tried_again_once_the_server_answers(triton):
    is_up = threading.Event()
    with (
        answering(lambda call: forward(call, triton.url) if is_up.is_set() else None) as mock,
        proxying(mock.url, "--json") as proxy,
    ):
        requests.post(proxy.url + PATH, data=IRIS)
        assert "error" in proxy.reports(1)[0]
        is_up.set()
        requests.post(proxy.url + PATH, data=IRIS)
        assert proxy.reports(2)[1]["ok"]


def test_a_client_that_leaves_closes_its_http_call():
    closed = threading.Event()

    def stall(connection):
        if b"POST" in connection.recv(65536):
            while connection.recv(65536):
                pass
            closed.set()

    with on_socket(stall) as port, proxying(f"http://127.0.0.1:{port}", "--json") as proxy:
        with pytest.raises(requests.Timeout):
            requests.post(proxy.url + PATH, data=IRIS, timeout=1)
        assert closed.wait(10)
        (report,) = proxy.reports(1)
    assert not report["ok"] and "the client left" in report["causes"][0]["message"]


def test_a_client_that_leaves_closes_its_grpc_call():
    arrived, closed = threading.Event(), threading.Event()

    def stall(request, context):
        context.add_callback(closed.set)
        arrived.set()
        closed.wait(30)
        return b""

    methods = {"ModelInfer": grpc.unary_unary_rpc_method_handler(stall)}
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("test.Service", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with (
        proxying(f"grpc://127.0.0.1:{port}") as proxy,
        grpc.insecure_channel(proxy.url.removeprefix("grpc://")) as channel,
    ):
        call = channel.unary_unary("/test.Service/ModelInfer").future(b"")
        assert arrived.wait(10) and call.cancel() and closed.wait(10)
    server.stop(0)


def test_an_error_inside_a_grpc_stream_is_explained(triton):
    answered = threading.Event()
    with (
        proxying(triton.grpc, "--json") as proxy,
        tritonclient.grpc.InferenceServerClient(proxy.url.removeprefix("grpc://")) as client,
    ):
        client.start_stream(lambda result, error: answered.set())
        text = tritonclient.grpc.InferInput("prompt", [1], "BYTES").set_data_from_numpy(np.array([b"a"], object))
        client.async_stream_infer("word_stream", [text])
        assert answered.wait(30)
        request, answer = proxy.reports(2)
        client.stop_stream()
    assert (request["index"], answer["index"], answer["ok"]) == (0, 0, False) and "prompt" in answer["server_error"]


def test_a_diagnosing_process_that_dies_is_reported_and_restarted(triton):
    with proxying(triton.url, "--json") as proxy:
        requests.post(proxy.url + PATH, data=IRIS)
        proxy.reports(1)
        os.kill(proxy.worker(), signal.SIGKILL)
        wait_for(lambda: "the diagnosing process died (signal 9)" in proxy.err)
        assert requests.post(proxy.url + PATH, data=IRIS).ok
        assert proxy.reports(2)[1]["index"] == 1 and proxy.stop() == 0


def test_the_clients_credentials_fetch_the_signature_and_are_never_shown(triton, tmp_path):
    secrets = {"Ocp-Apim-Subscription-Key": "s3cret-1", "Cookie": "first=s3cret-2; theme=dark"}

    def answer(call):
        if "code=s3cret-3" not in call.path or any(call.headers[name] != value for name, value in secrets.items()):
            return 401, {}, b""
        if "/infer" in call.path:
            return 400, {"Content-Encoding": "gzip"}, gzip.compress(b"bad s3cret-1, s3cret-2 and s3cret-3")
        return forward(call, triton.url)

    with answering(answer) as mock, proxying(mock.url, "--save", tmp_path) as proxy:
        requests.post(f"{proxy.url}{PATH}?code=s3cret-3", data=IRIS.replace("FP32", "FP64"), headers=secrets)
        wait_for(lambda: "#0 " in proxy.out)
        assert proxy.stop() == 0
        (saved,) = tmp_path.iterdir()
        assert "error[wrong-dtype]" in proxy.out and "bad REDACTED, REDACTED and REDACTED" in proxy.out
        assert "s3cret" not in proxy.out + proxy.err + saved.read_text()


def test_a_cut_answer_isnt_logged_as_ok():
    def cut(connection):
        if b"POST" in connection.recv(65536):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n{")

    with on_socket(cut) as port, proxying(f"http://127.0.0.1:{port}") as proxy:
        with pytest.raises(requests.RequestException):
            requests.post(proxy.url + PATH, data=IRIS)
        assert proxy.stop() == 0
        assert "broke off" in proxy.out and "1 got a cut answer" in proxy.out and " ok" not in proxy.out


def test_an_error_in_a_stream_goes_to_the_request_with_its_id(triton):
    answers = queue.Queue()
    with (
        proxying(triton.grpc, "--json") as proxy,
        tritonclient.grpc.InferenceServerClient(proxy.url.removeprefix("grpc://")) as client,
    ):
        client.start_stream(lambda result, error: answers.put(error))
        for name, model, shape in (("x", "raises", [1]), ("features", "iris", [1, 4])):
            tensor = tritonclient.grpc.InferInput(name, shape, "FP32").set_data_from_numpy(np.ones(shape, "float32"))
            client.async_stream_infer(model, [tensor], request_id=name)
        assert sum(answers.get(timeout=30) is not None for _ in range(2)) == 1
        reports = proxy.reports(3)
        client.stop_stream()
    assert [(report["index"], report["model"]) for report in reports if not report["ok"]] == [(0, "raises")]


def test_save_all_keeps_sound_requests_and_no_secret_of_a_body(triton, tmp_path):
    with_key = json.dumps(json.loads(IRIS) | {"parameters": {"api_key": "s3cret-1"}})
    with proxying(triton.url, "--save", tmp_path / "http", "--save-all") as proxy:
        requests.post(proxy.url + PATH, data=IRIS)
        requests.post(proxy.url + PATH, data=gzip.compress(with_key.encode()), headers={"Content-Encoding": "gzip"})
        assert proxy.stop() == 0
    with (
        proxying(triton.grpc, "--save", tmp_path / "grpc", "--save-all") as proxy,
        tritonclient.grpc.InferenceServerClient(proxy.url.removeprefix("grpc://")) as client,
    ):
        tensor = tritonclient.grpc.InferInput("features", [1, 4], "FP32").set_data_from_numpy(
            np.ones((1, 4), "float32")
        )
        client.infer("iris", [tensor], parameters={"password": "s3cret-2"})
        assert proxy.stop() == 0
    binary, sound, masked = sorted(tmp_path.glob("*/*.json"))
    assert [json.loads(path.read_text())["body"] for path in (sound, masked)] == [
        IRIS,
        with_key.replace("s3cret-1", "REDACTED"),
    ]
    assert b"REDACTED" in base64.b64decode(json.loads(binary.read_text())["body_b64"])
    assert [cli("send", path).code for path in (binary, sound, masked)] == [0, 0, 0]


def test_http_proxy_leads_requests_and_httpx_through_it(triton, monkeypatch):
    with proxying(triton.url, "--json") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert requests.post(triton.url + PATH, data=IRIS).ok and httpx.post(triton.url + PATH, content=IRIS).is_success
        assert [report["predicted"] for report in proxy.reports(2)] == ["accepted"] * 2
