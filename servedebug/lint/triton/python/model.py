"""Checking a version's model.py."""

import ast
import os
import re
import sys
from itertools import islice

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import closest, quote, shorten
from servedebug.formats.files import is_wide
from servedebug.lint.folders import file_fault, first_bytes
from servedebug.lint.triton.python.expressions import UNDEFINED_HELP
from servedebug.lint.triton.python.library import BACKEND_NAMES, has_own_pb_utils
from servedebug.lint.triton.python.returns import check_arguments, check_returns
from servedebug.lint.triton.python.source import PB_UTILS, UNREADABLE, PythonFile, argument, called_name
from servedebug.lint.triton.python.start_up import StartUp
from servedebug.lint.triton.python.tensors import check_inputs, check_outputs
from servedebug.lint.triton.subject import CONFIG, RUN_IT, SIDES, Subject

# Syntax that came with Python 3.11 and 3.12, which the server may run while we don't.
_NEWER_SYNTAX = re.compile(r"""except\s*\*|^\s*type\s+\w+|(def|class)\s+\w+\[|\b[rR]?[fF][rR]?['"].*\{|\[\s*\*""")


def check_python(subject: Subject, path: str) -> None:
    if not path.endswith(".py"):
        message = f"the Python backend takes only a file that ends in .py, and is given {subject.filename}"
        help = 'Name it model.py, and write backend: "python" without default_model_filename.'
        subject.refuse("wrong-layout", subject.config.at("default_model_filename"), message, help)
        return
    if "." in os.path.basename(path).removesuffix(".py"):
        message = f"the Python backend imports {subject.filename} as a module, whose name can't have a dot"
        subject.add(file_fault("wrong-layout", path, message, "Rename it, with no dot before .py."))
    if is_wide(first_bytes(path) or b""):
        subject.completes_unseen = True
        message = f"{os.path.basename(path)} is saved as UTF-16 or UTF-32, which Python can't read"
        subject.add(file_fault("bad-model-file", path, message, "Save it as UTF-8."))
        return
    try:
        _check_source(subject, PythonFile(path))
    except SyntaxError as error:
        subject.completes_unseen = True
        subject.add(_syntax_finding(path, error))
    except UNREADABLE as error:
        subject.completes_unseen = True
        message = f"we can't read {os.path.basename(path)}: {shorten(str(error))}"
        subject.add(file_fault("load-unchecked", path, message, RUN_IT, Effect.UNKNOWN))


def _syntax_finding(path: str, error: SyntaxError) -> Finding:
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


def _check_source(subject: Subject, source: PythonFile) -> None:
    start_up = StartUp(subject, source)
    start_up.check()
    sources = [module.source for module in start_up.follower.modules.values()]
    _check_relative_paths(subject, source)
    execute = start_up.execute
    # A helper module is often a library, of which the model uses only a part.
    for each in dict.fromkeys([source, execute.scope.source if execute else source]):
        _check_names(subject, each)
        _check_backend_names(subject, each)
        check_arguments(subject, each)
    if execute:
        # Code that we didn't read may have been handed the requests.
        has_unread_code = any(name.startswith(".") for name in source.imports.values()) and len(sources) == 1
        may_use_sender = has_unread_code or any("get_response_sender" in each.attributes for each in sources)
        check_returns(subject, execute.scope.source, execute.node, may_use_sender)
    has_unknown_names = any("name" in tensor.unknown for side in SIDES for tensor in subject.config[side])
    if subject.completes_unseen or has_unknown_names:
        return
    if not subject.config["input"]:
        if not subject.fails:
            lacks = "the config lists no input" if subject.text is not None else f"there is no {CONFIG}"
            message = f"{lacks}, and {source.name} adds none, so Triton refuses a request that has any"
            subject.warn("config-tensor", None, message, f"List the inputs and outputs in {CONFIG}.")
        return
    check_inputs(subject, source, execute.node if execute else None)
    helpers_build = any("Tensor" in each.attributes for each in sources[1:])
    check_outputs(
        subject, source, is_whole_model=bool(execute and execute.scope.source is source and not helpers_build)
    )


def _check_names(subject: Subject, source: PythonFile) -> None:
    """The undefined names that the start-up doesn't meet for certain, each once."""
    reported = {finding.message for finding in subject.findings}
    for node in sorted(source.undefined_names, key=lambda node: node.lineno):
        message = f"the name {quote(node.id)} isn't defined"
        if message not in reported and not _is_in_annotation(source, node):
            reported.add(message)
            subject.add(source.finding(Effect.ALTERED, "python-code", node, message, UNDEFINED_HELP))


def _check_backend_names(subject: Subject, source: PythonFile) -> None:
    if "hasattr" in map(called_name, source.calls) or has_own_pb_utils(os.path.dirname(source.path)):
        return
    reported = set(BACKEND_NAMES)
    for node in source.nodes:
        if not isinstance(node, ast.Attribute) or source.full_name(node.value) != PB_UTILS or node.attr in reported:
            continue
        is_guarded = any(isinstance(each, ast.Try) for each in islice(source.ancestors(node), 4))
        if isinstance(node.ctx, ast.Load) and not is_guarded and not _is_in_annotation(source, node):
            reported.add(node.attr)
            meant = closest(node.attr, BACKEND_NAMES, 0.9)
            help = f"Did you mean {meant}?" if meant else "The line raises AttributeError. Remove or replace it."
            subject.add(source.finding(Effect.ALTERED, "python-code", node, f"pb_utils has no {node.attr}", help))


def _check_relative_paths(subject: Subject, source: PythonFile) -> None:
    """A file of the model's own that is opened as if the server worked in the model's folder."""
    if "chdir" in source.attributes:
        return
    for call in source.calls:
        name = source.text_of(argument(call, 0, "file")) if called_name(call) in ("open", "load", "loadtxt") else None
        is_plain_call = isinstance(call.func, ast.Name) or source.full_name(call.func)
        if not name or not is_plain_call or os.path.isabs(name):
            continue
        if os.path.isfile(os.path.join(os.path.dirname(source.path), name)):
            message = f"{quote(name)} is sought in the server's working directory, and not beside {source.name}"
            help = f"Write os.path.join(os.path.dirname(__file__), {quote(name, 200)})."
            subject.add(source.finding(Effect.RISKY, "python-code", call, message, help))


def _is_in_annotation(source: PythonFile, node: ast.AST) -> bool:
    for ancestor in source.ancestors(node):
        if node in (getattr(ancestor, "annotation", None), getattr(ancestor, "returns", None)):
            return True
        node = ancestor
    return False
