import re
from collections.abc import Sequence
from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, start, target_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit

_OVER_GRPC = "give the body to `servedebug send --url grpc://HOST:PORT`"


def _dims(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str | None, list[int]]:
    parts = [value.rpartition("=") for value in values]
    if not all(re.fullmatch(r"[0-9]{1,12}([,x][0-9]{1,12})*", sizes) for _, _, sizes in parts):
        raise click.BadParameter("write it as 16, NAME=16 or NAME=224,224.")
    return {name or None: [int(size) for size in re.split("[,x]", sizes)] for name, _, sizes in parts}


@click.command(
    "example",
    cls=Command,
    short_help="Print a valid request to start from.",
    examples=("servedebug example iris", "servedebug example iris --batch 2 --as curl"),
)
@click.argument("subject", metavar="[MODEL]", type=FILE, required=False)
@target_options
@click.option("--batch", type=click.IntRange(1), default=1, metavar="N", help="The number of samples.")
@click.option(
    "--dim",
    multiple=True,
    callback=_dims,
    metavar="[NAME=]SIZE[,SIZE]",
    help="The variable sizes, of one input or of all; may be repeated.",
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="The seed for the values.")
@click.option(
    "--as",
    "form",
    type=click.Choice(["json", "curl", "python", "tritonclient"]),
    default="json",
    help="Print a command or script that sends it.",
)
@output_options()
@pass_terminal
def command(
    terminal: Terminal, /, subject: str | None, batch: int, dim: Any, seed: int, form: str, **arguments: Any
) -> int:
    """Print the smallest valid request for MODEL, which is a URL, a path or a name."""
    from servedebug.cli.fix import print_body
    from servedebug.example.api import example
    from servedebug.render.multipart import parts_of
    from servedebug.render.report import finding_text, target_text
    from servedebug.render.safety import inert

    start(terminal, arguments)
    name = arguments.pop("model")
    result = example(subject, name=name, batch=batch, dim=dim, seed=seed, **arguments)
    wire = result.origin.case.wire
    if form == "json" and wire and parts_of(wire) and terminal.is_interactive:
        form = "curl"  # a form's bytes are of no use on a screen
    script = result.script(form) if wire and form != "json" else None
    for finding in result.findings:
        if finding.severity != "note" or finding.code == "unchecked":
            terminal.say(finding_text(finding, "example"))

    if terminal.json:
        terminal.document(result.to_dict() | ({"script": script} if script else {}))
    elif wire is None:
        terminal.say("No example is printed, as the server would refuse it.")
    elif script:
        terminal.line(script)
    else:
        how = f"only gRPC can carry it, so {_OVER_GRPC}" if wire.to_grpc else f"send it to {inert(result.url)}"
        terminal.say(f"for {target_text(result.report)}; {how}")
        print_body(terminal, result, ours=True)
    return Exit.OK if result.ok else Exit.WRONG
