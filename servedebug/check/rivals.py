"""Where no server was seen or named, hold the guessed one's errors against the others that speak its protocol."""

from dataclasses import replace

from servedebug.check.matching import compare
from servedebug.core.advice import marked, option
from servedebug.core.catalogue import Stage
from servedebug.core.findings import Effect, Finding, has_errors
from servedebug.core.wire import CONTENT_TYPE, Wire
from servedebug.servers.fronts import Rival, rivals_of
from servedebug.target.target import Target

# Repairing these puts the body into one server's format, which the real one may then refuse or misread.
_ABOUT_THE_FORMAT = ("wrong-envelope", "unsupported-dtype")


def weighed(findings: list[Finding], wire: Wire, target: Target) -> list[Finding]:
    """The findings about a body, with no errors among them if another server may take it as it is."""
    if target.front or wire.rpc or not has_errors(findings):
        return findings
    if _is_on_its_usual_port(target) or any(finding.stage is Stage.SYNTAX for finding in _errors(findings)):
        return findings
    if target.server is None and wire.header(CONTENT_TYPE) is None:
        return findings  # nothing says that the body is meant as anything but JSON
    for rival in rivals_of(target.server):
        if _takes(rival, wire, target):
            return [_in_doubt(finding, rival, target) for finding in findings]
    return findings


def _errors(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def _is_on_its_usual_port(target: Target) -> bool:
    return target.server is not None and target.link is not None and target.link.address.port in target.server.ports


def _takes(rival: Rival, wire: Wire, target: Target) -> bool:
    request = rival.server.requests.parse(wire, rival.model, target.route)
    compare(request, None)
    rival.server.requests.review(request, rival.model)
    return not has_errors(request.findings)


def _in_doubt(finding: Finding, rival: Rival, target: Target) -> Finding:
    """A warning where the path or the body hints at a server that refuses it, and a note where nothing does."""
    if finding.severity != "error":
        return finding
    mend = finding.repair
    if mend and finding.code in _ABOUT_THE_FORMAT:
        mend = mend._replace(safe=False)
    effect, guessed = Effect.UNKNOWN, "a server that takes only JSON"
    if target.server:
        effect, guessed = Effect.RISKY, target.server.title
    help = (
        f"No server was seen, and {rival.title} may take this as it is; {option('--server')} names yours. "
        f"For {guessed}: {marked(finding.help)}"
    )
    return replace(finding, effect=effect, help=help, repair=mend)
