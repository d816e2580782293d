"""Two wires of an ensemble that each end at the other's name. Triton takes them if their types and shapes agree."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from servedebug.core.model import EnsembleStep
from servedebug.core.text import bare, quote

_MOST_WIRES = 64  # of one step, as each pair is compared


class Crossing(NamedTuple):
    place: int  # of the step, in the config
    side: str  # "input" or "output"
    key: str  # of the first of the two entries in that side's map
    end: str  # the name at that wire's end
    message: str


def crossings(steps: list[EnsembleStep], outputs: set[str]) -> Iterator[Crossing]:
    """Among the inputs of each step, and among those of the ensemble's `outputs` that it writes."""
    origins = {shared: own for step in steps for own, shared in step.outputs.items()}
    for place, step in enumerate(steps):
        fed = [(own, origins.get(shared, shared), own) for own, shared in step.inputs.items()]
        given = [(own, own, shared) for own, shared in step.outputs.items() if shared in outputs]
        for side, whose, wires in (("input", "the inputs of", fed), ("output", "the outputs from", given)):
            for key, end, words in _crossed(wires):
                message = f"two wires are crossed in {whose} the step {quote(step.model)}: {words}"
                yield Crossing(place, side, key, end, message)


def _crossed(wires: list[tuple[str, str, str]]) -> Iterator[tuple[str, str, str]]:
    """Each wire is its key in the map, the name at its start, and the name at its end."""
    renamed = [(key, start, end) for key, start, end in wires[:_MOST_WIRES] if bare(start) != bare(end)]
    for (key, start, end), (_, other_start, other_end) in combinations(renamed, 2):
        if (bare(start), bare(other_start)) == (bare(other_end), bare(end)) and not _is_generic(end):
            yield key, end, f"{quote(start)} goes into {quote(end)}, and {quote(other_start)} into {quote(other_end)}"


def _is_generic(name: str) -> bool:
    """A name such as INPUT0 or b tells a position and no meaning, and positions are exchanged on purpose."""
    stem = bare(name).rstrip("0123456789")
    return len(stem) < 2 or stem in ("input", "output", "in", "out", "arg", "args")
