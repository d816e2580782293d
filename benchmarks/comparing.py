"""`compare` of large answers that differ, beside the NumPy that a user would write."""

import sys

import numpy as np

from benchmarks.commands import SERVEDEBUG
from benchmarks.measure import ratio, side_by_side

SCRIPT = "import sys, numpy as np; a, b = map(np.load, sys.argv[1:]); print(np.allclose(a, b), np.abs(a - b).max())"


def large(folder, scale, runs):
    """Noise has no cause, so every guess fails on the sample. A factor has one, which is confirmed on every value."""
    generator = np.random.default_rng(0)
    a = generator.standard_normal((50_000 * scale, 384), np.float32)
    np.save(folder / "a.npy", a)
    for what, b in (("noise", a + generator.standard_normal(a.shape, np.float32) / 50), ("a factor", a * 2)):
        np.save(folder / "b.npy", b)
        files = [folder / "a.npy", folder / "b.npy"]
        ours, theirs = side_by_side(
            runs, ([SERVEDEBUG, "compare", *files], 1), ([sys.executable, "-c", SCRIPT, *files], 0)
        )
        label = f"compare {len(a):,} x 384, {what}"
        yield ratio(f"{label}: time", ours.seconds, theirs.seconds, "s", 3)
        yield ratio(f"{label}: memory", ours.megabytes, theirs.megabytes, "MB", 1.5)
