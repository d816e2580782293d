"""What became of one request: the server's answer, beside our own check of it."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from servedebug.check.case import Case
from servedebug.check.report import Report
from servedebug.core.advice import marked
from servedebug.core.cause import Cause
from servedebug.core.errors import UsageError
from servedebug.core.findings import Finding, faults_in, has_errors
from servedebug.core.model import Model
from servedebug.core.wire import CONTENT_ENCODING, HEADER_LENGTH, Reply
from servedebug.formats.compression import compression_of, inflate
from servedebug.formats.http.error_body import error_in, words_in
from servedebug.render.causes import causes_text
from servedebug.render.report import finding_text, headline, target_text
from servedebug.render.safety import inert, paint
from servedebug.traffic.exchanges import CLIENT_LEFT, CUT, PARTIAL, Exchange
from servedebug.transport import failures
from servedebug.transport.credentials import redact_url, scrub
from servedebug.transport.link import NO_USABLE_ANSWER

_ERROR_EVENT = re.compile(rb'^data: ?(\{\s*"error".*)', re.M)
_LONGEST_WORDS = 600
_LONGEST_ERROR_IN_A_200 = 1 << 20
_SELF_EXPLAINING = (404, 405, 408, 413, 415, *NO_USABLE_ANSWER)
_GAVE_UP = Cause(
    "connection-failed",
    "timeout",
    "the client left before the server answered",
    "Wait for the answer, raise the client's time-out, or send fewer rows.",
)
_CUT_SHORT = Cause(
    "connection-failed",
    "cut-short",
    "the answer began, and broke off before its end",
    "Look in the server's log for a crash, and at the time-outs of the client and of any gateway.",
)
_MODEL_CUT_OFF = Cause(
    "model-failed", "connection", "a connection of the model's own failed", failures.MODELS_CONNECTION_ADVICE
)


class Refusal(NamedTuple):
    words: str  # empty if the server said nothing
    causes: list[Cause]


def no_report(index: int) -> Report:
    return Report(f"request #{index}", index, "uncertain", None, None, None, None, None, [])


def refusal_in(exchange: Exchange, kind: str | None, case: Case | None = None) -> Refusal | None:
    """None for an answer that is no error, and for a request on a stream that hasn't been answered yet."""
    status = exchange.reply.status or 200
    if status == CLIENT_LEFT:
        return Refusal("", _causes_of(scrub(exchange.failure), kind) if exchange.failure else [_GAVE_UP])
    if status >= 300:
        text = scrub(_readable(exchange.reply).decode(errors="replace"))
        words = words_in(text.encode())
    elif error := _error_in_a_success(exchange.reply, case):
        text = words = scrub(error)
    elif exchange.ending == CUT:
        return Refusal("", [_CUT_SHORT])
    else:
        return None
    if status < 400 and exchange.reply.header("Location"):  # the client may follow it, which is a call of its own
        return None
    causes = _causes_of(text, kind, case.target.model if case else None)
    if _comes_from_the_model(exchange.reply, case):
        causes = [_MODEL_CUT_OFF]
    if not causes and status in _SELF_EXPLAINING:
        causes = _causes_of(f"<Response [{status}]>", kind)
    return Refusal(failures.both_ends(words, _LONGEST_WORDS), causes)


def _causes_of(text: str, kind: str | None, model: Model | None = None) -> list[Cause]:
    from servedebug.explain.causes import causes_of  # the tables of errors are large, and sound traffic needs none

    return causes_of(text, kind, model)


def _comes_from_the_model(reply: Reply, case: Case | None) -> bool:
    """Words about a connection, from a server that has just shown its signature."""
    if case is None or case.target.identity is None or not failures.is_about_the_models_connection(reply):
        return False
    words = reply.body.decode(errors="replace")
    return not (failures.DROPPED.match(words) or failures.NEVER_CONNECTED.match(words))


def _error_in_a_success(reply: Reply, case: Case | None) -> str | None:
    if reply.rpc or reply.header(HEADER_LENGTH):
        return None
    body = _readable(reply)
    if b'"error"' in body and (event := _ERROR_EVENT.search(body)):
        return error_in(event[1])
    signature = case.request.signature if case and case.request else None
    if len(body) > _LONGEST_ERROR_IN_A_200 or (signature and signature.body_schema is not None):
        return None  # such a service may return any JSON
    return error_in(body)


def _readable(reply: Reply) -> bytes:
    if (reply.header(CONTENT_ENCODING) or "identity").lower() == "identity":
        return reply.body
    if not compression_of(reply.body):  # Brotli or Zstandard would show as noise
        return b""
    try:
        return inflate(reply.body)[0]
    except UsageError:
        return b""


def exchange_line(index: int, exchange: Exchange) -> str:
    wire = exchange.wire
    words = [f"#{index}", redact_url(wire.path or ""), exchange.status]
    if not wire.rpc:
        words.insert(1, wire.method)
    if not exchange.streamed:
        words.append(f"{exchange.seconds * 1000:.1f} ms")
    return inert(" ".join(words))


