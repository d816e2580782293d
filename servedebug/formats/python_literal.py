"""Python data as it is written or printed. The text is parsed, never evaluated."""

import ast
import re
import shlex
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.findings import Effect, Finding
from servedebug.core.payload import Data, Payload
from servedebug.core.text import one_line

_CONSTANTS = {
    "nan": float("nan"),
    "NaN": float("nan"),
    "inf": float("inf"),
    "Infinity": float("inf"),
    "True_": True,
    "False_": False,
}
_CONSTANTS |= {"true": True, "false": False}
_ARRAYS = ("array", "asarray", "tensor", "constant")
_PROMPT = re.compile(r"^(?:Out ?\[\d*\]:|>>>) ?", re.M)
_UNDECODED = re.compile("[\ud800-\udfff]")  # Python's parser refuses these even in a comment
_TF_TENSOR = re.compile(r"<tf\.Tensor:[^<>]{0,200}?numpy=")


class _Refused(Exception):
    def __init__(self, node: ast.AST, cut_short: bool = False) -> None:
        self.node, self.cut_short = node, cut_short


def _name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else None


def _dtype(node: ast.AST) -> str:
    text = str(node.value) if isinstance(node, ast.Constant) else _name(node) or ""
    named = {"int": "int64", "float": "float64"}.get(text) or dtypes.from_spelling(text)
    if named is None and not re.fullmatch(r"[<|]?[US]\d*|O", text):
        raise _Refused(node)
    if named in (None, "bytes"):
        return "object"
    return "float32" if named == "bfloat16" else str(named)


def _call(node: ast.Call) -> Any:
    name, keywords = _name(node.func), {keyword.arg: keyword.value for keyword in node.keywords}
    if name == "dict" and not node.args and None not in keywords:
        return {key: _value(value) for key, value in keywords.items()}
    if name == "tolist" and isinstance(node.func, ast.Attribute):
        return np.asarray(_value(node.func.value)).tolist()
    if not node.args:
        raise _Refused(node)
    if name == "dumps":
        return _value(node.args[0])
    if name in _ARRAYS:
        return _array(node.args, keywords)
    if name in ("str_", "bytes_", "list", "tuple"):
        return _value(node.args[0])
    if dtypes.from_spelling(name or "") in dtypes.SIZES and name != "bfloat16":
        return np.array(_value(node.args[0]), _dtype(node.func))[()]
    raise _Refused(node)


def _array(arguments: list[ast.expr], keywords: dict[str | None, ast.expr]) -> Any:
    value, given = _value(arguments[0]), keywords.get("dtype", arguments[1] if len(arguments) > 1 else None)
    dtype = _dtype(given) if given else None
    try:
        array = np.array(value, dtype)
    except ValueError:
        return value  # ragged, which the check reports
    if "shape" in keywords and not array.size:
        array = array.reshape(_value(keywords["shape"]))
    return array.tolist() if array.dtype.kind in "OUS" else array


def _value(node: ast.AST) -> Any:
    if isinstance(node, ast.Constant) and not isinstance(node.value, complex):
        if node.value is Ellipsis:
            raise _Refused(node, cut_short=True)
        return node.value
    if isinstance(node, (ast.List, ast.Tuple)):
        return [_value(item) for item in node.elts]
    if isinstance(node, ast.Dict) and all(isinstance(key, ast.Constant) for key in node.keys):
        return {str(_value(key)): _value(value) for key, value in zip(node.keys, node.values) if key}
    if (
        isinstance(node, ast.UnaryOp)
        and isinstance(node.op, (ast.USub, ast.UAdd))
        and isinstance(number := _value(node.operand), (int, float))
    ):
        return -number if isinstance(node.op, ast.USub) else number
    if isinstance(node, ast.Call):
        return _call(node)
    if (name := _name(node)) in _CONSTANTS:
        return _CONSTANTS[str(name)]
    if name == "null":
        return None
    raise _Refused(node)


def _cut_short(label: str, line: int | None, column: int | None) -> Payload:
    message = "an array was cut short with ... when it was printed, so most of its values are missing"
    help = "Save the arrays with numpy.savez(), or print array.tolist()."
    return Payload(
        label,
        "py",
        findings=[Finding("incomplete-data", Effect.BREAKS, message, help, cause="ellipsis", line=line, column=column)],
    )


def is_a_program(label: str) -> UsageError:
    script = "client.py" if label in ("-", "request") else shlex.quote(label)
    return UsageError(
        f"{label} is a program, and only running it shows what it sends. "
        f"To check each of its requests, run `servedebug watch python {script}`.",
        "no-request",
    )


def _only_value(statements: list[ast.stmt], label: str) -> ast.expr:
    """The one value that a file of data holds. Any further step could change it, or send something else."""
    values = []
    for statement in statements:
        if isinstance(statement, (ast.Import, ast.ImportFrom)) or (len(statements) > 1 and _only_shows(statement)):
            continue
        if not isinstance(statement, (ast.Expr, ast.Assign, ast.AnnAssign)) or statement.value is None:
            raise is_a_program(label)
        values.append(statement.value)
    has_imports = any(isinstance(statement, (ast.Import, ast.ImportFrom)) for statement in statements)
    if (len(values) > 1 or has_imports) and any(map(_is_a_step, values)):
        raise is_a_program(label)
    if len(values) != 1:
        raise unreadable(
            f"{label} has {len(values)} values, and should have one. Keep only the request's dictionary or array."
        )
    return values[0]


def _only_shows(statement: ast.stmt) -> bool:
    """A docstring, or `data` or `print(data)` as it is typed to see a value."""
    if not isinstance(statement, ast.Expr):
        return False
    shown: Sequence[ast.expr] = [statement.value]
    if isinstance(statement.value, ast.Call) and _name(statement.value.func) in ("print", "pprint"):
        shown = statement.value.args
    return all(isinstance(node, (ast.Name, ast.Constant)) for node in shown)


def _is_a_step(node: ast.expr) -> bool:
    try:
        _value(node)
    except _Refused as refusal:
        return not refusal.cut_short
    return False


def read_python(text: str, label: str) -> Payload:
    source = _UNDECODED.sub("\ufffd", _PROMPT.sub("", text)).lstrip(" \t")
    if "<tf.Tensor" in source:
        source = _TF_TENSOR.sub("", source).replace(")>", ")")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            value = _value(_only_value(ast.parse(source).body, label))
    except _Refused as refusal:
        line, column = getattr(refusal.node, "lineno", 1), getattr(refusal.node, "col_offset", 0) + 1
        if refusal.cut_short:
            return _cut_short(label, line, column)
        code = one_line(ast.get_source_segment(source, refusal.node) or "", 40)
        raise unreadable(
            f"{label}:{line}:{column} has code, {code}, and servedebug runs none. Paste the printed value, "
            "or save it with numpy.savez()."
        ) from None
    except SyntaxError as error:
        if re.search(r"[\s,]\.\.\.[\s,\]]", source):
            return _cut_short(label, error.lineno, error.offset)
        raise unreadable(
            f"{label}:{error.lineno} isn't Python data ({error.msg}). Paste repr() of the value, "
            "not print() of an array."
        ) from None
    except (ValueError, TypeError, OverflowError, RecursionError, MemoryError) as error:
        raise unreadable(f"{label} has a value that can't be built ({one_line(str(error), 80)}). Correct it.") from None
    return Payload(label, "py", data=Data(dict(value) if isinstance(value, dict) else {None: value}), start=None)
