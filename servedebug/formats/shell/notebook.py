"""A notebook's `!command`, in which IPython puts the value of each {expression} before a shell sees the line."""

import ast
import re
import warnings
from string import Formatter

from servedebug.core.text import quote
from servedebug.formats.shell.syntax import ShellError, ShellPipeline, WordPart

_BRACES = re.compile(r"(\{\{|\}\}|\{[^{}]*\})")


def fill_in(line: str, pipelines: list[ShellPipeline]) -> None:
    """Make each {expression} in the line's words an unknown value, and each doubled brace a single one."""
    expressions = _expressions_in(line)
    if expressions is None:
        return
    words = [word for pipeline in pipelines for command in pipeline.commands for word in command.words]
    words += [word for pipeline in pipelines for command in pipeline.commands for _, word in command.redirections]
    for word in words:
        word.parts = [piece for part in word.parts for piece in _pieces_of(part)]
    unknown = [part.text for word in words for part in word.parts if not part.is_literal]
    for expression in expressions:
        if not any(expression in text for text in unknown):
            raise ShellError(f"it needs the notebook's {quote(expression, 40)}, which the text doesn't set")


def _expressions_in(line: str) -> list[str] | None:
    """None where some braces hold no Python, as those of JSON don't. IPython then leaves the whole line as it is."""
    try:
        fields = [(name, spec) for _, name, spec, _ in Formatter().parse(line) if name is not None]
        expressions = [f"{name}:{spec}" if spec else name for name, spec in fields]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for expression in expressions:
                ast.parse(expression.strip(), mode="eval")
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return None
    return expressions


def _pieces_of(part: WordPart) -> list[WordPart]:
    if not part.is_literal or not _BRACES.search(part.text):
        return [part]
    pieces = []
    for text in filter(None, _BRACES.split(part.text)):
        if text in ("{{", "}}"):
            pieces.append(WordPart(text[0], part.quoted))
        elif _BRACES.fullmatch(text):
            pieces.append(WordPart(text, part.quoted, variable=""))
        else:
            pieces.append(WordPart(text, part.quoted))
    return pieces
