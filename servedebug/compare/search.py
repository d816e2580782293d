"""--find-cause: which change to the payload makes B give A's answer, or comes closest to it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from servedebug.compare import differences
from servedebug.compare.figures import measured
from servedebug.compare.outputs import Criteria
from servedebug.compare.pairing import OutputPair, chosen_pairs
from servedebug.compare.preprocessing import Inputs, Variant, applied, code_of, variants, words_of
from servedebug.compare.result import Search
from servedebug.core.advice import option
from servedebug.core.errors import RequestError
from servedebug.core.output import Output
from servedebug.core.progress import progress
from servedebug.core.tensor_kinds import row_width
from servedebug.core.text import plural
from servedebug.core.values import Array

if TYPE_CHECKING:
    from servedebug.compare.framings import Framing, Photo

MOST_REQUESTS = 50
_FILTER_TRIALS = 6  # requests that are kept for the other filters, once a photo's framing is chosen
_CONVINCING_SHARE = 0.35
_RIVAL_WITHIN = 1.15  # Under another crop, the right change may leave this much more than a wrong one.
_FARTHEST = 0.9  # An answer that is the same for any input has the distance 1, so one this far is nothing like A.
_SIMPLER_WITHIN = 1.1  # Fewer mistakes are the likelier story, unless they leave this much more of the difference.


class SearchPlan(NamedTuple):
    inputs: Inputs
    variants: list[Variant]
    plain_requests: int  # with the payload as it is: one for each side that is a model
    complete: bool  # no variant was left out
    photo: "Photo | None"

    @property
    def most_requests(self) -> int:
        return self.plain_requests + len(self.variants) + _requests_for(self.photo)


def _requests_for(photo: "Photo | None") -> int:
    """Each framing is tried before the other changes, and again after them."""
    return 2 * len(photo.framings) + 1 + _FILTER_TRIALS if photo else 0


def plan_for(inputs: Inputs, plain_requests: int, photo: "Photo | None" = None) -> SearchPlan:
    room = MOST_REQUESTS - plain_requests - _requests_for(photo)
    # We laid a photo out ourselves, so those changes are the least likely to help.
    found = list(islice(variants(inputs, layouts=photo is None), room + 1))
    return SearchPlan(inputs, found[:room], plain_requests, len(found) <= room, photo)


class _Trial(NamedTuple):
    framing: "Framing | None" = None
    variant: Variant = ()

    @property
    def labels(self) -> tuple[str, ...]:
        labels = [change.label for change in self.variant]
        if self.framing and self.framing.filter != "bilinear":
            labels.insert(0, f"filter:{self.framing.filter}")
        if self.framing:
            labels.insert(0, self.framing.label)
        return tuple(dict.fromkeys(labels))

    @property
    def mistakes(self) -> int:
        """How many it undoes. Several steps to another scaling are one, and an unlikely change counts as three."""
        kinds = {label.partition(":")[0].replace("normalize", "scale") for label in self.labels}
        is_unlikely = any(change.step and change.step.is_unlikely for change in self.variant)
        # Less contrast often brings two crops nearer by itself, so undoing a normalisation needs more evidence.
        lowers_contrast = "normalize:undo-imagenet" in self.labels and "scale:times-255" not in self.labels
        return len(kinds) + 2 * is_unlikely + lowers_contrast

    @property
    def words(self) -> str:
        parts = [f"{self.framing.words} ({self.framing.filter})"] if self.framing else []
        return ", then ".join(filter(None, [*parts, words_of(self.variant)]))

    @property
    def code(self) -> str:
        parts = [self.framing.code.format(filter=self.framing.filter.upper())] if self.framing else []
        if parts and self.variant:
            parts.append("# Make the array as before, and then:")
        return "\n".join(filter(None, [*parts, code_of(self.variant)]))


class _Outcome(NamedTuple):
    agrees: bool
    distance: float
    top_agrees: bool | None  # None where no output holds scores


class _Trials:
    """What B answered to each change so far."""

    def __init__(
        self, plan: SearchPlan, answer: Callable[[Inputs], _Outcome], unchanged: _Outcome, telling: bool
    ) -> None:
        self._plan, self._answer, self._telling = plan, answer, telling
        self.outcomes = {_Trial(): unchanged}
        self.refused = 0

    @property
    def sent(self) -> int:
        return self._plan.plain_requests + len(self.outcomes) - 1

    @property
    def matches(self) -> list[_Trial]:
        return [trial for trial, outcome in self.outcomes.items() if outcome.agrees]

    def ranked(self) -> list[_Trial]:
        return sorted(self.outcomes, key=lambda each: self.outcomes[each].distance * _SIMPLER_WITHIN**each.mistakes)

    def run(self, trials: Iterable[_Trial]) -> None:
        """Sends each new trial, until one gives A's answer beyond doubt or the requests announced are used up."""
        for trial in trials:
            if self.sent >= self._plan.most_requests or (self._telling and self.matches):
                return
            if trial in self.outcomes:
                continue
            photo = self._plan.photo
            inputs = photo.inputs_with(trial.framing) if photo and trial.framing else self._plan.inputs
            try:
                self.outcomes[trial] = self._answer(applied(trial.variant, inputs))
            except RequestError:  # A swap can put ids out of range, for one.
                self.refused += 1
                self.outcomes[trial] = _Outcome(False, np.inf, None)


