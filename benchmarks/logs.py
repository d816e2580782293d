"""`explain` on a long log, beside a loop that runs one regular expression on each line."""

import random
import sys
import uuid

from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import ratio, side_by_side

LOOP = """
import re, sys
wanted = re.compile(r"error|failed|exception|unavailable", re.I)
with open(sys.argv[1], errors="replace") as log:
    print(sum(1 for line in log if wanted.search(line)))
"""
# What Triton logs for a request with --log-verbose=1.
SOUND = (
    'http_server.cc:4580] "HTTP request: 2 /v2/models/net/infer"',
    "model_lifecycle.cc:339] \"GetModel() 'net' version -1\"",
    'infer_request.cc:132] "[request id: {id}] Setting state from INITIALIZED to PENDING"',
    'python_be.cc:1209] "model net, instance net_0, executing 1 requests"',
    'infer_response.cc:174] "add response output: output: y, type: FP32, shape: [1,{size}]"',
    'http_server.cc:1353] "HTTP release: size {size}, addr 0x7f{id:.8}"',
)
REFUSED = (
    "infer_handler.cc:1] \"[request id: {id}] unexpected shape for input 'x' for model 'net'. "
    'Expected [-1,4], got [1,{size}]"'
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
                lines.append(("E", REFUSED))
            if number % (megabytes * 360) == 0:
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
