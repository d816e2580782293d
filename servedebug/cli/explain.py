from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, start, target_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit


@click.command(
    "explain",
    cls=Command,
    short_help="Explain an error text, a whole log, or a finding's code.",
    examples=(
        "servedebug explain \"batch-size must be <= 8 for 'iris'\"",
        "servedebug explain server.log --spec models",
        "servedebug explain wrong-shape",
    ),
)
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("--payload", type=FILE, help="The request that caused the error, to tie the two together.")
@target_options
@output_options()
@pass_terminal
def command(terminal: Terminal, /, words: tuple[str, ...], payload: str | None, **arguments: Any) -> int:
    """Give the likely causes of TEXT: an error as it was printed, a file that holds one, or a finding's code.

    - reads it from standard input. A whole log gives each failure once, and with --spec the line at fault.
    """
    import os
    from pathlib import Path

    from servedebug.explain.api import explain
    from servedebug.explain.sources import looks_like_a_file
    from servedebug.render.causes import explanation_text

    start(terminal, arguments)
    text = " ".join(words)
    error = Path(text) if text == "-" or os.path.exists(text) or looks_like_a_file(text) else text
    found = explain(error, payload=Path(payload) if payload else None, **arguments)
    if terminal.json:
        terminal.document(found.to_dict())
    else:
        terminal.result(explanation_text(found))
    return Exit.OK if found.causes else Exit.WRONG
