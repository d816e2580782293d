"""An error text as cause and remedy, tied to the request or the model's files where those are given."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from servedebug.check.report import Report
from servedebug.core.catalogue import CODES, Stage
from servedebug.core.cause import Cause
from servedebug.core.findings import Finding, faults_in
from servedebug.explain.causes import SERVER_ERRORS, Reading, read_error
from servedebug.explain.result import Explanation

# Judges the payload by the rules of a release, or by those of the target itself for None.
Check = Callable[[str | None], Report]

_OF_THE_BODY = (Stage.FRAMING, Stage.SYNTAX, Stage.ENVELOPE, Stage.TENSOR)
_HANG_ON_THE_HOST = ("too-large", "invalid-parameter", "wrong-sequence")  # its flags, shared memory or state
_SLIPS = {
    "double-encoded": "json=json.dumps(body), which encodes it twice",
    "invalid-json": "data=body or str(body) in place of json=body, or a shell that changed the quotes",
    "wrong-envelope": "json=json.dumps(body), or sending a part of the body",
    "wrong-header": "a missing Content-Type or Content-Encoding header",
    "wrong-framing": "curl's -d in place of --data-binary, or a stale length header",
}
_USUAL_SLIP = "code that changes the data on its way, such as tolist() on another array, or an older file"


def text_of(error: Any) -> str:
    """The words of a response, of an exception that holds one, or of anything else."""
    if hasattr(error, "status_code") and hasattr(error, "content"):
        failed = error.status_code >= 300 or b'"error"' in error.content[:200]
        body = error.content.decode(errors="replace") if failed else ""
        return f"{body}\n<Response [{error.status_code}]>"
    if hasattr(getattr(error, "response", None), "status_code"):
        return text_of(error.response)
    if hasattr(error, "as_numpy"):
        return "<Response [200]>"
    if isinstance(error, bytes):
        return error.decode(errors="replace")
    if isinstance(error, BaseException):  # some patterns need the class, as a traceback prints it
        return f"{type(error).__name__}: {error}"
    return str(error)


def explain_text(text: str, kind: str | None, spec: str | None = None, check: Check | None = None) -> Explanation:
    reading = read_error(text, kind)
    if spec:
        reading = reading._replace(causes=_placed(reading.causes, spec))
    causes = _with_payload(reading, check) if check else reading.causes
    return Explanation(causes, recognized=bool(reading.causes))


def _placed(causes: list[Cause], spec: str) -> list[Cause]:
    """Point each model's likeliest load fault at its line."""
    finders = [module.place_of for module in SERVER_ERRORS.values() if hasattr(module, "place_of")]
    placed, seen = [], set()
    for cause in causes:
        if cause.is_of_loading and cause.model not in seen:
            seen.add(cause.model)
            found = (find(spec, cause.model, _names_in(cause), cause.code) for find in finders)
            cause = _at(cause, next(filter(None, found), None))
        placed.append(cause)
    return placed


def _names_in(cause: Cause) -> list[str]:
    """What to look for in a config, most telling first: the tensor, quoted names, then fields and values."""
    quoted = re.findall(r'"([^"]+)"', cause.message)
    fields = re.findall(r"\$\{\w+\}|\b\w+_\w+\b", cause.message)
    return [name for name in (cause.tensor, *quoted, *fields) if name and name != cause.model]


def _at(cause: Cause, finding: Finding | None) -> Cause:
    if finding is None:
        return cause
    if (
        finding.code == cause.code and finding.severity != "note"
    ):  # it has read the files, so it knows the line to write
        cause = cause._replace(help=finding.help)
    return _located(cause, finding, finding.file)


def _located(cause: Cause, finding: Finding, file: str | None) -> Cause:
    place = f"{file}:{finding.line}:{finding.column}" if finding.line else file
    return cause._replace(
        message=f"{cause.message} ({place})",
        file=file,
        line=finding.line,
        column=finding.column,
        excerpt=finding.excerpt[0] if finding.excerpt else None,
    )


def _from_findings(findings: Iterable[Finding], report: Report) -> list[Cause]:
    causes = []
    for finding in findings:
        cause = Cause(finding.code, finding.cause, finding.message, finding.help, finding.tensor, report.model)
        causes.append(_located(cause, finding, report.location if finding.line else report.payload))
    return causes


def _with_payload(reading: Reading, check: Check) -> list[Cause]:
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
        return [first._replace(message=f"{where}: {first.message}"), *rest]
    if not reading.at_the_door or CODES[first.code].stage not in _OF_THE_BODY:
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
    for release, age in getattr(SERVER_ERRORS.get(report.server or ""), "OTHER_RELEASES", {}).items():
        then = check(release)
        refusals = [fault for fault in then.findings if fault.outcome == "rejected"]
        if tied := _behind(causes, refusals):
            lead = f"the server is probably {age} release, such as {release}:"
            return [cause._replace(message=f"{lead} {cause.message}") for cause in _from_findings(tied, then)]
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
