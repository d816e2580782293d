"""Constants, variables, calls, branches, loops and assertions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from servedebug.core.dtypes import is_float
from servedebug.core.text import one_line
from servedebug.graphs.shapes import misfit, same_shape, show
from servedebug.graphs.tensorflow.lists import TensorList
from servedebug.graphs.values import Failure, UnknownError, Value, known
from servedebug.graphs.walker import Graph, Operation, Ref, Step, failures_of

if TYPE_CHECKING:
    from servedebug.core.values import Array

_LOOP_STEPS = 4000  # nodes that one loop may visit round by round; after that we follow only its shapes
_DEAD = Value(dead=True)


class AttributeTensor(NamedTuple):
    """A tensor in an attribute."""

    value: Value  # with `items`, if it is small
    array: Callable[[], Array]
    first_strings: tuple[bytes, ...]


class Function(NamedTuple):
    """A function in an attribute."""

    graph: Graph
    arguments: tuple[Ref, ...]
    results: tuple[Ref, ...]
    effects: tuple[Ref, ...]  # nodes that run although no result needs them
    compiled: bool = False  # by XLA


def constant(step: Step) -> Value:
    stored: AttributeTensor = step.attr("value")
    value = stored.value
    if value.items is not None or is_float(value.dtype):  # many floats are weights
        return value
    if not step.can_compute(value.shape):
        return value._replace(held=stored)
    return value._replace(array=stored.array(), held=stored)


def variable(step: Step) -> Value:
    return Value(step.attr("dtype"), step.attr("shape"))


def old_variable(step: Step) -> Value:
    """`Variable` writes an unknown shape as it writes a scalar's."""
    return Value(step.attr("dtype"), step.attr("shape") or None)


def run(step: Step, function: Function, arguments: Sequence[Value]) -> list[Value]:
    if function.compiled or step.attr("_XlaMustCompile", False):  # XLA clamps ids, and leaves out assertions
        raise UnknownError
    feeds = dict(zip(function.arguments, arguments, strict=True))
    values = step.call(function.graph, feeds, function.results + function.effects)
    # A result names the effects that it waits for, so the effects count alone only where there is no result.
    return values[: len(function.results)] or [Value(shape=(), failures=failures_of(values))]


def _is_true(condition: Value) -> bool:
    if condition.rank:
        return known(condition.count) != 0
    return bool(condition.scalar())


def branch(step: Step) -> list[Value]:
    taken = "then_branch" if _is_true(step.inputs[0]) else "else_branch"
    return run(step, step.attr(taken), step.inputs[1:])


def case(step: Step) -> list[Value]:
    branches, index = step.attr("branches"), step.inputs[0].scalar()
    return run(step, branches[index if 0 <= index < len(branches) else -1], step.inputs[1:])


def loop(step: Step) -> list[Value]:
    state = step.inputs
    stop_at = step.walk.steps_left - _LOOP_STEPS
    while True:
        (condition,) = run(step, step.attr("cond"), state)
        if condition.failures:
            return [condition]
        if not _is_true(condition):
            return state
        before, state = state, run(step, step.attr("body"), state)
        if any(value.failures for value in state):  # those that don't fail never see the loop's end
            return [Value(failures=value.failures) for value in state]
        if step.walk.steps_left < stop_at or not step.walk.computing:
            return _after_any_rounds(step, before, state)


def _after_any_rounds(step: Step, before: list[Value], state: list[Value]) -> list[Value]:
    """Forget the values that the loop changes. If a further round then keeps every shape, all rounds do."""
    step.doubt()
    vague = [new if new is old else _shape_alone(new) for old, new in zip(before, state)]
    for old, new in zip(vague, run(step, step.attr("body"), vague)):
        keeps_values = new.items == old.items and new.array is old.array
        if new.failures or _shape_alone(new) != _shape_alone(old) or (old.has_values and not keeps_values):
            raise UnknownError
    return [_shape_alone(value) for value in vague]


def _shape_alone(value: Value) -> Value:
    held = value.held._replace(source=None) if isinstance(value.held, TensorList) else None
    return Value(value.dtype, value.shape, held=held)


def switch(step: Step) -> list[Value]:
    value, condition = step.inputs
    if condition.rank:
        raise UnknownError
    return [_DEAD, value] if condition.scalar() else [value, _DEAD]


def merge(step: Step) -> list[Value]:
    alive = [value for value in step.inputs if not value.dead]
    if len(alive) <= 1:
        return alive or [_DEAD]
    # We know nothing of the request inside a branch that we can't decide, so a failure over it came before the branch.
    return [Value(failures=tuple(failure for failure in failures_of(alive) if failure.sources))]


def assertion(step: Step) -> Value:
    condition, *details = step.inputs
    if condition.rank:  # it was reduced over as many dimensions as the signature has
        raise misfit(f"it asserts one condition, and gets {show(condition.dims)}")
    if condition.scalar():
        return Value(shape=())
    said = one_line(" ".join(_words_in(detail) for detail in details), 200)
    # The condition knows the element that decided it, or else the values that the message would print do.
    suspects = [value for value in step.inputs if value.origin and value.origin.places is not None and value.count]
    text = f"it asserts: {said}" if said else "an assertion fails"
    raise Failure("assertion", text, value=next(iter(suspects), None))


def _words_in(detail: Value) -> str:
    if isinstance(detail.held, bytes):  # the template of a StringFormat
        return detail.held.decode(errors="replace").replace("{}", "...")
    if detail.dtype == "bytes" and detail.items and not detail.sources:
        return str(detail.items[0].decode(errors="replace"))
    if detail.dtype != "bytes" and detail.shape == () and detail.has_values:
        return f"{detail.scalar():g}"
    return "..."


def ensure_shape(step: Step) -> Value:
    value, wanted = step.inputs[0], step.attr("shape")
    if wanted is None:
        return value
    if value.shape is None:
        return value._replace(shape=wanted)
    return value._replace(
        shape=same_shape(value.shape, wanted, f"it takes {show(wanted)}, and gets {show(value.shape)}")
    )


OPERATIONS: dict[str, Operation] = {
    "Const": constant,
    "NoOp": lambda step: (),
    "IdentityN": lambda step: step.inputs,
    **dict.fromkeys(
        ("Identity", "StopGradient", "PreventGradient", "Snapshot", "PlaceholderWithDefault", "Print"),
        lambda step: step.inputs[0],
    ),
    "PrintV2": lambda step: (),
    "VariableV2": variable,
    "Variable": old_variable,
    "VarHandleOp": lambda step: Value("resource", (), held=variable(step)),
    "ReadVariableOp": lambda step: known(step.inputs[0].held),
    **dict.fromkeys(
        ("PartitionedCall", "StatefulPartitionedCall"), lambda step: run(step, step.attr("f"), step.inputs)
    ),
    **dict.fromkeys(("If", "StatelessIf"), branch),
    **dict.fromkeys(("Case", "StatelessCase"), case),
    **dict.fromkeys(("While", "StatelessWhile"), loop),
    "Switch": switch,
    "Merge": merge,
    "Assert": assertion,
    "EnsureShape": ensure_shape,
}
