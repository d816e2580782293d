"""The walker: visit the nodes that some outputs need, and let a format's table say what each one gives.

A failure travels along the edges like a value, so it counts only if it reaches an output that was asked for.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from servedebug.core.facts import Facts, FeatureFacts
from servedebug.core.model import Feature, Signature
from servedebug.graphs.values import MOST_VALUES, UNKNOWN, Dims, Failure, Origin, UnknownError, Value, count_of, np

if TYPE_CHECKING:
    from servedebug.core.request import Call

MOST_STEPS = 50_000  # nodes visited in one walk; the rest are unknown
MOST_COMPUTED = 1 << 26  # values computed in one walk; after that, shapes alone
COST_OF_A_STRING = 50  # handling one takes as long as computing this many numbers
MOST_CALL_DEPTH = 40
MOST_FAILURES = 20
_MOST_WORDS_COMPARED = 5000
MOST_DIMENSIONS = 32
LARGEST_SIZE = 1 << 62
# What an operation raises on a node that is malformed, or that uses it in a way that it doesn't foresee.
CANT_TELL = (UnknownError, ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)

Ref = tuple[str, int]  # a node's name, and which of its outputs
ABSENT = Value(shape=())  # what an operation gets for an optional input that was left out


class Node(NamedTuple):
    name: str  # unique in its graph
    op: str  # the key in the format's table
    inputs: tuple[Ref | None, ...] = ()  # None is an optional input that was left out
    after: tuple[str, ...] = ()  # nodes that must have run first
    attrs: Any = None  # anything with `.get(name, default)`; it may decode on demand


class Graph:
    """A main graph, a function or a branch. `find` is asked only for the nodes that are needed, and once for each."""

    def __init__(self, find: Callable[[str], Node | None]) -> None:
        self._find = find
        self._orders: dict[tuple[tuple[str, ...], frozenset[Ref]], list[Node]] = {}

    def order(self, wanted: tuple[str, ...], fed: frozenset[Ref]) -> list[Node]:
        """The nodes that these need, each after its inputs. An edge that closes a cycle is left out."""
        if (wanted, fed) not in self._orders:
            self._orders[wanted, fed] = self._sorted(wanted, fed)
        return self._orders[wanted, fed]

    def _sorted(self, wanted: tuple[str, ...], fed: frozenset[Ref]) -> list[Node]:
        order: list[Node] = []
        seen: set[str] = set()
        stack: list[str | Node] = list(reversed(wanted))  # a name is yet to be opened; a node has its inputs done
        while stack and len(seen) < MOST_STEPS:
            top = stack.pop()
            if isinstance(top, Node):
                order.append(top)
            elif top not in seen:
                seen.add(top)
                if node := self._find(top):
                    stack.append(node)
                    stack.extend(name for name in node.after if (name, 0) not in fed)
                    stack.extend(ref[0] for ref in reversed(node.inputs) if ref and ref not in fed)
        return order


Operation = Callable[["Step"], Value | Sequence[Value]]


class OperationTable(NamedTuple):
    """What a format's operations do. One gives its outputs, or raises Failure or UnknownError."""

    operations: Mapping[str, Operation]
    # These are called even when an input has failed or is dead, as they may not need it: Shape, Merge, a call.
    tolerant: frozenset[str] = frozenset()
    # These only hand values on, so each output depends on what it says, and not on every input: a call.
    transparent: frozenset[str] = frozenset()


class Plan(NamedTuple):
    """One signature of a graph: where its inputs go in, and where its outputs come out."""

    graph: Graph
    table: OperationTable
    inputs: Mapping[str, Ref]
    outputs: Mapping[str, Ref]


class ModelGraph(Protocol):
    """What `Model.graph` holds. It reads the graph on first use."""

    def plan(self, signature: Signature) -> Plan | None:
        """None where the graph can't be read, or doesn't have this signature."""

    def warm_up(self, signature: Signature) -> Call | None:
        """The request that the model's author shipped with it, which is known to run."""


class VocabularyMiss(NamedTuple):
    """Strings of the request that a vocabulary lacks, where the graph goes on all the same."""

    failure: Failure  # says which values they are, and is never raised
    vocabulary: Iterable[bytes]

    def first_word(self) -> str:
        assert self.failure.value is not None
        return bytes(self.failure.value.numpy()[self.failure.mask][0]).decode(errors="replace")

    def known_words(self) -> list[str]:
        return [word.decode(errors="replace") for word in islice(self.vocabulary, _MOST_WORDS_COMPARED)]


