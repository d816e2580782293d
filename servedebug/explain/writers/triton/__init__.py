"""Triton's error texts, old and new, and those of its backends."""

from collections.abc import Sequence

from servedebug.core.findings import Finding
from servedebug.explain.writers.triton import backends, bodies, configs, ensembles, mismatches, serving, tensors, tools
from servedebug.explain.writers.triton.logs import load_failures, origin_of

__all__ = ["OTHER_RELEASES", "PATTERNS", "load_failures", "origin_of", "place_of"]

PATTERNS = (
    *configs.PATTERNS,
    *ensembles.PATTERNS,
    *mismatches.PATTERNS,
    *backends.PATTERNS,
    *tensors.PATTERNS,
    *bodies.PATTERNS,
    *serving.PATTERNS,
    *tools.PATTERNS,
)
# Releases to try where a request passes by the usual rules, and the server refused it all the same.
OTHER_RELEASES = {"2.44": "an older", "2.39": "an older", "2.28": "an older", "2.70": "a newer"}


def place_of(path: str, model: str | None, names: Sequence[str], code: str) -> Finding | None:
    """The line of a model's files that a load error speaks of. The rules of loading are imported only for this."""
    from servedebug.lint.triton import places

    return places.place_of(path, model, names, code)
