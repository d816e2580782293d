"""`watch` on real clients, in environments without servedebug."""

import asyncio
import http.client
import json
import os
import queue
import signal
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import numpy as np
import pytest
import requests
import tritonclient.grpc
import tritonclient.grpc.aio
import tritonclient.http
import trustme

import servedebug
from tests.support.cli import COMMAND, IRIS, cli
from tests.support.mocks import answering, forward, on_socket
from tests.support.proxy import proxying, wait_for
from tests.support.recordings import case_named, field
from tests.support.servers import FIXTURES, free_ports, installed
from tests.support.watching import address, bare_python, features, here, script, watched

PATH = "/v2/models/iris/infer"
EVERY_LIBRARY = FIXTURES / "clients/every_library.py"
POST = f"import sys, urllib.request as r; r.urlopen(sys.argv[1] + {PATH!r}, {IRIS.encode()!r}).read()"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    path = bare_python(folder)
    assert subprocess.run([path, "-I", "-c", "import servedebug"], capture_output=True).returncode
    return path


def codes(line):
    return [finding["code"] for finding in line["findings"] if finding["severity"] != "note"]


@pytest.mark.parametrize("release", ["new", "old"])
def test_every_library_gives_the_same_output_and_each_call_its_line(release, python, triton, tmp_path):
    program = python if release == "new" else installed("old-client") / "bin/python"
    command = [program, EVERY_LIBRARY, address(triton.url), address(triton.grpc)]
    alone = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    done = watched(tmp_path, *command)
    assert (done.code, done.out) == (1, alone.stdout) and "not seen" not in done.err
    marked = [number for number, text in enumerate(EVERY_LIBRARY.read_text().splitlines(), 1) if "# the call" in text]
    seen = [(line["caller"]["line"], codes(line), line["server_error"]) for line in done.lines]
    assert sorted((line, found) for line, found, _ in seen) == [
        (number, found) for number in marked for found in ([], ["wrong-dtype"])
    ]
    assert all("FP64" in error if found else error is None for _, found, error in seen)
    assert {line["caller"]["file"] for line in done.lines} == {str(EVERY_LIBRARY)}
    assert f"{2 * len(marked)} calls: " in done.err


def test_tf_servings_own_stub(python, recorded_tfserving_grpc, tmp_path):
    for name in ("mlp-content", "mlp-float64"):
        (tmp_path / name).write_bytes(field(case_named("tfserving", name, "grpc"), "request"))
    client = script(
        tmp_path,
        """
        import sys, grpc
        from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc
        stub = prediction_service_pb2_grpc.PredictionServiceStub(grpc.insecure_channel(sys.argv[1]))
        sound, faulty = (predict_pb2.PredictRequest.FromString(open(name, "rb").read()) for name in sys.argv[2:])
        print(list(stub.Predict(sound, 10).outputs))
        print(stub.Predict.with_call(sound)[1].code())
        print(stub.Predict.future(faulty, 10).exception().details())
        """,
    )
    done = watched(tmp_path, python, client, address(recorded_tfserving_grpc), "mlp-content", "mlp-float64")
    assert done.out == "['output_0']\nStatusCode.OK\nExpects arg[0] to be float but double is provided\n"
    assert [(line["caller"]["line"], codes(line)) for line in done.lines] == [(5, []), (6, []), (7, ["wrong-dtype"])]
    assert done.code == 1 and 'inputs["features"]' in done.err


def test_the_tutorials_client_is_diagnosed_in_terms_of_its_code(python, triton, tmp_path):
    command = [python, FIXTURES / "examples/image_client.py", FIXTURES / "compare/cat.jpg", address(triton.url)]
    done = watched(tmp_path, *command)
    call, exception = done.lines
    assert (done.code, sorted(codes(call))) == (1, ["unknown-input", "wrong-dtype", "wrong-shape"])
    assert exception["caller"] == call["caller"] and exception["causes"][0]["code"] == "unknown-input"
    for advice in ('InferInput("input_1", ...)', 'pixels.astype("float32")', "pixels.transpose(0, 2, 3, 1)"):
        assert advice in done.said
    assert "image_client.py:12" in done.err and "/inputs/0" not in done.err
    assert done.err.startswith(subprocess.run(command, capture_output=True, text=True).stderr)


TRITON_CLIENT = """
    import sys, numpy as np, tritonclient.http as http
    features = http.InferInput("features", [1, 4], "FP32")
    features.set_data_from_numpy(np.ones((1, 4), sys.argv[2]))
    result = http.InferenceServerClient(sys.argv[1]).infer("iris", [features])
    echo = result.as_numpy("ecco")
    sys.excepthook = lambda *_: None
    print(echo.shape)
    """


