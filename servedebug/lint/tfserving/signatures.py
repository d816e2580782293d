"""Signatures that load, and can never give a right answer. Most come from exports written by hand in TensorFlow 1."""

from collections.abc import Iterator, Sequence

from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Signature
from servedebug.core.text import listing, quote
from servedebug.graphs.tensorflow.table import READ_ONLY_THE_SHAPE
from servedebug.graphs.walker import Node, Plan
from servedebug.lint.folders import file_fault
from servedebug.servers.tfserving.graph import SavedGraph

_TABLES = ("HashTable", "HashTableV2")
_LOOKUPS = frozenset({"LookupTableFind", "LookupTableFindV2"})
_BRANCHES = frozenset({"Merge", "If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile"})
_ASSIGNMENTS = ("Assign", "AssignVariableOp")


def signature_fault(graph: SavedGraph, signature: Signature, file: str) -> Finding | None:
    """The first fault. Its effect is RUNS_WRONG where every request is certain to fail."""
    plan = graph.plan(signature)
    if plan is None or not graph.is_whole:
        return None
    outputs = list(plan.outputs)
    fault = next(_faults(graph, plan, outputs), None)
    if fault is None:
        return None
    effect, problem, help = fault
    # Over gRPC a request can ask for some outputs only, and those may not meet the fault.
    if not all(next(_faults(graph, plan, [name]), None) for name in outputs):
        effect = Effect.RISKY
    return file_fault("bad-model-file", file, f"the signature {quote(signature.name)} {problem}", help, effect)


def _faults(graph: SavedGraph, plan: Plan, outputs: Sequence[str]) -> Iterator[tuple[Effect, str, str]]:
    wanted, fed = [plan.outputs[name] for name in outputs], frozenset(plan.inputs.values())
    if absent := [name for name, _ in (*plan.inputs.values(), *wanted) if name not in graph.node_names]:
        problem = f"names tensors that the graph lacks, so every request fails: {listing(absent)}"
        yield (
            Effect.RUNS_WRONG,
            problem,
            "Build the signature from the graph that is saved, and export again.",
        )
        return
    nodes = plan.graph.order(tuple(ref[0] for ref in wanted if ref not in fed), fed)
    yield from _unfed(nodes, {name for name, _ in wanted})
    yield from _never_filled(graph, nodes)
    yield from _reset(graph, plan, nodes)


def _unfed(nodes: list[Node], outputs: set[str]) -> Iterator[tuple[Effect, str, str]]:
    unfed = [node.name for node in nodes if node.op in ("Placeholder", "PlaceholderV2")]
    if not unfed:
        return
    # TensorFlow's optimiser may prune a placeholder of which only the shape is read.
    needed = set(outputs)
    for node in reversed(nodes):
        if node.name in needed and node.op not in READ_ONLY_THE_SHAPE:
            needed.update(ref[0] for ref in node.inputs if ref)
    effect = Effect.BREAKS if needed.isdisjoint(unfed) else Effect.RUNS_WRONG
    problem = f'has no input for the placeholder {listing(unfed)}, so requests fail with "You must feed a value"'
    help = "Put the graph's own placeholders in the signature, or give them a value with placeholder_with_default."
    yield effect, problem, help


def _never_filled(graph: SavedGraph, nodes: list[Node]) -> Iterator[tuple[Effect, str, str]]:
    tables = [node for node in nodes if node.op in _TABLES]
    if not tables:
        return
    used, at_start = graph.operations_in(nodes), graph.operations_in(graph.start_up_nodes)
    if _LOOKUPS.isdisjoint(used) or any(map(_fills_a_table, used | at_start)):
        return
    effect = Effect.RUNS_WRONG if _BRANCHES.isdisjoint(used) else Effect.BREAKS
    problem = f'never fills its table {quote(tables[0].name)}, so requests fail with "Table not initialized"'
    yield effect, problem, "Export it with main_op=tf.compat.v1.tables_initializer()."


def _fills_a_table(op: str) -> bool:
    return op.startswith(("InitializeTable", "LookupTableImport"))


def _reset(graph: SavedGraph, plan: Plan, nodes: list[Node]) -> Iterator[tuple[Effect, str, str]]:
    """The server restores the weights first, and runs the start-up operation after that."""
    assignments = [node for node in graph.start_up_nodes if node.op in _ASSIGNMENTS and node.inputs]
    assigned = {node.inputs[0][0]: node.name for node in assignments if node.inputs[0]}
    suspects = [node.name for node in nodes if node.name in assigned]
    reset = sorted(graph.restored_variables().intersection(suspects)) if suspects else []
    if not reset:
        return
    # A variable that starts from a constant may never have been trained, and then the reset changes nothing.
    initializers = plan.graph.order(tuple(assigned[name] for name in reset), frozenset())
    is_random = any("Random" in node.op or node.op == "TruncatedNormal" for node in initializers)
    problem = f"loses its trained weights, as the operation that runs on loading initializes {listing(reset)} again"
    help = "Leave the variables' initializer out of main_op or legacy_init_op, and export again."
    yield Effect.BREAKS if is_random else Effect.RISKY, problem, help
