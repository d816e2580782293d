"""What `execute` returns, against what the backend wants: a list with one response for each request."""

import ast
from collections.abc import Iterator

from servedebug.core.findings import Effect
from servedebug.lint.triton.python.kinds import LIST, RESPONSE, TENSOR, appends, items_of, kind_of
from servedebug.lint.triton.python.source import Function, Located, Problem, PythonFile, called_name, own_nodes
from servedebug.lint.triton.subject import Subject

_RETURN_A_LIST = "Append a response for each request to a list, and return that after the loop."


def check_returns(subject: Subject, source: PythonFile, execute: Function, sources: list[PythonFile]) -> None:
    """`sources` are all the model's files that were read."""
    policy = subject.config["model_transaction_policy"]
    if policy.unknown or subject.completes_unseen:
        return
    # Code that we didn't read may have been handed the requests.
    has_unread_code = len(sources) == 1 and any(name.startswith(".") for name in source.imports.values())
    may_use_sender = has_unread_code or any("get_response_sender" in each.attributes for each in sources)
    if policy["decoupled"]:
        problems = _of_stream(source, execute, may_use_sender, is_alone=len(sources) == 1 and not has_unread_code)
    else:
        problems = _of_list(subject, source, execute, may_use_sender)
    for node, message, help in problems:
        subject.add(source.finding(Effect.ALTERED, "python-code", node, message, help))


def _of_stream(source: PythonFile, execute: Function, may_use_sender: bool, is_alone: bool) -> Iterator[Problem]:
    last = execute.body[-1]
    if isinstance(last, ast.Return) and not _is_none(last.value) and not may_use_sender:
        help = "Send each response with request.get_response_sender().send(...), or remove decoupled."
        yield last, "the model is decoupled, so execute must return None", help
    elif is_alone and (send := _never_ends(source)):
        help = "After the last response, call send(flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)."
        yield send, "the model is decoupled and never sends the final flag, so its stream never ends", help


def _of_list(subject: Subject, source: PythonFile, execute: Function, may_use_sender: bool) -> Iterator[Problem]:
    if yielded := next((node for node in own_nodes(execute) if isinstance(node, ast.Yield)), None):
        yield yielded, "execute is a generator, and the backend wants a list of responses", _RETURN_A_LIST
        return
    returns = [node for node in own_nodes(execute) if isinstance(node, ast.Return) and not _is_none(node.value)]
    if not returns and not may_use_sender and not isinstance(execute.body[-1], ast.Raise):
        yield execute, "execute returns nothing, so a client waits for ever", _RETURN_A_LIST
    for node in returns:
        if node.value and (kind := _wrong_return(source, node.value, execute)):
            yield node, f"execute returns {kind}, and the backend wants a list of responses", _RETURN_A_LIST
    if _gets_several_requests(subject) and (place := _first_request_only(source, execute)):
        yield place, "execute answers only one request, so it fails whenever two are batched", _RETURN_A_LIST


def _is_none(value: ast.expr | None) -> bool:
    return value is None or (isinstance(value, ast.Constant) and value.value is None)


def _wrong_return(source: PythonFile, node: ast.expr, execute: Function) -> str | None:
    kind = kind_of(source, node)
    if kind and kind != LIST:
        return kind
    for item in items_of(source, node):
        if (kind := kind_of(source, item)) not in (None, RESPONSE):
            return "a list of tensors" if kind == TENSOR else f"a list that holds {kind}"
    value = source.value_of(node)
    is_untouched = isinstance(node, ast.Name) and source.uses(node) == [node] and not source.is_shared(node, execute)
    return (
        "a list that nothing is added to" if is_untouched and isinstance(value, ast.List) and not value.elts else None
    )


def _never_ends(source: PythonFile) -> ast.Call | None:
    """The last `send` of a response, if no call could pass the final flag."""
    sends = [call for call in source.calls if called_name(call) == "send"]
    has_flags = any(len(call.args) != 1 or call.keywords or isinstance(call.args[0], ast.Starred) for call in sends)
    if has_flags or b"FINAL" in source.data:
        return None
    return next((call for call in reversed(sends) if kind_of(source, call.args[0]) == RESPONSE), None)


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
            return _single_response(source, execute) or _emptied_in(source, loop, execute)
        case [ast.Subscript() as first, *_] if all(map(_is_first_item, uses)):
            return first
    return None


def _emptied_in(source: PythonFile, loop: ast.For, execute: Function) -> Located | None:
    """The place where the returned list is made anew in each round of the loop over the requests."""
    last = execute.body[-1]
    if not isinstance(last, ast.Return) or not isinstance(last.value, ast.Name):
        return None
    value = source.value_of(last.value)
    is_made_in_loop = isinstance(value, ast.List) and source.parents[value] in loop.body
    return value if is_made_in_loop and len(appends(source, last.value)) <= 1 else None


def _is_first_item(node: ast.AST) -> bool:
    return isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant) and node.slice.value == 0


def _single_response(source: PythonFile, execute: Function) -> Located | None:
    """The place where the only response is added to the returned list, after the loop over the requests."""
    last = execute.body[-1]
    if not isinstance(last, ast.Return) or last.value is None:
        return None
    items = items_of(source, last.value)
    other_uses = len(source.uses(last.value)) - len(appends(source, last.value)) - 1
    if len(items) != 1 or other_uses > 0 or isinstance(items[0], ast.Starred):
        return None
    is_in_a_loop = any(isinstance(each, ast.For | ast.While) for each in source.ancestors(items[0]))
    return None if is_in_a_loop else items[0]
