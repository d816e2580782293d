from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import (
    FILE,
    answer_options,
    pass_terminal,
    picture_option,
    ranking_options,
    target_options,
)
from servedebug.cli.payloads import payload_options
from servedebug.cli.running import run_options
from servedebug.cli.terminal import Terminal
from servedebug.core.payload import Paths


def _batch_size(context: click.Context, parameter: click.Parameter, text: str | None) -> int | str | None:
    if text in (None, "auto"):
        return text
    if not (text and text.isdecimal() and len(text) < 12 and int(text)):
        raise click.BadParameter("give auto, or a number of rows.")
    return int(text)


@click.command(
    "send",
    cls=Command,
    short_help="Check a request, send it, and decode the answer.",
    examples=(
        "servedebug send request.json -m iris",
        "servedebug send request.json --spec models/tokenizer --run",
        "servedebug send cat.jpg -m resnet --normalize imagenet --top 5",
        "servedebug send -m llm --set text_input=Hello --set max_tokens=20",
        "servedebug send rows.csv -m iris --batch-size auto --keep id -o answers.csv",
    ),
)
@click.argument("paths", metavar="PAYLOAD...", type=FILE, nargs=-1)
@target_options
@payload_options
@click.option("--force", is_flag=True, help="Send it even with errors. A wrong shape can crash a real server.")
@click.option("--fix", is_flag=True, help="Make the safe repairs first.")
@click.option("--unsafe", is_flag=True, help="Make the unsafe repairs too.")
@click.option(
    "--batch-size", callback=_batch_size, metavar="N|auto", help="Split the request by rows, and join the answers."
)
@click.option(
    "--concurrency", type=click.IntRange(1), default=1, metavar="N", help="Keep N requests in flight. [default: 1]"
)
@click.option(
    "--retries",
    type=click.IntRange(0),
    metavar="N",
    help="How often to retry a failed connection, 429, 502 or 503. [default: 5; 1 if the request got no answer]",
)
@click.option(
    "--keep", default="", metavar="A,B", help="Copy these columns of a table beside the answers, exactly as they are."
)
@click.option("--raw", is_flag=True, help="Print the response's body as it came.")
@run_options("Get the answer from the model given as --spec, with no server.")
@ranking_options
@answer_options
@picture_option
@pass_terminal
def command(terminal: Terminal, /, paths: tuple[str, ...], **arguments: Any) -> int:
    """Check each PAYLOAD, send it, and decode the answer or explain the error.

    A request with errors isn't sent without --force.
    """
    from servedebug.cli.answers import AnswerPrinter
    from servedebug.cli.sent import SentPrinter
    from servedebug.send.api import send

    with SentPrinter(AnswerPrinter(terminal, arguments), arguments) as printer:
        send(Paths(paths), listener=printer, **arguments)
    return printer.exit_code
