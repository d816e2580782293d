"""Judge a request that has been sent, and its answer, against a signature that is kept fresh."""

import math
import time
from collections.abc import Collection

from servedebug.check.case import Case
from servedebug.check.pipeline import Pipeline
from servedebug.core.errors import ServerError, UsageError
from servedebug.core.findings import Finding, outcome_of
from servedebug.core.options import Options
from servedebug.core.payload import Curl, Payload
from servedebug.core.wire import Reply
from servedebug.decode.mismatches import answer_mismatches
from servedebug.decode.replies import decode_reply
from servedebug.traffic.exchanges import CLIENT_LEFT, Exchange
from servedebug.transport import credentials
from servedebug.transport.failures import UNAVAILABLE

SIGNATURE_SECONDS = 5.0
LONGEST_FETCH_SECONDS = 5.0
# Without these bounds, a model that fails on every request, or hides its metadata, would double the traffic.
_SECONDS_BETWEEN_DOUBTS = 0.25
_PROMPT_REFETCHES = 5


class Checker:
    """`keys` are credentials for the query string, from --url."""

    def __init__(self, options: Options, keys: str = "") -> None:
        self._pipeline = Pipeline(options._replace(wait=0, timeout=min(options.timeout, LONGEST_FETCH_SECONDS)))
        self._keys = keys
        self._fetched_at, self._doubted_at = time.monotonic(), -math.inf
        self._failed_fetches = 0  # in a row, while the server was answering

    @property
    def ignored(self) -> Collection[str]:
        return self._pipeline.ignored

    def forget(self) -> None:
        self._pipeline.resolver.memo.forget()
        self._fetched_at = time.monotonic()

    def url_of(self, exchange: Exchange) -> str:
        if exchange.wire.rpc:
            return exchange.access.origin
        url = exchange.access.origin + (exchange.wire.path or "")
        if not self._keys or credentials.keys_in(url):
            return url
        return f"{url}{'&' if '?' in url else '?'}{self._keys}"

    def case(self, index: int, exchange: Exchange) -> Case:
        status = exchange.reply.status
        answered = status not in (CLIENT_LEFT, *UNAVAILABLE)
        age = time.monotonic() - self._fetched_at
        if age > SIGNATURE_SECONDS or (answered and self._is_worth_refetching(age)):
            self.forget()
        case = self._judge(index, exchange)
        if answered and status and self._is_worth_doubting(case, refused=status >= 400):
            self.forget()
            case, self._doubted_at = self._judge(index, exchange), time.monotonic()
        if not isinstance(case.target.error, ServerError):
            self._failed_fetches = 0
        elif answered:
            self._failed_fetches += 1
        else:
            self._failed_fetches = 1
        return case

    def _is_worth_refetching(self, age: float) -> bool:
        if not self._failed_fetches:
            return False
        return self._failed_fetches <= _PROMPT_REFETCHES or age > _SECONDS_BETWEEN_DOUBTS

    def _is_worth_doubting(self, case: Case, refused: bool) -> bool:
        """A verdict that the server contradicts may rest on a signature that has since changed."""
        contradicted = outcome_of(case.findings) == ("accepted" if refused else "rejected")
        return contradicted and time.monotonic() - self._doubted_at > _SECONDS_BETWEEN_DOUBTS

    def _judge(self, index: int, exchange: Exchange) -> Case:
        wire, access = exchange.wire, exchange.access
        form = "grpc" if wire.rpc else "sent"
        payload = Payload(f"request #{index}", form, wire._replace(path=None), index=index, url=self.url_of(exchange))
        payload.curl = Curl(dict(access.headers), dict(access.tls), access.insecure, access.is_direct)
        case = self._pipeline.case(payload)
        if exchange.streamed:  # it was judged as a single call, which a model that streams refuses
            return case._replace(findings=[finding for finding in case.findings if finding.code != "wrong-method"])
        return case

    def answer_findings(self, case: Case, reply: Reply) -> list[Finding]:
        """How a whole answer differs from the signature. One that can't be read is left to the client."""
        if case.request is None or case.request.signature is None or case.target.server is None:
            return []
        try:
            result = decode_reply(reply, case.target.server, case.request.signature)
        except UsageError:
            return []
        if result.error is not None:
            return []
        request = case.request
        findings = case.target.server.responses.review_result(request, result)
        findings += answer_mismatches(result.outputs, request.signature, case.target.model, request)
        return [finding for finding in findings if finding.code not in self.ignored]
