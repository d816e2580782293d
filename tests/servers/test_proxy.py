"""Unchanged clients, through the proxy, to real servers."""

import gzip
import http.client
import json
import os
import queue
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException

from servedebug.traffic.exchanges import MOST_WAITING
from tests.support import servers
from tests.support.cli import IRIS, cli
from tests.support.mocks import answering, on_socket
from tests.support.proxy import proxying, wait_for
from tests.support.recordings import case_named, field, recorded

PATH = "/v2/models/iris/infer"


def client_of(kind, url):
    """A function that sends a row, and gives the echo or the error's text."""
    if kind == "requests":
        session = requests.Session()

        def post(row):
            body = {
                "inputs": [{"name": "features", "shape": list(row.shape), "datatype": "FP32", "data": row.tolist()}]
            }
            answer = session.post(url + PATH, json=body, timeout=30).json()
            return answer.get("error") or [next(o["data"] for o in answer["outputs"] if o["name"] == "echo")]

        return post
    module = getattr(tritonclient, kind)
    client = module.InferenceServerClient(url.partition("://")[2])

    def infer(row):
        try:
            inputs = [module.InferInput("features", list(row.shape), "FP32").set_data_from_numpy(row)]
            return client.infer("iris", inputs).as_numpy("echo").tolist()
        except InferenceServerException as error:
            return str(error)

    return infer


@pytest.mark.parametrize("kind", ["requests", "http", "grpc"])
def test_sixteen_clients_and_a_server_that_stops(kind):
    rows = [np.full((1, 4 + (number % 5 == 0)), number, "float32") for number in range(20)]
    with (
        servers.triton("iris") as triton,
        proxying(direct := triton.grpc if kind == "grpc" else triton.url, "--json") as proxy,
    ):
        expected = list(map(client_of(kind, direct), rows))
        halfway = threading.Barrier(16, action=lambda: (proxy.reports(320), triton.stop()))

        def work(_):
            send = client_of(kind, proxy.url)
            before = list(map(send, rows))
            halfway.wait(120)
            return before, [send(row) for row in rows[:3]]

        with ThreadPoolExecutor(16) as pool:
            results = list(pool.map(work, range(16)))
        assert all(before == expected for before, _ in results)
        assert all(re.search("no answer from|UNAVAILABLE", answer) for _, after in results for answer in after)
        reports = proxy.reports(368)
        assert (
            sorted((r["status"], r["outcome"]) for r in reports[:320])
            == [(200, "accepted")] * 256 + [(400, "rejected")] * 64
        )
        assert proxy.stop() == 0 and "368 requests forwarded, 0 checks skipped" in proxy.err


def exchange(url, path, body, headers):
    connection = http.client.HTTPConnection(url.partition("://")[2], timeout=30)
    connection.request("POST", path, body, headers)
    response = connection.getresponse()
    passed = {
        name.lower(): value
        for name, value in response.getheaders()
        if name.lower() not in ("connection", "transfer-encoding")
    }
    return response.status, passed, response.read()


@pytest.mark.parametrize("server", ["triton", "tfserving"])
def test_every_recorded_exchange_passes_unchanged(server, recorded_triton, recorded_tfserving):
    mock = recorded_triton if server == "triton" else recorded_tfserving
    with proxying(mock.url, "--json") as proxy:
        for case in recorded(server):
            request = (case["path"], field(case, "body"), case.get("headers", {}))
            assert exchange(proxy.url, *request) == exchange(mock.url, *request), case["id"]
        reports = sorted(proxy.reports(len(recorded(server))), key=lambda report: report["index"])
    for case, report in zip(recorded(server), reports):
        if case["decidable"]:
            assert (report["predicted"] == "rejected") == (case["status"] != 200), case["id"]
        assert case["status"] == 200 or (report["outcome"], report["ok"]) == ("rejected", False), case["id"]


def test_headers_large_bodies_and_only_the_one_server():
    body, headers = (
        gzip.compress(os.urandom(3 << 20)),
        {"Content-Encoding": "gzip", "X-Trace": "1", "Connection": "X-Hop", "X-Hop": "1"},
    )
    with (
        answering(lambda call: (201, {"X-Back": "1"}, call.body)) as mock,
        answering(lambda call: None) as other,
        proxying(mock.url) as proxy,
    ):
        status, back, echoed = exchange(proxy.url, f"{other.url}/a%2Fb?c=%20", body, headers)
        assert (status, back["x-back"], echoed == body, other.calls) == (201, "1", True, [])
        assert mock.calls[0].path == "/a%2Fb?c=%20"
        assert {name.lower() for name in mock.calls[0].headers} == {
            "host",
            "accept-encoding",
            "content-length",
            "content-encoding",
            "x-trace",
        }


