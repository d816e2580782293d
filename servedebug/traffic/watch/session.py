"""Diagnose what the hook has seen, print it, and keep the report and the summary."""

import re
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TextIO

from servedebug.core.cause import Cause
from servedebug.core.findings import Effect, Finding, faults_in
from servedebug.core.text import listing, one_line, plural, quote, suggest
from servedebug.explain.causes import causes_of
from servedebug.formats.json.strict import json_line
from servedebug.render.causes import causes_text
from servedebug.render.layout import labelled, table
from servedebug.render.report import finding_text
from servedebug.render.safety import inert, paint, plain_text
from servedebug.render.tally import statuses_text
from servedebug.traffic.diagnosing import Diagnoser, Setup
from servedebug.traffic.exchanges import CLIENT_LEFT, Exchange, Line, StreamAnswer
from servedebug.traffic.verdicts import Verdict
from servedebug.traffic.watch import wording
from servedebug.traffic.watch.events import Absent, Raised, Seen, Unseen
from servedebug.traffic.watch.home import Home
from servedebug.traffic.watch.result import MOST_KEPT, Call, Outcome, caller_document
from servedebug.transport.credentials import remember_quoted, scrub, scrub_document

_MOST_TEXTS = _MOST_PLACES = 1000
_MOST_ROWS_SHOWN = 20
_HELD_SECONDS = 1.0
_URL_WITH_QUERY = re.compile(r"((?:https?://|url: /)[^\s?]*)\?\S+")


