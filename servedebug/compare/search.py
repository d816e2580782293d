"""--find-cause: which change to the payload makes B give A's answer."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from servedebug.compare import differences
from servedebug.compare.differences import Pair
from servedebug.compare.outputs import Criteria, chosen_pairs
from servedebug.compare.preprocessing import Inputs, Variant, applied, variants
from servedebug.compare.result import Search
from servedebug.core.errors import RequestError
from servedebug.core.output import Output
from servedebug.core.text import plural

MOST_REQUESTS = 50
_NEARLY = 0.2  # of the distance between the answers to the unchanged payload


class Plan(NamedTuple):
    inputs: Inputs
    variants: list[Variant]
    plain_requests: int  # with the payload as it is: one for each side that is a model
    complete: bool  # no variant was left out

    @property
    def most_requests(self) -> int:
        return self.plain_requests + len(self.variants)


def plan_for(inputs: Inputs, plain_requests: int) -> Plan:
    room = MOST_REQUESTS - plain_requests
    found = list(islice(variants(inputs), room + 1))
    return Plan(inputs, found[:room], plain_requests, len(found) <= room)


def search(
    plan: Plan,
    expected: Sequence[Output],
    unchanged: Sequence[Output],
    ask: Callable[[Inputs], list[Output]],
    criteria: Criteria,
) -> Search:
    """`unchanged` is B's answer to the payload as it is, and `ask` gets its answer to other inputs."""
    pairs = chosen_pairs(expected, unchanged, criteria.names)
    if _agree(pairs, criteria):
        return Search(plan.plain_requests, "B already gives A's answer", changes=())
    if not all(a and b and differences.comparable(a.data, b.data) for a, b in pairs):
        help = "Compare answers of one shape, to the same samples. --output picks among several."
        return Search(plan.plain_requests, "no change was tried, as none can alter an output's shape", help)

    telling = any(a and _is_telling(a) for a, _ in pairs)
    matches, distances, refused, sent = [], {}, 0, plan.plain_requests
    for variant in plan.variants:
        sent += 1
        try:
            answered = chosen_pairs(expected, ask(applied(variant, plan.inputs)), criteria.names)
        except RequestError:  # such as ids out of range, after a swap
            refused += 1
            continue
        if _agree(answered, criteria):
            if telling:
                return _reproduced(variant, sent)
            matches.append(variant)
        distances[variant] = _distance(answered)
    if matches:
        return _by_chance(matches, sent)
    nearest = min(distances, key=distances.__getitem__, default=None)
    if nearest and distances[nearest] < _NEARLY * _distance(pairs):
        return _nearly(nearest, 1 - distances[nearest] / _distance(pairs), sent)
    return _nothing(plan, refused, sent)


def _agree(pairs: list[Pair], criteria: Criteria) -> bool:
    return all(a and b and differences.agree(a.data, b.data, criteria.limits.between(a, b)) for a, b in pairs)


def _is_telling(output: Output) -> bool:
    """Whether a match can't be luck, as it can with a class, a label or a saturated score."""
    data = output.data
    if differences.is_text(data):
        return sum(len(str(item)) for item in data.flat) > 100
    finite = differences.widened(data[np.isfinite(data)])
    return bool((np.abs(finite - np.round(finite)) > 1e-3).any()) or len(np.unique(np.round(finite))) >= 8


def _distance(pairs: list[Pair]) -> float:
    """The largest difference in any output, over the size of its values."""
    farthest = 0.0
    for a, b in pairs:
        if not (a and b and differences.comparable(a.data, b.data)):
            return np.inf
        gap = differences.measure(a.data, b.data, differences.EXACT)
        if gap.not_finite:
            return np.inf
        if gap.max_abs and a.data.dtype.kind == "f":
            farthest = max(farthest, gap.max_abs / (float(np.nanmax(np.abs(a.data))) or 1.0))
    return farthest


def _words(variant: Variant) -> str:
    return ", then ".join(dict.fromkeys(change.words for change in variant))


def _code(variant: Variant) -> str:
    return "; ".join(change.code for change in variant)


def _reproduced(variant: Variant, sent: int, help: str = "Make that change where the request is built.") -> Search:
    labels = tuple(dict.fromkeys(change.label for change in variant))
    return Search(sent, f"B gives A's answer after {_words(variant)}", help, labels, _code(variant))


def _by_chance(matches: list[Variant], sent: int) -> Search:
    help = "A holds little more than a class, which a change can match by chance. Confirm it with raw scores."
    if len(matches) == 1:
        return _reproduced(matches[0], sent, help)
    return Search(sent, f"{len(matches)} different changes give A's answer, the first by {_words(matches[0])}", help)


def _nearly(variant: Variant, share: float, sent: int) -> Search:
    message = f"no change gives A's answer, but {_words(variant)} removes {int(share * 100)}% of the difference"
    help = "The rest may be another way of resizing, or another precision. A wider --rtol or --atol allows for it."
    return Search(sent, message, help, code=_code(variant))


def _nothing(plan: Plan, refused: int, sent: int) -> Search:
    help = "Suspect the weights, the model's version, or a step that isn't tried, such as resizing or tokenizing."
    if not plan.variants:
        return Search(sent, "the payload has no picture, no floats and no two inputs of one shape to change", help)
    tried = plural(len(plan.variants), "usual change" if plan.complete else "likeliest change")
    message = f"none of the {tried} to the payload makes B give A's answer"
    if refused:
        message += f" (it refused {refused})"
    return Search(sent, message, help)
