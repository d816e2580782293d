"""--picture: one PNG of the results that a command comes to."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.shown import Pictured, png_of
from servedebug.formats.writing import refuse_unwritable, will_write, write_atomically

_MOST_RESULTS = 13  # One more than a picture has room for, so that it can say that some are left out.
P = TypeVar("P", bound=Pictured)
PicturePath = str | os.PathLike[str] | None


class Drawing:
    """Call it with each result, which it hands back."""

    def __init__(self, wanted: bool) -> None:
        self._wanted = wanted
        self.results: list[Pictured] = []

    def __call__(self, result: P) -> P:
        if self._wanted and len(self.results) < _MOST_RESULTS:
            self.results.append(result)
        return result


@contextmanager
def drawing(path: PicturePath, say: Callable[[str], None] | None = None) -> Iterator[Drawing]:
    """A name that won't do is refused before the block, and the picture is written after it, whatever the verdict."""
    draw = Drawing(wanted=path is not None)
    if path is None:
        yield draw
        return
    if not (isinstance(path, (str, os.PathLike)) and os.fspath(path).lower().endswith(".png")):
        raise UsageError(f"{option('--picture')} writes a PNG. Give it a file name that ends in .png.")
    path = os.fspath(path)
    refuse_unwritable(path)
    with will_write(path):
        yield draw
    if png := png_of(draw.results):
        write_atomically(path, png)
    elif say:
        say(f"{path} wasn't written, as there is no tensor to draw.")
