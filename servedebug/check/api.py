"""`check`: will the server take this request, and if not, why."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from servedebug.check.pipeline import Pipeline
from servedebug.check.repair.promise import report_with_promise
from servedebug.check.report import Report
from servedebug.core.options import RequestKeywords, Spec, options_from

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
    input_format: str | None = None,
    **keywords: Unpack[RequestKeywords],
) -> Report:
    """Judge a request without sending it.

    `payload` is a path, a body, arrays by name, a DataFrame, tritonclient's inputs, a gRPC request message or a
    `requests.Response`. Raises ServerError if the signature can't be fetched.
    """
    options = options_from(
        keywords,
        RequestKeywords,
        model=model,
        schema=schema,
        ignore=ignore,
        no_model=no_model,
        run=run,
        only_checks=True,
        input_format=input_format,
    )
    with Pipeline(options) as pipeline:
        report = report_with_promise(pipeline, pipeline.payload_of(payload, outputs))
    if report.error:
        raise report.error
    return report
