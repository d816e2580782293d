from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, start, target_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit


@click.command(
    "explain",
    cls=Command,
    short_help="Explain an error text, a start-up log, or a finding's code.",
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

    - reads it from standard input. A whole start-up log gives each failed model's reason, and with --spec its line.
    """
    import os
    from pathlib import Path

    from servedebug.explain.api import explain
    from servedebug.formats.files import read_text
    from servedebug.render.causes import explanation_text

    start(terminal, arguments)
    text = " ".join(words)
    if text == "-" or os.path.isfile(text):
        text = read_text(text)
    found = explain(text, payload=Path(payload) if payload else None, **arguments)
    if terminal.json:
        terminal.document(found.to_dict())
    else:
        terminal.result(explanation_text(found))
    return Exit.OK if found.causes else Exit.WRONG
