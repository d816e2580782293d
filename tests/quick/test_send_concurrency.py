"""Chunks, several requests in flight, and text that is printed as it arrives."""

import json
import subprocess
import threading
import time

import numpy as np
import pytest

import servedebug
from servedebug.servers import registry
from tests.support.cli import COMMAND, cli
from tests.support.mocks import answering, on_socket
from tests.support.servers import TRITON_MODELS
from tests.support.signatures import model_with

SPEC = model_with("tfserving", x=("int64", (-1,)))


class Echo:
    """Answers later rows sooner, and notes how many requests it held at once."""

    def __init__(self, failing=None):
        self.failing, self.now, self.most, self.lock = failing, 0, 0, threading.Lock()

    def __call__(self, call):
        rows = [row["x"] if isinstance(row, dict) else row for row in json.loads(call.body)["instances"]]
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(0.15 if rows[0] % 4 == 0 else 0.05)
        with self.lock:
            self.now -= 1
        if self.failing in rows:
            return 400, {}, b'{"error": "no"}'
        return 200, {}, json.dumps({"predictions": rows}).encode()


def test_rows_stay_in_order_and_no_more_than_asked_are_in_flight():
    with answering(echo := Echo()) as mock:
        result = servedebug.send({"x": np.arange(24)}, spec=SPEC, url=mock.url, batch_size=2, concurrency=3)
    assert result.outputs[0].data.tolist() == list(range(24))
    assert echo.most == 3


def test_a_failure_gives_no_part_and_stops_the_rest():
    with answering(Echo(failing=5)) as mock:
        result = servedebug.send({"x": np.arange(200)}, spec=SPEC, url=mock.url, batch_size=2, concurrency=3)
    assert not result.ok and result.outputs == [] and "rows 4 to 5 of 200" in result.error
    assert len(mock.calls) < 20


@pytest.mark.parametrize("status", [200, 201])
def test_by_default_one_chunk_is_in_flight(status):
    echo = Echo()
    with answering(lambda call: (status, *echo(call)[1:])) as mock:
        result = servedebug.send({"x": np.arange(8)}, spec=SPEC, url=mock.url, batch_size=2)
    assert result.outputs[0].data.tolist() == list(range(8))
    assert echo.most == 1


def test_one_at_a_time_no_chunk_follows_a_refused_one():
    with answering(Echo(failing=5)) as mock:
        result = servedebug.send({"x": np.arange(20)}, spec=SPEC, url=mock.url, batch_size=2)
    assert result.failed_row == 5 and result.partial.outputs[0].data.tolist() == [0, 1, 2, 3]
    assert not any(b"6" in call.body for call in mock.calls)


def test_the_requests_of_a_log_go_side_by_side(write):
    log = write("log.jsonl", "".join(f'{{"instances": [{number}]}}\n' for number in range(8)))
    spec = write("spec.json", json.dumps(SPEC.to_dict()))
    with answering(echo := Echo()) as mock:
        done = cli("send", log, "--spec", spec, "--url", mock.url, "--concurrency", 4, "--json")
    assert [document["outputs"][0]["data"] for document in done.documents] == [[number] for number in range(8)]
    assert echo.most == 4


@pytest.mark.parametrize("data", [np.zeros((3000, 100), "float32"), np.full((3000, 1), "x" * 400, object)])
def test_auto_stays_under_the_size_limit(data, monkeypatch):
    limit = 500_000
    monkeypatch.setitem(registry.SERVERS, "triton", registry.SERVERS["triton"]._replace(http_limit=limit))
    spec = model_with("triton", 10_000, x=("bytes" if data.dtype == object else "float32", (-1, data.shape[1])))

    def answer(call):
        rows = json.JSONDecoder().raw_decode(call.body[:999].decode("latin-1"))[0]["inputs"][0]["shape"][0]
        output = {"name": "y", "datatype": "FP32", "shape": [rows], "data": [1] * rows}
        return 200, {}, json.dumps({"model_name": "m", "outputs": [output]}).encode()

    with answering(answer) as mock:
        assert servedebug.send({"x": data}, spec=spec, url=mock.url, batch_size="auto").ok
    assert 3 <= len(mock.calls) <= 4 and all(len(call.body) <= limit for call in mock.calls)


def test_a_fault_in_the_last_rows_of_large_data_stops_the_first():
    data = np.zeros((400_000, 2))
    data[-1] = 1e39
    spec = model_with("triton", 1000, x=("float32", (-1, 2)))
    with answering(lambda call: None) as mock:
        result = servedebug.send({"x": data}, spec=spec, url=mock.url, batch_size="auto")
    assert not result.ok and mock.calls == []


def test_text_is_printed_before_the_stream_ends():
    may_end = threading.Event()

    def stream(connection):
        connection.recv(65536)
        connection.sendall(b'HTTP/1.1 200 OK\r\n\r\ndata: {"text_output": "Hel"}\n\ndata: {"text_out')
        may_end.wait(30)
        connection.sendall(b'put": "lo\\u001b"}\n\n')
        connection.recv(65536, 0x40)  # without waiting, so that closing doesn't reset the connection

    with on_socket(stream) as port:
        arguments = [
            "send",
            "--spec",
            TRITON_MODELS / "word_stream",
            "--url",
            f"127.0.0.1:{port}",
            "--set",
            "text_input=a",
        ]
        with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as child:
            started = time.monotonic()
            assert child.stdout.read(3) == b"Hel" and time.monotonic() - started < 25
            may_end.set()
            assert child.stdout.read() == b"lo\\x1b\n"
    assert child.returncode == 0
