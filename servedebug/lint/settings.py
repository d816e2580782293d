"""What a call of `lint` assumes about the server and the files."""

from collections.abc import Callable
from dataclasses import dataclass

from servedebug.servers.releases import Release, TritonImage


@dataclass(frozen=True)
class LintSettings:
    release: Release | None = None  # of Triton
    image: TritonImage | None = None  # which also tells the backends
    no_weights: bool = False  # the files are a checkout, which may lack its weights
    run_python: Callable[..., None] | None = None  # starts a model.py, in place of reading it; see Subject
