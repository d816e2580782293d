"""List columns that travel as flat values and offsets, as Merlin's do."""

from typing import Any, NamedTuple

import numpy as np

from servedebug.core.findings import AboutTensor, Effect
from servedebug.core.repairs import Change, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.text import plural, quote
from servedebug.core.values import INT, Array, first_of


class RaggedPair(NamedTuple):
    name: str
    values: Tensor
    offsets: Tensor
    total: int
    marks: Array


def pairs(request: Request) -> list[RaggedPair]:
    by_spec = {tensor.spec.name: tensor for tensor in request.tensors if tensor.spec}
    found = []
    for column in request.signature.ragged_columns() if request.signature else ():
        values, offsets = by_spec.get(column.values.name), by_spec.get(column.offsets.name)
        if values and offsets and values.values and offsets.values and offsets.values.present <= {INT}:
            found.append(RaggedPair(column.name, values, offsets, values.values.count, offsets.values.array("int64")))
    return found


def row_lengths(pair: RaggedPair) -> Array | None:
    """None if the offsets don't divide the values."""
    marks = pair.marks
    if marks.size and marks[0] == 0 and marks[-1] == pair.total and (np.diff(marks) >= 0).all():
        return np.diff(marks)
    if pair.offsets.spec and not pair.offsets.spec.name.endswith("__offsets"):
        # Older exports take true lengths, or offsets without the last.
        if marks.sum() == pair.total and (marks >= 0).all():
            return marks
        lengths = np.diff(marks, append=pair.total)
        return lengths if marks.size and marks[0] == 0 and (lengths >= 0).all() else None
    return None


def check(request: Request) -> None:
    sound = []
    for pair in pairs(request):
        lengths = row_lengths(pair)
        if lengths is None:
            _report(request, pair)
        else:
            sound.append((pair, lengths))
    for pair, lengths in sound[1:]:
        first, expected = sound[0]
        where: AboutTensor = {"tensor": pair.offsets.key, "path": pair.offsets.data}
        if lengths.size != expected.size:
            message = (
                f"{quote(pair.name)} has {plural(lengths.size, 'row')}, and {quote(first.name)} has {expected.size:,}"
            )
            request.add(
                "wrong-offsets",
                Effect.BREAKS,
                message,
                "Give every list column the same rows.",
                cause="row-count",
                **where,
            )
        elif differ := first_of(lengths != expected):
            row = differ[0]
            message = (
                f"row {row} of {quote(pair.name)} has {plural(lengths[row], 'value')}, "
                f"and that of {quote(first.name)} has {expected[row]}"
            )
            help = "If the lists describe the same events, make them equally long."
            request.warn("inputs-disagree", message, help, cause="row-lengths", count=differ[1], **where)
    per_row = [
        t
        for t in request.tensors
        if t.spec and t.shape and t.spec.shape in ((-1,), (-1, 1)) and "__" not in t.spec.name
    ]
    for tensor in per_row if sound else ():
        rows, have = sound[0][1].size, (tensor.shape or (0,))[0]
        if have != rows and not any(f.code == "inputs-disagree" and f.tensor == tensor.key for f in request.findings):
            message = f"{quote(tensor.label)} has {plural(have, 'row')}, and {quote(sound[0][0].name)} has {rows:,}"
            help = "Send one value for each row of the list columns."
            request.warn(
                "inputs-disagree", message, help, cause="row-count", tensor=tensor.key, path=tensor.field("shape")
            )


def _report(request: Request, pair: RaggedPair) -> None:
    marks, name = pair.marks, quote(pair.offsets.label)
    falls = first_of(np.diff(marks) < 0)
    mended: Any = None
    index = 0
    if marks.size and marks[0] != 0 and marks.sum() == pair.total and (marks >= 0).all():
        cause, problem = "lengths-as-offsets", "holds the rows' lengths, not their offsets"
        mended = np.concatenate([[0], np.cumsum(marks)])
    elif not marks.size or marks[0] != 0:
        cause, problem = "bad-start", "doesn't start at 0"
        if marks.size and marks[-1] == pair.total and marks[0] > 0 and not falls:
            mended = np.concatenate([[0], marks])
    elif falls:
        index = falls[0] + 1
        cause, problem = "falling", f"falls from {marks[index - 1]} to {marks[index]}"
    else:
        index = marks.size - 1
        cause, problem = (
            "bad-end",
            f"ends at {marks[-1]}, and {quote(pair.values.label)} has {plural(pair.total, 'value')}",
        )
        if marks[-1] < pair.total:
            mended = np.append(marks, pair.total)
    mend = None
    if mended is not None:
        mend = repair(f"rebuilt {name} ({cause})", Change(pair.offsets.name, "replace", (mended.tolist(),)), safe=False)
    assert pair.offsets.values is not None
    request.add(
        "wrong-offsets",
        Effect.BREAKS,
        f"{name} {problem}",
        "Send [0, *numpy.cumsum(lengths)]: one more entry than there are rows, ending at the number of values.",
        cause=cause,
        tensor=pair.offsets.key,
        path=pair.offsets.path_of(pair.offsets.values.path_of(index)) if marks.size else pair.offsets.data,
        repair=mend,
    )