class WalkResult(NamedTuple):
    """What a walk found."""

    outputs: dict[str, Value]
    failures: tuple[Failure, ...]  # each is certain
    doubts: Counter[str]  # the operations that we couldn't prove to run
    facts: dict[str, Facts]  # by input
    features: dict[str, dict[str, Feature]]  # those that are parsed out of each input, as tf.Example messages
    steps: int  # the nodes visited
    misses: tuple[VocabularyMiss, ...] = ()

    @property
    def runs(self) -> bool:
        """Whether every operation is proved to run."""
        return not self.failures and not self.doubts


class Step:
    """What an operation is given: its inputs and attributes, and a way to talk to the walk."""

    __slots__ = ("inputs", "node", "walk")

    def __init__(self, walk: Walk, node: Node, inputs: list[Value]) -> None:
        self.walk, self.node, self.inputs = walk, node, inputs

    def attr(self, name: str, default: Any = None) -> Any:
        return self.node.attrs.get(name, default)

    def optional(self, index: int) -> Value | None:
        if index >= len(self.inputs) or self.inputs[index] is ABSENT:
            return None
        return self.inputs[index]

    def doubt(self) -> None:
        """Say that this may fail on values that we don't know. The walker says so itself for an unknown size."""
        self.walk.doubts[self.node.op] += 1

    def learn(self, origin: Origin | None, facts: Facts) -> None:
        """Note something about the input that a tensor came from."""
        if origin is None or origin.along is not None:
            return
        if origin.feature is not None:
            facts = Facts(features=(FeatureFacts(origin.feature, facts),))
        self.walk.facts[origin.input] = self.walk.facts.get(origin.input, Facts()).joined(facts)

    def look_for_misses(self, words: Value, vocabulary: Collection[bytes]) -> None:
        """Note the request's own strings that a vocabulary lacks. An empty one stands for "no value"."""
        origin = words.origin
        if words.dtype != "bytes" or words.array is None or origin is None or origin.scaling != (1, 0):
            return
        lacking = [word != b"" and word not in vocabulary for word in words.array.reshape(-1).tolist()]
        if any(lacking):
            mask = np.reshape(lacking, words.array.shape)
            self.walk.misses.append(VocabularyMiss(Failure("lookup", "", value=words, mask=mask), vocabulary))

    def can_compute(self, shape: Dims | None, *operands: Value) -> bool:
        """Whether NumPy may make a result of this shape from these. Asking counts against the walk's budget."""
        if not self.walk.computing or shape is None or not all(operand.has_values for operand in operands):
            return False
        count = count_of(shape)
        if count is None or count > MOST_VALUES:
            return False
        return self.can_afford(max([count, *(operand.array.size for operand in operands if operand.array is not None)]))

    def can_afford(self, values: int) -> bool:
        """Take the work of computing this many values from the walk's budget, if it has that much left."""
        if values > self.walk.values_left:
            return False
        self.walk.values_left -= values
        return True

    def call(self, graph: Graph, feeds: Mapping[Ref, Value], wanted: Sequence[Ref]) -> list[Value]:
        """Walk a function, or a branch that is certain to be taken."""
        if self.walk.depth >= MOST_CALL_DEPTH or self.walk.steps_left <= 0:
            raise UnknownError
        self.walk.steps_left -= 1  # a loop over functions that have no nodes must end too
        self.walk.depth += 1
        try:
            return self.walk.through(graph, feeds, wanted)
        finally:
            self.walk.depth -= 1


