"""What became of one request: the server's answer, beside our own check of it."""

import re
from typing import Any, NamedTuple

from servedebug.check.report import Report
from servedebug.core.cause import Cause
from servedebug.core.errors import UsageError
from servedebug.core.findings import Finding, faults_in
from servedebug.core.text import one_line
from servedebug.core.wire import CONTENT_ENCODING, Reply
from servedebug.explain.causes import causes_of
from servedebug.formats.compression import compression_of, inflate
from servedebug.formats.http.error_body import error_in, words_in
from servedebug.render.causes import causes_text
from servedebug.render.report import finding_text, headline, target_text
from servedebug.render.safety import inert, paint
from servedebug.traffic.exchanges import CLIENT_LEFT, Exchange
from servedebug.transport.credentials import scrub
from servedebug.transport.link import NO_USABLE_ANSWER

_ERROR_EVENT = re.compile(rb'^data: ?(\{\s*"error".*)', re.M)
_LONGEST_WORDS = 600
_GAVE_UP = Cause(
    "connection-failed",
    "timeout",
    "the client left before the server answered, so the call to the server was closed too",
    "Raise the client's time-out, or send fewer rows.",
)


class Refusal(NamedTuple):
    words: str  # empty if the server said nothing
    causes: list[Cause]


def refusal_in(exchange: Exchange, kind: str | None) -> Refusal | None:
    """None for an answer that is no error, and for a message of a stream that hasn't been answered yet."""
    status = exchange.reply.status or 200
    if status == CLIENT_LEFT:
        return Refusal("", [_GAVE_UP])
    body = _readable(exchange.reply)
    if status < 400:
        event = _ERROR_EVENT.search(body)
        words = error_in(event[1] if event else body)
        if words is None:
            return None
    else:
        words = words_in(body)
    words = scrub(words)
    causes = causes_of(scrub(body.decode(errors="replace")) if status >= 400 else words, kind)
    if not causes and status in (404, 405, 408, 413, 415, *NO_USABLE_ANSWER):  # these say something by themselves
        causes = causes_of(f"<Response [{status}]>", kind)
    return Refusal(one_line(words, _LONGEST_WORDS), causes)


def _readable(reply: Reply) -> bytes:
    if (reply.header(CONTENT_ENCODING) or "identity").lower() == "identity":
        return reply.body
    if not compression_of(reply.body):  # Brotli or Zstandard would show as noise
        return b""
    try:
        return inflate(reply.body)[0]
    except UsageError:
        return b""


class Verdict(NamedTuple):
    exchange: Exchange
    report: Report
    refusal: Refusal | None
    unchecked: str | None = None  # why the request itself wasn't judged

    @property
    def faults(self) -> list[Finding]:
        return faults_in(self.report.findings)

    @property
    def is_remarkable(self) -> bool:
        return bool(self.faults or self.refusal)

    @property
    def outcome(self) -> str:
        """The server's answer outranks our check. A gateway's says nothing of the request."""
        status = self.exchange.reply.status
        if status is None:
            return self.report.outcome
        if status in (CLIENT_LEFT, *NO_USABLE_ANSWER):
            return "rejected" if self.report.outcome == "rejected" else "uncertain"
        return "rejected" if self.refusal else "accepted"

    def to_dict(self, saved: str | None) -> dict[str, Any]:
        refusal = self.refusal or Refusal("", [])
        return self.report.to_dict() | {
            "ok": self.report.ok and not self.refusal,
            "outcome": self.outcome,
            "predicted": self.report.outcome,
            "status": self.exchange.reply.status,
            "server_error": self._server_error(),
            "causes": [cause._asdict() for cause in refusal.causes],
            "saved": saved,
        }

    def _server_error(self) -> str | None:
        if self.refusal is None:
            return None
        return self.refusal.words or f"<Response [{self.exchange.reply.status}]>"

    def label(self) -> str:
        """A few words for the request's line."""
        codes = [finding.code for finding in self.faults]
        if self.refusal:
            if not self._refusal_is_foreseen():
                codes = [*(cause.code for cause in self.refusal.causes[:1]), *codes]
            return paint("error", ", ".join(dict.fromkeys(codes)) or "failed")
        if codes:
            return paint("warning" if self.report.ok else "error", ", ".join(dict.fromkeys(codes)))
        return paint("warning", "not checked") if self.unchecked else paint("good", "ok")

    def blocks(self) -> list[str]:
        """The full diagnosis."""
        blocks = [self._headline()] if self.faults else []
        blocks += [finding_text(finding, "body") for finding in self.faults]
        if self.unchecked:
            blocks.append(f"not checked: {inert(self.unchecked)}")
        if self.refusal:
            blocks += refusal_blocks(self.refusal, with_causes=not self._refusal_is_foreseen())
        return blocks

    def _refusal_is_foreseen(self) -> bool:
        """Whether a finding already says, and more exactly, what the server's words do."""
        if self.refusal is None:
            return False
        errors = {finding.code for finding in self.faults if finding.severity == "error"}
        return any(cause.code in errors for cause in self.refusal.causes)

    def _headline(self) -> str:
        status, title = self.exchange.status, self.report.title
        if self.exchange.reply.status is None:
            return headline(self.report)
        if self.exchange.reply.status in (CLIENT_LEFT, *NO_USABLE_ANSWER):
            verdict = paint("error", f"this request got {status}, and has faults of its own")
        elif self.refusal:
            verdict = paint("error", f"{title} refused this request with {status}")
        else:
            verdict = paint("warning", f"{title} answered {status}, though this request has faults")
        target = target_text(self.report)
        where = f" ({target})" if target else ""
        return f"{paint('strong', inert(self.report.payload))}: {verdict}{where}"


def refusal_blocks(refusal: Refusal, with_causes: bool = True) -> list[str]:
    blocks = []
    if refusal.words:
        blocks.append(f"the server said: {inert(refusal.words)}")
    elif not refusal.causes:
        blocks.append("the server gave no reason that can be read; look in its log")
    if refusal.causes and with_causes:
        blocks.append(causes_text(refusal.causes))
    return blocks
