"""What `send` prints, as each request is answered."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from servedebug.cli.answers import AnswerPrinter
from servedebug.cli.fix import say_applied
from servedebug.cli.terminal import Terminal
from servedebug.core.advice import marked
from servedebug.core.errors import Exit, UsageError
from servedebug.core.result import Result
from servedebug.render.report import report_text, target_text
from servedebug.render.safety import inert
from servedebug.send.api import Listener
from servedebug.send.sending import Sent
from servedebug.transport.credentials import may_end_in_credential


class SentPrinter(Listener, AbstractContextManager["SentPrinter"]):
    def __init__(self, answers: AnswerPrinter, arguments: dict[str, Any]) -> None:
        self._answers = answers
        self._terminal = answers.terminal
        self._arguments = arguments
        self._live_text = _LiveText(answers.terminal)
        self._reported: UsageError | None = None
        self._terminal.keeps_everything = True  # a request that has run may not be repeatable
        self.wants_text = answers.format == "text" and not answers.path and not arguments["output"]
        self.exit_code: int = Exit.OK

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._live_text.flush()  # a stream may break off
        self._answers.finish(self.several)
        return error is not None and error is self._reported

    def say(self, words: str) -> None:
        self._terminal.say(words)

    def text(self, piece: str) -> None:
        self._live_text.add(piece)

    def answered(self, sent: Sent) -> None:
        self.exit_code = max(self.exit_code, self._print(sent))

    def unranked(self, sent: Sent, error: UsageError) -> None:
        """The request has run and may not be repeatable, so its answer is kept."""
        self._introduce(sent)
        self._reported, self.exit_code = error, Exit.USAGE
        if self._terminal.json:
            self._answers.show(sent.result, ok=False, error={"code": error.code, "message": str(error)})
        else:
            self._answers.print(sent.result)
        self._terminal.say(f"error: {marked(error)} The answer is kept as it came.")

    def unsaved(self, results: list[Result]) -> None:
        for result in results:
            self._terminal.document(result.to_dict())

    def _print(self, sent: Sent) -> int:
        report, result = sent.report, sent.result
        was_streamed = self._live_text.finish()
        if result.status is None and not report.ok:
            say_applied(self._terminal, result.applied)
            self._terminal.say(f"{report_text(report)}\n\nNot sent. {self._ways_to_send(sent)}".strip())
            if self._terminal.json:
                self._terminal.document(result.to_dict())
            return Exit.WRONG
        self._introduce(sent)
        if result.body is not None:
            self._terminal.answer(result.body)
            return Exit.OK if result.ok else Exit.WRONG
        if was_streamed:
            return self._print_after_text(sent)
        return self._answers.print(result)

    def _print_after_text(self, sent: Sent) -> int:
        """What a stream had beside the text that is printed already."""
        server, request = sent.case.target.server, sent.case.request
        streams = server.parts.text_streams() if server else None
        assert streams is not None and request is not None
        printed = streams.text_output(request)
        for output in sent.result.outputs:
            for note in output.notes if output.name == printed else ():
                self._terminal.say(f"note: {inert(note)}")
        rest = replace(sent.result, outputs=[output for output in sent.result.outputs if output.name != printed])
        if not rest.outputs:
            rest.notes = []  # they tell of its rows
        return self._answers.print(rest) if rest.outputs or not rest.ok else Exit.OK

    def _introduce(self, sent: Sent) -> None:
        report, result = sent.report, sent.result
        say_applied(self._terminal, result.applied)
        self._answers.findings(result, report.location)
        if self._terminal.json:
            return
        status = str(result.status)
        if sent.case.target.grpc:
            status = "OK" if result.status == 200 and result.error is None else "with an error"
        lead = f"{inert(result.request_name)}: " if self.several else ""
        took = "" if result.seconds is None else f" in {_duration(result.seconds)}"
        verdict = f"{report.title} answered {status}{took}"
        if sent.case.target.local:
            answer = "give no answer" if result.status is None else f"answer {status}"
            verdict = f"Run here{took}: {report.title} would {answer}"
        self._terminal.say(f"{lead}{verdict} ({target_text(report)})")

    def _ways_to_send(self, sent: Sent) -> str:
        """Only the flags that weren't passed, and that can help with these errors."""
        if self._arguments["force"] or sent.case.wire is None:
            return ""
        repairs = {finding.fix for finding in sent.report.findings if finding.severity == "error"}
        if "safe" in repairs and not (self._arguments["fix"] or self._arguments["unsafe"]):
            return "--fix repairs what it safely can, and --force sends it as it is."
        if "unsafe" in repairs and not self._arguments["unsafe"]:
            return "--unsafe makes repairs that guess, and --force sends it as it is."
        return "--force sends it as it is."


def _duration(seconds: float) -> str:
    return f"{max(round(seconds * 1000), 1)} ms" if seconds < 1 else f"{seconds:,.1f} s"


class _LiveText:
    """Prints a stream's text as it arrives, with nothing between the pieces."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._last = ""
        self._held = ""

    def add(self, text: str) -> None:
        """A credential may come in several pieces, so what could be the start of one waits for the next."""
        self._held += text
        if not may_end_in_credential(self._held):
            self.flush()

    def flush(self) -> None:
        text, self._held = self._held, ""
        if not text:
            return
        self._terminal.piece(text, after=self._last)
        self._last = (self._last + text)[-200:]

    def finish(self) -> bool:
        """End the line. Says whether any text was printed."""
        self.flush()
        last, self._last = self._last, ""
        if last and not last.endswith("\n"):
            self._terminal.line("")
        return bool(last)
