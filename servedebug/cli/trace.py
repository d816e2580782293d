from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import (
    FILE,
    output_options,
    pass_terminal,
    start,
    target_options,
)
from servedebug.cli.payloads import payload_options
from servedebug.cli.running import run_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit, UsageError
from servedebug.core.payload import Paths


@click.command(
    "trace",
    cls=Command,
    short_help="Find the step of an ensemble that is at fault.",
    examples=(
        "servedebug trace request.json -m embed",
        "servedebug trace request.json -m embed --spec models --run",
        "servedebug trace --set text=Hello -m embed --save before",
    ),
)
@click.argument("path", metavar="PAYLOAD", type=FILE, required=False)
@click.option("--save", type=FILE, metavar="DIR", help="Keep each step's inputs and outputs as .npz files.")
@run_options("Run the steps here, from the repository given as --spec.")
@target_options
@payload_options
@output_options(file=False)
@pass_terminal
def command(terminal: Terminal, /, path: str | None, **arguments: Any) -> int:
    """Call the steps of a Triton ensemble one by one, and name the first that fails or breaks its own config.

    PAYLOAD is one request, in any form that `send` takes. On a live server, the whole request is sent as well.
    """
    from servedebug.render.trace import trace_text
    from servedebug.trace.api import trace

    start(terminal, arguments)
    if arguments.pop("no_model"):
        raise UsageError("trace needs the ensemble's config to find its steps. Leave out --no-model.")
    result = trace(Paths((path,) if path else ()), **arguments)
    if terminal.json:
        terminal.document(result.to_dict())
    else:
        terminal.result(trace_text(result))
    return Exit.OK if result.ok else Exit.WRONG
