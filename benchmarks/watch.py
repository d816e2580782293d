"""What `watch` adds to a tritonclient loop against real Triton, as whole processes."""

import sys

import servedebug
from benchmarks.measure import in_one_process, ratio, script, side_by_side
from tests.support import servers
from tests.support.cli import COMMAND

CLIENT = """
import sys, numpy as np, tritonclient.http as http
address, model, name, count, *shape = sys.argv[1:]
client, array = http.InferenceServerClient(address), np.random.default_rng(0).random(list(map(int, shape)), "float32")
for number in range(int(count)):
    array.flat[0] = 1 / (number + 2)  # no two requests are the same
    tensor = http.InferInput(name, array.shape, "FP32")
    tensor.set_data_from_numpy(array)
    client.infer(model, [tensor])
"""


def overhead(folder, scale, runs):
    """Small calls are the noisiest, so they take five times the runs."""
    (folder / "client.py").write_text(CLIENT)
    with servers.triton("iris", "var_rows") as triton:

        def commands(model, name, count, *shape):
            alone = [sys.executable, str(folder / "client.py"), triton.url.removeprefix("http://"), model, name]
            alone += map(str, (count, *shape))
            return ([*COMMAND, "watch", *alone], 0), (alone, 0)

        def from_python(*arguments):
            client = script(CLIENT, triton.url.removeprefix("http://"), *arguments)

            def watched():
                with servedebug.watch(quiet=True) as calls:
                    client()
                assert calls.ok

            return in_one_process(runs, watched, client)

        small, large = ("iris", "features", 1000, 1, 4), ("var_rows", "points", 500, 50_000, 3)
        ours, theirs = side_by_side(runs * 5, *commands(*small))
        yield ratio("watch, 1,000 small calls", ours.seconds, theirs.seconds, "s", 1.5)
        yield ratio("The same from Python", *from_python(*small), "s", 2.5)
        ours, theirs = side_by_side(runs, *commands(*large))
        yield ratio("watch, 500 calls of 600 KB", ours.seconds, theirs.seconds, "s", 2)
        yield ratio("The same from Python", *from_python(*large), "s", 2)
        late, early = side_by_side(1, *(commands("iris", "features", count, 1, 4)[0] for count in (30_000, 10_000)))
        yield ratio("watch, memory after 30,000 and 10,000", late.megabytes, early.megabytes, "MiB", 1.1)
