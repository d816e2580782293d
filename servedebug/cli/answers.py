"""Printing an answer, for `send` and `decode`."""

import io
import os
import re
from typing import Any

from servedebug.cli.options import start
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit
from servedebug.core.result import Result
from servedebug.core.text import plural
from servedebug.formats.files import suffix_of
from servedebug.formats.writing import is_stream
from servedebug.render.safety import inert, paint, without_commands

_WORKFLOW_COMMAND = re.compile(r"^\s*::[A-Za-z].*::.*|##\[", re.M)


class AnswerPrinter:
    def __init__(self, terminal: Terminal, arguments: dict[str, Any]) -> None:
        """Takes the options for printing out of `arguments`, and leaves the function its `out` and `format`."""
        path = arguments["out"]
        # A device such as /dev/stdout gets what would be printed, unless it is named for a format.
        is_a_file = (
            path not in (None, "-") and bool(suffix_of(path) or not is_stream(path)) and not arguments.get("raw")
        )
        self.terminal = terminal
        self.format = start(terminal, arguments, writes_itself=is_a_file)
        self.path: str | None = path if is_a_file else None
        self._tables: list[Result] = []
        if is_a_file:
            from servedebug.decode.files.formats import FORMATS

            # Beside a name such as answers.npz, --json only says how to print a failure.
            is_for_failures = self.format == "json" and suffix_of(path) in FORMATS.keys() - {"jsonl"}
            arguments |= {"out": path, "format": None if self.format == "text" or is_for_failures else self.format}
        else:
            terminal.require_output()

    def findings(self, result: Result, location: str) -> None:
        if result.findings and (not self.terminal.json or (self.path and result.ok)):
            from servedebug.render.report import finding_text
            from servedebug.render.results import worth_printing

            for finding in worth_printing(result.findings):
                self.terminal.say(f"{finding_text(finding, finding.file or location)}\n")

    def print(self, result: Result) -> int:
        """Returns the exit code. A table waits for `finish`, as more rows may follow."""
        if result.ok and (self.path or self.format == "csv"):
            self._say_notes(result)
            if not self.path:
                self._tables.append(result)
        else:
            self.show(result)
        return Exit.OK if result.ok else Exit.WRONG

    def show(self, result: Result, **extra: Any) -> None:
        from servedebug.render.results import answer_text

        if self.terminal.json:
            self.terminal.document(result.to_dict() | extra)
        elif self.format == "text" and not self.path:
            self.terminal.result(answer_text(result))
        else:
            self.terminal.say(answer_text(result))

    def _say_notes(self, result: Result) -> None:
        for note in result.notes:
            self.terminal.say(f"note: {inert(note)}")
        for output in result.outputs:
            for note in output.notes:
                self.terminal.say(f"note: {inert(output.name)}: {inert(note)}")
            if self.terminal.says_to_a_person and (count := output.non_finite):
                words = f"{inert(output.name)} has NaN or infinity in {plural(count, 'place')}"
                self.terminal.say(f"{paint('warning', 'warning')}: {words}")

    def finish(self, named: bool = False) -> None:
        if not self._tables:
            return
        from servedebug.decode.files.formats import write

        tables, self._tables, file = self._tables, [], io.BytesIO()
        write(tables, file, "csv", named)
        text = file.getvalue()
        # A quoted cell can still hold a line that GitHub's runner would obey. Anywhere else, every value stays exact.
        if os.environ.get("GITHUB_ACTIONS") and not self.terminal.prints_to_a_file:
            text = _WORKFLOW_COMMAND.sub(lambda line: without_commands(line[0]), text.decode()).encode()
        self.terminal.body(text)