def search(
    plan: SearchPlan,
    expected: Sequence[Output],
    unchanged: Sequence[Output],
    ask: Callable[[Inputs], list[Output]],
    criteria: Criteria,
) -> Search:
    """`unchanged` is B's answer to the payload as it is, and `ask` gets its answer to other inputs."""
    pairs = chosen_pairs(expected, unchanged, criteria.names)
    start = _outcome(pairs, criteria)
    if start.agrees:
        return Search(plan.plain_requests, "B already gives A's answer", changes=())
    if not all(a and b and differences.comparable(a.data, b.data) for a, b in pairs):
        help = f"Compare answers of one shape, to the same samples. {option('--output')} picks among several."
        return Search(plan.plain_requests, "no change was tried, as none can alter an output's shape", help)

    with progress("requests", plan.most_requests - plan.plain_requests) as advance:

        def answer(inputs: Inputs) -> _Outcome:
            advance(1)
            return _outcome(chosen_pairs(expected, ask(inputs), criteria.names), criteria)

        # Under --min-cosine or --same-top, the first change that passes needn't be the right one.
        is_loose = (criteria.limits.min_cosine, criteria.limits.same_top) != (None, None)
        telling = any(a and _is_telling(a) for a, _ in pairs)
        trials = _Trials(plan, answer, start, telling and not is_loose)
        _try_changes(trials, plan)

    if trials.matches and telling:
        return _reproduced(next(trial for trial in trials.ranked() if trial in trials.matches), trials.sent)
    if trials.matches:
        return _by_chance(trials.matches, trials.sent)
    values = sum(a.data.size for a, _ in pairs if a)
    return _closest(trials, plan, values) or _nothing(plan, trials)


def _try_changes(trials: _Trials, plan: SearchPlan) -> None:
    """There are too many combinations to send, so each round builds on the best trials so far."""
    framings = plan.photo.framings if plan.photo else []
    trials.run(_Trial(framing) for framing in framings)
    first_framing = trials.ranked()[0].framing
    trials.run(_Trial(first_framing, variant) for variant in plan.variants)
    if not framings:
        return
    # A wrong framing can hide what the right change gains, so the best change is kept even if it gained little.
    variants = [trial.variant for trial in trials.ranked() if trial.variant] or [()]
    trials.run(_Trial(framing, variants[0]) for framing in (None, *framings))
    best = next(trial for trial in trials.ranked() if trial.framing)
    assert best.framing is not None
    trials.run(_Trial(other, best.variant) for other in best.framing.with_other_filters())

    # The requests that are left go to the runners-up in turn: a change, and a framing with bicubic filtering.
    best = trials.ranked()[0]
    others = [trial.framing for trial in trials.ranked() if trial.framing and trial.variant == best.variant]
    bicubic = [other for framing in others for other in framing.with_other_filters() if other.filter == "bicubic"]
    for variant, framing in zip(cycle(variants), bicubic):
        trials.run([_Trial(framing, best.variant), _Trial(best.framing, variant)])


def _outcome(pairs: list[OutputPair], criteria: Criteria) -> _Outcome:
    both = [(a, b) for a, b in pairs if a and b and differences.comparable(a.data, b.data)]
    if len(both) < len(pairs):
        return _Outcome(False, np.inf, None)
    figures = [measured(a, b, criteria.limits) for a, b in both]
    tops = [each.top_agrees for each in figures if each.top_agrees is not None]
    floats = [_distance(a.data, b.data) for a, b in both if a.data.dtype.kind == "f" and a.data.size]
    others = [(each.mismatched or 0) / (each.total or 1) for each in figures]
    return _Outcome(all(figures), float(np.mean(floats or others)), all(tops) if tops else None)


