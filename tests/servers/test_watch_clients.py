"""`watch` on clients as people wrap them, and beside services that are none of its business."""

import asyncio
import json
import ssl
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import aiohttp
import grpc
import httpx
import numpy as np
import pytest
import requests
import tritonclient.grpc
import tritonclient.http
import trustme
from tritonclient.grpc import service_pb2, service_pb2_grpc

import servedebug
from tests.support.cli import IRIS
from tests.support.mocks import answering, forward
from tests.support.watching import address, features, here, script, watched

PATH = "/v2/models/iris/infer"


def iris_request():
    request = service_pb2.ModelInferRequest(model_name="iris")
    request.inputs.add(name="features", datatype="FP32", shape=[1, 4]).contents.fp32_contents.extend([1, 2, 3, 4])
    return request


def test_the_line_is_that_of_the_call_and_not_of_a_layer_that_passes_it_on(triton):
    class Interceptor(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, continuation, details, request):
            return continuation(details, request)

    class Adapter(requests.adapters.HTTPAdapter):
        def send(self, request, **keywords):
            return super().send(request, **keywords)

    async def gathered():
        async with aiohttp.ClientSession() as session:
            line, pending = here(), session.post(url, data=IRIS)
            await asyncio.gather(pending)
        return line

    url, lines = triton.url + PATH, []
    with grpc.insecure_channel(address(triton.grpc)) as channel, requests.Session() as session:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(grpc.intercept_channel(channel, Interceptor()))
        session.mount("http://", Adapter())
        with servedebug.watch(quiet=True) as calls:
            lines.append(stub.ModelInfer(iris_request()) and here())
            lines.append(session.post(url, IRIS) and here())
            line, thread = here(), threading.Thread(target=requests.post, args=(url, IRIS))
            thread.start()
            thread.join()
            lines += [line, asyncio.run(gathered())]
    assert [call.caller.line for call in calls] == lines


def test_a_call_is_known_as_soon_as_its_answer_is_read_or_refused(triton):
    with servedebug.watch(quiet=True) as calls:
        kept_open = urllib.request.urlopen(triton.url + PATH, IRIS.encode())
        kept_open.readline()
        with pytest.raises(OSError) as unread:
            urllib.request.urlopen(triton.url + PATH, IRIS.replace("features", "feature").encode())
        assert [call.status for call in calls] == [200, 400] and "feature" in calls[1].server_error
    assert json.load(unread.value)["error"] == calls[1].server_error


def test_a_path_that_only_resembles_a_model_servers_counts_only_where_it_is_refused(triton, tmp_path):
    paths = ["/api/v1/models/42/comments", "/api/v2/models/iris", "/v1/models/iris/load", "/v1/models/a/vote"]
    with answering(lambda call: (400 if "api" in call.path else 200, {}, b"diary")) as other:
        with servedebug.watch(quiet=True, save=tmp_path, save_all=True) as calls:
            for path in [*paths, "/v2/users/infer"]:
                requests.post(other.url + path, json={"private": "diary"})
            httpx.post(f"{triton.url}/v2/models/iris/run", content=IRIS)
        assert len(other.calls) == 5
    assert [call.findings[0].code for call in calls] == ["wrong-url"] and len(list(tmp_path.iterdir())) == 1


def test_another_services_error_isnt_laid_at_a_refusal_with_the_same_status(triton):
    with answering(lambda call: (400, {}, b"")) as other, pytest.raises(OSError), servedebug.watch(quiet=True) as calls:
        requests.post(triton.url + PATH, IRIS.replace("features", "feature"))
        urllib.request.urlopen(other.url + "/diary", b"")
    assert calls.exception["causes"] == [] and "another service" in str(calls) and "diary" not in str(calls)


def test_secrets_of_the_line_and_the_environment_are_hidden_in_an_exception(monkeypatch):
    monkeypatch.setenv("STORE_PASSWORD", "s3cret-1")

    def secret(*_):
        return "s3cret" + "-1 and s3cret" + "-2x9Q"

    with pytest.raises(RuntimeError), servedebug.watch(quiet=True) as calls:
        raise RuntimeError(secret("API_KEY", "s3cret-2x9Q"))
    assert "RuntimeError" in str(calls) and "s3cret" not in str(calls) + json.dumps(calls.exception)


