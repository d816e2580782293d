from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, start, target_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import UsageError


@click.command(
    "describe",
    cls=Command,
    short_help="Show what a model takes and returns.",
    examples=(
        "servedebug describe iris --url localhost:8000",
        "servedebug describe models/bert/1",
        "servedebug describe model.onnx --as config",
    ),
)
@click.argument("subject", metavar="[MODEL]", type=FILE, required=False)
@click.option(
    "--as", "form", type=click.Choice(["config"]), help="Print a config.pbtxt for an ONNX file or a SavedModel."
)
@target_options
@output_options()
@pass_terminal
def command(terminal: Terminal, /, subject: str | None, form: str | None, **arguments: Any) -> None:
    """Show what MODEL takes and returns; without it, the server's models.

    MODEL is a URL, a path or a name. With --json, the result is a snapshot that works as --spec, and as a side of diff.
    """
    from servedebug.core.model import Model
    from servedebug.describe.api import config_of, describe
    from servedebug.render.models import list_text, model_text

    start(terminal, arguments)
    if form and terminal.json:
        raise UsageError("--as config prints protobuf text, not JSON. Pass one of the two.")
    name = arguments.pop("model")
    found = describe(subject, name=name, names_only=not terminal.json, **arguments)
    if form:
        terminal.result(config_of(found).rstrip("\n"))
    elif terminal.json:
        terminal.document(found.to_dict())
    elif isinstance(found, Model):
        terminal.result(model_text(found))
    else:
        terminal.result(list_text(found))