def _distance(a: Array, b: Array) -> float:
    """How far B is from A, as a share of how far A's values lie from their mean."""
    ours, theirs = (side.astype(np.float64).reshape(-1, row_width(a.shape) or a.size) for side in (a, b))
    with np.errstate(all="ignore"):
        if all(
            ours.shape[1] > 1 and side.min() >= 0 and np.allclose(side.sum(axis=1), 1, atol=0.01)
            for side in (ours, theirs)
        ):
            # One probability outweighs all the rest, so the logits behind them are compared.
            ours, theirs = (np.log(side + 1e-12) for side in (ours, theirs))
            ours, theirs = (side - side.mean(axis=1, keepdims=True) for side in (ours, theirs))
        known = np.isfinite(ours)
        if not known.any():
            return 0.0
        ours, theirs = ours[known], theirs[known]
        spread = np.linalg.norm(ours - ours.mean()) or np.linalg.norm(ours) or 1.0
        return float(np.nan_to_num(np.linalg.norm(ours - theirs) / spread, nan=np.inf, posinf=np.inf))


def _is_telling(output: Output) -> bool:
    """Whether a match can't be luck, as it can with a class, a label or a saturated score."""
    data = output.data
    if differences.is_text(data):
        return sum(len(str(item)) for item in data.flat) > 100
    finite = differences.widened(data[np.isfinite(data)])
    return bool((np.abs(finite - np.round(finite)) > 1e-3).any()) or len(np.unique(np.round(finite))) >= 8


def _reproduced(trial: _Trial, sent: int, help: str = "Make that change where the request is built.") -> Search:
    return Search(sent, f"B gives A's answer after {trial.words}", help, trial.labels, trial.code)


def _by_chance(matches: list[_Trial], sent: int) -> Search:
    help = "A holds little more than a class, which a change can match by chance. Confirm it with raw scores."
    if len(matches) == 1:
        return _reproduced(matches[0], sent, help)
    return Search(sent, f"{len(matches)} different changes give A's answer, the first by {matches[0].words}", help)


def _closest(trials: _Trials, plan: SearchPlan, values: int) -> Search | None:
    """The change that explains most of the difference, if that is more than chance would."""
    best = trials.ranked()[0]
    before, after = trials.outcomes[_Trial()], trials.outcomes[best]
    if not (before.distance and after.distance < _FARTHEST):
        return None
    share = 1 - after.distance / before.distance
    restores_top = before.top_agrees is False and bool(after.top_agrees)
    if share < _least_share(values, restores_top, plan):
        return None
    message = f"the closest change is {best.words}. It removes {min(int(share * 100), 99)}% of the difference"
    if restores_top:
        message += ", and restores the top class"
    step = "Make that change first." if share >= _CONVINCING_SHARE else "So small a gain may be chance."
    if rival := _rival_of(best, trials):
        message += f". About as close is {words_of(rival.variant)}"
        step = "Look up whether the working code does either."
    help = f"{step} Something else remains: {_usual_rest(plan)}"
    return Search(trials.sent, message, help, code=best.code, closest=best.labels, explained=share)


def _least_share(values: int, restores_top: bool, plan: SearchPlan) -> float:
    """What the closest change must remove. The fewer the values, the nearer one of 50 changes comes by chance."""
    if values < 8:
        return 0.3 if restores_top else 0.6
    if restores_top or (values >= 100 and not plan.photo):  # Some crop of a photo always comes a little nearer.
        return 0.1
    return 0.2


def _rival_of(best: _Trial, trials: _Trials) -> _Trial | None:
    """Another change, as simple as the best one, that the answers can't tell from it."""
    most = _RIVAL_WITHIN * trials.outcomes[best].distance
    for trial in trials.ranked():
        is_another = bool(best.variant and trial.variant) and trial.variant != best.variant
        if is_another and trial.mistakes <= best.mistakes and trials.outcomes[trial].distance <= most:
            return trial
    return None


def _usual_rest(plan: SearchPlan) -> str:
    if plan.photo:
        return "usually a cropping, padding or interpolation that wasn't tried, another decoder, or another precision."
    if any(array.ndim >= 3 and array.dtype.kind in "fu" for array in plan.inputs.values()):
        return (
            "for a picture, usually the cropping, the padding or the interpolation, which no tensor can undo. "
            f"Pass the photo itself as {option('--payload')} to have those tried too."
        )
    return "usually a step that isn't tried, such as a scaler, padding or tokenizing, or another precision."


def _nothing(plan: SearchPlan, trials: _Trials) -> Search:
    help = f"Something else differs: {_usual_rest(plan)}"
    if plan.plain_requests > 1:
        help = "Both sides got the same request, so the models differ. Suspect the weights, or the model's version."
    count = len(trials.outcomes) - 1
    if not count:
        return Search(
            trials.sent, "the payload has no picture, no floats and no two inputs of one shape to change", help
        )
    tried = plural(count, "usual change" if plan.complete else "likeliest change")
    message = f"none of the {tried} to the payload brings B much closer to A's answer"
    if trials.refused:
        message += f" (it refused {trials.refused})"
    return Search(trials.sent, message, help)
