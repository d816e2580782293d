"""What a graph says about its inputs before there is a request: walk it with trial sizes, and see what clashes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from servedebug.core.facts import Facts
from servedebug.core.model import Model, Signature, TensorSpec
from servedebug.core.shapes import Shape
from servedebug.graphs.values import Failure, Size, input_value
from servedebug.graphs.walker import MOST_STEPS, Graph, Plan, WalkResult, follow

_TRIAL_BATCH = 2  # 1 would broadcast, and hide a clash
_TRIAL_LENGTH = 1 << 15  # longer than tables of positions, and divisible by every stride
_USUAL_SIZES = (1, 8, 16, 28, 32, 48, 64, 96, 100, 128, 150, 160, 180, 192, 200, 224, 256, 299, 300, 384, 512)
_SOUND_LENGTHS = (1024, 2048, 4096, 8192, 16_000, 48_000)  # A picture of such a side would be too large to print.
_MOST_CANDIDATES = 46
_LARGEST_NAMED = 4096
_MOST_UNSURE = 3
_MOST_SURVEY_STEPS = 2 * MOST_STEPS  # over all the walks of one signature

Axis = tuple[str, int]  # an input's name, and one of its axes
Sizes = dict[Axis, int]
# Each faulty request of a log asks for the facts again.
_SURVEYED: WeakKeyDictionary[Graph, dict[object, dict[str, Facts]]] = WeakKeyDictionary()


def with_facts(model: Model) -> Model:
    """The model with `facts` on each input that its graph says something about."""
    if model.graph is None:
        return model
    return replace(model, signatures=tuple(_surveyed(model, signature) for signature in model.signatures))


def _surveyed(model: Model, signature: Signature) -> Signature:
    plan = model.graph.plan(signature)
    if plan is None:
        return signature
    facts = facts_of(plan, signature)
    return signature._replace(inputs=tuple(spec._replace(facts=facts.get(spec.name)) for spec in signature.inputs))


def facts_of(plan: Plan, signature: Signature) -> dict[str, Facts]:
    """By input name. An input about which there is nothing to say is left out."""
    surveyed = _SURVEYED.setdefault(plan.graph, {})
    key = (signature.name, *((spec.name, spec.shape) for spec in signature.inputs))
    if key not in surveyed:
        survey = _Survey(plan, signature)
        survey.find_limits()
        survey.find_working_sizes()
        found = {spec.name: survey.facts_about(spec) for spec in signature.inputs}
        surveyed[key] = {name: facts for name, facts in found.items() if facts != Facts()}
    return surveyed[key]


def shape_in_graph(spec: TensorSpec, shape: Shape) -> Shape:
    """The shape that the model gets. With a `reshape`, the server keeps the batch and the open sizes, in order."""
    if spec.reshape is None or spec.shape is None or len(spec.shape) != len(shape):
        return shape
    open_sizes = [size for size, declared in zip(shape, spec.shape) if declared == -1]
    batch = open_sizes[: len(open_sizes) - spec.reshape.count(-1)]
    rest = iter(open_sizes[len(batch) :])
    return (*batch, *(next(rest, -1) if size == -1 else size for size in spec.reshape))


class _Survey:
    def __init__(self, plan: Plan, signature: Signature) -> None:
        self._plan = plan
        self._specs = [spec for spec in signature.inputs if spec.name in plan.inputs and not spec.optional]
        self._open = [axis for spec in self._specs for axis in _open_axes(spec)]
        self._steps_left = _MOST_SURVEY_STEPS
        self._learnt: dict[str, Facts] = {}
        self._used: set[str] | None = None  # the inputs that the outputs depend on, once a walk has reached them
        self._needed: Sizes = {}
        self._limits: Sizes = {}
        self._working: Sizes | None = None

    def _walk(self, sizes: Sizes) -> WalkResult:
        inputs = {}
        for spec in self._specs:
            shape = None
            if spec.shape is not None:
                sent = tuple(sizes.get((spec.name, axis), size) for axis, size in enumerate(spec.shape))
                shape = tuple(None if size == -1 else size for size in shape_in_graph(spec, sent))
            inputs[spec.name] = input_value(spec.name, spec.dtype, shape)
        trace = follow(self._plan, inputs, computing=False)
        self._steps_left -= trace.steps + 1
        self._learnt |= trace.facts
        self._used = (self._used or set()).union(*(value.sources for value in trace.outputs.values()))
        return trace

    def find_limits(self) -> None:
        """Start too long. Each clash names a size that the graph wants: take it, and go on to the next clash."""
        sizes = {axis: _TRIAL_LENGTH if axis[1] else _TRIAL_BATCH for axis in self._open}
        while self._steps_left > 0:
            clash = next(self._clashes(self._walk(sizes)), None)
            if clash is None:
                return
            failure, axis, wanted = clash
            sizes = self._resized(sizes, axis, wanted)
            if wanted < max(failure.sizes) and wanted > 1 and self._takes_less(sizes, axis, failure):
                self._limits[axis] = wanted
            else:
                self._needed[axis] = wanted

    def _clashes(self, trace: WalkResult) -> Iterator[tuple[Failure, Axis, int]]:
        """Each failure between one open size and one that the graph holds."""
        for failure in trace.failures:
            traced = [size for size in failure.sizes if self._is_open(size)]
            fixed = [size for size in failure.sizes if not self._is_open(size)]
            if len(traced) == len(fixed) == 1 and isinstance(traced[0], Size) and fixed[0] > 0:
                yield failure, (traced[0].input, traced[0].axis), int(fixed[0])

    def _is_open(self, size: int) -> bool:
        if not isinstance(size, Size):
            return False
        axis = (size.input, size.axis)
        return axis in self._open and axis not in self._needed and axis not in self._limits

    def _resized(self, sizes: Sizes, axis: Axis, size: int) -> Sizes:
        """Inputs such as ids and their mask must agree, so the same axis of the others changes too."""
        alike = [other for other in sizes if other[1] == axis[1] and sizes[other] == sizes[axis]]
        return sizes | {other: size for other in alike if other == axis or other not in self._needed}

    def _takes_less(self, sizes: Sizes, axis: Axis, failure: Failure) -> bool:
        shorter = self._walk(self._resized(sizes, axis, sizes[axis] - 1))
        return all(other.node != failure.node for other in shorter.failures)

    def find_working_sizes(self) -> None:
        """A size of 1 is the usual example. Convolutions need more, and a Flatten after them one size exactly."""
        lengths = [axis for axis in self._open if axis[1] and axis not in self._needed]
        candidates = list(_USUAL_SIZES) if lengths else []
        if lengths and len({name for name, _ in lengths}) == len(lengths):  # Each input has one open length.
            candidates += _SOUND_LENGTHS
        unsure: list[Sizes] = []  # those with no failure, but with an output that we couldn't follow to its end
        for size in candidates:
            if self._steps_left <= 0 or len(unsure) == _MOST_UNSURE:
                break
            sizes = dict.fromkeys(self._open, 1) | {axis: min(size, self._limits.get(axis, size)) for axis in lengths}
            sizes |= self._needed
            trace = self._walk(sizes)
            counts = [value.count for value in trace.outputs.values()]
            if trace.failures:  # a size that the graph names may be the one that it was traced with
                named = {
                    int(each) for failure in trace.failures for each in failure.sizes if 1 < each <= _LARGEST_NAMED
                }
                more = sorted(named - set(candidates))[: _MOST_CANDIDATES - len(candidates)]
                # Sort these in among the sizes that are yet to be tried, so that the example stays small.
                place = max(len(_USUAL_SIZES), candidates.index(size) + 1)
                candidates[place:] = sorted(candidates[place:] + more)
            elif None in counts:
                unsure.append(sizes)
            elif 0 not in counts:
                self._working = sizes
                return
        self._working = next(iter(unsure), None)

    def facts_about(self, spec: TensorSpec) -> Facts:
        facts = self._learnt.get(spec.name, Facts())
        if facts.scaling and facts.scaling[0] <= 0:  # the arithmetic of a mask
            facts = facts._replace(scaling=None)
        if spec in self._specs and self._used is not None and spec.name not in self._used:
            return Facts(unused=True)
        working = self._working or {}
        if all(size == 1 for axis, size in working.items() if axis not in self._needed):
            working = {}
        return facts._replace(
            needed_shape=_shape_with(spec, self._needed, spec.shape),
            max_shape=_shape_with(spec, self._limits, (-1,) * len(spec.shape or ())),
            working_shape=_shape_with(spec, working, spec.shape),
        )


def _open_axes(spec: TensorSpec) -> list[Axis]:
    if spec.reshape is not None:  # its axes in the graph aren't those of the request
        return []
    return [(spec.name, axis) for axis, size in enumerate(spec.shape or ()) if size == -1]


def _shape_with(spec: TensorSpec, sizes: Sizes, otherwise: Shape | None) -> Shape | None:
    """None where `sizes` has nothing for this input."""
    if otherwise is None or not any(name == spec.name for name, _ in sizes):
        return None
    return tuple(sizes.get((spec.name, axis), size) for axis, size in enumerate(otherwise))
