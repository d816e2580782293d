"""`test` beside a loop of requests and NumPy, and --picture beside a script that draws with Pillow alone."""

import json
import subprocess
import sys
from functools import partial

import numpy as np

import servedebug
from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import in_one_process, ratio, script, side_by_side
from tests.support import servers
from tests.support.pictures import SCALINGS, pixels_of

GOLDEN_LOOP = """
import pathlib, sys
import numpy as np, requests

session = requests.Session()
for path in sorted(pathlib.Path(sys.argv[2]).glob("*/*.json")):
    answer = session.post(f"{sys.argv[1]}/v2/models/{path.parent.name}/infer", data=path.read_bytes()).json()
    saved = np.load(path.with_suffix(".expected.npz"))
    for output in answer["outputs"]:
        np.testing.assert_allclose(np.reshape(output["data"], output["shape"]), saved[output["name"]], 1e-4, 1e-5)
"""
DRAWING = """
import sys
import numpy as np
from PIL import Image

batch = np.load(sys.argv[1])
print(batch.min(), batch.max(), np.isnan(batch).sum())
pixels = batch[:8].transpose(0, 2, 3, 1) * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406]
tiles = [Image.fromarray((each.clip(0, 1) * 255).astype(np.uint8)).resize((232, 232)) for each in pixels]
Image.fromarray(np.hstack(tiles)).save(sys.argv[2])
"""


def saved_answers(folder, scale, runs):
    generator = np.random.default_rng(0)
    with servers.triton("iris") as triton:
        for count, target in ((5, 2), (500 * scale, 2.5)):
            (place := folder / str(count) / "iris").mkdir(parents=True)
            for number in range(count):
                tensor = {
                    "name": "features",
                    "shape": [4, 4],
                    "datatype": "FP32",
                    "data": generator.random(16).tolist(),
                }
                (place / f"{number}.json").write_text(json.dumps({"inputs": [tensor]}))
            test = [SERVEDEBUG, "test", place.parent, "--url", triton.url]
            subprocess.run([*test, "--update"], check=True, capture_output=True)
            ours, theirs = side_by_side(
                runs, (test, 0), ([sys.executable, "-c", GOLDEN_LOOP, triton.url, place.parent], 0)
            )
            yield ratio(f"test of {count:,} saved answers: time", ours.seconds, theirs.seconds, "s", target)
            ours_here = partial(servedebug.test, place.parent, url=triton.url)
            times = in_one_process(runs, ours_here, script(GOLDEN_LOOP, triton.url, place.parent))
            yield ratio("The same from Python", *times, "s", target)


def pictures(folder, scale, runs):
    for count, side, target in ((1, 224, 2.5), (16 * scale, 1024, 1.2)):
        photo = SCALINGS["imagenet"](pixels_of("astronaut.png", side)).transpose(2, 0, 1)
        np.save(batch := folder / "batch.npy", np.repeat(photo[None], count, axis=0))
        drawing = [sys.executable, "-c", DRAWING, batch, folder / "theirs.png"]
        ours, theirs = side_by_side(
            runs, ([SERVEDEBUG, "decode", batch, "--picture", folder / "ours.png"], 0), (drawing, 0)
        )
        yield ratio(f"--picture of {count} x {side} x {side}: time", ours.seconds, theirs.seconds, "s", target)
        ours_here = partial(servedebug.decode, batch, picture=folder / "ours.png")
        times = in_one_process(runs, ours_here, script(DRAWING, batch, folder / "theirs.png"))
        yield ratio("The same from Python", *times, "s", target)
