"""What `execute` returns, against what the backend wants: a list with one response for each request."""

import ast

from servedebug.core.findings import Effect
from servedebug.lint.triton.python.source import Function, Located, PythonFile, argument, called_name, own_nodes
from servedebug.lint.triton.subject import Subject

_RETURN_A_LIST = "Append a response for each request to a list, and return that after the loop."


def check_returns(subject: Subject, source: PythonFile, execute: Function, may_use_sender: bool) -> None:
    def warn(node: Located, message: str, help: str = _RETURN_A_LIST) -> None:
        subject.add(source.finding(Effect.ALTERED, "python-code", node, message, help))

    policy = subject.config["model_transaction_policy"]
    if policy.unknown or subject.completes_unseen:
        return
    returns = [node for node in own_nodes(execute) if isinstance(node, ast.Return) and not _is_none(node.value)]
    last = execute.body[-1]
    if policy["decoupled"]:
        if last in returns and not may_use_sender:
            help = "Send each response with request.get_response_sender().send(...), or remove decoupled."
            warn(last, "the model is decoupled, so execute must return None", help)
        return
    if not returns and not may_use_sender and not isinstance(last, ast.Raise):
        warn(execute, "execute returns nothing, so a client waits for ever")
    for node in returns:
        if kind := _wrong_kind(source, node):
            warn(node, f"execute returns {kind}, and the backend wants a list of responses")
    if _gets_several_requests(subject) and (place := _first_request_only(source, execute)):
        warn(place, "execute answers only one request, so it fails whenever two are batched")


def _is_none(value: ast.expr | None) -> bool:
    return value is None or (isinstance(value, ast.Constant) and value.value is None)


def _wrong_kind(source: PythonFile, node: ast.Return) -> str | None:
    value = node.value and source.value_of(node.value)
    if isinstance(value, ast.Tuple):
        return "a tuple"
    if value and _class_of(source, value) == "InferenceResponse":
        return "one response"
    if node.value and any(_class_of(source, item) == "Tensor" for item in _items(source, node.value)):
        return "a list of tensors"
    return None


def _class_of(source: PythonFile, node: ast.expr) -> str:
    """The class of pb_utils that a value is made by."""
    value = source.value_of(node)
    return source.backend_name(value.func) if isinstance(value, ast.Call) else ""


def _appends(source: PythonFile, variable: ast.expr) -> list[ast.Call]:
    methods = [source.parents[use] for use in source.uses(variable)]
    calls = [source.parents[each] for each in methods if isinstance(each, ast.Attribute) and each.attr == "append"]
    return [call for call in calls if isinstance(call, ast.Call) and len(call.args) == 1]


def _items(source: PythonFile, node: ast.expr) -> list[ast.expr]:
    """What a list is written with, and what is appended to it."""
    value = source.value_of(node)
    if not isinstance(value, ast.List):
        return []
    return value.elts + [call.args[0] for call in _appends(source, node)]


def check_arguments(subject: Subject, source: PythonFile) -> None:
    """The classes of pb_utils convert nothing, and raise TypeError."""
    for call in source.calls:
        if fault := _wrong_argument(source, call):
            subject.add(source.finding(Effect.ALTERED, "python-code", call, *fault))


def _wrong_argument(source: PythonFile, call: ast.Call) -> tuple[str, str] | None:
    class_name = source.backend_name(call.func)
    if class_name == "Tensor" and (array := argument(call, 1, "numpy_array")):
        value = source.value_of(array)
        is_listed = isinstance(value, ast.Call) and called_name(value) == "tolist"
        if is_listed or isinstance(value, ast.List | ast.ListComp):
            return "pb_utils.Tensor takes a NumPy array, and is given none", "Wrap it in np.array(..., dtype=...)."
    if class_name == "InferenceResponse":
        tensors, error = argument(call, 0, "output_tensors"), argument(call, 1, "error")
        if tensors and _class_of(source, tensors) == "Tensor":
            return "InferenceResponse takes a list of tensors, and is given one tensor", "Put it in [ ]."
        if error and _is_text(source.value_of(error)):
            return "the error of an InferenceResponse can't be plain text", "Wrap it in pb_utils.TritonError(...)."
    return None


def _is_text(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str)
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Call) and called_name(node) == "str")


def _gets_several_requests(subject: Subject) -> bool:
    return subject.config["max_batch_size"] > 1 and "dynamic_batching" in subject.config


def _first_request_only(source: PythonFile, execute: Function) -> Located | None:
    """A `return` that ends the first round of the loop over the requests, or a `requests[0]` that is their only use."""
    if not execute.args.args:
        return None
    uses = [source.parents[use] for use in source.uses(execute.args.args[-1])]
    match uses:
        case [ast.For(body=[*_, ast.Return() as last])]:
            return last
        case [ast.For() as loop] if loop in execute.body:
            return _single_response(source, execute)
        case [ast.Subscript() as first, *_] if all(map(_is_first_item, uses)):
            return first
    return None


def _is_first_item(node: ast.AST) -> bool:
    return isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant) and node.slice.value == 0


def _single_response(source: PythonFile, execute: Function) -> Located | None:
    """The place where the only response is added to the returned list, after the loop over the requests."""
    last = execute.body[-1]
    if not isinstance(last, ast.Return) or last.value is None:
        return None
    items = _items(source, last.value)
    other_uses = len(source.uses(last.value)) - len(_appends(source, last.value)) - 1
    if len(items) != 1 or other_uses > 0 or isinstance(items[0], ast.Starred):
        return None
    is_in_a_loop = any(isinstance(each, ast.For | ast.While) for each in source.ancestors(items[0]))
    return None if is_in_a_loop else items[0]
