"""The options of the commands that can run a model on this machine."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from servedebug.cli.options import FILE, F, group


def run_options(what: str) -> Callable[[F], F]:
    """`what` says what --run does in this command."""
    return group(
        click.option("--run", is_flag=True, help=f"{what} This executes the model's code, so trust it first."),
        click.option("--python", type=FILE, metavar="PATH", help="With --run, the interpreter for a Python model."),
        click.option("--pdb", is_flag=True, help="With --run, stop in the debugger at a Python model's exception."),
        _with_head_start,
    )


def _with_head_start(command: Callable[..., Any]) -> Callable[..., Any]:
    """A Python model's process starts before the command's own imports, which take about as long."""

    @wraps(command)
    def started(*positional: Any, **arguments: Any) -> Any:
        if arguments["run"] and arguments.get("spec"):
            from servedebug.running.ahead import start_children

            start_children(arguments["spec"], arguments.get("model"), arguments["python"])
        return command(*positional, **arguments)

    return started
