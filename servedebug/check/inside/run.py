"""Run a request through a model on disk, and turn what happens into findings."""

from servedebug.check.inside.failures import not_per_row
from servedebug.check.inside.run_blame import Reruns
from servedebug.check.settle import Proof
from servedebug.core.advice import command, option
from servedebug.core.catalogue import Stage
from servedebug.core.findings import Effect
from servedebug.core.request import Request
from servedebug.core.text import quote
from servedebug.decode.mismatches import answer_mismatches
from servedebug.running.conversion import feeds_of
from servedebug.running.local import LocalModel
from servedebug.running.runner import CannotRun, Runner, RunOutcome
from servedebug.target.target import Target


def review(request: Request, target: Target) -> Proof:
    local = target.local
    assert isinstance(local, LocalModel)
    if local.model.file:
        return _through_a_graph(request, target, local.host.runner(local.model.file))
    try:
        result = local.answer(
            request, lambda result: answer_mismatches(result.outputs, request.signature, local.model, request)
        )
    except CannotRun as error:
        request.findings += error.findings
        return Proof()
    is_certain = _settles_all(request) and not any(finding.effect is Effect.UNKNOWN for finding in result.findings)
    request.findings += result.findings
    return Proof(runs=result.error is None and is_certain)


def _through_a_graph(request: Request, target: Target, runner: Runner) -> Proof:
    """The runtime gives the verdict. Following the graph only helps to say why, and adds its warnings."""
    from servedebug.check.inside import graph

    feeds = feeds_of(request)
    if request.signature is None or feeds is None:
        message = "the request wasn't run, as its tensors can't all be built"
        _not_run(request, message, "Correct the other findings first.")
        return graph.review(request, target.model)
    signature, asked = request.signature, [output["name"] for output in request.outputs]
    wanted = [spec.name for spec in signature.outputs if spec.name in asked]
    try:
        outcome = runner.run(signature, feeds, wanted)
    except CannotRun as error:
        message = f"the model can't be run here, as {error.reason}"
        _not_run(request, message, f"Only the server can run this request. Use {command('send')}.")
        return graph.review(request, target.model)
    if outcome.status in ("timeout", "crashed"):
        _report_no_answer(request, runner, outcome)
        return Proof()

    known_before = len(request.findings)
    foreseen = graph.review(request, target.model)
    predicted = [finding for finding in request.findings[known_before:] if finding.effect is Effect.REFUSED]
    if outcome.status == "ran":
        proof = _after_running(request, outcome)
    elif foreseen.confirmed or predicted:
        return foreseen
    else:
        proof = Reruns(request, feeds, lambda changed: runner.run(signature, changed, wanted)).report(outcome.error)
    return proof._replace(refuted=(*proof.refuted, *foreseen.refuted, *predicted), borne_out=foreseen.borne_out)


def _not_run(request: Request, message: str, help: str) -> None:
    request.add("unchecked", Effect.UNKNOWN, message, help, cause="not-run")


def _report_no_answer(request: Request, runner: Runner, outcome: RunOutcome) -> None:
    if outcome.status == "timeout":
        message = f"the model didn't finish within {runner.seconds:g} s"
        help = f"Send less, or raise {option('--timeout')}."
        request.add("model-failed", Effect.BREAKS, message, help, cause="timeout")
    else:
        message = f"the request crashed {runner.runtime.title} ({outcome.error}), and could take a server down"
        help = "Don't send it. Give every input the signature's shape."
        request.refuse("model-failed", message, help, cause="crash")


def _after_running(request: Request, outcome: RunOutcome) -> Proof:
    row_counts = {array.shape[:1] for array in outcome.outputs.values()}
    if request.form == "rows" and (len(row_counts) > 1 or () in row_counts):
        guesses = tuple(finding for finding in request.findings if finding.code == "unwritable-output")
        sizes = ", ".join(f"{quote(name)} is {list(array.shape)}" for name, array in outcome.outputs.items())
        request.findings.append(not_per_row(sizes))
        return Proof(refuted=guesses)
    return Proof(runs=_settles_all(request))


def _settles_all(request: Request) -> bool:
    """Where the server makes its own checks before the model, a run can't settle those."""
    open_before_the_model = (f for f in request.findings if f.outcome == "uncertain" and f.stage < Stage.MODEL)
    return not (request.rules.shape is Effect.REFUSED and any(open_before_the_model))