def test_an_absent_output_is_explained_at_its_own_line(python, triton, tmp_path):
    done = watched(tmp_path, python, script(tmp_path, TRITON_CLIENT), address(triton.url), "float32")
    call, exception = done.lines
    assert [(each["code"], each["line"]) for each in call["findings"]] == [("unknown-output", 5)] and not call["ok"]
    assert (exception["caller"]["line"], exception["causes"][0]["line"]) == (7, 5)
    assert "client.py:5" in done.err and 'Did you mean "echo"?' in done.err


def test_an_exception_before_any_call_names_its_input(python, triton, tmp_path):
    done = watched(tmp_path, python, script(tmp_path, TRITON_CLIENT), address(triton.url), "float64")
    (line,) = done.lines
    assert (line["caller"]["line"], line["causes"][0]["code"], line["causes"][0]["tensor"]) == (
        3,
        "wrong-dtype",
        "features",
    )
    assert done.code == 1 and "no call seen" in done.err


def test_seeing_nothing_never_looks_like_success(python, triton, tmp_path):
    for command in ([python, "-I", "-c", POST, triton.url], ["sh", "-c", "true"]):
        done = watched(tmp_path, *command)
        assert done.code == 2 and "nothing was watched" in done.err and "servedebug proxy" in done.err
    done = watched(tmp_path, python, "-c", "pass")
    assert done.code == 0 and "made no inference call" in done.err


def test_the_client_keeps_its_input_environment_sitecustomize_and_exit_code(python, tmp_path):
    (tmp_path / "own").mkdir()
    script(tmp_path / "own", "import sys\nif sys.argv[0] == '-c': print('own sitecustomize')", "sitecustomize.py")
    code = (
        "import os, sys, sitecustomize, http.client; print(input(), sys.argv[1:], sys.path, sitecustomize.__file__);"
        "print(os.environ.get('OPENBLAS_NUM_THREADS'), type(http.client.__loader__)); sys.exit(7)"
    )
    command, environment = [python, "-X", "dev", "-c", code, "--json", "-h"], {"PYTHONPATH": str(tmp_path / "own")}
    alone = subprocess.run(command, env=os.environ | environment, input="typed", capture_output=True, text=True)
    done = watched(tmp_path, *command, environment=environment, input="typed")
    assert (done.code, done.out) == (7, alone.stdout) and alone.stdout.startswith("own sitecustomize\ntyped")


