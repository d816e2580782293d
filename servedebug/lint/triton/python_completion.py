"""What a Python model's `auto_complete_config` adds, as far as it is written in literals. It is never run."""

import ast
from typing import Any

from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.schema import NO_TYPE, TYPE_NAMES

_SIDES = {"add_input": "input", "add_output": "output"}


def complete_from_source(config: Block, function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    _follow(function.body, config, {})


def _follow(statements: list[ast.stmt], config: Block, known: dict[str, Any], in_loop: bool = False) -> None:
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                known[name] = _literal(value, known)
            case ast.For(target=ast.Name(id=name), iter=items, body=body) if not in_loop:
                listed = _literal(items, known)
                for item in listed if isinstance(listed, list | tuple) else ():
                    _follow(body, config, known | {name: item}, in_loop=True)
            case ast.If(test=ast.Compare(ops=[ast.NotIn()]), body=body):  # "unless the file has it already"
                _follow(body, config, known, in_loop)
            case ast.Expr(value=ast.Call(func=ast.Attribute(attr=method), args=[argument])):
                _apply(config, method, _literal(argument, known))


def _literal(node: ast.expr, known: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name):
        return known.get(node.id)
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError, MemoryError):
        return None


def _apply(config: Block, method: str, argument: Any) -> None:
    if method == "set_max_batch_size" and type(argument) is int and argument > config["max_batch_size"]:
        config.put("max_batch_size", argument)
    elif method == "set_model_transaction_policy" and argument == {"decoupled": True}:
        config.add_block("model_transaction_policy").put("decoupled", True)
    elif method in _SIDES and _is_tensor(argument):
        side = _SIDES[method]
        tensor = next((each for each in config[side] if each["name"] == argument["name"]), None)
        if tensor is None:
            tensor = config.add_block(side)
            tensor.put("name", argument["name"])
        if tensor["data_type"] == NO_TYPE:
            tensor.put("data_type", argument["data_type"])
        if "dims" not in tensor:
            tensor.put("dims", argument["dims"])
        if side == "input" and argument.get("optional") is True:
            tensor.put("optional", True)


def _is_tensor(argument: Any) -> bool:
    if not isinstance(argument, dict) or not isinstance(argument.get("dims"), list):
        return False
    has_sizes = all(type(size) is int for size in argument["dims"])
    return has_sizes and isinstance(argument.get("name"), str) and argument.get("data_type") in TYPE_NAMES.values()
