"""Print the reports of `check`, and work out its exit code."""

from servedebug.check.report import Report
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit, ServedebugError
from servedebug.core.findings import faults_in
from servedebug.render.report import annotation, github_lines, report_text, target_text
from servedebug.render.safety import paint
from servedebug.render.tally import Tally


class ReportPrinter:
    """Prints each report as it comes. Of a log it prints each kind of fault once, and then a tally."""

    def __init__(self, terminal: Terminal, format_: str, strict: bool, quiet: bool) -> None:
        self.terminal, self.format, self.strict, self.quiet = terminal, format_, strict, quiet
        self.exit_code = Exit.OK
        self._said: set[str] = set()
        self._gap = ""
        self._tally = Tally()
        self._last_of_log: Report | None = None

    def add(self, report: Report) -> None:
        last = self._last_of_log
        if last is not None and (report.payload != last.payload or report.index <= last.index):
            self.end_log()
        passes = report.passes(self.strict)
        if report.error:
            self._say_once(report.error)
        elif not passes:
            self.exit_code = max(self.exit_code, Exit.WRONG)

        is_repeat = False
        if report.one_of_many:
            self._last_of_log = report
            times, _ = self._tally.add(report)
            is_repeat = times > 1
        if self.format == "json":
            self.terminal.document(report.to_dict())
        elif not is_repeat and not (self.quiet and passes):
            self._print(report)

    def end_log(self) -> None:
        last, tally = self._last_of_log, self._tally
        self._last_of_log, self._tally = None, Tally()
        if last is None or (self.quiet and not tally.codes):
            return
        target = target_text(last)
        name = f"{last.payload} ({target})" if target else last.payload
        if self.format == "text":
            self._text(f"{name}: {tally.text()}")
        else:
            self.terminal.say(f"{name}: {tally.text()}")

    def fail(self, error: ServedebugError, path: str | None) -> None:
        self.end_log()
        self.exit_code = max(self.exit_code, error.exit_code)
        self.terminal.failure(error.code, str(error), payload=path)
        if self.format == "github":
            self.terminal.line(annotation("error", str(error), file=path, title=error.code))

    def _say_once(self, error: ServedebugError) -> None:
        self.exit_code = max(self.exit_code, error.exit_code)
        if str(error) not in self._said:
            self._said.add(str(error))
            self.terminal.say(f"{paint('error', 'error')}: {error}")

    def _print(self, report: Report) -> None:
        if self.format == "github":
            for line in github_lines(report):
                self.terminal.line(line)
        elif faults_in(report.findings) or not (report.one_of_many or report.error):
            self._text(report_text(report, brief=self.quiet))

    def _text(self, text: str) -> None:
        self.terminal.result(self._gap + text)
        self._gap = "\n"
