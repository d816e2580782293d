from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, start, target_options, two_server_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit


@click.command(
    "diff",
    cls=Command,
    short_help="Say whether a new signature breaks clients.",
    examples=("servedebug diff snapshot.json models/iris", "servedebug diff iris iris --old-version 1 --new-version 2"),
)
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.option("--old-version", metavar="VERSION", help="The version of OLD.")
@click.option("--new-version", metavar="VERSION", help="The version of NEW.")
@target_options
@two_server_options
@output_options("github")
@pass_terminal
def command(terminal: Terminal, /, old: str, new: str, **arguments: Any) -> int:
    """Compare OLD and NEW, each a URL, a path or a name. It exits 1 on a breaking change.

    Two repositories, servers or snapshots of them are compared model by model.
    """
    from servedebug.diff.api import diff
    from servedebug.render.diff import diff_text, github_lines

    format_ = start(terminal, arguments)
    found = diff(old, new, **arguments)
    if terminal.json:
        terminal.document(found.to_dict())
    elif format_ == "github":
        for line in github_lines(found):
            terminal.line(line)
    else:
        terminal.result(diff_text(found))
    return Exit.WRONG if found.breaking else Exit.OK
