"""The process that checks and prints. Nothing here can hold up or break a request."""

import math
import os
import re
import signal
import time
from contextlib import suppress
from typing import Any

from servedebug.check.case import report_of
from servedebug.check.pipeline import Pipeline
from servedebug.check.report import Report
from servedebug.core.errors import ServedebugError
from servedebug.core.payload import Curl, Payload
from servedebug.core.wire import INFERENCE_RPCS, Wire
from servedebug.formats.http.saved_request import write_saved
from servedebug.render.safety import inert, paint
from servedebug.render.tally import Tally
from servedebug.servers.urls import read_route, split_prefix
from servedebug.traffic.exchanges import CLIENT_LEFT, Exchange, Job
from servedebug.traffic.verdicts import Refusal, Verdict, refusal_blocks, refusal_in
from servedebug.transport import credentials
from servedebug.transport.failures import UNAVAILABLE

SIGNATURE_SECONDS = 5.0
MOST_SAVED_OF_A_KIND = 100
# Without these bounds, a model that fails on every request, or hides its metadata, would double the traffic.
_SECONDS_BETWEEN_DOUBTS = 0.25
_PROMPT_REFETCHES = 5
_MANAGEMENT = re.compile(r"/v2/(repository|logging|trace|\w+sharedmemory)|/trace/setting$")
_RELOAD = re.compile(r"/(un)?load(\?|$)|RepositoryModel(Load|Unload)|ReloadConfig")


def _is_inference(wire: Wire) -> bool:
    if wire.rpc:
        return wire.rpc in INFERENCE_RPCS
    path = wire.path or ""
    if read_route(split_prefix(path)[1]).verb:
        return True
    if wire.method == "GET" or _MANAGEMENT.search(path):
        return False
    return wire.method == "POST" or bool(wire.body)


def _line(index: int, exchange: Exchange) -> str:
    wire = exchange.wire
    words = [f"#{index}", credentials.redact_url(wire.path or ""), exchange.status]
    if not wire.rpc:
        words.insert(1, wire.method)
    if not exchange.streamed:
        words.append(f"{exchange.seconds * 1000:.1f} ms")
    return inert(" ".join(words))


def _kind_of(refusal: Refusal | None, exchange: Exchange) -> tuple[str, str]:
    """Refusals that differ only in their numbers are one fault repeated."""
    return exchange.status, re.sub(r"\d+", "", refusal.words if refusal else "")


class Checker:
    """Judges requests against signatures that it keeps fresh."""

    def __init__(self, job: Job) -> None:
        self._job, self._pipeline = job, Pipeline(job.options)
        self._fetched_at, self._doubted_at = time.monotonic(), -math.inf
        self._failed_fetches = 0  # in a row, while the server was answering

    def forget(self) -> None:
        self._pipeline.resolver.memo.forget()
        self._fetched_at = time.monotonic()

    def url_of(self, wire: Wire) -> str:
        url = self._job.upstream + ("" if wire.rpc else wire.path or "")
        if wire.rpc or not self._job.keys or credentials.keys_in(url):
            return url
        return f"{url}{'&' if '?' in url else '?'}{self._job.keys}"

    def report(self, index: int, exchange: Exchange) -> Report:
        status = exchange.reply.status
        answered = status not in (CLIENT_LEFT, *UNAVAILABLE)
        age = time.monotonic() - self._fetched_at
        if age > SIGNATURE_SECONDS or (answered and self._is_worth_refetching(age)):
            self.forget()
        report = self._check(index, exchange)
        if answered and status and self._is_worth_doubting(report, refused=status >= 400):
            self.forget()
            report, self._doubted_at = self._check(index, exchange), time.monotonic()
        if not report.error:
            self._failed_fetches = 0
        else:
            self._failed_fetches = self._failed_fetches + 1 if answered else 1
        return report

    def _is_worth_refetching(self, age: float) -> bool:
        if not self._failed_fetches:
            return False
        return self._failed_fetches <= _PROMPT_REFETCHES or age > _SECONDS_BETWEEN_DOUBTS

    def _is_worth_doubting(self, report: Report, refused: bool) -> bool:
        """A verdict that the server contradicts may rest on a signature that has since changed."""
        contradicted = report.outcome == ("accepted" if refused else "rejected")
        return contradicted and time.monotonic() - self._doubted_at > _SECONDS_BETWEEN_DOUBTS

    def _check(self, index: int, exchange: Exchange) -> Report:
        wire = exchange.wire
        form = "grpc" if wire.rpc else "sent"
        payload = Payload(f"request #{index}", form, wire._replace(path=None), index=index, url=self.url_of(wire))
        payload.curl = Curl(exchange.credentials, {}, False)
        case = self._pipeline.case(payload)
        if exchange.streamed:  # it was judged as a single call, which a model that streams refuses
            case = case._replace(findings=[finding for finding in case.findings if finding.code != "wrong-method"])
        return report_of(case, self._pipeline.ignored)


