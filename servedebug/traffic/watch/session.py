"""Diagnose what the hook has seen, print it, and keep the report and the summary."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

from servedebug.core.findings import Effect, Finding, faults_in
from servedebug.core.text import listing, plural, quote, suggest
from servedebug.render.layout import labelled, table
from servedebug.render.report import finding_title
from servedebug.render.safety import inert, paint, plain_text
from servedebug.render.tally import statuses_text
from servedebug.traffic.diagnosing import Diagnoser, Setup
from servedebug.traffic.exchanges import CLIENT_LEFT, Exchange, Line, StreamAnswer
from servedebug.traffic.verdicts import CallVerdict
from servedebug.traffic.watch import endings, wording
from servedebug.traffic.watch.events import Absent, Raised, Seen, Unseen
from servedebug.traffic.watch.home import Home
from servedebug.traffic.watch.reporting import ReportLines
from servedebug.traffic.watch.result import MOST_KEPT, Observations, WatchedCall
from servedebug.traffic.watch.rewording import in_terms_of_code

_MOST_TEXTS = _MOST_PLACES = 1000
_MOST_ROWS_SHOWN = 20
_HELD_SECONDS = 1.0


class Session:
    """`say` gets text with colour marks. Only the diagnosing thread calls this, until `summarise`."""

    def __init__(self, setup: Setup, home: Home, outcome: Observations, say: Callable[[str], None]) -> None:
        self._diagnoser = Diagnoser(setup, self._print)
        self._home, self._outcome, self._say = home, outcome, say
        self.report = ReportLines(self._diagnoser.open_requests.has)
        self._kind = setup.options.server
        self._caught: dict[Line | None, Raised] = {}  # these are explained at the end, unless they end the client
        self._places: Counter[tuple[Line | None, str]] = Counter()
        self._skipped = 0
        self._said: set[Any] = set()
        self._refusals: deque[CallVerdict] = deque(maxlen=20)
        self._absent: Finding | None = None
        self._held: list[str] = []
        self._held_until: float | None = None
        self._follows_paragraph = False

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
            case Raised() if seen.is_final:
                self._caught = {key: each for key, each in self._caught.items() if each.texts[0] not in seen.texts}
                self._explain_exception(seen)
            case Raised() if len(self._caught) < _MOST_ROWS_SHOWN:
                self._caught.setdefault(seen.caller, seen)
            case Unseen() if self._is_news(seen.what):
                self._print(f"{paint('warning', 'not seen')}: {inert(seen.what)}, because {inert(seen.why)}.")

    def idle(self) -> None:
        self.report.write_settled()
        self._release()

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

    def _take(self, verdict: CallVerdict) -> None:
        verdict = in_terms_of_code(verdict)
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
        if self.report.file is not None or self._outcome.keeps_calls:
            self._keep(verdict)

    def _count(self, caller: Line | None, label: str) -> None:
        if len(self._places) < _MOST_PLACES or (caller, label) in self._places:
            self._places[caller, label] += 1

    def _show(self, verdict: CallVerdict) -> None:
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

    def _keep(self, verdict: CallVerdict) -> None:
        document, report, caller = verdict.to_dict(), verdict.report, verdict.exchange.caller
        call = WatchedCall(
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
        if verdict.earlier is not None and report.index in self.report.held:
            self.report.held[report.index].complete(call)
            return
        self.report.add(call)
        if self._outcome.keeps_calls and verdict.earlier is None and report.index < MOST_KEPT:
            self._outcome.calls.append(call)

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
        latest = chain(reversed(self.report.held.values()), reversed(self._outcome.calls))
        call = next((call for call in latest if call.model == absent.model), None)
        if call is not None and finding not in call.findings:
            call.findings.append(finding)
            call.ok = False
        self._count(caller, paint("error", finding.code))
        if self._is_news((absent.name, caller)):
            parts = [finding_title(finding)]
            if caller:
                parts.append(
                    wording.source_text(caller, "error", wording.literal_in(caller, absent.name), "not in the answer")
                )
            self._hold()
            self._print("\n".join([*parts, labelled("help", help)]), is_paragraph=True)

    def _ending_of(self, raised: Raised) -> endings.Ending:
        context = endings.Context(self._refusals, self._outcome.count, self._absent, self._home.servers, self._kind)
        return endings.explained(raised, context)

    def _explain_exception(self, raised: Raised) -> None:
        ending = self._ending_of(raised)
        self._outcome.exception = ending.to_dict()
        self.report.write_all()
        self.report.write(self._outcome.exception)
        self._hold()
        self._print(ending.text, is_paragraph=True)

    def summarise(self, turned_away: Counter[str]) -> None:
        self.report.write_all()
        self._release()
        for raised in self._caught.values():
            self._print(self._ending_of(raised).text, is_paragraph=True)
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
