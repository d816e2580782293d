"""`check`: will the server take this request, and if not, why."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from servedebug.check.pipeline import Pipeline
from servedebug.check.repair.promise import report_with_promise
from servedebug.check.report import Report
from servedebug.core.errors import ServedebugError
from servedebug.core.options import FileKeywords, RequestKeywords, Spec, options_from
from servedebug.formats.images.drawing import PicturePath, drawing

if TYPE_CHECKING:
    from typing_extensions import Unpack


def check(
    payload: Any = None,
    *,
    model: Spec | None = None,
    outputs: Sequence[Any] | None = None,
    schema: str | os.PathLike[str] | None = None,
    ignore: Collection[str] = (),
    no_model: bool = False,
    run: bool = False,
    python: str | os.PathLike[str] | None = None,
    pdb: bool = False,
    input_format: str | None = None,
    inputs: Sequence[str] = (),
    picture: PicturePath = None,
    **keywords: Unpack[RequestKeywords],
) -> Report:
    """Judge a request without sending it.

    `payload` is a path, a body, arrays by name, a DataFrame, tritonclient's inputs, a gRPC request message or a
    `requests.Response`. Raises ServerError if the signature can't be fetched. `picture` names a PNG of the inputs.
    """
    options = options_from(
        keywords,
        RequestKeywords,
        model=model,
        schema=schema,
        ignore=ignore,
        no_model=no_model,
        run=run,
        python=python,
        pdb=pdb,
        only_checks=True,
        input_format=input_format,
        inputs=inputs,
    )
    with drawing(picture) as draw, Pipeline(options) as pipeline:
        report = draw(report_with_promise(pipeline, pipeline.payload_of(payload, outputs)))
    if report.error:
        raise report.error
    return report


def check_each(
    *files: str | os.PathLike[str],
    run: bool = False,
    python: str | os.PathLike[str] | None = None,
    pdb: bool = False,
    try_fix: bool = True,
    on_error: Callable[[ServedebugError, str | None], None] | None = None,
    **keywords: Unpack[FileKeywords],
) -> Iterator[Report]:
    """Judge every request of some files, such as logs, one at a time. A signature is fetched once for them all.

    A report has `error` if its signature couldn't be fetched. A file that can't be read raises, unless `on_error` is
    there to be given the error and the file. Without `try_fix`, a printed report doesn't say what `fix` would do.
    """
    options = options_from(keywords, FileKeywords, run=run, python=python, pdb=pdb, only_checks=True)
    paths: list[str | None] = [os.fspath(file) for file in files]
    with Pipeline(options) as pipeline:
        for path in paths or [None]:
            try:
                yield from _reports_in(pipeline, path, try_fix)
            except ServedebugError as error:
                if on_error is None:
                    raise
                on_error(error, path)


def _reports_in(pipeline: Pipeline, path: str | None, try_fix: bool) -> Iterator[Report]:
    payloads = pipeline.payloads_with_progress(path)
    for payload in payloads:
        if payload.form == "jsonl":
            from servedebug.check.log_patterns import reports_of_log

            yield from reports_of_log(pipeline, chain([payload], payloads))
        elif try_fix:
            yield report_with_promise(pipeline, payload)
        else:
            yield pipeline.report(payload)
