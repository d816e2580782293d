"""An ensemble's error. Triton names the step that reads a bad tensor, and we name the one that wrote it."""

import json
import re
import shlex
from dataclasses import replace

from servedebug.core.advice import either, marked
from servedebug.core.cause import Cause
from servedebug.core.model import Model
from servedebug.core.text import listing
from servedebug.explain.origin import Origin


def trace_command(ensemble: str) -> str:
    return either(
        f"`servedebug trace REQUEST -m {shlex.quote(ensemble)}`",
        f"`servedebug.trace(request, model={json.dumps(ensemble)})`",
    )


def refused_by_step(cause: Cause, text: str, origin: Origin, ensemble: Model | None) -> Cause:
    """`cause` is why the step didn't take its inputs."""
    refusal = f"in {origin.phrase}: {marked(cause.message)}"
    wires = _wires_at_fault(cause, text, origin, ensemble)
    if ensemble is None or not wires:
        help = "That step gets its inputs from the ensemble, so an earlier step may be at fault, and not the request."
        return replace(cause, message=refusal, help=f"{marked(cause.help)} {help}")

    written_by = {shared: (step.model, own) for step in ensemble.steps for own, shared in step.outputs.items()}
    outputs = [written_by[wire] for wire in wires if wire in written_by]
    if not outputs:
        help = f"{marked(cause.help)} The step reads it straight from the request's {listing(wires)}."
        return replace(cause, message=refusal, help=help, request_at_fault=True)
    writers = list(dict.fromkeys(step for step, _ in outputs))
    if len(writers) > 1 or len(outputs) < len(wires):
        sources = [f'the step "{step}"' for step in writers] + ["the request"] * (len(outputs) < len(wires))
        help = f"{marked(cause.help)} That step's inputs come from {' and '.join(sources)}."
        return replace(cause, message=refusal, help=help)

    names = listing(own for _, own in outputs)
    deed = f"didn't give {names}" if cause.code == "missing-input" else f"wrote {names}"
    return replace(
        cause,
        message=f'the step "{writers[0]}" {deed}, and so "{origin.model}" refuses its inputs: {marked(cause.message)}',
        help=f'Make "{writers[0]}" return the names, types and shapes that its config declares. Triton blames '
        f'"{origin.model}", which only reads them.',
        model=writers[0],
        tensor=outputs[0][1] if len(outputs) == 1 else None,
    )


def _wires_at_fault(cause: Cause, text: str, origin: Origin, ensemble: Model | None) -> list[str]:
    """The ensemble's names for the inputs that the error speaks of, or for all of the step's if it names none."""
    steps = [step for step in ensemble.steps if step.model == origin.model] if ensemble else []
    wires = [wire for step in steps for wire in step.inputs.items()]
    missing = re.search(r"missing required input\(s\) \[([^\]]*)\]", text)
    named = re.findall(r"'([^']+)'", missing[1]) if missing else [cause.tensor]
    about = [shared for own, shared in wires if own in named] or [shared for _, shared in wires]
    return list(dict.fromkeys(about))
