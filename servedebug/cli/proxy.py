from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, ignore_option, output_options, pass_terminal, start, target_options
from servedebug.cli.terminal import Terminal


@click.command(
    "proxy",
    cls=Command,
    short_help="Explain a running client's requests as they pass.",
    examples=("servedebug proxy --url localhost:8000", "servedebug proxy --url grpc://localhost:8001 --save failures"),
)
@click.option(
    "--listen",
    default="127.0.0.1:8008",
    metavar="HOST:PORT",
    help="Where to listen; port 0 picks a free one. [default: 127.0.0.1:8008]",
)
@click.option(
    "--save", type=FILE, metavar="DIR", help="Keep failing requests there, without credentials, for `check` and `fix`."
)
@click.option("--save-all", is_flag=True, help="Keep sound requests there too.")
@ignore_option
@target_options
@output_options(file=False)
@pass_terminal
def command(terminal: Terminal, /, listen: str, save: str | None, save_all: bool, **arguments: Any) -> None:
    """Forward a client's traffic to the server at --url, unchanged, and diagnose each request.

    Point the client at --listen. --token and -H are for fetching signatures, and aren't added to its traffic.
    """
    from servedebug.core.options import Options
    from servedebug.traffic.proxy.serving import serve

    start(terminal, arguments)
    serve(Options(**arguments), listen, save, save_all, type(terminal), terminal.json)
