"""`test`: whether every model is up, and answers as it did."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from servedebug.compare.differences import Limits
from servedebug.compare.outputs import Criteria, criteria_of
from servedebug.core.advice import option, switch
from servedebug.core.errors import UsageError
from servedebug.core.options import FileKeywords, Options, options_from
from servedebug.core.progress import tracked
from servedebug.formats.writing import refuse_unwritable, will_write, write_atomically
from servedebug.verify.result import TestResult, TestResults
from servedebug.verify.saved import saved_tests

if TYPE_CHECKING:
    from typing_extensions import Unpack

Path = str | os.PathLike[str]


def test(
    folder: Path | None = None,
    *,
    run: bool = False,
    python: Path | None = None,
    pdb: bool = False,
    update: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    min_cosine: float | None = None,
    same_top: int | None = None,
    output: str | Sequence[str] = (),
    junit: Path | None = None,
    on_result: Callable[[TestResult], None] | None = None,
    **keywords: Unpack[FileKeywords],
) -> TestResults:
    """Without a folder, see that each model is ready, answers an example, and keeps to its signature.

    With one, compare the answer to each FOLDER/MODEL/NAME.json with NAME.expected.npz, which `update` writes.
    The result is true unless a test failed. `on_result` is given each test as it ends.
    """
    options = options_from(keywords, FileKeywords, run=run, python=python, pdb=pdb)
    criteria = criteria_of(rtol, atol, min_cosine, same_top, output)
    if not all(path is None or isinstance(path, (str, os.PathLike)) for path in (folder, junit)):
        raise UsageError("folder and junit take paths.")
    if run and options.spec is None:
        raise UsageError(f"{switch('--run')} runs models on disk. Pass their repository as {option('--spec')}.")
    if folder is None and (update or criteria != Criteria(Limits())):
        raise UsageError(f"{switch('--update')} and the options that compare are for saved answers. Pass their folder.")
    report = [] if junit is None else [os.fspath(junit)]
    for path in report:
        refuse_unwritable(path)

    results = TestResults()
    tests = _smoke_tests(options) if folder is None else saved_tests(os.fspath(folder), options, criteria, update)
    with will_write(*report), closing(tests):
        started = time.perf_counter()
        for result in tests:
            result.seconds = time.perf_counter() - started
            results.append(result)
            if on_result:
                on_result(result)
            started = time.perf_counter()
    for path in report:
        write_atomically(path, results.to_junit())
    return results


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it from any module that imports it.


def _smoke_tests(options: Options) -> Generator[TestResult, None, None]:
    from servedebug.verify.smoke import smoke_tests, subjects_of  # Making up examples takes many more modules.

    for subject in tracked(subjects_of(options), "models"):
        yield from smoke_tests(subject, options)