def test_pytest_in_a_shell_script_a_fork_and_a_killed_client(python, triton, tmp_path):
    script(tmp_path, f"def test_it():\n    import sys; sys.argv[1:] = [{triton.url!r}]\n    {POST}", "test_it.py")
    killed = script(
        tmp_path,
        f"""
        import os
        def call(): {POST}
        call()
        if os.fork() == 0:
            call(); os._exit(0)
        os.wait(); os.closerange(3, 100)
        own = open("own.txt", "w")
        call(); os.kill(os.getpid(), 9)
        """,
    )
    line = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {python} -m pytest -q test_it.py && exec {python} {killed} {triton.url}"
    done = watched(tmp_path, "sh", "-c", line)
    assert done.code == 128 + 9 and "1 passed" in done.out and not (tmp_path / "own.txt").read_text()
    assert sorted((each["caller"]["line"], each["outcome"]) for each in done.lines) == [(2, "accepted")] * 3 + [
        (3, "accepted")
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_client_and_the_summary_is_printed(number, python, triton, tmp_path):
    code = f"{POST}; open('ready', 'w').close(); import time; time.sleep(60)"
    command = [*COMMAND, "watch", python, "-c", code, triton.url]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_for((tmp_path / "ready").exists)
        process.send_signal(number)
        assert "1 call: 1 got 200" in process.communicate(timeout=30)[1] and process.returncode == 128 + number


def test_a_library_that_has_changed_costs_a_line(python, triton, tmp_path):
    script(tmp_path, "answer = 42", "httpx.py")
    done = watched(tmp_path, python, "-c", f"import httpx; print(httpx.answer); {POST}", triton.url)
    assert (done.code, done.out, len(done.calls)) == (0, "42\n", 1) and "not seen: calls through httpx" in done.err


def test_other_services_and_secrets_are_never_shown_or_saved(python, triton, tmp_path):
    client = script(
        tmp_path,
        f"""
        import json, sys, requests
        server, other = sys.argv[1:]
        body = json.loads({IRIS!r})
        requests.post(other + "/v1/models/chat:generateContent", json={{"private": "diary"}})
        requests.post(server + {PATH!r}, json=body, headers={{"X-Api-Key": "s3cret-1"}})
        requests.post(server + {PATH!r}, json={{"api_key": "s3cret-2", "inputs": 1}}, auth=("ann", "s3cret-3"))
        sys.excepthook = lambda *_: None
        requests.post(other + "/login?code=s3cret-4&user=diary", auth=("ann", "s3cret-5")).raise_for_status()
        """,
    )
    with answering(lambda call: (500, {}, b"diary")) as other:
        done = watched(
            tmp_path, "--save", "kept", "--save-all", "--token", "s3cret-6", python, client, triton.url, other.url
        )
    saved = sorted((tmp_path / "kept").iterdir())
    everything = done.err + json.dumps(done.lines) + "".join(path.read_text() for path in saved)
    assert (len(done.calls), len(saved), len(other.calls)) == (2, 2, 2) and "client.py:8" in done.err
    assert "s3cret" not in everything and "generateContent" not in everything
    assert "diary" not in everything.replace("&user=diary", "") and cli("send", saved[0]).code == 0


def test_under_tls_the_clients_own_credentials_fetch_the_signature(python, triton, tmp_path):
    authority = trustme.CA()
    leaf, context = authority.issue_cert("127.0.0.1"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    leaf.configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("client.invalid").private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")
    client = script(
        tmp_path,
        f"""
        import asyncio, ssl, sys, urllib.request
        import aiohttp, gevent.ssl, grpc, httpx, numpy as np, requests, tritonclient.grpc, tritonclient.http
        url, body, token = sys.argv[1] + {PATH!r}, {IRIS.encode()!r}, {{"authorization": "Bearer s3cret-1"}}
        def context(module=ssl):
            made = module.create_default_context(cafile="ca.pem")
            made.load_cert_chain("me.pem")
            return made
        def inputs(library):
            return [library.InferInput("features", [1, 4], "FP32").set_data_from_numpy(np.ones((1, 4), "float32"))]
        async def with_aiohttp():
            async with aiohttp.ClientSession() as session:
                await (await session.post(url, data=body, headers=token, ssl=context())).read()
        requests.post(url, body, headers=token, verify="ca.pem", cert="me.pem")
        urllib.request.urlopen(urllib.request.Request(url, body, token), context=context()).read()
        httpx.post(url, content=body, headers=token, verify=context())
        asyncio.run(with_aiohttp())
        factory = lambda *_, **__: context(gevent.ssl)
        client = tritonclient.http.InferenceServerClient(sys.argv[1][8:], ssl=True, ssl_context_factory=factory)
        client.infer("iris", inputs(tritonclient.http), headers=dict(token))
        files = dict(root_certificates="ca.pem", private_key="me.pem", certificate_chain="me.pem")
        client = tritonclient.grpc.InferenceServerClient(sys.argv[2], ssl=True, **files)
        client.infer("iris", inputs(tritonclient.grpc), headers=token)
        """,
    )

    def gateway(call):
        return forward(call, triton.url) if call.headers["Authorization"] == "Bearer s3cret-1" else (401, {}, b"")

    class Gateway(grpc.GenericRpcHandler):
        def service(self, details):
            if ("authorization", "Bearer s3cret-1") in details.invocation_metadata:
                return grpc.unary_unary_rpc_method_handler(lambda body, _: channel.unary_unary(details.method)(body))
            return None

    server = grpc.server(ThreadPoolExecutor(2), handlers=[Gateway()])
    pair = (leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes())
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair], authority.cert_pem.bytes(), True))
    with answering(gateway, context) as mock, grpc.insecure_channel(address(triton.grpc)) as channel:
        server.start()
        done = watched(tmp_path, python, client, mock.url, f"127.0.0.1:{port}")
        server.stop(0)
    assert [(line["predicted"], line["unchecked"]) for line in done.calls] == [("accepted", None)] * 6, done.err
    assert done.code == 0 and "s3cret" not in done.err


