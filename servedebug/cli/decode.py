import re
from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, answer_options, pass_terminal, picture_option, ranking_options, target_options
from servedebug.cli.terminal import Terminal


def _shape(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int] | None:
    if text is not None and not re.fullmatch(r"[\[( ]*((-1|[0-9]{1,12})([,x ]+|(?=[\])]|$))){0,32}[\]) ]*", text):
        raise click.BadParameter("write it as 28,495, with -1 for one size to work out.")
    return None if text is None else [int(size) for size in re.findall(r"-?[0-9]+", text)]


@click.command(
    "decode",
    cls=Command,
    short_help="Print a response as named tensors.",
    examples=("servedebug decode response.json", "servedebug decode response.bin --top 5 --labels labels.txt"),
)
@click.argument("path", metavar="RESPONSE", type=FILE, default="-")
@ranking_options
@click.option("--dtype", metavar="TYPE", help="Read bare bytes, as this type.")
@click.option("--shape", callback=_shape, metavar="N,N", help="The shape of bare bytes.")
@click.option(
    "--encoding",
    type=click.Choice(["raw", "hex", "base64"]),
    help="How bare bytes are written; worked out when left out.",
)
@click.option("--big-endian", is_flag=True, help="Bare bytes have their most significant byte first.")
@click.option("--charset", metavar="CODEC", help="The encoding of the labels' file, such as cp1251 or gbk.")
@target_options
@answer_options
@picture_option
@pass_terminal
def command(terminal: Terminal, /, path: str, **arguments: Any) -> int:
    """Print RESPONSE, a file or a pipe from curl, as named tensors. An error is explained instead.

    It needs no server. With --model or --spec, outputs get the signature's names and types, and are
    checked against it.
    """
    from pathlib import Path

    from servedebug.cli.answers import AnswerPrinter
    from servedebug.decode.api import decode
    from servedebug.formats.images.drawing import drawing

    printer = AnswerPrinter(terminal, arguments)
    with drawing(arguments.pop("picture"), terminal.say) as draw:
        result = draw(decode(Path(path), **arguments))
        printer.findings(result, path)
        code = printer.print(result)
        printer.finish()
    if printer.path and not result.ok:
        terminal.say(f"{printer.path} wasn't written.")
    return code
