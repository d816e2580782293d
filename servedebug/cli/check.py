from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import (
    FILE,
    output_options,
    pass_terminal,
    picture_option,
    start,
    target_options,
)
from servedebug.cli.payloads import payload_options
from servedebug.cli.running import run_options
from servedebug.cli.terminal import Terminal


@click.command(
    "check",
    cls=Command,
    short_help="Say whether the server will take a request, and if not, why.",
    examples=(
        "servedebug check request.json -m iris",
        "servedebug check call.sh --spec models/iris",
        "servedebug check rows.csv --url localhost:8501 -m churn --json",
    ),
)
@click.argument("payloads", metavar="PAYLOAD...", type=FILE, nargs=-1)
@target_options
@payload_options
@click.option("--strict", is_flag=True, help="Fail on warnings and uncertainty too.")
@click.option("--quiet", "-q", is_flag=True, help="Print only the requests that fail, without their tables.")
@run_options("Run the request through the model given as --spec.")
@output_options("github")
@picture_option
@pass_terminal
def command(terminal: Terminal, /, payloads: tuple[str, ...], strict: bool, quiet: bool, **arguments: Any) -> int:
    """Say whether the server will take each PAYLOAD, and if not, why. Nothing is sent.

    A PAYLOAD is a request body, a curl command, a .jsonl log, or data in a .npy, .npz, .csv, .tsv, .parquet or .py
    file; - is standard input.
    """
    from servedebug.check.api import check_each
    from servedebug.cli.reports import ReportPrinter
    from servedebug.formats.images.drawing import drawing

    printer = ReportPrinter(terminal, start(terminal, arguments), strict, quiet)
    with drawing(arguments.pop("picture"), terminal.say) as draw:
        # Only the text for people says what `fix` would do.
        for report in check_each(*payloads, try_fix=printer.format == "text", on_error=printer.fail, **arguments):
            printer.add(draw(report))
    printer.end_log()
    return printer.exit_code