def test_under_load_checks_are_skipped_and_no_call_or_refusal_is_lost(python, triton, tmp_path):
    client = script(
        tmp_path,
        """
        import sys, numpy as np, tritonclient.http as http
        client = http.InferenceServerClient(sys.argv[1])
        for datatype in ["FP32"] * 200 + ["INT32"]:
            image = http.InferInput("input_1", [8, 100, 100, 3], datatype)
            image.set_data_from_numpy(np.zeros((8, 100, 100, 3), datatype.replace("FP", "float").lower()))
            try: client.infer("intel_image_class", [image])
            except Exception: pass
        """,
    )
    done = watched(tmp_path, python, client, address(triton.url))
    skipped = [line for line in done.lines if line["unchecked"]]
    assert (done.code, len(done.lines)) == (1, 201) and "201 calls: 200 got 200, 1 got 400" in done.err
    assert "wrong-dtype" in codes(done.lines[-1]) and all(line["ok"] for line in done.lines[:-1])
    assert (f"{len(skipped)} check" in done.err) == bool(skipped)


def test_a_block_sees_clients_that_are_already_there_and_undoes_itself(triton, capsys):
    patched = [
        (http.client.HTTPConnection, "send"),
        (tritonclient.http.InferResult, "as_numpy"),
        (ssl.SSLContext, "load_cert_chain"),
    ]
    before = [vars(owner).get(name) for owner, name in patched], list(sys.meta_path)
    answers = queue.Queue()
    with (
        requests.Session() as session,
        tritonclient.http.InferenceServerClient(address(triton.url)) as over_http,
        tritonclient.grpc.InferenceServerClient(address(triton.grpc)) as over_grpc,
    ):
        over_grpc.start_stream(lambda result, error: answers.put(error))
        with servedebug.watch() as calls:
            first = here() + 1
            session.post(triton.url + PATH, data=IRIS)
            over_http.infer("iris", features(tritonclient.http))
            over_grpc.infer("iris", features(tritonclient.grpc))
            assert calls.ok and len(calls) == 3
            over_grpc.async_stream_infer("iris", features(tritonclient.grpc, "FP64"))
            assert answers.get(timeout=30)
        session.post(triton.url + PATH, data=IRIS)
    assert [(call.caller.line - first, call.ok) for call in calls] == [(0, True), (1, True), (2, True), (4, False)]
    assert not calls and "FP64" in calls[3].server_error and calls[3].findings[0].code == "wrong-dtype"
    assert str(calls).count("[wrong-dtype]") == 1 and "on its stream with an error" in str(calls)
    assert "error[wrong-dtype]" in capsys.readouterr().err and "4 calls" in str(calls)
    assert before == ([vars(owner).get(name) for owner, name in patched], sys.meta_path)
    with pytest.raises(servedebug.RequestError, match="wrong-dtype"):
        calls.raise_for_errors()


def test_a_block_sees_an_aio_channel_that_is_already_there(triton):
    async def call():
        async with tritonclient.grpc.aio.InferenceServerClient(address(triton.grpc)) as client:
            with servedebug.watch(quiet=True) as calls:
                await client.infer("iris", features(tritonclient.grpc))
        return calls

    assert [each.to_dict()["predicted"] for each in asyncio.run(call())] == ["accepted"]


def test_an_error_in_a_stream_goes_to_its_own_request(triton):
    answers = queue.Queue()
    with (
        servedebug.watch(quiet=True) as calls,
        tritonclient.grpc.InferenceServerClient(address(triton.grpc)) as client,
    ):
        client.start_stream(lambda result, error: answers.put(error))
        x = [tritonclient.grpc.InferInput("x", [1], "FP32").set_data_from_numpy(np.ones(1, "float32"))]
        client.async_stream_infer("raises", x, request_id="a")
        client.async_stream_infer("iris", features(tritonclient.grpc), request_id="b")
        client.async_stream_infer("iris", features(tritonclient.grpc), request_id="c")
        assert sum(answers.get(timeout=30) is not None for _ in range(3)) == 1
    assert [(call.model, call.ok) for call in calls] == [("raises", False), ("iris", True), ("iris", True)]


def test_a_service_with_its_own_paths_needs_its_url(bentoml):
    for keywords, count in (({}, 0), ({"url": bentoml.url.replace("127.0.0.1", "localhost")}, 1)):
        with servedebug.watch(quiet=True, **keywords) as calls:
            requests.post(bentoml.url + "/lengths", json={"texts": "a"})
        assert len(calls) == count and not calls.ok and ("url=" in str(calls)) == (not count)
    assert 'in the json= argument, at ["texts"]' in str(calls)