class CallVerdict(NamedTuple):
    exchange: Exchange
    report: Report
    refusal: Refusal | None
    unchecked: str | None = None  # why the request itself wasn't judged
    earlier: Report | None = None  # the request's own, where this is about its answer on a stream
    is_guess: bool = False  # that answer may be another request's
    times: int = 1  # how often the same has now happened, and in which request first
    first: int = 0
    saved: str | None = None
    saved_masked: bool = False

    @property
    def faults(self) -> list[Finding]:
        return faults_in(self.report.findings)

    @property
    def is_remarkable(self) -> bool:
        return bool(self.faults or self.refusal)

    @property
    def ok(self) -> bool:
        """A request that was answered and couldn't be checked is ok."""
        return not (self.refusal or has_errors(self.report.findings))

    @property
    def has_no_usable_answer(self) -> bool:
        return self.exchange.reply.status in (CLIENT_LEFT, *NO_USABLE_ANSWER) or self.exchange.ending == CUT

    @property
    def outcome(self) -> str:
        """The server's answer outranks our check. A gateway's says nothing of the request."""
        if self.exchange.reply.status is None:
            return self.report.outcome
        if self.has_no_usable_answer:
            return "rejected" if self.report.outcome == "rejected" else "uncertain"
        return "rejected" if self.refusal else "accepted"

    def to_dict(self) -> dict[str, Any]:
        refusal = self.refusal or Refusal("", [])
        return self.report.to_dict() | {
            "ok": self.ok,
            "outcome": self.outcome,
            "predicted": self.report.outcome,
            "status": self.exchange.reply.status,
            "server_error": self._server_error(),
            "causes": [cause._asdict() for cause in refusal.causes],
            "unchecked": self.unchecked,
            "saved": self.saved,
        }

    def _server_error(self) -> str | None:
        if self.refusal is None:
            return None
        if self.exchange.ending == CUT and not self.refusal.words:
            return _CUT_SHORT.message
        return self.refusal.words or f"<Response [{self.exchange.reply.status}]>"

    def label(self) -> str:
        """A few words for the request's line."""
        codes = [finding.code for finding in self.faults]
        if self.refusal:
            if not self._refusal_is_foreseen() or not codes:
                codes = [*(cause.code for cause in self.refusal.causes[:1]), *codes]
            return paint("error", ", ".join(dict.fromkeys(codes)) or "failed")
        if codes:
            return paint("warning" if self.ok else "error", ", ".join(dict.fromkeys(codes)))
        if self.unchecked:
            return paint("warning", "not checked")
        return paint("good", "ok")

    def line(self) -> str:
        line = f"{exchange_line(self.report.index, self.exchange)} {self.label()}"
        if self.times > 1 and self.is_remarkable:
            line += f" (as #{self.first}; {self.times:,} times)"
        return line

    def blocks(self) -> list[str]:
        """The full diagnosis."""
        blocks = [self.headline(self.report.payload)] if self.faults else []
        blocks += [finding_text(finding, "body") for finding in self.faults]
        return blocks + self.closing_blocks()

    def closing_blocks(self) -> list[str]:
        """What follows the findings."""
        blocks = []
        says_why = self.has_no_usable_answer and self.refusal is not None and bool(self.refusal.causes)
        if self.unchecked and not says_why and self.exchange.reply.status != CLIENT_LEFT:
            blocks.append(f"not checked: {inert(marked(self.unchecked))}")
        if self.exchange.failure:
            blocks.append(f"the client got: {inert(failures.both_ends(self.exchange.failure, _LONGEST_WORDS))}")
        if self.refusal == Refusal("", []) and self.exchange.ending == PARTIAL and not self.exchange.failure:
            blocks.append("the server's reason isn't known, as the client didn't read the answer's body")
        elif self.refusal and (self.refusal.causes or not self.exchange.failure):
            # gRPC gives its own failure to connect in the place of a server's words.
            is_unreached = self.exchange.status == "UNAVAILABLE" and self.report.error
            speaker = "the client got" if is_unreached else "the server said"
            blocks += refusal_blocks(self.refusal, not self._refusal_is_foreseen(), speaker)
        if self.is_guess:
            blocks.append("This error may be another request's. Give each request on the stream its own request_id.")
        if self.saved:
            blocks.append(f"saved as {inert(self.saved)}" + (", with its secrets masked" if self.saved_masked else ""))
        return blocks

    def _refusal_is_foreseen(self) -> bool:
        """Whether a finding already says, and more exactly, what the server's words do."""
        if self.refusal is None:
            return False
        report = self.report if self.earlier is None else self.earlier
        errors = {finding.code for finding in report.findings if finding.severity == "error"}
        return any(cause.code in errors for cause in self.refusal.causes)

    def headline(self, subject: str) -> str:
        status, title = self.exchange.status, self.report.title
        if self.exchange.reply.status is None:
            return headline(replace(self.report, payload=subject))
        if self.has_no_usable_answer:
            besides = ", and has faults of its own" if self.faults else ""
            verdict = paint("error", f"this request got {status}{besides}")
        elif self.refusal and self.earlier is not None:
            verdict = paint("error", f"{title} answered this request on its stream with an error")
        elif self.refusal:
            verdict = paint("error", f"{title} refused this request with {status}")
        elif all(finding.code == "answer-mismatch" for finding in self.faults):
            verdict = paint("warning", f"{title} answered {status}, and the answer breaks the signature")
        else:
            verdict = paint("warning", f"{title} answered {status}, though this request has faults")
        target = target_text(self.report)
        where = f" ({target})" if target else ""
        return f"{paint('strong', inert(subject))}: {verdict}{where}"


def refusal_blocks(refusal: Refusal, with_causes: bool = True, speaker: str = "the server said") -> list[str]:
    blocks = []
    if refusal.words:
        blocks.append(f"{speaker}: {inert(refusal.words)}")
    elif not refusal.causes:
        blocks.append("the server gave no reason that can be read; look in its log")
    if refusal.causes and with_causes:
        blocks.append(causes_text(refusal.causes))
    return blocks


def paragraphs(line: str, blocks: list[str]) -> str:
    if not blocks:
        return line
    return "\n\n".join([line, *blocks]) + "\n"
