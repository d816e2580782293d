"""Tell which request of a gRPC stream an answer belongs to."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from servedebug.check.case import Case
from servedebug.check.report import Report
from servedebug.core.limits import MIB
from servedebug.traffic.exchanges import Exchange

_MOST_KEPT, _MOST_KEPT_BYTES = 2000, 64 * MIB


class StreamMessage(NamedTuple):
    id: str
    model: str  # empty if the message is an error
    error: str
    response: bytes


def read_message(body: bytes) -> StreamMessage | None:
    from tritonclient.grpc import service_pb2

    from servedebug.formats.proto.classes import parse_binary

    message: Any = parse_binary(service_pb2.ModelStreamInferResponse, body)
    if message is None:
        return None
    inner = message.infer_response
    return StreamMessage(inner.id, inner.model_name, message.error_message, inner.SerializeToString())


@dataclass
class StreamRequest:
    exchange: Exchange  # without its body
    report: Report
    case: Case | None
    id: str | None  # None where the request wasn't read
    size: int
    is_answered: bool = False

    @property
    def answers_once(self) -> bool:
        model = self.case.target.model if self.case else None
        return model is not None and not model.decoupled


class OpenRequests:
    """The requests that may yet get an answer, oldest first, in bounded memory."""

    def __init__(self) -> None:
        self._requests: dict[int, StreamRequest] = {}
        self._bytes = 0

    def add(self, exchange: Exchange, report: Report, case: Case | None) -> None:
        request_id = None
        if case and case.request:
            request_id = case.request.id or ""
        self._requests[report.index] = StreamRequest(exchange.without_body(), report, case, request_id, exchange.size)
        self._bytes += exchange.size
        while len(self._requests) > _MOST_KEPT or (self._bytes > _MOST_KEPT_BYTES and len(self._requests) > 1):
            self._remove(next(iter(self._requests.values())))

    def has(self, index: int) -> bool:
        return index in self._requests

    def _remove(self, sent: StreamRequest) -> None:
        del self._requests[sent.report.index]
        self._bytes -= sent.size

    def _on(self, stream: Hashable) -> list[StreamRequest]:
        return [sent for sent in self._requests.values() if sent.exchange.stream == stream]

    def owner_of(self, stream: Hashable, message: StreamMessage) -> tuple[StreamRequest | None, bool]:
        """The request, and whether it is only the likeliest of several with the same id, or with none."""
        on_stream = self._on(stream)
        candidates = [sent for sent in on_stream if sent.id == message.id]
        candidates = candidates or [sent for sent in on_stream if sent.id is None]
        if not candidates:
            return None, False
        if message.error:
            candidates = _narrowed(candidates, lambda sent: f"'{sent.report.model}'" in message.error)
            candidates = _narrowed(candidates, lambda sent: sent.report.outcome == "rejected")
        else:
            candidates = _narrowed(candidates, lambda sent: sent.report.model == message.model)
            candidates = _narrowed(candidates, lambda sent: sent.report.outcome != "rejected")
        candidates = _narrowed(candidates, lambda sent: not sent.is_answered)
        owner = candidates[-1] if candidates[0].is_answered else candidates[0]
        owner.is_answered = True
        if message.error or owner.answers_once:
            self._remove(owner)
        # Requests that are refused at the door are refused in their order.
        return owner, len(candidates) > 1 and owner.report.outcome != "rejected"

    def close(self, stream: Hashable) -> StreamRequest | None:
        """The request that the stream's own failure most likely cut off."""
        requests = self._on(stream)
        for sent in requests:
            self._remove(sent)
        unanswered = [sent for sent in requests if not sent.is_answered]
        return next(iter(unanswered or requests[-1:]), None)


def _narrowed(candidates: list[StreamRequest], test: Any) -> list[StreamRequest]:
    return [sent for sent in candidates if test(sent)] or candidates
