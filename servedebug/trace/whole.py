"""Send the request to the ensemble itself. The server's own answer outranks what its steps gave one by one."""

from dataclasses import replace

import numpy as np

from servedebug.core.findings import Effect, Finding
from servedebug.core.output import Output
from servedebug.core.text import one_line, quote
from servedebug.running.conversion import output_of
from servedebug.running.messages import Query
from servedebug.trace.parts import Live
from servedebug.trace.result import Trace

_CAUSE = "whole-differs"


def hold_against_the_whole(trace: Trace, ensemble: Live, query: Query) -> None:
    """Adds a finding to the trace if the two differ, and otherwise a note."""
    whole = ensemble.call(query)
    if whole.answer.failure and trace.finished:
        for finding in whole.findings:
            message = f"each step answers when it is called alone, but {finding.message}"
            trace.findings.append(replace(finding, message=message, cause=_CAUSE))
        return
    if whole.answer.failure:
        trace.notes.append("the whole request, sent to the ensemble, fails too")
        return

    difference = _difference(trace.outputs, [output_of(tensor) for tensor in whole.answer.outputs])
    if not trace.finished:
        difference = "it succeeds"
    if difference is None:
        trace.notes.append("the whole request, sent to the ensemble, gets the same answer")
        return
    message = f"the whole request gets another answer than the steps gave one by one: {difference}"
    help = "A step may be random, keep state between requests, or depend on the requests that it is batched with."
    trace.findings.append(Finding("suspect-output", Effect.ALTERED, message, help, cause=_CAUSE))


def _difference(by_steps: list[Output], whole: list[Output]) -> str | None:
    own = {output.name: output for output in by_steps}
    if own.keys() != {output.name for output in whole}:
        return "it has other outputs"
    if all(np.array_equal(output.data, own[output.name].data) for output in whole):
        return None  # the usual case, which needs none of the tolerances or their imports

    from servedebug.compare.differences import Limits
    from servedebug.compare.outputs import compared
    from servedebug.compare.pairing import chosen_pairs

    for output in compared(chosen_pairs(by_steps, whole, ()), whole, Limits(), True):
        if not output.ok:
            return f"{quote(output.name)} differs, as {one_line(output.message, 100)}"
    return None
