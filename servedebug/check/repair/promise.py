"""Say that `fix` repairs a fault only after seeing that it does."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from servedebug.check.case import Case, report_of
from servedebug.check.pipeline import Pipeline
from servedebug.check.report import Promise, Report
from servedebug.core.errors import ServedebugError
from servedebug.core.findings import Finding, folded
from servedebug.core.limits import MIB
from servedebug.core.options import Options, RequestKeywords
from servedebug.core.payload import Payload
from servedebug.transport.credentials import without_credentials, without_keys

_LARGEST_TRIED = MIB  # repairing more would make `check` slow
_FIX_TAKES = {*RequestKeywords.__annotations__, "model", "schema", "ignore", "no_model", "input_format", "inputs"}
_IRREGULAR_FLAGS = {"model": "-m", "headers": "-H", "inputs": "--input"}


def report_with_promise(pipeline: Pipeline, payload: Payload) -> Report:
    as_written = pipeline.as_written(payload)
    report = report_of(pipeline.for_grpc(as_written), pipeline.ignored)
    if report.error or report.one_of_many or not any(fault.repair for fault in report.worst_faults):
        return report
    promise = _promise(pipeline, as_written, report.worst_faults)
    if promise is None:
        return report
    shown = _without_credentials(pipeline.options)
    arguments = (*_file_of(payload), *_flags(shown))
    return replace(report, promise=promise._replace(arguments=arguments, lacks_credentials=shown != pipeline.options))


def _promise(pipeline: Pipeline, case: Case, faults: list[Finding]) -> Promise | None:
    only_guesses = all(fault.fix != "safe" for fault in faults)
    if pipeline.options.run or (case.wire and len(case.wire.body) > _LARGEST_TRIED):
        return Promise(repaired=None, unsafe=only_guesses)
    best, most = None, 0
    for unsafe in [True] if only_guesses else [False, True]:
        repaired = _repaired(pipeline, case, faults, unsafe)
        if repaired > most:
            best, most = Promise(repaired, unsafe), repaired
        if repaired == len(faults):
            break
    return best


def _repaired(pipeline: Pipeline, case: Case, faults: list[Finding], unsafe: bool) -> int:
    """How many fewer faults of their severity, or a worse one, the result has."""
    from servedebug.check.repair.mend import mend_case

    try:
        findings = folded(mend_case(pipeline, case, unsafe).case.findings)
    except ServedebugError:
        return 0
    severities = ("error", faults[0].severity)
    left = [finding for finding in findings if finding.severity in severities and finding.code not in pipeline.ignored]
    return len(faults) - len(left)


def _file_of(payload: Payload) -> list[str]:
    """The PAYLOAD argument for `fix`. A request that options alone made has none."""
    label = payload.label
    if payload.form == "inputs":
        return []
    return [os.path.join(os.curdir, label) if label.startswith("-") and label != "-" else label]


def _without_credentials(options: Options) -> Options:
    headers = options.headers and without_credentials(options.headers)
    url = options.url and re.sub(r"(?<=//)[^/]*@|^[^/]*@", "", without_keys(options.url))
    return options._replace(token=None, headers=headers, url=url)


def _flags(options: Options) -> Iterator[str]:
    """The options as they are typed, but for those that `fix` lacks."""
    for name, value in options._asdict().items():
        if name not in _FIX_TAKES or not value or value == Options._field_defaults[name]:
            continue
        flag = _IRREGULAR_FLAGS.get(name) or "--" + name.replace("_", "-")
        if value is True:
            yield flag
            continue
        if isinstance(value, Mapping):
            separator = ": " if name == "headers" else "="
            value = [f"{key}{separator}{each}" for key, each in value.items() if isinstance(each, str)]
        for each in value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(each, (str, int, float)):  # a Python caller's objects have no place in a command
                yield from (flag, str(each))
