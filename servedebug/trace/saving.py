"""`trace --save`: each step's tensors as .npz files, and an index of them that `compare` reads."""

import json
import os
import re
from contextlib import suppress

from servedebug.compare.traces import INDEX, MARK, read_index
from servedebug.core.errors import UsageError
from servedebug.core.output import Output
from servedebug.core.result import Result
from servedebug.formats.writing import refuse_unwritable, write_atomically
from servedebug.trace.result import Trace
from servedebug.transport.credentials import scrub_document


def prepare(folder: str) -> list[str]:
    """Before anything is sent. The folder must be new, empty or an earlier trace. Returns the files to be replaced."""
    if not os.path.exists(folder):
        refuse_unwritable(folder.rstrip(os.sep))
        return []
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is a file, and a trace is saved as a folder. Name another.", "unwritable-file")
    refuse_unwritable(os.path.join(folder, INDEX))
    ours = _earlier_files(folder)
    is_in_the_way = re.compile(rf"{INDEX}|[0-9]+-.*\.(in|out)puts\.npz").fullmatch
    for name in filter(is_in_the_way, sorted(os.listdir(folder))):
        if os.path.join(folder, name) not in ours:
            message = f"{folder} has a {name} that no trace of ours wrote. Nothing was changed; name another folder."
            raise UsageError(message, "unwritable-file")
    return ours


def _earlier_files(folder: str) -> list[str]:
    steps = read_index(folder)
    if steps is None:
        return []
    return [os.path.join(folder, INDEX), *(path for step in steps for path in (step.inputs, step.outputs) if path)]


def _first_of_each_name(tensors: list[Output]) -> list[Output]:
    by_name: dict[str, Output] = {}
    for tensor in tensors:
        by_name.setdefault(tensor.name, tensor)
    return list(by_name.values())


def save(trace: Trace, folder: str) -> None:
    """An earlier trace in the folder is replaced whole, so that none of its files passes for this one's."""
    earlier = _earlier_files(folder)
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise UsageError(f"can't make {folder}: {error.strerror}. Name another folder.", "unwritable-file") from None

    entries, written = [], [INDEX]
    steps = [*trace.steps, *filter(None, [trace.refused])]
    for number, step in enumerate(steps, 1):
        stem = f"{number:0{len(str(len(steps)))}}-" + re.sub(r"[^\w.-]", "_", step.model)[:100]
        entry: dict[str, object] = {"model": step.model, "is_ensemble": step.is_ensemble, "error": step.error}
        for side, tensors in (("inputs", step.inputs), ("outputs", step.outputs)):
            if tensors:
                entry[side] = name = f"{stem}.{side}.npz"
                Result(_first_of_each_name(tensors)).save(os.path.join(folder, name))
                written.append(name)
        entries.append(entry)
    index = {MARK: 1, "model": trace.model, "steps": entries}
    write_atomically(os.path.join(folder, INDEX), json.dumps(scrub_document(index), indent=1).encode() + b"\n")

    for path in earlier:
        if os.path.basename(path) not in written:
            with suppress(OSError):
                os.remove(path)