def test_an_error_inside_a_chunked_stream_a_cut_answer_and_no_server():
    def answer(connection):
        request = connection.recv(65536)
        if request.startswith(b"POST"):
            event = b'data: {"error": "CUDA out of memory"}\n\n' if b"stream" in request else b"{"
            ending = b"0\r\n\r\n" if b"stream" in request else b""
            head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
            connection.sendall(head + b"%x\r\n%s\r\n" % (len(event), event) + ending)

    with on_socket(answer) as port, servedebug.watch(quiet=True) as calls:
        list(requests.post(f"http://127.0.0.1:{port}/v2/models/m/generate_stream", stream=True).iter_lines())
        for each in (port, *free_ports(1)):
            with pytest.raises(requests.RequestException):
                requests.post(f"http://127.0.0.1:{each}{PATH}")
    assert [(call.ok, call.outcome) for call in calls] == [
        (False, "rejected"),
        (False, "uncertain"),
        (False, "uncertain"),
    ]
    assert calls[0].server_error == "CUDA out of memory" and "broke off" in calls[1].server_error
    assert calls[2].causes[0].code == "connection-failed"


def test_a_200_that_cant_be_checked_is_no_error():
    with answering(lambda call: (200, {}, b"{}") if call.method == "POST" else (403, {}, b"")) as mock:
        calls = servedebug.watch([sys.executable, "-c", POST, mock.url], quiet=True)
    assert calls.ok and calls.exit_code == 0 and "not checked" in str(calls)


def test_wrong_usage_fails_before_the_client_runs(tmp_path):
    client = script(tmp_path, "open('ran', 'w')")
    for flags in (
        ["--ignore", "nothing"],
        ["--save-all"],
        ["--spec", "absent"],
        ["--report", client],
        ["--report", tmp_path],
    ):
        done = cli("watch", *flags, sys.executable, client)
        assert done.code == 2 and done.err.count("\n") == 1 and client.read_text()
    assert "Put the client's own `python` before it" in cli("watch", client).err and not os.path.exists("ran")


def test_an_answer_is_held_against_the_signature_and_an_ensembles_error_leads_to_trace(triton):
    def answer(call):
        status, headers, body = forward(call, triton.url)
        if call.path == PATH:
            return status, headers, body.replace(b'"argmax"', b'"best"')
        if call.path.endswith("/infer"):
            error = "Failed to process the request(s) for model instance 'ens_score_0_0', message: KeyError: 3"
            return 400, {}, json.dumps({"error": f"in ensemble 'pipeline', {error}"}).encode()
        return status, headers, body

    with answering(answer) as mock, proxying(mock.url, "--json") as proxy:
        with servedebug.watch(quiet=True) as calls:
            requests.post(proxy.url + PATH, data=IRIS)
            requests.post(
                f"{proxy.url}/v2/models/pipeline/infer", data=servedebug.example(url=triton.url, model="pipeline").body
            )
        own = [call.to_dict() for call in calls if call.caller.file == __file__]  # the mock makes calls too
        for mismatch, refused in (proxy.reports(2), own):
            assert [(each["code"], each["tensor"]) for each in mismatch["findings"]] == [("answer-mismatch", "argmax")]
            assert mismatch["ok"] and "servedebug trace" in refused["causes"][0]["help"]


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (ModuleNotFoundError("No module named 'cv2'"), None),
        (BrokenPipeError(32, "Broken pipe"), None),
        (RuntimeError("CUDA out of memory"), None),
        (requests.HTTPError("500 Server Error: Internal Server Error for url: http://127.0.0.1:9/diary"), None),
        (TypeError("Object of type ndarray is not JSON serializable"), "invalid-json"),
        (TypeError("Expected a message object, but got {'name': 'x'}"), "wrong-envelope"),
        (TypeError('name: "a"\ndatatype: "FP32"\nshape: 1\n is not JSON serializable'), "wrong-envelope"),
    ],
)
def test_the_clients_own_exception_isnt_laid_at_a_model(error, code):
    with pytest.raises(type(error)), servedebug.watch(quiet=True) as calls:
        raise error
    assert next((cause["code"] for cause in calls.exception["causes"]), None) == code and "diary" not in str(calls)


def test_the_signature_is_fetched_past_a_proxy_that_the_client_ignores(triton, monkeypatch, tmp_path):
    with answering(lambda call: (502, {}, b"")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        with servedebug.watch(quiet=True, save=tmp_path, save_all=True) as calls:
            tritonclient.http.InferenceServerClient(address(triton.url)).infer("iris", features(tritonclient.http))
            httpx.post(triton.url.replace("//", "//ann:s3cret-1@") + PATH, content=IRIS, trust_env=False)
    assert [call.to_dict()["predicted"] for call in calls] == ["accepted"] * 2 and not proxy.calls
    assert not any("s3cret" in path.read_text() for path in tmp_path.iterdir())
