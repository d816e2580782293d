"""An error tied to the request that caused it."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from servedebug.check.report import Report
from servedebug.core.advice import marked
from servedebug.core.catalogue import CODES
from servedebug.core.cause import Cause
from servedebug.core.findings import Finding, faults_in
from servedebug.explain.causes import OF_THE_BODY, Reading
from servedebug.explain.places import located

# Judges the payload by the rules of a release, or by those of the target itself for None.
Check = Callable[[str | None], Report]

# Releases of Triton to try where a request passes by the usual rules, and the server refused it all the same.
_OTHER_RELEASES = {"2.44": "an older", "2.39": "an older", "2.28": "an older", "2.70": "a newer"}
_HANG_ON_THE_HOST = ("too-large", "invalid-parameter", "wrong-sequence")  # its flags, shared memory or state
_SLIPS = {
    "double-encoded": "json=json.dumps(body), which encodes it twice",
    "invalid-json": "data=body or str(body) in place of json=body, or a shell that changed the quotes",
    "wrong-envelope": "json=json.dumps(body), or sending a part of the body",
    "wrong-header": "a missing Content-Type or Content-Encoding header",
    "wrong-framing": "curl's -d in place of --data-binary, or a stale length header",
}
_USUAL_SLIP = "code that changes the data on its way, such as tolist() on another array, or an older file"


def _from_findings(findings: Iterable[Finding], report: Report) -> list[Cause]:
    causes = []
    for finding in findings:
        cause = Cause(finding.code, finding.cause, finding.message, finding.help, finding.tensor, report.model)
        cause = replace(cause, request_at_fault=True if finding.severity == "error" else None)
        causes.append(located(cause, finding, report.location if finding.line else report.payload))
    return causes


def with_payload(reading: Reading, check: Check) -> list[Cause]:
    """The findings behind the error take the place of guesses. The payload's other faults are given in any case."""
    report = check(None)
    faults = faults_in(report.findings)
    if not reading.causes or reading.from_within:
        return [*reading.causes, *_from_findings(faults, report)]
    if tied := _behind(reading.causes, faults):
        return _from_findings([*tied, *(fault for fault in faults if fault not in tied)], report)
    found = _from_findings(faults, report)
    if reading.causes[0].code in ("model-failed", "unchecked") and not report.ok:  # the text names no fault
        return [*found, *reading.causes]
    return [*_unconfirmed(reading, report, check), *found]


def _unconfirmed(reading: Reading, report: Report, check: Check) -> list[Cause]:
    """The payload hasn't the fault that the text speaks of. Blaming the client is the last resort."""
    first, *rest = reading.causes
    if first.model and report.model and not _is_same_model(first.model, report.model):
        where = f'in "{first.model}", which is an inner model or step of "{report.model}", or another model altogether'
        return [replace(first, message=f"{where}: {marked(first.message)}"), *rest]
    if not reading.at_the_door or CODES[first.code].stage not in OF_THE_BODY:
        return reading.causes
    if in_another_release := _in_other_releases(reading.causes, report, check):
        return in_another_release
    if report.outcome != "accepted" or not report.ok or first.code in _HANG_ON_THE_HOST:
        return reading.causes
    return [_other_bytes(first, report), *reading.causes]


def _is_same_model(named: str, checked: str) -> bool:
    if named.startswith(f"{checked}__"):  # ModelMesh adds a suffix of its own
        return True
    # A name that was read from an instance's has lost its last numbers, which may have been the model's own.
    return bool(re.fullmatch(rf"{re.escape(named)}(_\d+)*", checked))


def _behind(causes: list[Cause], faults: list[Finding]) -> list[Finding]:
    """The faults that could have caused the error, likeliest first."""
    codes = [cause.code for cause in causes]
    tensors = {cause.tensor for cause in causes}
    tied = [fault for fault in faults if fault.code in codes]
    return sorted(tied, key=lambda fault: (fault.tensor not in tensors, codes.index(fault.code)))


def _in_other_releases(causes: list[Cause], report: Report, check: Check) -> list[Cause]:
    """A request that today's rules take may be refused by an older or a newer server."""
    if report.server != "triton":
        return []
    for release, age in _OTHER_RELEASES.items():
        then = check(release)
        refusals = [fault for fault in then.findings if fault.outcome == "rejected"]
        if tied := _behind(causes, refusals):
            lead = f"the server is probably {age} release, such as {release}:"
            return [replace(cause, message=f"{lead} {marked(cause.message)}") for cause in _from_findings(tied, then)]
    return []


def _other_bytes(first: Cause, report: Report) -> Cause:
    message = f"{report.payload} passes the check, so the client must have sent something else"
    if os.path.exists(report.source or ""):
        message += f", or the server's model isn't the one in {report.source}"
    help = (
        f"The likely slip is {_SLIPS.get(first.code, _USUAL_SLIP)}. Pass the response to servedebug.check(), or use "
        "`servedebug proxy`, to see the real bytes."
    )
    return Cause(first.code, "other-bytes", message, help, model=report.model)