class Diagnoser:
    def __init__(self, job: Job) -> None:
        self.job, self.screen = job, job.screen(job.json)
        self.tally, self._other_calls = Tally(), Tally()
        self._checker = Checker(job)
        self._started = time.strftime("%Y%m%d-%H%M%S")
        credentials.remember_url(f"?{job.keys}")

    def handle(self, index: int, exchange: Exchange) -> None:
        credentials.remember_headers(exchange.credentials)
        credentials.remember_url(exchange.wire.path or "")
        if _RELOAD.search(exchange.wire.path or ""):
            self._checker.forget()
        if _is_inference(exchange.wire):
            self._print(self._verdict(index, exchange))
        else:
            self._print_other_call(index, exchange)

    def _verdict(self, index: int, exchange: Exchange) -> Verdict:
        """The server's answer is explained even where the request can't be checked."""
        report = _no_report(index)
        unchecked: str | None = None if exchange.streamed else "the proxy didn't get its whole body, or had no room"
        if exchange.has_body:
            try:
                report = self._checker.report(index, exchange)
                unchecked = f"no signature: {report.error}" if report.error else None
            except Exception as error:
                unchecked = _reason(error)
        return Verdict(exchange, report, refusal_in(exchange, self.job.options.server), unchecked)

    def _print(self, verdict: Verdict) -> None:
        exchange, report = verdict.exchange, verdict.report
        times, first = self.tally.add(report, (_kind_of(verdict.refusal, exchange), bool(verdict.unchecked)))
        self.tally.statuses[exchange.status] += 1
        saved = None
        if verdict.is_remarkable and exchange.has_body and times <= MOST_SAVED_OF_A_KIND:
            saved = self._save(report, exchange)
        if self.job.json:
            self.screen.document(verdict.to_dict(saved))
            return
        line = f"{_line(report.index, exchange)} {verdict.label()}"
        if times > 1 and verdict.is_remarkable:
            line += f" (as #{first}; {times:,} times)"
        blocks = verdict.blocks() if times == 1 else []
        if blocks and saved:
            blocks.append(f"saved as {inert(saved)}")
        self.screen.result(_paragraphs(line, blocks))

    def _print_other_call(self, index: int, exchange: Exchange) -> None:
        """Metadata, health and load calls get a faint line. With --json, stdout is for inference alone."""
        line = _line(index, exchange)
        refusal = refusal_in(exchange, self.job.options.server) if (exchange.reply.status or 0) >= 400 else None
        if refusal and (refusal.words or refusal.causes):
            times, _ = self._other_calls.add(_no_report(index), _kind_of(refusal, exchange))
            if times == 1:
                write = self.screen.say if self.job.json else self.screen.result
                write(_paragraphs(line, refusal_blocks(refusal)))
                return
        if not self.job.json:
            self.screen.result(paint("faint", line))

    def _save(self, report: Report, exchange: Exchange) -> str | None:
        if self.job.save is None:
            return None
        name = re.sub(r"[^\w-]", "_", report.model or "request", flags=re.ASCII)[:60]
        path = os.path.join(self.job.save, f"{self._started}-{report.index:06}-{name}.json")
        url = credentials.without_keys(self._checker.url_of(exchange.wire))
        try:
            with open(os.open(path + ".part", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(write_saved(exchange.wire, url, exchange.reply.status))
            os.replace(path + ".part", path)
        except OSError as error:
            with suppress(OSError):
                os.unlink(path + ".part")
            self.screen.say(f"can't save request #{report.index}: {error.strerror}")
            return None
        return path


def _no_report(index: int) -> Report:
    return Report(f"request #{index}", index, "uncertain", None, None, None, None, None, [])


def _paragraphs(line: str, blocks: list[str]) -> str:
    if not blocks:
        return line
    return "\n\n".join([line, *blocks]) + "\n"


def _reason(error: Exception) -> str:
    if isinstance(error, ServedebugError):
        return str(error)
    return f"servedebug failed on it ({type(error).__name__})"


def work(job: Job, inbox: Any, handled: Any) -> None:
    """Runs until it is sent None, or the forwarding process is gone."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent says when
    with suppress(OSError, AttributeError):
        os.nice(10)
    diagnoser = Diagnoser(job)
    with suppress(EOFError, OSError):
        for index, exchange in iter(inbox.recv, None):
            try:
                diagnoser.handle(index, exchange)
            except BrokenPipeError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            except Exception as error:
                diagnoser.screen.say(f"#{index} was forwarded, and not checked: {inert(_reason(error))}")
            handled.value += 1
        write = diagnoser.screen.say if job.json else diagnoser.screen.result
        write(f"\n{diagnoser.tally.text()}")
