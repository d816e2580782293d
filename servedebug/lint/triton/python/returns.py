"""What `execute` returns, against what the backend wants: a list with one response for each request."""

import ast

from servedebug.core.findings import Effect
from servedebug.lint.triton.python.source import Function, Located, Source, own_nodes
from servedebug.lint.triton.subject import Subject

_RETURN_A_LIST = "Append a response for each request to a list, and return that after the loop."


def check_returns(subject: Subject, source: Source, execute: Function, may_use_sender: bool) -> None:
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
        warn(place, "execute answers only the first request, so it fails whenever two are batched")


def _is_none(value: ast.expr | None) -> bool:
    return value is None or (isinstance(value, ast.Constant) and value.value is None)


def _wrong_kind(source: Source, node: ast.Return) -> str | None:
    value = node.value and source.value_of(node.value)
    if isinstance(value, ast.Tuple):
        return "a tuple"
    if isinstance(value, ast.Call) and source.backend_name(value.func) == "InferenceResponse":
        return "one response"
    return None


def _gets_several_requests(subject: Subject) -> bool:
    return subject.config["max_batch_size"] > 1 and "dynamic_batching" in subject.config


def _first_request_only(source: Source, execute: Function) -> Located | None:
    """A `return` that ends the first round of the loop over the requests, or a `requests[0]` that is their only use."""
    if not execute.args.args:
        return None
    uses = [source.parents[use] for use in source.uses(execute.args.args[-1])]
    match uses:
        case [ast.For(body=[*_, ast.Return() as last])]:
            return last
        case [ast.Subscript(slice=ast.Constant(value=0)) as first]:
            return first
    return None
