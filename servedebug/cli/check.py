from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, payload_options, start, target_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit, ServedebugError

if TYPE_CHECKING:
    from servedebug.check.report import Report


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
@click.option(
    "--run",
    is_flag=True,
    help=(
        "Run the request through the SavedModel given as --spec. This executes the model, "
        "so use it only on models that you trust."
    ),
)
@output_options("github")
@pass_terminal
def command(terminal: Terminal, /, payloads: tuple[str, ...], strict: bool, quiet: bool, **arguments: Any) -> int:
    """Say whether the server will take each PAYLOAD, and if not, why. Nothing is sent.

    A PAYLOAD is a request body, a curl command, a .jsonl log, or data in a .npy, .npz, .csv, .tsv, .parquet or .py
    file; - is standard input.
    """
    from servedebug.check.pipeline import Pipeline
    from servedebug.check.repair.promise import report_with_promise
    from servedebug.core.options import Options

    printer = _Printer(terminal, start(terminal, arguments), strict, quiet)
    with Pipeline(Options(**arguments, only_checks=True)) as pipeline:
        # Only the text for people says what `fix` would do.
        report = partial(report_with_promise, pipeline) if printer.format == "text" else pipeline.report
        for path in payloads or (None,):
            try:
                printer.print_all(map(report, pipeline.payloads_in(path)))
            except ServedebugError as error:
                printer.fail(error, path)
    return printer.exit_code


class _Printer:
    def __init__(self, terminal: Terminal, format_: str, strict: bool, quiet: bool) -> None:
        self.terminal, self.format, self.strict, self.quiet = terminal, format_, strict, quiet
        self.exit_code = Exit.OK
        self._said: set[str] = set()
        self._gap = ""

    def fail(self, error: ServedebugError, path: str | None) -> None:
        self.exit_code = max(self.exit_code, error.exit_code)
        self.terminal.failure(error.code, str(error), payload=path)
        if self.format == "github":
            from servedebug.render.report import annotation

            self.terminal.line(annotation("error", str(error), file=path, title=error.code))

    def _text(self, text: str) -> None:
        self.terminal.result(self._gap + text)
        self._gap = "\n"

    def print_all(self, reports: Iterator[Report]) -> None:
        from servedebug.render.report import github_lines, report_text
        from servedebug.render.safety import paint
        from servedebug.render.tally import Tally

        tally, log = Tally(), None
        for report in reports:
            passes = report.passes(self.strict)
            if report.error:
                self.exit_code = max(self.exit_code, report.error.exit_code)
            elif not passes:
                self.exit_code = max(self.exit_code, Exit.WRONG)
            log = report if report.one_of_many else None
            faulty = any(finding.severity != "note" for finding in report.findings)
            repeat = log is not None and tally.add(report)[0] > 1
            if report.error and str(report.error) not in self._said:
                self._said.add(str(report.error))
                self.terminal.say(f"{paint('error', 'error')}: {report.error}")
            if self.format == "json":
                self.terminal.document(report.to_dict())
            elif repeat or (self.quiet and passes):
                continue
            elif self.format == "github":
                for line in github_lines(report):
                    self.terminal.line(line)
            elif faulty or (log is None and report.error is None):
                self._text(report_text(report, brief=self.quiet))
        if log is not None and not (self.quiet and not tally.codes):
            from servedebug.render.report import target_text

            summary = f"{log.payload}{f' ({target})' if (target := target_text(log)) else ''}: {tally.text()}"
            self._text(summary) if self.format == "text" else self.terminal.say(summary)
