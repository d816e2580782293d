from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, ranking_options, start, target_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit

if TYPE_CHECKING:
    from servedebug.core.result import Result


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
@target_options
@output_options("csv")
@pass_terminal
def command(terminal: Terminal, /, path: str, **arguments: Any) -> int:
    """Print RESPONSE, a file or a pipe from curl, as named tensors. An error is explained instead.

    It needs no server. With --model or --spec, outputs get the signature's names and types. -o takes .npz and .npy.
    """
    from pathlib import Path

    from servedebug.decode.api import decode

    format_ = result_format(terminal, arguments)
    return print_result(terminal, decode(Path(path), **arguments), format_)


def result_format(terminal: Terminal, arguments: dict[str, Any]) -> str:
    """A file's suffix picks the format, unless one was asked for."""
    suffix = (arguments["out"] or "").rpartition(".")[2].lower()
    chosen = start(terminal, arguments, writes_arrays=not arguments.get("raw"))
    return suffix if suffix in ("npy", "npz") or (chosen == "text" and suffix in ("csv", "json")) else chosen


def print_result(terminal: Terminal, result: Result, format_: str, **extra: Any) -> int:
    from servedebug.render.results import result_text

    if format_ == "json" or (terminal.json and not result.ok):
        terminal.document(result.to_dict() | extra)
    elif format_ == "text":
        terminal.result(result_text(result))
    elif not result.ok:
        terminal.say(result_text(result))
    else:
        from servedebug.render.exports import csv_text, numpy_file
        from servedebug.render.safety import inert

        for note in [*result.notes, *(f"{output.name}: {note}" for output in result.outputs for note in output.notes)]:
            terminal.say(f"note: {inert(note)}")
        terminal.data(
            csv_text(result.outputs).encode() if format_ == "csv" else numpy_file(result.outputs, format_ == "npz")
        )
    return Exit.OK if result.ok else Exit.WRONG
