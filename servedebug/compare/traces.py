"""Two folders that `trace --save` wrote: the first step at which they part."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from servedebug.compare.outputs import Criteria, of_answers
from servedebug.compare.result import Comparison, OutputComparison
from servedebug.compare.saved_side import SavedSide
from servedebug.core.advice import option
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.text import one_line, plural, quote
from servedebug.decode.api import decode
from servedebug.formats.files import read_text

INDEX, MARK = "trace.json", "servedebug_trace"


class SavedStep(NamedTuple):
    model: str
    is_ensemble: bool
    inputs: str | None  # the path of its file
    outputs: str | None
    error: str | None


def read_index(folder: object) -> list[SavedStep] | None:
    """None unless the folder holds a saved trace."""
    if not isinstance(folder, str | os.PathLike) or not os.path.isfile(os.path.join(folder, INDEX)):
        return None
    path = os.path.join(folder, INDEX)
    text = read_text(path)
    if MARK not in text:
        return None
    try:
        return steps_in(text, os.fspath(folder))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise unreadable(f"{path} is damaged. Remove the folder, and save the trace again.") from None


def steps_in(text: str, folder: str) -> list[SavedStep]:
    steps = []
    for entry in json.loads(text)["steps"]:
        names = [entry.get(side) for side in ("inputs", "outputs")]
        # Saving again removes these files, so they must be in the folder itself.
        if any(name is not None and (os.path.basename(name) != name or not name.endswith(".npz")) for name in names):
            raise ValueError
        inputs, outputs = (name and os.path.join(folder, name) for name in names)
        error = entry.get("error") and str(entry["error"])
        steps.append(SavedStep(str(entry["model"]), bool(entry.get("is_ensemble")), inputs, outputs, error))
    return steps


def of_traces(a: object, b: object, criteria: Criteria) -> Comparison | None:
    """None unless a side is a saved trace."""
    ours, theirs = read_index(a), read_index(b)
    if ours is None and theirs is None:
        return None
    if not ours or not theirs:
        raise UsageError("a saved trace is compared with another. Pass two such folders, or one step's .npz file.")
    if criteria.names:
        raise UsageError(f"two traces are compared at every tensor. Leave out {option('--output')}.")
    labels = str(a), str(b)
    pairs = _paired([step for step in ours if not step.is_ensemble], [step for step in theirs if not step.is_ensemble])
    comparison = Comparison(*labels, None, [])
    for agreeing, (one, other) in enumerate(pairs):
        comparison = _of_step(one, other, labels, criteria)
        comparison.a, comparison.b = labels
        if not comparison.ok:
            comparison.step = next(step.model for step in (one, other) if step)
            if agreeing:
                comparison.notes.append(
                    f"the {plural(agreeing, 'step')} before it {'agree' if agreeing > 1 else 'agrees'}"
                )
            return comparison
    comparison.help = None
    comparison.notes.append(
        f"the traces agree at each of {plural(len(pairs), 'step')}; these are the last one's outputs"
    )
    return comparison


def _paired(ours: list[SavedStep], theirs: list[SavedStep]) -> list[tuple[SavedStep | None, SavedStep | None]]:
    """By name. Those that are left pair up in order, as where a step was swapped for another export of it."""
    left = list(theirs)
    namesakes = []
    for step in ours:
        match = next((other for other in left if other.model == step.model), None)
        namesakes.append(match)
        if match:
            left.remove(match)
    rest = iter(left)
    pairs: list[tuple[SavedStep | None, SavedStep | None]] = []
    for step, match in zip(ours, namesakes):
        pairs.append((step, match or next(rest, None)))
    return pairs + [(None, step) for step in rest]


def _of_step(one: SavedStep | None, other: SavedStep | None, labels: tuple[str, str], criteria: Criteria) -> Comparison:
    if one is None or other is None:
        return _parted(labels, one or other, f"only {'A' if one else 'B'} has this step")
    if one.inputs and other.inputs:
        comparison = _of_files(one.inputs, other.inputs, criteria)
        if not comparison.ok:
            comparison.of_inputs = True
            comparison.notes.append("these are the step's inputs, so the requests or the wiring differ")
            return comparison
    if one.outputs and other.outputs:
        return _of_files(one.outputs, other.outputs, criteria)
    silent = [(side, step) for side, step in (("A", one), ("B", other)) if not step.outputs]
    error = one_line(silent[0][1].error or "it has no outputs")
    return _parted(labels, one, f"it gave no answer in {' or '.join(side for side, _ in silent)}: {error}")


def _of_files(ours: str, theirs: str, criteria: Criteria) -> Comparison:
    a, b = (SavedSide(path, decode(Path(path)).outputs) for path in (ours, theirs))
    return of_answers(a, b, None, criteria)


def _parted(labels: tuple[str, str], step: SavedStep | None, message: str) -> Comparison:
    name = step.model if step else ""
    help = f"Run `servedebug trace` on that side, and look at {quote(name)}."
    return Comparison(*labels, None, [OutputComparison(name=name, ok=False, message=message, help=help)])
