"""One parsed Python file, and what its names stand for."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterator
from functools import cached_property

from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect, Finding
from servedebug.core.text import shorten
from servedebug.formats.files import read_bytes

MODEL_CLASS = "TritonPythonModel"
PB_UTILS = "triton_python_backend_utils"
UNREADABLE = (UsageError, ValueError, RecursionError, MemoryError)
LARGEST_SOURCE = 2 << 20  # bytes
_REFLECTION = ("globals", "exec", "vars", "builtins", "__builtins__")
# Syntax that came with Python 3.11 and 3.12, which the server may run while we don't.
_NEWER_SYNTAX = re.compile(r"""except\s*\*|^\s*type\s+\w+|(def|class)\s+\w+\[|\b[rR]?[fF][rR]?['"].*\{|\[\s*\*""")
CONDITIONAL = (ast.If, ast.IfExp, ast.Try, ast.BoolOp, ast.Match, ast.While)

Function = ast.FunctionDef | ast.AsyncFunctionDef
Located = ast.stmt | ast.expr
Problem = tuple[Located, str, str]  # where, the message, and the help


class PythonFile:
    """Raises SyntaxError, or one of UNREADABLE."""

    def __init__(self, path: str) -> None:
        self.path, self.name = path, os.path.basename(path)
        if os.path.isfile(path) and os.path.getsize(path) > LARGEST_SOURCE:
            raise ValueError(f"it is over {LARGEST_SOURCE >> 20} MB")
        self.data = read_bytes(path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as for an invalid escape, which still runs
            self.tree = ast.parse(self.data)
            # Some syntax errors, such as a `return` outside a function, show only when compiling.
            compile(self.tree, self.name, "exec", dont_inherit=True)
        self.nodes = list(ast.walk(self.tree))

    def finding(
        self, effect: Effect, code: str, node: Located, message: str, help: str, tensor: str | None = None
    ) -> Finding:
        line = self.data.splitlines()[node.lineno - 1]
        before = line[: node.col_offset].decode(errors="replace")  # the offset counts bytes
        excerpt = (shorten(line.decode(errors="replace"), 160), min(len(before), 160))
        return Finding(
            code,
            effect,
            message,
            help,
            tensor=tensor,
            file=self.path,
            line=node.lineno,
            column=len(before) + 1,
            excerpt=excerpt,
        )

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope_of(self, node: ast.AST) -> ast.AST:
        """The function that holds a node, or else the module."""
        return next((each for each in self.ancestors(node) if isinstance(each, Function)), self.tree)

    def is_in_annotation(self, node: ast.AST) -> bool:
        for ancestor in self.ancestors(node):
            if node in (getattr(ancestor, "annotation", None), getattr(ancestor, "returns", None)):
                return True
            node = ancestor
        return False

    def is_conditional(self, node: ast.AST) -> bool:
        """Whether it lies in a branch, in a `try` that gets over errors, or after a test that may leave without one."""
        for ancestor in self.ancestors(node):
            if isinstance(ancestor, (*CONDITIONAL, ast.ExceptHandler)) and not _reports_errors(ancestor):
                return True
            body = getattr(ancestor, "body", None)
            if isinstance(body, list) and node in body and any(map(_may_leave, body[: body.index(node)])):
                return True
            node = ancestor
        return False

    def always_runs(self, node: ast.AST, entry: Function | None, depth: int = 3) -> bool:
        """Whether each call of `entry` gets there."""
        function = self.scope_of(node)
        if self.is_conditional(node) or not isinstance(function, Function):
            return False
        if function is entry:
            return True
        return depth > 0 and any(self.always_runs(call, entry, depth - 1) for call in self.callers(function))

    @cached_property
    def calls(self) -> list[ast.Call]:
        return sorted((node for node in self.nodes if isinstance(node, ast.Call)), key=lambda node: node.lineno)

    @cached_property
    def attributes(self) -> set[str]:
        return {node.attr for node in self.nodes if isinstance(node, ast.Attribute)}

    @cached_property
    def strings(self) -> set[str]:
        return {node.value for node in self.nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}

    @cached_property
    def rebound(self) -> set[str]:
        """The names that a function may assign from outside their scope."""
        return {name for node in self.nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}

    @cached_property
    def is_dynamic(self) -> bool:
        """Whether it may change variables, or pb_utils, in ways that no reading of it shows."""
        patches_backend = any(
            isinstance(node, ast.Attribute) and not _is_read(node) and self.backend_name(node) for node in self.nodes
        )
        reflects = any(isinstance(node, ast.Name) and node.id in _REFLECTION for node in self.nodes)
        return patches_backend or reflects or "__dict__" in self.attributes

    @cached_property
    def has_lazy_annotations(self) -> bool:
        return "__future__.annotations" in self.imports.values()

    @cached_property
    def imports(self) -> dict[str, str]:
        """The full name of each imported one, such as "numpy" for "np"."""
        names: dict[str, str] = {}
        for node in self.nodes:
            if isinstance(node, ast.Import):
                names |= {alias.asname or alias.name: alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                names |= {alias.asname or alias.name: f"{module}.{alias.name}" for alias in node.names}
        return names

    def full_name(self, node: ast.expr) -> str:
        """Such as "numpy.float32" for `np.float32`; empty for what is no imported name."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, "")
        if isinstance(node, ast.Attribute) and (owner := self.full_name(node.value)):
            return f"{owner}.{node.attr}"
        return ""

    def backend_name(self, node: ast.expr) -> str:
        """Such as "Tensor" for `pb_utils.Tensor`, however it was imported; empty for anything else."""
        module, _, name = self.full_name(node).partition(".")
        return name if module in (PB_UTILS, "c_python_backend_utils") else ""

    @cached_property
    def _variables(self) -> dict[tuple[ast.AST | None, str], list[ast.AST]]:
        places: dict[tuple[ast.AST | None, str], list[ast.AST]] = {}
        for node in self.nodes:
            if key := self._variable(node):
                places.setdefault(key, []).append(node)
        return places

    def _variable(self, node: ast.AST) -> tuple[ast.AST | None, str] | None:
        match node:
            case ast.Name(id=name) | ast.arg(arg=name):
                return self.scope_of(node), name
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                return None, name
        return None

    def uses(self, variable: ast.AST) -> list[ast.AST]:
        """Where a variable or an attribute of `self` is read."""
        places = self._variables.get(self._variable(variable) or (None, ""), [])
        return list(filter(_is_read, places))

    def writes(self, variable: ast.AST) -> list[ast.AST]:
        places = self._variables.get(self._variable(variable) or (None, ""), [])
        return [place for place in places if not _is_read(place)]

    def is_shared(self, name: ast.Name, function: ast.AST) -> bool:
        """Whether code outside the function's own body may use its variable."""
        inner = [each for each in ast.walk(function) if isinstance(each, ast.Name) and self.scope_of(each) != function]
        is_local = isinstance(function, Function) and bool(self.writes(name)) and name.id not in self.rebound
        return not is_local or name.id in {each.id for each in inner} or "locals" in map(called_name, self.calls)

    def parameter(self, call: ast.Call, position: int) -> ast.arg | None:
        """The parameter that takes an argument, if the call is of a function in this file."""
        functions = [node for node in self.nodes if isinstance(node, Function) and node.name == called_name(call)]
        if len(functions) != 1:
            return None
        parameters = [each for each in functions[0].args.args if each.arg not in ("self", "cls")]
        return parameters[position] if position < len(parameters) else None

    def value_of(self, node: ast.expr) -> ast.expr:
        """The expression that a variable stands for, if only one assignment can reach it. Otherwise the node."""
        key = self._variable(node)
        if key is None or key[1] in self.rebound:
            return node
        for candidate in (key, (self.tree, key[1])):
            writes = [place for place in self._variables.get(candidate, []) if not _is_read(place)]
            if writes:
                return self._assigned(writes) or self._assigned_just_before(node) or node
        return node

    def _assigned(self, writes: list[ast.AST]) -> ast.expr | None:
        statement = self.parents[writes[0]]
        if len(writes) == 1 and isinstance(statement, ast.Assign | ast.AnnAssign):
            return statement.value
        return None

    def _assigned_just_before(self, node: ast.expr) -> ast.expr | None:
        """The value of a local variable's last assignment, if that is in the same block."""
        statement = next((each for each in self.ancestors(node) if isinstance(each, ast.stmt)), None)
        if not isinstance(node, ast.Name) or not isinstance(statement, ast.Assign | ast.Expr | ast.Return):
            return None
        if any(isinstance(each, ast.comprehension | ast.Lambda | ast.NamedExpr) for each in ast.walk(statement)):
            return None
        block = getattr(self.parents[statement], "body", [])
        writes = self.writes(node)
        for earlier in reversed(block[: block.index(statement)] if statement in block else []):
            if isinstance(earlier, ast.Assign) and earlier.targets[0] in writes:
                return earlier.value
            if any(each in writes for each in ast.walk(earlier)):
                break
        return None

    def text_of(self, node: ast.expr | None) -> str | None:
        """A string that is written out, here or in a constant."""
        value = node and self.value_of(node)
        if isinstance(value, ast.Constant) and isinstance(value.value, str):
            return value.value
        return None

    def callers(self, function: Function) -> list[ast.Call]:
        return [call for call in self.calls if called_name(call) == function.name]

    @cached_property
    def undefined_names(self) -> list[ast.Name]:
        from pyflakes.checker import Checker
        from pyflakes.messages import UndefinedName

        if self.is_dynamic:
            return []
        messages = Checker(self.tree, self.name).messages
        places = {(each.lineno, each.col) for each in messages if isinstance(each, UndefinedName)}
        return [node for node in self.nodes if isinstance(node, ast.Name) and (node.lineno, node.col_offset) in places]


def syntax_finding(path: str, error: SyntaxError) -> Finding:
    name, text = os.path.basename(path), (error.text or "").rstrip()
    code, effect, help = "bad-model-file", Effect.REFUSED, "Correct this line."
    message = f"{name} isn't valid Python: {error.msg}"
    looks_newer = error.msg.startswith("f-string") or _NEWER_SYNTAX.search(text)
    if sys.version_info < (3, 12) and looks_newer and not isinstance(error, IndentationError):
        code, effect = "load-unchecked", Effect.UNKNOWN
        message = f"{name} may need Python 3.12, and the older one here can't parse it"
        help = "Run servedebug under the server's version of Python to check it."
    line, column = max(error.lineno or 1, 1), max(error.offset or 1, 1)
    excerpt = (shorten(text, 160), min(column - 1, 160)) if text else None
    return Finding(code, effect, message, help, file=path, line=line, column=column, excerpt=excerpt)


def _may_leave(statement: ast.stmt) -> bool:
    """Whether it may skip what follows it, other than to refuse a request."""
    nodes = list(own_nodes(statement)) if isinstance(statement, CONDITIONAL) else []
    return any(isinstance(each, ast.Return | ast.Continue) for each in nodes) and not any(map(_names_error, nodes))


def _reports_errors(node: ast.AST) -> bool:
    """Whether it is a `try` whose every handler passes the error on, so that it decides nothing."""
    return isinstance(node, ast.Try) and all(map(_passes_error_on, node.handlers))


def _passes_error_on(handler: ast.ExceptHandler) -> bool:
    for node in ast.walk(handler):
        if isinstance(node, ast.Raise) or _names_error(node):
            return True
        is_answer = isinstance(node, ast.Call) and called_name(node) in ("append", "send")
        if is_answer and any(isinstance(each, ast.Name) and each.id == handler.name for each in ast.walk(node)):
            return True
    return False


def _names_error(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and called_name(node) == "TritonError"


def _is_read(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load)


def called_name(call: ast.Call) -> str:
    """The last word of what is called, such as "astype" for `x.astype(...)`."""
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def argument(call: ast.Call, position: int, keyword: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg == keyword), None)


def own_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """The nodes below a statement or function, without those of the functions defined in it."""
    stack = list(ast.iter_child_nodes(root))
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, Function | ast.Lambda):
            stack.extend(ast.iter_child_nodes(node))
