"""Get one judged request's answer: from the server, or with --run from the model on disk."""

from collections.abc import Callable
from functools import partial

from servedebug.check.case import Case
from servedebug.check.judge import Extras, judge
from servedebug.core.findings import Finding
from servedebug.core.result import Result
from servedebug.core.wire import Reply
from servedebug.decode.broken_text import note_broken_characters
from servedebug.decode.mismatches import answer_mismatches
from servedebug.send.exchange import Delivery, deliver, result_of


def answer_to(case: Case, how: Delivery) -> tuple[Reply, Result]:
    reply, read = ask(case, how)
    return reply, read()


def ask(case: Case, how: Delivery, rows: int | None = None) -> tuple[Reply, Callable[[], Result]]:
    """The reply, and a function that reads it, which another thread may call.

    `rows` is given for a chunk, which comes with the first chunk's request and its own bytes.
    """
    local = case.target.local
    if local is None:
        arrival = deliver(case, how)
        return arrival.reply, partial(result_of, case, how, arrival, rows)
    if rows is not None and case.wire:
        case = judge(case.payload, case.target, case.wire, Extras(), encoded=True)
    request = case.request
    assert request is not None

    def review(result: Result) -> list[Finding]:
        note_broken_characters(result.outputs)
        return answer_mismatches(result.outputs, request.signature, case.target.model, request)

    result = local.answer(request, review)
    return Reply(b""), lambda: result
