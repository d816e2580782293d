"""An ensemble's error. Triton names the step that reads a bad tensor, and we name the one that wrote it."""

import json
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from servedebug.core.advice import either, marked
from servedebug.core.cause import Cause
from servedebug.core.model import Model, writer_of
from servedebug.core.text import listing
from servedebug.explain.origin import ErrorOrigin


def trace_command(ensemble: str) -> str:
    return either(
        f"`servedebug trace REQUEST -m {shlex.quote(ensemble)}`",
        f"`servedebug.trace(request, model={json.dumps(ensemble)})`",
    )


def ensembles_around(names: Sequence[str], ensemble_named: Callable[[str], Model | None]) -> list[Model]:
    """`names` go from the ensemble that was called inwards. Returns the innermost ones, as far as they are known."""
    known: list[Model] = []
    for name in names:
        model = (known[-1].parts.get(name) if known else None) or ensemble_named(name)
        known = [*known, model] if model else []
    return known


def refused_by_step(cause: Cause, text: str, origin: ErrorOrigin, around: list[Model]) -> Cause:
    """`cause` is why the step didn't take its inputs. `around` are the known ensembles that it is in, inwards."""
    refusal = f"in {origin.phrase}: {marked(cause.message)}"
    wires = _wires_at_fault(cause, text, origin, around[-1]) if around else []
    outputs = [writer for wire in wires if (writer := writer_of(wire, around))]
    # An inner ensemble's input is the request's only if the ensembles around that one are known too.
    if not wires or (len(outputs) < len(wires) and len(around) < len(origin.ensembles)):
        help = "That step gets its inputs from the ensemble, so an earlier step may be at fault, and not the request."
        return replace(cause, message=refusal, help=f"{marked(cause.help)} {help}")

    if not outputs:
        help = f"{marked(cause.help)} The step reads it straight from the request's {listing(wires)}."
        return replace(cause, message=refusal, help=help, request_at_fault=True)
    writers = list(dict.fromkeys(step for step, _ in outputs))
    if len(writers) > 1 or len(outputs) < len(wires):
        sources = [f'the step "{step}"' for step in writers]
        if len(outputs) < len(wires):
            sources.append("the request")
        help = f"{marked(cause.help)} That step's inputs come from {' and '.join(sources)}."
        return replace(cause, message=refusal, help=help)

    names = listing(own for _, own in outputs)
    deed, help = _deed(cause, text, names, origin.model)
    return replace(
        cause,
        message=f'the step "{writers[0]}" {deed}',
        help=f'{help} Triton blames "{origin.model}", which only reads it.',
        model=writers[0],
        tensor=outputs[0][1] if len(outputs) == 1 else None,
    )


def _deed(cause: Cause, text: str, names: str, reader: str | None) -> tuple[str, str]:
    """What the writer did, and what to do. The cause's own words are about a client's request, and would mislead."""
    if cause.code == "missing-input":
        return f'didn\'t give {names}, which "{reader}" needs', "Make it return each output under its config's name."
    if types := re.search(r"data-type is '(\w+)', but model '.*?' expects '(\w+)'", text):
        return f'wrote {names} as {types[1]}, and "{reader}" takes {types[2]}', "Cast it in that step."
    if shapes := re.search(r"Expected (\[[-0-9,]*\]), got (\[[-0-9,]*\])", text):
        return f'wrote {names} as {shapes[2]}, and "{reader}" takes {shapes[1]}', "Give it that shape in that step."
    if limit := re.search(r"batch-size must be <= (\d+)", text):
        help = "Make that step keep the batch axis first, and give no more rows than that."
        return f'wrote {names} with more than the {limit[1]} rows that "{reader}" takes', help
    if sizes := re.search(r"byte size mismatch .*?Expected (\d+), got (\d+)", text):
        help = "Look at how many rows that step gives: none, or several for a step that doesn't batch."
        return f'wrote {names} with {sizes[2]} bytes, and "{reader}" takes {sizes[1]}', help
    help = "Make it return the names, types and shapes that its config declares."
    return f'wrote {names}, and so "{reader}" refuses its inputs: {marked(cause.message)}', help


def _wires_at_fault(cause: Cause, text: str, origin: ErrorOrigin, ensemble: Model) -> list[str]:
    """The ensemble's names for the inputs that the error speaks of, or for all of the step's if it names none."""
    steps = [step for step in ensemble.steps if step.model == origin.model]
    wires = [wire for step in steps for wire in step.inputs.items()]
    missing = re.search(r"missing required input\(s\) \[([^\]]*)\]", text)
    named = re.findall(r"'([^']+)'", missing[1]) if missing else [cause.tensor]
    about = [shared for own, shared in wires if own in named] or [shared for _, shared in wires]
    return list(dict.fromkeys(about))
