"""`explain`: an error text, a start-up log or a finding's code, as cause and remedy."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from servedebug.core.advice import option
from servedebug.core.catalogue import CODES
from servedebug.core.cause import Cause
from servedebug.core.errors import ServedebugError, unreadable
from servedebug.core.options import Options, RequestKeywords, Spec, options_from
from servedebug.core.text import quote
from servedebug.explain.causes import Reading, Setting
from servedebug.explain.logs import LoggedFailure, read_text
from servedebug.explain.places import placed
from servedebug.explain.releases import as_tag
from servedebug.explain.result import Explanation
from servedebug.explain.sources import blocks_of
from servedebug.servers.registry import SERVERS

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from servedebug.check.report import Report
    from servedebug.core.model import Model
    from servedebug.explain.context import Check


def explain(
    error: Any, *, payload: Any = None, model: Spec | None = None, **keywords: Unpack[RequestKeywords]
) -> Explanation:
    """Explain a text, an exception, a `requests.Response`, or the log at a path.

    With the `payload`, tie it to the finding behind it. With a `spec` on disk, show the line of the model's files.
    """
    options = options_from(keywords, RequestKeywords, model=model)
    check = None if payload is None else _checker(payload, options)
    setting = _setting(options)
    if documentation := _documentation(error):
        return Explanation([documentation], recognized=True)

    failures, clues, left_out = read_text(blocks_of(error), setting)
    recognized = bool(failures)
    if spec := _on_disk(options):
        failures = [_with_place(failure, spec) for failure in failures]
        clues = [placed(clue, spec) for clue in clues]
    elif check is None and isinstance(options.spec, (str, os.PathLike)) and any(map(_wants_the_files, failures)):
        raise unreadable(
            f"can't read {quote(options.spec, 200)}. Pass the model repository's path as {option('--spec')}."
        )
    if check:
        failures = _with_payload(failures, check)
    causes = [
        replace(cause, failure=number, count=failure.times)
        for number, failure in enumerate(failures, 1)
        for cause in failure.reading.causes
    ]
    clues = [replace(clue, failure=number) for number, clue in enumerate(clues, len(failures) + 1)]
    return Explanation(causes, recognized, clues, left_out)


def _setting(options: Options) -> Setting:
    if options.server or options.server_version:
        from servedebug.target.resolver import Resolver

        Resolver(options)  # refuses an unknown kind of server, or release
    kind = options.server if options.server in SERVERS else None
    release = options.server_version
    if release and kind == "triton":
        release = as_tag(release)
    return Setting(kind, release, cache(lambda name: _ensemble(name, options)))


def _ensemble(name: str, options: Options) -> Model | None:
    """Its wiring, if the options name a place that has it. An error is still explained without."""
    from servedebug.target.resolver import Resolver

    spec = _on_disk(options) or options.spec
    if spec is None and options.url is None:
        return None
    try:
        found = Resolver(options._replace(spec=spec, model=name)).resolve().model
    except ServedebugError:
        return None
    return found if found and found.name == name else None


def _documentation(error: Any) -> Cause | None:
    """A finding's code, alone or as a report prints it."""
    if not isinstance(error, str):
        return None
    code = re.sub(r"^(?:error|warning|note)\[([\w-]+)\]:?$", r"\1", error[:100].strip())
    return Cause(code, None, CODES[code].summary, CODES[code].advice) if code in CODES else None


def _with_place(failure: LoggedFailure, spec: str) -> LoggedFailure:
    first, *rest = failure.reading.causes
    return failure._replace(reading=failure.reading._replace(causes=[placed(first, spec), *rest]))


def _wants_the_files(failure: LoggedFailure) -> bool:
    first = failure.reading.causes[0]
    return first.is_of_loading or first.file is not None


def _with_payload(failures: list[LoggedFailure], check: Check) -> list[LoggedFailure]:
    """The payload is tied to the first failure that a request could have caused."""
    from servedebug.explain.context import with_payload

    failures = failures or [LoggedFailure(Reading([]))]
    tied = min(failures, key=lambda failure: failure.reading.from_within)
    with_findings = tied._replace(reading=tied.reading._replace(causes=with_payload(tied.reading, check)))
    return [with_findings if failure is tied else failure for failure in failures]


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