def test_call_credentials_fetch_the_signature_and_an_iterator_of_metadata_is_left_alone(triton):
    class Gateway(grpc.GenericRpcHandler):
        def service(self, details):
            if ("authorization", "Bearer s3cret-1") in details.invocation_metadata:
                return grpc.unary_unary_rpc_method_handler(lambda body, _: plain.unary_unary(details.method)(body))
            return None

    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    server = grpc.server(ThreadPoolExecutor(2), handlers=[Gateway()])
    pair = (leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes())
    target = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', grpc.ssl_server_credentials([pair]))}"
    server.start()
    with (
        grpc.insecure_channel(address(triton.grpc)) as plain,
        servedebug.watch(quiet=True) as calls,
        grpc.secure_channel(target, grpc.ssl_channel_credentials(authority.cert_pem.bytes())) as channel,
    ):
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        stub.ModelInfer(iris_request(), credentials=grpc.access_token_call_credentials("s3cret-1"))
        stub.ModelInfer(iris_request(), metadata=iter([("authorization", "Bearer s3cret-1")]))
    server.stop(0)
    own = [call for call in calls if call.caller.line > here() - 10]  # the gateway makes calls too
    assert [call.to_dict()["predicted"] for call in own] == ["accepted"] * 2


def test_a_header_that_names_the_caller_fetches_the_signature_too(triton):
    def gateway(call):
        if call.headers["X-Tenant-Id"] != "acme":
            return 403, {}, b""
        return (200, {}, b"") if call.method == "POST" else forward(call, triton.url)

    with answering(gateway) as mock, servedebug.watch(quiet=True) as calls:
        requests.post(mock.url + PATH, IRIS, headers={"X-Tenant-Id": "acme"})
    assert calls[0].to_dict()["predicted"] == "accepted"


def test_faults_that_the_client_catches_are_explained_in_terms_of_its_code(triton):
    with (
        tritonclient.http.InferenceServerClient(address(triton.url)) as client,
        servedebug.watch(quiet=True) as calls,
    ):
        first = client.infer("iris", features(tritonclient.http))
        empty = tritonclient.http.InferInput("text", [1, 1], "BYTES")
        with suppress(Exception):
            client.infer("text_echo", [empty])
        with suppress(Exception):
            empty.set_data_from_numpy(np.ones((1, 1)))
        first.as_numpy("ecco")
    assert [call.findings[0].code for call in calls] == ["unknown-output", "wrong-envelope"]
    assert "Call set_data_from_numpy()" in calls[1].findings[0].help
    assert 'in the InferInput "text"' in str(calls) and calls.exception is None


def test_a_child_that_the_hook_cant_enter_costs_a_line(tmp_path):
    client = script(
        tmp_path,
        """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", ""])
        subprocess.run([sys.executable, "-c", ""], env={"PYTHONPATH": "."} if sys.argv[1:] else None)
        """,
    )
    assert "not seen" not in watched(tmp_path, sys.executable, client).err
    assert "its PYTHONPATH is set anew" in watched(tmp_path, sys.executable, client, "anew").said


def test_a_call_that_fails_in_the_handshake_is_counted():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with answering(lambda call: (200, {}, b""), context) as mock, servedebug.watch(quiet=True) as calls:
        for path in (PATH, "/login"):
            with pytest.raises(requests.exceptions.SSLError):
                requests.post(mock.url + path, IRIS)
    assert [call.causes[0].code for call in calls] == ["connection-failed"] and "certificate" in str(calls)


def test_help_that_is_followed_gives_a_request_that_the_server_takes(triton):
    def send(array):
        image = tritonclient.http.InferInput("pixels", array.shape, "FP32")
        image.set_data_from_numpy(array)
        with suppress(Exception):
            client.infer("tiny_nchw", [image])

    array = np.random.default_rng(0).random((4, 4, 3), "float32")
    with tritonclient.http.InferenceServerClient(address(triton.url)) as client, servedebug.watch(quiet=True) as calls:
        send(array)
        send(eval(calls[0].findings[0].help.removeprefix("Use ").partition(", and give")[0]))
    assert [call.status for call in calls] == [400, 200]
