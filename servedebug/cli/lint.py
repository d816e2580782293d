from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, ignore_option, output_options, pass_terminal, start
from servedebug.cli.running import run_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit


@click.command(
    "lint",
    cls=Command,
    short_help="Say whether models will load, and if not, why.",
    examples=(
        "servedebug lint . --no-weights",
        "servedebug lint models --server-version 24.10",
        "servedebug lint models/net/config.pbtxt --format github",
    ),
)
@click.argument("paths", metavar="PATH...", type=FILE, nargs=-1, required=True)
@click.option("--server-version", metavar="RELEASE", help="Triton's release or container tag, such as 2.51 or 24.10.")
@click.option("--no-weights", is_flag=True, help="Excuse the weights that a checkout lacks, and nothing else.")
@ignore_option
@click.option("--strict", is_flag=True, help="Fail on warnings and uncertainty too.")
@click.option("--quiet", "-q", is_flag=True, help="Print only the models that fail.")
@run_options("Start each model here, to settle whether it loads.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=30.0,
    metavar="SECONDS",
    help="With --run, the longest wait for a Python model to start. [default: 30]",
)
@output_options("github")
@pass_terminal
def command(
    terminal: Terminal,
    /,
    paths: tuple[str, ...],
    server_version: str | None,
    no_weights: bool,
    strict: bool,
    quiet: bool,
    **arguments: Any,
) -> int:
    """Say whether the models in each PATH will load, and report every fault at once. Only --run runs any code.

    A PATH is a project, a Triton repository, a model's folder or its config.pbtxt, TF Serving's models, model config
    or batching file, a model.tar.gz, or a script or compose file that starts the server.
    """
    from servedebug.lint.api import lint

    format_ = start(terminal, arguments)
    reports = lint(*paths, server_version=server_version, no_weights=no_weights, **arguments)
    if terminal.json:
        for report in reports:
            terminal.document(report.to_dict())
    else:
        from servedebug.render.lint import github_lines, lint_text

        if format_ == "github":
            for line in github_lines(reports):
                terminal.line(line)
        elif text := lint_text(paths, reports, quiet, strict):
            terminal.result(text)
    return Exit.OK if all(report.passes(strict) for report in reports) else Exit.WRONG
