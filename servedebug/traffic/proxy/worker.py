"""The proxy's second process, which checks and prints. Nothing here can hold up or break a request."""

import os
import re
import signal
from contextlib import suppress
from typing import Any, NamedTuple

from servedebug.core.wire import INFERENCE_RPCS, Wire
from servedebug.render.safety import inert, paint
from servedebug.render.tally import Tally
from servedebug.servers.urls import read_route, split_prefix
from servedebug.traffic.diagnosing import Diagnoser, Setup, kind_of, reason_of
from servedebug.traffic.exchanges import Exchange, Screen, StreamAnswer
from servedebug.traffic.verdicts import CallVerdict, exchange_line, no_report, paragraphs, refusal_blocks, refusal_in
from servedebug.transport import credentials

_MANAGEMENT = re.compile(r"/v2/(repository|logging|trace|\w+sharedmemory)|/trace/setting$")
_RELOAD = re.compile(r"/(un)?load(\?|$)|RepositoryModel(Load|Unload)|ReloadConfig")


class Assignment(NamedTuple):
    setup: Setup
    screen: type[Screen]
    json: bool


def _is_inference(wire: Wire) -> bool:
    if wire.rpc:
        return wire.rpc in INFERENCE_RPCS
    path = wire.path or ""
    if read_route(split_prefix(path)[1]).verb:
        return True
    if wire.method == "GET" or _MANAGEMENT.search(path):
        return False
    return wire.method == "POST" or bool(wire.body)


class _Printer:
    def __init__(self, job: Assignment) -> None:
        self._job, self.screen = job, job.screen(job.json)
        self.diagnoser = Diagnoser(job.setup, self.screen.say)
        self._other_calls = Tally()

    def write(self, text: str) -> None:
        """With --json, stdout is for inference alone."""
        if self._job.json:
            self.screen.say(text)
        else:
            self.screen.result(text)

    def handle(self, index: int, seen: Exchange | StreamAnswer) -> None:
        if isinstance(seen, StreamAnswer):
            if verdict := self.diagnoser.stream_verdict(seen):
                self._print(verdict)
            return
        if _RELOAD.search(seen.wire.path or ""):
            self.diagnoser.checker.forget()
        if _is_inference(seen.wire):
            self._print(self.diagnoser.verdict(index, seen))
        else:
            self._print_other_call(index, seen)

    def _print(self, verdict: CallVerdict) -> None:
        if self._job.json:
            self.screen.document(verdict.to_dict())
        else:
            self.screen.result(paragraphs(verdict.line(), verdict.blocks() if verdict.times == 1 else []))

    def _print_other_call(self, index: int, exchange: Exchange) -> None:
        """Metadata, health and load calls get a faint line, unless they are refused."""
        credentials.remember_headers(exchange.access.headers)
        credentials.remember_url(exchange.wire.path or "")
        line = exchange_line(index, exchange)
        refusal = refusal_in(exchange, self._job.setup.options.server) if (exchange.reply.status or 0) >= 400 else None
        if refusal and (refusal.words or refusal.causes):
            times, _ = self._other_calls.add(no_report(index), kind_of(refusal, exchange))
            if times == 1:
                self.write(paragraphs(line, refusal_blocks(refusal)))
                return
        if not self._job.json:
            self.screen.result(paint("faint", line))


def work(job: Assignment, inbox: Any, handled: Any) -> None:
    """Runs until it is sent None, or the forwarding process is gone."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent says when
    with suppress(OSError, AttributeError):
        os.nice(10)
    printer = _Printer(job)
    with suppress(EOFError, OSError):
        for index, seen in iter(inbox.recv, None):
            try:
                printer.handle(index, seen)
            except BrokenPipeError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            except Exception as error:
                printer.screen.say(f"#{index} was forwarded, and not checked: {inert(reason_of(error))}")
            handled.value += 1
        printer.write(f"\n{printer.diagnoser.tally.text()}")
