"""What the proxy adds to small requests to real Triton, at 200 a second."""

import http.client
import re
import statistics
import time
from pathlib import Path

import numpy as np
import tritonclient.grpc

from benchmarks.measure import Result, ratio
from tests.support import servers
from tests.support.cli import IRIS
from tests.support.proxy import proxying

RATE = 200
REQUESTS = 50_000
SHORT_RUN = 2_000


def _sender(url):
    address = url.partition("://")[2]
    if url.startswith("grpc"):
        client = tritonclient.grpc.InferenceServerClient(address)
        inputs = [
            tritonclient.grpc.InferInput("features", [1, 4], "FP32").set_data_from_numpy(np.ones((1, 4), "float32"))
        ]
        return lambda: client.infer("iris", inputs)
    connection = http.client.HTTPConnection(address)

    def send():
        connection.request("POST", "/v2/models/iris/infer", IRIS.encode())
        response = connection.getresponse()
        assert response.read() and response.status == 200

    return send


def _median_milliseconds(send, count):
    times, began = [], time.perf_counter()
    for number in range(count):
        time.sleep(max(0, began + number / RATE - time.perf_counter()))
        started = time.perf_counter()
        send()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def _megabytes(proxy):
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in (proxy.process.pid, proxy.worker()))
    return sum(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) for status in statuses) / 1024


def overhead(folder, scale, runs):
    with servers.triton("iris") as triton:
        for name, url, count in (("HTTP", triton.url, REQUESTS), ("gRPC", triton.grpc, 2 * SHORT_RUN)):
            direct = _median_milliseconds(_sender(url), SHORT_RUN)
            with proxying(url, "--json") as proxy:
                send = _sender(proxy.url)
                _median_milliseconds(send, SHORT_RUN)
                early = _megabytes(proxy)
                through = _median_milliseconds(send, count - SHORT_RUN)
                late = _megabytes(proxy)
                proxy.stop()
                checked = proxy.out.count("\n")
            yield Result(f"proxy, {name}: milliseconds added", through, direct, "ms", through - direct, 2)
            yield Result(f"proxy, {name}: checks skipped", checked, count, "checked", count - checked, 0)
            yield ratio(f"proxy, {name}: memory after {count:,}", late, early, "MiB", 1.05)