class Walk:
    """The state of one walk. Without `computing`, it follows shapes and `items` alone, and never touches NumPy."""

    def __init__(self, table: OperationTable, computing: bool) -> None:
        self.table, self.computing = table, computing
        self.doubts: Counter[str] = Counter()
        self.facts: dict[str, Facts] = {}
        self.features: dict[str, dict[str, Feature]] = {}
        self.misses: list[VocabularyMiss] = []
        self.steps_left, self.values_left = MOST_STEPS, MOST_COMPUTED
        self.depth = 0
        self.everything = UNKNOWN  # stands for a tensor that we didn't reach, which may depend on any input

    def through(self, graph: Graph, feeds: Mapping[Ref, Value], wanted: Sequence[Ref]) -> list[Value]:
        results: dict[str, Sequence[Value]] = {}

        def value_of(ref: Ref | None) -> Value:
            if ref is None:
                return ABSENT
            if ref in feeds:
                return feeds[ref]
            outputs = results.get(ref[0])
            if outputs is None:
                self.doubts["(not reached)"] += 1
                return self.everything
            if ref[1] < len(outputs):
                return outputs[ref[1]]
            # An operation that failed, or that we don't know, gives one value for all of its outputs.
            return Value(sources=outputs[0].sources, failures=outputs[0].failures, dead=outputs[0].dead)

        for node in graph.order(tuple(ref[0] for ref in wanted if ref not in feeds), frozenset(feeds)):
            if self.steps_left <= 0:
                break
            self.steps_left -= 1
            before = [_as_control(results.get(name) or [value_of((name, 0))]) for name in node.after]
            results[node.name] = self._visit(node, [value_of(ref) for ref in node.inputs], before)
        return [value_of(ref) for ref in wanted]

    def _visit(self, node: Node, inputs: list[Value], before: list[Value]) -> Sequence[Value]:
        sources = _sources_of(inputs + before)
        needed = before if node.op in self.table.tolerant else inputs + before
        for value in needed:
            if value.dead or value.failures:
                return [not_computed(needed)._replace(sources=sources)]
        try:
            given = self.table.operations[node.op](Step(self, node, inputs))
            outputs = [given] if isinstance(given, Value) else list(given) or [ABSENT]
            if node.op in self.table.transparent:
                return outputs
            if _has_unknown_size(outputs) or _has_unknown_size(inputs):
                self.doubts[node.op] += 1
        except Failure as failure:
            failure.node, failure.op, failure.sources = node.name, node.op, _sources_of(inputs)
            self.doubts[node.op] += 1  # it may run, even if no output needs it
            return [Value(sources=sources, failures=(failure,), held=failure)]
        except CANT_TELL:
            self.doubts[node.op] += 1
            return [Value(sources=sources)]
        return [value if value.sources == sources else value._replace(sources=sources) for value in outputs]


def not_computed(needed: Sequence[Value]) -> Value:
    """What a node gives when something that it needs has failed, or is dead.

    The result holds the Failure for as long as only operations with a single input have handed it on.
    """
    if any(value.dead for value in needed):
        return Value(dead=True)
    return Value(failures=failures_of(needed), held=needed[0].held if len(needed) == 1 else None)


def _has_unknown_size(values: list[Value]) -> bool:
    """Gives up on a shape that no tensor has, as arithmetic on it could grow without end."""
    found = False
    for value in values:
        shape = value.shape
        if shape is None or None in shape:
            found = found or not value.dead
        if shape and (len(shape) > MOST_DIMENSIONS or max(filter(None, shape), default=0) > LARGEST_SIZE):
            raise UnknownError
    return found


def _sources_of(values: list[Value]) -> frozenset[str]:
    if len(values) == 1:
        return values[0].sources
    return frozenset().union(*[value.sources for value in values])


def _as_control(outputs: Sequence[Value]) -> Value:
    """What waiting for a node amounts to. Unless all of its outputs fail, the failing part may be pruned."""
    for output in outputs:
        if not output.failures and not output.dead:
            return output
    return outputs[0]


def failures_of(values: Iterable[Value]) -> tuple[Failure, ...]:
    distinct = dict.fromkeys(failure for value in values for failure in value.failures)
    return tuple(distinct)[:MOST_FAILURES]


def follow(
    plan: Plan, inputs: Mapping[str, Value], outputs: Iterable[str] = (), *, computing: bool = True
) -> WalkResult:
    """Follow inputs, made by `input_value`, to the outputs named, or to all of them."""
    names = list(outputs) or list(plan.outputs)
    walk = Walk(plan.table, computing)
    walk.everything = Value(sources=frozenset(plan.inputs))
    feeds = {plan.inputs[name]: value for name, value in inputs.items() if name in plan.inputs}
    values = walk.through(plan.graph, feeds, [plan.outputs[name] for name in names])
    steps = MOST_STEPS - walk.steps_left
    return WalkResult(
        dict(zip(names, values)), failures_of(values), walk.doubts, walk.facts, walk.features, steps, tuple(walk.misses)
    )
