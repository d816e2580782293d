"""The tensors that a Python model reads and returns by names that are written out, against its config."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from servedebug.core import dtypes
from servedebug.core.findings import Effect
from servedebug.core.text import bare, listing, quote
from servedebug.lint.triton.python.kinds import TEXT, items_of, kind_of
from servedebug.lint.triton.python.source import (
    CONDITIONAL,
    UNREADABLE,
    Function,
    PythonFile,
    argument,
    called_name,
    own_nodes,
)
from servedebug.lint.triton.schema import TYPE_NAMES
from servedebug.lint.triton.subject import Subject, meant_among

_BUILDERS = ("Tensor", "Tensor.from_dlpack")
_GIVES_TENSORS = (
    "inputs",
    "output_tensors",
    "get_input_tensor_by_name",
    "get_output_tensor_by_name",
    "exec",
    "async_exec",
)
_KEEPS_THE_TYPE = ("reshape", "squeeze", "flatten", "ravel", "transpose", "copy")
_ARRAY_MAKERS = ("array", "asarray", "zeros", "ones", "empty", "full")
_OTHER_SPELLINGS = {"int": "int64", "float": "float64", "bool": "bool", "bool_": "bool", "str": "str", "str_": "str"}
_OTHER_SPELLINGS |= {"object": "bytes", "object_": "bytes"}


class Use(NamedTuple):
    name: str | None  # None where it is computed
    node: ast.Call  # where the name is written
    call: ast.Call  # the call of pb_utils, which may be in a function that the name is passed to


def _uses(source: PythonFile, functions: tuple[str, ...], position: int) -> Iterator[Use]:
    for call in source.calls:
        if source.backend_name(call.func) not in functions:
            continue
        name = argument(call, position, "name")
        passed = _passed_for(source, name)
        for caller, value in passed:
            yield Use(source.text_of(value), caller, call)
        if not passed:
            yield Use(source.text_of(name), call, call)


def _passed_for(source: PythonFile, name: ast.expr | None) -> list[tuple[ast.Call, ast.expr | None]]:
    """For a parameter of a small helper function, what each caller passes."""
    if not isinstance(name, ast.Name) or not isinstance(function := source.scope_of(name), Function):
        return []
    parameters = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
    is_assigned = any(
        isinstance(node, ast.Name) and node.id == name.id and isinstance(node.ctx, ast.Store)
        for node in own_nodes(function)
    )
    if name.id not in parameters or is_assigned:
        return []
    return [(call, argument(call, parameters.index(name.id), name.id)) for call in source.callers(function)]


def _destinations(source: PythonFile, tensor: ast.AST) -> set[str]:
    """The classes of pb_utils that a tensor is handed to, through lists, variables and the model's own functions."""
    found, seen, stack = set(), set(), [tensor]
    while stack:
        node = stack.pop()
        if node in seen:
            continue
        seen.add(node)
        parent = source.parents[node]
        if isinstance(parent, ast.Call) and source.backend_name(parent.func):
            found.add(source.backend_name(parent.func))
        else:
            stack += _next_holders(source, parent)
    return found


def _next_holders(source: PythonFile, parent: ast.AST) -> list[ast.AST]:
    match parent:
        case ast.List() | ast.Tuple() | ast.keyword() | ast.BinOp() | ast.Starred() | ast.ListComp() | ast.Await():
            return [parent]
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            return source.uses(target)
        case ast.Call(func=ast.Attribute(value=holder, attr="append" | "extend")):
            return source.uses(holder)
        case ast.Return() if isinstance(function := source.scope_of(parent), Function):
            return list(source.callers(function))
    return []


def output_line(path: str, name: str) -> int | None:
    """The line of a model.py that builds the output of that name, if the source shows it."""
    try:
        source = PythonFile(path)
    except (SyntaxError, *UNREADABLE):
        return None
    built = [use for use in _uses(source, _BUILDERS, 0) if _destinations(source, use.call) != {"InferenceRequest"}]
    named = [use for use in built if use.name == name]
    if named or len(built) == 1:
        return (named or built)[0].node.lineno
    return None


