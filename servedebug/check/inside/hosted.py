"""Run a request through a Python model or an ensemble, and turn what happens into findings."""

from servedebug.check.inside.run import Runs
from servedebug.check.settle import Proof
from servedebug.core.findings import Effect
from servedebug.core.request import Request
from servedebug.running import CannotRun
from servedebug.running.local import Local
from servedebug.target.target import Target


def review(request: Request, target: Target) -> Proof:
    assert isinstance(target.local, Local)
    if target.local.model.file:
        runs = Runs(target.local.host.seconds)
        runs._runners[target.local.model.file] = target.local.host.runner(target.local.model.file)
        return runs.review(request, target)
    try:
        result = target.local.answer(request, lambda result: [])
    except CannotRun as error:
        request.findings += error.findings
        return Proof()
    request.findings += result.findings
    is_certain = not any(finding.effect is Effect.UNKNOWN for finding in result.findings)
    return Proof(runs=result.error is None and is_certain)
