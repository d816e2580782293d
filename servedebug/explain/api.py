"""`explain`: an error text, a start-up log or a finding's code, as cause and remedy."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from servedebug.check.report import Report
from servedebug.core.advice import option
from servedebug.core.errors import unreadable
from servedebug.core.options import Options, RequestKeywords, Spec, options_from
from servedebug.core.text import quote
from servedebug.explain.context import Check, explain_text, text_of
from servedebug.explain.result import Explanation
from servedebug.target.resolver import Resolver

if TYPE_CHECKING:
    from typing_extensions import Unpack


def explain(
    error: Any, *, payload: Any = None, model: Spec | None = None, **keywords: Unpack[RequestKeywords]
) -> Explanation:
    """Explain a text, an exception or a `requests.Response`.

    With the `payload`, tie it to the finding behind it. With a `spec` on disk, point a load error at its line.
    """
    options = options_from(keywords, RequestKeywords, model=model)
    Resolver(options)  # refuses an unknown kind of server
    check = None if payload is None else _checker(payload, options)
    explanation = explain_text(text_of(error), options.server, _on_disk(options), check)
    wants_the_files = any(cause.is_of_loading for cause in explanation.causes)
    if wants_the_files and check is None and isinstance(options.spec, (str, os.PathLike)) and not _on_disk(options):
        raise unreadable(
            f"can't read {quote(options.spec, 200)}. Pass the model repository's path as {option('--spec')}."
        )
    return explanation


def _on_disk(options: Options) -> str | None:
    for spec in (options.spec, options.model):
        if isinstance(spec, (str, os.PathLike)) and os.path.exists(spec):
            return os.fspath(spec)
    return None


def _checker(value: Any, options: Options) -> Check:
    from servedebug.check.pipeline import Pipeline

    pipeline = Pipeline(options)
    payload = pipeline.payload_of(value)  # read once, as it may be standard input
    report = pipeline.report(payload)
    if report.error:
        raise report.error
    release_is_open = not options.server_version and _on_disk(options) is not None

    def check(release: str | None) -> Report:
        if release is None or not release_is_open:
            return report
        return Pipeline(options._replace(server_version=release)).report(payload)

    return check