class Session:
    """`say` gets text with colour marks. Only the diagnosing thread calls this, until `summarise`."""

    def __init__(self, setup: Setup, home: Home, outcome: Outcome, say: Callable[[str], None]) -> None:
        self._diagnoser = Diagnoser(setup, self._print)
        self._home, self._outcome, self._say = home, outcome, say
        self.report: TextIO | None = None
        self._kind = setup.options.server
        self._unwritten: Call | None = None  # the client may yet ask its answer for an output that isn't there
        self._places: Counter[tuple[Line | None, str]] = Counter()
        self._skipped = 0
        self._said: set[Any] = set()
        self._refusals: deque[Verdict] = deque(maxlen=20)
        self._absent: Finding | None = None
        self._held: list[str] = []
        self._held_until: float | None = None
        self._follows_paragraph = False
        self.report_error: OSError | None = None

    def handle(self, seen: Seen) -> None:
        if self._held_until is not None and time.monotonic() > self._held_until:
            self._release()
        match seen:
            case Exchange():
                access = self._home.completed(seen.access)
                index, self._outcome.count = self._outcome.count, self._outcome.count + 1
                self._skipped += seen.skipped
                self._take(self._diagnoser.verdict(index, seen._replace(access=access)))
            case StreamAnswer():
                if verdict := self._diagnoser.stream_verdict(seen):
                    self._take(verdict)
            case Absent():
                self._explain_absent(seen)
            case Raised():
                self._explain_exception(seen)
            case Unseen() if self._is_news(seen.what):
                self._print(f"{paint('warning', 'not seen')}: {inert(seen.what)}, because {inert(seen.why)}.")

    def idle(self) -> None:
        self._write_last_call()
        self._release()

    def _write_last_call(self) -> None:
        call, self._unwritten = self._unwritten, None
        if call is not None:
            self._write(call.to_dict())

    def _is_news(self, key: Any) -> bool:
        if key in self._said or len(self._said) >= _MOST_TEXTS:
            return False
        self._said.add(key)
        return True

    def _print(self, text: str, is_paragraph: bool = False) -> None:
        """A paragraph has an empty line before and after it."""
        if is_paragraph or self._follows_paragraph:
            text = "\n" + text
        self._follows_paragraph = is_paragraph
        if len(self._outcome.texts) < _MOST_TEXTS:
            self._outcome.texts.append(plain_text(text))
        if self._held_until is None:
            self._say(text)
        else:
            self._held.append(text)

    def _hold(self) -> None:
        """A client often ends just after a fault, and its traceback shouldn't land in the middle of the diagnosis."""
        if self._held_until is None and self._outcome.is_of_a_command:
            self._held_until = time.monotonic() + _HELD_SECONDS

    def _release(self) -> None:
        held, self._held, self._held_until = self._held, [], None
        if held:
            self._say("\n".join(held))

    def _write(self, document: dict[str, Any]) -> None:
        if self.report is None or self.report_error:
            return
        try:
            self.report.write(json_line(scrub_document(document)) + "\n")
            self.report.flush()
        except OSError as error:
            self.report_error = error

    def _take(self, verdict: Verdict) -> None:
        verdict = wording.in_terms_of_code(verdict)
        exchange = verdict.exchange
        # A client may choose not to wait for an answer. That is shown, and is no failure.
        only_left = exchange.reply.status == CLIENT_LEFT and not exchange.failure
        self._outcome.has_error |= not verdict._replace(refusal=None).ok if only_left else not verdict.ok
        self._outcome.has_warning |= verdict.is_remarkable
        if verdict.refusal:
            self._refusals.append(
                verdict._replace(exchange=exchange.without_body(), report=replace(verdict.report, rows=[]))
            )
        if exchange.skipped and not verdict.refusal:
            self._count(exchange.caller, "skipped")
        elif verdict.earlier is None:
            self._count(exchange.caller, verdict.label())
        elif not faults_in(verdict.earlier.findings):  # its request looked sound, and its answer on the stream isn't
            self._places -= Counter([(exchange.caller, paint("good", "ok"))])
            self._count(exchange.caller, verdict.label())
        self._show(verdict)
        if self.report is not None or self._outcome.keeps_calls:
            self._keep(verdict)

    def _count(self, caller: Line | None, label: str) -> None:
        if len(self._places) < _MOST_PLACES or (caller, label) in self._places:
            self._places[caller, label] += 1

    def _show(self, verdict: Verdict) -> None:
        """The first of each kind in full. Repeats get a line at 10, 100 and so on."""
        exchange = verdict.exchange
        if exchange.skipped and (exchange.reply.status != 200 or not verdict.refusal):
            return
        if verdict.times > 1:
            if verdict.is_remarkable and str(verdict.times).rstrip("0") == "1":
                self._print(wording.short_text(verdict))
        elif verdict.is_remarkable:
            self._hold()
            self._print("\n\n".join(wording.blocks_of(verdict)), is_paragraph=True)
        else:
            self._print("\n".join([wording.short_text(verdict), *(f"  {each}" for each in verdict.closing_blocks())]))

    def _keep(self, verdict: Verdict) -> None:
        document, report, caller = verdict.to_dict(), verdict.report, verdict.exchange.caller
        call = Call(
            report.index,
            verdict.ok,
            verdict.outcome,
            document["status"],
            report.model,
            [replace(finding, repair=None) for finding in report.findings],  # a repair may hold a whole body
            verdict.refusal.causes if verdict.refusal else [],
            document["server_error"],
            verdict.saved,
            caller and caller._replace(text=""),
            plain_text(wording.short_text(verdict)) if self._outcome.keeps_calls else "",
            document,
        )
        self._write_last_call()
        self._unwritten = call
        calls = self._outcome.calls
        if not self._outcome.keeps_calls or report.index >= MOST_KEPT:
            return
        if verdict.earlier is None:
            calls.append(call)
        elif report.index < len(calls):  # the answer on a stream completes its request's entry
            earlier = calls[report.index]
            calls[report.index] = replace(call, findings=earlier.findings + call.findings, ok=earlier.ok and call.ok)

    def _explain_absent(self, absent: Absent) -> None:
        if "unknown-output" in self._diagnoser.checker.ignored:
            return
        meant, help = suggest(absent.name, absent.outputs, "output")
        if meant is None:
            help = f"The answer has {listing(absent.outputs, 30)}. An output that outputs= leaves out isn't sent."
        caller = absent.caller
        self._absent = finding = Finding(
            "unknown-output",
            Effect.RUNS_WRONG,
            f"as_numpy({quote(absent.name)}) gives None, because the answer has no such output",
            help,
            cause="as-numpy",
            tensor=absent.name,
            expected=meant,
            actual=absent.name,
            file=caller and caller.file,
            line=caller and caller.line,
        )
        self._outcome.has_error = True
        call = self._unwritten or next(reversed(self._outcome.calls), None)
        if call is not None and call.model == absent.model and finding not in call.findings:
            call.findings.append(finding)
            call.ok = False
        self._count(caller, paint("error", finding.code))
        if self._is_news((absent.name, caller)):
            parts = [finding_text(replace(finding, line=None), "").partition("\n")[0]]
            if caller:
                parts.append(
                    wording.source_text(caller, "error", wording.literal_in(caller, absent.name), "not in the answer")
                )
            self._hold()
            self._print("\n".join([*parts, labelled("help", help)]), is_paragraph=True)

    def _explain_exception(self, raised: Raised) -> None:
        for text in (*raised.texts, raised.caller.text if raised.caller else ""):
            remember_quoted(text)
        # The URL may be another service's, whose query is none of our business.
        texts = [scrub(_URL_WITH_QUERY.sub(r"\1", text)) for text in raised.texts]
        causes, source = self._causes_of(texts, raised)
        document = {"schema": 1, "ok": False, "exception": one_line(texts[0], 2000)}
        self._outcome.exception = document | {
            "causes": [cause._asdict() for cause in causes],
            "caller": caller_document(raised.caller),
        }
        self._write_last_call()
        self._write(self._outcome.exception)
        self._hold()
        if source:
            name = inert(texts[0].partition(":")[0])
            place = f" at {wording.where(raised.caller)}" if raised.caller else ""
            self._print(f"The client's {name}{place} follows from {inert(source)}.", is_paragraph=True)
            return
        head = f"{paint('error', 'the client raised')} {inert(one_line(texts[0], 300))}"
        if raised.caller:
            head += "\n" + wording.source_text(raised.caller)
        self._print(f"{head}\n\n{causes_text(causes) if causes else self._unknown_remark()}", is_paragraph=True)

    def _causes_of(self, texts: list[str], raised: Raised) -> tuple[list[Cause], str | None]:
        """The causes, and where they have been printed already, the call that the exception follows from."""
        whole = " ".join(" ".join(texts).split())
        for verdict in reversed(self._refusals):
            if _is_about(whole, verdict):
                assert verdict.refusal is not None
                return verdict.refusal.causes, f"request #{verdict.report.index}"
        if self._absent and "NoneType" in whole:
            absent = self._absent
            cause = Cause(
                absent.code, absent.cause, absent.message, absent.help, absent.tensor, None, absent.file, absent.line
            )
            return [cause], f"as_numpy({quote(absent.tensor)})"
        causes = next(filter(None, (causes_of(text, self._kind) for text in texts)), [])
        if raised.tensor:
            lead = f"in the InferInput {quote(raised.tensor)}, "
            causes = [replace(cause, tensor=raised.tensor, message=lead + cause.message) for cause in causes]
        return causes, None

    def _unknown_remark(self) -> str:
        if self._refusals and self._refusals[-1].report.index == self._outcome.count - 1:
            return f"That may follow from request #{self._outcome.count - 1}, above, which failed."
        return "This is no error of a model server or its client library that servedebug knows."

    def summarise(self, turned_away: Counter[str]) -> None:
        self.idle()
        self._outcome.count += turned_away.total()
        self._outcome.has_error |= bool(set(turned_away) - {"200", "OK", "stream"})
        if not self._outcome.count:
            return
        lines = [
            f"{plural(self._outcome.count, 'call')}: {statuses_text(self._diagnoser.tally.statuses + turned_away)}"
        ]
        if skipped := self._skipped + turned_away.total():
            lines.append(f"{plural(skipped, 'check')} skipped, to keep up with the client; it never waited for them")
        if self._places.total() > 1:
            rows = [
                (wording.where(caller) if caller else "no line of yours", f"{count:,}", plain_text(label))
                for (caller, label), count in self._places.items()
            ]
            rows.sort(key=lambda row: row[2] in ("ok", "skipped"))
            lines += ["", table(rows[:_MOST_ROWS_SHOWN], ("at", "times", "result"))]
            if len(rows) > _MOST_ROWS_SHOWN:
                lines.append(f"  and {len(rows) - _MOST_ROWS_SHOWN:,} more")
        self._print("\n".join(lines))


def _is_about(exception: str, verdict: Verdict) -> bool:
    """Whether an exception's text only repeats what became of a call."""
    exchange = verdict.exchange
    words = verdict.refusal.words if verdict.refusal else ""
    if len(words) > 10 and words[:60] in exception:
        return True
    if exchange.failure:
        return exchange.failure.partition(": ")[2][:60] in exception and exchange.failure.partition(":")[0] in exception
    names_status = re.search(rf"(?:HTTP\w*|Response)Error\b.*\b{exchange.reply.status}\b", exception)
    path = (exchange.wire.path or "").partition("?")[0]
    return bool(names_status) and (path in exception or "://" not in exception)
