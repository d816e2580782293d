"""What kind of thing an expression gives, where its own form shows that. Each kind is worded for a message."""

import ast

from servedebug.lint.triton.python.source import PythonFile, called_name

TEXT, LIST, TUPLE, ARRAY = "plain text", "a list", "a tuple", "a NumPy array"
TENSOR, RESPONSE, ERROR, EXCEPTION = "one tensor", "one response", "a TritonError", "an exception"
_BY_FORM = {
    ast.JoinedStr: TEXT,
    ast.List: LIST,
    ast.ListComp: LIST,
    ast.Tuple: TUPLE,
    ast.Dict: "a dictionary",
    ast.DictComp: "a dictionary",
    ast.GeneratorExp: "a generator",
}
_BY_BACKEND_NAME = {
    "Tensor": TENSOR,
    "Tensor.from_dlpack": TENSOR,
    "get_input_tensor_by_name": TENSOR,
    "get_output_tensor_by_name": TENSOR,
    "InferenceResponse": RESPONSE,
    "TritonError": ERROR,
    "TritonModelException": EXCEPTION,
}
_BY_METHOD = {"tolist": LIST, "astype": ARRAY, "as_numpy": ARRAY}
_BY_FULL_NAME = {"numpy.array": ARRAY, "numpy.asarray": ARRAY, "numpy.stack": ARRAY, "json.dumps": TEXT}


def kind_of(source: PythonFile, node: ast.expr) -> str | None:
    value = source.value_of(node)
    match value:
        case ast.Constant(value=str()) | ast.Call(func=ast.Name(id="str")):
            return TEXT
        case ast.Name() if _is_caught(source, value):
            return EXCEPTION
        case ast.Call(func=function) if name := source.backend_name(function):
            return _BY_BACKEND_NAME.get(name)
        case ast.Call(func=function):
            return _BY_FULL_NAME.get(source.full_name(function)) or _BY_METHOD.get(called_name(value))
    return _BY_FORM.get(type(value))


def _is_caught(source: PythonFile, name: ast.Name) -> bool:
    handlers = [each for each in source.ancestors(name) if isinstance(each, ast.ExceptHandler)]
    return any(handler.name == name.id for handler in handlers) and not source.writes(name)


def appends(source: PythonFile, variable: ast.expr) -> list[ast.Call]:
    methods = [source.parents[use] for use in source.uses(variable)]
    calls = [source.parents[each] for each in methods if isinstance(each, ast.Attribute) and each.attr == "append"]
    return [call for call in calls if isinstance(call, ast.Call) and len(call.args) == 1]


def items_of(source: PythonFile, node: ast.expr) -> list[ast.expr]:
    """What a list is written with, and what is appended to it."""
    value = source.value_of(node)
    users = [source.parents[use] for use in source.uses(node)]
    is_refilled = any(isinstance(user, ast.Subscript) and isinstance(user.ctx, ast.Store) for user in users)
    if not isinstance(value, ast.List) or is_refilled or len(source.writes(node)) > 1:
        return []
    return value.elts + [call.args[0] for call in appends(source, node)]
