"""The options of the commands that can run a model on this machine."""

from collections.abc import Callable

import click

from servedebug.cli.options import FILE, F, group


def run_options(what: str) -> Callable[[F], F]:
    """`what` says what --run does in this command."""
    return group(
        click.option("--run", is_flag=True, help=f"{what} This executes the model's code, so trust it first."),
        click.option("--python", type=FILE, metavar="PATH", help="With --run, the interpreter for a Python model."),
        click.option("--pdb", is_flag=True, help="With --run, stop in the debugger at a Python model's exception."),
    )
