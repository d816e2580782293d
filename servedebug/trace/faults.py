"""What is wrong with a step or with the ensemble, in words."""

from collections.abc import Sequence
from dataclasses import replace

from servedebug.core.advice import command, marked
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Model
from servedebug.core.output import Output
from servedebug.core.request import Request, Rules
from servedebug.core.text import listing, plural, quote
from servedebug.decode.mismatches import answer_mismatches, mismatch
from servedebug.diagnosis.crossed_wires import crossings
from servedebug.running.ensembles import DEADLOCK
from servedebug.running.findings import with_places
from servedebug.running.messages import Answer, Query, RunFailure
from servedebug.trace.lineage import RowChange

ROW_FOR_ROW = "Give one row for each row, in order."


def mismatches(model: Model, query: Query, outputs: list[Output]) -> list[Finding]:
    """Where an answer breaks the model's own config. A step may change the number of rows."""
    asked = Request(Rules("Triton"), outputs=[{"name": name} for name in query.outputs])
    found = answer_mismatches(outputs, model.signatures[0], model, asked)
    return [finding for finding in found if finding.cause != "output-rows"]


def broken_promises(model: Model, answer: Answer, found: list[Finding], reader: Model | None = None) -> list[Finding]:
    """The mismatches as a step's faults. The first says that the server's error would name `reader` instead."""
    faults = with_places([_in_a_steps_terms(model, finding) for finding in found], answer)
    if reader is None:
        return faults
    first, *others = faults
    help = f"{marked(first.help)} Triton blames {quote(reader.name)}, which only reads it."
    return [replace(first, help=help), *others]


def _in_a_steps_terms(model: Model, finding: Finding) -> Finding:
    gives, help = f"{quote(model.name)} gives", marked(finding.help)
    message = f"{gives} {quote(finding.tensor)} as {finding.actual}, and its config says {finding.expected}"
    if finding.cause == "absent-output":
        message = f"{gives} no {quote(finding.tensor)}, which its config declares"
    elif model.steps:
        help = "The step that writes it keeps to its own config, which allows more. Make the two configs agree."
    elif finding.cause == "output-dtype" and model.platform == "python" and finding.expected != "bytes":
        help = f"Cast it in model.py with astype(np.{finding.expected})."
    return replace(finding, effect=Effect.RUNS_WRONG, message=message, help=help)


def changed_rows(change: RowChange, help: str, expected: str | None = None) -> Finding:
    """Without `expected`, the step should have kept the number of rows that it got."""
    gave = plural(change.gave, "row")
    message = f"{quote(change.step)} gives {quote(change.output)} with {gave}"
    if change.got is not None:
        message += f", and it got {change.got:,}"
    if expected is None:
        expected = "other rows" if change.got is None else plural(change.got, "row")
    return mismatch(change.output, message, help, "output-rows", (expected, gave), is_error=True)


def batch_out_of_range(change: RowChange, reader: Model) -> Finding:
    limit = plural(reader.max_batch_size or 0, "row")
    help = f"{quote(reader.name)} takes at most {limit}, and refuses it. Give fewer, or raise its max_batch_size."
    if not change.gave:
        help = (
            f"{quote(reader.name)} then refuses it, as Triton takes no empty batch. If there may rightly be no rows, "
            "give one as a placeholder, or call that model from this step's code only when there are some."
        )
    return changed_rows(change, help, f"1 to {limit}")


def refused_inputs(reader: Model, failure: RunFailure, writers: Sequence[str | None]) -> Finding:
    """No step broke its config, and `reader` still doesn't take what `writers` gave it."""
    help = "The ensemble passes that input on as it was sent, so change the request."
    if writers:
        help = (
            f"That comes from {listing(str(writer) for writer in writers)}, whose config allows it. Change that step "
            f"to give what {quote(reader.name)} takes, or send a request that leads to that."
        )
    message = f"{quote(reader.name)} refuses its inputs: {failure.summary}"
    return Finding("model-failed", Effect.REFUSED, message, help, cause="step-refuses")


def refused_values(finding: Finding) -> Finding:
    """A step's error, where it is about the request's own values."""
    help = "The step refuses the request's values, with INVALID_ARG. Change them as it says, or else the step's rule."
    return replace(finding, help=help) if finding.severity == "error" else finding


def crossed_wires(ensemble: Model) -> list[Finding]:
    """No step's answer shows these, as each step keeps to its config."""
    help = f"Exchange the two values in the config.pbtxt of {quote(ensemble.name)}."
    found = crossings(list(ensemble.steps), {spec.name for spec in ensemble.outputs})
    return [Finding("ensemble-wiring", Effect.ALTERED, each.message, help, tensor=each.end) for each in found]


def unanswerable(query: Query, failure: RunFailure) -> Finding:
    """No step failed, and the ensemble still has no answer."""
    help = f"Run {command('lint')} on the repository, and check the ensemble's config."
    if failure.summary == DEADLOCK and query.outputs:
        help = "Ask for all of its outputs. Triton skips a step whose outputs aren't asked for, though others need it."
    message = f"{quote(failure.model)} gives no answer: {failure.summary}"
    return Finding("model-failed", Effect.REFUSED, message, help, cause="no-step-fails")
