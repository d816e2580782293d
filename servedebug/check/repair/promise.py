"""Say that `fix` repairs a fault only after seeing that it does."""

from dataclasses import replace

from servedebug.check.case import Case, report_of
from servedebug.check.pipeline import Pipeline
from servedebug.check.report import Promise, Report
from servedebug.core.errors import ServedebugError
from servedebug.core.findings import Finding, folded
from servedebug.core.limits import MIB
from servedebug.core.payload import Payload

_LARGEST_TRIED = MIB  # repairing more would make `check` slow


def report_with_promise(pipeline: Pipeline, payload: Payload) -> Report:
    case = pipeline.case(payload)
    report = report_of(case, pipeline.ignored)
    if report.error or report.one_of_many or not any(fault.repair for fault in report.worst_faults):
        return report
    return replace(report, promise=_promise(pipeline, case, report.worst_faults))


def _promise(pipeline: Pipeline, case: Case, faults: list[Finding]) -> Promise | None:
    only_guesses = all(fault.fix != "safe" for fault in faults)
    if pipeline.options.run or (case.wire and len(case.wire.body) > _LARGEST_TRIED):
        return Promise(repaired=None, unsafe=only_guesses)
    best, most = None, 0
    for unsafe in [True] if only_guesses else [False, True]:
        repaired = _repaired(pipeline, case.payload, faults, unsafe)
        if repaired > most:
            best, most = Promise(repaired, unsafe), repaired
        if repaired == len(faults):
            break
    return best


def _repaired(pipeline: Pipeline, payload: Payload, faults: list[Finding], unsafe: bool) -> int:
    """How many fewer faults of their severity, or a worse one, the result has."""
    from servedebug.check.repair.mend import mend

    try:
        findings = folded(mend(pipeline, payload, unsafe).case.findings)
    except ServedebugError:
        return 0
    severities = ("error", faults[0].severity)
    left = [finding for finding in findings if finding.severity in severities and finding.code not in pipeline.ignored]
    return len(faults) - len(left)
