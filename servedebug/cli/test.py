from typing import TYPE_CHECKING, Any

import click

from servedebug.cli.compare import criteria_options
from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, start, target_options
from servedebug.cli.payloads import payload_options
from servedebug.cli.running import run_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit

if TYPE_CHECKING:
    from servedebug.verify.result import TestResult


@click.command(
    "test",
    cls=Command,
    short_help="Say whether every model is up, and answers as it did.",
    examples=(
        "servedebug test --url localhost:8000 --wait 120",
        "servedebug test answers --update",
        "servedebug test answers --spec models --run --junit report.xml",
    ),
)
@click.argument("folder", type=FILE, required=False)
@click.option("--update", is_flag=True, help="Save the answers that are new or have changed.")
@run_options("Run the models of --spec here, with no server.")
@click.option("--junit", type=FILE, help="Write the results as JUnit's XML too.")
@click.option("--strict", is_flag=True, help="Fail on an uncertain test too.")
@criteria_options
@target_options
@payload_options
@output_options("github", file=False)
@pass_terminal
def command(terminal: Terminal, /, folder: str | None, strict: bool, **arguments: Any) -> int:
    """Test every model, or the one that -m names. It exits 1 if a test fails.

    Without a FOLDER, each model must be ready, answer an example, and keep to its signature. With one, the answer to
    each FOLDER/MODEL/NAME.json, or any other form of request, must agree with NAME.expected.npz beside it.
    """
    from servedebug.render import tests as rendering
    from servedebug.verify.api import test

    format_ = start(terminal, arguments)

    def show(result: "TestResult") -> None:
        if terminal.json:
            terminal.document(result.to_dict())
            return
        terminal.result(rendering.test_line(result))
        for line in rendering.github_lines(result) if format_ == "github" else ():
            terminal.line(line)

    results = test(folder, on_result=show, **arguments)
    if not terminal.json:
        terminal.result("\n" + rendering.closing_text(results))
    return Exit.OK if results.passes(strict) else Exit.WRONG
