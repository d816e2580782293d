from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, ignore_option, pass_terminal, target_options
from servedebug.cli.terminal import Terminal


@click.command(
    "watch",
    cls=Command,
    short_help="Run a Python client unchanged, and explain its calls.",
    examples=("servedebug watch python client.py", "servedebug watch --save requests --save-all pytest tests"),
    context_settings={"allow_interspersed_args": False},
)
@click.argument("words", metavar="COMMAND [ARG]...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--report", type=FILE, help="Write a JSON line for each call there.")
@click.option(
    "--save", type=FILE, metavar="DIR", help="Keep failing requests there, without credentials, for `check` and `fix`."
)
@click.option("--save-all", is_flag=True, help="Keep sound requests there too.")
@ignore_option
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@target_options
@pass_terminal
def command(terminal: Terminal, /, words: tuple[str, ...], **arguments: Any) -> int:
    """Run COMMAND, and explain each inference call at the line of Python that made it.

    Options end at COMMAND's first word. The client keeps its input, its output and its exit code; if that is 0, a
    refused or faulty call gives 1. With --url, every POST to that server counts as an inference call.
    """
    from servedebug.traffic.watch.api import watch

    return watch(words, say=terminal.say, **arguments).exit_code or 0