def check_inputs(subject: Subject, source: PythonFile, entry: Function | None, is_helper: bool) -> None:
    """Each request runs `entry`. A helper may serve other models too, so only its certain faults count."""
    declared = [tensor["name"] for tensor in subject.config["input"]]
    added = _added_by_the_server(subject)
    reads = list(_uses(source, ("get_input_tensor_by_name",), 1))
    unread = [name for name in declared if name not in {use.name for use in reads}]
    has_other_reads = is_helper or any(use.name is None for use in reads) or "inputs" in source.attributes
    for use in reads:
        if use.name is None or use.name in declared + added or not _is_used_unchecked(source, use.call):
            continue
        meant = _meant(use.name, unread)
        # Code that serves several configs reads some inputs only under a condition.
        is_certain = source.always_runs(use.node, entry) and not source.is_conditional(use.call)
        if not is_certain and (meant is None or has_other_reads or meant in source.strings):
            continue
        message = f"{source.name} reads the input {quote(use.name)}, and the config has only {listing(declared)}"
        help = "It gets None, and the request fails. " + _rename_help(meant, "input")
        subject.add(source.finding(Effect.ALTERED, "model-mismatch", use.node, message, help, use.name))


def _added_by_the_server(subject: Subject) -> list[str]:
    sequences = subject.config["sequence_batching"]
    names = [control["name"] for control in sequences["control_input"]]
    names += [state["input_name"] for state in sequences["state"]]
    return names + [name for entry in subject.config["batch_input"] for name in entry["target_name"]]


def _meant(name: str, candidates: list[str]) -> str | None:
    return candidates[0] if len(candidates) == 1 else meant_among(name, candidates)


def _rename_help(meant: str | None, side: str) -> str:
    if meant is None:
        return f"Use the config's name, or add this {side} to config.pbtxt."
    return f"Write {quote(meant)} here, or rename the {side} in config.pbtxt."


def _is_used_unchecked(source: PythonFile, call: ast.Call) -> bool:
    """Whether the code takes the result for a tensor, and never asks if it is None."""
    users = _users(source, call)
    is_tested = any(isinstance(user, (*CONDITIONAL, ast.Compare, ast.UnaryOp)) for user in users)
    return not is_tested and any(isinstance(user, ast.Attribute) for user in users)


def _users(source: PythonFile, node: ast.AST, depth: int = 3) -> list[ast.AST]:
    """The expressions that a value ends up in, through a variable or as an argument of the model's own function."""
    parent = source.parents[node]
    holder: ast.AST | None = None
    if isinstance(parent, ast.Assign) and len(parent.targets) == 1:
        holder = parent.targets[0]
    elif isinstance(parent, ast.Call) and node in parent.args:
        holder = source.parameter(parent, parent.args.index(node))
    if holder is None or not depth or not source.uses(holder):
        return [parent]
    return [user for use in source.uses(holder) for user in _users(source, use, depth - 1)]


def _passes_tensors_on(source: PythonFile) -> bool:
    """Whether a tensor or a response that the model didn't build may be in its answer."""
    for call in source.calls:
        is_kept = called_name(call) in _GIVES_TENSORS and not all(map(_only_looks, _users(source, call)))
        if is_kept and _destinations(source, call) != {"InferenceRequest"}:
            return True
    return False


def _only_looks(user: ast.AST) -> bool:
    if isinstance(user, ast.Call):
        return called_name(user) == "get_output_tensor_by_name"
    return isinstance(user, ast.Attribute | ast.Compare | ast.If)


def check_outputs(subject: Subject, source: PythonFile, is_whole_model: bool) -> None:
    """Triton drops a tensor that the config lacks, which is a fault only if it stands for one that the config has."""
    declared = {tensor["name"]: tensor["data_type"] for tensor in subject.config["output"]}
    states = [state["output_name"] for state in subject.config["sequence_batching"]["state"]]
    built = [(use, _destinations(source, use.call)) for use in _uses(source, _BUILDERS, 0)]
    returned = [use for use, places in built if "InferenceResponse" in places]
    candidates = [use.name for use, places in built if places != {"InferenceRequest"}]
    unbuilt = [name for name in declared if name not in candidates]
    sees_all = is_whole_model and None not in candidates and not _passes_tensors_on(source)
    for use in returned:
        if use.name in declared:
            _check_type(subject, source, use, declared[use.name])
        elif use.name not in (None, *states):
            _report_output(subject, source, use, unbuilt, sees_all)
    if sees_all:
        _report_dropped(subject, source, [use for use, _ in built if use.name in declared])
        _report_unbuilt(subject, source, unbuilt, returned)


