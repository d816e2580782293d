"""From what was seen of a call to its verdict. The proxy and `watch` share all of it, and differ only in wording."""

import os
import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

from servedebug.check.case import Case, report_of
from servedebug.core.advice import marked, option, public, switch
from servedebug.core.errors import ServedebugError, UsageError, unreadable
from servedebug.core.options import Options
from servedebug.core.wire import INFERENCE_RPCS, Reply
from servedebug.render.tally import Tally
from servedebug.traffic import saving
from servedebug.traffic.checking import Checker
from servedebug.traffic.exchanges import WHOLE, Exchange, StreamAnswer
from servedebug.traffic.streams import OpenRequests, StreamMessage, StreamRequest, read_message
from servedebug.traffic.verdicts import CallVerdict, Refusal, no_report, refusal_in
from servedebug.transport import credentials


class Setup(NamedTuple):
    options: Options  # for fetching signatures and judging; the server comes with each exchange
    keys: str = ""  # credentials from the query of --url
    save: str | None = None
    save_all: bool = False


def refuse_unusable(setup: Setup) -> None:
    """A wrong code, server kind, spec or folder fails before there is any traffic."""
    Checker(setup.options)
    spec = setup.options.spec
    if isinstance(spec, (str, os.PathLike)) and not (os.path.exists(spec) or "\n" in os.fspath(spec)):
        raise unreadable(f"{os.fspath(spec)} doesn't exist. Check the path of {option('--spec')}.")
    if setup.save_all and not setup.save:
        raise UsageError(f"{switch('--save-all')} needs a folder. Pass {option('--save', 'DIR')} too.")
    if setup.save:
        saving.make_folder(setup.save)


def reason_of(error: Exception) -> str:
    if isinstance(error, ServedebugError):
        return str(error)
    return f"servedebug failed on it ({type(error).__name__})"


def kind_of(refusal: Refusal | None, exchange: Exchange) -> Hashable:
    """Refusals that differ only in their numbers are one fault repeated."""
    return exchange.status, re.sub(r"\d+", "", refusal.words if refusal else "")


class Diagnoser:
    def __init__(self, setup: Setup, say: Callable[[str], None]) -> None:
        self.tally = Tally()
        self.checker = Checker(setup.options, setup.keys)
        self._setup, self._say = setup, say
        self._saver = saving.Saver(setup.save) if setup.save else None
        self.open_requests = OpenRequests()
        credentials.remember_url(f"?{setup.keys}")

    def verdict(self, index: int, exchange: Exchange) -> CallVerdict:
        """The server's answer is explained even where the request can't be checked."""
        credentials.remember_headers(exchange.access.headers)
        credentials.remember_url(exchange.wire.path or "")
        case, unchecked = self._case(index, exchange)
        report = report_of(case, self.checker.ignored) if case else no_report(index)
        refusal = refusal_in(exchange, self._setup.options.server, case)
        is_answered = exchange.reply.status == 200 and refusal is None
        if case and case.target.error and (is_answered or report.error):
            unchecked = f"no signature: {marked(case.target.error)}"
            if is_answered:  # the model has gone since, which says nothing against the request
                report = replace(report, findings=[], outcome="uncertain")
        elif case and is_answered and exchange.ending == WHOLE:
            report = replace(report, findings=report.findings + self.checker.answer_findings(case, exchange.reply))
        if exchange.streamed:
            self.open_requests.add(exchange, report, case)
        return self._saved(self._counted(CallVerdict(exchange, report, refusal, unchecked and public(unchecked))))

    def _case(self, index: int, exchange: Exchange) -> tuple[Case | None, str | None]:
        """The case, or why there is none."""
        if exchange.skipped:
            return None, "it was skipped, to keep up with the client"
        if not exchange.has_body:
            return None, "its body wasn't seen whole, or there was no room for it"
        if exchange.wire.rpc and exchange.wire.rpc not in INFERENCE_RPCS:
            return None, f"servedebug doesn't read {exchange.wire.rpc} requests"
        if exchange.access.origin == "grpc://":
            return None, f"its channel doesn't show the server's address. Pass {option('--url')}"
        try:
            return self.checker.case(index, exchange), None
        except Exception as error:
            return None, reason_of(error)

    def stream_verdict(self, answer: StreamAnswer) -> CallVerdict | None:
        """A second verdict on a request of a stream, if its answer is an error or breaks the signature."""
        if answer.reply.status is not None:
            sent = self.open_requests.close(answer.stream)
            is_failure = answer.reply.status != 200 and answer.reply.header("grpc-status") != "CANCELLED"
            return self._refused_on_stream(sent, answer.reply, False) if sent and is_failure else None
        message = read_message(answer.reply.body)
        if message is None:
            return None
        sent, is_guess = self.open_requests.owner_of(answer.stream, message)
        if sent is None:
            return None
        if message.error:
            reply = Reply(message.error.encode(), {"grpc-status": "stream error"}, 400)
            return self._refused_on_stream(sent, reply, is_guess)
        return None if is_guess else self._answered_on_stream(sent, message)

    def _refused_on_stream(self, sent: StreamRequest, reply: Reply, is_guess: bool) -> CallVerdict:
        exchange = sent.exchange._replace(reply=reply)
        refusal = refusal_in(exchange, self._setup.options.server, sent.case)
        report = replace(sent.report, findings=[], rows=[])
        return self._counted(CallVerdict(exchange, report, refusal, earlier=sent.report, is_guess=is_guess))

    def _answered_on_stream(self, sent: StreamRequest, message: StreamMessage) -> CallVerdict | None:
        """A model that answers many times may spread its outputs over the messages, so only the others are held."""
        if sent.case is None or not sent.answers_once:
            return None
        reply = Reply(message.response, {"grpc-status": "OK"}, 200, "ModelInfer")
        findings = self.checker.answer_findings(sent.case, reply)
        if not findings:
            return None
        report = replace(sent.report, findings=findings, rows=[])
        return self._counted(CallVerdict(sent.exchange._replace(reply=reply), report, None, earlier=sent.report))

    def _counted(self, verdict: CallVerdict) -> CallVerdict:
        exchange = verdict.exchange
        kind = (kind_of(verdict.refusal, exchange), bool(verdict.unchecked), exchange.caller)
        times, first = self.tally.add(verdict.report, kind)
        if verdict.earlier is None:
            self.tally.statuses[exchange.status] += 1
        elif verdict.refusal:
            self.tally.statuses["stream error"] += 1
        else:  # its request has been counted
            self.tally.outcomes[verdict.report.outcome] -= 1
        return verdict._replace(times=times, first=first)

    def _saved(self, verdict: CallVerdict) -> CallVerdict:
        exchange, report = verdict.exchange, verdict.report
        is_wanted = verdict.is_remarkable or self._setup.save_all
        if self._saver is None or not is_wanted or not exchange.has_body:
            return verdict
        if verdict.times > saving.MOST_SAVED_OF_A_KIND:
            if verdict.times == saving.MOST_SAVED_OF_A_KIND + 1:
                self._say(f"{verdict.times - 1} requests like #{verdict.first} are saved, and no more of them will be")
            return verdict
        try:
            wire = saving.without_secrets(exchange.wire)
            url = self.checker.url_of(exchange)
            path = self._saver.save(report.index, report.model, wire, url, exchange.reply.status)
        except (OSError, ServedebugError) as error:
            self._say(f"can't save request #{report.index}: {getattr(error, 'strerror', None) or error}")
            return verdict
        return verdict._replace(saved=path, saved_masked=wire is not exchange.wire)
