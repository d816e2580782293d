"""`decode` of large answers, many small `send` calls from Python, and `describe` and `diff` of a large repository."""

import csv
import json
import sys

import numpy as np

from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import ratio, side_by_side
from tests.support import servers
from tests.support.repositories import write_model

PLAIN_BINARY = """
import json, sys
import numpy as np

body = open(sys.argv[1], "rb").read()
head, end = json.JSONDecoder().raw_decode(body[:4096].decode("latin-1"))
np.save(sys.argv[2], np.frombuffer(body, "<f4", offset=end).reshape(head["outputs"][0]["shape"]))
"""
PLAIN_STRINGS = """
import csv, json, sys

output = json.load(open(sys.argv[1]))["outputs"][0]
with open(sys.argv[2], "w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow([output["name"]])
    writer.writerows([text] for text in output["data"])
"""
OUR_LOOP = """
import sys
import numpy as np
import servedebug

model = servedebug.describe("total", url=sys.argv[1])
for row in np.random.default_rng(0).random((int(sys.argv[2]), 1, 16), "float32"):
    assert servedebug.send({"x": row}, spec=model, url=sys.argv[1])["y"].shape[0] == 1
"""
PLAIN_LOOP = """
import sys
import numpy as np
import tritonclient.http as triton

client = triton.InferenceServerClient(sys.argv[1].removeprefix("http://"))
for row in np.random.default_rng(0).random((int(sys.argv[2]), 1, 16), "float32"):
    tensor = triton.InferInput("x", list(row.shape), "FP32")
    tensor.set_data_from_numpy(row)
    assert client.infer("total", [tensor]).as_numpy("y").shape[0] == 1
"""


def binary(folder, scale, runs):
    values = np.random.default_rng(0).random((100_000 * scale, 750), "float32")
    entry = {"name": "y", "datatype": "FP32", "shape": values.shape, "parameters": {"binary_data_size": values.nbytes}}
    with (answer := folder / "answer.bin").open("wb") as file:
        file.write(json.dumps({"model_name": "m", "outputs": [entry]}).encode())
        values.tofile(file)
    commands = (
        ([SERVEDEBUG, "decode", answer, "-o", folder / "ours.npy"], 0),
        ([sys.executable, "-c", PLAIN_BINARY, answer, folder / "theirs.npy"], 0),
    )
    side_by_side(3, *commands)  # a virtual machine is slow on memory that it hasn't used yet, for either side
    ours, theirs = side_by_side(runs, *commands)
    assert np.array_equal(np.load(folder / "ours.npy"), values)
    yield ratio(f"decode {values.nbytes // 10**6} MB of binary to .npy: time", ours.seconds, theirs.seconds, "s", 2)
    yield ratio("decode of binary: peak memory", ours.megabytes, theirs.megabytes, "MiB", 1.5)


def strings(folder, scale, runs):
    random, words = np.random.default_rng(0), ["the", "model", "answered", "très", "bien,", '"so"', "label_7", "2024"]
    texts = [" ".join(row) for row in random.choice(words, (300_000 * scale, 6)).tolist()]
    output = {"name": "text", "datatype": "BYTES", "shape": [len(texts)], "data": texts}
    (answer := folder / "answer.json").write_text(json.dumps({"model_name": "m", "outputs": [output]}))
    ours, theirs = side_by_side(
        runs,
        ([SERVEDEBUG, "decode", answer, "-o", folder / "ours.csv"], 0),
        ([sys.executable, "-c", PLAIN_STRINGS, answer, folder / "theirs.csv"], 0),
    )
    with (folder / "ours.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["text", *texts]
    yield ratio(f"decode {len(texts):,} strings to CSV: time", ours.seconds, theirs.seconds, "s", 3)


def calls(folder, scale, runs):
    count = str(2000 * scale)
    with servers.triton("total", repository=servers.FIXTURES / "batching") as triton:
        loops = (([sys.executable, "-c", loop, triton.url, count], 0) for loop in (OUR_LOOP, PLAIN_LOOP))
        ours, theirs = side_by_side(min(runs, 3), *loops)
    yield ratio(f"{int(count):,} send calls from Python: time", ours.seconds, theirs.seconds, "s", 3)


def repositories(folder, scale, runs):
    sizes = (2000 * scale, 200 * scale)
    for size in sizes:
        for index in range(size):
            write_model(folder / str(size), f"model_{index}")
    roots = [folder / str(size) for size in sizes]
    describes = [([SERVEDEBUG, "describe", root, "--json", "-o", f"{root}.json"], 0) for root in roots]
    large, small = side_by_side(min(runs, 3), *describes)
    yield ratio(f"describe {sizes[0]:,} models, beside a tenth", large.seconds, small.seconds, "s", 12)
    large, small = side_by_side(min(runs, 3), *(([SERVEDEBUG, "diff", f"{root}.json", root], 0) for root in roots))
    yield ratio(f"diff {sizes[0]:,} models, beside a tenth", large.seconds, small.seconds, "s", 12)