def _report_dropped(subject: Subject, source: PythonFile, outputs: list[Use]) -> None:
    kept = {use.name for use in outputs if not _is_dropped(source, use.call)}
    for use in outputs:
        if use.name not in kept:
            message = f"{source.name} builds the output {quote(use.name)}, and puts it in no response"
            help = "Add it to the response's output_tensors."
            subject.add(source.finding(Effect.ALTERED, "model-mismatch", use.node, message, help, use.name))


def _is_dropped(source: PythonFile, call: ast.Call) -> bool:
    """Whether it goes into a variable that nothing reads."""
    match source.parents[call]:
        case ast.Assign(targets=[ast.Name() as target]):
            return not source.uses(target) and not source.is_shared(target, source.scope_of(call))
    return False


def _report_output(subject: Subject, source: PythonFile, use: Use, unbuilt: list[str], sees_all: bool) -> None:
    name = str(use.name)
    if not sees_all:  # the others may be built where we can't see
        unbuilt = [each for each in unbuilt if bare(each) == bare(name)]
    if not unbuilt:
        return
    message = f"{source.name} returns {quote(name)}, which the config lacks, and never its output {listing(unbuilt)}"
    help = "Triton drops it in silence. " + _rename_help(_meant(name, unbuilt), "output")
    subject.add(source.finding(Effect.ALTERED, "model-mismatch", use.node, message, help, name))


def _report_unbuilt(subject: Subject, source: PythonFile, unbuilt: list[str], returned: list[Use]) -> None:
    declared = [tensor["name"] for tensor in subject.config["output"]]
    if not returned or any(use.name not in declared for use in returned):  # a misnamed one is reported already
        return
    if names := [name for name in unbuilt if name not in source.strings]:
        message = f"{source.name} never returns the config's output {listing(names)}"
        help = "Triton answers without it, even if it is asked for. Return it, or remove it from config.pbtxt."
        subject.add(source.finding(Effect.ALTERED, "model-mismatch", returned[0].node, message, help, names[0]))


def _check_type(subject: Subject, source: PythonFile, use: Use, data_type: str) -> None:
    array = argument(use.call, 1, "numpy_array")
    dtype = _written_dtype(source, array) if array and use.node is use.call else None
    wanted = dtypes.from_spelling(data_type)
    if dtype == "str":
        message = f"{source.name} makes {quote(use.name)} an array of NumPy's str, which pb_utils.Tensor refuses"
        subject.add(source.finding(Effect.ALTERED, "python-code", use.node, message, "Give it dtype=object.", use.name))
    if dtype not in TYPE_NAMES or wanted is None or dtype == wanted:
        return
    message = f"{source.name} makes {quote(use.name)} {dtype}, and the config says {data_type}"
    help = f"Triton passes it on as {dtype}. Make it {wanted} here, or write data_type: {TYPE_NAMES[dtype]}."
    subject.add(source.finding(Effect.ALTERED, "model-mismatch", use.node, message, help, use.name))


def _written_dtype(source: PythonFile, array: ast.expr) -> str | None:
    """The type that the last step gives the array by name, as in `x.astype(np.int32)`."""
    call = source.value_of(array)
    while isinstance(call, ast.Call) and called_name(call) in _KEEPS_THE_TYPE and isinstance(call.func, ast.Attribute):
        call = call.func.value
    if not isinstance(call, ast.Call):
        return None
    if called_name(call) == "astype":
        return _named_dtype(source, argument(call, 0, "dtype"))
    maker = called_name(call)
    if maker not in _ARRAY_MAKERS or source.full_name(call.func) != f"numpy.{maker}":
        return None
    dtype = argument(call, 2 if maker == "full" else 1, "dtype")
    if dtype is None and not call.keywords and maker in ("zeros", "ones", "empty"):
        return "float64"
    if dtype is None and not call.keywords and maker == "array" and call.args:
        item_kinds = {kind_of(source, item) for item in items_of(source, call.args[0])}
        return "str" if item_kinds == {TEXT} else None
    return _named_dtype(source, dtype)


def _named_dtype(source: PythonFile, node: ast.expr | None) -> str | None:
    if node is None:
        return None
    node = source.value_of(node)
    module, _, name = source.full_name(node).partition(".")
    if module != "numpy":
        name = source.text_of(node) or ""
    if isinstance(node, ast.Name) and not source.writes(node) and node.id not in source.imports:
        name = node.id  # one of Python's own types
    return name if name in dtypes.SIZES else _OTHER_SPELLINGS.get(name)