def test_a_stream_stays_a_stream_and_a_cut_one_looks_cut():
    read_first = threading.Event()

    def stream(connection):
        if b"generate_stream" in connection.recv(65536):
            connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n")
            read_first.wait(30)

    with on_socket(stream) as port, proxying(f"http://127.0.0.1:{port}") as proxy:
        pieces = requests.post(f"{proxy.url}/v2/models/m/generate_stream", stream=True, timeout=10).iter_content(None)
        assert next(pieces) == b"first"
        read_first.set()
        with pytest.raises(requests.RequestException):
            next(pieces)


def test_a_grpc_stream(triton):
    words = queue.Queue()
    with (
        proxying(triton.grpc, "--json") as proxy,
        tritonclient.grpc.InferenceServerClient(proxy.url.removeprefix("grpc://")) as client,
    ):
        assert client.is_model_ready("word_stream")
        client.start_stream(lambda result, error: words.put(error or result.as_numpy("text_output")[0]))
        text = tritonclient.grpc.InferInput("text_input", [1], "BYTES").set_data_from_numpy(
            np.array([b"a b c"], object)
        )
        client.async_stream_infer("word_stream", [text])
        assert [words.get(timeout=30) for _ in range(3)] == [b"a", b"b", b"c"]
        assert proxy.reports(1)[0]["outcome"] == "accepted"
        client.stop_stream()


def test_diagnoses_are_counted_saved_and_summarised(triton, tmp_path):
    with proxying(triton.url, "--save", tmp_path) as proxy:
        for body in (IRIS, *[IRIS.replace("FP32", "FP64")] * 3, IRIS.replace("5.0", "1e39")):
            requests.post(f"{proxy.url}{PATH}?token=hunter2", data=body, headers={"Authorization": "Bearer hunter2"})
        assert proxy.stop(signal.SIGINT) == 0
        out = proxy.out
    assert out.count("error[wrong-dtype]") == 1 and "(as #1; 3 times)" in out and "warning[value-out-of-range]" in out
    assert "5 requests checked: 2 got 200, 3 got 400" in out
    saved = sorted(tmp_path.iterdir())
    assert len(saved) == 4 and not any("hunter2" in text for text in (out, *(path.read_text() for path in saved)))
    assert cli("check", saved[0], "--json").codes == ["wrong-dtype"] and cli("fix", saved[0]).out == IRIS


def test_the_other_servers(bentoml, mlserver, recorded_tfserving_grpc, tmp_path, write):
    for url, path, body in (
        (bentoml.url, "/lengths", '{"texts": "a"}'),
        (mlserver.url, "/v2/models/declared/infer", IRIS.replace("FP32", "fp32")),
    ):
        with proxying(url, "--json") as proxy:
            assert (
                requests.post(proxy.url + path, json=json.loads(body)).text
                == requests.post(url + path, json=json.loads(body)).text
            )
            assert proxy.reports(1)[0]["outcome"] == "rejected"
    with proxying(recorded_tfserving_grpc, "--json", "--save", tmp_path / "saved") as proxy:
        message = write("a.pb", field(case_named("tfserving", "mlp-float64", "grpc"), "request"))
        assert "Expects arg[0]" in cli("send", message, "--url", proxy.url, "--force").out
        assert cli("check", proxy.reports(1)[0]["saved"], "--json").codes == ["wrong-dtype"]


def test_a_reloaded_model_is_fetched_again():
    with servers.triton("iris") as triton, proxying(triton.url, "--json") as proxy:
        requests.post(proxy.url + PATH, data=IRIS)
        proxy.reports(1)
        config = triton.folder / "models/iris/config.pbtxt"
        config.write_text(config.read_text().replace("TYPE_FP32", "TYPE_FP64"))
        assert requests.post(f"{triton.url}/v2/repository/models/iris/load").ok
        requests.post(proxy.url + PATH, data=IRIS)
        assert [(report["status"], report["outcome"]) for report in proxy.reports(2)] == [
            (200, "accepted"),
            (400, "rejected"),
        ]


def test_traffic_flows_when_diagnosis_cant(triton):
    with proxying(triton.url) as proxy, requests.Session() as session:
        url = proxy.url
        os.kill(worker := proxy.worker(), signal.SIGSTOP)
        assert all(session.post(url + PATH, data=IRIS).ok for _ in range(MOST_WAITING + 20))
        os.kill(worker, signal.SIGCONT)
        wait_for(lambda: "20 checks skipped so far" in proxy.err)
        assert proxy.stop() == 0 and int(re.search(r"([\d,]+) checks skipped\n$", proxy.err)[1].replace(",", "")) >= 20
        assert "of all traffic, 2,020 got 200" in proxy.err


def test_wrong_usage(triton):
    port = triton.url.rpartition(":")[2]
    for flags in (
        [],
        ["--url", triton.url, "--listen", port],
        ["--url", triton.url, "--listen", "x"],
        ["--url", triton.grpc, "--listen", port],
    ):
        assert cli("proxy", *flags).code == 2
