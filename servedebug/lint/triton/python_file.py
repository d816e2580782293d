"""What can be told of a Python model from its source, which is parsed and never run."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterator

from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect, Finding
from servedebug.core.text import listing, shorten
from servedebug.formats.files import read_bytes
from servedebug.lint.folders import contents
from servedebug.lint.triton.python_completion import complete_from_source
from servedebug.lint.triton.subject import ASK_THE_SERVER, Subject

_CLASS = "TritonPythonModel"
_ALWAYS_INSTALLED = {"numpy", "triton_python_backend_utils", "c_python_backend_utils", *sys.stdlib_module_names}
# Calls that only read the config, as nearly every `initialize` does.
_HARMLESS_CALLS = {
    *("loads", "get", "get_input_config_by_name", "get_output_config_by_name", "triton_string_to_numpy"),
    *("using_decoupled_model_transaction_policy", "print", "log_info", "getLogger", "len", "dict", "list", "Lock"),
}
# Syntax that came with Python 3.11 and 3.12, which the server may run while we don't.
_NEWER_SYNTAX = re.compile(r"""except\s*\*|^\s*type\s+\w+|(def|class)\s+\w+\[|\b[fF][rR]?['"]|\[\s*\*""")
_UNREADABLE = (UsageError, ValueError, RecursionError, MemoryError)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def check_python(subject: Subject, path: str) -> None:
    if not path.endswith(".py"):
        message = f"the Python backend takes only a file that ends in .py, and is given {subject.filename}"
        help = 'Name it model.py, and write backend: "python" without default_model_filename.'
        subject.refuse("wrong-layout", subject.config.at("default_model_filename"), message, help)
        return
    source = _Source(subject, path)
    tree = source.parse()
    if tree is None:
        subject.completes_unseen = True
        return
    model = next((node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == _CLASS), None)
    if model is None:
        source.report_no_class(tree)
        return
    methods = {node.name: node for node in model.body if isinstance(node, _Function)}
    if completion := methods.get("auto_complete_config"):
        source.doubt(completion, "auto_complete_config can change the config, and we don't run it")
        subject.provisional = f"auto_complete_config in {source.name} can change the inputs, outputs and batch limit"
        subject.completes_unseen = True
        complete_from_source(subject.config, completion)
    elif any(ast.unparse(base) != "object" for base in model.bases):
        source.doubt(model, f"{_CLASS} inherits code that we don't follow")
        subject.completes_unseen = not (subject.config["input"] and subject.config["output"])
    elif "execute" not in methods and not model.decorator_list:
        message = f"{_CLASS} has no execute method, so it loads and then fails its requests"
        source.report(Effect.ALTERED, "bad-model-file", model, message, "Add execute(self, requests).")
    source.doubt_start_up(tree, methods.get("initialize"))


class _Source:
    def __init__(self, subject: Subject, path: str) -> None:
        self.subject, self.path, self.name = subject, path, os.path.basename(path)
        self.data = b""

    def report_at(self, effect: Effect, code: str, line: int, column: int, message: str, help: str) -> None:
        text = b"".join(self.data.splitlines()[line - 1 : line]).decode(errors="replace")
        excerpt = (shorten(text, 120), min(column - 1, 120))
        self.subject.add(
            Finding(code, effect, message, help, file=self.path, line=line, column=column, excerpt=excerpt)
        )

    def report(self, effect: Effect, code: str, node: ast.stmt | ast.expr, message: str, help: str) -> None:
        self.report_at(effect, code, node.lineno, node.col_offset + 1, message, help)

    def doubt(self, node: ast.stmt | ast.expr, message: str) -> None:
        self.report(Effect.UNKNOWN, "load-unchecked", node, message, ASK_THE_SERVER)

    def parse(self) -> ast.Module | None:
        try:
            self.data = read_bytes(self.path)
            return _parsed(self.data)
        except SyntaxError as error:
            may_be_newer = sys.version_info < (3, 12) and _NEWER_SYNTAX.search(error.text or "")
            effect = Effect.RISKY if may_be_newer else Effect.REFUSED
            message = f"{self.name} isn't valid Python: {error.msg}"
            line, column = max(error.lineno or 1, 1), max(error.offset or 1, 1)
            self.report_at(effect, "bad-model-file", line, column, message, "Correct this line.")
        except _UNREADABLE:
            self.report_at(Effect.UNKNOWN, "load-unchecked", 1, 1, f"we can't read {self.name}", ASK_THE_SERVER)
        return None

    def report_no_class(self, tree: ast.Module) -> None:
        imports_all = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
        if _CLASS.encode() in self.data or imports_all:
            self.subject.completes_unseen = True
            message = f"{_CLASS} is made by code that we don't follow"
            self.report_at(Effect.UNKNOWN, "load-unchecked", 1, 1, message, ASK_THE_SERVER)
            return
        other = next((node for node in tree.body if isinstance(node, ast.ClassDef)), None)
        message, help = f"{self.name} has no class {_CLASS}", f"Name the model's class {_CLASS}."
        self.report_at(Effect.REFUSED, "bad-model-file", other.lineno if other else 1, 1, message, help)

    def doubt_start_up(self, tree: ast.Module, initialize: _Function | None) -> None:
        """One note, for the first thing that the import or `initialize` does which may fail."""
        nodes = [*_run_at_once(tree.body), *_run_at_once(initialize.body if initialize else [])]
        folder = os.path.dirname(self.path)
        beside = {name.removesuffix(".py") for name in contents(folder)}
        needed = _needed_modules(nodes)
        if packages := [name for name in needed if name not in beside]:
            self.doubt(needed[packages[0]], f"the server's Python must have {listing(packages)}")
            return
        helpers = (node for name, node in needed.items() if not _only_defines(os.path.join(folder, f"{name}.py")))
        if risky := next(filter(_may_fail, nodes), None) or next(helpers, None):
            self.doubt(risky, f"{self.name} runs code of its own while it loads")


def _parsed(data: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as for an invalid escape, which still runs
        return ast.parse(data)


def _only_defines(path: str) -> bool:
    """Whether importing the model's own module does nothing that may fail."""
    try:
        nodes = list(_run_at_once(_parsed(read_bytes(path)).body))
    except (SyntaxError, *_UNREADABLE):
        return False
    return not _needed_modules(nodes) and not any(map(_may_fail, nodes))


def _needed_modules(nodes: list[ast.stmt | ast.expr]) -> dict[str, ast.stmt | ast.expr]:
    return {name: node for node in nodes for name in _imported(node) if name not in _ALWAYS_INSTALLED}


def _run_at_once(statements: list[ast.stmt]) -> Iterator[ast.stmt | ast.expr]:
    """The nodes of these statements, without the bodies of functions."""
    stack: list[ast.AST] = list(reversed(statements))
    while stack:
        node = stack.pop()
        is_main_guard = isinstance(node, ast.If) and any(
            isinstance(part, ast.Name) and part.id == "__name__" for part in ast.walk(node.test)
        )
        if isinstance(node, _Function | ast.Lambda) or is_main_guard:
            continue
        if isinstance(node, ast.stmt | ast.expr):
            yield node
        stack.extend(reversed(list(ast.iter_child_nodes(node))))


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [(node.module or "").partition(".")[0]]
    return []


def _may_fail(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", getattr(node.func, "id", None)) not in _HARMLESS_CALLS
    is_relative_import = isinstance(node, ast.ImportFrom) and node.level > 0
    return is_relative_import or isinstance(node, ast.Raise | ast.Assert)
