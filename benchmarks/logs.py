"""`explain` on a long log, beside a loop that runs one regular expression on each line."""

import random
import sys
import uuid

from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import ratio, side_by_side

LOOP = """
import re, sys
wanted = re.compile("ERROR|failed")
with open(sys.argv[1], errors="replace") as log:
    print(sum(1 for line in log if wanted.search(line)))
"""
# What Triton 2.51 logs for an HTTP request with --log-verbose=1.
INPUT = "[0x0x7f{id:.8}] input: x, type: FP32, original shape: [1,4], batch + shape: [1,4], shape: [4]\\n"
SOUND = (
    'http_server.cc:4599] "HTTP request: 2 /v2/models/net/infer"',
    'infer_request.cc:132] "[request id: {id}] Setting state from INITIALIZED to INITIALIZED"',
    'infer_request.cc:905] "[request id: {id}] prepared: [0x0x7f{id:.8}] request id: {id}, model: net, requested '
    "version: -1, actual version: 1, flags: 0x0, correlation id: 0, batch size: 1, priority: 0, timeout (us): 0\\n"
    f"original inputs:\\n{INPUT}override inputs:\\ninputs:\\n{INPUT}original requested outputs:\\n"
    'requested outputs:\\ny\\n"',
    'infer_request.cc:132] "[request id: {id}] Setting state from INITIALIZED to PENDING"',
    'infer_request.cc:132] "[request id: {id}] Setting state from PENDING to EXECUTING"',
    'python_be.cc:1310] "model net, instance net_0_0, executing 1 requests"',
    'infer_response.cc:174] "add response output: output: y, type: FP32, shape: [1,{size}]"',
    "http_server.cc:1280] \"HTTP using buffer for: 'y', size: {size}, addr: 0x7f{id:.8}\"",
    'http_server.cc:1354] "HTTP release: size {size}, addr 0x7f{id:.8}"',
    'infer_request.cc:132] "[request id: {id}] Setting state from EXECUTING to RELEASED"',
    'python_be.cc:2369] "TRITONBACKEND_ModelInstanceExecute: model instance name net_0_0 released 1 requests"',
)
REFUSED = (
    "http_server.cc:3652] \"[request id: {id}] Infer failed: [request id: {id}] unexpected shape for input 'x' for "
    "model 'net'. Expected [-1,4], got [1,{size}]. NOTE: Setting a non-zero max_batch_size in the model config "
    'requires a batch dimension to be prepended to each input shape."'
)
NOT_LOADED = (
    "model_lifecycle.cc:654] \"failed to load 'm{size}' version 1: Not found: failed to stat file /m/1/a.onnx\""
)


def write_log(path, megabytes, share_refused=0.02):
    """Every line has its own time and id, one request in fifty is refused, and four models fail to load."""
    chance, written, number = random.Random(0), 0, 0
    with path.open("w") as log:
        while written < megabytes * 1e6:
            number += 1
            lines = [("I", line) for line in SOUND]
            if chance.random() < share_refused:
                lines.append(("I", REFUSED))
            if number % (megabytes * 120) == 0:
                lines.append(("E", NOT_LOADED))
            values = {"id": str(uuid.UUID(int=chance.getrandbits(128))), "size": chance.randrange(5, 999)}
            for level, line in lines:
                written += log.write(f"{level}0102 09:15:{number / 1e4:09.6f} 1 {line.format_map(values)}\n")


def long_log(folder, scale, runs):
    write_log(long := folder / "long.log", 50 * scale)
    write_log(short := folder / "short.log", 10)
    ours, loop, ours_short = side_by_side(
        min(runs, 3),
        ([SERVEDEBUG, "explain", long], 0),
        ([sys.executable, "-c", LOOP, long], 0),
        ([SERVEDEBUG, "explain", short], 0),
    )
    yield ratio(f"explain a {50 * scale} MB log: time", ours.seconds, loop.seconds, "s", 2)
    yield ratio(f"explain a {50 * scale} MB log: peak memory", ours.megabytes, ours_short.megabytes, "MiB", 1.1)
